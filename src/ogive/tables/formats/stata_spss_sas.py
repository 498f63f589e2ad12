"""How Stata, SPSS and SAS count time. Only its display format shows that a number is a date.

The data files of Stata, SPSS and SAS, with their labels and declared gaps.

The variable that an SPSS file was saved under WEIGHT BY, which pyreadstat does not report.
"""

import codecs
import math
import mmap
import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyreadstat

from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError, option
from ogive._util.limits import require_memory
from ogive.tables.formats.encodings import guess_encoding, on_guess
from ogive.tables.formats.file import Contents, File
from ogive.tables.formats.options import ParserSettings
from ogive.tables.formatting import spell
from ogive.tables.frames import convert_frame
from ogive.tables.labelled_columns import LabelledCells
from ogive.tables.notes import ReadingDecision
from ogive.tables.table import Cells, Table

_1960, _GREGORIAN = datetime(1960, 1, 1), datetime(1582, 10, 14)
_SECOND, _DAY = 10**6, 86_400 * 10**6  # in microseconds
_FARTHEST = 12_000 * 365 * _DAY


class Calendar(NamedTuple):
    """Under the `formats`, numbers count steps from an `epoch`: of `size`, or so many a year."""

    formats: str
    epoch: datetime
    size: int = 0
    per_year: int = 0


