"""Giving each column of a chunked table the one type that it would have if read whole.

Typing each chunk alone could make a column numbers in one and categories in the next. So
`TypedChunks` takes two steps first:

1. In each chunk, text that is plainly many distinct numbers or dates is parsed.
2. One pass gathers evidence on the columns that came as text: their distinct spellings, and the
   notation in which any chunks were parsed.

A column that no chunk has parsed is then typed once, from a dictionary of all its spellings. In a
column that some chunks have parsed, the others follow. If chunks disagree on its decimal mark or
unit, or some have leading zeros, both steps are repeated with that column kept as text. If they
disagree on the order of day and month, it is refused.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Final

import numpy as np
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

_MICROSECONDS_A_DAY: Final = 86_400e6
# Text is parsed chunk by chunk only if its first rows have too many spellings to be levels.
_PROBE_ROWS: Final = 1000
_MANY_SPELLINGS: Final = 200


def _series(name: str, values: Floats, is_date: bool) -> pl.Series:
    """Parsed values as a polars column. Dates go from days since 1970 to timestamps."""
    series = pl.Series(name, values, nan_to_null=True)
    if is_date:
        return (series * _MICROSECONDS_A_DAY).round().cast(pl.Int64).cast(pl.Datetime)
    return series


def _with_parsed(chunk: TableChunk, parsed: list[pl.Series], notes: list[DataNote]) -> TableChunk:
    """The chunk with `parsed` columns in place of text. Only the first chunk keeps the notes."""
    all_notes = chunk.notes if chunk.start else without_repeats(chunk.notes, notes)
    return replace(chunk, frame=chunk.frame.with_columns(parsed), notes=all_notes)


def _parse(as_levels: Collection[str], chunk: TableChunk) -> TableChunk:
    """Parse the text columns that are plainly numbers or dates, other than those `as_levels`."""
    texts = [
        cells for cells in chunk.frame if cells.dtype == pl.String and cells.name not in as_levels
    ]
    if not texts:
        return chunk
    table = chunk.table()
    parsed = []
    notations = {}
    for cells in texts:
        if cells.head(_PROBE_ROWS).n_unique() <= _MANY_SPELLINGS:
            continue
        name = cells.name
        with suppress(InputError):  # other chunks may settle it
            column = table.column(name)
            if isinstance(column, Numbers):
                parsed.append(_series(name, column.values, column.is_date))
                if not column.is_date:
                    notations[name] = table.cells(name).notation()
                elif column.day_first is not None:
                    notations[name] = Notation(day_first=frozenset({column.day_first}))
    notes = [note for series in parsed for note in table.cells(series.name).notes]
    return replace(_with_parsed(chunk, parsed, notes), notations=notations)


@dataclass(frozen=True)
class _Evidence:
    """What some chunks show about one column. Evidence from other chunks is added with `+`."""

    #: From the chunks where it is text: each distinct "text", with its "count" of rows, and the
    #: "place" (line or row number) and "file" where it first occurs.
    spellings: pl.DataFrame | None = None
    #: Whether there are more than `MOST_LEVELS` spellings, which are then no longer kept.
    has_too_many: bool = False
    #: Whether any chunk holds the column as numbers or dates, and not as text.
    has_values: bool = False
    is_date: bool = False
    notation: Notation = field(default_factory=Notation)

    def __add__(self, other: "_Evidence") -> "_Evidence":
        known = [part.spellings for part in (self, other) if part.spellings is not None]
        has_too_many = self.has_too_many or other.has_too_many
        spellings = _merge_spellings(pl.concat(known)) if known and not has_too_many else None
        has_too_many |= spellings is not None and len(spellings) > MOST_LEVELS
        return _Evidence(
            None if has_too_many else spellings,
            has_too_many,
            self.has_values or other.has_values,
            self.is_date or other.is_date,
            self.notation + other.notation,
        )

    @property
    def may_be_codes(self) -> bool:
        """Whether some chunks were read as numbers, while others have leading zeros."""
        if self.spellings is None or self.is_date or not self.has_values:
            return False
        return self.spellings["text"].str.contains(ZERO_PADDED).any()


def _merge_spellings(spellings: pl.DataFrame) -> pl.DataFrame:
    """One row for each distinct text, with its total count and its first place."""
    groups = spellings.drop_nulls("text").group_by("text", maintain_order=True)
    return groups.agg(pl.col("count").cast(pl.Int64).sum(), pl.exclude("text", "count").first())


def _gather_evidence(
    names: Collection[str], chunk: TableChunk
) -> tuple[dict[str, _Evidence], list[DataNote]]:
    """One chunk's evidence on each of these columns, and the chunk's notes."""
    file = pl.lit(dict(chunk.origin.files).get(0), pl.String)

    def evidence(cells: pl.Series) -> _Evidence:
        if cells.dtype == pl.String:
            rows = pl.DataFrame({"text": cells, "place": chunk.positions})
            return _Evidence(_merge_spellings(rows.with_columns(count=1)).with_columns(file=file))
        has_values = cells.null_count() < len(cells)
        is_date = cells.dtype.is_temporal()
        notation = chunk.notations.get(cells.name, Notation())
        return _Evidence(has_values=has_values, is_date=is_date, notation=notation)

    return {name: evidence(chunk.frame[name]) for name in names}, list(chunk.notes)


@dataclass
class _DictionaryCells(Cells):
    """A chunk's column as `codes` into the rows of a `dictionary` of all the column's spellings.

    The dictionary is typed once, so every chunk gets the same type and levels.
    """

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
class _ChunkTyper:
    """Turns any chunk into a `Table` whose columns have the types of the whole table.

    `dictionaries` has, by column, the table of its spellings and the enum that codes them.
    """

    evidence: dict[str, _Evidence]
    dictionaries: dict[str, tuple[Table, pl.Enum]]

    def read_values(self, chunk: TableChunk) -> TableChunk:
        """Parse what is still text in the columns that other chunks show to be numbers or dates."""
        texts = {cells.name for cells in chunk.frame if cells.dtype == pl.String}
        parsed: list[pl.Series] = []
        notes: list[DataNote] = []
        for name, evidence in self.evidence.items():
            if name not in texts or not (evidence.has_values or evidence.is_date):
                continue
            mark = min(evidence.notation.marks, default=chunk.conventions.decimal)
            table = replace(chunk, conventions=replace(chunk.conventions, decimal=mark)).table()
            if evidence.is_date:
                values = table.dates(name, min(evidence.notation.day_first, default=None))
            else:
                values = table.numbers(name)
            parsed.append(_series(name, values, evidence.is_date))
            notes += table.notes
        return _with_parsed(chunk, parsed, notes) if parsed else chunk

    def __call__(self, chunk: TableChunk, trusted: Collection[str] = ()) -> Table:
        """The chunk as a typed table, whose row labels are its positions in the whole table.

        The `trusted` columns are not searched for infinities.
        """
        chunk_table = chunk.table()
        names = chunk.frame.columns

        def load(position: int) -> Cells:
            name = names[position]
            cells = chunk.frame.to_series(position)
            if name in self.dictionaries:
                dictionary, spellings = self.dictionaries[name]
                codes = enum_codes(cells.cast(pl.String).cast(spellings))
                return _DictionaryCells(dictionary, name, codes)
            if name in self.evidence and (orders := self.evidence[name].notation.day_first):
                return StoredValues(name, chunk.origin, cells.to_numpy(), day_first=min(orders))
            if name in trusted and cells.dtype == pl.Float64:
                return StoredValues(name, chunk.origin, cells.to_numpy(), is_checked=False)
            return chunk_table.cells(name)

        table = Table(names, len(chunk), load, chunk.origin, chunk.notes)
        table.index = np.arange(chunk.start, chunk.start + len(chunk))
        return table

    def joined(self, chunks: Sequence[TableChunk], positions: Ints) -> Table:
        """One typed table of what `rows_at` took from each chunk, at these `positions`."""
        table = self(concat_chunks(chunks))
        table.index = positions
        return table


def _dictionary(name: str, spellings: pl.DataFrame, source: ChunkedTable) -> tuple[Table, pl.Enum]:
    """A column's dictionary, and the enum that gives each spelling's row in it.

    The dictionary is a table with a row for each spelling, and a last one for missing values. It
    has the spellings' real counts and lines, so that it is typed as the whole column would be.
    """
    first_in_file = spellings.with_row_index().drop_nulls("file")
    first_in_file = first_in_file.filter(pl.col("file").is_first_distinct())
    files = first_in_file.select("index", "file").rows()
    origin = replace(source.origin, positions=spellings["place"].to_numpy(), files=files)
    text = spellings["text"].extend_constant(None, 1).alias(name)
    cells = WrittenCells(name, origin, text, source.conventions)
    cells.distinct.counts = spellings["count"].to_numpy()
    return Table([name], len(text), [cells].__getitem__, origin), pl.Enum(spellings["text"])


class TypedChunks:
    """Some columns of a chunked table, with their types settled across all chunks.

    Parameters
    ----------
    source : ChunkedTable
        The table.
    columns : sequence of str
        The columns that will be used.
    as_levels : collection of str
        Those that are wanted as categories, and so are not parsed as numbers or dates.
    untyped : collection of str
        Those that stay as they are written, such as free text, whose spellings are not gathered.

    Attributes
    ----------
    n_rows : int
        The number of rows in the table.
    types : callable
        Turns one of `chunks` into a typed `Table`.
    too_many_levels : list of str
        The text columns with more than `MOST_LEVELS` distinct spellings.
    """

    def __init__(
        self,
        source: ChunkedTable,
        columns: Sequence[str],
        as_levels: Collection[str],
        untyped: Collection[str] = (),
    ) -> None:
        self._untyped = untyped
        self.source = source
        self.columns = columns
        evidence = first_pass = self._prepare(as_levels)
        disputed = [
            name
            for name, column in first_pass.items()
            if column.notation.numbers_clash or column.may_be_codes
        ]
        if disputed:
            evidence = self._prepare({*as_levels, *disputed})
        for name, column in evidence.items():
            # Kept as text, a disputed column is settled by its dictionary, unless that is too long.
            if name not in disputed or column.has_too_many:
                first_pass[name].notation.require_one_way(name)
        texts = {name: column for name, column in evidence.items() if not column.has_values}
        self.too_many_levels = [name for name, column in texts.items() if column.has_too_many]
        dictionaries = {
            name: _dictionary(name, column.spellings, source)
            for name, column in texts.items()
            if column.spellings is not None
        }
        evidence = {name: replace(column, spellings=None) for name, column in evidence.items()}
        self.types = _ChunkTyper(evidence, dictionaries)

    @property
    def notes(self) -> tuple[DataNote, ...]:
        """What has been decided about the files, and about the columns that have been read."""
        typed = (dictionary.notes for dictionary, _ in self.types.dictionaries.values())
        return without_repeats(self.source.notes, self._notes, *typed)

    def _prepare(self, kept_as_text: Collection[str]) -> dict[str, _Evidence]:
        """Parse what each chunk can on its own, then gather the evidence on each text column."""
        source = self.source
        columns = self.columns
        parse = partial(_parse, {*kept_as_text, *self._untyped})
        self._chunks, self.n_rows = source.prepared(columns, parse)
        if not self.n_rows:
            raise InputError(f"There are no rows in {source.origin.title}.")
        texts = [name for name in columns if name in source.texts and name not in self._untyped]
        evidence: dict[str, _Evidence] = {}
        self._notes: list[DataNote] = []
        if texts:
            evidence, self._notes = self._chunks(texts).reduce(partial(_gather_evidence, texts))
        for name, column in evidence.items():
            if column.has_values and column.spellings is not None:
                rest = WrittenCells(
                    name, source.origin, column.spellings["text"], source.conventions
                )
                evidence[name] = replace(column, notation=column.notation + rest.notation())
        return evidence

    def chunks(self, columns: Sequence[str]) -> Chunks:
        """The chunks with at least these columns, ready for `types` to turn into tables."""
        return self._chunks(columns).map(self.types.read_values)

    def sample(self, size: int, columns: Sequence[str]) -> Table:
        """A typed subsample of at most `size` rows, spread over the whole table."""
        return self.take(spread_over(self.n_rows, size), columns)

    def take(self, positions: Ints, columns: Sequence[str]) -> Table:
        """A typed table of the rows at some rising `positions`. It takes one pass."""
        taken = self.chunks(columns).reduce(partial(rows_at, positions))
        return self.types.joined(taken, positions)
