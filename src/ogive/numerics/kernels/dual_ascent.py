"""The kernels of dual coordinate ascent, for a logit with a unit ridge on a sparse matrix.

solve/dual_ascent.py describes the method. Each row has dual variables, which are probabilities of
its classes. A *visit* to a row moves them until they agree with its linear predictors, and moves
the coefficients to match. A *sweep* visits some of the rows, in random order.
"""

import math
from typing import Any, Final, NamedTuple

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive.numerics.kernels.intrinsics import gather_rows, prefetch, scatter_row
from ogive.numerics.kernels.jit import generic, kernel, scalar
from ogive.numerics.kernels.losses import exp
from ogive.numerics.kernels.passes import Targets
from ogive.numerics.kernels.sampling import shuffle
from ogive.numerics.kernels.sparse import Compressed, row_product

#: A dual probability stays this far from 0, and for two classes from 1, so that it has a logit.
LEAST_PROBABILITY: Final = 1e-140
MOST_PROBABILITY: Final = 1 - 1e-15

_SMALL_STEP: Final = 0.5  # in a log-odds, within which one Newton step is accurate enough
_MOST_SOFTMAX_ERROR: Final = 0.2  # in a linear predictor, that a visit may leave
_MOST_NEWTON_STEPS: Final = 40

# A row is in at least this share of the sweeps, and in all at so many times the typical leverage.
_LEAST_FREQUENCY: Final = 0.25
_LEVERAGE_FOR_EVERY_SWEEP: Final = 1.3

_ROWS_AHEAD: Final = 3  # how many visits early a row's entries are prefetched
_MOST_PREFETCHED_ENTRIES: Final = 96  # the processor itself foresees the rest of a longer row
_ENTRIES_PER_LINE: Final = 16  # 32-bit values in a cache line


class Primal(NamedTuple):
    """The coefficients, and the proximal terms that damp some of them.

    Attributes
    ----------
    coef
        The intercept and then the slopes: a vector for two classes, else a column for each class.
    constant
        The value in the intercept's column, which is 0 if there is no intercept.
    damped, shares
        The rows of `coef` that have a proximal term, and its share of their unit ridge.
    anchors
        The centres of the proximal terms, of shape (damped, columns of `coef`).
    """

    coef: Array
    constant: float
    damped: Ints
    shares: Floats
    anchors: Floats


class Dual(NamedTuple):
    """The dual variables, and what else is kept for each row.

    Attributes
    ----------
    probabilities, logits
        For two classes, the probability of the class that was not observed, and its log-odds.
        Otherwise each class's probability and its logarithm, of shape (rows, classes).
    lengths
        The row's weight times its squared length: how far a change in its probability moves its
        own linear predictor. Understating them by a factor below 2 over-relaxes the steps.
    leverages
        q / (1 + q), where q is the length times the working weight. It is the row's leverage if no
        other row shares its columns. The higher it is, the more visits the row needs.
    credits
        The sum of the row's frequencies, less its visits. It is visited when this reaches 1.
    """

    probabilities: Floats
    logits: Floats
    lengths: Floats
    leverages: Floats
    credits: Floats


@kernel
def add_curvatures(
    rows: Compressed,
    weights: Floats,
    variances: Floats,
    working_weights: Floats,
    start: int,
    stop: int,
    sums: Floats,
) -> None:
    """Add the sums of ``weight * z`` and of ``u * z**2`` over rows z of [1, X] to `sums`' columns.

    With h the row's weight times its working weight, u is ``1 / (1 / h + x**2 @ variances)``. That
    is the loss's curvature in the row's linear predictor, once slopes of these prior `variances`
    have adapted to the row.
    """
    starts, columns, values = rows
    of_x = sums[1:]
    for row in range(start, stop):
        length = 0.0
        for entry in range(starts[row], starts[row + 1]):
            length += variances[columns[entry]] * values[entry] * values[entry]
        weight = weights[row]
        curvature = weight / (1 / working_weights[row] + weight * length)
        sums[0, 0] += weight
        sums[0, 1] += curvature
        for entry in range(starts[row], starts[row + 1]):
            value = values[entry]
            of_x[columns[entry], 0] += weight * value
            of_x[columns[entry], 1] += curvature * value * value


@kernel
def scale_columns(
    rows: Compressed, scales: Floats, start: int, stop: int, scaled: Array, lengths: Floats
) -> None:
    """Write the values of ``X * scales`` to `scaled`, and each row's squared length too."""
    starts, columns, values = rows
    for row in range(start, stop):
        length = 0.0
        for entry in range(starts[row], starts[row + 1]):
            value = values[entry] * scales[columns[entry]]
            scaled[entry] = value
            length += value * value
        lengths[row] = length


