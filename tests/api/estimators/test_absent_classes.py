"""Classes whose rows have no weight, as in bagging."""

import dask.array as da
import numpy as np
import pytest
from matplotlib.figure import Figure
from oracles import problem
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier

import ogive

ESTIMATORS = pytest.mark.parametrize(
    "estimator",
    [
        ogive.LogisticRegression(),
        ogive.LogisticRegression(C=np.inf, fit_intercept=False),
        ogive.LogisticRegression(l1_ratio=1, class_weight="balanced"),
        ogive.LogisticRegression(multiclass="ovr"),
        ogive.LogisticRegressionCV(Cs=[0.01, 1], scoring="neg_brier_score", cv=3),
        ogive.AutoLogisticRegression(),
        ogive.NeuralNetwork(2, restarts=1),
    ],
    ids=lambda estimator: " ".join(repr(estimator).split()),
)


@ESTIMATORS
@pytest.mark.parametrize("classes", [3, 4])
def test_the_others_are_as_if_it_were_absent(estimator, classes):
    X, y = problem(300, 4, classes)
    found = clone(estimator).fit(X, y, y != 1).predict_proba(X)
    expected = clone(estimator).fit(X[y != 1], y[y != 1]).predict_proba(X)
    assert found[:, 1].max() < 1e-30
    # A network ends near one of many minima, and which depends on rounding.
    tolerance = 0.1 if isinstance(estimator, ogive.NeuralNetwork) else 1e-4
    np.testing.assert_allclose(np.delete(found, 1, axis=1), expected, atol=tolerance)


@ESTIMATORS
@pytest.mark.parametrize(("classes", "left"), [(2, 0), (2, 1), (3, 1)])
def test_a_class_that_is_left_alone_is_certain(estimator, classes, left, tmp_path):
    X, y = problem(100, 4, classes)
    clone(estimator).fit(X, y, y == left).save(tmp_path / "model.json")
    assert (ogive.load(tmp_path / "model.json").predict_proba(X)[:, left] == 1).all()


@ESTIMATORS
@pytest.mark.parametrize("common", [1, 2])
@pytest.mark.filterwarnings("ignore:The least populated class", "ignore:The classes are separated")
def test_bagging_with_a_rare_class(estimator, common):
    X, y = problem(120, 4)
    y = np.where(np.arange(120) < 2, common, y * (common - 1))
    bag = BaggingClassifier(estimator, n_estimators=10, random_state=0).fit(X, y)
    missed = [not np.isin([0, 1], rows).any() for rows in bag.estimators_samples_]
    rare = [model.predict_proba(X)[:, common].max() for model in bag.estimators_]
    assert any(missed)
    assert [p < 1e-30 for p in rare] == missed


def test_paths_dask_and_plots_have_every_class():
    X, y = problem(300, 4, 3)
    expected = ogive.LogisticRegression().fit(X, y, y != 0)
    path = ogive.regularisation_path(X, y, y != 0, Cs=[1], l1_ratio=0)
    np.testing.assert_allclose(path.coefs[0], expected.coef_, atol=1e-4)
    spread = ogive.LogisticRegression().fit(da.from_array(X, (100, 4)), y, y != 0)
    np.testing.assert_allclose(spread.coef_, expected.coef_, atol=1e-4)
    assert len(
        ogive.plots.findings(ogive.AutoLogisticRegression().fit(X, y, y != 0), figure=Figure())
    )
