"""Months and quarters as people write them, each of which stands for its first day."""

import numpy as np
import polars as pl

from ogive._util.arrays import Floats

_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_NAMES, 1) for length in (3, 4, 9)
}
_PERIODS = (
    MONTH_NUMBERS
    | {form: number for number in range(1, 13) for form in (f"{number}", f"{number:02}")}
    | {f"q{quarter}": 3 * quarter - 2 for quarter in range(1, 5)}
)
_YEAR = "(?:1[89]|20)[0-9]{2}"
_NAME = "|".join(MONTH_NUMBERS)
_LONGEST_SPAN = 25  # years

_NAME_AND_TWO_DIGITS = rf"(?<month>{_NAME})(?:[-/]| ?['’])?(?<year>[0-9]{{2}})"
_YEAR_AND_DIGITS = rf"(?<year>{_YEAR})[-/](?<month>[0-9]{{1,2}})"
MONTH_FORMS = (
    _NAME_AND_TWO_DIGITS,
    _YEAR_AND_DIGITS,
    rf"(?<month>{_NAME}|q[1-4])\.?[-/, ]*(?<year>{_YEAR})",
    rf"(?<year>{_YEAR})[-/: ]?(?<month>{_NAME}|q[1-4])",
    rf"(?<year>{_YEAR})(?:[- ]?m|年 ?)(?<month>[0-9]{{1,2}})月?",
    rf"(?<month>[0-9]{{1,2}})[-/](?<year>{_YEAR})",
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
