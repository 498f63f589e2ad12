"""Excel and OpenDocument workbooks, of which one sheet is read."""

import io
import re
import zipfile
import zlib
from dataclasses import replace
from xml.etree.ElementTree import ParseError

import numpy as np
import polars as pl
from fastexcel import DType, ExcelReader, ExcelSheet, FastExcelError, read_excel

from ogive._util.arrays import Ints
from ogive._util.errors import InputError
from ogive.tables import limits
from ogive.tables.durations import spell_duration
from ogive.tables.formats.contents import ZIP, Contents
from ogive.tables.formats.file import File
from ogive.tables.formats.layout import find_table
from ogive.tables.formats.piece import Piece
from ogive.tables.formats.raw import UNCOMPUTED, RawTable
from ogive.tables.formats.sheet_xml import Merge, column_number, mended, merged_cells
from ogive.tables.reading_notes import Reading
from ogive.tables.spelling import listed
from ogive.tables.table import Origin

_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="(?:\w+:)?([A-Z]{1,3})([0-9]{1,9})"')
_EARLY_DATE = r"^(1899|190[0-9])-[0-9-]{5} "
_LONGEST_DURATION = 3653  # days
_FAULTS = (
    FastExcelError,
    zipfile.BadZipFile,
    zlib.error,
    RuntimeError,
    ParseError,
    KeyError,
    ValueError,
)


class Workbook(File):
    """The chosen sheet, or the first visible one that holds a table."""

    kind, takes = "a workbook", ("sheet",)

    def whole(self) -> Piece:
        data, origin, sheet = self.contents.read(), self.origin, self.options.sheet
        try:
            archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(ZIP) else None
            if archive:
                _check_size(archive, self.contents)
                data = mended(archive) or data
            book = read_excel(data)
            chosen = _first_table(book) if sheet is None else _named_sheet(book, sheet, origin)
            raw = _cells(book, chosen, origin)
            if archive and chosen.width:
                offset = chosen.available_columns()[0].absolute_index
                _fill_down(raw, merged_cells(archive, chosen.name), offset)
        except InputError:
            raise
        except _FAULTS as error:
            raise InputError(
                f"Cannot read {origin.title} as a workbook ({str(error).splitlines()[0]}). "
                "It may be damaged, protected by a password, or an archive that needs unpacking."
            ) from None
        if others := [name for name in book.sheet_names if name != chosen.name]:
            title = f"sheet {chosen.name!r} of {origin.title}"
            if sheet is None:
                title += f" (the sheet option can pick {listed(others)})"
                raw.notes.append(Reading.FIRST_SHEET.note(sheet=chosen.name, others=others))
            raw.origin = replace(origin, title=title)
        piece = find_table(raw, self.conventions)
        return replace(piece, refusals=_uncomputed(piece))


def _check_size(archive: zipfile.ZipFile, contents: Contents) -> None:
    unpacked = sum(part.file_size for part in archive.infolist())
    contents.require_modest(unpacked, "Save it as CSV or Parquet.")
    for name in archive.namelist():
        if not name.startswith("xl/worksheets/"):
            continue
        with archive.open(name) as part:
            corner = _DIMENSION.search(part.read(4096))
        # A sheet is loaded as a full rectangle, so one stray cell can exhaust memory.
        if corner and column_number(corner[1]) * int(corner[2]) > limits.MAX_SHEET_CELLS:
            raise InputError(
                f"A sheet of {contents.title} reaches cell {(corner[1] + corner[2]).decode()}, "
                f"over the limit of {limits.MAX_SHEET_CELLS:,} cells. "
                "Delete the rows and columns outside the table."
            )


def _load(book: ExcelReader, name: str, dtype: DType = "string") -> ExcelSheet:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _first_table(book: ExcelReader) -> ExcelSheet:
    """Cover sheets and notes have a single column, or none."""
    sheets = []
    for name in book.sheet_names:
        sheet = _load(book, name)
        if sheet.visible == "visible" and sheet.width > 1 and sheet.height > 1:
            return sheet
        sheets.append(sheet)
    return max(sheets, key=lambda sheet: (sheet.visible == "visible", sheet.height))


