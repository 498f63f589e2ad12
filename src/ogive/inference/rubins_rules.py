"""Rubin's (1987) rules, for one model fitted to each of several completed tables."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.diagnostic import without_repeats
from ogive.inference.covariance import (
    Combinations,
    Covariance,
    EstimatingEquations,
    tail_probability,
)
from ogive.inference.estimate import Estimate
from ogive.inference.fit_description import RubinsRules


@dataclass(frozen=True, kw_only=True)
class Pooled(Covariance):
    """`added` is the part of the matrix that the tables' disagreement adds.

    `complete` is the covariance of one completed table, which has the degrees of freedom that
    there would be without missing values.
    """

    added: Floats
    #: Each table's own estimate and covariance.
    points: list[Floats]
    matrices: list[Floats]
    complete: Covariance

    @property
    def count(self) -> int:
        """How many tables there are."""
        return len(self.points)

    def missing_information(self, combinations: Combinations) -> Floats:
        """The share of each combination's variance that is due to the gaps."""
        assert self.matrix is not None
        added, whole = (
            (combinations * (combinations @ m)).sum(axis=-1) for m in (self.added, self.matrix)
        )
        with np.errstate(invalid="ignore"):
            return np.asarray(np.clip(added / whole, 0, 1 - 1e-12))

    def degrees_of_freedom(
        self, combinations: Combinations, estimate: EstimatingEquations
    ) -> Floats:
        """Barnard and Rubin's (1999)."""
        return self._freedoms(self.missing_information(combinations), combinations, estimate)

    def _freedoms(
        self, shares: Floats, combinations: Combinations, estimate: EstimatingEquations
    ) -> Floats:
        observed = self._observed(shares, self.complete.degrees_of_freedom(combinations, estimate))
        return np.asarray(1 / (shares**2 / (self.count - 1) + 1 / observed))

    def of_each(
        self, values: Floats, combinations: Floats, estimate: EstimatingEquations
    ) -> tuple[Floats, Floats]:
        """The errors and degrees of freedom of the means of values that each table gave itself."""
        within = np.vecdot(combinations @ np.array(self.matrices), combinations).mean(axis=0)
        added = (1 + 1 / self.count) * values.var(axis=0, ddof=1)
        with np.errstate(invalid="ignore"):
            shares = added / (within + added)
        return np.sqrt(within + added), self._freedoms(shares, combinations.mean(axis=0), estimate)

    def _observed(self, shares: float | Floats, complete: float | Floats) -> Floats:
        """The degrees of freedom of the observed data, given those of a complete table."""
        usual = (self.df + 1) / (self.df + 3) * self.df
        # Their allowance is for the design's count. Satterthwaite's few would be halved by it.
        return np.asarray(np.maximum(np.minimum(usual, complete) * (1 - shares), 1.0))

    def joint_test(
        self, values: Floats, combinations: Floats, estimate: EstimatingEquations
    ) -> tuple[float, float]:
        """Li, Raghunathan and Rubin's (1991), with the same allowance for a small table."""
        assert self.matrix is not None
        size, errors = len(combinations), self.standard_errors(combinations, estimate)
        if not (errors > 0).all() or size > self.df:
            return math.nan, math.nan
        scaled = combinations / errors[:, None]
        added, values = scaled @ self.added @ scaled.T, values / errors
        within = scaled @ self.matrix @ scaled.T - added
        rise = max(float(np.trace(np.linalg.solve(within, added))) / size, 1e-100)
        chi2 = float(values @ np.linalg.solve(within, values)) / (1 + rise)
        spare = size * (self.count - 1)
        large = spare * (1 + 1 / size) * (1 + 1 / rise) ** 2 / 2
        if spare > 4 and size > 1:
            large = 4 + (spare - 4) * (1 + (1 - 2 / spare) / rise) ** 2
        complete = self.complete.denominator_df(combinations, estimate)
        freedom = 1 / (1 / large + 1 / float(self._observed(rise / (1 + rise), complete)))
        return chi2, tail_probability(chi2, size, freedom)


def pooled(
    fits: Iterable[tuple[Estimate, Covariance]], observations: float
) -> tuple[Estimate, Pooled]:
    """In the working coordinates of one of the estimates: a separated one, if there is any."""
    carrier, complete, found = None, Covariance(), []
    for estimate, covariance in fits:
        if carrier is None or (estimate.separation and not carrier.separation):
            carrier = estimate
            complete = covariance
        own = covariance.full_matrix(estimate)
        found.append((estimate.working_to_values, estimate.parameters, own, covariance))
    assert carrier is not None
    points, matrices, undetermined, diagnostics = [], [], [], []
    for working_to_values, x, own, covariance in found:
        over = np.linalg.solve(carrier.working_to_values, working_to_values)
        points.append(over @ x)
        matrices.append(over @ own @ over.T)
        undetermined += [] if covariance.undetermined is None else [over @ covariance.undetermined]
        diagnostics += covariance.diagnostics
    count = len(points)
    added = (1 + 1 / count) * np.atleast_2d(np.cov(points, rowvar=False))
    covariance = Pooled(
        np.mean(matrices, axis=0) + added,
        RubinsRules(complete.kind, count),
        max(min(complete.df, observations - len(added)), 1),
        np.hstack(undetermined) if undetermined else None,
        list(without_repeats(diagnostics)),
        uses_likelihood=False,
        df_method="barnard_rubin",
        is_robust=complete.is_robust,
        added=added,
        points=points,
        matrices=matrices,
        complete=complete,
    )
    return replace(carrier, point=carrier.point._replace(x=np.mean(points, axis=0))), covariance
