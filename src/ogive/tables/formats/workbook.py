"""Reading one sheet of an Excel or OpenDocument workbook, through fastexcel.

The sheet becomes a `RawTable` of text, in which `layout` finds the table as it does in a CSV file.
fastexcel passes over merged cells, errors, formulas without a value and OpenDocument's times, so
the first half of this file gets those from the workbook's XML. The second half is the reader
itself.
"""

import io
import posixpath
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Final
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import numpy as np
import polars as pl
from fastexcel import DType, ExcelReader, ExcelSheet, FastExcelError, read_excel

from ogive._util.arrays import Ints
from ogive._util.errors import InputError
from ogive.tables import limits
from ogive.tables.dates import spell_duration
from ogive.tables.formats.file import ZIP, Contents, File
from ogive.tables.formats.layout import find_table
from ogive.tables.formats.raw_table import UNCOMPUTED, RawTable
from ogive.tables.formats.table_chunk import TableChunk
from ogive.tables.formatting import listed
from ogive.tables.notes import ReadingDecision
from ogive.tables.table import Origin

# ---- What fastexcel passes over ----

#: The first column, first row and last row of a merged cell, from 0.
Merge = tuple[int, int, int]

_MERGE: Final = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})"')
_SHEET_DATA: Final = re.compile(rb"<(\w+:|)sheetData")
_TYPE: Final = re.compile(rb' t="(\w+)"')
# The opening tag of an OpenDocument cell with a time, which is an ISO 8601 duration.
_TIME_CELL: Final = re.compile(
    rb'(?P<before><table:table-cell [^<>]*?)office:time-value="(?P<sign>-)?P(?:(?P<days>\d+)D)?T?'
    rb'(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?(?:(?P<seconds>[\d.]+)S)?"(?P<after>[^<>]*>)'
)
_SECONDS: Final = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
# The XML namespace of OpenDocument's tables.
_TABLE: Final = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def column_number(letters: bytes) -> int:
    """A column's number from its letters: 1 for A, and 27 for AA."""
    return sum(
        (letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters))
    )


def patched_workbook(archive: ZipFile) -> bytes | None:
    """A copy of the workbook in which the cells that fastexcel would lose are rewritten.

    In xlsx, any error becomes the error #N/A, and a formula without a value the text `UNCOMPUTED`.
    In OpenDocument, a time becomes text such as 26:00:00. Returns None if no cell changes.
    """
    names = archive.namelist()
    patch: Callable[[bytes], bytes]
    if "xl/workbook.xml" in names:
        awaits_computing = re.search(rb'fullCalcOnLoad="(1|true)', archive.read("xl/workbook.xml"))
        patch = partial(_patched_sheet, awaits_computing=bool(awaits_computing))
        sheet_paths = r"xl/worksheets/[^/]+\.xml"
    else:
        patch = partial(_TIME_CELL.sub, _time_as_text)
        sheet_paths = r"content\.xml"
    changed = {}
    for name in filter(re.compile(sheet_paths).fullmatch, names):
        xml = archive.read(name)
        if (new := patch(xml)) != xml:
            changed[name] = new
    if not changed:
        return None
    packed = io.BytesIO()
    with ZipFile(packed, "w") as copy:
        for name in dict.fromkeys(names):
            copy.writestr(name, changed.get(name) or archive.read(name))
    return packed.getvalue()


def _time_as_text(cell: re.Match[bytes]) -> bytes:
    """The opening tag of an OpenDocument cell that holds a time, as that of one with text."""
    seconds = sum(float(cell[part] or 0) * size for part, size in _SECONDS.items())
    text = spell_duration(round(1000 * (-seconds if cell["sign"] else seconds)))
    tag = b'%boffice:string-value="%b"%b' % (cell["before"], text.encode(), cell["after"])
    return tag.replace(b'value-type="time"', b'value-type="string"')


