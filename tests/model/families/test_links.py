"""Links against statsmodels and SciPy, and the one that CONTRIBUTING.md adds, run from its text."""

import json
import math
import re
from pathlib import Path
from unittest import mock

import dask.array
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from click.testing import CliRunner
from engines import assert_agrees as assert_exported
from scipy import optimize, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import ogive
from ogive.cli import main
from ogive.model.families.binary import Binary
from ogive.model.families.links import LINKS, Link, Scale
from ogive.model.families.ordinal import Ordinal
from ogive.numerics.matrices.explicit import of_matrix
from ogive.solve.certificate.duality_gap import gap_from_penalty
from ogive.solve.certificate.exact_steps import examine
from ogive.solve.linear import Solver, fit_linear
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.penalty import Penalty

GUIDE = (Path(__file__).parents[3] / "CONTRIBUTING.md").read_text(encoding="utf-8")
PEERS = sm.families.links
#: Each link's distribution in SciPy, and the link in statsmodels.
KNOWN = {
    "logit": (stats.logistic, PEERS.Logit()),
    "probit": (stats.norm, PEERS.Probit()),
    "cloglog": (stats.gumbel_l, PEERS.CLogLog()),
    "loglog": (stats.gumbel_r, PEERS.LogLog()),
    "cauchit": (stats.cauchy, PEERS.Cauchy()),
}
BUILT_IN = ["probit", "cloglog"]
OTHERS = [*BUILT_IN, "loglog", "cauchit"]
FORMULA = "y ~ x + z + g"

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")


class Cauchit(Link):
    """Its loss is not convex."""

    name = "cauchit"
    title = "cauchit regression"
    scale = Scale("cauchit", None)
    latent_variance = math.inf
    is_symmetric = True

    def quantile(self, probability):
        return stats.cauchy.ppf(probability)

    def log_cdf(self, eta):
        lesser = np.arctan2(1, np.abs(eta)) / np.pi
        return np.where(eta < 0, np.log(lesser), np.log1p(-lesser))

    def log_survival(self, eta):
        return self.log_cdf(-eta)

    def log_density(self, eta):
        return -np.log(np.pi * (1 + eta**2))

    def log_density_derivative(self, eta):
        return -2 * eta / (1 + eta**2)


@pytest.fixture(autouse=True)
def added_links(monkeypatch):
    names = {}
    exec(re.search(r"## Adding a link.*?```python\n(.*?)```", GUIDE, re.S)[1], names)
    monkeypatch.setitem(LINKS, "loglog", names["LoglogLink"]())
    monkeypatch.setitem(LINKS, "cauchit", Cauchit())


def simulate(link, rows=400, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "z": rng.normal(50, 10, rows),
            "g": rng.choice(list("abc"), rows),
            "w": rng.integers(1, 4, rows),
            "off": rng.normal(0, 0.3, rows),
            "site": np.arange(rows) // 4,
        }
    )
    eta = 0.7 * table.x - 0.03 * (table.z - 50) + 0.5 * (table.g == "b") - 0.3
    error = KNOWN[link][0].rvs(size=rows, random_state=rng)
    return table.assign(
        y=1 * (error < eta),
        grade=np.digitize(eta + error, [-1.2, -0.2, 0.7]),
        wins=rng.binomial(12, KNOWN[link][0].cdf(eta)),
    )


def glm(link, table, formula=FORMULA, fit=None, **options):
    model = smf.glm(formula, table, family=sm.families.Binomial(KNOWN[link][1]), **options)
    return model.fit(tol=1e-13, maxiter=500, **(fit or {}))


def column(fit, name, terms):
    return fit.coefficient_table().set_index("term")[name][list(terms)].to_numpy(float)


def assert_agrees(fit, peer, errors=None):
    terms = peer.params.index
    np.testing.assert_allclose(column(fit, "estimate", terms), peer.params, rtol=1e-5, atol=1e-7)
    errors = peer.bse if errors is None else errors
    np.testing.assert_allclose(column(fit, "se", terms), errors, rtol=1e-5)


