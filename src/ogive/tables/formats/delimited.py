"""CSV and its relatives: cells between separators, in lines.

Lines of UTF-8 text to cells.
"""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import IO, Any

import numpy as np
import polars as pl

from ogive._util.arrays import Ints
from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError, option
from ogive.tables import limits
from ogive.tables.formats.dialect import SAMPLE_BYTES, Dialect, find_start
from ogive.tables.formats.encodings import guess_encoding, on_guess
from ogive.tables.formats.file import File, Selection
from ogive.tables.formats.layout import find_chunks, find_table
from ogive.tables.formats.raw_table import EDGE_ROWS, RawTable
from ogive.tables.formats.table_chunk import TableChunk
from ogive.tables.notes import ReadingDecision
from ogive.tables.table import Origin

_LONGEST_CELL = 2**20
_EXCEL_HINT = re.compile(rb'"?sep=([^\n])"?[,;\t]*(?=\n)')


class Delimited(File):
    """A text file."""

    kind, takes, unit = "a text file", ("encoding", "separator"), "line"

    def whole(self) -> TableChunk:
        raw = next(self._cells([self.contents.read()], self.options.encoding))
        return find_table(raw, self.conventions)

    def chunks(
        self, size: int, select: Selection, partition: int | None = None
    ) -> Iterator[TableChunk]:
        for chunk in find_chunks(partial(self._runs, size // 4), self.conventions):
            yield replace(chunk, frame=chunk.frame[select(chunk.frame.columns)])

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


_BATCH_ROWS = 20_000
_ZLIB_MARKS = (b"x\x01", b"x^", b"x\xda")
_UNEVEN_BLANKS = (b"  ", b"\t", b" \n", b"\n ")


def split(data: bytes, dialect: Dialect, origin: Origin, skipped: int) -> RawTable:
    """The cells of some lines, above which the file has `skipped` others."""
    lines = _Lines(data, dialect, origin, skipped)
    try:
        raw = lines.split_regular() or lines.split_any()
    except InputError:
        if b'\\"' not in data:
            raise
        # R and MySQL put a backslash before a quote in a cell.
        raw = replace(lines, data=data.replace(b'\\"', b'""')).split_any()
    raw.separator, raw.quotes_first = dialect.separator, dialect.quotes_first
    return _without_comments(raw, dialect, data)


def _without_comments(raw: RawTable, dialect: Dialect, data: bytes) -> RawTable:
    """Below the first lines, a comment is told from data by not fitting the columns."""
    assert raw.field_counts is not None
    is_comment = raw.field_counts != dialect.width
    if dialect.separator == " " and not dialect.quotes_first:  # its words may fit by chance
        is_comment[:] = True
    if not is_comment.any() or b"#" not in data:
        return raw
    is_comment &= raw.cells.to_series().str.contains(r"^#($|[ #])").fill_null(False).to_numpy()
    if not is_comment.any():
        return raw
    rest = raw.take(np.flatnonzero(~is_comment))
    rest.cells = rest.cells[:, : raw.field_counts[~is_comment].max(initial=1)]
    rest.notes.append(ReadingDecision.SKIPPED_COMMENTS.note())
    return rest


@dataclass(frozen=True)
class _Lines:
    data: bytes
    dialect: Dialect
    origin: Origin
    skipped: int

    def split_regular(self) -> RawTable | None:
        """Split on all cores, if they keep to RFC 4180 and no line outgrows the first ones."""
        data, separator = self.data, self.dialect.separator
        widths = [len(row) for _, row in islice(self._records(), EDGE_ROWS)]
        width, has_quotes = max(widths, default=0), b'"' in data
        if not width or (has_quotes and f'{separator} "'.encode() in data):
            return None
        if data.startswith(_ZLIB_MARKS):  # polars would try to unpack it
            return None
        if separator == " " and not self._has_single_spaces():
            return None
        # polars wants a full first line, so a title gets a made-up header above it.
        schema, has_title = _schema(width), widths[0] < width
        source = f"{separator.join(schema)}\n".encode() + data if has_title else data
        try:
            cells = pl.read_csv(source, has_header=has_title, separator=separator, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        spans = np.ones(len(cells), dtype=np.int64)
        if has_quotes and data.count(b"\n") + (not data.endswith(b"\n")) != len(cells):
            spans += _count_in_rows(cells, "\n")
        starts = np.cumsum(spans) - spans
        counts = np.full(len(cells), width)
        # polars pads a short line with nulls, so count the separators wherever a row ends in one.
        doubtful = cells.to_series(width - 1).is_null().arg_true().to_numpy()
        if len(doubtful):
            schema = _schema(1)  # no \r is left, so each line stays whole
            uncut = pl.read_csv(
                data, has_header=False, separator="\r", quote_char=None, schema=schema
            )
            lines = uncut.to_series().str.count_matches(separator, literal=True).fill_null(0)
            before = np.append(0, lines.to_numpy().cumsum(dtype=np.int64))
            counts[doubtful] = 1 + before[(starts + spans)[doubtful]] - before[starts[doubtful]]
            if has_quotes:
                counts[doubtful] -= _count_in_rows(cells[doubtful], separator)
        return RawTable(cells, self.origin, starts + (self.skipped + 1), counts)

    def split_any(self) -> RawTable:
        """Split line by line, which also copes with inch marks, padded quotes and long lines."""
        records = self._records()
        frames, lines, counts = [pl.DataFrame(schema=_schema(1))], [], []
        while batch := list(islice(records, _BATCH_ROWS)):
            lines += [line for line, _ in batch]
            counts += [len(fields) or 1 for _, fields in batch]
            width = max(counts[-len(batch) :])
            rows = [fields + [""] * (width - len(fields)) for _, fields in batch]
            frames.append(pl.DataFrame(rows, schema=_schema(width), orient="row"))
        cells = pl.concat(frames, how="diagonal").select(pl.all().replace("", None))
        return RawTable(cells, self.origin, np.array(lines, np.int64), np.array(counts, np.int64))

    def _has_single_spaces(self) -> bool:
        is_padded = self.data.startswith(b" ") or self.data.endswith(b" ")
        return not (
            self.dialect.gutters or is_padded or any(m in self.data for m in _UNEVEN_BLANKS)
        )

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """Each record's first line and its fields."""
        lines = io.TextIOWrapper(io.BytesIO(self.data), encoding="utf-8", newline="\n")
        line = self.skipped + 1
        try:
            for last, fields in self.dialect.records(lines):
                if len(fields) > limits.MAX_COLUMNS:
                    raise InputError(
                        f"Line {line} of {self.origin.title} has {len(fields):,} columns; "
                        f"the limit is {limits.MAX_COLUMNS:,}."
                    )
                yield line, fields
                line = self.skipped + last + 1
        except csv.Error as error:
            raise InputError(
                f"Cannot split line {line} of {self.origin.title} into cells ({error}). "
                "Look for a quote that is not closed, or not doubled inside a cell."
            ) from None


def _schema(width: int) -> dict[str, type[pl.String]]:
    return {str(position): pl.String for position in range(width)}


def _count_in_rows(cells: pl.DataFrame, character: str) -> Ints:
    counts = pl.all().str.count_matches(character, literal=True)
    return cells.select(pl.sum_horizontal(counts)).to_series().to_numpy().astype(np.int64)
