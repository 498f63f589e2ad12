"""A whole Newton fit of a binary logit with a ridge or an elastic net, in one compiled call.

It is for designs so small that a pass over the rows costs less than Python would add to it.
The objective is ``sum(weight * log(1 + exp(margin))) + sum(ridge * coef**2) / 2``, plus any
``sum(lasso * abs(coef))``. A row's margin is the log-odds against its observed class: its linear
predictor times ``1 - 2 * label``.

The dense columns are copied once, with each row times that sign. The copy is laid out by tiles of
rows that fit in the processor's cache, and by columns within a tile, so that loops over rows
vectorise. Any coded columns follow the dense ones. They join the copy if their levels are few, and
are otherwise read where they are.
"""

from typing import Any, Final

import numpy as np

from ogive._util.arrays import Array, Floats
from ogive.numerics.kernels.coded_products import add_gram
from ogive.numerics.kernels.codes import entry
from ogive.numerics.kernels.coordinate_descent import solve_keeping_signs, submatrix, sweep
from ogive.numerics.kernels.dense import add_products, cell
from ogive.numerics.kernels.jit import kernel
from ogive.numerics.kernels.losses import log_loss
from ogive.numerics.kernels.passes import Targets, add_predictors, add_sums

_TILE: Final = 256  # rows
_PADDED_TILE: Final = _TILE + 16  # keeps a tile's columns in different cache sets
_LEAST_PIVOT: Final = 1e-12  # relative to its diagonal entry; below it, the Hessian is singular
# A Hessian only steers the steps. So that of this many dense columns is summed in float32, which is
# twice as fast, for as long as its pivots are far above that precision's rounding errors.
_LEAST_FLOAT32_WIDTH: Final = 16
_LEAST_FLOAT32_PIVOT: Final = 3e-5
_FLOAT32_FLOOR: Final = 1e-20  # a smaller working weight would make slow subnormal numbers

# A matrix is tall if it has more rows than this for each coefficient. Its Hessian is then dear.
_TALL: Final = 160
# Newton decrements, relative to the objective, after which the last Hessian serves again: in any
# matrix, and in a tall one if the decrement has also just shrunk by the factor `_FAST_SHRINKING`.
_NEAR: Final = 1e-6
_NEAR_IF_TALL: Final = 1e-3
_FAST_SHRINKING: Final = 50
# While the relative decrement is above `_FAR`, a tall matrix's first two Hessians use only every
# fourth tile. Those show the columns' correlations as well as all would.
_FAR: Final = 1e-2
_SUBSAMPLE_STRIDE: Final = 4

# A converged fit takes up to so many more steps, until the duality gap from its penalty is within
# this multiple of the tolerance. A column in large units needs them, and they spare a dearer gap.
_MOST_EXTRA_STEPS: Final = 3
_GAP_PER_TOL: Final = 100

_MOST_SWEEPS: Final = 20  # of coordinate descent, which finds a lasso's zeros for one step
_MOST_TRIALS: Final = 8  # of a line search
_NOISE: Final = 1e-14  # a relative rise in the objective that may be rounding
_FLAT: Final = 0.2  # a slope along the line, over the decrement, that ends the search


@kernel
def _loss_along_line(
    margins: Floats, change: Floats, length: float, weights: Floats, by_row: Floats
) -> Any:
    """The loss at ``margins + length * change``, and its first two derivatives by `length`.

    `by_row`, of shape (3, rows), gets each row's weighted loss and two derivatives by its margin.
    """
    losses, loss_derivatives, working_weights = by_row[0], by_row[1], by_row[2]
    for i in range(len(margins)):
        value, first, second = log_loss(margins[i] + length * change[i])
        losses[i] = weights[i] * value
        loss_derivatives[i] = weights[i] * first
        working_weights[i] = weights[i] * second
    loss = slope = curvature = 0.0
    for i in range(len(margins)):
        loss += losses[i]
        slope += loss_derivatives[i] * change[i]
        curvature += working_weights[i] * change[i] * change[i]
    return loss, slope, curvature


@kernel
def _factorise(lower: Floats, least_pivot: float) -> bool:
    """Overwrite a symmetric matrix's lower triangle by its Cholesky factor.

    It returns False as soon as a pivot is under `least_pivot` times its diagonal entry.
    """
    for k in range(len(lower)):
        for j in range(k, len(lower)):
            rest = lower[j, k]
            for m in range(k):
                rest -= lower[j, m] * lower[k, m]
            if j == k and not least_pivot * lower[k, k] < rest < np.inf:
                return False
            lower[j, k] = np.sqrt(rest) if j == k else rest / lower[k, k]
    return True


