"""Sparse matrices in every form, and categories with very many levels."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from oracles import coefficients, documents, objective, problem, relative_gap
from scipy import sparse
from sklearn import linear_model

import ogive
from ogive import InputError, LogisticRegression


def with_long_indices(X):
    X = X.copy()
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


FORMS = {
    "unsorted and repeated": lambda X: X,
    "long indices": with_long_indices,
    "float32": lambda X: X.astype(np.float32),
    "integer": lambda X: X.astype(np.int8),
    **{
        kind.__name__: kind
        for kind in (sparse.csr_matrix, sparse.csc_array, sparse.coo_matrix, sparse.lil_array)
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_dense_fit(form, classes, l1_ratio):
    X, y = documents(300, 40, classes, length=6)
    before = X.copy()
    dense = LogisticRegression(l1_ratio=l1_ratio).fit(X.toarray(), y)
    model = LogisticRegression(l1_ratio=l1_ratio).fit(FORMS[form](X), y)
    expected = dense.predict_proba(X.toarray())
    np.testing.assert_allclose(model.predict_proba(FORMS[form](X)), expected, atol=1e-5)
    if form == "unsorted and repeated":
        np.testing.assert_array_equal([X.indices, X.data], [before.indices, before.data])


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 3])
def test_wide_text_reaches_the_optimum_without_a_dense_copy(classes, tmp_path):
    X, y = documents(4000, 50_000, classes)
    LogisticRegression().fit(X[:100], y[:100])
    tracemalloc.start()
    model = LogisticRegression().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.shape[0] * X.shape[1] / 10
    peer = linear_model.LogisticRegression(solver="newton-cg", tol=1e-9).fit(X, y)
    assert objective(X, y, coefficients(model)) < objective(X, y, coefficients(peer)) * (1 + 2e-8)
    model.save(tmp_path / "model.json")
    loaded = ogive.load(tmp_path / "model.json")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_a_timestamp_among_sparse_columns():
    X, y = problem(2000, 6)
    X[:, 1:] *= np.abs(X[:, 1:]) > 1
    X[:, 0] = 1.7e12 + 1e3 * X[:, 0]
    assert relative_gap(X, y, LogisticRegression().fit(sparse.csr_array(X), y)) < 1e-7


def test_bad_entries_are_named():
    X, y = documents(50, 30)
    X.data[45] = np.nan
    with pytest.raises(InputError, match=rf"NaN in column {X.indices[45]} \(row 2\)"):
        LogisticRegression().fit(X, y)
    X.indices[7] = 30
    with pytest.raises(InputError, match="out of range"):
        LogisticRegression().fit(X, y)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_hundred_thousand_levels(l1_ratio):
    rng = np.random.default_rng(0)
    codes = np.append(np.arange(100_000), rng.integers(0, 2000, 50_000))
    x = rng.standard_normal(len(codes))
    y = (x + rng.standard_normal(100_000)[codes] + rng.logistic(size=len(x)) > 0).astype(int)
    levels = pd.Categorical.from_codes(codes, [f"v{k:06}" for k in range(100_000)])
    model = LogisticRegression(l1_ratio=l1_ratio).fit(pd.DataFrame({"x": x, "id": levels}), y)
    indicators = sparse.csr_array((np.ones(len(x)), codes, np.arange(len(x) + 1)))
    X = sparse.hstack([x[:, None], indicators]).tocsr()
    tight = LogisticRegression(l1_ratio=l1_ratio, tol=1e-14).fit(X, y)
    values = [objective(X, y, coefficients(m), 1.0, l1_ratio) for m in (model, tight)]
    assert values[0] == pytest.approx(values[1], rel=1e-8)
