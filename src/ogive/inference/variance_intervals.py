"""Confidence limits for the standard deviations and correlations of a mixed model's effects.

They are profile-likelihood limits: the least and the greatest value that a quantity takes where the
likelihood is within a *cutoff* of its maximum (Neale and Miller, 1997). So they can reach a
standard deviation of 0 or a correlation of ±1. A cutoff is on the scale of the likelihood ratio's
root, and is a normal quantile if the groups are many.

With few groups such limits cover too seldom, since maximum likelihood underestimates variances. So
the cutoffs are those that are exact for G equal groups of a normal outcome, of which the
coefficients leave ν degrees of freedom. There an estimated variance over the true one is χ²(ν) / G.

A *grouping* is one random term, and x is the vector of the `MarginalLikelihood`.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from typing import Final, NamedTuple

import numpy as np
from scipy import linalg, special

from ogive._util import progress
from ogive._util.arrays import Floats, Ints
from ogive._util.lazy import scipy
from ogive.inference.estimate import Estimate
from ogive.inference.intervals import Inference
from ogive.inference.mixed_covariance import EffectiveGroups, effective_groups
from ogive.model.families.mixed.glmm import MarginalLikelihood
from ogive.model.families.variance_components import VarianceComponent
from ogive.numerics.kernels.threads import threads
from ogive.numerics.optimize.cholesky import Cholesky

# If the logarithm of a standard deviation, or Fisher's z of a correlation, has a smaller standard
# error than this, its profile is as good as quadratic. Wald's limits on that scale need no search.
_PRECISE: Final = 0.06
_TOLERANCE: Final = 1e-4  # of a search, in log-likelihood and in about a standard error
_NEAR_THE_EDGE: Final = 2e-3  # in the same units, a limit that counts as the end of the range
_MOST_STEPS: Final = 50
# A wild step can spoil a search's estimate of the curvature. It then starts again from the furthest
# point that was within the cutoff, or within so much log-likelihood of it.
_ATTEMPTS: Final = 4
_NEARLY_INSIDE: Final = 0.5
_LEAST_CURVATURE: Final = 0.2  # that scales a search, as a share of the approximate Hessian's
_LEAST_DF: Final = 0.5  # with fewer degrees of freedom, the groups say nothing of a variance
_UNBOUNDED_SD: Final = 100.0  # a whitened effect's standard deviation that counts as infinite
_OUT_OF_REACH: Final = 1e6  # stands for the infinite loss of crossed thresholds in a search

#: A function of x, which returns its value and its gradient.
_Quantity = Callable[[Floats], tuple[float, Floats]]


class Limits(NamedTuple):
    """One random term's lower and upper limits, along the first axis.

    A limit that the data do not set, or that is not found, is the end of the range, even infinity.
    """

    #: Of shape (2, effects).
    standard_deviations: Floats
    #: Of shape (2, pairs of effects), in the order of `itertools.combinations`.
    correlations: Floats

    @classmethod
    def withheld(cls, width: int) -> "Limits":
        """NaN throughout, for a term with `width` effects."""
        return cls(np.full((2, width), np.nan), np.full((2, math.comb(width, 2)), np.nan))


@threads()
def variance_limits(inference: Inference, components: list[VarianceComponent]) -> list[Limits]:
    """The limits for each of a mixed model's variance `components`."""
    estimate = inference.estimate
    region = _Region(estimate)
    joint = region.joint
    counts = {} if joint.is_classical else effective_groups(estimate)
    tail = (1 - inference.confidence) / 2
    # Coefficients so many as to need a correction inflate the variances too. So the allowance for
    # variances that are too small must not raise the lower limit.
    least_below = -special.ndtri(tail) if inference.bias else 0.0
    limits = []
    first = 0
    for grouping, component in zip(joint.given_order(joint.groupings), components, strict=True):
        progress.report("intervals for %s", grouping.label)
        width = grouping.width
        entries = first + np.arange(width**2).reshape(width, width)
        first += width**2
        groups = counts.get(grouping, [None] * width)
        profile = _TermProfile(region, entries, np.linalg.norm(grouping.whitening, axis=1))
        sds = []
        for k in range(width):
            below, above = _sd_cutoffs(groups[k], tail)
            sds.append(profile.sd_limits(k, max(below, least_below), above))
        pairs = combinations(range(width) if grouping.is_correlated else (), 2)
        correlations = [
            profile.correlation_limits(j, k, _correlation_cutoff(groups[j], groups[k], tail))
            for j, k in pairs
        ]
        found = Limits(np.transpose(sds), np.reshape(correlations, (-1, 2)).T)
        limits.append(_around(component, found, region.covariances(region.maximum)[entries], tail))
    return limits


