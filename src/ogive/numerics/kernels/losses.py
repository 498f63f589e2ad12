"""The logit's loss and its derivatives, compiled: for two classes, softmax and ordered classes.

The loss is the negative log-likelihood, as a function of the linear predictor `eta`. That has a
column for each class in a softmax, and is otherwise a vector. `labels` are class numbers from 0,
and `weights` is empty where all rows count once.

`exp` and `log1p` are written out here without branches or calls, so that loops over them
vectorise. Both are within four units in the last place of the exact value.
"""

import math
from typing import Any, Final

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive.numerics.kernels.intrinsics import bits, from_bits
from ogive.numerics.kernels.jit import generic, kernel, scalar

# log(2) as a sum. The first term ends in enough zero bits to be multiplied exactly.
_LN2_HIGH: Final = 0.693147180369123816490
_LN2_LOW: Final = 1.90821492927058770002e-10
_MANTISSA_BITS: Final = 52
_EXPONENT_BIAS: Final = 1023
_ROUNDER: Final = 1.5 * 2.0**_MANTISSA_BITS  # adding it leaves the nearest integer in the low bits
# The Taylor coefficients of exp(r), and of 2 atanh(r) / r in powers of r², from the highest down.
_EXP_SERIES: Final = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ATANH_SERIES: Final = tuple(2 / k for k in range(21, 0, -2))

#: Below this, `exp` gives 0. Squares of what remains stay clear of slow subnormal numbers.
EXP_FLOOR: Final = -340.0
_FLOAT32_FLOOR: Final = 1e-20  # a smaller exponential becomes 0 in float32, for the same reason
_SOFTMAX_ROWS: Final = 32  # that are transposed at a time


@scalar
def exp(x: float) -> float:
    """e ** x for x <= 0, as ``2**n * exp(r)`` with n the integer nearest to x / log(2)."""
    rounded = x * (1 / math.log(2)) + _ROUNDER
    n = rounded - _ROUNDER
    r = (x - n * _LN2_HIGH) - n * _LN2_LOW
    series = 0.0
    for term in _EXP_SERIES:
        series = series * r + term
    two_to_n: float = from_bits((bits(rounded) + _EXPONENT_BIAS) << _MANTISSA_BITS)
    return 0.0 if x < EXP_FLOOR else series * two_to_n


@scalar
def log1p(x: float) -> float:
    """log(1 + x) for 0 <= x < 2 ** 52, as ``n log(2) + 2 atanh(r)``.

    2**n is the power of two nearest to 1 + x, and ``r = (1 + x - 2**n) / (1 + x + 2**n)``.
    """
    exponent = bits((1.0 + x) * math.sqrt(2)) >> _MANTISSA_BITS
    two_to_n: float = from_bits(exponent << _MANTISSA_BITS)
    n: float = from_bits(bits(_ROUNDER) + exponent - _EXPONENT_BIAS) - _ROUNDER
    r = (x - (two_to_n - 1.0)) / (x + (two_to_n + 1.0))
    square = r * r
    series = 0.0
    for term in _ATANH_SERIES:
        series = series * square + term
    return n * math.log(2) + r * series


@scalar
def log_loss(margin: float) -> tuple[float, float, float]:
    """log(1 + exp(margin)), with its first and second derivatives.

    That is a row's loss if `margin` is the log-odds against the class that was observed. All three
    come from the odds of the less likely class, so none loses digits. What a kernel does not use is
    not computed.
    """
    odds = exp(-abs(margin))
    p_likelier = 1.0 / (1.0 + odds)
    loss = (margin if margin > 0 else 0.0) + log1p(odds)
    return loss, p_likelier * (1.0 if margin > 0 else odds), odds * p_likelier * p_likelier


# Two classes


def _binary_derivatives(eta: Floats, labels: Ints, weights: Floats, scratch: Floats) -> float:
    """Replace `eta` by ``weight * (p - label)``, and return the weighted loss."""
    for i in range(len(eta)):
        sign = 1.0 - 2.0 * labels[i]
        scratch[i], derivative, _ = log_loss(sign * eta[i])
        eta[i] = sign * derivative
    loss = 0.0
    if len(weights):
        for i in range(len(eta)):
            loss += weights[i] * scratch[i]
            eta[i] *= weights[i]
    else:
        for i in range(len(eta)):
            loss += scratch[i]
    return loss


@kernel
def to_working_weights(eta: Floats, weights: Floats) -> None:
    """Replace each linear predictor of two classes by ``weight * p * (1 - p)``."""
    for i in range(len(eta)):
        eta[i] = log_loss(eta[i])[2]
    for i in range(len(weights)):
        eta[i] *= weights[i]


@kernel
def sigmoid(eta: Floats) -> Floats:
    """``1 / (1 + exp(-eta))``, for an array of any shape."""
    flat = eta.ravel()
    out = np.empty(eta.size)
    for i in range(len(flat)):
        out[i] = log_loss(flat[i])[1]
    return out.reshape(eta.shape)


