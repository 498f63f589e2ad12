"""Tile operations on dense matrices, which subtract each column's centre as they read.

Four rows or columns go at a time, to share each load and store of the other operand.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ogive._util.arrays import Array, Floats, Ints
from ogive.numerics.kernels.jit import generic, kernel, scalar


class RowMajor(NamedTuple):
    """A C-ordered matrix."""

    values: Array
    centre: Floats


class ColumnMajor(NamedTuple):
    """Columns that are each contiguous, wherever they are: a Fortran matrix's, or a table's.

    `like` has their type and length. Whoever holds this must also keep the columns alive.
    """

    addresses: Ints
    like: Array
    centre: Floats


@intrinsic  # type: ignore[untyped-decorator]
def _pointer(_: Any, address: Any, like: Any) -> Any:
    kind = types.CPointer(like.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(kind))

    return kind(address, like), generate


@scalar
def _column(rows: ColumnMajor, j: int, start: int) -> Any:
    """A pointer to a column's values from some row on."""
    return _pointer(rows.addresses[j] + start * rows.like.itemsize, rows.like)


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), flag(0), flag(2), flag(1)])

    return types.void(types.intp), generate


def _row_major_scores(rows: RowMajor, coef: Floats, start: int, scores: Floats) -> None:
    x, centre = rows
    whole = len(scores) - len(scores) % 4
    for i in range(0, whole, 4):
        r = start + i
        a = b = c = d = 0.0
        for j in range(len(coef)):
            a += (x[r, j] - centre[j]) * coef[j]
            b += (x[r + 1, j] - centre[j]) * coef[j]
            c += (x[r + 2, j] - centre[j]) * coef[j]
            d += (x[r + 3, j] - centre[j]) * coef[j]
        scores[i] += a
        scores[i + 1] += b
        scores[i + 2] += c
        scores[i + 3] += d
    for i in range(whole, len(scores)):
        a = 0.0
        for j in range(len(coef)):
            a += (x[start + i, j] - centre[j]) * coef[j]
        scores[i] += a


def _row_major_sums(rows: RowMajor, factors: Floats, start: int, sums: Floats) -> None:
    x, centre = rows
    whole = len(factors) - len(factors) % 4
    for i in range(0, whole, 4):
        # This tile is in the cache by now, so memory would idle.
        prefetch_rows(rows, start + len(factors) + i, 4)
        r = start + i
        a, b, c, d = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
        for j in range(len(sums)):
            sums[j] += (
                (x[r, j] - centre[j]) * a
                + (x[r + 1, j] - centre[j]) * b
                + (x[r + 2, j] - centre[j]) * c
                + (x[r + 3, j] - centre[j]) * d
            )
    for i in range(whole, len(factors)):
        for j in range(len(sums)):
            sums[j] += (x[start + i, j] - centre[j]) * factors[i]


def _column_major_scores(rows: ColumnMajor, coef: Floats, start: int, scores: Floats) -> None:
    centre, whole = rows.centre, len(coef) - len(coef) % 4
    for j in range(0, whole, 4):
        a, b, c, d = coef[j], coef[j + 1], coef[j + 2], coef[j + 3]
        p, q, s, t = centre[j], centre[j + 1], centre[j + 2], centre[j + 3]
        w, x = _column(rows, j, start), _column(rows, j + 1, start)
        y, z = _column(rows, j + 2, start), _column(rows, j + 3, start)
        for i in range(len(scores)):
            scores[i] += (w[i] - p) * a + (x[i] - q) * b + (y[i] - s) * c + (z[i] - t) * d
    for j in range(whole, len(coef)):
        x, p, a = _column(rows, j, start), centre[j], coef[j]
        for i in range(len(scores)):
            scores[i] += (x[i] - p) * a


def _column_major_sums(rows: ColumnMajor, factors: Floats, start: int, sums: Floats) -> None:
    size = rows.like.itemsize
    for j in range(len(sums)):
        next_tile = rows.addresses[j] + (start + len(factors)) * size
        for byte in range(0, len(factors) * size, 64):
            prefetch(next_tile + byte)
        x, centre, column_sum = _column(rows, j, start), rows.centre[j], 0.0
        for i in range(len(factors)):
            column_sum += (x[i] - centre) * factors[i]
        sums[j] += column_sum


