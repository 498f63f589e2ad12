"""Inside scikit-learn's selectors and ensembles, on frames with text."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import customers
from sklearn import linear_model
from sklearn.ensemble import BaggingClassifier
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import make_pipeline

import ogive
from ogive import InputError, LogisticRegression


@pytest.fixture(scope="module")
def visits():
    """`site` and `dose` matter. The sites' names are digits, a marker and a retyping."""
    rng = np.random.default_rng(0)
    effects = {"007": -1.5, "7": 0.0, "N/A": 1.5, "n/a ": 0.5}
    X = pd.DataFrame(
        {
            "colour": rng.choice(["red", "green", "blue"], 1500),
            "site": rng.choice(list(effects), 1500),
            "noise": rng.normal(size=1500),
            "dose": rng.normal(size=1500),
        }
    )
    return X, (X.site.map(effects) + 2 * X.dose + rng.logistic(size=1500) > 0).to_numpy()


BY_COLUMN = {"importance_getter": "column_importances_"}


def reference():
    return linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12)


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        LogisticRegression(l1_ratio=1, C=0.02),
        LogisticRegression(C=np.inf, degree=2),
        ogive.LogisticRegressionCV(Cs=3, cv=2),
        ogive.AutoLogisticRegression(),
    ],
    ids=str,
)
def test_selection_keeps_whole_columns(visits, estimator):
    X, y = visits
    selector = SelectFromModel(estimator, **BY_COLUMN).fit(X, y)
    assert selector.get_feature_names_out().tolist() == ["site", "dose"]
    assert_array_equal(selector.transform(X), X[["site", "dose"]])
    assert selector.estimator_.coef_.shape[1] == len(selector.estimator_.coef_names_) > 4


def test_selection_by_the_coefficients_of_indicators_fails_loudly(visits):
    with pytest.raises(IndexError):
        SelectFromModel(LogisticRegression()).fit_transform(*visits)


def test_a_category_weighs_as_its_furthest_levels(visits):
    X, y = visits
    dummies = pd.get_dummies(X, dtype=float)
    coef = pd.Series(reference().fit(dummies, y).coef_[0], dummies.columns)
    expected = [np.ptp(coef.filter(like=name)) for name in ("colour", "site")]
    found = LogisticRegression(tol=1e-14).fit(X, y).column_importances_
    assert_allclose(found, [*expected, abs(coef.noise), abs(coef.dose)], 1e-5)


def test_numeric_frames_are_selected_as_by_scikit_learn():
    table = customers(classes="abc")
    X, y = table[["age", "spend"]], table.churn
    ours, theirs = (SelectFromModel(e, norm_order=2) for e in (LogisticRegression(), reference()))
    assert ours.fit(X, y).threshold_ == pytest.approx(theirs.fit(X, y).threshold_, 1e-3)


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_selection_in_a_pipeline(visits, output):
    X, y = visits
    steps = make_pipeline(
        SelectFromModel(LogisticRegression(), **BY_COLUMN), LogisticRegression(tol=1e-14)
    )
    dummies = pd.get_dummies(X[["site", "dose"]])
    expected = reference().fit(dummies, y).predict_proba(dummies)
    assert_allclose(steps.set_output(transform=output).fit(X, y).predict_proba(X), expected, 1e-5)


def test_elimination_under_powers(visits):
    X, y = visits
    ranks = RFE(LogisticRegression(degree=2), n_features_to_select=1, **BY_COLUMN)
    ranks.fit(X[["noise", "dose"]], y)
    assert ranks.support_.tolist() == [False, True]


@pytest.mark.parametrize("columns", [4, 2, 1])
def test_bagging_is_that_of_indicators(visits, columns):
    X, y = visits
    bag = BaggingClassifier(LogisticRegression(tol=1e-14), 6, max_features=columns, random_state=0)
    members = []
    for rows, places in zip(
        bag.fit(X, y).estimators_samples_, bag.estimators_features_, strict=True
    ):
        dummies = pd.get_dummies(X.iloc[:, places])
        members.append(reference().fit(dummies.iloc[rows], y[rows]).predict_proba(dummies))
    assert_allclose(bag.predict_proba(X), np.mean(members, axis=0), 1e-5)


def test_an_offset_in_selection_bagging_and_arrays(visits):
    X, y = visits
    X = X.assign(known=2 * X.dose)[["known", "colour", "site"]]
    named = LogisticRegression(offset="known")
    selector = SelectFromModel(named, **BY_COLUMN).fit(X, y)
    assert selector.get_feature_names_out().tolist() == ["known", "site"]
    expected = named.fit(X, y).decision_function(X)
    assert_allclose(expected[:1], named.decision_function(X[:1].assign(known=0)) + X.known[0])
    assert_allclose(named.decision_function(X.to_numpy()), expected)
    assert_allclose(named.explain(X.to_numpy()).contributions[:, -1], X.known)
    with pytest.raises(InputError, match=r"X has 2 features, but .* expecting 3"):
        named.predict(X.to_numpy()[:, 1:])
    with pytest.raises(InputError, match="offset from a column 'known', so it needs a table"):
        named.model_.predict(X.to_numpy())
    with pytest.raises(InputError, match="called x0 to x2"):
        BaggingClassifier(named).fit(X, y)
    bag = BaggingClassifier(LogisticRegression(offset="x0"), 2, bootstrap=False).fit(X, y)
    assert_allclose(bag.decision_function(X), expected, atol=1e-6)
    numeric = pd.get_dummies(X, dtype=float)
    assert_allclose(
        named.fit(numeric, y).decision_function(numeric.to_numpy()), expected, atol=1e-3
    )


def test_one_split_has_no_standard_error(visits):
    model = ogive.LogisticRegressionCV(Cs=2, cv=ShuffleSplit(1), one_standard_error=True)
    with pytest.raises(InputError, match="one_standard_error needs two or more splits"):
        model.fit(*visits)