@scalar
def _prefetch_item(array: Array, index: int) -> None:
    prefetch(np.intp(array.ctypes.data) + np.intp(index) * array.strides[0])


@scalar
def _prefetch_ahead(rows: Compressed, dual: Dual, order: Ints, position: int, entries: int) -> None:
    """Start to load what the visits soon after `position` need, since rows come in random order.

    The same number of `entries` is loaded for every row, so that the loop's end is predictable.
    """
    last = len(order) - 1
    _prefetch_item(rows.starts, order[min(position + 3 * _ROWS_AHEAD, last)])
    row = order[min(position + _ROWS_AHEAD, last)]
    _prefetch_item(dual.probabilities, row)
    _prefetch_item(dual.logits, row)
    _prefetch_item(dual.lengths, row)
    first = np.intp(rows.starts[row])
    for entry in range(first, first + entries, _ENTRIES_PER_LINE):
        _prefetch_item(rows.values, entry)
        _prefetch_item(rows.columns, entry)


@scalar
def _solve_for_probability(length: float, target: float) -> float:
    """Roughly the p for which ``logit(p) + length * p = target``.

    Below p = 1/2 the left side is convex in the logit, so Newton's method converges from above.
    A root above 1/2 is found as that of the mirrored equation.
    """
    is_mirrored = target > length / 2
    if is_mirrored:
        target = length - target
    logit = min(target, 0.0)
    p = step = 0.0
    for _ in range(_MOST_NEWTON_STEPS):
        odds = math.exp(logit)
        p = odds / (1 + odds)
        step = (target - logit - length * p) / (1 + length * p * (1 - p))
        if step > -_SMALL_STEP:
            break
        logit += step
    p /= 1 - step * (1 - p)  # the last step, to first order
    return min(max(1 - p if is_mirrored else p, LEAST_PROBABILITY), MOST_PROBABILITY)


