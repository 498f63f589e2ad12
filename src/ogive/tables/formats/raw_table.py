"""A file's cells as text, before anything is known about the table among them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from ogive._util.arrays import Ints, Mask
from ogive._util.diagnostic import DataNote
from ogive.tables.spelling import tidy
from ogive.tables.table import Origin

#: How many rows at each end of a file are searched for what surrounds its table.
EDGE_ROWS = 100
#: Matches a number in any notation, and a date or time in figures.
NUMERIC = re.compile(r"[-+(]?\W?\d[\d\W]*(e[-+]?\d+)?", re.IGNORECASE)
RULE = re.compile(r"[-=+:|]+")
#: Stands in a workbook's cell whose formula has no value.
UNCOMPUTED = "=(not computed)"


@dataclass
class RawTable:
    """The cells of a sheet, or of some lines, with each row's line or row number.

    A text file also gives each line's count of fields. A sheet tells which cells are numbers.
    """

    cells: pl.DataFrame
    origin: Origin
    positions: Ints
    field_counts: Ints | None = None
    are_numbers: Mask | None = None
    notes: list[DataNote] = field(default_factory=list)
    separator: str | None = None
    #: Whether the lines start with a quoted cell, as they do with R's row names.
    quotes_first: bool = False

    @cached_property
    def filled(self) -> Ints:
        """The rows that are not empty."""
        # Each column is examined only at the rows that are blank so far, which soon are none.
        blank = np.arange(len(self.cells))
        for column in self.cells.iter_columns():
            blank = blank[are_blank(column if len(blank) == len(column) else column[blank])]
            if not len(blank):
                break
        return np.delete(np.arange(len(self.cells)), blank)

    def row(self, index: int) -> list[str]:
        """One row's cells, tidied."""
        return [tidy(cell or "") for cell in self.cells.row(int(index))]

    def place(self, row: int) -> str:
        """Such as "line 3"."""
        return f"{self.origin.unit} {self.positions[row]}"

    def longest_cell(self, row: int) -> str:
        """The cell that best shows what a row is."""
        return max(self.row(row), key=len)

    def take(self, rows: Ints | slice) -> "RawTable":
        """Some lines of a text file."""
        assert self.field_counts is not None
        return replace(
            self,
            cells=self.cells[rows],
            positions=self.positions[rows],
            field_counts=self.field_counts[rows],
            notes=[],
        )

    def cut(self, row: int) -> tuple["RawTable", "RawTable"]:
        """The lines above a row, with the notes, and the rest."""
        above, rest = self.take(slice(row)), self.take(slice(row, None))
        above.notes, count = self.notes, np.searchsorted(self.filled, row)
        above.filled, rest.filled = self.filled[:count], self.filled[count:] - row
        return above, rest


def joined(runs: Sequence[RawTable]) -> RawTable:
    """Successive lines of a text file as one."""
    whole = replace(
        runs[0],
        cells=pl.concat([run.cells for run in runs], how="diagonal"),
        positions=np.concatenate([run.positions for run in runs]),
        field_counts=np.concatenate([np.asarray(run.field_counts) for run in runs]),
        notes=[note for run in runs for note in run.notes],
    )
    starts = np.cumsum([0, *(len(run.cells) for run in runs)])
    whole.filled = np.concatenate([run.filled + starts[k] for k, run in enumerate(runs)])
    return whole


def are_blank(column: pl.Series) -> Mask:
    """Which cells show nothing."""
    return ~column.str.contains(r"[^\s\p{Cf}\p{Cc}]").fill_null(False).to_numpy()
