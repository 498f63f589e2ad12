"""Coordinate descent on a quadratic plus a lasso penalty, ``sum(lasso * abs(z))``.

The quadratic is given by its Hessian and by its `gradient` at the starting `z`, which kernels
move in place. A sweep takes each coordinate in turn to its minimum, with the others fixed. There
is a sweep for a dense and for a low-rank Hessian. Sweeps soon find which coordinates are non-zero,
and `solve_keeping_signs` then finds their values exactly.
"""

import math

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels.jit import kernel, scalar


@scalar
def soft_threshold(z: float, slope: float, curvature: float, lasso: float) -> float:
    """The t that minimises ``slope * (t - z) + curvature * (t - z)**2 / 2 + lasso * abs(t)``.

    Without curvature there may be no minimum, and the coordinate then stays at z.
    """
    if not curvature > 0:
        return 0.0 if abs(slope) < lasso else z
    if slope + lasso < z * curvature:
        return z - (slope + lasso) / curvature
    if slope - lasso > z * curvature:
        return z - (slope - lasso) / curvature
    return 0.0


@kernel
def submatrix(matrix: Floats, chosen: Ints) -> Floats:
    """``matrix[chosen][:, chosen]``, in a third of the time of NumPy's two copies."""
    out = np.empty((len(chosen), len(chosen)))
    for j in range(len(chosen)):
        row = matrix[chosen[j]]
        for i in range(len(chosen)):
            out[j, i] = row[np.uintp(chosen[i])]
    return out


@kernel
def sweep(hessian: Floats, lasso: Floats, z: Floats, gradient: Floats, max_sweeps: int) -> int:
    """Sweep with a dense Hessian until no penalised coordinate changes its sign or its being zero.

    `gradient` is kept up to date. It returns the number of sweeps that made such a change.
    """
    for n_sweeps in range(max_sweeps):
        has_changed_sign = False
        for j in range(len(z)):
            best = soft_threshold(z[j], gradient[j], hessian[j, j], lasso[j])
            move = best - z[j]
            if move:
                has_changed_sign |= lasso[j] > 0 and not best * z[j] > 0
                z[j] = best
                for i in range(len(z)):
                    gradient[i] += move * hessian[j, i]
        if not has_changed_sign:
            return n_sweeps
    return max_sweeps


@kernel
def sweep_low_rank(
    diagonal: Floats, factors: Floats, signs: Floats, lasso: Floats, z: Floats, gradient: Floats
) -> None:
    """Sweep once, with the Hessian ``diag(diagonal) + factors @ diag(signs) @ factors.T``.

    `gradient` is left as it was.
    """
    projected = np.zeros(len(signs))  # signs * (the moves so far @ factors)
    for j in range(len(z)):
        slope = gradient[j]
        curvature = diagonal[j]
        for k in range(len(signs)):
            slope += factors[j, k] * projected[k]
            curvature += factors[j, k] ** 2 * signs[k]
        best = soft_threshold(z[j], slope, curvature, lasso[j])
        move = best - z[j]
        if move:
            z[j] = best
            for k in range(len(signs)):
                projected[k] += move * factors[j, k] * signs[k]


@kernel
def solve_keeping_signs(upper: Floats, lasso: Floats, z: Floats, gradient: Floats) -> None:
    """Take Newton steps towards the minimum, without letting a penalised coordinate change sign.

    A step ends where such a coordinate reaches zero. That one then stays at zero, and the next
    step is in the others. It returns after the first step that is not cut short.

    Parameters
    ----------
    upper
        The Hessian's Cholesky factor, in C order. It ends as the factor of the coordinates that
        remain, with a row and column of the identity for each of the others.
    gradient
        That of the quadratic plus ``lasso * sign(z)``. It is overwritten.
    """
    size = len(z)
    while True:
        # Solve upper' upper step = -gradient, forwards and then backwards.
        step = -gradient
        for j in range(size):
            step[j] /= upper[j, j]
            solved = step[j]
            row = upper[j, j + 1 :]
            rest = step[j + 1 :]
            for i in range(len(row)):
                rest[i] -= solved * row[i]
        for j in range(size - 1, -1, -1):
            known = 0.0
            row = upper[j, j + 1 :]
            rest = step[j + 1 :]
            for i in range(len(row)):
                known += rest[i] * row[i]
            step[j] = (step[j] - known) / upper[j, j]

        # Go as far as the first penalised coordinate that would cross zero.
        length = 1.0
        blocking = -1
        for j in range(size):
            if lasso[j] > 0 and z[j] * step[j] < 0 and abs(z[j]) < length * abs(step[j]):
                length = -z[j] / step[j]
                blocking = j
        for j in range(size):
            z[j] += length * step[j]
            gradient[j] *= 1 - length
        if blocking < 0:
            return

        # Remove it from the factor: Givens rotations fold its row into the later ones.
        z[blocking] = gradient[blocking] = 0.0
        removed_row = upper[blocking].copy()
        for j in range(size):
            upper[blocking, j] = upper[j, blocking] = 0.0
        upper[blocking, blocking] = 1.0
        for j in range(blocking + 1, size):
            radius = math.hypot(upper[j, j], removed_row[j])
            cosine, sine = upper[j, j] / radius, removed_row[j] / radius
            row = upper[j, j:]
            rest = removed_row[j:]
            for i in range(len(row)):
                row[i], rest[i] = cosine * row[i] + sine * rest[i], cosine * rest[i] - sine * row[i]
