import numpy as np
import pytest
from oracles import problem, relative_gap
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

import ogive
from ogive.cli.demonstration import circles
from ogive.solve.linear import METHODS

SQUARES = {"degree": 2, "interactions": False}


@pytest.mark.parametrize("solver", ["auto", *METHODS])
@pytest.mark.parametrize(("terms", "train", "test"), [({}, 34 / 60, 0.4), (SQUARES, 0.9, 0.9)])
def test_two_circles(solver, terms, train, test):
    X, X_test, y, y_test = circles()
    model = ogive.LogisticRegression(C=np.inf, solver=solver, **terms).fit(X, y)
    assert (model.score(X, y), model.score(X_test, y_test)) == pytest.approx((train, test))


def test_two_circles_by_a_fixed_step():
    X, X_test, y, y_test = circles()
    model = ogive.LogisticRegression(C=np.inf, solver="gd", learning_rate=0.05, max_iter=1500)
    model.fit(X, y)
    assert abs(60 * model.score(X, y) - 34) <= 1
    assert abs(40 * model.score(X_test, y_test) - 16) <= 1
    with pytest.warns(ConvergenceWarning, match="stopped short of the optimum at max_iter=1500"):
        model.set_params(**SQUARES).fit(X, y)
    assert not model.converged_
    assert len(model.history_) == 1501
    assert abs(60 * model.score(X, y) - 54) <= 1
    assert abs(40 * model.score(X_test, y_test) - 36) <= 1


@pytest.mark.parametrize("solver", METHODS)
@pytest.mark.parametrize("classes", [2, 4])
def test_every_solver_reaches_the_optimum_on_raw_columns(solver, classes):
    X, y = problem(classes=classes)
    X = X * [1e-2, 1, 1e2, 1e5] + [0, 2000, 0, 1.7e9]
    model = ogive.LogisticRegression(solver=solver).fit(X, y)
    assert relative_gap(X, y, model) < 1e-8
    assert len(model.history_) == 1 + model.n_iter_[0]
    assert (np.diff(model.history_) <= 1e-10).all()


@pytest.mark.parametrize("solver", ["newton", "lbfgs", "bfgs", "scg"])
def test_unscaled_breast_cancer(solver):
    X, y = load_breast_cancer(return_X_y=True)
    assert relative_gap(X, y, ogive.LogisticRegression(solver=solver).fit(X, y)) < 1e-7


def test_a_fixed_step_is_the_textbook_update_on_standardised_columns():
    X, y = problem()
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    Z, w = np.column_stack([np.ones(len(X)), X]), np.zeros(5)
    w[0] = np.log(y.mean() / (1 - y.mean()))
    for _ in range(5):
        w -= 0.3 * Z.T @ (1 / (1 + np.exp(-Z @ w)) - y) / len(y)
    model = ogive.LogisticRegression(C=np.inf, solver="gd", learning_rate=0.3, max_iter=5)
    with pytest.warns(ConvergenceWarning):
        model.fit(X, y)
    np.testing.assert_allclose(np.append(model.intercept_, model.coef_), w, rtol=1e-9)


@pytest.mark.parametrize("rate", [30.0, 1e6])
def test_a_fixed_step_that_diverges_says_so(rate):
    with pytest.raises(ogive.FitError, match="diverges"):
        ogive.LogisticRegression(solver="gd", learning_rate=rate).fit(*problem())
