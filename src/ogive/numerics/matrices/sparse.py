"""The design matrix Z = [1, X - centre] for a SciPy sparse X, never made dense as a whole.

Centring would fill in the zeros, so a column is centred only if it has none and needs it. See
`Design` for what each operation computes.
"""

import copy
from functools import cached_property
from typing import Any, Final, Self

import numpy as np

from ogive._util.arrays import Array, Floats, Ints, Mask
from ogive._util.errors import InputError
from ogive._util.lazy import scipy
from ogive.numerics.kernels import dual_ascent, sparse
from ogive.numerics.kernels.threads import Bounds, chunk_bounds, each, total
from ogive.numerics.kernels.transposition import transposed
from ogive.numerics.matrices.design import (
    LEAST_MEAN_SQUARE,
    LEVERAGE_CAP,
    Design,
    frozen,
    spread_over,
)

_TILE: Final = 32  # rows that the kernels take at a time
_SUBSAMPLE_ROWS: Final = 256
_FIRST_LOOK_ROWS: Final = 6  # in which a column must be non-zero before centring is considered
_FAR_FROM_ZERO: Final = 100  # a column's median, in interquartile ranges, above which it is centred
_MOST_ENTRIES_TO_SCAN: Final = 30  # per column. With more, looking for empty columns is too dear.
_LEAST_ROWS_FOR_THREADS: Final = 10_000  # in joining the chunks of a copy
# In a table, over this share of the entries are 1, and the number of entries in a row has less than
# this coefficient of variation.
_LEAST_INDICATOR_SHARE: Final = 0.2
_MOST_TABLE_VARIATION: Final = 0.25

# Costs, in entries of a dense matrix. Sparse entries cost more, being read and written scattered.
_ENTRY_COST: Final = 3
_GRAM_ROW_COST: Final = 10
_GRAM_ENTRY_COST: Final = 4


