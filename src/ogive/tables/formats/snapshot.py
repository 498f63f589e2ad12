"""Tables that are read in one pass: a query's result, an Arrow stream, or a `OnePassFile`.

A stream cannot be read again, and a query need not give the same rows in the same order twice. So
their chunks are kept as they come, in memory or in a `Spill`, and every later pass reads that copy.
Only when the last chunk has come are the columns and their types known.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Final, TypeVar

import polars as pl

from ogive._util.errors import InputError
from ogive.tables.columns import Levels
from ogive.tables.conventions import Conventions
from ogive.tables.formats.names import require_within_width
from ogive.tables.formats.spill import Spill
from ogive.tables.formats.table_chunk import TableChunk, common_order, common_type, concat_chunks
from ogive.tables.frames import convert_frame
from ogive.tables.table import Origin

Batch = TypeVar("Batch")
_CATEGORIES: Final = (pl.Enum, pl.Categorical)


@dataclass(frozen=True)
class _Schema:
    """Each column's type in the whole table, and the messages for those that cannot be read."""

    types: dict[str, pl.DataType]
    refusals: dict[str, str]


def read_ahead(
    batches: Iterator[Batch], size: Callable[[Batch], int], most_bytes: int
) -> tuple[Iterator[Batch], bool]:
    """Read chunks or Arrow batches until their sizes exceed `most_bytes`.

    Returns all the batches again, read or not, and whether they ended within that size.
    """
    held = []
    n_bytes = 0
    for batch in batches:
        held.append(batch)
        n_bytes += size(batch)
        if n_bytes > most_bytes:
            break
    held.reverse()
    released = (held.pop() for _ in range(len(held)))  # each is freed once it has been used
    return chain(released, batches), n_bytes <= most_bytes


def stacked(chunks: Iterable[TableChunk], title: str) -> TableChunk:
    """All the chunks as one, in memory. `title` is what a message calls the table."""
    columns = _Columns()
    held = [columns.observe(chunk) for chunk in chunks]
    return _stack(held, columns.settle(title))