@generic
def cell(rows: Any, row: Any, column: Any) -> Any:
    if rows.instance_class is RowMajor:
        return lambda rows, row, column: rows.values[np.uintp(row), column] - rows.centre[column]
    return lambda rows, row, column: _column(rows, column, 0)[row] - rows.centre[column]


@generic
def prefetch_rows(rows: Any, first: Any, count: Any) -> Any:
    """Have some rows fetched from memory, if they lie together."""

    def by_rows(rows: RowMajor, first: int, count: int) -> None:
        address, size = np.intp(rows.values.ctypes.data), rows.values.strides[0]
        for byte in range(first * size, (first + count) * size, 64):
            prefetch(address + byte)

    return by_rows if rows.instance_class is RowMajor else lambda rows, first, count: None


@generic
def _tile(rows: Any, start: Any, count: Any) -> Any:
    """A centred float64 copy of some rows, for BLAS, in the layout that copies fastest."""

    def by_rows(rows: RowMajor, start: int, count: int) -> Floats:
        tile = np.empty((count, len(rows.centre)))
        for i in range(count):
            for j in range(len(rows.centre)):
                tile[i, j] = cell(rows, start + i, j)
        return tile

    def by_columns(rows: ColumnMajor, start: int, count: int) -> Floats:
        tile = np.empty((len(rows.centre), count))
        for j in range(len(rows.centre)):
            x, centre = _column(rows, j, start), rows.centre[j]
            for i in range(count):
                tile[j, i] = x[i] - centre
        return tile.T

    return by_rows if rows.instance_class is RowMajor else by_columns


@generic
def _add(target: Any, source: Any) -> Any:
    def add(target: Floats, source: Floats) -> None:
        to, origin = target.reshape(-1), source.reshape(-1)
        for j in range(len(to)):
            to[j] += origin[j]

    return add


def _class_scores(rows: Any, coef: Floats, start: int, scores: Floats) -> None:
    _add(scores, np.dot(_tile(rows, start, len(scores)), coef))


def _class_sums(rows: Any, factors: Floats, start: int, sums: Floats) -> None:
    _add(sums, np.dot(_tile(rows, start, len(factors)).T, factors))


# For one score a row, then for one a class: the tile's scores, and its sums.
TILES: dict[type, Any] = {
    RowMajor: [(_row_major_scores, _row_major_sums), (_class_scores, _class_sums)],
    ColumnMajor: [(_column_major_scores, _column_major_sums), (_class_scores, _class_sums)],
}


@generic
def _copy_rows(rows: Any, start: Any, out: Any) -> Any:
    def by_rows(rows: RowMajor, start: int, out: Array) -> None:
        for i in range(len(out)):
            for j in range(len(rows.centre)):
                out[i, j] = cell(rows, start + i, j)

    def by_columns(rows: ColumnMajor, start: int, out: Array) -> None:
        for low in range(0, len(out), 32):
            for j in range(len(rows.centre)):
                x, centre = _column(rows, j, start + low), rows.centre[j]
                prefetch(rows.addresses[j] + (start + low + 32) * rows.like.itemsize)
                for i in range(min(32, len(out) - low)):
                    out[low + i, j] = x[i] - centre

    return by_rows if rows.instance_class is RowMajor else by_columns


@kernel
def copy_rows(rows: Any, start: int, out: Array) -> None:
    """Fill the first columns of `out` with the centred rows from `start` on."""
    _copy_rows(rows, start, out)


@kernel
def gather(rows: Any, chosen: Ints, factors: Floats, out: Array) -> None:
    """Copy the chosen rows behind a leading 1, centred and each times its factor."""
    for i in range(len(chosen)):
        out[i, 0] = factors[i]
        for j in range(len(rows.centre)):
            out[i, 1 + j] = cell(rows, chosen[i], j) * factors[i]


