"""Standard errors and degrees of freedom that allow for a mixed model's estimated variances.

The inverse information takes the random effects' variances as known. With few groups they are not,
and maximum likelihood also makes them too small. Three corrections mend that. All are made in the
linear mixed model that approximates the GLMM at its estimate, as in penalised quasi-likelihood:

- One Fisher-scoring step of REML gives each variance back what fitting the coefficients took from
  it.
- Counts that vary more than binomial ones within their groups add Williams's (1982) extra-binomial
  variance.
- Each linear combination of the coefficients gets Satterthwaite's degrees of freedom.

For G equal groups and k columns that are constant within groups, such a column's variance grows by
G / (G - k), and has G - k degrees of freedom, as in a t test on the groups' means.

A *grouping* is one random-effects term, and a *count* is a row of successes out of n trials.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np
from scipy import linalg, sparse, special

from ogive._util.arrays import Floats
from ogive.inference.covariance import Combinations, Covariance, EstimatingEquations
from ogive.inference.diagnostics import GroupsExhausted
from ogive.inference.estimate import Estimate
from ogive.inference.fit_description import CovarianceKind, MixedCorrection, ModelBased
from ogive.inference.sandwich import Dispersion
from ogive.model.families.memberships import Trials
from ogive.model.families.mixed.glmm import MarginalLikelihood
from ogive.model.families.mixed.groupings import Grouping
from ogive.model.families.mixed.linearised import LinearisedModel
from ogive.numerics.optimize.cholesky import Cholesky

# A grouping's variance counts as known if it has over 200 groups plus ten for each coefficient.
_MANY_GROUPS: Final = 200
_GROUPS_PER_COEFFICIENT: Final = 10
_MOST_EFFECTS: Final = 3000  # of one grouping, since they make a dense matrix
#: A variance is unidentified if the coefficients leave less than this share of its information.
_UNIDENTIFIED: Final = 1e-7
_AS_IF_FIXED: Final = 30.0  # a standard deviation so large that effects are as good as fixed


class Sensitivity(NamedTuple):
    """How the coefficients' covariance moves with some estimated variance parameters."""

    #: The covariance's derivative by each, of shape (parameters, coefficients, coefficients).
    derivatives: Floats
    #: The covariance of the variance parameters' estimates, of shape (parameters, parameters).
    uncertainty: Floats

    def variances(self, combinations: Combinations) -> Floats:
        """The variance of each combination's estimated variance, by the delta method."""
        if not len(self.derivatives):
            return np.zeros(combinations.shape[:-1])
        by_parameter = [
            (combinations * (combinations @ derivative)).sum(axis=-1)
            for derivative in self.derivatives
        ]
        gradients = np.stack(by_parameter, axis=-1)
        return np.asarray(np.vecdot(gradients @ self.uncertainty, gradients))

    def inverse_df(self, axes: Floats) -> float:
        """1 / the denominator's degrees of freedom of the F that tests the combinations `axes`.

        They must be uncorrelated, with variance 1.
        """
        within = axes @ self.derivatives @ axes.T
        traces = np.einsum("kij,lij->kl", within, within)
        return float((traces * self.uncertainty).sum()) / (2 * len(axes))


@dataclass(frozen=True, kw_only=True)
class MixedCovariance(Covariance):
    """A mixed model's corrected covariance, with Satterthwaite's degrees of freedom.

    Attributes
    ----------
    linearised
        The coefficients' covariance in the linearised model, whose derivatives the sensitivities
        hold.
    of_groups, of_counts
        Its sensitivity to the random effects' covariances, and to the extra-binomial correlation.
    """

    linearised: Floats
    of_groups: Sensitivity
    of_counts: Sensitivity

    def degrees_of_freedom(
        self, combinations: Combinations, estimate: EstimatingEquations
    ) -> Floats:
        """Satterthwaite's: twice the squared variance, over the variance of its estimate."""
        variances = (combinations * (combinations @ self.linearised)).sum(axis=-1)
        noise = self.of_groups.variances(combinations) + self.of_counts.variances(combinations)
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(noise > 0, np.maximum(2 * variances**2 / noise, 1.0), np.inf)

    def denominator_df(self, combinations: Floats, estimate: EstimatingEquations) -> float:
        """Satterthwaite's degrees of freedom, averaged over the combinations' span."""
        return self._joint_df(combinations, self.of_groups, self.of_counts)

    def _joint_df(self, combinations: Floats, *sources: Sensitivity) -> float:
        """The `denominator_df` that the variance parameters of some `sources` alone would give."""
        upper = Cholesky(combinations @ self.linearised @ combinations.T).upper
        axes = linalg.solve_triangular(upper, combinations, trans="T")
        inverse = sum(source.inverse_df(axes) for source in sources)
        return max(1 / inverse, 1.0) if inverse > 1e-12 else math.inf

    def _effective_groups(self, combinations: Floats, estimate: EstimatingEquations) -> float:
        """The G in: likelihood-ratio statistic = G log(1 + Wald's statistic / G).

        The likelihood ratio is the lesser statistic, since the null model's variances take up some
        of the effect. So it must be brought to Wald's scale before it is referred to F.
        """
        df = self._joint_df(combinations, self.of_groups)
        return df * self.design_effect(combinations, estimate)

    def scaled_likelihood_ratio(
        self, chi2: float, combinations: Floats, estimate: EstimatingEquations
    ) -> float:
        """The statistic is first converted to Wald's scale, on which it can be referred to F."""
        wald = chi2 * special.exprel(chi2 / self._effective_groups(combinations, estimate))
        return super().scaled_likelihood_ratio(float(wald), combinations, estimate)

    def profile_cutoff(
        self, combination: Floats, estimate: EstimatingEquations, confidence: float
    ) -> float:
        """Wald's critical value, converted to the scale of the likelihood ratio's root."""
        wald = super().profile_cutoff(combination, estimate, confidence)
        groups = self._effective_groups(combination[None], estimate)
        return wald if math.isinf(groups) else math.sqrt(groups * math.log1p(wald**2 / groups))


