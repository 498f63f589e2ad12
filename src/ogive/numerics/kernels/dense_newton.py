"""A whole Newton fit of a binary logit with a ridge penalty, in one compiled call.

It is for dense matrices so small that a pass over the rows costs less than Python would add to it.
The objective is ``sum(weight * log(1 + exp(margin))) + sum(ridge * coef**2) / 2``. A row's margin
is the log-odds against its observed class: its linear predictor times ``1 - 2 * label``.

The matrix is copied once, with each row times that sign. The copy is laid out by tiles of rows
that fit in the processor's cache, and by columns within a tile, so that loops over rows vectorise.
"""

from typing import Any, Final

import numpy as np

from ogive._util.arrays import Floats
from ogive.numerics.kernels.dense import add_products, cell
from ogive.numerics.kernels.jit import kernel
from ogive.numerics.kernels.losses import log_loss
from ogive.numerics.kernels.passes import Targets

_TILE: Final = 192  # rows
_PADDED_TILE: Final = _TILE + 8  # keeps a tile's columns in different cache sets
_LEAST_PIVOT: Final = 1e-12  # relative to its diagonal entry; below it, the Hessian is singular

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
def _cholesky_solve(lower: Floats, is_factored: bool, vector: Floats) -> bool:
    """Replace `vector` by a symmetric matrix's inverse times it. Return False if that is singular.

    `lower` holds the matrix's lower triangle, and is overwritten by its Cholesky factor, unless it
    `is_factored` already.
    """
    size = len(vector)
    for j in range(0 if is_factored else size):
        for k in range(j + 1):
            rest = lower[j, k]
            for m in range(k):
                rest -= lower[j, m] * lower[k, m]
            if k == j and not rest > _LEAST_PIVOT * lower[j, j]:
                return False
            lower[j, k] = np.sqrt(rest) if k == j else rest / lower[k, k]
    for j in range(size):
        for m in range(j):
            vector[j] -= lower[j, m] * vector[m]
        vector[j] /= lower[j, j]
    for j in range(size - 1, -1, -1):
        vector[j] /= lower[j, j]
        for m in range(j):
            vector[m] -= lower[j, m] * vector[j]
    return True


@kernel
def _multiply(tiles: Floats, coef: Floats, out: Floats) -> None:
    """Set `out` to a matrix times `coef`, given the matrix in the shape (tiles, columns, rows)."""
    for t in range(len(tiles)):
        products = out[t * _TILE : (t + 1) * _TILE]
        products[:] = 0.0
        for j in range(len(coef)):
            for i in range(_TILE):
                products[i] += tiles[t, j, i] * coef[j]