def _binary_sweep(
    rows: Compressed, targets: Targets, primal: Primal, dual: Dual, order: Ints, gaps: Floats
) -> None:
    starts, columns, values = rows
    labels, weights, offset = targets
    slopes = primal.coef[1:]
    intercept = primal.coef[0]
    prefetched = min(len(values) // len(labels) + _ENTRIES_PER_LINE, _MOST_PREFETCHED_ENTRIES)
    for position in range(len(order)):
        _prefetch_ahead(rows, dual, order, position, prefetched)
        row = order[position]
        sign = 1.0 - 2.0 * labels[row]
        before = dual.probabilities[row]
        length = dual.lengths[row]
        working_weight = before * (1 - before)
        share = 1 / (1 + length * working_weight)

        eta = primal.constant * intercept + (offset[row] if len(offset) else 0.0)
        margin = sign * (eta + row_product(rows, slopes, row))
        residual = margin - dual.logits[row]
        # The usual case is linear, so that the next row need not wait for an exponential.
        if abs(residual * share) < _SMALL_STEP:
            change = residual * (share * working_weight)
            after = before + change
            gaps[row] = working_weight * residual * residual / 2
        else:
            after = _solve_for_probability(length, margin + length * before)
            change = after - before
            gaps[row] = abs(change * residual)

        factor = -sign * weights[row] * change
        intercept += factor * primal.constant
        for entry in range(starts[row], starts[row + 1]):
            slopes[columns[entry]] += factor * values[entry]
        dual.probabilities[row] = after
        dual.logits[row] = math.log(after / (1 - after))
        dual.leverages[row] = 1 - 1 / (1 + length * after * (1 - after))
    primal.coef[0] = intercept


def _softmax_sweep(
    rows: Compressed, targets: Targets, primal: Primal, dual: Dual, order: Ints, gaps: Floats
) -> None:
    starts, columns, values = rows
    coef = primal.coef
    slopes = coef[1:]
    p = dual.probabilities
    log_p = dual.logits
    n_classes = p.shape[1]
    eta = np.zeros((1, coef.shape[1]), coef.dtype)
    factors = np.zeros((1, coef.shape[1]), coef.dtype)
    before = np.empty(n_classes)
    residuals = np.empty(n_classes)
    shares = np.empty(n_classes)
    prefetched = min(len(values) // len(p) + _ENTRIES_PER_LINE, _MOST_PREFETCHED_ENTRIES)
    for position in range(len(order)):
        _prefetch_ahead(rows, dual, order, position, prefetched)
        row = order[position]
        length = dual.lengths[row]
        for k in range(n_classes):
            eta[0, k] = primal.constant * coef[0, k]
            before[k] = p[row, k]
        gather_rows(eta, 0, slopes, columns, values, starts[row], starts[row + 1])

        # Newton's method in log p, for log p + length * (p - before) = eta - shift and sum(p) = 1.
        # A step would solve both but for the convexity of exp, which shows as a total above 1.
        gap = 0.0
        total = 1.0
        for _ in range(_MOST_NEWTON_STEPS):
            excess = total - 1
            sensitivity = 0.0
            for k in range(n_classes):
                residuals[k] = eta[0, k] - log_p[row, k] - length * (p[row, k] - before[k])
                shares[k] = 1 / (1 + length * p[row, k])
                excess += p[row, k] * shares[k] * residuals[k]
                sensitivity += p[row, k] * shares[k]
            shift = excess / sensitivity
            total = 0.0
            for k in range(n_classes):
                residual = residuals[k] - shift
                log_p[row, k] = min(log_p[row, k] + residual * shares[k], 1.0)
                p[row, k] = math.e * exp(log_p[row, k] - 1)
                total += p[row, k]
                gap += p[row, k] * residual * residual / 2
            if not (1 + length) * (total - 1) > _MOST_SOFTMAX_ERROR:
                break

        log_total = math.log(total)
        working_weight = 0.0
        for k in range(n_classes):
            p[row, k] /= total
            log_p[row, k] -= log_total
            working_weight += p[row, k] * (1 - p[row, k])
            factors[0, k] = targets.weights[row] * (before[k] - p[row, k])
            coef[0, k] += factors[0, k] * primal.constant
        scatter_row(slopes, factors, 0, columns, values, starts[row], starts[row + 1])
        dual.leverages[row] = 1 - 1 / (1 + length * working_weight)
        gaps[row] = gap


@generic
def _sweep(rows: Any, targets: Any, primal: Any, dual: Any, order: Any, gaps: Any) -> Any:
    """Visit the rows in `order`, and set `gaps` to the unweighted duality gap that each had."""
    return _binary_sweep if primal.types[0].ndim == 1 else _softmax_sweep


@kernel
def _set_frequencies(leverages: Floats, frequencies: Floats) -> None:
    """Set the share of the sweeps that each row is to be in, which grows with its leverage."""
    total = squares = LEAST_PROBABILITY
    for row in range(len(leverages)):
        total += leverages[row]
        squares += leverages[row] * leverages[row]
    typical = squares / total
    scale = 1 / min(_LEVERAGE_FOR_EVERY_SWEEP * typical, 1.0)
    for row in range(len(leverages)):
        frequencies[row] = min(max(scale * leverages[row], _LEAST_FREQUENCY), 1.0)


@scalar
def _choose_rows(frequencies: Floats, credits: Floats, order: Ints) -> int:
    """List the next sweep's rows in `order`, and return how many there are."""
    count = np.uintp(0)
    for row in range(len(frequencies)):
        # Every row is written, and the next overwrites one that is not due: a branch would be slow.
        credit = credits[row] + frequencies[row]
        is_due = credit >= 1
        credits[row] = credit - is_due
        order[count] = row
        count += np.uintp(is_due)
    return int(count)


@scalar
def _move_anchors(primal: Primal, coef: Array) -> float:
    """Centre the proximal terms on `coef`, as a matrix, and return what they added up to."""
    total = 0.0
    for i in range(len(primal.damped)):
        for k in range(coef.shape[1]):
            move = coef[primal.damped[i], k] - primal.anchors[i, k]
            primal.anchors[i, k] += move
            coef[primal.damped[i], k] += primal.shares[i] * move
            total += primal.shares[i] * move * move / 2
    return total


@kernel
def ascend(
    rows: Compressed,
    targets: Targets,
    primal: Primal,
    dual: Dual,
    seed: int,
    enough: float,
    most_visits: int,
) -> tuple[float, float]:
    """Sweep until the estimated duality gap is `enough`, or for `most_visits`.

    It returns that gap in two parts: the rows' and the proximal terms'. `targets` needs weights.
    """
    n_rows = len(dual.credits)
    frequencies = np.empty(n_rows)
    gaps = np.empty(n_rows)
    order = np.empty(n_rows, np.uint32)
    coef = primal.coef.reshape(len(primal.coef), -1)
    visits = 0
    of_rows = of_damping = math.inf
    while visits < most_visits and of_rows + of_damping > enough:
        _set_frequencies(dual.leverages, frequencies)
        count = _choose_rows(frequencies, dual.credits, order)
        shuffle(order[:count], seed + visits)
        gaps[:] = 0.0
        _sweep(rows, targets, primal, dual, order[:count], gaps)
        visits += count

        of_damping = _move_anchors(primal, coef)
        of_rows = 0.0
        for row in range(n_rows):  # a visited row also stands for those that were left out
            of_rows += targets.weights[row] * gaps[row] / frequencies[row]
    return of_rows, of_damping
