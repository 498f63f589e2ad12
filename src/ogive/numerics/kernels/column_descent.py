"""Kernels on a matrix that is stored by columns, for weighted least squares under an elastic net.

`columns` is X transposed: either a C-ordered array of shape (columns, rows), or a `Compressed`
whose "rows" are X's columns. `chosen` has the numbers of some of those columns.

The Hessian X'WX is not formed. It is held as its *root* R = sqrt(W) X, in single precision, which
is ample for a step that need only be right to a few digits. An intercept is eliminated by
centring: with m the columns' components along sqrt(W) 1, the Hessian is R'R - m m'.
"""

from typing import Any, Final, NamedTuple

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive.numerics.kernels.coordinate_descent import soft_threshold
from ogive.numerics.kernels.jit import generic, kernel, scalar
from ogive.numerics.kernels.losses import log_loss
from ogive.numerics.kernels.sampling import shuffle
from ogive.numerics.kernels.sparse import Compressed

_DIRECTIONS: Final = 6  # the latest steps, whose span is searched after each sweep
_LEAST_PIVOT: Final = 1e-5  # relative. Under it, single precision cannot tell two directions apart.
_SUBSPACE_TRIALS: Final = 3


class LeastSquares(NamedTuple):
    """The function ``gradient @ d + d @ H @ d / 2 + lasso @ abs(start + d)`` of a step d.

    H is ``R'R - outer(means, means) + diag(ridge)``, where `root` is R transposed, and `diagonal`
    is H's. All vectors have an entry for each column.
    """

    root: Any
    means: Floats
    diagonal: Floats
    ridge: Floats
    lasso: Floats
    gradient: Floats
    start: Floats


# One column


def _dense_dot(columns: Array, j: int, vector: Array) -> float:
    total = vector.dtype.type(0)
    for i in range(columns.shape[1]):
        total += columns[j, i] * vector[i]
    return float(total)


@scalar
def _sparse_dot(columns: Compressed, j: int, vector: Array) -> float:
    """Four scalar sums. Vectorised, the loop would use gather instructions, which are slower."""
    starts, rows, values = columns
    entry, end = starts[j], starts[j + 1]
    one, two, three, four = np.uintp(1), np.uintp(2), np.uintp(3), np.uintp(4)  # unsigned indices
    sum0 = sum1 = sum2 = sum3 = vector.dtype.type(0)
    while entry + three < end:
        sum0 += values[entry] * vector[rows[entry]]
        sum1 += values[entry + one] * vector[rows[entry + one]]
        sum2 += values[entry + two] * vector[rows[entry + two]]
        sum3 += values[entry + three] * vector[rows[entry + three]]
        entry += four
    while entry < end:
        sum0 += values[entry] * vector[rows[entry]]
        entry += one
    return float((sum0 + sum1) + (sum2 + sum3))


@generic
def _dot(columns: Any, j: Any, vector: Any) -> Any:
    """``X[:, j] @ vector``, in the precision of `vector`."""
    if hasattr(columns, "ndim"):
        return _dense_dot
    return lambda columns, j, vector: _sparse_dot(columns, j, vector)


@generic
def _add(columns: Any, j: Any, factor: Any, vector: Any) -> Any:
    """``vector += factor * X[:, j]``, in the precision of `vector`."""

    def dense(columns: Array, j: int, factor: float, vector: Array) -> None:
        factor = vector.dtype.type(factor)
        for i in range(columns.shape[1]):
            vector[i] += factor * columns[j, i]

    def sparse(columns: Compressed, j: int, factor: float, vector: Array) -> None:
        starts, rows, values = columns
        factor = vector.dtype.type(factor)
        for entry in range(starts[j], starts[j + 1]):
            vector[rows[entry]] += factor * values[entry]

    return dense if hasattr(columns, "ndim") else sparse


# Some columns


@kernel
def sums(columns: Any, chosen: Ints, factors: Floats) -> Floats:
    """``factors @ X[:, chosen]``"""
    out = np.empty(len(chosen))
    for k in range(len(chosen)):
        out[k] = _dot(columns, chosen[k], factors)
    return out


@kernel
def add_product(columns: Any, chosen: Ints, coef: Floats, eta: Floats) -> None:
    """``eta += X[:, chosen] @ coef``, which reads only the columns whose coefficient is not 0."""
    for k in range(len(chosen)):
        if coef[k] != 0:
            _add(columns, chosen[k], coef[k], eta)


