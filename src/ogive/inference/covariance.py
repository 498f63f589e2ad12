"""What an estimator must offer to get standard errors, intervals and tests.

An estimate θ solves Σ ψᵢ(θ) = 0 over independent units i, where ψᵢ is a unit's *score*. With the
*bread* B = (-Σ ∂ψᵢ/∂θ)⁻¹, its covariance is B if the model is right, and B (Σ ψᵢψᵢ') B in any
case (Zeileis, 2006). Neither needs a likelihood. Only profile intervals, likelihood-ratio tests
and AIC do, and they take an `Estimate`.

The covariance of an estimate, and the distributions that its intervals and tests refer to.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from scipy import linalg, special

from ogive._util.arrays import Floats, Ints
from ogive._util.confidence import critical_value
from ogive._util.diagnostic import Diagnostic
from ogive.inference.fit_description import CovarianceKind, DfMethod, ModelBased

#: A dense or sparse matrix, with a row for each linear combination of the parameters.
Combinations = Any


class EstimatingEquations(Protocol):
    """Solved equations in p parameters. A likelihood's `Estimate` is one kind."""

    @property
    def parameters(self) -> Floats:
        """The solution θ, of shape (p,), in whatever coordinates the estimator works in."""

    def bread(self) -> Floats:
        """An upper triangular W of shape (p, p), such that the bread is W W'.

        The root loses half as many digits as the bread itself would. It is asked for often, so
        keep it.
        """

    def unit_scores(self, units: Ints) -> Iterator[tuple[Ints, Floats]]:
        """The scores of the units, given each row's unit as a number from 0.

        It yields a few units at a time: their numbers in rising order, and their weighted scores,
        of shape (units, p). Each unit that has a row comes once. The scores' sign is immaterial.
        """


def model_based_standard_errors(
    combinations: Combinations, equations: EstimatingEquations
) -> Floats:
    """Each combination's standard error if the model is right and the rows are independent."""
    return np.asarray(np.linalg.norm(combinations @ equations.bread(), axis=-1))


def sandwich_product(meat: Floats, equations: EstimatingEquations) -> Floats:
    """The sandwich B M B, for a `meat` M of shape (p, p)."""
    root = equations.bread()
    return root @ (root.T @ meat @ root) @ root.T


