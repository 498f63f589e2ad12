"""Tile operations on compressed sparse rows, whose entries may be in any order."""

from typing import NamedTuple

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive.numerics.kernels.dense import prefetch
from ogive.numerics.kernels.intrinsics import gather_rows, scatter_row
from ogive.numerics.kernels.jit import kernel, scalar


class Compressed(NamedTuple):
    """Row r has the entries from starts[r] to starts[r + 1].

    `starts` and `columns` are unsigned, or Numba would test each index for wrap-around.
    """

    starts: Array
    columns: Array
    values: Array


@scalar
def _product(rows: Compressed, coef: Floats, row: int) -> float:
    """Two plain sums. Vectorised, they would use gather instructions, which are slower."""
    starts, columns, values = rows
    e, end, one = starts[row], starts[row + 1], np.uintp(1)
    even = odd = 0.0
    while e + one < end:
        even += values[e] * coef[columns[e]]
        odd += values[e + one] * coef[columns[e + one]]
        e += one + one
    if e < end:
        even += values[e] * coef[columns[e]]
    return even + odd


def _scores(rows: Compressed, coef: Floats, start: int, scores: Floats) -> None:
    for i in range(len(scores)):
        scores[i] += _product(rows, coef, start + i)


def _sums(rows: Compressed, factors: Floats, start: int, sums: Floats) -> None:
    starts, columns, values = rows
    tile = np.intp(starts[start + len(factors)] - starts[start])
    for i in range(len(factors)):
        factor, first, end = factors[i], starts[start + i], starts[start + i + 1]
        # This tile is in the cache by now, so memory would idle.
        for ahead in range(np.intp(first) + tile, np.intp(end) + tile, 8):
            prefetch(np.intp(values.ctypes.data) + ahead * values.itemsize)
            prefetch(np.intp(columns.ctypes.data) + ahead * columns.itemsize)
        for e in range(first, end):
            sums[columns[e]] += values[e] * factor


def _class_scores(rows: Compressed, coef: Floats, start: int, scores: Floats) -> None:
    starts, columns, values = rows
    for i in range(len(scores)):
        gather_rows(scores, i, coef, columns, values, starts[start + i], starts[start + i + 1])


def _class_sums(rows: Compressed, factors: Floats, start: int, sums: Floats) -> None:
    starts, columns, values = rows
    for i in range(len(factors)):
        scatter_row(sums, factors, i, columns, values, starts[start + i], starts[start + i + 1])


TILES = {Compressed: [(_scores, _sums), (_class_scores, _class_sums)]}


@kernel
def repeats_a_column(rows: Compressed, start: int, stop: int, width: int) -> bool:
    """Whether some row has two entries in one column."""
    starts, columns, _ = rows
    last_row = np.full(width, -1)
    for r in range(start, stop):
        falls = 0
        for e in range(starts[r] + np.uintp(1), starts[r + 1]):
            falls += columns[e] <= columns[e - np.uintp(1)]
        if falls:
            for e in range(starts[r], starts[r + 1]):
                if last_row[columns[e]] == r:
                    return True
                last_row[columns[e]] = r
    return False


@kernel
def add_moments(rows: Compressed, weights: Floats, start: int, stop: int, sums: Floats) -> None:
    """Add each column's weighted sum, and that of its squares, to its row of `sums`."""
    starts, columns, values = rows
    for r in range(start, stop):
        for e in range(starts[r], starts[r + 1]):
            weighted = weights[r] * values[e]
            sums[columns[e], 0] += weighted
            sums[columns[e], 1] += weighted * values[e]


@kernel
def keep_columns(rows: Compressed, places: Array, start: int, stop: int, out: Compressed) -> int:
    """Copy the entries whose columns have `places`, which are else -1, and count them.

    `out` has room for all of the span's entries, and gets the end of each row as its `starts`.
    """
    (starts, columns, values), count = rows, np.uintp(0)
    for r in range(start, stop):
        for e in range(starts[r], starts[r + 1]):
            place = places[columns[e]]
            out.columns[count], out.values[count] = place, values[e]
            count += np.uintp(place >= 0)  # a branch here could not be predicted
        out.starts[r - start] = count
    return int(count)


@kernel
def add_lengths(
    rows: Compressed, scale: Floats, cap: float, start: int, stop: int, out: Floats
) -> None:
    """Add each row's squared length in units of 1 / `scale`; no column counts for over `cap`."""
    starts, columns, values = rows
    for r in range(start, stop):
        for e in range(starts[r], starts[r + 1]):
            square = (values[e] * scale[columns[e]]) ** 2
            out[r] += square if square < cap else cap


@kernel
def add_gram(rows: Compressed, chosen: Ints, weights: Floats, gram: Floats) -> None:
    """Add half of the chosen rows' weighted products, behind a leading 1.

    The whole is this half plus its transpose, so the order of a row's entries does not matter.
    """
    starts, columns, values = rows
    inner = gram[1:, 1:]
    for i in range(len(chosen)):
        first = starts[chosen[i]]
        gram[0, 0] += weights[i] / 2
        for e in range(first, starts[chosen[i] + 1]):
            column, weighted = columns[e], weights[i] * values[e]
            gram[column + 1, 0] += weighted
            inner[column, column] += weighted * values[e] / 2
            for earlier in range(first, e):
                inner[column, columns[earlier]] += weighted * values[earlier]
