"""A scorecard's factor: one column's bins, and their points."""

import msgspec
import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError
from ogive.model.terms.inputs import Inputs, Record


class Bins(Record, tag="bins", tag_field="kind"):
    """One design column, which holds the points of each row's bin.

    A number's bins are the ranges between its `cuts`, each closed below, then its `codes`, and last
    its missing values. A category has the bin of each level in `groups`, and a last bin for unseen
    levels. `rows` and `events` are the training weights in each bin.
    """

    name: str
    column: str
    points: list[int]
    rows: list[float]
    events: list[float]
    cuts: list[float] = msgspec.field(default_factory=list)
    codes: list[float] = msgspec.field(default_factory=list)
    groups: list[int] = msgspec.field(default_factory=list)

    def __post_init__(self) -> None:
        size = max(self.groups, default=len(self.cuts) + len(self.codes)) + 2
        is_ordered = self.cuts == sorted(set(self.cuts)) and min(self.groups, default=0) >= 0
        if {len(self.points), len(self.rows), len(self.events)} != {size} or not is_ordered:
            raise InputError(f"The points of {self.name!r} do not match its bins.")

    def columns(self) -> list[str]:
        """The variables that it reads."""
        return [self.column]

    def labels(self) -> list[str]:
        """The names of its design columns."""
        return [self.name]

    def places(self, inputs: Inputs) -> Ints:
        """Each row's bin."""
        if self.groups:
            return np.append(self.groups, [len(self.points) - 1] * 2)[inputs.codes[self.column]]
        return number_bins(inputs.cells(self.column), self.cuts, self.codes)

    def table(self) -> Floats:
        """The points, as a column."""
        return np.array(self.points, np.float64)[:, None]

    def basis(self, inputs: Inputs) -> list[Floats]:
        """Its design columns."""
        return [self.table()[self.places(inputs), 0]]


def number_bins(cells: Floats, cuts: list[float], codes: list[float]) -> Ints:
    """Each cell's place among the ranges, the special codes and the missing values."""
    places = np.searchsorted(cuts, cells, side="right")
    for place, code in enumerate(codes, len(cuts) + 1):
        places[cells == code] = place
    places[np.isnan(cells)] = len(cuts) + len(codes) + 1
    return places
