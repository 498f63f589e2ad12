"""The table of a paper: each column's counts, and its effects alone and in the model."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats, Ints
from ogive._util.checks import require_number
from ogive._util.errors import FitError, InputError, option
from ogive.inference.reported_effects import EffectTable, Measure, TableRow
from ogive.inference.results import Results
from ogive.methods.effects.fitted_model import FittedModel
from ogive.methods.maximum_likelihood import model_and_inference
from ogive.methods.preparation.observations import Observations
from ogive.methods.preparation.request import MaximumLikelihood
from ogive.model.terms.design import Terms
from ogive.model.terms.factors import Category, Coded, Number, Term, codes_of
from ogive.model.terms.formula.algebra import name_of
from ogive.model.terms.formula.target import Target
from ogive.model.terms.inputs import Inputs
from ogive.tables.formatting import spell


def odds_table(fit: FittedModel, results: Results, per: Mapping[str, Any]) -> EffectTable:
    """For each class that has effects, a row for each number and for each level."""
    for column, step in per.items():
        fit.require(column, option("per"))
        if column in fit.terms.category:
            raise InputError(f"{option('per')} needs numbers, and {column!r} has levels.")
        require_number(f"The step of {column!r}", step, 0, np.finfo(float).max, above=True)
    each = [
        own.source.reduce(partial(_counts, fit.terms), own.source.columns)
        for own in fit.problem.per_imputation()
    ]
    variables = [
        _Variable(fit, name, float(per.get(name, 1)), np.mean([own[name] for own in each], axis=0))
        for name in fit.terms.columns()
    ]
    classes = fit.compared_classes()
    rows = [row for k in classes for own in variables for row in own.rows(k)]
    shown = [row for k in classes for own in variables for row in own.shown(k)]
    names = {own.column: own.heading(results) for own in variables}
    first = fit.model.class_names[0]
    comparisons = {row.label: f"{row.label} against {first}" for row in rows if len(classes) > 1}
    separating = [v.column for v in variables if v.crude and v.crude.inference.estimate.separation]
    return EffectTable(
        rows,
        shown,
        _target_name(fit, results.labels),
        names,
        {own.column: own.step_name for own in variables},
        comparisons,
        separating,
        frozenset(fit.left_out),
        fit.scale,
    )


def _target_name(fit: FittedModel, labels: Mapping[str, str]) -> str:
    """The label or name of the target; for counts, that of the successes."""
    target = Target.among(str(fit.model.target), fit.rows.table.names)
    name = name_of(target.counts[0]) if target.counts else target.name
    return labels.get(name, name)


def _bands(terms: Terms, column: str) -> Coded | None:
    """The bands, or the comparison, that are a number's only term."""
    own = terms.terms_of(column)
    factor = own[0].factors[0] if len(own) == 1 and len(own[0].factors) == 1 else None
    is_own = isinstance(factor, Coded) and factor.columns() == [column]
    return factor if isinstance(factor, Coded) and is_own and factor.levels() else None


def _groups(terms: Terms, column: str, inputs: Inputs) -> tuple[Ints, int]:
    """Each row's level or band, or else whether it is 1; and how many such groups there are."""
    if column in terms.category:
        return inputs.codes[column], len(terms.category[column].levels)
    if (bands := _bands(terms, column)) is not None:
        return codes_of(bands.expression, inputs, len(bands.values)), len(bands.values) + 1
    return 1 * (inputs.numbers[column] == 1), 2


def _counts(terms: Terms, rows: Observations) -> dict[str, Floats]:
    """For each column, the observations by group and class."""
    inputs, classes, found = terms.read(rows.table), len(rows.outcome.levels), {}
    for name in terms.columns():
        codes, size = _groups(terms, name, inputs)
        cells = codes * classes + rows.labels
        found[name] = np.bincount(cells, rows.counts, size * classes).reshape(size, classes) * 1.0
    return found


