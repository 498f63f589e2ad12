"""Dose-response curves: the conditional effect of a numeric column along its range.

At each point, the effect (an odds ratio, under the logit) compares that value with a reference
value, with the other columns fixed. Two Wald tests go with a curve: that it is flat, and that it
is a straight line on the scale of the linear predictor.
"""

from collections.abc import Sequence
from typing import Any, Final

import numpy as np
from scipy import linalg

from ogive._util.arrays import Floats
from ogive._util.errors import InputError, option
from ogive.inference.delta_method import linear_prediction
from ogive.inference.reported_effects import DoseResponseCurve
from ogive.methods.effects.fitted_model import FittedModel, none_if_nan
from ogive.model.terms.formula.splines import Curves
from ogive.tables.formatting import listed

_POINTS: Final = 101
#: Fewer serve where each point costs a profile of the likelihood.
_PROFILED_POINTS: Final = 25
#: The design is evaluated at this many quantiles, and as many evenly spaced points, to find the
#: coefficients that the tests are about.
_TESTED_POINTS: Final = 300
_BINS: Final = 40


def odds_curves(fit: FittedModel, column: str, values: Sequence[Any]) -> list[DoseResponseCurve]:
    """A curve for each class that has effects, from the column's 1st percentile to its 99th.

    `values` holds the reference value, or is empty for the median.
    """
    _require_single_curve(fit, column, values)
    distribution = fit.distribution_of(column)
    low, median, high = distribution.quantiles(np.array([0.01, 0.5, 0.99]))
    minimum, maximum = distribution.values[[0, -1]]
    reference = fit.value(column, values[0]) if values else float(median)
    count = _PROFILED_POINTS if fit.inference.uses_profile(_PROFILED_POINTS) else _POINTS
    points = np.linspace(low, high, count) if low < high else np.linspace(minimum, maximum, count)
    if minimum <= reference <= maximum:  # include it, since the band narrows to a point there
        points = np.union1d(points[np.abs(points - reference) > 1e-9 * np.ptp(points)], reference)
    tested = np.union1d(
        distribution.quantiles(np.linspace(0, 1, _TESTED_POINTS)),
        np.linspace(minimum, maximum, _TESTED_POINTS),
    )
    at_reference = fit.design_along(column, np.array([reference]))
    changes = fit.design_along(column, points) - at_reference
    flat, straight = _hypotheses(
        fit, fit.design_along(column, tested) - at_reference, tested - reference
    )

    curves = []
    for k, combination in fit.compared_classes().items():
        estimates = fit.linear(linear_prediction(fit.model, changes, combination), has_p=False)
        effects = np.array([estimates.estimate, estimates.low, estimates.high])
        curves.append(
            DoseResponseCurve(
                column=column,
                label=fit.class_name(k),
                reference=reference,
                at=points,
                effects=fit.scale.from_predictor(effects),
                p_overall=_p_value(fit, flat, combination),
                p_nonlinear=_p_value(fit, straight, combination),
                shares=_histogram(distribution, points[0], points[-1]),
                scale=fit.scale,
                is_date=fit.terms.number[column].is_calendar,
                is_ordered=fit.model.family.is_ordered,
            )
        )
    return curves


def _histogram(distribution: Curves, low: float, high: float) -> Floats:
    """The shares of the rows in equal bins. Each value is spread halfway to its neighbours, or
    whole numbers would make false spikes."""
    padded = np.pad(distribution.values, 1, "reflect", reflect_type="odd")
    halfway = (padded[:-1] + padded[1:]) / 2
    cumulative = np.append(0, distribution.counts.cumsum())
    edges = np.linspace(low, high, _BINS + 1)
    return np.asarray(np.diff(np.interp(edges, halfway, cumulative)) / cumulative[-1])


def _require_single_curve(fit: FittedModel, column: str, values: Sequence[Any]) -> None:
    """Raise InputError unless the column is numeric, estimable and in no interaction."""
    fit.require(column, option("curve"))
    if column in fit.terms.category:
        raise InputError(
            f"A curve needs numbers, and {column!r} has levels. Give {option('contrast', column)}."
        )
    if len(values) > 1:
        raise InputError(
            f"A curve has one reference value, as in {option('curve', f'{column}=25')}."
        )
    if column in fit.left_out:
        raise InputError(
            f"{column!r} is aliased with earlier terms, so it has no curve of its own."
        )
    if partners := fit.terms.partners(column):
        raise InputError(
            f"{column!r} interacts with {listed(partners)}, so no one curve holds for all rows. "
            f"Compare two of its values with {option('contrast')} and {option('by')}."
        )


def _hypotheses(fit: FittedModel, changes: Floats, distances: Floats) -> tuple[Floats, Floats]:
    """The hypotheses that the curve is flat, and that it is straight.

    Each is a matrix with a column for each design column, whose product with the coefficients is
    zero if it holds. The second has no rows if the column's terms cannot form a straight line, or
    can form only that.

    Parameters
    ----------
    changes
        At each point, the design row less that at the reference: (points, design columns).
    distances
        Each point less the reference value.
    """
    sizes = np.abs(changes).max(axis=0)
    involved = np.intersect1d(np.flatnonzero(sizes), fit.inference.estimate.basis.kept)
    flat = (involved[:, None] == np.arange(len(sizes))) * sizes
    scaled = changes[:, involved] / sizes[involved]
    straight_line = np.linalg.lstsq(scaled, distances)[0]
    if np.abs(scaled @ straight_line - distances).max() > 1e-8 * np.ptp(distances):
        return flat, flat[:0]
    return flat, linalg.null_space(straight_line[None]).T @ flat


def _p_value(fit: FittedModel, hypothesis: Floats, combination: Floats) -> float | None:
    """The Wald p-value of one of the `_hypotheses`, for a `combination` of linear predictors."""
    if not len(hypothesis):
        return None
    combinations = fit.combinations(linear_prediction(fit.model, hypothesis, combination).jacobian)
    values = combinations @ fit.inference.estimate.point.x
    return none_if_nan(fit.inference.joint_test(values, combinations)[1])
