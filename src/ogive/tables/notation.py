"""How a column's numbers or dates were written, which all pieces of a table must agree on."""

from dataclasses import dataclass

from ogive._util.errors import InputError, option
from ogive.tables.spelling import listed


@dataclass(frozen=True)
class Notation:
    """The decimal marks, units and orders of day and month that some cells were read with."""

    marks: frozenset[str] = frozenset()
    units: frozenset[str] = frozenset()
    day_first: frozenset[bool] = frozenset()

    def __add__(self, other: "Notation") -> "Notation":
        orders = self.day_first | other.day_first
        return Notation(self.marks | other.marks, self.units | other.units, orders)

    @property
    def numbers_clash(self) -> bool:
        """Whether numbers were read with different decimal marks or units."""
        return len(self.marks) > 1 or len(self.units) > 1

    def require_one_way(self, column: str) -> None:
        """Refuse a column whose pieces were read in different ways."""
        if self.numbers_clash:
            raise InputError(
                f"Column {column!r} writes its numbers in several ways, with "
                f"{listed(sorted(self.marks | self.units))}. Set the option {option('decimal')}, "
                "or use one unit."
            )
        if len(self.day_first) > 1:
            raise InputError(f"Column {column!r} has dates with the day first, and with the month.")
