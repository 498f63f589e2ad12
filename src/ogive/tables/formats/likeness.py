"""Whether a row is data or names, judged by how its cells resemble those below them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from ogive.tables.formats.raw import NUMERIC
from ogive.tables.spelling import NUMBER_MARKERS

Row = Sequence[str]
Rows = Sequence[Row]

_FIGURE = re.compile(r"\d")
_YEAR = re.compile(r"(19|20)\d\d")
_PLAIN = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_ENOUGH = 10  # cells, to show a column's habits


@dataclass
class Top:
    """A cell, and the cells below it that are not gaps."""

    cell: str
    below: list[str]

    @cached_property
    def is_number(self) -> bool:
        """Whether it is a number, or a date in figures."""
        return bool(NUMERIC.fullmatch(self.cell))

    @property
    def heads_numbers(self) -> bool:
        """Whether it is a word above numbers, or above such cells as 12 kg or P017."""
        if self.is_number or self.cell in self.below:
            return False
        if self._mostly(NUMERIC):
            return True
        with_figures = all(map(_FIGURE.search, self.below))
        return bool(self.below) and with_figures and not _FIGURE.search(self.cell)

    @property
    def is_tick(self) -> bool:
        """Whether each cell below that is not a gap repeats it."""
        return set(self.below) == {self.cell}

    @property
    def recurs(self) -> bool:
        """Whether it is one of its column's levels."""
        return self.cell in self.below and not self.is_tick

    @property
    def is_prose(self) -> bool:
        """Whether it is a sentence above others."""
        return self.cell.count(" ") > 2 and 2 * sum(" " in c for c in self.below) > len(self.below)

    @property
    def stands_out(self) -> bool:
        """Whether it would be a surprise as a value of its column."""
        if self.cell in self.below or not self.below:
            return False
        if self.is_number and self._mostly(NUMERIC):
            return self._is_odd_number
        lone = sum(count == 1 for count in Counter(self.below).values())
        return self.is_number or self.heads_numbers or _ENOUGH * lone < len(self.below)

    @property
    def _is_odd_number(self) -> bool:
        if not _PLAIN.fullmatch(self.cell):  # a date, above numbers
            return len(_FIGURE.findall(self.cell)) >= 6 and self._mostly(_PLAIN)
        if _YEAR.fullmatch(self.cell):
            return not self._mostly(_YEAR)
        sizes = [abs(_value(cell)) for cell in self.below if _PLAIN.fullmatch(cell)]
        if len(sizes) < _ENOUGH:
            return False
        size = abs(_value(self.cell))
        is_lone_integer = self.cell.isdigit() and not any(map(float.is_integer, sizes))
        return is_lone_integer or size > 10 * max(sizes) + 1

    def _mostly(self, pattern: re.Pattern[str]) -> bool:
        """Whether the cells below match, but for a typo, a total or a note."""
        odd = sum(not pattern.fullmatch(cell) for cell in self.below)
        return 2 * odd < len(self.below) and odd <= 2 + len(self.below) // 20


def tops(rows: Rows) -> Iterator[Top]:
    """Each cell of the first row that is not a gap. Repeats of that row, as in joined files, go."""
    first, below = rows[0], [row for row in rows[1:] if row != rows[0]]
    for at, cell in enumerate(first):
        if not _is_gap(cell):
            yield Top(cell, [row[at] for row in below if at < len(row) and not _is_gap(row[at])])


def is_surely_names(rows: Rows) -> bool:
    """Whether the first row has a word above a column of numbers."""
    return bool(rows) and any(top.heads_numbers for top in tops(rows))


def is_data(rows: Rows) -> bool | None:
    """Whether the first row is data rather than names; None if as much speaks for either."""
    if is_surely_names(rows):
        return False
    cells = list(tops(rows))
    numbers = [top for top in cells if top.is_number]
    words = [top for top in cells if not top.is_number]
    alike, unlike = sum(top.recurs for top in words), sum(top.stands_out for top in words)
    if not numbers:  # a column is often named after one of its levels
        return alike > 0 and alike + sum(top.is_prose for top in words) > max(1, 3 * unlike)
    if alike > unlike:
        return True
    odd = sum(top.stands_out for top in numbers)
    names = [top.cell for top in numbers]
    if not _count_up(names):
        alike += len(numbers) - odd
    elif len(names) > 3 or names == ["0", "1", "2"]:  # items, years or the positions of pandas
        return False
    unlike += odd
    return None if alike == unlike else alike > unlike


def _count_up(cells: list[str]) -> bool:
    """Whether they are whole numbers, each one more than the last."""
    are_whole = len(cells) > 1 and all(cell.isdecimal() and len(cell) < 10 for cell in cells)
    return are_whole and all(int(b) == int(a) + 1 for a, b in pairwise(cells))


def _is_gap(cell: str) -> bool:
    return cell.lower() in NUMBER_MARKERS


def _value(cell: str) -> float:
    return float(cell.replace(",", "."))
