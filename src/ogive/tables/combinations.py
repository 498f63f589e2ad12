"""Several columns that label groups together, as in the formula's `strata(town, age)`.

A `Combination` serves wherever one column's name does: `Table.levels` gives a level for each
combination of values that occurs.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from ogive._util.arrays import Ints
from ogive.tables.columns import Levels


class Combination(str):
    """The name "a:b" of the groups that the `columns` a and b label together."""

    columns: tuple[str, ...]

    def __new__(cls, *columns: str) -> Self:
        name = super().__new__(cls, ":".join(columns))
        name.columns = columns
        return name

    def __getnewargs__(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.columns


def combined_name(columns: Sequence[str]) -> str:
    """The name of the groups that one column or several label."""
    return Combination(*columns) if len(columns) > 1 else columns[0]


def columns_named(name: str) -> tuple[str, ...]:
    """The table's columns that a name stands for: those of a `Combination`, or else itself."""
    return name.columns if isinstance(name, Combination) else (name,)


def combination_codes(columns: Sequence[Ints]) -> Ints:
    """Number the distinct combinations of several columns of codes from 0; -1 if any is missing."""
    is_complete = np.min(columns, axis=0) >= 0
    codes = np.zeros(np.count_nonzero(is_complete), np.intp)
    for k, column in enumerate(columns if len(codes) else ()):
        extended = codes * (int(column.max()) + 1) + column[is_complete]
        if k:
            codes = np.unique(extended, return_inverse=True)[1]
        else:  # codes are small, and need no sorting
            codes = (np.cumsum(np.bincount(extended) > 0) - 1)[extended]
    numbers = np.full(len(is_complete), -1, np.intp)
    numbers[is_complete] = codes
    return numbers


def combined_levels(columns: Sequence[Levels]) -> Levels:
    """A level such as "Leeds:40" for each combination that occurs; missing where any part is."""
    codes = combination_codes([column.codes for column in columns])
    complete = np.flatnonzero(codes >= 0)
    examples = np.empty(codes.max(initial=-1) + 1, np.intp)
    examples[codes[complete]] = complete
    parts = ([column.levels[k] for k in column.codes[examples].tolist()] for column in columns)
    levels = tuple(map(":".join, zip(*parts, strict=True)))
    return Levels(codes.astype(np.int32), levels, levels)
