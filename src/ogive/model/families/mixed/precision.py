"""The sparse Cholesky factor of the random effects' conditional precision, A = I + B'WB.

The effects u are standard normal, and add Bu to the linear predictors. A row of B is non-zero only
at the effects of that row's groups; those entries are its *loadings*, of shape (effects of a row,
rows). W is the diagonal matrix of working weights. A *grouping* is one random term.

The first groupings are *nested*, each in the next, and eliminating them causes no fill-in. The
others are *crossed* with them, and are left to `schur`. A symmetric matrix with A's pattern is
stored as one vector of *values*: its lower triangle, in compressed columns.
"""

import copy
from collections.abc import Sequence
from itertools import combinations_with_replacement, pairwise, takewhile
from typing import Self

import numpy as np
from scipy import sparse

from ogive._util.arrays import Floats, Ints
from ogive._util.limits import require_memory
from ogive.model.families.memberships import is_nested
from ogive.model.families.mixed.schur import (
    CompressedRows,
    DenseSchur,
    KrylovSchur,
    SchurComplement,
)
from ogive.numerics.kernels import sparse_cholesky


class SparsityPattern:
    """Where A and the sparse part of its factor have entries.

    `codes` has each grouping's group for each row, and `widths` its number of effects for one
    group. The groupings come in their `elimination_order`.
    """

    #: The probes with which `KrylovSchur` treats the crossed effects. With none, they are exact.
    probes: Floats | None = None

    def __init__(self, codes: Sequence[Ints], widths: Sequence[int]) -> None:
        sizes = [
            (int(groups.max()) + 1) * width for groups, width in zip(codes, widths, strict=True)
        ]
        #: Where each grouping's effects begin, and then their number.
        self.firsts = np.cumsum([0, *sizes])
        self.size = int(self.firsts[-1])
        groupings = zip(self.firsts, codes, widths, strict=False)
        #: The columns of B at which each row has loadings, of shape (effects of a row, rows).
        self.effects = np.array(
            [first + groups * width + k for first, groups, width in groupings for k in range(width)]
        )
        #: How many of the groupings are nested; and how many effects those and the others have.
        self.n_nested = 1 + len([*takewhile(lambda pair: is_nested(*pair), pairwise(codes))])
        self.split = int(self.firsts[self.n_nested])
        self.n_crossed = self.size - self.split
        self._index_entries()

        # Which of the nested columns' values lie in the crossed effects' rows, and where.
        n_values = self.starts[self.split]
        self.coupled = np.flatnonzero(self.rows[:n_values] >= self.split)
        self._coupling = (
            np.searchsorted(self.coupled, self.starts[: self.split + 1]),
            (self.rows[self.coupled] - self.split).astype(np.uint32),
        )
        self._own = (
            self.starts[self.split :] - n_values,
            (self.rows[n_values:] - self.split).astype(np.uint32),
        )

    def _index_entries(self) -> None:
        """Find A's entries: each row adds to the one for every pair of its effects."""
        pairs = np.array([*combinations_with_replacement(range(len(self.effects)), 2)])
        require_memory(48 * self.effects.shape[1] * len(pairs), "The random effects")
        is_diagonal = np.equal(*pairs.T)
        # An entry's key is its index in the matrix, counted column by column.
        columns, rows = (self.effects[side] for side in pairs[~is_diagonal].T)
        diagonal = np.arange(self.size) * (self.size + 1)
        keys = np.append(diagonal, columns * self.size + rows)
        keys, entries = np.unique(keys, return_inverse=True)
        #: Each value's row; and where each column starts among them, with its diagonal.
        self.rows = keys % self.size
        self.starts = np.append(entries[: self.size], len(keys))
        #: For each pair of a row's effects, and each row, where it stands among the values.
        self.slots = np.empty((len(pairs), self.effects.shape[1]), np.intp)
        self.slots[is_diagonal] = self.starts.take(self.effects)
        self.slots[~is_diagonal] = entries[self.size :].reshape(rows.shape)

    def with_probes(self, probes: Floats | None) -> Self:
        """The same pattern, with other `probes`."""
        pattern = copy.copy(self)
        pattern.probes = probes
        return pattern

    def take(self, rows: Ints) -> Self:
        """The same pattern for some of the rows, which must leave no entry empty."""
        pattern = copy.copy(self)
        pattern.effects = self.effects.take(rows, axis=1)
        pattern.slots = self.slots.take(rows, axis=1)
        return pattern

    def matrix(self, loadings: Floats) -> sparse.csr_array:
        """B, as a sparse matrix of shape (rows, all effects)."""
        starts = np.arange(0, loadings.size + 1, len(loadings))
        entries = loadings.T.ravel(), self.effects.T.ravel(), starts
        return sparse.csr_array(entries, shape=(loadings.shape[1], self.size))

    def product(self, loadings: Floats, effects: Floats) -> Floats:
        """Bu, for a vector u of all effects."""
        return sparse_cholesky.multiply(self.effects, loadings, effects)

    def sums(self, loadings: Floats, factors: Floats) -> Floats:
        """B'r, for a vector r that has a factor for each row."""
        sums = np.zeros(self.size)
        sparse_cholesky.add_transposed(self.effects, loadings, factors, sums)
        return sums

    def covariances(self, loadings: Floats, values: Floats) -> tuple[Floats, Floats]:
        """Each row's b'u: its covariances with that row's effects, and its variance.

        `values` are those of the effects' covariance. The first result has the loadings' shape.
        """
        with_effects = sparse_cholesky.row_block_products(self.slots, loadings, values)
        return with_effects, np.einsum("ij,ij->j", with_effects, loadings)

    def blocks(self, values: Floats, rows: Ints) -> Floats:
        """For some rows, the square block of a symmetric matrix that belongs to their effects."""
        width = len(self.effects)
        pairs = np.zeros((width, width), np.intp)
        pairs[np.triu_indices(width)] = np.arange(len(self.slots))
        return np.asarray(values[self.slots.T[rows][:, np.maximum(pairs, pairs.T)]])

    @property
    def coupling_lengths(self) -> Ints:
        """With how many crossed effects each nested one shares an entry."""
        return np.diff(self._coupling[0])

    def schur_complement(self, values: Floats) -> SchurComplement:
        """The crossed effects' Schur complement, given values whose nested columns are L's."""
        own = CompressedRows(*self._own, values[self.starts[self.split] :])
        coupling = CompressedRows(*self._coupling, values.take(self.coupled))
        if self.probes is None:
            return DenseSchur(own, coupling)
        return KrylovSchur(own, coupling, self.probes)


