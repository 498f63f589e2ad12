"""Files, folders and globs as runs of rows, none larger than a memory budget allows."""

import codecs
import glob
import gzip
import os
import zlib
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import polars as pl

from ogive.arrays import Ints
from ogive.errors import InputError
from ogive.tables.frames import convert_frame
from ogive.tables.layout import grid_table
from ogive.tables.spelling import listed
from ogive.tables.table import Origin, Table
from ogive.tables.written import Conventions

_TABLE_SUFFIXES = {".parquet", ".pq", ".parq", ".csv", ".tsv", ".txt", ".gz"}
_NO_FOLDER = "__HIVE_DEFAULT_PARTITION__"
_TEXT_TYPES = ("string", "large_string", "string_view")
_LONGEST_CELL = 2**20


@dataclass
class Piece:
    """Rows as their source holds them. `start` counts the rows of all earlier pieces."""

    frame: pl.DataFrame
    origin: Origin
    conventions: Conventions
    start: int = 0
    #: For the columns of text that have become dates, whether the day came first.
    day_first: dict[str, bool | None] = field(default_factory=dict)
    #: For those that have become numbers, their decimal mark and unit.
    notations: dict[str, frozenset[str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def positions(self) -> Ints:
        """Each row's number in its file."""
        places = self.origin.positions
        return (
            np.arange(places.start, places.stop)
            if isinstance(places, range)
            else np.asarray(places)
        )

    def table(self) -> Table:
        """The rows, typed by their own cells. The first piece's remarks speak for all."""
        origin = replace(self.origin, remarks=[]) if self.start else self.origin
        return convert_frame(self.frame, origin, self.conventions)


def joined_pieces(pieces: Sequence[Piece]) -> Piece:
    """Several pieces as one."""
    starts = np.cumsum([0, *map(len, pieces)]).tolist()
    files = [
        (at + row, name)
        for at, p in zip(starts, pieces, strict=False)
        for row, name in p.origin.files
    ]
    positions = np.concatenate([piece.positions for piece in pieces])
    origin = replace(pieces[0].origin, positions=positions, files=files)
    frame = pl.concat([piece.frame for piece in pieces], how="vertical_relaxed")
    return replace(pieces[0], frame=frame, origin=origin)


def find_files(source: str | os.PathLike[str]) -> list[Path]:
    """The file, a folder's tables or a glob's matches, in the order of their names."""
    path = Path(os.path.expanduser(source))
    if path.is_dir():
        # Writers leave such files as _SUCCESS and .part.crc beside the data.
        found = [
            p
            for p in path.rglob("*")
            if p.suffix.lower() in _TABLE_SUFFIXES
            and not any(part.startswith(("_", ".")) for part in p.relative_to(path).parts)
        ]
    elif path.exists() or not glob.has_magic(str(path)):
        return [path]
    else:
        found = [Path(name) for name in glob.glob(str(path), recursive=True)]
    if not (found := sorted(filter(Path.is_file, found))):
        raise InputError(f"There are no CSV or Parquet files in {os.fspath(source)}.")
    return found


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    from pyarrow import ArrowException

    try:
        yield
    except (OSError, EOFError, UnicodeError, zlib.error, ArrowException) as error:
        cause = str(getattr(error, "strerror", None) or error).strip().partition("\n")[0]
        raise InputError(f"Cannot read {path}: {cause.rstrip('.')}.") from None


def _stamp(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ino


@dataclass
class Files:
    """Parquet files or text files that have the same columns. `piece_bytes` bounds a piece."""

    paths: list[Path]
    origin: Origin
    conventions: Conventions
    piece_bytes: int
    encoding: str | None = None
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self._stamps: dict[Path, tuple[int, int, int]] = {}
        for path in self.paths:
            with _reading(path), path.open("rb") as file:
                self._stamps[path] = _stamp(path)
                if path == self.paths[0]:
                    self.is_parquet = file.read(4) == b"PAR1"
        if self.is_parquet:
            self.origin.unit = "row"
            self.names = self._parquet_names(self.paths[0])
            stored = {f.name: f.type for f in self.metadata(self.paths[0]).schema.to_arrow_schema()}
            self.texts = [n for n in self.names if str(stored.get(n, "string")) in _TEXT_TYPES]
        else:
            self.origin.unit = "line"
            self.names = tuple(next(self._text_pieces(self.paths[0], 2**18)).frame.columns)
            self.texts = list(self.names)

    def read(self, columns: Collection[str] | None = None) -> Generator[Piece, None, None]:
        """Each piece in order, with at least these columns."""
        start = 0
        for path in self.paths:
            for piece in self.pieces(path, columns):
                piece.start, start = start, start + len(piece)
                yield piece

    def pieces(
        self, path: Path, columns: Collection[str] | None, groups: Sequence[int] | None = None
    ) -> Iterator[Piece]:
        """One file's pieces, or those of some of its row groups."""
        wanted = [name for name in self.names if columns is None or name in columns]
        self._require_unchanged(path)
        if self.is_parquet:
            self._require_columns(path, self._parquet_names(path))
            yield from self._parquet_pieces(path, wanted or list(self.names[:1]), groups)
        else:
            for piece in self._text_pieces(path, self.piece_bytes // 4):
                self._require_columns(path, piece.frame.columns)
                yield replace(piece, frame=piece.frame[wanted or self.names[:1]])
        self._require_unchanged(path)

    def _require_unchanged(self, path: Path) -> None:
        if not path.exists() or _stamp(path) != self._stamps[path]:
            raise InputError(f"{path} has changed since it was first read. Start again.")

    def _require_columns(self, path: Path, names: Sequence[str]) -> None:
        if odd := sorted(set(names) ^ set(self.names)):
            raise InputError(f"{path} and {self.paths[0]} differ in the columns {listed(odd)}.")

    def _origin(self, path: Path) -> Origin:
        return replace(self.origin, files=[(0, str(path))] if len(self.paths) > 1 else ())

    def _folder_columns(self, path: Path) -> dict[str, str]:
        """The columns that a partitioned dataset keeps in its folders' names, as in year=2024."""
        shared = len(Path(os.path.commonpath(self.paths)).parts)
        return dict(unquote(part).split("=", 1) for part in path.parts[shared:-1] if "=" in part)

    def metadata(self, path: Path) -> Any:
        """A Parquet file's footer."""
        from pyarrow import parquet

        with _reading(path):
            return parquet.read_metadata(path)

    def _parquet_names(self, path: Path) -> tuple[str, ...]:
        names = self.metadata(path).schema.to_arrow_schema().names
        # pandas saves a filtered frame's unnamed row index as a column.
        names = [name for name in names if name != "__index_level_0__"]
        return tuple(dict.fromkeys([*names, *self._folder_columns(path)]))

    def _parquet_pieces(
        self, path: Path, columns: list[str], groups: Sequence[int] | None
    ) -> Iterator[Piece]:
        from pyarrow import parquet

        settings = {"buffer_size": 2**16, "pre_buffer": False, "page_checksum_verification": True}
        with _reading(path), parquet.ParquetFile(path, **settings) as file:
            earlier = range(groups[0] if groups else 0)
            first = 1 + sum(file.metadata.row_group(k).num_rows for k in earlier)
            stored = [name for name in columns if name in file.schema_arrow.names]
            named = {
                name: pl.lit(None if value == _NO_FOLDER else value, pl.String)
                for name, value in self._folder_columns(path).items()
                if name not in stored
            }
            size = max(1, self.piece_bytes // (8 * max(len(columns), 8)))
            stored = stored or file.schema_arrow.names[:1]
            for batch in file.iter_batches(size, groups, stored):
                frame = pl.DataFrame(batch)
                frame = frame.with_columns(**named) if named else frame
                origin = replace(self._origin(path), positions=range(first, first + len(frame)))
                first += len(frame)
                if len(frame):
                    yield Piece(frame[columns], origin, self.conventions)

    def _text_pieces(self, path: Path, size: int) -> Iterator[Piece]:
        """Each run of lines is read as a file of its own, below a copy of the file's header."""
        from ogive.tables.delimited import find_encoding, read_delimited

        header, skipped = b"", 0
        with _reading(path), ExitStack() as stack:
            file, encoding = self._open_text(path, stack)
            for lines in _runs_of_lines(file, size):
                if header and not lines.strip(b" \t\r\n,;"):
                    continue
                origin = replace(self._origin(path), title=str(path))
                given = encoding or (None if lines.isascii() else find_encoding(lines, origin))
                separator = self.conventions.separator
                grid, separator = read_delimited(header + lines, origin, encoding, separator)
                grid.positions[grid.positions > header.count(b"\n")] += skipped
                self.conventions.separator, encoding = separator, given
                table = grid_table(grid, origin, self.conventions)
                frame = pl.DataFrame([table.text(name) for name in table.names])
                skipped += lines.count(b"\n") or lines.count(b"\r")
                if not header:
                    above = int(np.asarray(origin.positions)[0]) - 1
                    header, skipped = (
                        b"\n".join([*lines.splitlines()[:above], b""]),
                        skipped - above,
                    )
                yield Piece(frame, origin, self.conventions)

    def _open_text(self, path: Path, stack: ExitStack) -> tuple[IO[bytes], str | None]:
        """The file's bytes, in an encoding in which a line break is one byte."""
        from ogive.tables.delimited import find_encoding

        file: Any = stack.enter_context(path.open("rb"))
        if file.peek(2).startswith(b"\x1f\x8b"):
            file = stack.enter_context(gzip.GzipFile(fileobj=file))
        head = file.read(4096)
        file.seek(0)
        if not head.strip():
            raise InputError(f"There is nothing to read: {path} is empty.")
        if b"\0" not in head:
            return file, self.encoding
        wide = self.encoding or find_encoding(head, replace(self.origin, title=str(path)))
        return codecs.EncodedFile(file, "utf-8", wide), "utf-8"


def _runs_of_lines(file: IO[bytes], size: int) -> Iterator[bytes]:
    """Cut at line breaks that are outside quotes."""
    data = file.read(size)
    while more := file.read(size):
        mark = b"\n" if b"\n" in data else b"\r"
        end = last = data.rfind(mark) + 1
        is_quoted = data.count(b'"', 0, end) % 2
        while is_quoted and end and last - end < _LONGEST_CELL:
            end, later = data.rfind(mark, 0, end - 1) + 1, end
            is_quoted ^= data.count(b'"', end, later) % 2
        end = last if is_quoted else end  # an inch mark, then, and no quoted cell
        if data.count(mark, 0, end) > 1:
            yield data[:end]
            data = data[end:]
        data += more
    yield data
