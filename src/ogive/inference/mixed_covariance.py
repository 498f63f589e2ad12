"""Standard errors and degrees of freedom that allow for a mixed model's estimated variances.

The inverse information takes the variances as known. With few groups they are not, and maximum
likelihood also makes them too small. Three things mend that, all in the linearised model:

- Each variance gets back what the coefficients took from it, by one step of REML's scoring.
- Counts that vary more than binomial ones within their groups add Williams's (1982) variance.
- Each combination of the coefficients gets Satterthwaite's degrees of freedom.

For G equal groups and k columns that are constant within groups, such a column's variance grows by
G / (G - k), and has G - k degrees of freedom, as in a t test on the groups' means.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse, special

from ogive._util.arrays import Floats
from ogive.inference.covariance import (
    Combinations,
    Covariance,
    EstimatingEquations,
    tail_probability,
)
from ogive.inference.diagnostics import GroupsExhausted
from ogive.inference.estimate import Estimate
from ogive.inference.fit_description import CovarianceKind, MixedCorrection, ModelBased
from ogive.inference.sandwich import Dispersion
from ogive.model.families.memberships import Trials
from ogive.model.families.mixed.glmm import Grouping, MarginalLikelihood
from ogive.model.families.mixed.linearised import LinearisedModel
from ogive.numerics.optimize.cholesky import Cholesky

# A grouping's variance counts as known if it has more groups than 200 and ten for each coefficient.
_MANY_GROUPS = 200
_GROUPS_FOR_A_COEFFICIENT = 10
_MOST_EFFECTS = 3000  # of one grouping, since they make a dense matrix
_UNIDENTIFIED = 1e-7  # the share of a variance's information that the coefficients leave
_AS_IF_FIXED = 30.0  # a standard deviation under which effects are all but unshrunk


class Sensitivity(NamedTuple):
    """How the coefficients' covariance moves with some estimated variance parameters."""

    #: Its derivative by each, of shape (parameters, coefficients, coefficients).
    derivatives: Floats
    #: The covariance of their estimates.
    uncertainty: Floats

    def variances(self, combinations: Combinations) -> Floats:
        """The variance of each combination's estimated variance, by the delta method."""
        if not len(self.derivatives):
            return np.zeros(combinations.shape[:-1])
        each = [(combinations * (combinations @ d)).sum(axis=-1) for d in self.derivatives]
        gradients = np.stack(each, axis=-1)
        return np.asarray(np.vecdot(gradients @ self.uncertainty, gradients))

    def inverse_freedom(self, axes: Floats) -> float:
        """One over the degrees of freedom of an F, for combinations of unit covariance."""
        within = axes @ self.derivatives @ axes.T
        traces = np.einsum("kij,lij->kl", within, within)
        return float((traces * self.uncertainty).sum()) / (2 * len(axes))


@dataclass(frozen=True, kw_only=True)
class MixedCovariance(Covariance):
    """`linearised` is the covariance whose derivatives the two sensitivities hold."""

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
        """The same, averaged over the combinations' span."""
        return self._joint_freedom(combinations, self.of_groups, self.of_counts)

    def _joint_freedom(self, combinations: Floats, *sources: Sensitivity) -> float:
        upper = Cholesky(combinations @ self.linearised @ combinations.T).upper
        axes = linalg.solve_triangular(upper, combinations, trans="T")
        inverse = sum(source.inverse_freedom(axes) for source in sources)
        return max(1 / inverse, 1.0) if inverse > 1e-12 else math.inf

    def _groups_behind(self, combinations: Floats, estimate: EstimatingEquations) -> float:
        """The G in a likelihood ratio's ``G * log(1 + Wald's statistic / G)``.

        The ratio is the smaller of the two, since the smaller model's variances take up some of
        the effect. So it must be brought to Wald's scale before it is referred to F.
        """
        freedom = self._joint_freedom(combinations, self.of_groups)
        return freedom * self.design_effect(combinations, estimate)

    def likelihood_ratio_p(
        self, chi2: float, count: int, combinations: Floats, estimate: EstimatingEquations
    ) -> float:
        if not len(combinations):
            return tail_probability(chi2, count, math.inf)
        wald = chi2 * special.exprel(chi2 / self._groups_behind(combinations, estimate))
        return super().likelihood_ratio_p(float(wald), count, combinations, estimate)

    def profile_cutoff(
        self, combination: Floats, estimate: EstimatingEquations, confidence: float
    ) -> float:
        wald = super().profile_cutoff(combination, estimate, confidence)
        groups = self._groups_behind(combination[None], estimate)
        return wald if math.isinf(groups) else math.sqrt(groups * math.log1p(wald**2 / groups))


