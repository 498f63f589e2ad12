"""A file, a folder or a glob as one table, whole or in pieces."""

from collections.abc import Collection, Generator, Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from ogive._util.errors import InputError
from ogive._util.files import PathLike
from ogive.tables.formats.file import File
from ogive.tables.formats.formats import open_file
from ogive.tables.formats.listing import Listing, list_files
from ogive.tables.formats.options import ReadOptions
from ogive.tables.formats.orders import common_order
from ogive.tables.formats.piece import Piece, joined_pieces
from ogive.tables.formats.stored_types import SharedTypes
from ogive.tables.spelling import listed
from ogive.tables.table import Table

LARGEST_PIECE = 2**26


class Found:
    """The files that a path stands for, which must have one format.

    `cell_bytes` is roughly what their cells take in memory; None for a file that has no pieces.
    """

    def __init__(self, source: PathLike, options: ReadOptions) -> None:
        self.listing, self._options = list_files(source), options
        first, *others = self.listing.paths
        self._first = open_file(first, options)  # kept, since a pipe gives its bytes only once
        self.cell_bytes = self._first.cell_bytes()
        for path in others:
            file = open_file(path, options)
            size = _bytes_in_parts(file.cell_bytes(), path)
            self.cell_bytes = _bytes_in_parts(self.cell_bytes, first) + size
            if file.kind != self._first.kind:
                raise InputError(f"{path} is {file.kind}, but {first} is {self._first.kind}.")

    def table(self) -> Table:
        """All the rows."""
        if self.listing.is_one_file or self.cell_bytes is None:
            return self._first.table()
        if not (pieces := list(self.in_pieces(LARGEST_PIECE).read())):
            raise InputError(f"There are no rows in {self.listing.title}.")
        return joined_pieces(pieces).table()

    def in_pieces(self, size: int, absolute: bool = False) -> "Files":
        """The rows in pieces of about `size` bytes. Other processes need `absolute` paths."""
        _bytes_in_parts(self.cell_bytes, self.listing.paths[0])
        return Files(self.listing.absolute() if absolute else self.listing, self._options, size)


def _bytes_in_parts(size: int | None, path: Path) -> int:
    if size is None:
        raise InputError(f"Only CSV and Parquet files can be read in parts, and not {path}.")
    return size


class Files:
    """Files with the same format and columns, which must not change while they are in use."""

    def __init__(self, listing: Listing, options: ReadOptions, size: int) -> None:
        self._listing, self.paths, self.piece_bytes = listing, listing.paths, size
        self._stamps = {path: _stamp(path) for path in self.paths}
        first = open_file(self.paths[0], options)
        others = [open_file(path, options) for path in self.paths[1:] if first.stores_types]
        self._shared_types = SharedTypes.of([first, *others])
        header = first.header()
        stored = {**header.frame.schema, **self._shared_types.types}
        self.names = tuple(dict.fromkeys([*stored, *listing.folder_columns(self.paths[0])]))
        self.origin = replace(header.origin, title=listing.title, positions=None)
        self.conventions = header.informed_conventions()
        #: What was decided in reading the start of the first file.
        self.first_notes = (*listing.notes, *header.notes)
        self._options = replace(options, separator=header.conventions.separator)
        self._orders = self._settle_orders([n for n in stored if isinstance(stored[n], pl.Enum)])
        #: The columns that the files may hold as text.
        self.texts = [
            name
            for name in self.names
            if stored.get(name, pl.String) in (pl.String, pl.Null, pl.Enum)
            and name not in self._orders
        ]

    def file(self, path: Path) -> File:
        """One of the files."""
        self._require_unchanged(path)
        return open_file(path, self._options)

    def read(self, columns: Collection[str] | None = None) -> Generator[Piece, None, None]:
        """Each piece in order, with at least these columns."""
        start = 0
        for path in self.paths:
            for piece in self.pieces(path, columns):
                yield replace(piece, start=start)
                start += len(piece)

    def pieces(
        self, path: Path, columns: Collection[str] | None, partition: int | None = None
    ) -> Iterator[Piece]:
        """One file's pieces, or those of one of its partitions."""
        for piece in self._as_stored(path, columns, partition):
            ordered = (cells for cells in piece.frame if isinstance(cells.dtype, pl.Enum))
            recoded = [c.cast(pl.String).cast(self._orders.get(c.name, pl.String)) for c in ordered]
            yield replace(piece, frame=piece.frame.with_columns(recoded)) if recoded else piece

    def _as_stored(
        self, path: Path, columns: Collection[str] | None, partition: int | None = None
    ) -> Iterator[Piece]:
        wanted = [n for n in self.names if columns is None or n in columns] or [self.names[0]]
        in_folders = self._listing.folder_columns(path)
        files = [(0, str(path))] if len(self.paths) > 1 else []

        def select(stored: list[str]) -> list[str]:
            if odd := sorted({*stored, *in_folders} ^ set(self.names)):
                cause = f"{path} and {self.paths[0]} differ in the columns {listed(odd)}."
                raise InputError(" ".join([*map(str, self._listing.notes), cause]))
            return [n for n in wanted if n not in in_folders or n in stored] or stored[:1]

        pieces = self.file(path).pieces(self.piece_bytes, select, partition)
        for piece in map(self._shared_types.apply, pieces):
            frame = piece.frame
            if absent := in_folders.keys() - frame.columns:
                frame = frame.with_columns(
                    pl.lit(in_folders[n], pl.String).alias(n) for n in absent
                )
            origin = replace(piece.origin, title=self.origin.title, files=files)
            notes = (*self._listing.notes, *piece.notes)
            yield replace(piece, frame=frame[wanted], origin=origin, notes=notes)
        self._require_unchanged(path)

    def _settle_orders(self, names: list[str]) -> dict[str, pl.Enum]:
        """The levels of each of these columns that is ordered in every piece."""
        found: dict[str, dict[tuple[str, ...], None]] = {name: {} for name in names}
        for path in self.paths if names else ():
            for cells in (c for piece in self._as_stored(path, names) for c in piece.frame):
                if isinstance(cells.dtype, pl.Enum) and cells.name in found:
                    found[cells.name][tuple(cells.dtype.categories)] = None
                elif cells.null_count() < len(cells):
                    found.pop(cells.name, None)
        return {name: common_order(name, orders) for name, orders in found.items()}

    def _require_unchanged(self, path: Path) -> None:
        if not path.exists() or _stamp(path) != self._stamps[path]:
            raise InputError(f"{path} has changed since it was first read. Start again.")


def _stamp(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ino
