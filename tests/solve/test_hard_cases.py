"""Inputs on which solvers are known to stop short."""

import copy
import json
from pathlib import Path

import hard_cases
import numpy as np
import pytest
from oracles import coefficients, loss_and_gradient, objective, problem, relative_gap
from sklearn.utils.class_weight import compute_sample_weight

from ogive import LogisticRegression

OPTIMA = json.loads((Path(__file__).parents[1] / "optima.json").read_text(encoding="utf-8"))
CASES = [
    pytest.param(case, solver, id=f"{case.name}-{solver}")
    for case in hard_cases.cases()
    for solver in ("auto", "newton" if case.params.get("l1_ratio") else "lbfgs")
]


@pytest.mark.parametrize(("case", "solver"), CASES)
def test_certified_optimum_is_reached(case, solver):
    before = copy.deepcopy(case)
    model = LogisticRegression(solver=solver, **case.params)
    model.fit(case.X, case.y, case.sample_weight)
    weights = compute_sample_weight(case.params.get("class_weight"), case.y)
    weights *= 1 if case.sample_weight is None else case.sample_weight
    y = np.unique(case.y, return_inverse=True)[1]
    value = objective(case.X, y, coefficients(model), model.C, model.l1_ratio, weights)
    assert value / weights.sum() == pytest.approx(OPTIMA[case.name]["objective"], rel=1e-8)
    assert (case.X != before.X).sum() == 0
    np.testing.assert_array_equal(case.sample_weight, before.sample_weight)


def sorted_by_label(X, y, rng):
    order = np.argsort(y)
    return X[order], y[order]


def rare_columns(X, y, rng):
    for j in range(8):
        X[:, j] = 0
        X[rng.choice(len(X), 2 + j), j] = 10.0 ** (j - 3)
    return X, y


def rare_class(X, y, rng):
    return X, np.where((y == 0) & (rng.random(len(y)) > 0.002), 1, y)


def nearly_dependent(X, y, rng):
    X[:, 1] = X[:, 0] + 1e-5 * (X[:, 1] + y)
    X[:, 2] = 1.7e12 + 1e4 * X[:, 2]
    return X, y


def nearly_separable(X, y, rng):
    X[:, 0] += 6 * y
    return X, y


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("C", [1.0, 1e6])
@pytest.mark.parametrize(
    "damage", [sorted_by_label, rare_columns, rare_class, nearly_dependent, nearly_separable]
)
def test_sampling_does_not_hide_the_optimum(damage, C, classes):
    X, y = damage(*problem(40_000, 20, classes, strength=2), np.random.default_rng(1))
    assert relative_gap(X, y, LogisticRegression(C=C).fit(X, y)) < 1e-7


@pytest.mark.parametrize("rows", [500, 60_000])
@pytest.mark.parametrize("sentinel", [1e6, 999999999.0, 1e20])
def test_a_sentinel_value_does_not_pin_its_column(sentinel, rows):
    X, y = problem(rows, 20)
    X[:, 0] += y
    clean = LogisticRegression().fit(X, y)
    # One more row, which any positive slope predicts perfectly, leaves the optimum where it was.
    X, y = np.vstack([X, sentinel * np.eye(20)[0]]), np.append(y, 1)
    np.testing.assert_allclose(LogisticRegression().fit(X, y).coef_, clean.coef_, atol=1e-3)


def test_more_coefficients_than_a_hessian_can_hold():
    X, y = problem(600, 300, classes=20)
    model = LogisticRegression().fit(X, y)
    tight = LogisticRegression(tol=1e-15).fit(X, y)
    gradient = loss_and_gradient(X, y, coefficients(tight))[1]
    assert np.abs(gradient[:, 1:] + tight.coef_).max() < 1e-5
    assert model.history_[-1] == pytest.approx(objective(X, y, coefficients(tight)), rel=1e-8)
