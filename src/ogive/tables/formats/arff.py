"""Reading Weka's ARFF: a declaration of each column, and then comma-separated rows.

Python's `csv` module splits the rows. SciPy's `loadarff` reads no string attribute and no level
outside ASCII.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Final

import polars as pl

from ogive.tables.formats.file import OnePassFile
from ogive.tables.formats.loose_types import transposed
from ogive.tables.formats.names import column_names
from ogive.tables.formats.table_chunk import TableChunk
from ogive.tables.formats.text_lines import Lines, line_batches
from ogive.tables.formatting import counted, quoted

_QUOTED: Final = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE: Final = re.compile(
    rf"@attribute\s+(?P<name>{_QUOTED}|[^\s{{]+)\s*"
    r"""(?:(?P<number>numeric|real|integer)\b.*|\{(?P<levels>.*)\}\s*(?:%.*)?|string\b.*"""
    r"""|date\b\s*(?P<date>.*))""",
    re.IGNORECASE,
)
_QUOTED_OR_COMMENT: Final = re.compile(rf"({_QUOTED})|\s%.*")
_ESCAPES: Final = {r"\n": "\n", r"\r": "\r", r"\t": "\t", "'": r"\'"}
# Java's fields of a date, as `strptime` writes them.
_DATE_FIELDS: Final = {"yyyy": "%Y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S"}


@dataclass(frozen=True)
class _Attribute:
    """A column's declaration."""

    name: str
    is_number: bool
    n_levels: int
    date_format: str

    def column(self, values: list[str]) -> pl.Series:
        """Its cells in the declared type. If one does not fit they stay text, as in a CSV file."""
        text = pl.Series(self.name, values, pl.String).str.strip_chars()
        text = text.set(text == "?", None)
        if self.n_levels > 2:  # the levels 0 and 1 mean the same as numbers
            return text.cast(pl.Categorical)
        if self.is_number:
            typed = text.cast(pl.Int64, strict=False)  # which keeps all the digits of a long key
            if typed.null_count() > text.null_count():
                typed = text.cast(pl.Float64, strict=False)
        elif self.date_format:
            typed = text.str.to_datetime(self.date_format, time_unit="us", strict=False)
        else:
            return text
        return typed if typed.null_count() == text.null_count() else text


class Arff(OnePassFile):
    """An ARFF file of dense rows."""

    kind = "an ARFF file"
    takes = ("encoding",)
    unit = "line"

    def scan(self, memory: int) -> Iterator[TableChunk]:
        try:
            yield from self._chunks()
        except csv.Error as error:  # a value beyond the module's limit of length
            raise self.unreadable(error) from None

    def _chunks(self) -> Iterator[TableChunk]:
        attributes: list[_Attribute] = []
        is_in_header = True
        for batch in line_batches(self.contents, self.options.encoding):
            lines = batch.where([text[0] != "%" for text in batch.texts])
            if is_in_header:
                if (data_line := self._read_header(lines, attributes)) is None:
                    continue
                is_in_header = False
                lines = lines.where((lines.numbers > data_line).tolist())
            if lines.texts:
                names = column_names([attribute.name for attribute in attributes], self.origin)
                values = transposed(self._split(lines, len(names)))
                frame = pl.DataFrame(list(map(_Attribute.column, attributes, values)), names)
                origin = replace(self.origin, positions=lines.numbers)
                yield TableChunk(frame, origin, self.conventions, notes=lines.notes)

    def _read_header(self, lines: Lines, attributes: list[_Attribute]) -> int | None:
        """Add the lines' declarations to `attributes`. Returns the number of any line `@data`."""
        for number, text in lines.numbered():
            if declared := _ATTRIBUTE.fullmatch(text):
                attributes.append(_attribute(declared))
            elif text.lower().startswith("@data"):
                return number
            elif not text.lower().startswith("@relation"):
                raise self.unreadable(
                    f"line {number} declares no numeric, nominal, string or date attribute: "
                    f"{quoted(text)}"
                )
        return None

    def _split(self, lines: Lines, width: int) -> list[tuple[str, ...]]:
        """Each line's values, of which there must be `width`."""
        rows: list[tuple[str, ...]] = []
        reader = _reader(lines.texts)
        for number, text in lines.numbered():
            if text[0] == "{":
                raise self.unreadable(f"line {number} is a sparse row. Save the table as LIBSVM")
            rows.append(tuple(next(reader)))
            if reader.line_num > len(rows):
                raise self.unreadable(f"line {number} opens a quotation that it does not close")
            if len(rows[-1]) != width:
                raise self.unreadable(
                    f"line {number} has {counted(len(rows[-1]), 'value')}, but there are "
                    f"{width} attributes"
                )
        return rows


def _reader(lines: Iterable[str]) -> Any:
    """Split lines at the commas that are outside quotation marks."""
    plain = (
        _QUOTED_OR_COMMENT.sub(_as_csv, line)
        if '"' in line or "\\" in line or "%" in line
        else line
        for line in lines
    )
    # The line that is added shows whether the last one has closed its quotations.
    return csv.reader(chain(plain, "\n"), quotechar="'", escapechar="\\", skipinitialspace=True)


def _as_csv(match: re.Match[str]) -> str:
    """Nothing for a comment, and a quoted value in the one kind of quotation that `csv` takes."""
    if match[1] is None:
        return ""
    text = re.sub(r"\\.|'", lambda escape: _ESCAPES.get(escape[0], escape[0]), match[1][1:-1])
    return f"'{text}'"


def _attribute(declared: re.Match[str]) -> _Attribute:
    date_format = (declared["date"] or "").replace("'", "").replace('"', "").strip()
    for field, code in _DATE_FIELDS.items():
        date_format = date_format.replace(field, code)
    is_whole_date = all(code in date_format for code in ("%Y", "%m", "%d"))
    return _Attribute(
        ",".join(next(_reader([declared["name"]]))),
        is_number=bool(declared["number"]),
        n_levels=len(next(_reader([declared["levels"] or ""]))),
        date_format=date_format if is_whole_date else "",
    )
