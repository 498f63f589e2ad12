"""Parsing dates, timestamps, months, quarters and durations from text.

Each way of writing one is a regular expression with named groups, which polars applies to a
column's distinct cells. Dates become days since 1970-01-01 UTC, and a month or a quarter stands for
its first day. Durations and times of day become seconds. A date such as 03/04/2024 is parsed in
both orders, and `ambiguity.DateReading` chooses between them.
"""

from dataclasses import dataclass, field
from typing import Final

import numpy as np
import polars as pl

from ogive._util.arrays import Floats, Mask
from ogive.tables.word_cells import MONTH_NUMBERS, WEEKDAYS

# ---- Months and quarters ----

# Every spelling of a month or a quarter, with the number of its first month.
_PERIODS: Final = (
    MONTH_NUMBERS
    | {form: number for number in range(1, 13) for form in (f"{number}", f"{number:02}")}
    | {f"q{quarter}": 3 * quarter - 2 for quarter in range(1, 5)}
)
_FULL_YEAR: Final = "(?:1[89]|20)[0-9]{2}"
_ANY_MONTH_NAME: Final = "|".join(MONTH_NUMBERS)
# The most years that a range such as 2001-05 is taken to span.
_LONGEST_SPAN: Final = 25

_NAME_AND_TWO_DIGITS: Final = rf"(?<month>{_ANY_MONTH_NAME})(?:[-/]| ?['’])?(?<year>[0-9]{{2}})"
_YEAR_AND_DIGITS: Final = rf"(?<year>{_FULL_YEAR})[-/](?<month>[0-9]{{1,2}})"
_MONTH_FORMS: Final = (
    _NAME_AND_TWO_DIGITS,
    _YEAR_AND_DIGITS,
    rf"(?<month>{_ANY_MONTH_NAME}|q[1-4])\.?[-/, ]*(?<year>{_FULL_YEAR})",
    rf"(?<year>{_FULL_YEAR})[-/: ]?(?<month>{_ANY_MONTH_NAME}|q[1-4])",
    rf"(?<year>{_FULL_YEAR})(?:[- ]?m|年 ?)(?<month>[0-9]{{1,2}})月?",
    rf"(?<month>[0-9]{{1,2}})[-/](?<year>{_FULL_YEAR})",
)


def _first_months(periods: pl.Series) -> Floats:
    """The number of each month, or of a quarter's first; 0 where there is none."""
    return periods.replace_strict(_PERIODS, default=0, return_dtype=pl.Float64).to_numpy()


def _only_resemble_months(form: str, parts: pl.DataFrame) -> bool:
    """Whether the cells that match `form` are better read as something other than months.

    `parts` has their "year" and "month" as text.
    """
    if form not in (_NAME_AND_TWO_DIGITS, _YEAR_AND_DIGITS):
        return False
    parts = parts.unique()
    years = parts["year"].cast(pl.Int64).to_numpy()
    if form == _NAME_AND_TWO_DIGITS:  # Dec-01 to Dec-31 are days
        return bool(1 <= years.min() <= 3 and 28 <= years.max() <= 31)
    # In seasons and ranges, such as 2011-12 and 2001-05, each start has an end of its own.
    ends = parts["month"].cast(pl.Int64).to_numpy()
    lengths = (ends - years) % 100
    are_paired = len(np.unique(years)) == len(np.unique(ends)) == len(parts)
    return are_paired and bool(((lengths > 0) & (lengths <= _LONGEST_SPAN)).all())


# ---- Dates and timestamps ----

#: A two-digit year falls in the hundred years that start here.
CENTURY_START: Final = 1940

