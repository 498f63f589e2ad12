"""Many short numeric columns as one matrix, so that NumPy is called once for all and not for each.

In a frame of a few hundred rows and thousands of columns, as of genes or of an embedding, fetching
and checking one column costs far more than its arithmetic. Such matrices have the shape
(n_columns, n_rows) throughout, so that iterating over one gives its columns.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Final

import numpy as np

from ogive._util.arrays import Array, Floats

#: From this many columns on, typing them one by one would cost more than the fit.
MIN_WIDE_COLUMNS: Final = 200
# From here on, an integer may have been rounded on its way into a matrix of floats.
_LEAST_INEXACT: Final = 2.0**53
# The cells of a matrix that stays in the processor's cache, with its temporary copies.
_CACHED_CELLS: Final = 2**16


@dataclass(frozen=True, eq=False)
class NumberBlock:
    """Those columns of a frame that are stored as plain numbers, and need no closer look."""

    #: Of shape (n_columns, n_rows), in any numeric type and layout. It may be the caller's memory.
    values: Array
    #: Each column's index in `values`, by name.
    places: dict[str, int]
    #: The type that the frame stores each column in.
    dtypes: Sequence[Any]
    #: Whether no value is missing.
    is_complete: bool
    #: Given a column's name and its `values`, returns its `Cells`.
    convert: Callable[..., Any]

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        values: Array,
        dtypes: Sequence[Any],
        convert: Callable[..., Any],
    ) -> "NumberBlock":
        """The block of these columns, without any that have an infinite or a huge value."""
        if not values.flags.forc:
            values = np.ascontiguousarray(values)
        extent = max(-float(values.min(initial=0)), float(values.max(initial=0)))
        if not extent < _LEAST_INEXACT:
            is_huge = np.abs(values, dtype=np.float64) >= _LEAST_INEXACT
            is_plain = np.asarray(~is_huge.any(axis=1))
            if not is_plain.all():
                names = list(compress(names, is_plain))
                dtypes = list(compress(dtypes, is_plain))
                values = values[is_plain]
        places = dict(zip(names, range(len(names)), strict=True))
        return cls(values, places, dtypes, not np.isnan(extent), convert)

    def numbers(self, name: str) -> Floats:
        """One column, with NaN for a missing value."""
        column: Floats = self.values[self.places[name]].astype(np.float64, copy=False)
        return column

    def cells(self, name: str) -> Any:
        """One column as the frame stored it."""
        place = self.places[name]
        values = self.values[place].astype(self.dtypes[place], copy=False)
        return self.convert(name, values=values)

    def matrix(self, names: Sequence[str]) -> Array | None:
        """Some columns, of shape (len(names), n_rows), or None if the block lacks any of them."""
        places = [self.places.get(name, -1) for name in names]
        return None if -1 in places else self.values[as_slice_if_consecutive(places)]

    def owned(self) -> "NumberBlock":
        """The same columns, in memory that no caller can change."""
        is_own_copy = self.values.base is None and self.values.flags.c_contiguous
        return self if is_own_copy else replace(self, values=np.array(self.values, order="C"))


#: The block of a table that has none.
NO_BLOCK: Final = NumberBlock(np.empty((0, 0)), {}, (), True, np.asarray)


def as_slice_if_consecutive(positions: list[int]) -> slice | list[int]:
    """An index for one or more `positions`: if possible a slice, which selects without copying."""
    start = positions[0]
    stop = positions[-1] + 1
    return slice(start, stop) if positions == list(range(start, stop)) else positions


def stacked(columns: Sequence[Floats]) -> Iterator[Floats]:
    """Columns of equal length, in order, as matrices that are small enough for the cache.

    Each has the shape (some columns, n_rows). A column that is too long to share one is not copied.
    """
    step = max(1, _CACHED_CELLS // (len(columns[0]) or 1)) if columns else 1
    for start in range(0, len(columns), step):
        yield columns[start][None] if step == 1 else np.array(columns[start : start + step])
