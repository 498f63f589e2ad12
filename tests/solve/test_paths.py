"""Regularisation paths and cross-validation."""

import numpy as np
import pytest
from oracles import coefficients, customers, documents, objective, problem
from sklearn import linear_model
from sklearn.model_selection import GroupKFold, StratifiedKFold, cross_val_score
from sklearn.utils.estimator_checks import check_sparsify_coefficients, parametrize_with_checks

from ogive import InputError, LogisticRegression, LogisticRegressionCV, regularisation_path
from ogive.model.families import family_of
from ogive.model.terms.matrix import matrix_design
from ogive.solve.cross_validation import Fold, cross_validate
from ogive.solve.linear import Solver
from ogive.solve.objectives.data import Block
from ogive.solve.path import Path


@parametrize_with_checks([LogisticRegressionCV(Cs=3, cv=3)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize(
    "data",
    [problem(300, 8, 3), problem(50, 400), problem(20_000, 30), documents(1000, 6000)],
    ids=["softmax", "wide", "tall", "text"],
)
def test_each_step_is_the_fit_at_its_penalty(data, l1_ratio):
    X, y = data
    path = regularisation_path(X, y, Cs=15, l1_ratio=l1_ratio)
    for k in (0, 1, 7, 14):
        alone = LogisticRegression(C=path.Cs[k], l1_ratio=l1_ratio).fit(X, y)
        coef = np.column_stack([path.intercepts[k], path.coefs[k]])
        values = [objective(X, y, c, path.Cs[k], l1_ratio) for c in (coef, coefficients(alone))]
        assert [values[0], path.objectives[k]] == pytest.approx([values[1]] * 2, rel=1e-7)
    if l1_ratio:
        assert not path.coefs[0].any()
        assert LogisticRegression(C=1.01 * path.Cs[0], l1_ratio=l1_ratio).fit(X, y).coef_.any()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("scoring", ["neg_log_loss", "accuracy"])
def test_agrees_with_scikit_learn(scoring, classes):
    X, y = problem(200, 10, classes)
    settings = {"Cs": [10, 0.001, 0.1], "cv": 4, "scoring": scoring, "l1_ratios": (0,)}
    ours = LogisticRegressionCV(**settings).fit(X, y)
    theirs = linear_model.LogisticRegressionCV(
        solver="newton-cholesky", tol=1e-12, use_legacy_attributes=False, **settings
    ).fit(X, y)
    np.testing.assert_allclose(ours.scores_, theirs.scores_, atol=1e-5)
    np.testing.assert_allclose(ours.coefs_paths_, theirs.coefs_paths_, atol=1e-3)
    assert ours.C_ == theirs.C_
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)


@pytest.mark.parametrize("multiclass", ["softmax", "ovr"])
def test_scores_are_those_of_separate_fits(multiclass):
    table = customers(classes="abc")
    X, y, groups = table.drop(columns="churn"), table.churn, np.arange(400) // 7
    model = LogisticRegressionCV(Cs=4, l1_ratios=[0, 1], cv=GroupKFold(3), multiclass=multiclass)
    model.fit(X, y, groups=groups)
    alone = LogisticRegression(C=model.Cs_[1, 2], l1_ratio=1, multiclass=multiclass)
    scores = cross_val_score(alone, X, y, groups=groups, cv=GroupKFold(3), scoring="neg_log_loss")
    np.testing.assert_allclose(model.scores_[:, 1, 2], scores, atol=1e-4)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("unit", [1e-5, 1e5])
def test_the_grid_follows_the_units(unit, l1_ratio):
    X, y = problem(150, 30, strength=2)
    plain, scaled = (LogisticRegressionCV(l1_ratios=[l1_ratio]).fit(X * u, y) for u in (1, unit))
    np.testing.assert_allclose(scaled.predict_proba(X * unit), plain.predict_proba(X), atol=1e-5)
    assert plain.Cs_[0] < plain.C_ < plain.Cs_[-1]


def test_one_standard_error_takes_the_strongest_penalty_within_reach():
    model = LogisticRegressionCV(one_standard_error=True, cv=StratifiedKFold(6))
    scores = model.fit(*problem(300, 20, strength=2)).scores_[:, 0]
    means, best = scores.mean(axis=0), scores.mean(axis=0).argmax()
    within = means >= means[best] - scores[:, best].std(ddof=1) / np.sqrt(6)
    assert model.C_ == model.Cs_[within].min() < model.Cs_[best]


def test_groups_stay_whole_by_default():
    # Each row has a near twin. Split apart, the twins would reward memorising noise.
    X, y = (np.repeat(part, 2, axis=0) for part in problem(60, 100, strength=0))
    X[::2] += 1e-3
    grouped = LogisticRegressionCV(random_state=0).fit(X, y, groups=np.arange(120) // 2)
    assert grouped.C_ < LogisticRegressionCV(random_state=0).fit(X, y).C_ / 10


def test_small_classes_get_fewer_folds():
    check_sparsify_coefficients("LogisticRegressionCV", LogisticRegressionCV())
    X, y = problem(9)[0], np.arange(9) % 3
    found, expected = (LogisticRegressionCV(cv=cv).fit(X, y) for cv in (5, StratifiedKFold(3)))
    np.testing.assert_array_equal(found.scores_, expected.scores_)


@pytest.mark.parametrize("settings", [{"Cs": []}, {"Cs": [-1]}, {"l1_ratios": [2]}, {"cv": []}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError):
        LogisticRegressionCV(**settings).fit(*problem())


def test_paths_that_stop_at_overfitting_choose_what_whole_paths_do():
    X, y = problem(150, 600)
    y = 1 * (X[:, :3].sum(axis=1) + np.random.default_rng(0).logistic(size=150) > 0)
    data = Block(matrix_design(X), y, family_of(2))
    folds = [Fold.of_rows(*rows, 150) for rows in StratifiedKFold(5).split(X, y)]
    whole, stopped = (
        cross_validate(Path(Solver()), data, folds, 20, [1.0], may_stop_early=stops)
        for stops in (False, True)
    )
    reached = ~np.isnan(stopped.scores)
    assert not reached.all()
    np.testing.assert_allclose(stopped.scores[reached], whole.scores[reached])
    assert stopped.best() == whole.best()
    assert stopped.best(one_standard_error=True) == whole.best(one_standard_error=True)
    assert np.isfinite(LogisticRegressionCV(l1_ratios=[1.0]).fit(X, y).scores_).all()