def mixed_covariance(estimate: Estimate) -> Covariance:
    """The coefficients' covariance in a model with random effects.

    With many groups and no overdispersed counts, it is the plain inverse information.
    """
    fit = _MixedFit(estimate)
    with_few_groups = _with_few_groups(estimate)
    trials = next((kind for kind in fit.joint.block.memberships if isinstance(kind, Trials)), None)
    if not with_few_groups and trials is None:  # which spares large fits the work below
        return Covariance()

    at_estimate = _RestrictedLikelihood(fit, with_few_groups, fit.triangles)
    increases = at_estimate.increases()
    matrix = estimate.inverse_information + at_estimate.change(increases)
    corrected = _RestrictedLikelihood(fit, with_few_groups, fit.triangles_plus(increases))
    linearised = corrected.covariance

    counts = _extra_binomial(fit, trials, at_estimate.covariance) if trials else None
    if not with_few_groups and counts is None:
        return Covariance()
    kind: CovarianceKind = ModelBased()
    if with_few_groups:
        kind = MixedCorrection(for_variances=True, for_overdispersion=False)
    if counts and counts.correlation:
        kind = MixedCorrection(for_variances=bool(with_few_groups), for_overdispersion=True)
        extra = counts.correlation * counts.sensitivity.derivatives[0]
        matrix = matrix + extra
        linearised = linearised + extra
    insensitive = Sensitivity(np.empty((0, *matrix.shape)), np.empty((0, 0)))

    undetermined = at_estimate.undetermined(estimate)
    return MixedCovariance(
        matrix,
        kind,
        undetermined=undetermined,
        diagnostics=[GroupsExhausted()] if undetermined.size else [],
        df_method="satterthwaite",
        is_robust=trials is not None,
        linearised=linearised,
        of_groups=Sensitivity(corrected.derivatives, corrected.uncertainty),
        of_counts=counts.sensitivity if counts else insensitive,
    )


def _with_few_groups(estimate: Estimate) -> list[Grouping]:
    """The groupings whose variances cannot be taken as known."""
    most_groups = _MANY_GROUPS + _GROUPS_PER_COEFFICIENT * estimate.likelihood.size
    return [
        grouping
        for grouping in estimate.likelihood.data.subsample.prepared.groupings
        if grouping.count <= most_groups and grouping.count * grouping.width <= _MOST_EFFECTS
    ]


class EffectiveGroups(NamedTuple):
    """How many equal groups would say as much of a variance, and their degrees of freedom."""

    number: float
    df: float


def effective_groups(estimate: Estimate) -> dict[Grouping, list[EffectiveGroups]]:
    """For each effect of the groupings with few groups, its effective number of groups.

    With Z its columns and M = Z'V⁻¹Z, that is tr(M)² / tr(M²), as in Satterthwaite's approximation.
    The degrees of freedom are the share of it that REML's V⁻¹ leaves of tr(M).
    """
    groupings = _with_few_groups(estimate)
    if not groupings:
        return {}
    fit = _MixedFit(estimate)
    model, covariance = fit.linearised(fit.triangles)
    counts: dict[Grouping, list[EffectiveGroups]] = {}
    for grouping in groupings:
        whitened = fit.joint.indicators([grouping])
        counts[grouping] = []
        for mixture in np.linalg.inv(grouping.whitening).T:
            columns = whitened @ sparse.kron(sparse.eye_array(grouping.count), mixture[:, None])
            precision, with_design = model.products(sparse.csr_array(columns))
            with_design = with_design[:, fit.kept]
            count = precision.trace() ** 2 / (precision**2).sum()
            absorbed = (with_design @ covariance * with_design).sum() / precision.trace()
            counts[grouping].append(EffectiveGroups(count, count * (1 - absorbed)))
    return counts


