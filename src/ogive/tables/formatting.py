"""Values as text."""

import math
from collections.abc import Sequence

import numpy as np

_LONGEST_NAME = 400  # since two questions of a survey may differ in one late word


def spell(label: object) -> str:
    """A typed value as a level's name, in which a whole number has no decimal point."""
    if isinstance(label, float) and label.is_integer() and abs(label) < 1e16:
        return str(int(label))
    return str(label)


def quoted(value: object, most: int = 60) -> str:
    """A cell in quotes, cut to a length that suits a message."""
    text = str(value)
    return repr(text if len(text) <= most else text[: most - 3] + "...")


def listed(values: Sequence[str], most: int = 5) -> str:
    """The first few values in quotes, and how many more there are."""
    shown = ", ".join(quoted(value, _LONGEST_NAME) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def counted(amount: float | str, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    text = amount if isinstance(amount, str) else f"{amount:,}"
    return f"{text} {noun}" if text == "1" else f"{text} {noun}s"


def spell_day(days: float) -> str:
    """Days since 1970 as a date, such as 2024-01-31."""
    return str(np.datetime64(math.floor(days), "D"))
