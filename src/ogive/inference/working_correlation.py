"""The working correlations of a GEE: how the outcomes within a cluster are taken to correlate.

Each structure has one parameter α, which gives a cluster's correlation matrix R. That matrix is
never formed. A structure applies an L with L'L = R⁻¹, and estimates α from Pearson's residuals, in
time that is linear in the rows however long a cluster is.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Protocol, Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ogive._util.arrays import Floats, Ints
from ogive.inference.fit_description import CorrelationName


class WorkingCorrelation(Protocol):
    """A correlation structure over some rows, whose clusters are numbered from 0."""

    name: ClassVar[CorrelationName]

    @property
    def has_pairs(self) -> bool:
        """Whether some cluster has two observations, so that α can be estimated."""

    def improved(self, alpha: float, residuals: Floats, weights: Floats) -> float:
        """The next estimate of α after `alpha`, which is 0 at first.

        `residuals` are Pearson's, and `weights` gives each row the sampling weight of its cluster.
        """

    def margin(self, alpha: float) -> float:
        """How far the clusters' R are from singular: 1 at α = 0, and 0 or less if one is."""

    def whitened(self, alpha: float, columns: Floats) -> Floats:
        """L times some `columns`, of shape (rows, any). Each row stays among its cluster's."""


def summing_matrix(groups: Ints, factors: Floats) -> sparse.csc_array:
    """The matrix of shape (groups, rows) that sums each group's rows, times their `factors`."""
    n_rows = len(groups)
    return sparse.csc_array((factors, groups, np.arange(n_rows + 1)), (groups.max() + 1, n_rows))


@dataclass(frozen=True, eq=False)
class Exchangeable:
    """Any two observations of a cluster have the correlation α. A row is `counts` observations."""

    clusters: Ints
    counts: Floats
    name: ClassVar[CorrelationName] = "exchangeable"

    @cached_property
    def _sums(self) -> sparse.csc_array:
        return summing_matrix(self.clusters, self.counts)

    @cached_property
    def _sizes(self) -> Floats:
        return np.asarray(self._sums.sum(axis=1).clip(1))  # a bootstrap leaves some without weight

    @property
    def has_pairs(self) -> bool:
        return bool(self._sizes.max() > 1)

    def improved(self, alpha: float, residuals: Floats, weights: Floats) -> float:
        """The mean product of two residuals of a cluster, over the mean square."""
        weights = weights * self.counts
        sums_of_others = (self._sums @ residuals)[self.clusters] - residuals
        n_pairs = weights @ (self._sizes[self.clusters] - 1)
        mean_product = weights @ (residuals * sums_of_others) / n_pairs
        return float(mean_product / np.average(residuals**2, weights=weights))

    def margin(self, alpha: float) -> float:
        """The least eigenvalue of any R."""
        return float(min(1 - alpha, 1 + (self._sizes.max() - 1) * alpha))

    def whitened(self, alpha: float, columns: Floats) -> Floats:
        """(x - θ x̄) / √(1 - α), with 1 - θ = √((1 - α) / (1 + (n - 1) α)) in a cluster of n."""
        shares = 1 - np.sqrt((1 - alpha) / (1 + (self._sizes - 1) * alpha))
        removed = self._sums @ columns * (shares / self._sizes)[:, None]
        whitened: Floats = columns - removed.take(self.clusters, axis=0)
        whitened *= np.sqrt(self.counts / (1 - alpha))[:, None]
        return whitened


@dataclass(frozen=True, eq=False)
class Autoregressive:
    """AR(1): two observations of a cluster that are k visits apart have the correlation αᵏ."""

    #: The rows, sorted by cluster and then by visit.
    order: Ints
    #: For each row in that order, the visits since the one before it; 0 for a cluster's first.
    lags: Ints
    name: ClassVar[CorrelationName] = "ar1"

    @classmethod
    def of(cls, clusters: Ints, visits: Ints) -> Self:
        """The structure of rows in any order, no two of which share their cluster and visit."""
        order = np.lexsort((visits, clusters))
        is_first = np.diff(clusters[order], prepend=-1) != 0
        return cls(order, np.where(is_first, 0, np.diff(visits[order], prepend=0)))

    @property
    def has_pairs(self) -> bool:
        return bool(self.lags.any())

    @cached_property
    def _places(self) -> Ints:
        """Each row's place in `order`."""
        return np.argsort(self.order)

    def _with_previous(self, alpha: float) -> Floats:
        """Each sorted row's correlation with the one before it."""
        return np.append(0.0, alpha ** np.arange(1, self.lags.max() + 1))[self.lags]

    def improved(self, alpha: float, residuals: Floats, weights: Floats) -> float:
        """A Gauss-Newton step towards the α that minimises Σ (z - αᵏ)² over all pairs of rows.

        z is the product of a pair's residuals, over the mean square, and k is its lag.
        """
        scaled = (residuals / math.sqrt(np.average(residuals**2, weights=weights)))[self.order]
        weights = weights[self.order]
        if not alpha:  # the start is from neighbouring rows alone
            is_later = self.lags > 0
            mean = np.average(scaled * np.roll(scaled, 1), weights=weights * is_later)
            size = min(abs(mean), 0.9) ** (1 / np.median(self.lags[is_later]))
            return math.copysign(size, mean)
        _, observed = self._sums_over_earlier(alpha, scaled, 1)
        _, fitted, curvature = self._sums_over_earlier(alpha**2, np.ones(len(scaled)), 2)
        slope = float(weights @ (scaled * observed - fitted))
        step = alpha * slope / max(float(weights @ curvature), 1e-300)
        return float(np.clip(alpha + step, (alpha - 1) / 2, (alpha + 1) / 2))

    def _sums_over_earlier(self, alpha: float, values: Floats, degree: int) -> list[Floats]:
        """For m from 0 to `degree`, each sorted row's Σ kᵐ αᵏ v over its cluster's earlier rows.

        Such a row has the lag k and the value v. Each sum follows from the previous row's by the
        binomial theorem, and that recurrence is a bidiagonal system of equations.
        """
        decay = self._with_previous(alpha)
        bands = np.array([np.ones(len(decay)), -np.roll(decay, -1)], order="F")
        lags = self.lags.astype(float)
        sums: list[Floats] = []
        for m in range(degree + 1):
            added = lags**m * np.roll(values, 1)
            for j, lower in enumerate(sums):
                added += math.comb(m, j) * lags ** (m - j) * np.roll(lower, 1)
            sums.append(lapack.dtbtrs(bands, decay * added, uplo="L", diag="U")[0])
        return sums

    def margin(self, alpha: float) -> float:
        """1 less the largest correlation of two rows."""
        return float(1 - np.abs(self._with_previous(alpha)).max())

    def whitened(self, alpha: float, columns: Floats) -> Floats:
        """(x - ρ x₋) / √(1 - ρ²), where ρ is a row's correlation with the previous row x₋."""
        correlations = self._with_previous(alpha)[:, None]
        whitened = columns.take(self.order, axis=0)
        whitened[1:] -= correlations[1:] * whitened[:-1]
        whitened /= np.sqrt(1 - correlations**2)
        return whitened.take(self._places, axis=0)
