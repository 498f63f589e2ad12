"""The negative log-likelihood, in the parameters that the data can identify."""

from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from ogive import progress
from ogive.arrays import Floats
from ogive.blocks.base import Combine, summed
from ogive.families import Layout, Logit
from ogive.limits import require_memory
from ogive.objectives import Data
from ogive.optimize import Cholesky, Metric, Minimum, Objective, Point, lbfgs, minimize
from ogive.optimize.metric import stacked_triangle
from ogive.proof.curvature import SAFE_PIVOT, split_hessian
from ogive.proof.dual import DualPoint


class Likelihood(Objective):
    """Its variables are the family's parameters."""

    #: What a prior adds to the Hessian.
    precision: float | Floats = 0.0

    def __init__(self, data: Data, fit_intercept: bool, layout: Layout | None = None) -> None:
        self.data, self.fit_intercept = data, fit_intercept
        groups = data.family.groups([""] * data.n_classes)
        self.layout = layout or Layout(groups, data.shape[1], fit_intercept)
        self.size = self.layout.size
        #: Whether the data's own passes serve, which are fused for a logit.
        self.is_logit = isinstance(data.family, Logit)
        self._last: tuple[Floats, Floats] | None = None  # the covariance is the last Hessian's

    def reduce(self, function: Callable[["Likelihood"], Any], combine: Combine = summed) -> Any:
        """The sum of `function` over each block's likelihood, where rows can be read singly."""
        like = partial(Likelihood, fit_intercept=self.fit_intercept, layout=self.layout)
        return self.data.reduce(lambda block: function(like(block)), combine)

    def coefficients(self, x: Floats) -> Floats:
        """The design's coefficients."""
        return self.layout.coefficients(x)

    def variables(self, coef: Floats) -> Floats:
        """The variables of the same model as a logit's coefficients."""
        return self.layout.parameters(self.data.logit.identified(coef.reshape(self.data.shape)))

    def evaluate(self, x: Floats) -> Point:
        coef, layout = self.coefficients(x), self.layout
        if not self.is_logit:
            return Point(
                x, *self.data.reduce(lambda block: block.family.slopes(block, coef, layout))
            )
        loss, gradient = self.data.loss_and_gradient(coef)
        return Point(x, loss, layout.restrict(gradient.ravel()))

    def hessian(self, x: Floats) -> Floats:
        if self._last is None or not np.array_equal(self._last[0], x):
            self._last = x.copy(), self._information(self.coefficients(x), self.layout)
        return self._last[1].copy()

    def _information(self, coef: Floats, layout: Layout) -> Floats:
        if self.is_logit:
            return layout.restrict_matrix(self.data.hessian(coef))
        return np.asarray(
            self.data.reduce(lambda rows: rows.family.information(rows, coef, layout))
        )

    def preconditioner(self, point: Point) -> Metric:
        return Cholesky(self.hessian(point.x))

    def slack(self, point: Point, tol: float) -> float:
        return max(super().slack(point, tol), self.data.family.loss_error)

    def root(self, x: Floats) -> Floats:
        """R such that R'R is the Hessian, also where huge cells leave that matrix no digits."""
        hessian = self.hessian(x)
        upper, failed = lapack.dpotrf(hessian)
        if not failed and (upper.diagonal() ** 2 > SAFE_PIVOT * hessian.diagonal()).all():
            return np.asarray(upper)
        if not self.is_logit:
            return np.asarray(Cholesky(hessian).upper)
        columns = np.arange(self.data.shape[1])
        gram, triangle = split_hessian(self.data, DualPoint(self.coefficients(x)), columns)
        # A column that only long rows have gets nothing from the others.
        gram = self.layout.restrict_matrix(gram) + self.precision + 1e-200 * np.eye(self.size)
        upper = Cholesky(gram).upper
        return stacked_triangle(self.layout.restrict(triangle), upper)

    def residuals(self, x: Floats) -> Floats:
        """The slopes of each row's own loss by its scores, before its weight."""
        data = self.data.in_memory
        return data.family.row_residuals(data, self.coefficients(x))

    def determinant_slopes(self, x: Floats, covariance: Floats) -> Floats:
        """The gradient of the information's log-determinant, given the information's inverse."""
        data, logit = self.data.in_memory, self.data.logit
        spreads = self.score_covariances(covariance)
        p = data.probabilities(self.coefficients(x))
        # The slope by a class's score is its probability times the excess of `away` over its mean.
        cross = np.vecdot(spreads, logit.by_score(p)[:, None, :])
        away = logit.class_scores(spreads.diagonal(axis1=1, axis2=2) - 2 * cross)
        slopes = data.weighted(p * (away - np.vecdot(p, away)[:, None]))
        return np.asarray(self.layout.restrict(data.design.sums(logit.by_score(slopes)).ravel()))

    def score_covariances(self, covariance: Floats) -> Floats:
        """For each row, the covariance matrix of its scores."""
        blocks, outputs = self.layout.expand_matrix(covariance), self.data.shape[0]
        require_memory(24 * self.data.n_rows * outputs**2, "The rows' leverages")
        out = np.zeros((self.data.n_rows, outputs, outputs))
        for j, k in combinations_with_replacement(range(outputs), 2):
            if (block := blocks[j, :, k]).any():
                forms = self.data.in_memory.design.quadratic_forms((block + block.T) / 2)
                out[:, j, k] = out[:, k, j] = forms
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
    """Plus a normal prior about zero."""

    def __init__(self, data: Data, fit_intercept: bool, precision: Floats) -> None:
        super().__init__(data, fit_intercept)
        self.precision = precision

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

    def preconditioner(self, point: Point) -> Metric:
        is_first, self._is_first = self._is_first, False
        return self.scaling() if is_first else Cholesky(self.hessian(point.x))

    def lowest(self, tol: float) -> tuple[Point, Minimum]:
        """The whole likelihood at the subspace's minimum, and how the search went."""
        with progress.reporting_to(None):
            found = minimize(self, np.zeros(self.directions.shape[1]), lbfgs, tol, max_iter=500)
        if found.point.value != self.last.value:
            self.evaluate(found.point.x)
        return self.last, found
