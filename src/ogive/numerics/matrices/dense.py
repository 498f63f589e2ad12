"""The design matrix Z = [1, X - centre], for a dense X or a table's columns, read in place.

The compiled kernels subtract each column's centre as they read, so centring makes no copy. See
`Design` for what each operation computes.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Final, Self

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive.numerics.kernels import coded_products, dense, dense_softmax, passes
from ogive.numerics.kernels.codes import Coded
from ogive.numerics.kernels.passes import Targets
from ogive.numerics.kernels.threads import Bounds, chunk_bounds, each, total
from ogive.numerics.kernels.vectors import apply_by_chunks
from ogive.numerics.matrices.design import (
    EMPTY,
    LEAST_MEAN_SQUARE,
    LEVERAGE_CAP,
    Design,
    NewtonResult,
    Strengths,
    frozen,
    spread_over,
)

#: The size of the subsample whose median is a column's centre.
CENTRE_ROWS: Final = 21
#: The size of the subsample whose mean squares standardise the columns for `approximate_leverage`.
LEVERAGE_ROWS: Final = 1024
_TYPICAL_SIZE_ROWS: Final = 64
_RARE_COLUMN_ENTRIES: Final = 2**19  # that are read for the columns that hardly vary in those rows
_ROUNDING: Final = 1e-13  # a relative difference between values that does not make them distinct

_NARROW: Final = 80  # the most columns for which the kernels' own products are faster than BLAS's
#: The most columns for `newton`, whose Cholesky factorisation is slower than LAPACK's.
MOST_NEWTON_COLUMNS: Final = 200
_GRAM_BLOCK_ENTRIES: Final = 65_536  # that are copied for BLAS at a time
_LEAST_GRAM_BLOCK_ROWS: Final = 1024
# Products may be centred afterwards if the centre's squared length is at most this many times a
# centred row's. Beyond that, too many digits would cancel.
_MOST_CENTRE_RATIO: Final = 1e3
# The softmax's cost for a row, in the units of `row_cost`: its products, and its exponentials.
_SOFTMAX_PRODUCTS_PER_READ: Final = 8
_SOFTMAX_COST_PER_CLASS: Final = 20

_NO_CODES: Final = Coded(frozen(np.empty((0, 0), np.int32)), EMPTY.reshape(0, 0))

# The layouts and types of number whose passes have been compiled, or loaded, in this process.
_compiled_layouts: set[tuple[type, Any]] = set()


class Dense(Design):
    """A dense matrix X of shape (rows, columns), with a `centre` that is zero by default.

    Contiguous float32 and float64 matrices are used as they are; others are copied once.
    """

    def __init__(self, values: Array, centre: Floats | None = None) -> None:
        if values.dtype not in (np.float64, np.float32):
            values = values.astype(np.float64)
        if not (values.flags.forc and values.flags.aligned):
            values = np.array(values, order="C")
        self.values = frozen(values)
        self._set_shape(values.shape[0], values.shape[1], centre)
        if values.flags.c_contiguous:
            self.rows = dense.RowMajor(self.values, self.centre)
            self.tile = 16 if self.width > 400 else 64  # fewer wide rows fit in the cache
        else:
            addresses = values.ctypes.data + values.strides[1] * np.arange(self.width - 1)
            self._read_by_columns(addresses, self.values[:, 0])

    def _set_shape(self, n_rows: int, n_columns: int, centre: Floats | None) -> None:
        self.n_rows = n_rows
        self.width = 1 + n_columns
        self.row_cost = n_columns
        self.centre = np.zeros(n_columns) if centre is None else centre

    def _read_by_columns(self, addresses: Ints, first_column: Array) -> None:
        self.rows = dense.ColumnMajor(addresses, first_column, self.centre)
        self.tile = 128 if self.width > 200 else 512  # longer, since loops run down the columns

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.values, self.centre)  # `rows` may hold addresses in this process

    # Other rows, columns and centres

    def _uncentred_rows(self, chosen: Ints) -> Array:
        """``X[chosen]``, in X's own type and layout."""
        if self.values.flags.c_contiguous:
            return self.values.take(chosen, axis=0)
        return self.values.T.take(chosen, axis=1).T

    def _scaled_block(self, chosen: Ints, factors: Floats, dtype: type) -> Array:
        """``factors[:, None] * Z[chosen]``"""
        out: Array = np.empty((len(chosen), self.width), dtype)
        dense.gather(self.rows, chosen, factors, out)
        return out

    def matrix(self) -> Array:
        """A copy of X, not centred."""
        return self._uncentred_rows(np.arange(self.n_rows))

    def take(self, chosen: Ints) -> "Dense":
        return Dense(self._uncentred_rows(chosen), self.centre)

    def block(self, chosen: Ints) -> Floats:
        return self._scaled_block(chosen, np.ones(len(chosen)), np.float64)

    def select(self, columns: Ints) -> Self:
        if len(columns) == len(self.centre):
            return self
        if not self.values.flags.c_contiguous:
            return type(self)(self.values.T[columns].T, self.centre[columns])
        out = np.empty((self.n_rows, len(columns)), self.values.dtype)
        apply_by_chunks(lambda x, to: x.take(columns, 1, to, "clip"), self.values, out)
        return type(self)(out, self.centre[columns])

    def transposed_block(self, columns: Ints) -> Floats:
        return np.subtract(self.select(columns).values.T, self.centre[columns, None], order="C")

    def centred(self) -> Self:
        return self.with_centre(self._middle_values())

    def _middle_values(self) -> Floats:
        """The median of a few rows. It is one of the values, so centring makes a constant 0."""
        subsample = np.sort(self._uncentred_rows(spread_over(self.n_rows, CENTRE_ROWS)), axis=0)
        return np.array(subsample[len(subsample) // 2], np.float64)

    def with_centre(self, centre: Floats) -> Self:
        return type(self)(self.values, centre)

    def followed_by(self, other: "Dense") -> "Dense":
        return Dense(np.concatenate([self.matrix(), other.matrix()]), self.centre)

    def in_single_precision(self) -> Design | None:
        if isinstance(self.rows, dense.RowMajor) and self.values.itemsize == 4:
            return self._with_float32_loss()
        # Passes wait for memory, so a copy of half the size pays. It is centred before rounding.
        copy = np.empty((self.n_rows, self.width - 1), np.float32)

        def of_chunk(bounds: Bounds) -> None:
            start, stop = bounds
            dense.copy_rows(self.rows, start, copy[start:stop])

        each(of_chunk, self._pass_bounds(1, summing=False))
        return Dense(copy)._with_float32_loss()

    # Passes over all rows

    def group_sums(self, groups: Ints, n_groups: int, factors: Floats) -> Floats:
        sums = np.zeros((n_groups, self.width))
        coded_products.add_group_sums(self.rows, _NO_CODES, groups, factors, sums)
        return sums

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        n_weightings = weights.shape[1]

        def of_chunk(bounds: Bounds) -> Floats:
            moments = np.zeros((2, n_weightings, self.width - 1))
            dense.add_moments(self.rows, weights, *bounds, moments)
            return moments

        sums, squares = total(of_chunk, self._pass_bounds(n_weightings, summing=True))
        of_intercept = weights.sum(axis=0)
        return np.column_stack([of_intercept, sums]), np.column_stack([of_intercept, squares])

    def loss_and_gradient(self, coef: Floats, targets: Targets) -> tuple[float, Floats]:
        if len(coef) == 1:
            return super().loss_and_gradient(coef, targets)
        padded = dense_softmax.padded(coef, self.precision)

        def of_chunk(bounds: Bounds) -> Floats:
            sums = np.zeros(coef.size + 1)  # the gradient, and then the loss
            gradient = sums[:-1].reshape(coef.shape)
            sums[-1] = dense_softmax.loss_and_gradient(
                self.rows, padded, targets, *bounds, gradient
            )
            return sums

        row_cost = coef.size / _SOFTMAX_PRODUCTS_PER_READ + _SOFTMAX_COST_PER_CLASS * len(coef)
        sums = total(of_chunk, chunk_bounds(self.n_rows, row_cost, coef.size))
        return float(sums[-1]), sums[:-1].reshape(coef.shape)

    def newton_sums(self, coef: Floats, targets: Targets) -> tuple[float, Floats, Floats]:
        if self.width > _NARROW:
            return super().newton_sums(coef, targets)
        gradient = np.zeros((1, self.width))
        hessian = np.zeros((self.width, self.width))
        kernel_coef = self._to_kernel_layout(coef)
        loss = passes.newton_sums(self.rows, kernel_coef, targets, self.tile, gradient[0], hessian)
        return loss, gradient, hessian

    def newton(
        self, start: Floats, targets: Targets, penalty: Strengths, tol: float, max_steps: int
    ) -> NewtonResult | None:
        if self.width > MOST_NEWTON_COLUMNS:
            return None
        self._compile_passes(start[None], targets)
        columns = self.rows, None, self.width
        return self._compiled_newton(columns, start, targets, penalty, tol, max_steps)

    def _compile_passes(self, coef: Floats, targets: Targets) -> None:
        """Compile the usual passes at a memory layout's first fit, so a larger fit won't wait."""
        numbers = self.rows.values if isinstance(self.rows, dense.RowMajor) else self.rows.like
        layout = type(self.rows), numbers.dtype
        if layout not in _compiled_layouts:
            self.loss_and_gradient(coef, targets)
            self.sums(self.linear_predictors(coef))
            _compiled_layouts.add(layout)

    # Products of columns, and of rows

    def gram(self, chosen: Ints, weights: Floats, single_precision: bool = False) -> Floats:
        step = max(_LEAST_GRAM_BLOCK_ROWS, _GRAM_BLOCK_ENTRIES // self.width)
        dtype = np.float32 if single_precision else np.float64

        def of_chunk(bounds: Bounds) -> Floats:
            start, stop = bounds
            gram = np.zeros((self.width, self.width))
            if self.width <= _NARROW:
                dense.narrow_gram(self.rows, chosen[start:stop], weights[start:stop], gram)
                return gram
            for low in range(start, stop, step):
                high = min(low + step, stop)
                block = self._scaled_block(chosen[low:high], np.sqrt(weights[low:high]), dtype)
                gram += block.T @ block
            return gram

        gram: Floats = total(of_chunk, chunk_bounds(len(chosen), self.gram_cost, self.width**2))
        return gram

    def row_products(self, weights: Floats) -> Floats:
        """With equal weights, X is multiplied first and centred afterwards, if few digits cancel.

        With c the centre and ``s = X @ c - c @ c / 2``, the product of the centred rows i and j is
        ``X[i] @ X[j] - s[i] - s[j]``.
        """
        if isinstance(self, SeparateColumns) or self.values.itemsize == 4 or np.ptp(weights):
            return super().row_products(weights)
        subsample = self.block(spread_over(self.n_rows, 5))[:, 1:]
        least_square = np.vecdot(subsample, subsample).min()
        if not self.centre @ self.centre <= _MOST_CENTRE_RATIO * least_square:
            return super().row_products(weights)

        def of_strip(bounds: Bounds) -> Floats:
            start, stop = bounds
            strip = self.values[:, start:stop]
            centre = self.centre[start:stop]
            return np.vstack([strip @ strip.T, strip @ centre - centre @ centre / 2])

        sums = total(of_strip, self._column_bounds())
        products, shifts = sums[:-1], sums[-1]
        return np.asarray(weights[0] * (products - shifts - shifts[:, None]))

    # What the columns and rows are like

    @cached_property
    def _leverage_and_sums(self) -> tuple[Floats, Floats]:
        """`approximate_leverage`, and the `column_sums` that the same pass gives for nothing."""
        subsample = self.block(spread_over(self.n_rows, LEVERAGE_ROWS))[:, 1:]
        mean_squares = np.einsum("ij,ij->j", subsample, subsample) / len(subsample)
        # A column that does not vary in the subsample reaches the cap wherever it does vary.
        scale = np.maximum(mean_squares, LEAST_MEAN_SQUARE) ** -0.5
        leverage = np.ones(self.n_rows)

        def of_chunk(bounds: Bounds) -> Floats:
            sums = np.zeros(self.width - 1)
            dense.add_lengths_and_sums(self.rows, scale, LEVERAGE_CAP, *bounds, leverage, sums)
            return sums

        sums = total(of_chunk, self._pass_bounds(1, summing=True))
        return leverage, np.append(self.n_rows, sums)

    @property
    def approximate_leverage(self) -> Floats:
        return self._leverage_and_sums[0]

    @property
    def column_sums(self) -> Floats:
        is_known = "_leverage_and_sums" in vars(self)
        return self._leverage_and_sums[1] if is_known else super().column_sums

    @cached_property
    def typical_sizes(self) -> Floats:
        subsample = self.block(spread_over(self.n_rows, _TYPICAL_SIZE_ROWS))
        sizes, n_steps = _robust_ranges(subsample, self.centre)
        rare = np.flatnonzero(n_steps[1:] < 3)
        if len(rare):  # these show too few values, and need a longer look
            n_looked_at = max(_RARE_COLUMN_ENTRIES // len(rare), _TYPICAL_SIZE_ROWS)
            subsample = self.select(rare).block(spread_over(self.n_rows, n_looked_at))
            rare_sizes, _ = _robust_ranges(subsample, self.centre[rare])
            sizes[1 + rare] = rare_sizes[1:]
        return np.where(np.isnan(sizes), 1.0, sizes)

    def first_not_finite(self) -> tuple[int, int, float] | None:
        for start, stop in chunk_bounds(self.n_rows, self.row_cost):
            values = self._uncentred_rows(np.arange(start, stop))
            bad_entries = np.argwhere(~np.isfinite(values))
            if len(bad_entries):
                row, column = bad_entries[0]
                return int(start + row), int(column), float(values[row, column])
        return None


def _robust_ranges(block: Floats, centre: Floats) -> tuple[Floats, Ints]:
    """A range for each column of a block of Z, and the number of steps between its distinct values.

    The range is the median step times that number, and NaN for a constant column. An extreme code
    such as 999999 makes only one step, however common it is.
    """
    block = np.sort(block, axis=0)
    steps = np.diff(block, axis=0, append=np.full_like(block[:1], np.nan))
    steps[steps <= _ROUNDING * np.abs(block + np.append(0.0, centre))] = 0.0
    n_steps = np.count_nonzero(steps > 0, axis=0)
    steps = np.sort(np.where(steps > 0, steps, np.nan), axis=0)  # NaN sorts last
    medians = steps[np.maximum(n_steps - 1, 0) // 2, np.arange(len(n_steps))]
    return medians * n_steps, n_steps


class SeparateColumns(Dense):
    """One or more vectors, such as a table's columns, that are not copied into a matrix."""

    def __init__(self, columns: Sequence[Floats], centre: Floats | None = None) -> None:
        self.columns = [np.require(column, np.float64, ["C", "A"]) for column in columns]
        self._set_shape(len(columns[0]), len(columns), centre)
        addresses = np.array([column.ctypes.data for column in self.columns], np.intp)
        self._read_by_columns(addresses, frozen(self.columns[0]))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.columns, self.centre)

    def _uncentred_rows(self, chosen: Ints) -> Array:
        return np.array([column.take(chosen) for column in self.columns]).T

    def with_centre(self, centre: Floats) -> Self:
        return type(self)(self.columns, centre)

    def transposed_block(self, columns: Ints) -> Floats:
        block = np.array([self.columns[j] for j in columns.tolist()]).reshape(-1, self.n_rows)
        return np.asarray(block - self.centre[columns, None])

    def select(self, columns: Ints) -> Dense:  # type: ignore[override]
        return of_columns([self.columns[j] for j in columns], self.n_rows, self.centre[columns])


def of_columns(columns: Sequence[Floats], n_rows: int, centre: Floats | None = None) -> Dense:
    """The design of any number of vectors. With none, it has only the intercept's column."""
    return SeparateColumns(columns, centre) if len(columns) else Dense(np.empty((n_rows, 0)))
