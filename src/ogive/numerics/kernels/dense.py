"""Kernels on a dense matrix X, which subtract each column's centre as they read it.

So X - centre is never stored. A kernel's `rows` are a `RowMajor` or a `ColumnMajor`, and it is
compiled for that layout. A tile is a few consecutive rows, from `start` on, that fit in the cache.

The two products that the module `passes` needs, ``eta += tile @ coef`` and
``sums += tile.T @ factors``, come first. Some take four rows or columns at a time, to share each
load and store of the other operand. Then follow copies of rows, the Gram matrix X'WX, and sums over
columns and rows.
"""

from typing import Any, Final, NamedTuple

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive.numerics.kernels.intrinsics import CACHE_LINE, pointer, prefetch
from ogive.numerics.kernels.jit import generic, kernel, scalar

# The rows in a tile, for each kernel that chooses its own.
_COPY_TILE: Final = 32
_GRAM_TILE: Final = 192
_LENGTHS_TILE: Final = 2048
_PADDED_GRAM_TILE: Final = _GRAM_TILE + 8  # keeps a tile's columns in different cache sets


class RowMajor(NamedTuple):
    """A C-ordered matrix of shape (rows, columns), and the centre of each column."""

    values: Array
    centre: Floats


class ColumnMajor(NamedTuple):
    """Columns that are each contiguous, wherever they are: a Fortran matrix's, or a table's.

    `addresses` has the place in memory of each, and `like` is an array of their type and length.
    Whoever holds this must also keep the columns alive.
    """

    addresses: Ints
    like: Array
    centre: Floats


@scalar
def _column(rows: ColumnMajor, j: int, start: int) -> Any:
    """A pointer to the values of column j, from row `start` on."""
    return pointer(rows.addresses[j] + start * rows.like.itemsize, rows.like)


@generic
def cell(rows: Any, row: Any, column: Any) -> Any:
    """``X[row, column] - centre[column]``"""
    if rows.instance_class is RowMajor:
        return lambda rows, row, column: rows.values[np.uintp(row), column] - rows.centre[column]
    return lambda rows, row, column: _column(rows, column, 0)[row] - rows.centre[column]


@generic
def prefetch_rows(rows: Any, first: Any, count: Any) -> Any:
    """Start to load `count` rows into the cache. It does nothing for a `ColumnMajor`."""

    def row_major(rows: RowMajor, first: int, count: int) -> None:
        address = np.intp(rows.values.ctypes.data)
        row_bytes = rows.values.strides[0]
        for byte in range(first * row_bytes, (first + count) * row_bytes, CACHE_LINE):
            prefetch(address + byte)

    return row_major if rows.instance_class is RowMajor else lambda rows, first, count: None


# Products with a tile, for one linear predictor in each row


def _row_major_predictors(rows: RowMajor, coef: Floats, start: int, eta: Floats) -> None:
    x, centre = rows
    in_fours = len(eta) - len(eta) % 4
    for i in range(0, in_fours, 4):
        row = start + i
        sum0 = sum1 = sum2 = sum3 = 0.0
        for j in range(len(coef)):
            sum0 += (x[row, j] - centre[j]) * coef[j]
            sum1 += (x[row + 1, j] - centre[j]) * coef[j]
            sum2 += (x[row + 2, j] - centre[j]) * coef[j]
            sum3 += (x[row + 3, j] - centre[j]) * coef[j]
        eta[i] += sum0
        eta[i + 1] += sum1
        eta[i + 2] += sum2
        eta[i + 3] += sum3
    for i in range(in_fours, len(eta)):
        sum0 = 0.0
        for j in range(len(coef)):
            sum0 += (x[start + i, j] - centre[j]) * coef[j]
        eta[i] += sum0


def _row_major_sums(rows: RowMajor, factors: Floats, start: int, sums: Floats) -> None:
    x, centre = rows
    in_fours = len(factors) - len(factors) % 4
    for i in range(0, in_fours, 4):
        # This tile is in the cache by now, so memory is free to fetch the next.
        prefetch_rows(rows, start + len(factors) + i, 4)
        row = start + i
        f0, f1, f2, f3 = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
        for j in range(len(sums)):
            sums[j] += (
                (x[row, j] - centre[j]) * f0
                + (x[row + 1, j] - centre[j]) * f1
                + (x[row + 2, j] - centre[j]) * f2
                + (x[row + 3, j] - centre[j]) * f3
            )
    for i in range(in_fours, len(factors)):
        for j in range(len(sums)):
            sums[j] += (x[start + i, j] - centre[j]) * factors[i]


