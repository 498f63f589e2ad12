"""A model's terms, which give the design matrix for fitting and the linear predictors.

Encoders read a table's columns as *variables*, of three forms: dense (numbers), coded (a category's
level numbers) and sparse blocks. A term is a product of factors of those. Its *bases* are the
products of the columns of its factors that are not categories, so x:group has one basis, x.

Prediction forms no indicator columns. A term's coefficients become a *lookup* table, indexed by its
categories' codes and by basis, so each row adds its bases times the entries that its levels pick.
For fitting, the categories stay codes, unless the design is small or has a sparse block.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, chain, pairwise, product
from typing import Final, TypeVar

import msgspec
import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive._util.errors import InputError
from ogive._util.limits import require_memory
from ogive.model.terms.assembly import assembled
from ogive.model.terms.encoders.base import CodedEncoder, DenseEncoder, Encoder, SparseEncoder
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.factors import (
    Bins,
    Category,
    Coded,
    Curve,
    Factor,
    MissingIndicator,
    Number,
    SparseBlock,
    Term,
    has_slope,
    readings_of,
)
from ogive.model.terms.few_rows import ShortReader, Stack
from ogive.model.terms.inputs import Inputs, Record
from ogive.model.terms.random_effects import RandomEffects
from ogive.numerics.kernels.threads import chunk_bounds, each
from ogive.numerics.kernels.vectors import looked_up
from ogive.numerics.matrices.dense import of_columns
from ogive.numerics.matrices.design import Design
from ogive.numerics.matrices.explicit import is_small
from ogive.tables.short_frames import ShortFrame
from ogive.tables.table import Table

MOST_COLUMNS: Final = 10_000_000
MOST_FACTORS: Final = 30
#: Rows times linear predictors, beyond which it is faster to go term by term than to stack them.
_MOST_STACKED: Final = 1024
_Form = TypeVar("_Form", bound=Encoder)


@dataclass
class _Prepared:
    """The intercepts and each term's lookup table, for the coefficients whose bytes are `key`."""

    key: bytes
    terms: list[Term]
    intercepts: Floats
    lookups: list[Floats]

    @cached_property
    def unblocked(self) -> list[tuple[Term, Floats]]:
        """The terms that are not sparse blocks, each with its lookup."""
        return [pair for pair in zip(self.terms, self.lookups, strict=True) if not pair[0].block]

    @cached_property
    def blocks(self) -> list[tuple[Term, Floats]]:
        """The terms that are sparse blocks, each with its lookup."""
        return [pair for pair in zip(self.terms, self.lookups, strict=True) if pair[0].block]

    @cached_property
    def stack(self) -> Stack:
        """The `unblocked` terms, arranged for predicting a few rows quickly."""
        return Stack(self.unblocked, self.intercepts)


