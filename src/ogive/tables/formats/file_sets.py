"""Reading a file, a folder or a glob as one table, whole or in chunks.

`MatchedFiles` checks the files' format and estimates their size, so that the caller can choose how
to read them. `ChunkedFiles` reads them in chunks that agree on columns, types and the order of
levels. `SharedTypes` reconciles the types where files differ.
"""

from collections.abc import Collection, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

import polars as pl

from ogive._util.errors import InputError
from ogive._util.files import PathLike
from ogive._util.limits import free_memory
from ogive.tables.formats.detection import open_file
from ogive.tables.formats.file import File, OnePassFile, stamp
from ogive.tables.formats.listing import Listing, list_files
from ogive.tables.formats.options import ParserSettings
from ogive.tables.formats.snapshot import stacked
from ogive.tables.formats.table_chunk import (
    TableChunk,
    common_order,
    common_type,
    concat_chunks,
    is_empty,
)
from ogive.tables.formatting import listed
from ogive.tables.table import Table

#: The most bytes that a chunk is asked to have.
LARGEST_CHUNK: Final = 2**26

# The size of the chunks in which a column is searched for any value.
_PROBE_BYTES: Final = 2**22


class MatchedFiles:
    """The files that a path stands for, which must all have one format.

    `cell_bytes` is roughly what their cells take in memory. It is None for a single file that can
    only be read whole, and for files that are read in one pass, with `scan`. `whole_path` is as in
    `list_files`.
    """

    def __init__(self, source: PathLike, options: ParserSettings, whole_path: bool = False) -> None:
        self.listing = list_files(source, whole_path)
        self._options = options
        first, *others = self.listing.paths
        self._first = open_file(first, options)  # kept, since a pipe gives its bytes only once
        self.is_one_pass = isinstance(self._first, OnePassFile)
        #: What a message calls the table.
        self.title = self._first.origin.title if self.listing.is_one_file else self.listing.title
        self.cell_bytes = self._first.cell_bytes()
        for path in others:
            file = open_file(path, options)
            if file.kind != self._first.kind:
                raise InputError(f"{path} is {file.kind}, but {first} is {self._first.kind}.")
            if not self.is_one_pass:
                size = _require_chunkable(file.cell_bytes(), path)
                self.cell_bytes = _require_chunkable(self.cell_bytes, first) + size

    def scan(self, memory: int) -> Iterator[TableChunk]:
        """The chunks of all the files in order, if they are read in one pass."""
        names: set[str] = set()
        for k, path in enumerate(self.listing.paths):
            file = open_file(path, self._options) if k else self._first
            assert isinstance(file, OnePassFile)
            for stored in file.scan(memory):
                chunk = _in_listing(stored, self.listing, path)
                names = names or set(chunk.frame.columns)
                if file.has_header and (differing := names ^ set(chunk.frame.columns)):
                    raise _differing_columns(self.listing, path, sorted(differing))
                yield chunk

    def table(self) -> Table:
        """Read all the files whole, as one `Table`."""
        if self.is_one_pass:
            return stacked(self.scan(free_memory() // 2), self.title).table()
        if self.listing.is_one_file or self.cell_bytes is None:
            return self._first.table()
        if not (chunks := list(self.in_chunks(LARGEST_CHUNK).read())):
            raise InputError(f"There are no rows in {self.listing.title}.")
        return concat_chunks(chunks).table()

    def in_chunks(self, size: int, absolute: bool = False) -> "ChunkedFiles":
        """A reader of chunks of about `size` bytes. Other processes need `absolute` paths."""
        _require_chunkable(self.cell_bytes, self.listing.paths[0])
        listing = self.listing.absolute() if absolute else self.listing
        return ChunkedFiles(listing, self._options, size)


def _require_chunkable(size: int | None, path: Path) -> int:
    """Return a file's `cell_bytes`. None, for a file that must be read whole, is an InputError."""
    if size is None:
        raise InputError(f"Only CSV and Parquet files can be read in chunks, and not {path}.")
    return size


def _in_listing(chunk: TableChunk, listing: Listing, path: Path) -> TableChunk:
    """A chunk of one file as part of the whole table, with the columns that its folders give."""
    frame = chunk.frame
    if absent := [pair for pair in listing.folder_columns(path).items() if pair[0] not in frame]:
        frame = frame.with_columns(pl.lit(value, pl.String).alias(name) for name, value in absent)
    origin = chunk.origin
    if not listing.is_one_file:
        files = [(0, str(path))] if len(listing.paths) > 1 else []
        origin = replace(origin, title=listing.title, files=files)
    return replace(chunk, frame=frame, origin=origin, notes=(*listing.notes, *chunk.notes))


def _differing_columns(listing: Listing, path: Path, names: Sequence[str]) -> InputError:
    cause = f"{path} and {listing.paths[0]} differ in the columns {listed(names)}."
    return InputError(" ".join([*map(str, listing.notes), cause]))


class ChunkedFiles:
    """Files with the same format and columns, which can be read in chunks any number of times.

    A file that changes between two readings is refused.

    Attributes
    ----------
    names : tuple of str
        The columns, including those that folders' names give, as in year=2024.
    conventions : Conventions
        How numbers and dates are written, as the start of the first file shows.
    chunk_bytes : int
        The approximate size of a chunk.
    """

    def __init__(self, listing: Listing, options: ParserSettings, size: int) -> None:
        self._listing = listing
        self.paths = listing.paths
        self.chunk_bytes = size
        self._stamps = {path: stamp(path) for path in self.paths}
        first = open_file(self.paths[0], options)
        others = [open_file(path, options) for path in self.paths[1:] if first.stores_types]
        self._shared_types = SharedTypes.of([first, *others])
        header = first.header()
        stored = {**header.frame.schema, **self._shared_types.types}
        self.names = tuple(dict.fromkeys([*stored, *listing.folder_columns(self.paths[0])]))
        self.origin = replace(header.origin, title=listing.title, positions=None)
        self.conventions = header.informed_conventions()
        #: Notes for the user on the listing, and on reading the start of the first file.
        self.first_notes = (*listing.notes, *header.notes)
        self._options = replace(options, separator=header.conventions.separator)
        ordered = [name for name, dtype in stored.items() if isinstance(dtype, pl.Enum)]
        self._orders = self._settle_orders(ordered)
        #: The columns that the files may hold as text.
        self.texts = [
            name
            for name in self.names
            if stored.get(name, pl.String) in (pl.String, pl.Null, pl.Enum)
            and name not in self._orders
        ]

    def file(self, path: Path) -> File:
        """Open one of the files, after checking that it has not changed."""
        self._require_unchanged(path)
        return open_file(path, self._options)

    def row_count(self) -> int | None:
        """The number of rows, if that is known without parsing them."""
        counts = [self.file(path).row_count() for path in self.paths]
        return None if None in counts else sum(filter(None, counts))

    def read(self, columns: Collection[str] | None = None) -> Generator[TableChunk, None, None]:
        """The chunks of all the files in order, with these columns, or all if None."""
        start = 0
        for path in self.paths:
            for chunk in self.chunks(path, columns):
                yield replace(chunk, start=start)
                start += len(chunk)

    def chunks(
        self, path: Path, columns: Collection[str] | None, partition: int | None = None
    ) -> Iterator[TableChunk]:
        """The chunks of one file or row group. Ordered factors get the levels of all the files."""
        for chunk in self._as_stored(path, columns, partition):
            ordered = (cells for cells in chunk.frame if isinstance(cells.dtype, pl.Enum))
            recoded = [
                column.cast(pl.String).cast(self._orders.get(column.name, pl.String))
                for column in ordered
            ]
            yield replace(chunk, frame=chunk.frame.with_columns(recoded)) if recoded else chunk

    def _as_stored(
        self, path: Path, columns: Collection[str] | None, partition: int | None = None
    ) -> Iterator[TableChunk]:
        """One file's chunks with the shared types and its folders' columns, but its own levels."""
        wanted = [name for name in self.names if columns is None or name in columns]
        wanted = wanted or [self.names[0]]  # a frame without columns would have no rows
        in_folders = self._listing.folder_columns(path)

        def select(stored: list[str]) -> list[str]:
            if differing := sorted({*stored, *in_folders} ^ set(self.names)):
                raise _differing_columns(self._listing, path, differing)
            to_read = [name for name in wanted if name not in in_folders or name in stored]
            return to_read or stored[:1]

        chunks = self.file(path).chunks(self.chunk_bytes, select, partition)
        for chunk in map(self._shared_types.apply, chunks):
            placed = _in_listing(chunk, self._listing, path)
            yield replace(placed, frame=placed.frame[wanted])
        self._require_unchanged(path)

    def _settle_orders(self, names: list[str]) -> dict[str, pl.Enum]:
        """One order of levels for each of these columns that is ordered wherever it has values."""
        if not names:
            return {}
        # For each column, the distinct orders that its chunks have, as the keys of a dict.
        orders: dict[str, dict[tuple[str, ...], None]] = {name: {} for name in names}
        for path in self.paths:
            for chunk in self._as_stored(path, names):
                for cells in chunk.frame:
                    if isinstance(cells.dtype, pl.Enum) and cells.name in orders:
                        orders[cells.name][tuple(cells.dtype.categories)] = None
                    elif cells.null_count() < len(cells):
                        orders.pop(cells.name, None)
        return {name: common_order(name, seen) for name, seen in orders.items()}

    def _require_unchanged(self, path: Path) -> None:
        if not path.exists() or stamp(path) != self._stamps[path]:
            raise InputError(f"{path} has changed since it was first read. Start again.")


@dataclass(frozen=True)
class SharedTypes:
    """One type for each column whose stored type differs between files.

    A writer that sees no value in a column has to guess its type, so such a file has no say.
    `types` has the type that all files are cast to. `refusals` has the message for a column whose
    types cannot be reconciled, which is raised only if the column is used.
    """

    types: dict[str, pl.DataType]
    refusals: dict[str, str]

    @classmethod
    def of(cls, files: Sequence[File]) -> "SharedTypes":
        """Compare the files' types. Only columns whose types differ are read."""
        shared = cls({}, {})
        if len(files) < 2:
            return shared
        schemas = [(file, file.header().frame.schema) for file in files]
        for name in schemas[0][1]:
            stored = [(file, schema[name]) for file, schema in schemas if name in schema]
            if len({dtype for _, dtype in stored}) > 1:
                shared._settle(name, stored)
        return shared

    def _settle(self, name: str, stored: list[tuple[File, pl.DataType]]) -> None:
        """Record the common type of a column, given each file with the type that it stores."""
        examples: dict[pl.DataType, Path] = {}  # for each type, a file that has values of it
        for file, dtype in stored:
            if dtype not in examples and _has_values(file, name):
                examples[dtype] = file.contents.path
        common = common_type(list(examples))
        if common is None:
            places = " and ".join(f"{kind} in {path}" for kind, path in examples.items())
            self.refusals[name] = (
                f"Column {name!r} is stored as {places}. Save it with one type, or leave it out."
            )
        self.types[name] = pl.Null() if common is None else common

    def apply(self, chunk: TableChunk) -> TableChunk:
        """The chunk cast to the shared types. An ordered categorical keeps its own levels."""
        columns = []
        for cells in chunk.frame:
            dtype = self.types.get(cells.name)
            if dtype is None:
                continue
            if dtype == pl.Null or is_empty(cells):
                columns.append(pl.Series(cells.name, dtype=dtype).clear(len(cells)))
            elif not isinstance(dtype, pl.Enum):
                columns.append(_cast(cells, dtype))
        if not columns:
            return chunk
        return replace(chunk, frame=chunk.frame.with_columns(columns), refusals=self.refusals)


def _has_values(file: File, name: str) -> bool:
    chunks = file.chunks(_PROBE_BYTES, lambda _: [name])
    return not all(is_empty(chunk.frame[name]) for chunk in chunks)


def _cast(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Cast a column, with NaN as null so that it stays missing in any type."""
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(dtype)