def losses(link, eta, y):
    distribution = KNOWN[link][0]
    return -np.where(y == 1, distribution.logcdf(eta), distribution.logsf(eta))


@pytest.mark.parametrize("name", KNOWN)
def test_a_link_is_its_distribution(name):
    link, distribution = LINKS[name], KNOWN[name][0]
    eta = np.linspace(-3, 2.5, 23)
    np.testing.assert_allclose(link.cdf(eta), distribution.cdf(eta), rtol=1e-12)
    np.testing.assert_allclose(link.density(eta), distribution.pdf(eta), rtol=1e-12)
    np.testing.assert_allclose(link.quantile(link.cdf(eta)), eta, atol=1e-9)
    weights = distribution.pdf(eta) ** 2 / distribution.cdf(eta) / distribution.sf(eta)
    np.testing.assert_allclose(link.information(eta), weights, rtol=1e-10)
    logs = [np.log(link.information(eta + step)) for step in (1e-5, -1e-5)]
    expected = (logs[0] - logs[1]) / 2e-5
    np.testing.assert_allclose(link.log_information_derivative(eta), expected, atol=1e-7)


@pytest.mark.parametrize("name", KNOWN)
@pytest.mark.parametrize("classes", [None, 2, 4])
def test_derivatives_match_finite_differences(name, classes):
    link, rng = LINKS[name], np.random.default_rng(0)
    family = Binary(positive=0, link=link) if classes is None else Ordinal(classes, link=link)
    scores = (
        -np.sort(rng.normal(size=(40, family.n_linear_predictors)), axis=1)
        - np.arange(family.n_linear_predictors) / 4
    )
    labels = rng.integers(0, family.n_classes, 40)
    observed = np.arange(40), labels
    np.testing.assert_allclose(family.probabilities(scores).sum(axis=1), 1, rtol=1e-12)
    loss = -family.log_probabilities(scores)[observed].sum()
    assert family.loss(scores, labels, None) == pytest.approx(loss)
    for k, step in enumerate(1e-6 * np.eye(family.n_linear_predictors)):
        up, down = scores + step, scores - step
        first = (family.log_probabilities(down) - family.log_probabilities(up))[observed] / 2e-6
        second = (
            family.loss_derivatives(up, labels) - family.loss_derivatives(down, labels)
        ) / 2e-6
        np.testing.assert_allclose(family.loss_derivatives(scores, labels)[:, k], first, atol=1e-7)
        np.testing.assert_allclose(family.row_hessians(scores, labels)[:, k], second, atol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", KNOWN)
def test_the_tails_stay_finite(name):
    link = LINKS[name]
    eta = np.array([-700.0, -300, -40, -9, 9, 40, 300, 700])
    for loss, sign in ((link.event_loss(eta), -1), (link.non_event_loss(eta), 1)):
        assert np.isfinite(loss).all()
        assert (sign * loss.first >= 0).all()
        assert (sign * np.diff(loss.value) >= 0).all()
    assert np.isfinite(link.information(eta)).all()
    ordinal = Ordinal(3, link=link)
    scores = np.add.outer(0.99 * eta, [0.5, -0.5])
    assert np.isfinite(ordinal.log_probabilities(scores)).all()
    np.testing.assert_allclose(ordinal.probabilities(scores).sum(axis=1), 1)
    for label in range(3):
        assert np.isfinite(ordinal.row_hessians(scores, np.full(len(eta), label))).all()


def test_the_far_tails_keep_their_digits():
    probit = LINKS["probit"].event_loss(np.array([-700.0, -1e9]))
    np.testing.assert_allclose(probit.first, [-700 - 1 / 700, -1e9], rtol=1e-10)
    np.testing.assert_allclose(probit.second, [1 - 700.0**-2, 1], rtol=1e-8)
    cloglog = LINKS["cloglog"].event_loss(np.array([-700.0, 4.0]))
    np.testing.assert_allclose(cloglog.value, [700, math.exp(-math.exp(4))], rtol=1e-12)


@pytest.mark.parametrize("name", OTHERS)
def test_many_rows_read_the_same_loss_from_tables(name):
    link = LINKS[name]
    family = Binary(link=link)
    eta = np.append(np.linspace(-12, 12, 120_001), [-1e300, -40, 40, np.nan])
    labels = np.arange(len(eta)) % 2
    with np.errstate(all="ignore"):
        found = family.row_losses(eta[:, None], labels)
        expected = link.loss(eta, labels == 1)
        if not link.is_log_concave:
            expected = expected._replace(second=link.information(eta))
        information = family.expected_row_hessians(eta[:, None], labels).ravel()
        np.testing.assert_allclose(information, link.information(eta), rtol=1e-9)
    assert not np.array_equal(found.value, expected.value, equal_nan=True)  # so tables were used
    for ours, exact, rtol in zip(found, expected, (1e-10, 1e-9, 1e-7), strict=True):
        np.testing.assert_allclose(ours, exact, rtol=rtol)


@pytest.mark.parametrize("link", OTHERS)
def test_two_classes_with_weights_and_an_offset_match_statsmodels(link):
    table = simulate(link)
    fit = ogive.fit(FORMULA, table, link=link, weights="w", offset="off", tests=True)
    peer = glm(link, table, freq_weights=table.w, offset=table.off)
    assert_agrees(fit, peer)
    assert fit.loglik == pytest.approx(peer.llf)
    np.testing.assert_allclose(fit.predict_proba(table)[:, 1], peer.fittedvalues, atol=1e-6)
    smaller = glm(link, table, "y ~ x + z", freq_weights=table.w, offset=table.off)
    tests = fit.term_tests().set_index("term")
    assert tests.p["g"] == pytest.approx(stats.chi2.sf(2 * (peer.llf - smaller.llf), 2), rel=1e-4)


@pytest.mark.parametrize("link", BUILT_IN)
def test_the_event_may_be_the_first_class(link):
    table = simulate(link)
    flipped = table.assign(y=np.where(table.y == 1, "a", "b"))
    assert_agrees(ogive.fit(FORMULA, flipped, link=link, positive="a"), glm(link, table))


@pytest.mark.parametrize("link", BUILT_IN)
def test_counts_match_statsmodels(link):
    table = simulate(link, 60).assign(losses=lambda rows: 12 - rows.wins)
    fit = ogive.fit("cbind(wins, losses) ~ x + g", table, link=link, classical=True)
    peer = glm(link, table, "wins + losses ~ x + g")
    assert_agrees(fit, peer)
    assert fit.deviance == pytest.approx(peer.deviance)


@pytest.mark.parametrize("link", BUILT_IN)
def test_sandwiches_and_leverages_use_the_expected_information(link):
    table = simulate(link)
    peer = glm(link, table)
    bread, scores = peer.cov_params().to_numpy(), peer.model.score_obs(peer.params)
    leverage = peer.get_hat_matrix_diag(observed=False)

    def errors(scores):
        return np.sqrt(np.diag(bread @ scores.T @ scores @ bread))

    def fit(**options):
        return ogive.fit(FORMULA, table, link=link, classical=True, **options)

    np.testing.assert_allclose(fit().influence().leverage, leverage, rtol=1e-5)
    assert_agrees(fit(cov="HC0"), peer, errors(scores))
    assert_agrees(fit(cov="HC3"), peer, errors(scores / (1 - leverage[:, None])))
    by_site = scores.reshape(100, 4, -1).sum(axis=1)
    assert_agrees(fit(cluster="site"), peer, errors(by_site) * np.sqrt(100 / 99 * 399 / 395))


@pytest.mark.parametrize("link", BUILT_IN)
def test_the_jackknife_refits_under_the_link(link):
    table = simulate(link).assign(site=lambda rows: rows.site // 12)
    peer = glm(link, table)
    shifts = [glm(link, table[table.site != k]).params - peer.params for k in range(9)]
    errors = np.sqrt(8 / 9 * np.square(shifts).sum(axis=0))
    fit = ogive.fit(FORMULA, table, link=link, cluster="site")
    np.testing.assert_allclose(column(fit, "se", peer.params.index), errors, rtol=1e-3)


@pytest.mark.parametrize("link", BUILT_IN)
def test_profile_limits_are_where_the_likelihood_falls(link):
    table = simulate(link, 120)
    fit = ogive.fit(FORMULA, table, link=link, intervals="profile")
    for limit in (column(fit, side, ["x"])[0] for side in ("low", "high")):
        held = glm(link, table, "y ~ z + g", offset=limit * table.x)
        assert 2 * (fit.loglik - held.llf) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=2e-3)


@pytest.mark.parametrize("link", OTHERS)
def test_ordered_classes_match_statsmodels(link):
    table = simulate(link)
    fit = ogive.fit("grade ~ x + z", table, link=link, multiclass="ordinal", tests=True)
    model = OrderedModel(table.grade, table[["x", "z"]] - [0, 50], distr=KNOWN[link][0])
    peer = model.fit(method="bfgs", gtol=1e-9, disp=0)
    np.testing.assert_allclose(column(fit, "estimate", "xz"), peer.params[:2], rtol=1e-4)
    np.testing.assert_allclose(column(fit, "se", "xz"), peer.bse[:2], rtol=1e-3)
    np.testing.assert_allclose(fit.predict_proba(table), peer.predict(), atol=1e-5)
    assert fit.loglik == pytest.approx(peer.llf)
    assert fit.proportional_odds_tests().p.min() > 0.01


def test_an_ordinal_cloglog_names_the_inverse_of_the_hazard_ratio():
    fit = ogive.fit("grade ~ x", simulate("cloglog"), link="cloglog", multiclass="ordinal")
    hazards = -np.log1p(-fit.predict_proba({"x": [0.0, 1.0]}).cumsum(axis=1)[:, :-1])
    np.testing.assert_allclose(hazards[0] / hazards[1], np.exp(column(fit, "estimate", "x")[0]))
    assert fit.model.family.scale.ratio == "inverse hazard ratio"


@pytest.mark.parametrize("link", OTHERS)
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("target", ["y", "grade"])
def test_penalised_fits_meet_their_optimality_conditions(link, l1_ratio, target):
    table = simulate(link)
    noise = np.random.default_rng(1).normal(size=(len(table), 6))
    X, y = np.c_[table[["x", "z"]], noise], table[target].to_numpy()
    kind = ogive.LogisticRegression if target == "y" else ogive.OrdinalRegression
    fit = kind(C=0.05, l1_ratio=l1_ratio, link=link, tol=1e-15)
    fit.fit(pd.DataFrame(X).add_prefix("x"), y, sample_weight=table.w)
    slopes, distribution = fit.coef_.ravel(), KNOWN[link][0]

    def loss(slopes):
        if target == "y":
            return table.w @ losses(link, X @ slopes + fit.intercept_, y)
        cuts = np.r_[-np.inf, fit.thresholds_, np.inf] - (X @ slopes)[:, None]
        return -table.w @ np.log(np.diff(distribution.cdf(cuts))[np.arange(len(y)), y])

    steps = 1e-6 * np.eye(len(slopes))
    gradient = np.array([loss(slopes + step) - loss(slopes - step) for step in steps]) / 2e-6
    pull = -0.05 * gradient - (1 - l1_ratio) * slopes
    allowed = np.where(slopes == 0, pull.clip(-l1_ratio, l1_ratio), l1_ratio * np.sign(slopes))
    np.testing.assert_allclose(pull, allowed, atol=2e-3)
    assert fit.converged_
    assert (slopes == 0).any() == (l1_ratio > 0)


@pytest.mark.parametrize("link", [*BUILT_IN, "loglog"])
@pytest.mark.parametrize("ridge", [0.0, 3.0])
def test_a_duality_gap_is_never_less_than_the_distance_from_the_minimum(link, ridge):
    table, rng = simulate(link, 60), np.random.default_rng(0)
    X = np.c_[table.x, (table.z - 50) / 10]
    data = Block(of_matrix(X), table.y.to_numpy(), Binary(link=LINKS[link]))
    objective = LogisticObjective(data, Penalty(ridge))

    def value(x):
        return losses(link, x[0] + X @ x[1:], table.y).sum() + ridge * x[1:] @ x[1:] / 2

    least = optimize.minimize(value, np.zeros(3))
    ratios = []
    for distance in np.geomspace(1e-3, 2, 60):
        point = objective.evaluate(least.x + distance * rng.normal(size=3))
        with np.errstate(all="ignore"):
            gaps = (
                examine(objective, point, np.inf).gap,
                gap_from_penalty(objective, point, data, 0),
            )
        ratios.append(min(gaps) / (value(point.x) - least.fun))
    assert min(ratios) >= 1
    assert np.median(ratios) < 5


@pytest.mark.parametrize("link", OTHERS)
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("lasso", [0.0, 1.0])
def test_an_extreme_value_on_its_own_side_changes_nothing(link, sign, lasso):
    table = simulate(link, 200)
    X, y = table[["x", "z"]].to_numpy(), table.y.to_numpy()
    family, penalty = Binary(link=LINKS[link]), Penalty(1.0, lasso)
    plain = fit_linear(Block(of_matrix(X), y, family), penalty, Solver(), True)
    extreme = Block(of_matrix(np.r_[X, [[sign * 1e9, 50]]]), np.append(y, sign > 0), family)
    solution = fit_linear(extreme, penalty, Solver(), True)
    assert solution.converged
    assert solution.objective == pytest.approx(plain.objective, rel=1e-6)


@pytest.mark.parametrize("link", BUILT_IN)
def test_fits_are_certified_among_extreme_values_on_both_sides(link):
    for seed in range(100, 150):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(200, 5))
        y = 1 * (X @ rng.normal(size=5) + rng.logistic(size=200) > 0)
        count = rng.integers(1, 10)
        extreme = rng.choice([999_999_999, 99_999, 1e12])
        X[rng.integers(0, 200, count), rng.integers(0, 5, count)] = extreme
        data = Block(of_matrix(X), y, Binary(link=LINKS[link]))
        assert fit_linear(data, Penalty(seed % 2), Solver(), True).converged


