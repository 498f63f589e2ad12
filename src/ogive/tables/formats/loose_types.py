"""Columns from Python's values, for formats in which each cell has a type of its own."""

import json
from collections.abc import Sequence
from contextlib import suppress
from operator import itemgetter
from types import NoneType
from typing import Any

import polars as pl

from ogive.tables.formatting import spell


def loose_column(name: str, values: Sequence[Any], types: set[type]) -> pl.Series:
    """A column of booleans, integers or floats if all its values are, and otherwise of text.

    The text is what a CSV file would have, and is then typed as that file's would be. `types` are
    those of the values.
    """
    kinds = types - {NoneType}
    if kinds <= {str}:
        return pl.Series(name, values, pl.String)
    if kinds == {bool}:
        return pl.Series(name, values, pl.Boolean)
    if kinds <= {bool, int, float}:
        with suppress(TypeError, OverflowError):  # a longer integer keeps its digits as text
            return pl.Series(name, values, pl.Float64 if float in kinds else pl.Int64)
    return pl.Series(name, list(map(_as_text, values)), pl.String)


def transposed(rows: Sequence[Sequence[Any]]) -> list[list[Any]]:
    """Rows of one length as columns. `zip` would make an iterator of each row, which is slower."""
    return [list(map(itemgetter(k), rows)) for k in range(len(rows[0]))]


def _as_text(value: Any) -> str | None:
    match value:
        case None | str():
            return value
        case bytes():  # escapes keep different bytes apart
            return value.decode(errors="backslashreplace")
        case bool() | list() | dict():
            return json.dumps(value, ensure_ascii=False)
    return spell(value)
