"""L1 and elastic-net fits, judged by the duality gap and by scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from oracles import coefficients, customers, documents, duality_gap, objective, problem
from scipy import sparse, stats
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.exceptions import ConvergenceWarning

from ogive import InputError, LogisticRegression


def assert_optimal(X, y, weights=1.0, matrix=None, **settings):
    """A tight fit has a tiny duality gap, and the default fit has its objective."""
    matrix = X if matrix is None else matrix
    default, tight = (
        LogisticRegression(tol=tol, **settings).fit(X, y, weights) for tol in (1e-4, 1e-20)
    )
    penalty = (tight.C, tight.l1_ratio, weights)
    assert duality_gap(matrix, y, coefficients(tight), *penalty) < 1e-5
    values = [objective(matrix, y, coefficients(model), *penalty) for model in (default, tight)]
    assert values[0] == pytest.approx(values[1], rel=3e-8)
    assert default.history_[-1] == pytest.approx(values[0], rel=1e-9)
    return default


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [0.3, 1.0])
def test_agrees_with_saga_on_values_and_zeros(l1_ratio, fit_intercept, classes):
    X, y = problem(200, 12, classes)
    settings = {"C": 0.1, "l1_ratio": l1_ratio, "fit_intercept": fit_intercept}
    ours = LogisticRegression(**settings).fit(X, y)
    theirs = linear_model.LogisticRegression(
        solver="saga", tol=1e-11, max_iter=10_000, random_state=0, **settings
    ).fit(X, y)
    np.testing.assert_allclose(coefficients(ours), coefficients(theirs), atol=1e-6)
    np.testing.assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert 0 < np.count_nonzero(ours.coef_) < ours.coef_.size


@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
@pytest.mark.parametrize("C", [0.05, 30.0])
@pytest.mark.parametrize(
    "shape", [(60, 800, 2), (80, 300, 3), (30_000, 12, 2), (30_000, 6, 4)], ids=str
)
def test_dense_shapes(shape, C, l1_ratio):
    X, y = problem(*shape, strength=3)
    X += 0.7 * X[:, :1]
    order = np.argsort(y)
    assert_optimal(X[order], y[order], C=C, l1_ratio=l1_ratio)


@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("C", [0.02, 1.0])
def test_text(C, classes, l1_ratio):
    X, y = documents(3000, 8000, classes)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    model = assert_optimal(X, y, weights, C=C, l1_ratio=l1_ratio)
    assert np.count_nonzero(model.coef_) < model.coef_.size / 2


@pytest.mark.parametrize("C", [0.1, 1000.0])
def test_unscaled_real_tables(C):
    assert_optimal(*load_breast_cancer(return_X_y=True), C=C, l1_ratio=1.0)
    X, y = load_digits(n_class=4, return_X_y=True)
    assert_optimal(X, y, C=C, l1_ratio=1.0)


@pytest.mark.parametrize("classes", ["ab", "abc"])
def test_tables_with_every_level(classes):
    table = customers(classes=classes)
    X, y = table.drop(columns="churn"), pd.factorize(table.churn, sort=True)[0]
    parts = [pd.get_dummies(X[name]) if X[name].dtype != float else X[name] for name in X]
    assert_optimal(X, y, matrix=pd.concat(parts, axis=1).to_numpy(float), C=5.0, l1_ratio=1.0)


def test_repeated_constant_and_remote_columns():
    X, y = problem(500, 5)
    clean = LogisticRegression(l1_ratio=1).fit(X, y)
    awkward = np.column_stack([X + 1e9 * np.eye(5)[0], X[:, 1], np.ones(500), np.zeros(500)])
    model = LogisticRegression(l1_ratio=1).fit(awkward, y)
    assert model.history_[-1] == pytest.approx(clean.history_[-1], rel=1e-7)
    assert not model.coef_[0, -2:].any()


@pytest.mark.parametrize("sentinel", [1e9, 1e20])
def test_a_sentinel_value_does_not_pin_its_column(sentinel):
    X, y = problem(500, 20)
    X[:, 0] += y
    clean = LogisticRegression(l1_ratio=1).fit(X, y)
    X, y = np.vstack([X, sentinel * np.eye(20)[0]]), np.append(y, 1)
    np.testing.assert_allclose(
        LogisticRegression(l1_ratio=1).fit(X, y).coef_, clean.coef_, atol=1e-3
    )


def test_a_named_penalty_decides():
    X, y = problem()
    for named, plain in [
        ({"penalty": "l1"}, {"l1_ratio": 1}),
        ({"penalty": "l2", "l1_ratio": None}, {}),
        ({"penalty": "elasticnet", "l1_ratio": 0.4, "solver": "saga"}, {"l1_ratio": 0.4}),
    ]:
        first, second = (LogisticRegression(**s).fit(X, y).coef_ for s in (named, plain))
        np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("solver", ["lbfgs", "bfgs", "scg", "gd"])
def test_smooth_solvers_refuse(solver):
    with pytest.raises(InputError, match=f"'{solver}'.*L1"):
        LogisticRegression(l1_ratio=0.5, solver=solver).fit(*problem())


def test_stopping_short_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model = LogisticRegression(l1_ratio=1, max_iter=1).fit(*problem(60, 800))
    assert not model.converged_


def test_copies_of_a_column_do_not_share_its_slope():
    X, y = problem(200, 30, strength=3)
    for matrix in (np.hstack([X, X, -X]), sparse.csr_array(np.hstack([X, X, -X]))):
        slopes = assert_optimal(matrix, y, l1_ratio=1.0).coef_.reshape(3, 30)
        assert np.count_nonzero(slopes, axis=0).max() == 1


@pytest.mark.parametrize("columns", [12, 400])
def test_a_probit_with_an_offset_meets_the_optimality_conditions(columns):
    X, y = problem(300, columns, strength=2)
    offset = np.linspace(-1, 1, 300)
    table = pd.DataFrame(X).add_prefix("x").assign(known=offset)
    model = LogisticRegression(C=0.1, l1_ratio=1, link="probit", offset="known").fit(table, y)
    slopes, signs = model.coef_[0], 2 * y - 1
    margins = signs * (X @ slopes + model.intercept_ + offset)
    scores = signs * stats.norm.pdf(margins) / stats.norm.cdf(margins)
    assert abs(scores.sum()) < 1e-3
    assert 0 < np.count_nonzero(slopes) < columns
    np.testing.assert_allclose(0.1 * scores @ X[:, slopes != 0], np.sign(slopes[slopes != 0]), 1e-4)
    assert abs(0.1 * scores @ X).max() < 1 + 1e-4


def test_sweeps_that_never_finish_give_way_to_exact_steps(monkeypatch):
    monkeypatch.setattr("ogive.solve.column_newton._MOST_NEAR_SWEEPS", 2)
    X, y = documents(1500, 3000)
    model = LogisticRegression(C=100, l1_ratio=1).fit(X, y)
    assert duality_gap(X, y, coefficients(model), 100, 1.0) < 2e-5
    assert model.n_iter_[0] < 150  # sweeps alone run to the limit of 200