@pytest.mark.parametrize("sign", [1, -1])
def test_a_start_at_which_an_extreme_value_overflows_is_no_obstacle(sign):
    table = simulate("cloglog", 200)
    table.loc[0, ["x", "y", "grade"]] = sign * 123_456_789, 0, 1
    family = Binary(link=LINKS["cloglog"])
    data = Block(of_matrix(table[["x"]].to_numpy()), table.y.to_numpy(), family)
    cold = fit_linear(data, Penalty(1.0), Solver(), True)
    warm = fit_linear(data, Penalty(1.0), Solver(), True, np.array([[0.0, sign]]))
    assert warm.converged
    assert warm.objective == pytest.approx(cold.objective, rel=1e-6)
    # A row in a middle class holds the slope at zero, so only the thresholds are left.
    ordinal = ogive.fit("grade ~ I(x)", table, link="cloglog", multiclass="ordinal")
    counts = np.bincount(table.grade)
    assert ordinal.loglik == pytest.approx(counts @ np.log(counts / 200), abs=1)


def test_many_coefficients_get_the_root_of_the_adjusted_score():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 60))
    y = 1 * (rng.normal(size=400) < X[:, 0])
    fit = ogive.fit("y ~ .", pd.DataFrame(X).add_prefix("x").assign(y=y), link="probit")
    X = sm.add_constant(X)
    eta = X @ fit.coefficient_table().estimate.to_numpy(float)
    risks, densities = stats.norm.cdf(eta), stats.norm.pdf(eta)
    weights = densities**2 / (risks * stats.norm.sf(eta))
    leverages = weights * np.vecdot(X @ np.linalg.inv(X.T * weights @ X), X)
    adjusted = X.T @ (weights / densities * (y - risks) - leverages * eta / 2)
    np.testing.assert_allclose(adjusted, 0, atol=1e-3)


