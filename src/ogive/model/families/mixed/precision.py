"""The sparse Cholesky factor of the random effects' conditional precision, A = I + B'WB.

The effects u are standard normal, and add Bu to the linear predictors. A row of B is non-zero only
at the effects of that row's groups; those entries are its *loadings*, of shape (rows, effects of a
row). W is the diagonal matrix of working weights. A *grouping* is one random term.

A symmetric matrix with A's pattern is stored as one vector of *values*: the lower triangle's first
`split` columns in compressed-column form, and then the remaining square, the *tail*, densely.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement, pairwise, takewhile
from typing import Final

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError
from ogive._util.limits import require_memory
from ogive.model.families.memberships import is_nested
from ogive.numerics.kernels import sparse_cholesky

#: The limit on the effects in the dense tail. Each factorisation then takes some seconds.
MOST_CROSSED: Final = 8000


class SparsityPattern:
    """Where A and its factor have entries.

    `codes` has each grouping's group for each row, and `widths` its number of effects for one
    group. The one with the most groups comes first. While each is nested in the next, eliminating
    them causes no fill-in. Only the others need a dense factor, as in Bates et al. (2020).
    """

    def __init__(self, codes: Sequence[Ints], widths: Sequence[int]) -> None:
        sizes = [
            (int(groups.max()) + 1) * width for groups, width in zip(codes, widths, strict=True)
        ]
        #: Where each grouping's effects begin, and then their number.
        self.firsts = np.cumsum([0, *sizes])
        self.size = int(self.firsts[-1])
        groupings = zip(self.firsts, codes, widths, strict=False)
        #: The columns of B at which each row has loadings, of shape (rows, effects of a row).
        self.effects = np.hstack(
            [
                first + groups[:, None] * width + np.arange(width)
                for first, groups, width in groupings
            ]
        )
        n_nested = 1 + len([*takewhile(lambda pair: is_nested(*pair), pairwise(codes))])
        #: How many effects are in the sparse part; and how many are in the dense tail.
        self.split = int(self.firsts[n_nested])
        self.tail = int(self.size - self.firsts[n_nested])
        if self.tail > MOST_CROSSED:
            raise InputError(
                f"The groups that cross the largest grouping have {self.tail:,} effects; the "
                f"limit is {MOST_CROSSED:,}."
            )
        # Each row adds to A's entry for every pair of its effects. An entry's key is its index in
        # the matrix, counted column by column.
        pairs = np.array([*combinations_with_replacement(range(sum(widths)), 2)])
        require_memory(24 * self.tail**2 + 48 * len(codes[0]) * len(pairs), "The random effects")
        columns, rows = (self.effects[:, side] for side in pairs.T)
        is_sparse = pairs[:, 0] < sum(widths[:n_nested])
        keys, entries = np.unique((columns * self.size + rows)[:, is_sparse], return_inverse=True)
        #: The sparse part's row indices; and where each of its columns starts among them.
        self.rows = keys % self.size
        self.starts = np.searchsorted(keys, np.arange(self.split + 1) * self.size)
        #: For each row, where each pair of its effects stands among the values.
        self.slots = len(keys) + (columns - self.split) * self.tail + rows - self.split
        self.slots[:, is_sparse] = entries.reshape(len(rows), -1)
        self.slots = np.ascontiguousarray(self.slots)
        #: Where A's diagonal stands among the values.
        self.diagonal = np.append(
            self.starts[:-1], len(keys) + np.arange(self.tail) * (self.tail + 1)
        )

    def matrix(self, loadings: Floats) -> sparse.csr_array:
        """B, as a sparse matrix of shape (rows, all effects)."""
        starts = np.arange(0, loadings.size + 1, loadings.shape[1])
        entries = loadings.ravel(), self.effects.ravel(), starts
        return sparse.csr_array(entries, shape=(len(loadings), self.size))

    def blocks(self, values: Floats, rows: Ints) -> Floats:
        """For some rows, the square block of a symmetric matrix that belongs to their effects."""
        width = self.effects.shape[1]
        pairs = np.zeros((width, width), np.intp)
        pairs[np.triu_indices(width)] = np.arange(self.slots.shape[1])
        return np.asarray(values[self.slots[rows][:, np.maximum(pairs, pairs.T)]])

    def tail_of(self, values: Floats) -> Floats:
        """The dense part of some values, as a view."""
        return values[len(self.rows) :].reshape(self.tail, self.tail)


class PrecisionFactor:
    """The Cholesky factor L of A = LL', for given loadings and working weights of the rows."""

    def __init__(self, pattern: SparsityPattern, loadings: Floats, weights: Floats) -> None:
        self.pattern = pattern
        self.values = np.zeros(len(pattern.rows) + pattern.tail**2)
        self.values[pattern.diagonal] = 1.0
        sparse_cholesky.assemble(pattern.slots, loadings, weights, self.values)
        self._sparse = (pattern.starts, pattern.rows, self.values)
        self._tail = pattern.tail_of(self.values)
        sparse_cholesky.eliminate(*self._sparse, self._tail)
        if pattern.tail:
            lapack.dpotrf(self._tail.T, lower=True, overwrite_a=True, clean=False)

    @property
    def pivots(self) -> Floats:
        """The diagonal of L. The sum of its logarithms is half of log det A."""
        return self.values.take(self.pattern.diagonal)

    def solve(self, vector: Floats) -> Floats:
        """A⁻¹ times a vector, by forward and back substitution."""
        out = np.array(vector, np.float64)
        sparse_cholesky.forward(*self._sparse, out)
        rest = out[self.pattern.split :]
        if len(rest):
            half = lapack.dtrtrs(self._tail.T, rest, lower=True)[0]
            rest[:] = lapack.dtrtrs(self._tail.T, half, lower=True, trans=1)[0]
        sparse_cholesky.backward(*self._sparse, out)
        return out

    def inverse(self) -> Floats:
        """The selected inverse: the values of A⁻¹ where the pattern has entries."""
        inverse = self.values.copy()
        tail = self.pattern.tail_of(inverse)
        if tail.size:
            lapack.dpotri(tail.T, lower=True, overwrite_c=True)
        sparse_cholesky.invert(*self._sparse, inverse, tail)
        return inverse
