"""The curvature of the random effects, I + B'WB, where each row of B has loads on a few of them."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, pairwise, takewhile

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError
from ogive._util.limits import require_memory
from ogive.model.families.memberships import is_nested
from ogive.numerics.kernels import sparse_cholesky as elimination

MOST_CROSSED = 8000  # effects; each factorisation then takes some seconds


class SparsityPattern:
    """Where the matrix has entries, given each grouping's codes and its effects for one group.

    The groupings come with the largest first. While each is nested in the next, eliminating them
    fills in nothing. Only the others need a dense factor, as in Bates et al. (2020).
    """

    def __init__(self, codes: Sequence[Ints], widths: Sequence[int]) -> None:
        sizes = [(int(own.max()) + 1) * width for own, width in zip(codes, widths, strict=True)]
        #: Where each grouping's effects begin, and then their number.
        self.firsts = np.cumsum([0, *sizes])
        self.size = int(self.firsts[-1])
        parts = zip(self.firsts, codes, widths, strict=False)
        #: The effects of each row.
        self.effects = np.hstack([at + own[:, None] * w + np.arange(w) for at, own, w in parts])
        nested = 1 + len([*takewhile(lambda pair: is_nested(*pair), pairwise(codes))])
        self.split, self.tail = int(self.firsts[nested]), int(self.size - self.firsts[nested])
        if self.tail > MOST_CROSSED:
            raise InputError(
                f"The groups that cross the largest grouping have {self.tail:,} effects; the "
                f"limit is {MOST_CROSSED:,}."
            )
        pairs = np.array([*combinations_with_replacement(range(sum(widths)), 2)])
        require_memory(24 * self.tail**2 + 48 * len(codes[0]) * len(pairs), "The random effects")
        columns, rows = (self.effects[:, side] for side in pairs.T)
        is_sparse = pairs[:, 0] < sum(widths[:nested])
        keys, places = np.unique((columns * self.size + rows)[:, is_sparse], return_inverse=True)
        self.rows = keys % self.size
        self.starts = np.searchsorted(keys, np.arange(self.split + 1) * self.size)
        #: For each row, where each pair of its effects stands among the values.
        self.slots = len(keys) + (columns - self.split) * self.tail + rows - self.split
        self.slots[:, is_sparse] = places.reshape(len(rows), -1)
        self.slots = np.ascontiguousarray(self.slots)
        self.diagonal = np.append(
            self.starts[:-1], len(keys) + np.arange(self.tail) * (self.tail + 1)
        )

    def matrix(self, loads: Floats) -> sparse.csr_array:
        """B itself."""
        starts = np.arange(0, loads.size + 1, loads.shape[1])
        entries = loads.ravel(), self.effects.ravel(), starts
        return sparse.csr_array(entries, shape=(len(loads), self.size))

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
    """Cholesky's factor, under some loads and weights of the rows."""

    def __init__(self, pattern: SparsityPattern, loads: Floats, weights: Floats) -> None:
        self.pattern, self.values = pattern, np.zeros(len(pattern.rows) + pattern.tail**2)
        self.values[pattern.diagonal] = 1.0
        elimination.assemble(pattern.slots, loads, weights, self.values)
        self._sparse, self._tail = (
            (pattern.starts, pattern.rows, self.values),
            pattern.tail_of(self.values),
        )
        elimination.eliminate(*self._sparse, self._tail)
        if pattern.tail:
            lapack.dpotrf(self._tail.T, lower=True, overwrite_a=True, clean=False)

    @property
    def pivots(self) -> Floats:
        """Its diagonal."""
        return self.values.take(self.pattern.diagonal)

    def solve(self, vector: Floats) -> Floats:
        """The matrix's inverse times a vector."""
        out = np.array(vector, np.float64)
        elimination.forward(*self._sparse, out)
        if len(rest := out[self.pattern.split :]):
            half = lapack.dtrtrs(self._tail.T, rest, lower=True)[0]
            rest[:] = lapack.dtrtrs(self._tail.T, half, lower=True, trans=1)[0]
        elimination.backward(*self._sparse, out)
        return out

    def inverse(self) -> Floats:
        """The values of the matrix's inverse, where the matrix has entries."""
        inverse = self.values.copy()
        if (tail := self.pattern.tail_of(inverse)).size:
            lapack.dpotri(tail.T, lower=True, overwrite_c=True)
        elimination.invert(*self._sparse, inverse, tail)
        return inverse
