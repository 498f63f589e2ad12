"""The names of columns, in the formats that store them apart from the rows."""

from collections.abc import Sequence

from ogive._util.errors import InputError
from ogive.tables import limits
from ogive.tables.table import Origin, require_distinct


def column_names(stored: Sequence[str], origin: Origin) -> list[str]:
    """The names, with `column_N` for an empty one. Refuses too many, and any that repeat."""
    require_within_width(len(stored), origin)
    names = [name or f"column_{position}" for position, name in enumerate(stored, 1)]
    require_distinct(names, origin)
    return names


def require_within_width(n_columns: int, origin: Origin) -> None:
    """Refuse a table with more columns than the limit."""
    if n_columns > limits.MAX_COLUMNS:
        raise InputError(
            f"There are {n_columns:,} columns in {origin.title}; "
            f"the limit is {limits.MAX_COLUMNS:,}."
        )
