"""The two forms in which a table hands out a column."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ogive._util.arrays import Floats, Ints, Mask

Label = str | int | float | bool
LevelCodes = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Numbers:
    """A numeric or date column. `values` may be the caller's own memory: never write to it.

    NaN is a gap. Dates are days since 1970-01-01 UTC. `day_first` tells how dates such as
    03/04/2024 were read, and is None where the column did not raise the question.
    `special` has any codes that are known to be no quantities, grouped by their indicators.
    """

    values: Floats
    is_date: bool = False
    day_first: bool | None = None
    special: tuple[tuple[float, ...], ...] = ()

    @property
    def is_missing(self) -> Mask:
        """Which rows have no value."""
        return np.isnan(self.values)

    @property
    def quantities(self) -> Floats:
        """The values, with NaN for codes too."""
        if not self.special:
            return self.values
        return np.where(np.isin(self.values, sum(self.special, ())), np.nan, self.values)

    def take(self, rows: Ints | slice) -> "Numbers":
        """The column at these rows."""
        return replace(self, values=self.values[rows])


@dataclass(frozen=True, eq=False)
class Levels:
    """A categorical column: `codes` index `levels`, and -1 is a gap.

    `labels` are the levels as typed Python values. There may be levels that no row has.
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
        return replace(self, codes=self.codes[rows])
