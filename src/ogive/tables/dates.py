"""Months and quarters as people write them, each of which stands for its first day.

Dates and timestamps as people write them.

Durations and times of day, such as 26:00:00 and 08:30, which are read as seconds.
"""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ogive._util.arrays import Floats, Mask

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, 9)
}
_PERIODS = (
    MONTH_NUMBERS
    | {form: number for number in range(1, 13) for form in (f"{number}", f"{number:02}")}
    | {f"q{quarter}": 3 * quarter - 2 for quarter in range(1, 5)}
)
_FULL_YEAR = "(?:1[89]|20)[0-9]{2}"
_ANY_MONTH_NAME = "|".join(MONTH_NUMBERS)
_LONGEST_SPAN = 25  # years

_NAME_AND_TWO_DIGITS = rf"(?<month>{_ANY_MONTH_NAME})(?:[-/]| ?['’])?(?<year>[0-9]{{2}})"
_YEAR_AND_DIGITS = rf"(?<year>{_FULL_YEAR})[-/](?<month>[0-9]{{1,2}})"
MONTH_FORMS = (
    _NAME_AND_TWO_DIGITS,
    _YEAR_AND_DIGITS,
    rf"(?<month>{_ANY_MONTH_NAME}|q[1-4])\.?[-/, ]*(?<year>{_FULL_YEAR})",
    rf"(?<year>{_FULL_YEAR})[-/: ]?(?<month>{_ANY_MONTH_NAME}|q[1-4])",
    rf"(?<year>{_FULL_YEAR})(?:[- ]?m|年 ?)(?<month>[0-9]{{1,2}})月?",
    rf"(?<month>[0-9]{{1,2}})[-/](?<year>{_FULL_YEAR})",
)


def first_months(periods: pl.Series) -> Floats:
    """The number of each month, or of a quarter's first; 0 where there is none."""
    return periods.replace_strict(_PERIODS, default=0, return_dtype=pl.Float64).to_numpy()


def are_lookalikes(form: str, parts: pl.DataFrame) -> bool:
    """Whether a column's cells of one form are better read as something other than months."""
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


#: A two-digit year falls in the hundred years that start here.
CENTURY_START = 1940

WEEKDAYS = "mon|tue|wed|thu|fri|sat|sun"
_WEEKDAY = rf"(?:(?:{WEEKDAYS})[a-z]*\.?,? )?"
_YEAR = "(?<year>[0-9]{4}|[0-9]{2})"
_DAY = "(?<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_NAME = r"(?<month>[a-z]{3,9})\.?"
_CLOCK = (
    r"(?:(?:t|,? |:| at )(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})"
    r"(?::(?<second>[0-9]{2}(?:\.[0-9]+)?))? ?(?<half>[ap])?(?:\.?m\.?)? ?(?:z|utc|gmt)?"
    r"(?:(?<sign>[+-])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?)?"
)
_YEAR_FIRST = r"(?<year>[0-9]{4})[-/.年] ?(?<month>[0-9]{1,2})[-/.月] ?(?<day>[0-9]{1,2})[日.]?"
_COMPACT = "(?<year>[12][0-9]{3})(?<month>[0-9]{2})(?<day>[0-9]{2})"
# In these the day and the month may be the other way round. With dots, a two-digit year needs
# two digits in every part, or version numbers would pass for dates.
_EITHER_ORDER = (
    rf"(?<day>[0-9]{{1,2}})[-/](?<month>[0-9]{{1,2}})[-/]{_YEAR}",
    r"(?<day>[0-9]{1,2})\. ?(?<month>[0-9]{1,2})\. ?(?<year>[0-9]{4})\.?",
    r"(?<day>[0-9]{2})\.(?<month>[0-9]{2})\.(?<year>[0-9]{2})",
)
_NAMED_MONTH = (
    rf"{_DAY}\.?[-/ ]?{_NAME}[-/, ]*{_YEAR}",
    rf"{_NAME}[-/ ]{_DAY}[-/, ]+{_YEAR}",
    rf"(?<year>[0-9]{{4}})[-/ ]{_NAME}[-/ ]{_DAY}",
)


@dataclass
class ParsedDates:
    """Days since 1970 under both orders of day and month; NaN where a cell is no such date."""

    day_first: Floats
    month_first: Floats
    #: Which cells name only a month or a quarter.
    are_months: Mask
    #: The years that were written with two digits, in full.
    short_years: set[int] = field(default_factory=set)


