"""Passes over a span of rows, tile by tile, for any kind of matrix.

Coefficients have the intercept in their first row. They are a vector for one score a row, and
have a column for each class otherwise. An empty `offset` means none.
"""

from typing import Any, NamedTuple

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels import codes, dense, sparse
from ogive.numerics.kernels.jit import generic, kernel
from ogive.numerics.kernels.losses import to_residuals, to_working_weights


class Targets(NamedTuple):
    """What a loss needs of each row. `weights` and `offset` are empty where there are none."""

    labels: Ints
    weights: Floats
    offset: Floats


class SideBySide(NamedTuple):
    """Two matrices with the same rows. The right one begins at column `split`."""

    left: Any
    right: Any
    split: int


def _both_scores(rows: SideBySide, coef: Floats, start: int, scores: Floats) -> None:
    _add_scores(rows.left, coef[: rows.split], start, scores)
    _add_scores(rows.right, coef[rows.split :], start, scores)


def _both_sums(rows: SideBySide, factors: Floats, start: int, sums: Floats) -> None:
    _add_sums(rows.left, factors, start, sums[: rows.split])
    _add_sums(rows.right, factors, start, sums[rows.split :])


_TILES: dict[Any, Any] = {SideBySide: [(_both_scores, _both_sums)] * 2}
_TILES |= dense.TILES | codes.TILES | sparse.TILES


@generic
def _add_scores(rows: Any, coef: Any, start: Any, scores: Any) -> Any:
    """scores += tile @ coef"""
    return _TILES[rows.instance_class][coef.ndim - 1][0]


@generic
def _add_sums(rows: Any, factors: Any, start: Any, sums: Any) -> Any:
    """sums += tile.T @ factors"""
    return _TILES[rows.instance_class][factors.ndim - 1][1]


@generic
def _set_intercept(coef: Any, offset: Any, scores: Any) -> Any:
    def single(coef: Floats, offset: Floats, scores: Floats) -> None:
        for i in range(len(scores)):
            scores[i] = coef[0] + (offset[i] if len(offset) else 0.0)

    def by_class(coef: Floats, offset: Floats, scores: Floats) -> None:
        for i in range(len(scores)):
            for k in range(coef.shape[1]):
                scores[i, k] = coef[0, k]

    return single if coef.ndim == 1 else by_class


@generic
def _add_totals(factors: Any, sums: Any) -> Any:
    def single(factors: Floats, sums: Floats) -> None:
        total = 0.0
        for i in range(len(factors)):
            total += factors[i]
        sums[0] += total

    def by_class(factors: Floats, sums: Floats) -> None:
        for i in range(len(factors)):
            for k in range(sums.shape[1]):
                sums[0, k] += factors[i, k]

    return single if factors.ndim == 1 else by_class


@kernel
def multiply(
    rows: Any, coef: Floats, offset: Floats, start: int, stop: int, tile: int, scores: Floats
) -> None:
    """Write the span's scores."""
    for low in range(start, stop, tile):
        high = min(low + tile, stop)
        _set_intercept(coef, offset[low:high], scores[low:high])
        _add_scores(rows, coef[1:], low, scores[low:high])


@kernel
def add_transposed(
    rows: Any, factors: Floats, start: int, stop: int, tile: int, sums: Floats
) -> None:
    """Add the span's rows, each times its factors, to `sums`."""
    for low in range(start, stop, tile):
        high = min(low + tile, stop)
        _add_totals(factors[low:high], sums)
        _add_sums(rows, factors[low:high], low, sums[1:])


@kernel
def loss_and_gradient(
    rows: Any, coef: Floats, targets: Targets, start: int, stop: int, tile: int, gradient: Floats
) -> float:
    """Return the span's loss and add to its gradient. Each row leaves memory once."""
    labels, weights, offset = targets
    buffer, scratch = np.empty((tile, *coef.shape[1:]), coef.dtype), np.empty(tile)
    loss = 0.0
    for low in range(start, stop, tile):
        high = min(low + tile, stop)
        scores = buffer[: high - low]
        _set_intercept(coef, offset[low:high], scores)
        _add_scores(rows, coef[1:], low, scores)
        loss += to_residuals(scores, labels[low:high], weights[low:high], scratch)
        _add_totals(scores, gradient)
        _add_sums(rows, scores, low, gradient[1:])
    return loss


@kernel
def newton_sums(
    rows: Any, coef: Floats, targets: Targets, tile: int, gradient: Floats, hessian: Floats
) -> float:
    """The same over all rows of a narrow dense matrix, and the Hessian too, for two classes."""
    (labels, weights, offset), loss, buffer = targets, 0.0, np.empty(1536)
    for low in range(0, len(labels), len(buffer)):
        high = min(low + len(buffer), len(labels))
        loss += loss_and_gradient(rows, coef, targets, low, high, tile, gradient)
        curvatures = buffer[: high - low]
        _set_intercept(coef, offset[low:high], curvatures)
        _add_scores(rows, coef[1:], low, curvatures)
        to_working_weights(curvatures, weights[low:high])
        dense.narrow_gram(rows, np.arange(low, high), curvatures, hessian)
    return loss
