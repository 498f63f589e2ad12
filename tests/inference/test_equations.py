"""An estimator without a likelihood gets its errors from parameters, bread and unit scores."""

import numpy as np
import pytest
import statsmodels.api as sm

from ogive.inference.covariance import Covariance
from ogive.inference.sampling_units import SamplingUnits
from ogive.inference.sandwich import cluster_sandwich

SUBJECTS, VISITS = 60, 4


class ExchangeableGee:
    """The equations of a binary GEE, at a solution that statsmodels found."""

    def __init__(self, X, y, fit):
        self.parameters = fit.params
        risks = fit.fittedvalues.reshape(SUBJECTS, VISITS)
        deviations = np.sqrt(risks * (1 - risks))
        correlation = np.full((VISITS, VISITS), fit.cov_struct.dep_params)
        np.fill_diagonal(correlation, 1.0)
        derivatives = X.reshape(SUBJECTS, VISITS, -1) * deviations[..., None]
        weighted = np.linalg.solve(correlation, derivatives)
        residuals = (y.reshape(SUBJECTS, VISITS) - risks) / deviations
        self._scores = np.einsum("svp,sv->sp", weighted, residuals)
        self._information = np.einsum("svp,svq->pq", weighted, derivatives)

    def bread(self):
        return np.linalg.inv(np.linalg.cholesky(self._information).T)

    def unit_scores(self, units):
        yield np.unique(units), self._scores


def test_a_gee_has_the_errors_and_tests_of_statsmodels():
    rng = np.random.default_rng(0)
    subjects = np.arange(SUBJECTS).repeat(VISITS)
    X = sm.add_constant(rng.normal(size=(len(subjects), 2)))
    predictors = 0.5 * X[:, 1] + rng.normal(0, 1.5, SUBJECTS)[subjects]
    y = (rng.logistic(size=len(subjects)) < predictors).astype(float)
    model = sm.GEE(
        y, X, subjects, family=sm.families.Binomial(), cov_struct=sm.cov_struct.Exchangeable()
    )
    fit = model.fit(ctol=1e-12)
    equations = ExchangeableGee(X, y, fit)

    np.testing.assert_allclose(Covariance().full_matrix(equations), fit.cov_naive, 1e-7)
    robust = Covariance(cluster_sandwich(equations, SamplingUnits.of_clusters(subjects)))
    np.testing.assert_allclose(robust.standard_errors(np.eye(3), equations), fit.bse, 1e-7)
    slopes = np.eye(3)[1:]
    expected = fit.wald_test(slopes, scalar=True)
    test = robust.joint_test(fit.params[1:], slopes, equations)
    assert test == pytest.approx((expected.statistic, expected.pvalue), 1e-6)
