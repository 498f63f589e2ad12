"""Dual coordinate ascent, for a logit under a ridge on a sparse matrix such as that of a text.

Each row has dual variables p, which are probabilities of its classes. With y its outcome and c its
weight, they imply the slopes ``-X'c(p - y) / ridge``. The method visits the rows in random order,
and maximises the dual objective in each one's p (Shalev-Shwartz and Zhang, 2013). It is quick where
rows are nearly orthogonal, and three things help with real ones:

- *Damping.* Common columns make rows alike. Their coefficients get a proximal term, which is a
  further ridge centred on their values after the last sweep. It vanishes at the minimum. The same
  kind of term lets the dual have an unpenalised intercept.
- *Importance sampling.* Rows that are hard to classify are visited more often.
- *Over-relaxation.* Steps go somewhat past the row's own maximum.

An *epoch* is as many visits as there are rows, and costs about as much as one gradient.
"""

import math
from typing import Final, NamedTuple

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats
from ogive.numerics.kernels import dual_ascent as kernels
from ogive.numerics.kernels.intrinsics import LANES
from ogive.numerics.matrices.design import stored
from ogive.numerics.matrices.sparse import Sparse
from ogive.numerics.optimize.objective import DEFAULT_TOL, Minimum
from ogive.solve.certificate.dual_objective import dual_objective, entropy, loss_derivatives
from ogive.solve.objectives.logistic import LogisticObjective

# A proximal term's strength, as a share of the loss's curvature by its coefficient. A slope gets
# none that would be under the last number times its ridge.
_SLOPE_DAMPING: Final = 0.3
_INTERCEPT_DAMPING: Final = 0.03
_LEAST_DAMPING: Final = 0.25
_FIRST_WORKING_WEIGHT: Final = 0.1  # a guess at p (1 - p), before there is a fit
_OVER_RELAXATION: Final = 1.3  # any factor below 2 still raises the dual objective

_STAGE_EPOCHS: Final = 4  # between two looks at the progress
_MOST_STAGES: Final = 16
_STAGE_GAIN: Final = 10  # a stage is slow unless it divides the gap by this
# A slow stage needs more damping if the rows' part of the gap is so many times the damping's part.
# Otherwise it has stalled.
_ROWS_DOMINATE: Final = 10
_MOST_STALLS: Final = 3
_DAMPING_RISE: Final = 4.0
_DAMPING_FALL: Final = 0.5
# The estimated gap is believed only if the proved one is within this factor of the tolerance.
_MOST_PROVED_RATIO: Final = 100

# With more rows than columns, L-BFGS is quicker unless the rows are few, and fit in the cache.
_MOST_ROWS_PER_COLUMN: Final = 10
_MOST_CACHED_ENTRIES: Final = 4_000_000


class Gap(NamedTuple):
    """An estimate of the duality gap, relative to the objective, in two parts."""

    of_rows: float
    of_damping: float


def suits_dual_ascent(objective: LogisticObjective) -> bool:
    """Whether the method applies to an objective in memory, and is likely to be the quickest."""
    design = objective.design
    if not (isinstance(design, Sparse) and objective.family.link.is_canonical):
        return False
    if not (objective.ridge[1:].all() and objective.data.class_totals.all()):
        return False
    entries = design.matrix.nnz
    most_rows = design.width * (_MOST_ROWS_PER_COLUMN if entries <= _MOST_CACHED_ENTRIES else 1)
    # With fewer entries than columns, it pays to drop the empty ones first. The columns of a table
    # are collinear, and damped coefficients creep along such a dependency.
    return design.n_rows <= most_rows and entries >= design.width and not design.is_tabular()


