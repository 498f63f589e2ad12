"""Rows that are clustered in two ways, as by firm and by year.

Two rows may be dependent if they share a cluster of either way, so no sets of rows are independent.
The variance of a sum is that over the first way's clusters, plus that over the second's, less that
over the *cells*, the pairs of clusters, which both have counted (Cameron, Gelbach and Miller,
2011).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.inference.sampling_units import SamplingUnits


@dataclass(frozen=True, eq=False, kw_only=True)
class CrossedUnits(SamplingUnits):
    """The cells of two clusterings. They are not independent, so a variance needs the `ways`."""

    #: The rows' clusters in each way.
    ways: tuple[SamplingUnits, SamplingUnits]

    @classmethod
    def of_ways(cls, first: Ints, second: Ints) -> Self:
        """The units of rows, given each one's cluster in the two ways."""
        ways = SamplingUnits.of_clusters(first), SamplingUnits.of_clusters(second)
        pairs = ways[0].codes * len(ways[1]) + ways[1].codes
        cells, codes = np.unique(pairs, return_inverse=True)
        return cls(codes, np.ones(len(cells)), are_clusters=True, ways=ways)

    @property
    def cells(self) -> SamplingUnits:
        """The cells, as if they were independent clusters."""
        return SamplingUnits(self.codes, self.copies, are_clusters=True)

    def take(self, rows: Ints | slice) -> Self:
        first, second = self.ways
        return self.of_ways(first.codes[rows], second.codes[rows])

    @property
    def df(self) -> float:
        """The degrees of freedom of the way with fewer clusters."""
        return min(way.df for way in self.ways)

    def moments(self, weights: Floats, *weighted: Floats) -> Floats:
        """The moments over both ways, which give no mean less variance than either way's do."""
        *by_way, of_cells = (each.moments(weights, *weighted) for each in (*self.ways, self.cells))
        variances, axes = np.linalg.eigh(sum(by_way) + of_cells)
        root = axes * np.sqrt(variances.clip(1e-14 * variances[-1] + 1e-300))
        return floored_two_way(by_way, of_cells, root)


def floored_two_way(by_way: list[Floats], of_cells: Floats, root: Floats) -> Floats:
    """V₁₂ + (V₁ - V₁₂)₊ + (V₂ - V₁₂)₊: a two-way covariance in which neither way subtracts.

    It is positive semi-definite, and gives no combination less variance than V₁, V₂ or the usual
    V₁ + V₂ - V₁₂ does. The positive parts are taken in coordinates where ``root @ root.T``, some
    covariance of the same quantities, is the identity, so that they depend on no units or coding.
    """
    inverse = np.linalg.inv(root)
    total = of_cells.copy()
    for matrix in by_way:
        excess, axes = np.linalg.eigh(inverse @ (matrix - of_cells) @ inverse.T)
        total += (root @ axes * excess.clip(0)) @ (root @ axes).T
    return total
