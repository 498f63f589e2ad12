"""The best measure of a linear model's curvature that is worth its cost."""

import math
from functools import cached_property
from typing import Final

import numpy as np

from ogive._util.arrays import Floats
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.numerics.optimize.objective import Metric, Point
from ogive.solve.objectives.costs import Costs
from ogive.solve.objectives.data import Data
from ogive.solve.objectives.structured_hessians import ByClass, Spectrum, directions, sample_size

_SINGLE_PRECISION_PIVOT: Final = 1e-3
_CHEAP: Final = 8  # iterations
_MOST_CORE: Final = 2000
_LEAST_DEVICE_SIZE: Final = 500  # coefficients, below which the host factorises sooner
_DIAGONAL_GAIN: Final = 0.25  # of a mere diagonal's renewal, beside a core's
_DAMPING: Final = 1e-10  # of the objective, for a typical size squared
# The lesser preconditioners' work, in the units of `Costs` and estimated in the same way.
_LESSER_ITERATIONS: Final = 4  # for their pass over the rows, and the steps that the solver forgets
_LESSER_CALL: Final = 2e6
_SPECTRUM_PER_ENTRY: Final = 5  # of the sample
_SPECTRUM_DIRECTIONS_PER_READ: Final = 5
_CORE_PER_ENTRY: Final = 10
_CORE_INVERSE_SPEED: Final = 50  # counting its size ** 3
_DRAWS: Final = 12, 48  # for each coefficient: at first, and at most


