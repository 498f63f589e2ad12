"""A shortcut for predicting on a few rows, where inferring types costs more than the arithmetic.

It reads only simple cells: numbers and dates, as objects or in the one way that JSON writes them; a
model's known levels; plain words; and missing values. For any other cell it returns a sentinel
(infinity or None), and the caller then reads that column through the `Table`. So no rule of reading
is decided here.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, Final

import numpy as np

from ogive._util.arrays import Array, Floats
from ogive.tables.columns import Levels
from ogive.tables.formatting import spell
from ogive.tables.spelling import NUMBER_MARKERS, match_levels, tidy

#: The most rows that a frame may have for this shortcut.
SHORT: Final = 4096
#: Up to this many rows, numbers are read faster as Python objects than as a column.
FEW: Final = 64

_NUMBER_TYPES: Final = {float, int, bool, np.float64, np.int64, np.bool_}
# The types of None and pandas.NA, by name so as not to import pandas.
_MISSING_TYPES: Final = dict.fromkeys(["NoneType", "NAType"], math.nan)
# A numeral, unless its point could also stand between thousands, as in 1.234.
_NUMERAL: Final = re.compile(r"-?(?![1-9]\d{0,2}\.\d{3}$)(0|[1-9]\d{0,14})(\.\d+)?", re.ASCII)
_ISO_MOMENT: Final = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[T ]([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?"
    r"(?:Z|([+-])(\d\d):(\d\d))?)?",
    re.ASCII,
)
# A new level that is a word, a whole number, or a code such as 4th or 10-12, which is no numeral.
_SIMPLE_LEVEL: Final = re.compile(r"[^\W\d_].*|[0-9]+([a-df-zA-DF-Z].*|-[0-9].*)?")
_EPOCH: Final = datetime(1970, 1, 1)


@dataclass
class ShortFrame:
    """Direct access to the cells of a frame with at most `SHORT` rows."""

    #: The number of rows.
    length: int
    #: Gives the frame's column at a position. It is used if `whole` is None.
    fetch: Callable[[int], Any]
    #: All cells, in the shape (n_columns, n_rows), if that is cheap to get.
    whole: Array | None
    #: Whether text may stand for a date or a number with a decimal point, as it may in a file.
    reads_text: bool

    def _cells(self, position: int) -> Sequence[Any]:
        """A column as a list. An unfamiliar container gives Ellipsis, which is no simple cell."""
        column = self.fetch(position) if self.whole is None else self.whole[position]
        if type(column) is list:
            return column
        if type(column) is np.ndarray and column.dtype.kind in "biufOU":
            return list(column.tolist())
        return column.to_list() if hasattr(column, "to_list") else [...] * self.length

    def numbers(self, positions: list[int]) -> Floats:
        """The columns at these positions, in the shape (len(positions), n_rows).

        A missing value is NaN, and a cell that is not a simple number is infinity. Beyond `FEW`
        rows, every cell is infinity unless `whole` is numeric.
        """
        if self.whole is not None and self.whole.dtype.kind in "biuf":
            return np.ascontiguousarray(self.whole[positions], np.float64)
        if self.length > FEW:
            return np.full((len(positions), self.length), np.inf)
        values = [
            cell if type(cell) in _NUMBER_TYPES else self._number(cell)
            for position in positions
            for cell in self._cells(position)
        ]
        return np.array(values, np.float64).reshape(len(positions), self.length)

    def _number(self, cell: Any) -> float:
        """A cell of another type as a number: NaN if it is missing, and infinity if not simple."""
        if self.reads_text and type(cell) is str and _NUMERAL.fullmatch(cell):
            return float(cell)
        return _MISSING_TYPES.get(type(cell).__name__, math.inf)

    def days(self, position: int) -> list[float] | float:
        """A date column as days since 1970, with infinity for a cell that is not a simple date.

        Beyond `FEW` rows, the result is a single infinity.
        """
        if self.length > FEW:
            return math.inf
        return [self._day(cell) for cell in self._cells(position)]

    def _day(self, cell: Any) -> float:
        """One cell as days since 1970: NaN if it is missing, and infinity if it is not simple."""
        if self.reads_text and type(cell) is str and (parts := _ISO_MOMENT.fullmatch(cell)):
            with suppress(ValueError):  # the calendar has no such day
                return _iso_days(*parts.groups("0"))
        if type(cell) is date:
            return (cell - _EPOCH.date()).days
        if isinstance(cell, datetime) and cell.tzinfo is None and cell == cell:  # not NaT
            return (cell - _EPOCH) // timedelta(microseconds=1) / 86_400e6
        return _MISSING_TYPES.get(type(cell).__name__, math.inf)

    def codes(self, position: int, known: Mapping[str, int], missing_code: int) -> list[int | None]:
        """The code of each cell of a categorical column.

        It comes from `known` if the cell is exactly a level there, and is `missing_code` for a
        missing value. Any other cell gets None.
        """

        def code(cell: Any) -> int | None:
            if type(cell) not in _NUMBER_TYPES:
                return missing_code if type(cell).__name__ in _MISSING_TYPES else None
            if cell != cell:  # NaN
                return missing_code
            # From 2**53 on, an integer may have been rounded, if `whole` holds it as a float.
            return known.get(spell(cell)) if -(2**53) < float(cell) < 2**53 else None

        return [
            known.get(cell) if type(cell) is str else code(cell) for cell in self._cells(position)
        ]

    def texts(self, position: int) -> list[str] | None:
        """A text column's cells, with "" for a missing value; or None if any is of another type."""
        cells = ["" if _is_missing(cell) else cell for cell in self._cells(position)]
        return cells if set(map(type, cells)) == {str} else None

    def words(self, position: int, known: Mapping[str, int]) -> Levels | None:
        """A text column as levels, or None unless every level outside `known` is simple.

        A decimal, a marker of missing values or a pair of case variants needs the `Table`.
        """
        cells = self._cells(position)
        if set(map(type, cells)) != {str}:
            return None
        numbering = {name: code for code, name in enumerate(sorted(set(cells)))}
        if len({name.casefold() for name in numbering}) < len(numbering):
            return None  # merging them deserves a note
        for name in numbering:
            is_simple = _SIMPLE_LEVEL.fullmatch(name) and name == tidy(name)
            if name not in known and (not is_simple or name.lower() in NUMBER_MARKERS):
                return None
        codes = np.array([numbering[cell] for cell in cells], np.int32)
        names = tuple(numbering)
        return match_levels(Levels(codes, names, names), list(known))


def _is_missing(cell: Any) -> bool:
    return type(cell).__name__ in _MISSING_TYPES or (type(cell) is float and math.isnan(cell))


def _iso_days(
    day: str, hour: str, minute: str, second: str, sign: str, zone_hour: str, zone_minute: str
) -> float:
    """Days since 1970 UTC from the parts of an ISO timestamp, rounded just as `dates` does it."""
    offset = (int(zone_hour) * 60 + int(zone_minute)) * (-1 if sign == "-" else 1)
    seconds = (int(hour) * 60 + int(minute) - offset) * 60 + float(second)
    return (date.fromisoformat(day) - _EPOCH.date()).days + seconds / 86_400
