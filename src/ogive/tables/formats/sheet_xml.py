"""What the workbook library passes over in a sheet: merged cells, errors, formulas and times."""

import io
import posixpath
import re
from collections.abc import Callable, Iterator
from functools import partial
from xml.etree import ElementTree
from zipfile import ZipFile

from ogive.tables.durations import spell_duration
from ogive.tables.formats.raw import UNCOMPUTED

#: The first column, first row and last row of a merged cell, from 0.
Merge = tuple[int, int, int]

_MERGE = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})"')
_SHEET_DATA = re.compile(rb"<(\w+:|)sheetData")
_TYPE = re.compile(rb' t="(\w+)"')
_TIME_CELL = re.compile(
    rb'(?P<before><table:table-cell [^<>]*?)office:time-value="(?P<sign>-)?P(?:(?P<days>\d+)D)?T?'
    rb'(?:(?P<hours>\d+)H)?(?:(?P<minutes>\d+)M)?(?:(?P<seconds>[\d.]+)S)?"(?P<after>[^<>]*>)'
)
_SECONDS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def column_number(letters: bytes) -> int:
    """1 for A, and 27 for AA."""
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def mended(archive: ZipFile) -> bytes | None:
    """The workbook with the cells that the library would lose as text; None if it has none.

    In xlsx, an error becomes #N/A and a formula without a value UNCOMPUTED. In OpenDocument, a
    time becomes text such as 26:00:00.
    """
    names = archive.namelist()
    mend: Callable[[bytes], bytes]
    if "xl/workbook.xml" in names:
        awaits_computing = re.search(rb'fullCalcOnLoad="(1|true)', archive.read("xl/workbook.xml"))
        mend = partial(_mended_sheet, awaits_computing=bool(awaits_computing))
        sheets = r"xl/worksheets/[^/]+\.xml"
    else:
        mend = partial(_TIME_CELL.sub, _time_as_text)
        sheets = r"content\.xml"
    changed = {}
    for name in filter(re.compile(sheets).fullmatch, names):
        xml = archive.read(name)
        if (new := mend(xml)) != xml:
            changed[name] = new
    if not changed:
        return None
    with ZipFile(packed := io.BytesIO(), "w") as copy:
        for name in dict.fromkeys(names):
            copy.writestr(name, changed.get(name) or archive.read(name))
    return packed.getvalue()


def _time_as_text(cell: re.Match[bytes]) -> bytes:
    """The opening tag of an OpenDocument cell that holds a time, as that of one with text."""
    seconds = sum(float(cell[part] or 0) * size for part, size in _SECONDS.items())
    text = spell_duration(round(1000 * (-seconds if cell["sign"] else seconds)))
    tag = b'%boffice:string-value="%b"%b' % (cell["before"], text.encode(), cell["after"])
    return tag.replace(b'value-type="time"', b'value-type="string"')


def _mended_sheet(xml: bytes, awaits_computing: bool) -> bytes:
    prefix = found[1] if (found := _SHEET_DATA.search(xml)) else b""
    if b' t="e"' not in xml and not any(b"<%bf%b" % (prefix, m) in xml for m in (b">", b" ")):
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

    def mend(cell: re.Match[bytes]) -> bytes:
        attributes, _, value = cell.groups()
        kind = found[1] if (found := _TYPE.search(attributes)) else b"n"
        if kind == b"e":
            value = b"#N/A"
        elif (kind != b"str" and not value) or (value == b"0" and are_zeros_made_up):
            kind, value = b"str", UNCOMPUTED.encode()
        else:
            return cell[0]
        template = b'<@c%b t="%b"><@v>%b</@v></@c>'.replace(b"@", prefix)
        return template % (_TYPE.sub(b"", attributes), kind, value)

    return cells.sub(mend, xml)


def merged_cells(archive: ZipFile, sheet: str) -> list[Merge]:
    """The merged cells of a sheet in an xlsx or OpenDocument file."""
    if "xl/workbook.xml" in archive.namelist():
        found = _MERGE.findall(archive.read(_part_of(archive, sheet)))
        return [(column_number(at) - 1, int(top) - 1, int(end) - 1) for at, top, end in found]
    if "content.xml" in archive.namelist():
        xml = archive.read("content.xml")
        return list(_spanning_cells(xml, sheet)) if b"number-rows-spanned" in xml else []
    return []


def _part_of(archive: ZipFile, name: str) -> str:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    sheet = {sheet.get("name"): sheet for sheet in book.iterfind("{*}sheets/{*}sheet")}[name]
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    link = "".join(value for key, value in sheet.attrib.items() if key.endswith("}id"))
    return posixpath.normpath(posixpath.join("/xl", targets[link])).lstrip("/")


def _spanning_cells(xml: bytes, sheet: str) -> Iterator[Merge]:
    name, top = None, 0
    for event, element in ElementTree.iterparse(io.BytesIO(xml), ("start", "end")):
        if event == "start" and element.tag == f"{_TABLE}table":
            name, top = element.get(f"{_TABLE}name"), 0
        elif event == "end" and element.tag == f"{_TABLE}table-row":
            column = 0
            for cell in element if name == sheet else ():
                if (height := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                    yield column, top, top + height - 1
                column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            top += int(element.get(f"{_TABLE}number-rows-repeated", 1))
            element.clear()
