"""The two kinds of typed column that a table hands out: `Numbers` and `Levels` (a factor)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ogive._util.arrays import Floats, Ints, Mask
from ogive.tables.as_of import AsOf

#: A level as the Python value that it stands for, such as 3 for the level "3".
Label = str | int | float | bool
LevelCodes = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Numbers:
    """A numeric or date column.

    Attributes
    ----------
    values : array of shape (n_rows,)
        NaN is a missing value. It may be the caller's own memory: never write to it.
    is_date : bool
        Whether the values are dates: days since 1970-01-01 UTC, or days before any `as_of`.
    day_first : bool or None
        How dates such as 03/04/2024 were read; None if the order of day and month did not matter.
    special : tuple of tuples of float
        Special codes, such as -9 for "refused", which are not quantities. The codes of one inner
        tuple share an indicator in the model.
    as_of : AsOf or None
        What the dates are counted back from.
    """

    values: Floats
    is_date: bool = False
    day_first: bool | None = None
    special: tuple[tuple[float, ...], ...] = ()
    as_of: AsOf | None = None

    @property
    def is_missing(self) -> Mask:
        """Which rows have no value."""
        return np.isnan(self.values)

    @property
    def quantities(self) -> Floats:
        """The values, with NaN in place of the special codes."""
        if not self.special:
            return self.values
        return np.where(np.isin(self.values, sum(self.special, ())), np.nan, self.values)

    def take(self, rows: Ints | slice) -> "Numbers":
        """The column at these rows."""
        return Numbers(self.values[rows], self.is_date, self.day_first, self.special, self.as_of)


@dataclass(frozen=True, eq=False)
class Levels:
    """A categorical column.

    Attributes
    ----------
    codes : array of shape (n_rows,)
        Each row's index into `levels`, or -1 for a missing value.
    levels : tuple of str
        The levels' names. There may be levels that no row has.
    labels : tuple
        The same levels as typed Python values.
    """

    codes: LevelCodes
    levels: tuple[str, ...]
    labels: tuple[Label, ...]

    @property
    def is_missing(self) -> Mask:
        """Which rows have no value."""
        return self.codes < 0

    def take(self, rows: Ints | slice) -> "Levels":
        """The column at these rows, with the same levels."""
        return Levels(self.codes[rows], self.levels, self.labels)
