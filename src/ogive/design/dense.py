"""A dense matrix, read in place."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from ogive.arrays import Array, Floats, Ints
from ogive.design.base import MOST_UNUSUAL, Design, frozen, spread_over
from ogive.kernels import dense
from ogive.kernels.threads import each, spans, total

_NARROW = 80


class Dense(Design):
    """Contiguous float32 and float64 matrices are used as they are; others are copied once."""

    def __init__(self, values: Array, centre: Floats | None = None) -> None:
        if values.dtype not in (np.float64, np.float32):
            values = values.astype(np.float64)
        if not (values.flags.forc and values.flags.aligned):
            values = np.array(values, order="C")
        self.values = frozen(values)
        self.n_rows, columns = values.shape
        self.width, self.row_cost = 1 + columns, columns
        self.centre = np.zeros(columns) if centre is None else centre
        if values.flags.c_contiguous:
            self.rows = dense.RowMajor(self.values, self.centre)
            self.tile = 16 if columns > 400 else 64
        else:
            self.rows = dense.ColumnMajor(self.values.T, self.centre)
            self.tile = 128 if columns > 200 else 512

    def centred(self) -> Self:
        # A median is one of the values, so a constant column becomes exactly zero.
        pilot = np.sort(self.values[spread_over(self.n_rows, 21)], axis=0)
        return type(self)(self.values, pilot[len(pilot) // 2].astype(np.float64))

    def about(self, centre: Floats) -> Self:
        return type(self)(self.values, centre)

    def followed_by(self, other: Self) -> Self:
        return type(self)(np.concatenate([self.values, other.values]), self.centre)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.values, self.centre)

    def take(self, chosen: Ints) -> Self:
        by_columns = not self.values.flags.c_contiguous
        source = self.values.T if by_columns else self.values
        taken = source.take(chosen, axis=int(by_columns))
        return type(self)(taken.T if by_columns else taken, self.centre)

    def select(self, columns: Ints) -> Self:
        if len(columns) == len(self.centre):
            return self
        if not self.values.flags.c_contiguous:
            return type(self)(self.values.T[columns].T, self.centre[columns])
        out = np.empty((self.n_rows, len(columns)), self.values.dtype)
        each(
            lambda s: self.values[slice(*s)].take(columns, 1, out[slice(*s)], "clip"),
            spans(self.n_rows, 4 * len(columns)),
        )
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

        gram: Floats = total(of_span, spans(len(chosen), self.gram_cost, 4 * self.width**2))
        return gram

    @property
    def gram_cost(self) -> float:
        return 2 * self.width + self.width**2 / 40  # BLAS is far faster per product than memory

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
            dense.survey(self.rows, scale, MOST_UNUSUAL, *span, lengths, sums)
            return sums

        return lengths, np.append(self.n_rows, total(of_span, self._spans(1, summing=True)))

    @property
    def unusualness(self) -> Floats:
        return self._survey[0]

    @property
    def column_sums(self) -> Floats:
        return self._survey[1] if "_survey" in vars(self) else super().column_sums

    @property
    def filled_columns(self) -> Ints:
        return np.arange(self.width - 1)

    @cached_property
    def typical_sizes(self) -> Floats:
        sizes = np.abs(self.block(spread_over(self.n_rows, 64)))
        zero = sizes == 0
        seen = np.maximum(len(sizes) - zero.sum(axis=0), 1)
        typical: Floats = np.exp(np.log(sizes + zero).sum(axis=0) / seen)
        return typical

    def first_not_finite(self) -> tuple[int, int, float] | None:
        for start, stop in spans(self.n_rows, self.row_cost):
            for row, column in np.argwhere(~np.isfinite(self.values[start:stop]))[:1]:
                return int(start + row), int(column), float(self.values[start + row, column])
        return None
