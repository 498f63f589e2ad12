"""What every kind of matrix offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cache, cached_property, reduce
from itertools import combinations_with_replacement
from operator import iadd
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from ogive._util.arrays import Array, Floats, Ints, Mask
from ogive._util.errors import InputError
from ogive._util.limits import require_memory
from ogive.numerics.kernels import losses
from ogive.numerics.kernels import passes as sweeps
from ogive.numerics.kernels.intrinsics import LANES
from ogive.numerics.kernels.passes import Targets
from ogive.numerics.kernels.threads import chunk_bounds, each, total
from ogive.numerics.kernels.vectors import apply_by_chunks
from ogive.numerics.optimize.objective import Minimum

# A column counts towards a row's unusualness for at most this many variances.
LEVERAGE_CAP = 1e4
_STRIP = 512  # columns


def frozen(array: Array) -> Array:
    """A read-only view. Kernels then compile once, however callers hold their data."""
    view = array.view()
    view.setflags(write=False)
    return view


EMPTY = frozen(np.empty(0))
EXTREME_ROW_LENGTH = 1e3  # in typical sizes of a cell


def stored(column: Floats | None) -> Floats:
    """Weights or an offset as kernels take them."""
    return EMPTY if column is None else frozen(np.ascontiguousarray(column, np.float64))


def spread_over(n_rows: int, count: int) -> Ints:
    """About `count` rows from all over a table, at no period that the table could share."""
    if n_rows <= count:
        return np.arange(n_rows)
    return (_golden(count) * n_rows).astype(np.intp)


@cache
def _golden(count: int) -> Floats:
    return np.sort(np.arange(count) * 0.6180339887498949 % 1)


def not_finite(found: tuple[int, int, float] | None) -> InputError:
    """The error for a sum that is not finite, given the row, column and value at fault, if any."""
    if found is None:
        return InputError("The values are too large to compute with: their products overflow.")
    row, column, value = found
    return InputError(
        f"X contains {'NaN' if np.isnan(value) else 'infinity'} in column {column} "
        f"(row {row}). Drop or fill such values first."
    )


def _transposed(parts: list[Floats], out: Floats) -> Floats:
    """Put the sum of some matrices in `out`, transposed in strips that stay in the cache."""
    views = [out.T, *parts] if out.shape[1] > len(out) else [out, *(part.T for part in parts)]
    apply_by_chunks(lambda to, *some: np.copyto(to, reduce(np.add, some)), *views)
    return out


class NewtonResult(NamedTuple):
    """Where Newton's method ended. If it converged, it also gives what would take two passes."""

    minimum: Minimum
    #: The columns' sums under the rows' weights, and under their curvatures there.
    sums: Floats
    working_sums: Floats


