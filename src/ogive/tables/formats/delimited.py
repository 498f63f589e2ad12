"""Reading CSV and its relatives: text with cells between separators.

The bytes are converted to UTF-8, `dialect` detects the separator, the lines are split into a
`RawTable`, and `layout` finds the table in that. polars splits regular files on all cores, and
Python's `csv` module those that polars cannot. A large file goes through the same steps in chunks
of whole lines.
"""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import IO, Any, Final

import numpy as np
import polars as pl

from ogive._util.arrays import Ints
from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError, option
from ogive.tables import limits
from ogive.tables.formats.dialect import SAMPLE_BYTES, Dialect, find_start
from ogive.tables.formats.encodings import guess_encoding, notes_on_guess
from ogive.tables.formats.file import File, Selection
from ogive.tables.formats.layout import find_chunks, find_table
from ogive.tables.formats.raw_table import EDGE_ROWS, RawTable
from ogive.tables.formats.table_chunk import TableChunk
from ogive.tables.notes import ReadingDecision
from ogive.tables.table import Origin

# How many bytes back to search for the start of a quoted cell at a chunk's end.
_LONGEST_CELL: Final = 2**20
# A first line such as "sep=;", by which Excel is told the separator.
_EXCEL_SEPARATOR_LINE: Final = re.compile(rb'"?sep=([^\n])"?[,;\t]*(?=\n)')

# How many rows the line-by-line splitter holds as Python lists at a time.
_BATCH_ROWS: Final = 20_000
# Starts of text that polars would mistake for compressed data.
_ZLIB_MARKS: Final = (b"x\x01", b"x^", b"x\xda")
_UNEVEN_BLANKS: Final = (b"  ", b"\t", b" \n", b"\n ")


