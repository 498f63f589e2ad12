"""Kernels on a sparse matrix X in compressed rows (CSR), whose entries may be in any order.

The two products that `passes` needs come first: ``eta += tile @ coef`` and
``sums += tile.T @ factors``, where a tile is a few consecutive rows from `start` on. The other
kernels work on the rows from `start` to `stop`, or on `chosen` ones.
"""

from typing import Final, NamedTuple

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive.numerics.kernels.intrinsics import gather_rows, prefetch, scatter_row
from ogive.numerics.kernels.jit import kernel, scalar

_ENTRIES_PER_LINE: Final = 8  # float64 values in a cache line


class Compressed(NamedTuple):
    """A CSR matrix: row r has the `columns` and `values` from ``starts[r]`` to ``starts[r + 1]``.

    `starts` and `columns` are unsigned, or Numba would test each index for wrap-around.
    """

    starts: Array
    columns: Array
    values: Array


@scalar
def row_product(rows: Compressed, coef: Floats, row: int) -> float:
    """``X[row] @ coef``, as two scalar sums.

    Vectorised, the loop would use gather instructions, which are slower.
    """
    starts, columns, values = rows
    entry, end = starts[row], starts[row + 1]
    one = np.uintp(1)  # keeps the index unsigned
    even = odd = 0.0
    while entry + one < end:
        even += values[entry] * coef[columns[entry]]
        odd += values[entry + one] * coef[columns[entry + one]]
        entry += one + one
    if entry < end:
        even += values[entry] * coef[columns[entry]]
    return even + odd


def _predictors(rows: Compressed, coef: Floats, start: int, eta: Floats) -> None:
    for i in range(len(eta)):
        eta[i] += row_product(rows, coef, start + i)


def _sums(rows: Compressed, factors: Floats, start: int, sums: Floats) -> None:
    starts, columns, values = rows
    tile_entries = np.intp(starts[start + len(factors)] - starts[start])
    for i in range(len(factors)):
        factor = factors[i]
        first, end = starts[start + i], starts[start + i + 1]
        # This tile is in the cache by now, so memory is free to fetch the next.
        for ahead in range(
            np.intp(first) + tile_entries, np.intp(end) + tile_entries, _ENTRIES_PER_LINE
        ):
            prefetch(np.intp(values.ctypes.data) + ahead * values.itemsize)
            prefetch(np.intp(columns.ctypes.data) + ahead * columns.itemsize)
        for entry in range(first, end):
            sums[columns[entry]] += values[entry] * factor


def _class_predictors(rows: Compressed, coef: Floats, start: int, eta: Floats) -> None:
    starts, columns, values = rows
    for i in range(len(eta)):
        gather_rows(eta, i, coef, columns, values, starts[start + i], starts[start + i + 1])


def _class_sums(rows: Compressed, factors: Floats, start: int, sums: Floats) -> None:
    starts, columns, values = rows
    for i in range(len(factors)):
        scatter_row(sums, factors, i, columns, values, starts[start + i], starts[start + i + 1])


#: For `passes`: the two products for one linear predictor, and then for one per class.
TILES: Final = {Compressed: [(_predictors, _sums), (_class_predictors, _class_sums)]}


@kernel
def repeats_a_column(rows: Compressed, start: int, stop: int, width: int) -> bool:
    """Whether some row has two entries in one column. All columns are below `width`."""
    starts, columns, _ = rows
    last_seen_in = np.full(width, -1)
    for row in range(start, stop):
        out_of_order = 0
        for entry in range(starts[row] + np.uintp(1), starts[row + 1]):
            out_of_order += columns[entry] <= columns[entry - np.uintp(1)]
        if out_of_order:  # strictly rising columns cannot repeat
            for entry in range(starts[row], starts[row + 1]):
                if last_seen_in[columns[entry]] == row:
                    return True
                last_seen_in[columns[entry]] = row
    return False


@kernel
def add_moments(rows: Compressed, weights: Floats, start: int, stop: int, sums: Floats) -> None:
    """Add column j's weighted sum to `sums[j, 0]`, and its weighted squares to `sums[j, 1]`."""
    starts, columns, values = rows
    for row in range(start, stop):
        for entry in range(starts[row], starts[row + 1]):
            weighted = weights[row] * values[entry]
            sums[columns[entry], 0] += weighted
            sums[columns[entry], 1] += weighted * values[entry]


@kernel
def keep_columns(
    rows: Compressed, new_columns: Array, start: int, stop: int, out: Compressed
) -> int:
    """Copy the entries of some columns to `out`, and return how many there are.

    `new_columns` has each column's number in the copy, or -1 to leave it out. `out` needs room for
    all entries of these rows. Its `starts` gets the end of each row, with no leading zero.
    """
    starts, columns, values = rows
    count = np.uintp(0)
    for row in range(start, stop):
        for entry in range(starts[row], starts[row + 1]):
            # Every entry is written, and the next overwrites one that is left out, since a branch
            # here could not be predicted.
            column = new_columns[columns[entry]]
            out.columns[count], out.values[count] = column, values[entry]
            count += np.uintp(column >= 0)
        out.starts[row - start] = count
    return int(count)


@kernel
def add_lengths(
    rows: Compressed, scale: Floats, cap: float, start: int, stop: int, out: Floats
) -> None:
    """Add the squared length of each row x to `out`: the sum of ``min((x * scale) ** 2, cap)``."""
    starts, columns, values = rows
    for row in range(start, stop):
        for entry in range(starts[row], starts[row + 1]):
            square = (values[entry] * scale[columns[entry]]) ** 2
            out[row] += square if square < cap else cap


@kernel
def add_gram(rows: Compressed, chosen: Ints, weights: Floats, half: Floats) -> None:
    """Add to `half` an H with H + H' = Z' diag(weights) Z, for the `chosen` rows Z of [1, X].

    Each pair of entries goes to one side of the diagonal only. It does not matter which, so a
    row's entries may be in any order.
    """
    starts, columns, values = rows
    of_x = half[1:, 1:]
    for i in range(len(chosen)):
        first = starts[chosen[i]]
        half[0, 0] += weights[i] / 2
        for entry in range(first, starts[chosen[i] + 1]):
            column = columns[entry]
            weighted = weights[i] * values[entry]
            half[column + 1, 0] += weighted
            of_x[column, column] += weighted * values[entry] / 2
            for earlier in range(first, entry):
                of_x[column, columns[earlier]] += weighted * values[earlier]
