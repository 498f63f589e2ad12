"""The penalised cross-entropy of a linear model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.objectives.blockwise import Blockwise, core_columns
from ogive.objectives.data import Data
from ogive.objectives.dataset import Sample
from ogive.optimize import Cholesky, Metric, Objective, Point

MOST_HESSIAN_SIZE = 5000  # coefficients; the matrix then takes 200 MB
_SINGLE_PRECISION_PIVOT = 1e-3


@dataclass(frozen=True)
class Penalty:
    """sum(lasso * |w|) + sum(ridge * w ** 2) / 2, with one strength or one for each column."""

    ridge: float | Floats = 0.0
    lasso: float | Floats = 0.0

    @classmethod
    def of(cls, C: float, l1_ratio: float = 0.0, scales: float | Floats = 1.0) -> "Penalty":
        """scikit-learn's penalty, as it would fall on the columns divided by `scales`."""
        return cls((1 - l1_ratio) / C * scales**2, l1_ratio / C * scales)

    @property
    def has_lasso(self) -> bool:
        """Whether it sets coefficients to exactly zero."""
        return bool(np.count_nonzero(self.lasso))

    def select(self, columns: Ints) -> "Penalty":
        """The penalty on some columns of X."""
        return Penalty(*(s[columns] if np.ndim(s) else s for s in (self.ridge, self.lasso)))  # type: ignore[index]


