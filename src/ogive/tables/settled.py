"""One type for each column across all pieces, as the whole table would have it.

A column of text with few spellings is typed once, from a dictionary of them all. One with many
numbers or dates is read piece by piece, unless the pieces turn out to disagree.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from ogive.arrays import Ints
from ogive.blocks import Blocks
from ogive.design.base import spread_over
from ogive.errors import InputError, option
from ogive.tables.columns import Levels, Numbers
from ogive.tables.limits import MOST_LEVELS
from ogive.tables.parts import Parts
from ogive.tables.pieces import Piece, joined_pieces
from ogive.tables.spelling import listed
from ogive.tables.stored import StoredValues
from ogive.tables.table import Cells, Table
from ogive.tables.written import ZERO_PADDED, WrittenCells

_MICROSECONDS_A_DAY = 86_400e6
_MARKS = frozenset(".,")


def _parse(as_levels: Collection[str], piece: Piece) -> Piece:
    """Turn text that is plainly many numbers or dates into those."""
    texts = [c for c in piece.frame if c.dtype == pl.String and c.name not in as_levels]
    if not texts:
        return piece
    table, parsed, day_first, notations = piece.table(), [], {}, {}
    for name in (cells.name for cells in texts if cells.head(1000).n_unique() > 200):
        with suppress(InputError):  # other pieces may settle it
            if isinstance(column := table.column(name), Numbers):
                values = pl.Series(name, column.values, nan_to_null=True)
                if column.is_date:
                    day_first[name] = column.day_first
                    values = (values * _MICROSECONDS_A_DAY).round().cast(pl.Int64).cast(pl.Datetime)
                elif isinstance(cells := table.cells(name), WrittenCells):
                    notations[name] = cells.notation()
                parsed.append(values)
    frame = piece.frame.with_columns(parsed)
    return replace(piece, frame=frame, day_first=day_first, notations=notations)


@dataclass(frozen=True)
class _Evidence:
    """A column's spellings with their counts and first places, and what else pieces hold."""

    spellings: pl.DataFrame | None = None
    is_unbounded: bool = False
    has_values: bool = False
    is_date: bool = False
    day_first: frozenset[bool] = frozenset()
    notation: frozenset[str] = frozenset()

    @classmethod
    def of(cls, piece: Piece, cells: pl.Series) -> "_Evidence":
        if cells.dtype != pl.String:
            first = piece.day_first.get(cells.name)
            orders = frozenset(() if first is None else [first])
            has_values = cells.null_count() < len(cells)
            notation = piece.notations.get(cells.name, frozenset())
            return cls(None, False, has_values, cells.dtype.is_temporal(), orders, notation)
        places = piece.positions
        return cls(_merged(pl.DataFrame({"text": cells, "place": places}).with_columns(count=1)))

    def __add__(self, other: "_Evidence") -> "_Evidence":
        known = [part.spellings for part in (self, other) if part.spellings is not None]
        is_unbounded = self.is_unbounded or other.is_unbounded
        spellings = _merged(pl.concat(known)) if known and not is_unbounded else None
        is_unbounded |= spellings is not None and len(spellings) > MOST_LEVELS
        return _Evidence(
            None if is_unbounded else spellings,
            is_unbounded,
            self.has_values or other.has_values,
            self.is_date or other.is_date,
            self.day_first | other.day_first,
            self.notation | other.notation,
        )

    @property
    def clashes(self) -> bool:
        """Whether pieces were read as numbers with different decimal marks or units."""
        return self.notation >= _MARKS or len(self.notation - _MARKS) > 1

    @property
    def may_be_codes(self) -> bool:
        """Whether some pieces were read as numbers, and others have leading zeros."""
        padded = (
            self.spellings is not None and self.spellings["text"].str.contains(ZERO_PADDED).any()
        )
        return self.has_values and not self.is_date and padded


def _merged(spellings: pl.DataFrame) -> pl.DataFrame:
    groups = spellings.drop_nulls("text").group_by("text", maintain_order=True)
    return groups.agg(pl.col("place").first(), pl.col("count").cast(pl.Int64).sum())


def _gather(names: Collection[str], piece: Piece) -> dict[str, _Evidence]:
    return {name: _Evidence.of(piece, piece.frame[name]) for name in names}


@dataclass
class _Coded(Cells):
    """Cells that take each reading from the dictionary's."""

    dictionary: Table
    name: str
    codes: Ints

    def infer(self) -> Numbers | Levels:
        return self.dictionary.column(self.name).take(self.codes)

    def numbers(self) -> Numbers:
        return Numbers(self.dictionary.numbers(self.name)[self.codes])

    def dates(self, day_first: bool | None) -> Numbers:
        return Numbers(self.dictionary.dates(self.name, day_first)[self.codes], is_date=True)

    def levels(self, known: Sequence[str]) -> Levels:
        return self.dictionary.levels(self.name, known).take(self.codes)

    def text(self) -> pl.Series:
        return self.dictionary.text(self.name)[self.codes]


class _Unchecked(StoredValues):
    """Floats that are not searched for infinities again."""

    def numbers(self) -> Numbers:
        return Numbers(self.values)


class _Dates(StoredValues):
    """Dates that remember how their text was read."""

    day_first: bool | None = None

    def infer(self) -> Numbers:
        return replace(self.dates(None), day_first=self.day_first)


