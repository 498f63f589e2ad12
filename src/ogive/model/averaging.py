"""The linear predictor of a risk that is averaged over a normal random effect.

With a linear predictor η, a variance σ² and an inverse link F, the risk is the integral of
F(η + σz) over a standard normal z. Python, SQL and ONNX all take it by the one trapezoid rule that
is defined here, so they agree to rounding. Its error is under 1e-8 up to σ = 2 with any link. For
any σ it is under 1e-4 with the logit and 1e-3 with the cloglog, and the probit has none.

With ordered classes it is each cumulative probability, F(-η), that is averaged.
"""

from collections.abc import Iterator
from functools import cache
from typing import Final, NamedTuple

import numpy as np

from ogive._util.arrays import Floats, Mask
from ogive.model.families.base import Family
from ogive.model.families.links import LOGIT, Link
from ogive.model.terms.design import Terms
from ogive.model.terms.inputs import Inputs

NODES: Final = np.linspace(-7.0, 7.0, 57)
_DENSITIES: Final = np.exp(-(NODES**2) / 2)
WEIGHTS: Final = _DENSITIES / _DENSITIES.sum()
#: The largest variance for which the nodes are close enough, under the logit.
_MOST_VARIANCE: Final = 64.0
# Outside these, a risk has too few digits to give its linear predictor.
_LEAST_RISK: Final = 1e-290
_MOST_RISK: Final = 1 - 1e-5
_BISECTIONS: Final = 56


class Scaling(NamedTuple):
    """How η and σ are scaled down together, where σ² is too large for the nodes.

    With m and v the mean and the variance of the link's latent error, the risk then depends on
    little but (η - m) / sqrt(σ² + v). So that is kept, and σ² is lowered to `most_variance`. For a
    normal error this is exact, so `most_variance` is 0 and no nodes are needed.
    """

    most_variance: float
    latent_mean: float
    latent_variance: float

    @staticmethod
    @cache
    def of(link: Link) -> "Scaling":
        """The scaling for a link. Its latent error's mean is found by numerical integration."""
        grid = np.linspace(-40.0, 40.0, 641)
        mean = round(float(np.trapezoid(grid * link.density(grid), grid)), 12)
        most_variance = _MOST_VARIANCE * (link.latent_variance / LOGIT.latent_variance)
        return Scaling(0.0 if link.is_normal else most_variance, mean, link.latent_variance)

    def apply(self, predictors: Floats, variances: Floats) -> tuple[Floats, Floats, Floats]:
        """The scaled η and σ, and the factor by which η - m was multiplied."""
        capped = np.minimum(variances, self.most_variance)
        factors = np.sqrt((capped + self.latent_variance) / (variances + self.latent_variance))
        scaled = self.latent_mean + (predictors - self.latent_mean) * factors
        return scaled, np.sqrt(capped), factors


def effect_variances(terms: Terms, inputs: Inputs) -> Floats:
    """What each grouping's unknown effects add to each row's variance, of shape (groupings, rows).

    A grouping is one random term. A row made up for a curve names no group, and so is in a new one.
    """
    variances = np.zeros((len(terms.random), inputs.n_rows))
    for k, (grouping, varying) in enumerate(terms.varying):
        if grouping.covariance_root or grouping.group_roots:
            columns = varying.linear_predictors(inputs, np.eye(varying.width)[grouping.first :])
            roots = grouping.roots[inputs.codes.get(grouping.label, -1)]
            with np.errstate(invalid="ignore", over="ignore"):
                variances[k] = ((columns[:, :, None] * roots).sum(axis=1) ** 2).sum(axis=1)
    return variances


def link_sign(family: Family) -> float:
    """The s for which F(sη) is a probability: the event's, or that of the classes up to one."""
    return -1.0 if family.is_ordered else 1.0


def averaged_over_effects(
    terms: Terms, inputs: Inputs, predictors: Floats, family: Family
) -> Floats:
    """The link of each row's risk, averaged over its unknown random effects.

    `predictors`, of shape (rows, K), must include any offset. Without random effects they are
    returned as they are.
    """
    if not terms.random:
        return predictors
    variances = effect_variances(terms, inputs).sum(axis=0)
    return averaged_columns(predictors, variances, family)


def averaged_columns(predictors: Floats, variances: Floats, family: Family) -> Floats:
    """A family's averaged linear predictors, of shape (rows, K), given each row's σ²."""
    sign = link_sign(family)
    columns = [averaged_predictors(sign * eta, variances, family.link) for eta in predictors.T]
    return sign * np.column_stack(columns)


def _nodes_and_weights() -> Iterator[tuple[float, float]]:
    return zip(NODES.tolist(), WEIGHTS.tolist(), strict=True)


def averaged_predictors(predictors: Floats, variances: Floats, link: Link) -> Floats:
    """The link of each averaged risk, for vectors of η and σ². Where σ² is 0, it is η to the bit.

    It stays finite however near the risk is to 0 or 1.
    """
    averaged = predictors.copy()
    rows = np.flatnonzero(variances > 0)
    if not len(rows):
        return averaged
    scaling = Scaling.of(link)
    with np.errstate(all="ignore"):
        centres, deviations, _ = scaling.apply(predictors[rows], variances[rows])
        averaged[rows] = _by_nodes(centres, deviations, link) if scaling.most_variance else centres
    return averaged


def _by_nodes(centres: Floats, deviations: Floats, link: Link) -> Floats:
    """The link of the trapezoid rule's risk, for vectors of the scaled η and σ."""
    risks = np.zeros(len(centres))
    for node, weight in _nodes_and_weights():  # node by node, so that equal rows get equal bits
        risks += weight * link.cdf(centres + deviations * node)
    predictors = link.quantile(risks)
    is_far = (risks < _LEAST_RISK) | (risks > _MOST_RISK)
    if is_far.any():
        is_high = risks[is_far] > 0.5
        predictors[is_far] = _in_tail(centres[is_far], deviations[is_far], is_high, link)
    return predictors


def _in_tail(centres: Floats, deviations: Floats, is_high: Mask, link: Link) -> Floats:
    """The link of an averaged risk that is very near 0, or near 1 where `is_high`.

    The rarer outcome's risk is averaged on the log scale, and η is then found by bisection between
    the outermost nodes.
    """

    def log_rarer(predictors: Floats) -> Floats:
        return np.where(is_high, link.log_survival(predictors), link.log_cdf(predictors))

    target = np.full(len(centres), -np.inf)
    for node, weight in _nodes_and_weights():
        target = np.logaddexp(target, np.log(weight) + log_rarer(centres + deviations * node))
    predictors = centres.copy()
    step = deviations * NODES[-1]
    for _ in range(_BISECTIONS):
        step = step / 2
        predictors += np.where((log_rarer(predictors) > target) == is_high, step, -step)
    return predictors


def averaged_risk_derivatives(
    predictors: Floats, variances: Floats, link: Link
) -> tuple[Floats, Floats]:
    """The averaged risk's derivatives by η, and by σ²."""
    centres, deviations, factors = Scaling.of(link).apply(predictors, variances)
    deviations = np.maximum(deviations, 1e-4)  # the derivative by σ is divided by σ
    by_predictor = np.zeros_like(predictors)
    by_deviation = np.zeros_like(predictors)
    for node, weight in _nodes_and_weights():
        with np.errstate(over="ignore"):
            density = weight * link.density(centres + deviations * node)
        by_predictor += density
        by_deviation += density * node
    return factors * by_predictor, factors**2 * by_deviation / (2 * deviations)