class Snapshot:
    """A copy of the chunks in a temporary file. It can be streamed as `ChunkedFiles` can.

    `title` is what a message calls the table, and `chunk_bytes` the size of the chunks to give.
    """

    def __init__(self, chunks: Iterable[TableChunk], title: str, chunk_bytes: int) -> None:
        self.chunk_bytes = chunk_bytes
        self._spill = Spill()
        columns = _Columns()
        n_rows = sum(self._spill.append(columns.observe(chunk)) for chunk in chunks)
        self._schema = columns.settle(title)
        self._rows_per_chunk = max(1, chunk_bytes * n_rows // columns.n_bytes)
        self.names = tuple(self._schema.types)
        self.texts = [name for name, dtype in self._schema.types.items() if dtype == pl.String]
        first = next(self.read(self.names))
        self.origin = replace(first.origin, positions=None, files=())
        self.conventions = first.informed_conventions()

    def row_count(self) -> None:
        """None, so that the columns in use are parsed once and copied apart from the others."""

    def read(self, columns: Collection[str]) -> Generator[TableChunk, None, None]:
        """The chunks in order, with these columns."""
        wanted = [name for name in self.names if name in columns] or self.names[:1]
        schema = replace(self._schema, types={name: self._schema.types[name] for name in wanted})
        start = 0
        for pieces in _regrouped(self._spill.read(), self._rows_per_chunk):
            chunk = replace(_stack(pieces, schema), start=start)
            start += len(chunk)
            yield chunk


def _regrouped(chunks: Iterable[TableChunk], n_rows: int) -> Iterator[list[TableChunk]]:
    """Cut chunks into pieces, and group these by `n_rows` rows. No group spans two files."""
    pieces: list[TableChunk] = []
    room = n_rows
    for chunk in chunks:
        while len(chunk):
            if pieces and (not room or chunk.origin.files != pieces[0].origin.files):
                yield pieces
                pieces = []
                room = n_rows
            pieces.append(chunk.rows(slice(room)))
            chunk = chunk.rows(slice(room, None))
            room -= len(pieces[-1])
    if pieces:
        yield pieces


def _stack(chunks: list[TableChunk], schema: _Schema) -> TableChunk:
    """Chunks as one, with just the schema's columns and types. An absent column is missing."""

    def conformed(chunk: TableChunk) -> TableChunk:
        stored = {cells.name: cells for cells in chunk.frame}
        columns = [
            _as_type(stored[name], dtype)
            if name in stored and dtype != pl.Null
            else pl.Series(name, dtype=dtype).clear(len(chunk))
            for name, dtype in schema.types.items()
        ]
        return replace(chunk, frame=pl.DataFrame(columns), refusals=schema.refusals)

    return concat_chunks(list(map(conformed, chunks)))


def _as_type(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Cast a column. As text, 3.0 is "3", whether it came among integers or among fractions."""
    if cells.dtype == dtype:
        return cells
    if cells.dtype.is_float() and dtype == pl.String:
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return (cells.cast(pl.String) if cells.dtype in _CATEGORIES else cells).cast(dtype)


class _Columns:
    """What the chunks so far have shown of the table's columns."""

    def __init__(self) -> None:
        self.n_bytes = 0
        #: For each column, in the order of appearance, the types in which it has come.
        self._types: defaultdict[str, dict[pl.DataType, None]] = defaultdict(dict)
        #: The levels of the columns that are stored as categories without an order.
        self._levels: defaultdict[str, set[str]] = defaultdict(set)
        #: The columns that some chunks lack.
        self._sporadic: set[str] = set()
        self._refusals: dict[str, str] = {}

    def observe(self, chunk: TableChunk) -> TableChunk:
        """Take note of a chunk, and return it."""
        if self._types:
            self._sporadic |= self._types.keys() ^ chunk.frame.columns
        for cells in chunk.frame:
            types = self._types[cells.name]
            if cells.null_count() < len(cells):
                types[cells.dtype] = None
            if cells.dtype == pl.Categorical:
                self._levels[cells.name].update(cells.unique().drop_nulls().to_list())
        require_within_width(len(self._types), chunk.origin)
        self._refusals = chunk.refusals | self._refusals
        self.n_bytes += chunk.n_bytes()
        return chunk

    def settle(self, title: str) -> _Schema:
        """One type for each column. Raises InputError if there were no rows."""
        if not self.n_bytes:
            raise InputError(f"There are no rows in {title}.")
        # Where a JSON object is null throughout a chunk, it looks like an empty column.
        objects = {name[:k] for name in self._sporadic for k, c in enumerate(name) if c == "."}
        names = [name for name, stored in self._types.items() if stored or name not in objects]
        types = {name: self._type(name) for name in names}
        return _Schema(types, self._refusals)

    def _type(self, name: str) -> pl.DataType:
        stored = list(self._types[name])
        if stored and all(isinstance(dtype, pl.Enum) for dtype in stored):
            orders = (dtype.categories.to_list() for dtype in stored if isinstance(dtype, pl.Enum))
            return common_order(name, orders)
        if stored == [pl.Categorical]:
            return _unordered_type(self._levels[name])
        common = common_type([pl.String() if dtype in _CATEGORIES else dtype for dtype in stored])
        if common is None:
            kinds = " and as ".join(map(str, stored))
            self._refusals[name] = (
                f"Column {name!r} is stored as {kinds}. Save it with one type, or leave it out."
            )
        return pl.Null() if common is None else common


def _unordered_type(levels: Collection[str]) -> pl.DataType:
    """The type for categories without an order: text, unless that would not be read as levels."""
    with suppress(InputError):
        table = convert_frame({"level": list(levels)}, Origin(), Conventions())
        if isinstance(table.column("level"), Levels):
            return pl.String()
    return pl.Enum(sorted(levels))
