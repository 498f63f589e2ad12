"""A dense matrix, read in place."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive.numerics.kernels import dense
from ogive.numerics.kernels import dense_softmax as classes
from ogive.numerics.kernels import passes as sweeps
from ogive.numerics.kernels.dense_newton import newton
from ogive.numerics.kernels.passes import Targets
from ogive.numerics.kernels.threads import chunk_bounds, each, total
from ogive.numerics.kernels.vectors import apply_by_chunks
from ogive.numerics.matrices.design import LEVERAGE_CAP, Design, NewtonResult, frozen, spread_over
from ogive.numerics.optimize.objective import Minimum, Point

_NARROW = 80
_MOST_REMOTE = 1e3  # the centre's squared length over a centred row's
_READY: set[tuple[type, Any]] = set()


class Dense(Design):
    """Contiguous float32 and float64 matrices are used as they are; others are copied once."""

    def __init__(self, values: Array, centre: Floats | None = None) -> None:
        if values.dtype not in (np.float64, np.float32):
            values = values.astype(np.float64)
        if not (values.flags.forc and values.flags.aligned):
            values = np.array(values, order="C")
        self.values = frozen(values)
        self._measure(values.shape[0], values.shape[1], centre)
        if values.flags.c_contiguous:
            self.rows = dense.RowMajor(self.values, self.centre)
            self.tile = 16 if self.width > 400 else 64
        else:
            addresses = values.ctypes.data + values.strides[1] * np.arange(self.width - 1)
            self._read_by_columns(addresses, self.values[:, 0])

    def _measure(self, n_rows: int, columns: int, centre: Floats | None) -> None:
        self.n_rows, self.width, self.row_cost = n_rows, 1 + columns, columns
        self.centre = np.zeros(columns) if centre is None else centre

    def _read_by_columns(self, addresses: Ints, first: Array) -> None:
        self.rows = dense.ColumnMajor(addresses, first, self.centre)
        self.tile = 128 if self.width > 200 else 512

    def _taken(self, chosen: Ints) -> Array:
        if self.values.flags.c_contiguous:
            return self.values.take(chosen, axis=0)
        return self.values.T.take(chosen, axis=1).T

    def matrix(self) -> Array:
        """A copy of X."""
        return self._taken(np.arange(self.n_rows))

    def centred(self) -> Self:
        # A median is one of the values, so a constant column becomes exactly zero.
        pilot = np.sort(self._taken(spread_over(self.n_rows, 21)), axis=0)
        return self.with_centre(pilot[len(pilot) // 2].astype(np.float64))

    def with_centre(self, centre: Floats) -> Self:
        return type(self)(self.values, centre)

    def followed_by(self, other: "Dense") -> "Dense":
        return Dense(np.concatenate([self.matrix(), other.matrix()]), self.centre)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.values, self.centre)

    def take(self, chosen: Ints) -> "Dense":
        return Dense(self._taken(chosen), self.centre)

    def select(self, columns: Ints) -> Self:
        if len(columns) == len(self.centre):
            return self
        if not self.values.flags.c_contiguous:
            return type(self)(self.values.T[columns].T, self.centre[columns])
        out = np.empty((self.n_rows, len(columns)), self.values.dtype)
        apply_by_chunks(lambda x, to: x.take(columns, 1, to, "clip"), self.values, out)
        return type(self)(out, self.centre[columns])

    def block(self, chosen: Ints) -> Floats:
        return self._gather(chosen, np.ones(len(chosen)), np.float64)

    def _gather(self, chosen: Ints, factors: Floats, dtype: type) -> Array:
        out: Array = np.empty((len(chosen), self.width), dtype)
        dense.gather(self.rows, chosen, factors, out)
        return out

    def gram(self, chosen: Ints, weights: Floats, rough: bool = False) -> Floats:
        step, dtype = max(1024, 65_536 // self.width), np.float32 if rough else np.float64

        def of_span(span: tuple[int, int]) -> Floats:
            gram = np.zeros((self.width, self.width))
            if self.width <= _NARROW:
                dense.narrow_gram(self.rows, chosen[slice(*span)], weights[slice(*span)], gram)
                return gram
            for low in range(*span, step):
                part = slice(low, min(low + step, span[1]))
                block = self._gather(chosen[part], np.sqrt(weights[part]), dtype)
                gram += block.T @ block
            return gram

        gram: Floats = total(of_span, chunk_bounds(len(chosen), self.gram_cost, self.width**2))
        return gram

    def row_products(self, weights: Floats) -> Floats:
        """In place and centred afterwards, where that costs few digits."""
        if isinstance(self, SeparateColumns) or self.values.itemsize == 4:
            return super().row_products(weights)
        pilot = self.block(spread_over(self.n_rows, 5))[:, 1:]
        remoteness = self.centre @ self.centre
        if np.ptp(weights) or not remoteness <= _MOST_REMOTE * np.vecdot(pilot, pilot).min():
            return super().row_products(weights)

        def of_span(span: tuple[int, int]) -> Floats:
            strip, centre = self.values[:, slice(*span)], self.centre[slice(*span)]
            return np.vstack([strip @ strip.T, strip @ centre - centre @ centre / 2])

        sums = total(of_span, self._column_spans())
        return np.asarray(weights[0] * (sums[:-1] - sums[-1] - sums[-1, :, None]))

    def in_single_precision(self) -> Design | None:
        if isinstance(self.rows, dense.RowMajor) and self.values.itemsize == 4:
            return self._in_single_precision()
        halved = np.empty((self.n_rows, self.width - 1), np.float32)  # passes wait for memory
        parts = self._spans(1, summing=False)
        each(lambda span: dense.copy_rows(self.rows, span[0], halved[slice(*span)]), parts)
        return Dense(halved)._in_single_precision()

    def loss_and_gradient(self, coef: Floats, targets: Targets) -> tuple[float, Floats]:
        if len(coef) == 1:
            return super().loss_and_gradient(coef, targets)
        laid = classes.padded(coef, self.precision)

        def of_span(span: tuple[int, int]) -> Floats:
            sums = np.zeros(coef.size + 1)
            gradient = sums[:-1].reshape(coef.shape)
            sums[-1] = classes.loss_and_gradient(self.rows, laid, targets, *span, gradient)
            return sums

        sums = total(of_span, chunk_bounds(self.n_rows, coef.size / 8 + 20 * len(coef), coef.size))
        return float(sums[-1]), sums[:-1].reshape(coef.shape)

    def newton(
        self, start: Floats, targets: Targets, ridge: Floats, tol: float, most: int
    ) -> NewtonResult | None:
        if self.width > _NARROW:
            return None
        self._ready_passes(start[None], targets)
        x, gradient, history = start.copy(), np.empty(self.width), np.empty(most + 1)
        sums = np.zeros((2, self.width))
        steps, is_near = newton(self.rows, targets, ridge, tol, x, gradient, history, sums)
        found = Minimum(Point(x, history[steps], gradient), is_near, history[: steps + 1].tolist())
        return NewtonResult(found, sums[0], sums[1:])

    def _ready_passes(self, coef: Floats, targets: Targets) -> None:
        """Compile a layout's passes with its first fit, so that more rows bring no second wait."""
        if (layout := (type(self.rows), self.rows[-2].dtype)) not in _READY:
            self.loss_and_gradient(coef, targets)
            self.sums(self.linear_predictors(coef))
            _READY.add(layout)

    def newton_sums(self, coef: Floats, targets: Targets) -> tuple[float, Floats, Floats]:
        if self.width > _NARROW:
            return super().newton_sums(coef, targets)
        gradient, hessian = np.zeros((1, self.width)), np.zeros((self.width, self.width))
        arguments = self.rows, self._laid_out(coef), targets, self.tile
        return sweeps.newton_sums(*arguments, gradient[0], hessian), gradient, hessian

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        outputs = weights.shape[1]

        def of_span(span: tuple[int, int]) -> Floats:
            sums = np.zeros((2, outputs, self.width - 1))
            dense.add_moments(self.rows, weights, *span, sums)
            return sums

        sums, totals = total(of_span, self._spans(outputs, summing=True)), weights.sum(axis=0)
        return np.column_stack([totals, sums[0]]), np.column_stack([totals, sums[1]])

    @cached_property
    def _survey(self) -> tuple[Floats, Floats]:
        pilot = self.block(spread_over(self.n_rows, 1024))[:, 1:]
        # A column that the pilot rows never see vary gets the cap wherever it does.
        scale = np.maximum(np.einsum("ij,ij->j", pilot, pilot) / len(pilot), 1e-200) ** -0.5
        lengths = np.ones(self.n_rows)

        def of_span(span: tuple[int, int]) -> Floats:
            sums = np.zeros(self.width - 1)
            dense.survey(self.rows, scale, LEVERAGE_CAP, *span, lengths, sums)
            return sums

        return lengths, np.append(self.n_rows, total(of_span, self._spans(1, summing=True)))

    @property
    def approximate_leverage(self) -> Floats:
        return self._survey[0]

    @property
    def column_sums(self) -> Floats:
        return self._survey[1] if "_survey" in vars(self) else super().column_sums

    @cached_property
    def typical_sizes(self) -> Floats:
        sizes, counts = _spreads(self.block(spread_over(self.n_rows, 64)), self.centre)
        if len(few := np.flatnonzero(counts[1:] < 3)):  # a rare column needs a longer look
            rows = spread_over(self.n_rows, max(2**19 // len(few), 64))
            sizes[1 + few] = _spreads(self.select(few).block(rows), self.centre[few])[0][1:]
        return np.where(np.isnan(sizes), 1.0, sizes)

    def first_not_finite(self) -> tuple[int, int, float] | None:
        for start, stop in chunk_bounds(self.n_rows, self.row_cost):
            values = self._taken(np.arange(start, stop))
            if len(bad := np.argwhere(~np.isfinite(values))):
                row, column = bad[0]
                return int(start + row), int(column), float(values[row, column])
        return None


def _spreads(rows: Floats, centre: Floats) -> tuple[Floats, Ints]:
    """Each column's spread, or NaN if it has none, and the number of steps between its values.

    Among distinct values a code counts once, however common it is.
    """
    rows = np.sort(rows, axis=0)
    steps = np.diff(rows, axis=0, append=np.full_like(rows[:1], np.nan))
    steps[steps <= 1e-13 * np.abs(rows + np.append(0.0, centre))] = 0.0  # mere rounding
    counts = np.count_nonzero(steps > 0, axis=0)
    steps = np.sort(np.where(steps > 0, steps, np.nan), axis=0)
    return steps[np.maximum(counts - 1, 0) // 2, np.arange(len(counts))] * counts, counts


class SeparateColumns(Dense):
    """One or more separate vectors, such as a table's columns, which are read where they are."""

    def __init__(self, columns: Sequence[Floats], centre: Floats | None = None) -> None:
        self.columns = [np.require(column, np.float64, ["C", "A"]) for column in columns]
        self._measure(len(columns[0]), len(columns), centre)
        addresses = np.array([column.ctypes.data for column in self.columns], np.intp)
        self._read_by_columns(addresses, frozen(self.columns[0]))

    def _taken(self, chosen: Ints) -> Array:
        return np.array([column.take(chosen) for column in self.columns]).T

    def with_centre(self, centre: Floats) -> Self:
        return type(self)(self.columns, centre)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.columns, self.centre)

    def select(self, columns: Ints) -> Dense:  # type: ignore[override]
        return of_columns([self.columns[j] for j in columns], self.n_rows, self.centre[columns])


def of_columns(columns: Sequence[Floats], n_rows: int, centre: Floats | None = None) -> Dense:
    """The design of any number of vectors."""
    return SeparateColumns(columns, centre) if len(columns) else Dense(np.empty((n_rows, 0)))
