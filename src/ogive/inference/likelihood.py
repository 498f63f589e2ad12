"""The negative log-likelihood, with each class measured against the first."""

from collections.abc import Callable
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from ogive import progress
from ogive.arrays import Floats
from ogive.blocks.base import Combine, summed
from ogive.limits import require_memory
from ogive.objectives import Data
from ogive.optimize import Cholesky, Metric, Minimum, Objective, Point, lbfgs, minimize
from ogive.optimize.metric import stacked_triangle
from ogive.proof.curvature import SAFE_PIVOT, split_hessian
from ogive.proof.dual import DualPoint


class Likelihood(Objective):
    """Its variables are the identified coefficients, class after class."""

    #: What a prior adds to the Hessian.
    precision: float | Floats = 0.0

    def __init__(self, data: Data, fit_intercept: bool) -> None:
        self.data, self.fit_intercept = data, fit_intercept
        self._free = (slice(int(data.n_classes > 2), None), slice(int(not fit_intercept), None))
        self._places = np.arange(np.prod(data.shape)).reshape(data.shape)[self._free].ravel()
        self.size = len(self._places)
        self._last: tuple[Floats, Floats] | None = None  # the covariance is the last Hessian's

    def reduce(self, function: Callable[["Likelihood"], Any], combine: Combine = summed) -> Any:
        """The sum of `function` over each block's likelihood, where rows can be read singly."""
        fit_intercept = self.fit_intercept
        return self.data.reduce(lambda block: function(Likelihood(block, fit_intercept)), combine)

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
        if self._last is None or not np.array_equal(self._last[0], x):
            self._last = x.copy(), self.restrict_matrix(self.data.hessian(self.coefficients(x)))
        return self._last[1].copy()

    def preconditioner(self, x: Floats) -> Metric:
        return Cholesky(self.hessian(x))

    def root(self, x: Floats) -> Floats:
        """R such that R'R is the Hessian, also where huge cells leave that matrix no digits."""
        hessian = self.hessian(x)
        upper, failed = lapack.dpotrf(hessian)
        if not failed and (upper.diagonal() ** 2 > SAFE_PIVOT * hessian.diagonal()).all():
            return np.asarray(upper)
        columns = np.arange(self.data.shape[1])
        gram, triangle = split_hessian(self.data, DualPoint(self.coefficients(x)), columns)
        # A column that only long rows have gets nothing from the others.
        gram = self.restrict_matrix(gram) + self.precision + 1e-200 * np.eye(self.size)
        upper = Cholesky(gram).upper
        return stacked_triangle(triangle[:, self._places], upper)

    def residuals(self, x: Floats) -> tuple[Floats, Floats]:
        """Each row's probabilities, and those minus its class's indicator."""
        data = self.data.in_memory
        p = data.probabilities(self.coefficients(x))
        residuals, rows = p.copy(), np.arange(len(p))
        residuals[rows, data.labels] = 0.0
        residuals[rows, data.labels] = -residuals.sum(axis=1)  # 1 - p would cancel
        return p, residuals

    def determinant_slopes(self, x: Floats, covariance: Floats) -> Floats:
        """The gradient of the information's log-determinant, given the information's inverse."""
        data, spreads = self.data.in_memory, self.score_covariances(covariance)
        p = data.probabilities(self.coefficients(x))
        # The slope by score k is p[k] times the excess of `away[k]` over its mean.
        away = np.zeros_like(p)
        away[:, 1:] = spreads.diagonal(axis1=1, axis2=2) - 2 * np.vecdot(spreads, p[:, None, 1:])
        slopes = data.weighted(p * (away - np.vecdot(p, away)[:, None]))
        return self.restrict(data.design.sums(slopes[:, -data.shape[0] :]))

    def score_covariances(self, covariance: Floats) -> Floats:
        """For each row, the covariance of its scores: a matrix over the classes after the first."""
        blocks, count = self.expand_matrix(covariance), self.data.n_classes - 1
        first = self.data.shape[0] - count
        require_memory(24 * self.data.n_rows * count**2, "The rows' leverages")
        out = np.empty((self.data.n_rows, count, count))
        for j, k in combinations_with_replacement(range(count), 2):
            block = blocks[first + j, :, first + k]
            out[:, j, k] = out[:, k, j] = self.data.in_memory.design.quadratic_forms(
                (block + block.T) / 2
            )
        return out


class Firth(Likelihood):
    """Less half the log-determinant of the information. Its minimum is always finite.

    `hessian` stays the information, which is near enough to steer a quasi-Newton method.
    """

    preconditioner_cost = 1.0

    def evaluate(self, x: Floats) -> Point:
        try:
            factor = linalg.cho_factor(self.hessian(x))
        except (linalg.LinAlgError, ValueError):
            return Point(x, np.inf, np.zeros_like(x))
        covariance, plain = linalg.cho_solve(factor, np.eye(self.size)), super().evaluate(x)
        slopes = self.reduce(lambda block: block.determinant_slopes(x, covariance))
        value = plain.value - float(np.log(factor[0].diagonal()).sum())
        return Point(x, value, plain.gradient - slopes / 2)


class Shrunk(Likelihood):
    """Plus a normal prior that treats all classes alike. `root` whitens one class's variables."""

    def __init__(self, data: Data, fit_intercept: bool, root: Floats) -> None:
        super().__init__(data, fit_intercept)
        others = data.n_classes - 1
        by_class = np.eye(others) - (1 / data.n_classes if others > 1 else 0.0)
        self.precision = np.kron(by_class, root.T @ root)

    def evaluate(self, x: Floats) -> Point:
        plain, pull = super().evaluate(x), np.dot(self.precision, x)
        return Point(x, plain.value + float(pull @ x) / 2, plain.gradient + pull)

    def hessian(self, x: Floats) -> Floats:
        hessian = super().hessian(x)
        hessian += self.precision
        return hessian


class Subspace(Objective):
    """A likelihood at anchor + directions @ u.

    If the anchor `is_near` the estimate, the directions should have about unit curvature there.
    """

    def __init__(
        self, whole: Likelihood, anchor: Floats, directions: Floats, is_near: bool = True
    ) -> None:
        self.whole, self.anchor, self.directions = whole, anchor, directions
        self.preconditioner_cost = 5.0
        self._is_first = is_near
        #: The whole likelihood at the last point that was evaluated.
        self.last = Point(anchor, np.inf, anchor)

    def evaluate(self, x: Floats) -> Point:
        self.last = self.whole.evaluate(self.anchor + self.directions @ x)
        return Point(x, self.last.value, self.last.gradient @ self.directions)

    def hessian(self, x: Floats) -> Floats:
        whole = self.whole.hessian(self.anchor + self.directions @ x)
        return self.directions.T @ whole @ self.directions

    def preconditioner(self, x: Floats) -> Metric:
        is_first, self._is_first = self._is_first, False
        return self.scaling() if is_first else Cholesky(self.hessian(x))

    def lowest(self, tol: float) -> tuple[Point, Minimum]:
        """The whole likelihood at the subspace's minimum, and how the search went."""
        with progress.reporting_to(None):
            found = minimize(self, np.zeros(self.directions.shape[1]), lbfgs, tol, max_iter=500)
        if found.point.value != self.last.value:
            self.evaluate(found.point.x)
        return self.last, found
