"""Text that needs no parsing, since it spells no number or date, and the levels that it stands for.

Nothing here uses polars, so such a column is read in a forked process too, and a saved model scores
it without that import. A marker is a text such as "NA" or "?" that may stand for a missing value.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from ogive._util.arrays import Ints
from ogive._util.diagnostic import DataNote, without_repeats
from ogive.tables.columns import Levels, Numbers
from ogive.tables.free_text import EXAMINED_TEXTS
from ogive.tables.notes import ReadingDecision
from ogive.tables.spelling import (
    NUMBER_MARKERS,
    commonest_spellings,
    fold,
    marks_missing,
    may_mark_missing,
    regroup,
    respell,
    tidy,
)
from ogive.tables.table import Cells

if TYPE_CHECKING:
    import polars as pl

# The words that are parts of numbers and dates.
#: Matches a currency, a percent sign or a common unit of measurement.
UNIT: Final = (
    r"(?:[A-Z]{1,2}\$|\p{Sc}|%|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|RUB|KZT|PLN|SEK|NOK|DKK|BRL"
    r"|kr\.?|zł|Kč|Rs\.?|руб\.?|тг\.?|円|元|kg|mg|lbs?|km|cm|mm|ml|ms|min|kWh|°[CF])"
)
_MONTH_NAMES: Final = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
#: A month's number, by its name in full or cut to three or four letters.
MONTH_NUMBERS: Final = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, 9)
}
WEEKDAYS: Final = "mon|tue|wed|thu|fri|sat|sun"

_UNIT_IN_LETTERS: Final = UNIT.replace(r"\p{Sc}|", "")  # Python's patterns have no such class
# Of the cells that begin with a letter, only these can be numbers or dates.
_NUMBER_OR_DATE: Final = re.compile(
    rf"{_UNIT_IN_LETTERS}|(?i:{WEEKDAYS}|{'|'.join(MONTH_NUMBERS)}|q[1-4]|inf)"
)
# A band such as "<18", "18-25" or "65+".
_BAND: Final = re.compile(r"[<>≤≥].*|\d{1,3}(\+| ?[-–] ?\d{1,3})")
# A digit, an infinity, or the dash of an accountant's zero.
_QUANTITY: Final = re.compile(r"\d|(?i:\binf(inity)?\b)|^[^\w\s-] *-$|^- *[^\w\s-]$")


class Spellings:
    """A text column as its distinct cells, with the notes that reading it has produced.

    `spellings` are in order of first appearance. `codes`, of shape (n_rows,), index them, with -1
    for null.
    """

    def __init__(self, name: str, codes: Ints, spellings: "list[str] | pl.Series") -> None:
        self.name = name
        self.codes = codes
        self.spellings = spellings
        self.notes: tuple[DataNote, ...] = ()

    @cached_property
    def counts(self) -> Ints:
        """How many rows have each spelling."""
        return np.bincount(self.codes + 1, minlength=len(self.spellings) + 1)[1:]

    @cached_property
    def as_spelled(self) -> Levels:
        """The column with each spelling as a level, in code-point order."""
        names = list(self.spellings)
        return regroup(self.codes, names, {name: name for name in sorted(names)})

    def note(self, kind: ReadingDecision, /, **values: Any) -> None:
        """Record a note on the column."""
        self.notes = without_repeats(self.notes, [kind.note(self.name, **values)])


def text_levels(distinct: Spellings, known: Sequence[str], answers: Collection[str] = ()) -> Levels:
    """A text column as levels in code-point order, with markers turned into missing values.

    Each merger of spellings and each marker is recorded as a note on `distinct`.

    Parameters
    ----------
    distinct : Spellings
        The column.
    known : sequence of str
        A fitted model's levels, whose spellings are used wherever they match. If it is empty, as in
        training, the column's own variants of a level are merged.
    answers : collection of str
        Markers, in lower case, that are known to be real levels here, such as "none".
    """
    known_set = set(known)
    spellings = list(distinct.spellings)
    if known_set.issuperset(spellings):
        return distinct.as_spelled
    written = [cell if cell in known_set else tidy(cell) for cell in spellings]
    names = respell(written, known) if known else _merge_cases(written, distinct)
    changed = {old: new for old, new in zip(written, names, strict=True) if old != new}
    levels = set(names)
    possible_markers = {name for name in levels if may_mark_missing(name)}
    # A model's levels alone decide, so that a prediction does not depend on the other rows.
    ordinary = {name for name in known_set or levels if not may_mark_missing(name)}
    missing = {name for name in possible_markers - known_set if marks_missing(name, ordinary)}
    missing = {name for name in missing if name.lower() not in answers}
    if merged := [old for old, new in changed.items() if new not in missing]:
        distinct.note(ReadingDecision.MERGED_SPELLINGS, spellings=merged, level=changed[merged[0]])
    if not known and (case_variants := _alike_but_for_case(levels - missing)):
        distinct.note(ReadingDecision.KEPT_CASES, levels=case_variants)
    if markers := sorted(missing - {""}):
        distinct.note(ReadingDecision.MISSING_MARKERS, markers=markers)
    if kept := sorted(possible_markers - missing - known_set):
        distinct.note(ReadingDecision.KEPT_MARKERS, markers=kept)
    if names == spellings and not missing:
        return distinct.as_spelled
    return regroup(distinct.codes, names, {name: name for name in sorted(levels - missing)})


def _merge_cases(names: list[str], distinct: Spellings) -> list[str]:
    """Each name replaced by the commonest variant of its level."""
    if len({fold(name).removesuffix(".").lower() for name in names}) == len(names):
        return names
    counts: Counter[str] = Counter()
    for name, count in zip(names, distinct.counts.tolist(), strict=True):
        counts[name] += count
    commonest = commonest_spellings(counts)
    return [commonest[name] for name in names]


def _alike_but_for_case(levels: set[str]) -> list[str]:
    """The levels, other than single letters, that differ from another only in case."""
    if len(set(map(str.lower, levels))) == len(levels):
        return []
    counts = Counter(map(str.lower, levels))
    return sorted(level for level in levels if len(level) > 1 and counts[level.lower()] > 1)


def are_words(texts: Sequence[str]) -> bool:
    """Whether a column's distinct cells can only be categories, such as "east" or "18-25".

    None may look like a number or a date, and at least one must not be a missing value.
    """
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
    """A frame's text that can only be categories, as `are_words` has found.

    For any reading but its levels, `as_written` gives the same column as `WrittenCells`.
    """

    spellings: Spellings
    as_written: Callable[[], Cells]

    def infer(self) -> Numbers | Levels:
        return self.levels(())

    def numbers(self) -> Numbers:
        return self.as_written().numbers()

    def dates(self, day_first: bool | None) -> Numbers:
        return self.as_written().dates(day_first)

    def levels(self, known: Sequence[str]) -> Levels:
        return text_levels(self.spellings, known)

    def text(self) -> "pl.Series":
        return self.as_written().text()

    def first_texts(self) -> Sequence[str]:
        return list(self.spellings.spellings[:EXAMINED_TEXTS])

    @property
    def notes(self) -> Sequence[DataNote]:
        return self.spellings.notes


def are_only_markers(texts: Sequence[str]) -> bool:
    """Whether each of a column's distinct cells would mark a missing number or date."""
    return all(text.strip(" ").lower() in NUMBER_MARKERS for text in texts)


class MarkerCells(WordCells):
    """A frame's text that has nothing but markers, as when a single row's cell is "" or "NA"."""

    def infer(self) -> Numbers | Levels:
        column = self.levels(())
        return column if column.levels else self.numbers()

    def numbers(self) -> Numbers:
        return Numbers(np.full(len(self.spellings.codes), np.nan))

    def dates(self, day_first: bool | None) -> Numbers:
        return Numbers(self.numbers().values, is_date=True)
