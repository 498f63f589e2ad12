"""Values as text, for the names of levels and for messages."""

import math
from collections.abc import Sequence
from typing import Final

import numpy as np

# Characters of a name that a list shows. Two questions of a survey may differ in one late word.
_LONGEST_NAME: Final = 400
#: Stands for an empty list after a noun and a comma: "the numbers, of which there are none".
NONE: Final = "of which there are none"


def spell(label: object) -> str:
    """The name of the level for a typed value. A whole number has no decimal point: 3.0 is "3"."""
    if isinstance(label, float) and label.is_integer() and abs(label) < 1e16:
        return str(int(label))
    return str(label)


def quoted(value: object, most: int = 60) -> str:
    """A value in quotes for a message, shortened if it has more than `most` characters."""
    text = str(value)
    return repr(text if len(text) <= most else text[: most - 3] + "...")


def listed(values: Sequence[str], most: int = 5, empty: str = "none") -> str:
    """The first few values in quotes, and how many more there are; without any, `empty`."""
    if not len(values):
        return empty
    shown = ", ".join(quoted(value, _LONGEST_NAME) for value in values[:most])
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def counted(amount: float | str, noun: str) -> str:
    """An amount with its noun, in the plural if need be: "1 row" or "1,200 rows"."""
    text = amount if isinstance(amount, str) else f"{amount:,}"
    return f"{text} {noun}" if text == "1" else f"{text} {noun}s"


def spell_day(days: float) -> str:
    """Days since 1970 as a date, such as 2024-01-31."""
    return str(np.datetime64(math.floor(days), "D"))