class Design(ABC):
    """The matrix [1, X - centre], which is never formed.

    Coefficients have a row for each score and `width` columns, the intercept first. Scores are a
    vector where there is one for each row, and otherwise have a column for each.
    """

    n_rows: int
    width: int
    centre: Floats
    #: Entries read for one row.
    row_cost: float
    #: What the kernels read, and how many rows they take at a time.
    rows: Any
    tile: int
    #: What the loss of several classes is computed in.
    precision: type = np.float64

    @abstractmethod
    def take(self, chosen: Ints) -> Self:
        """A copy of some rows, with the same centre."""

    @abstractmethod
    def block(self, chosen: Ints) -> Floats:
        """Some rows as a plain matrix, with the leading 1."""

    @abstractmethod
    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        """The columns' sums and sums of squares, in a row for each column of `weights`."""

    def gram(self, chosen: Ints, weights: Floats, rough: bool = False) -> Floats:
        """The weighted sum of some rows' outer products; in single precision if `rough`."""
        gram = np.zeros((self.width, self.width))
        for run in self.row_chunks((0, len(chosen))):
            block = self.block(chosen[run])
            gram += (block.T * weights[run]) @ block
        return gram

    @property
    def gram_cost(self) -> float:
        """What one row adds to `gram`, in the units of `row_cost`."""
        return 2 * self.width + self.width**2 / 40  # BLAS is far faster per product than memory

    def is_small_in(self, classes: int) -> bool:
        """Whether a softmax's Hessian is best taken from one copy of the rows for each class."""
        size = self.width * classes
        return classes > 2 and size <= 300 and self.n_rows * size <= 300_000

    @property
    def approximate_leverage(self) -> Floats:
        """Roughly each row's squared length after standardising: large in a rare column."""
        return np.ones(self.n_rows)

    @property
    def filled_columns(self) -> Ints:
        """The columns of X that are mostly non-zero, and so may be strongly correlated."""
        return np.arange(self.width - 1)

    @property
    def is_numeric(self) -> Mask:
        """Which columns of X are not a category's."""
        return np.ones(self.width - 1, bool)

    def grams(self, weights_of: Callable[[int, int], Floats], outputs: int) -> Floats:
        """The matrix whose block j, k is the Gram matrix under `weights_of(j, k)`, of any sign."""
        require_memory(24 * (outputs * self.width) ** 2, "The products of all scores' columns")
        matrix = np.zeros((outputs, self.width, outputs, self.width))
        for j, k in combinations_with_replacement(range(outputs), 2):
            weights = weights_of(j, k)
            for sign in (1, -1):
                if len(chosen := np.flatnonzero(sign * weights > 0)):
                    matrix[j, :, k] += sign * self.gram(chosen, sign * weights[chosen])
            matrix[k, :, j] = matrix[j, :, k]
        return matrix.reshape(outputs * self.width, -1)

    def row_products(self, weights: Floats) -> Floats:
        """The inner products of the rows of X - centre, with a weight for each column."""
        rows, step = np.arange(self.n_rows), max(_STRIP, self.n_rows)

        def of_span(span: tuple[int, int]) -> Floats:
            products = np.zeros((self.n_rows, self.n_rows))
            for low in range(*span, step):
                columns = np.arange(low, min(low + step, span[1]))
                strip = self.select(columns).block(rows)[:, 1:]
                strip *= np.sqrt(weights[columns])
                products += strip @ strip.T
            return products

        return np.asarray(total(of_span, self._column_spans()))

    def _column_spans(self) -> list[tuple[int, int]]:
        """Few enough that their rows' products together are no larger than the matrix."""
        return chunk_bounds(
            self.width - 1, self.n_rows**2, self.n_rows**2 * max(100, self.n_rows / 16)
        )

    def quadratic_forms(self, matrix: Floats) -> Floats:
        """row @ matrix @ row for each row, given a symmetric matrix."""
        out = np.empty(self.n_rows)

        def of_span(span: tuple[int, int]) -> None:
            for rows in self.row_chunks(span):
                out[rows] = self._forms(rows, matrix)

        each(of_span, chunk_bounds(self.n_rows, 2 * self.gram_cost))
        return out

    def _forms(self, rows: Ints, matrix: Floats) -> Floats:
        block = self.block(rows)
        return np.asarray(np.vecdot(block @ matrix, block))

    def row_chunks(self, span: tuple[int, int] | None = None) -> Iterator[Ints]:
        """Runs of rows that are small enough to hold as a plain matrix."""
        start, stop = span or (0, self.n_rows)
        step = max(2 * self.width, 2**18 // self.width)
        return (np.arange(low, min(low + step, stop)) for low in range(start, stop, step))

    @property
    def column_sums(self) -> Floats:
        """The plain sum of all rows."""
        sums: Floats = self.sums(np.ones(self.n_rows))[0]
        return sums

    def centred(self) -> Self:
        """The same data with a centre near each column's middle, where that is free."""
        return self

    def in_single_precision(self) -> "Design | None":
        """The same matrix with the loss of several classes in single precision, if it can."""
        return None

    def _in_single_precision(self) -> Self:
        rough = object.__new__(type(self))
        vars(rough).update(vars(self))
        rough.precision = np.float32
        return rough

    def newton(
        self, start: Floats, targets: Targets, ridge: Floats, tol: float, most: int
    ) -> NewtonResult | None:
        """For two classes, up to `most` of Newton's steps in one call, if it offers that."""
        return None

    def used_columns(self) -> Ints:
        """The columns of X, less any that are cheaply known to be empty."""
        return np.arange(self.width - 1)

    def select(self, columns: Ints) -> "Design":
        """A copy of some columns of X, given in rising order. A lasso and aliasing need it."""
        raise NotImplementedError

    def with_centre(self, centre: Floats) -> Self:
        """The same data with a given centre, which another block of the rows chose."""
        raise NotImplementedError

    def followed_by(self, other: Self) -> Self:
        """These rows and then another block's, as a copy."""
        raise NotImplementedError

    @cached_property
    def typical_sizes(self) -> Floats:
        """Roughly each column's spread, in a way that huge cells hardly move."""
        return np.ones(self.width)

    def row_lengths(self, units: Floats) -> Floats:
        """Roughly the size of each row's cells, from two random projections of it."""
        directions = np.random.default_rng(0).standard_normal((2, 1, self.width)) / units
        return np.asarray(
            np.hypot(*map(self.linear_predictors, directions)) / np.sqrt(2 * self.width)
        )

    def has_extreme_value(self, sizes: Floats) -> Mask:
        """Which rows are far longer than cells of typical `sizes` would make them."""
        return self.row_lengths(sizes) >= EXTREME_ROW_LENGTH

    def first_not_finite(self) -> tuple[int, int, float] | None:
        """The row, column and value of a NaN or infinity in X."""
        return None

    def refuse_not_finite(self) -> NoReturn:
        """Explain a sum that came out not finite. Looking only then saves valid input a pass."""
        raise not_finite(self.first_not_finite())

    def _laid_out(self, coef: Floats, precision: type = np.float64, lanes: int = 1) -> Floats:
        """Coefficients as the kernels take them. Impossible classes fill up the last `lanes`."""
        if len(coef) == 1:
            return np.array(coef[0], np.float64)
        laid: Floats = np.zeros((self.width, -(-len(coef) // lanes) * lanes), precision)
        laid[0] = -np.inf
        _transposed([coef], laid[:, : len(coef)])
        return laid

    def _public(self, parts: list[Floats]) -> Floats:
        """The sum of some spans' sums, with a row for each score."""
        if parts[0].ndim == 1:
            return reduce(iadd, parts)[None]
        return _transposed(parts, np.empty(parts[0].shape[::-1], parts[0].dtype))

    def _spans(self, outputs: int, summing: bool) -> list[tuple[int, int]]:
        row_cost = (self.row_cost + 20) * (outputs + 9) / 10
        return chunk_bounds(self.n_rows, row_cost, summing * self.width * (2 + outputs / 20))

    def _tile(self, outputs: int) -> int:
        return self.tile if outputs == 1 else 256  # BLAS wants larger tiles

    def linear_predictors(self, coef: Floats, offset: Floats = EMPTY) -> Floats:
        """The matrix times the coefficients, plus the offset."""
        laid, tile = self._laid_out(coef), self._tile(len(coef))
        out = np.empty((self.n_rows, *laid.shape[1:]))
        parts = self._spans(len(coef), summing=False)
        each(lambda span: sweeps.multiply(self.rows, laid, offset, *span, tile, out), parts)
        return out

    def sums(self, factors: Floats) -> Floats:
        """The sum of all rows, each times its factor, for each column of `factors`."""
        outputs = factors.size // self.n_rows
        factors = np.ascontiguousarray(factors.reshape(-1) if outputs == 1 else factors)

        def of_span(span: tuple[int, int]) -> Floats:
            sums = np.zeros((self.width, *factors.shape[1:]))
            sweeps.add_transposed(self.rows, factors, *span, self._tile(outputs), sums)
            return sums

        return self._public(each(of_span, self._spans(outputs, summing=True)))

    def loss_and_gradient(self, coef: Floats, targets: Targets) -> tuple[float, Floats]:
        """The weighted cross-entropy and its gradient, in one pass."""
        laid, tile = self._laid_out(coef, self.precision, LANES), self._tile(len(coef))

        def of_span(span: tuple[int, int]) -> tuple[float, Floats]:
            sums = np.zeros(laid.shape, laid.dtype)
            loss = sweeps.loss_and_gradient(self.rows, laid, targets, *span, tile, sums)
            return loss, sums if len(coef) == 1 else sums[:, : len(coef)]

        parts = each(of_span, self._spans(len(coef), summing=True))
        return sum(loss for loss, _ in parts), self._public([sums for _, sums in parts])

    def newton_sums(self, coef: Floats, targets: Targets) -> tuple[float, Floats, Floats]:
        """For two classes, the same and the Hessian."""
        curvatures = self.linear_predictors(coef, targets.offset)
        losses.to_working_weights(curvatures, targets.weights)
        hessian = self.gram(np.arange(self.n_rows), curvatures)
        return *self.loss_and_gradient(coef, targets), hessian
