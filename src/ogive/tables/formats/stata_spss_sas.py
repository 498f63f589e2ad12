"""Reading the data files of Stata, SPSS and SAS, through pyreadstat.

These files hold more than values, and the reader applies the rest: value labels, codes that are
declared missing, display formats that mark a number as a date, and the weight that SPSS was using.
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
from typing import Any, Final, NamedTuple

import numpy as np
import polars as pl
import pyreadstat

from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError, option
from ogive._util.limits import require_memory
from ogive.tables.formats.encodings import guess_encoding, notes_on_guess
from ogive.tables.formats.file import Contents, File
from ogive.tables.formats.options import ParserSettings
from ogive.tables.formatting import spell
from ogive.tables.frames import convert_frame
from ogive.tables.labelled_columns import LabelledCells
from ogive.tables.notes import ReadingDecision
from ogive.tables.table import Cells, Table

# ---- Dates, which only a display format tells from numbers ----


# Stata and SAS count from 1960, and SPSS from the start of the Gregorian calendar.
_1960: Final = datetime(1960, 1, 1)
_GREGORIAN: Final = datetime(1582, 10, 14)
# Lengths of time are in microseconds.
_SECOND: Final = 10**6
_DAY: Final = 86_400 * _SECOND
# A number that is further than this from its epoch cannot be a date.
_FARTHEST: Final = 12_000 * 365 * _DAY


class Calendar(NamedTuple):
    """A way to count time: in steps since an `epoch`."""

    #: A pattern for the display formats whose numbers count in this way.
    formats: str
    epoch: datetime
    #: The length of a step in microseconds, or 0 if `per_year` gives it.
    size: int = 0
    #: Otherwise, the steps in a year: 52 weeks, 12 months, 4 quarters or 2 halves.
    per_year: int = 0


STATA: Final = (
    Calendar(r"%-?t?d.*", _1960, _DAY),
    Calendar(r"%-?tc.*", _1960, _SECOND // 1000),
    Calendar(r"%-?tw.*", _1960, per_year=52),
    Calendar(r"%-?tm.*", _1960, per_year=12),
    Calendar(r"%-?tq.*", _1960, per_year=4),
    Calendar(r"%-?th.*", _1960, per_year=2),
)
SPSS: Final = (Calendar(r"[AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR", _GREGORIAN, _SECOND),)
SAS: Final = (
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
    """The calendar of a display format such as DATE9., or None if it is not one for dates."""
    for calendar in calendars:
        if re.fullmatch(rf"(?:{calendar.formats})[\d.]*", display, re.I):
            return calendar
    return None


def are_impossible_dates(counts: pl.Series, calendar: Calendar) -> pl.Series:
    """Which counts lie so many thousands of years from the epoch that they cannot be dates."""
    size = calendar.size or 365 * _DAY // calendar.per_year
    return (counts.cast(pl.Float64).abs() > _FARTHEST / size).fill_null(False)


def as_dates(counts: pl.Series, calendar: Calendar) -> pl.Series:
    """Convert counts of a calendar's steps to timestamps. No count may be an impossible date."""
    size = calendar.size
    steps = counts.cast(pl.Float64)
    whole_steps = steps.floor().cast(pl.Int64)
    if calendar.size:
        elapsed = whole_steps * size + ((steps - whole_steps) * size).round().cast(pl.Int64)
        stamps = pl.lit(calendar.epoch) + elapsed.cast(pl.Duration("us"))
    else:
        year = calendar.epoch.year + whole_steps // calendar.per_year
        step_in_year = whole_steps % calendar.per_year
        if calendar.per_year == 52:  # Stata's weeks begin anew on 1 January
            stamps = pl.datetime(year, 1, 1) + pl.duration(weeks=pl.lit(step_in_year))
        else:
            stamps = pl.datetime(year, 1 + step_in_year * (12 // calendar.per_year), 1)
    return pl.select(stamps.alias(counts.name)).to_series()


# ---- Reading a file ----

_CELL_BYTES: Final = 48  # the library hands over each cell as a Python object
# pyreadstat's names of types. All others are integers.
_TYPES: Final = {"string": pl.String, "float": pl.Float32, "double": pl.Float64}
_ICONV_NAMES: Final = {
    "utf-8-sig": "utf-8",
    "mac-roman": "macintosh",
    "mac-cyrillic": "maccyrillic",
    "mac-latin2": "mac-centraleurope",
    "shift_jis": "sjis",
    "iso2022_jp": "iso-2022-jp",
    "iso2022_kr": "iso-2022-kr",
}
# A SAS transport file consists of records of one length. This one starts each data set.
_MEMBER: Final = b"HEADER RECORD*******MEMB"
_RECORD_BYTES: Final = 80


class _Format(NamedTuple):
    """One file format: its name in messages, its pyreadstat reader, and its ways to count time."""

    kind: str
    read: Callable[..., Any]
    calendars: tuple[Calendar, ...]
    #: Whether pyreadstat can hand over the codes that are declared missing, or only blanks them.
    keeps_missing_codes: bool = True


_FORMATS: Final = {
    "dta": _Format("a Stata file", pyreadstat.read_dta, STATA),
    "sav": _Format("an SPSS file", pyreadstat.read_sav, SPSS),
    "por": _Format("an SPSS portable file", pyreadstat.read_por, SPSS, keeps_missing_codes=False),
    "xpt": _Format("a SAS transport file", pyreadstat.read_xport, SAS, keeps_missing_codes=False),
    "sas7bdat": _Format("a SAS file", pyreadstat.read_sas7bdat, SAS),
}


class StatisticalPackageFile(File):
    """A Stata, SPSS or SAS file. `suffix` is the usual one for its format, such as "dta".

    It is read whole, since whether a labelled column is categorical depends on all its values.
    """

    def __init__(self, contents: Contents, options: ParserSettings, suffix: str) -> None:
        self._suffix = suffix
        self._format = _FORMATS[suffix]
        self.kind = self._format.kind
        # The reading options that apply to the format.
        self.takes = () if suffix == "por" else ("encoding",)
        super().__init__(contents, options)

    def table(self) -> Table:
        with self.contents.on_disk() as path:
            if self._suffix == "xpt":
                self._check_transport(path)
            cells, metadata, encoding_notes = self._decoded(path)
            weights = self._weight_in_force(path, metadata)
        labels, catalogue_notes = self._value_labels(metadata)
        columns = []
        notes: dict[str, list[DataNote]] = {}
        refusals: dict[str, InputError] = {}
        for name in list(cells):
            values, declared_missing = _with_nulls(name, cells.pop(name), metadata)
            notes[name] = _notes_on_declared_missing(name, declared_missing)
            if name == weights:
                notes[name].append(ReadingDecision.STORED_WEIGHT.note(name))
            try:
                values = self._as_dates_if_displayed(
                    values, metadata.original_variable_types[name], notes[name]
                )
            except InputError as refusal:  # which matters only if the column is used
                refusals[name] = refusal
            columns.append(values)
        origin = replace(self.origin, weights=weights)
        unlabelled = convert_frame(pl.DataFrame(columns), origin, self.conventions)

        def load(position: int) -> Cells:
            name = unlabelled.names[position]
            codes = columns[position]
            if name in refusals:
                raise refusals[name]
            value_labels = {} if codes.dtype.is_temporal() else labels.get(name, {})
            return LabelledCells(unlabelled.cells(name), codes, value_labels, notes[name])

        table = Table(
            unlabelled.names, len(unlabelled), load, origin, (*encoding_notes, *catalogue_notes)
        )
        table.labels = {
            name: text for name, text in metadata.column_names_to_labels.items() if text
        }
        return table

    def _decoded(self, path: Path) -> tuple[dict[str, Any], Any, list[DataNote]]:
        """The cells by column, pyreadstat's metadata, and a note if the encoding was guessed."""
        settings = {"user_missing": True} if self._format.keeps_missing_codes else {}
        settings["disable_datetime_conversion"] = True
        read = partial(self._read, self._format.read, path)
        # Latin-1 keeps every byte as it is, for the guess.
        must_guess = self.options.encoding is None and not self._names_its_encoding()
        encoding = "latin-1" if must_guess else self.options.encoding
        self._require_memory_to_read(path, encoding)
        cells, metadata = read(encoding, **settings)
        if not must_guess or not (text := _text_beyond_ascii(cells, metadata)):
            return cells, metadata, []
        del cells
        encoding = guess_encoding(text) or "cp1252"
        cells, metadata = read(encoding, **settings)
        return cells, metadata, notes_on_guess(encoding, text.decode(encoding, "replace"))

    def _names_its_encoding(self) -> bool:
        """Whether the encoding is known: not before Stata's format 118, nor in SAS transport."""
        if self._suffix == "dta":
            release = re.search(rb"<release>(\d+)<", self.contents.head[:100])
            return release is not None and int(release[1]) >= 118
        return self._suffix != "xpt"

    def _read(
        self, read: Callable[..., Any], path: Path, encoding: str | None, **settings: Any
    ) -> Any:
        """Call one of pyreadstat's readers, and turn its errors into InputError."""
        if encoding:
            settings["encoding"] = _iconv_name(encoding)
        try:
            return read(str(path), output_format="dict", **settings)
        except (pyreadstat.ReadstatError, ValueError) as error:
            cause = f"{str(error).rstrip('.')}."
            if isinstance(error, UnicodeError) or "encoding" in cause:
                cause = f"its text is in another encoding. Name it with {option('encoding')}."
            raise InputError(f"Cannot read {self.origin.title} as {self.kind}: {cause}") from None

    def _weight_in_force(self, path: Path, metadata: Any) -> str | None:
        """The variable that an SPSS file was weighted by when it was saved, if any."""
        numeric = [
            name for name, kind in metadata.readstat_variable_types.items() if kind != "string"
        ]
        if self._suffix == "por":
            return weight_in_por(self.contents.head, numeric)
        return weight_in_sav(path, numeric) if self._suffix == "sav" else None

    def _as_dates_if_displayed(
        self, values: pl.Series, display: str | None, notes: list[DataNote]
    ) -> pl.Series:
        """The column as dates if its `display` format is one for dates, and else unchanged.

        If most values cannot be dates, it stays numbers and a note is added to `notes`. If only a
        few cannot, InputError is raised.
        """
        calendar = calendar_of(display or "", self._format.calendars)
        if calendar is None or values.dtype == pl.String:
            return values
        far = are_impossible_dates(values, calendar).arg_true()
        if far.is_empty():
            return as_dates(values, calendar)
        if 2 * len(far) <= values.count():
            cause = "which as a date is thousands of years away. Correct or empty the cell."
            raise self.origin.refusal(values.name, far[0], spell(values[far[0]]), cause)
        notes.append(ReadingDecision.IMPOSSIBLE_DATES.note(values.name, format=display))
        return values

    def _require_memory_to_read(self, path: Path, encoding: str | None) -> None:
        """Refuse a file whose cells would not fit in memory, judging by its metadata."""
        metadata = self._read(self._format.read, path, encoding, metadataonly=True)[1]
        size = path.stat().st_size
        width = max(1, sum(metadata.variable_storage_width.values()))
        rows = metadata.number_rows or size // width  # not every file says
        what = f"Reading {self.origin.title}, which cannot be streamed as a Parquet file can,"
        require_memory(rows * metadata.number_columns * _CELL_BYTES + size, what)

    def _check_transport(self, path: Path) -> None:
        """Refuse the SAS transport files that pyreadstat would misread.

        It would take a second data set for further rows, and not see that the end is lost.
        """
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

    def _value_labels(self, metadata: Any) -> tuple[dict[str, Any], tuple[DataNote, ...]]:
        """The value labels by column, with a note if they come from a SAS catalogue file."""
        if self._suffix != "sas7bdat":
            return metadata.variable_value_labels, ()
        path = self.contents.path
        beside = [path.parent / f"{stem}.sas7bcat" for stem in (path.stem, "formats")]
        catalogue = next(filter(Path.is_file, beside), None) if path.is_file() else None
        if catalogue is None:
            return {}, ()
        _, description = self._read(pyreadstat.read_sas7bcat, catalogue, self.options.encoding)
        formats = description.value_labels
        formats = {_format_name(name): labels for name, labels in formats.items()}
        labels = {
            column: formats.get(_format_name(name), {})
            for column, name in metadata.variable_to_label.items()
        }
        return labels, (ReadingDecision.LABEL_CATALOGUE.note(file=catalogue.name),)


def _iconv_name(encoding: str) -> str:
    """One of Python's codecs by the name that iconv, which decodes for pyreadstat, has for it."""
    name = codecs.lookup(encoding).name
    return _ICONV_NAMES.get(name, name.replace("_", "-"))


def _text_beyond_ascii(cells: dict[str, Any], metadata: Any) -> bytes:
    """The distinct names, labels and cells that are not ASCII, of a file read as Latin-1."""
    texts = [*cells, *metadata.column_names_to_labels.values()]
    for labels in metadata.value_labels.values():
        texts += labels.values()
    for name, kind in metadata.readstat_variable_types.items():
        if kind == "string":
            texts += dict.fromkeys(cells[name])
    return "\n".join(text for text in texts if text and not text.isascii()).encode("latin-1")


def _format_name(display: str) -> str:
    """A SAS format's name without its width."""
    return display.upper().rstrip("0123456789.")


def _with_nulls(name: str, cells: Any, metadata: Any) -> tuple[pl.Series, list[str]]:
    """A column with null for each missing value, and the code of each that was declared one."""
    dtype = _TYPES.get(metadata.readstat_variable_types[name], pl.Int64)
    cells = cells.tolist() if isinstance(cells, np.ndarray) else cells
    declared_missing = []
    if name in metadata.missing_user_values:  # Stata's .a to .z, or SAS's, which come as letters
        declared_missing = [f".{cell}" for cell in cells if isinstance(cell, str)]
        cells = [None if isinstance(cell, str) else cell for cell in cells]
    if dtype == pl.String:
        values = pl.Series(name, cells, pl.String, strict=False).replace("", None)
    else:
        values = pl.Series(name, cells, pl.Float64, strict=False).fill_nan(None).cast(dtype)
    for span in metadata.missing_ranges.get(name, ()):
        low = span["lo"]
        high = span["hi"]
        # A range from LOWEST may start at SPSS's system-missing value, NaN (so low != low).
        if low != low:
            low = high if high != high else -math.inf
        is_missing = ((values >= low) & (values <= high)).fill_null(False)
        declared_missing += map(spell, values.filter(is_missing))
        values = values.set(is_missing, None)
    return values, declared_missing


def _notes_on_declared_missing(name: str, codes: list[str]) -> list[DataNote]:
    if not codes:
        return []
    return [
        ReadingDecision.DECLARED_MISSING.note(name, codes=sorted(set(codes)), n_rows=len(codes))
    ]


# ---- The variable of SPSS's WEIGHT BY, which pyreadstat does not report ----

# Offsets in the header of a .sav file. The layout code, 2 or 3, shows the byte order.
_LAYOUT_AT: Final = 64
_WEIGHT_AT: Final = 76
_VARIABLES_AT: Final = 176
# In a portable file: the count of variables, their precision, and the weight's length and name.
# Each follows a tag (4, 5 and 6). Numbers are in base 30, and end with a slash.
_PORTABLE_WEIGHT: Final = re.compile(rb"4[0-9A-T]+/(?:5[0-9A-T]+/)?6([0-9A-T]+)/")


def weight_in_sav(path: Path, numeric_names: Sequence[str]) -> str | None:
    """The name of a .sav file's weight variable, or None if it is not weighted.

    The header gives the weight as the number of a variable record, from 1. Text takes a record for
    each 8 bytes, so the records are walked to find its place among `numeric_names`.
    """
    with path.open("rb") as file:
        header = file.read(_VARIABLES_AT)
        order = "<" if header[_LAYOUT_AT] else ">"
        (weight_record,) = struct.unpack_from(f"{order}i", header, _WEIGHT_AT)
        numeric_count = 0
        width = None
        for _ in range(weight_record):
            record, width, has_label, missing_count = struct.unpack(f"{order}4i16x", file.read(32))
            if record != 2:  # past the variables
                return None
            if has_label:
                (length,) = struct.unpack(f"{order}i", file.read(4))
                file.read(length + -length % 4)
            file.read(8 * abs(missing_count))
            numeric_count += width == 0  # a numeric variable has no text width
    return numeric_names[numeric_count - 1] if width == 0 else None


def weight_in_por(head: bytes, numeric_names: Sequence[str]) -> str | None:
    """The name of an SPSS portable file's weight variable, from its first bytes, or None."""
    text = re.sub(rb"[\r\n]", b"", head).partition(b"SPSSPORT")[2]
    if (record := _PORTABLE_WEIGHT.search(text)) is None:
        return None
    name = text[record.end() :][: int(record[1], 30)].decode("latin-1")
    return name if name in numeric_names else None


# The readers that `detection.FORMATS` names.
DTA: Final = partial(StatisticalPackageFile, suffix="dta")
SAV: Final = partial(StatisticalPackageFile, suffix="sav")
POR: Final = partial(StatisticalPackageFile, suffix="por")
XPT: Final = partial(StatisticalPackageFile, suffix="xpt")
SAS7BDAT: Final = partial(StatisticalPackageFile, suffix="sas7bdat")