class LogisticObjective(Objective):
    """Its variables are the design's coefficients, class after class.

    Adding one vector to every class's coefficients changes no probability. Steps leave their
    sum at zero, which is also where a ridge penalty is least.
    """

    def __init__(self, data: Data, penalty: Penalty, fit_intercept: bool = True) -> None:
        self.data, self.penalty, self.fit_intercept = data, penalty, fit_intercept
        self.family = data.logit
        self.shape, self.design = data.shape, data.pilot.design
        self.size = data.shape[0] * data.shape[1]
        self.ridge, self.lasso = np.zeros((2, data.shape[1]))
        self.ridge[1:] = penalty.ridge
        # Without a penalty the value falls to zero if, and only if, the classes are separated.
        self.floor = 1e-300 if self.ridge.any() or penalty.has_lasso else 0.1 * data.lightest()
        #: Fewer rows that stand for all, where there are many.
        self.sample: Sample | None = None
        #: A preconditioner that is already paid for, to hand out first.
        self.inherited: Metric | None = None
        self._draws_per_coefficient = 8
        self._latest: Point | None = None

    def start(self) -> Floats:
        """The best model without slopes."""
        coef = np.zeros(self.shape)
        if self.fit_intercept:
            coef[:, 0] = self.family.intercepts(self.data.class_totals)
            if (pilot := self.data.pilot).offset is not None:
                coef[:, 0] -= np.average(pilot.offset, weights=pilot.weights)
        return coef.ravel()

    def evaluate(self, x: Floats) -> Point:
        coef = x.reshape(self.shape)
        loss, gradient = self.data.loss_and_gradient(coef)
        pull = coef * self.ridge
        value = loss + 0.5 * float(np.vdot(pull, coef))
        pull += gradient
        if not self.fit_intercept:
            pull[:, 0] = 0.0
        self._latest = Point(x, value, pull.ravel())
        return self._latest

    def hessian(self, x: Floats) -> Floats | None:
        if self.size > MOST_HESSIAN_SIZE:
            return None
        return self._pinned(self.penalised(self.data.hessian(x.reshape(self.shape))))

    def penalised(self, hessian: Floats) -> Floats:
        """Turn the loss's Hessian into the objective's, in place."""
        width, diagonal = self.shape[1], hessian.reshape(-1)[:: self.size + 1].reshape(self.shape)
        diagonal += self.ridge
        if not self.fit_intercept:
            hessian[::width] = hessian[:, ::width] = 0.0
        return hessian

    def _pinned(self, hessian: Floats) -> Floats:
        """Add curvature along the sum over classes, where the loss has none."""
        classes, width = self.shape
        if self.family.is_redundant:
            least = hessian.diagonal().reshape(self.shape).min(axis=0)
            columns = np.arange(width)
            hessian.reshape(classes, width, classes, width)[:, columns, :, columns] += (
                least[:, None, None] / classes
            )
        return hessian

    def coefficients_and_slopes(self, point: Point) -> tuple[Floats, Floats]:
        """A point's coefficients, and the slopes of the loss alone."""
        coef = point.x.reshape(self.shape)
        return coef, point.gradient.reshape(self.shape) - self.ridge * coef

    def scaling(self) -> Metric:
        """Standardised columns, for the objective divided by the total weight."""
        # The loss's curvature is at most a quarter of the weight; the penalty's counts in full.
        return Blockwise(self.data, None, 4 * self.ridge, self.fit_intercept)

    @cached_property
    def pass_cost(self) -> float:
        """What one evaluation costs, in entries read from memory."""
        design, outputs = self.design, self.shape[0]
        return self.data.n_rows * (design.row_cost + 20) * (outputs + 3) / 4 + 1e5

    def hessian_cost(self, draws: float | None = None) -> float:
        """What a factorised Hessian costs, in the same units; infinite if it is too large."""
        if self.size > MOST_HESSIAN_SIZE:
            return np.inf
        return 0.0 if self.data.hessian_is_free else self.factorisation_cost(draws)

    def factorisation_cost(self, draws: float | None = None) -> float:
        """The same for rows in memory, at any size."""
        design, classes = self.design, self.data.n_classes
        pairs = classes * (classes - 1) / 2
        terms = pairs * self.data.n_rows
        products = min(terms, draws or terms) * design.gram_cost
        return products + 4 * terms + 1e5 * pairs + 10 * self.size**2 + self.size**3 / 100

    @cached_property
    def uses_hessian(self) -> bool:
        """Whether a Hessian, at least from a sample, is worth its cost."""
        return self.hessian_cost(8 * self.size) < 100 * self.pass_cost

    @property
    def draws(self) -> int:
        """How many rows the next sampled Hessian has: at least those that cost a quarter pass."""
        affordable = self.pass_cost / 4 / self.design.gram_cost
        return int(max(self._draws_per_coefficient * self.size, affordable))

    def next_draws(self) -> int:
        """`draws`, which then grows, since a second Hessian shows that the first was too rough."""
        draws = self.draws
        self._draws_per_coefficient = min(2 * self._draws_per_coefficient, 64)
        return draws

    @property
    def preconditioner_cost(self) -> float:  # type: ignore[override]
        if self.uses_hessian:
            return 1 + self.hessian_cost(self.draws) / self.pass_cost
        core = len(core_columns(self.design, self.shape[0]))
        return 4 + self.shape[0] * core**3 / 3 / self.pass_cost

    def preconditioner(self, x: Floats) -> Metric:
        if self.inherited:
            metric, self.inherited = self.inherited, None
            return metric
        coef = x.reshape(self.shape)
        if not self.uses_hessian:
            return Blockwise(self.data, coef, self.ridge, self.fit_intercept, True)
        draws = self.next_draws()
        # Single precision halves the work on wide matrices, unless columns are nearly dependent.
        for rough in (True, False) if self.design.row_cost > 200 else (False,):
            hessian = self.penalised(self.data.hessian(coef, draws, rough))
            if rough and not np.isfinite(hessian).all():
                continue
            factor = Cholesky(self._pinned(hessian))
            if factor.least_pivot > _SINGLE_PRECISION_PIVOT:
                break
        # Near separation a few rows take all the draws. The sample then lacks the curvature of the
        # others, and promises a fall that would take the value below zero.
        at = self._latest
        if at is not None and at.x is x and at.gradient @ factor(at.gradient) > 4 * at.value:
            return Cholesky(self._pinned(self.penalised(self.data.hessian(coef))))
        return factor

    def final_preconditioner(self, x: Floats) -> Metric:
        """A more exact preconditioner, for the larger problem that this one is a sample of."""
        self._draws_per_coefficient = max(64, self.data.n_rows // self.size)
        return self.preconditioner(x)
