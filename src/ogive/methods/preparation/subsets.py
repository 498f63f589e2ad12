"""The rows for which the condition of the option `where` holds, in memory or in chunks.

The other rows are left out before anything is learned or checked, so the fit is that of a table
without them. Only a survey's design is read from all rows. A row for which a missing value leaves
the condition open is dropped, and counted as incomplete.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Self

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError, option
from ogive.model.terms.formula.row_expression import RowExpression, typed_columns
from ogive.model.terms.formula.syntax import parse
from ogive.numerics.chunks import Chunks
from ogive.numerics.matrices.design import spread_over
from ogive.tables.columns import Levels
from ogive.tables.sources.typed_chunks import TypedChunks
from ogive.tables.table import Table


def condition_of(text: object, names: Sequence[str]) -> RowExpression:
    """Parse the option `where`, for a table whose columns have these `names`."""
    if not isinstance(text, str):
        raise InputError(f'{option("where")} must be a condition as text, such as "age >= 18".')
    try:
        condition = RowExpression.of(parse(text), names)
    except InputError as error:
        raise InputError(f"{option('where')} is written as in a formula. {error}") from None
    header = Table.of_names(names)
    for name in condition.columns:
        try:
            header.require(name)
        except InputError as error:
            raise InputError(f"{error} In {option('where')}, a level goes in 'quotes'.") from None
    return condition


def truth_values(condition: RowExpression, table: Table, is_whole: bool = False) -> Floats:
    """1 where a condition holds, 0 where it fails, and NaN where a missing value leaves it open.

    If the table `is_whole`, and not a chunk, a level that the condition names must occur.
    """
    terms = condition.terms(table, is_whole)
    (values,) = terms.terms[0].design_columns(terms.read(table))
    if (is_other := (values != 0) & (values != 1) & ~np.isnan(values)).any():
        row = int(is_other.argmax())
        raise InputError(
            f"{option('where')} must be true or false, but {condition.text} is {values[row]:g} in "
            f"{table.where(row)}. Compare it with something, as in {condition.text} > 0."
        )
    return values


def require_rows(condition: RowExpression, n_rows: int) -> None:
    """Refuse a condition that holds for no row."""
    if not n_rows:
        raise InputError(f"There is no row for which {condition.text} holds.")


@dataclass(frozen=True)
class StreamedSubset:
    """Where the rows that meet a condition lie in a streamed table. It keeps only their counts."""

    #: For each chunk, the position of its first row and its rows' `truth_values`.
    chunks: Chunks
    #: By a chunk's first position, how many rows before it meet the condition.
    n_before: dict[int, int]
    #: How many rows meet the condition, and how many fail it.
    n_rows: int
    n_others: int

    @classmethod
    def of(cls, condition: RowExpression, typed: TypedChunks) -> Self:
        """Count the rows, in one pass over the condition's columns."""
        tables = typed.chunks(list(condition.columns)).map(typed.types)
        chunks = tables.map(partial(_chunk_values, condition, set(typed.types.dictionaries)))
        starts, inside, outside = zip(*sorted(chunks.reduce(_counts)), strict=True)
        require_rows(condition, sum(inside))
        n_before = dict(zip(starts, accumulate(inside, initial=0), strict=False))
        return cls(chunks, n_before, sum(inside), sum(outside))

    def spread(self, size: int) -> Ints:
        """The positions of at most `size` of the rows, evenly spaced. It takes one pass."""
        of_chunk = partial(_positions, spread_over(self.n_rows, size), self.n_before)
        return np.sort(np.concatenate(self.chunks.reduce(of_chunk)))


def _chunk_values(
    condition: RowExpression, with_all_levels: Collection[str], table: Table
) -> tuple[int, Floats] | None:
    """A chunk's first position and `truth_values`. Some columns list the whole table's levels."""
    if not len(table):
        return None
    columns = typed_columns(condition.columns, table)
    is_whole = all(name in with_all_levels for name in columns if isinstance(columns[name], Levels))
    return int(table.row_labels()[0]), truth_values(condition, table, is_whole)


def _counts(chunk: tuple[int, Floats]) -> list[tuple[int, int, int]]:
    start, values = chunk
    return [(start, int((values == 1).sum()), int((values == 0).sum()))]


def _positions(ranks: Ints, n_before: dict[int, int], chunk: tuple[int, Floats]) -> list[Ints]:
    """The positions of a chunk's rows that have some `ranks` among all that meet the condition."""
    start, values = chunk
    inside = start + np.flatnonzero(values == 1)
    first, last = np.searchsorted(ranks, [n_before[start], n_before[start] + len(inside)])
    return [inside[ranks[first:last] - n_before[start]]]