def _named_sheet(book: ExcelReader, sheet: str | int, origin: Origin) -> ExcelSheet:
    names = book.sheet_names
    choices = {str(number): name for number, name in enumerate(names, 1)}
    choices |= {name.strip().lower(): name for name in names}
    if (name := choices.get(str(sheet).strip().lower())) is None:
        raise InputError(
            f"There is no sheet {sheet!r} in {origin.title}. It has {listed(names, most=20)}."
        )
    return _load(book, name)


def _cells(book: ExcelReader, sheet: ExcelSheet, origin: Origin) -> RawTable:
    if not sheet.width:
        return RawTable(pl.DataFrame(), origin, np.arange(0))
    # As text, numbers come rounded to nine decimals, so they are fetched as floats too.
    # As booleans, only the cells that are stored as numbers or booleans have a value.
    texts = pl.DataFrame(sheet)
    floats = pl.DataFrame(_load(book, sheet.name, "float"))
    flags = pl.DataFrame(_load(book, sheet.name, "boolean"))
    texts = _with_durations(texts, book, sheet.name)
    columns, are_numbers = [], []
    for text, number, flag in zip(texts, floats, flags, strict=True):
        rounded = text.cast(pl.Float64, strict=False)
        is_number = flag.is_not_null() & rounded.is_not_null()
        cell = (
            pl.when(is_number & (rounded != number))
            .then(number.cast(pl.String))
            .when(flag.is_not_null() & ~is_number)
            .then(text.str.to_titlecase())
            .otherwise(
                # A date is stored with a time, and a time of day with Excel's day zero.
                text.str.replace(r"^1899-12-31 |^([0-9-]{10}) 00:00:00$", "${1}")
            )
        )
        columns.append(pl.select(cell.alias(text.name)).to_series())
        are_numbers.append(is_number.to_numpy())
    positions = np.arange(1, len(texts) + 1)
    stored = np.column_stack(are_numbers)
    return RawTable(pl.DataFrame(columns), origin, positions, are_numbers=stored)


def _with_durations(texts: pl.DataFrame, book: ExcelReader, name: str) -> pl.DataFrame:
    """The cells, with 26:00:00 for a duration that the library gives as a date in 1900."""
    if not any(column.str.contains(_EARLY_DATE).any() for column in texts):
        return texts
    columns = []
    for text, elapsed in zip(texts, pl.DataFrame(_load(book, name, "duration")), strict=True):
        milliseconds = elapsed.dt.total_milliseconds()
        days = milliseconds.drop_nulls() / 86_400_000
        # Real dates from the first years of the calendar have no time of day.
        most_days = _LONGEST_DURATION if (days % 1 != 0).any() else 366
        if len(days) and (days < most_days).all():
            spelled = [None if ms is None else spell_duration(ms) for ms in milliseconds]
            text = pl.Series(text.name, spelled, pl.String).fill_null(text)
        columns.append(text)
    return pl.DataFrame(columns)


def _fill_down(raw: RawTable, merges: list[Merge], offset: int) -> None:
    """Give each row of a merged cell its value. Column 0 of `raw` is the sheet's `offset`."""
    height, columns = len(raw.cells), raw.cells.get_columns()
    ends: dict[int, Ints] = {}  # in each column, the last row of the cell that starts in each row
    for column, top, end in merges:
        if 0 <= (at := column - offset) < len(columns) and 0 <= top < min(end, height):
            if at not in ends:
                ends[at] = np.full(height, -1)
            ends[at][top] = min(end, height)
    if not ends:
        return
    assert raw.are_numbers is not None
    rows = np.arange(height)
    are_filled = np.isin(rows, raw.filled)  # a row of nothing but such cells is no new record
    for at, last in ends.items():
        tops = np.maximum.accumulate(np.where(last >= 0, rows, 0))
        sources = np.where(are_filled & (rows <= last[tops]), tops, rows)
        columns[at], raw.are_numbers[:, at] = columns[at][sources], raw.are_numbers[sources, at]
    cells = pl.DataFrame(columns)
    if not cells.equals(raw.cells):
        raw.notes.append(Reading.MERGED_CELLS.note())
    raw.cells = cells


def _uncomputed(piece: Piece) -> dict[str, str]:
    """Why each column with a formula that has no value cannot be read."""
    rows = {column.name: column.index_of(UNCOMPUTED) for column in piece.frame}
    return {
        name: f"Column {name!r} has a formula that has not been computed, in "
        f"{piece.origin.where(row)}. Open the workbook in a spreadsheet program, and save it."
        for name, row in rows.items()
        if row is not None
    }
