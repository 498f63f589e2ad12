"""Columns of Python objects, such as lists: their distinct values, and the dates among them."""

from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import Any

import numpy as np

from ogive._util.arrays import Array, Ints


def factorize_objects(values: Sequence[Any]) -> tuple[Ints, list[Any]]:
    """Number the distinct values in order of appearance, as `pandas.factorize` does.

    Returns each value's code, which is -1 where it is missing, and the distinct values.
    Raises TypeError if a value cannot be hashed.
    """
    code_of = dict.fromkeys(values, -1)
    distinct = [value for value in code_of if not _is_missing(value)]
    code_of.update(zip(distinct, range(len(distinct)), strict=True))
    return np.fromiter(map(code_of.__getitem__, values), np.intp, len(values)), distinct


def _is_missing(value: Any) -> bool:
    # NaN and NaT differ from themselves. pandas' NA refuses to be compared.
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def is_moment(kind: type) -> bool:
    """Whether values of this type are dates, times on a date, or pandas' periods."""
    return issubclass(kind, date | np.datetime64) or kind.__name__ == "Period"


def timestamps(codes: Ints, moments: Sequence[Any]) -> Array:
    """The coded moments as datetime64[us] in UTC, with NaT for -1. A period is its start."""
    return np.array([*map(_in_utc, moments), None], "datetime64[us]")[codes]


def _in_utc(moment: Any) -> Any:
    if isinstance(moment, datetime) and moment.tzinfo is not None:
        return moment.astimezone(UTC).replace(tzinfo=None)
    return getattr(moment, "start_time", moment)
