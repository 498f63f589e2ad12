"""NumPy operations on vectors that may be millions long, done in chunks on the thread pool.

A chunk is small enough that NumPy's temporary arrays stay in the processor's cache. That includes
the 64-bit copy that NumPy makes of integer codes before it indexes or counts with them.
"""

from collections.abc import Callable
from typing import Any, Final

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive.numerics.kernels.threads import each, total

_CHUNK_ENTRIES: Final = 2**16
# For `count_at_most`: a comparison with each break beats a binary search within these limits.
_MOST_BREAKS: Final = 100
_LEAST_VALUES: Final = 4000


def _chunks(length: int, step: int = _CHUNK_ENTRIES) -> list[slice]:
    """Slices of `step` entries that cover `length`. There is always at least one."""
    return [slice(low, low + step) for low in range(0, max(length, 1), step)]


def sum_over_chunks(function: Callable[[slice], Any], size: int, width: int = 1) -> Any:
    """The sum of ``function(chunk)`` over slices that cover `size` rows of `width` entries each."""
    step = max(_CHUNK_ENTRIES // width, 1)
    if size <= step:
        return function(slice(None))
    return total(function, _chunks(size, step))


def apply_by_chunks(function: Callable[..., Any], *arrays: Array) -> None:
    """Call ``function(*arrays)`` on one chunk of the arrays' rows at a time.

    `function` must write its result into one of them. The width of the last array sets the number
    of rows in a chunk.
    """
    widest = arrays[-1]
    if widest.size <= _CHUNK_ENTRIES:
        function(*arrays)
        return

    def of_chunk(chunk: slice) -> int:
        function(*(array[chunk] for array in arrays))
        return 0

    sum_over_chunks(of_chunk, len(widest), widest[:1].size or 1)


def count_at_most(breaks: Floats, values: Floats) -> Ints:
    """For each value, how many of the sorted `breaks` are at most that. A NaN counts them all."""
    if len(breaks) > _MOST_BREAKS or len(values) < _LEAST_VALUES:
        return np.searchsorted(breaks, values, side="right")
    counts = np.empty(len(values), np.intp)

    def fill(chunk: Floats, out: Ints) -> None:
        n_above = np.zeros(len(chunk), np.uint8)
        for value in breaks.tolist():  # unlike a search, this has no branch to mispredict
            n_above += (chunk < value).view(np.uint8)
        out[:] = len(breaks) - n_above

    apply_by_chunks(fill, np.ascontiguousarray(values), counts)
    return counts


# Arithmetic for the optimisers


def products(vectors: Floats, other: Floats) -> Floats:
    """``vectors @ other``, for a matrix of a few long rows."""
    return np.asarray(sum_over_chunks(lambda chunk: vectors[:, chunk] @ other[chunk], len(other)))


def dot(vector: Floats, other: Floats) -> float:
    """``vector @ other``"""
    if len(other) <= _CHUNK_ENTRIES:
        return float(vector.dot(other))
    return float(sum_over_chunks(lambda chunk: float(vector[chunk].dot(other[chunk])), len(other)))


def moved(start: Floats, length: float, direction: Floats) -> Floats:
    """``start + length * direction``, in the precision of `start`."""
    if len(start) <= _CHUNK_ENTRIES and start.dtype == direction.dtype:
        return start + length * direction
    out = np.empty_like(start)
    apply_by_chunks(lambda x, step, to: np.add(x, length * step, out=to), start, direction, out)
    return out


def combination(weights: Floats, vectors: Floats, weight: float, other: Floats) -> Floats:
    """``weights @ vectors + weight * other``"""
    out = np.empty_like(other)
    apply_by_chunks(lambda v, x, to: np.add(v @ weights, weight * x, out=to), vectors.T, other, out)
    return out


def differences(after: tuple[Floats, ...], before: tuple[Floats, ...], out: Floats) -> Floats:
    """Store the changes in two vectors, and return their products with the change in a third.

    With ``d[k] = after[k] - before[k]``, the two rows of `out` get d[0] and d[1], and the result
    is ``[d[0] @ d[2], d[1] @ d[2]]``.
    """

    def of_chunk(chunk: slice) -> Floats:
        for k in (0, 1):
            np.subtract(after[k][chunk], before[k][chunk], out=out[k, chunk])
        return out[:, chunk] @ (after[2][chunk] - before[2][chunk])

    return np.asarray(sum_over_chunks(of_chunk, out.shape[1]))


# Integer codes of categories, in which -1 is a missing value


def looked_up(table: Array, codes: Ints, out: Array | None = None) -> Array:
    """``table[codes]``, written to `out` if that is given. The code -1 reads the last entry."""
    result = np.empty(len(codes), table.dtype) if out is None else out
    each(lambda chunk: table.take(codes[chunk], None, result[chunk], "wrap"), _chunks(len(codes)))
    return result


def tally(codes: Ints, size: int, weights: Floats | None = None) -> Array:
    """The count, or total weight, of each code from 0 to ``size - 1``, and last that of -1."""
    if size == 2 and weights is None:  # comparing is several times faster than counting
        ones = np.count_nonzero(codes > 0)
        missing = np.count_nonzero(codes < 0)
        return np.array([len(codes) - ones - missing, ones, missing])

    def of_chunk(chunk: slice) -> Array:
        return np.bincount(codes[chunk] + 1, None if weights is None else weights[chunk], size + 1)

    # Each chunk returns all the counts, so it must be much longer than they are.
    counts = total(of_chunk, _chunks(len(codes), max(_CHUNK_ENTRIES, 8 * size)))
    return np.concatenate([counts[1:], counts[:1]])