_WEEKDAY: Final = rf"(?:(?:{WEEKDAYS})[a-z]*\.?,? )?"
_YEAR: Final = "(?<year>[0-9]{4}|[0-9]{2})"
_DAY: Final = "(?<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_NAME: Final = r"(?<month>[a-z]{3,9})\.?"
# An optional time of day after a date, with am or pm and a time zone.
_CLOCK: Final = (
    r"(?:(?:t|,? |:| at )(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})"
    r"(?::(?<second>[0-9]{2}(?:\.[0-9]+)?))? ?(?<half>[ap])?(?:\.?m\.?)? ?(?:z|utc|gmt)?"
    r"(?:(?<sign>[+-])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?)?"
)
_YEAR_FIRST: Final = (
    r"(?<year>[0-9]{4})[-/.年] ?(?<month>[0-9]{1,2})[-/.月] ?(?<day>[0-9]{1,2})[日.]?"
)
# Such as 20240131, which is a date only if dates are expected.
_COMPACT: Final = "(?<year>[12][0-9]{3})(?<month>[0-9]{2})(?<day>[0-9]{2})"
# In these the day and the month may be the other way round. With dots, a two-digit year needs
# two digits in every part, or version numbers would pass for dates.
_EITHER_ORDER: Final = (
    rf"(?<day>[0-9]{{1,2}})[-/](?<month>[0-9]{{1,2}})[-/]{_YEAR}",
    r"(?<day>[0-9]{1,2})\. ?(?<month>[0-9]{1,2})\. ?(?<year>[0-9]{4})\.?",
    r"(?<day>[0-9]{2})\.(?<month>[0-9]{2})\.(?<year>[0-9]{2})",
)
_NAMED_MONTH: Final = (
    rf"{_DAY}\.?[-/ ]?{_NAME}[-/, ]*{_YEAR}",
    rf"{_NAME}[-/ ]{_DAY}[-/, ]+{_YEAR}",
    rf"(?<year>[0-9]{{4}})[-/ ]{_NAME}[-/ ]{_DAY}",
)


@dataclass
class ParsedDates:
    """Cells as days since 1970, under both orders of day and month.

    The arrays have the shape (n_cells,). NaN marks a cell that is no date in that order.
    """

    day_first: Floats
    month_first: Floats
    #: Which cells name only a month or a quarter.
    are_months: Mask
    #: The years that were written with two digits, in full.
    short_years: set[int] = field(default_factory=set)


def parse_dates(cells: pl.Series, *, expected: bool = False) -> ParsedDates:
    """Parse each cell as a date, a timestamp, a month or a quarter.

    If the column is `expected` to hold dates, forms that could be something else count too, such as
    20240131 and 2011-12.
    """
    unread = np.full(len(cells), np.nan)
    parsed = ParsedDates(unread, unread.copy(), np.zeros(len(cells), bool))
    cells = cells.str.to_lowercase()
    forms = [_YEAR_FIRST, *_EITHER_ORDER, *_NAMED_MONTH]
    if expected:
        forms.append(_COMPACT)
    for form in forms:
        pattern = f"^{_WEEKDAY}{form}{_CLOCK}$"
        rows = cells.str.contains(pattern).arg_true().to_numpy()
        if not len(rows):
            continue
        parts = cells[rows].str.extract_groups(pattern).struct.unnest()
        if form in _NAMED_MONTH:
            parts = parts.with_columns(pl.col("month").replace_strict(MONTH_NUMBERS, default=0))
        year = _years(parts, parsed)
        month = _field(parts, "month")
        day = _field(parts, "day")
        time = _time_of_day(parts)
        swapped = (day, month) if form in _EITHER_ORDER else (month, day)
        parsed.day_first[rows] = _days(year, month, day) + time
        parsed.month_first[rows] = _days(year, *swapped) + time
        if len(rows) == len(cells):
            return parsed
    _add_months(cells, parsed, expected)
    return parsed


def _add_months(cells: pl.Series, parsed: ParsedDates, expected: bool) -> None:
    """Fill in `parsed` for the cells that name only a month or a quarter."""
    if not cells.str.contains("[0-9]{2}").any():
        return
    for form in _MONTH_FORMS:
        rows = cells.str.contains(f"^{form}$").arg_true().to_numpy()
        if not len(rows):
            continue
        parts = cells[rows].str.extract_groups(f"^{form}$").struct.unnest()
        if expected or not _only_resemble_months(form, parts):
            days = _days(_years(parts, parsed), _first_months(parts["month"]), np.ones(len(rows)))
            parsed.day_first[rows] = parsed.month_first[rows] = days
            parsed.are_months[rows] = True


