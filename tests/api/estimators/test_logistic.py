"""`ogive.LogisticRegression` on arrays and tables."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracles import coefficients, customers, problem
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import ogive
from ogive import DataWarning, InputError, LogisticRegression


def reference(**settings):
    return linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12, **settings)


@parametrize_with_checks([LogisticRegression(), LogisticRegression(l1_ratio=0.5)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "settings",
    [{}, {"C": 0.01}, {"fit_intercept": False}, {"class_weight": "balanced"}, {"C": np.inf}],
    ids=str,
)
def test_agrees_with_scikit_learn(settings, classes):
    X, y = problem(classes=classes)
    weights = np.random.default_rng(0).random(len(y))
    ours, theirs = (m(**settings).fit(X, y, weights) for m in (LogisticRegression, reference))
    np.testing.assert_allclose(coefficients(ours), coefficients(theirs), atol=1e-7)
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-7)


@pytest.mark.parametrize("seed", range(6))
def test_integer_weights_equal_repeated_rows(seed):
    X, y = problem(80, classes=2 + seed % 3, seed=seed)
    counts = np.random.default_rng(seed).integers(0, 5, len(y))
    repeated = LogisticRegression().fit(X.repeat(counts, axis=0), y.repeat(counts))
    weighted = LogisticRegression().fit(X, y, counts)
    np.testing.assert_allclose(coefficients(weighted), coefficients(repeated), atol=1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_row_order_and_units_do_not_matter_without_a_penalty(seed):
    X, y = problem(classes=2 + seed % 3, seed=seed)
    rng = np.random.default_rng(seed)
    moved = (X + 10.0 ** rng.uniform(0, 6, 4)) * 10.0 ** rng.uniform(-9, 9, 4)
    order = rng.permutation(len(y))
    expected = LogisticRegression(penalty=None).fit(X, y).predict_proba(X)
    model = LogisticRegression(C=np.inf).fit(moved[order], y[order])
    np.testing.assert_allclose(model.predict_proba(moved), expected, atol=1e-7)


@pytest.mark.parametrize(
    "labels",
    [[False, True], [-1, 1], [3, 7], [2.0, 1e9], ["no", "yes"], np.array(["a", "b"], object)],
    ids=str,
)
def test_any_labels(labels):
    X, y = problem()
    model = LogisticRegression().fit(X, np.take(labels, y))
    expected = np.take(labels, LogisticRegression().fit(X, y).predict(X))
    np.testing.assert_array_equal(model.predict(X), expected, strict=True)


def test_log_probabilities_stay_finite():
    for classes in (2, 3):
        X, y = problem(classes=classes)
        logs = LogisticRegression().fit(X, y).predict_log_proba(1e6 * X)
        assert np.isfinite(logs).all()
        assert logs.min() < -1e5


def test_stopping_early_warns_and_a_loose_tol_does_no_harm():
    X, y = problem(strength=3)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert not LogisticRegression(max_iter=1).fit(X, y).converged_
    loose, default = LogisticRegression(tol=0.1).fit(X, y), LogisticRegression().fit(X, y)
    np.testing.assert_array_equal(loose.coef_, default.coef_)
    assert LogisticRegression(tol=0, solver="lbfgs").fit(X, y).converged_


def test_a_warm_start_saves_iterations():
    X, y = problem(classes=3, strength=3)
    model = LogisticRegression(warm_start=True).fit(X + 5, y)
    assert model.n_iter_[0] > 2 > model.fit(X + 5, y).n_iter_[0]


@pytest.mark.parametrize("C", [1.0, np.inf])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_text_columns_become_indicators(convert, C):
    table = customers()
    y = table.pop("churn")
    model = LogisticRegression(C=C).fit(convert(table), y)
    parts = [pd.get_dummies(table[[name]], drop_first=np.inf == C, dtype=float) for name in table]
    expected = reference(C=C).fit(indicators := pd.concat(parts, axis=1), y)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-7)
    shuffled = convert(table.assign(extra="x").iloc[:, ::-1])
    np.testing.assert_allclose(model.predict_proba(shuffled), expected.predict_proba(indicators))
    with pytest.raises(InputError, match="no column 'plan'"):
        model.predict(convert(table.drop(columns="plan")))


def test_an_unseen_level_is_scored_as_the_average_and_reported():
    table = customers()
    y = table.pop("churn")
    model = LogisticRegression(C=np.inf).fit(table, y)
    shares = table.plan.value_counts(normalize=True)
    average = sum(s * model.decision_function(table.assign(plan=p)) for p, s in shares.items())
    with pytest.warns(DataWarning, match="'plan'.*'gold'.*400 of 400"):
        np.testing.assert_allclose(model.decision_function(table.assign(plan="gold")), average)


def with_cell(X, value):
    X = X.copy()
    X[7, 2] = value
    return X


X, y = problem()
BAD_INPUT = {
    "NaN in column 2": (with_cell(X, np.nan), y),
    "infinity in column 2": (with_cell(X, -np.inf), y),
    "NaN in column 'c'": (pd.DataFrame(with_cell(X, np.nan), columns=list("abcd")), y),
    "too large": (with_cell(X, 1e200), y),
    "only one class": (X, np.ones(len(y))),
    "every class are all zero": (X, y, 0 * y),
    "not negative": (X, y, X[:, 0]),
    "y has 299": (X, y[1:]),
    "sample_weight has shape": (X, y, np.ones(3)),
    "continuous": (X, X[:, 0]),
    "missing labels": (X, ["a", np.nan, "b"] * 100),
}


@pytest.mark.parametrize("cause", BAD_INPUT)
def test_bad_input_is_named_and_leaves_the_model_as_it_was(cause):
    model = LogisticRegression().fit(X[:, :2], y)
    before = pickle.dumps(model)
    with pytest.raises(InputError, match=cause):
        model.fit(*BAD_INPUT[cause])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("classes", [2, 3])
def test_one_bad_cell_in_many_rows_is_found(value, classes):
    X, y = problem(50_000, 30, classes)
    model = LogisticRegression().fit(X, y)
    with pytest.raises(InputError, match=r"column 2 \(row 7\)"):
        model.fit(with_cell(X, value), y)
    with pytest.raises(InputError, match=r"column 2 \(row 7\)"):
        model.predict(with_cell(X, value))


@pytest.mark.parametrize(
    "settings",
    [{"C": 0}, {"C": "1"}, {"solver": "adam"}, {"max_iter": -1}, {"n_jobs": 0}, {"tol": -1}],
    ids=str,
)
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        LogisticRegression(**settings).fit(X, y)


def test_saved_estimators_predict_the_same_bits(tmp_path):
    table = customers(classes="abc")
    for data, labels in [(X, y), (table.drop(columns="churn"), table.churn)]:
        model = LogisticRegression().fit(data, labels)
        model.save(tmp_path / "model.json")
        loaded = ogive.load(tmp_path / "model.json")
        np.testing.assert_array_equal(loaded.predict_proba(data), model.predict_proba(data))
        np.testing.assert_array_equal(loaded.predict(data), model.predict(data))


def test_a_frame_of_sparse_columns():
    X, y = problem()
    frame = pd.DataFrame(X).add_prefix("v").astype(pd.SparseDtype(float, 0.0))
    np.testing.assert_allclose(
        LogisticRegression().fit(frame, y).coef_, LogisticRegression().fit(X, y).coef_
    )
