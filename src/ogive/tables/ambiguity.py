"""Choosing how to read a text column whose spelling allows more than one meaning.

1.234 depends on the decimal mark, and 03/04/2024 on the order of day and month. A column is parsed
both ways. The user's option decides first, then the column's own cells, then a presumption from the
rest of the table. If nothing decides, the column is refused rather than guessed at.
`words_for_zero` handles a third ambiguity: whether "none" beside numbers is an answer or a missing
value.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Final

import numpy as np
import polars as pl

from ogive._util.arrays import Floats, Mask
from ogive._util.errors import option
from ogive.tables.columns import Numbers
from ogive.tables.dates import CENTURY_START, DURATION_UNIT, parse_dates, parse_durations
from ogive.tables.distinct import Distinct
from ogive.tables.formatting import quoted
from ogive.tables.notes import ReadingDecision
from ogive.tables.numerals import parse_numerals, split_units
from ogive.tables.spelling import NOTHING

# Two-digit years that come out this far apart have wrapped around the century.
_WRAPPED_YEARS: Final = 95

# Up to this many distinct amounts, a column with "none" is read as categories.
_FEW_AMOUNTS: Final = 12
# If no more rows than this say "None", it is Python's word for a missing value.
_STRAY_ROWS: Final = 2


class TwoWays:
    """A text column parsed in two rival ways, and the rules for choosing between them.

    Parameters
    ----------
    distinct : Distinct
        The column's *spellings*: its distinct cells, as text.
    ways : dict of str to array of shape (n_spellings,)
        The values under each of the two ways, with NaN where a spelling cannot be read so. The keys
        are the values that the user's option takes, such as "dmy" and "mdy".
    """

    #: The option with which the user chooses a way.
    keyword: str
    #: What a message calls one value: "number" or "date".
    noun: str
    #: What is left open by a cell that can be read in both ways.
    question: str

    def __init__(self, distinct: Distinct, ways: dict[str, Floats]) -> None:
        self.distinct = distinct
        self.ways = ways

    @cached_property
    def readable(self) -> Mask:
        """Which spellings can be read in some way."""
        first, second = self.ways.values()
        return ~(np.isnan(first) & np.isnan(second))

    @cached_property
    def differs(self) -> Mask:
        """Which readable spellings do not have the same value both ways."""
        first, second = self.ways.values()
        return self.readable & np.not_equal(first, second)

    @cached_property
    def evident(self) -> str | None:
        """The way that can read more rows than the other, if there is one."""
        unread = {way: self.distinct.rows(np.isnan(values)) for way, values in self.ways.items()}
        return min(unread, key=unread.__getitem__) if len(set(unread.values())) > 1 else None

    def _choose(self, given: str | None, presume: Callable[[], str | None]) -> str | None:
        """The way to read the column, or None where it does not matter.

        It is the way that the user has `given`, else the evident one, else what `presume` returns.
        Raises InputError if there is none, or if some cell can be read only the other way.
        """
        if not self.differs.any():
            return None
        way = given or self.evident or presume()
        if way is None:
            options = " or ".join(option(self.keyword, way) for way in self.ways)
            cause = f"which is ambiguous: nothing shows whether {self.question}. Pass {options}."
            raise self.distinct.refusal(self.differs, cause)
        if (contradicting := self.readable & np.isnan(self.ways[way])).any():
            rule = option(self.keyword, way) if given else f"its other {self.noun}s"
            raise self.distinct.refusal(contradicting, f"which does not agree with {rule}.")
        return way


class NumberReading(TwoWays):
    """A column read with a decimal point and with a decimal comma.

    `exempt` marks spellings that a workbook stores as numbers, which always have a point.
    """

    keyword = "decimal"
    noun = "number"
    question = "its mark stands before decimals or between thousands"

    def __init__(self, distinct: Distinct, exempt: Mask | None = None) -> None:
        # `units` has each spelling's unit or currency, or null.
        bare, self.units = split_units(distinct.plain)
        point = parse_numerals(bare, ".")
        has_marks = bare.str.contains("[.,]").any()
        #: Whether the cells are times such as 1:30:00. One such among numbers is a typo.
        self.are_durations = bool(np.isnan(point).all() and bare.str.contains(":").any())
        if self.are_durations:
            point = parse_durations(distinct.plain)
            has_marks = False
            self.units = pl.repeat(DURATION_UNIT, len(point), eager=True)
        comma = parse_numerals(bare, ",") if has_marks else point
        if exempt is not None:
            comma = np.where(exempt, point, comma)
        super().__init__(distinct, {".": point, ",": comma})

    def settle(self, given: str | None, presume: Callable[["NumberReading"], str | None]) -> Floats:
        """Choose the decimal mark, and return a number or NaN for each spelling.

        `given` is the user's mark, if any. `presume` gives one where no cell shows it.
        """
        distinct = self.distinct
        way = self._choose(given, lambda: presume(self))
        values = self.ways[way or "."]
        if (infinite := np.isinf(values)).any():
            raise distinct.refusal(infinite, "which is infinite.")
        if way and not given and not self.evident:
            example = distinct.example(self.differs)
            value = values[self.differs][0]
            if way != "." or "," in example:
                distinct.note(ReadingDecision.PRESUMED_DECIMAL, example=example, value=value)
        self._check_units(values)
        return values

    def likely_decimal(self, *, trust_points: bool) -> str | None:
        """The decimal mark that the values suggest, where every mark precedes three digits.

        Without a clue in the sizes or the currency, a point counts as decimal if `trust_points`.
        Otherwise the result is None.
        """
        example = self.distinct.example(self.differs)
        sizes = np.minimum(*map(np.abs, self.ways.values()))
        unmarked = sizes[self.readable & ~self.differs]
        # Beside values such as 950, a cell 1.234 is far likelier to mean 1234 than about one.
        if len(unmarked) > 2 and np.median(unmarked) > 10 * np.median(sizes[self.differs]):
            return "," if "." in example else "."
        if example.lstrip("-(")[:1] in ("$", "£", "¥") and "," in example:
            return "."
        return "." if trust_points and "." in example else None

    def _check_units(self, values: Floats) -> None:
        """Refuse a column that mixes units, and note the unit of one that does not."""
        has_unit = self.units.is_not_null().to_numpy() & self.readable
        if not has_unit.any():
            return
        unit = self.units[int(has_unit.argmax())]
        example = self.distinct.example(has_unit)
        clashing = has_unit & self.units.ne_missing(unit).to_numpy()
        if unit == "%":  # beside 12%, a bare 0.15 may well be a fraction
            clashing |= ~has_unit & (np.abs(values) <= 1) & (values != 0)
        if clashing.any():
            raise self.distinct.refusal(
                clashing, f"which is not in the same unit as {quoted(example)}."
            )
        self.distinct.note(
            ReadingDecision.UNIT, unit=unit, example=example, value=values[has_unit][0]
        )


class DateReading(TwoWays):
    """A column read with the day first and with the month first."""

    keyword = "dates"
    noun = "date"
    question = "the day or the month comes first"

    def __init__(self, distinct: Distinct, *, expected: bool = False) -> None:
        self.parsed = parse_dates(distinct.plain, expected=expected)
        super().__init__(distinct, {"dmy": self.parsed.day_first, "mdy": self.parsed.month_first})

    def settle(self, given: str | None, presume: Callable[[], str | None]) -> Numbers:
        """Choose the order of day and month, and return the column with a date for each row.

        `given` is the user's order, if any. `presume` gives one where no cell shows it.
        """
        distinct = self.distinct
        way = self._choose(given, lambda: presume() or self._customary_order())
        if way and not given and not self.evident:
            first = "day" if way == "dmy" else "month"
            example = distinct.example(self.differs)
            distinct.note(ReadingDecision.PRESUMED_DATE_ORDER, example=example, first=first)
        if self.parsed.are_months.any():
            distinct.note(ReadingDecision.PERIODS, example=distinct.example(self.parsed.are_months))
        if self.parsed.short_years:
            distinct.note(
                ReadingDecision.TWO_DIGIT_YEARS, first=CENTURY_START, last=CENTURY_START + 99
            )
        day_first = None if way is None else way == "dmy"
        return Numbers(distinct.spread(self.ways[way or "dmy"]), is_date=True, day_first=day_first)

    def require_one_century(self) -> None:
        """Refuse two-digit years that run on across the first year that they can stand for.

        Births from '35 to '45 would be read as 2035 to 2039, and then 1940 to 1945.
        """
        years = self.parsed.short_years
        if years and max(years) - min(years) >= _WRAPPED_YEARS:
            days = np.fmax(*self.ways.values())
            raise self.distinct.refusal(
                days == np.nanmax(days),
                f"whose year would be read as {max(years)}, although another is {min(years)}. "
                "Write the years with four digits.",
            )

    def _customary_order(self) -> str | None:
        """Day first if the ambiguous dates have dots, as no country then puts the month first."""
        cells = self.distinct.plain.filter(self.differs)
        return "dmy" if cells.str.contains(r"^[0-9]+\.").all() else None


def words_for_zero(reading: NumberReading, *, as_levels: bool) -> set[str]:
    """The words such as "none", in lower case, that are real answers in a column of numbers.

    A person writes "none" for "not any": no discount, no children. But Python writes None, and a
    database null, for a missing value. Beside a few distinct amounts that are all above zero, the
    word is a level. Beside many that start near zero, a person's "none" could be zero or missing,
    and is refused unless the column is wanted `as_levels`.
    """
    distinct = reading.distinct
    words = distinct.plain.str.to_lowercase()
    has_units = reading.units.filter(reading.readable).is_not_null().any()
    candidates = words.is_in(list(NOTHING) if has_units else ["none"]).to_numpy()
    candidates = candidates & (distinct.plain != "NULL").to_numpy()
    amounts = np.unique(np.fmin(*reading.ways.values())[reading.readable])
    if not candidates.any() or not len(amounts) or reading.are_durations or amounts[0] < 0:
        return set()
    # Python's None comes in this one spelling, and beside bare numbers.
    is_typed_by_person = bool(has_units) or (distinct.plain.filter(candidates) != "None").any()
    if amounts[0] == 0 and not has_units:  # zero has a spelling of its own
        return set()
    if not is_typed_by_person and distinct.rows(candidates) <= _STRAY_ROWS:
        return set()
    if len(amounts) <= _FEW_AMOUNTS or (as_levels and is_typed_by_person):
        return set(words.filter(candidates))
    says_none = candidates & (words == "none").to_numpy()
    if is_typed_by_person and says_none.any() and 0 < amounts[0] <= amounts[-1] / 6:
        raise distinct.refusal(
            says_none,
            "which could mean zero or a missing value. Write 0 or empty the cells, or name the "
            f"column in {option('categorical')}.",
        )
    return set()