@dataclass(frozen=True)
class Covariance:
    """The covariance of an estimate's working coordinates.

    Methods take `combinations`, a matrix with a row for each linear combination of those
    coordinates. A subclass gives combinations their own degrees of freedom by overriding `degrees_of_freedom`
    and `denominator_df`, which Wald's and the likelihood's intervals and tests then all follow.
    """

    #: None stands for the bread, which is more accurate as its root. Others ask `full_matrix`.
    matrix: Floats | None = None
    kind: CovarianceKind = field(default_factory=ModelBased)
    #: The most degrees of freedom that any t has. Infinity gives the normal distribution.
    df: float = math.inf
    #: A column for each direction that has no standard error, scaled to one model-based error.
    undetermined: Floats | None = None
    diagnostics: list[Diagnostic] = field(default_factory=list)
    #: Whether tests and profile intervals may come from the likelihood, scaled to these errors.
    uses_likelihood: bool = True
    #: How `degrees_of_freedom` are found, if they vary.
    df_method: DfMethod | None = None
    #: Whether the errors allow for outcomes that vary more than the model says.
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
        """The standard error of each combination; NaN if it has none."""
        if self.matrix is None:
            return model_based_standard_errors(combinations, estimate)
        variances = (combinations * (combinations @ self.matrix)).sum(axis=-1)
        errors: Floats = np.sqrt(np.abs(variances))
        if self.undetermined is not None and self.undetermined.size:
            unseen = np.linalg.norm(combinations @ self.undetermined, axis=-1)
            errors[unseen > 1e-5 * model_based_standard_errors(combinations, estimate)] = np.nan
        return errors

    def standard_errors_of_means(
        self, combinations: Floats, estimate: EstimatingEquations, row_variances: float | Floats
    ) -> Floats:
        """The same for means over the rows, whose sampling adds `row_variances` to these errors.

        Such a mean may take a little from each of many blind directions, as from an intercept for
        every cluster. Their noise then shows in how the clusters' fitted values vary, and so is in
        the rows' variance. What that lacks of the model-based variance is added.
        """
        errors = self.standard_errors(combinations, estimate)
        if self.undetermined is None or not self.undetermined.size:
            return errors
        unseen = (combinations @ self.undetermined) ** 2
        is_spread = unseen.max(axis=-1) < unseen.sum(axis=-1) / 2
        seen = replace(self, undetermined=None).standard_errors(combinations, estimate)
        whole = np.sqrt(seen**2 + np.maximum(unseen.sum(axis=-1) - row_variances, 0.0))
        return np.where(np.isnan(errors) & is_spread, whole, errors)

    def joint_test(
        self, values: Floats, combinations: Floats, estimate: EstimatingEquations
    ) -> tuple[float, float]:
        """Wald's chi-squared that some values are all zero, and its p; NaN if it has none."""
        errors = self.standard_errors(combinations, estimate)
        if not (errors > 0).all() or len(combinations) > self.df:
            return math.nan, math.nan
        scaled = combinations / errors[:, None]
        if self.matrix is None:
            _, roots, axes = np.linalg.svd((scaled @ estimate.bread()).T, full_matrices=False)
            variances = roots**2
            axes = axes.T
        else:
            variances, axes = np.linalg.eigh(scaled @ self.matrix @ scaled.T)
            if variances[0] <= 1e-13:
                return math.nan, math.nan
        chi2 = float((values / errors @ axes) ** 2 @ (1 / variances))
        return chi2, self.wald_p(chi2, combinations, estimate)

    def wald_p(self, chi2: float, combinations: Floats, estimate: EstimatingEquations) -> float:
        """The p-value of Wald's statistic for some independent combinations."""
        return tail_probability(
            chi2, len(combinations), self.denominator_df(combinations, estimate)
        )

    def design_effect(self, combinations: Floats, estimate: EstimatingEquations) -> float:
        """The combinations' variance over its model-based value, averaged over their span."""
        if self.matrix is None:
            return 1.0
        if np.isnan(self.standard_errors(combinations, estimate)).any():
            return math.nan
        whitened = orthonormal(combinations, estimate)
        axes = linalg.solve_triangular(estimate.bread(), whitened.T, trans="T").T
        return float(np.vecdot(axes @ self.matrix, axes).mean())

    def likelihood_ratio_p(
        self, chi2: float, count: int, combinations: Floats, estimate: EstimatingEquations
    ) -> float:
        """The p-value of a likelihood ratio that has `count` degrees of freedom.

        The ratio is divided by the design effect of the combinations that the smaller model sets
        to zero (Rao and Scott, 1984), and referred to F where those have t intervals.
        """
        if not len(combinations):
            return tail_probability(chi2, count, self.df)
        scaled = chi2 / self.design_effect(combinations, estimate)
        return tail_probability(scaled, count, self.denominator_df(combinations, estimate))

    def profile_cutoff(
        self, combination: Floats, estimate: EstimatingEquations, confidence: float
    ) -> float:
        """The root of the likelihood ratio at which a combination's test has p = 1 - confidence."""
        critical = critical_value(confidence, self.degrees_of_freedom(combination[None], estimate))
        return float(np.squeeze(critical) * self.design_effect(combination[None], estimate) ** 0.5)


def orthonormal(combinations: Floats, estimate: EstimatingEquations) -> Floats:
    """An orthonormal basis of the combinations' span, as rows in whitened coordinates."""
    return np.asarray(np.linalg.qr((combinations @ estimate.bread()).T)[0].T)


def tail_probability(chi2: float, count: int, freedom: float) -> float:
    """The p-value of a statistic: by chi-squared, or by F where `df` is finite."""
    if math.isinf(freedom):
        return float(special.chdtrc(count, chi2))
    return float(special.fdtrc(count, freedom, chi2 / count))
