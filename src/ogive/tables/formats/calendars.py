"""How Stata, SPSS and SAS count time. Only its display format shows that a number is a date."""

import re
from datetime import datetime
from typing import NamedTuple

import polars as pl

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
