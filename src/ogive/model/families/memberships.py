"""Which rows belong together: binomial trials, matched sets and the groups of random effects.

Each kind is a record of arrays with an entry for each row, which travels with the rows as they are
subset. Families and covariance estimators find theirs in the `memberships` of a block of rows.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ogive._util.arrays import Array, Floats, Ints


def renumbered(codes: Ints) -> Ints:
    """Codes from 0 up, in the same order but without unused ones."""
    return np.asarray(np.cumsum(np.bincount(codes) > 0) - 1).take(codes)


def is_nested(inner: Ints, outer: Array) -> bool:
    """Whether `inner` is nested in `outer`: all rows with one inner code have one outer value."""
    parents = np.empty(inner.max() + 1, outer.dtype)
    parents[inner] = outer
    return np.array_equal(parents.take(inner), outer)


@dataclass(frozen=True, eq=False)
class _ByRow:
    """Rows with equal `codes` belong together. Every array field has an entry for each row."""

    codes: Ints

    def take(self, rows: Ints) -> Self:
        """The membership of some of the rows."""
        arrays = {k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)


@dataclass(frozen=True, eq=False)
class Trials(_ByRow):
    """Binomial counts, each of which is fitted as a row of successes and a row of failures.

    The rows that came from one row of the table share a code. `repeats` is how often that row of
    the table occurs.
    """

    repeats: Floats

    def pooled(self, values: Floats) -> Floats:
        """For each row, the sum of `values` over the rows of the same binomial count."""
        codes = renumbered(self.codes)
        return np.bincount(codes, values).take(codes).astype(np.float64)

    @property
    def count(self) -> float:
        """The number of binomial observations: the table's rows, counted with their repeats."""
        return float((self.repeats / self.pooled(np.ones(len(self.codes)))).sum())


@dataclass(frozen=True, eq=False)
class SetMembership(_ByRow):
    """Matched sets. Each row stands for `counts` identical members, or for one if that is None."""

    counts: Floats | None = None


@dataclass(frozen=True, eq=False)
class GroupMembership(_ByRow):
    """The groups of one random term. Each has a random coefficient for each of `columns`."""

    #: What the effects multiply, of shape (rows, effects of a group). An intercept's column is 1.
    columns: Floats
    #: The grouping factor, such as "ward"; and the whole term, such as "(1 | ward)".
    name: str
    label: str
    #: Whether a group's effects are uncorrelated.
    is_diagonal: bool = False


#: Which rows of a block belong together, and how.
Membership = Trials | SetMembership | GroupMembership