class _MixedFit:
    """A mixed model's working weights at its estimate, with which it is linearised."""

    def __init__(self, estimate: Estimate) -> None:
        self._likelihood = estimate.likelihood
        self.joint: MarginalLikelihood = self._likelihood.data.subsample.prepared
        point = self.joint.profiled(self._likelihood.coefficients(estimate.point.x))
        predictors, loadings, triangles = self.joint.unpack(point.x)
        self.mode = self.joint.integrals.mode(predictors, loadings)
        self._working_weights = self.joint.integrals.outcomes.working_weights(
            self.mode.linear_predictors
        )
        self._of_widths = self.joint.width_information(self.mode.linear_predictors)
        #: The root of each grouping's covariance, on its whitened columns.
        self.triangles = dict(zip(self.joint.groupings, triangles, strict=True))
        #: The design's columns that have coefficients.
        self.kept = slice(self.joint.first_column, None)

    def triangles_plus(self, increases: dict[Grouping, Floats]) -> dict[Grouping, Floats]:
        """The roots of the groupings' covariances, after adding `increases` to some of those."""
        return self.triangles | {
            grouping: _positive_root(self.triangles[grouping] @ self.triangles[grouping].T + added)
            for grouping, added in increases.items()
        }

    def linearised(self, roots: dict[Grouping, Floats]) -> tuple[LinearisedModel, Floats]:
        """The linearised model, given a root of each grouping's covariance; and (X'V⁻¹X)⁻¹."""
        loadings = np.vstack([grouping.loadings(root) for grouping, root in roots.items()])
        model = self.joint.linearised(loadings, self._working_weights)
        information = (model.information + self._of_widths)[self.kept, self.kept]
        information += self._likelihood.precision
        root = linalg.solve_triangular(Cholesky(information).upper, np.eye(len(information)))
        return model, root @ root.T


class _RestrictedLikelihood:
    """REML's score and information for the random-effect covariances of some groupings.

    A variance parameter is an entry of a grouping's covariance, with its mirror image. In the
    linearised response's covariance V it multiplies Z E Z', where Z has a column for each of the
    groupings' effects, and the *pattern* E has a 1 wherever the parameter occurs. REML replaces V⁻¹
    by V⁻¹ - V⁻¹X (X'V⁻¹X)⁻¹ X'V⁻¹, to allow for the fitted coefficients.
    """

    def __init__(
        self, fit: _MixedFit, groupings: list[Grouping], roots: dict[Grouping, Floats]
    ) -> None:
        self._groupings = groupings
        model, self.covariance = fit.linearised(roots)
        patterns = list(_patterns(groupings))
        # Z'V⁻¹Z and Z'V⁻¹X
        effects_by_effects, effects_by_design = model.products(fit.joint.indicators(groupings))
        # How the coefficients move if one effect does, of shape (effects, coefficients).
        moves = effects_by_design[:, fit.kept] @ self.covariance
        absorbed = moves @ effects_by_design[:, fit.kept].T
        shape = len(patterns), *self.covariance.shape
        #: The derivatives of the coefficients' covariance.
        self.derivatives = np.reshape([moves.T @ (pattern @ moves) for pattern in patterns], shape)
        # The restricted likelihood's score exceeds the full one's by this.
        self._score = np.array([(pattern * absorbed).sum() / 2 for pattern in patterns])

        scales = np.sqrt(_information(patterns, effects_by_effects).diagonal())
        information = _information(patterns, effects_by_effects - absorbed)
        # REML's information, as shares of maximum likelihood's.
        shares, axes = np.linalg.eigh(information / np.outer(scales, scales))
        axes /= scales[:, None]
        is_identified = shares > _UNIDENTIFIED
        self._unidentified = axes[:, ~is_identified]
        #: The covariance of the parameters' estimates.
        self.uncertainty = axes[:, is_identified] / shares[is_identified] @ axes[:, is_identified].T

    def increases(self) -> dict[Grouping, Floats]:
        """What one REML scoring step from maximum likelihood adds to each grouping's covariance.

        Negative eigenvalues are dropped, so that no variance is lowered.
        """
        steps = iter(self.uncertainty @ self._score)
        increases: dict[Grouping, Floats] = {}
        for grouping in self._groupings:
            lower = grouping.triangle(np.fromiter(steps, float, len(grouping.lower[0])))
            root = _positive_root(lower + np.tril(lower, -1).T)
            increases[grouping] = root @ root.T
        return increases

    def change(self, increases: dict[Grouping, Floats]) -> Floats:
        """What the `increases` add to the coefficients' covariance, to first order."""
        entries = [
            entry for grouping, added in increases.items() for entry in added[grouping.lower]
        ]
        return np.tensordot(entries, self.derivatives, 1)

    def undetermined(self, estimate: Estimate) -> Floats:
        """The directions whose variance depends on parameters that the data do not show."""
        directions = [np.empty((len(self.covariance), 0))]
        whitened = estimate.information_root @ self.derivatives @ estimate.information_root.T
        for parameters in self._unidentified.T:
            eigenvalues, eigenvectors = np.linalg.eigh(np.tensordot(parameters, whitened, 1))
            is_affected = np.abs(eigenvalues) > 1e-3
            directions.append(estimate.covariance_root @ eigenvectors[:, is_affected])
        return np.hstack(directions)