class Sparse(Design):
    """A sparse matrix. CSR floats with 32-bit indices are read in place; others are converted once.

    Parameters
    ----------
    matrix
        X - centre. Unlike in a dense design, the centre has already been subtracted. A row's
        entries may be in any order, and may repeat a column.
    centre
        What was subtracted from each column; by default nothing.
    numeric
        Which columns are not part of a categorical term; by default all.
    """

    def __init__(
        self, matrix: Any, centre: Floats | None = None, numeric: Mask | None = None
    ) -> None:
        matrix = matrix.tocsr()
        self.matrix = matrix
        self.n_rows, n_columns = matrix.shape
        self.width = 1 + n_columns
        self.centre = np.zeros(n_columns) if centre is None else centre
        self._numeric = numeric
        self._entries_per_row: float = matrix.nnz / max(self.n_rows, 1)
        self.row_cost = _ENTRY_COST * self._entries_per_row
        self.tile = _TILE
        values = matrix.data[: matrix.nnz]
        self.rows = sparse.Compressed(
            frozen(matrix.indptr.astype(np.uintp)),
            frozen(np.ascontiguousarray(matrix.indices[: matrix.nnz], np.int32).view(np.uint32)),
            frozen(np.ascontiguousarray(values, None if values.dtype == np.float32 else float)),
        )

    @classmethod
    def checked(cls, matrix: Any) -> Self:
        """The design of a user's matrix. Kernels trust its indices, so they are tested here."""
        design = cls(matrix)
        starts, columns, _ = design.rows

        def has_bad_column(bounds: Bounds) -> Any:
            start, stop = bounds
            return columns[starts[start] : starts[stop]].max(initial=0) >= design.width - 1

        has_bad_start = (starts[1:] < starts[:-1]).any()
        if has_bad_start or any(each(has_bad_column, design._pass_bounds(1, summing=True))):
            raise InputError("X is a malformed sparse matrix: its indices are out of range.")
        return design

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.matrix, self.centre, self._numeric)

    @cached_property
    def _with_repeats_summed(self) -> "Sparse | None":
        """A copy in which a row's entries in one column are added up; None if none repeat.

        Products are right either way, but squares of entries are not.
        """

        def has_repeats(bounds: Bounds) -> bool:
            return sparse.repeats_a_column(self.rows, *bounds, self.width)

        if not any(each(has_repeats, self._pass_bounds(1, summing=True))):
            return None
        summed = self.matrix.astype(np.float64)
        summed.sum_duplicates()
        return Sparse(summed, self.centre)

    @property
    def _without_repeats(self) -> "Sparse":
        return self._with_repeats_summed or self

    @cached_property
    def _subsample(self) -> Any:
        """A few rows from all over the matrix, as a SciPy matrix."""
        return self.matrix[spread_over(self.n_rows, _SUBSAMPLE_ROWS)]

    # Other rows, columns and centres

    def centred(self) -> "Sparse":
        # Only a column without zeros can have a mean that dwarfs its spread, as timestamps do.
        if not (self._may_have_full_column() and len(self.mostly_nonzero_columns)):
            return self
        filled = self._subsample[:, self.mostly_nonzero_columns].toarray().astype(np.float64)
        filled = np.sort(filled, axis=0)
        medians = filled[len(filled) // 2]
        interquartile_ranges = filled[3 * len(filled) // 4] - filled[len(filled) // 4]
        is_far = np.abs(medians) > _FAR_FROM_ZERO * interquartile_ranges
        if not is_far.any():
            return self
        matrix = self._without_repeats.matrix
        shift = np.zeros(self.width - 1)
        shift[self.mostly_nonzero_columns[is_far]] = medians[is_far]
        has_zeros = np.bincount(matrix.indices, minlength=len(shift)) < self.n_rows
        shift[has_zeros] = 0.0
        if not shift.any():
            return self
        entries = matrix.data - shift[matrix.indices], matrix.indices, matrix.indptr
        return Sparse(type(matrix)(entries, shape=matrix.shape), self.centre + shift, self._numeric)

    def _may_have_full_column(self) -> bool:
        """Whether some column has an entry in each of a very few rows."""
        starts, columns, _ = self.rows
        rows = spread_over(self.n_rows, _FIRST_LOOK_ROWS).tolist()
        by_row = [set(columns[starts[row] : starts[row + 1]].tolist()) for row in rows]
        return bool(set.intersection(*by_row))

    def with_centre(self, centre: Floats) -> Self:
        shift = centre - self.centre
        if not shift.any():
            return self
        shifts = scipy.sparse.csr_array(np.ones((self.n_rows, 1))) @ scipy.sparse.csr_array(
            shift[None]
        )
        return type(self)(self.matrix - shifts, centre, self._numeric)

    def followed_by(self, other: Self) -> Self:
        return type(self)(
            scipy.sparse.vstack([self.matrix, other.matrix], "csr"), self.centre, self._numeric
        )

    def take(self, chosen: Ints) -> Self:
        return type(self)(self.matrix[chosen], self.centre, self._numeric)

    def select(self, columns: Ints) -> Self:
        if len(columns) == len(self.centre):
            return self
        starts, _, values = self.rows
        new_columns = np.full(self.width - 1, -1, np.int32)
        new_columns[columns] = np.arange(len(columns))

        # One allocation is paged in far faster than one for each chunk would be.
        kept_columns = np.empty(len(values), np.int32)
        kept_values = np.empty_like(values)

        def of_chunk(bounds: Bounds) -> tuple[Array, Array, Array]:
            """The number of kept entries in each row, their columns, and their values."""
            start, stop = bounds
            room = slice(starts[start], starts[stop])
            ends = np.empty(stop - start, np.intp)
            out = sparse.Compressed(ends, kept_columns[room], kept_values[room])
            count = sparse.keep_columns(self.rows, new_columns, start, stop, out)
            return np.diff(ends, prepend=0), out.columns[:count], out.values[:count]

        by_chunk = each(of_chunk, self._pass_bounds(1, summing=False))
        by_array = list(zip(*by_chunk, strict=True))
        counts, indices, data = each(
            np.concatenate, by_array, self.n_rows > _LEAST_ROWS_FOR_THREADS
        )
        indptr = np.append(0, counts.cumsum()).astype(self.matrix.indptr.dtype)
        matrix = type(self.matrix)((data, indices, indptr), shape=(self.n_rows, len(columns)))
        numeric = None if self._numeric is None else self._numeric[columns]
        return type(self)(matrix, self.centre[columns], numeric)

    def block(self, chosen: Ints) -> Floats:
        return np.column_stack([np.ones(len(chosen)), self.matrix[chosen].toarray()])

    def in_single_precision(self) -> Self:
        return self._with_float32_loss()

    # Products

    def gram(self, chosen: Ints, weights: Floats, single_precision: bool = False) -> Floats:
        def of_chunk(bounds: Bounds) -> Floats:
            start, stop = bounds
            half = np.zeros((self.width, self.width))
            sparse.add_gram(self.rows, chosen[start:stop], weights[start:stop], half)
            return half

        half: Floats = total(of_chunk, chunk_bounds(len(chosen), self.gram_cost, self.width**2))
        return half + half.T

    @property
    def gram_cost(self) -> float:
        entries = self._entries_per_row
        return _GRAM_ROW_COST + entries * (_GRAM_ENTRY_COST + entries)

    @cached_property
    def by_columns(self) -> sparse.Compressed:
        """A copy of X - centre whose compressed rows are its columns."""
        return transposed(self.rows, self.width - 1)

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        if weights.shape[1] > 1:
            return self.sums(weights), self._squared.sums(weights)
        rows = self._without_repeats.rows
        row_weights = np.ascontiguousarray(weights[:, 0])

        def of_chunk(bounds: Bounds) -> Floats:
            moments = np.zeros((self.width, 2))
            sparse.add_moments(rows, row_weights, *bounds, moments[1:])
            return moments

        moments = total(of_chunk, self._pass_bounds(2, summing=True))
        moments[0] = row_weights.sum()
        return moments[None, :, 0].copy(), moments[None, :, 1].copy()

    @cached_property
    def _squared(self) -> "Sparse":
        """A design whose passes read each entry's square. Its `matrix` is not squared."""
        squared = copy.copy(self._without_repeats)
        squares = frozen(np.square(squared.rows.values, dtype=float))
        squared.rows = squared.rows._replace(values=squares)
        return squared

    def curvatures(
        self, weights: Floats, variances: Floats, working_weights: Floats
    ) -> tuple[Floats, Floats]:
        """``weights @ Z``, and the loss's curvature by each column, as in `add_curvatures`."""

        def of_chunk(bounds: Bounds) -> Floats:
            sums = np.zeros((self.width, 2))
            dual_ascent.add_curvatures(
                self.rows, weights, variances, working_weights, *bounds, sums
            )
            return sums

        sums, curvatures = total(of_chunk, self._pass_bounds(2, summing=True)).T.copy()
        return sums, curvatures

    def scaled(self, scales: Floats) -> tuple[sparse.Compressed, Floats]:
        """``X * scales`` in float32, as kernels read it, and the squared length of each row."""
        values = np.empty(len(self.rows.values), np.float32)
        lengths = np.empty(self.n_rows)

        def of_chunk(bounds: Bounds) -> None:
            dual_ascent.scale_columns(self.rows, scales, *bounds, values, lengths)

        each(of_chunk, self._pass_bounds(1, summing=False))
        return self.rows._replace(values=frozen(values)), lengths

    # What the columns and rows are like

    @property
    def is_numeric(self) -> Mask:
        return super().is_numeric if self._numeric is None else self._numeric

    @cached_property
    def mostly_nonzero_columns(self) -> Ints:
        counts = np.bincount(self._subsample.indices, minlength=self.width - 1)
        return np.flatnonzero(2 * counts > self._subsample.shape[0])

    def is_tabular(self) -> bool:
        """Whether X seems to encode a table, and not texts.

        A table's rows are mostly non-zero, or have indicators and about equally many entries.
        """
        if 2 * self._entries_per_row > self.width:
            return True
        starts, _, values = self.rows
        some_values = values[spread_over(len(values), _SUBSAMPLE_ROWS)]
        if np.count_nonzero(some_values == 1) <= _LEAST_INDICATOR_SHARE * len(some_values):
            return False
        return bool(np.diff(starts).std() < _MOST_TABLE_VARIATION * self._entries_per_row)

    def used_columns(self) -> Ints:
        if self.matrix.nnz > _MOST_ENTRIES_TO_SCAN * self.width:
            return super().used_columns()
        is_used = np.zeros(self.width - 1, bool)
        is_used[self.matrix.indices] = True
        return np.flatnonzero(is_used)

    @cached_property
    def approximate_leverage(self) -> Floats:
        _, mean_squares = self.moments(np.full((self.n_rows, 1), 1 / self.n_rows))
        scale = np.maximum(mean_squares[0, 1:], LEAST_MEAN_SQUARE) ** -0.5
        leverage = np.ones(self.n_rows)

        def of_chunk(bounds: Bounds) -> None:
            sparse.add_lengths(self.rows, scale, LEVERAGE_CAP, *bounds, leverage)

        each(of_chunk, self._pass_bounds(1, summing=False))
        return leverage

    @cached_property
    def typical_sizes(self) -> Floats:
        """The geometric mean size of each column's non-zeros in a subsample.

        A column that has none there gets the median size of all entries.
        """
        sizes = np.abs(self._subsample.data, dtype=np.float64)
        logs = np.log(sizes[sizes > 0])
        columns = self._subsample.indices[sizes > 0] + 1
        counts = np.bincount(columns, minlength=self.width)
        typical = np.full(self.width, np.exp(np.median(logs)) if len(logs) else 1.0)
        typical[columns] = np.exp(np.bincount(columns, logs)[columns] / counts[columns])
        typical[0] = 1.0
        return typical

    def first_not_finite(self) -> tuple[int, int, float] | None:
        starts, columns, values = self.rows
        is_bad = ~np.isfinite(values)
        if not is_bad.any():
            return None
        entry = is_bad.argmax()
        row = np.searchsorted(starts, np.uintp(entry), side="right") - 1
        return int(row), int(columns[entry]), float(values[entry])
