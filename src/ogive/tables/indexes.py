"""Matching the rows of pandas objects by their index.

Two Series with the same labels in another order belong together by label, and pairing them by
position would silently mix up rows. These functions detect that, without importing pandas.
"""

import sys
from collections.abc import Mapping
from typing import Any

from ogive._util.errors import InputError


def index_of(values: object) -> Any:
    """The index of a pandas Series or frame; None for anything else."""
    pandas = sys.modules.get("pandas")
    is_indexed = pandas is not None and isinstance(values, pandas.Series | pandas.DataFrame)
    return getattr(values, "index") if is_indexed else None  # noqa: B009


def is_reordering(first: Any, second: Any) -> bool:
    """Whether two indexes, either of which may be None, have the same labels in another order."""
    if first is None or second is None or first.equals(second):
        return False
    is_alike = (len(first), first.nlevels) == (len(second), second.nlevels)
    return bool(is_alike and first.isin(second).all() and second.isin(first).all())


def matched_by_index(columns: Mapping[Any, Any]) -> tuple[Mapping[Any, Any], Any]:
    """Align the Series in a dict of columns with the first of them.

    Returns the aligned columns and that first Series' index, which is None if there is no Series.
    Raises InputError if the indexes differ and the rows cannot be matched beyond doubt.
    """
    indexes = {name: labels for name in columns if (labels := index_of(columns[name])) is not None}
    first, index = next(iter(indexes.items()), (None, None))
    matched = dict(columns)
    for name, other_index in indexes.items():
        if other_index.equals(index):
            continue
        if not is_reordering(index, other_index):
            cause = "with other labels"
        elif not other_index.is_unique:
            cause = "whose labels repeat"
        elif len(indexes) < len(columns):
            cause = "and a column without one could follow either"
        else:
            matched[name] = columns[name].reindex(index)
            continue
        raise InputError(
            f"Columns {first!r} and {name!r} each have their own index, {cause}, so their rows "
            "cannot be matched. Join them in a data frame, or pass arrays to match by position."
        )
    return matched, index
