"""Terms: products of factors, which make a design when fitting and scores when predicting."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, pairwise, product

import msgspec
import numpy as np

from ogive.arrays import Array, Floats, Ints
from ogive.design import Design, Formed, Mixed, is_small
from ogive.design.dense import of_columns
from ogive.errors import InputError
from ogive.kernels.lookup import looked_up
from ogive.kernels.threads import each, spans
from ogive.limits import require_memory
from ogive.tables import Table
from ogive.tables.plain import Plain
from ogive.terms.bins import Bins
from ogive.terms.factors import (
    Category,
    Curve,
    Factor,
    MissingIndicator,
    Number,
    has_slope,
    readings_of,
)
from ogive.terms.inputs import CategoryEncoder, Inputs, NumberEncoder, Record, Tick, unseen_options
from ogive.terms.product import Term
from ogive.terms.random import RandomEffects
from ogive.terms.stack import Stack

MOST_COLUMNS = 10_000_000
_STACKED = 1024  # rows times scores, beyond which it is faster to go term by term


@dataclass
class _Prepared:
    """What scoring needs of some coefficients, which `key` holds as bytes."""

    key: bytes
    terms: list[Term]
    intercepts: Floats
    lookups: list[Floats]

    @cached_property
    def stack(self) -> Stack:
        return Stack([term.factors for term in self.terms], self.lookups, self.intercepts)


class Terms(Record, tag="terms", tag_field="kind", dict=True):
    """The inputs that a model reads, and the terms that it makes of them.

    The `random` effects add to the scores as they are, and have no place in the design.
    """

    numbers: list[NumberEncoder]
    categories: list[CategoryEncoder]
    terms: list[Term]
    random: list[RandomEffects] = msgspec.field(default_factory=list)

    def __post_init__(self) -> None:
        if len(self.number) + len(self.category) < len(self.numbers) + len(self.categories):
            raise InputError("An input is listed twice.")
        for term in self.terms:
            if not 0 < len(term.factors) <= 30:
                raise InputError("A term must have from 1 to 30 factors.")
            for factor in term.factors:
                if not self._can_make(factor):
                    raise InputError(f"The factor {factor.name!r} does not match the inputs.")
        if (size := sum(map(self._lookup_size, self.terms))) > MOST_COLUMNS:
            raise InputError(f"The terms make {size:,} columns; the limit is {MOST_COLUMNS:,}.")
        for grouping, varying in self.varying:
            if {len(own) for own in grouping.effects} - {varying.width - grouping.first}:
                raise InputError(f"The effects of {grouping.name!r} do not match its terms.")

    @cached_property
    def varying(self) -> list[tuple[RandomEffects, "Terms"]]:
        """Each grouping, with the terms whose coefficients vary by it."""
        return [(own, Terms(self.numbers, self.categories, own.terms)) for own in self.random]

    def random_columns(self, inputs: Inputs) -> Iterator[tuple[RandomEffects, Floats]]:
        """Each grouping with the columns that its effects multiply. Made-up rows have no group."""
        for grouping, varying in self.varying:
            if grouping.label in inputs.codes:
                yield (
                    grouping,
                    varying.linear_predictors(inputs, np.eye(varying.width)[grouping.first :]),
                )

    def random_parts(self, inputs: Inputs) -> Iterator[Floats]:
        """What each grouping's effects add to the scores."""
        for grouping, columns in self.random_columns(inputs):
            yield np.vecdot(columns, grouping.table[inputs.codes[grouping.label]])[:, None]

    def _can_make(self, factor: Factor) -> bool:
        if isinstance(factor, Category):
            source = self.category.get(factor.column)
            return source is not None and 0 <= (factor.reference or 0) < len(source.levels)
        if isinstance(factor, Bins) and (source := self.category.get(factor.column)):
            return len(factor.groups) == len(source.levels)
        if isinstance(factor, Bins):
            number = self.number.get(factor.column)
            return number is not None and not factor.groups and number.special == factor.codes
        if isinstance(factor, MissingIndicator) and (number := self.number.get(factor.column)):
            if factor.special:
                return set(factor.special) <= set(number.special)
            return number.fill is not None
        if isinstance(factor, MissingIndicator):
            return False
        readings = readings_of(factor.expression)
        return all(name in (self.category if coded else self.number) for name, coded in readings)

    @cached_property
    def number(self) -> dict[str, NumberEncoder]:
        """The numeric inputs, by column."""
        return {number.column: number for number in self.numbers}

    @property
    def are_plain_numbers(self) -> bool:
        """Whether the design is just the numeric inputs, in their order and as they are read."""
        if self.random or self.categories or len(self.terms) != len(self.numbers):
            return False
        return all(
            number == NumberEncoder(number.column)
            and term.factors == [Number(number.column, number.column)]
            for number, term in zip(self.numbers, self.terms, strict=True)
        )

    def has_slope(self, column: str) -> bool:
        """Whether the scores move smoothly with a numeric input anywhere."""
        smooth = (f for term in self.terms for f in term.factors if isinstance(f, Number | Curve))
        return any(has_slope(factor.expression, column) for factor in smooth)

    def terms_of(self, column: str) -> list[Term]:
        """Those that read a column, but for the indicators of its gaps."""
        own = (term for term in self.terms if column in term.columns())
        return [term for term in own if not term.is_indicator]

    def partners(self, column: str) -> list[str]:
        """The other columns in its terms."""
        names = (name for term in self.terms_of(column) for name in term.columns())
        return [name for name in dict.fromkeys(names) if name != column]

    def indicators_of(self, column: str) -> list[MissingIndicator]:
        """The indicators of a column's gaps and codes that are terms of their own."""
        alone = (term.factors[0] for term in self.terms if len(term.factors) == 1)
        return [
            factor
            for factor in alone
            if isinstance(factor, MissingIndicator) and factor.column == column
        ]

    @cached_property
    def category(self) -> dict[str, CategoryEncoder]:
        """The categorical inputs, by column."""
        return {category.column: category for category in self.categories}

    @cached_property
    def slices(self) -> list[slice]:
        """Where each term's coefficients stand, after the intercept at 0."""
        widths = (math.prod(self._shape(term)) for term in self.terms)
        return [slice(*ends) for ends in pairwise(accumulate(widths, initial=1))]

    def placed(self) -> Iterator[tuple[Term, slice]]:
        """Each term with its slice."""
        return zip(self.terms, self.slices, strict=True)

    def outermost(self) -> Iterator[tuple[Term, Ints]]:
        """Each term that is not part of a larger one, with its coefficients' places."""
        factors = [{factor.name for factor in term.factors} for term in self.terms]
        products = [names for names in factors if len(names) > 1]
        for (term, at), names in zip(self.placed(), factors, strict=True):
            if not any(names < product for product in products):
                yield term, np.arange(at.start, at.stop)

    @property
    def width(self) -> int:
        """The number of coefficients for one score, with the intercept."""
        return self.slices[-1].stop if self.slices else 1

    def columns(self) -> list[str]:
        """The names of all inputs, in the order of their first use."""
        return list(self._columns)

    def table_columns(self) -> list[str]:
        """The columns that a table must have, in the same order."""
        return list(self._table_columns)

    @cached_property
    def _table_columns(self) -> dict[str, None]:
        ticks = {n.column: n.tick.column for n in self.numbers if n.tick}
        names = [*self._columns, *(name for own in self.random for name in own.columns())]
        return dict.fromkeys(ticks.get(name, name) for name in names)

    @cached_property
    def _columns(self) -> dict[str, None]:
        return dict.fromkeys(name for term in self.terms for name in term.columns())

    def _shape(self, term: Term) -> list[int]:
        """Each factor's number of columns."""
        return [
            len(self.category[f.column].levels) - (0 if f.reference is None else 1)
            if isinstance(f, Category)
            else len(f.labels())
            for f in term.factors
        ]

    def _lookup_size(self, term: Term) -> int:
        bases = [len(f.labels()) for f in term.factors if not isinstance(f, Category)]
        return math.prod(bases + self.code_counts(term))

    def code_counts(self, term: Term) -> list[int]:
        """How many codes each of a term's categories has."""
        return [self.category[factor.column].unscorable + 1 for factor in term.categories]

    def _labels(self, factor: Factor) -> list[str]:
        if not isinstance(factor, Category):
            return factor.labels()
        levels, reference = self.category[factor.column].levels, factor.reference
        prefix = "" if reference is None else "T."  # for treatment contrasts
        return [f"{factor.name}[{prefix}{v}]" for k, v in enumerate(levels) if k != reference]

    def labels(self) -> list[str]:
        """The name of each coefficient."""
        return ["Intercept"] + [
            "`Intercept`" if names == ("Intercept",) else ":".join(reversed(names))
            for term in self.terms
            for names in product(*(self._labels(factor) for factor in reversed(term.factors)))
        ]

    def read(self, table: Table) -> Inputs:
        """Find the inputs in a table, by name."""
        inputs = Inputs(len(table), missing_codes=self._gap_codes)
        for number in self.numbers:
            inputs.add(number, number.read(table))
        for category in self.categories:
            inputs.codes[category.column], inputs.unseen[category.column] = category.read(table)
        for column, ticks in self._ticks.items():
            inputs.unseen[column] = unseen_options(ticks, table)
        for grouping in self.random:
            inputs.codes[grouping.label], inputs.unseen[grouping.name] = grouping.read(table)
        return inputs

    def read_plain(self, table: Table, plain: Plain) -> Inputs:
        """The same for a short frame. Only a column with an unusual cell is typed by the table."""
        places, levels = table.positions(self.number), table.positions(self.category)
        if -1 in places + levels or self.random:
            return self.read(table)
        cells = plain.numbers(places)
        fills, filled, dated, coded = self._treatments
        for k in dated:
            cells[k] = plain.days(places[k])
        if (unusual := np.isinf(cells)).any():
            for k in np.flatnonzero(unusual.any(axis=1)).tolist():
                cells[k] = self.numbers[k].read(table)
        gaps = np.isnan(cells)
        values = np.where(gaps, fills, cells) if filled else cells
        inputs = Inputs(plain.length, dict(zip(self.number, values, strict=True)))
        inputs.missing_codes = self._gap_codes
        inputs.missing = {name: gaps[k] for name, k in filled.items()}
        for k in coded:
            inputs.add(self.numbers[k], cells[k])
        for category, place in zip(self.categories, levels, strict=True):
            found = category.read_plain(table, plain, place)
            inputs.codes[category.column], inputs.unseen[category.column] = found
        return inputs

    @cached_property
    def _ticks(self) -> dict[str, list[Tick]]:
        by_column: dict[str, list[Tick]] = {}
        for tick in filter(None, (number.tick for number in self.numbers)):
            by_column.setdefault(tick.column, []).append(tick)
        return by_column

    @cached_property
    def _gap_codes(self) -> dict[str, int]:
        return {category.column: category.unscorable for category in self.categories}

    @cached_property
    def _treatments(self) -> tuple[Floats, dict[str, int], list[int], list[int]]:
        """Each number's fill or NaN; and which are filled, are dates and have special codes."""
        numbers = list(enumerate(self.numbers))
        return (
            np.array([number.fill for number in self.numbers], np.float64)[:, None],
            {number.column: k for k, number in numbers if number.fill is not None},
            [k for k, number in numbers if number.is_date],
            [k for k, number in numbers if number.special],
        )

    def _by_levels(self, term: Term, values: Array) -> Array:
        """A term's values, given a row for each design column, with an axis for each of its
        categories and one for its numeric bases in place of the rows."""
        is_numeric = [not isinstance(factor, Category) for factor in term.factors]
        order = np.argsort(is_numeric, kind="stable").tolist()
        shape = self._shape(term)
        tensor = values.reshape(*shape, values.shape[1], order="F").transpose(*order, len(order))
        sizes = [shape[k] for k in order]
        count = len(term.categories)
        return tensor.reshape(*sizes[:count], math.prod(sizes[count:]), values.shape[1])

    def lookup(self, term: Term, coef: Floats) -> Floats:
        """A term's coefficients, indexed by each category's code, by numeric basis and by score.

        References get 0, the average level gets the levels' weighted mean, and gaps NaN.
        """
        table = self._by_levels(term, coef.T)
        for axis, factor in enumerate(term.categories):
            table = np.moveaxis(table, axis, -1)
            if factor.reference is not None:
                table = np.insert(table, factor.reference, 0.0, axis=-1)
            mean = (table * self.category[factor.column].shares).sum(axis=-1, keepdims=True)
            table = np.moveaxis(np.concatenate([table, mean, mean * np.nan], axis=-1), -1, axis)
        return table

    def prepared(self, coef: Floats) -> _Prepared:
        """Every term's lookup. The last are kept, by value: callers may change `coef` in place."""
        key = coef.tobytes()
        last: _Prepared | None = vars(self).get("_last")
        if last is None or last.key != key:
            coef = coef.copy()
            lookups = [self.lookup(term, coef[:, at]) for term, at in self.placed()]
            last = vars(self)["_last"] = _Prepared(key, self.terms, coef[:, 0], lookups)
        return last

    def _combinations(self, term: Term, inputs: Inputs) -> Ints:
        """Each row's combination of the term's categories' codes, as one number."""
        cells, *others = (inputs.codes[factor.column] for factor in term.categories)
        for codes, count in zip(others, self.code_counts(term)[1:], strict=True):
            cells = cells * count + codes
        return cells

    def contribution(self, term: Term, lookup: Floats, inputs: Inputs) -> Floats:
        """What a term adds to each row's scores. Equal rows get equal bits."""
        return reduce(np.add, self._products(term, lookup, inputs))

    def _products(self, term: Term, lookup: Floats, inputs: Inputs) -> Iterator[Floats]:
        flat = lookup.reshape(-1, *lookup.shape[-2:])
        cell = self._combinations(term, inputs) if term.categories else None
        by_basis: list[Floats] = list(flat.swapaxes(0, 1))
        parts = (part[0] if cell is None else part.take(cell, axis=0) for part in by_basis)
        if len(term.categories) == len(term.factors):
            return parts
        return (x[:, None] * part for x, part in zip(term.bases(inputs), parts, strict=True))

    def linear_predictors(self, inputs: Inputs, coef: Floats) -> Floats:
        """A column of scores for each row of `coef`; not finite for a row that has none."""
        scores = self._fixed_scores(inputs, coef)
        if not self.random:
            return scores
        with np.errstate(invalid="ignore", over="ignore"):
            return sum(self.random_parts(inputs), scores)

    def _fixed_scores(self, inputs: Inputs, coef: Floats) -> Floats:
        prepared = self.prepared(coef)
        if inputs.n_rows <= max(64, _STACKED // len(coef)):
            with np.errstate(invalid="ignore", over="ignore"):
                return prepared.stack.linear_predictors(inputs)
        out = np.empty((inputs.n_rows, len(coef)))
        step = max(1024, 32_768 // len(coef))

        def of_span(span: tuple[int, int]) -> None:
            for low in range(*span, step):
                part = slice(low, min(low + step, span[1]))
                some, sums = inputs.take(part), out[part]
                sums[:] = coef[:, 0]
                with np.errstate(invalid="ignore", over="ignore"):
                    for term, lookup in zip(self.terms, prepared.lookups, strict=True):
                        for values in self._products(term, lookup, some):
                            sums += values

        each(of_span, spans(inputs.n_rows, 8 * len(coef)))
        return out

    def design(self, inputs: Inputs, is_whole: bool = True) -> Design:
        """The design of complete rows. Categories stay codes, unless a whole table is small."""
        # For each term, the places in X of its columns, by combination of levels and by basis.
        places = [
            self._by_levels(term, np.arange(at.start - 1, at.stop - 1)[:, None])[..., 0]
            for term, at in self.placed()
        ]
        plain = [(t, p) for t, p in zip(self.terms, places, strict=True) if not t.categories]
        coded = [(t, p) for t, p in zip(self.terms, places, strict=True) if t.categories and p.size]
        factors = sum(p.shape[-1] for _, p in coded)
        computed = sum(p.size for t, p in plain if t.name not in inputs.numbers)
        require_memory(inputs.n_rows * (8 * computed + 12 * factors), "The design matrix")

        def bases(term: Term) -> list[Floats]:
            with np.errstate(invalid="ignore", over="ignore"):
                return list(term.bases(inputs))

        found = each(bases, [term for term, _ in plain], parallel=inputs.n_rows > 20_000)
        # Bases come with the last factor varying fastest, and design columns with the first.
        ordered = (own[k] for own, (_, p) in zip(found, plain, strict=True) for k in p.argsort())
        dense, plain = of_columns(list(ordered), inputs.n_rows), [(t, np.sort(p)) for t, p in plain]
        is_formed = is_whole and is_small(inputs.n_rows, self.width)
        if not coded:
            return Formed(dense.matrix()) if is_formed else dense
        order = np.concatenate([np.moveaxis(p, -1, 0).ravel() for _, p in plain + coded])
        columns, values = self._coded(coded, inputs, factors)
        mixed = Mixed(dense, columns, order, values)
        return Formed(mixed.matrix(), numeric=mixed.is_numeric) if is_formed else mixed

    def _coded(
        self, coded: list[tuple[Term, Ints]], inputs: Inputs, factors: int
    ) -> tuple[Array, Floats | None]:
        """Each numeric basis of each term with categories, as one factor of a `Mixed`."""
        columns = np.empty((factors, inputs.n_rows), np.int32)
        all_ones = all(len(term.categories) == len(term.factors) for term, _ in coded)
        values = None if all_ones else np.ones(columns.shape)
        factor = first = 0
        for term, places in coded:
            column_of = np.arange(places[..., 0].size, dtype=np.int32).reshape(places.shape[:-1])
            for axis, category in enumerate(term.categories):
                size: int = column_of.shape[axis]
                skipped = [] if category.reference is None else [category.reference]
                column_of = np.insert(column_of, [*skipped, size, size], -1, axis=axis)
            cell = self._combinations(term, inputs)
            bases: list[Floats | None] = [*term.bases(inputs)]
            for basis in bases or [None]:
                numbered = np.where(column_of < 0, -1, column_of + first)
                looked_up(numbered.ravel(), cell, out=columns[factor])
                if values is not None and basis is not None:
                    values[factor] = basis
                factor += 1
                first += places[..., 0].size
        return columns, values
