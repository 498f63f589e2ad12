"""What is left of the effects' precision once the nested groupings are eliminated.

That is the Schur complement S = T - C'C, over the effects of the *crossed* groupings. T is the
precision's own block for them, and C holds the Cholesky factor's entries between the nested effects
and them. Both are sparse, but S is not. `DenseSchur` forms and factors it, in a time that grows as
the cube of its size. `KrylovSchur` only multiplies by it, in a time that grows as the rows, as
Kündig and Sigrist (2025) do for the whole precision.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Final, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from ogive._util.arrays import Floats, Ints
from ogive.numerics import lanczos
from ogive.numerics.kernels import schur
from ogive.numerics.kernels.threads import total
from ogive.numerics.optimize.newton import conjugate_gradients

#: The share of C's entries from which its products are quicker as a dense matrix's.
DENSE_SHARE: Final = 0.15
_MOST_SOLVE_STEPS: Final = 2000
_PROBES_AT_ONCE: Final = 8  # which fill a cache line


class CompressedRows(NamedTuple):
    """A sparse matrix whose row j has the entries from ``starts[j]`` to ``starts[j + 1]``."""

    starts: Ints
    columns: Ints
    values: Floats

    @property
    def rows(self) -> Ints:
        """Each entry's row."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def dense(self, width: int) -> Floats:
        """The plain matrix, which has `width` columns."""
        entries = self.values, self.columns, self.starts
        return np.asarray(sparse.csr_array(entries, (len(self.starts) - 1, width)).toarray())


class SelectedInverse(NamedTuple):
    """The entries of S⁻¹ where T's upper triangle has entries, and those of CS⁻¹ where C has."""

    own: Floats
    products: Floats


class SchurComplement(ABC):
    """S, given T's upper triangle as `own` and C as `coupling`."""

    #: A conditional precision's root for each effect. They are not all positive unless S is.
    pivots: Floats

    def __init__(self, own: CompressedRows, coupling: CompressedRows) -> None:
        self._own = own
        self._coupling = coupling
        self.size = len(own.starts) - 1

    @abstractmethod
    def solve(self, vector: Floats, tol: float) -> Floats:
        """S⁻¹ times a vector. Iterations may leave a relative residual of `tol`."""

    @abstractmethod
    def inverse(self) -> SelectedInverse:
        """Some entries of S⁻¹, taken as the gradient of `log_determinant` by S."""

    def log_determinant(self) -> float:
        """log det S."""
        return 2 * float(np.log(self.pivots).sum())


class DenseSchur(SchurComplement):
    """S by its dense Cholesky factor, which is exact."""

    def __init__(self, own: CompressedRows, coupling: CompressedRows) -> None:
        super().__init__(own, coupling)
        is_dense = len(coupling.values) > DENSE_SHARE * (len(coupling.starts) - 1) * self.size
        self._dense_coupling = coupling.dense(self.size) if is_dense else None
        # An upper triangle's transpose is a lower one in the column order that LAPACK takes.
        lower = own.dense(self.size).T
        if self._dense_coupling is None:
            schur.subtract_gram(coupling, lower.T)
        else:
            lower = blas.dsyrk(-1, self._dense_coupling.T, 1, lower, lower=True, overwrite_c=True)
        self._factor = lapack.dpotrf(lower, lower=True, overwrite_a=True, clean=False)[0]
        self.pivots = self._factor.diagonal()

    def solve(self, vector: Floats, tol: float) -> Floats:
        half = lapack.dtrtrs(self._factor, vector, lower=True)[0]
        return np.asarray(lapack.dtrtrs(self._factor, half, lower=True, trans=1)[0])

    def inverse(self) -> SelectedInverse:
        inverse = lapack.dpotri(self._factor, lower=True)[0].T
        inverse += np.triu(inverse, 1).T
        own = inverse[self._own.rows, self._own.columns]
        coupling = self._coupling
        if self._dense_coupling is None:
            return SelectedInverse(own, schur.dense_products(coupling, inverse))
        products = self._dense_coupling @ inverse
        return SelectedInverse(own, products[coupling.rows, coupling.columns])


class KrylovSchur(SchurComplement):
    """S by its products with vectors. Solutions are exact, and the rest is estimated.

    With D its diagonal, S = D^½ M D^½. So log det S is log det D, which is nearly all of it, plus
    log det M, which `lanczos` estimates from the columns of `probes`.
    """

    def __init__(self, own: CompressedRows, coupling: CompressedRows, probes: Floats) -> None:
        super().__init__(own, coupling)
        self._probes = probes
        squares = np.bincount(coupling.columns, coupling.values**2, self.size)
        self._diagonal = own.values[own.starts[:-1]] - squares
        self.pivots = np.sqrt(self._diagonal)

    def scaled_product(self, vectors: Floats) -> Floats:
        """M times the columns of a matrix."""
        scales = 1 / self.pivots[:, None]
        return scales * schur.multiply(self._own, self._coupling, scales * vectors)

    def solve(self, vector: Floats, tol: float) -> Floats:
        return conjugate_gradients(
            lambda direction, _: schur.multiply(
                self._own, self._coupling, direction.reshape(-1, 1)
            ).ravel(),
            lambda residual: residual / self._diagonal,
            vector,
            tol**2,
            _MOST_SOLVE_STEPS,
        )

    @cached_property
    def _estimate(self) -> Floats:
        """log det M, followed by the `SelectedInverse` of its gradient by S at a fixed D."""

        def of_probes(first: int) -> Floats:
            probes = self._probes[:, first : first + _PROBES_AT_ONCE]
            value, vectors, factors = lanczos.log_determinant(self.scaled_product, probes)
            vectors /= self.pivots[:, None]
            entries = schur.low_rank_entries(self._own, self._coupling, vectors, factors)
            return np.append(value, entries)

        return np.asarray(total(of_probes, range(0, self._probes.shape[1], _PROBES_AT_ONCE)))

    def log_determinant(self) -> float:
        return super().log_determinant() + float(self._estimate[0])

    def inverse(self) -> SelectedInverse:
        own = self._own
        coupling = self._coupling
        gradient, products = np.split(self._estimate[1:], [len(own.values)])
        # With G that gradient, the one by D is (1 - diag(GS)) / D.
        on_diagonal = own.starts[:-1]
        terms = gradient * own.values
        with_schur = np.add.reduceat(terms, on_diagonal) - terms[on_diagonal]
        with_schur += np.bincount(own.columns, terms)
        with_schur -= np.bincount(coupling.columns, products * coupling.values, self.size)
        by_diagonal = (1 - with_schur) / self._diagonal
        gradient = gradient.copy()
        gradient[on_diagonal] += by_diagonal
        products = products + by_diagonal.take(coupling.columns) * coupling.values
        return SelectedInverse(gradient, products)