@dataclass(frozen=True)
class _Types:
    """Makes any piece a table with the settled types."""

    evidence: dict[str, _Evidence]
    dictionaries: dict[str, tuple[Table, pl.Enum]]

    def read_values(self, piece: Piece) -> Piece:
        """Read what is still text in a column that other pieces show to be numbers or dates."""
        if not self.evidence:
            return piece
        table, parsed = piece.table(), []
        for name in piece.frame.select(pl.selectors.string()).columns:
            known = self.evidence.get(name, _Evidence())
            if known.is_date:
                days = table.dates(name, next(iter(known.day_first), None))
                stamps = pl.Series(name, days * _MICROSECONDS_A_DAY, nan_to_null=True)
                parsed.append(stamps.round().cast(pl.Int64).cast(pl.Datetime))
            elif known.has_values:
                mark = next(iter(known.notation & _MARKS), piece.conventions.decimal)
                marked = replace(piece, conventions=replace(piece.conventions, decimal=mark))
                parsed.append(pl.Series(name, marked.table().numbers(name), nan_to_null=True))
        return replace(piece, frame=piece.frame.with_columns(parsed))

    def __call__(self, piece: Piece, trusted: Collection[str] = ()) -> Table:
        plain, names = piece.table(), piece.frame.columns

        def load(position: int) -> Cells:
            name = names[position]
            if name in self.dictionaries:
                dictionary, spellings = self.dictionaries[name]
                codes = piece.frame[name].cast(pl.String).cast(spellings).to_physical()
                return _Coded(dictionary, name, codes.cast(pl.Int32).fill_null(-1).to_numpy())
            if name in self.evidence and self.evidence[name].day_first:
                cells = _Dates(name, piece.origin, piece.frame[name].to_numpy())
                (cells.day_first,) = self.evidence[name].day_first
                return cells
            if name in trusted and piece.frame[name].dtype == pl.Float64:
                return _Unchecked(name, piece.origin, piece.frame[name].to_numpy())
            return plain.cells(name)

        return Table(names, len(piece), load, piece.origin)


def _dictionary(name: str, spellings: pl.DataFrame, parts: Parts) -> tuple[Table, pl.Enum]:
    """A table with a row for each spelling, and a last one for gaps."""
    origin = replace(parts.origin, positions=spellings["place"].to_numpy())
    text = spellings["text"].extend_constant(None, 1).alias(name)
    cells = WrittenCells(name, origin, text, parts.conventions)
    cells.distinct.counts = spellings["count"].to_numpy()
    return Table([name], len(text), partial(_same, cells), origin), pl.Enum(spellings["text"])


def _same(cells: Cells, _: int) -> Cells:
    return cells


class Settled:
    """Some columns of a table in pieces. `unbounded` names those with too many spellings."""

    def __init__(self, parts: Parts, columns: Sequence[str], as_levels: Collection[str]) -> None:
        self.parts, self.columns = parts, columns
        evidence = first = self._prepare(as_levels)
        if doubted := [n for n, found in first.items() if found.clashes or found.may_be_codes]:
            evidence = self._prepare({*as_levels, *doubted})
        for name in (n for n in doubted if first[n].clashes and evidence[n].is_unbounded):
            raise InputError(
                f"Column {name!r} writes its numbers in several ways, with "
                f"{listed(sorted(first[name].notation))}. Set the option {option('decimal')}, "
                "or use one unit."
            )
        for name in (name for name, found in evidence.items() if len(found.day_first) > 1):
            raise InputError(f"Column {name!r} has dates with the day first, and with the month.")
        worded = {name: found for name, found in evidence.items() if not found.has_values}
        self.unbounded = [name for name, found in worded.items() if found.is_unbounded]
        dictionaries = {
            name: _dictionary(name, found.spellings, parts)
            for name, found in worded.items()
            if found.spellings is not None
        }
        self.types = _Types(
            {n: replace(e, spellings=None) for n, e in evidence.items()}, dictionaries
        )

    def _prepare(self, kept_as_text: Collection[str]) -> dict[str, _Evidence]:
        parts, columns = self.parts, self.columns
        self._pieces, self.n_rows = parts.prepared(columns, partial(_parse, kept_as_text))
        if not self.n_rows:
            raise InputError(f"There are no rows in {parts.origin.title}.")
        texts = [name for name in columns if name in parts.texts]
        evidence = self._pieces(texts).reduce(partial(_gather, texts)) if texts else {}
        for name, found in evidence.items():
            if found.has_values and found.spellings is not None:
                rest = WrittenCells(name, parts.origin, found.spellings["text"], parts.conventions)
                evidence[name] = replace(found, notation=found.notation | rest.notation())
        return evidence

    def pieces(self, columns: Sequence[str]) -> Blocks:
        """The pieces, which `types` makes into tables."""
        return self._pieces(columns).map(self.types.read_values)

    def sample(self, size: int, columns: Sequence[str]) -> Table:
        """The rows that `spread_over` would choose from the whole table."""
        some = self.pieces(columns).reduce(partial(rows_at, spread_over(self.n_rows, size)))
        return self.types(joined_pieces(some))


def rows_at(places: Ints, piece: Piece) -> list[Piece]:
    """The piece's rows among some places in the whole table; a list, so that results add up."""
    low, high = np.searchsorted(places, [piece.start, piece.start + len(piece)])
    rows = places[low:high] - piece.start
    origin = replace(piece.origin, positions=piece.positions[rows])
    return [replace(piece, frame=piece.frame[rows], origin=origin)] if len(rows) else []
