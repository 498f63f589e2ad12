"""What a model meets in reading new rows, in a form that adds up across chunks."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Final, Literal

from ogive._util.diagnostic import DataNote
from ogive.numerics.chunks import summed
from ogive.tables.notation import Notation
from ogive.tables.table import Table

SHOWN: Final = 5  # unseen values that a note names; one more is kept, to know that there are others
ScoredAs = Literal["average_level", "not_ticked", "new_group", "quantity"]


@dataclass(frozen=True)
class Unseen:
    """How many of a column's rows have a value that training never saw, and the first values."""

    names: tuple[str, ...]
    count: int
    rows: int
    scored_as: ScoredAs = "average_level"
    #: For numbers that were scored as quantities, the least and greatest of training, as text.
    training_range: tuple[str, ...] = ()

    def __add__(self, other: "Unseen") -> "Unseen":
        names = tuple(dict.fromkeys(self.names + other.names))[: SHOWN + 1]
        count, rows = self.count + other.count, self.rows + other.rows
        return replace(self, names=names, count=count, rows=rows)


class UnseenValues(DataNote, frozen=True):
    """So many of a column's rows have values that training never saw, such as the `examples`."""

    examples: tuple[str, ...]
    n_unseen: int
    n_rows: int
    scored_as: ScoredAs
    training_range: tuple[str, ...] = ()
    held_out: bool = False

    def __str__(self) -> str:
        examples = ", ".join(self.examples[:SHOWN]) + (", …" if self.examples[SHOWN:] else "")
        extent = " to ".join(self.training_range)
        scored_as = {
            "average_level": "the average level",
            "not_ticked": "not ticked",
            "new_group": "new groups, without effects of their own",
            "quantity": f"quantities, though far outside its training range of {extent}",
        }
        return (
            f"{'Among the held-out rows: ' if self.held_out else ''}Column {self.column!r} has "
            f"values never seen in training ({examples}) in {self.n_unseen:,} of {self.n_rows:,} "
            f"rows. They were scored as {scored_as[self.scored_as]}."
        )


def unseen_notes(unseen: dict[str, Unseen], held_out: bool = False) -> list[UnseenValues]:
    """A note on each column that has unseen values."""
    return [
        UnseenValues(
            u.names, u.count, u.rows, u.scored_as, u.training_range, held_out, columns=(column,)
        )
        for column, u in unseen.items()
        if u.count
    ]


@dataclass(frozen=True)
class Audit:
    """By column, some rows' unseen levels and how their numbers were written.

    No pass settles the notation before chunks are scored, so adding up ones that differ fails.
    """

    unseen: dict[str, Unseen] = field(default_factory=dict)
    notations: dict[str, Notation] = field(default_factory=dict)
    #: What was decided in reading the rows. The first chunk that has notes speaks for all.
    notes: tuple[DataNote, ...] = ()

    @classmethod
    def of(cls, table: Table, unseen: dict[str, Unseen], numbers: Iterable[str]) -> "Audit":
        """The audit of a table, of which the columns in `numbers` were read as such."""
        return cls(unseen, {name: table.cells(name).notation() for name in numbers}, table.notes)

    def __add__(self, other: "Audit") -> "Audit":
        notations = summed(self.notations, other.notations)
        for column, notation in notations.items():
            notation.require_one_way(column)
        return Audit(summed(self.unseen, other.unseen), notations, self.notes or other.notes)
