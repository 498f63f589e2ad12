"""Tests of whether a term's slopes are the same in all scores, as proportional odds assume."""

import math
from functools import partial

import numpy as np
from scipy import linalg

from ogive._util.arrays import Floats, Ints
from ogive.inference.estimate import Estimate
from ogive.inference.likelihood import Likelihood, Subspace
from ogive.inference.runaway import EXACT_TOL
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.solve.objectives.data import Block


class Freed:
    """The model of an estimate, in which some columns can have a slope in each score."""

    def __init__(self, estimate: Estimate) -> None:
        self._estimate, data = estimate, estimate.basis.working
        assert data.family.non_proportional is not None
        rows = data.relabelled(data.family.non_proportional, np.arange(data.n_classes))
        self._likelihood, layout = Likelihood(rows, True), estimate.likelihood.layout
        self._shared = np.array([layout.coefficients(unit).ravel() for unit in np.eye(layout.size)])
        self._start = estimate.point.x @ self._shared
        self._hessian = self._likelihood.hessian(self._start)

    def deviance(self, places: Ints) -> tuple[int, float]:
        """The degrees of freedom and the likelihood ratio of freeing some of the coefficients.

        The ratio is NaN where the freed scores cross in some row, and so give no probabilities.
        """
        basis, outputs = self._estimate.basis, self._likelihood.data.shape[0]
        own = np.linalg.inv(basis.to_columns).T[np.isin(basis.places, places)]
        directions = np.vstack([self._shared, np.kron(np.eye(outputs)[1:], own)]).T
        upper = Cholesky(directions.T @ self._hessian @ directions).upper
        directions = linalg.solve_triangular(upper, directions.T, "T").T
        point, _ = Subspace(self._likelihood, self._start, directions).lowest(EXACT_TOL)
        crossings = self._likelihood.data.reduce(
            partial(_crossings, self._likelihood.coefficients(point.x))
        )
        chi2 = max(2 * (-point.value - self._estimate.loglik), 0.0)
        return (outputs - 1) * len(own), math.nan if crossings else chi2


def _crossings(coef: Floats, block: Block) -> int:
    return int(np.isnan(block.family.log_probabilities(block.linear_predictors(coef))).sum())
