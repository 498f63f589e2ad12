"""Columns of text as people write it, whose type has to be read from the cells.

A frame's text that can only be categories, such as "east", "site 12" or "18-25".

It is read without polars, so it can be read in a forked process too.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from ogive._util.arrays import Floats, Mask
from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError, option
from ogive.tables.ambiguity import DateReading, NumberReading, TwoWays, words_for_zero
from ogive.tables.columns import Levels, Numbers
from ogive.tables.dates import MONTH_NUMBERS, WEEKDAYS
from ogive.tables.distinct import Distinct, Spellings, are_markers, text_levels
from ogive.tables.notes import ReadingDecision
from ogive.tables.numerals import AMBIGUOUS, UNIT, Commas, judge_commas
from ogive.tables.spelling import NOTHING, NUMBER_MARKERS, TRUTHS, are_codes, regroup, respell
from ogive.tables.stored_columns import StoredValues
from ogive.tables.table import Cells, Notation, Origin
from ogive.tables.variant_spellings import Group, distinct_codes

_SAMPLE_ROWS = 1000
_FEW = 12  # distinct values, which could as well be levels
ZERO_PADDED = "^0[0-9]+$"


@dataclass
class Conventions:
    """How a table writes numbers and dates: what the user said, and what its columns show.

    `columns` has a function that loads each column of the table.
    """

    decimal: str | None = None
    dates: str | None = None
    separator: str | None = None
    columns: Sequence[Callable[[], Cells]] = ()

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"columns": ()}  # what they showed is cached

    def presume_decimal(self, reading: NumberReading) -> str | None:
        """The decimal mark for cells such as 1,234 or 1.234, or None if it could be either."""
        marks = self._decimal_marks | ({"."} if self.separator == "," else set())
        if not marks:
            return reading.likely_decimal(trust_points=self.separator != ";")
        return next(iter(marks)) if len(marks) == 1 else None

    def presume_ticks(self, commas: Commas) -> bool | None:
        """Whether cells such as 1,3 are ticked options, or None if they could be decimals too."""
        if commas in (Commas.NUMBERS, Commas.TICKS):
            return commas is Commas.TICKS
        marks = {self.decimal} if self.decimal else self._decimal_marks
        if len(marks) == 1:
            return marks == {"."}
        return False if commas is Commas.LIKELY_NUMBERS and self.separator == ";" else None

    @cached_property
    def date_order(self) -> str | None:
        """The order of day and month, if the table's columns show exactly one."""
        orders = _evident_ways(DateReading(sample.distinct) for sample in self._samples())
        return next(iter(orders)) if len(orders) == 1 else None

    @cached_property
    def _decimal_marks(self) -> set[str]:
        samples = (sample for sample in self._samples() if sample.commas is Commas.NUMBERS)
        return _evident_ways(sample.as_numbers for sample in samples)

    def _samples(self) -> Iterator["WrittenCells"]:
        for load in self.columns:
            with suppress(InputError):  # an unsupported column says nothing about the others
                if isinstance(cells := load(), WrittenCells):
                    yield cells.sample()


