"""Giving a column of a text file or a workbook the type that its cells spell, if nothing is lost.

This is for copying a column, and is stricter than reading a predictor. 00123, +441632960123,
a key of 19 digits and $5 all stay text, and so does a column with a single cell that does not fit.

`TypeEvidence.of` lists the *readings* that all of a chunk's cells allow. The evidence of chunks
adds up, so that a streamed file gets the one type that it would have if read whole.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Final, Literal, NamedTuple

import numpy as np
import polars as pl

from ogive._util.errors import InputError
from ogive.tables.dates import parse_dates
from ogive.tables.numerals import presume_ticks
from ogive.tables.spelling import MARKERS, TRUTHS
from ogive.tables.text_columns import WrittenCells

# No sign but a minus, no leading zero, and no more digits than a spreadsheet keeps.
_WHOLE: Final = "0|[1-9][0-9]{0,14}"
#: For each decimal mark, the one between thousands.
_THOUSANDS: Final = {".": ",", ",": "."}
_MICROSECONDS_A_DAY: Final = 86_400_000_000
#: So many days from 1970, a double no longer holds a time to the microsecond.
_DISTANT_DAYS: Final = 2**15


class Reading(NamedTuple):
    """A type, with its `way` of being written: a decimal mark, or the order "dmy" or "mdy"."""

    kind: Literal["boolean", "integer", "decimal", "date", "timestamp"]
    way: str = ""

    def apply(self, texts: pl.Series) -> pl.Series:
        """The values of cells that allow this reading. A marker such as NA becomes null."""
        texts = _values(texts)
        if self.kind == "boolean":
            return texts.str.to_lowercase() == "true"
        if self.kind == "integer":
            return texts.cast(pl.Int64)
        if self.kind == "decimal":
            digits = texts.str.replace_all(_THOUSANDS[self.way], "", literal=True)
            return digits.str.replace(self.way, ".", literal=True).cast(pl.Float64)
        distinct = texts.drop_nulls().unique()
        parsed = parse_dates(distinct)
        days = parsed.day_first if self.way == "dmy" else parsed.month_first
        step = np.where(np.abs(days) < _DISTANT_DAYS, 1, 1000)
        microseconds = np.rint(days * (_MICROSECONDS_A_DAY // step)).astype(np.int64) * step
        moments = texts.replace_strict(distinct, microseconds, default=None, return_dtype=pl.Int64)
        moments = moments.cast(pl.Int64).cast(pl.Datetime("us"))
        return moments.dt.date() if self.kind == "date" else moments


@dataclass(frozen=True)
class TypeEvidence:
    """What some cells show of their column's type. That of other cells is added with `+`."""

    #: The readings that every cell allows, the narrowest first. None if no cell has a value.
    readings: tuple[Reading, ...] | None = None
    #: The ways in which a fit would read the cells, where several are allowed and they differ.
    ways: frozenset[str] = frozenset()
    #: Whether any cell has different values under two ways.
    is_ambiguous: bool = False

    @classmethod
    def of(
        cls, cells: WrittenCells, is_date: bool = False, day_first: bool | None = None
    ) -> "TypeEvidence":
        """The evidence of one chunk.

        If a model reads the column as dates, it `is_date`. Two-digit years then count, and
        `day_first`, the order in training, settles what the table leaves open.
        """
        values = _values(cells.cells)
        texts = values.drop_nulls()
        if texts.is_empty():
            return cls()
        if texts.head(1).str.to_lowercase()[0] in TRUTHS:
            are_truths = texts.str.to_lowercase().is_in(list(TRUTHS)).all()
            return cls((Reading("boolean"),) if are_truths else ())
        stored = cells.are_numbers
        if stored is not None and not stored[values.is_not_null().to_numpy()].all():
            return _as_dates(cells, texts, is_date, day_first)  # a workbook's text is no number
        evidence = _as_numbers(cells, texts)
        return evidence if evidence.readings else _as_dates(cells, texts, is_date, day_first)

    def __add__(self, other: "TypeEvidence") -> "TypeEvidence":
        if self.readings is None or other.readings is None:
            return other if self.readings is None else self
        readings = tuple(reading for reading in self.readings if reading in other.readings)
        is_ambiguous = self.is_ambiguous or other.is_ambiguous
        return TypeEvidence(readings, self.ways | other.ways, is_ambiguous)

    def reading(self) -> Reading | None:
        """The narrowest reading. None means text, as where nothing settles 03/04/2024."""
        readings = self.readings or ()
        if self.is_ambiguous and len({reading.way for reading in readings}) > 1:
            readings = tuple(reading for reading in readings if {reading.way} == self.ways)
        return next(iter(readings), None)


