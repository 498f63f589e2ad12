"""The covariance of an estimate, and the distributions that its intervals and tests refer to."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import linalg, special

from ogive._util.arrays import Floats
from ogive._util.confidence import critical_value
from ogive._util.diagnostic import Diagnostic
from ogive.inference.equations import Combinations, EstimatingEquations, model_errors
from ogive.inference.estimation_facts import CovarianceKind, FreedomMethod, ModelBased


@dataclass(frozen=True)
class Covariance:
    """The covariance of an estimate's working coordinates.

    Methods take `combinations`, a matrix with a row for each linear combination of those
    coordinates. A subclass gives combinations their own degrees of freedom by overriding `freedoms`
    and `joint_freedom`, which Wald's and the likelihood's intervals and tests then all follow.
    """

    #: None stands for the bread, which is more accurate as its root. Others ask `full_matrix`.
    matrix: Floats | None = None
    kind: CovarianceKind = field(default_factory=ModelBased)
    #: The most degrees of freedom that any t has. Infinity gives the normal distribution.
    freedom: float = math.inf
    #: A column for each direction that has no standard error, scaled to one model-based error.
    blind: Floats | None = None
    diagnostics: list[Diagnostic] = field(default_factory=list)
    #: Whether tests and profile intervals may come from the likelihood, scaled to these errors.
    uses_likelihood: bool = True
    #: How `freedoms` are found, if they vary.
    freedom_method: FreedomMethod | None = None
    #: Whether the errors allow for outcomes that vary more than the model says.
    is_robust: bool = False

    @property
    def scales_likelihood(self) -> bool:
        """Whether a likelihood ratio is divided by a design effect before it is tested."""
        return self.uses_likelihood and self.matrix is not None

    @property
    def uses_t(self) -> bool:
        """Whether intervals refer to t, and tests to F."""
        return math.isfinite(self.freedom) or self.freedom_method is not None

    def full_matrix(self, estimate: EstimatingEquations) -> Floats:
        """The covariance of the parameters, of shape (p, p)."""
        if self.matrix is not None:
            return self.matrix
        return estimate.bread() @ estimate.bread().T

    def freedoms(self, combinations: Combinations, estimate: EstimatingEquations) -> float | Floats:
        """The degrees of freedom of each combination's t."""
        return self.freedom

    def joint_freedom(self, combinations: Floats, estimate: EstimatingEquations) -> float:
        """The denominator's degrees of freedom of the F that tests the combinations together."""
        return self.freedom

    def errors(self, combinations: Combinations, estimate: EstimatingEquations) -> Floats:
        """The standard error of each combination; NaN if it has none."""
        if self.matrix is None:
            return model_errors(combinations, estimate)
        variances = (combinations * (combinations @ self.matrix)).sum(axis=-1)
        errors: Floats = np.sqrt(np.abs(variances))
        if self.blind is not None and self.blind.size:
            unseen = np.linalg.norm(combinations @ self.blind, axis=-1)
            errors[unseen > 1e-5 * model_errors(combinations, estimate)] = np.nan
        return errors

    def errors_of_means(
        self, combinations: Floats, estimate: EstimatingEquations, row_variances: float | Floats
    ) -> Floats:
        """The same for means over the rows, whose sampling adds `row_variances` to these errors.

        Such a mean may take a little from each of many blind directions, as from an intercept for
        every cluster. Their noise then shows in how the clusters' fitted values vary, and so is in
        the rows' variance. What that lacks of the model-based variance is added.
        """
        errors = self.errors(combinations, estimate)
        if self.blind is None or not self.blind.size:
            return errors
        unseen = (combinations @ self.blind) ** 2
        is_spread = unseen.max(axis=-1) < unseen.sum(axis=-1) / 2
        seen = replace(self, blind=None).errors(combinations, estimate)
        whole = np.sqrt(seen**2 + np.maximum(unseen.sum(axis=-1) - row_variances, 0.0))
        return np.where(np.isnan(errors) & is_spread, whole, errors)

    def joint_test(
        self, values: Floats, combinations: Floats, estimate: EstimatingEquations
    ) -> tuple[float, float]:
        """Wald's chi-squared that some values are all zero, and its p; NaN if it has none."""
        errors = self.errors(combinations, estimate)
        if not (errors > 0).all() or len(combinations) > self.freedom:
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
        return tail(chi2, len(combinations), self.joint_freedom(combinations, estimate))

    def design_effect(self, combinations: Floats, estimate: EstimatingEquations) -> float:
        """The combinations' variance over its model-based value, averaged over their span."""
        if self.matrix is None:
            return 1.0
        if np.isnan(self.errors(combinations, estimate)).any():
            return math.nan
        whitened = orthonormal(combinations, estimate)
        axes = linalg.solve_triangular(estimate.bread(), whitened.T, trans="T").T
        return float(np.vecdot(axes @ self.matrix, axes).mean())

    def ratio_p(
        self, chi2: float, count: int, combinations: Floats, estimate: EstimatingEquations
    ) -> float:
        """The p-value of a likelihood ratio that has `count` degrees of freedom.

        The ratio is divided by the design effect of the combinations that the smaller model sets
        to zero (Rao and Scott, 1984), and referred to F where those have t intervals.
        """
        if not len(combinations):
            return tail(chi2, count, self.freedom)
        scaled = chi2 / self.design_effect(combinations, estimate)
        return tail(scaled, count, self.joint_freedom(combinations, estimate))

    def profile_cutoff(
        self, combination: Floats, estimate: EstimatingEquations, confidence: float
    ) -> float:
        """The root of the likelihood ratio at which a combination's test has p = 1 - confidence."""
        critical = critical_value(confidence, self.freedoms(combination[None], estimate))
        return float(np.squeeze(critical) * self.design_effect(combination[None], estimate) ** 0.5)


def orthonormal(combinations: Floats, estimate: EstimatingEquations) -> Floats:
    """An orthonormal basis of the combinations' span, as rows in whitened coordinates."""
    return np.asarray(np.linalg.qr((combinations @ estimate.bread()).T)[0].T)


def tail(chi2: float, count: int, freedom: float) -> float:
    """The p-value of a statistic: by chi-squared, or by F where `freedom` is finite."""
    if math.isinf(freedom):
        return float(special.chdtrc(count, chi2))
    return float(special.fdtrc(count, freedom, chi2 / count))