def _sd_cutoffs(groups: EffectiveGroups | None, tail: float) -> tuple[float, float]:
    """The cutoffs below and above a standard deviation, each for a `tail` probability."""
    if groups is None:
        return (-special.ndtri(tail),) * 2
    if groups.df < _LEAST_DF:
        return math.inf, math.inf
    ratios = special.chdtri(groups.df, [tail, 1 - tail]) / groups.number
    ratios = np.array([max(ratios[0], 1), min(ratios[1], 1)])  # the estimate stays inside
    below, above = np.sqrt(groups.number * (ratios - 1 - np.log(ratios)))
    return below, above


def _correlation_cutoff(
    first: EffectiveGroups | None, second: EffectiveGroups | None, tail: float
) -> float:
    """The cutoff at which the likelihood ratio is the t test of a correlation."""
    if first is None or second is None:
        return float(-special.ndtri(tail))
    count, df = min(first, second, key=lambda groups: groups.df)
    if df - 1 < _LEAST_DF:
        return math.inf
    return math.sqrt(count * math.log1p(special.stdtrit(df - 1, tail) ** 2 / (df - 1)))


class _Region:
    """The points x at which the likelihood, with any prior, is within a cutoff of its `maximum`."""

    def __init__(self, estimate: Estimate) -> None:
        likelihood = estimate.likelihood
        self.joint: MarginalLikelihood = likelihood.data.subsample.prepared
        x = self.joint.profiled(likelihood.coefficients(estimate.point.x)).x
        self._n_entries = len(self.joint.variance_parameters)
        of_coefficients = np.zeros((likelihood.size,) * 2) + likelihood.precision
        self._precision = np.pad(of_coefficients, (0, self._n_entries))
        upper = Cholesky(self.joint.approximate_hessian(x) + self._precision).upper
        axes = linalg.solve_triangular(upper, np.eye(len(upper)))

        def whitened_loss(z: Floats) -> tuple[float, Floats]:
            value, gradient = self._loss(x + axes @ z)
            return value, gradient @ axes

        # An estimate that was corrected for bias, or pooled, is not at the maximum.
        self.maximum = (
            x + axes @ scipy.optimize.minimize(whitened_loss, 0 * x, jac=True, tol=1e-2).x
        )
        # At a boundary the Hessian can be singular, so the approximate one gives it a floor.
        hessian = self.joint.hessian(self.maximum) + self._precision
        curvatures, rotation = np.linalg.eigh(axes.T @ hessian @ axes)
        #: Its columns are uncorrelated steps from the maximum, of about one standard error.
        self.steps = axes @ rotation / np.sqrt(np.maximum(curvatures, _LEAST_CURVATURE))
        self.is_regular = bool(curvatures.min() > _LEAST_CURVATURE)
        self._least_loss = self._loss(self.maximum)[0]

    def _loss(self, x: Floats) -> tuple[float, Floats]:
        point = self.joint.evaluate(x)
        of_prior = self._precision @ x
        return point.value + float(x @ of_prior) / 2, point.gradient + of_prior

    def covariances(self, x: Floats) -> Floats:
        """The groupings' covariances, flattened. They are quadratic in the variance parameters."""
        return self.joint.covariance_derivatives(x) @ x[-self._n_entries :] / 2

    def jacobian(self, x: Floats) -> Floats:
        """The derivatives of the `covariances` by x."""
        return np.pad(self.joint.covariance_derivatives(x), ((0, 0), (len(x) - self._n_entries, 0)))

    def standard_error(self, quantity: _Quantity) -> float:
        """A quantity's standard error, by the delta method."""
        return float(np.linalg.norm(quantity(self.maximum)[1] @ self.steps))

    def furthest(self, quantity: _Quantity, sign: int, cutoff: float) -> tuple[float, float]:
        """A quantity's greatest value within a cutoff, or its least for a `sign` of -1.

        Also returns the quantity's change over one standard error. The value is infinite if the
        search runs off or fails.
        """
        # Every gradient vanishes at a variance of zero, so the search starts a little way off.
        nudge = np.zeros(len(self.maximum))
        entries = self.maximum[-self._n_entries :]
        errors = np.linalg.norm(self.steps[-self._n_entries :], axis=1)
        nudge[-self._n_entries :] = np.where(np.abs(entries) < errors / 4, errors / 4, 0.0)
        nudge[-self._n_entries :] *= np.where(entries < 0, -1, 1)
        direction = sign * quantity(self.maximum + nudge)[1] @ self.steps
        unit = max(float(np.linalg.norm(direction)), 1e-300)
        start = np.linalg.solve(self.steps, nudge) + min(cutoff, 1.0) / 4 * direction / unit

        def objective(z: Floats) -> tuple[float, Floats]:
            value, gradient = quantity(self.maximum + self.steps @ z)
            scale = -sign * cutoff / unit  # so that the Lagrangian's Hessian is about the identity
            return scale * value, scale * gradient @ self.steps

        inside = [start]

        def room(z: Floats) -> float:
            rise = self._loss(self.maximum + self.steps @ z)[0] - self._least_loss
            if rise < cutoff**2 / 2 + _NEARLY_INSIDE:
                inside.append(z.copy())
            return cutoff**2 / 2 - min(rise, _OUT_OF_REACH)

        def room_gradient(z: Floats) -> Floats:
            return np.asarray(-self._loss(self.maximum + self.steps @ z)[1] @ self.steps)

        for _ in range(_ATTEMPTS):
            search = scipy.optimize.minimize(
                objective,
                min(inside, key=lambda z: objective(z)[0]),
                jac=True,
                method="SLSQP",
                constraints={"type": "ineq", "fun": room, "jac": room_gradient},
                options={"ftol": _TOLERANCE, "maxiter": _MOST_STEPS},
            )
            if search.success:
                break
        x = self.maximum + self.steps @ search.x
        is_found = search.success and np.abs(x[-self._n_entries :]).max() < _UNBOUNDED_SD
        return quantity(x)[0] if is_found else sign * math.inf, unit