def _values(texts: pl.Series) -> pl.Series:
    """The cells without padding, and with null for a marker of a missing value."""
    texts = texts.str.strip_chars()
    return texts.set(texts.str.to_lowercase().is_in(list(MARKERS)).fill_null(False), None)


def _all_match(texts: pl.Series, pattern: str) -> bool:
    return all(some.str.contains(f"^(?:{pattern})$").all() for some in (texts.head(10), texts))


def _decimal_pattern(mark: str) -> str:
    """A number with this decimal mark. An exponent needs a sign or a mark, as 12E3 may be a key."""
    grouped = f"[1-9][0-9]{{0,2}}(?:[{_THOUSANDS[mark]}][0-9]{{3}}){{1,4}}"
    fraction = f"[{mark}][0-9]+(?:[eE][+-]?[0-9]{{1,2}})?"
    return f"-?(?:(?:{_WHOLE}|{grouped})(?:{fraction}|[eE][+-][0-9]{{1,2}})?|{fraction})"


def _as_numbers(cells: WrittenCells, texts: pl.Series) -> TypeEvidence:
    """The evidence for numbers in the `texts`, which are the cells that have a value."""
    conventions = cells.conventions
    given = "." if cells.are_numbers is not None else conventions.decimal
    readings = [Reading("decimal", mark) for mark in given or ".,"]
    if _all_match(texts, f"-?(?:{_WHOLE})"):
        return TypeEvidence((Reading("integer"), *readings))
    readings = [reading for reading in readings if _all_match(texts, _decimal_pattern(reading.way))]
    if len(readings) > 1:
        has_marks = texts.str.contains("[.,]").any()
        return TypeEvidence(tuple(readings), cells.notation().marks, has_marks)
    if readings == [Reading("decimal", ",")] and not given:
        # 1,3 may be two ticked options, and 612.345.678 a telephone number.
        are_ticks = presume_ticks(cells.commas, conventions) is not False
        if are_ticks or not (conventions.separator == ";" or texts.str.contains(",").any()):
            return TypeEvidence(())
    return TypeEvidence(tuple(readings))


def _as_dates(
    cells: WrittenCells, texts: pl.Series, is_date: bool, day_first: bool | None
) -> TypeEvidence:
    """The evidence for dates in the `texts`, which are the cells that have a value."""
    if not any(map(str.isdigit, texts[0])):  # which spares words the slow parsing
        return TypeEvidence(())
    first = parse_dates(texts.head(1))
    if np.isnan([first.day_first, first.month_first]).all():
        return TypeEvidence(())
    parsed = parse_dates(texts.unique())
    # A month has no day, and a year of two digits no century.
    if parsed.are_months.any() or (parsed.short_years and not is_date):
        return TypeEvidence(())

    def readings() -> Iterator[Reading]:
        for way, days in (("dmy", parsed.day_first), ("mdy", parsed.month_first)):
            if cells.conventions.dates in (None, way) and not np.isnan(days).any():
                if not (days % 1).any():
                    yield Reading("date", way)
                yield Reading("timestamp", way)

    evidence = TypeEvidence(tuple(readings()))
    if np.array_equal(parsed.day_first, parsed.month_first):
        return evidence
    with suppress(InputError):  # nothing shows the order here, though another chunk may
        way = "dmy" if cells.dates(day_first).day_first else "mdy"
        evidence = replace(evidence, ways=frozenset({way}))
    return replace(evidence, is_ambiguous=True)
