"""The table of a paper: each column's counts, and its odds ratios alone and in the model."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ogive import progress
from ogive.arrays import Floats
from ogive.checks import require_number
from ogive.effects.fitted import Fitted, measures
from ogive.effects.paragraph import how_estimated, rows_used
from ogive.errors import FitError, InputError, option
from ogive.pipeline import Observations
from ogive.pipeline.likelihood import inference_of
from ogive.pipeline.spec import MaximumLikelihood
from ogive.results import Measure, OddsTable, Results, TableRow
from ogive.tables import spell
from ogive.terms import Category, Number, Term, Terms
from ogive.terms.formula import name_of
from ogive.terms.target import Target


def odds_table(fit: Fitted, results: Results, per: Mapping[str, Any]) -> OddsTable:
    """For each class that has odds ratios, a row for each number and for each level."""
    for column, step in per.items():
        fit.require(column, option("per"))
        if column in fit.terms.category:
            raise InputError(f"{option('per')} needs numbers, and {column!r} has levels.")
        require_number(f"The step of {column!r}", step, 0, np.finfo(float).max, above=True)
    each = [
        own.source.reduce(partial(_counts, fit.terms), own.source.columns)
        for own in fit.problem.completions()
    ]
    by_class: dict[int, list[TableRow]] = {k: [] for k in fit.compared_classes()}
    crude = {}
    for column in fit.terms.columns():
        progress.report("crude odds ratios of %s", column)
        counts, crude[column] = np.mean([own[column] for own in each], axis=0), _crude(fit, column)
        for k, rows in by_class.items():
            rows += _rows(fit, crude[column], column, float(per.get(column, 1)), k, counts)
    rows = [row for own in by_class.values() for row in own]
    labels = results.labels
    names = {column: labels.get(column, column) for column in crude}
    steps = {row.column: _step(fit, row.column, row.per) for row in rows if row.per is not None}
    first = fit.model.class_names[0]
    comparisons = (
        {row.label: f"{row.label} against {first}" for row in rows} if len(by_class) > 1 else {}
    )
    title = f"Crude and adjusted odds ratios for {outcome_of(fit, labels)}"
    return OddsTable(
        rows, title, names, steps, comparisons, list(_notes(fit, results, rows, crude, names))
    )


def outcome_of(fit: Fitted, labels: Mapping[str, str]) -> str:
    """What the odds are the odds of."""
    model, target = fit.model, Target.among(str(fit.model.target), fit.rows.table.names)
    name = name_of(target.counts[0]) if target.counts else target.name
    name = labels.get(name, name)
    if model.family.shares_slopes:
        return f"a higher class of {name}"
    if model.positive_name is None or model.positive_name.lower() in ("1", "true", "yes"):
        return name
    other = model.class_names[1 - model.family.reported_classes[0]]
    return f"{name} ({model.positive_name} against {other})"


def _counts(terms: Terms, rows: Observations) -> dict[str, Floats]:
    """For each column, the observations by level and class. A number has one level."""
    inputs, classes, found = terms.read(rows.table), len(rows.outcome.levels), {}
    for name in terms.columns():
        size = len(terms.category[name].levels) if name in terms.category else 1
        cells = inputs.codes.get(name, 0) * classes + rows.labels
        found[name] = np.bincount(cells, rows.counts, size * classes).reshape(size, classes) * 1.0
    return found


def _crude(fit: Fitted, column: str) -> Fitted | None:
    """The column alone and as it is, on the same rows, with the same kind of errors."""
    terms, problem, method = fit.terms, fit.problem, fit.problem.spec.method
    assert isinstance(method, MaximumLikelihood)
    factor = Category(column, column, 0) if column in terms.category else Number(column, column)
    own = [Term([factor]), *(Term([gap]) for gap in terms.gaps_of(column))]
    used = {column, *(name for grouping in terms.random for name in grouping.columns())}
    numbers = [number for number in terms.numbers if number.column in used]
    alone = Terms(numbers, [c for c in terms.categories if c.column in used], own, terms.random)
    problem = replace(
        problem,
        outline=replace(problem.outline, features=alone),
        spec=replace(problem.spec, fit_intercept=problem.outline.matched is None),
    )
    try:
        found = inference_of(
            problem, replace(method, firth=fit.inference.estimate.is_firth or None)
        )
    except (InputError, FitError):  # as for a column that is constant within every matched set
        return None
    return Fitted(*found, problem)


def _rows(
    fit: Fitted, crude: Fitted | None, column: str, step: float, label: int, counts: Floats
) -> list[TableRow]:
    odds, is_ordered = fit.compared_classes()[label], fit.model.family.shares_slopes

    def row(code: int, level: str | None, ratios: Any, is_reference: bool = False) -> TableRow:
        n, events = counts[code].sum().item(), None if is_ordered else counts[code, label].item()
        per = step if level is None else None
        name, (alone, adjusted) = fit.class_name(label), ratios
        return TableRow(column, level, per, name, n, events, alone, adjusted, is_reference)

    if column not in fit.terms.category:
        return [row(0, None, [_of_step(own, column, step, odds) for own in (crude, fit)])]
    levels, reference = fit.terms.category[column].levels, fit.reference(column)
    codes = [code for code in range(len(levels)) if code != reference]
    ratios = zip(
        *(_of_levels(own, column, reference, codes, odds) for own in (crude, fit)), strict=True
    )
    others = [row(code, levels[code], own) for code, own in zip(codes, ratios, strict=True)]
    return [row(reference, levels[reference], [None, None], is_reference=True), *others]


def _of_step(fit: Fitted | None, column: str, step: float, odds: Floats) -> Measure | None:
    if fit is None or not fit.is_uniform(
        column, fit.inputs, x := fit.inputs.numbers[column], x + step
    ):
        return None
    change = np.diff(fit.design_at(column, x[0] + np.array([0, step])), axis=0)
    # Bands may be so wide that no row's step leaves its own.
    return measures(fit.log_ratios(column, change, odds))[0] if change.any() else None


def _of_levels(
    fit: Fitted | None, column: str, reference: int, codes: list[int], odds: Floats
) -> list[Measure | None]:
    if fit is None or not codes:
        return [None] * len(codes)
    rows = fit.design_at(column, np.array([reference, *codes], np.float64))
    is_uniform = np.array([fit.is_uniform(column, fit.inputs, reference, code) for code in codes])
    found = measures(fit.log_ratios(column, (rows[1:] - rows[0]) * is_uniform[:, None], odds))
    return [ratio if holds else None for ratio, holds in zip(found, is_uniform, strict=True)]


def _step(fit: Fitted, column: str, per: float) -> str:
    if fit.terms.number[column].is_date:
        return "per day" if per == 1 else f"per {spell(per)} days"
    if per == 1 and np.isin(fit.values_of(column)[0], (0, 1)).all():
        return "1 against 0"
    return "per unit" if per == 1 else f"per {spell(per)} units"


def _notes(
    fit: Fitted,
    results: Results,
    rows: list[TableRow],
    crude: Mapping[str, Fitted | None],
    names: Mapping[str, str],
) -> Iterator[str]:
    yield "OR, odds ratio; CI, confidence interval."
    yield "Crude ORs are from a model of each variable alone; adjusted ORs, of all together."
    yield from how_estimated(fit.problem, results)
    yield rows_used(fit.problem, results)
    if not fit.rows.are_counts:
        yield "Counts are of the sample, and are not weighted."
    if fit.problem.imputations:
        yield "Counts are means over the imputations."

    def joined(columns: Any) -> str:
        return ", ".join(names[column] for column in dict.fromkeys(columns))

    if finite := joined(
        c
        for c, own in crude.items()
        if own and own.inference.estimate.separation and not results.separated
    ):
        yield f"Alone, {finite} separated the outcomes, so a weak penalty keeps its OR finite."
    compared = [row for row in rows if not row.is_reference]
    if varying := joined(row.column for row in compared if row.adjusted is None):
        yield (
            f"No single adjusted OR holds for {varying}, whose effect is curved, depends on "
            "another variable or cannot be estimated."
        )
    if lacking := joined(row.column for row in compared if row.crude is None):
        yield f"No crude OR can be estimated for {lacking}."
    if any(own and own.low is None for row in rows for own in (row.crude, row.adjusted)):
        yield "An OR without a CI rests on separated outcomes or on a single cluster."
