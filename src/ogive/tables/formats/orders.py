"""One order for the levels of a column that is stored in several parts."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import polars as pl

from ogive._util.errors import InputError


def common_order(name: str, orders: Iterable[Sequence[str]]) -> pl.Enum:
    """The levels in an order that agrees with each part's, though a part may lack some."""
    from graphlib import CycleError, TopologicalSorter

    sorter: TopologicalSorter[str] = TopologicalSorter()
    for order in dict.fromkeys(map(tuple, orders)):
        for level in order:
            sorter.add(level)
        for earlier, later in pairwise(order):
            sorter.add(later, earlier)
    try:
        return pl.Enum(list(sorter.static_order()))
    except CycleError:
        raise InputError(
            f"Column {name!r} is ordered, but its parts put the levels in different orders. "
            "Save them all with the same categories."
        ) from None