def mixed_covariance(estimate: Estimate) -> Covariance:
    """For a model with random effects. With many groups and no counts it is the model's own."""
    fit = _Fit(estimate)
    most = _MANY_GROUPS + _GROUPS_FOR_A_COEFFICIENT * estimate.likelihood.size
    few = [g for g in fit.joint.groupings if g.count <= most and g.count * g.width <= _MOST_EFFECTS]
    trials = next((kind for kind in fit.joint.block.memberships if isinstance(kind, Trials)), None)
    if not few and trials is None:  # which spares large fits the work below
        return Covariance()

    at_estimate = _Restricted(fit, few, fit.triangles)
    increases = at_estimate.increases()
    matrix = estimate.inverse_information + at_estimate.change(increases)
    corrected = _Restricted(fit, few, fit.triangles_plus(increases))
    linearised = corrected.covariance

    counts = _extra_binomial(fit, trials, at_estimate.covariance) if trials else None
    if not few and counts is None:
        return Covariance()
    kind: CovarianceKind = MixedCorrection(True, for_overdispersion=False) if few else ModelBased()
    if counts and counts.correlation:
        kind = MixedCorrection(for_variances=bool(few), for_overdispersion=True)
        extra = counts.correlation * counts.sensitivity.derivatives[0]
        matrix = matrix + extra
        linearised = linearised + extra
    unmoved = Sensitivity(np.empty((0, *matrix.shape)), np.empty((0, 0)))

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
        of_counts=counts.sensitivity if counts else unmoved,
    )


class _Fit:
    """An estimate's working weights, about which it is linearised under any variances."""

    def __init__(self, estimate: Estimate) -> None:
        self._likelihood = estimate.likelihood
        self.joint: MarginalLikelihood = self._likelihood.data.subsample.prepared
        point = self.joint.profiled(self._likelihood.coefficients(estimate.point.x))
        predictors, loadings, triangles = self.joint.unpack(point.x)
        self.mode = self.joint.integrals.mode(predictors, loadings)
        self._working_weights = self.joint.integrals.outcomes.working_weights(
            self.mode.linear_predictors
        )
        #: The root of each grouping's covariance, on its whitened columns.
        self.triangles = dict(zip(self.joint.groupings, triangles, strict=True))
        #: The design's columns that have coefficients.
        self.kept = slice(self.joint.first_column, None)

    def triangles_plus(self, increases: dict[Grouping, Floats]) -> dict[Grouping, Floats]:
        """The roots of the covariances with something added to some."""
        return self.triangles | {
            grouping: _positive_root(self.triangles[grouping] @ self.triangles[grouping].T + added)
            for grouping, added in increases.items()
        }

    def linearised(self, roots: dict[Grouping, Floats]) -> tuple[LinearisedModel, Floats]:
        """The model under some roots, and its coefficients' covariance."""
        loadings = np.hstack([grouping.columns @ root for grouping, root in roots.items()])
        model = self.joint.linearised(loadings, self._working_weights)
        information = model.information[self.kept, self.kept] + self._likelihood.precision
        root = linalg.solve_triangular(Cholesky(information).upper, np.eye(len(information)))
        return model, root @ root.T