STATA = (
    Calendar(r"%-?t?d.*", _1960, _DAY),
    Calendar(r"%-?tc.*", _1960, _SECOND // 1000),
    Calendar(r"%-?tw.*", _1960, per_year=52),
    Calendar(r"%-?tm.*", _1960, per_year=12),
    Calendar(r"%-?tq.*", _1960, per_year=4),
    Calendar(r"%-?th.*", _1960, per_year=2),
)
SPSS = (Calendar(r"[AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR", _GREGORIAN, _SECOND),)
SAS = (
    Calendar(
        r"DATETIME|DATEAMPM|MDYAMPM|(E|B|IS)8601(D[NTXZ]|LX)|DT(DATE|MONYY|WKDATX|YEAR|YYQC)"
        r"|NLDATM\w*|EURDFDT",
        _1960,
        _SECOND,
    ),
    Calendar(
        r"DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|(WEEK|WORD)DAT[EX]"
        r"|JULIAN|(E|B|IS)8601DA|NLDATE\w*|EURDF(DD|DE|MY|WDX|WKX)|YEAR|QTRR?|MONTH|MONNAME"
        r"|DAY|WEEKDAY|DOWNAME",
        _1960,
        _DAY,
    ),
)


def calendar_of(display: str, calendars: tuple[Calendar, ...]) -> Calendar | None:
    """The calendar of a display format, which may end in a width, if it is one for dates."""
    fitting = (c for c in calendars if re.fullmatch(rf"(?:{c.formats})[\d.]*", display, re.I))
    return next(fitting, None)


def are_too_far(counts: pl.Series, calendar: Calendar) -> pl.Series:
    """Which counts lie so many thousands of years from the epoch that they cannot be dates."""
    size = calendar.size or 365 * _DAY // calendar.per_year
    return (counts.cast(pl.Float64).abs() > _FARTHEST / size).fill_null(False)


def as_dates(counts: pl.Series, calendar: Calendar) -> pl.Series:
    """The moments at which the counted steps begin. None of the counts may be too far."""
    size = calendar.size
    steps = counts.cast(pl.Float64)
    whole = steps.floor().cast(pl.Int64)
    if calendar.size:
        elapsed = whole * size + ((steps - whole) * size).round().cast(pl.Int64)
        stamps = pl.lit(calendar.epoch) + elapsed.cast(pl.Duration("us"))
    else:
        year, part = calendar.epoch.year + whole // calendar.per_year, whole % calendar.per_year
        if calendar.per_year == 52:  # Stata's weeks begin anew on 1 January
            stamps = pl.datetime(year, 1, 1) + pl.duration(weeks=pl.lit(part))
        else:
            stamps = pl.datetime(year, 1 + part * (12 // calendar.per_year), 1)
    return pl.select(stamps.alias(counts.name)).to_series()


_CELL_BYTES = 48  # the library hands over each cell as a Python object
_TYPES = {"string": pl.String, "float": pl.Float32, "double": pl.Float64}
_ICONV_NAMES = {
    "utf-8-sig": "utf-8",
    "mac-roman": "macintosh",
    "mac-cyrillic": "maccyrillic",
    "mac-latin2": "mac-centraleurope",
    "shift_jis": "sjis",
    "iso2022_jp": "iso-2022-jp",
    "iso2022_kr": "iso-2022-kr",
}
_MEMBER, _RECORD_BYTES = b"HEADER RECORD*******MEMB", 80


class _Format(NamedTuple):
    kind: str
    read: Callable[..., Any]
    calendars: tuple[Calendar, ...]
    #: Whether the library can hand over declared gaps. Otherwise it has emptied them already.
    shows_gaps: bool = True


_FORMATS = {
    "dta": _Format("a Stata file", pyreadstat.read_dta, STATA),
    "sav": _Format("an SPSS file", pyreadstat.read_sav, SPSS),
    "por": _Format("an SPSS portable file", pyreadstat.read_por, SPSS, shows_gaps=False),
    "xpt": _Format("a SAS transport file", pyreadstat.read_xport, SAS, shows_gaps=False),
    "sas7bdat": _Format("a SAS file", pyreadstat.read_sas7bdat, SAS),
}


class PackageFile(File):
    """It is read whole, since whether a column is a category depends on all its values."""

    def __init__(self, contents: Contents, options: ParserSettings, suffix: str) -> None:
        self._suffix, self._format = suffix, _FORMATS[suffix]
        self.kind, self.takes = self._format.kind, () if suffix == "por" else ("encoding",)
        super().__init__(contents, options)

    def table(self) -> Table:
        with self.contents.on_disk() as path:
            if self._suffix == "xpt":
                self._check_transport(path)
            cells, about, on_encoding = self._decoded(path)
            weights = self._weight_in_force(path, about)
        labels, on_catalogue = self._value_labels(about)
        columns = []
        notes: dict[str, list[DataNote]] = {}
        refusals: dict[str, InputError] = {}
        for name in list(cells):
            values, left_out = _without_gaps(name, cells.pop(name), about)
            notes[name] = _on_gaps(name, left_out)
            if name == weights:
                notes[name].append(ReadingDecision.STORED_WEIGHT.note(name))
            try:
                values = self._dated(values, about.original_variable_types[name], notes[name])
            except InputError as refusal:  # which matters only if the column is used
                refusals[name] = refusal
            columns.append(values)
        origin = replace(self.origin, weights=weights)
        plain = convert_frame(pl.DataFrame(columns), origin, self.conventions)

        def load(position: int) -> Cells:
            name, codes = plain.names[position], columns[position]
            if name in refusals:
                raise refusals[name]
            known = {} if codes.dtype.is_temporal() else labels.get(name, {})
            return LabelledCells(plain.cells(name), codes, known, notes[name])

        table = Table(plain.names, len(plain), load, origin, (*on_encoding, *on_catalogue))
        table.labels = {name: text for name, text in about.column_names_to_labels.items() if text}
        return table

    def _decoded(self, path: Path) -> tuple[dict[str, Any], Any, list[DataNote]]:
        """The cells by column, their description, and a note on any guess of the encoding."""
        how = {"user_missing": True} if self._format.shows_gaps else {}
        how["disable_datetime_conversion"] = True
        read = partial(self._read, self._format.read, path)
        # Latin-1 keeps every byte as it is, for the guess.
        must_guess = self.options.encoding is None and not self._names_its_encoding()
        encoding = "latin-1" if must_guess else self.options.encoding
        self._require_room(path, encoding)
        cells, about = read(encoding, **how)
        if not must_guess or not (text := _text_beyond_ascii(cells, about)):
            return cells, about, []
        del cells
        encoding = guess_encoding(text) or "cp1252"
        cells, about = read(encoding, **how)
        return cells, about, on_guess(encoding, text.decode(encoding, "replace"))

    def _names_its_encoding(self) -> bool:
        """Stata's files have been UTF-8 since format 118. SAS's transport files never say."""
        if self._suffix == "dta":
            release = re.search(rb"<release>(\d+)<", self.contents.head[:100])
            return release is not None and int(release[1]) >= 118
        return self._suffix != "xpt"

    def _read(self, read: Callable[..., Any], path: Path, encoding: str | None, **how: Any) -> Any:
        if encoding:
            how["encoding"] = _iconv_name(encoding)
        try:
            return read(str(path), output_format="dict", **how)
        except (pyreadstat.ReadstatError, ValueError) as error:
            cause = f"{str(error).rstrip('.')}."
            if isinstance(error, UnicodeError) or "encoding" in cause:
                cause = f"its text is in another encoding. Name it with {option('encoding')}."
            raise InputError(f"Cannot read {self.origin.title} as {self.kind}: {cause}") from None

    def _weight_in_force(self, path: Path, about: Any) -> str | None:
        numeric = [name for name, kind in about.readstat_variable_types.items() if kind != "string"]
        if self._suffix == "por":
            return weight_in_por(self.contents.head, numeric)
        return weight_in_sav(path, numeric) if self._suffix == "sav" else None

    def _dated(self, values: pl.Series, display: str | None, notes: list[DataNote]) -> pl.Series:
        """The column as dates, if it is displayed as such. A few impossible ones are refused."""
        calendar = calendar_of(display or "", self._format.calendars)
        if calendar is None or values.dtype == pl.String:
            return values
        far = are_too_far(values, calendar).arg_true()
        if far.is_empty():
            return as_dates(values, calendar)
        if 2 * len(far) <= values.count():
            cause = "which as a date is thousands of years away. Correct or empty the cell."
            raise self.origin.refusal(values.name, far[0], spell(values[far[0]]), cause)
        notes.append(ReadingDecision.IMPOSSIBLE_DATES.note(values.name, format=display))
        return values

    def _require_room(self, path: Path, encoding: str | None) -> None:
        about = self._read(self._format.read, path, encoding, metadataonly=True)[1]
        size = path.stat().st_size
        width = max(1, sum(about.variable_storage_width.values()))
        rows = about.number_rows or size // width  # not every file says
        what = f"Reading {self.origin.title}, which cannot be streamed as a Parquet file can,"
        require_memory(rows * about.number_columns * _CELL_BYTES + size, what)

    def _check_transport(self, path: Path) -> None:
        """The library would take a second data set for further rows, and miss a lost end."""
        if self.contents.head.startswith(b"**"):
            raise InputError(
                f"{self.origin.title} was written by PROC CPORT, which only SAS can read. "
                "Write it with the XPORT engine."
            )
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data.find(_MEMBER) != data.rfind(_MEMBER):
                raise InputError(
                    f"{self.origin.title} holds several SAS data sets. Save one of them alone."
                )
            if len(data) % _RECORD_BYTES:
                raise InputError(f"{self.origin.title} is cut short: it ends inside a record.")

    def _value_labels(self, about: Any) -> tuple[dict[str, Any], tuple[DataNote, ...]]:
        """Each column's, and a note if they come from the catalogue in which SAS keeps them."""
        if self._suffix != "sas7bdat":
            return about.variable_value_labels, ()
        path = self.contents.path
        beside = [path.parent / f"{stem}.sas7bcat" for stem in (path.stem, "formats")]
        catalogue = next(filter(Path.is_file, beside), None) if path.is_file() else None
        if catalogue is None:
            return {}, ()
        _, description = self._read(pyreadstat.read_sas7bcat, catalogue, self.options.encoding)
        formats = description.value_labels
        formats = {_bare(name): labels for name, labels in formats.items()}
        labels = {c: formats.get(_bare(name), {}) for c, name in about.variable_to_label.items()}
        return labels, (ReadingDecision.LABEL_CATALOGUE.note(file=catalogue.name),)


def _iconv_name(encoding: str) -> str:
    """One of Python's codecs by the name that iconv, which decodes for pyreadstat, has for it."""
    name = codecs.lookup(encoding).name
    return _ICONV_NAMES.get(name, name.replace("_", "-"))


def _text_beyond_ascii(cells: dict[str, Any], about: Any) -> bytes:
    """The distinct names, labels and cells that are not ASCII, of a file read as Latin-1."""
    texts = [*cells, *about.column_names_to_labels.values()]
    for labels in about.value_labels.values():
        texts += labels.values()
    for name, kind in about.readstat_variable_types.items():
        if kind == "string":
            texts += dict.fromkeys(cells[name])
    return "\n".join(text for text in texts if text and not text.isascii()).encode("latin-1")


def _bare(display: str) -> str:
    """A SAS format's name without its width."""
    return display.upper().rstrip("0123456789.")


def _without_gaps(name: str, cells: Any, about: Any) -> tuple[pl.Series, list[str]]:
    """A column with nulls for its gaps, and how each cell that was a declared one is written."""
    kind = _TYPES.get(about.readstat_variable_types[name], pl.Int64)
    cells, left_out = cells.tolist() if isinstance(cells, np.ndarray) else cells, []
    if name in about.missing_user_values:  # letters among the numbers
        left_out = [f".{cell}" for cell in cells if isinstance(cell, str)]
        cells = [None if isinstance(cell, str) else cell for cell in cells]
    if kind == pl.String:
        values = pl.Series(name, cells, pl.String, strict=False).replace("", None)
    else:
        values = pl.Series(name, cells, pl.Float64, strict=False).fill_nan(None).cast(kind)
    for span in about.missing_ranges.get(name, ()):
        low, high = span["lo"], span["hi"]
        if low != low:  # SPSS may store LOWEST as its system-missing value
            low = high if high != high else -math.inf
        is_gap = ((values >= low) & (values <= high)).fill_null(False)
        left_out += map(spell, values.filter(is_gap))
        values = values.set(is_gap, None)
    return values, left_out


def _on_gaps(name: str, left_out: list[str]) -> list[DataNote]:
    if not left_out:
        return []
    return [
        ReadingDecision.DECLARED_MISSING.note(
            name, codes=sorted(set(left_out)), n_rows=len(left_out)
        )
    ]


_LAYOUT_AT = 64  # a 2 or a 3, which shows the byte order
_WEIGHT_AT = 76
_VARIABLES_AT = 176
# In a portable file: the count of variables, their precision, and the weight's length and name.
_PORTABLE_WEIGHT = re.compile(rb"4[0-9A-T]+/(?:5[0-9A-T]+/)?6([0-9A-T]+)/")


def weight_in_sav(path: Path, numeric_names: Sequence[str]) -> str | None:
    """The weight among the names of a .sav file's numeric variables, in their order.

    The header counts variable records from 1, and text takes a record for each 8 bytes.
    """
    with path.open("rb") as file:
        header = file.read(_VARIABLES_AT)
        order = "<" if header[_LAYOUT_AT] else ">"
        (place,) = struct.unpack_from(f"{order}i", header, _WEIGHT_AT)
        numeric_count = 0
        width = None
        for _ in range(place):
            record, width, has_label, missing_count = struct.unpack(f"{order}4i16x", file.read(32))
            if record != 2:  # past the variables
                return None
            if has_label:
                (length,) = struct.unpack(f"{order}i", file.read(4))
                file.read(length + -length % 4)
            file.read(8 * abs(missing_count))
            numeric_count += width == 0
    return numeric_names[numeric_count - 1] if width == 0 else None


def weight_in_por(head: bytes, numeric_names: Sequence[str]) -> str | None:
    """The same for a portable file, from its first bytes."""
    text = re.sub(rb"[\r\n]", b"", head).partition(b"SPSSPORT")[2]
    if (record := _PORTABLE_WEIGHT.search(text)) is None:
        return None
    name = text[record.end() :][: int(record[1], 30)].decode("latin-1")
    return name if name in numeric_names else None
