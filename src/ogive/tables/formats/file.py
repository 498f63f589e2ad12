"""The bases of every file format: `Contents` for the bytes, and `File` for the table.

`Contents` hides whether the bytes come from a plain file, a pipe, or a compressed file. `File` is
the interface that each format implements on top of it.
"""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Final

from ogive._util.errors import InputError
from ogive._util.files import PathLike
from ogive._util.limits import free_memory
from ogive.tables import limits
from ogive.tables.conventions import Conventions
from ogive.tables.formats.options import ParserSettings
from ogive.tables.formats.snapshot import stacked
from ogive.tables.formats.table_chunk import TableChunk
from ogive.tables.table import Origin, Table

#: The signature of a zip archive.
ZIP: Final = b"PK\x03\x04"
#: Patterns for the signatures of databases.
SQLITE: Final = rb"SQLite format 3\0"
DUCKDB: Final = rb"(?s:.{8}DUCK..\0\0)"
_HEAD_BYTES: Final = 4096
#: The size of the batches in which Python's objects become columns. Larger ones are slower.
BATCH_BYTES: Final = 2**19
# The function that opens each kind of compressed file, by a pattern for its signature.
_COMPRESSIONS: Final[dict[bytes, Callable[[IO[bytes]], Any]]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}
_READ_ERRORS: Final = (OSError, EOFError, UnicodeError, RuntimeError, zlib.error, lzma.LZMAError)
# For estimating a compressed file's size without unpacking it.
_ASSUMED_COMPRESSION_RATIO: Final = 5


class Contents:
    """The bytes of a file, a pipe or standard input ("-"), unpacked if they are compressed.

    Attributes
    ----------
    title : str
        What a message calls the file: its path, or "standard input".
    head : bytes
        The first 4,096 unpacked bytes, from which the format is told.
    is_packed : bool
        Whether the file is compressed, or alone in a zip archive.
    is_open_here : bool
        Whether it is a database to which this process has a connection already.
    size : int or None
        Roughly how many unpacked bytes there are; None if they can only be read whole.
    """

    def __init__(self, source: PathLike) -> None:
        self.title = "standard input" if source == "-" else os.fspath(source)
        self.path = Path(os.path.expanduser(source))
        self._piped: bytes | None = None  # kept, since a pipe gives its bytes only once
        self.size: int | None = None
        head = None if source == "-" else _head_of_open_database(self.path)
        self.is_open_here = head is not None
        if head is not None:
            self.head = head
            self.is_packed = False
            return
        with self._explaining_errors():
            if source == "-" or not self.path.is_file():
                self._piped = sys.stdin.buffer.read() if source == "-" else self.path.read_bytes()
            with self._open_packed() as packed, _unpacked(packed) as file:
                self.head = file.read(_HEAD_BYTES)
                self.is_packed = file is not packed
            if self._piped is None and not isinstance(file, zipfile.ZipExtFile):
                ratio = _ASSUMED_COMPRESSION_RATIO if self.is_packed else 1
                self.size = self.path.stat().st_size * ratio
        if not self.head:
            raise InputError(f"There is nothing to read: {self.title} is empty.")

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The bytes as a stream."""
        with self._explaining_errors(), self._open_packed() as packed, _unpacked(packed) as file:
            yield file

    def read(self) -> bytes:
        """All the bytes."""
        with self.open() as file:
            if not self.is_packed:
                return file.read()
            unpacked = io.BytesIO()
            while chunk := file.read(1 << 24):
                self.require_within_limit(unpacked.tell() + len(chunk), "Unpack it first.")
                unpacked.write(chunk)
            return unpacked.getvalue()

    @property
    def is_on_disk(self) -> bool:
        """Whether `path` has the bytes as they are."""
        return self._piped is None and not self.is_packed

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """A file with the bytes, for a library that reads only files."""
        if self.is_on_disk:
            yield self.path
            return
        with tempfile.TemporaryDirectory(prefix="ogive-") as folder:
            path = Path(folder, "unpacked")
            with self._explaining_errors():
                path.write_bytes(self.read())
            yield path

    def require_within_limit(self, unpacked_bytes: int, advice: str) -> None:
        """Refuse an archive that unpacks to more than the limit."""
        if unpacked_bytes > limits.MAX_UNPACKED_BYTES:
            raise InputError(
                f"Unpacked, {self.title} is over the limit of "
                f"{limits.MAX_UNPACKED_BYTES:,} bytes. {advice}"
            )

    def _open_packed(self) -> IO[bytes]:
        return self.path.open("rb") if self._piped is None else io.BytesIO(self._piped)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        """Turn the errors of reading and unpacking into an InputError that names the file."""
        try:
            yield
        except (*_READ_ERRORS, zipfile.BadZipFile) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"Cannot read {self.title}: {cause}.") from None


def _head_of_open_database(path: Path) -> bytes | None:
    """A database's first bytes, if this process has it open already.

    Closing a file releases all of a process's locks on it, even those of the caller's connection.
    So it is read through that connection's descriptor. Windows has neither such locks nor /dev/fd.
    """
    with suppress(OSError):
        status = path.stat()
        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):
                if os.path.samestat(status, os.fstat(descriptor)):
                    head = os.pread(descriptor, _HEAD_BYTES, 0)
                    return head if re.match(b"|".join([SQLITE, DUCKDB]), head) else None
    return None


def stamp(path: Path) -> tuple[int, int, int]:
    """What shows that a file has changed: its size, time of modification and inode."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ino


