"""Fast prediction for a few rows, where each NumPy call costs more than its arithmetic.

`ShortReader` reads all the plain numeric columns at once, and `Stack` computes all the terms at
once. The floating-point operations and their order are those of going term by term, as `Terms` does
for many rows, so the results are identical.
"""

from collections.abc import Sequence
from itertools import accumulate, compress, product, zip_longest
from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.model.terms.encoders.base import DenseEncoder, Encoder
from ogive.model.terms.factors import Curve, Term, evaluate
from ogive.model.terms.inputs import Inputs
from ogive.tables.short_frames import ShortFrame
from ogive.tables.table import Table

_PRODUCTS_AT_A_TIME: Final = 2**15


class ShortReader:
    """Reads a short table: plain numbers and dates as one matrix, then the others singly."""

    def __init__(self, encoders: Sequence[Encoder]) -> None:
        self._stacked: list[DenseEncoder] = []
        self._others: list[Encoder] = []
        for encoder in encoders:
            if isinstance(encoder, DenseEncoder) and not encoder.reinterprets:
                self._stacked.append(encoder)
            else:
                self._others.append(encoder)
        self._stacked_columns = [encoder.column for encoder in self._stacked]
        self._other_columns = [encoder.column for encoder in self._others]
        self._fills = np.array([encoder.fill for encoder in self._stacked], np.float64)[:, None]
        self._is_filled = [encoder.fill is not None for encoder in self._stacked]
        self._not_numbers = [k for k, e in enumerate(self._stacked) if not e.reads_numbers]
        self._with_codes = [k for k, e in enumerate(self._stacked) if e.special]

    def read(self, table: Table, plain: ShortFrame) -> Inputs | None:
        """What the encoders' `read` would give, or None if the table lacks a column.

        Only a column with a cell that `plain` cannot read goes through the table's type inference.
        """
        positions = table.positions(self._stacked_columns)
        other_positions = table.positions(self._other_columns)
        if -1 in positions + other_positions:
            return None
        cells = plain.numbers(positions)
        for k in self._not_numbers:
            cells[k] = self._stacked[k].plain_values(plain, positions[k])
        if (is_unusual := np.isinf(cells)).any():
            for k in np.flatnonzero(is_unusual.any(axis=1)).tolist():
                (cells[k],) = self._stacked[k].values(table)
        inputs = self._stored(cells)
        for encoder, position in zip(self._others, other_positions, strict=True):
            encoder.read_short(table, plain, position, inputs)
        return inputs

    def read_wide(self, table: Table) -> Inputs | None:
        """The same for a table that gives all the numbers as one matrix, or None if it cannot."""
        if self._not_numbers:
            table.fetch_together(self._stacked_columns)
            return None
        if (cells := table.number_matrix(self._stacked_columns)) is None:
            return None
        inputs = self._stored(np.ascontiguousarray(cells, np.float64))
        for encoder in self._others:
            encoder.read(table, inputs)
        return inputs

    def _stored(self, cells: Floats) -> Inputs:
        """The stacked encoders' variables, from their cells of shape (encoders, rows)."""
        values = cells
        missing = {}
        if any(self._is_filled):
            is_missing = np.isnan(cells)
            by_column = zip(self._stacked_columns, is_missing, strict=True)
            missing = dict(compress(by_column, self._is_filled))
            if is_missing.any():
                values = np.where(is_missing, self._fills, cells)
        numbers = dict(zip(self._stacked_columns, values, strict=True))
        inputs = Inputs(cells.shape[1], numbers, missing)
        for k in self._with_codes:
            self._stacked[k].store(inputs, self._stacked_columns[k], cells[k])
        return inputs


def _padded(lists: Sequence[Sequence[int]]) -> Ints:
    """A matrix with each list as a column, padded with zeros to the length of the longest."""
    return np.array([*zip_longest(*lists, fillvalue=0)], np.intp)


class _Curves:
    """Curves of one degree, whose design columns are evaluated together."""

    def __init__(self, curves: list[Curve]) -> None:
        self.expressions = [curve.expression for curve in curves]
        breaks = [*zip_longest(*(curve.breaks for curve in curves), fillvalue=-np.inf)]
        self.breaks = np.reshape(breaks, (-1, len(curves), 1))
        # For each design column: its curve, and the index of its last piece among all pieces.
        self.owners = np.repeat(range(len(curves)), [len(curve.pieces) for curve in curves])
        self.lasts = np.cumsum([len(curves[k].origins) for k in self.owners])[:, None] - 1
        # For each piece: its origin, and its coefficients from the highest power down.
        self.origins = np.concatenate([curves[k].origins for k in self.owners])
        self.powers = np.concatenate([p for curve in curves for p in curve.pieces]).T[::-1].copy()

    def columns(self, inputs: Inputs) -> Floats:
        """The curves' design columns, of shape (design columns, rows), by Horner's rule."""
        x = np.array([evaluate(expression, inputs) for expression in self.expressions])
        piece = self.lasts - (x < self.breaks).sum(axis=0)[self.owners]
        from_origin = x[self.owners] - self.origins.take(piece)
        values: Floats = self.powers[0].take(piece)
        for coefficients in self.powers[1:]:
            values *= from_origin
            values += coefficients.take(piece)
        return values