def _patched_sheet(xml: bytes, awaits_computing: bool) -> bytes:
    """An xlsx sheet's XML, with its errors and its formulas without a value patched.

    `awaits_computing` is whether the workbook asks for its formulas to be computed on opening.
    """
    sheet_data = _SHEET_DATA.search(xml)
    prefix = sheet_data[1] if sheet_data else b""  # the namespace, which replaces "@" below
    formula_tags = (b"<%bf>" % prefix, b"<%bf " % prefix)
    if b' t="e"' not in xml and not any(tag in xml for tag in formula_tags):
        return xml
    # A cell with a formula or an error: its attributes, its formula and its value.
    cells = re.compile(
        rb'<@c(?=[^<>]* t="e"|[^<>]*>\s*<@f[ >])([^<>/]*)>\s*(<@f[^<>]*>(?:[^<]*+</@f>)?)?\s*'
        rb"(?:<@v ?/>|<@v(?: [^<>]*)?>([^<]*)</@v>)?\s*</@c>".replace(b"@", prefix)
    )
    # XlsxWriter puts 0 for every formula, and asks that they be computed on opening.
    are_zeros_made_up = awaits_computing and all(
        cell[3] in (None, b"", b"0") for cell in cells.finditer(xml) if cell[2]
    )

    def patch(cell: re.Match[bytes]) -> bytes:
        attributes, _, value = cell.groups()
        declared_type = _TYPE.search(attributes)
        # A cell's type is "n" for a number, "e" for an error and "str" for a formula's text.
        kind = declared_type[1] if declared_type else b"n"
        if kind == b"e":
            value = b"#N/A"
        elif (kind != b"str" and not value) or (value == b"0" and are_zeros_made_up):
            kind = b"str"
            value = UNCOMPUTED.encode()
        else:
            return cell[0]
        template = b'<@c%b t="%b"><@v>%b</@v></@c>'.replace(b"@", prefix)
        return template % (_TYPE.sub(b"", attributes), kind, value)

    return cells.sub(patch, xml)


def merged_cells(archive: ZipFile, sheet: str) -> list[Merge]:
    """The merged cells of a sheet in an xlsx or OpenDocument file."""
    if "xl/workbook.xml" in archive.namelist():
        ranges = _MERGE.findall(archive.read(_sheet_path(archive, sheet)))
        return [
            (column_number(letters) - 1, int(top) - 1, int(end) - 1) for letters, top, end in ranges
        ]
    if "content.xml" in archive.namelist():
        xml = archive.read("content.xml")
        return list(_spanning_cells(xml, sheet)) if b"number-rows-spanned" in xml else []
    return []


def _sheet_path(archive: ZipFile, name: str) -> str:
    """The path inside an xlsx archive of the sheet with this name."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    sheet = {sheet.get("name"): sheet for sheet in book.iterfind("{*}sheets/{*}sheet")}[name]
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    link = "".join(value for key, value in sheet.attrib.items() if key.endswith("}id"))
    return posixpath.normpath(posixpath.join("/xl", targets[link])).lstrip("/")


def _spanning_cells(xml: bytes, sheet: str) -> Iterator[Merge]:
    """The cells of an OpenDocument sheet that are merged down several rows."""
    name = None
    top = 0
    for event, element in ElementTree.iterparse(io.BytesIO(xml), ("start", "end")):
        if event == "start" and element.tag == f"{_TABLE}table":
            name = element.get(f"{_TABLE}name")
            top = 0
        elif event == "end" and element.tag == f"{_TABLE}table-row":
            column = 0
            for cell in element if name == sheet else ():
                if (height := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                    yield column, top, top + height - 1
                column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            top += int(element.get(f"{_TABLE}number-rows-repeated", 1))
            element.clear()


# ---- Reading a sheet ----

# The column and row of a sheet's last cell, as its XML declares them.
_DIMENSION: Final = re.compile(rb'<(?:\w+:)?dimension ref="(?:\w+:)?([A-Z]{1,3})([0-9]{1,9})"')
# A date near Excel's day zero, which is how fastexcel shows a duration.
_EARLY_DATE: Final = r"^(1899|190[0-9])-[0-9-]{5} "
# The longest duration in days, ten years. Anything longer is a date.
_LONGEST_DURATION: Final = 3653
_READ_ERRORS: Final = (
    FastExcelError,
    BadZipFile,
    zlib.error,
    RuntimeError,
    ElementTree.ParseError,
    KeyError,
    ValueError,
)


class Workbook(File):
    """A workbook. It gives the sheet that the user names, or else the first that has a table."""

    kind = "a workbook"
    takes = ("sheet",)

    def whole(self) -> TableChunk:
        data = self.contents.read()
        origin = self.origin
        sheet = self.options.sheet
        try:
            archive = ZipFile(io.BytesIO(data)) if data.startswith(ZIP) else None
            if archive:
                _check_size(archive, self.contents)
                data = patched_workbook(archive) or data
            book = read_excel(data)
            chosen = _first_table(book) if sheet is None else _named_sheet(book, sheet, origin)
            raw = _cells(book, chosen, origin)
            if archive and chosen.width:
                offset = chosen.available_columns()[0].absolute_index
                _fill_down(raw, merged_cells(archive, chosen.name), offset)
        except InputError:
            raise
        except _READ_ERRORS as error:
            raise InputError(
                f"Cannot read {origin.title} as a workbook ({str(error).splitlines()[0]}). "
                "It may be damaged, protected by a password, or an archive that needs unpacking."
            ) from None
        if others := [name for name in book.sheet_names if name != chosen.name]:
            title = f"sheet {chosen.name!r} of {origin.title}"
            if sheet is None:
                title += f" (the sheet option can pick {listed(others)})"
                raw.notes.append(ReadingDecision.FIRST_SHEET.note(sheet=chosen.name, others=others))
            raw.origin = replace(origin, title=title)
        chunk = find_table(raw, self.conventions)
        return replace(chunk, refusals=_uncomputed_refusals(chunk))


def _check_size(archive: ZipFile, contents: Contents) -> None:
    """Refuse a workbook that unpacks to too many bytes, or has a sheet of too many cells."""
    unpacked = sum(part.file_size for part in archive.infolist())
    contents.require_within_limit(unpacked, "Save it as CSV or Parquet.")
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
    """Load all of a sheet's rows, with every cell converted to `dtype`."""
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _first_table(book: ExcelReader) -> ExcelSheet:
    """The first visible sheet with several rows and columns, or else the longest.

    This passes over cover sheets and notes, which have a single column, or none.
    """
    sheets = []
    for name in book.sheet_names:
        sheet = _load(book, name)
        if sheet.visible == "visible" and sheet.width > 1 and sheet.height > 1:
            return sheet
        sheets.append(sheet)
    return max(sheets, key=lambda sheet: (sheet.visible == "visible", sheet.height))


