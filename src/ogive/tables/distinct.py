"""A text column reduced to its distinct spellings, which polars then parses.

Parsing and matching work on the distinct spellings, which are usually far fewer than the rows. A
code for each row then carries the result back to the rows. A marker is a text such as "NA" or "?"
that may stand for a missing value.
"""

from functools import cached_property
from typing import Final

import numpy as np
import polars as pl

from ogive._util.arrays import Floats, Mask
from ogive._util.errors import InputError
from ogive.tables.columns import LevelCodes
from ogive.tables.spelling import NUMBER_MARKERS
from ogive.tables.table import Origin
from ogive.tables.word_cells import Spellings

# Exports write ="12" or '12 to keep a spreadsheet from converting the cell.
_SPREADSHEET_GUARD: Final = r"""^(?:="([-+0-9][^"]*)"|'([-+0-9][^']*))$"""


def factorize(cells: pl.Series) -> tuple[LevelCodes, pl.Series]:
    """Each cell's code (-1 for null), and the distinct cells in order of first appearance."""
    distinct = cells.drop_nulls().unique(maintain_order=True)
    return enum_codes(cells.cast(pl.Enum(distinct))), distinct


def enum_codes(cells: pl.Series) -> LevelCodes:
    """Each cell's position among its enum's categories, or -1 for null."""
    return cells.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()


def are_markers(cells: pl.Series) -> pl.Series:
    """Which of these unpadded cells would mark a missing value among numbers or dates."""
    return cells.str.to_lowercase().is_in(list(NUMBER_MARKERS))


class Distinct(Spellings):
    """Spellings held in polars, which can parse all of them at once as numbers or dates.

    The masks and values that its methods take have one entry for each spelling.
    """

    spellings: pl.Series

    def __init__(self, name: str, origin: Origin, cells: pl.Series) -> None:
        super().__init__(name, *factorize(cells))
        self.origin = origin

    @cached_property
    def plain(self) -> pl.Series:
        """The spellings for parsing: in NFKC form, unpadded, and 12 for a spreadsheet's ="12"."""
        plain = self.spellings
        if (plain.str.len_bytes() != plain.str.len_chars()).any():
            plain = plain.str.normalize("NFKC").str.replace_all(r"\p{Cf}", "")
        return plain.str.strip_chars().str.replace(_SPREADSHEET_GUARD, "${1}${2}")

    @cached_property
    def filled(self) -> Mask:
        """Which spellings are values, and not markers of a missing number or date."""
        return ~are_markers(self.plain).to_numpy()

    def spread(self, values: Floats) -> Floats:
        """One value for each row, from one for each spelling."""
        return np.append(values, np.nan)[self.codes]

    def rows(self, chosen: Mask) -> int:
        """How many rows have one of the chosen spellings."""
        return int(self.counts[chosen].sum())

    def example(self, chosen: Mask) -> str:
        """The first of the chosen spellings."""
        return str(self.spellings[int(chosen.argmax())]).strip()

    def refusal(self, chosen: Mask, cause: str) -> InputError:
        """The error that names the first row with a chosen spelling, and ends with `cause`."""
        row = int((self.codes == chosen.argmax()).argmax())
        return self.origin.refusal(self.name, row, self.example(chosen), cause)
