"""`RawTable`: a file's cells as text, before the header, data and footer are told apart."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Final

import numpy as np
import polars as pl

from ogive._util.arrays import Ints, Mask
from ogive._util.diagnostic import DataNote
from ogive.tables.spelling import tidy
from ogive.tables.table import Origin

#: How many rows at each end of a file are searched for what surrounds its table.
EDGE_ROWS: Final = 100
#: Matches a number in any notation, and a date or time in figures.
NUMERIC: Final = re.compile(r"[-+(]?\W?\d[\d\W]*(e[-+]?\d+)?", re.IGNORECASE)
#: Matches a cell of a horizontal line, such as ----+----.
RULE: Final = re.compile(r"[-=+:|]+")
#: Stands in a workbook's cell whose formula has no value.
UNCOMPUTED: Final = "=(not computed)"


@dataclass
class RawTable:
    """The cells of a sheet or of some lines of text, including any titles, notes and blanks."""

    #: All columns are text, with null for an empty cell.
    cells: pl.DataFrame
    origin: Origin
    #: Each row's line or row number in its file.
    positions: Ints
    #: For a text file, the number of fields in each line.
    field_counts: Ints | None = None
    #: For a sheet, which cells are stored as numbers, in the shape of `cells`.
    are_numbers: Mask | None = None
    #: Notes for the user on what was decided. Finding the header and the footer adds to them.
    notes: list[DataNote] = field(default_factory=list)
    separator: str | None = None
    #: Whether most lines start with a quoted cell, as they do with R's row names.
    quotes_first: bool = False

    @cached_property
    def filled(self) -> Ints:
        """The indices of the rows that are not empty."""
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
        """A row's place for a message, such as "line 3"."""
        return f"{self.origin.unit} {self.positions[row]}"

    def longest_cell(self, row: int) -> str:
        """The cell that best shows what a row is."""
        return max(self.row(row), key=len)

    def take(self, rows: Ints | slice) -> "RawTable":
        """These rows of a text file, without the notes."""
        assert self.field_counts is not None
        return replace(
            self,
            cells=self.cells[rows],
            positions=self.positions[rows],
            field_counts=self.field_counts[rows],
            notes=[],
        )

    def cut(self, row: int) -> tuple["RawTable", "RawTable"]:
        """Split into the rows above `row`, which keep the notes, and the rest."""
        above = self.take(slice(row))
        rest = self.take(slice(row, None))
        above.notes = self.notes
        n_filled_above = np.searchsorted(self.filled, row)
        above.filled = self.filled[:n_filled_above]
        rest.filled = self.filled[n_filled_above:] - row
        return above, rest


def concat_raw(chunks: Sequence[RawTable]) -> RawTable:
    """Stack successive chunks of a text file's lines into one."""
    stacked = replace(
        chunks[0],
        cells=pl.concat([chunk.cells for chunk in chunks], how="diagonal"),
        positions=np.concatenate([chunk.positions for chunk in chunks]),
        field_counts=np.concatenate([np.asarray(chunk.field_counts) for chunk in chunks]),
        notes=[note for chunk in chunks for note in chunk.notes],
    )
    starts = np.cumsum([0, *(len(chunk.cells) for chunk in chunks)])
    stacked.filled = np.concatenate([chunk.filled + starts[k] for k, chunk in enumerate(chunks)])
    return stacked


def are_blank(column: pl.Series) -> Mask:
    """Which cells are null, or have only white space and invisible characters."""
    return ~column.str.contains(r"[^\s\p{Cf}\p{Cc}]").fill_null(False).to_numpy()
