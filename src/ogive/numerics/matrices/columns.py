"""Some columns of a design, stored one after another, as coordinate descent needs them.

`Columns` multiplies by them, and gives their weighted `Root`, from which come least-squares steps.
The columns are those of X - centre, without the intercept's.
"""

from typing import Any, Final, NamedTuple

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels import column_descent
from ogive.numerics.kernels.sparse import Compressed, add_gram
from ogive.numerics.kernels.transposition import transposed
from ogive.numerics.matrices.design import Design
from ogive.numerics.matrices.sparse import Sparse

# Costs, in the units of `Design.row_cost`.
_SPARSE_ENTRY_COST: Final = 3  # in a sweep, which reads it twice
_DENSE_ENTRY_COST: Final = 0.5
_COLUMN_COST: Final = 100  # of a sweep, for each column
_ROW_COST: Final = 10  # and for each row
_DENSE_PRODUCT_COST: Final = 0.05  # for each entry of a Gram matrix, and each row
_SPARSE_PRODUCT_COST: Final = 2.5  # the same, if both columns have a value there


class Root(NamedTuple):
    """R = sqrt(weights)[:, None] * X for some columns, in single precision.

    Attributes
    ----------
    columns
        R transposed, as an array or in compressed form.
    means
        The columns' weighted means times the root of the total weight; zero without an intercept.
        The Gram matrix of the centred columns is then ``R'R - outer(means, means)``.
    squares
        The diagonal of R'R.
    """

    columns: Any
    n_rows: int
    means: Floats
    squares: Floats

    def centred_gram(self) -> Floats:
        """``R'R - outer(means, means)``, summed in double precision."""
        if isinstance(self.columns, Compressed):
            half = np.zeros((1 + len(self.means),) * 2)  # with a column for the intercept
            rows = transposed(self.columns, self.n_rows)
            add_gram(rows, np.arange(self.n_rows), np.ones(self.n_rows), half)
            gram = half[1:, 1:] + half[1:, 1:].T
        else:
            columns = self.columns.astype(np.float64)
            gram = columns @ columns.T
        return gram - np.outer(self.means, self.means)


class Columns(NamedTuple):
    """The `chosen` columns of a matrix, which is `stored` transposed, as an array or compressed."""

    stored: Any
    chosen: Ints
    n_rows: int

    @classmethod
    def of(cls, design: Design, chosen: Ints) -> "Columns":
        """Some columns of X, in rising order. Only those are copied, unless X is sparse."""
        if isinstance(design, Sparse):
            return cls(design.by_columns, chosen, design.n_rows)
        return cls(design.transposed_block(chosen), np.arange(len(chosen)), design.n_rows)

    def take(self, positions: Ints) -> "Columns":
        """Some of these columns, without a copy."""
        return Columns(self.stored, self.chosen[positions], self.n_rows)

    def sums(self, factors: Floats) -> Floats:
        """``factors @ X``, for one factor in each row."""
        return column_descent.sums(self.stored, self.chosen, factors)

    def times(self, coef: Floats) -> Floats:
        """``X @ coef``"""
        product = np.zeros(self.n_rows)
        column_descent.add_product(self.stored, self.chosen, coef, product)
        return product

    def root(self, weights: Floats, has_intercept: bool) -> Root:
        """The columns under the rows' `weights`."""
        scales = np.sqrt(weights)
        moments = np.empty((2, len(self.chosen)))
        root: Any
        if isinstance(self.stored, Compressed):
            starts = np.zeros(1 + len(self.chosen), np.uintp)
            np.cumsum(self._sparse_lengths(), out=starts[1:])
            size = int(starts[-1])
            root = Compressed(starts, np.empty(size, np.uint32), np.empty(size, np.float32))
            column_descent.fill_sparse_root(self.stored, self.chosen, scales, root, moments)
        else:
            root = np.empty((len(self.chosen), self.n_rows), np.float32)
            column_descent.fill_dense_root(self.stored, self.chosen, scales, root, moments)
        sums, squares = moments
        return Root(root, self.n_rows, sums * (has_intercept / np.sqrt(weights.sum())), squares)

    def costs(self) -> tuple[float, float]:
        """What a sweep of coordinate descent costs, and what the Gram matrix does."""
        width = len(self.chosen)
        overhead = _COLUMN_COST * width + _ROW_COST * self.n_rows
        if isinstance(self.stored, Compressed):
            entries = float(self._sparse_lengths().sum())
            products = entries**2 / self.n_rows
            sweep = overhead + _SPARSE_ENTRY_COST * entries
            return sweep, 5 * sweep + _SPARSE_PRODUCT_COST * products
        entries = width * self.n_rows
        sweep = overhead + _DENSE_ENTRY_COST * entries
        return sweep, 2 * sweep + _DENSE_PRODUCT_COST * width * entries

    def _sparse_lengths(self) -> Ints:
        starts = self.stored.starts
        return np.asarray(starts[1:][self.chosen] - starts[self.chosen])
