"""Rubin's (1987) rules, which pool one model's fits to m multiply imputed tables.

The pooled estimate is the mean of the m estimates. Its covariance is T = W + (1 + 1 / m) B, where W
is the mean of their covariances and B is the covariance between the estimates. An estimate is held
in *working coordinates* x, on centred columns (see `working_coordinates`), and a *combination* is a
row vector c that stands for c'x.
"""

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
    """The total covariance T, with degrees of freedom that allow for the imputations.

    Attributes
    ----------
    between
        (1 + 1 / m) B: the part of T that the tables' disagreement adds.
    points, matrices
        Each table's estimate and covariance, in the pooled estimate's working coordinates.
    complete
        The covariance of one completed table. It has the degrees of freedom that there would be
        without missing values.
    """

    between: Floats
    points: list[Floats]
    matrices: list[Floats]
    complete: Covariance

    @property
    def count(self) -> int:
        """m, the number of imputed tables."""
        return len(self.points)

    def missing_information(self, combinations: Combinations) -> Floats:
        """λ, the share of each combination's variance that is due to missing values."""
        assert self.matrix is not None
        between, total = (
            (combinations * (combinations @ matrix)).sum(axis=-1)
            for matrix in (self.between, self.matrix)
        )
        with np.errstate(invalid="ignore"):
            return np.asarray(np.clip(between / total, 0, 1 - 1e-12))

    def degrees_of_freedom(
        self, combinations: Combinations, estimate: EstimatingEquations
    ) -> Floats:
        """Each combination's degrees of freedom, by Barnard and Rubin (1999)."""
        shares = self.missing_information(combinations)
        return self._barnard_rubin_df(shares, combinations, estimate)

    def _barnard_rubin_df(
        self, shares: Floats, combinations: Combinations, estimate: EstimatingEquations
    ) -> Floats:
        """1 / (λ² / (m - 1) + 1 / ν), with λ the `shares`, and ν the observed data's."""
        complete = self.complete.degrees_of_freedom(combinations, estimate)
        observed = self._observed_df(shares, complete)
        return np.asarray(1 / (shares**2 / (self.count - 1) + 1 / observed))

    def pool_functions(
        self, values: Floats, combinations: Floats, estimate: EstimatingEquations
    ) -> tuple[Floats, Floats]:
        """Rubin's rules for q functions that were evaluated in each table separately.

        `values` has the shape (m, q), and their gradients `combinations` the shape (m, q, p).
        Returns the standard errors of the q means, and their degrees of freedom.
        """
        within = np.vecdot(combinations @ np.array(self.matrices), combinations).mean(axis=0)
        between = (1 + 1 / self.count) * values.var(axis=0, ddof=1)
        with np.errstate(invalid="ignore"):
            shares = between / (within + between)
        df = self._barnard_rubin_df(shares, combinations.mean(axis=0), estimate)
        return np.sqrt(within + between), df

    def _observed_df(self, shares: float | Floats, complete: float | Floats) -> Floats:
        """The observed data's degrees of freedom, (1 - λ) ν (ν + 1) / (ν + 3), and at least 1.

        ν is `df`, the complete data's. `complete` has each combination's own in a complete table,
        which are used in place of ν (ν + 1) / (ν + 3) where they are fewer.
        """
        adjusted = (self.df + 1) / (self.df + 3) * self.df
        # That factor is meant for ν alone. It would halve a small Satterthwaite df.
        return np.asarray(np.maximum(np.minimum(adjusted, complete) * (1 - shares), 1.0))

    def joint_test(
        self, values: Floats, combinations: Floats, estimate: EstimatingEquations
    ) -> tuple[float, float]:
        """The pooled Wald test D₁ of Li, Raghunathan and Rubin (1991): q D₁, and its p-value.

        D₁ = v'W⁻¹v / (q (1 + r)) for q `values` v, where r is the mean relative increase in
        variance. Its F has Barnard and Rubin's allowance for a small table.
        """
        assert self.matrix is not None
        q = len(combinations)
        errors = self.standard_errors(combinations, estimate)
        if not (errors > 0).all() or q > self.df:
            return math.nan, math.nan
        scaled = combinations / errors[:, None]
        between = scaled @ self.between @ scaled.T
        values = values / errors
        within = scaled @ self.matrix @ scaled.T - between
        r = max(float(np.trace(np.linalg.solve(within, between))) / q, 1e-100)
        chi2 = float(values @ np.linalg.solve(within, values)) / (1 + r)
        between_df = q * (self.count - 1)
        large_sample_df = between_df * (1 + 1 / q) * (1 + 1 / r) ** 2 / 2
        if between_df > 4 and q > 1:
            large_sample_df = 4 + (between_df - 4) * (1 + (1 - 2 / between_df) / r) ** 2
        complete = self.complete.denominator_df(combinations, estimate)
        df = 1 / (1 / large_sample_df + 1 / float(self._observed_df(r / (1 + r), complete)))
        return chi2, tail_probability(chi2, q, df)


def pooled(
    fits: Iterable[tuple[Estimate, Covariance]], observations: float
) -> tuple[Estimate, Pooled]:
    """Pool the estimates and covariances of the imputed tables, which each have `observations`.

    Each table has its own working coordinates. The result is in those of one reference table: the
    first whose estimate is separated, or else the first of all.
    """
    reference = None
    complete = Covariance()
    tables = []
    for (
        estimate,
        covariance,
    ) in fits:  # only the reference is kept, since an estimate holds its rows
        if reference is None or (estimate.separation and not reference.separation):
            reference = estimate
            complete = covariance
        matrix = covariance.full_matrix(estimate)
        tables.append((estimate.working_to_values, estimate.parameters, matrix, covariance))
    assert reference is not None

    points = []
    matrices = []
    undetermined = []
    diagnostics = []
    for working_to_values, x, matrix, covariance in tables:
        to_reference = np.linalg.solve(reference.working_to_values, working_to_values)
        points.append(to_reference @ x)
        matrices.append(to_reference @ matrix @ to_reference.T)
        if covariance.undetermined is not None:
            undetermined.append(to_reference @ covariance.undetermined)
        diagnostics += covariance.diagnostics

    m = len(points)
    between = (1 + 1 / m) * np.atleast_2d(np.cov(points, rowvar=False))
    total = Pooled(
        matrix=np.mean(matrices, axis=0) + between,
        kind=RubinsRules(complete.kind, m),
        df=max(min(complete.df, observations - len(between)), 1),
        undetermined=np.hstack(undetermined) if undetermined else None,
        diagnostics=list(without_repeats(diagnostics)),
        uses_likelihood=False,
        df_method="barnard_rubin",
        is_robust=complete.is_robust,
        between=between,
        points=points,
        matrices=matrices,
        complete=complete,
    )
    return replace(reference, point=reference.point._replace(x=np.mean(points, axis=0))), total
