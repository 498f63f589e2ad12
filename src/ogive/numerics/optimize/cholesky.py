"""Solving with a Hessian that may be singular."""

import numpy as np
from scipy.linalg import lapack

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import FitError


def stacked_triangle(*blocks: Floats) -> Floats:
    """The R of the QR factorisation of some blocks of rows, one above the other."""
    rows = np.vstack(blocks)
    return np.asarray(np.linalg.qr(rows, mode="r")) if len(rows) else rows


def triangle_of_columns(upper: Floats, columns: Ints) -> Floats:
    """The R of some of a triangle's columns. Only the other columns' rows need rotating in."""
    if len(columns) == len(upper):
        return upper
    some = upper[:, columns]
    triangle, rest = some[columns], np.delete(some, columns, axis=0)
    return np.asarray(lapack.dtpqrt(0, min(len(columns), 32), triangle, rest)[0])


class Cholesky:
    """The metric of a symmetric matrix, of which only the lower triangle is read.

    The diagonal is raised by a relative hair, and by more only if the matrix is indefinite.
    That is free of units, and makes dependent columns share a step instead of failing.
    """

    def __init__(self, matrix: Floats) -> None:
        size = len(matrix)
        self.diagonal = diagonal = np.abs(matrix.diagonal())
        diagonal[diagonal == 0] = 1.0
        jitter = 2e-15 * max(size, 10)
        while jitter < 1e12:
            lower = matrix.copy()
            lower.ravel()[:: size + 1] = diagonal * (1 + jitter)
            self.upper, failed = lapack.dpotrf(lower.T, overwrite_a=True)
            if not failed:
                return
            jitter *= 100
        raise FitError("The curvature of the objective is not finite.")

    def __call__(self, gradient: Floats) -> Floats:
        # Two triangular solves: several times faster than dpotrs for one vector.
        half = lapack.dtrtrs(self.upper, gradient, trans=1)[0]
        solution: Floats = lapack.dtrtrs(self.upper, half, overwrite_b=True)[0]
        return solution

    @property
    def pivots(self) -> Floats:
        """The share of each variable's curvature that the earlier ones do not explain."""
        return np.asarray(self.upper.diagonal() ** 2 / self.diagonal)

    @property
    def least_pivot(self) -> float:
        """The smallest of them."""
        return float(self.pivots.min())