@kernel
def fill_dense_root(
    columns: Floats, chosen: Ints, scales: Floats, root: Array, moments: Floats
) -> None:
    """Copy the `chosen` columns to `root`, with each row times its entry of `scales`.

    `moments`, of shape (2, chosen), gets each copy's product with `scales` and with itself.
    """
    for k in range(len(chosen)):
        column = columns[chosen[k]]
        product = square = 0.0
        for i in range(len(scales)):
            value = np.float32(column[i] * scales[i])
            root[k, i] = value
            product += value * scales[i]
            square += np.float64(value) * value
        moments[0, k] = product
        moments[1, k] = square


@kernel
def fill_sparse_root(
    columns: Compressed, chosen: Ints, scales: Floats, root: Compressed, moments: Floats
) -> None:
    """`fill_dense_root` for compressed columns, whose rows never fall. `root` has its `starts`."""
    starts, rows, values = columns
    for k in range(len(chosen)):
        to = root.starts[k]
        product = square = in_row = 0.0
        last_row = np.uint32(len(scales))
        for entry in range(starts[chosen[k]], starts[chosen[k] + 1]):
            row = rows[entry]
            value = float(np.float32(values[entry] * scales[row]))
            root.columns[to] = row
            root.values[to] = value
            to += np.uintp(1)
            product += value * scales[row]
            if row == last_row:  # repeated entries are added before they are squared
                square += (2 * in_row + value) * value
                in_row += value
            else:
                in_row = value
                square += in_row * in_row
            last_row = row
        moments[0, k] = product
        moments[1, k] = square


@kernel
def logit_losses(eta: Floats, labels: Ints, out: Floats) -> None:
    """Fill `out`, of shape (3, rows), with each row's loss and its first two derivatives by η."""
    losses, first_derivatives, second_derivatives = out[0], out[1], out[2]
    for i in range(len(eta)):
        sign = 1.0 - 2.0 * labels[i]
        losses[i], derivative, second_derivatives[i] = log_loss(sign * eta[i])
        first_derivatives[i] = sign * derivative


# The minimum. The *image* of a step d is R @ d, followed by one more entry, means @ d.


@generic
def _move_image(problem: Any, j: Any, move: Any, image: Any) -> Any:
    """Add to `image` that of a `move` in coordinate j."""

    def move_image(problem: LeastSquares, j: int, move: float, image: Array) -> None:
        _add(problem.root, j, move, image)
        image[-1] += move * problem.means[j]

    return move_image


@kernel
def _curvature(ridge: Floats, step: Floats, image: Array, other: Floats, other_image: Array) -> Any:
    """``step @ H @ other``, given the two steps' images."""
    product = np.float32(0)
    for i in range(len(image) - 1):
        product += image[i] * other_image[i]
    total = np.float64(product) - image[-1] * other_image[-1]
    for j in range(len(step)):
        total += ridge[j] * step[j] * other[j]
    return total


@kernel
def _sweep(problem: LeastSquares, order: Ints, step: Floats, image: Array) -> tuple[float, float]:
    """Take each coordinate of `step` in turn to its minimum, and keep its `image` up to date.

    It returns a lower bound on the fall, and the largest violation of a coordinate's optimality
    condition that it met, as a share of that coordinate's lasso.
    """
    root, means, diagonal, ridge, lasso, gradient, start = problem
    fall = violation = 0.0
    for j in order:
        slope = gradient[j] + ridge[j] * step[j] + _dot(root, j, image) - means[j] * image[-1]
        z = start[j] + step[j]
        best = soft_threshold(z, slope, diagonal[j], lasso[j])
        if best != z:
            move = best - z
            step[j] = best - start[j]
            _add(root, j, move, image)
            image[-1] += move * means[j]
            fall += diagonal[j] * move * move / 2
            violation = max(violation, diagonal[j] * abs(move) / lasso[j])
    return fall, violation


@kernel
def _solve_in_place(system: Floats) -> None:
    """Solve a small semi-definite system, whose last column is the right side and gets the answer.

    An unknown whose column is nearly dependent on the earlier ones is set to zero.
    """
    size = len(system)
    least_pivots = np.empty(size)
    for a in range(size):
        least_pivots[a] = _LEAST_PIVOT * abs(system[a, a])
    for a in range(size):  # Gauss-Jordan elimination
        scale = 1 / system[a, a] if system[a, a] > least_pivots[a] else 0.0
        for c in range(size + 1):
            system[a, c] *= scale
        for b in range(size):
            factor = system[b, a] if b != a else 0.0
            for c in range(size + 1):
                system[b, c] -= factor * system[a, c]


