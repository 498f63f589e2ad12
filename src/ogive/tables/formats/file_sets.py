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
from ogive.tables.formats.detection import open_file
from ogive.tables.formats.file import File
from ogive.tables.formats.listing import Listing, list_files
from ogive.tables.formats.options import ParserSettings
from ogive.tables.formats.table_chunk import TableChunk, common_order, concat_chunks, is_empty
from ogive.tables.formatting import listed
from ogive.tables.table import Table

#: The most bytes that a chunk is asked to have.
LARGEST_CHUNK: Final = 2**26

# The size of the chunks in which a column is searched for any value.
_PROBE_BYTES: Final = 2**22


class MatchedFiles:
    """The files that a path stands for, which must all have one format.

    `cell_bytes` is roughly what their cells take in memory, or None for a single file that can only
    be read whole.
    """

    def __init__(self, source: PathLike, options: ParserSettings) -> None:
        self.listing = list_files(source)
        self._options = options
        first, *others = self.listing.paths
        self._first = open_file(first, options)  # kept, since a pipe gives its bytes only once
        self.cell_bytes = self._first.cell_bytes()
        for path in others:
            file = open_file(path, options)
            size = _require_chunkable(file.cell_bytes(), path)
            self.cell_bytes = _require_chunkable(self.cell_bytes, first) + size
            if file.kind != self._first.kind:
                raise InputError(f"{path} is {file.kind}, but {first} is {self._first.kind}.")

    def table(self) -> Table:
        """Read all the files whole, as one `Table`."""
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
        self._stamps = {path: _stamp(path) for path in self.paths}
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
        files = [(0, str(path))] if len(self.paths) > 1 else []

        def select(stored: list[str]) -> list[str]:
            if differing := sorted({*stored, *in_folders} ^ set(self.names)):
                cause = f"{path} and {self.paths[0]} differ in the columns {listed(differing)}."
                raise InputError(" ".join([*map(str, self._listing.notes), cause]))
            to_read = [name for name in wanted if name not in in_folders or name in stored]
            return to_read or stored[:1]

        chunks = self.file(path).chunks(self.chunk_bytes, select, partition)
        for chunk in map(self._shared_types.apply, chunks):
            frame = chunk.frame
            if absent := in_folders.keys() - frame.columns:
                frame = frame.with_columns(
                    pl.lit(in_folders[name], pl.String).alias(name) for name in absent
                )
            origin = replace(chunk.origin, title=self.origin.title, files=files)
            notes = (*self._listing.notes, *chunk.notes)
            yield replace(chunk, frame=frame[wanted], origin=origin, notes=notes)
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
        if not path.exists() or _stamp(path) != self._stamps[path]:
            raise InputError(f"{path} has changed since it was first read. Start again.")


def _stamp(path: Path) -> tuple[int, int, int]:
    """What shows that a file has changed: its size, time of modification and inode."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ino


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
        common = _common_type(list(examples))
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


def _common_type(dtypes: list[pl.DataType]) -> pl.DataType | None:
    """A type that holds the values of all these with their meaning, or None if none does."""
    if len(dtypes) < 2 or all(isinstance(dtype, pl.Enum) for dtype in dtypes):
        return dtypes[0] if dtypes else pl.Null()
    typed = [dtype for dtype in dtypes if dtype not in (pl.String, pl.Enum)]
    are_dates = all(dtype in (pl.Date, pl.Datetime) for dtype in typed)
    if not (are_dates or all(dtype.is_numeric() or dtype == pl.Boolean for dtype in typed)):
        return None
    if len(typed) < len(dtypes):
        return pl.String()  # which is then typed as a CSV file's cells are
    if are_dates:
        return pl.Datetime("us")
    samples = [pl.DataFrame(schema={"cells": dtype}) for dtype in dtypes]
    return pl.concat(samples, how="vertical_relaxed").dtypes[0]


def _cast(cells: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Cast a column, with NaN as null so that it stays missing in any type."""
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(dtype)
