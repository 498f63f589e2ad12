"""Reading and counting by integer codes, in which -1 stands for the last entry.

NumPy widens codes to 64 bits first. In pieces, the wide copy stays in the cache.
"""

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive.numerics.kernels.threads import each, total

_PIECE = 2**16


def _pieces(length: int, size: int = _PIECE) -> list[slice]:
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

    counts = total(of_piece, _pieces(len(codes), max(_PIECE, 8 * size)))
    return np.concatenate([counts[1:], counts[:1]])