def _unpacked(file: IO[bytes]) -> Any:
    """A stream of the unpacked bytes, or `file` itself if it is not packed.

    A zip archive is unpacked only if it holds one file, so a workbook is left as it is.
    """
    signature = file.read(10)
    if signature.startswith(ZIP) and zipfile.is_zipfile(file):
        archive = zipfile.ZipFile(file)
        members = [name for name in archive.namelist() if not name.endswith("/")]
        members = [name for name in members if not name.startswith("__MACOSX/")]
        if len(members) == 1:
            return archive.open(members[0])
    file.seek(0)
    for pattern, open_compressed in _COMPRESSIONS.items():
        if re.match(pattern, signature):
            return open_compressed(file)
    return file


#: Given the names of a file's columns, those to read.
Selection = Callable[[list[str]], list[str]]


class File:
    """The interface of a file format.

    A format that is only read whole implements `whole`, or else `table`. One that can be streamed
    also implements `chunks` and `cell_bytes`, or is a `OnePassFile`.
    """

    #: The format's name in a message, such as "a workbook".
    kind: str
    #: The options that apply to the format, besides `decimal` and `dates`.
    takes: tuple[str, ...] = ()
    #: What a message calls one of its rows: "row" or "line".
    unit = "row"
    #: Whether its chunks have typed columns, and not only text.
    stores_types = False

    def __init__(self, contents: Contents, options: ParserSettings) -> None:
        options.allow_only(self.kind, *self.takes)
        self.contents = contents
        self.options = options
        self.origin = Origin(contents.title, self.unit)
        self.conventions = Conventions(options.decimal, options.dates, options.separator)

    def table(self) -> Table:
        """The whole file as a `Table`."""
        return self.whole().table()

    def whole(self) -> TableChunk:
        """The whole file as one chunk."""
        raise NotImplementedError

    def chunks(
        self, size: int, select: Selection, partition: int | None = None
    ) -> Iterator[TableChunk]:
        """The rows in chunks of about `size` bytes, with the columns that `select` picks.

        `partition` is one of `partitions()`, or None for the whole file.
        """
        raise NotImplementedError

    def header(self) -> TableChunk:
        """A small chunk that shows the columns, their stored types and any separator."""
        return next(self.chunks(2**20, select=list))  # `list` selects every column

    def cell_bytes(self) -> int | None:
        """Roughly the bytes that its cells take in memory; None if it cannot be read in chunks."""
        return None

    def row_count(self) -> int | None:
        """The number of rows, if that is known without parsing them."""
        return None

    def partitions(self) -> Sequence[int | None]:
        """The sections that Dask's workers can read apart, such as row groups. None is all rows."""
        return [None]


class OnePassFile(File):
    """A format that is read once from start to end, whether it is then held whole or streamed.

    It implements only `scan`, and need not know its size or its columns' types beforehand.
    """

    #: Whether it names all its columns before its rows, so that files read together must agree.
    has_header = True

    def __init__(self, contents: Contents, options: ParserSettings) -> None:
        super().__init__(contents, options)
        # Text is typed as in a comma-separated file, where 1.234 is never a number of thousands.
        self.conventions = replace(self.conventions, separator=",")

    def scan(self, memory: int) -> Iterator[TableChunk]:
        """The rows in small chunks, which may differ in their types. `memory` is in bytes."""
        raise NotImplementedError

    def whole(self) -> TableChunk:
        return stacked(self.scan(free_memory() // 2), self.origin.title)

    def unreadable(self, cause: object) -> InputError:
        """The error for a file that cannot be read, with the first line of its `cause`."""
        reason = str(cause).strip().partition("\n")[0].rstrip(".!")
        return InputError(f"Cannot read {self.origin.title}: {reason}.")