@np.errstate(all="ignore")  # bad values end in None, and are then named by another solver
def dual_ascent(objective: LogisticObjective, start: Floats) -> Minimum | None:
    """Minimise to the default tolerance, or until progress is slow. None if `start` is no worse.

    The objective is evaluated only at the end, so the whole run counts as one iteration.
    """
    coef = start.reshape(objective.shape)
    ascent = DualAscent(objective, coef)
    has_converged = _ascend(ascent)
    point = objective.evaluate(ascent.coefficients().ravel())
    data = objective.data.in_memory
    start_value = data.family.loss(data.linear_predictors(coef), data.labels, data.weights)
    start_value += float((coef**2 @ objective.ridge).sum()) / 2
    if not point.value < start_value:
        return None
    progress.report("iteration 1: objective %.10g", point.value)
    gap = max(point.value - dual_objective(objective, ascent.wrong_probabilities()), 0.0)
    is_believed = gap <= objective.slack(point, _MOST_PROVED_RATIO * DEFAULT_TOL)
    return Minimum(point, has_converged and is_believed, [start_value, point.value], gap)


def _ascend(ascent: "DualAscent") -> bool:
    """Run stages, with new damping after each slow one. Return whether the tolerance was met."""
    last_gap: float = _STAGE_GAIN
    stalls = 0
    for stage in range(_MOST_STAGES):
        of_rows, of_damping = ascent.advance()
        gap = of_rows + of_damping
        if gap <= DEFAULT_TOL or not math.isfinite(gap):
            return gap <= DEFAULT_TOL
        if gap > last_gap / _STAGE_GAIN:
            if of_rows > _ROWS_DOMINATE * of_damping:
                # The first damping was only a guess, and may need no more than to be renewed.
                ascent.renew_damping(_DAMPING_RISE if stage else 1.0)
            elif (stalls := stalls + 1) <= _MOST_STALLS:
                ascent.renew_damping(_DAMPING_FALL)
            else:
                break
        last_gap = gap
    return False


