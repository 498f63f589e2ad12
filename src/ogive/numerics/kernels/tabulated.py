"""A piecewise polynomial function of one number, given as a table.

It lets a kernel evaluate a function that is written only in NumPy, such as a link's loss. Pieces
are a quarter wide near zero and widen in proportion to |x|, so about 2,000 cover every linear
predictor. A table has a row for each piece: its centre, and then the coefficients of the powers of
x - centre, from the highest down.
"""

from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels.intrinsics import bits
from ogive.numerics.kernels.jit import kernel, scalar

#: The degree of each piece's polynomial.
DEGREE: Final = 9
# A piece is numbered by the exponent and the leading five binary digits of |x| + 8.
_SHIFT: Final = 8.0
_PIECES_PER_DOUBLING: Final = 32
_DROPPED_BITS: Final = 52 - 5
_DOUBLINGS: Final = 30
_PIECES_PER_SIDE: Final = _DOUBLINGS * _PIECES_PER_DOUBLING
#: An x whose size is beyond this is clipped to it.
LARGEST: Final = _SHIFT * 2.0**_DOUBLINGS - 2 * _SHIFT


def piece_ends() -> Floats:
    """Where the pieces begin and end, in rising order."""
    doublings, parts = np.divmod(np.arange(_PIECES_PER_SIDE + 1), _PIECES_PER_DOUBLING)
    positive = _SHIFT * 2.0**doublings * (1 + parts / _PIECES_PER_DOUBLING) - _SHIFT
    return np.concatenate([-positive[:0:-1], positive])


@scalar
def _locate(table: Floats, x: float) -> tuple[int, float]:
    """The piece that holds x, and x less its centre. NaN stays NaN, in the last piece."""
    size = abs(x) if abs(x) < LARGEST else LARGEST
    from_zero = (bits(size + _SHIFT) - bits(_SHIFT)) >> _DROPPED_BITS
    piece = _PIECES_PER_SIDE - 1 - from_zero if x < 0 else _PIECES_PER_SIDE + from_zero
    bounded = -LARGEST if x < -LARGEST else LARGEST if x > LARGEST else x
    return piece, bounded - table[piece, 0]


@scalar
def taylor(table: Floats, x: float) -> tuple[float, float, float, float]:
    """The function and its first three derivatives at x, by Horner's rule."""
    piece, distance = _locate(table, x)
    value = first = second = third = 0.0
    for power in range(DEGREE + 1):
        third = third * distance + second
        second = second * distance + first
        first = first * distance + value
        value = value * distance + table[piece, 1 + power]
    return value, first, 2 * second, 6 * third


@kernel
def derivatives(tables: Floats, choices: Ints, points: Floats) -> Floats:
    """The value and three derivatives of ``tables[choices[i]]`` at ``points[i]``, for each i.

    The result has shape (4, points).
    """
    out = np.empty((4, len(points)))
    for i in range(len(points)):
        out[0, i], out[1, i], out[2, i], out[3, i] = taylor(tables[choices[i]], points[i])
    return out
