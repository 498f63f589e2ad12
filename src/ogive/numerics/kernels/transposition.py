"""The transpose of a compressed matrix, by a counting sort on the thread pool."""

from typing import Final

import numpy as np

from ogive._util.arrays import Array
from ogive.numerics.kernels.intrinsics import prefetch
from ogive.numerics.kernels.jit import kernel
from ogive.numerics.kernels.sparse import Compressed
from ogive.numerics.kernels.threads import chunk_bounds, each

_ENTRY_COST: Final = 6  # in multiply-adds, since each is written to a distant place
_LOOK_AHEAD: Final = 24  # entries


@kernel
def _count_entries(rows: Compressed, start: int, stop: int, counts: Array) -> None:
    """Add the number of entries that each column has in these rows to `counts`."""
    for entry in range(rows.starts[start], rows.starts[stop]):
        counts[rows.columns[entry]] += np.uintp(1)


@kernel
def _counts_to_places(counts: Array, starts: Array) -> None:
    """Replace counts by where those entries begin, for each chunk and column, and fill `starts`."""
    place = np.uintp(0)
    for column in range(counts.shape[1]):
        starts[column] = place
        for chunk in range(len(counts)):
            count = counts[chunk, column]
            counts[chunk, column] = place
            place += count
    starts[-1] = place


@kernel
def _place_entries(rows: Compressed, start: int, stop: int, places: Array, out: Compressed) -> None:
    """Write each entry of these rows to its column's next place in `out`."""
    starts, columns, values = rows
    last = np.uintp(len(columns) - 1)
    for row in range(start, stop):
        for entry in range(starts[row], starts[row + 1]):
            ahead = np.intp(places[columns[min(entry + np.uintp(_LOOK_AHEAD), last)]])
            prefetch(np.intp(out.columns.ctypes.data) + ahead * out.columns.itemsize)
            prefetch(np.intp(out.values.ctypes.data) + ahead * out.values.itemsize)
            place = places[columns[entry]]
            places[columns[entry]] = place + np.uintp(1)
            out.columns[place] = row
            out.values[place] = values[entry]


def transposed(rows: Compressed, n_columns: int) -> Compressed:
    """The transpose in float64, with the entries of each of its rows in order. Repeats are kept."""
    n_rows = len(rows.starts) - 1
    size = len(rows.values)
    bounds = chunk_bounds(n_rows, _ENTRY_COST * size / max(n_rows, 1), 2 * n_columns)
    chunks = range(len(bounds))
    places = np.zeros((len(bounds), n_columns), np.uintp)
    out = Compressed(np.empty(n_columns + 1, np.uintp), np.empty(size, np.uint32), np.empty(size))
    each(lambda k: _count_entries(rows, *bounds[k], places[k]), chunks)
    _counts_to_places(places, out.starts)
    each(lambda k: _place_entries(rows, *bounds[k], places[k], out), chunks)
    return out