def _column_major_predictors(rows: ColumnMajor, coef: Floats, start: int, eta: Floats) -> None:
    centre = rows.centre
    in_fours = len(coef) - len(coef) % 4
    for j in range(0, in_fours, 4):
        b0, b1, b2, b3 = coef[j], coef[j + 1], coef[j + 2], coef[j + 3]
        c0, c1, c2, c3 = centre[j], centre[j + 1], centre[j + 2], centre[j + 3]
        x0, x1 = _column(rows, j, start), _column(rows, j + 1, start)
        x2, x3 = _column(rows, j + 2, start), _column(rows, j + 3, start)
        for i in range(len(eta)):
            eta[i] += (x0[i] - c0) * b0 + (x1[i] - c1) * b1 + (x2[i] - c2) * b2 + (x3[i] - c3) * b3
    for j in range(in_fours, len(coef)):
        x0 = _column(rows, j, start)
        c0 = centre[j]
        b0 = coef[j]
        for i in range(len(eta)):
            eta[i] += (x0[i] - c0) * b0


def _column_major_sums(rows: ColumnMajor, factors: Floats, start: int, sums: Floats) -> None:
    itemsize = rows.like.itemsize
    for j in range(len(sums)):
        next_tile = rows.addresses[j] + (start + len(factors)) * itemsize
        for byte in range(0, len(factors) * itemsize, CACHE_LINE):
            prefetch(next_tile + byte)
        x = _column(rows, j, start)
        centre = rows.centre[j]
        column_sum = 0.0
        for i in range(len(factors)):
            column_sum += (x[i] - centre) * factors[i]
        sums[j] += column_sum


# Products with a tile, for a linear predictor of each class


@generic
def _centred_tile(rows: Any, start: Any, count: Any) -> Any:
    """A centred float64 copy of `count` rows, for BLAS, in the layout that copies fastest."""

    def row_major(rows: RowMajor, start: int, count: int) -> Floats:
        tile = np.empty((count, len(rows.centre)))
        for i in range(count):
            for j in range(len(rows.centre)):
                tile[i, j] = cell(rows, start + i, j)
        return tile

    def column_major(rows: ColumnMajor, start: int, count: int) -> Floats:
        tile = np.empty((len(rows.centre), count))
        for j in range(len(rows.centre)):
            x = _column(rows, j, start)
            centre = rows.centre[j]
            for i in range(count):
                tile[j, i] = x[i] - centre
        return tile.T

    return row_major if rows.instance_class is RowMajor else column_major


@generic
def _add(target: Any, source: Any) -> Any:
    """``target += source`` for contiguous matrices, as one flat loop."""

    def add(target: Floats, source: Floats) -> None:
        flat_target = target.reshape(-1)
        flat_source = source.reshape(-1)
        for j in range(len(flat_target)):
            flat_target[j] += flat_source[j]

    return add


def _class_predictors(rows: Any, coef: Floats, start: int, eta: Floats) -> None:
    _add(eta, np.dot(_centred_tile(rows, start, len(eta)), coef))


def _class_sums(rows: Any, factors: Floats, start: int, sums: Floats) -> None:
    _add(sums, np.dot(_centred_tile(rows, start, len(factors)).T, factors))


#: For `passes`: each layout's two products for one linear predictor, and then for several.
TILES: Final[dict[type, Any]] = {
    RowMajor: [(_row_major_predictors, _row_major_sums), (_class_predictors, _class_sums)],
    ColumnMajor: [(_column_major_predictors, _column_major_sums), (_class_predictors, _class_sums)],
}


# Copies of rows


@generic
def _copy_rows(rows: Any, start: Any, out: Any) -> Any:
    def row_major(rows: RowMajor, start: int, out: Array) -> None:
        for i in range(len(out)):
            for j in range(len(rows.centre)):
                out[i, j] = cell(rows, start + i, j)

    def column_major(rows: ColumnMajor, start: int, out: Array) -> None:
        for low in range(0, len(out), _COPY_TILE):
            for j in range(len(rows.centre)):
                x = _column(rows, j, start + low)
                centre = rows.centre[j]
                prefetch(rows.addresses[j] + (start + low + _COPY_TILE) * rows.like.itemsize)
                for i in range(min(_COPY_TILE, len(out) - low)):
                    out[low + i, j] = x[i] - centre

    return row_major if rows.instance_class is RowMajor else column_major


@kernel
def copy_rows(rows: Any, start: int, out: Array) -> None:
    """Fill the first columns of `out` with the centred rows from `start` on."""
    _copy_rows(rows, start, out)


@kernel
def gather(rows: Any, chosen: Ints, factors: Floats, out: Array) -> None:
    """``out[i] = factors[i] * [1, X[chosen[i]] - centre]``"""
    for i in range(len(chosen)):
        out[i, 0] = factors[i]
        for j in range(len(rows.centre)):
            out[i, 1 + j] = cell(rows, chosen[i], j) * factors[i]


# The Gram matrix


