"""How a table writes numbers and dates, which settles what one of its columns leaves ambiguous."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from ogive._util.errors import InputError
from ogive.tables.table import Cells


@dataclass
class Conventions:
    """How a table writes numbers and dates: what the user said, and what its columns show."""

    #: The user's decimal mark, "." or ",".
    decimal: str | None = None
    #: The user's order of dates, "dmy" or "mdy".
    dates: str | None = None
    #: The separator of a text file, which is evidence on the decimal mark.
    separator: str | None = None
    #: For each column of the table, a function that loads it.
    columns: Sequence[Callable[[], Cells]] = ()

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"columns": ()}  # evidence already drawn from them is cached

    @cached_property
    def date_order(self) -> str | None:
        """The order of day and month, if the table's columns show exactly one."""
        orders = {order for cells in self._loaded() if (order := cells.evident_date_order())}
        return next(iter(orders)) if len(orders) == 1 else None

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The decimal marks that the table's numeric columns show beyond doubt."""
        return {mark for cells in self._loaded() if (mark := cells.evident_decimal())}

    def _loaded(self) -> Iterator[Cells]:
        for load in self.columns:
            with suppress(InputError):  # an unsupported column says nothing about the others
                yield load()