class Preconditioners:
    """One for each time that a solver asks: a diagonal, some correlations, or a sampled Hessian.

    The first is the best that is cheap, since it may be enough. A solver asks again when it is
    slow, and gets a dearer one.
    """

    def __init__(self, data: Data, costs: Costs, ridge: Floats, fit_intercept: bool) -> None:
        self.data, self.costs, self.ridge, self.fit_intercept = data, costs, ridge, fit_intercept
        self.size = math.prod(data.shape)
        #: One that is already paid for, to hand out first.
        self.inherited: Metric | None = None
        self._draws_per_coefficient, self._iteration = _DRAWS[0], costs.iteration
        self._made = 0
        self._is_plain = False  # whether the last was a diagonal for want of anything cheap
        self._basis: Floats | None = None
        self._has_core = True

    @property
    def draws(self) -> int:
        """How many rows the next sampled Hessian has: at least those that cost a quarter pass."""
        affordable = self.costs.one_pass / 4 / self.costs.one_draw
        return int(max(self._draws_per_coefficient * self.size, affordable))

    def next_draws(self) -> int:
        """`draws`, which then grows, since a second Hessian shows that the first was too rough."""
        draws = self.draws
        self._draws_per_coefficient = min(2 * self._draws_per_coefficient, _DRAWS[1])
        return draws

    @property
    def cost(self) -> float:
        """What the next one costs, in iterations. The step up from a diagonal counts half."""
        cost = self._hessian_cost if self._wants_hessian else self._lesser_cost
        return cost / 2 if self._is_plain else cost

    @property
    def _hessian_cost(self) -> float:
        return 1 + self.costs.hessian(self.draws) / self._iteration

    @property
    def _lesser_cost(self) -> float:
        """A new one also forgets the solver's recent steps, and gains less each time."""
        classes, width = self.data.shape
        if self._is_dense:
            rows = min(sample_size(classes), self.data.n_rows)
            rank = directions(self.data.subsample.n_rows, classes, width - 1)
            per_entry = _SPECTRUM_PER_ENTRY + rank / _SPECTRUM_DIRECTIONS_PER_READ
            work = rows * width * per_entry + width * rank**2 + 2 * rank**3
        else:
            work = classes * (_CORE_PER_ENTRY * self._core**2 + self._core**3 / _CORE_INVERSE_SPEED)
        gain = 1 if self._is_dense or self._has_core else _DIAGONAL_GAIN
        iterations = _LESSER_ITERATIONS + (_LESSER_CALL + work) / self._iteration
        return iterations * max(self._made, 1) / gain

    @property
    def _wants_hessian(self) -> bool:
        if not self.costs.hessian_pays:
            return False
        if self._made or self._is_plain:
            return self._hessian_cost <= 2 * self._lesser_cost
        return self._hessian_cost <= _CHEAP

    @cached_property
    def _is_dense(self) -> bool:
        return 2 * len(self.data.subsample.design.filled_columns) > self.data.shape[1]

    @property
    def _core(self) -> int:
        affordable = int((120 * self._iteration / self.data.shape[0]) ** (1 / 3))
        return min(affordable, _MOST_CORE, self.data.shape[1] - 1) * self._has_core

    def at(self, point: Point) -> Metric:
        """The next one."""
        coef, wants_hessian = point.x.reshape(self.data.shape), self._wants_hessian
        is_first = not (self._made or self._is_plain or self.inherited)
        self._is_plain = is_first and not wants_hessian and self._lesser_cost > _CHEAP
        if self._is_plain:
            return ByClass(self.data, coef, self.ridge, self.fit_intercept)
        self._made += 1
        if self.inherited:
            metric, self.inherited = self.inherited, None
            return metric
        if wants_hessian:
            return self._by_hessian(point, coef.astype(np.float64))
        if self._is_dense:
            spectrum = Spectrum(
                self.data.subsample, coef, self.ridge, self.fit_intercept, self._basis
            )
            self._basis = spectrum.basis
            return spectrum
        by_class = ByClass(self.data, coef, self.ridge, self.fit_intercept, self._core)
        self._has_core = by_class.core is not None
        return by_class

    def _by_hessian(self, point: Point, coef: Floats) -> Metric:
        draws, damping = self.next_draws(), np.zeros_like(self.ridge)
        if self.data.nominal.is_redundant and self.ridge[1:].min(initial=1.0) < _DAMPING:
            # A class that is separated has next to no curvature. A step out of sight would cost it
            # nothing, and cost the other classes their digits.
            damping = _DAMPING * point.value * self.data.subsample.design.typical_sizes**2
        factor = self._sampled_inverse(coef, draws, damping)
        # Near separation a few rows take all the draws. The sample then lacks the curvature of the
        # others, and promises a fall that would take the value below zero.
        if point.gradient @ factor(point.gradient) > 4 * point.value:
            return self._inverse(self.completed(self.data.hessian(coef), damping))
        return factor

    def _sampled_inverse(self, coef: Floats, draws: int, damping: Floats) -> Metric:
        # Single precision halves the work on wide matrices, unless columns are nearly dependent.
        if self.data.subsample.design.row_cost > 200 and not self.data.subsample.on_device:
            hessian = self.data.hessian(coef, draws, rough=True)
            if np.isfinite(hessian).all():
                factor = Cholesky(self.completed(hessian, damping))
                if factor.least_pivot > _SINGLE_PRECISION_PIVOT:
                    return factor
        return self._inverse(self.completed(self.data.hessian(coef, draws), damping))

    def _inverse(self, hessian: Floats) -> Metric:
        """Solves with a Hessian: on the data's device, if it is large and plainly invertible."""
        device = self.data.subsample.on_device
        inverse = device.inverse(hessian) if device and self.size > _LEAST_DEVICE_SIZE else None
        return inverse or Cholesky(hessian)

    def bequest(self, point: Point, whole: Costs) -> Metric:
        """A more exact one, for the larger problem that these data are a sample of."""
        self._draws_per_coefficient = max(_DRAWS[1], self.data.n_rows // self.size)
        self._iteration = whole.iteration
        return self.at(point)

    def completed(self, hessian: Floats, damping: float | Floats = 0.0) -> Floats:
        """The loss's Hessian with the ridge, in place.

        It also gains curvature along the sum over classes, where the loss has none.
        """
        classes, width = self.data.shape
        diagonal = hessian.reshape(-1)[:: self.size + 1].reshape(classes, width)
        diagonal += self.ridge + damping
        if not self.fit_intercept:
            hessian[::width] = hessian[:, ::width] = 0.0
        if self.data.nominal.is_redundant:
            columns, share = np.arange(width), diagonal.min(axis=0)[:, None, None] / classes
            hessian.reshape(classes, width, classes, width)[:, columns, :, columns] += share
        return hessian
