"""Standardised risks: the mean probability over the rows, with one column set to a value in all."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from ogive.arrays import Floats, Ints
from ogive.effects.fitted import Fitted, measures, with_value
from ogive.effects.population import Population
from ogive.errors import InputError, option
from ogive.inference.probabilities import Change, summed_risks
from ogive.inference.units import covariance_of_means
from ogive.pipeline import Observations
from ogive.results import Contrast, Measure
from ogive.tables import Label, spell
from ogive.tables.spelling import sorted_levels

MOST_LEVELS = 200
#: By level of `by` and by pair of values: the risks at each. The second has the moments of both.
_Risks = dict[tuple[Label | None, float, float], tuple[Change, Change]]
_SCALES = special.expit, special.expit, np.asarray, np.exp, np.exp


def contrast(
    fit: Fitted, column: str, values: Sequence[Any], by: str | None
) -> tuple[list[Contrast], list[str]]:
    """A row for each pair of values, level of `by` and class; and remarks on them."""
    fit.require(column, option("contrast"))
    pairs, classes = _pairs(fit, column, values), fit.model.family.reported_classes
    settings = sorted({value for pair in pairs for value in pair})
    fit.design_at(column, np.array(settings))  # for its refusals
    groups = dict(_groups(fit.rows, by))
    risks: list[_Risks] = []
    if fit.has_risks:
        for problem, model in fit.each_table():
            population = Population.of(problem, model, "A standardised risk")
            sums = partial(_risks, population, column, pairs, by)
            risks.append(problem.source.reduce(sums, problem.source.columns))
    levels = _in_order(fit, by, {level for own in risks for level, *_ in own} or groups.keys())
    has_random_slope = any(column in t.columns() for own in fit.terms.random for t in own.terms)
    found = []
    for level in levels:
        inputs = fit.inputs.take(groups[level]) if by and level in groups else fit.inputs
        for start, end in pairs:
            marginal = _marginal(fit, column, [table.get((level, start, end)) for table in risks])
            is_uniform = not has_random_slope and fit.is_uniform(column, inputs, start, end)
            change = np.diff(fit.design_at(column, np.array([start, end]), inputs), axis=0)
            for k, own in zip(classes, marginal, strict=True):
                odds = fit.model.family.odds_of(k) if is_uniform else None
                ratio = None if odds is None else measures(fit.log_ratios(column, change, odds))[0]
                ends, within = [fit.shown(column, x) for x in (start, end)], _shown(fit, by, level)
                numbers = dict(zip(Contrast.measure_keys(fit.scale), [*own, ratio], strict=True))
                name = fit.model.class_names[k]
                found.append(
                    Contrast(column, ends[0], ends[1], within, name, scale=fit.scale, **numbers)
                )
    remarks = list(_remarks(fit, column, settings, found))
    if by is not None and (fit.rows.table.levels(by).codes < 0).any():
        remarks.append(f"Rows without a value of {by!r} were fitted, but are in no contrast.")
    return found, remarks


def _pairs(fit: Fitted, column: str, values: Sequence[Any]) -> list[tuple[float, float]]:
    example = option("contrast", f"{column}=FROM,TO")
    if values:
        pair = [fit.value(column, value) for value in values]
        if len(pair) != 2 or pair[0] == pair[1]:
            raise InputError(f"A contrast needs two different values, as in {example}.")
        return [(pair[0], pair[1])]
    if (category := fit.terms.category.get(column)) is not None:
        if len(category.levels) > MOST_LEVELS:
            raise InputError(
                f"{column!r} has over {MOST_LEVELS} levels. Name two, as in {example}."
            )
        reference = fit.reference(column)
        return [(reference, k) for k in range(len(category.levels)) if k != reference]
    own = fit.values_of(column)[0]
    if not ((own == own.min()) ^ (own == own.max())).all():
        raise InputError(
            f"{column!r} has not just two values. Name those to compare, as in {example}."
        )
    return [(float(own.min()), float(own.max()))]


def _groups(rows: Observations, by: str | None) -> Iterator[tuple[Label | None, Ints | slice]]:
    """Each level with its rows. Those with a gap are in none."""
    if by is None:
        yield None, slice(None)
        return
    cells = rows.table.levels(by)
    used = np.flatnonzero(np.bincount(cells.codes + 1)[1:])
    if not 0 < len(used) <= MOST_LEVELS:
        raise InputError(
            f"{option('by')} needs from 1 to {MOST_LEVELS} levels, and {by!r} has {len(used):,}."
        )
    for k in used:
        yield cells.labels[k], np.flatnonzero(cells.codes == k)


def _in_order(fit: Fitted, by: str | None, levels: Any) -> list[Label | None]:
    if by is None:
        return [None]
    by_name = {spell(level): level for level in levels}
    category = fit.terms.category.get(by)
    known = category.levels if category else fit.rows.table.levels(by).levels
    return [
        by_name[name]
        for name in dict.fromkeys([*known, *sorted_levels(by_name)])
        if name in by_name
    ]


def _shown(fit: Fitted, by: str | None, level: Label | None) -> str | float | None:
    is_number = type(level) in (int, float) and by not in fit.terms.category
    return level if level is None or is_number else spell(level)


def _risks(
    population: Population,
    column: str,
    pairs: list[tuple[float, float]],
    by: str | None,
    rows: Observations,
) -> _Risks:
    """The sums over one block of rows. All the pairs start at the same value."""
    model = population.model
    all_inputs = model.terms.read(rows.table)
    all_weights = population.weights(rows)
    all_units = population.units(rows)
    risks = {}
    for level, members in _groups(rows, by):
        inputs = all_inputs.take(members)
        weights = all_weights[members]
        offset = None if model.offset is None else rows.table.numbers(model.offset)[members]
        units = all_units and all_units.take(members)
        changed = partial(with_value, model.terms, inputs, column)
        before, rows_before = summed_risks(model, changed(pairs[0][0]), weights, offset)
        for start, end in pairs:
            after, rows_after = summed_risks(model, changed(end), weights, offset)
            if units is not None:
                by_class = zip(rows_before, rows_after, strict=True)
                moments = [units.moments(weights, *both) for both in by_class]
                after = after._replace(moments=np.array(moments))
            risks[level, start, end] = before, after
    return risks


def _marginal(
    fit: Fitted, column: str, tables: list[tuple[Change, Change] | None]
) -> list[list[Measure | None]]:
    """For each class, its two risks and their difference, ratio and odds ratio."""
    count = len(fit.model.family.reported_classes)
    complete = [pair for pair in tables if pair]
    if not complete or len(complete) < len(tables) or column in fit.left_out:
        return [[None] * len(_SCALES)] * count
    scaled = (_on_their_scales(*pair) for pair in complete)
    values, slopes, by_covariances, variances = map(np.array, zip(*scaled, strict=True))
    by_measure = []
    for k, back in enumerate(_SCALES):
        is_known = fit.is_estimable(slopes[:, k].mean(axis=0)) & np.isfinite(values[:, k]).all(
            axis=0
        )
        combinations = np.array([fit.combinations(np.nan_to_num(own)) for own in slopes[:, k]])
        known = np.where(is_known, values[:, k], np.nan)
        along, apart = fit.through_covariances(by_covariances[:, k].mean(axis=0))
        added = variances[:, k].mean(axis=0) + apart
        claims = fit.inference.smooth(known, combinations + along, added)
        by_measure.append(measures(claims._replace(p=claims.p + (np.nan if k < 2 else 0)), back))
    return [list(own) for own in zip(*by_measure, strict=True)]


@np.errstate(all="ignore")
def _on_their_scales(start: Change, end: Change) -> tuple[Floats, Floats, Floats, Floats]:
    """By measure and class: the values whose errors are taken as normal, their slopes by the
    coefficients and by any random effects' covariances, and their variances over the sampling
    of the rows."""
    risks = np.array([change.sums / change.weight for change in (start, end)])
    slopes = np.array([change.slopes / change.weight for change in (start, end)])

    def each_measure(plain: Floats, log: Floats, logit: Floats) -> Floats:
        return np.array([*logit, *(both[1] - both[0] for both in (plain, log, logit))])

    # Each measure's derivatives by the two risks, of shape (measures, 2, classes).
    identity = np.eye(2)[:, :, None] * np.ones_like(risks)
    gradients = each_measure(identity, identity / risks, identity / (risks * (1 - risks)))
    moments = np.broadcast_to(end.moments, (risks.shape[1], 3, 3))
    excess = np.reshape([change.excess / change.weight for change in (start, end)], (2, -1))
    covariances = covariance_of_means(moments, (risks - excess).T, end.weight)
    covariances += excess.T[:, :, None] * excess.T[:, None, :]
    by_covariances = [np.atleast_2d(c.by_covariances / c.weight) for c in (start, end)]
    return (
        each_measure(risks, np.log(risks), special.logit(risks)),
        np.einsum("mrk,rksc->mksc", gradients, slopes),
        np.einsum("mrk,rkc->mkc", gradients, by_covariances),
        np.einsum("mrk,krt,mtk->mk", gradients, covariances, gradients),
    )


def _remarks(fit: Fitted, column: str, values: list[float], found: list[Contrast]) -> Iterator[str]:
    yield from fit.extrapolation(column, values)
    if not fit.has_risks:
        is_matched = not fit.model.groups.has_absolute_risks
        sets = "Matched sets" if is_matched else "Small levels with their own intercepts"
        yield f"{sets} show no risks, so a contrast has only its conditional odds ratio."
        return
    some = f"Some contrasts of {column!r}"
    if fit.inference.withheld:
        yield f"Contrasts have no limits: {fit.inference.withheld}."
    elif any(row.risk_ratio and row.risk_ratio.low is None for row in found):
        yield f"{some} have no limits: they rest on separated rows or on one cluster."
    if any(row.risk_ratio is None for row in found):
        yield f"{some} cannot be estimated: they need an aliased term or an empty cell."
