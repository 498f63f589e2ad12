"""LIBSVM files, as columns when they are small and as a sparse matrix otherwise."""

import bz2
import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model, metrics
from sklearn.datasets import dump_svmlight_file

import ogive
from ogive import InputError
from ogive.tables.formats.reader import read_table


def draw(rows, columns, entries, seed=0):
    """Only the first three features matter, and the last occurs."""
    rng = np.random.default_rng(seed)
    common = rng.normal(size=(rows, 3)).round(3) * (rng.random((rows, 3)) < 0.6)
    places = np.repeat(np.arange(rows), entries), rng.integers(0, columns - 3, rows * entries)
    places[1][0] = columns - 4
    rare = sparse.csr_array((np.ones(rows * entries), places), (rows, columns - 3))
    X = sparse.csr_matrix(sparse.hstack([sparse.csr_array(common), rare]))
    return X, np.where(rng.logistic(size=rows) < common @ [2, -1, 1], 1, -1)


def saved(path, X, y, zero_based=False, **options):
    dump_svmlight_file(X, y, str(path), zero_based=zero_based, **options)
    return path


def test_what_a_line_may_hold(read):
    text = "\ufeff# made today\r\n\r\n-1\r\n+1 qid:7 3:.5 0:1e2 # 9:9\r\n 2:4\t3:-1 \r\n"
    for content in (text, bz2.compress(text.encode())):
        table = read(content)
        assert table.names == ("label", "qid", "x0", "x2", "x3")
        assert_array_equal(table.numbers("label"), [-1, 1, np.nan])
        assert_array_equal(table.numbers("qid"), [np.nan, 7, np.nan])
        found = [table.numbers(name).tolist() for name in ("x0", "x1", "x2", "x3", "x9")]
        assert found == [[0, 100, 0], [0, 0, 0], [0, 0, 4], [0, 0.5, -1], [0, 0, 0]]
        assert table.where(1) == "line 4"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1,2 1:1", "'1,2', which is not one number"),
        ("1 1:x", "'1:x', which is not an index and a number"),
        ("1 1:1 7", "'7', which is not an index"),
        ("1 1:nan", "'1:nan'"),
        ("1 -1:1", "'-1:1'"),
        ("1 4:1 2:1 4:2", "'4', as an index, twice"),
        ("1 99999999999:1", "must be below 10,000,000"),
    ],
)
def test_a_faulty_line_is_named(read, line, cause):
    with pytest.raises(InputError, match=f"Line 3 of the LIBSVM file .*{cause}"):
        read(f"1 1:1\n\n{line}\n")


def test_times_of_day_are_no_features(read):
    assert read("y\tat\n1\t12:30\n0\t9:15\n").names == ("y", "at")


@pytest.mark.parametrize("zero_based", [False, True])
def test_a_small_file_gets_standard_errors(tmp_path, zero_based):
    X, y = draw(300, 6, 1)
    X = X[:, :5]
    path = saved(tmp_path / "t", X, y, zero_based, comment="a note", query_id=np.arange(300) // 9)
    analysis = ogive.fit("label", path)
    expected = sm.Logit(y > 0, sm.add_constant(X.toarray())).fit(disp=0, tol=1e-12)
    found = analysis.coefficient_table()
    assert found.term[1] == ("x0" if zero_based else "x1")
    assert_allclose(found[["estimate", "se"]].T, [expected.params, expected.bse], atol=1e-6)
    fewer = X.toarray() * [1, 1, 0, 0, 0]
    scores = analysis.predict_proba(saved(path, fewer, y, zero_based))[:, 1]
    assert_allclose(scores, expected.predict(np.column_stack([np.ones(300), fewer])), atol=1e-6)


@pytest.mark.parametrize("zero_based", [False, True])
def test_a_wide_file_is_fitted_predicted_and_evaluated(cli, tmp_path, zero_based):
    X, y = draw(1500, 20_000, 10)
    cli("fit", saved(tmp_path / "t", X, y, zero_based), "--target", "label", "-C", 1, "--out", "m")
    expected = linear_model.LogisticRegression(tol=1e-10, max_iter=1000).fit(X, y)
    assert_allclose(ogive.load("m").predict_proba(X), expected.predict_proba(X), atol=1e-5)
    for width in (50, 30_000):
        new, labels = draw(200, width, 10, seed=1)
        path = saved(tmp_path / "new", new, labels, zero_based)
        new.resize(200, 20_000)
        chances = expected.predict_proba(new)[:, 1]
        result = cli("predict", "m", path, "--keep", "label")
        assert_allclose(pd.read_csv(io.StringIO(result.stdout)).p_1, chances, atol=1e-5)
        assert ("that the model does not have" in result.stderr) == (width > 20_000)
        found = ogive.evaluate("m", path).metrics.log_loss
        assert found == pytest.approx(metrics.log_loss(labels, chances), abs=1e-5)


def test_memory_follows_the_entries(tmp_path):
    path = saved(tmp_path / "t", *draw(5000, 100_000, 10))
    ogive.fit("label", path, C=1)  # loads the kernels
    tracemalloc.start()
    try:
        analysis = ogive.fit("label", path, C=1)
        assert "kept sparse" in str(analysis)
        assert ogive.evaluate(analysis, path).metrics.n == 5000
        assert tracemalloc.get_traced_memory()[1] < 60e6  # the cells would take 4 GB
    finally:
        tracemalloc.stop()


def test_resampling_and_explaining_a_sparse_fit(tmp_path):
    X, y = draw(600, 1500, 5)
    path = saved(tmp_path / "t", X, y)
    analysis = ogive.fit("label", path, C="cv", holdout=0.25, positive=-1)
    assert (analysis.n, analysis.holdout.n, analysis.positive) == (450, 150, "-1")
    assert 0.7 < analysis.holdout.auc < 0.95
    found = analysis.explain(path)
    assert found.terms[0] == "x1"
    assert_allclose(found.baseline + found.contributions.sum(axis=1), analysis.decision_function(X))


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        ("label", {}, "A fit with standard errors needs"),
        ("label ~ .", {"C": 1}, "A formula needs"),
        ("label", {"auto": True}, "Bending the boundary needs"),
        ("label", {"C": 1, "ignore": "x1"}, "Naming 'x1' needs"),
        ("y", {"C": 1}, "target 'label'"),
        ("label", {"C": 1, "report": "r.html"}, "Reports, explanations"),
    ],
)
def test_what_needs_columns_is_refused(tmp_path, monkeypatch, target, options, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause):
        ogive.fit(target, saved("t", *draw(1000, 20_000, 10)), **options)


def test_a_model_of_a_bare_matrix_needs_the_file_to_show_how_it_counts(tmp_path):
    X, y = draw(100, 8, 2)
    estimator = ogive.LogisticRegression().fit(X, y)
    for zero_based in (False, True):
        table = read_table(saved(tmp_path / "t", X, y, zero_based))
        assert_allclose(estimator.model_.predict_proba(table), estimator.predict_proba(X))
    with pytest.raises(InputError, match="from 0 or from 1"):
        estimator.model_.predict_proba(saved(tmp_path / "t", X[:, :4], y))
