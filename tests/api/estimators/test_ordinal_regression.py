"""`OrdinalRegression`, against R's clm and the conditions of a minimum."""

import numpy as np
import pandas as pd
import pytest
from from_r import FAMILIES, SCALE, STUDY
from scipy import sparse
from scipy.special import expit
from sklearn.ensemble import BaggingClassifier
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

import ogive
from ogive import OrdinalRegression

X, R = STUDY[["x", "z", "g"]], FAMILIES["ordinal"]


@parametrize_with_checks([OrdinalRegression()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_without_a_penalty_it_is_clm(tmp_path):
    model = OrdinalRegression(C=np.inf).fit(X, pd.Categorical(STUDY.pain, SCALE, ordered=True))
    np.testing.assert_allclose([*model.thresholds_, *model.coef_], R["estimate"], 1e-6)
    assert (model.order_.tolist(), model.classes_.tolist()) == (SCALE, sorted(SCALE))
    assert log_loss(STUDY.pain, model.predict_proba(X), normalize=False) == pytest.approx(
        -R["loglik"]
    )
    model.save(tmp_path / "model.json")
    loaded = ogive.load(tmp_path / "model.json")
    np.testing.assert_allclose(loaded.predict_proba(X[:5]), R["p"], 1e-6)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("columns", [12, 3000])
def test_a_penalised_fit_meets_the_conditions_of_its_minimum(columns, l1_ratio):
    rng = np.random.default_rng(0)
    if columns > 100:
        A = sparse.random(500, columns, 0.02, format="csr", random_state=0) * 3
    else:
        A = (rng.normal(size=(500, columns)) + 3) * np.logspace(-1, 2, columns)
    latent = A[:, :10] @ rng.normal(size=10)
    y = np.digitize(
        3 * (latent - latent.mean()) / latent.std() + rng.logistic(size=500), [-2, 0, 1]
    )
    weights = rng.uniform(0.5, 2, 500)
    model = OrdinalRegression(C=0.7, l1_ratio=l1_ratio).fit(A, y, weights)
    cuts = np.r_[-np.inf, model.thresholds_, np.inf]
    low, high = (expit(cuts[y + k] - A @ model.coef_) for k in (0, 1))
    slopes = 0.7 * A.T @ (weights * (1 - low - high)) + (1 - l1_ratio) * model.coef_
    np.testing.assert_allclose(
        slopes[model.coef_ != 0], -l1_ratio * np.sign(model.coef_[model.coef_ != 0]), atol=1e-4
    )
    assert (np.abs(slopes) <= l1_ratio + 1e-4).all()
    assert model.converged_
    assert columns < 100 or (model.coef_ == 0).mean() >= 0.5 * l1_ratio


def test_text_needs_an_order():
    with pytest.raises(ogive.InputError, match="their order is not known"):
        OrdinalRegression().fit(X, STUDY.pain)
    with pytest.raises(ogive.InputError, match=r"use ogive\.OrdinalRegression"):
        ogive.LogisticRegression(multiclass="ordinal").fit(X, STUDY.pain)


@pytest.mark.parametrize("absent", [0, 1, 3])
def test_a_class_without_weight_is_never_predicted(absent):
    y = STUDY.pain.map(SCALE.index)
    model = OrdinalRegression().fit(X, y, y != absent)
    rest = OrdinalRegression().fit(X[y != absent], y[y != absent])
    expected = np.insert(rest.predict_proba(X), absent, 0, axis=1)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-6)


def test_bagging_agrees_with_one_fit():
    A, y = X[["x", "z"]], STUDY.pain.map(SCALE.index)
    bagged = BaggingClassifier(OrdinalRegression(), 20, random_state=0).fit(A, y)
    assert (
        np.abs(bagged.predict_proba(A) - OrdinalRegression().fit(A, y).predict_proba(A)).mean()
        < 0.01
    )


def test_separation_warns():
    with pytest.warns(ogive.SeparationWarning, match="by 'x'"):
        OrdinalRegression(penalty=None).fit(X[["x", "z"]], np.digitize(X.x, [-0.505, 0.505]))


def test_a_wide_lassos_zeros_are_exact():
    """Steps under a diagonal curvature are shortened, and so never reach a zero by themselves."""
    rng = np.random.default_rng(0)
    X = 3 * sparse.random(1500, 4000, 0.01, "csr", random_state=0)
    latent = X[:, :20] @ rng.normal(size=20) + rng.logistic(size=1500)
    y = np.searchsorted(np.quantile(latent, [1 / 3, 2 / 3]), latent)
    slopes = OrdinalRegression(l1_ratio=1).fit(X, y).coef_
    assert np.abs(slopes[slopes != 0]).min() > 1e-7
