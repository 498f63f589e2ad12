"""An estimator's summary has statsmodels' inference without a penalty, and holds on to no rows."""

import gc
import pickle
import weakref

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from statsmodels.miscmodels.ordinal_model import OrderedModel

import ogive

RNG = np.random.default_rng(0)
X = RNG.normal(size=(500, 3)) * [1, 2, 5] + [0, 3, -1]
LATENT = X[:, 0] + X[:, 1] / 2 + RNG.logistic(size=len(X))
EVENT = 1 * (LATENT > 1.5)
GRADE = np.digitize(LATENT, [0.5, 2.5])
DESIGN = sm.add_constant(X)


def unpenalised(**parameters):
    return ogive.LogisticRegression(C=np.inf, **parameters)


def table(estimator):
    fit, _ = estimator._training.report(estimator.model_)
    return np.array([[c.estimate, c.se, c.p, c.low, c.high] for c in fit.coefficients])


def expected(fit):
    limits = np.reshape(fit.conf_int(), (-1, 2))
    return np.column_stack(
        [*(np.ravel(v, "F") for v in (fit.params, fit.bse, fit.pvalues)), limits]
    )


def glm(y, design, link=None, **settings):
    return expected(sm.GLM(y, design, sm.families.Binomial(link), **settings).fit(tol=1e-13))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame, np.float32])
def test_two_classes(form):
    rows = form(X)
    estimator = unpenalised().fit(rows, EVENT)
    reference = sm.Logit(EVENT, DESIGN).fit(disp=False)
    assert_allclose(table(estimator), expected(reference), 1e-4 if form is np.float32 else 1e-7)
    text = estimator.summary()
    assert "500 rows used. Maximum likelihood. Wald intervals." in text
    assert f"AIC {reference.aic:.2f}" in text
    assert f"{reference.bse[1]:.4g}" in text
    assert "<table" in text._repr_html_()


def test_counts_a_link_an_offset_and_no_intercept():
    counts = RNG.integers(4, size=len(X))
    estimator = unpenalised(link="probit", offset="x0", fit_intercept=False).fit(X, EVENT, counts)
    probit = sm.families.links.Probit()
    assert_allclose(
        table(estimator), glm(EVENT, X[:, 1:], probit, freq_weights=counts, offset=X[:, 0]), 1e-6
    )


def test_several_classes():
    softmax = expected(sm.MNLogit(GRADE, DESIGN).fit(disp=False))
    assert_allclose(table(unpenalised().fit(X, GRADE)), softmax, 1e-6)
    one_by_one = np.vstack([glm(k == GRADE, DESIGN) for k in range(3)])
    assert_allclose(table(unpenalised(multiclass="ovr").fit(X, GRADE)), one_by_one, 1e-6)


def test_ordered_classes():
    reference = OrderedModel(GRADE, X, distr="logit").fit(method="newton", disp=False)
    slopes = table(ogive.OrdinalRegression(C=np.inf).fit(X, GRADE))[2:]
    assert_allclose(slopes[:, :2], expected(reference)[:3, :2], 1e-4)


def test_other_weights_get_the_sandwich_of_an_analysis():
    weights = RNG.uniform(0.5, 2, len(X))
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    analysis = ogive.fit("y", frame.assign(y=EVENT, w=weights), sampling_weights="w")
    estimator = unpenalised().fit(frame, EVENT, weights)
    assert_allclose(table(estimator)[:, 1], [row.se for row in analysis.coefficients], 1e-7)
    assert analysis.uncertainty in " ".join(estimator.summary().split())


@pytest.mark.parametrize(
    ("estimator", "shown"),
    [
        (ogive.LogisticRegression(), ["Ridge penalty, C = 1.", "x2", "Odds ratio"]),
        (ogive.LogisticRegressionCV(Cs=3, cv=2), ["2-fold cross-validation", "x2"]),
        (ogive.OrdinalRegression(l1_ratio=1), ["Lasso penalty", "x2"]),
        (ogive.NeuralNetwork(2, restarts=1), ["2 hidden units"]),
        (ogive.AutoLogisticRegression(), ["Term search", "x0", "Importance"]),
        (ogive.Scorecard(), ["600 points", "x0", "Points"]),
    ],
)
def test_a_penalised_fit_has_no_standard_errors_and_lets_go_of_its_rows(estimator, shown):
    with pytest.raises(NotFittedError):
        estimator.summary()
    rows = X.copy()
    reference = weakref.ref(rows)
    estimator.fit(rows, EVENT)
    del rows
    gc.collect()
    assert reference() is None
    text = estimator.summary()
    assert all(words in text for words in shown), text
    assert "Std. error" not in text


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_pickle_has_the_summary_and_no_rows(is_weighted):
    rows = np.tile(X, (40, 1))
    weights = RNG.uniform(1, 2, len(rows)) if is_weighted else None
    reference = weakref.ref(rows)
    estimator = unpenalised().fit(rows, np.tile(EVENT, 40), weights)
    content = pickle.dumps(estimator)
    del rows
    assert reference() is None
    assert len(content) < 5000
    assert "Std. error" in estimator.summary()
    assert pickle.loads(content).summary() == estimator.summary()


def assert_lacks_standard_errors(estimator, cause):
    text = pickle.loads(pickle.dumps(estimator)).summary()
    assert cause in " ".join(text.split())
    assert "Std. error" not in text
    assert "x1" in text


@pytest.mark.parametrize("value", [3.0, np.nan])
def test_rows_that_were_overwritten_give_no_standard_errors(value):
    rows = X.copy()
    estimator = unpenalised().fit(rows, EVENT)
    rows[0, 0] = value
    assert_lacks_standard_errors(estimator, "the training data changed")


def test_the_other_causes_of_no_standard_errors():
    edited = unpenalised().fit(X, EVENT)
    edited.coef_[0, 0] = 2
    assert_lacks_standard_errors(edited, "the coefficients changed")
    with pytest.warns(ogive.SeparationWarning):
        assert_lacks_standard_errors(unpenalised().fit(X, X[:, 0] > 0), "are separated")
    with pytest.warns(ConvergenceWarning):
        assert_lacks_standard_errors(unpenalised(max_iter=1).fit(X, EVENT), "Raise max_iter")
    in_dask = unpenalised().fit(da.from_array(X, (250, 3)), da.from_array(EVENT, 250))
    assert_lacks_standard_errors(in_dask, "A fit in Dask")