@kernel
def _search_subspace(
    problem: LeastSquares, directions: Floats, images: Array, step: Floats, image: Array
) -> tuple[Floats, Array]:
    """A change to `step` in the span of some `directions` that lowers the function, and its image.

    No coordinate changes its sign or leaves zero, so that the function is quadratic. The
    directions and their `images` lose their part in the coordinates that are zero.
    """
    _, _, _, ridge, lasso, gradient, start = problem
    size, width = directions.shape
    linear = np.empty(width)  # the function's linear term under the present signs
    for j in range(width):
        z = start[j] + step[j]
        linear[j] = gradient[j] + (lasso[j] if z > 0 else -lasso[j])
        for a in range(size if z == 0 else 0):
            if directions[a, j] != 0:
                _move_image(problem, j, -directions[a, j], images[a])
                directions[a, j] = 0.0

    system = np.empty((size, size + 1))
    for a in range(size):
        slope = _curvature(ridge, directions[a], images[a], step, image)
        system[a, size] = -slope - _dot(directions, a, linear)
        for b in range(a + 1):
            system[a, b] = _curvature(ridge, directions[a], images[a], directions[b], images[b])
            system[b, a] = system[a, b]
    _solve_in_place(system)

    for n_halvings in range(_SUBSPACE_TRIALS):
        change = np.zeros(width)
        change_image = np.zeros(len(image), np.float32)
        for a in range(size):
            length = system[a, size] / (1 << n_halvings)
            _add(directions, a, length, change)
            _add(images, a, length, change_image)
        rise = 0.0
        for j in range(width):
            z = start[j] + step[j]
            if z * (z + change[j]) < 0:  # a change of sign stops at zero
                _move_image(problem, j, -z - change[j], change_image)
                change[j] = -z
            rise += change[j] * linear[j]
        rise += _curvature(ridge, change, change_image, step, image)
        rise += _curvature(ridge, change, change_image, change, change_image) / 2
        if rise < 0:
            return change, change_image
    return np.zeros(width), np.zeros(len(image), np.float32)


@kernel
def descend(
    problem: LeastSquares, n_rows: int, most_sweeps: int, reduction: float, least_violation: float
) -> tuple[Floats, int]:
    """Approach the minimum by coordinate descent, and return the step and the number of sweeps.

    Coordinates are taken in random order. Since that crawls among correlated columns, each sweep
    is followed by an exact search in the span of the latest ones, as in sequential subspace
    optimisation (Narkiss and Zibulevsky, 2005).

    It stops after a sweep that gains under `reduction` times as much as the first, or in which no
    optimality condition is violated by more than `least_violation` times its lasso.
    """
    start = problem.start
    step = np.zeros(len(start))
    image = np.zeros(n_rows + 1, np.float32)
    directions = np.empty((_DIRECTIONS, len(step)))
    images = np.empty((_DIRECTIONS, len(image)), np.float32)
    order = np.arange(len(step))
    first_fall = 0.0
    for count in range(1, most_sweeps + 1):
        # The oldest direction gives way to the move that this sweep and its search make.
        latest = (count - 1) % _DIRECTIONS
        direction, direction_image = directions[latest], images[latest]
        for j in range(len(step)):
            direction[j] = step[j]
        for i in range(len(image)):
            direction_image[i] = image[i]
        shuffle(order, count)
        fall, violation = _sweep(problem, order, step, image)
        for j in range(len(step)):
            direction[j] = step[j] - direction[j]
        for i in range(len(image)):
            direction_image[i] = image[i] - direction_image[i]

        change, change_image = _search_subspace(
            problem, directions[:count], images[:count], step, image
        )
        for j in range(len(step)):
            is_zeroed = change[j] == -(start[j] + step[j])
            step[j] = -start[j] if is_zeroed else step[j] + change[j]
            direction[j] += change[j]
        for i in range(len(image)):
            image[i] += change_image[i]
            direction_image[i] += change_image[i]

        first_fall = first_fall or fall
        if not (fall > reduction * first_fall and violation > least_violation):
            return step, count
    return step, most_sweeps
