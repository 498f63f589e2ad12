"""Sampling units: the sets of rows that are independent of each other.

A unit is an observation, a row of successes and failures, a cluster, or a survey's primary sampling
unit. Robust variances of sums and means come from how the units' totals vary.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError, option
from ogive.model.families.memberships import Trials, renumbered


class Strata(NamedTuple):
    """A survey's strata, within each of which units were sampled."""

    #: Each sampling unit's stratum, numbered from 0.
    codes: Ints
    #: The share of each stratum's population that was sampled; 0 if that is taken as infinite.
    fractions: Floats


@dataclass(frozen=True, eq=False)
class SamplingUnits:
    """The partition of one block of rows (a chunk that is in memory) into independent units."""

    #: Each row's unit, numbered from 0.
    codes: Ints
    #: How many identical units each one stands for, as a row with a frequency weight does.
    copies: Floats
    #: In a survey, the stratum of each unit. A unit need not have any row.
    strata: Ints | None = None
    #: Whether they are clusters, which are all in one block.
    are_clusters: bool = False
    #: In a survey, the share of each stratum's population that was sampled.
    fractions: Floats | None = None

    @classmethod
    def of_rows(cls, counts: Floats) -> Self:
        """Each row is a unit, which stands for `counts` independent observations."""
        return cls(np.arange(len(counts)), counts)

    @classmethod
    def of_trials(cls, trials: Trials) -> Self:
        """The successes and the failures of one row of counts are one unit."""
        codes = renumbered(trials.codes)
        copies = np.empty(codes.max() + 1)
        copies[codes] = trials.repeats
        return cls(codes, copies)

    @classmethod
    def of_clusters(cls, clusters: Ints, strata: Strata | None = None) -> Self:
        """Each cluster is a unit, given each row's cluster and any stratum of each cluster."""
        if strata is not None:
            copies = np.ones(len(strata.codes))
            return cls(clusters, copies, strata.codes, True, strata.fractions)
        codes = renumbered(clusters)
        return cls(codes, np.ones(codes.max() + 1), are_clusters=True)

    def __len__(self) -> int:
        return len(self.copies)

    def take(self, rows: Ints | slice) -> Self:
        """The units of some rows. A survey, or a slice of rows, keeps the units left empty."""
        if self.strata is not None or isinstance(rows, slice):
            return replace(self, codes=self.codes[rows])
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return replace(self, codes=codes, copies=self.copies[used])

    def totals(self, values: Floats) -> Floats:
        """Each unit's sum of its rows' `values`, which come weighted, over its number of copies."""
        return np.asarray(np.bincount(self.codes, values, len(self)) * self.share_of_a_copy)

    @cached_property
    def share_of_a_copy(self) -> Floats:
        """One over each unit's copies, or 0 for a unit that a fit leaves out by a weight of 0."""
        return np.divide(1.0, self.copies, out=np.zeros(len(self)), where=self.copies > 0)

    @property
    def stratum_sizes(self) -> Ints:
        """For each unit, how many units its stratum has."""
        assert self.strata is not None
        return np.bincount(self.strata)[self.strata]

    @property
    def unsampled_shares(self) -> Floats:
        """For each unit, 1 - f: the share of its stratum's population that was not sampled."""
        if self.strata is None or self.fractions is None:
            return np.ones(len(self))
        return 1 - self.fractions[self.strata]

    @property
    def is_population_finite(self) -> bool:
        """Whether variances have the finite population correction."""
        return self.fractions is not None and bool(self.fractions.any())

    @property
    def occupied(self) -> Ints:
        """The units that have a row."""
        return np.flatnonzero(np.bincount(self.codes))

    @property
    def df(self) -> float:
        """The design's degrees of freedom: units with rows less their strata (`survey::degf`).

        A stratum that was taken whole adds no variance, and so none of them.
        """
        occupied = self.occupied[self.unsampled_shares[self.occupied] > 0]
        n_strata = 1 if self.strata is None else len(np.unique(self.strata[occupied]))
        return float(self.copies[occupied].sum() - n_strata)

    def require_sampling_error(self) -> None:
        """Refuse a survey whose rows, as in a narrow domain, can show no sampling error."""
        if len(self.occupied) < 2:
            raise InputError("A survey's standard errors need rows in two sampling units or more.")
        if not self.unsampled_shares[self.occupied].any():
            raise InputError(
                "The rows used are their whole population, so they have no sampling error. Leave "
                f"out {option('population')} to infer to the process behind them."
            )

    def covariance(self, totals: Floats) -> Floats:
        """The covariance of the sum of the units' `totals` t, which have the shape (units, values).

        Without strata it is Σ tt'. The totals must then have a mean of zero, and the result adds up
        over blocks of rows. With strata it is Σ (1 - f) n / (n - 1) (t - t̄)(t - t̄)', where f, n
        and t̄ are the sampling fraction, the number of units and their mean in each unit's stratum.
        The only unit of a stratum adds (1 - f) (t - m)(t - m)', where m is the mean of all units.
        """
        return self.covariance_in_parts([(np.arange(len(self)), totals)], totals.shape[1])

    def covariance_in_parts(self, parts: Iterable[tuple[Ints, Floats]], n_values: int) -> Floats:
        """The `covariance`, in one pass over `parts` that each have some units' codes and totals.

        A unit that is in no part has totals of zero.
        """
        products = np.zeros((n_values, n_values))
        if self.strata is None or self.fractions is None:
            return sum(
                ((totals.T * self.copies[codes]) @ totals for codes, totals in parts), products
            )
        sizes = np.bincount(self.strata)
        is_single = sizes == 1
        factors = np.where(sizes > 1, (1 - self.fractions) * sizes / np.maximum(sizes - 1, 1), 0.0)
        sums = np.zeros((len(sizes), n_values))
        for codes, totals in parts:
            strata = self.strata[codes]
            np.add.at(sums, strata, totals)
            products += (totals.T * factors[strata]) @ totals
        # Σ (t - t̄)(t - t̄)' = Σ tt' - (Σ t)(Σ t)' / n.
        products -= (sums.T * factors / np.maximum(sizes, 1)) @ sums
        deviations = sums[is_single] - sums.sum(axis=0) / len(self)
        return np.asarray(products + (deviations.T * (1 - self.fractions[is_single])) @ deviations)

    def moments(self, weights: Floats, *weighted: Floats) -> Floats:
        """The `covariance` of the totals of w, wy₁, wy₂ and so on, for `covariance_of_means`.

        `weights` is w, and each of `weighted` is some w y. The result adds up over blocks of rows.
        As in the jackknife, a cluster's totals are divided by 1 less its share of the weight.
        """
        totals = np.array([self.totals(column) for column in (weights, *weighted)]).T
        if self.are_clusters and (count := np.count_nonzero(totals[:, 0])) > 1:
            totals /= 1 - totals[:, :1] / totals[:, 0].sum()
            totals *= (1 - 1 / count) ** (0.5 if self.strata is None else 1.0)
        return self.covariance(totals)


def covariance_of_means(moments: Floats, means: Floats, total_weight: float) -> Floats:
    """The sampling covariance of weighted means Σwy / Σw, by Taylor linearisation of the ratio.

    Parameters
    ----------
    moments
        From `SamplingUnits.moments`, of shape (..., 1 + values, 1 + values).
    means
        Of shape (..., values).
    total_weight
        Σw.
    """
    identity = np.broadcast_to(np.eye(means.shape[-1]), (*means.shape, means.shape[-1]))
    jacobian = np.concatenate([-means[..., None], identity], axis=-1) / total_weight
    return np.asarray(jacobian @ moments @ jacobian.mT)
