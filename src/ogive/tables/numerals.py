"""Numbers as people write them: with either decimal mark, grouping, signs and units.

What a column of cells such as 1,3 shows by itself: ticked codes, or numbers.
"""

from enum import Enum, auto

import numpy as np
import polars as pl

from ogive._util.arrays import Floats
from ogive.tables.distinct import Distinct
from ogive.tables.multiple_choice import SEPARATORS, detect_multiple_choice, parts_of

UNIT = (
    r"(?:[A-Z]{1,2}\$|\p{Sc}|%|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|RUB|KZT|PLN|SEK|NOK|DKK|BRL"
    r"|kr\.?|zł|Kč|Rs\.?|руб\.?|тг\.?|円|元|kg|mg|lbs?|km|cm|mm|ml|ms|min|kWh|°[CF])"
)
_SIGNED = r"^(?:[+-]?{0}|{0}-|\({0}\))$"
# For each decimal mark: itself, the marks between thousands, and the groups after the first.
# Indian grouping has pairs of digits before the last three.
_NOTATIONS = {
    ".": (r"\.", "[, ']", "(?:(?:[, '][0-9]{3})+|(?:,[0-9]{2})+,[0-9]{3})"),
    ",": (",", "[. ']", "(?:[. '][0-9]{3})+"),
}

#: Digits that mean a thousand times more under one decimal mark than under the other.
AMBIGUOUS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def split_units(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each cell without its currency, percent sign or unit, and that unit (or null)."""
    cells = cells.str.replace_many(["−", "–", "’"], ["-", "-", "'"])
    # A spreadsheet's accounting format shows zero as "$ -", and an empty cell as nothing.
    cells = cells.str.replace(r"^(\p{Sc}) *-$|^- *(\p{Sc})$", "0${1}${2}")
    units = cells.str.extract(UNIT, 0)
    if units.is_null().all():
        return cells, units
    # A unit stands before or after the digits, never among them.
    bare = cells.str.replace(rf"^([(+-]*) ?{UNIT} ?|([0-9)-]) ?{UNIT}(\)?)$", "${1}${2}${3}")
    return bare, units


def parse_numerals(cells: pl.Series, decimal: str) -> Floats:
    """The numbers that cells without units spell with this decimal mark; NaN where none."""
    point, group, groups = _NOTATIONS[decimal]
    plain = f"(?:[0-9]+{point}?[0-9]*|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?"
    grouped = f"[1-9][0-9]{{0,2}}{groups}(?:{point}[0-9]*)?"
    unsigned = f"(?:{plain}|{grouped}|(?i:inf|infinity))"
    cell = pl.first()
    is_numeral = cell.str.contains(_SIGNED.format(unsigned))
    size = (
        pl.when(is_numeral)
        .then(cell)
        .str.strip_chars("()+-")
        .str.replace_all(group, "")
        .str.replace(decimal, ".", literal=True)
        .cast(pl.Float64, strict=False)
    )
    value = pl.when(cell.str.contains(r"^[-(]|-$")).then(-size).otherwise(size)
    return cells.to_frame().select(value).to_series().to_numpy()


_CODES = f"^[0-9]{{1,3}}(?: ?[{SEPARATORS}] ?[0-9]{{1,3}})*[{SEPARATORS}]?$"
_ROUND_FRACTIONS = {"0", "00", "5", "50", "25", "75"}
_REPEATS = [f"{code},{code}" for code in range(1000)]
_MANY_PAIRS = 8
_MANY_OPTIONS = 20


class Commas(Enum):
    """What they are. `LIKELY_NUMBERS` could be ticks, but no option is seen to recur."""

    NUMBERS = auto()
    LIKELY_NUMBERS = auto()
    EITHER = auto()
    TICKS = auto()


def judge_commas(distinct: Distinct) -> Commas:
    """What the cells show, without the rest of the file."""
    cells = distinct.plain.filter(distinct.filled)
    are_joined = distinct.plain.str.contains(f"[0-9] ?[{SEPARATORS}] ?[0-9]").to_numpy()
    # Cells such as 2,2 rule out most columns of decimals before any is split.
    if not are_joined.any() or not cells.str.contains(_CODES).all() or cells.is_in(_REPEATS).any():
        return Commas.NUMBERS
    is_slip = distinct.rows(are_joined) <= min(2, distinct.rows(distinct.filled) // 20)
    if (np.isnan(parse_numerals(cells, ",")) & np.isnan(parse_numerals(cells, "."))).any():
        return (
            Commas.TICKS
            if not is_slip and detect_multiple_choice(cells.to_list())
            else Commas.NUMBERS
        )
    answers = [parts_of(cell, ",") for cell in cells]
    several = [answer for answer in answers if len(answer) > 1]
    alone = {answer[0] for answer in answers if len(answer) == 1}
    first = {answer[0] for answer in several}
    later = {part for answer in several for part in answer[1:]}
    # Ages or counts have every small number, but few of those beside a comma.
    is_measure = len(alone) > max(_MANY_OPTIONS, 2 * len(first | later))
    if is_measure or "0" in first or later <= _ROUND_FRACTIONS:
        return Commas.NUMBERS
    if first | later <= alone and not is_slip:
        return Commas.TICKS
    # A form numbers its options from 1 without long leaps, and lists them in that order.
    options = set(map(int, alone | first | later))
    ascend = all(int(answer[0]) < int(answer[1]) for answer in several)
    if not ascend or max(options) > 2 * len(options) + 1 or any(len(p) > 2 for p in later):
        return Commas.NUMBERS
    if len(several) >= _MANY_PAIRS and len(first) > 2:
        return Commas.TICKS
    recur = 2 * len(later & (alone | first)) >= len(later)
    return Commas.EITHER if recur else Commas.LIKELY_NUMBERS