# Softmax


@kernel
def transposed_softmax_derivatives(
    eta: Array, labels: Ints, weights: Floats, work: Floats
) -> float:
    """Replace `eta[k, i]` by ``weight * (p_k - (label == k))``, and return the weighted loss.

    `eta` has shape (classes, rows), so that the loops vectorise across rows. `work` is scratch
    space of shape (4, rows). The label's derivative is minus the sum of the other classes', which
    keeps its digits as p nears 1.
    """
    n_rows = len(labels)
    largest = work[0]
    of_label = work[1]  # the label's linear predictor, and later the row's loss
    others = work[2]  # the sum of exp(eta - largest) over all classes but the label
    scale = work[3]  # the row's weight, and later that over the softmax's denominator
    floor = 0.0 if eta.itemsize == 8 else _FLOAT32_FLOOR
    for i in range(n_rows):
        largest[i] = of_label[i] = eta[labels[i], i]
        eta[labels[i], i] = -np.inf
        others[i] = 0.0
        scale[i] = weights[i] if len(weights) else 1.0
    for k in range(len(eta)):
        for i in range(n_rows):
            largest[i] = eta[k, i] if eta[k, i] > largest[i] else largest[i]
    for k in range(len(eta)):
        for i in range(n_rows):
            power = exp(eta[k, i] - largest[i])
            others[i] += power
            eta[k, i] = 0.0 if power < floor else power
    for i in range(n_rows):
        lag = largest[i] - of_label[i]
        power = exp(-lag)
        of_label[i] = scale[i] * (lag + log1p(others[i] if lag == 0 else power + others[i] - 1.0))
        scale[i] /= power + others[i]
    for k in range(len(eta)):
        for i in range(n_rows):
            eta[k, i] *= scale[i]
    loss = 0.0
    for i in range(n_rows):
        eta[labels[i], i] = -others[i] * scale[i]
        loss += of_label[i]
    return loss


def _softmax_derivatives(eta: Floats, labels: Ints, weights: Floats, scratch: Floats) -> float:
    """Run `transposed_softmax_derivatives` on `eta` of shape (rows, classes)."""
    by_class = np.empty((eta.shape[1], _SOFTMAX_ROWS), eta.dtype)
    work = np.empty((4, _SOFTMAX_ROWS))
    loss = 0.0
    for low in range(0, len(eta), _SOFTMAX_ROWS):
        high = min(low + _SOFTMAX_ROWS, len(eta))
        for i in range(high - low):
            for k in range(len(by_class)):
                by_class[k, i] = eta[low + i, k]
        loss += transposed_softmax_derivatives(by_class, labels[low:high], weights[low:high], work)
        for i in range(high - low):
            for k in range(len(by_class)):
                eta[low + i, k] = by_class[k, i]
    return loss


# Either of those


@generic
def write_loss_derivatives(eta: Any, labels: Any, weights: Any, scratch: Any) -> Any:
    """`to_loss_derivatives` for other kernels, which lend it a `scratch` number for each row."""
    return _binary_derivatives if eta.ndim == 1 else _softmax_derivatives


@kernel
def to_loss_derivatives(eta: Floats, labels: Ints, weights: Floats) -> float:
    """Replace `eta` by the weighted loss's derivatives with respect to it, and return that loss."""
    loss: float = write_loss_derivatives(eta, labels, weights, np.empty(len(eta)))
    return loss


# Ordered classes


@kernel
def threshold_loss(
    eta: Floats, cuts: Floats, sign: float, labels: Ints, weights: Floats, wants_second: bool
) -> tuple[float, Floats, Floats]:
    """The part of an ordered logit's loss that comes from one threshold of each row's class.

    A row's term is ``weight * log(1 + exp(margin))``, with ``margin = sign * (eta + cuts[label])``.
    `cuts` holds intercepts, which are minus the thresholds. Callers run it with each class's lower
    threshold and `sign` -1, and again with its upper one and `sign` 1.

    Returns
    -------
    loss
        The sum of the terms.
    derivatives
        Each term's first derivative by its margin, or its second if `wants_second`.
    class_sums
        The sum of `derivatives` within each class.
    """
    derivatives = np.empty(len(eta))
    losses = np.empty(len(eta))
    class_sums = np.zeros(len(cuts))
    for i in range(len(derivatives)):  # the margins, for now
        derivatives[i] = sign * (eta[i] + cuts[labels[i]])
    for i in range(len(derivatives)):
        losses[i], first, second = log_loss(derivatives[i])
        derivatives[i] = second if wants_second else first
    for i in range(len(weights)):
        losses[i] *= weights[i]
        derivatives[i] *= weights[i]
    for i in range(len(derivatives)):
        class_sums[labels[i]] += derivatives[i]
    return losses.sum(), derivatives, class_sums
