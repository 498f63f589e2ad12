"""Numeric columns beside categorical ones, whose indicators are never formed."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from ogive._util.arrays import Array, Floats, Ints, Mask
from ogive.numerics.kernels import codes
from ogive.numerics.kernels import passes as sweeps
from ogive.numerics.kernels.threads import chunk_bounds, each, total
from ogive.numerics.kernels.vectors import tally
from ogive.numerics.matrices.dense import Dense
from ogive.numerics.matrices.design import EMPTY, LEVERAGE_CAP, Design, frozen, spread_over


class DenseAndCoded(Design):
    """A dense matrix and factors.

    `columns` has a row for each factor, which says for each observation which of the coded
    columns is non-zero, or -1. Later factors have later columns. `values` is what stands there,
    if not 1. `places` gives each dense and then each coded column its place in X.
    """

    def __init__(
        self, dense: Dense, columns: Array, places: Ints, values: Floats | None = None
    ) -> None:
        self.dense, self.columns, self.places, self.values = dense, columns, places, values
        self.n_rows, self.width = dense.n_rows, 1 + len(places)
        self.row_cost = dense.row_cost + 4 * len(columns)
        self.tile = 256
        self._split = dense.width - 1
        self._order = np.concatenate([[0], 1 + places])
        self._inverse = np.argsort(self._order)
        self.centre = np.zeros(len(places))
        self.centre[places[: self._split]] = dense.centre
        stored = EMPTY.reshape(0, 0) if values is None else frozen(values)
        self._coded = codes.Coded(frozen(columns), stored)
        self.rows = sweeps.SideBySide(dense.rows, self._coded, self._split)

    def _laid_out(self, coef: Floats, precision: type = np.float64, lanes: int = 1) -> Floats:
        return super()._laid_out(coef.take(self._order, axis=1), precision, lanes)

    def _public(self, parts: list[Floats]) -> Floats:
        return super()._public(parts).take(self._inverse, axis=1)

    def centred(self) -> Self:
        return type(self)(self.dense.centred(), self.columns, self.places, self.values)

    def with_centre(self, centre: Floats) -> Self:
        dense = self.dense.with_centre(centre[self.filled_columns])
        return type(self)(dense, self.columns, self.places, self.values)

    def followed_by(self, other: Self) -> Self:
        values = None if self.values is None else np.hstack([self.values, np.asarray(other.values)])
        columns = np.hstack([self.columns, other.columns])
        return type(self)(self.dense.followed_by(other.dense), columns, self.places, values)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.dense, self.columns, self.places, self.values)

    def take(self, chosen: Ints) -> Self:
        values = None if self.values is None else self.values.take(chosen, axis=1)
        columns = self.columns.take(chosen, axis=1)
        return type(self)(self.dense.take(chosen), columns, self.places, values)

    def select(self, columns: Ints) -> Design:
        kept = np.isin(self.places, columns)
        dense, coded = self.dense.select(np.flatnonzero(kept[: self._split])), kept[self._split :]
        if not coded.any():
            return dense
        renumbered = np.append(np.where(coded, np.cumsum(coded) - 1, -1), -1).astype(np.int32)
        places = np.searchsorted(columns, self.places[kept])
        return DenseAndCoded(dense, renumbered[self.columns], places, self.values)

    def matrix(self) -> Floats:
        """All of X, with its indicators."""
        numbers = np.column_stack([np.ones(self.n_rows), self.dense.matrix()])
        return self._beside(numbers, np.arange(self.n_rows))[:, 1:]

    def block(self, chosen: Ints) -> Floats:
        return self._beside(self.dense.block(chosen), chosen)

    def _beside(self, numbers: Floats, chosen: Ints) -> Floats:
        block = np.zeros((len(chosen), self.width))
        block[:, self._order[: self.dense.width]] = numbers
        for factor, columns in enumerate(self.columns[:, chosen]):
            hit = np.flatnonzero(columns >= 0)
            value = 1.0 if self.values is None else self.values[factor, chosen[hit]]
            block[hit, self._order[self.dense.width + columns[hit]]] = value
        return block

    def gram(self, chosen: Ints, weights: Floats, rough: bool = False) -> Floats:
        lead = self.dense.width

        def of_span(span: tuple[int, int]) -> Floats:
            lower = np.zeros((self.width, self.width))
            for low in range(*span, 4096):
                part = slice(low, min(low + 4096, span[1]))
                block = self.dense.block(chosen[part])
                lower[:lead, :lead] += (block.T * weights[part]) @ block
                codes.add_gram(self._coded, chosen[part], weights[part], block, lower[lead:])
            return lower

        gram: Floats = total(of_span, chunk_bounds(len(chosen), self.gram_cost, self.width**2))
        codes.mirror(gram)
        if (self._order[1:] > self._order[:-1]).all():
            return gram
        for rows in np.array_split(gram, 1 + gram.size // 2**16):  # in place: it can be 200 MB
            rows[:] = rows.take(self._inverse, axis=1)
        for columns in np.array_split(gram, 1 + gram.size // 2**18, axis=1):
            columns[:] = columns[self._inverse]
        return gram

    def quadratic_forms(self, matrix: Floats) -> Floats:
        return super().quadratic_forms(matrix.take(self._order, axis=0).take(self._order, axis=1))

    def _forms(self, rows: Ints, matrix: Floats) -> Floats:
        block, lead = self.dense.block(rows), self.dense.width
        forms: Floats = np.vecdot(block @ matrix[:lead, :lead], block)
        codes.add_forms(self._coded, rows, block, matrix[lead:], forms)
        return forms

    @property
    def gram_cost(self) -> float:
        factors = len(self.columns)
        return self.dense.gram_cost + 2 * factors * (self.dense.width + 2 * factors)

    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        sums = self.sums(weights)
        squares = sums.copy()
        if self.values is not None:
            squares = DenseAndCoded(self.dense, self.columns, self.places, self.values**2).sums(
                weights
            )
        squares[:, self._order[: self.dense.width]] = self.dense.moments(weights)[1]
        return sums, squares

    @cached_property
    def approximate_leverage(self) -> Floats:
        # Counts from a part of the rows will do; a level that it misses is rare anyway.
        pilot = self.columns[:, spread_over(self.n_rows, 50_000)]
        counts = tally(pilot.ravel(), len(self.places) - self._split)[:-1]
        rarity = np.minimum(pilot.shape[1] / np.maximum(counts, 1), LEVERAGE_CAP)
        ones = self._coded._replace(values=EMPTY.reshape(0, 0))
        lengths, dense = np.empty(self.n_rows), frozen(self.dense.approximate_leverage)
        rarity = np.append(0.0, rarity)
        parts = self._spans(1, summing=False)
        each(lambda span: sweeps.multiply(ones, rarity, dense, *span, self.tile, lengths), parts)
        return lengths

    @property
    def filled_columns(self) -> Ints:
        return self.places[: self._split]

    @property
    def is_numeric(self) -> Mask:
        return self._inverse[1:] <= self._split

    @cached_property
    def typical_sizes(self) -> Floats:
        sizes = np.ones(self.width)
        sizes[self._order[: self.dense.width]] = self.dense.typical_sizes
        return sizes

    def first_not_finite(self) -> tuple[int, int, float] | None:
        found = self.dense.first_not_finite()
        return found and (found[0], int(self.places[found[1]]), found[2])