class Delimited(File):
    """A text file of separated or aligned columns."""

    kind = "a text file"
    takes = ("encoding", "separator")
    unit = "line"

    def whole(self) -> TableChunk:
        raw = next(self._split_chunks([self.contents.read()], self.options.encoding))
        return find_table(raw, self.conventions)

    def chunks(
        self, size: int, select: Selection, partition: int | None = None
    ) -> Iterator[TableChunk]:
        # `size` is in bytes of memory, and cells take several times the bytes of their text.
        for chunk in find_chunks(partial(self._raw_chunks, size // 4), self.conventions):
            yield replace(chunk, frame=chunk.frame[select(chunk.frame.columns)])

    def cell_bytes(self) -> int | None:
        return None if self.contents.size is None else 2 * self.contents.size

    def _raw_chunks(self, size: int) -> Iterator[RawTable]:
        """Read the file from its start, and give the cells of about `size` bytes at a time."""
        encoding = self.options.encoding
        file: Any
        with self.contents.open() as file:
            if b"\0" in self.contents.head:  # in UTF-16 and UTF-32, a line break is not one byte
                wide_encoding = encoding or self._find_encoding(self.contents.head)
                file = codecs.EncodedFile(file, "utf-8", wide_encoding)
                encoding = "utf-8"
            yield from self._split_chunks(_chunks_of_lines(file, size), encoding)

    def _split_chunks(self, chunks: Iterable[bytes], encoding: str | None) -> Iterator[RawTable]:
        """Decode and split each chunk of lines. The first decides the dialect for all."""
        start = None
        skipped = 0
        for data in chunks:
            guess = None if encoding else self._find_encoding(data)
            if guess != "ascii":  # the first guess holds for the rest
                encoding = encoding or guess
            data, notes = self._as_utf8(data, encoding, skipped, is_guess=bool(guess))
            if b"\r" in data:
                data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            if start is None:
                data = data.removeprefix(codecs.BOM_UTF8)
                separator = self.options.separator
                if declared := _EXCEL_SEPARATOR_LINE.match(data):
                    separator = separator or declared[1].decode("latin-1")
                    data = data[declared.end() :]
                start = find_start(data, separator)
                data = start.data
                skipped = start.skipped
                notes += start.notes
            raw = _split(data, start.dialect, self.origin, skipped)
            raw.notes[:0] = notes
            yield raw
            skipped += data.count(b"\n")

    def _as_utf8(
        self, data: bytes, encoding: str | None, skipped: int, *, is_guess: bool
    ) -> tuple[bytes, list[DataNote]]:
        """The text in UTF-8, with a note if its encoding `is_guess` and is not a Unicode one.

        An `encoding` of None means ASCII. `skipped` counts the file's lines before `data`.
        """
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
        notes = notes_on_guess(encoding, text) if is_guess else []
        return data if encoding == "utf-8" else text.encode(), notes

    def _find_encoding(self, data: bytes) -> str:
        """Guess the encoding. Raises InputError if the bytes are not text."""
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


def _chunks_of_lines(file: IO[bytes], size: int) -> Iterator[bytes]:
    """The file in chunks of about `size` bytes, cut at line breaks that are outside quotes.

    The first read is large enough to detect the dialect from.
    """
    data = file.read(max(size, SAMPLE_BYTES))
    while following := file.read(size):
        newline = b"\n" if b"\n" in data else b"\r"
        end = last_break = data.rfind(newline) + 1
        # After an odd number of quotes, a line break is inside a cell: step back line by line.
        is_quoted = data.count(b'"', 0, end) % 2
        while is_quoted and end and last_break - end < _LONGEST_CELL:
            line_end = end
            end = data.rfind(newline, 0, end - 1) + 1
            is_quoted ^= data.count(b'"', end, line_end) % 2
        if is_quoted:  # the quote was an inch mark, then, and opened no cell
            end = last_break
        if data.count(newline, 0, end) > 1:
            yield data[:end]
            data = data[end:]
        data += following
    yield data


def _split(data: bytes, dialect: Dialect, origin: Origin, skipped: int) -> RawTable:
    """Split lines of UTF-8 text into cells. `skipped` counts the file's lines before them."""
    lines = _Lines(data, dialect, origin, skipped)
    try:
        raw = lines.split_regular() or lines.split_any()
    except InputError:
        if b'\\"' not in data:
            raise
        # R and MySQL put a backslash before a quote in a cell.
        raw = replace(lines, data=data.replace(b'\\"', b'""')).split_any()
    raw.separator = dialect.separator
    raw.quotes_first = dialect.quotes_first
    return _without_comments(raw, dialect, data)


def _without_comments(raw: RawTable, dialect: Dialect, data: bytes) -> RawTable:
    """Drop comments among the data: lines that start with # and do not fit the columns."""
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
    """Lines of UTF-8 text and the two ways to split them. `skipped` counts the lines before."""

    data: bytes
    dialect: Dialect
    origin: Origin
    skipped: int

    def split_regular(self) -> RawTable | None:
        """Split with polars, on all cores.

        Returns None unless the lines keep to RFC 4180 and none has more fields than the first ones.
        """
        data = self.data
        separator = self.dialect.separator
        widths = [len(row) for _, row in islice(self._records(), EDGE_ROWS)]
        width = max(widths, default=0)
        has_quotes = b'"' in data
        if not width or (has_quotes and f'{separator} "'.encode() in data):
            return None
        if data.startswith(_ZLIB_MARKS):  # polars would try to unpack it
            return None
        if separator == " " and not self._has_single_spaces():
            return None
        # polars wants a full first line, so a title gets a made-up header above it.
        schema = _schema(width)
        has_title = widths[0] < width
        source = f"{separator.join(schema)}\n".encode() + data if has_title else data
        try:
            cells = pl.read_csv(source, has_header=has_title, separator=separator, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        # A quoted cell may hold line breaks, so rows and lines are counted apart.
        lines_per_row = np.ones(len(cells), dtype=np.int64)
        if has_quotes and data.count(b"\n") + (not data.endswith(b"\n")) != len(cells):
            lines_per_row += _count_in_rows(cells, "\n")
        starts = np.cumsum(lines_per_row) - lines_per_row
        field_counts = np.full(len(cells), width)
        # polars pads a short line with nulls, so count the separators wherever a row ends in one.
        maybe_short = cells.to_series(width - 1).is_null().arg_true().to_numpy()
        if len(maybe_short):
            before_line = self._separators_before_each_line()
            first_lines = starts[maybe_short]
            next_lines = first_lines + lines_per_row[maybe_short]
            field_counts[maybe_short] = 1 + before_line[next_lines] - before_line[first_lines]
            if has_quotes:  # a separator inside a quoted cell does not count
                field_counts[maybe_short] -= _count_in_rows(cells[maybe_short], separator)
        return RawTable(cells, self.origin, starts + (self.skipped + 1), field_counts)

    def split_any(self) -> RawTable:
        """Split line by line, which also copes with inch marks, padded quotes and long lines."""
        records = self._records()
        frames = [pl.DataFrame(schema=_schema(1))]
        lines = []
        counts = []
        while batch := list(islice(records, _BATCH_ROWS)):
            lines += [line for line, _ in batch]
            counts += [len(fields) or 1 for _, fields in batch]
            width = max(counts[-len(batch) :])
            rows = [fields + [""] * (width - len(fields)) for _, fields in batch]
            frames.append(pl.DataFrame(rows, schema=_schema(width), orient="row"))
        cells = pl.concat(frames, how="diagonal").select(pl.all().replace("", None))
        return RawTable(cells, self.origin, np.array(lines, np.int64), np.array(counts, np.int64))

    def _separators_before_each_line(self) -> Ints:
        """The cumulative count of separators, from 0, in the shape (n_lines + 1,)."""
        # No \r is left in the data, so with that as the separator each line stays whole.
        lines = pl.read_csv(
            self.data, has_header=False, separator="\r", quote_char=None, schema=_schema(1)
        ).to_series()
        counts = lines.str.count_matches(self.dialect.separator, literal=True).fill_null(0)
        return np.append(0, counts.to_numpy().cumsum(dtype=np.int64))

    def _has_single_spaces(self) -> bool:
        """Whether exactly one space stands between fields, which is all that polars can split."""
        is_padded = self.data.startswith(b" ") or self.data.endswith(b" ")
        return not (
            self.dialect.gutters
            or is_padded
            or any(blanks in self.data for blanks in _UNEVEN_BLANKS)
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
    """A schema of `width` text columns, named by position."""
    return {str(position): pl.String for position in range(width)}


def _count_in_rows(cells: pl.DataFrame, character: str) -> Ints:
    """How often the character occurs in each row's cells."""
    counts = pl.all().str.count_matches(character, literal=True)
    return cells.select(pl.sum_horizontal(counts)).to_series().to_numpy().astype(np.int64)