@dataclass
class _Variable:
    """One column's part of the table."""

    fit: FittedModel
    column: str
    step: float
    counts: Floats

    @cached_property
    def crude(self) -> FittedModel | None:
        """The fit of the column alone, as it is."""
        name = self.column
        factor = Category(name, name, 0) if name in self.fit.terms.category else Number(name, name)
        return _alone(self.fit, name, [Term([factor])])

    @cached_property
    def _crude_as_modelled(self) -> FittedModel | None:
        own = self.fit.terms.terms_of(self.column)
        return _alone(self.fit, self.column, own) if self._bands or self._doubles else self.crude

    @cached_property
    def _bands(self) -> Coded | None:
        return (
            None if self.column in self.fit.terms.category else _bands(self.fit.terms, self.column)
        )

    @cached_property
    def _doubles(self) -> bool:
        """Whether one effect holds for each doubling, as under a logarithm."""
        fit, x = self.fit, self.fit.inputs.numbers.get(self.column)
        if x is None or self._bands or x.min() <= 0 or fit.terms.partners(self.column):
            return False
        return bool(fit.scenario.are_uniform(self.column, x, [2 * x])[0])

    def heading(self, results: Results) -> str:
        """A comparison's levels are True and False, which mean nothing without it."""
        if self._bands and self._bands.reference in ("True", "False"):
            return re.sub(r"^I\((.*)\)$", r"\1", self._bands.name)
        return results.label_of(self.column)

    @property
    def step_name(self) -> str:
        """What a number's effect is for."""
        number = self.fit.terms.number.get(self.column)
        unit = "unit" if number is None else number.unit
        plain = f"per {unit}" if self.step == 1 else f"per {spell(self.step)} {unit}s"
        return "per doubling" if self._doubles else plain

    def rows(self, label: int) -> list[TableRow]:
        """A row for each level, or one for a number's step."""
        if (category := self.fit.terms.category.get(self.column)) is not None:
            levels = {k: (name, 1.0 * k) for k, name in enumerate(category.levels)}
            return self._of_levels(label, levels, self.fit.reference(self.column), self.crude)
        return [self._of_step(label, self.fit.inputs.numbers[self.column] + self.step, self.crude)]

    def shown(self, label: int) -> list[TableRow]:
        """The same, but for a flag, bands or a logarithm."""
        fit, x = self.fit, self.fit.inputs.numbers.get(self.column)
        if x is not None and self._bands is not None:
            codes, firsts = np.unique(_groups(fit.terms, self.column, fit.inputs)[0], True)
            names = self._bands.levels()
            levels = {k: (names[k], x[at]) for k, at in zip(codes.tolist(), firsts, strict=True)}
            base = next((k for k in levels if names[k] == self._bands.reference), min(levels))
            return self._of_levels(label, levels, base, self._crude_as_modelled)
        if x is not None and self.step == 1 and np.isin(x, (0, 1)).all():
            return self._of_levels(label, {0: ("0", 0.0), 1: ("1", 1.0)}, 0, self.crude)
        if x is not None and self._doubles:
            return [self._of_step(label, 2 * x, self._crude_as_modelled)]
        return self.rows(label)

    def _row(self, label: int, counts: Floats, level: str | None, ratios: Any) -> TableRow:
        events = None if self.fit.model.family.shares_slopes else counts[label].item()
        name, per = self.fit.class_name(label), self.step if level is None else None
        alone, adjusted = ratios or (None, None)
        n = counts.sum().item()
        return TableRow(self.column, level, per, name, n, events, alone, adjusted, not ratios)

    def _of_step(self, label: int, ends: Floats, crude: FittedModel | None) -> TableRow:
        """The row for a move of each row's number to its entry in `ends`."""
        starts = self.fit.inputs.numbers[self.column]

        def effect(fit: FittedModel | None) -> Measure | None:
            if fit is None:
                return None
            change = fit.design_changes(self.column, starts, [ends])
            # Bands may be so wide that no row's step leaves its own.
            return fit.conditional_effects(self.column, change, label)[0] if change.any() else None

        return self._row(label, self.counts.sum(axis=0), None, [effect(crude), effect(self.fit)])

    def _of_levels(
        self, label: int, levels: dict[int, tuple[str, float]], base: int, crude: FittedModel | None
    ) -> list[TableRow]:
        """`levels` has each group's name, and a value of the column that lies in it."""
        others = [code for code in levels if code != base]
        ends = [levels[code][1] for code in others]

        def effects(fit: FittedModel | None) -> list[Measure | None]:
            if fit is None:
                return [None] * len(others)
            changes = fit.design_changes(self.column, levels[base][1], ends)
            return fit.conditional_effects(self.column, changes, label)

        rows = [self._row(label, self.counts[base], levels[base][0], None)]
        for code, *both in zip(others, effects(crude), effects(self.fit), strict=True):
            rows.append(self._row(label, self.counts[code], levels[code][0], both))
        return rows


def _alone(fit: FittedModel, column: str, own: list[Term]) -> FittedModel | None:
    """A fit of one column's terms, on the same rows and with the same kind of errors."""
    progress.report("crude %ss of %s", fit.scale.name, column)
    terms, problem, method = fit.terms, fit.problem, fit.problem.request.method
    assert isinstance(method, MaximumLikelihood)
    own = [*own, *(Term([gap]) for gap in terms.indicators_of(column))]
    alone = terms.with_terms(own, terms.random)
    problem = replace(
        problem,
        model_spec=replace(problem.model_spec, features=alone),
        request=replace(problem.request, fit_intercept=problem.model_spec.groups.has_intercept),
    )
    try:
        found = model_and_inference(
            problem, replace(method, firth=fit.inference.estimate.is_firth or None)
        )
    except (InputError, FitError):  # as for a column that is constant within every matched set
        return None
    return FittedModel(*found, problem)
