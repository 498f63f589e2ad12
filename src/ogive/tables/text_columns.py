"""Typing a column of text, as found in a CSV file: is it numbers, dates or categories?

`WrittenCells.infer` makes the decision. It tries a fast cast to numbers, and otherwise examines the
column's distinct spellings. A column that is numeric but for a few cells is refused, with the line
of the first, instead of silently becoming categorical. `Conventions` lets the other columns of the
table settle what one column leaves ambiguous. `word_cells` has a shortcut for a data frame's text
that can only be categories.

A marker is a text such as "NA" that may stand for a missing value. Ticks are the numbered options
of a "tick all that apply" question, written such as 1,3.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final

import numpy as np
import polars as pl

from ogive._util.arrays import Floats, Mask
from ogive._util.diagnostic import DataNote
from ogive._util.errors import option
from ogive.tables.ambiguity import DateReading, NumberReading, TwoWays, words_for_zero
from ogive.tables.columns import Levels, Numbers
from ogive.tables.conventions import Conventions
from ogive.tables.distinct import Distinct, are_markers
from ogive.tables.free_text import EXAMINED_TEXTS, JUDGED_ROWS
from ogive.tables.notes import ReadingDecision
from ogive.tables.numerals import AMBIGUOUS, Commas, judge_commas, presume_ticks
from ogive.tables.spelling import NOTHING, TRUTHS, are_codes, regroup, respell
from ogive.tables.stored_columns import StoredValues
from ogive.tables.table import Cells, Notation, Origin
from ogive.tables.variant_spellings import Group, distinct_codes
from ogive.tables.word_cells import text_levels

# The rows of each column that are searched for the table's conventions.
_SAMPLE_ROWS: Final = 1000
# Up to this many distinct times of day are levels, such as a clinic's appointment slots.
_MAX_TIME_SLOTS: Final = 12
#: Matches digits with a leading zero, as in a postcode.
ZERO_PADDED: Final = "^0[0-9]+$"


@dataclass
class WrittenCells(Cells):
    """A column of text, whose type has to be inferred from its cells."""

    needs_polars = True

    name: str
    origin: Origin
    cells: pl.Series
    conventions: Conventions
    #: Which cells a workbook stores as numbers. Their decimal mark is always a point.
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
        """Whether cells such as 1,3 are decimals or ticked options, by this column alone."""
        return judge_commas(self.distinct)

    def evident_decimal(self) -> str | None:
        sample = self._sample()
        return _evident_way(sample.as_numbers) if sample.commas is Commas.NUMBERS else None

    def evident_date_order(self) -> str | None:
        return _evident_way(DateReading(self._sample().distinct))

    def _sample(self) -> "WrittenCells":
        """The column cut to its first rows."""
        are_numbers = None if self.are_numbers is None else self.are_numbers[:_SAMPLE_ROWS]
        head = self.cells.head(_SAMPLE_ROWS)
        return WrittenCells(self.name, self.origin, head, self.conventions, are_numbers)

    def infer(self) -> Numbers | Levels:
        """Numbers or dates if the cells spell them, unless they are codes; otherwise levels."""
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
        are_time_slots = (
            self.as_numbers.are_durations and self.as_numbers.readable.sum() <= _MAX_TIME_SLOTS
        )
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
        values = self.as_numbers.settle(self.conventions.decimal, self._presume_decimal)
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

    def first_texts(self) -> Sequence[str]:
        filled = self.cells.head(JUDGED_ROWS).drop_nulls()
        return list(dict.fromkeys(filled.head(EXAMINED_TEXTS).to_list()))

    @property
    def notes(self) -> Sequence[DataNote]:
        # Plain numbers are read without finding the distinct cells, which would be slow.
        return self.distinct.notes if "distinct" in vars(self) else ()

    def notation(self) -> Notation:
        if self._plain_numbers is not None:
            has_points = self.cells.head(100).str.contains(r"\.").any()
            return Notation(frozenset({"."})) if has_points else Notation()
        reading = self.as_numbers
        conventions = self.conventions
        mark = None
        if reading.differs.any():
            mark = conventions.decimal or reading.evident or self._presume_decimal(reading)
        units = reading.units.filter(reading.readable).drop_nulls().unique()
        return Notation(frozenset({mark} if mark else ()), frozenset(units))

    @cached_property
    def _plain_numbers(self) -> Floats | None:
        """The values from one fast cast, or None if any cell needs a closer look.

        It succeeds if each cell is an unambiguous number or a marker of a missing value.
        """
        cells = self.cells
        head = cells.head(100).str.strip_chars()
        numeric_head = head.filter(head.cast(pl.Float64, strict=False).is_not_null())
        if self.conventions.decimal == "," or numeric_head.is_empty():
            return None
        if not head.equals(cells.head(100)):
            cells = cells.str.strip_chars()
        numbers = cells.cast(pl.Float64, strict=False)
        if numbers.null_count() > cells.null_count():
            unparsed = cells.filter(numbers.is_null()).drop_nulls().unique()
            unparsed = unparsed.str.strip_chars()
            if not are_markers(unparsed).all() or (unparsed.str.to_lowercase() == "none").any():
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

    def _presume_decimal(self, reading: NumberReading) -> str | None:
        """The decimal mark for cells such as 1,234 or 1.234, or None if it could be either."""
        conventions = self.conventions
        # A file that is separated by commas has decimal points. One with semicolons may well not.
        marks = conventions.decimal_marks | ({"."} if conventions.separator == "," else set())
        if not marks:
            return reading.likely_decimal(trust_points=conventions.separator != ";")
        return next(iter(marks)) if len(marks) == 1 else None

    def _zero_words(self, *, as_levels: bool) -> set[str]:
        """The markers that are real answers here, as "none" is beside 10% and 20%."""
        distinct = self.distinct
        if not distinct.plain.str.to_lowercase().is_in(list(NOTHING)).any():
            return set()
        if (distinct.filled & ~self.as_numbers.readable).any():
            return set()
        return words_for_zero(self.as_numbers, as_levels=as_levels)

    def _are_codes(self) -> bool:
        """Whether leading zeros are the column's habit, as in postcodes, and not a slip."""
        distinct = self.distinct
        padded = self._zero_padded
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
        distinct = self.distinct
        are_ticks = presume_ticks(self.commas, self.conventions)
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
        """Whether the column holds what `reading` parses: numbers, or dates.

        Raises InputError if it does but for a few cells, which are then likely to be typos.
        """
        distinct = self.distinct
        good = reading.readable
        bad = distinct.filled & ~reading.readable
        if not bad.any():
            return bool(good.any()) or not text_levels(distinct, ()).levels
        good_rows = distinct.rows(good)
        bad_rows = distinct.rows(bad)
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
        """The dates. The order from training, `day_first`, counts only if the table shows none."""
        training_order = {True: "dmy", False: "mdy", None: None}[day_first]
        conventions = self.conventions
        return reading.settle(conventions.dates, lambda: conventions.date_order or training_order)

    def _number_levels(self, known: Sequence[str]) -> Levels | None:
        """Numeric cells as levels in numeric order, so that 1 and 1.0 are one level.

        Returns None if the cells are not all numbers, or if their exact spelling matters.
        """
        if not any(map(str.isnumeric, "".join(self.distinct.spellings.head(1000).to_list()))):
            return None  # which spares words the far slower reading as numbers
        distinct = self.distinct
        reading = self.as_numbers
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
        values = reading.settle(self.conventions.decimal, self._presume_decimal)
        if not known and (codes := self._distinct_codes(values)):
            distinct.note(ReadingDecision.KEPT_NUMERALS, levels=codes)
            return None
        column = StoredValues(self.name, self.origin, values).levels(known)
        names = [column.levels[code] if code >= 0 else None for code in column.codes.tolist()]
        return regroup(distinct.codes, names, dict(zip(column.levels, column.labels, strict=True)))

    def _are_kept_as_written(self, known: Sequence[str]) -> bool:
        """Whether cells that look like numbers are codes or ticked options, to be kept as text.

        A fitted model's `known` levels decide that if there are any, and else the cells do.
        """
        if known:
            return are_codes(tuple(known)) or any("," in level for level in known)
        return presume_ticks(self.commas, self.conventions) is not False

    def _distinct_codes(self, values: Floats) -> list[str]:
        """Different spellings of one value that show the cells to be codes, if there are any."""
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


def _evident_way(reading: TwoWays) -> str | None:
    """The decimal mark, or order of dates, that a column shows, if every cell of it can be read."""
    return reading.evident if (reading.readable == reading.distinct.filled).all() else None
