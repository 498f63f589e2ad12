"""Seeded jobs for `jobs.py`: a table, ogive's way to the answer, and each peer's."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

Rng = np.random.Generator


class R(NamedTuple):
    """An expression on the data frame `d`."""

    packages: tuple[str, ...]
    code: str


class Command(NamedTuple):
    """A process of `python` or `Rscript`, beside the table as `data.csv`."""

    line: tuple[str, ...]
    answer: Callable[[str], float] = lambda printed: float(printed.split()[-1])
    packages: tuple[str, ...] = ()


Contender = Callable[[Any], float] | R | Command


def within(share: float) -> Callable[[float, float], bool]:
    return lambda ours, theirs: math.isclose(ours, theirs, rel_tol=share)


SAME = within(1e-3)


def no_worse(ours: float, theirs: float) -> bool:
    return ours <= theirs * 1.005


@dataclass(frozen=True)
class Job:
    table: pd.DataFrame
    ours: Contender
    peers: dict[str, Contender]
    accepts: Callable[[float, float], bool] = SAME


JOBS: dict[str, Callable[[Rng, float], Job]] = {}


def job(make: Callable[[Rng, float], Job]) -> Callable[[Rng, float], Job]:
    JOBS[make.__name__] = make
    return make


def people(rng: Rng, rows: float, numbers: int, levels: tuple[int, ...] = (), **groups: float):
    """Correlated numbers x0..., categories c0..., numbered groups with normal effects, and y."""
    rows = int(rows)
    X = (rng.standard_normal((rows, numbers)) + 0.5 * rng.standard_normal((rows, 1))).round(4)
    table = pd.DataFrame(X).add_prefix("x")
    score = X @ np.r_[0.6, rng.normal(0, numbers**-0.5, numbers - 1)] - 0.7
    for j, count in enumerate(levels):
        share = np.arange(1, count + 1) ** -0.7
        codes = rng.choice(count, rows, p=share / share.sum())
        table[f"c{j}"] = np.array([f"level {k:03}" for k in range(count)])[codes]
        score += rng.normal(0, 0.4, count)[codes]
    for name, count in groups.items():
        table[name] = rng.integers(0, int(count), rows)
        score += rng.normal(0, 0.8, int(count))[table[name]]
    return table.assign(y=(rng.logistic(size=rows) < score).astype(int))


def formula(table: pd.DataFrame, more: str = "") -> str:
    return "y ~ " + " + ".join(name for name in table if name[0] in "xc") + more


def fit(*arguments: Any, **keywords: Any) -> Any:
    import ogive

    return ogive.fit(*arguments, **keywords)


def x0(analysis: Any, field: str = "se") -> float:
    return getattr(next(row for row in analysis.coefficients if row.term == "x0"), field)


def logit(text: str, table: pd.DataFrame, **options: Any) -> Any:
    import statsmodels.formula.api as smf

    return smf.logit(text, table).fit(disp=0, **options)


def gpboost(table: pd.DataFrame, groups: list[str], **options: Any) -> float:
    from gpboost import GPModel

    X = table.filter(regex=r"^x").assign(one=1.0)
    model = GPModel(group_data=table[groups], likelihood="bernoulli_logit", **options)
    model.fit(y=table.y.to_numpy(), X=X)
    return float(model.get_coef(std_err=True)["x0"].iloc[0])


def _summary(table: pd.DataFrame, peers: dict[str, Contender]) -> Job:
    def error(printed: str) -> float:
        return next(row["se"] for row in json.loads(printed)["coefficients"] if row["term"] == "x0")

    line = "python", "-m", "ogive", "fit", "data.csv", "--target", "y", "--json"
    return Job(table, Command(line, error), peers)


@job
def first(rng: Rng, size: float) -> Job:
    """The command on a small file: what a newcomer waits for. R ends before NumPy has loaded."""
    table = people(rng, 1000 * size, 6, (3, 5))
    script = (
        "import pandas as pd, statsmodels.formula.api as smf;"
        f"print(smf.logit('{formula(table)}', pd.read_csv('data.csv')).fit(disp=0).bse['x0'])"
    )
    return _summary(table, {"statsmodels": Command(("python", "-c", script))})


@job
def csv(rng: Rng, size: float) -> Job:
    """The command on a large file."""
    table = people(rng, 2e6 * size, 10, (3, 8, 30))
    model = f"fixest::feglm({formula(table)}, data.table::fread('data.csv'), binomial)"
    code = f"cat(fixest::se({model})['x0'])"
    packages = "fixest", "data.table"
    return _summary(table, {"fixest": Command(("Rscript", "-e", code), packages=packages)})


@job
def repeat(rng: Rng, size: float) -> Job:
    """A hundred small formula fits, as in a simulation or an analysis by group."""
    table = people(rng, 50_000 * size, 5, (3,))
    text = formula(table)
    table["part"] = np.arange(len(table)) % 100
    each = "mean(sapply(split(d, d$part), function(p) {}))".format
    return Job(
        table,
        lambda d: np.mean([x0(fit(text, part)) for _, part in d.groupby("part")]),
        {
            "glm": R((), each(f"coef(summary(glm({text}, binomial, p)))['x0', 2]")),
            "statsmodels": lambda d: np.mean(
                [logit(text, p).bse["x0"] for _, p in d.groupby("part")]
            ),
        },
    )


@job
def margins(rng: Rng, size: float) -> Job:
    """Average marginal effects with their errors."""
    table = people(rng, 200_000 * size, 10, (3, 8))
    text = formula(table)
    return Job(
        table,
        lambda d: fit(text, d).marginal_effects().set_index("term")["estimate"]["x0"],
        {"statsmodels": lambda d: logit(text, d).get_margeff().summary_frame()["dy/dx"]["x0"]},
    )


@job
def profile(rng: Rng, size: float) -> Job:
    """Profile intervals, and a likelihood-ratio test of each term."""
    table = people(rng, 20_000 * size, 12, (3, 6))
    text = formula(table)
    code = f"m <- glm({text}, binomial, d); drop1(m, test = 'LRT'); confint(m)['x0', 1]"
    return Job(
        table,
        lambda d: x0(fit(text, d, intervals="profile", tests=True), "low"),
        {"glm": R(("MASS",), code)},
    )


@job
def firth(rng: Rng, size: float) -> Job:
    """Firth's estimate with profile intervals."""

    def peer(d: pd.DataFrame) -> float:
        from firthmodels import FirthLogisticRegression

        model = FirthLogisticRegression().fit(d.drop(columns="y").to_numpy(), d.y.to_numpy())
        return float(model.lrt().conf_int(method="pl")[0, 0])

    table = people(rng, 3000 * size, 20)
    return Job(table, lambda d: x0(fit(formula(d), d, firth=True), "low"), {"firthmodels": peer})


