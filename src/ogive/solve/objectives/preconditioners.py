"""Choosing a preconditioner: the best approximation to the Hessian that is worth its cost.

A preconditioner is a function that multiplies a gradient by an approximate inverse Hessian. From
the cheapest to the dearest, the choices are:

- the Hessian's diagonal;
- a *structured* Hessian, from structured_hessians.py: for dense columns a low-rank one, and for
  sparse ones a diagonal with a dense *core* for the most important columns;
- a full Hessian, estimated from sampled rows, or *draws*.

Costs are counted in the solver's iterations. The coefficients have the shape (`classes`, `width`):
a row for each linear predictor, so one for two classes, and a column for the intercept and each
column of X.
"""

import math
from functools import cached_property
from typing import Final

import numpy as np

from ogive._util.arrays import Floats
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.numerics.optimize.objective import Point, Preconditioner
from ogive.solve.objectives.costs import Costs
from ogive.solve.objectives.data import Data
from ogive.solve.objectives.structured_hessians import (
    DiagonalPreconditioner,
    SpectralPreconditioner,
    directions,
    sample_size,
)

_CHEAP_ITERATIONS: Final = 8  # the most that the first preconditioner may cost
# A sampled Hessian's draws for each coefficient: at first, and at most.
_FIRST_DRAWS: Final = 12
_MOST_DRAWS: Final = 48
_MOST_CORE_SIZE: Final = 2000  # columns
_CORE_BUDGET: Final = 120  # the cores' summed size ** 3, for each unit of an iteration's cost
_DIAGONAL_GAIN: Final = 0.25  # the benefit of renewing a mere diagonal, beside that of a core
_DAMPING: Final = 1e-10  # added curvature: this share of the objective, times typical size squared
_LEAST_DEVICE_SIZE: Final = 500  # coefficients, below which the host factorises sooner than a GPU

# A float32 Hessian is tried if a row costs more than this to read, and used if its least Cholesky
# pivot is over the second number.
_SINGLE_PRECISION_ROW_COST: Final = 200
_SINGLE_PRECISION_PIVOT: Final = 1e-3

# The structured Hessians' work, in the units of `Costs` and estimated in the same way.
_STRUCTURED_ITERATIONS: Final = 4  # for their pass, and the history that L-BFGS must discard
_STRUCTURED_CALL: Final = 2e6  # the fixed overhead of making one
_SPECTRUM_PER_ENTRY: Final = 5  # a low-rank Hessian's work for each entry of its sampled rows
_SPECTRUM_DIRECTIONS_PER_READ: Final = 5  # the eigenvectors that add one unit to that
_CORE_PER_ENTRY: Final = 10  # for each entry of the core's matrix
_CORE_INVERSE_SPEED: Final = 50  # inverting a core costs its size ** 3 over this


