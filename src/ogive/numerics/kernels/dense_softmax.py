"""The softmax loss of a dense matrix, in the precision of its coefficients.

The products are thin, so that BLAS would spend more on packing than on multiplying. Four rows by
three classes fill the registers, and loops run along the columns, which vectorises them.
"""

from typing import Any

import numpy as np

from ogive._util.arrays import Array, Floats
from ogive.numerics.kernels.dense import copy_rows, prefetch_rows
from ogive.numerics.kernels.jit import kernel
from ogive.numerics.kernels.losses import residuals_by_class
from ogive.numerics.kernels.passes import Targets

_TILE = 32  # rows
_RUN = 32 * _TILE  # rows whose sum single precision can hold


@kernel
def _aligned(rows: int, like: Array) -> Array:
    """Rows of zeros that each start a cache line, given a matrix of whole lines."""
    size = rows * like.shape[1]
    room = np.zeros(size + 16, like.dtype)
    first = -np.intp(room.ctypes.data) % 64 // room.itemsize
    return room[first : first + size].reshape(rows, like.shape[1])


def padded(coef: Floats, precision: type) -> Array:
    """The slopes, then the intercepts, with zeros up to whole groups of classes and whole lines."""
    (classes, width), lines = coef.shape, -(-coef.shape[1] // 16)
    out = _aligned(-(-classes // 3) * 3, np.empty((0, 16 * lines), precision))
    out[:classes, : width - 1], out[:classes, width - 1] = coef[:, 1:], coef[:, 0]
    return out


@kernel
def _multiply(tile: Array, coef: Array, out: Array) -> None:
    """out = tile @ coef.T"""
    zero = tile.dtype.type(0)
    for k in range(0, len(coef), 3):
        p, q, r = coef[k], coef[k + 1], coef[k + 2]
        for i in range(0, len(tile), 4):
            a, b, c, d = tile[i], tile[i + 1], tile[i + 2], tile[i + 3]
            ap = aq = ar = bp = bq = br = cp = cq = cr = dp = dq = dr = zero
            for j in range(len(p)):
                ap, aq, ar = ap + a[j] * p[j], aq + a[j] * q[j], ar + a[j] * r[j]
                bp, bq, br = bp + b[j] * p[j], bq + b[j] * q[j], br + b[j] * r[j]
                cp, cq, cr = cp + c[j] * p[j], cq + c[j] * q[j], cr + c[j] * r[j]
                dp, dq, dr = dp + d[j] * p[j], dq + d[j] * q[j], dr + d[j] * r[j]
            out[k, i], out[k, i + 1], out[k, i + 2], out[k, i + 3] = ap, bp, cp, dp
            out[k + 1, i], out[k + 1, i + 1], out[k + 1, i + 2], out[k + 1, i + 3] = aq, bq, cq, dq
            out[k + 2, i], out[k + 2, i + 1], out[k + 2, i + 2], out[k + 2, i + 3] = ar, br, cr, dr


@kernel
def _add_four(tile: Array, i: int, factors: Array, k: int, sums: Array) -> None:
    """Add four rows of the tile, each times its factors, to three rows of the sums."""
    ap, bp, cp, dp = factors[k, i], factors[k, i + 1], factors[k, i + 2], factors[k, i + 3]
    m = k + 1
    aq, bq, cq, dq = factors[m, i], factors[m, i + 1], factors[m, i + 2], factors[m, i + 3]
    m = k + 2
    ar, br, cr, dr = factors[m, i], factors[m, i + 1], factors[m, i + 2], factors[m, i + 3]
    for j in range(tile.shape[1]):
        a, b, c, d = tile[i, j], tile[i + 1, j], tile[i + 2, j], tile[i + 3, j]
        sums[k, j] += a * ap + b * bp + c * cp + d * dp
        sums[k + 1, j] += a * aq + b * bq + c * cq + d * dq
        sums[k + 2, j] += a * ar + b * br + c * cr + d * dr


@kernel
def loss_and_gradient(
    rows: Any, coef: Array, targets: Targets, start: int, stop: int, gradient: Floats
) -> float:
    """Return the span's loss and add to its gradient, given `padded` coefficients."""
    (labels, weights, _), (classes, width), loss = targets, gradient.shape, 0.0
    tile, sums = _aligned(_TILE, coef), _aligned(len(coef), coef)
    products, work = np.zeros((len(coef), _TILE), coef.dtype), np.empty((4, _TILE))
    for low in range(start, stop, _TILE):
        high = min(low + _TILE, stop)
        copy_rows(rows, low, tile[: high - low])
        tile[: high - low, width - 1], tile[high - low :] = 1.0, 0.0
        _multiply(tile, coef, products)
        loss += residuals_by_class(products[:classes], labels[low:high], weights[low:high], work)
        for k in range(0, len(coef), 3):
            for i in range(0, _TILE, 4):
                if k < 12:  # this tile is in the cache by now, so memory would idle
                    prefetch_rows(rows, high + i + k // 3, 1 if k + 3 < len(coef) else 4 - k // 3)
                _add_four(tile, i, products, k, sums)
        if (high - start) % _RUN == 0 or high == stop:
            for k in range(classes):
                gradient[k, 0] += sums[k, width - 1]
                for j in range(width - 1):
                    gradient[k, 1 + j] += sums[k, j]
                for j in range(width):
                    sums[k, j] = 0.0
    return loss
