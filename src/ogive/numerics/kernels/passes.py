"""Passes over the rows of any kind of matrix: linear predictors, sums, and the loss's gradient.

A pass goes from row `start` to row `stop`, one tile at a time. A tile is `tile` consecutive rows,
few enough to stay in the processor's cache between the products that use them. Each kind of
matrix (`dense`, `codes`, `sparse`) supplies its two products with a tile, in its `TILES`.

`rows` is the matrix X, and Z is [1, X]. `coef` has the intercept in its first row. It is a vector
for one linear predictor `eta` in each row, and has a column for each class otherwise. An empty
`offset` means none; only a single linear predictor takes one.
"""

from typing import Any, Final, NamedTuple

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels import codes, dense, sparse
from ogive.numerics.kernels.jit import generic, kernel
from ogive.numerics.kernels.losses import to_working_weights, write_loss_derivatives

_HESSIAN_ROWS: Final = 1536  # narrow rows that stay in the cache from the gradient to the Hessian


class Targets(NamedTuple):
    """What a loss needs of each row, besides its predictors.

    `labels` are class numbers from 0. `weights` and `offset` are empty where there are none.
    """

    labels: Ints
    weights: Floats
    offset: Floats


class SideBySide(NamedTuple):
    """Two matrices with the same rows, read as one. The right one begins at column `split`."""

    left: Any
    right: Any
    split: int


def _both_predictors(rows: SideBySide, coef: Floats, start: int, eta: Floats) -> None:
    add_predictors(rows.left, coef[: rows.split], start, eta)
    add_predictors(rows.right, coef[rows.split :], start, eta)


def _both_sums(rows: SideBySide, factors: Floats, start: int, sums: Floats) -> None:
    add_sums(rows.left, factors, start, sums[: rows.split])
    add_sums(rows.right, factors, start, sums[rows.split :])


# For each kind of matrix, the pair (predictors, sums): for one linear predictor, then for several.
_TILES: Final[dict[Any, Any]] = {
    SideBySide: [(_both_predictors, _both_sums)] * 2,
    **dense.TILES,
    **codes.TILES,
    **sparse.TILES,
}


@generic
def add_predictors(rows: Any, coef: Any, start: Any, eta: Any) -> Any:
    """``eta += X[start : start + len(eta)] @ coef``"""
    product, _ = _TILES[rows.instance_class][coef.ndim - 1]
    return product


@generic
def add_sums(rows: Any, factors: Any, start: Any, sums: Any) -> Any:
    """``sums += X[start : start + len(factors)].T @ factors``"""
    _, product = _TILES[rows.instance_class][factors.ndim - 1]
    return product


@generic
def _set_intercept(coef: Any, offset: Any, eta: Any) -> Any:
    """``eta[:] = coef[0] + offset``"""

    def single(coef: Floats, offset: Floats, eta: Floats) -> None:
        for i in range(len(eta)):
            eta[i] = coef[0] + (offset[i] if len(offset) else 0.0)

    def by_class(coef: Floats, offset: Floats, eta: Floats) -> None:
        for i in range(len(eta)):
            for k in range(coef.shape[1]):
                eta[i, k] = coef[0, k]

    return single if coef.ndim == 1 else by_class


@generic
def _add_intercept_sums(factors: Any, sums: Any) -> Any:
    """``sums[0] += factors.sum(axis=0)``"""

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
    rows: Any, coef: Floats, offset: Floats, start: int, stop: int, tile: int, eta: Floats
) -> None:
    """``eta[start:stop] = Z[start:stop] @ coef + offset[start:stop]``"""
    for low in range(start, stop, tile):
        high = min(low + tile, stop)
        _set_intercept(coef, offset[low:high], eta[low:high])
        add_predictors(rows, coef[1:], low, eta[low:high])


@kernel
def add_transposed(
    rows: Any, factors: Floats, start: int, stop: int, tile: int, sums: Floats
) -> None:
    """``sums += Z[start:stop].T @ factors[start:stop]``"""
    for low in range(start, stop, tile):
        high = min(low + tile, stop)
        _add_intercept_sums(factors[low:high], sums)
        add_sums(rows, factors[low:high], low, sums[1:])


@kernel
def loss_and_gradient(
    rows: Any, coef: Floats, targets: Targets, start: int, stop: int, tile: int, gradient: Floats
) -> float:
    """Return these rows' weighted logit loss, and add its gradient to `gradient`.

    Both products use a tile while it is in the cache, so each row is read from memory once.
    """
    labels, weights, offset = targets
    buffer = np.empty((tile, *coef.shape[1:]), coef.dtype)
    scratch = np.empty(tile)
    loss = 0.0
    for low in range(start, stop, tile):
        high = min(low + tile, stop)
        eta = buffer[: high - low]
        _set_intercept(coef, offset[low:high], eta)
        add_predictors(rows, coef[1:], low, eta)
        loss += write_loss_derivatives(eta, labels[low:high], weights[low:high], scratch)
        # `eta` now holds the loss's derivatives.
        _add_intercept_sums(eta, gradient)
        add_sums(rows, eta, low, gradient[1:])
    return loss


@kernel
def newton_sums(
    rows: Any, coef: Floats, targets: Targets, tile: int, gradient: Floats, hessian: Floats
) -> float:
    """Return the loss of two classes over all rows, and add to its `gradient` and `hessian`.

    `rows` must be dense, and should have few columns.
    """
    labels, weights, offset = targets
    loss = 0.0
    buffer = np.empty(_HESSIAN_ROWS)
    for low in range(0, len(labels), len(buffer)):
        high = min(low + len(buffer), len(labels))
        loss += loss_and_gradient(rows, coef, targets, low, high, tile, gradient)
        working_weights = buffer[: high - low]  # at first the linear predictors
        _set_intercept(coef, offset[low:high], working_weights)
        add_predictors(rows, coef[1:], low, working_weights)
        to_working_weights(working_weights, weights[low:high])
        dense.narrow_gram(rows, np.arange(low, high), working_weights, hessian)
    return loss