@generic
def _fill_transposed(rows: Any, chosen: Any, tile: Any) -> Any:
    """Below the tile's first row, put each chosen row in a column, times the entry above it."""

    def by_rows(rows: Any, chosen: Ints, tile: Floats) -> None:
        for i in range(len(chosen)):
            row, factor = chosen[i], tile[0, i]
            for j in range(len(rows.centre)):
                tile[j + 1, i] = cell(rows, row, j) * factor

    def by_columns(rows: Any, chosen: Ints, tile: Floats) -> None:
        first, factors = chosen[0], tile[0]
        strays = 0
        for i in range(len(chosen)):
            strays += chosen[i] != first + i
        for j in range(len(rows.centre)):
            out, column, centre = tile[j + 1], _column(rows, j, 0), rows.centre[j]
            if strays:
                for i in range(len(chosen)):
                    out[i] = (column[chosen[i]] - centre) * factors[i]
            else:
                for i in range(len(chosen)):
                    out[i] = (column[first + i] - centre) * factors[i]

    return by_rows if rows.instance_class is RowMajor else by_columns


@kernel
def add_products(tile: Floats, count: int, sums: Floats) -> None:
    """Add the products of a tile's rows, over `count` columns, to the lower triangle of `sums`.

    Nine sums at a time fill the registers, so both need two spare rows.
    """
    for j in range(0, len(sums) - 2, 3):
        a, b, c = tile[j], tile[j + 1], tile[j + 2]
        for k in range(0, j + 1, 3):
            p, q, r = tile[k], tile[k + 1], tile[k + 2]
            ap = aq = ar = bp = bq = br = cp = cq = cr = 0.0
            for i in range(count):
                ap, aq, ar = ap + a[i] * p[i], aq + a[i] * q[i], ar + a[i] * r[i]
                bp, bq, br = bp + b[i] * p[i], bq + b[i] * q[i], br + b[i] * r[i]
                cp, cq, cr = cp + c[i] * p[i], cq + c[i] * q[i], cr + c[i] * r[i]
            for place, value in enumerate((ap, aq, ar, bp, bq, br, cp, cq, cr)):
                sums[j + place // 3, k + place % 3] += value


@kernel
def narrow_gram(rows: Any, chosen: Ints, weights: Floats, gram: Floats) -> None:
    """Add the chosen rows' weighted products. With few columns this outruns a copy and BLAS."""
    width = len(gram)
    # Padding keeps the columns in different cache sets.
    tile, sums = np.zeros((width + 2, 200)), np.zeros((width + 2, width + 2))
    for low in range(0, len(chosen), 192):
        count = min(192, len(chosen) - low)
        for i in range(count):
            tile[0, i] = np.sqrt(weights[low + i])
        _fill_transposed(rows, chosen[low : low + count], tile)
        add_products(tile, count, sums)
    for j in range(width):
        for k in range(width):
            gram[j, k] += sums[max(j, k), min(j, k)]


@kernel
def add_moments(rows: Any, weights: Floats, start: int, stop: int, sums: Floats) -> None:
    """Add each column's weighted sum to sums[0, weighting], and of its squares to sums[1]."""
    for i in range(start, stop):
        for k in range(sums.shape[1]):
            weight = weights[i, k]
            for j in range(len(rows.centre)):
                value = cell(rows, i, j)
                sums[0, k, j] += value * weight
                sums[1, k, j] += value * value * weight


@generic
def _survey(rows: Any, scale: Any, cap: Any, start: Any, lengths: Any, sums: Any) -> Any:
    def by_rows(rows: Any, scale: Any, cap: Any, start: Any, lengths: Any, sums: Any) -> None:
        for i in range(len(lengths)):
            length = 0.0
            for j in range(len(scale)):
                value = cell(rows, start + i, j)
                square = (value * scale[j]) ** 2
                length += square if square < cap else cap
                sums[j] += value
            lengths[i] += length

    def by_columns(rows: Any, scale: Any, cap: Any, start: Any, lengths: Any, sums: Any) -> None:
        for j in range(len(scale)):
            x, centre, unit, total = _column(rows, j, start), rows.centre[j], scale[j], 0.0
            for i in range(len(lengths)):
                value = x[i] - centre
                square = (value * unit) ** 2
                lengths[i] += square if square < cap else cap
                total += value
            sums[j] += total

    return by_rows if rows.instance_class is RowMajor else by_columns


@kernel
def survey(
    rows: Any, scale: Floats, cap: float, start: int, stop: int, lengths: Floats, sums: Floats
) -> None:
    """Add each column's sum to `sums`, and each row's squared length to `lengths`.

    Lengths are in units of 1 / `scale`, and no column counts for over `cap`.
    """
    for low in range(start, stop, 2048):
        _survey(rows, scale, cap, low, lengths[low : min(low + 2048, stop)], sums)
