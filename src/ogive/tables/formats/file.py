"""A file's bytes, unpacked if it is compressed or alone in a zip archive.

What each format offers. One that is only read whole needs only `whole` or `table`.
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
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ogive._util.errors import InputError
from ogive._util.files import PathLike
from ogive.tables import limits
from ogive.tables.formats.options import ParserSettings
from ogive.tables.formats.table_chunk import TableChunk
from ogive.tables.table import Origin, Table
from ogive.tables.text_columns import Conventions

ZIP = b"PK\x03\x04"
_UNREAD_SUFFIXES = {
    *(".json", ".jsonl", ".ndjson", ".xml", ".html", ".pdf", ".pkl", ".pickle", ".npy", ".npz"),
    *(".feather", ".arrow", ".sas7bcat", ".rds", ".rdata", ".zst", ".arff"),
}
_COMPRESSIONS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}
_FAULTS = (OSError, EOFError, UnicodeError, RuntimeError, zlib.error, lzma.LZMAError)
_PACKING_RATIO = 5


class Contents:
    """The bytes of a file, a pipe or standard input ("-"). `head` has the first of them."""

    def __init__(self, source: PathLike) -> None:
        self.title = "standard input" if source == "-" else os.fspath(source)
        self.path = Path(os.path.expanduser(source))
        if self.path.suffix.lower() in _UNREAD_SUFFIXES:
            raise InputError(
                f"Cannot read {self.title}: {self.path.suffix} files are not supported. "
                "Save the table as CSV, Excel or Parquet."
            )
        self._piped: bytes | None = None  # kept, since a pipe gives its bytes only once
        #: Roughly how many bytes there are; None if they can only be read whole.
        self.size: int | None = None
        with self._explaining_faults():
            if source == "-" or not self.path.is_file():
                self._piped = sys.stdin.buffer.read() if source == "-" else self.path.read_bytes()
            with self._open_packed() as packed, _unpacked(packed) as file:
                self.head, self.is_packed = file.read(4096), file is not packed
            if self._piped is None and not isinstance(file, zipfile.ZipExtFile):
                self.size = self.path.stat().st_size * (_PACKING_RATIO if self.is_packed else 1)
        if not self.head:
            raise InputError(f"There is nothing to read: {self.title} is empty.")

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The bytes as a stream."""
        with self._explaining_faults(), self._open_packed() as packed, _unpacked(packed) as file:
            yield file

    def read(self) -> bytes:
        """All the bytes."""
        with self.open() as file:
            if not self.is_packed:
                return file.read()
            unpacked = io.BytesIO()
            while chunk := file.read(1 << 24):
                self.require_modest(unpacked.tell() + len(chunk), "Unpack it first.")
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
            with self._explaining_faults():
                (path := Path(folder, "unpacked")).write_bytes(self.read())
            yield path

    def require_modest(self, unpacked_bytes: int, advice: str) -> None:
        """Refuse an archive that unpacks to more than the limit."""
        if unpacked_bytes > limits.MAX_UNPACKED_BYTES:
            raise InputError(
                f"Unpacked, {self.title} is over the limit of "
                f"{limits.MAX_UNPACKED_BYTES:,} bytes. {advice}"
            )

    def _open_packed(self) -> IO[bytes]:
        return self.path.open("rb") if self._piped is None else io.BytesIO(self._piped)

    @contextmanager
    def _explaining_faults(self) -> Iterator[None]:
        try:
            yield
        except (*_FAULTS, zipfile.BadZipFile) as e:
            cause = getattr(e, "strerror", None) or e
            raise InputError(f"Cannot read {self.title}: {cause}.") from None


def _unpacked(file: IO[bytes]) -> Any:
    """The file inside a compressed one, or in a zip archive of one file, which no workbook is."""
    mark = file.read(10)
    if mark.startswith(ZIP) and zipfile.is_zipfile(file):
        archive = zipfile.ZipFile(file)
        names = [n for n in archive.namelist() if n[-1:] != "/" and not n.startswith("__MACOSX/")]
        if len(names) == 1:
            return archive.open(names[0])
    file.seek(0)
    return next((unpack(file) for m, unpack in _COMPRESSIONS.items() if re.match(m, mark)), file)


#: Given the names of a file's columns, those to read.
Selection = Callable[[list[str]], list[str]]


class File:
    """A file in some format. `kind` names the format, and `takes` its own options."""

    kind: str
    takes: tuple[str, ...] = ()
    unit = "row"
    #: Whether its pieces have typed columns, and not only text.
    stores_types = False

    def __init__(self, contents: Contents, options: ParserSettings) -> None:
        options.allow_only(self.kind, *self.takes)
        self.contents, self.options = contents, options
        self.origin = Origin(contents.title, self.unit)
        self.conventions = Conventions(options.decimal, options.dates, options.separator)

    def table(self) -> Table:
        """All the rows, typed."""
        return self.whole().table()

    def whole(self) -> TableChunk:
        """All the rows."""
        raise NotImplementedError

    def chunks(
        self, size: int, select: Selection, partition: int | None = None
    ) -> Iterator[TableChunk]:
        """The rows, or those of one of its `partitions`, in pieces of about `size` bytes."""
        raise NotImplementedError

    def header(self) -> TableChunk:
        """A small piece that shows the columns, their stored types and the conventions."""
        return next(self.chunks(2**20, list))

    def cell_bytes(self) -> int | None:
        """Roughly what the cells take in memory; None if the file cannot be read in pieces."""
        return None

    def row_count(self) -> int | None:
        """The number of rows, if that is known without parsing them."""
        return None

    def partitions(self) -> Sequence[int | None]:
        """The runs of rows that can be read apart from the others. None stands for all rows."""
        return [None]