class _Restricted:
    """The restricted likelihood's curvature in the covariances of some groupings.

    A parameter is an entry of a grouping's covariance, with its mirror image. It multiplies
    Z E Z' in V, where Z has a column for each of the groupings' effects and E is of 0 and 1.
    """

    def __init__(self, fit: _Fit, groupings: list[Grouping], roots: dict[Grouping, Floats]) -> None:
        self._groupings = groupings
        model, self.covariance = fit.linearised(roots)
        patterns = list(_patterns(groupings))
        with_itself, with_design = model.products(fit.joint.indicators(groupings))
        #: How the coefficients move if one effect does, of shape (effects, coefficients).
        moves = with_design[:, fit.kept] @ self.covariance
        taken = moves @ with_design[:, fit.kept].T
        shape = len(patterns), *self.covariance.shape
        #: The derivatives of the coefficients' covariance.
        self.derivatives = np.reshape([moves.T @ (pattern @ moves) for pattern in patterns], shape)
        # The restricted likelihood's score exceeds the full one's by this.
        self._score = np.array([(pattern * taken).sum() / 2 for pattern in patterns])

        scales = np.sqrt(_information(patterns, with_itself).diagonal())
        information = _information(patterns, with_itself - taken) / np.outer(scales, scales)
        shares, axes = np.linalg.eigh(information)
        axes /= scales[:, None]
        is_seen = shares > _UNIDENTIFIED
        self._unidentified = axes[:, ~is_seen]
        #: The covariance of the parameters' estimates.
        self.uncertainty = axes[:, is_seen] / shares[is_seen] @ axes[:, is_seen].T

    def increases(self) -> dict[Grouping, Floats]:
        """What a scoring step from maximum likelihood adds to each covariance. None is lowered."""
        steps = iter(self.uncertainty @ self._score)
        increases: dict[Grouping, Floats] = {}
        for grouping in self._groupings:
            lower = grouping.triangle(np.fromiter(steps, float, len(grouping.lower[0])))
            root = _positive_root(lower + np.tril(lower, -1).T)
            increases[grouping] = root @ root.T
        return increases

    def change(self, increases: dict[Grouping, Floats]) -> Floats:
        """What those add to the coefficients' covariance."""
        entries = [
            entry for grouping, added in increases.items() for entry in added[grouping.lower]
        ]
        return np.tensordot(entries, self.derivatives, 1)

    def undetermined(self, estimate: Estimate) -> Floats:
        """The directions whose variance depends on parameters that the data do not show."""
        directions = [np.empty((len(self.covariance), 0))]
        whitened = estimate.information_root @ self.derivatives @ estimate.information_root.T
        for parameters in self._unidentified.T:
            sizes, axes = np.linalg.eigh(np.tensordot(parameters, whitened, 1))
            directions.append(estimate.covariance_root @ axes[:, np.abs(sizes) > 1e-3])
        return np.hstack(directions)


def _patterns(groupings: list[Grouping]) -> Iterator[sparse.csr_array]:
    """Each parameter's E."""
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
    """Fisher's: tr(E M F M) / 2 for each pair of patterns E and F, given M = Z'V⁻¹Z."""
    information = np.empty((len(patterns), len(patterns)))
    for k, first in enumerate(patterns):
        sandwich_product = precision @ (first @ precision)
        information[k] = [(second * sandwich_product).sum() / 2 for second in patterns]
    return information


def _positive_root(symmetric: Floats) -> Floats:
    """A square root of the nearest matrix that has no negative eigenvalue."""
    sizes, axes = np.linalg.eigh(symmetric)
    return np.asarray(axes * np.sqrt(np.maximum(sizes, 0.0)))


class _ExtraBinomial(NamedTuple):
    """A count of n trials has ``1 + (n - 1) * correlation`` times the binomial variance."""

    correlation: float
    sensitivity: Sensitivity


def _extra_binomial(fit: _Fit, trials: Trials, covariance: Floats) -> _ExtraBinomial | None:
    """From Pearson's statistic within groups, whose effects are taken as fixed for it.

    The groups' variances have already taken up what varies between groups. So only the part of each
    column that varies within them is widened. None where the effects leave no residuals, or
    those show no overdispersion.
    """
    groupings = fit.joint.groupings
    within, within_covariance = fit.linearised(
        {g: _AS_IF_FIXED * np.eye(g.width) for g in groupings}
    )
    weights = within.weights
    residuals = fit.joint.unsorted(fit.mode.first)
    row_weights = fit.joint.block.row_weights
    sizes = trials.pooled(row_weights) / trials.repeats

    variances = within.effect_variances()
    meat = np.zeros_like(covariance)
    sums = np.zeros(len(covariance))
    for rows, block in within.residual_design():
        columns = block[:, fit.kept]
        variances[rows] += np.vecdot(columns @ within_covariance, columns)
        meat += columns.T * (weights * (sizes - 1))[rows] @ columns
        sums += residuals[rows] @ columns

    # A count's successes and its failures are two rows, which share its 1 - leverage.
    spare = row_weights / sizes - weights * variances
    freedom = float(spare.sum())
    exposure = float(spare @ (sizes - 1))
    if freedom < max(0.5, 0.01 * trials.count) or exposure < 0.5:
        return None
    pearson = residuals @ (trials.pooled(residuals) / np.maximum(trials.pooled(weights), 1e-300))
    pearson -= within.explained_by_effects(residuals) + sums @ within_covariance @ sums
    ratio = float(pearson) / freedom
    if not Dispersion(ratio, max(round(freedom), 1), ratio, 1 + exposure / freedom).is_excessive:
        return None
    correlation = float(np.clip((pearson - freedom) / exposure, 0.0, 1.0))
    variance = 2 * spare @ (1 + (sizes - 1) * correlation) ** 2 / exposure**2
    sensitivity = Sensitivity((covariance @ meat @ covariance)[None], np.array([[variance]]))
    return _ExtraBinomial(correlation, sensitivity)
