"""Triangular factors R with R'R = H, for a Hessian or Gram matrix H that may be singular.

`Cholesky` factors H itself. `stacked_triangle` and `triangle_of_columns` work by QR from rows A
with A'A = H, which keeps twice as many digits where H is ill-conditioned.
"""

from typing import Final

import numpy as np
from scipy.linalg import lapack

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import FitError

_QR_BLOCK: Final = 32  # LAPACK's block size, in columns
# The relative rise of the diagonal: at first for each variable, its growth, and its limit.
_JITTER_PER_VARIABLE: Final = 2e-15
_JITTER_GROWTH: Final = 100
_MOST_JITTER: Final = 1e12


def stacked_triangle(*blocks: Floats) -> Floats:
    """The R of the QR factorisation of some blocks of rows, one above the other."""
    rows = np.vstack(blocks)
    return np.asarray(np.linalg.qr(rows, mode="r")) if len(rows) else rows


def triangle_of_columns(upper: Floats, columns: Ints) -> Floats:
    """The R of the QR factorisation of ``upper[:, columns]``, for a square upper triangle.

    The rows with the same numbers as the `columns`, which must rise, are a triangle already. Only
    the other rows need rotating in.
    """
    if len(columns) == len(upper):
        return upper
    selected = upper[:, columns]
    triangle = selected[columns]
    other_rows = np.delete(selected, columns, axis=0)
    return np.asarray(lapack.dtpqrt(0, min(len(columns), _QR_BLOCK), triangle, other_rows)[0])


def log_determinants_and_inverses(matrices: Floats) -> tuple[Floats, Floats]:
    """Those of a stack of symmetric matrices; -inf and zeros for one not positive definite."""
    inverse_roots = np.zeros(matrices.shape)
    log_determinants = np.full(len(matrices), -np.inf)
    for inverse_root, matrix in zip(inverse_roots, matrices, strict=True):
        lower, failed = lapack.dpotrf(matrix.T, lower=True)
        if not failed and len(matrix):
            inverse_root[:] = lapack.dtrtri(lower, lower=True, overwrite_c=True)[0]
    diagonals = inverse_roots.diagonal(axis1=1, axis2=2)
    is_definite = (diagonals > 0).all(axis=1)
    inverse_roots[~is_definite] = 0.0  # LAPACK may have let NaN through
    log_determinants[is_definite] = -2 * np.log(diagonals[is_definite]).sum(axis=1)
    return log_determinants, inverse_roots.mT @ inverse_roots


class Cholesky:
    """The Cholesky factor of a symmetric matrix. Calling it multiplies by the matrix's inverse.

    Only the lower triangle is read. The diagonal is raised by a share near its rounding error, and
    by more only if the matrix is indefinite. That does not depend on the variables' units, and
    makes dependent columns share a step instead of failing.

    Attributes
    ----------
    upper
        The upper triangle R, for which R'R is the matrix with its raised diagonal.
    diagonal
        The size of each entry on the matrix's diagonal, with 1 in place of 0.
    """

    def __init__(self, matrix: Floats) -> None:
        size = len(matrix)
        self.diagonal = np.abs(matrix.diagonal())
        self.diagonal[self.diagonal == 0] = 1.0
        jitter = _JITTER_PER_VARIABLE * max(size, 10)
        while jitter < _MOST_JITTER:
            lower = matrix.copy()
            lower.ravel()[:: size + 1] = self.diagonal * (1 + jitter)
            self.upper, failed = lapack.dpotrf(lower.T, overwrite_a=True)
            if not failed:
                return
            jitter *= _JITTER_GROWTH
        raise FitError("The Hessian of the objective is not finite.")

    def __call__(self, gradient: Floats) -> Floats:
        # Two triangular solves: several times faster than dpotrs for one vector.
        half = lapack.dtrtrs(self.upper, gradient, trans=1)[0]
        solution: Floats = lapack.dtrtrs(self.upper, half, overwrite_b=True)[0]
        return solution

    @property
    def pivots(self) -> Floats:
        """The share of each diagonal entry that the earlier variables do not explain.

        For a Gram matrix it is 1 - R² of a column on the earlier ones: near 0 if it is aliased.
        """
        return np.asarray(self.upper.diagonal() ** 2 / self.diagonal)

    @property
    def least_pivot(self) -> float:
        """The smallest of the `pivots`, which is near 0 for a singular matrix."""
        return float(self.pivots.min())
