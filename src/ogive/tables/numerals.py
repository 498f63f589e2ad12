"""Parsing numbers from text: either decimal mark, thousands separators, signs and units.

`split_units` strips currencies and units, and `parse_numerals` reads the rest under a given decimal
mark. Choosing the mark is left to `ambiguity.NumberReading`. A cell such as 1,3 may be no number at
all, but the options 1 and 3 of a multiple-choice question: `judge_commas` weighs that.
"""

from enum import Enum, auto
from typing import Final

import numpy as np
import polars as pl

from ogive._util.arrays import Floats
from ogive.tables.conventions import Conventions
from ogive.tables.distinct import Distinct
from ogive.tables.multiple_choice import SEPARATORS, detect_multiple_choice, parts_of
from ogive.tables.word_cells import UNIT

# The ways to sign a number {0}: -1, 1-, or (1) as in accounts.
_SIGNED: Final = r"^(?:[+-]?{0}|{0}-|\({0}\))$"
# For each decimal mark: itself, the marks between thousands, and the groups after the first.
# Indian grouping has pairs of digits before the last three.
_NOTATIONS: Final = {
    ".": (r"\.", "[, ']", "(?:(?:[, '][0-9]{3})+|(?:,[0-9]{2})+,[0-9]{3})"),
    ",": (",", "[. ']", "(?:[. '][0-9]{3})+"),
}

#: Digits that mean a thousand times more under one decimal mark than under the other.
AMBIGUOUS: Final = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"

# One or more option numbers, such as 2 or 1,3 or 1; 4; 5.
_OPTION_LIST: Final = f"^[0-9]{{1,3}}(?: ?[{SEPARATORS}] ?[0-9]{{1,3}})*[{SEPARATORS}]?$"
# Decimals that are typical of measurements.
_ROUND_FRACTIONS: Final = {"0", "00", "5", "50", "25", "75"}
# No answer ticks one option twice, so these are decimals.
_REPEATS: Final = [f"{code},{code}" for code in range(1000)]
# So many distinct ascending pairs are unlikely among decimals.
_MANY_PAIRS: Final = 8
# More options than a question is likely to have.
_MANY_OPTIONS: Final = 20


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
    """The number in each cell under the `decimal` mark "." or ",", or NaN if there is none.

    The cells must be without units. The result has the shape (n_cells,).
    """
    point, group, groups = _NOTATIONS[decimal]
    plain = f"(?:[0-9]+{point}?[0-9]*|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?"
    grouped = f"[1-9][0-9]{{0,2}}{groups}(?:{point}[0-9]*)?"
    unsigned = f"(?:{plain}|{grouped}|(?i:inf|infinity))"
    cell = pl.first()
    is_numeral = cell.str.contains(_SIGNED.format(unsigned))
    magnitude = (
        pl.when(is_numeral)
        .then(cell)
        .str.strip_chars("()+-")
        .str.replace_all(group, "")
        .str.replace(decimal, ".", literal=True)
        .cast(pl.Float64, strict=False)
    )
    value = pl.when(cell.str.contains(r"^[-(]|-$")).then(-magnitude).otherwise(magnitude)
    return cells.to_frame().select(value).to_series().to_numpy()


class Commas(Enum):
    """What a column's cells such as 1,3 appear to be: decimals, or ticked options."""

    #: They are not ticked options.
    NUMBERS = auto()
    #: They could be options, but few of those after a comma also come first or alone.
    LIKELY_NUMBERS = auto()
    #: The column fits both readings.
    EITHER = auto()
    #: They are the numbered options of a "tick all that apply" question.
    TICKS = auto()


def presume_ticks(commas: Commas, conventions: Conventions) -> bool | None:
    """Whether cells such as 1,3 are ticked options, or None if they could be decimals too."""
    if commas in (Commas.NUMBERS, Commas.TICKS):
        return commas is Commas.TICKS
    marks = {conventions.decimal} if conventions.decimal else conventions.decimal_marks
    if len(marks) == 1:  # where decimals have a point, a comma must separate options
        return marks == {"."}
    return False if commas is Commas.LIKELY_NUMBERS and conventions.separator == ";" else None


def judge_commas(distinct: Distinct) -> Commas:
    """Judge from one column alone whether cells such as 1,3 are decimals or ticked options.

    Options show themselves by turning up both alone and in combinations, in ascending order.
    Decimals show themselves by a leading 0, round fractions, or many different whole numbers.
    """
    cells = distinct.plain.filter(distinct.filled)
    are_joined = distinct.plain.str.contains(f"[0-9] ?[{SEPARATORS}] ?[0-9]").to_numpy()
    # Cells such as 2,2 rule out most columns of decimals before any is split.
    if (
        not are_joined.any()
        or not cells.str.contains(_OPTION_LIST).all()
        or cells.is_in(_REPEATS).any()
    ):
        return Commas.NUMBERS
    are_typos = distinct.rows(are_joined) <= min(2, distinct.rows(distinct.filled) // 20)
    # A cell such as 1,2,5 is no number under either decimal mark.
    if (np.isnan(parse_numerals(cells, ",")) & np.isnan(parse_numerals(cells, "."))).any():
        are_ticks = not are_typos and detect_multiple_choice(cells.to_list())
        return Commas.TICKS if are_ticks else Commas.NUMBERS
    answers = [parts_of(cell, ",") for cell in cells]
    combined = [answer for answer in answers if len(answer) > 1]
    single = {answer[0] for answer in answers if len(answer) == 1}
    first = {answer[0] for answer in combined}
    later = {part for answer in combined for part in answer[1:]}
    # Ages or counts have every small number, but few of those beside a comma.
    is_measure = len(single) > max(_MANY_OPTIONS, 2 * len(first | later))
    if is_measure or "0" in first or later <= _ROUND_FRACTIONS:
        return Commas.NUMBERS
    if first | later <= single and not are_typos:  # every combined option also occurs alone
        return Commas.TICKS
    # A form numbers its options from 1 without long leaps, and lists them in that order.
    options = set(map(int, single | first | later))
    ascend = all(int(answer[0]) < int(answer[1]) for answer in combined)
    if not ascend or max(options) > 2 * len(options) + 1 or any(len(part) > 2 for part in later):
        return Commas.NUMBERS
    if len(combined) >= _MANY_PAIRS and len(first) > 2:
        return Commas.TICKS
    recur = 2 * len(later & (single | first)) >= len(later)
    return Commas.EITHER if recur else Commas.LIKELY_NUMBERS
