"""How some rows belong together, where they are not each a unit of independence."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ogive._util.arrays import Array, Floats, Ints


def renumbered(codes: Ints) -> Ints:
    """Codes from 0 up, in the same order but without unused ones."""
    return np.asarray(np.cumsum(np.bincount(codes) > 0) - 1).take(codes)


def is_nested(inner: Ints, outer: Array) -> bool:
    """Whether the rows of each inner group have one outer value."""
    parents = np.empty(inner.max() + 1, outer.dtype)
    parents[inner] = outer
    return np.array_equal(parents.take(inner), outer)


@dataclass(frozen=True, eq=False)
class _ByRow:
    """`codes` say which rows belong together. Every array has an entry for each row."""

    codes: Ints

    def take(self, rows: Ints) -> Self:
        """The same for some of the rows."""
        arrays = {k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)


@dataclass(frozen=True, eq=False)
class Trials(_ByRow):
    """The successes and the failures of one row of a table, which occurs `repeats` times."""

    repeats: Floats

    def pooled(self, values: Floats) -> Floats:
        """For each row, the sum of some values over those of its table's row."""
        codes = renumbered(self.codes)
        return np.bincount(codes, values).take(codes).astype(np.float64)

    @property
    def count(self) -> float:
        """How many rows of the table these are, with their repeats."""
        return float((self.repeats / self.pooled(np.ones(len(self.codes)))).sum())


@dataclass(frozen=True, eq=False)
class SetMembership(_ByRow):
    """Matched sets, in which each row stands for `counts` members."""

    counts: Floats | None = None


@dataclass(frozen=True, eq=False)
class GroupMembership(_ByRow):
    """Groups that each have a random coefficient for every one of some `columns`."""

    columns: Floats
    #: The grouping, and the whole term, as a formula writes them.
    name: str
    label: str


#: Which rows of a block belong together, and how.
Membership = Trials | SetMembership | GroupMembership
