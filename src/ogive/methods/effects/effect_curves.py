"""The conditional effect along a numeric column, with the tests of any effect and of curvature."""

from collections.abc import Sequence
from typing import Any, Final

import numpy as np
from scipy import linalg

from ogive._util.arrays import Floats
from ogive._util.errors import InputError, option
from ogive.inference.delta_method import linear_prediction
from ogive.inference.reported_effects import DoseResponseCurve
from ogive.methods.effects.fitted_model import FittedModel, known
from ogive.model.terms.formula.splines import Curves
from ogive.tables.formatting import listed

_POINTS: Final = 101
#: Fewer serve where each point costs a profile of the likelihood.
_PROFILED_POINTS: Final = 25
#: Where the curve is looked at, to find the coefficients that its tests are about.
_TESTED_POINTS: Final = 300
_BINS: Final = 40


def odds_curves(fit: FittedModel, column: str, values: Sequence[Any]) -> list[DoseResponseCurve]:
    """A curve for each class that has effects, from the column's 1st percentile to its 99th.

    `values` holds the reference value, or is empty for the median.
    """
    _require_alone(fit, column, values)
    distribution = fit.spread_of(column)
    low, median, high = distribution.quantiles(np.array([0.01, 0.5, 0.99]))
    least, most = distribution.values[[0, -1]]
    reference = fit.value(column, values[0]) if values else float(median)
    count = _PROFILED_POINTS if fit.inference.uses_profile(_PROFILED_POINTS) else _POINTS
    points = np.linspace(low, high, count) if low < high else np.linspace(least, most, count)
    if least <= reference <= most:  # where the band closes
        points = np.union1d(points[np.abs(points - reference) > 1e-9 * np.ptp(points)], reference)
    tested = np.union1d(
        distribution.quantiles(np.linspace(0, 1, _TESTED_POINTS)),
        np.linspace(least, most, _TESTED_POINTS),
    )
    at_reference = fit.design_along(column, np.array([reference]))
    changes = fit.design_along(column, points) - at_reference
    flat, straight = _hypotheses(
        fit, fit.design_along(column, tested) - at_reference, tested - reference
    )

    curves = []
    for k, combination in fit.compared_classes().items():
        inferred = fit.linear(linear_prediction(fit.model, changes, combination), has_p=False)
        effects = np.array([inferred.estimate, inferred.low, inferred.high])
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


def _require_alone(fit: FittedModel, column: str, values: Sequence[Any]) -> None:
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
    """Rows over the design's columns that are all zero if the curve is flat, and if it is straight.

    There are none of the second if the terms can make no line, or nothing else.
    """
    sizes = np.abs(changes).max(axis=0)
    moving = np.intersect1d(np.flatnonzero(sizes), fit.inference.estimate.basis.kept)
    flat = (moving[:, None] == np.arange(len(sizes))) * sizes
    scaled = changes[:, moving] / sizes[moving]
    line = np.linalg.lstsq(scaled, distances)[0]
    if np.abs(scaled @ line - distances).max() > 1e-8 * np.ptp(distances):
        return flat, flat[:0]
    return flat, linalg.null_space(line[None]).T @ flat


def _p_value(fit: FittedModel, hypothesis: Floats, combination: Floats) -> float | None:
    """That of the test that some rows over the design's columns all have a zero effect."""
    if not len(hypothesis):
        return None
    combinations = fit.combinations(linear_prediction(fit.model, hypothesis, combination).jacobian)
    values = combinations @ fit.inference.estimate.point.x
    return known(fit.inference.joint_test(values, combinations)[1])
