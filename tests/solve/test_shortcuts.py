"""Each shape's own method ends at the minimum, by a gap that plain NumPy works out."""

import numpy as np
import pandas as pd
import pytest
from oracles import (
    coefficients,
    documents,
    duality_gap,
    loss_and_gradient,
    objective,
    problem,
    relative_gap,
)
from scipy import sparse
from sklearn import linear_model

import ogive
from ogive.numerics.matrices.dense import Dense


def ridge_gap(X, y, coef, C, weights=1.0):
    """The slopes' squared gradient over twice the ridge bounds the distance from the minimum."""
    gradient = loss_and_gradient(X, y, coef, weights)[1]
    gradient[:, 1:] += coef[:, 1:] / C
    return C * (gradient**2).sum() / 2 / objective(X, y, coef, C, weights=weights)


def factors(rows, columns, classes=2):
    X, y = problem(rows, columns, classes, strength=3.0)
    return X + X[:, :5] @ np.random.default_rng(1).standard_normal((5, columns)), y


SHAPES = {
    "more columns than rows": lambda: factors(80, 2000),
    "the same in classes": lambda: factors(90, 1500, 4),
    "rows that repeat": lambda: tuple(np.concatenate([a, a]) for a in factors(40, 2000)),
    "hardly more columns": lambda: factors(500, 900),
    "many classes": lambda: factors(2000, 150, 25),
    "float32": lambda: ((rows := factors(3000, 140, 6))[0].astype(np.float32), rows[1]),
    "mostly empty columns": lambda: documents(300, 20_000, 5),
    "text in classes": lambda: documents(3000, 3000, 7),
    "few columns": lambda: factors(10_000, 20),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_with_weights_and_on_any_threads(shape):
    X, y = SHAPES[shape]()
    weights = np.random.default_rng(0).integers(0, 3, len(y))
    one, two = (ogive.LogisticRegression(C=2.0, n_jobs=n).fit(X, y, weights) for n in (1, 2))
    assert one.converged_
    assert ridge_gap(X, y, coefficients(one), 2.0, weights) < 2e-6
    assert one.history_[-1] == pytest.approx(objective(X, y, coefficients(one), 2.0, 0, weights))
    assert (np.diff(one.history_) <= 1e-12 * one.history_[0]).all()
    np.testing.assert_array_equal(one.coef_, two.coef_)


@pytest.mark.parametrize("shape", ["more columns than rows", "many classes", "text in classes"])
def test_a_tight_tolerance_goes_past_single_precision(shape):
    X, y = SHAPES[shape]()
    model = ogive.LogisticRegression(tol=1e-16).fit(X, y)
    assert ridge_gap(X, y, coefficients(model), 1.0) < 1e-12


def test_wide_rows_without_an_intercept():
    X, y = factors(60, 1000)
    options = {"fit_intercept": False, "tol": 1e-12}
    theirs = linear_model.LogisticRegression(solver="newton-cg", **options).fit(X + 1, y)
    ours = ogive.LogisticRegression(**options).fit(X + 1, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)


def test_a_path_shares_one_span_of_the_rows(monkeypatch):
    (X, y), calls, products = factors(100, 1500), [], Dense.row_products
    monkeypatch.setattr(Dense, "row_products", lambda *a: calls.append(a) or products(*a))
    Cs = [0.01, 0.1, 1.0]
    model = ogive.LogisticRegressionCV(Cs=Cs, cv=[(np.arange(70), np.arange(70, 100))]).fit(X, y)
    assert len(calls) == 2  # for the folds, and for the final fit
    for C, score in zip(Cs, model.scores_.ravel(), strict=True):
        theirs = linear_model.LogisticRegression(C=C, solver="newton-cg", tol=1e-10)
        logs = theirs.fit(X[:70], y[:70]).predict_log_proba(X[70:])
        assert score == pytest.approx(logs[np.arange(30), y[70:]].mean(), rel=1e-3)


def test_levels_that_imply_each_other_take_few_steps():
    rng = np.random.default_rng(0)
    fine = np.minimum(rng.zipf(1.3, 30_000), 8000)
    codes = {f"c{k}": np.where(rng.random(30_000) < 0.9, fine % k, 0) for k in (8001, 997, 101, 7)}
    y = 1 * (rng.standard_normal(101)[codes["c101"]] + rng.logistic(size=30_000) > 1)
    frame = pd.DataFrame(codes).astype("category")
    model = ogive.LogisticRegression().fit(frame, y)
    X = sparse.csr_array(pd.get_dummies(frame, sparse=True, dtype=float).sparse.to_coo())
    assert ridge_gap(X, y, coefficients(model), 1.0) < 2e-6
    assert model.n_iter_[0] < 50


def test_a_column_that_the_first_steps_rows_miss():
    X, y = problem(8000, 5)
    X[:, 0] = 0.0
    X[200:380, 0] = 4 * y[200:380] + np.random.default_rng(0).normal(0, 2, 180)
    assert relative_gap(X, y, ogive.LogisticRegression(C=1e6).fit(X, y)) < 1e-12


def test_text_beside_two_close_timestamps():
    (X, y), rng = documents(500, 3000, 10), np.random.default_rng(0)
    created, wait = 1.7e9 + rng.uniform(0, 1e7, (500, 1)), rng.uniform(0, 1e3, (500, 1))
    close, apart = (
        ogive.LogisticRegression().fit(sparse.hstack([X, created, other], "csr"), y)
        for other in (created + wait, wait)
    )
    assert close.converged_
    assert close.history_[-1] == pytest.approx(apart.history_[-1], rel=1e-6)


def test_a_large_lasso_narrows_to_its_non_zeros(capsys):
    X, y = documents(100_000, 20_000, length=40)
    model = ogive.LogisticRegression(C=0.1, l1_ratio=1, verbose=1).fit(X, y)
    assert "working set" in capsys.readouterr().out
    assert duality_gap(X, y, coefficients(model), 0.1, 1.0) < 2e-5


def test_a_lasso_in_many_classes_ends_where_it_is_proved():
    X, y = factors(1500, 120, 50)
    assert ogive.LogisticRegression(C=0.3, l1_ratio=1).fit(X, y).converged_


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_a_weak_lasso_on_a_sparse_matrix_reaches_the_dense_ones_minimum(fit_intercept, l1_ratio):
    rng = np.random.default_rng(0)
    X = sparse.random(700, 2000, 0.01, "csr", random_state=rng)
    y, weights = X @ rng.standard_normal(2000) > rng.logistic(size=700), rng.integers(0, 3, 700)
    model = ogive.LogisticRegression(C=30, l1_ratio=l1_ratio, fit_intercept=fit_intercept)
    dense = model.fit(X.toarray(), y, weights).history_[-1]
    assert model.fit(X, y, weights).history_[-1] == pytest.approx(dense, rel=1e-8)
    assert model.converged_
    assert model.n_iter_[0] < 100


def test_a_wide_frame_is_fitted_as_its_matrix_and_keeps_its_names():
    X, y = factors(60, 400)
    frame = pd.DataFrame(X).add_prefix("gene")
    model, bare = ogive.LogisticRegression().fit(frame, y), ogive.LogisticRegression().fit(X, y)
    np.testing.assert_allclose(model.coef_, bare.coef_, atol=1e-7)
    np.testing.assert_allclose(
        model.predict_proba(frame.iloc[:, ::-1]), bare.predict_proba(X), atol=1e-6
    )
    frame.loc[3, "gene7"] = np.nan
    with pytest.raises(ogive.InputError, match="NaN in column 'gene7'"):
        model.fit(frame, y)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The least populated class")
def test_classes_of_one_row_do_not_choose_the_penalty():
    rng = np.random.default_rng(0)
    y = np.append(np.arange(60) % 4, [4, 5, 6, 7])
    X = rng.standard_normal((8, 300))[y] + rng.standard_normal((64, 300))
    assert ogive.LogisticRegressionCV().fit(X, y).score(X, y) == 1
