"""Newton's method for two classes in one call, where a pass costs less than Python would add."""

from typing import Any

import numpy as np

from ogive._util.arrays import Floats
from ogive.numerics.kernels.dense import add_products, cell
from ogive.numerics.kernels.jit import kernel
from ogive.numerics.kernels.losses import log_loss
from ogive.numerics.kernels.passes import Targets

_TILE = 192  # rows


@kernel
def _along(wrong: Floats, change: Floats, length: float, weights: Floats, out: Floats) -> Any:
    """The loss and its first two derivatives along a line. `out` gets each row's by its margin."""
    losses, slopes, curvatures = out[0], out[1], out[2]
    for i in range(len(wrong)):
        value, first, second = log_loss(wrong[i] + length * change[i])
        losses[i] = weights[i] * value
        slopes[i] = weights[i] * first
        curvatures[i] = weights[i] * second
    loss = slope = curvature = 0.0
    for i in range(len(wrong)):
        loss += losses[i]
        slope += slopes[i] * change[i]
        curvature += curvatures[i] * change[i] * change[i]
    return loss, slope, curvature


@kernel
def _solve(lower: Floats, is_factored: bool, vector: Floats) -> bool:
    """Solve in place by Cholesky's factor, which is first made if need be. Say if there is one."""
    size = len(vector)
    for j in range(0 if is_factored else size):
        for k in range(j + 1):
            rest = lower[j, k]
            for m in range(k):
                rest -= lower[j, m] * lower[k, m]
            if k == j and not rest > 1e-12 * lower[j, j]:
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
def _multiply(columns: Floats, coef: Floats, out: Floats) -> None:
    for t in range(len(columns)):
        part = out[t * _TILE : (t + 1) * _TILE]
        part[:] = 0.0
        for j in range(len(coef)):
            for i in range(_TILE):
                part[i] += columns[t, j, i] * coef[j]


@kernel
def newton(
    rows: Any,
    targets: Targets,
    ridge: Floats,
    tol: float,
    x: Floats,
    gradient: Floats,
    history: Floats,
    sums: Floats,
) -> tuple[int, bool]:
    """Move `x` towards the minimum. Give the steps taken, and whether the last was within `tol`.

    It ends early where the Hessian is near singular or a step does not help. Otherwise `sums` gets
    the columns' sums under the rows' weights, and under their last curvatures.
    """
    labels, given, offset = targets
    width, tiles = len(x), -(-len(labels) // _TILE)
    # A copy by tiles and columns, each row with the sign that makes its score a wrong margin.
    columns, scaled = np.empty((tiles, width, _TILE)), np.zeros((width + 2, _TILE + 8))
    weights, wrong, change = (
        np.zeros(tiles * _TILE),
        np.empty(tiles * _TILE),
        np.zeros(tiles * _TILE),
    )
    columns[-1] = 0.0
    for r in range(len(labels)):
        sign, t, i = 1.0 - 2.0 * labels[r], r // _TILE, r % _TILE
        columns[t, 0, i], weights[r] = sign, given[r] if len(given) else 1.0
        for j in range(width - 1):
            columns[t, 1 + j, i] = sign * cell(rows, r, j)
    _multiply(columns, x, wrong)
    for r in range(len(offset)):
        wrong[r] += (1.0 - 2.0 * labels[r]) * offset[r]
    by_row, hessian = np.empty((3, len(wrong))), np.empty((width + 2, width + 2))
    step, diagonal = np.empty(width), np.zeros(width)
    distance, earlier, stride, is_tall = np.inf, np.inf, 1, len(labels) > 160 * width
    loss = _along(wrong, change, 0.0, weights, by_row)[0]
    for done in range(len(history)):
        history[done] = loss
        for j in range(width):
            gradient[j] = ridge[j] * x[j]
            history[done] += gradient[j] * x[j] / 2
        value = history[done]
        is_last = distance <= tol * value or done + 1 == len(history)
        # So short a step has hardly changed the curvature, which can serve again.
        is_near = distance <= 1e-6 * value or (
            is_tall and distance <= min(1e-3 * value, earlier / 50)
        )
        is_near = is_last or (is_near and stride == 1)
        if not is_near:
            hessian[:] = diagonal[:] = 0.0
        # Far from the minimum, some rows show the correlations as well as all would.
        stride = 4 if done < 2 and distance > 1e-2 * value and is_tall else 1
        for t in range(tiles):
            slopes, roots = by_row[1, t * _TILE :], by_row[2, t * _TILE :]
            for j in range(width):
                total = square = 0.0
                for i in range(_TILE):
                    total += columns[t, j, i] * slopes[i]
                    square += columns[t, j, i] * columns[t, j, i] * roots[i]
                gradient[j] += total
                diagonal[j] += square
            for j in range(width if is_last else 0):
                total = square = 0.0
                for i in range(_TILE):
                    total += columns[t, j, i] * columns[t, 0, i] * weights[t * _TILE + i]
                    square += columns[t, j, i] * columns[t, 0, i] * roots[i]
                sums[0, j] += total
                sums[1, j] += square
            if not is_near and t % stride == 0:
                for i in range(_TILE):
                    roots[i] = np.sqrt(roots[i] * (tiles / -(-tiles // stride)))
                for j in range(width):
                    for i in range(_TILE):
                        scaled[j, i] = columns[t, j, i] * roots[i]
                add_products(scaled, _TILE, hessian)
        for j in range(width):
            step[j] = -gradient[j]
            if not is_near:
                hessian[j, j] = max(hessian[j, j], diagonal[j]) + ridge[j]
        if is_last or not _solve(hessian, is_near, step):
            return done, is_last and distance <= tol * value
        earlier, distance, pull, bend = distance, 0.0, 0.0, 0.0
        for j in range(width):
            distance -= gradient[j] * step[j] / 2
            pull, bend = pull + ridge[j] * x[j] * step[j], bend + ridge[j] * step[j] * step[j]
        _multiply(columns, step, change)
        length, start = 1.0, loss
        for trial in range(8):
            loss, slope, curvature = _along(wrong, change, length, weights, by_row)
            fall = start - loss - length * (pull + length * bend / 2)
            slope += pull + length * bend
            if fall >= -1e-14 * value and (abs(slope) <= 0.2 * distance or trial >= 2 or is_near):
                break
            ideal = length - slope / (curvature + bend)
            length = min(max(ideal, length / 4), 4 * length) if fall > 0 else length / 4
        else:
            return done, False
        for j in range(width):
            x[j] += length * step[j]
        for r in range(len(wrong)):
            wrong[r] += length * change[r]
    return 0, False
