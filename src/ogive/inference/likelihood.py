"""The negative log-likelihood, in the parameters that the data can identify."""

from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from ogive._util import progress
from ogive._util.arrays import Floats
from ogive._util.limits import require_memory
from ogive.model.families.nominal import Nominal
from ogive.model.families.parameters import ParameterLayout
from ogive.numerics.chunks import Combine, summed
from ogive.numerics.optimize.cholesky import Cholesky, stacked_triangle
from ogive.numerics.optimize.gradient_methods import lbfgs
from ogive.numerics.optimize.objective import Metric, Minimum, Objective, Point, minimize
from ogive.solve.certificate.duality_gap import DualPoint
from ogive.solve.certificate.exact_steps import SAFE_PIVOT, split_hessian
from ogive.solve.objectives.data import Block, Data


class Likelihood(Objective):
    """Its variables are the family's parameters."""

    #: What a prior adds to the Hessian.
    precision: float | Floats = 0.0

    def __init__(
        self, data: Data, fit_intercept: bool, layout: ParameterLayout | None = None
    ) -> None:
        self.data, self.fit_intercept = data, fit_intercept
        groups = data.family.parameter_groups([""] * data.n_classes)
        self.layout = layout or ParameterLayout(groups, data.shape[1], fit_intercept)
        self.size = self.layout.size
        #: Whether the data's own passes serve, which a logit fuses.
        self.is_nominal = isinstance(data.family, Nominal)
        # The last Hessian and the last information, each with its point. A covariance reuses them.
        self._last: dict[bool, tuple[Floats, Floats]] = {}

    def reduce(self, function: Callable[["Likelihood"], Any], combine: Combine = summed) -> Any:
        """The sum of `function` over each block's likelihood, where rows can be read singly."""
        like = partial(Likelihood, fit_intercept=self.fit_intercept, layout=self.layout)
        return self.data.reduce(lambda block: function(like(block)), combine)

    def coefficients(self, x: Floats) -> Floats:
        """The design's coefficients."""
        return self.layout.coefficients(x)

    def variables(self, coef: Floats) -> Floats:
        """The variables of the same model as a nominal family's coefficients."""
        return self.layout.parameters(self.data.nominal.identified(coef.reshape(self.data.shape)))

    def evaluate(self, x: Floats) -> Point:
        coef, layout = self.coefficients(x), self.layout
        if not self.is_nominal:
            return Point(
                x,
                *self.data.reduce(
                    lambda block: block.family.loss_and_parameter_gradient(block, coef, layout)
                ),
            )
        loss, gradient = self.data.loss_and_gradient(coef)
        return Point(x, loss, layout.restrict(gradient.ravel()))

    def hessian(self, x: Floats) -> Floats:
        return self._remembered(x, is_expected=False)

    def information(self, x: Floats) -> Floats:
        """The matrix whose inverse is the model's covariance.

        As in R, it is the Hessian's expectation for two classes, and otherwise the Hessian.
        """
        return self._remembered(x, self.data.family.has_expected_information)

    def _remembered(self, x: Floats, is_expected: bool) -> Floats:
        last = self._last.get(is_expected)
        if last is None or not np.array_equal(last[0], x):
            last = x.copy(), self._summed(self.coefficients(x), self.layout, is_expected)
            self._last[is_expected] = last
        return last[1] + self.precision

    def _summed(self, coef: Floats, layout: ParameterLayout, is_expected: bool) -> Floats:
        if is_expected:
            return layout.restrict_matrix(self.data.reduce(partial(_expected_hessian, coef)))
        if self.is_nominal:
            return layout.restrict_matrix(self.data.hessian(coef))
        return np.asarray(
            self.data.reduce(lambda rows: rows.family.information(rows, coef, layout))
        )

    def preconditioner(self, point: Point) -> Metric:
        return Cholesky(self.hessian(point.x))

    def slack(self, point: Point, tol: float) -> float:
        return max(super().slack(point, tol), self.data.family.loss_error)

    def root(self, x: Floats) -> Floats:
        """R such that R'R is the information, also where huge cells leave that no digits."""
        information = self.information(x)
        upper, failed = lapack.dpotrf(information)
        if not failed and (upper.diagonal() ** 2 > SAFE_PIVOT * information.diagonal()).all():
            return np.asarray(upper)
        if not self.is_nominal:
            return np.asarray(Cholesky(information).upper)
        columns = np.arange(self.data.shape[1])
        dual = DualPoint(self.coefficients(x), is_expected=True)
        gram, triangle = split_hessian(self.data, dual, columns)
        # A column that only long rows have gets nothing from the others.
        gram = self.layout.restrict_matrix(gram) + self.precision + 1e-200 * np.eye(self.size)
        upper = Cholesky(gram).upper
        return stacked_triangle(self.layout.restrict(triangle), upper)

    def residuals(self, x: Floats) -> Floats:
        """The slopes of each row's own loss by its scores, before its weight."""
        data = self.data.in_memory
        return data.family.block_loss_derivatives(data, self.coefficients(x))

    def determinant_slopes(self, x: Floats, covariance: Floats) -> Floats:
        """The gradient of the information's log-determinant, given the information's inverse."""
        return self._over_rows(self.data.nominal.determinant_derivatives, x, covariance)

    def bias_slopes(self, x: Floats, covariance: Floats) -> Floats:
        """Twice Firth's adjustment of the score, given the information's inverse."""
        return self._over_rows(self.data.nominal.bias_derivatives, x, covariance)

    def _over_rows(
        self, derivatives: Callable[[Floats, Floats], Floats], x: Floats, covariance: Floats
    ) -> Floats:
        data = self.data.in_memory
        by_row = derivatives(
            data.linear_predictors(self.coefficients(x)), self.score_covariances(covariance)
        )
        return np.asarray(self.layout.restrict(data.design.sums(data.weighted(by_row)).ravel()))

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


def _expected_hessian(coef: Floats, block: Block) -> Floats:
    design, curvatures = block.family.row_information(block, coef)
    return design.grams(lambda j, k: block.weighted(curvatures[:, j, k]), len(coef))


class Firth(Likelihood):
    """Less half the log-determinant of the information. Its minimum is always finite.

    That is Jeffreys's prior. Under a link that is not canonical it keeps the estimate finite
    (Kosmidis and Firth, 2021), but removes only part of the bias. `hessian` is the information,
    which is near enough to steer a quasi-Newton method.
    """

    preconditioner_cost = 1.0

    def hessian(self, x: Floats) -> Floats:
        return self.information(x)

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