class _TermProfile:
    """The limits of one grouping, whose covariance has the `entries` among the region's.

    `scales` are its effects' standard deviations where those of the whitened effects are 1.
    """

    def __init__(self, region: _Region, entries: Ints, scales: Floats) -> None:
        self._region = region
        self._entries = entries
        self._scales = scales

    def _sd(self, k: int, x: Floats) -> tuple[float, Floats]:
        variance, gradient = self._variance(k, x)
        sd = math.sqrt(variance)
        return sd, gradient / (2 * sd) if sd else gradient

    def _variance(self, k: int, x: Floats) -> tuple[float, Floats]:
        entry = self._entries[k, k]
        return max(self._region.covariances(x)[entry], 0.0), self._region.jacobian(x)[entry]

    def _correlation(self, j: int, k: int, x: Floats) -> tuple[float, Floats]:
        entries = self._entries[[j, k, j], [j, k, k]]
        first, second, between = self._region.covariances(x)[entries]
        scale = math.sqrt(first * second)
        value = between / scale
        by_entries = np.array([-value / first / 2, -value / second / 2, 1 / scale])
        return value, by_entries @ self._region.jacobian(x)[entries]

    def _log_sd_error(self, k: int) -> float:
        """The standard error of the logarithm of a standard deviation."""
        sd, _ = self._sd(k, self._region.maximum)
        if not (sd and self._region.is_regular):
            return math.inf
        return self._region.standard_error(partial(self._sd, k)) / sd

    def _least_sd(self, k: int, cutoff: float) -> float:
        """The least standard deviation of effect k within a cutoff."""
        sd, _ = self._sd(k, self._region.maximum)
        if not cutoff:
            return sd
        if (error := self._log_sd_error(k)) < _PRECISE:
            return sd * math.exp(-cutoff * error)
        if math.isinf(cutoff) or sd < _NEAR_THE_EDGE * self._scales[k]:
            return 0.0
        # The variance, unlike its root, is smooth at zero.
        variance, unit = self._region.furthest(partial(self._variance, k), -1, cutoff)
        return 0.0 if variance < _NEAR_THE_EDGE * min(unit, sd**2) else math.sqrt(variance)

    def sd_limits(self, k: int, below: float, above: float) -> tuple[float, float]:
        """The limits of effect k's standard deviation, given the cutoffs below and above it."""
        if math.isinf(above):
            high = math.inf
        elif (error := self._log_sd_error(k)) < _PRECISE:
            high = self._sd(k, self._region.maximum)[0] * math.exp(above * error)
        else:
            high, _ = self._region.furthest(partial(self._sd, k), 1, above)
        return self._least_sd(k, below), high

    def correlation_limits(self, j: int, k: int, cutoff: float) -> tuple[float, ...]:
        """The limits of two effects' correlation. If either may not vary, it can be anything."""
        if not (self._least_sd(j, cutoff) and self._least_sd(k, cutoff)):
            return -1.0, 1.0
        quantity = partial(self._correlation, j, k)
        value, _ = quantity(self._region.maximum)
        error = self._region.standard_error(quantity) / max(1 - value**2, 1e-300)
        if (
            max(error, self._log_sd_error(j), self._log_sd_error(k)) < _PRECISE
            and abs(value) < 0.99
        ):
            return tuple(np.tanh(math.atanh(value) + cutoff * error * np.array([-1, 1])))
        return tuple(self._correlation_limit(quantity, sign, cutoff) for sign in (-1, 1))

    def _correlation_limit(self, quantity: _Quantity, sign: int, cutoff: float) -> float:
        limit = quantity(self._region.maximum)[0]
        if sign * limit < 1 - _NEAR_THE_EDGE:
            limit, _ = self._region.furthest(quantity, sign, cutoff)
        return float(sign) if sign * limit > 1 - _NEAR_THE_EDGE else limit


