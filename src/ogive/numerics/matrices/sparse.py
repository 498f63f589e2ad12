"""A SciPy sparse matrix, which is never made dense."""

import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from ogive._util.arrays import Array, Floats, Ints, Mask
from ogive._util.errors import InputError
from ogive.numerics.kernels import sparse
from ogive.numerics.kernels.threads import chunk_bounds, each, total
from ogive.numerics.matrices.design import LEVERAGE_CAP, Design, frozen, spread_over


class Sparse(Design):
    """CSR floats with 32-bit indices are read in place; other forms are converted once.

    `centre` has already been subtracted from the stored values. `numeric` is `is_numeric`, if some
    columns are a category's.
    """

    def __init__(
        self, matrix: Any, centre: Floats | None = None, numeric: Mask | None = None
    ) -> None:
        self.matrix = matrix = matrix.tocsr()
        self.n_rows, columns = matrix.shape
        self.width = 1 + columns
        self.centre = np.zeros(columns) if centre is None else centre
        self._numeric = numeric
        self._row_entries: float = matrix.nnz / max(self.n_rows, 1)
        self.row_cost = 3 * self._row_entries  # scattered reads and writes
        self.tile = 32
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

        def is_astray(span: tuple[int, int]) -> Any:
            return columns[starts[span[0]] : starts[span[1]]].max(initial=0) >= design.width - 1

        if (starts[1:] < starts[:-1]).any() or any(each(is_astray, design._spans(1, summing=True))):
            raise InputError("X is a malformed sparse matrix: its indices are out of range.")
        return design

    @cached_property
    def _summed(self) -> "Sparse | None":
        """The matrix with repeated entries added up, which squares need; None if it has none."""
        parts = self._spans(1, summing=True)
        if not any(each(lambda s: sparse.repeats_a_column(self.rows, *s, self.width), parts)):
            return None
        summed = self.matrix.astype(np.float64)
        summed.sum_duplicates()
        return Sparse(summed, self.centre)

    @cached_property
    def _pilot(self) -> Any:
        return self.matrix[spread_over(self.n_rows, 256)]

    @cached_property
    def filled_columns(self) -> Ints:
        counts = np.bincount(self._pilot.indices, minlength=self.width - 1)
        return np.flatnonzero(2 * counts > self._pilot.shape[0])

    def centred(self) -> "Sparse":
        # Only a column without zeros can have a mean that dwarfs its spread, as timestamps do.
        starts, columns, _ = self.rows
        some = (columns[starts[r] : starts[r + 1]] for r in spread_over(self.n_rows, 6).tolist())
        if not (
            set.intersection(*(set(own.tolist()) for own in some)) and len(self.filled_columns)
        ):
            return self
        pilot = np.sort(self._pilot[:, self.filled_columns].toarray().astype(np.float64), axis=0)
        middle = pilot[len(pilot) // 2]
        remote = np.abs(middle) > 100 * (pilot[3 * len(pilot) // 4] - pilot[len(pilot) // 4])
        if not remote.any():
            return self
        matrix = (self._summed or self).matrix
        shift = np.zeros(self.width - 1)
        shift[self.filled_columns[remote]] = middle[remote]
        shift[np.bincount(matrix.indices, minlength=len(shift)) < self.n_rows] = 0.0
        if not shift.any():
            return self
        parts = (matrix.data - shift[matrix.indices], matrix.indices, matrix.indptr)
        return Sparse(type(matrix)(parts, shape=matrix.shape), self.centre + shift, self._numeric)

    def with_centre(self, centre: Floats) -> Self:
        if not (shift := centre - self.centre).any():
            return self
        shifts = csr_array(np.ones((self.n_rows, 1))) @ csr_array(shift[None])
        return type(self)(self.matrix - shifts, centre, self._numeric)

    def followed_by(self, other: Self) -> Self:
        return type(self)(vstack([self.matrix, other.matrix], "csr"), self.centre, self._numeric)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.matrix, self.centre, self._numeric)

    @property
    def is_numeric(self) -> Mask:
        return super().is_numeric if self._numeric is None else self._numeric

    def take(self, chosen: Ints) -> Self:
        return type(self)(self.matrix[chosen], self.centre, self._numeric)

    def select(self, columns: Ints) -> Self:
        if len(columns) == len(self.centre):
            return self
        places, (starts, _, values) = np.full(self.width - 1, -1, np.int32), self.rows
        places[columns] = np.arange(len(columns))

        # One allocation is paged in far faster than one for each span would be.
        kept_columns, kept_values = np.empty(len(values), np.int32), np.empty_like(values)

        def of_span(span: tuple[int, int]) -> tuple[Array, Array, Array]:
            room, ends = slice(*starts[list(span)]), np.empty(span[1] - span[0], np.intp)
            out = sparse.Compressed(ends, kept_columns[room], kept_values[room])
            count = sparse.keep_columns(self.rows, places, *span, out)
            return np.diff(ends, prepend=0), out.columns[:count], out.values[:count]

        parts = zip(*each(of_span, self._spans(1, summing=False)), strict=True)
        lengths, indices, data = each(np.concatenate, list(parts), self.n_rows > 10_000)
        entries = data, indices, np.append(0, lengths.cumsum()).astype(self.matrix.indptr.dtype)
        matrix = type(self.matrix)(entries, shape=(self.n_rows, len(columns)))
        numeric = None if self._numeric is None else self._numeric[columns]
        return type(self)(matrix, self.centre[columns], numeric)

    def block(self, chosen: Ints) -> Floats:
        return np.column_stack([np.ones(len(chosen)), self.matrix[chosen].toarray()])

    def gram(self, chosen: Ints, weights: Floats, rough: bool = False) -> Floats:
        def of_span(span: tuple[int, int]) -> Floats:
            half = np.zeros((self.width, self.width))
            sparse.add_gram(self.rows, chosen[slice(*span)], weights[slice(*span)], half)
            return half

        half: Floats = total(of_span, chunk_bounds(len(chosen), self.gram_cost, self.width**2))
        return half + half.T

    def root(self, weights: Floats, has_intercept: bool) -> Any:
        """The R in compressed columns for which R'R is `gram`, with or without its leading 1."""
        root = self._by_columns.copy()
        root.data *= np.sqrt(weights).take(root.indices)
        root.data[: self.n_rows] *= has_intercept
        return root

    @cached_property
    def _by_columns(self) -> Any:
        ones = np.ones((self.n_rows, 1))
        return hstack([ones, (self._summed or self).matrix], "csc", np.float64)

    @property
    def gram_cost(self) -> float:
        return 10 + self._row_entries * (4 + self._row_entries)

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        if weights.shape[1] > 1:
            return self.sums(weights), self._squared.sums(weights)
        rows, own = (self._summed or self).rows, np.ascontiguousarray(weights[:, 0])

        def of_span(span: tuple[int, int]) -> Floats:
            sums = np.zeros((self.width, 2))
            sparse.add_moments(rows, own, *span, sums[1:])
            return sums

        sums = total(of_span, self._spans(2, summing=True))
        sums[0] = own.sum()
        return sums[None, :, 0].copy(), sums[None, :, 1].copy()

    @cached_property
    def _squared(self) -> "Sparse":
        squared = copy.copy(self._summed or self)
        squared.rows = squared.rows._replace(
            values=frozen(np.square(squared.rows.values, dtype=float))
        )
        return squared

    def in_single_precision(self) -> Self:
        return self._in_single_precision()

    def used_columns(self) -> Ints:
        if self.matrix.nnz > 30 * self.width:  # too dear to look
            return super().used_columns()
        is_used = np.zeros(self.width - 1, bool)
        is_used[self.matrix.indices] = True
        return np.flatnonzero(is_used)

    @cached_property
    def approximate_leverage(self) -> Floats:
        squares = self.moments(np.full((self.n_rows, 1), 1 / self.n_rows))[1][0, 1:]
        scale, lengths = np.maximum(squares, 1e-200) ** -0.5, np.ones(self.n_rows)
        parts = self._spans(1, summing=False)
        each(lambda span: sparse.add_lengths(self.rows, scale, LEVERAGE_CAP, *span, lengths), parts)
        return lengths

    @cached_property
    def typical_sizes(self) -> Floats:
        sizes, columns = np.abs(self._pilot.data, dtype=np.float64), self._pilot.indices
        logs, columns = np.log(sizes[sizes > 0]), columns[sizes > 0] + 1
        seen = np.bincount(columns, minlength=self.width)
        typical = np.full(self.width, np.exp(np.median(logs)) if len(logs) else 1.0)
        typical[columns] = np.exp(np.bincount(columns, logs)[columns] / seen[columns])
        typical[0] = 1.0
        return typical

    def first_not_finite(self) -> tuple[int, int, float] | None:
        starts, columns, values = self.rows
        if (bad := ~np.isfinite(values)).any():
            entry = bad.argmax()
            row = np.searchsorted(starts, np.uintp(entry), side="right") - 1
            return int(row), int(columns[entry]), float(values[entry])
        return None
