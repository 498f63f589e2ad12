"""One type for each column across all pieces, as the whole table would have it.

A column of text with few spellings is typed once, from a dictionary of them all. One with many
numbers or dates is read piece by piece, unless the pieces turn out to disagree.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import polars as pl

from ogive._util.arrays import Floats, Ints
from ogive._util.diagnostic import DataNote, without_repeats
from ogive._util.errors import InputError
from ogive.numerics.chunks import Chunks
from ogive.numerics.matrices.design import spread_over
from ogive.tables.columns import Levels, Numbers
from ogive.tables.distinct import enum_codes
from ogive.tables.formats.table_chunk import TableChunk, concat_chunks, rows_at
from ogive.tables.limits import MOST_LEVELS
from ogive.tables.sources.chunked_table import ChunkedTable
from ogive.tables.stored_columns import StoredValues
from ogive.tables.table import Cells, Notation, Table
from ogive.tables.text_columns import ZERO_PADDED, WrittenCells

_MICROSECONDS_A_DAY = 86_400e6


def _series(name: str, values: Floats, is_date: bool) -> pl.Series:
    series = pl.Series(name, values, nan_to_null=True)
    if is_date:
        return (series * _MICROSECONDS_A_DAY).round().cast(pl.Int64).cast(pl.Datetime)
    return series


def _with_parsed(chunk: TableChunk, parsed: list[pl.Series], notes: list[DataNote]) -> TableChunk:
    """The piece with values in place of text. The first piece's notes on them speak for all."""
    said = chunk.notes if chunk.start else without_repeats(chunk.notes, notes)
    return replace(chunk, frame=chunk.frame.with_columns(parsed), notes=said)


def _parse(as_levels: Collection[str], chunk: TableChunk) -> TableChunk:
    """Turn text that is plainly many numbers or dates into those."""
    texts = [c for c in chunk.frame if c.dtype == pl.String and c.name not in as_levels]
    if not texts:
        return chunk
    table, parsed, notations = chunk.table(), [], {}
    for name in (cells.name for cells in texts if cells.head(1000).n_unique() > 200):
        with suppress(InputError):  # other pieces may settle it
            if isinstance(column := table.column(name), Numbers):
                parsed.append(_series(name, column.values, column.is_date))
                if not column.is_date:
                    notations[name] = table.cells(name).notation()
                elif column.day_first is not None:
                    notations[name] = Notation(day_first=frozenset({column.day_first}))
    notes = [text for column in parsed for text in table.cells(column.name).notes]
    return replace(_with_parsed(chunk, parsed, notes), notations=notations)


@dataclass(frozen=True)
class _Evidence:
    """A column's spellings with their counts and first places, and what else pieces hold."""

    spellings: pl.DataFrame | None = None
    is_unbounded: bool = False
    has_values: bool = False
    is_date: bool = False
    notation: Notation = field(default_factory=Notation)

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
            self.notation + other.notation,
        )

    @property
    def may_be_codes(self) -> bool:
        """Whether some pieces were read as numbers, and others have leading zeros."""
        if self.spellings is None or self.is_date or not self.has_values:
            return False
        return self.spellings["text"].str.contains(ZERO_PADDED).any()


def _merged(spellings: pl.DataFrame) -> pl.DataFrame:
    groups = spellings.drop_nulls("text").group_by("text", maintain_order=True)
    return groups.agg(pl.col("count").cast(pl.Int64).sum(), pl.exclude("text", "count").first())


def _gather(
    names: Collection[str], chunk: TableChunk
) -> tuple[dict[str, _Evidence], list[DataNote]]:
    file = pl.lit(dict(chunk.origin.files).get(0), pl.String)

    def evidence(cells: pl.Series) -> _Evidence:
        if cells.dtype == pl.String:
            rows = pl.DataFrame({"text": cells, "place": chunk.positions})
            return _Evidence(_merged(rows.with_columns(count=1)).with_columns(file=file))
        has_values, is_date = cells.null_count() < len(cells), cells.dtype.is_temporal()
        notation = chunk.notations.get(cells.name, Notation())
        return _Evidence(has_values=has_values, is_date=is_date, notation=notation)

    return {name: evidence(chunk.frame[name]) for name in names}, list(chunk.notes)


@dataclass
class _DictionaryCells(Cells):
    """Cells that take each reading from the dictionary's."""

    needs_polars = True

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

    @property
    def notes(self) -> Sequence[DataNote]:
        return self.dictionary.notes