@kernel
def _solve(lower: Floats, vector: Floats) -> None:
    """Replace `vector` by a matrix's inverse times it, given that matrix's Cholesky factor."""
    size = len(vector)
    for j in range(size):
        for m in range(j):
            vector[j] -= lower[j, m] * vector[m]
        vector[j] /= lower[j, j]
    for j in range(size - 1, -1, -1):
        vector[j] /= lower[j, j]
        for m in range(j):
            vector[m] -= lower[j, m] * vector[j]


@kernel
def _lasso_step(
    hessian: Floats, least_pivot: float, lasso: Floats, coef: Floats, gradient: Floats, step: Floats
) -> bool:
    """Set `step` to the proximal Newton step, given the Hessian's lower triangle.

    It returns False if the Hessian of the non-zero coefficients has a pivot under `least_pivot`.
    """
    for j in range(len(coef)):
        for k in range(j):
            hessian[k, j] = hessian[j, k]
    target = coef.copy()
    slopes = gradient.copy()
    sweep(hessian, lasso, target, slopes, _MOST_SWEEPS)
    free = np.empty(len(coef), np.intp)
    values = np.empty(len(coef))
    n_free = 0
    for j in range(len(coef)):
        step[j] = -coef[j]
        if target[j] != 0 or lasso[j] == 0:
            free[n_free] = j
            values[n_free] = target[j]
            slopes[n_free] = slopes[j] + lasso[j] * np.sign(target[j])
            n_free += 1
    free = free[:n_free]
    factor = submatrix(hessian, free)
    if not _factorise(factor, least_pivot):
        return False
    solve_keeping_signs(factor.T.copy(), lasso[free], values[:n_free], slopes[:n_free])
    for k in range(n_free):
        step[free[k]] += values[k]
    return True


@kernel
def _lasso_along_line(lasso: Floats, coef: Floats, step: Floats) -> tuple[float, float]:
    """The lasso's rise over a whole step, and the longest length that the rise still bounds.

    A longer step would take a coefficient past zero.
    """
    rise = 0.0
    longest = np.inf
    for j in range(len(coef)):
        target = coef[j] + step[j]
        # Where the sign stays, a difference would round a short step away.
        growth = np.sign(target) * step[j] if coef[j] * target > 0 else abs(target) - abs(coef[j])
        rise += lasso[j] * growth
        if lasso[j] > 0 and coef[j] * step[j] < 0:
            longest = min(longest, max(1.0, -coef[j] / step[j]))
    return rise, longest


@kernel
def _multiply(signed: Floats, coded: Any, signs: Floats, coef: Floats, out: Floats) -> None:
    """Set `out` to the signed design times `coef`. `signed` has shape (tiles, columns, rows)."""
    n_dense = signed.shape[1]
    out[:] = 0.0
    if coded is not None and n_dense < len(coef):
        add_predictors(coded, coef[n_dense:], 0, out[: len(signs)])
        for row in range(len(signs)):
            out[row] *= signs[row]
    for t in range(len(signed)):
        products = out[t * _TILE : (t + 1) * _TILE]
        for j in range(n_dense):
            for i in range(_TILE):
                products[i] += signed[t, j, i] * coef[j]


@kernel
def _add_tile_hessian(
    tile: Floats, working_weights: Floats, expansion: float, scratch: Array, hessian: Floats
) -> None:
    """Add `expansion` times a tile's X'WX to `hessian`, in the precision of `scratch`."""
    floor = 0.0 if scratch.itemsize == 8 else _FLOAT32_FLOOR
    roots = np.empty(_TILE)
    for i in range(_TILE):
        roots[i] = np.sqrt(working_weights[i] * expansion) * (working_weights[i] > floor)
    for j in range(len(tile)):
        for i in range(_TILE):
            scratch[j, i] = tile[j, i] * roots[i]
    add_products(scratch, _TILE, hessian)


@kernel
def _ridge_gap(gradient: Floats, ridge: Floats) -> float:
    """The most that the penalised slopes could still gain: ``sum(gradient**2 / ridge) / 2``."""
    gap = 0.0
    for j in range(len(ridge)):
        gap += gradient[j] ** 2 / ridge[j] / 2 if ridge[j] > 0 else 0.0
    return gap


@kernel
def _worst_violation(lasso: Floats, coef: Floats, gradient: Floats) -> float:
    """How far a penalised slope's gradient is from its optimal range, as a share of its lasso."""
    worst = 0.0
    for j in range(len(coef)):
        if lasso[j] > 0:
            worst = max(worst, abs(gradient[j] / lasso[j] + np.sign(coef[j])) - (coef[j] == 0))
    return worst


