"""`exp`, `log1p` and the log-loss without branches or calls, so that loops over them vectorise.

The first two are within four units in the last place of the exact value.
"""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ogive.numerics.kernels.jit import scalar

_LN2_HIGH = 0.693147180369123816490  # ends in enough zero bits to multiply exactly
_LN2_LOW = 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in the low bits
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / k for k in range(21, 0, -2))

# Smaller results become 0. Squares of what remains stay clear of slow subnormal numbers.
EXP_FLOOR = -340.0


@intrinsic  # type: ignore[untyped-decorator]
def bits(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.IntType(64))

    return types.int64(types.float64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _from_bits(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.DoubleType())

    return types.float64(types.int64), generate


@scalar
def exp(x: float) -> float:
    """e ** x for x <= 0."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    twos = rounded - _ROUNDER
    rest = (x - twos * _LN2_HIGH) - twos * _LN2_LOW
    series = 0.0
    for term in _EXP_SERIES:
        series = series * rest + term
    power: float = _from_bits((bits(rounded) + 1023) << 52)
    return 0.0 if x < EXP_FLOOR else series * power


@scalar
def log1p(x: float) -> float:
    """log(1 + x) for 0 <= x < 2 ** 52."""
    exponent = bits((1.0 + x) * math.sqrt(2)) >> 52
    power: float = _from_bits(exponent << 52)
    twos: float = _from_bits(bits(_ROUNDER) + exponent - 1023) - _ROUNDER
    ratio = (x - (power - 1.0)) / (x + (power + 1.0))
    square = ratio * ratio
    series = 0.0
    for term in _ATANH_SERIES:
        series = series * square + term
    return twos * math.log(2) + ratio * series


@scalar
def log_loss(margin: float) -> tuple[float, float, float]:
    """log(1 + exp(margin)), with its first and second derivatives.

    That is a logit's loss in a row whose log-odds are wrong by `margin`. All three come from the
    odds of the less likely class, so none loses digits. What a kernel does not use is not computed.
    """
    odds = exp(-abs(margin))
    likelier = 1.0 / (1.0 + odds)
    loss = (margin if margin > 0 else 0.0) + log1p(odds)
    return loss, likelier * (1.0 if margin > 0 else odds), odds * likelier * likelier