def _years(parts: pl.DataFrame, parsed: ParsedDates) -> Floats:
    """The years in full. `parsed` notes those that had two digits."""
    year = _field(parts, "year")
    is_short = (parts["year"].str.len_bytes() == 2).to_numpy()
    year = np.where(is_short, CENTURY_START + (year - CENTURY_START) % 100, year)
    parsed.short_years.update(np.unique(year[is_short]).astype(int).tolist())
    return year


def _field(parts: pl.DataFrame, name: str) -> Floats:
    """One named group of a pattern as numbers, with 0 where it did not take part."""
    return parts[name].cast(pl.Float64).fill_null(0).to_numpy()


def _days(year: Floats, month: Floats, day: Floats) -> Floats:
    """Days since 1970-01-01, or NaN where the calendar has no such date."""
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    start = months.astype("datetime64[D]").astype(np.int64)
    end = (months + 1).astype("datetime64[D]").astype(np.int64)
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return np.where(exists, start + day - 1, np.nan)


def _time_of_day(parts: pl.DataFrame) -> Floats:
    """The fraction of a day that has passed in UTC, which an offset can move outside 0 to 1."""
    hour, minute, second = (_field(parts, name) for name in ("hour", "minute", "second"))
    exists = (hour <= 24) & (minute < 60) & (second < 61)
    afternoon = parts["half"].eq_missing("p").to_numpy()
    hour = np.where(parts["half"].is_null().to_numpy(), hour, hour % 12 + 12 * afternoon)
    offset = _field(parts, "zone_hour") * 60 + _field(parts, "zone_minute")
    offset = np.where(parts["sign"].eq_missing("-").to_numpy(), -offset, offset)
    return np.where(exists, ((hour * 60 + minute - offset) * 60 + second) / 86_400, np.nan)


# ---- Durations and times of day ----

#: The unit that durations and times of day are read in.
DURATION_UNIT: Final = "seconds"
# pandas writes "1 days 02:00:00", and Python "1 day, 2:00:00".
_DURATION: Final = (
    r"^(?:(?<days>-?[0-9]{1,5}) days?,? \+?)?(?<sign>-)?(?<hours>[0-9]{1,6}):(?<minutes>[0-5][0-9])"
    r"(?::(?<seconds>[0-5][0-9](?:\.[0-9]+)?))?(?: ?(?<half>(?i:[ap]m)))?$"
)


def parse_durations(cells: pl.Series) -> Floats:
    """The seconds in each cell such as 26:00:00 or 08:30, and NaN for any other cell.

    Two parts are hours and minutes, as in a spreadsheet. But beside 1:02:10, 59:30 could as well be
    minutes and seconds, so it is left unread.
    """
    parts = cells.str.extract_groups(_DURATION).struct.unnest()
    days, hours, minutes, seconds = (
        parts[name].cast(pl.Float64) for name in ("days", "hours", "minutes", "seconds")
    )
    half = parts["half"].str.to_lowercase()
    hours = hours.zip_with(half.is_null(), hours % 12 + 12 * (half == "pm").cast(pl.Float64))
    if seconds.is_null().all():
        seconds = seconds.fill_null(0)
    clock = 3600 * hours + 60 * minutes + seconds
    signed = clock.zip_with(parts["sign"].is_null(), -clock)
    return (86_400 * days.fill_null(0) + signed).to_numpy()


def spell_duration(milliseconds: int) -> str:
    """A duration as text, such as 26:00:01.500. The hours may run past a day."""
    seconds, fraction = divmod(abs(milliseconds), 1000)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    clock = f"{'-' if milliseconds < 0 else ''}{hours:02}:{minutes:02}:{seconds:02}"
    return f"{clock}.{fraction:03}" if fraction else clock