class DualAscent:
    """The state of the method, started from the coefficients `start`.

    The kernels work on a float32 copy of X's values, in which each column is divided by the root
    of its ridge and damping together. Their own coefficients therefore have a unit ridge.
    """

    def __init__(self, objective: LogisticObjective, start: Floats) -> None:
        data = objective.data.in_memory
        assert isinstance(data.design, Sparse)
        self._objective = objective
        self._data = data
        self._design = data.design
        self._targets = data.targets._replace(weights=stored(data.row_weights))
        self._is_binary = len(start) == 1
        self._stages = 0
        # Every slope is damped by this multiple of its ridge, less 1, besides its own damping.
        self._ridge_factor = 1.0
        is_warm = bool(start[:, 1:].any())
        self._dual = self._first_dual(start if is_warm else None)
        self._value = self._rough_value() if is_warm else 0.0
        self._set_damping(1 / objective.ridge[1:], is_warm)
        self._set_coefficients(start, is_warm)

    def advance(self) -> Gap:
        """Run one stage, or only until the default tolerance is met."""
        self._stages += 1
        enough = DEFAULT_TOL * self._value
        visits = _STAGE_EPOCHS * self._data.n_rows
        gap = kernels.ascend(
            self._rows, self._targets, self._primal, self._dual, self._stages, enough, visits
        )
        if sum(gap) > enough:
            self._value = self._rough_value()
        return Gap(*np.divide(gap, self._value))

    def renew_damping(self, growth: float) -> None:
        """Choose the damping afresh, and multiply the part that all slopes have by `growth`.

        That part serves where rows repeat, or are too many for a weak ridge to separate them.
        """
        coef = self.coefficients()
        self._ridge_factor = max(growth * self._ridge_factor, 1.0)
        self._set_damping(self._scales[1:] ** 2, is_warm=True)
        self._set_coefficients(coef, is_warm=True)

    def coefficients(self) -> Floats:
        """The present coefficients, in the objective's shape."""
        by_column = self._primal.coef.reshape(len(self._scales), -1)[:, : self._data.shape[0]]
        return np.multiply(by_column.T, self._scales, order="C")

    def wrong_probabilities(self) -> Floats:
        """The dual variables as `dual_objective` takes them."""
        if self._is_binary:
            return self._dual.probabilities
        wrong = self._dual.probabilities.copy()
        wrong[np.arange(len(wrong)), self._data.labels] = 0.0
        return wrong

    def _first_dual(self, coef: Floats | None) -> kernels.Dual:
        """The fitted probabilities at `coef`, or for None the outcomes, which imply zero slopes."""
        data = self._data
        p: Floats
        if coef is None:
            p = np.zeros(data.n_rows) if self._is_binary else np.eye(data.n_classes)[data.labels]
        else:
            p = data.probabilities(coef)
            p = p[np.arange(data.n_rows), 1 - data.labels] if self._is_binary else p
        p = np.ascontiguousarray(p.clip(kernels.LEAST_PROBABILITY, kernels.MOST_PROBABILITY))
        logits = np.log(p / (1 - p) if self._is_binary else p)
        has_weight = self._targets.weights > 0
        # Rows that are seldom visited take turns, and those without weight are never due.
        credits = np.where(has_weight, (np.arange(data.n_rows) & 3) / 4, -np.inf)
        return kernels.Dual(p, logits, np.empty(data.n_rows), 1.0 * has_weight, credits)

    def _rough_value(self) -> float:
        """Half the dual point's entropy. The minimum lies between that and the whole of it."""
        return entropy(self._data, self.wrong_probabilities()) / 2

    def _set_damping(self, variances: Floats, is_warm: bool) -> None:
        """Choose the damping, and scale X to match. `variances` are 1 / (ridge + last damping)."""
        data = self._data
        ridge = self._objective.ridge
        p = self._dual.probabilities
        if is_warm:
            working_weights = p * (1 - p) if self._is_binary else np.vecdot(p, 1 - p) / 2
        else:
            working_weights = np.full(data.n_rows, _FIRST_WORKING_WEIGHT)
        data.known_sums, curvatures = self._design.curvatures(
            self._targets.weights, variances, working_weights
        )
        per_class = 2 / data.n_classes  # a row's curvature is mostly in two of its classes
        damping = _SLOPE_DAMPING * per_class * curvatures + (self._ridge_factor - 1) * ridge
        damping[0] = _INTERCEPT_DAMPING * per_class * curvatures[0] * self._objective.fit_intercept
        self._damped = np.flatnonzero(damping > _LEAST_DAMPING * ridge)
        strengths = ridge.copy()
        strengths[self._damped] += damping[self._damped]
        self._shares = damping[self._damped] / strengths[self._damped]
        self._scales = 1 / np.sqrt(strengths)
        if not self._objective.fit_intercept:
            self._scales[0] = 0.0
        self._rows, lengths = self._design.scaled(self._scales[1:])
        self._dual.lengths[:] = data.weighted(lengths + self._scales[0] ** 2) / _OVER_RELAXATION

    def _set_coefficients(self, centre: Floats, is_warm: bool) -> None:
        """Centre the proximal terms on `centre`, and set the coefficients that the dual implies."""
        data = self._data
        classes, width = data.shape
        if self._is_binary:
            coef = np.zeros((width, 1))
        else:  # in float32, twice as many classes fit in a cache line
            coef = np.zeros((width, -(-classes // LANES) * LANES), np.float32)
        if is_warm:
            derivatives = data.weighted(loss_derivatives(data, self.wrong_probabilities()))
            coef[:, :classes] = -(data.design.sums(derivatives) * self._scales).T
        damped = self._damped
        anchors = np.zeros((len(damped), coef.shape[1]))
        anchors[:, :classes] = (centre[:, damped] / self._scales[damped]).T
        coef[damped] += self._shares[:, None] * anchors
        self._primal = kernels.Primal(
            coef[:, 0] if self._is_binary else coef, self._scales[0], damped, self._shares, anchors
        )
