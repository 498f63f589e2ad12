"""CSV and its relatives: cells between separators, in lines."""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import IO, Any

from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError, option
from ogive.tables.formats.dialect import SAMPLE_BYTES, find_start
from ogive.tables.formats.encodings import guess_encoding, on_guess
from ogive.tables.formats.file import File, Selection
from ogive.tables.formats.layout import find_pieces, find_table
from ogive.tables.formats.piece import Piece
from ogive.tables.formats.raw import RawTable
from ogive.tables.formats.splitting import split

_LONGEST_CELL = 2**20
_EXCEL_HINT = re.compile(rb'"?sep=([^\n])"?[,;\t]*(?=\n)')


class Delimited(File):
    """A text file."""

    kind, takes, unit = "a text file", ("encoding", "separator"), "line"

    def whole(self) -> Piece:
        raw = next(self._cells([self.contents.read()], self.options.encoding))
        return find_table(raw, self.conventions)

    def pieces(self, size: int, select: Selection, partition: int | None = None) -> Iterator[Piece]:
        for piece in find_pieces(partial(self._runs, size // 4), self.conventions):
            yield replace(piece, frame=piece.frame[select(piece.frame.columns)])

    def cell_bytes(self) -> int | None:
        return None if self.contents.size is None else 2 * self.contents.size

    def _runs(self, size: int) -> Iterator[RawTable]:
        encoding = self.options.encoding
        file: Any
        with self.contents.open() as file:
            if b"\0" in self.contents.head:  # in UTF-16 and UTF-32, a line break is not one byte
                wide = encoding or self._find_encoding(self.contents.head)
                file, encoding = codecs.EncodedFile(file, "utf-8", wide), "utf-8"
            yield from self._cells(_runs_of_lines(file, size), encoding)

    def _cells(self, runs: Iterable[bytes], encoding: str | None) -> Iterator[RawTable]:
        """The cells of each run of lines. The first decides how all of them are split."""
        start, skipped = None, 0
        for data in runs:
            guess = None if encoding else self._find_encoding(data)
            if guess != "ascii":  # the first guess holds for the rest
                encoding = encoding or guess
            data, notes = self._as_utf8(data, encoding, skipped, is_guess=bool(guess))
            if b"\r" in data:
                data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            if start is None:
                data, separator = data.removeprefix(codecs.BOM_UTF8), self.options.separator
                if hint := _EXCEL_HINT.match(data):
                    separator, data = separator or hint[1].decode("latin-1"), data[hint.end() :]
                start = find_start(data, separator)
                data, skipped, notes = start.data, start.skipped, notes + start.notes
            raw = split(data, start.dialect, self.origin, skipped)
            raw.notes[:0] = notes
            yield raw
            skipped += data.count(b"\n")

    def _as_utf8(
        self, data: bytes, encoding: str | None, skipped: int, *, is_guess: bool
    ) -> tuple[bytes, list[DataNote]]:
        """The text in UTF-8, and a note if its code page is a guess. No encoding is ASCII."""
        if encoding is None:
            return data, []
        try:
            text = data.decode(encoding)
        except UnicodeError as error:
            line = skipped + data.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise InputError(
                f"Cannot read {self.origin.title} as {encoding}: see line {line}. "
                f"Name it with the option {option('encoding')}."
            ) from None
        notes = on_guess(encoding, text) if is_guess else []
        return data if encoding == "utf-8" else text.encode(), notes

    def _find_encoding(self, data: bytes) -> str:
        separator = self.options.separator or ","
        if separator < "\t" or "\r" < separator < " ":  # which would pass for binary data
            data = data.replace(separator.encode(), b"\t")
        encoding = guess_encoding(data)
        if encoding is None:
            raise InputError(
                f"Cannot read {self.origin.title}: it is not text, a workbook or Parquet. "
                f"If it is text, set the option {option('encoding')}, or {option('separator')} "
                "for a control character such as ^A."
            )
        return encoding


def _runs_of_lines(file: IO[bytes], size: int) -> Iterator[bytes]:
    """Cut at line breaks that are outside quotes. The first run is a full sample."""
    data = file.read(max(size, SAMPLE_BYTES))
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