class Terms(Record, tag="terms", tag_field="kind", dict=True):
    """The `encoders` by which a model reads a table, and the `terms` that it makes of them.

    The design X is the terms' columns in order. Coefficients have shape (linear predictors,
    `width`), with the intercept first. The `random` effects add to the linear predictors as they
    are, and have no place in the design.
    """

    encoders: list[Encoder]
    terms: list[Term]
    random: list[RandomEffects] = msgspec.field(default_factory=list)

    def __post_init__(self) -> None:
        n_variables = len([name for encoder in self.encoders for name in encoder.variables()])
        if len(self.number) + len(self.category) + len(self.sparse) < n_variables:
            raise InputError("An input is listed twice.")
        for term in self.terms:
            if not 0 < len(term.factors) <= MOST_FACTORS:
                raise InputError(f"A term must have from 1 to {MOST_FACTORS} factors.")
            for factor in term.factors:
                if not self._can_make(factor):
                    raise InputError(f"The factor {factor.name!r} does not match the inputs.")
                if isinstance(factor, SparseBlock) and len(term.factors) > 1:
                    raise InputError(
                        f"Column {factor.column!r} holds {self.sparse[factor.column].holds}, so it "
                        f"must be a term of its own, and not part of {term.name}."
                    )
        if (size := sum(map(self._lookup_size, self.terms))) > MOST_COLUMNS:
            raise InputError(f"The terms make {size:,} columns; the limit is {MOST_COLUMNS:,}.")
        for grouping, varying in self.varying:
            if {len(effects) for effects in grouping.effects} - {varying.width - grouping.first}:
                raise InputError(f"The effects of {grouping.name!r} do not match its terms.")

    def _can_make(self, factor: Factor) -> bool:
        """Whether the encoders give what a factor reads."""
        if isinstance(factor, (Number, Curve, Coded)):
            return all(
                name in (self.category if is_coded else self.number)
                for name, is_coded in readings_of(factor.expression)
            )
        if isinstance(factor, SparseBlock):
            return factor.column in self.sparse
        category = self.category.get(factor.column)
        if isinstance(factor, Category):
            return category is not None and 0 <= (factor.reference or 0) < len(category.levels)
        if isinstance(factor, Bins) and category is not None:
            return len(factor.groups) == len(category.levels)
        if (number := self.number.get(factor.column)) is None:
            return False
        if isinstance(factor, Bins):
            return not factor.groups and number.special == factor.codes
        if factor.special:
            return set(factor.special) <= set(number.special)
        return number.fill is not None

    def with_terms(self, terms: Iterable[Term], random: Iterable[RandomEffects] = ()) -> "Terms":
        """Other terms and random effects, with those of these encoders that they need."""
        terms = list(terms)
        random = list(random)
        all_terms = chain(terms, *(grouping.terms for grouping in random))
        needed = {name for term in all_terms for name in term.variables()}
        encoders = [e for e in self.encoders if not needed.isdisjoint(e.variables())]
        return Terms(encoders, terms, random)

    # The variables

    @cached_property
    def number(self) -> dict[str, DenseEncoder]:
        """The encoder of each dense variable. Several variables may share one."""
        return self._by_variable(DenseEncoder)

    @cached_property
    def category(self) -> dict[str, CodedEncoder]:
        """The encoder of each coded variable."""
        return self._by_variable(CodedEncoder)

    @cached_property
    def sparse(self) -> dict[str, SparseEncoder]:
        """The encoder of each sparse block."""
        return self._by_variable(SparseEncoder)

    def _by_variable(self, form: type[_Form]) -> dict[str, _Form]:
        return {name: e for e in self.encoders if isinstance(e, form) for name in e.variables()}

    def columns(self) -> list[str]:
        """The dense and coded variables that the terms read, in the order of their first use."""
        return list(self._columns)

    @cached_property
    def _columns(self) -> dict[str, None]:
        return dict.fromkeys(name for term in self.terms for name in term.columns())

    def table_columns(self) -> list[str]:
        """The columns that a table must have, in the order of their first use."""
        return list(self._table_columns)

    @cached_property
    def _table_columns(self) -> dict[str, None]:
        column_of = {name: encoder.column for name, encoder in self.number.items()}
        variables = [name for term in self.terms for name in term.variables()]
        variables += [name for grouping in self.random for name in grouping.columns()]
        return dict.fromkeys(column_of.get(name, name) for name in variables)

    def variables_of(self, column: str) -> list[str]:
        """The variables that are read from a table's column."""
        return [name for e in self.encoders if e.column == column for name in e.variables()]

    @property
    def are_plain_numbers(self) -> bool:
        """Whether the design is just the table's numbers, in the encoders' order."""
        if self.random or len(self.terms) != len(self.encoders):
            return False
        return all(
            encoder == NumberEncoder(encoder.column)
            and term.factors == [Number(encoder.column, encoder.column)]
            for encoder, term in zip(self.encoders, self.terms, strict=True)
        )

    def has_slope(self, column: str) -> bool:
        """Whether the linear predictors move smoothly with a dense variable anywhere."""
        smooth = (f for term in self.terms for f in term.factors if isinstance(f, Number | Curve))
        return any(has_slope(factor.expression, column) for factor in smooth)

    def terms_of(self, column: str) -> list[Term]:
        """The terms that read a variable, except indicators of missing values or special codes."""
        return [term for term in self.terms if column in term.columns() and not term.is_indicator]

    def partners(self, column: str) -> list[str]:
        """The other variables that share a term with this one."""
        names = (name for term in self.terms_of(column) for name in term.columns())
        return [name for name in dict.fromkeys(names) if name != column]

    def indicators_of(self, column: str) -> list[MissingIndicator]:
        """The indicators of a variable's missing values and special codes that are whole terms."""
        alone = (term.factors[0] for term in self.terms if len(term.factors) == 1)
        return [f for f in alone if isinstance(f, MissingIndicator) and f.column == column]

    # The coefficients

    @cached_property
    def slices(self) -> list[slice]:
        """Where each term's coefficients stand, after the intercept at 0."""
        widths = (math.prod(self._shape(term)) for term in self.terms)
        return [slice(*ends) for ends in pairwise(accumulate(widths, initial=1))]

    def placed(self) -> Iterator[tuple[Term, slice]]:
        """Each term with the slice of its coefficients."""
        return zip(self.terms, self.slices, strict=True)

    def outermost(self) -> Iterator[tuple[Term, Ints]]:
        """Each term that is not part of a larger one, with its coefficients' indices."""
        factor_names = [{factor.name for factor in term.factors} for term in self.terms]
        interactions = [names for names in factor_names if len(names) > 1]
        for (term, at), names in zip(self.placed(), factor_names, strict=True):
            if not any(names < interaction for interaction in interactions):
                yield term, np.arange(at.start, at.stop)

    @property
    def width(self) -> int:
        """The number of coefficients of one linear predictor, with the intercept."""
        return self.slices[-1].stop if self.slices else 1

    def labels(self) -> list[str]:
        """The name of each coefficient."""
        return ["Intercept"] + [
            "`Intercept`" if names == ("Intercept",) else ":".join(reversed(names))
            for term in self.terms
            for names in product(*(self._labels(factor) for factor in reversed(term.factors)))
        ]

    def _labels(self, factor: Factor) -> list[str]:
        if isinstance(factor, SparseBlock):
            return [f"{factor.name}[{label}]" for label in self.sparse[factor.column].labels()]
        if not isinstance(factor, Category):
            return factor.labels()
        levels = enumerate(self.category[factor.column].levels)
        prefix = "" if factor.reference is None else "T."  # for treatment contrasts
        return [f"{factor.name}[{prefix}{level}]" for k, level in levels if k != factor.reference]

    def _shape(self, term: Term) -> list[int]:
        """Each factor's number of design columns."""
        return [*map(self._n_columns, term.factors)]

    def _n_columns(self, factor: Factor) -> int:
        if isinstance(factor, (Number, MissingIndicator, Bins)):
            return 1
        if isinstance(factor, Category):
            return len(self.category[factor.column].levels) - (factor.reference is not None)
        if isinstance(factor, SparseBlock):
            return len(self.sparse[factor.column].labels())
        return len(factor.labels())

    def _lookup_size(self, term: Term) -> int:
        """How many entries a term's `lookup` has for each linear predictor."""
        size = 1
        for factor in term.factors:
            if isinstance(factor, Category):
                size *= self.category[factor.column].unscorable + 1
            else:
                size *= self._n_columns(factor)
        return size

    def code_counts(self, term: Term) -> list[int]:
        """How many codes each of a term's categories has: its levels, unseen, and missing."""
        return [self.category[factor.column].unscorable + 1 for factor in term.categories]

    def _by_levels(self, term: Term, values: Array) -> Array:
        """Reshape a term's values from (design columns, n) to (*columns per category, bases, n).

        The bases are the products of the columns of its other factors.
        """
        is_basis = [not isinstance(factor, Category) for factor in term.factors]
        order = np.argsort(is_basis, kind="stable").tolist()
        shape = self._shape(term)
        tensor = values.reshape(*shape, values.shape[1], order="F").transpose(*order, len(order))
        sizes = [shape[k] for k in order]
        count = len(term.categories)
        return tensor.reshape(*sizes[:count], math.prod(sizes[count:]), values.shape[1])

    def lookup(self, term: Term, coef: Floats) -> Floats:
        """A term's coefficients, indexed by each category's code, by basis and by linear predictor.

        `coef` is the term's slice of the coefficients. A reference level gets 0; a level that
        training never saw gets the levels' weighted mean; and an unfilled missing value gets NaN.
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
        """Every term's lookup table, for these coefficients.

        The last result is cached by the coefficients' value, since callers may change them in
        place.
        """
        key = coef.tobytes()
        last: _Prepared | None = vars(self).get("_last")
        if last is None or last.key != key:
            coef = coef.copy()
            lookups = [self.lookup(term, coef[:, at]) for term, at in self.placed()]
            last = vars(self)["_last"] = _Prepared(key, self.terms, coef[:, 0], lookups)
        return last

    # Reading a table

    def read(self, table: Table) -> Inputs:
        """Encode a table's columns, which are found by name."""
        inputs = Inputs(len(table), missing_codes=self._missing_codes)
        for encoder in self.encoders:
            encoder.read(table, inputs)
        for grouping in self.random:
            inputs.codes[grouping.label], inputs.unseen[grouping.name] = grouping.read(table)
        return inputs

    def read_plain(self, table: Table, plain: ShortFrame) -> Inputs:
        """A quicker `read`, for a table of few rows whose cells are also at hand as `plain`."""
        inputs = None if self.random else self._short_reader.read(table, plain)
        if inputs is None:
            return self.read(table)
        inputs.missing_codes = self._missing_codes
        return inputs

    @cached_property
    def _short_reader(self) -> ShortReader:
        return ShortReader(self.encoders)

    @cached_property
    def _missing_codes(self) -> dict[str, int]:
        return {name: encoder.unscorable for name, encoder in self.category.items()}

    # Random effects

    @cached_property
    def varying(self) -> list[tuple[RandomEffects, "Terms"]]:
        """Each random term (a *grouping*), with the terms whose coefficients vary by its groups."""
        return [(grouping, Terms(self.encoders, grouping.terms)) for grouping in self.random]

    def random_columns(self, inputs: Inputs) -> Iterator[tuple[RandomEffects, Floats]]:
        """Each grouping with the columns that its effects multiply, if the rows name its groups."""
        for grouping, varying in self.varying:
            if grouping.label in inputs.codes:
                identity = np.eye(varying.width)[grouping.first :]
                yield grouping, varying.linear_predictors(inputs, identity)

    def random_parts(self, inputs: Inputs) -> Iterator[Floats]:
        """What each grouping's effects add to the linear predictor, of shape (rows, 1)."""
        for grouping, columns in self.random_columns(inputs):
            yield np.vecdot(columns, grouping.table[inputs.codes[grouping.label]])[:, None]

    # Prediction

    def linear_predictors(self, inputs: Inputs, coef: Floats) -> Floats:
        """[1, X] @ coef.T plus any random effects, of shape (rows, linear predictors).

        They are not finite for a row that cannot be predicted. A row's result is the same to the
        last bit, whatever other rows come with it.
        """
        prepared = self.prepared(coef)
        if inputs.n_rows <= max(64, _MOST_STACKED // len(coef)):
            with np.errstate(invalid="ignore", over="ignore"):
                predictors = prepared.stack.linear_predictors(inputs)
        else:
            predictors = self._term_by_term(inputs, prepared)
        if not (self.random or prepared.blocks):
            return predictors
        blocks = (self.contribution(term, lookup, inputs) for term, lookup in prepared.blocks)
        with np.errstate(invalid="ignore", over="ignore"):
            return sum(chain(blocks, self.random_parts(inputs)), predictors)

    def _term_by_term(self, inputs: Inputs, prepared: _Prepared) -> Floats:
        """The intercept and the terms but for sparse blocks, in chunks that stay in the cache."""
        n_linear_predictors = len(prepared.intercepts)
        predictors = np.empty((inputs.n_rows, n_linear_predictors))
        step = max(1024, 32_768 // n_linear_predictors)
        terms = prepared.unblocked

        def of_chunk(bounds: tuple[int, int]) -> None:
            for start in range(*bounds, step):
                rows = slice(start, min(start + step, bounds[1]))
                chunk = inputs.take(rows)
                sums = predictors[rows]
                sums[:] = prepared.intercepts
                with np.errstate(invalid="ignore", over="ignore"):
                    for term, lookup in terms:
                        for values in self._products(term, lookup, chunk):
                            sums += values

        each(of_chunk, chunk_bounds(inputs.n_rows, 8 * n_linear_predictors))
        return predictors

    def contribution(self, term: Term, lookup: Floats, inputs: Inputs) -> Floats:
        """What a term adds, given its `lookup`, of shape (rows, linear predictors)."""
        if (block := term.block) is None:
            return reduce(np.add, self._products(term, lookup, inputs))
        return np.asarray(inputs.block(block.column, len(lookup)) @ lookup)

    def _products(self, term: Term, lookup: Floats, inputs: Inputs) -> Iterator[Floats]:
        """Each basis of a term times the coefficients that the rows' levels pick for it."""
        by_basis: list[Floats] = list(lookup.reshape(-1, *lookup.shape[-2:]).swapaxes(0, 1))
        cells = self._cells(term, inputs) if term.categories else None
        picked = (coef[0] if cells is None else coef.take(cells, axis=0) for coef in by_basis)
        if len(term.categories) == len(term.factors):
            return picked
        return (x[:, None] * coef for x, coef in zip(term.bases(inputs), picked, strict=True))

    def _cells(self, term: Term, inputs: Inputs) -> Ints:
        """Each row's combination of the codes of a term's categories, as one number."""
        cells, *others = (inputs.codes[factor.column] for factor in term.categories)
        for codes, count in zip(others, self.code_counts(term)[1:], strict=True):
            cells = cells * count + codes
        return cells

    # The design

    def design(self, inputs: Inputs, may_be_explicit: bool = True) -> Design:
        """The design matrix of rows in which every term is defined.

        It is held as an explicit matrix if it `may_be_explicit` and is small. Otherwise the
        categories stay codes, or join any sparse blocks in a CSR matrix.
        """
        # Each term goes with the indices in X of its columns, by its levels and by basis.
        dense: list[tuple[Term, Ints]] = []
        coded: list[tuple[Term, Ints]] = []
        sparse: list[tuple[Term, Ints]] = []
        for term, at in self.placed():
            indices = self._by_levels(term, np.arange(at.start - 1, at.stop - 1)[:, None])[..., 0]
            if not indices.size:
                continue
            if term.categories:
                coded.append((term, indices))
            elif self.sparse and term.block:
                sparse.append((term, indices))
            else:
                dense.append((term, indices))
        n_coded = sum(indices.shape[-1] for _, indices in coded)
        n_computed = sum(indices.size for term, indices in dense if term.name not in inputs.numbers)
        require_memory(inputs.n_rows * (8 * n_computed + 12 * n_coded), "The design matrix")

        def columns_of(pair: tuple[Term, Ints]) -> list[Floats]:
            term, indices = pair
            with np.errstate(invalid="ignore", over="ignore"):
                bases = list(term.bases(inputs))
            # Bases come with the last factor varying fastest, and design columns with the first.
            return [bases[k] for k in indices.argsort()]

        columns = list(chain(*each(columns_of, dense, parallel=inputs.n_rows > 20_000)))
        order = [np.sort(indices) for _, indices in dense]
        order += [np.moveaxis(indices, -1, 0).ravel() for _, indices in coded + sparse]
        return assembled(
            of_columns(columns, inputs.n_rows),
            *self._coded_blocks(coded, inputs, n_coded),
            sparse=[inputs.block(term.variables()[0], indices.size) for term, indices in sparse],
            indices=np.concatenate(order) if order else np.arange(0),
            is_explicit=may_be_explicit and is_small(inputs.n_rows, self.width),
        )

    def _coded_blocks(
        self, coded: list[tuple[Term, Ints]], inputs: Inputs, n_blocks: int
    ) -> tuple[Array, Floats | None]:
        """The codes and values for `assembled`: a block for each basis of each of some terms."""
        codes = np.empty((n_blocks, inputs.n_rows), np.int32)
        are_all_ones = all(len(term.categories) == len(term.factors) for term, _ in coded)
        values = None if are_all_ones else np.ones(codes.shape)
        block = first_column = 0
        for term, indices in coded:
            block_width = indices[..., 0].size
            column_of = np.arange(block_width, dtype=np.int32).reshape(indices.shape[:-1])
            # The reference level, and the codes of unseen and of missing values, have no column.
            for axis, category in enumerate(term.categories):
                size: int = column_of.shape[axis]
                reference = [] if category.reference is None else [category.reference]
                column_of = np.insert(column_of, [*reference, size, size], -1, axis=axis)
            cells = self._cells(term, inputs)
            bases: list[Floats | None] = [*term.bases(inputs)]
            for basis in bases or [None]:
                numbered = np.where(column_of < 0, -1, column_of + first_column)
                looked_up(numbered.ravel(), cells, out=codes[block])
                if values is not None and basis is not None:
                    values[block] = basis
                block += 1
                first_column += block_width
        return codes, values
