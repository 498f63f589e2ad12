"""The encoded columns of some rows, from which terms are computed."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import msgspec
import numpy as np
from scipy.sparse import csr_array

from ogive._util.arrays import Array, Floats, Ints, Mask
from ogive.model.terms.audit import Unseen


class Record(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A part of the model file."""


def are_among(cells: Floats, codes: list[float]) -> Mask:
    """`np.isin` for a few codes, without its overhead."""
    marks: Mask = reduce(np.logical_or, (cells == code for code in codes))
    return marks


@dataclass
class Inputs:
    """What a model's encoders read from `n_rows` rows, by the name of each variable.

    Rows may also be made up, to draw an effect. They need only the variables that are used.
    """

    n_rows: int
    #: Each dense variable, of shape (n_rows,), with stand-ins for missing values and special codes.
    numbers: dict[str, Floats] = field(default_factory=dict)
    #: For a dense variable that can have stand-ins, the rows that have one.
    missing: dict[str, Mask] = field(default_factory=dict)
    #: Each coded variable's level numbers, and each random effect's group numbers.
    codes: dict[str, Array] = field(default_factory=dict)
    #: By column, the values that training never saw.
    unseen: dict[str, Unseen] = field(default_factory=dict)
    #: A dense variable that has special codes, as written, to tell those from missing values.
    written: dict[str, Floats] = field(default_factory=dict)
    #: For each coded variable, the code of a missing value that nothing stands in for.
    missing_codes: dict[str, int] = field(default_factory=dict)
    #: For a numerical derivative: the rows before they were moved, which still decide every step.
    anchor: "Inputs | None" = None
    #: Each sparse block, as a CSR array of shape (n_rows, its labels).
    sparse: dict[str, Any] = field(default_factory=dict)

    def levels(self, column: str) -> Floats:
        """A coded variable's codes as floats, with NaN for an unfilled missing value."""
        codes = self.codes[column]
        return np.where(codes == self.missing_codes.get(column, -1), np.nan, codes)

    def cells(self, column: str) -> Floats:
        """A dense variable as it was written: with its special codes, and NaN where missing."""
        if column in self.written:
            return self.written[column]
        return np.where(self.missing.get(column, False), np.nan, self.numbers[column])

    def block(self, column: str, width: int) -> Any:
        """A sparse block of some `width`. Made-up rows have none, which counts as all zeros."""
        return self.sparse[column] if column in self.sparse else csr_array((self.n_rows, width))

    def only(self, columns: Collection[str]) -> "Inputs":
        """The same rows with only some dense and coded variables, which are not copied."""

        def chosen(arrays: dict[str, Array]) -> dict[str, Array]:
            return {name: arrays[name] for name in columns if name in arrays}

        return Inputs(
            self.n_rows,
            numbers=chosen(self.numbers),
            missing=chosen(self.missing),
            codes=chosen(self.codes),
            written=chosen(self.written),
            missing_codes=self.missing_codes,
        )

    def take(self, rows: Ints | slice) -> "Inputs":
        """Some of the rows."""

        def chosen(arrays: dict[str, Array]) -> dict[str, Array]:
            return {name: values[rows] for name, values in arrays.items()}

        return Inputs(
            len(range(self.n_rows)[rows]) if isinstance(rows, slice) else len(rows),
            numbers=chosen(self.numbers),
            missing=chosen(self.missing),
            codes=chosen(self.codes),
            written=chosen(self.written),
            missing_codes=self.missing_codes,
            anchor=self.anchor and self.anchor.take(rows),
            sparse=chosen(self.sparse),
        )
