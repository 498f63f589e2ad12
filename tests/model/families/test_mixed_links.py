"""Random effects under other links than the logit, against plain quadrature and dense matrices."""

import json

import numpy as np
import pandas as pd
import pytest
from from_r import values
from scipy.optimize import minimize
from scipy.special import logsumexp, ndtr

import ogive
from ogive.model.families.links import LINKS
from ogive.model.families.mixed.integration import Outcomes

pytestmark = pytest.mark.filterwarnings("ignore::ogive.DataWarning")

INVERSES = {"probit": ndtr, "cloglog": lambda eta: -np.expm1(-np.exp(eta))}
LATENT_VARIANCES = {"probit": 1.0, "cloglog": np.pi**2 / 6}
NODES = np.linspace(-7, 7, 113)
LOG_WEIGHTS = -(NODES**2) / 2 - logsumexp(-(NODES**2) / 2)
each_link = pytest.mark.parametrize("link", INVERSES)


def log_likelihoods(link, y, predictors):
    risks = INVERSES[link](predictors)
    return np.log(np.maximum(np.where(y, risks, 1 - risks), 1e-300))


def study(link, people, visits, raters=1, seed=0):
    """Each person's visits are consecutive rows, and each visit has one of the raters."""
    rng = np.random.default_rng(seed)
    person = np.arange(people).repeat(visits)
    rater = rng.integers(0, raters, len(person))
    x = rng.normal(size=len(person))
    effects = rng.normal(0, 0.8, people)[person] + rng.normal(0, 0.4, raters)[rater] * (raters > 1)
    y = rng.random(len(person)) < INVERSES[link](0.5 * x - 0.3 + effects)
    return pd.DataFrame({"y": y.astype(int), "x": x, "person": person, "rater": rater})


def second_differences(function, point, step=1e-3):
    steps = step * np.eye(len(point))
    return np.array(
        [
            [
                sum(j * k * function(point + j * a + k * b) for j in (1, -1) for k in (1, -1))
                for b in steps
            ]
            for a in steps
        ]
    ) / (4 * step**2)


def assert_is_minimum(analysis, loss):
    """The estimate, its log-likelihood and its errors are those of `loss`."""
    estimate = np.append(values(analysis), [row.sd for row in analysis.random])
    assert analysis.loglik == pytest.approx(-loss(estimate), abs=1e-6)
    steps = 1e-4 * np.eye(len(estimate))
    gradient = [(loss(estimate + step) - loss(estimate - step)) / 2e-4 for step in steps]
    np.testing.assert_allclose(gradient, 0, atol=2e-3)
    errors = np.sqrt(np.linalg.inv(second_differences(loss, estimate)).diagonal())
    np.testing.assert_allclose([row.se for row in analysis.coefficients], errors[:2], 1e-3)


