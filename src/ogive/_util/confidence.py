"""The confidence level of intervals: its default, its check, its critical value and its text."""

import math
import numbers
from typing import Any, Final

from scipy import special

from ogive._util.arrays import Floats
from ogive._util.errors import InputError, option

#: Any choice between methods of inference is made at this level, whatever level was asked for, so
#: that asking for another changes only the confidence limits.
DEFAULT_CONFIDENCE: Final = 0.95


def critical_value(confidence: float, degrees_of_freedom: float | Floats = math.inf) -> Any:
    """The half-width of a two-sided interval, in standard errors.

    It is the ``(1 + confidence) / 2`` quantile of Student's t, which is the normal distribution
    when `degrees_of_freedom` is infinite. The result has the shape of `degrees_of_freedom`.
    """
    return special.stdtrit(degrees_of_freedom, (1 + confidence) / 2)


def level_text(confidence: float) -> str:
    """A confidence level as it is written in a sentence or a heading: "95%", or "99.9%"."""
    return f"{100 * confidence:.10g}%"


def require_confidence(confidence: Any) -> None:
    """Refuse a level that is not strictly between 0 and 1, and suggest 0.95 for 95."""
    is_number = isinstance(confidence, numbers.Real)
    if is_number and 0 < confidence < 1:
        return
    message = f"{option('confidence')} must be a number between 0 and 1, not {confidence!r}."
    if is_number and 50 <= confidence < 100:
        message += f" For {confidence:g}% intervals, give {confidence / 100:.10g}."
    raise InputError(message)