def _patterns(groupings: list[Grouping]) -> Iterator[sparse.csr_array]:
    """Yield each variance parameter's pattern E, of shape (effects, effects)."""
    size = sum(grouping.count * grouping.width for grouping in groupings)
    start = 0
    for grouping in groupings:
        firsts = start + grouping.width * np.arange(grouping.count)
        for row, column in zip(*grouping.lower, strict=True):
            entries = np.ones(grouping.count), (firsts + row, firsts + column)
            half = sparse.csr_array(entries, shape=(size, size))
            yield half if row == column else half + half.T
        start += grouping.count * grouping.width


def _information(patterns: list[sparse.csr_array], precision: Floats) -> Floats:
    """Fisher's information tr(E M F M) / 2 for patterns E and F, with M = Z'V⁻¹Z or REML's."""
    information = np.empty((len(patterns), len(patterns)))
    for k, first in enumerate(patterns):
        product = precision @ (first @ precision)
        information[k] = [(second * product).sum() / 2 for second in patterns]
    return information


def _positive_root(symmetric: Floats) -> Floats:
    """A square root of the nearest matrix that has no negative eigenvalue."""
    eigenvalues, eigenvectors = np.linalg.eigh(symmetric)
    return np.asarray(eigenvectors * np.sqrt(np.maximum(eigenvalues, 0.0)))


class _ExtraBinomial(NamedTuple):
    """A count of n trials has ``1 + (n - 1) * correlation`` times the binomial variance."""

    correlation: float
    sensitivity: Sensitivity


def _extra_binomial(fit: _MixedFit, trials: Trials, covariance: Floats) -> _ExtraBinomial | None:
    """Williams's moment estimate of the correlation between a count's trials, within groups.

    It is (Pearson's χ² - df) / Σ (1 - h)(n - 1) over counts of n trials and leverage h, with the
    groups' effects taken as fixed. The groups' variances have already taken up what varies between
    groups. So only the part of each column that varies within them gets a larger variance.

    Returns None if the effects leave no residuals, or those show no overdispersion.
    """
    groupings = fit.joint.groupings
    within, within_covariance = fit.linearised(
        {grouping: _AS_IF_FIXED * np.eye(grouping.width) for grouping in groupings}
    )
    weights = within.weights
    residuals = fit.joint.unsorted(fit.mode.first)
    row_weights = fit.joint.block.row_weights
    n_trials = trials.pooled(row_weights) / trials.repeats

    predictor_variances = within.effect_variances()
    meat = np.zeros_like(covariance)
    gradient = np.zeros(len(covariance))
    for rows, block in within.residual_design():
        columns = block[:, fit.kept]
        predictor_variances[rows] += np.vecdot(columns @ within_covariance, columns)
        meat += columns.T * (weights * (n_trials - 1))[rows] @ columns
        gradient += residuals[rows] @ columns

    # A count's successes and its failures are two rows, which share its 1 - leverage.
    row_df = row_weights / n_trials - weights * predictor_variances
    df = float(row_df.sum())
    excess_trials = float(row_df @ (n_trials - 1))
    if df < max(0.5, 0.01 * trials.count) or excess_trials < 0.5:
        return None
    pearson = residuals @ (trials.pooled(residuals) / np.maximum(trials.pooled(weights), 1e-300))
    # Less what refitting the groups' effects, as fixed, and the coefficients would explain.
    pearson -= within.explained_by_effects(residuals) + gradient @ within_covariance @ gradient
    ratio = float(pearson) / df
    if not Dispersion(ratio, max(round(df), 1), ratio, 1 + excess_trials / df).is_excessive:
        return None
    correlation = float(np.clip((pearson - df) / excess_trials, 0.0, 1.0))
    variance = 2 * row_df @ (1 + (n_trials - 1) * correlation) ** 2 / excess_trials**2
    sensitivity = Sensitivity((covariance @ meat @ covariance)[None], np.array([[variance]]))
    return _ExtraBinomial(correlation, sensitivity)
