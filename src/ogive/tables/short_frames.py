"""The plain cells of a short frame, which cost less to read than a column does to type.

No rule of reading is decided here. Any other cell leaves its column to the `Table`.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from ogive._util.arrays import Array, Floats
from ogive.tables.columns import Levels
from ogive.tables.formatting import spell
from ogive.tables.spelling import NUMBER_MARKERS, match_levels, tidy

SHORT = 4096  # rows
FEW = 64  # rows whose numbers are read faster as Python's objects than as a column

_NUMBERS = {float, int, bool, np.float64, np.int64, np.bool_}
_GAPS = dict.fromkeys(["NoneType", "NAType"], math.nan)  # by name, so as not to import pandas
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_EPOCH = datetime(1970, 1, 1)


@dataclass
class ShortFrame:
    """`whole` has a row for each column, if that is cheap. Otherwise they are fetched by place."""

    length: int
    fetch: Callable[[int], Any]
    whole: Array | None
    reads_text: bool

    def _cells(self, place: int) -> Sequence[Any]:
        column = self.fetch(place) if self.whole is None else self.whole[place]
        if type(column) is list:
            return column
        if type(column) is np.ndarray and column.dtype.kind in "biufOU":
            return list(column.tolist())
        return column.to_list() if hasattr(column, "to_list") else [...] * self.length

    def numbers(self, places: list[int]) -> Floats:
        """A row for each column. Infinity stands for a cell that is not plain."""
        if self.whole is not None and self.whole.dtype.kind in "biuf":
            return np.ascontiguousarray(self.whole[places], np.float64)
        if self.length > FEW:
            return np.full((len(places), self.length), np.inf)
        values = [
            cell if type(cell) in _NUMBERS else _GAPS.get(type(cell).__name__, math.inf)
            for place in places
            for cell in self._cells(place)
        ]
        return np.array(values, np.float64).reshape(len(places), self.length)

    def days(self, place: int) -> list[float] | float:
        """A column's days since 1970, with infinity likewise."""
        return math.inf if self.length > FEW else [self._day(cell) for cell in self._cells(place)]

    def _day(self, cell: Any) -> float:
        if self.reads_text and type(cell) is str and _ISO_DAY.fullmatch(cell):
            with suppress(ValueError):
                cell = date.fromisoformat(cell)
        if type(cell) is date:
            return (cell - _EPOCH.date()).days
        if isinstance(cell, datetime) and cell.tzinfo is None and cell == cell:
            return (cell - _EPOCH) // timedelta(microseconds=1) / 86_400e6
        return _GAPS.get(type(cell).__name__, math.inf)

    def codes(self, place: int, known: Mapping[str, int], gap: int) -> list[int | None]:
        """Each cell's code, or None unless it is a gap or exactly a known level."""

        def code(cell: Any) -> int | None:
            if type(cell) not in _NUMBERS:
                return gap if type(cell).__name__ in _GAPS else None
            if cell != cell:
                return gap
            # Beside floats in `whole`, a larger integer has been rounded.
            return known.get(spell(cell)) if -(2**53) < float(cell) < 2**53 else None

        return [known.get(c) if type(c) is str else code(c) for c in self._cells(place)]

    def words(self, place: int, known: Mapping[str, int]) -> Levels | None:
        """The column's levels, if those not `known` are tidy words: no numbers, and no gaps."""
        cells = self._cells(place)
        if set(map(type, cells)) != {str}:
            return None
        numbering = {name: code for code, name in enumerate(sorted(set(cells)))}
        if len({name.casefold() for name in numbering}) < len(numbering):
            return None  # merging them deserves a note
        for name in numbering:
            is_word = name[:1].isalpha() and name == tidy(name)
            if name not in known and (not is_word or name.lower() in NUMBER_MARKERS):
                return None
        codes, names = np.array([numbering[cell] for cell in cells], np.int32), tuple(numbering)
        return match_levels(Levels(codes, names, names), list(known))