@each_link
def test_the_tabulated_loss_is_the_links_own(link):
    predictors = np.tile(np.r_[np.linspace(-30, 30, 977), -8.0, 0.0, -1e3, -1e7], 2)
    events = np.repeat([0, 1], len(predictors) // 2)
    exact = LINKS[link].loss(predictors, events == 1)
    outcomes = Outcomes(LINKS[link], events, np.ones(len(events)))
    expansion = outcomes.expansion(predictors)
    assert expansion.loss == pytest.approx(exact.value.sum(), 1e-12)
    np.testing.assert_allclose(expansion.first, exact.first, 1e-9, 1e-10)
    np.testing.assert_allclose(expansion.second, exact.second, 1e-7, 1e-8)
    higher, lower = (LINKS[link].loss(predictors + h, events == 1).second for h in (1e-4, -1e-4))
    third = outcomes.third_derivatives(predictors, expansion.second)
    np.testing.assert_allclose(third, (higher - lower) / 2e-4, 1e-5, 1e-5)


@each_link
def test_one_intercept_has_the_estimate_and_the_risks_of_plain_quadrature(link, tmp_path):
    table = study(link, people=80, visits=5)
    y = table.y.to_numpy().reshape(80, 5, 1)
    x = table.x.to_numpy().reshape(80, 5, 1)

    def loss(parameters):
        intercept, slope, sd = parameters
        by_node = log_likelihoods(link, y, intercept + slope * x + sd * NODES).sum(axis=1)
        return -logsumexp(by_node + LOG_WEIGHTS, axis=1).sum()

    assert_is_minimum(ogive.fit("y ~ x + (1 | person)", table, link=link, classical=True), loss)

    analysis = ogive.fit("y ~ x + (1 | person)", table, link=link, out=tmp_path / "model.json")
    intercept, slope = values(analysis)
    sd = analysis.random[0].sd
    assert analysis.icc == pytest.approx(sd**2 / (sd**2 + LATENT_VARIANCES[link]))
    strangers = {"x": [-2.0, 0.0, 3.0], "person": [-1] * 3}
    predictors = intercept + slope * np.array(strangers["x"])[:, None] + sd * NODES
    risks = INVERSES[link](predictors) @ np.exp(LOG_WEIGHTS)
    model = ogive.load(tmp_path / "model.json")
    np.testing.assert_allclose(model.predict_proba(strangers)[:, 1], risks, atol=1e-8)
    assert model.predict_proba(table)[:, 1].mean() == pytest.approx(table.y.mean(), abs=0.005)


@each_link
def test_crossed_groups_have_the_estimate_of_a_dense_laplace_approximation(link):
    table = study(link, people=15, visits=30, raters=8)
    y = table.y.to_numpy()
    indicators = np.hstack([np.eye(15)[table.person], np.eye(8)[table.rater]])

    def loss(parameters):
        fixed = parameters[0] + parameters[1] * table.x.to_numpy()
        loadings = indicators * np.repeat(parameters[2:], [15, 8])
        effects = np.zeros(23)
        for _ in range(10):
            rows = LINKS[link].loss(fixed + loadings @ effects, y == 1)
            hessian = np.eye(23) + loadings.T * rows.second @ loadings
            effects -= np.linalg.solve(hessian, effects + rows.first @ loadings)
        at_mode = effects @ effects / 2 - log_likelihoods(link, y, fixed + loadings @ effects).sum()
        return at_mode + np.linalg.slogdet(hessian)[1] / 2

    formula = "y ~ x + (1 | person) + (1 | rater)"
    assert_is_minimum(ogive.fit(formula, table, link=link, classical=True), loss)


@each_link
def test_nested_pairs_are_near_the_estimate_of_the_double_integral(link):
    rng = np.random.default_rng(1)
    shape = (40, 6, 2)  # sites, their people, and each one's two eyes
    x = rng.normal(size=shape)
    effects = rng.normal(0, 0.6, (40, 1, 1)) + rng.normal(0, 1.2, (40, 6, 1))
    y = rng.random(shape) < INVERSES[link](0.5 * x - 0.5 + effects)
    site, person, _ = np.indices(shape).reshape(3, -1)
    table = pd.DataFrame({"y": y.ravel() * 1, "x": x.ravel(), "site": site, "person": person})
    nodes = NODES[16:-16:4]
    log_weights = -(nodes**2) / 2 - logsumexp(-(nodes**2) / 2)

    def loss(parameters):
        intercept, slope, of_site, of_person = parameters
        predictors = (intercept + slope * x)[..., None, None] + of_site * nodes[:, None]
        by_eye = log_likelihoods(link, y[..., None, None], predictors + of_person * nodes)
        by_person = logsumexp(by_eye.sum(axis=2) + log_weights, axis=-1)
        return -logsumexp(by_person.sum(axis=1) + log_weights, axis=-1).sum()

    analysis = ogive.fit("y ~ x + (1 | site/person)", table, link=link)
    assert "expectation propagation" in analysis.method
    estimate = np.append(values(analysis), [row.sd for row in analysis.random])
    np.testing.assert_allclose(estimate, minimize(loss, estimate, tol=1e-2).x, atol=0.02)


@each_link
def test_imputing_grouped_rows_recovers_the_complete_fit(link):
    table = study(link, people=60, visits=10)
    complete = ogive.fit("y ~ x + (1 | person)", table, link=link)
    is_missing = np.random.default_rng(1).random(len(table)) < 0.1 + 0.3 * table.y
    incomplete = table.assign(x=table.x.mask(is_missing))
    imputed = ogive.fit("y ~ x + (1 | person)", incomplete, link=link, missing="impute")
    errors = np.array([row.se for row in complete.coefficients])
    assert (np.abs(values(imputed) - values(complete)) < errors).all()
    assert imputed.coefficients[1].se > errors[1]


@each_link
def test_matched_sets_are_refused(link, tmp_path):
    table = study(link, people=20, visits=4)
    with pytest.raises(ogive.InputError, match="only under the logit"):
        ogive.fit("y ~ x + strata(person)", table, link=link)
    path = tmp_path / "model.json"
    ogive.fit("y ~ x", table, matched="person", out=path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"link": link}))
    with pytest.raises(ogive.InputError, match=r"Matched sets .* need log-odds"):
        ogive.load(path)
