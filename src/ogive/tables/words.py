"""A frame's text that can only be categories, such as "east", "site 12" or "18-25".

It is read without polars, so it can be read in a forked process too.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from ogive._util.diagnostic import DataNote
from ogive.tables.columns import Levels, Numbers
from ogive.tables.dates import WEEKDAYS
from ogive.tables.distinct import Spellings, text_levels
from ogive.tables.months import MONTH_NUMBERS
from ogive.tables.numerals import UNIT
from ogive.tables.spelling import NUMBER_MARKERS
from ogive.tables.table import Cells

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
