"""Whether the indexes of pandas objects say that their rows belong together."""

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
    """The columns with every Series in the order of the first, and that one's index."""
    indexes = {name: at for name in columns if (at := index_of(columns[name])) is not None}
    first, index = next(iter(indexes.items()), (None, None))
    matched = dict(columns)
    for name, own in indexes.items():
        if own.equals(index):
            continue
        if not is_reordering(index, own):
            cause = "with other labels"
        elif not own.is_unique:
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