class Preconditioners:
    """Makes a new preconditioner for a linear model each time that its solver asks.

    The first is the best one that is cheap, since it may be enough. A solver asks again when it is
    converging slowly, and gets a dearer one. `ridge` has the penalty's strength on each column of
    the coefficients.
    """

    def __init__(self, data: Data, costs: Costs, ridge: Floats, fit_intercept: bool) -> None:
        self.data = data
        self.costs = costs
        self.ridge = ridge
        self.fit_intercept = fit_intercept
        self.size = math.prod(data.shape)
        #: A preconditioner left by the warm start, to hand out first.
        self.inherited: Preconditioner | None = None
        #: The last one that was handed out.
        self.latest: Preconditioner | None = None
        self._draws_per_coefficient = _FIRST_DRAWS
        self._iteration_cost = costs.iteration
        self._n_made = 0
        self._was_diagonal = False  # for want of anything better that was cheap
        self._basis: Floats | None = None  # the last low-rank Hessian's eigenvectors
        self._has_core = True  # until the columns prove too weakly correlated for one

    @property
    def draws(self) -> int:
        """How many rows the next sampled Hessian has: at least those that cost a quarter pass."""
        affordable = self.costs.one_pass / 4 / self.costs.one_draw
        return int(max(self._draws_per_coefficient * self.size, affordable))

    def next_draws(self) -> int:
        """Return `draws`, and raise it: a call for another Hessian shows that this was crude."""
        draws = self.draws
        self._draws_per_coefficient = min(2 * self._draws_per_coefficient, _MOST_DRAWS)
        return draws

    @property
    def cost(self) -> float:
        """The next preconditioner's cost in iterations; halved if it replaces a diagonal."""
        cost = self._hessian_cost if self._wants_hessian else self._structured_cost
        return cost / 2 if self._was_diagonal else cost

    @property
    def _hessian_cost(self) -> float:
        """A sampled Hessian's cost, in iterations."""
        return 1 + self.costs.hessian(self.draws) / self._iteration_cost

    @property
    def _structured_cost(self) -> float:
        """A structured Hessian's cost in iterations, raised as each new one helps less."""
        classes, width = self.data.shape
        if self._is_dense:
            rows = min(sample_size(classes), self.data.n_rows)
            rank = directions(self.data.subsample.n_rows, classes, width - 1)
            per_entry = _SPECTRUM_PER_ENTRY + rank / _SPECTRUM_DIRECTIONS_PER_READ
            work = rows * width * per_entry + width * rank**2 + 2 * rank**3
        else:
            work = classes * (
                _CORE_PER_ENTRY * self._core_size**2 + self._core_size**3 / _CORE_INVERSE_SPEED
            )
        gain = 1 if self._is_dense or self._has_core else _DIAGONAL_GAIN
        iterations = _STRUCTURED_ITERATIONS + (_STRUCTURED_CALL + work) / self._iteration_cost
        return iterations * max(self._n_made, 1) / gain

    @property
    def _wants_hessian(self) -> bool:
        """Whether the next preconditioner should be a full, sampled Hessian."""
        if not self.costs.hessian_pays:
            return False
        if self._n_made or self._was_diagonal:
            return self._hessian_cost <= 2 * self._structured_cost
        return self._hessian_cost <= _CHEAP_ITERATIONS

    @cached_property
    def _is_dense(self) -> bool:
        """Whether most columns are dense."""
        return 2 * len(self.data.subsample.design.mostly_nonzero_columns) > self.data.shape[1]

    @property
    def _core_size(self) -> int:
        """How many columns a dense core can afford."""
        if not self._has_core:
            return 0
        affordable = int((_CORE_BUDGET * self._iteration_cost / self.data.shape[0]) ** (1 / 3))
        return min(affordable, _MOST_CORE_SIZE, self.data.shape[1] - 1)

    def at(self, point: Point) -> Preconditioner:
        """Make the next preconditioner, for the Hessian at `point`."""
        self.latest = self._next(point)
        return self.latest

    def _next(self, point: Point) -> Preconditioner:
        coef = point.x.reshape(self.data.shape)
        wants_hessian = self._wants_hessian
        is_first = not (self._n_made or self._was_diagonal or self.inherited)
        self._was_diagonal = (
            is_first and not wants_hessian and self._structured_cost > _CHEAP_ITERATIONS
        )
        if self._was_diagonal:
            return DiagonalPreconditioner(self.data, coef, self.ridge, self.fit_intercept)
        self._n_made += 1
        if self.inherited:
            preconditioner = self.inherited
            self.inherited = None
            return preconditioner
        if wants_hessian:
            return self._full_hessian_inverse(point, coef.astype(np.float64))
        if self._is_dense:
            spectrum = SpectralPreconditioner(
                self.data.subsample, coef, self.ridge, self.fit_intercept, self._basis
            )
            self._basis = spectrum.basis
            return spectrum
        with_core = DiagonalPreconditioner(
            self.data, coef, self.ridge, self.fit_intercept, self._core_size
        )
        self._has_core = with_core.core is not None
        return with_core

    def _full_hessian_inverse(self, point: Point, coef: Floats) -> Preconditioner:
        """The inverse of a sampled Hessian, or of the exact one if the sample misleads."""
        draws = self.next_draws()
        damping = np.zeros_like(self.ridge)
        is_softmax = self.data.nominal.is_redundant
        if is_softmax and self.ridge[1:].min(initial=1.0) < _DAMPING:
            # A separated class has almost no curvature. A huge step would not raise its loss, but
            # would cost the other classes their precision.
            damping = _DAMPING * point.value * self.data.subsample.design.typical_sizes**2
        factor = self._sampled_inverse(coef, draws, damping)
        # Near separation a few rows take all the draws. The sample then lacks the curvature of the
        # others, and promises a fall that would take the value below zero.
        if point.gradient @ factor(point.gradient) > 4 * point.value:
            return self._inverse(self.regularised(self.data.hessian(coef), damping))
        return factor

    def _sampled_inverse(self, coef: Floats, draws: int, damping: Floats) -> Preconditioner:
        """The inverse of a Hessian from `draws` rows, in float32 where that is safe."""
        # Single precision halves the work on wide matrices, unless columns are nearly dependent.
        if (
            self.data.subsample.design.row_cost > _SINGLE_PRECISION_ROW_COST
            and not self.data.subsample.on_device
        ):
            hessian = self.data.hessian(coef, draws, single_precision=True)
            if np.isfinite(hessian).all():
                factor = Cholesky(self.regularised(hessian, damping))
                if factor.least_pivot > _SINGLE_PRECISION_PIVOT:
                    return factor
        return self._inverse(self.regularised(self.data.hessian(coef, draws), damping))

    def _inverse(self, hessian: Floats) -> Preconditioner:
        """A function that solves with `hessian`: on the GPU, if it is large and invertible."""
        device = self.data.subsample.on_device
        inverse = device.inverse(hessian) if device and self.size > _LEAST_DEVICE_SIZE else None
        return inverse or Cholesky(hessian)

    def for_warm_start(self, point: Point, full_costs: Costs) -> Preconditioner:
        """A preconditioner for the full problem, of which these data are a subsample.

        `full_costs` are that problem's. Its iterations are dearer, so more accuracy pays.
        """
        self._draws_per_coefficient = max(_MOST_DRAWS, self.data.n_rows // self.size)
        self._iteration_cost = full_costs.iteration
        return self.at(point)

    def regularised(self, hessian: Floats, damping: float | Floats = 0.0) -> Floats:
        """Add the ridge and `damping` to the diagonal of the loss's Hessian, in place.

        Intercepts that are not fitted get rows and columns of zeros. A softmax's loss is flat along
        a shift of all classes, so that direction is given some curvature too.
        """
        classes, width = self.data.shape
        diagonal = hessian.reshape(-1)[:: self.size + 1].reshape(classes, width)
        diagonal += self.ridge + damping
        if not self.fit_intercept:
            hessian[::width] = hessian[:, ::width] = 0.0
        if self.data.nominal.is_redundant:  # a softmax
            columns = np.arange(width)
            curvature = diagonal.min(axis=0)[:, None, None] / classes
            hessian.reshape(classes, width, classes, width)[:, columns, :, columns] += curvature
        return hessian