@kernel
def newton(
    rows: Any,
    targets: Targets,
    ridge: Floats,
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
    ridge, coef
        The penalty and the starting value of each coefficient, the intercept first.
    tol
        It has converged after a step whose Newton decrement, the fall that the quadratic model
        predicts, is at most this share of the objective.
    gradient
        Gets the objective's gradient at the final `coef`.
    history
        Gets the objective at the start and after each step. Its length limits the steps.
    sums
        Zeros of shape (2, coefficients). Unless it stops early, they get the sums of the columns
        of [1, X - centre] under the rows' weights, and under their final working weights.

    Returns
    -------
    The number of steps taken, and whether it converged.
    """
    labels, given_weights, offset = targets
    width = len(coef)
    n_tiles = -(-len(labels) // _TILE)

    # Copy the signed rows. Those that pad the last tile have no weight.
    signed = np.empty((n_tiles, width, _TILE))
    weighted_tile = np.zeros((width + 2, _PADDED_TILE))
    weights = np.zeros(n_tiles * _TILE)
    margins = np.empty(n_tiles * _TILE)
    change = np.zeros(n_tiles * _TILE)  # in the margins, for a whole step
    signed[-1] = 0.0
    for row in range(len(labels)):
        sign = 1.0 - 2.0 * labels[row]
        t, i = row // _TILE, row % _TILE
        signed[t, 0, i] = sign
        weights[row] = given_weights[row] if len(given_weights) else 1.0
        for j in range(width - 1):
            signed[t, 1 + j, i] = sign * cell(rows, row, j)
    _multiply(signed, coef, margins)
    for row in range(len(offset)):
        margins[row] += (1.0 - 2.0 * labels[row]) * offset[row]

    by_row = np.empty((3, len(margins)))
    hessian = np.empty((width + 2, width + 2))  # `add_products` needs the spare rows
    step = np.empty(width)
    diagonal = np.zeros(width)  # the Hessian's, always from all rows
    decrement = np.inf
    earlier_decrement = np.inf
    stride = 1
    is_tall = len(labels) > _TALL * width
    loss = _loss_along_line(margins, change, 0.0, weights, by_row)[0]
    for n_steps in range(len(history)):
        history[n_steps] = loss
        for j in range(width):
            gradient[j] = ridge[j] * coef[j]
            history[n_steps] += gradient[j] * coef[j] / 2
        value = history[n_steps]

        # A short step has hardly changed the Hessian, whose factor can then serve again.
        is_last = decrement <= tol * value or n_steps + 1 == len(history)
        keeps_hessian = decrement <= _NEAR * value or (
            is_tall and decrement <= min(_NEAR_IF_TALL * value, earlier_decrement / _FAST_SHRINKING)
        )
        keeps_hessian = is_last or (keeps_hessian and stride == 1)
        if not keeps_hessian:
            hessian[:] = diagonal[:] = 0.0
        stride = _SUBSAMPLE_STRIDE if n_steps < 2 and decrement > _FAR * value and is_tall else 1

        # One pass gives the gradient, and either the Hessian or the final `sums`.
        for t in range(n_tiles):
            loss_derivatives = by_row[1, t * _TILE :]
            working_weights = by_row[2, t * _TILE :]
            for j in range(width):
                total = working_total = 0.0
                for i in range(_TILE):
                    total += signed[t, j, i] * loss_derivatives[i]
                    working_total += signed[t, j, i] * signed[t, j, i] * working_weights[i]
                gradient[j] += total
                diagonal[j] += working_total
            for j in range(width if is_last else 0):
                total = working_total = 0.0
                for i in range(_TILE):  # the first column undoes the sign
                    total += signed[t, j, i] * signed[t, 0, i] * weights[t * _TILE + i]
                    working_total += signed[t, j, i] * signed[t, 0, i] * working_weights[i]
                sums[0, j] += total
                sums[1, j] += working_total
            if not keeps_hessian and t % stride == 0:
                # The working weights become square roots, scaled up for the tiles left out.
                for i in range(_TILE):
                    working_weights[i] = np.sqrt(
                        working_weights[i] * (n_tiles / -(-n_tiles // stride))
                    )
                for j in range(width):
                    for i in range(_TILE):
                        weighted_tile[j, i] = signed[t, j, i] * working_weights[i]
                add_products(weighted_tile, _TILE, hessian)

        # Solve for the step.
        for j in range(width):
            step[j] = -gradient[j]
            if not keeps_hessian:  # a subsample may have missed a rare column
                hessian[j, j] = max(hessian[j, j], diagonal[j]) + ridge[j]
        if is_last or not _cholesky_solve(hessian, keeps_hessian, step):
            return n_steps, is_last and decrement <= tol * value
        earlier_decrement = decrement
        decrement = 0.0
        ridge_slope = 0.0
        ridge_curvature = 0.0
        for j in range(width):
            decrement -= gradient[j] * step[j] / 2
            ridge_slope = ridge_slope + ridge[j] * coef[j] * step[j]
            ridge_curvature = ridge_curvature + ridge[j] * step[j] * step[j]

        # Search for its length, by Newton's method in one variable. That needs only the margins.
        _multiply(signed, step, change)
        length = 1.0
        loss_before = loss
        for trial in range(_MOST_TRIALS):
            loss, slope, curvature = _loss_along_line(margins, change, length, weights, by_row)
            fall = loss_before - loss - length * (ridge_slope + length * ridge_curvature / 2)
            slope += ridge_slope + length * ridge_curvature
            if fall >= -_NOISE * value and (
                abs(slope) <= _FLAT * decrement or trial >= 2 or keeps_hessian
            ):
                break
            ideal = length - slope / (curvature + ridge_curvature)
            length = min(max(ideal, length / 4), 4 * length) if fall > 0 else length / 4
        else:
            return n_steps, False
        for j in range(width):
            coef[j] += length * step[j]
        for row in range(len(margins)):
            margins[row] += length * change[row]
    return 0, False
