"""Minimising a quadratic plus sum(lasso * |z|), over its coordinates and on its non-zeros."""

import math

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels.jit import kernel, scalar

_SPARSE_SWEEPS = 5


@scalar
def _least(z: float, slope: float, curvature: float, lasso: float) -> float:
    """Where one coordinate is best, with the others fixed."""
    if not curvature > 0:
        return 0.0 if abs(slope) < lasso else z
    if slope + lasso < z * curvature:
        return z - (slope + lasso) / curvature
    if slope - lasso > z * curvature:
        return z - (slope - lasso) / curvature
    return 0.0


@kernel
def submatrix(matrix: Floats, some: Ints) -> Floats:
    """Some rows and the same columns, in a third of the time of NumPy's two copies."""
    out = np.empty((len(some), len(some)))
    for j in range(len(some)):
        row = matrix[some[j]]
        for i in range(len(some)):
            out[j, i] = row[np.uintp(some[i])]
    return out


@kernel
def sweep(matrix: Floats, lasso: Floats, z: Floats, slopes: Floats, most: int) -> int:
    """Move each coordinate in turn, until a sweep changes no sign. Count the sweeps that did."""
    for done in range(most):
        changed = False
        for j in range(len(z)):
            best = _least(z[j], slopes[j], matrix[j, j], lasso[j])
            move = best - z[j]
            if move:
                changed |= lasso[j] > 0 and not best * z[j] > 0
                z[j] = best
                for i in range(len(z)):
                    slopes[i] += move * matrix[j, i]
        if not changed:
            return done
    return most


@kernel
def sweep_low_rank(
    diagonal: Floats, factors: Floats, signs: Floats, lasso: Floats, z: Floats, slopes: Floats
) -> None:
    """One such sweep, for diag(diagonal) + factors @ diag(signs) @ factors.T."""
    image = np.zeros(len(signs))
    for j in range(len(z)):
        slope, curvature = slopes[j], diagonal[j]
        for k in range(len(signs)):
            slope += factors[j, k] * image[k]
            curvature += factors[j, k] ** 2 * signs[k]
        best = _least(z[j], slope, curvature, lasso[j])
        move = best - z[j]
        if move:
            z[j] = best
            for k in range(len(signs)):
                image[k] += move * factors[j, k] * signs[k]


@kernel
def sweep_sparse(
    root: tuple[Ints, Ints, Floats],
    means: Floats,
    diagonal: Floats,
    lasso: Floats,
    z: Floats,
    slopes: Floats,
    image: Floats,
) -> None:
    """A few such sweeps, for R'R - outer(means, means) with its `diagonal` raised as given.

    `root` has R's compressed columns, and `image` a zero for each of its rows.
    """
    starts, rows, values = root
    start, shift = z.copy(), 0.0
    raised = diagonal + means * means
    for j in range(len(z)):
        for at in range(starts[j], starts[j + 1]):
            raised[j] -= values[at] * values[at]
    for _ in range(_SPARSE_SWEEPS):
        for j in range(len(z)):
            entries = range(np.uintp(starts[j]), np.uintp(starts[j + 1]))
            slope = slopes[j] + raised[j] * (z[j] - start[j]) - means[j] * shift
            for at in entries:
                slope += values[at] * image[np.uintp(rows[at])]
            best = _least(z[j], slope, diagonal[j], lasso[j])
            move = best - z[j]
            if move:
                z[j] = best
                shift += move * means[j]
                for at in entries:
                    image[np.uintp(rows[at])] += move * values[at]


@kernel
def settle(upper: Floats, lasso: Floats, z: Floats, slopes: Floats) -> None:
    """Go to the minimum of the quadratic whose Cholesky factor is `upper`, changing no sign.

    A penalised coordinate that reaches zero stays there, and is rotated out of the factor.
    """
    size = len(z)
    while True:
        step = -slopes
        for j in range(size):
            step[j] /= upper[j, j]
            solved, row, rest = step[j], upper[j, j + 1 :], step[j + 1 :]
            for i in range(len(row)):
                rest[i] -= solved * row[i]
        for j in range(size - 1, -1, -1):
            known, row, rest = 0.0, upper[j, j + 1 :], step[j + 1 :]
            for i in range(len(row)):
                known += rest[i] * row[i]
            step[j] = (step[j] - known) / upper[j, j]
        length, blocked = 1.0, -1
        for j in range(size):
            if lasso[j] > 0 and z[j] * step[j] < 0 and abs(z[j]) < length * abs(step[j]):
                length, blocked = -z[j] / step[j], j
        for j in range(size):
            z[j] += length * step[j]
            slopes[j] *= 1 - length
        if blocked < 0:
            return
        z[blocked] = slopes[blocked] = 0.0
        spare = upper[blocked].copy()
        for j in range(size):
            upper[blocked, j] = upper[j, blocked] = 0.0
        upper[blocked, blocked] = 1.0
        for j in range(blocked + 1, size):
            radius = math.hypot(upper[j, j], spare[j])
            cosine, sine = upper[j, j] / radius, spare[j] / radius
            row, rest = upper[j, j:], spare[j:]
            for i in range(len(row)):
                row[i], rest[i] = cosine * row[i] + sine * rest[i], cosine * rest[i] - sine * row[i]
