"""A GEE against its definition, written with each cluster's full correlation matrix."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import ogive

LINKS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
FORMULA = "y ~ t + x"
EXCHANGEABLE = {"cluster": "id", "correlation": "exchangeable"}
AR1 = {"cluster": "id", "correlation": "ar1", "time": "visit"}
STRUCTURES = pytest.mark.parametrize("options", [EXCHANGEABLE, AR1], ids=["exchangeable", "ar1"])


def visits(people=60, seed=0, most=6):
    """Rows in random order, with missed visits and a lasting effect of each person."""
    rng = np.random.default_rng(seed)
    person, visit = np.divmod(np.arange(people * most), most)
    x = rng.normal(size=len(person))
    latent = 0.6 * x + 0.5 * (person % 2) + rng.normal(0, 1.5, people)[person]
    y = 1 * (rng.logistic(size=len(x)) < latent)
    table = pd.DataFrame({"id": person, "visit": visit**2, "t": person % 2, "x": x, "y": y})
    return table.sample(frac=0.75, random_state=seed).reset_index(drop=True)


def defined(table, structure, link="logit", alpha=None):
    """The coefficients, α, and each cluster's information and score."""
    X = sm.add_constant(table[["t", "x"]].to_numpy(float))
    visit = np.unique(table.visit, return_inverse=True)[1]
    lags = np.abs(visit[:, None] - visit) if structure == "ar1" else 1 - np.eye(len(X), dtype=int)
    same = table.id.to_numpy()[:, None] == table.id.to_numpy()
    pairs = same & (lags > 0)
    clusters = list(table.groupby("id").indices.values())
    coef, a = np.zeros(3), alpha
    for _ in range(40):
        risk = LINKS[link].cdf(X @ coef)
        sd = np.sqrt(risk * (1 - risk))
        r, D = (table.y.to_numpy() - risk) / sd, X * (LINKS[link].pdf(X @ coef) / sd)[:, None]
        if alpha is None:
            z, k = np.outer(r, r)[pairs] / np.mean(r**2), lags[pairs]
            a = optimize.brentq(lambda a, z=z, k=k: (z - a**k) @ (k * a ** (k - 1)), -0.9, 0.99)
        left = [np.linalg.solve(a ** lags[np.ix_(g, g)], D[g]).T for g in clusters]
        informations = np.array([rows @ D[g] for rows, g in zip(left, clusters, strict=True)])
        scores = np.array([rows @ r[g] for rows, g in zip(left, clusters, strict=True)])
        coef = coef + np.linalg.solve(informations.sum(axis=0), scores.sum(axis=0))
    return coef, a, informations, scores


def column(analysis, name):
    return np.array([getattr(row, name) for row in analysis.coefficients], float)


def assert_same(first, second):
    for name in ("estimate", "se", "p"):
        np.testing.assert_allclose(column(first, name), column(second, name), 1e-6)
    assert first.working_correlation == pytest.approx(second.working_correlation, 1e-7)


@STRUCTURES
@pytest.mark.parametrize("link", LINKS)
def test_the_estimate_and_sandwich_follow_the_definition(options, link):
    table = visits()
    coef, alpha, informations, scores = defined(table, options["correlation"], link)
    fit = ogive.fit(FORMULA, table, link=link, classical=True, **options)
    bread = np.linalg.inv(informations.sum(axis=0))
    factor = len(scores) / (len(scores) - 1) * (len(table) - 1) / (len(table) - 3)
    variances = factor * np.diag(bread @ scores.T @ scores @ bread)
    np.testing.assert_allclose(column(fit, "estimate"), coef, 1e-7)
    np.testing.assert_allclose(column(fit, "se"), np.sqrt(variances), 1e-7)
    assert fit.as_dict()["working_correlation"] == pytest.approx(alpha, 1e-7)


@STRUCTURES
def test_few_clusters_get_the_jackknife_and_t(options):
    table = visits(people=14, most=12)
    structure = options["correlation"]
    coef, alpha, _, _ = defined(table, structure)
    shifts = [defined(table[table.id != g], structure, alpha=alpha)[0] - coef for g in range(14)]
    fit = ogive.fit(FORMULA, table, **options)
    errors = np.sqrt(13 / 14 * np.square(shifts).sum(axis=0))
    np.testing.assert_allclose(column(fit, "se"), errors, 1e-5)
    assert (column(fit, "high") - coef > stats.t.ppf(0.975, 13) * errors * (1 - 1e-4)).all()


def test_uneven_clusters_get_the_one_step_jackknife():
    table = visits(people=70)
    table["t"] = 1 * (table.id < 4)
    _, _, informations, scores = defined(table, "exchangeable")
    shifts = np.linalg.solve(informations.sum(axis=0) - informations, scores[..., None])[..., 0]
    fit = ogive.fit(FORMULA, table, **EXCHANGEABLE)
    assert "One-step jackknife" in fit.summary()
    # Clusters of little leverage keep their plain scores, and add little to the variance of t.
    assert column(fit, "se")[1] ** 2 == pytest.approx(69 / 70 * (shifts[:, 1] ** 2).sum(), 0.005)


def test_a_negative_autocorrelation_is_found():
    table = visits()
    table["y"] = np.where(np.sqrt(table.visit) % 2, 1 - table.y, table.y)
    alpha = defined(table, "ar1")[1]
    assert alpha < -0.1
    assert ogive.fit(FORMULA, table, **AR1).working_correlation == pytest.approx(alpha, 1e-6)