class Stack:
    """The linear predictors as a sum of products: the intercept, and each basis of each term.

    A *basis* multiplies one column from each of a term's factors that are not categories. A product
    is a basis times a row of `table`, the coefficients, which the row's levels pick if the term has
    categories. `terms` gives each term with its `Terms.lookup`.
    """

    def __init__(self, terms: list[tuple[Term, Floats]], intercepts: Floats) -> None:
        n_linear_predictors = len(intercepts)
        places_of = self._lay_out_factors([term for term, _ in terms])
        names = {factor.column for term, _ in terms for factor in term.categories}
        self.categories = {name: k for k, name in enumerate(names)}
        self.table = np.vstack(
            [intercepts, *(t.reshape(-1, n_linear_predictors) for _, t in terms)]
        )

        # For each product: its factors' columns, and its first row in the table.
        picks: list[Sequence[int]] = [[0]]
        first_rows = [0]
        # For each that has categories: its index, their numbers, and their strides in the table.
        coded = []
        categories = []
        strides = []
        start = 1
        for term, lookup in terms:
            numbers = [self.categories[factor.column] for factor in term.categories]
            steps = [
                lookup[(0,) * (k + 1)].size // n_linear_predictors for k in range(len(numbers))
            ]
            bases = product(*(places_of[repr(factor)] for factor in term.dense_factors))
            for basis, columns in enumerate(bases):
                if numbers:
                    coded.append(len(picks))
                    categories.append(numbers)
                    strides.append(steps)
                picks.append(columns)
                first_rows.append(start + basis)
            start += lookup.size // n_linear_predictors
        self.picks = _padded(picks)
        self.coef = self.table[first_rows][:, :, None]
        self.coded = np.array(coded, np.intp)
        self.coded_categories = _padded(categories)
        self.coded_strides = _padded(strides)[..., None]
        self.coded_first_rows = np.array(first_rows)[self.coded, None]

    def _lay_out_factors(self, terms: list[Term]) -> dict[str, range]:
        """Order the distinct dense factors, and give the indices of each one's columns by its repr.

        They follow a column of ones, which pads the shorter products.
        """
        distinct = {repr(factor): factor for term in terms for factor in term.dense_factors}
        self.others = [factor for factor in distinct.values() if not isinstance(factor, Curve)]
        by_degree: dict[int, list[Curve]] = {}
        for factor in distinct.values():
            if isinstance(factor, Curve):
                by_degree.setdefault(len(factor.pieces[0][0]), []).append(factor)
        self.curves = [_Curves(curves) for curves in by_degree.values()]
        factors = [*self.others, *(curve for curves in by_degree.values() for curve in curves)]
        firsts = accumulate((len(factor.labels()) for factor in factors), initial=1)
        return {
            repr(factor): range(first, first + len(factor.labels()))
            for factor, first in zip(factors, firsts, strict=False)
        }

    def linear_predictors(self, inputs: Inputs) -> Floats:
        """The rows' linear predictors, of shape (rows, linear predictors)."""
        predictors = np.empty((inputs.n_rows, self.table.shape[1]))
        step = max(8, _PRODUCTS_AT_A_TIME // self.coef.size)
        plain = [np.ones(inputs.n_rows), *(x for f in self.others for x in f.basis(inputs))]
        columns = np.concatenate([np.array(plain), *(c.columns(inputs) for c in self.curves)])
        codes = np.array([inputs.codes[name] for name in self.categories])
        for start in range(0, inputs.n_rows, step):
            rows = slice(start, start + step)
            chunk = np.ascontiguousarray(columns[:, rows])
            bases = chunk.take(self.picks[0], axis=0)
            for picks in self.picks[1:]:
                bases *= chunk.take(picks, axis=0)
            products = bases[:, None] * self.coef
            if self.categories:
                cells = (codes[:, rows][self.coded_categories] * self.coded_strides).sum(axis=0)
                coef = self.table.take(self.coded_first_rows + cells, axis=0).swapaxes(1, 2)
                products[self.coded] = bases[self.coded, None] * coef
            # NumPy would sum a single vector in pairs, and not in order.
            is_vector = products[0].size == 1
            predictors[rows] = products.cumsum()[-1] if is_vector else products.sum(axis=0).T
        return predictors