def elimination_order(codes: Sequence[Ints]) -> list[int]:
    """The groupings' order: the one with most groups, a chain that nests it, and then the rest."""
    counts = [np.count_nonzero(np.bincount(groups)) for groups in codes]
    largest, *others = np.argsort(np.negative(counts), kind="stable").tolist()
    nested = [largest]
    for k in others:
        if is_nested(codes[nested[-1]], codes[k]):
            nested.append(k)
    return nested + [k for k in others if k not in nested]


class PrecisionFactor:
    """The Cholesky factor L of A = LL', for given loadings and working weights of the rows."""

    def __init__(self, pattern: SparsityPattern, loadings: Floats, weights: Floats) -> None:
        self.pattern = pattern
        values = np.zeros(len(pattern.rows))
        values[pattern.starts[:-1]] = 1.0
        sparse_cholesky.assemble(pattern.slots, loadings, weights, values)
        self._nested = (pattern.starts[: pattern.split + 1], pattern.rows, values)
        sparse_cholesky.eliminate(*self._nested)
        #: A conditional precision's root for each effect: for the nested ones, L's diagonal.
        self.pivots = values.take(pattern.starts[: pattern.split])
        self.crossed = pattern.schur_complement(values) if pattern.n_crossed else None
        if self.crossed:
            self.pivots = np.append(self.pivots, self.crossed.pivots)

    def log_determinant(self) -> float:
        """log det A."""
        nested = 2 * float(np.log(self.pivots[: self.pattern.split]).sum())
        return nested + self.crossed.log_determinant() if self.crossed else nested

    def solve(self, vector: Floats, tol: float = 1e-9) -> Floats:
        """A⁻¹ times a vector, by forward and back substitution. `tol` is for `KrylovSchur`."""
        out = np.array(vector, np.float64)
        sparse_cholesky.forward(*self._nested, out)
        if self.crossed:
            out[self.pattern.split :] = self.crossed.solve(out[self.pattern.split :], tol)
        sparse_cholesky.backward(*self._nested, out)
        return out

    def inverse(self) -> Floats:
        """The selected inverse: the values of A⁻¹, which is the gradient of `log_determinant`."""
        pattern = self.pattern
        inverse = np.zeros(len(pattern.rows))
        if self.crossed:
            own, products = self.crossed.inverse()
            inverse[pattern.starts[pattern.split] :] = own
            inverse[pattern.coupled] = products
        sparse_cholesky.invert(*self._nested, inverse)
        return inverse
