"""The negative log-likelihood, with each class measured against the first."""

import numpy as np

from ogive.arrays import Floats
from ogive.objectives import Dataset
from ogive.optimize import Cholesky, Metric, Objective, Point


class Likelihood(Objective):
    """Its variables are the identified coefficients, class after class."""

    def __init__(self, data: Dataset, fit_intercept: bool) -> None:
        self.data, self.fit_intercept = data, fit_intercept
        self._free = (slice(int(data.n_classes > 2), None), slice(int(not fit_intercept), None))
        self._places = np.arange(np.prod(data.shape)).reshape(data.shape)[self._free].ravel()
        self.size = len(self._places)

    def coefficients(self, x: Floats) -> Floats:
        """The design's coefficients."""
        coef = np.zeros(self.data.shape)
        coef.reshape(-1)[self._places] = x
        return coef

    def variables(self, coef: Floats) -> Floats:
        """The variables of the same model as the design's coefficients."""
        coef = coef.reshape(self.data.shape)
        return self.restrict(coef - coef[0] if len(coef) > 1 else coef)

    def restrict(self, vector: Floats) -> Floats:
        """The variables' entries in a vector over the design's coefficients."""
        return vector.reshape(-1)[self._places]

    def restrict_matrix(self, matrix: Floats) -> Floats:
        """The variables' rows and columns in a matrix over the design's coefficients."""
        return matrix if len(matrix) == self.size else matrix[np.ix_(self._places, self._places)]

    def expand_matrix(self, matrix: Floats) -> Floats:
        """A matrix over the variables, indexed by class, column, class and column."""
        full = np.zeros((np.prod(self.data.shape),) * 2)
        full[np.ix_(self._places, self._places)] = matrix
        return full.reshape(self.data.shape * 2)

    def evaluate(self, x: Floats) -> Point:
        loss, gradient = self.data.loss_and_gradient(self.coefficients(x))
        return Point(x, loss, self.restrict(gradient))

    def hessian(self, x: Floats) -> Floats:
        return self.restrict_matrix(self.data.hessian(self.coefficients(x)))

    def preconditioner(self, x: Floats) -> Metric:
        return Cholesky(self.hessian(x))
