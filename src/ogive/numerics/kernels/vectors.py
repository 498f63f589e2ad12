"""Arithmetic on vectors that may be millions long, in pieces that stay in the cache.

Reading and counting by integer codes, in which -1 stands for the last entry.

NumPy widens codes to 64 bits first. In pieces, the wide copy stays in the cache.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive.numerics.kernels.threads import each, total

_PIECE = 2**16


def sum_over_chunks(function: Callable[[slice], Any], size: int, width: int = 1) -> Any:
    """The sum of a function over the pieces of some vectors, or of rows of some `width`."""
    if size <= (step := max(_PIECE // width, 1)):
        return function(slice(None))
    return total(function, [slice(low, low + step) for low in range(0, size, step)])


def apply_by_chunks(function: Callable[..., Any], *arrays: Array) -> None:
    """Run a function on the same piece of rows of each array. The last is the widest."""

    if arrays[-1].size <= _PIECE:
        function(*arrays)
        return

    def of_piece(piece: slice) -> int:
        function(*(array[piece] for array in arrays))
        return 0

    sum_over_chunks(of_piece, len(arrays[-1]), arrays[-1][:1].size or 1)


def products(vectors: Floats, other: Floats) -> Floats:
    """vectors @ other"""
    return np.asarray(sum_over_chunks(lambda piece: vectors[:, piece] @ other[piece], len(other)))


def dot(vector: Floats, other: Floats) -> float:
    """vector @ other"""
    if len(other) <= _PIECE:
        return float(vector.dot(other))
    return float(sum_over_chunks(lambda piece: float(vector[piece].dot(other[piece])), len(other)))


def moved(start: Floats, length: float, direction: Floats) -> Floats:
    """start + length * direction"""
    if len(start) <= _PIECE and start.dtype == direction.dtype:
        return start + length * direction
    out = np.empty_like(start)
    apply_by_chunks(lambda x, step, to: np.add(x, length * step, out=to), start, direction, out)
    return out


def combination(weights: Floats, vectors: Floats, weight: float, other: Floats) -> Floats:
    """weights @ vectors + weight * other"""
    out = np.empty_like(other)
    apply_by_chunks(lambda v, x, to: np.add(v @ weights, weight * x, out=to), vectors.T, other, out)
    return out


def differences(after: tuple[Floats, ...], before: tuple[Floats, ...], out: Floats) -> Floats:
    """Put the changes of two vectors in `out`, and give their products with that of a third."""

    def of_piece(piece: slice) -> Floats:
        for k in (0, 1):
            np.subtract(after[k][piece], before[k][piece], out=out[k, piece])
        return out[:, piece] @ (after[2][piece] - before[2][piece])

    return np.asarray(sum_over_chunks(of_piece, out.shape[1]))


_CODES_PER_CHUNK = 2**16


def _pieces(length: int, size: int = _CODES_PER_CHUNK) -> list[slice]:
    return [slice(low, low + size) for low in range(0, max(length, 1), size)]


def looked_up(table: Array, codes: Ints, out: Array | None = None) -> Array:
    """table[codes]"""
    found = np.empty(len(codes), table.dtype) if out is None else out
    each(lambda piece: table.take(codes[piece], None, found[piece], "wrap"), _pieces(len(codes)))
    return found


def tally(codes: Ints, size: int, weights: Floats | None = None) -> Array:
    """The count or weight of each of `size` codes, and then of -1."""
    if size == 2 and weights is None:  # comparing is several times faster than counting
        ones, gaps = np.count_nonzero(codes > 0), np.count_nonzero(codes < 0)
        return np.array([len(codes) - ones - gaps, ones, gaps])

    def of_piece(piece: slice) -> Array:
        return np.bincount(codes[piece] + 1, None if weights is None else weights[piece], size + 1)

    counts = total(of_piece, _pieces(len(codes), max(_CODES_PER_CHUNK, 8 * size)))
    return np.concatenate([counts[1:], counts[:1]])