@dataclass
class WrittenCells(Cells):
    """A column of text. `are_numbers` marks the cells that a workbook stores as numbers."""

    needs_polars = True

    name: str
    origin: Origin
    cells: pl.Series
    conventions: Conventions
    are_numbers: Mask | None = None

    @cached_property
    def distinct(self) -> Distinct:
        """The distinct cells."""
        return Distinct(self.name, self.origin, self.cells)

    @cached_property
    def as_numbers(self) -> NumberReading:
        """The distinct cells read as numbers."""
        exempt = None
        if self.are_numbers is not None:
            exempt = np.zeros(len(self.distinct.spellings), dtype=bool)
            exempt[self.distinct.codes[self.are_numbers]] = True
        return NumberReading(self.distinct, exempt)

    @cached_property
    def commas(self) -> Commas:
        """What the column itself shows of cells such as 1,3."""
        return judge_commas(self.distinct)

    def sample(self) -> "WrittenCells":
        """The first rows."""
        are_numbers = None if self.are_numbers is None else self.are_numbers[:_SAMPLE_ROWS]
        head = self.cells.head(_SAMPLE_ROWS)
        return WrittenCells(self.name, self.origin, head, self.conventions, are_numbers)

    def infer(self) -> Numbers | Levels:
        if self._plain_numbers is not None:
            return Numbers(self._plain_numbers)
        distinct = self.distinct
        if self._are_ticks():
            return text_levels(distinct, ())
        if self._zero_words(as_levels=False):
            return self.levels(())
        if self._are_codes():
            example = distinct.example(self._zero_padded)
            distinct.note(ReadingDecision.LEADING_ZEROS, example=example)
            return self.levels(())
        are_time_slots = self.as_numbers.are_durations and self.as_numbers.readable.sum() <= _FEW
        if not are_time_slots and self._is_meant_as(self.as_numbers):
            return self.numbers()
        if self._is_meant_as(dates := DateReading(distinct)):
            dates.require_one_century()
            return self._settle_dates(dates, None)
        return text_levels(distinct, ())

    def numbers(self) -> Numbers:
        if self._plain_numbers is not None:
            return Numbers(self._plain_numbers)
        distinct = self.distinct
        words = distinct.plain.str.to_lowercase()
        truths = words.replace_strict(TRUTHS, default=None, return_dtype=pl.Float64).to_numpy()
        if (bad := distinct.filled & ~self.as_numbers.readable & np.isnan(truths)).any():
            raise distinct.refusal(bad, "which is not a number.")
        values = self.as_numbers.settle(self.conventions.decimal, self.conventions.presume_decimal)
        if self.conventions.separator == "," and self.as_numbers.evident == ",":
            example = distinct.example(self.as_numbers.differs)
            distinct.note(ReadingDecision.DECIMAL_COMMA, example=example)
        return Numbers(distinct.spread(np.where(np.isnan(truths), values, truths)))

    def dates(self, day_first: bool | None) -> Numbers:
        reading = DateReading(self.distinct, expected=True)
        if (bad := self.distinct.filled & ~reading.readable).any():
            raise self.distinct.refusal(bad, "which is not a date.")
        return self._settle_dates(reading, day_first)

    def levels(self, known: Sequence[str]) -> Levels:
        if not known and (answers := self._zero_words(as_levels=True)):
            return text_levels(self.distinct, known, answers)
        return self._number_levels(known) or text_levels(self.distinct, known)

    def text(self) -> pl.Series:
        return self.cells

    @property
    def notes(self) -> Sequence[DataNote]:
        # Plain numbers are read without finding the distinct cells, which would be slow.
        return self.distinct.notes if "distinct" in vars(self) else ()

    def notation(self) -> Notation:
        if self._plain_numbers is not None:
            has_points = self.cells.head(100).str.contains(r"\.").any()
            return Notation(frozenset({"."})) if has_points else Notation()
        reading, conventions = self.as_numbers, self.conventions
        mark = None
        if reading.differs.any():
            mark = conventions.decimal or reading.evident or conventions.presume_decimal(reading)
        units = reading.units.filter(reading.readable).drop_nulls().unique()
        return Notation(frozenset({mark} if mark else ()), frozenset(units))

    @cached_property
    def _plain_numbers(self) -> Floats | None:
        """The column at the cost of one cast, if it holds only gaps and beyond-doubt numbers."""
        cells = self.cells
        head = cells.head(100).str.strip_chars()
        numeric_head = head.filter(head.cast(pl.Float64, strict=False).is_not_null())
        if self.conventions.decimal == "," or numeric_head.is_empty():
            return None
        if not head.equals(cells.head(100)):
            cells = cells.str.strip_chars()
        numbers = cells.cast(pl.Float64, strict=False)
        if numbers.null_count() > cells.null_count():
            rest = cells.filter(numbers.is_null()).drop_nulls().unique()
            rest = rest.str.strip_chars()
            if not are_markers(rest).all() or (rest.str.to_lowercase() == "none").any():
                return None
        values = numbers.to_numpy()
        if np.isinf(values).any():
            return None
        if (numeric_head.str.contains(r"\.") & ~numeric_head.str.contains(AMBIGUOUS)).any():
            return values
        # No cell has shown a decimal point yet: 1.234 may be thousands, and 0123 a code.
        return None if cells.str.contains(r"\.|^0[0-9]").any() else values

    @cached_property
    def _zero_padded(self) -> Mask:
        return self.distinct.plain.str.contains(ZERO_PADDED).to_numpy()

    def _zero_words(self, *, as_levels: bool) -> set[str]:
        """The markers that are answers here, as "none" is beside 10% and 20%."""
        distinct = self.distinct
        if not distinct.plain.str.to_lowercase().is_in(list(NOTHING)).any():
            return set()
        if (distinct.filled & ~self.as_numbers.readable).any():
            return set()
        return words_for_zero(self.as_numbers, as_levels=as_levels)

    def _are_codes(self) -> bool:
        """Whether leading zeros are the column's habit, as in postcodes, and not a slip."""
        distinct, padded = self.distinct, self._zero_padded
        if not padded.any() or self.as_numbers.differs.any():
            return False
        lengths = distinct.plain.str.len_chars().to_numpy()
        width = lengths[padded].max()
        fills_a_width = width > 2 and width == lengths[distinct.filled].min()
        return bool(fills_a_width) or distinct.rows(padded) > max(1, distinct.counts.sum() // 50)

    def _are_ticks(self) -> bool:
        """Whether the cells are numbered options. Those that could be decimals too are refused."""
        if self.commas is Commas.NUMBERS:
            return False
        distinct, are_ticks = self.distinct, self.conventions.presume_ticks(self.commas)
        joined = distinct.filled & distinct.plain.str.contains("[^0-9]").to_numpy()
        if are_ticks is None:
            raise distinct.refusal(
                joined,
                f"which could be ticked options or a decimal. Name the column in "
                f"{option('categorical')}, or pass {option('decimal', ',')}.",
            )
        kind = ReadingDecision.COMMAS_AS_TICKS if are_ticks else ReadingDecision.COMMAS_AS_DECIMALS
        distinct.note(kind, example=distinct.example(joined))
        return are_ticks

    def _is_meant_as(self, reading: TwoWays) -> bool:
        """Whether the column holds numbers or dates. One that nearly does is refused."""
        distinct = self.distinct
        good, bad = reading.readable, distinct.filled & ~reading.readable
        if not bad.any():
            return bool(good.any()) or not text_levels(distinct, ()).levels
        good_rows, bad_rows = distinct.rows(good), distinct.rows(bad)
        # A few odd cells are typos, and so are a few odd words among many different values.
        # Odd cells that are common, as in 0, 1, 2, 3+, are levels.
        are_rare = bad_rows <= (good_rows // 10 if good.sum() > 10 else good_rows // 50)
        if (good_rows > bad_rows and (bad_rows <= 2 or are_rare)) or good.sum() > 10 * bad.sum():
            count = f" ({bad_rows:,} such cells in all)" if bad_rows > 1 else ""
            raise distinct.refusal(
                bad,
                f"which is not a {reading.noun}{count}. Correct or empty the cell, "
                f"or name the column in {option('categorical')} if it holds categories.",
            )
        if good_rows > bad_rows:
            distinct.note(
                ReadingDecision.MIXED_WITH_TEXT, kind=reading.noun, example=distinct.example(bad)
            )
        return False

    def _settle_dates(self, reading: DateReading, day_first: bool | None) -> Numbers:
        learned = {True: "dmy", False: "mdy", None: None}[day_first]
        conventions = self.conventions
        return reading.settle(conventions.dates, lambda: conventions.date_order or learned)

    def _number_levels(self, known: Sequence[str]) -> Levels | None:
        """The levels in numeric order, if the cells are numbers that survive being respelled."""
        if not any(map(str.isnumeric, "".join(self.distinct.spellings.head(1000).to_list()))):
            return None  # which spares words the far slower reading as numbers
        distinct, reading = self.distinct, self.as_numbers
        spellings = distinct.plain.filter(reading.readable)
        markers = distinct.plain.filter(~distinct.filled).to_list()
        if (
            spellings.is_empty()
            or (distinct.filled & ~reading.readable).any()
            or reading.units.is_not_null().any()
            or spellings.str.contains(f"{ZERO_PADDED}|^[0-9]{{16,}}$").any()
            or np.isinf(reading.ways["."]).any()
            or not set(known).isdisjoint(respell(markers, known))
            or self._are_kept_as_written(known)
        ):
            return None
        if reading.differs.any() and set(known).issuperset(spellings.to_list()):
            return None  # levels such as 1.1 and 1.10, which the model knows as written
        values = reading.settle(self.conventions.decimal, self.conventions.presume_decimal)
        if not known and (codes := self._distinct_codes(values)):
            distinct.note(ReadingDecision.KEPT_NUMERALS, levels=codes)
            return None
        column = StoredValues(self.name, self.origin, values).levels(known)
        names = [column.levels[code] if code >= 0 else None for code in column.codes.tolist()]
        return regroup(distinct.codes, names, dict(zip(column.levels, column.labels, strict=True)))

    def _are_kept_as_written(self, known: Sequence[str]) -> bool:
        """Whether the model's levels, or else the cells, are codes or ticks and so no numbers."""
        if known:
            return are_codes(tuple(known)) or any("," in level for level in known)
        return self.conventions.presume_ticks(self.commas) is not False

    def _distinct_codes(self, values: Floats) -> list[str]:
        if len(np.unique(values, equal_nan=False)) == len(values):
            return []
        groups: dict[float, Group] = defaultdict(Counter)
        cells = zip(
            values.tolist(), self.distinct.plain, self.distinct.counts.tolist(), strict=True
        )
        for value, name, count in cells:
            if not np.isnan(value):
                groups[value][name] += count
        return distinct_codes(groups)


def _evident_ways(readings: Iterable[TwoWays]) -> set[str]:
    """The ways that are shown by columns in which every cell can be read."""
    return {r.evident for r in readings if r.evident and (r.readable == r.distinct.filled).all()}


_UNIT_IN_LETTERS = UNIT.replace(r"\p{Sc}|", "")  # Python's patterns have no such class
# Of the cells that begin with a letter, only these can be numbers or dates.
_NUMBER_OR_DATE = re.compile(
    rf"{_UNIT_IN_LETTERS}|(?i:{WEEKDAYS}|{'|'.join(MONTH_NUMBERS)}|q[1-4]|inf)"
)
_BAND = re.compile(r"[<>≤≥].*|\d{1,3}(\+| ?[-–] ?\d{1,3})")
# A digit, an infinity, or the dash of an accountant's zero.
_QUANTITY = re.compile(r"\d|(?i:\binf(inity)?\b)|^[^\w\s-] *-$|^- *[^\w\s-]$")


def are_words(texts: Sequence[str]) -> bool:
    """Whether none of a column's distinct cells could be a number or a date, and some is filled."""
    has_value = False
    for text in texts:
        plain = unicodedata.normalize("NFKC", text).strip()
        starts_as_word = plain[:1].isalpha() and not _NUMBER_OR_DATE.match(plain)
        if _QUANTITY.search(plain) and not (starts_as_word or _BAND.fullmatch(plain)):
            return False
        has_value = has_value or plain.lower() not in NUMBER_MARKERS
    return has_value


@dataclass
class WordCells(Cells):
    """Text for which `are_words` holds. `as_written` gives the same cells to read in other ways."""

    spellings: Spellings
    as_written: Callable[[], Cells]

    def infer(self) -> Levels:
        return self.levels(())

    def numbers(self) -> Numbers:
        return self.as_written().numbers()

    def dates(self, day_first: bool | None) -> Numbers:
        return self.as_written().dates(day_first)

    def levels(self, known: Sequence[str]) -> Levels:
        return text_levels(self.spellings, known)

    def text(self) -> pl.Series:
        return self.as_written().text()

    @property
    def notes(self) -> Sequence[DataNote]:
        return self.spellings.notes
