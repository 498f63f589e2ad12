"""Lines of UTF-8 text to cells."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import polars as pl

from ogive._util.arrays import Ints
from ogive._util.errors import InputError
from ogive.tables import limits
from ogive.tables.formats.dialect import Dialect
from ogive.tables.formats.raw import EDGE_ROWS, RawTable
from ogive.tables.reading_notes import Reading
from ogive.tables.table import Origin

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
    rest.notes.append(Reading.SKIPPED_COMMENTS.note())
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
