"""What a program written for scikit-learn relies on."""

import numpy as np
import pandas as pd
import pytest
from oracles import problem
from sklearn import config_context, linear_model, metrics
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold
from sklearn.pipeline import make_pipeline

from ogive import (
    DataWarning,
    InputError,
    LogisticRegression,
    LogisticRegressionCV,
    regularisation_path,
)


@pytest.mark.parametrize("ours", [LogisticRegression, LogisticRegressionCV])
def test_every_parameter_of_scikit_learn_is_taken(ours):
    theirs = getattr(linear_model, ours.__name__)
    assert set(theirs().get_params()) <= set(ours().get_params())


@pytest.mark.parametrize("classes", [2, 3])
def test_without_a_refit_the_folds_best_are_averaged(classes):
    X, y = problem(200, 6, classes)
    settings = {"Cs": [0.01, 0.3, 10], "l1_ratios": (0,), "scoring": "neg_log_loss", "cv": 4}
    settings |= {"refit": False, "use_legacy_attributes": False, "tol": 1e-12}
    ours = LogisticRegressionCV(**settings).fit(X, y)
    theirs = linear_model.LogisticRegressionCV(solver="newton-cholesky", **settings).fit(X, y)
    assert (ours.C_, ours.l1_ratio_) == pytest.approx((theirs.C_, 0))
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    np.testing.assert_allclose(ours.explain(X).contributions.mean(axis=0), 0, atol=1e-10)


@pytest.mark.parametrize(
    "settings", [{"use_legacy_attributes": True}, {"refit": False, "one_standard_error": True}]
)
def test_what_cannot_be_given_is_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        LogisticRegressionCV(**settings).fit(*problem())


def test_score_follows_scoring():
    X, y = problem(200, 6)
    weights = 1 + np.arange(200) % 3
    model = LogisticRegressionCV(Cs=3, scoring="roc_auc").fit(X, y)
    area = metrics.roc_auc_score(y, model.decision_function(X), sample_weight=weights)
    assert model.score(X, y, weights) == pytest.approx(area)
    assert model.set_params(scoring=None).score(X, y) == np.mean(model.predict(X) == y)


@pytest.mark.parametrize("scoring", ["f1", "f1_macro", "neg_brier_score", "average_precision"])
@pytest.mark.parametrize("names", [("ham", "spam"), (1, 2)])
def test_scorers_take_the_second_class_as_positive(scoring, names):
    X, y = problem(200, 6)
    coded, labels = LogisticRegressionCV(Cs=3, scoring=scoring), np.take(names, y.astype(int))
    named = clone(coded).fit(X, labels)
    np.testing.assert_allclose(named.scores_, coded.fit(X, y).scores_)
    assert named.score(X, labels) == pytest.approx(coded.score(X, y))


def test_a_scorer_keeps_the_positive_class_that_it_names():
    X, y = problem(200, 6)
    scorer = metrics.make_scorer(metrics.recall_score, pos_label=0)
    model = LogisticRegressionCV(Cs=3, scoring=scorer).fit(X, y)
    assert model.score(X, y) == pytest.approx(np.mean(model.predict(X)[y == 0] == 0))


def test_a_fold_that_lacks_a_class_is_scored():
    X, y = problem(90, 4, 3)
    y[:30] = np.minimum(y[:30], 1)
    model = LogisticRegressionCV(Cs=[1.0], cv=KFold(3), scoring="neg_brier_score").fit(X, y)
    errors = LogisticRegression().fit(X[30:], y[30:]).predict_proba(X[:30])
    errors -= np.eye(3)[y[:30].astype(int)]
    assert model.scores_[0, 0, 0] == pytest.approx(-np.sum(errors**2) / 30, rel=1e-3)


@pytest.mark.parametrize(
    ("model", "ignored"),
    [
        (LogisticRegression(penalty=None, C=4), "C=4"),
        (LogisticRegression(penalty="l1", l1_ratio=0.5), "l1_ratio=0.5"),
        (LogisticRegression(penalty="l2", l1_ratio=1), "l1_ratio=1"),
        (LogisticRegressionCV(Cs=2, penalty="l2", l1_ratios=[0, 0.5]), "l1_ratio=0.5"),
    ],
)
def test_a_setting_that_penalty_overrules_is_reported(model, ignored):
    with pytest.warns(UserWarning, match=f"{ignored} is ignored"):
        model.fit(*problem())


@pytest.mark.parametrize(("penalty", "l1_ratio"), [("l1", 1), ("l2", 0)])
def test_a_named_penalty_alone_is_silent(penalty, l1_ratio):
    X, y = problem()
    expected = LogisticRegression(l1_ratio=l1_ratio).fit(X, y).coef_
    np.testing.assert_array_equal(LogisticRegression(penalty).fit(X, y).coef_, expected)
    path = regularisation_path(X, y, Cs=[1.0], penalty=penalty)
    np.testing.assert_allclose(path.coefs[0], expected, atol=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_assigned_coefficients_predict_without_a_fit(classes):
    X, y = problem(100, 4, classes)
    theirs, ours = linear_model.LogisticRegression().fit(X, y), LogisticRegression()
    for name in ("coef_", "intercept_", "classes_"):
        setattr(ours, name, getattr(theirs, name).tolist())
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    with pytest.raises(InputError, match="3"):
        ours.predict(X[:, :3])


def test_groups_are_routed_through_a_pipeline():
    (X, y), groups = problem(120, 4), np.arange(120) // 10
    direct = LogisticRegressionCV(Cs=2, cv=GroupKFold(3)).fit(X, y, groups=groups)
    with config_context(enable_metadata_routing=True):
        routed = make_pipeline(clone(direct)).fit(X, y, groups=groups)
    np.testing.assert_array_equal(routed[-1].scores_, direct.scores_)


def test_measurements_held_as_text_are_pointed_out_and_codes_are_not():
    X, y = problem(300, 1)
    table = pd.DataFrame({"postcode": np.arange(300) % 60, "charges": X[:, 0]}).astype(str)
    table.loc[0, "charges"] = "unknown"
    with pytest.warns(DataWarning, match="'charges' holds numbers as text") as caught:
        LogisticRegression().fit(table, y)
    assert [warning.filename for warning in caught] == [__file__]
