"""CSV and its relatives: bytes to a grid of text."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

import chardet
import clevercsv
import numpy as np
import polars as pl

from ogive.arrays import Ints
from ogive.errors import InputError, option
from ogive.tables import limits
from ogive.tables.layout import Grid
from ogive.tables.spelling import quoted
from ogive.tables.table import Origin

_SEPARATORS = "\t;|,"
_SAMPLE_LINES = 100
_SAMPLE_BYTES = 100_000
_BATCH_ROWS = 20_000
_EXCEL_HINT = re.compile(rb'"?sep=([^\n])"?[,;\t]*(?=\n)')
# What spreadsheets write. Fewer candidates make for a better guess.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("cp932", "cp949", "big5", "gb18030"),
]


def read_delimited(
    data: bytes, origin: Origin, encoding: str | None, separator: str | None
) -> tuple[Grid, str]:
    """The cells of a text file, and the separator between them."""
    data = _as_utf8(data, origin, encoding).removeprefix(codecs.BOM_UTF8)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if hint := _EXCEL_HINT.match(data):
        separator, data = separator or hint[1].decode("latin-1"), data[hint.end() :]
    separator = separator or _find_separator(data)
    head = islice(_records(data, separator, origin), _SAMPLE_LINES)
    width = max((len(fields) for _, fields in head), default=0)
    grid = _split_regular(data, separator, width) or _split_any(data, separator, origin)
    return grid, separator


def _as_utf8(data: bytes, origin: Origin, given: str | None) -> bytes:
    encoding = given or find_encoding(data, origin)
    if not given and encoding == "ascii":
        return data
    try:
        text = data.decode(encoding)
    except LookupError:
        raise InputError(f"{option('encoding', encoding)} is not a known text encoding.") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"Cannot read {origin.title} as {encoding}: see line {line}. "
            f"Name it with the option {option('encoding')}."
        ) from None
    if not given and not encoding.startswith("utf"):
        sample = re.search(r"\w{0,20}[^\x00-\x7f][\w ]{0,20}", text)
        origin.remark(
            f"The file is not UTF-8, and was read as {encoding}. If "
            f"{quoted(sample[0] if sample else text)} looks wrong, pass --encoding."
        )
    return data if encoding == "utf-8" else text.encode()


def find_encoding(data: bytes, origin: Origin) -> str:
    encoding = chardet.detect(
        data,
        max_bytes=_SAMPLE_BYTES if data.isascii() else len(data),  # a lone accent may come late
        include_encodings=_ENCODINGS,
        compat_names=False,
        no_match_encoding=None,
    )["encoding"]
    if encoding is None:
        raise InputError(
            f"Cannot read {origin.title}: it is not text, a workbook or Parquet. "
            f"If it is text, set the option {option('encoding')}."
        )
    return encoding


def _find_separator(data: bytes) -> str:
    lines = io.BytesIO(data[:_SAMPLE_BYTES]).readlines()[:_SAMPLE_LINES]
    # The cut may fall inside a character, and fixed-width exports pad cells with NUL.
    sample = b"".join(lines).decode(errors="ignore").replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=_SEPARATORS)
    return (dialect and dialect.delimiter) or ","  # a single column has no separator


def _records(data: bytes, separator: str, origin: Origin) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line and its fields."""
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="\n")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for fields in reader:
            if len(fields) > limits.MAX_COLUMNS:
                raise InputError(
                    f"Line {line} of {origin.title} has {len(fields):,} columns; "
                    f"the limit is {limits.MAX_COLUMNS:,}."
                )
            yield line, fields
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Cannot split line {line} of {origin.title} into cells ({error}). "
            "Look for a quote that is not closed, or not doubled inside a cell."
        ) from None


def _schema(width: int) -> dict[str, type[pl.String]]:
    return {str(position): pl.String for position in range(width)}


def _split_regular(data: bytes, separator: str, width: int) -> Grid | None:
    """Split on all cores, if the file keeps to RFC 4180 and has at most `width` fields a line."""
    has_quotes = b'"' in data
    if not width or separator == " " or (has_quotes and f'{separator} "'.encode() in data):
        return None
    try:
        cells = pl.read_csv(
            data,
            has_header=False,
            separator=separator,
            schema=_schema(width),
            missing_columns="insert",
        )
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
        lines = pl.read_lines(data).to_series().str.count_matches(separator, literal=True)
        before = np.append(0, lines.to_numpy().cumsum(dtype=np.int64))
        counts[doubtful] = 1 + before[(starts + spans)[doubtful]] - before[starts[doubtful]]
        if has_quotes:
            counts[doubtful] -= _count_in_rows(cells[doubtful], separator)
    return Grid(cells, starts + 1, counts)


def _count_in_rows(cells: pl.DataFrame, character: str) -> Ints:
    counts = pl.all().str.count_matches(character, literal=True)
    return cells.select(pl.sum_horizontal(counts)).to_series().to_numpy().astype(np.int64)


def _split_any(data: bytes, separator: str, origin: Origin) -> Grid:
    """Split line by line, which also copes with inch marks, padded quotes and long lines."""
    records = _records(data, separator, origin)
    frames, lines, counts = [pl.DataFrame()], [], []
    while batch := list(islice(records, _BATCH_ROWS)):
        lines += [line for line, _ in batch]
        counts += [len(fields) for _, fields in batch]
        width = max(1, *counts[-len(batch) :])
        rows = [fields + [""] * (width - len(fields)) for _, fields in batch]
        frames.append(pl.DataFrame(rows, schema=_schema(width), orient="row"))
    cells = pl.concat(frames, how="diagonal").select(pl.all().replace("", None))
    return Grid(cells, np.array(lines, dtype=np.int64), np.array(counts, dtype=np.int64))
