"""A guard for pieces that are read one by one, with no pass to settle their notation first."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ogive.errors import InputError, option
from ogive.tables.table import Table
from ogive.tables.written import WrittenCells


@dataclass(frozen=True)
class DecimalMarks:
    """The mark that each column's numbers were read with. Adding up pieces that differ fails."""

    by_column: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, names: Iterable[str]) -> "DecimalMarks":
        """The marks in some columns of numbers."""
        written = {n: cells for n in names if isinstance(cells := table.cells(n), WrittenCells)}
        return cls({n: mark for n, cells in written.items() for mark in cells.notation() & {*".,"}})

    def __add__(self, other: "DecimalMarks") -> "DecimalMarks":
        for name in self.by_column.keys() & other.by_column.keys():
            if self.by_column[name] != other.by_column[name]:
                raise InputError(
                    f"Column {name!r} reads with a decimal point in some rows, and with a decimal "
                    f"comma in others. Set the option {option('decimal')}."
                )
        return DecimalMarks(self.by_column | other.by_column)