@job
def clusters(rng: Rng, size: float) -> Job:
    """Clustered errors."""
    table = people(rng, 500_000 * size, 10, (3, 20), g=5000)
    text = formula(table)
    peer = R(("fixest",), f"se(feglm({text}, d, binomial, cluster = ~g))['x0']")
    return Job(table, lambda d: x0(fit(text, d, cluster="g")), {"fixest": peer})


@job
def softmax(rng: Rng, size: float) -> Job:
    """Six classes, with standard errors."""

    def peer(d: pd.DataFrame) -> float:
        import statsmodels.formula.api as smf

        return float(smf.mnlogit(formula(d), d).fit(disp=0).bse.loc["x0"].iloc[0])

    table = people(rng, 100_000 * size, 12, (3, 8))
    scores = table.filter(regex=r"^x").to_numpy() @ rng.normal(0, 0.3, (12, 6))
    table["y"] = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return Job(table, lambda d: x0(fit(formula(d), d)), {"statsmodels": peer})


@job
def impute(rng: Rng, size: float) -> Job:
    """Twenty imputations of a table whose rows are a fifth incomplete, pooled."""
    table = people(rng, 5000 * size, 8, (2, 4))
    for name in ("x1", "x2", "x3", "c0", "c1"):
        table[name] = table[name].mask(rng.random(len(table)) < 0.04)
    text = formula(table)
    code = (
        "d[d == ''] <- NA; tables <- mice(droplevels(d), m = 20, printFlag = FALSE);"
        f"summary(pool(with(tables, glm({text}, binomial))))$estimate[2]"
    )
    ours = lambda d: x0(fit(text, d, missing="impute"), "estimate")  # noqa: E731
    return Job(table, ours, {"mice": R(("mice",), code)}, within(0.03))


@job
def validate(rng: Rng, size: float) -> Job:
    """The AUC, corrected by 200 bootstrap fits."""
    table = people(rng, 2000 * size, 10, (3,))
    text = formula(table)
    code = (
        f"validate(lrm({text}, d, x = TRUE, y = TRUE), B = 200)['Dxy', 'index.corrected'] / 2 + 0.5"
    )
    ours = lambda d: fit(text, d).optimism(200)["corrected"].iloc[0]  # noqa: E731
    return Job(table, ours, {"rms": R(("rms",), code)}, within(0.01))