@pytest.mark.parametrize("link", OTHERS)
@pytest.mark.parametrize("event", [0, 1])
def test_separation_gets_the_mode_under_jeffreys_prior(link, event):
    table = simulate(link, 80)
    table.loc[table.g == "c", "y"] = event
    fit = ogive.fit("y ~ x + g", table, link=link)
    assert fit.separated == ["g[T.c]"]
    X = np.c_[np.ones(80), table.x, table.g == "b", table.g == "c"]
    distribution = KNOWN[link][0]

    def penalised(coef):
        eta = X @ coef
        weights = distribution.pdf(eta) ** 2 / distribution.cdf(eta) / distribution.sf(eta)
        return losses(link, eta, table.y).sum() - np.linalg.slogdet(X.T * weights @ X)[1] / 2

    ours = column(fit, "estimate", ["Intercept", "x", "g[T.b]", "g[T.c]"])
    np.testing.assert_allclose(ours, optimize.minimize(penalised, 0.9 * ours).x, rtol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("link", OTHERS)
@pytest.mark.parametrize("target", ["y", "grade"])
@pytest.mark.parametrize("is_complete", [False, True])
def test_separation_is_found_and_the_estimate_is_finite(link, target, is_complete):
    table = simulate(link, 150)
    if is_complete:
        table["x"] = table[target] + np.random.default_rng(0).uniform(0, 0.9, 150)
    else:
        table.loc[table.g == "c", target] = table[target].max()
    multiclass = "ordinal" if target == "grade" else "softmax"
    fit = ogive.fit(f"{target} ~ x + z + g", table, link=link, multiclass=multiclass)
    assert fit.separated == ["x" if is_complete else "g[T.c]"]
    assert np.abs(column(fit, "estimate", fit.separated)).max() < 1000


@pytest.mark.parametrize("link", BUILT_IN)
@pytest.mark.parametrize("options", [{}, {"C": 0.1, "l1_ratio": 0.5}, {"multiclass": "ordinal"}])
def test_streamed_and_saved_models_keep_the_link(link, options, tmp_path):
    table = simulate(link, 600)
    table.to_parquet(tmp_path / "rows.parquet", row_group_size=200)
    formula = "grade ~ x + g" if "multiclass" in options else FORMULA
    whole = ogive.fit(formula, table, link=link, **options)
    with mock.patch(
        "ogive.tables.sources.opening.FIT_MEMORY_FACTOR", 10**6
    ):  # or so few rows are read whole
        streamed = ogive.fit(formula, tmp_path / "rows.parquet", link=link, memory="1MB", **options)
    assert streamed._results.problem.source.read
    streamed.save(tmp_path / "model.json")
    loaded = ogive.load(tmp_path / "model.json")
    assert loaded.family.link is LINKS[link]
    np.testing.assert_allclose(loaded.predict_proba(table), whole.predict_proba(table), atol=1e-6)
    if "C" not in options:
        np.testing.assert_allclose(streamed.covariance_table(), whole.covariance_table(), atol=1e-6)


@pytest.mark.parametrize("link", BUILT_IN)
def test_calibration_is_measured_on_the_links_scale(link):
    table = simulate(link)
    fit = ogive.fit(FORMULA, table, link=link)
    metrics = ogive.evaluate(fit, table).metrics
    assert metrics.calibration_slope == pytest.approx(1, abs=1e-6)
    assert metrics.calibration_intercept == pytest.approx(0, abs=1e-6)
    assert metrics.log_loss == pytest.approx(-fit.loglik / len(table))


def test_each_class_against_the_rest_takes_the_link():
    table = simulate("cloglog")
    fit = ogive.fit("grade ~ x", table, link="cloglog", multiclass="ovr", categorical="grade")
    parts = [glm("cloglog", table.assign(y=1 * (table.grade == k)), "y ~ x") for k in range(4)]
    risks = np.column_stack([part.fittedvalues for part in parts])
    expected = risks / risks.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(fit.predict_proba(table), expected, atol=1e-6)


@pytest.mark.parametrize(
    "options", [{"auto": True}, {"hidden": 2}, {"C": "cv"}, {"missing": "impute"}]
)
def test_other_methods_fit_under_the_link(options):
    table = simulate("cloglog", 1500)[["y", "x", "z"]]
    expected = glm("cloglog", table, "y ~ x + z").fittedvalues
    training = (
        table.assign(z=table.z.mask(table.index % 30 == 0)) if "missing" in options else table
    )
    fit = ogive.fit("y", training, link="cloglog", **options)
    risks = fit.predict_proba(table)[:, 1]
    np.testing.assert_allclose(risks, stats.gumbel_l.cdf(fit.decision_function(table)))
    assert np.abs(risks - expected).mean() < 0.02


@pytest.mark.parametrize("target", ["y", "grade"])
def test_an_added_link_is_exported_and_described(target, tmp_path):
    table = simulate("loglog")
    multiclass = "ordinal" if target == "grade" else "softmax"
    fit = ogive.fit(f"{target} ~ x + g", table, link="loglog", multiclass=multiclass, tests=True)
    with duckdb.connect() as database:
        database.register("data", table.assign(place=table.index))
        scored = database.sql(ogive.to_sql(fit, keep=["place"])).df().sort_values("place")
    np.testing.assert_allclose(scored.filter(regex="^p_"), fit.predict_proba(table), atol=1e-12)
    fit.report(tmp_path / "report.html")
    page = re.sub(
        r"<(script|style).*?</\1>|<[^>]*>",
        " ",
        (tmp_path / "report.html").read_text("utf-8"),
        flags=re.S,
    )
    for text in (repr(fit), fit.methods(), page):
        assert not re.findall(r".{0,40}(?:odds|logistic|logit|hazard).{0,40}", text, re.I)
    assert "log-log" in fit.methods()


def test_the_command_takes_an_added_link(tmp_path):
    table = simulate("loglog")
    table.to_csv(tmp_path / "rows.csv", index=False)
    flags = ["--formula", FORMULA, "--link", "loglog", "--json"]
    result = CliRunner().invoke(main, ["fit", str(tmp_path / "rows.csv"), *flags])
    assert json.loads(result.stdout)["loglik"] == pytest.approx(glm("loglog", table).llf)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_dask_arrays_give_the_same_fit(l1_ratio):
    table = simulate("cloglog")
    X, y = table[["x", "z"]].to_numpy(), table.y.to_numpy()
    settings = {"link": "cloglog", "l1_ratio": l1_ratio, "tol": 1e-14}
    in_blocks = ogive.LogisticRegression(**settings)
    in_blocks.fit(dask.array.from_array(X, (100, 2)), dask.array.from_array(y, 100))
    whole = ogive.LogisticRegression(**settings).fit(X, y)
    np.testing.assert_allclose(in_blocks.predict_proba(X), whole.predict_proba(X), atol=1e-6)


def test_a_bound_on_a_sign_holds_the_slope_at_zero():
    table = simulate("probit")
    fit = ogive.fit("y ~ x + z", table, link="probit", monotone={"z": "up"})
    expected = glm("probit", table, "y ~ x").fittedvalues
    np.testing.assert_allclose(fit.predict_proba(table)[:, 1], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "options", "reason"),
    [
        ("g ~ x", {}, "unordered classes"),
        ("y ~ x", {"matched": "site"}, "logit"),
        ("y", {"scorecard": True}, "log-odds"),
        ("y ~ x + (1 | site)", {"link": "cauchit"}, "several modes"),
        ("y ~ x", {"link": "tobit"}, "cloglog"),
    ],
)
def test_what_a_link_cannot_do_is_refused(formula, options, reason):
    with pytest.raises(ogive.InputError, match=reason):
        ogive.fit(formula, simulate("probit"), **{"link": "probit"} | options)


@pytest.mark.filterwarnings("ignore::ogive.DataWarning")
def test_an_added_link_is_exported_by_its_own_expressions():
    table = simulate("loglog")
    model = ogive.fit("y ~ x + (1 | site)", table.assign(site=table.g), link="loglog")
    rows = pl.DataFrame({"x": [-30.0, -1.0, 0.5, 30.0] * 2, "site": [*"aaaa", *"zzzz"]})
    for engine in ("sqlite", "onnx"):
        assert_exported(engine, model, rows)
    with pytest.raises(ogive.InputError, match="cauchit link has no formula"):
        ogive.to_sql(ogive.fit("y ~ x", table, link="cauchit"))