def _named_sheet(book: ExcelReader, sheet: str | int, origin: Origin) -> ExcelSheet:
    """The sheet with this name, in any case, or this number from 1."""
    names = book.sheet_names
    choices = {str(number): name for number, name in enumerate(names, 1)}
    choices |= {name.strip().lower(): name for name in names}
    if (name := choices.get(str(sheet).strip().lower())) is None:
        raise InputError(
            f"There is no sheet {sheet!r} in {origin.title}. It has {listed(names, most=20)}."
        )
    return _load(book, name)


def _cells(book: ExcelReader, sheet: ExcelSheet, origin: Origin) -> RawTable:
    """A sheet's cells as text with full precision, and which of them are stored as numbers."""
    if not sheet.width:
        return RawTable(pl.DataFrame(), origin, np.arange(0))
    # As text, numbers come rounded to nine decimals, so they are fetched as floats too.
    # As booleans, only the cells that are stored as numbers or booleans have a value.
    texts = pl.DataFrame(sheet)
    floats = pl.DataFrame(_load(book, sheet.name, "float"))
    flags = pl.DataFrame(_load(book, sheet.name, "boolean"))
    texts = _with_durations(texts, book, sheet.name)
    columns = []
    are_numbers = []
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
    """Copy each merged cell's value down its rows, in place.

    `offset` is the sheet's column that is column 0 of `raw`.
    """
    height = len(raw.cells)
    columns = raw.cells.get_columns()
    ends: dict[int, Ints] = {}  # in each column, the last row of the cell that starts in each row
    for column, top, end in merges:
        if 0 <= (position := column - offset) < len(columns) and 0 <= top < min(end, height):
            if position not in ends:
                ends[position] = np.full(height, -1)
            ends[position][top] = min(end, height)
    if not ends:
        return
    assert raw.are_numbers is not None
    rows = np.arange(height)
    are_filled = np.isin(rows, raw.filled)  # a row that is otherwise empty stays empty
    for position, last_rows in ends.items():
        tops = np.maximum.accumulate(np.where(last_rows >= 0, rows, 0))
        sources = np.where(are_filled & (rows <= last_rows[tops]), tops, rows)
        columns[position] = columns[position][sources]
        raw.are_numbers[:, position] = raw.are_numbers[sources, position]
    cells = pl.DataFrame(columns)
    if not cells.equals(raw.cells):
        raw.notes.append(ReadingDecision.MERGED_CELLS.note())
    raw.cells = cells


def _uncomputed_refusals(chunk: TableChunk) -> dict[str, str]:
    """Why each column with a formula that has no value cannot be read."""
    rows = {column.name: column.index_of(UNCOMPUTED) for column in chunk.frame}
    return {
        name: f"Column {name!r} has a formula that has not been computed, in "
        f"{chunk.origin.where(row)}. Open the workbook in a spreadsheet program, and save it."
        for name, row in rows.items()
        if row is not None
    }