def test_counts_are_repeated_rows():
    table = visits().assign(n=lambda rows: 1 + rows.index % 3)
    repeated = table.loc[table.index.repeat(table.n)]
    weighted = ogive.fit(FORMULA, table, weights="n", **EXCHANGEABLE)
    assert_same(weighted, ogive.fit(FORMULA, repeated, **EXCHANGEABLE))


@STRUCTURES
def test_a_sampling_weight_repeats_a_cluster(options):
    table = visits().assign(w=lambda rows: 1 + (rows.id % 3 == 0))
    repeated = pd.concat([table, table[table.w == 2].assign(id=lambda rows: rows.id + 100)])
    weighted = ogive.fit(FORMULA, table, sampling_weights="w", **options)
    plain = ogive.fit(FORMULA, repeated, **options)
    np.testing.assert_allclose(column(weighted, "estimate"), column(plain, "estimate"), 1e-7)


def test_an_offset_moves_its_coefficient():
    table = visits().assign(half=lambda rows: rows.x / 2)
    plain, offset = (ogive.fit(FORMULA, table, offset=name, **AR1) for name in (None, "half"))
    shift = column(plain, "estimate") - column(offset, "estimate")
    np.testing.assert_allclose(shift, [0, 0, 0.5], atol=1e-8)


@pytest.mark.parametrize(
    "written",
    [
        lambda v: "week " + v.astype(str),
        lambda v: pd.Timestamp(2020, 1, 1) + pd.to_timedelta(v, "D"),
    ],
)
def test_visits_may_be_dates_or_numbered_labels(written):
    table = visits()
    other = table.assign(visit=written(table.visit))
    assert_same(ogive.fit(FORMULA, table, **AR1), ogive.fit(FORMULA, other, **AR1))


def test_rows_without_a_time_are_dropped():
    table = visits()
    fit = ogive.fit(FORMULA, table.assign(visit=table.visit.mask(table.index < 5)), **AR1)
    assert fit.dropped_rows == 5
    assert_same(fit, ogive.fit(FORMULA, table[5:], **AR1))


@STRUCTURES
@pytest.mark.parametrize("cause", ["no_pairs", "singular"])
def test_a_correlation_that_cannot_be_estimated_gives_independence(options, cause):
    table = visits()
    if cause == "no_pairs":
        table["id"] = table.index
    else:
        table[["x", "y"]] = table.groupby("id")[["x", "y"]].transform("first")
        table = table.drop_duplicates("id").merge(pd.DataFrame({"k": range(3)}), "cross")
        table["visit"] = table.k
    fit = ogive.fit(FORMULA, table, **options)
    (note,) = (note for note in fit.diagnostics if note.code == "independence_used")
    assert (note.values["cause"], fit.working_correlation) == (cause, 0)
    assert "GEE under independence" in fit.summary()
    np.testing.assert_allclose(
        column(fit, "se"), column(ogive.fit(FORMULA, table, cluster="id"), "se")
    )


def test_there_are_wald_tests_and_effects_but_no_likelihood(tmp_path):
    table = visits()
    fit = ogive.fit(FORMULA, table, tests=True, crude=True, classical=True, **EXCHANGEABLE)
    assert (fit.loglik, fit.aic, fit.bic, fit.mcfadden) == (None,) * 4
    np.testing.assert_allclose([test.p for test in fit.tests], column(fit, "p")[1:])
    assert "generalised estimating equations with an exchangeable" in fit.summary()
    assert "likelihood" not in fit.summary()
    risks = stats.logistic.cdf(sm.add_constant(table[["t", "x"]]) @ column(fit, "estimate"))
    fit.model.save(tmp_path / "model.json")
    np.testing.assert_allclose(
        ogive.load(tmp_path / "model.json").predict_proba(table)[:, 1], risks
    )
    with pytest.raises(ogive.InputError, match="likelihood"):
        ogive.compare(ogive.fit("y ~ t", table, **EXCHANGEABLE), fit)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (FORMULA, {"correlation": "exchangeable"}, "needs cluster"),
        (FORMULA, {"cluster": "id", "correlation": "ar1"}, "needs time"),
        (FORMULA, {"cluster": "id", "time": "visit"}, "needs correlation"),
        (FORMULA, AR1 | {"time": "t"}, "one observation at a time"),
        (FORMULA, AR1 | {"time": "stage"}, "put the visits in order"),
        (FORMULA, AR1 | {"cluster": ["id", "visit"]}, "independent of each other"),
        (FORMULA, AR1 | {"sampling_weights": "w"}, "one value of sampling_weights"),
        (FORMULA, AR1 | {"intervals": "profile"}, "likelihood"),
        (FORMULA, AR1 | {"C": 1}, "no loss"),
        ("stage ~ x", AR1, "two classes"),
        ("y ~ x + (1 | id)", AR1, "dependence itself"),
    ],
)
def test_what_a_gee_cannot_be_is_refused(formula, options, message):
    table = visits().assign(w=lambda rows: 1 + rows.index % 2)
    table["stage"] = np.array(["before", "during", "after"])[table.index % 3]
    with pytest.raises(ogive.InputError, match=message):
        ogive.fit(formula, table, **options)
