"""A sparse block of design columns, which predicts with NumPy alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.lazy import scipy
from ogive.tables.tokens import entries_of_rows


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A matrix of `width` columns, in compressed rows.

    Row i has the finite `values` from ``starts[i]`` up to ``starts[i + 1]``, in the `columns` that
    stand at the same places.
    """

    starts: Ints
    columns: Ints
    values: Floats
    width: int

    @classmethod
    def zeros(cls, n_rows: int, width: int) -> "SparseRows":
        """A matrix with no entries."""
        return cls(np.zeros(n_rows + 1, np.intp), np.empty(0, np.int32), np.empty(0), width)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: Ints | slice) -> "SparseRows":
        starts, entries = entries_of_rows(self.starts, rows)
        return SparseRows(starts, self.columns[entries], self.values[entries], self.width)

    def __matmul__(self, coef: Floats) -> Floats:
        """The product with `coef`, of shape (width, k). No row's bits depend on the other rows."""
        rows = self.row_of_entries()
        products = np.empty((len(self), coef.shape[1]))
        for k, slopes in enumerate(coef.T):
            products[:, k] = np.bincount(rows, self.values * slopes[self.columns], len(self))
        return products

    def row_of_entries(self) -> Ints:
        """The row that each of the `values` is in."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def as_scipy(self) -> Any:
        """The same matrix as a CSR array."""
        starts = self.starts.astype(np.int32) if self.starts[-1] < 2**31 else self.starts
        return scipy.sparse.csr_array(
            (self.values, self.columns, starts), shape=(len(self), self.width)
        )