@generic
def _fill_transposed(rows: Any, chosen: Any, tile: Any) -> Any:
    """``tile[1 + j, i] = tile[0, i] * (X[chosen[i], j] - centre[j])``"""

    def row_major(rows: Any, chosen: Ints, tile: Floats) -> None:
        for i in range(len(chosen)):
            row = chosen[i]
            factor = tile[0, i]
            for j in range(len(rows.centre)):
                tile[j + 1, i] = cell(rows, row, j) * factor

    def column_major(rows: Any, chosen: Ints, tile: Floats) -> None:
        first = chosen[0]
        factors = tile[0]
        out_of_sequence = 0
        for i in range(len(chosen)):
            out_of_sequence += chosen[i] != first + i
        for j in range(len(rows.centre)):
            out = tile[j + 1]
            column = _column(rows, j, 0)
            centre = rows.centre[j]
            if out_of_sequence:
                for i in range(len(chosen)):
                    out[i] = (column[chosen[i]] - centre) * factors[i]
            else:  # consecutive rows can be read as vectors
                for i in range(len(chosen)):
                    out[i] = (column[first + i] - centre) * factors[i]

    return row_major if rows.instance_class is RowMajor else column_major


@kernel
def add_products(tile: Array, count: int, sums: Floats) -> None:
    """Add ``tile[:, :count] @ tile[:, :count].T`` to the lower triangle of `sums`.

    It takes 3 × 3 entries of `sums` at a time, which fill the registers. So `tile` needs two spare
    rows, and `sums` two spare rows and columns. The products are in the precision of `tile`.
    """
    zero = tile.dtype.type(0)
    for j in range(0, len(sums) - 2, 3):
        a, b, c = tile[j], tile[j + 1], tile[j + 2]
        for k in range(0, j + 1, 3):
            p, q, r = tile[k], tile[k + 1], tile[k + 2]
            ap = aq = ar = bp = bq = br = cp = cq = cr = zero  # ap is a @ p, and so on
            for i in range(count):
                ap, aq, ar = ap + a[i] * p[i], aq + a[i] * q[i], ar + a[i] * r[i]
                bp, bq, br = bp + b[i] * p[i], bq + b[i] * q[i], br + b[i] * r[i]
                cp, cq, cr = cp + c[i] * p[i], cq + c[i] * q[i], cr + c[i] * r[i]
            for place, value in enumerate((ap, aq, ar, bp, bq, br, cp, cq, cr)):
                sums[j + place // 3, k + place % 3] += value


@kernel
def narrow_gram(rows: Any, chosen: Ints, weights: Floats, gram: Floats) -> None:
    """Add Z' diag(weights) Z to `gram`, where Z has the `chosen` rows of [1, X - centre].

    The weights must not be negative. With few columns this is faster than a copy and BLAS.
    """
    width = len(gram)
    tile = np.zeros((width + 2, _PADDED_GRAM_TILE))
    lower = np.zeros((width + 2, width + 2))
    for low in range(0, len(chosen), _GRAM_TILE):
        count = min(_GRAM_TILE, len(chosen) - low)
        for i in range(count):
            tile[0, i] = np.sqrt(weights[low + i])
        _fill_transposed(rows, chosen[low : low + count], tile)
        add_products(tile, count, lower)
    for j in range(width):
        for k in range(width):
            gram[j, k] += lower[max(j, k), min(j, k)]


# Sums over columns and over rows


@kernel
def add_moments(rows: Any, weights: Floats, start: int, stop: int, sums: Floats) -> None:
    """Add up the centred columns and their squares, over the rows from `start` to `stop`.

    For each column k of `weights`, `sums[0, k]` gets the weighted sums and `sums[1, k]` the
    weighted sums of squares.
    """
    for i in range(start, stop):
        for k in range(sums.shape[1]):
            weight = weights[i, k]
            for j in range(len(rows.centre)):
                value = cell(rows, i, j)
                sums[0, k, j] += value * weight
                sums[1, k, j] += value * value * weight


@generic
def _add_lengths_and_sums(
    rows: Any, scale: Any, cap: Any, start: Any, lengths: Any, sums: Any
) -> Any:
    def row_major(rows: Any, scale: Any, cap: Any, start: Any, lengths: Any, sums: Any) -> None:
        for i in range(len(lengths)):
            length = 0.0
            for j in range(len(scale)):
                value = cell(rows, start + i, j)
                square = (value * scale[j]) ** 2
                length += square if square < cap else cap
                sums[j] += value
            lengths[i] += length

    def column_major(rows: Any, scale: Any, cap: Any, start: Any, lengths: Any, sums: Any) -> None:
        for j in range(len(scale)):
            x = _column(rows, j, start)
            centre = rows.centre[j]
            column_scale = scale[j]
            total = 0.0
            for i in range(len(lengths)):
                value = x[i] - centre
                square = (value * column_scale) ** 2
                lengths[i] += square if square < cap else cap
                total += value
            sums[j] += total

    return row_major if rows.instance_class is RowMajor else column_major


@kernel
def add_lengths_and_sums(
    rows: Any, scale: Floats, cap: float, start: int, stop: int, lengths: Floats, sums: Floats
) -> None:
    """In one pass, add each row's squared length to `lengths`, and each column's sum to `sums`.

    The squared length of a centred row x is the sum of ``min((x * scale) ** 2, cap)``.
    """
    for low in range(start, stop, _LENGTHS_TILE):
        high = min(low + _LENGTHS_TILE, stop)
        _add_lengths_and_sums(rows, scale, cap, low, lengths[low:high], sums)
