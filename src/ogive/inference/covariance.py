"""The covariance of an estimate, and the reference distributions of its intervals and tests.

An estimate θ solves Σ ψᵢ(θ) = 0 over independent units i, where ψᵢ is a unit's *score*. With the
*bread* B = (-Σ ∂ψᵢ/∂θ)⁻¹, its covariance is B if the model is right, and the sandwich B (Σ ψᵢψᵢ') B
in any case (Zeileis, 2006). Neither needs a likelihood, only `EstimatingEquations`. Profile
intervals, likelihood-ratio tests and AIC do need one, and they take an `Estimate`.

`Covariance` is the model-based covariance by default, and the base of all the other kinds.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Final, Protocol

import numpy as np
from scipy import linalg, special

from ogive._util.arrays import Floats, Ints
from ogive._util.confidence import critical_value
from ogive._util.diagnostic import Diagnostic
from ogive.inference.fit_description import CovarianceKind, DfMethod, ModelBased

#: A dense or sparse matrix, with a row for each linear combination of the parameters.
Combinations = Any

#: A combination whose component along the undetermined directions is over this share of its
#: model-based standard error has no standard error.
_MOST_UNDETERMINED: Final = 1e-5


class EstimatingEquations(Protocol):
    """What an estimator of p parameters must offer to get standard errors, intervals and tests.

    A likelihood's `Estimate` is one such, and a `GeeEstimate` another.
    """

    @property
    def parameters(self) -> Floats:
        """The solution θ, of shape (p,), in whatever coordinates the estimator works in."""

    def bread(self) -> Floats:
        """An upper triangular W of shape (p, p), such that the bread is W W'.

        The root loses half as many digits as the bread itself would. It is asked for often, so
        cache it.
        """

    def unit_scores(self, units: Ints) -> Iterator[tuple[Ints, Floats]]:
        """The scores of the units, given each row's unit as a number from 0.

        It yields a few units at a time: their numbers in rising order, and their weighted scores,
        of shape (units, p). Each unit that has a row comes once. The scores' sign is immaterial.
        """


def model_based_standard_errors(
    combinations: Combinations, equations: EstimatingEquations
) -> Floats:
    """√(c'Bc) for each combination c: its standard error if the model is right."""
    whitened = combinations @ equations.bread()
    return np.asarray(np.sqrt(np.vecdot(whitened, whitened)))


def sandwich_product(meat: Floats, equations: EstimatingEquations) -> Floats:
    """The sandwich B M B, for a `meat` M of shape (p, p)."""
    root = equations.bread()
    return root @ (root.T @ meat @ root) @ root.T


@dataclass(frozen=True)
class Covariance:
    """The covariance V of an estimate's p parameters, with its degrees of freedom.

    `Covariance()` is the model-based one, with normal intervals. The methods take the `estimate`
    that it belongs to, and `combinations` C of shape (q, p), whose rows c stand for the linear
    functions c'θ. For a likelihood, θ is on centred, full-rank columns (`working_coordinates`).

    A subclass gives each combination its own degrees of freedom by overriding `degrees_of_freedom`
    and `denominator_df`. Wald's and the likelihood's intervals and tests then all follow.
    """

    #: V; or None if V is the bread, whose root is then used for accuracy. Call `full_matrix` for V.
    matrix: Floats | None = None
    kind: CovarianceKind = field(default_factory=ModelBased)
    #: The degrees of freedom of t, or with a `df_method` their upper bound. Infinity is the normal.
    df: float = math.inf
    #: Of shape (p, any): directions whose variance the data cannot estimate, such as the effect of
    #: a single cluster. Each is one model-based standard error long.
    undetermined: Floats | None = None
    diagnostics: list[Diagnostic] = field(default_factory=list)
    #: Whether tests and profile intervals may come from the likelihood, scaled to this covariance.
    uses_likelihood: bool = True
    #: How the degrees of freedom are found, if each combination has its own.
    df_method: DfMethod | None = None
    #: Whether it allows for outcomes that vary more than the model says.
    is_robust: bool = False

    @property
    def scales_likelihood(self) -> bool:
        """Whether a likelihood ratio is divided by a design effect before it is tested."""
        return self.uses_likelihood and self.matrix is not None

    @property
    def uses_t(self) -> bool:
        """Whether intervals refer to t, and tests to F."""
        return math.isfinite(self.df) or self.df_method is not None

    def full_matrix(self, estimate: EstimatingEquations) -> Floats:
        """The covariance of the parameters, of shape (p, p)."""
        if self.matrix is not None:
            return self.matrix
        return estimate.bread() @ estimate.bread().T

    def degrees_of_freedom(
        self, combinations: Combinations, estimate: EstimatingEquations
    ) -> float | Floats:
        """The degrees of freedom of each combination's t."""
        return self.df

    def denominator_df(self, combinations: Floats, estimate: EstimatingEquations) -> float:
        """The denominator's degrees of freedom of the F that tests the combinations together."""
        return self.df

    def standard_errors(self, combinations: Combinations, estimate: EstimatingEquations) -> Floats:
        """√(c'Vc) for each combination c; NaN if it involves an `undetermined` direction."""
        if self.matrix is None:
            return model_based_standard_errors(combinations, estimate)
        variances = (combinations * (combinations @ self.matrix)).sum(axis=-1)
        errors: Floats = np.sqrt(np.abs(variances))
        if self.undetermined is not None and self.undetermined.size:
            undetermined_part = np.linalg.norm(combinations @ self.undetermined, axis=-1)
            errors[
                undetermined_part
                > _MOST_UNDETERMINED * model_based_standard_errors(combinations, estimate)
            ] = np.nan
        return errors

    def standard_errors_of_means(
        self, combinations: Floats, estimate: EstimatingEquations, row_variances: float | Floats
    ) -> Floats:
        """Standard errors of means over the rows, before the rows' own `row_variances` are added.

        Such a mean may take a little from each of many undetermined directions, as from an
        intercept for every cluster, and it then keeps its standard error. The noise along those
        directions shows in how the clusters' fitted values vary, and so is in `row_variances`. If
        those fall short of the model-based variance along them, the shortfall is added here.
        """
        errors = self.standard_errors(combinations, estimate)
        if self.undetermined is None or not self.undetermined.size:
            return errors
        undetermined_variances = (combinations @ self.undetermined) ** 2
        undetermined_total = undetermined_variances.sum(axis=-1)
        is_spread = undetermined_variances.max(axis=-1) < undetermined_total / 2
        determined_errors = replace(self, undetermined=None).standard_errors(combinations, estimate)
        lacking = np.maximum(undetermined_total - row_variances, 0.0)
        completed = np.sqrt(determined_errors**2 + lacking)
        return np.where(np.isnan(errors) & is_spread, completed, errors)

    def joint_test(
        self, values: Floats, combinations: Floats, estimate: EstimatingEquations
    ) -> tuple[float, float]:
        """Wald's statistic v'(CVC')⁻¹v that the `values` v are all zero, and its p-value.

        Both are NaN if CVC' is singular, or if there are more combinations than degrees of freedom.
        """
        errors = self.standard_errors(combinations, estimate)
        if not (errors > 0).all() or len(combinations) > self.df:
            return math.nan, math.nan
        scaled = combinations / errors[:, None]
        if self.matrix is None:  # the SVD of the root keeps more digits
            _, roots, axes = np.linalg.svd((scaled @ estimate.bread()).T, full_matrices=False)
            eigenvalues = roots**2
            eigenvectors = axes.T
        else:
            eigenvalues, eigenvectors = np.linalg.eigh(scaled @ self.matrix @ scaled.T)
            if eigenvalues[0] <= 1e-13:
                return math.nan, math.nan
        chi2 = float((values / errors @ eigenvectors) ** 2 @ (1 / eigenvalues))
        return chi2, self.wald_p(chi2, combinations, estimate)

    def wald_p(self, chi2: float, combinations: Floats, estimate: EstimatingEquations) -> float:
        """The p-value of Wald's statistic for some independent combinations."""
        denominator_df = self.denominator_df(combinations, estimate)
        return tail_probability(chi2, len(combinations), denominator_df)

    def design_effect(self, combinations: Floats, estimate: EstimatingEquations) -> float:
        """The mean generalised design effect, tr((CBC')⁻¹ CVC') / q, where B is the bread.

        For one combination it is the variance over the model-based variance.
        """
        if self.matrix is None:
            return 1.0
        if np.isnan(self.standard_errors(combinations, estimate)).any():
            return math.nan
        whitened = orthonormal(combinations, estimate)
        axes = linalg.solve_triangular(estimate.bread(), whitened.T, trans="T").T
        return float(np.vecdot(axes @ self.matrix, axes).mean())

    def likelihood_ratio_p(
        self, chi2: float, n_restrictions: int, combinations: Floats, estimate: EstimatingEquations
    ) -> float:
        """The p-value of a likelihood-ratio statistic on `n_restrictions` degrees of freedom.

        The `combinations` are those that the smaller model sets to zero. The statistic is scaled,
        and referred to F where they have t intervals.
        """
        if not len(combinations):
            return tail_probability(chi2, n_restrictions, self.df)
        scaled = self.scaled_likelihood_ratio(chi2, combinations, estimate)
        return tail_probability(scaled, n_restrictions, self.denominator_df(combinations, estimate))

    def scaled_likelihood_ratio(
        self, chi2: float, combinations: Floats, estimate: EstimatingEquations
    ) -> float:
        """The statistic over the design effect of the combinations (Rao and Scott, 1984)."""
        return chi2 / self.design_effect(combinations, estimate)

    def profile_cutoff(
        self, combination: Floats, estimate: EstimatingEquations, confidence: float
    ) -> float:
        """The square root of the likelihood-ratio statistic at the limits of a profile interval.

        It is the critical value of z or t, times the root of the combination's design effect.
        """
        critical = critical_value(confidence, self.degrees_of_freedom(combination[None], estimate))
        return float(np.squeeze(critical) * self.design_effect(combination[None], estimate) ** 0.5)


def orthonormal(combinations: Floats, estimate: EstimatingEquations) -> Floats:
    """An orthonormal basis of the combinations' span, as rows, in coordinates where B is I."""
    return np.asarray(np.linalg.qr((combinations @ estimate.bread()).T)[0].T)


def tail_probability(chi2: float, df: int, denominator_df: float) -> float:
    """The p-value of `chi2` by χ²(df); or, with finite `denominator_df`, of chi2 / df by F."""
    if math.isinf(denominator_df):
        return float(special.chdtrc(df, chi2))
    return float(special.fdtrc(df, denominator_df, chi2 / df))
