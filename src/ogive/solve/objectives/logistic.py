"""The objective of a smooth fit: a linear model's negative log-likelihood plus a ridge."""

import copy
from typing import Final, Self

import numpy as np

from ogive._util.arrays import Floats
from ogive.numerics.kernels.vectors import sum_over_chunks
from ogive.numerics.matrices.design import spread_over
from ogive.numerics.optimize.objective import Objective, Point, Preconditioner
from ogive.solve.objectives.costs import MOST_HESSIAN_SIZE, Costs
from ogive.solve.objectives.data import Data, Sample
from ogive.solve.objectives.penalty import Penalty
from ogive.solve.objectives.preconditioners import Preconditioners
from ogive.solve.objectives.structured_hessians import DiagonalPreconditioner

# The most that a column's weighted sum of squares may exceed its ridge by, for float32 to be safe.
_MOST_FLOAT32_CONDITION: Final = 1e11
_CONDITION_ROWS: Final = 64  # from which that ratio is estimated
_FLOAT32_NOISE: Final = 1e-6  # the relative rounding error of the objective in float32


class LogisticObjective(Objective):
    """F(coef) = sum of weight * loss over the rows + sum(ridge * slopes ** 2) / 2.

    The optimiser's vector x is `coef.ravel()`, where `coef` has shape (linear predictors, 1 +
    columns). Any lasso in `penalty` is left to the subclass `LassoObjective`.

    In a softmax, adding one vector to every class's coefficients changes no probability. Steps
    leave their sum over the classes at zero, which is also where a ridge penalty is least.
    """

    #: The floating-point type of its coefficients and gradients.
    precision: type = np.float64

    def __init__(self, data: Data, penalty: Penalty, fit_intercept: bool = True) -> None:
        self.data = data
        self.penalty = penalty
        self.fit_intercept = fit_intercept
        self.family = data.nominal
        self.shape = data.shape
        self.design = data.subsample.design
        self.size = data.shape[0] * data.shape[1]
        #: The penalty's strengths on each column of `coef`, with 0 for the intercept.
        self.ridge: Floats = np.zeros(data.shape[1])
        self.lasso: Floats = np.zeros(data.shape[1])
        self.ridge[1:] = penalty.ridge
        # Tolerances are relative to the value, but to no less than `floor`.
        # Without a penalty the value falls to zero if, and only if, separation is complete.
        is_penalised = np.count_nonzero(self.ridge) or penalty.has_lasso
        self.floor = 1e-300 if is_penalised else 0.1 * data.least_weight()
        #: The subsample that gave the warm start, if any. The certificate uses it again.
        self.sample: Sample | None = None
        self.costs = Costs(data)
        self.preconditioners = Preconditioners(data, self.costs, self.ridge, fit_intercept)

    def in_single_precision(self) -> Self | None:
        """A copy that computes in float32, or None where that is unsafe or does not pay.

        The copy shares this objective's preconditioners.
        """
        if not self.data.is_in_memory or self.shape[0] == 1 or not self._is_well_conditioned():
            return None
        design = self.design.in_single_precision()
        if design is None:
            return None
        single = copy.copy(self)
        single.data = self.data.subsample.with_design(design)
        single.noise = _FLOAT32_NOISE
        single.precision = np.float32
        return single

    def _is_well_conditioned(self) -> bool:
        """Whether the ridge is strong enough that float32 gradients cannot cause huge steps."""
        rows = self.design.take(spread_over(self.design.n_rows, _CONDITION_ROWS))
        weights = np.full((rows.n_rows, 1), self.data.class_totals.sum() / rows.n_rows)
        _, squares = rows.moments(weights)
        return bool((squares[0, 1:] < _MOST_FLOAT32_CONDITION * self.ridge[1:]).all())

    def start(self) -> Floats:
        """The null model, which has only intercepts, as a vector x."""
        coef = np.zeros(self.shape)
        if self.fit_intercept:
            coef[:, 0] = self.family.null_intercepts(self.data.class_totals)
            subsample = self.data.subsample
            if subsample.offset is not None:
                coef[:, 0] -= np.average(subsample.offset, weights=subsample.weights)
        return coef.ravel()

    def evaluate(self, x: Floats) -> Point:
        x = x.astype(self.precision, copy=False)
        coef = x.reshape(self.shape)
        loss, gradient = self.data.loss_and_gradient(coef)
        gradient = gradient.astype(self.precision, copy=False)

        def add_ridge(columns: slice) -> float:
            ridge_gradient = coef[:, columns] * self.ridge[columns].astype(
                self.precision, copy=False
            )
            gradient[:, columns] += ridge_gradient
            return float(np.vecdot(ridge_gradient, coef[:, columns]).sum()) / 2

        n_linear_predictors, width = self.shape
        value = loss + sum_over_chunks(add_ridge, width, n_linear_predictors)
        if not self.fit_intercept:
            gradient[:, 0] = 0.0
        return Point(x, value, gradient.ravel())

    def finite_at(self, x: Floats) -> Point:
        """Evaluate a fit's start. Raises InputError, with the cause, if that is not finite.

        Under a link other than the logit, the null model replaces a start that is much worse.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            point = self.evaluate(x)
            may_overflow = not self.family.link.is_canonical
            if may_overflow and not point.value <= self.data.class_totals.sum():
                # The loss can be exponential in an extreme value that a warm start never saw.
                point = min(self.evaluate(self.start()), point, key=lambda trial: trial.value)
            if not np.isfinite(point.value + point.gradient @ point.gradient):
                self.data.refuse_not_finite()
        return point

    def hessian(self, x: Floats) -> Floats | None:
        if self.size > MOST_HESSIAN_SIZE:
            return None
        return self.preconditioners.regularised(self.data.hessian(x.reshape(self.shape)))

    def coefficients_and_loss_gradient(self, point: Point) -> tuple[Floats, Floats]:
        """A point's coefficients, and its gradient without the ridge's part, both of `shape`."""
        coef = point.x.astype(np.float64, copy=False).reshape(self.shape)
        return coef, point.gradient.reshape(self.shape) - self.ridge * coef

    def scaling(self) -> Preconditioner:
        """The preconditioner that standardises the columns and divides by the total weight."""
        # A logit's working weight is at most a quarter of the row's, so the ridge counts fourfold.
        return DiagonalPreconditioner(self.data, None, 4 * self.ridge, self.fit_intercept)

    @property
    def preconditioner_cost(self) -> float:  # type: ignore[override]
        return self.preconditioners.cost

    def preconditioner(self, point: Point) -> Preconditioner:
        return self.preconditioners.at(point)