def _mixed(table: pd.DataFrame, effects: str, groups: list[str], **options: Any) -> Job:
    ours = lambda d: x0(fit(formula(d, effects), d), "estimate")  # noqa: E731
    return Job(table, ours, {"GPBoost": lambda d: gpboost(d, groups, **options)}, within(0.02))


@job
def intercepts(rng: Rng, size: float) -> Job:
    """A random intercept."""
    return _mixed(people(rng, 200_000 * size, 10, g=10_000 * size), " + (1 | g)", ["g"])


@job
def slopes(rng: Rng, size: float) -> Job:
    """A random intercept and an independent slope."""
    table = people(rng, 60_000 * size, 6, g=2000 * size)
    table["x1"] *= rng.normal(1, 1, table.g.max() + 1)[table.g]
    options = {"group_rand_coef_data": table[["x1"]], "ind_effect_group_rand_coef": [1]}
    return _mixed(table, " + (1 + x1 || g)", ["g"], **options)


@job
def crossed(rng: Rng, size: float) -> Job:
    """People crossed with items."""
    table = people(rng, 200_000 * size, 5, g=8000 * size, h=4000 * size)
    return _mixed(table, " + (1 | g) + (1 | h)", ["g", "h"])


@job
def select(rng: Rng, size: float) -> Job:
    """A lasso chosen by five folds, on more columns than rows. The answer is held-out log-loss."""
    table = people(rng, 1400 * size, 5000)
    signal = table.iloc[:, :15].to_numpy() @ rng.normal(0, 0.6, 15)
    table["y"] = (rng.logistic(size=len(table)) < signal).astype(int)
    code = (
        "X <- as.matrix(d[names(d) != 'y']); a <- seq_len(nrow(d)) %% 2 == 1;"
        "m <- cv.glmnet(X[a, ], d$y[a], family = 'binomial', nfolds = 5);"
        "p <- predict(m, X[!a, ], s = 'lambda.min', type = 'response');"
        "-mean(dbinom(d$y[!a], 1, p, log = TRUE))"
    )

    def ours(d: pd.DataFrame) -> float:
        return held_out_loss(fit("y", d[::2], C="cv", l1_ratio=1), d[1::2])

    accepts = lambda ours, theirs: ours <= theirs * 1.02  # noqa: E731
    return Job(table, ours, {"glmnet": R(("glmnet",), code)}, accepts)


def held_out_loss(model: Any, rows: pd.DataFrame) -> float:
    shares = model.predict_proba(rows.drop(columns="y"))
    return float(-np.log(shares[np.arange(len(rows)), rows.y]).mean())


def _curved(rng: Rng, rows: float, numbers: int) -> pd.DataFrame:
    table = people(rng, rows, numbers)
    x = table.to_numpy().T
    score = x[0] * x[1] + np.sin(2 * x[2]) + np.abs(x[3]) - 0.5 * x[4] ** 2 + 0.5 * x[5]
    return table.assign(y=(rng.logistic(size=len(table)) < score).astype(int))


@job
def search(rng: Rng, size: float) -> Job:
    """The term search beside boosting. The answer is held-out log-loss."""

    def peer(d: pd.DataFrame) -> float:
        from lightgbm import LGBMClassifier

        return held_out_loss(
            LGBMClassifier(verbose=-1).fit(d[::2].drop(columns="y"), d.y[::2]), d[1::2]
        )

    ours = lambda d: held_out_loss(fit("y", d[::2], auto=True), d[1::2])  # noqa: E731
    return Job(_curved(rng, 100_000 * size, 30), ours, {"LightGBM": peer}, no_worse)


@job
def network(rng: Rng, size: float) -> Job:
    """A hidden layer of 32 units. The answer is held-out log-loss."""

    def peer(d: pd.DataFrame) -> float:
        from sklearn.neural_network import MLPClassifier

        model = MLPClassifier((32,), early_stopping=True, random_state=0)
        return held_out_loss(model.fit(d[::2].drop(columns="y"), d.y[::2]), d[1::2])

    ours = lambda d: held_out_loss(fit("y", d[::2], hidden=(32,)), d[1::2])  # noqa: E731
    return Job(_curved(rng, 100_000 * size, 12), ours, {"scikit-learn": peer}, no_worse)