@dataclass(frozen=True)
class _Types:
    """Makes any piece a table with the settled types."""

    evidence: dict[str, _Evidence]
    dictionaries: dict[str, tuple[Table, pl.Enum]]

    def read_values(self, chunk: TableChunk) -> TableChunk:
        """Read what is still text in a column that other pieces show to be numbers or dates."""
        texts = {cells.name for cells in chunk.frame if cells.dtype == pl.String}
        parsed: list[pl.Series] = []
        notes: list[DataNote] = []
        for name, known in self.evidence.items():
            if name not in texts or not (known.has_values or known.is_date):
                continue
            mark = min(known.notation.marks, default=chunk.conventions.decimal)
            table = replace(chunk, conventions=replace(chunk.conventions, decimal=mark)).table()
            if known.is_date:
                values = table.dates(name, min(known.notation.day_first, default=None))
            else:
                values = table.numbers(name)
            parsed.append(_series(name, values, known.is_date))
            notes += table.notes
        return _with_parsed(chunk, parsed, notes) if parsed else chunk

    def __call__(self, chunk: TableChunk, trusted: Collection[str] = ()) -> Table:
        """The table, in which the `trusted` columns are not searched for infinities."""
        plain, names = chunk.table(), chunk.frame.columns

        def load(position: int) -> Cells:
            name, cells = names[position], chunk.frame.to_series(position)
            if name in self.dictionaries:
                dictionary, spellings = self.dictionaries[name]
                codes = enum_codes(cells.cast(pl.String).cast(spellings))
                return _DictionaryCells(dictionary, name, codes)
            if name in self.evidence and (orders := self.evidence[name].notation.day_first):
                return StoredValues(name, chunk.origin, cells.to_numpy(), day_first=min(orders))
            if name in trusted and cells.dtype == pl.Float64:
                return StoredValues(name, chunk.origin, cells.to_numpy(), is_checked=False)
            return plain.cells(name)

        return Table(names, len(chunk), load, chunk.origin, chunk.notes)


def _dictionary(name: str, spellings: pl.DataFrame, parts: ChunkedTable) -> tuple[Table, pl.Enum]:
    """A table with a row for each spelling, and a last one for gaps."""
    firsts = spellings.with_row_index().drop_nulls("file")
    firsts = firsts.filter(pl.col("file").is_first_distinct())
    files = firsts.select("index", "file").rows()
    origin = replace(parts.origin, positions=spellings["place"].to_numpy(), files=files)
    text = spellings["text"].extend_constant(None, 1).alias(name)
    cells = WrittenCells(name, origin, text, parts.conventions)
    cells.distinct.counts = spellings["count"].to_numpy()
    return Table([name], len(text), [cells].__getitem__, origin), pl.Enum(spellings["text"])


class TypedChunks:
    """Some columns of a table in pieces. `unbounded` names those with too many spellings."""

    def __init__(
        self, parts: ChunkedTable, columns: Sequence[str], as_levels: Collection[str]
    ) -> None:
        self.parts, self.columns = parts, columns
        evidence = first = self._prepare(as_levels)
        if doubted := [n for n, e in first.items() if e.notation.numbers_clash or e.may_be_codes]:
            evidence = self._prepare({*as_levels, *doubted})
        for name, found in evidence.items():
            # Kept as text, a doubted column is settled by its dictionary, unless that is too long.
            if name not in doubted or found.is_unbounded:
                first[name].notation.require_one_way(name)
        worded = {name: found for name, found in evidence.items() if not found.has_values}
        self.too_many_levels = [name for name, found in worded.items() if found.is_unbounded]
        dictionaries = {
            name: _dictionary(name, found.spellings, parts)
            for name, found in worded.items()
            if found.spellings is not None
        }
        evidence = {name: replace(found, spellings=None) for name, found in evidence.items()}
        self.types = _Types(evidence, dictionaries)

    @property
    def notes(self) -> tuple[DataNote, ...]:
        """What has been decided about the files, and about the columns that have been read."""
        typed = (dictionary.notes for dictionary, _ in self.types.dictionaries.values())
        return without_repeats(self.parts.notes, self._notes, *typed)

    def _prepare(self, kept_as_text: Collection[str]) -> dict[str, _Evidence]:
        parts, columns = self.parts, self.columns
        self._chunks, self.n_rows = parts.prepared(columns, partial(_parse, kept_as_text))
        if not self.n_rows:
            raise InputError(f"There are no rows in {parts.origin.title}.")
        texts = [name for name in columns if name in parts.texts]
        evidence: dict[str, _Evidence] = {}
        self._notes: list[DataNote] = []
        if texts:
            evidence, self._notes = self._chunks(texts).reduce(partial(_gather, texts))
        for name, found in evidence.items():
            if found.has_values and found.spellings is not None:
                rest = WrittenCells(name, parts.origin, found.spellings["text"], parts.conventions)
                evidence[name] = replace(found, notation=found.notation + rest.notation())
        return evidence

    def chunks(self, columns: Sequence[str]) -> Chunks:
        """The pieces, which `types` makes into tables."""
        return self._chunks(columns).map(self.types.read_values)

    def sample(self, size: int, columns: Sequence[str]) -> Table:
        """The rows that `spread_over` would choose from the whole table."""
        some = self.chunks(columns).reduce(partial(rows_at, spread_over(self.n_rows, size)))
        return self.types(concat_chunks(some))