@kernel
def _signed_tiles(rows: Any, coded: Any, signs: Floats, n_dense: int) -> Floats:
    """The design's first `n_dense` columns times the rows' `signs`, padded with rows of zeros."""
    n_numbers = len(rows.centre)
    signed = np.empty((-(-len(signs) // _TILE), n_dense, _TILE))
    signed[-1] = 0.0
    for t in range(len(signed)):
        low = t * _TILE
        tile_signs = signs[low : low + _TILE]
        for i in range(len(tile_signs)):
            signed[t, 0, i] = tile_signs[i]
        for j in range(n_numbers):
            for i in range(len(tile_signs)):
                signed[t, 1 + j, i] = tile_signs[i] * cell(rows, low + i, j)
        if coded is not None and n_dense > 1 + n_numbers:
            indicators = signed[t, 1 + n_numbers :]
            indicators[:] = 0.0
            for term in range(len(coded.columns)):
                for i in range(len(tile_signs)):
                    column, value = entry(coded, term, low + i)
                    indicators[column, i] += tile_signs[i] * value
    return signed


@kernel
def newton(
    rows: Any,
    coded: Any,
    n_dense: int,
    targets: Targets,
    ridge: Floats,
    lasso: Floats | None,
    tol: float,
    coef: Floats,
    gradient: Floats,
    history: Floats,
    sums: Floats,
) -> tuple[int, bool]:
    """Move `coef` towards the minimum by Newton's method with a line search.

    It stops early, unconverged, if the Hessian is nearly singular or no step length helps.

    Parameters
    ----------
    rows
        A `RowMajor` or `ColumnMajor` matrix, without the intercept's column.
    coded
        The `Coded` columns, or None.
    n_dense
        How many columns to copy: the intercept's and those of `rows`, or else all.
    ridge, lasso, coef
        The penalties and the starting value of each coefficient, the intercept first.
    tol
        It has converged after a step whose Newton decrement, the fall that the quadratic model
        predicts, is at most this share of the objective.
    gradient
        Gets the gradient of the loss and the ridge at the final `coef`.
    history
        Gets the objective at the start and after each step. Its length limits the steps.
    sums
        Zeros of shape (2, coefficients). Unless it stops early, they get the sums of the columns
        of the design under the rows' weights, and under their final working weights.

    Returns
    -------
    The number of steps taken, and whether it converged.
    """
    labels, given_weights, offset = targets
    n_rows = len(labels)
    width = len(coef)
    is_all_dense = n_dense == width
    n_tiles = -(-n_rows // _TILE)

    signs = np.empty(n_rows)
    weights = np.zeros(n_tiles * _TILE)  # the rows that pad the last tile have none
    for row in range(n_rows):
        signs[row] = 1.0 - 2.0 * labels[row]
        weights[row] = given_weights[row] if len(given_weights) else 1.0
    signed = _signed_tiles(rows, coded, signs, n_dense)
    margins = np.empty(n_tiles * _TILE)
    _multiply(signed, coded, signs, coef, margins)
    for row in range(len(offset)):
        margins[row] += signs[row] * offset[row]

    by_row = np.empty((3, len(margins)))
    change = np.zeros(len(margins))  # in the margins, for a whole step
    # `add_products` needs two spare rows in these.
    scratch = np.zeros((n_dense + 2, _PADDED_TILE))
    float32_scratch = np.zeros((n_dense + 2, _PADDED_TILE), np.float32)
    dense_hessian = np.empty((n_dense + 2, n_dense + 2))
    hessian = np.empty((width, width))
    diagonal = np.zeros(n_dense)  # the Hessian's, always from all rows
    step = np.empty(width)
    decrement = np.inf
    earlier_decrement = np.inf
    stride = 1
    is_tall = n_rows > _TALL * width
    in_float32 = n_dense >= _LEAST_FLOAT32_WIDTH
    loss = _loss_along_line(margins, change, 0.0, weights, by_row)[0]
    n_steps = 0
    n_extra_steps = 0
    while True:
        history[n_steps] = loss
        for j in range(width):
            gradient[j] = ridge[j] * coef[j]
            history[n_steps] += gradient[j] * coef[j] / 2
            if lasso is not None:
                history[n_steps] += lasso[j] * abs(coef[j])
        value = history[n_steps]

        # A short step has hardly changed the Hessian, whose factor can then serve again.
        is_out_of_steps = n_steps + 1 == len(history)
        is_last = decrement <= tol * value or is_out_of_steps
        keeps_hessian = decrement <= _NEAR * value or (
            is_tall and decrement <= min(_NEAR_IF_TALL * value, earlier_decrement / _FAST_SHRINKING)
        )
        keeps_hessian = is_last or (keeps_hessian and stride == 1)
        if not keeps_hessian:
            hessian[:] = dense_hessian[:] = diagonal[:] = 0.0
        is_far = n_steps < 2 and decrement > _FAR * value
        stride = _SUBSAMPLE_STRIDE if is_far and is_tall and is_all_dense else 1
        expansion = n_tiles / -(-n_tiles // stride)

        # One pass gives the gradient, and either the Hessian or the final `sums`.
        for t in range(n_tiles):
            loss_derivatives = by_row[1, t * _TILE :]
            working_weights = by_row[2, t * _TILE :]
            for j in range(n_dense):
                total = working_total = 0.0
                for i in range(_TILE):
                    total += signed[t, j, i] * loss_derivatives[i]
                    working_total += signed[t, j, i] * signed[t, j, i] * working_weights[i]
                gradient[j] += total
                diagonal[j] += working_total
            for j in range(n_dense if is_last else 0):
                total = working_total = 0.0
                for i in range(_TILE):  # the first column undoes the sign
                    total += signed[t, j, i] * signed[t, 0, i] * weights[t * _TILE + i]
                    working_total += signed[t, j, i] * signed[t, 0, i] * working_weights[i]
                sums[0, j] += total
                sums[1, j] += working_total
            if keeps_hessian or t % stride:
                continue
            if in_float32:
                _add_tile_hessian(
                    signed[t], working_weights, expansion, float32_scratch, dense_hessian
                )
            else:
                _add_tile_hessian(signed[t], working_weights, expansion, scratch, dense_hessian)
        if coded is not None and not is_all_dense:
            unsigned_derivatives = by_row[0, :n_rows]  # the rows' losses are no longer needed
            for row in range(n_rows):
                unsigned_derivatives[row] = signs[row] * by_row[1, row]
            add_sums(coded, unsigned_derivatives, 0, gradient[n_dense:])
            if is_last:
                add_sums(coded, weights[:n_rows], 0, sums[0, n_dense:])
                add_sums(coded, by_row[2, :n_rows], 0, sums[1, n_dense:])
            if not keeps_hessian:
                add_gram(rows, coded, np.arange(n_rows), by_row[2], hessian[n_dense:])
        if is_last:
            if lasso is None:
                is_proved = _ridge_gap(gradient, ridge) <= _GAP_PER_TOL * tol * value
            else:
                is_proved = _worst_violation(lasso, coef, gradient) <= _GAP_PER_TOL * tol
            if is_proved or is_out_of_steps or n_extra_steps == _MOST_EXTRA_STEPS:
                return n_steps, decrement <= tol * value
            n_extra_steps += 1
            sums[:] = 0.0

        # Solve for the step.
        if not keeps_hessian:
            for j in range(n_dense):
                for k in range(j):
                    hessian[j, k] = dense_hessian[j, k]
                # A subsample may have missed a rare column.
                hessian[j, j] = max(dense_hessian[j, j], diagonal[j])
            for j in range(width):
                hessian[j, j] += ridge[j]
        least_pivot = _LEAST_FLOAT32_PIVOT if in_float32 else _LEAST_PIVOT
        lasso_rise = 0.0
        longest = np.inf
        if lasso is None:
            is_regular = keeps_hessian or _factorise(hessian, least_pivot)
            for j in range(width):
                step[j] = -gradient[j]
            if is_regular:
                _solve(hessian, step)
        else:
            is_regular = _lasso_step(hessian, least_pivot, lasso, coef, gradient, step)
            lasso_rise, longest = _lasso_along_line(lasso, coef, step)
        if not is_regular:
            if not in_float32:
                return n_steps, False
            in_float32 = False
            decrement = np.inf  # which asks for a new Hessian
            continue
        earlier_decrement = decrement
        decrement = -lasso_rise / 2
        penalty_slope = lasso_rise
        ridge_curvature = 0.0
        for j in range(width):
            decrement -= gradient[j] * step[j] / 2
            penalty_slope = penalty_slope + ridge[j] * coef[j] * step[j]
            ridge_curvature = ridge_curvature + ridge[j] * step[j] * step[j]

        # Search for its length, by Newton's method in one variable. That needs only the margins.
        _multiply(signed, coded, signs, step, change)
        length = 1.0
        loss_before = loss
        for trial in range(_MOST_TRIALS):
            loss, slope, curvature = _loss_along_line(margins, change, length, weights, by_row)
            fall = loss_before - loss - length * (penalty_slope + length * ridge_curvature / 2)
            slope += penalty_slope + length * ridge_curvature
            is_flat = abs(slope) <= _FLAT * decrement or (slope < 0 and length == longest)
            if fall >= -_NOISE * value and (is_flat or trial >= 2 or keeps_hessian):
                break
            ideal = length - slope / (curvature + ridge_curvature)
            length = min(max(ideal, length / 4), 4 * length, longest) if fall > 0 else length / 4
        else:
            return n_steps, False
        for j in range(width):
            coef[j] += length * step[j]
        for row in range(len(margins)):
            margins[row] += length * change[row]
        n_steps += 1
