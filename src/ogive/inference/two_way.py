"""The covariance of an estimate whose rows are clustered in two ways, as by firm and by year.

The usual formula is V₁ + V₂ - V₁₂, from the sandwiches over each way's clusters and over their
cells (see `crossed_units`). It is kept wherever it covers. It has two faults:

| Fault | Remedy |
|---|---|
| A way has few or uneven clusters | That way's jackknife, and its degrees of freedom |
| The difference can be too small, or negative | Neither way may lower the variance |

The first is after MacKinnon, Nielsen and Webb (2024). `over_clusters` serves one way or two.
"""

import math
from dataclasses import dataclass
from typing import Final

import numpy as np
from scipy import linalg

from ogive._util.arrays import Floats
from ogive._util.diagnostic import Diagnostic, without_repeats
from ogive.inference.covariance import Combinations, Covariance, EstimatingEquations
from ogive.inference.crossed_units import CrossedUnits, floored_two_way
from ogive.inference.diagnostics import NegativeVariance
from ogive.inference.fit_description import OverClusters, TwoWayClusters
from ogive.inference.influence import ClusterInfluence
from ogive.inference.leverage import MANY_UNITS
from ogive.inference.sampling_units import SamplingUnits
from ogive.inference.sandwich import cluster_sandwich, clustered, small_sample_factor

#: The usual formula is kept only if each combination has this share of either way's own variance.
#: Where a way adds nothing, chance alone takes a few tenths from some combination.
_LEAST_SHARE_OF_ONE_WAY: Final = 0.5


@dataclass(frozen=True, kw_only=True)
class TwoWayCovariance(Covariance):
    """A two-way covariance. A combination has the degrees of freedom of the way that has fewer."""

    #: The covariance over each way's clusters alone.
    ways: tuple[Covariance, ...]

    def degrees_of_freedom(
        self, combinations: Combinations, estimate: EstimatingEquations
    ) -> float | Floats:
        first, second = (way.degrees_of_freedom(combinations, estimate) for way in self.ways)
        return np.minimum(np.minimum(first, second), self.df)

    def denominator_df(self, combinations: Floats, estimate: EstimatingEquations) -> float:
        return min(self.df, *(way.denominator_df(combinations, estimate) for way in self.ways))

    def wald_p(self, chi2: float, combinations: Floats, estimate: EstimatingEquations) -> float:
        """The largest p-value that the ways' reference distributions give."""
        by_way = [way.wald_p(chi2, combinations, estimate) for way in self.ways]
        return float(np.max([*by_way, super().wald_p(chi2, combinations, estimate)]))

    def standard_errors(self, combinations: Combinations, estimate: EstimatingEquations) -> Floats:
        """As for any covariance, and NaN where the usual formula gives a negative variance."""
        variances = (combinations * (combinations @ self.matrix)).sum(axis=-1)
        return np.where(variances < 0, np.nan, super().standard_errors(combinations, estimate))


def over_clusters(
    equations: EstimatingEquations,
    units: SamplingUnits,
    influence: ClusterInfluence,
    classical: bool,
    kind: str | None,
) -> Covariance:
    """The cluster-robust covariance over one way or two. The arguments are those of `clustered`.

    For two ways, `classical` gives the usual formula as it stands, with t if a way has under 50
    clusters.
    """
    if not isinstance(units, CrossedUnits):
        return clustered(equations, units, influence, classical, kind)
    way_kind = kind or ("HC1" if classical else None)
    ways = tuple(clustered(equations, way, influence, classical, way_kind) for way in units.ways)
    by_way = [way.full_matrix(equations) for way in ways]
    factor = small_sample_factor(equations, len(units), influence.n_observations, kind)
    of_cells = factor * cluster_sandwich(equations, units)
    matrix = by_way[0] + by_way[1] - of_cells

    root = equations.bread()
    has_few = units.df + 1 < MANY_UNITS
    is_floored = not classical and (
        has_few or any(_is_indefinite(matrix - _LEAST_SHARE_OF_ONE_WAY * v, root) for v in by_way)
    )
    if is_floored:
        matrix = floored_two_way(by_way, of_cells, root)
    diagnostics: list[Diagnostic] = [*without_repeats(*(way.diagnostics for way in ways))]
    if classical and _is_indefinite(matrix, root):
        diagnostics.append(NegativeVariance())
    first, second = (way.kind for way in ways)
    assert isinstance(first, OverClusters)
    assert isinstance(second, OverClusters)
    undetermined = [way.undetermined for way in ways if way.undetermined is not None]
    return TwoWayCovariance(
        matrix=matrix,
        kind=TwoWayClusters(first, second, is_floored),
        df=min(units.df if has_few else math.inf, *(way.df for way in ways)),
        undetermined=np.hstack(undetermined) if undetermined else None,
        diagnostics=diagnostics,
        uses_likelihood=False,
        df_method=ways[0].df_method or ways[1].df_method,
        is_robust=True,
        ways=ways,
    )


def _is_indefinite(matrix: Floats, root: Floats) -> bool:
    """Whether some combination's variance is negative, beyond rounding of the bread's `root`."""
    whitened = linalg.solve_triangular(root, linalg.solve_triangular(root, matrix).T)
    return bool(np.linalg.eigvalsh(whitened)[0] < -1e-9)
