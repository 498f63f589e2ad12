"""The odds ratio along a numeric column, with the tests of any effect and of curvature."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from ogive.arrays import Floats
from ogive.effects.fitted import Fitted, known
from ogive.errors import InputError, option
from ogive.results import OddsCurve
from ogive.tables import listed

_POINTS, _PROFILED_POINTS, _BINS = 101, 25, 40


def odds_curves(fit: Fitted, column: str, values: Sequence[Any]) -> list[OddsCurve]:
    """One for each class that has odds ratios, from the 1st percentile to the 99th."""
    _require_alone(fit, column, values)
    spread = fit.spread_of(column)
    low, median, high = spread.quantiles(np.array([0.01, 0.5, 0.99]))
    reference = fit.value(column, values[0]) if values else float(median)
    count = _PROFILED_POINTS if fit.inference.profiles(_PROFILED_POINTS) else _POINTS
    least, most = spread.values[[0, -1]]
    at = np.linspace(low, high, count) if low < high else np.linspace(least, most, count)
    if least <= reference <= most:  # where the band closes
        at = np.union1d(at[np.abs(at - reference) > 1e-9 * np.ptp(at)], reference)
    # Each value is spread halfway to its neighbours, or whole numbers would make false spikes.
    halfway = np.convolve(np.pad(spread.values, 1, "reflect", reflect_type="odd"), [0.5, 0.5])[1:-1]
    edges = np.linspace(at[0], at[-1], _BINS + 1)
    shares = np.diff(np.interp(edges, halfway, np.append(0, spread.counts.cumsum())))
    every = np.union1d(spread.quantiles(np.linspace(0, 1, 300)), np.linspace(least, most, 300))
    base = fit.design_at(column, np.array([reference]))
    changes, tests = (
        fit.design_at(column, at) - base,
        _tests(fit, fit.design_at(column, every) - base, every - reference),
    )
    curves = []
    for k, odds in fit.compared_classes().items():
        claims = fit.log_ratios(column, changes, odds, has_p=False)
        with np.errstate(over="ignore"):
            ratios = np.exp([claims.estimate, claims.low, claims.high])
        overall, bent = (_p_value(fit, odds[:, None] * own[:, None, :]) for own in tests)
        is_date = fit.terms.number[column].is_date
        rest = (
            overall,
            bent,
            shares / spread.counts.sum(),
            fit.scale,
            is_date,
            fit.model.family.is_ordered,
        )
        curves.append(OddsCurve(column, fit.class_name(k), reference, at, ratios, *rest))
    return curves


def _require_alone(fit: Fitted, column: str, values: Sequence[Any]) -> None:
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


def _tests(fit: Fitted, changes: Floats, distances: Floats) -> tuple[Floats, Floats]:
    """Rows over the design's columns that are all zero if the curve is flat, and if it is straight.

    There are none of the second if the terms can make no line, or nothing else.
    """
    sizes = np.abs(changes).max(axis=0)
    own = np.intersect1d(np.flatnonzero(sizes), fit.inference.estimate.basis.kept)
    flat, scaled = (own[:, None] == np.arange(len(sizes))) * sizes, changes[:, own] / sizes[own]
    line = np.linalg.lstsq(scaled, distances)[0]
    if np.abs(scaled @ line - distances).max() > 1e-8 * np.ptp(distances):
        return flat, flat[:0]
    return flat, linalg.null_space(line[None]).T @ flat


def _p_value(fit: Fitted, slopes: Floats) -> float | None:
    if not len(slopes):
        return None
    combinations = fit.combinations(slopes)
    return known(
        fit.inference.joint_test(combinations @ fit.inference.estimate.point.x, combinations)[1]
    )
