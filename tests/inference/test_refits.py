"""Batches of refits, against statsmodels, scikit-learn and plain NumPy."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import problem
from scipy import optimize, special, stats
from sklearn.metrics import brier_score_loss, roc_auc_score

import ogive
from ogive.inference.calibration import calibration_slopes
from ogive.inference.estimate import maximum_likelihood
from ogive.inference.metrics import areas_under_curves
from ogive.inference.refits import Refits
from ogive.methods.validation.resampling import bootstrap_weights
from ogive.model.families import family_of
from ogive.model.families.links import LINKS, LOGIT
from ogive.numerics.matrices.explicit import of_matrix
from ogive.numerics.optimize.batch import minimize_batch
from ogive.solve.linear import Solver
from ogive.solve.objectives import batch_loss
from ogive.solve.objectives.data import Block

CDFS = {
    "logit": special.expit,
    "probit": stats.norm.cdf,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
}


def glm(y, X, weights=None, offset=None):
    family = sm.families.Binomial()
    return sm.GLM(y, X, family, freq_weights=weights, offset=offset).fit(tol=1e-13)


def frame(X, y):
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def differences(function, x):
    """Central differences, along a new last axis."""
    steps = 1e-5 * np.eye(len(x))
    return np.stack([(function(x + step) - function(x - step)) / 2e-5 for step in steps], axis=-1)


def test_a_batch_finds_each_minimum_and_gives_up_where_there_is_none():
    centres = np.array([[1.0, -2.0], [30.0, 4.0], [0.0, 0.0], [np.nan, 0.0]])

    def evaluate(problems, x):
        return np.cosh(x - centres[problems]).sum(axis=1), np.sinh(x - centres[problems])

    starts = centres.round(-1) - 1
    inverses = np.tile(np.eye(2), (4, 1, 1))
    minima = minimize_batch(evaluate, starts, inverses, lambda _, values: 1e-14 * values)
    assert minima.converged.tolist() == [True, True, True, False]
    assert_allclose(minima.x[:3], centres[:3], atol=1e-7)


@pytest.mark.parametrize("n_points", [2, 20])  # without and with the products of pairs
@pytest.mark.parametrize(
    ("classes", "link", "fit_intercept"),
    [(2, "logit", True), (2, "cloglog", False), (2, "probit", True), (3, "logit", True)],
)
def test_losses_and_penalties_match_their_definitions(
    classes, link, fit_intercept, n_points, monkeypatch
):
    monkeypatch.setattr(batch_loss, "_TILE_ENTRIES", 100)
    rng = np.random.default_rng(0)
    X, y = problem(90, 2, classes)
    weights = rng.uniform(0.5, 2, 90)
    offset = rng.normal(0, 0.2, 90) if classes == 2 else None
    design = sm.add_constant(X) if fit_intercept else X
    block = Block(of_matrix(X), y, family_of(classes, link=LINKS[link]), weights, offset)

    def probabilities(x):
        if classes == 2:
            p = CDFS[link](design @ x + offset)
            return np.column_stack([1 - p, p])
        return special.softmax(np.pad(design @ x.reshape(2, -1).T, ((0, 0), (1, 0))), axis=1)

    def loss(x):
        return -weights @ np.log(probabilities(x)[np.arange(90), y])

    def information(x):
        jacobian = differences(probabilities, x)
        return np.einsum("rc,rci,rcj->ij", weights[:, None] / probabilities(x), jacobian, jacobian)

    def penalised(x):
        return loss(x) - np.linalg.slogdet(information(x))[1] / 2

    points = rng.normal(0, 0.2, (n_points, (classes - 1) * design.shape[1]))
    batch = batch_loss.BatchLoss(block, fit_intercept)
    assert_allclose(batch.information(points)[-1], information(points[-1]), atol=1e-6)
    for function, (values, gradients) in (
        (loss, batch.evaluate(points)),
        (penalised, batch.evaluate_with_firth_penalty(points)),
    ):
        assert_allclose(values, [function(x) for x in points])
        assert_allclose(gradients[-1], differences(function, points[-1]), atol=1e-4)


def test_reweighted_fits_are_exact_and_decline_separation_and_aliasing():
    X, y = problem(200, 3)
    is_rare = np.isin(np.arange(200), [*np.flatnonzero(y)[:4], *np.flatnonzero(1 - y)[:4]])
    X = np.column_stack([X, is_rare])
    weights = np.random.default_rng(0).exponential(size=(4, 200))
    weights[2, is_rare & (y == 0)] = 0.0
    weights[3, is_rare] = 0.0
    estimate = maximum_likelihood(Block(of_matrix(X), y, family_of(2)), True, Solver())
    x, is_regular = Refits(estimate).reweighted(weights)
    assert is_regular.tolist() == [True, True, False, False]
    expected = [glm(y, sm.add_constant(X), row).params for row in weights[:2]]
    assert_allclose(x[:2] @ estimate.working_to_values.T, expected, atol=1e-6)


def test_areas_count_ties_as_a_half_under_any_weights():
    rng = np.random.default_rng(0)
    events = rng.random(60) < 0.4
    weights = rng.poisson(1, (3, 60)) * 1.0
    for scores in (rng.normal(size=(3, 60)), rng.integers(0, 4, (3, 60)) * 1.0, np.ones((3, 60))):
        pairs = zip(scores, weights, strict=True)
        expected = [roc_auc_score(events, row, sample_weight=w) for row, w in pairs]
        assert_allclose(areas_under_curves(scores, events, [weights])[0], expected)


def test_calibration_slopes_are_lacking_where_predictions_separate_or_are_constant():
    X, y = problem(120, 2)
    weights = np.random.default_rng(0).poisson(1, (4, 120)) * 1.0
    separating = np.where(weights[2] > 0, y + 0.1 * np.tanh(X[:, 0]), -y)
    eta = np.array([X[:, 0], 3 - 9 * X[:, 1], separating, np.full(120, 0.3)])
    expected = [glm(y, sm.add_constant(eta[j]), weights[j]).params[1] for j in (0, 1)]
    slopes = calibration_slopes(eta, y == 1, weights, LOGIT)
    assert_allclose(slopes, [*expected, np.nan, np.nan], rtol=1e-6)


@pytest.mark.parametrize("has_ties", [False, True])
def test_optimism_is_that_of_a_plain_loop_over_the_same_samples(has_ties):
    X, y = problem(300, 3)
    X = 1.0 * (X > 0) if has_ties else X
    design = sm.add_constant(X)
    analysis = ogive.fit("y ~ .", frame(X, y))

    def measures(eta, weights):
        return np.array(
            [
                roc_auc_score(y, eta.round(10), sample_weight=weights),
                brier_score_loss(y, special.expit(eta), sample_weight=weights),
                glm(y, sm.add_constant(eta), weights).params[1],
            ]
        )

    gains = []
    for weights in islice(bootstrap_weights(analysis._results.problem.source, 0), 5):
        eta = design @ glm(y, design, weights).params
        gains.append(measures(eta, weights) - measures(eta, None))
    assert_allclose(analysis.optimism(5).optimism, np.mean(gains, axis=0), atol=1e-7)


def test_profile_limits_are_where_the_deviance_reaches_its_quantile():
    X, y = problem(80, 3)
    design = sm.add_constant(X)
    full = glm(y, design).deviance
    analysis = ogive.fit("y ~ .", frame(X, y), intervals="profile", classical=True)
    for j, row in enumerate(analysis.coefficients):
        for limit in (row.low, row.high):
            held = glm(y, np.delete(design, j, axis=1), offset=limit * design[:, j])
            assert held.deviance - full == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-6)


def test_a_lone_coefficient_has_the_profile_of_its_closed_form():
    y = np.arange(30) < 4
    (row,) = ogive.fit("y ~ 1", pd.DataFrame({"y": y}), firth=True).coefficients

    def excess(eta):  # Firth's penalty adds a half to each class
        fall = stats.beta(5.5, 27.5).logpdf([4.5 / 31, special.expit(eta)]) @ [1, -1]
        return 2 * fall - stats.chi2.ppf(0.95, 1)

    expected = [optimize.brentq(excess, row.estimate, end) for end in (-9, 9)]
    assert_allclose([row.low, row.high], expected, rtol=1e-7)


@pytest.mark.parametrize(
    ("formula", "classes", "options"),
    [
        ("y ~ x0 + x1 + g + offset(x2)", 2, {"intervals": "profile", "link": "cloglog"}),
        ("y ~ 0 + x0 + x1", 2, {"firth": True, "weights": "w", "positive": 0}),
        ("y ~ x0 + g", 3, {"firth": True}),
        ("y ~ x0 + g", 3, {"cluster": "unit", "weights": "w"}),
        ("y ~ x0 + rare", 2, {"cluster": "unit"}),  # some samples and some refits separate
    ],
)
def test_batches_agree_with_refits_one_at_a_time(formula, classes, options, monkeypatch):
    X, y = problem(150, 3, classes)
    rows = np.arange(150)
    rare = np.isin(rows, [*np.flatnonzero(y)[:3], np.flatnonzero(y == 0)[0]])
    table = frame(X, y).assign(g=np.array([*"abc"])[rows % 3], w=1 + rows % 2, unit=rows % 11)

    def results():
        analysis = ogive.fit(formula, table.assign(rare=1.0 * rare), tests=True, **options)
        numbers = [(row.se, row.p, row.low, row.high) for row in analysis.coefficients]
        tests = analysis.term_tests().chi2.to_numpy(float)
        return np.array(numbers, float), tests, analysis.optimism(6).to_numpy(float)

    batched = results()
    monkeypatch.setattr(batch_loss, "_MOST_ENTRIES", 0)
    for ours, theirs in zip(batched, results(), strict=True):
        assert_allclose(ours, theirs, rtol=1e-5, atol=1e-7)
