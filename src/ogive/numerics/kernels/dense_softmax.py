"""The softmax loss and gradient of a dense matrix, in the precision of its coefficients.

Rows are copied one tile at a time: 32 centred rows, which stay in the processor's cache. With few
classes the products are thin, and BLAS would spend more on packing than on multiplying. So they are
written out here. Four rows by three classes fill the registers, and the inner loops run along the
columns, which vectorises them.

In those loops a, b, c and d are four rows, p, q and r are three classes, and `ap` belongs to row a
and class p.
"""

from typing import Any, Final

import numpy as np

from ogive._util.arrays import Array, Floats
from ogive.numerics.kernels.dense import copy_rows, prefetch_rows
from ogive.numerics.kernels.intrinsics import CACHE_LINE
from ogive.numerics.kernels.jit import kernel
from ogive.numerics.kernels.losses import transposed_softmax_derivatives
from ogive.numerics.kernels.passes import Targets

_TILE: Final = 32  # rows
_ROWS_PER_PARTIAL_SUM: Final = 32 * _TILE  # few enough to add up accurately in float32
_LINE_ENTRIES: Final = CACHE_LINE // 4  # float32 numbers in a cache line


@kernel
def _aligned_zeros(n_rows: int, like: Array) -> Array:
    """A matrix of zeros with the type and width of `like`, whose rows each start a cache line.

    A row of `like` must be a whole number of cache lines long.
    """
    size = n_rows * like.shape[1]
    room = np.zeros(size + _LINE_ENTRIES, like.dtype)
    first = -np.intp(room.ctypes.data) % CACHE_LINE // room.itemsize
    return room[first : first + size].reshape(n_rows, like.shape[1])


def padded(coef: Floats, precision: type) -> Array:
    """Coefficients of shape (classes, 1 + columns), laid out for `loss_and_gradient`.

    Each intercept moves from before its slopes to after them. Zeros pad the classes to a multiple
    of three, and each row to whole cache lines.
    """
    n_classes, width = coef.shape
    padded_classes = -(-n_classes // 3) * 3
    padded_width = -(-width // _LINE_ENTRIES) * _LINE_ENTRIES
    out = _aligned_zeros(padded_classes, np.empty((0, padded_width), precision))
    out[:n_classes, : width - 1] = coef[:, 1:]
    out[:n_classes, width - 1] = coef[:, 0]
    return out


@kernel
def _multiply(tile: Array, coef: Array, out: Array) -> None:
    """``out[:] = coef @ tile.T``"""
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
def _add_four_rows(tile: Array, i: int, factors: Array, k: int, sums: Array) -> None:
    """``sums[k : k + 3] += factors[k : k + 3, i : i + 4] @ tile[i : i + 4]``"""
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
    """Return the weighted loss of the rows from `start` to `stop`, and add to its `gradient`.

    `coef` comes from `padded`. `gradient` is float64 and has the plain shape
    (classes, 1 + columns), with the intercepts first.
    """
    labels, weights, _ = targets
    n_classes, width = gradient.shape
    loss = 0.0
    tile = _aligned_zeros(_TILE, coef)
    partial_sums = _aligned_zeros(len(coef), coef)
    eta = np.zeros((len(coef), _TILE), coef.dtype)
    work = np.empty((4, _TILE))
    for low in range(start, stop, _TILE):
        high = min(low + _TILE, stop)
        copy_rows(rows, low, tile[: high - low])
        tile[: high - low, width - 1] = 1.0  # the intercept's column
        tile[high - low :] = 0.0
        _multiply(tile, coef, eta)
        loss += transposed_softmax_derivatives(
            eta[:n_classes], labels[low:high], weights[low:high], work
        )
        # `eta` now holds the loss's derivatives.
        for k in range(0, len(coef), 3):
            for i in range(0, _TILE, 4):
                # Meanwhile fetch four rows of the next tile: one with each of the first four
                # groups of classes, and all that remain with the last group.
                if k < 12:
                    prefetch_rows(rows, high + i + k // 3, 1 if k + 3 < len(coef) else 4 - k // 3)
                _add_four_rows(tile, i, eta, k, partial_sums)
        if (high - start) % _ROWS_PER_PARTIAL_SUM == 0 or high == stop:
            for k in range(n_classes):
                gradient[k, 0] += partial_sums[k, width - 1]
                for j in range(width - 1):
                    gradient[k, 1 + j] += partial_sums[k, j]
                for j in range(width):
                    partial_sums[k, j] = 0.0
    return loss
