"""The penalised cross-entropy of a linear model."""

import copy
from typing import Final, Self

import numpy as np

from ogive._util.arrays import Floats
from ogive.numerics.kernels.vectors import sum_over_chunks
from ogive.numerics.matrices.design import spread_over
from ogive.numerics.optimize.objective import Metric, Objective, Point
from ogive.solve.objectives.costs import MOST_HESSIAN_SIZE, Costs
from ogive.solve.objectives.data import Data, Sample
from ogive.solve.objectives.penalty import Penalty
from ogive.solve.objectives.preconditioners import Preconditioners
from ogive.solve.objectives.structured_hessians import ByClass

_MOST_ROUGH_SPREAD: Final = 1e11  # of a column's curvature over its ridge


class LogisticObjective(Objective):
    """Its variables are the design's coefficients, class after class.

    Adding one vector to every class's coefficients changes no probability. Steps leave their
    sum at zero, which is also where a ridge penalty is least.
    """

    #: What its points are held in.
    precision: type = np.float64

    def __init__(self, data: Data, penalty: Penalty, fit_intercept: bool = True) -> None:
        self.data, self.penalty, self.fit_intercept = data, penalty, fit_intercept
        self.family = data.nominal
        self.shape, self.design = data.shape, data.subsample.design
        self.size = data.shape[0] * data.shape[1]
        self.ridge: Floats = np.zeros(data.shape[1])
        self.lasso: Floats = np.zeros(data.shape[1])
        self.ridge[1:] = penalty.ridge
        # Without a penalty the value falls to zero if, and only if, the classes are separated.
        is_penalised = np.count_nonzero(self.ridge) or penalty.has_lasso
        self.floor = 1e-300 if is_penalised else 0.1 * data.least_weight()
        #: Fewer rows that stand for all, where there are many.
        self.sample: Sample | None = None
        self.costs = Costs(data)
        self.preconditioners = Preconditioners(data, self.costs, self.ridge, fit_intercept)

    def rough(self) -> Self | None:
        """The same in single precision, if that is safe. It shares the preconditioners."""
        if (
            self.data is not self.data.subsample
            or self.shape[0] == 1
            or not self._is_well_conditioned()
        ):
            return None
        if (design := self.design.in_single_precision()) is None:
            return None
        rough = copy.copy(self)
        rough.data, rough.noise = self.data.subsample.with_design(design), 1e-6
        rough.precision = np.float32
        return rough

    def _is_well_conditioned(self) -> bool:
        """Whether the ridge keeps a slope's rounding errors from sending a step out of sight."""
        some = self.design.take(spread_over(self.design.n_rows, 64))
        weights = np.full((some.n_rows, 1), self.data.class_totals.sum() / some.n_rows)
        return bool((some.moments(weights)[1][0, 1:] < _MOST_ROUGH_SPREAD * self.ridge[1:]).all())

    def start(self) -> Floats:
        """The best model without slopes."""
        coef = np.zeros(self.shape)
        if self.fit_intercept:
            coef[:, 0] = self.family.null_intercepts(self.data.class_totals)
            if (pilot := self.data.subsample).offset is not None:
                coef[:, 0] -= np.average(pilot.offset, weights=pilot.weights)
        return coef.ravel()

    def evaluate(self, x: Floats) -> Point:
        x = x.astype(self.precision, copy=False)
        coef = x.reshape(self.shape)
        loss, gradient = self.data.loss_and_gradient(coef)
        gradient = gradient.astype(self.precision, copy=False)

        def add_ridge(columns: slice) -> float:
            pull = coef[:, columns] * self.ridge[columns].astype(self.precision, copy=False)
            gradient[:, columns] += pull
            return float(np.vecdot(pull, coef[:, columns]).sum()) / 2

        value = loss + sum_over_chunks(add_ridge, *self.shape[::-1])
        if not self.fit_intercept:
            gradient[:, 0] = 0.0
        return Point(x, value, gradient.ravel())

    def finite_at(self, x: Floats) -> Point:
        """A fit's first point. If it is not finite, the data are refused with the cause."""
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
        return self.preconditioners.completed(self.data.hessian(x.reshape(self.shape)))

    def coefficients_and_slopes(self, point: Point) -> tuple[Floats, Floats]:
        """A point's coefficients, and the slopes of the loss alone."""
        coef = point.x.astype(np.float64, copy=False).reshape(self.shape)
        return coef, point.gradient.reshape(self.shape) - self.ridge * coef

    def scaling(self) -> Metric:
        """Standardised columns, for the objective divided by the total weight."""
        # The loss's curvature is at most a quarter of the weight; the penalty's counts in full.
        return ByClass(self.data, None, 4 * self.ridge, self.fit_intercept)

    @property
    def preconditioner_cost(self) -> float:  # type: ignore[override]
        return self.preconditioners.cost

    def preconditioner(self, point: Point) -> Metric:
        return self.preconditioners.at(point)
