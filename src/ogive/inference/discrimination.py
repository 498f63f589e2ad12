"""Confidence limits for the area under the ROC curve (AUC)."""

import math

import numpy as np
from scipy import special

from ogive._util.arrays import Floats, Mask
from ogive._util.confidence import DEFAULT_CONFIDENCE, critical_value
from ogive.inference.leverage import MANY_UNITS
from ogive.inference.sampling_units import SamplingUnits

Limits = tuple[float, float]

# A symmetric interval serves while its half-width is under this share of the way to 0 or 1.
_MOST_SYMMETRIC = 0.2
#: In standard errors. A bias this large costs a 95% interval under a point of coverage.
HARMLESS_BIAS = 0.25


def auc_error(
    scores: Floats, events: Mask, weights: Floats, are_counts: bool, units: SamplingUnits
) -> tuple[float, float]:
    """The AUC's standard error over some sampling units, and its degrees of freedom.

    A row's placement is the share of the other class that it is rightly ranked against. The AUC is
    the mean placement in either class, so its error follows from the units' totals of both classes'
    deviations (Obuchowski, 1997). Each total is enlarged as leaving the unit out would.
    """
    places = np.unique(scores, return_inverse=True)[1]
    totals = np.zeros(len(units))
    variances = np.zeros(len(units))  # but for a constant, were the observations independent
    sides = [np.bincount(places, weights * (events == side)) for side in (True, False)]
    below = [(side.cumsum() - side / 2) / side.sum() for side in sides]
    for is_event, placements in ((True, below[1]), (False, 1 - below[0])):
        class_total = weights[events == is_event].sum()
        row_shares = weights * (events == is_event) / class_total
        deviations = placements[places] - row_shares @ placements[places]
        unit_shares = units.totals(row_shares)
        if unit_shares.max() > 1 - 1e-9:  # one unit has the whole class
            return math.nan, math.nan
        totals += units.totals(row_shares * deviations) / (1 - unit_shares)
        variances += units.totals(row_shares / class_total if are_counts else row_shares**2)
    count = units.copies[units.occupied].sum()
    variance = units.covariance(totals[:, None]).item() * (1 - 1 / count)
    effective = (variances @ units.copies) ** 2 / (variances**2 @ units.copies)
    return math.sqrt(variance), max(min(float(effective) - 1, units.df), 1.0)


def auc_limits(auc: float, error: float, freedom: float, confidence: float) -> Limits | None:
    """The confidence limits. Near 0 or 1 the AUC is skewed, so they are symmetric in its logit."""
    if not (error > 0 and 0 < auc < 1):
        return None
    freedom = freedom if freedom < MANY_UNITS else math.inf
    half_width = error * critical_value(confidence, freedom)
    if error * critical_value(DEFAULT_CONFIDENCE, freedom) <= _MOST_SYMMETRIC * min(auc, 1 - auc):
        return max(float(auc - half_width), 0.0), min(float(auc + half_width), 1.0)
    half_width /= auc * (1 - auc)
    low, high = special.expit(special.logit(auc) + np.array([-half_width, half_width]))
    return float(low), float(high)


def optimism(auc: float, error: float, n_slopes: int, n_observations: float) -> float:
    """How far fitting some slopes lifts the training rows' AUC over new rows', as a normal deviate.

    With normal scores an AUC is Φ(z). If z has the variance v, each slope after the first adds
    (v + z² / 2n) / z to it on n rows, as to a discriminant's Mahalanobis distance.
    """
    if auc <= 0.5 or n_slopes <= 1:
        return 0.0
    z = special.ndtri(auc)
    variance = 2 * math.pi * math.exp(z**2) * error**2
    return float((n_slopes - 1) * (variance + z**2 / (2 * n_observations)) / z)


def lowered(auc: float, deviate: float) -> float:
    """An AUC less some normal deviate, though not past a guess's."""
    return max(float(special.ndtr(special.ndtri(auc) - deviate)), min(auc, 0.5))