def parse_dates(cells: pl.Series, *, expected: bool = False) -> ParsedDates:
    """Read each cell as a date. If dates are `expected`, 20240131 and any 2011-12 are too."""
    unread = np.full(len(cells), np.nan)
    parsed = ParsedDates(unread, unread.copy(), np.zeros(len(cells), bool))
    cells = cells.str.to_lowercase()
    for form in (_YEAR_FIRST, *_EITHER_ORDER, *_NAMED_MONTH, *([_COMPACT] if expected else [])):
        pattern = f"^{_WEEKDAY}{form}{_CLOCK}$"
        rows = cells.str.contains(pattern).arg_true().to_numpy()
        if not len(rows):
            continue
        parts = cells[rows].str.extract_groups(pattern).struct.unnest()
        if form in _NAMED_MONTH:
            parts = parts.with_columns(pl.col("month").replace_strict(MONTH_NUMBERS, default=0))
        year, month, day = _years(parts, parsed), _field(parts, "month"), _field(parts, "day")
        time = _time_of_day(parts)
        swapped = (day, month) if form in _EITHER_ORDER else (month, day)
        parsed.day_first[rows] = _days(year, month, day) + time
        parsed.month_first[rows] = _days(year, *swapped) + time
        if len(rows) == len(cells):
            return parsed
    _add_months(cells, parsed, expected)
    return parsed


def _add_months(cells: pl.Series, parsed: ParsedDates, expected: bool) -> None:
    if not cells.str.contains("[0-9]{2}").any():
        return
    for form in MONTH_FORMS:
        rows = cells.str.contains(f"^{form}$").arg_true().to_numpy()
        if not len(rows):
            continue
        parts = cells[rows].str.extract_groups(f"^{form}$").struct.unnest()
        if expected or not are_lookalikes(form, parts):
            days = _days(_years(parts, parsed), first_months(parts["month"]), np.ones(len(rows)))
            parsed.day_first[rows] = parsed.month_first[rows] = days
            parsed.are_months[rows] = True


def _years(parts: pl.DataFrame, parsed: ParsedDates) -> Floats:
    """The years in full. `parsed` notes those that had two digits."""
    year, is_short = _field(parts, "year"), (parts["year"].str.len_bytes() == 2).to_numpy()
    year = np.where(is_short, CENTURY_START + (year - CENTURY_START) % 100, year)
    parsed.short_years.update(np.unique(year[is_short]).astype(int).tolist())
    return year


def _field(parts: pl.DataFrame, name: str) -> Floats:
    return parts[name].cast(pl.Float64).fill_null(0).to_numpy()


def _days(year: Floats, month: Floats, day: Floats) -> Floats:
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    start, end = (first.astype("datetime64[D]").astype(np.int64) for first in (months, months + 1))
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return np.where(exists, start + day - 1, np.nan)


def _time_of_day(parts: pl.DataFrame) -> Floats:
    """The fraction of a day that has passed in UTC, which an offset can push outside 0 to 1."""
    hour, minute, second = (_field(parts, name) for name in ("hour", "minute", "second"))
    exists = (hour <= 24) & (minute < 60) & (second < 61)
    afternoon = parts["half"].eq_missing("p").to_numpy()
    hour = np.where(parts["half"].is_null().to_numpy(), hour, hour % 12 + 12 * afternoon)
    offset = _field(parts, "zone_hour") * 60 + _field(parts, "zone_minute")
    offset = np.where(parts["sign"].eq_missing("-").to_numpy(), -offset, offset)
    return np.where(exists, ((hour * 60 + minute - offset) * 60 + second) / 86_400, np.nan)


DURATION_UNIT = "seconds"
# pandas writes "1 days 02:00:00", and Python "1 day, 2:00:00".
_DURATION = (
    r"^(?:(?<days>-?[0-9]{1,5}) days?,? \+?)?(?<sign>-)?(?<hours>[0-9]{1,6}):(?<minutes>[0-5][0-9])"
    r"(?::(?<seconds>[0-5][0-9](?:\.[0-9]+)?))?(?: ?(?<half>(?i:[ap]m)))?$"
)


def parse_durations(cells: pl.Series) -> Floats:
    """The seconds in each cell, or NaN. Two parts are hours and minutes, as in a spreadsheet.

    Beside 1:02:10, 59:30 could as well be minutes and seconds, so it is left unread.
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
    """Such as 26:00:01.500, with hours that run past a day."""
    seconds, fraction = divmod(abs(milliseconds), 1000)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    clock = f"{'-' if milliseconds < 0 else ''}{hours:02}:{minutes:02}:{seconds:02}"
    return f"{clock}.{fraction:03}" if fraction else clock