def _around(component: VarianceComponent, found: Limits, covariance: Floats, tail: float) -> Limits:
    """Move the limits that were `found` about a `covariance` to a component's own estimates.

    They differ if the fit was corrected for bias, or pooled over imputations. Each distance to a
    limit takes in the variance between those, by Rubin's rules.
    """
    covariances = component.by_imputation or (component.covariance,)
    count = len(covariances)
    factor = special.stdtrit(count - 1, tail) ** 2 * (count + 1) / (count - 1) if count > 1 else 0
    parts = zip(
        found,
        _summaries(covariance),
        _summaries(component.covariance),
        zip(*map(_summaries, covariances), strict=True),
        [(0, np.inf), (-1, 1)],
        strict=True,
    )
    moved = []
    for limits, own, pooled, by_imputation, ends in parts:
        if limits.size:
            distances = np.sqrt((limits - own) ** 2 + factor * np.var(by_imputation, axis=0))
            widened = np.clip(pooled + distances * [[-1], [1]], *ends)
            limits = np.where(limits == np.array(ends)[:, None], limits, widened)
        moved.append(limits)
    return Limits(*moved)


def _summaries(covariance: Floats) -> Iterator[Floats]:
    """The standard deviations; and then the correlations, which are 0 where one does not vary."""
    sds = np.sqrt(covariance.diagonal())
    yield sds
    yield (covariance / np.maximum(np.outer(sds, sds), 1e-300))[np.triu_indices(len(sds), 1)]
