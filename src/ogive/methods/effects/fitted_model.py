"""A fit with its rows, in which a column can be set to any value that a user names.

The population that risks and marginal effects are averaged over.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError, option
from ogive.inference.delta_method import DeltaMethod, linear_prediction
from ogive.inference.diagnostics import Extrapolation
from ogive.inference.intervals import IntervalEstimates
from ogive.inference.reported_effects import EffectScale, Measure
from ogive.inference.sampling_units import SamplingUnits
from ogive.methods.preparation.automatic_terms import level_named
from ogive.methods.preparation.observations import Observations
from ogive.methods.preparation.problem import Problem
from ogive.model.families.nominal import Nominal
from ogive.model.model import Model
from ogive.model.scenarios import Scenario, Value, synthetic_inputs
from ogive.model.terms.design import Terms
from ogive.model.terms.formula.splines import Curves
from ogive.model.terms.inputs import Inputs
from ogive.tables.formatting import listed, spell


def measures(
    inferred: IntervalEstimates, transform: Callable[[Floats], Floats]
) -> list[Measure | None]:
    """Estimates and limits after a monotone `transform`; None where there is no estimate."""
    with np.errstate(over="ignore", invalid="ignore"):
        transformed = transform(np.array([inferred.estimate, inferred.low, inferred.high]))
    table = np.column_stack([*transformed, inferred.p])
    rows = np.where(np.isnan(table), np.array(None), table).tolist()
    return [None if row[0] is None else Measure(*row) for row in rows]


def known(value: float) -> float | None:
    """None in place of NaN."""
    return None if math.isnan(value) else float(value)


@dataclass
class FittedModel(DeltaMethod):
    """An unpenalised model, with the problem that it solves."""

    problem: Problem

    @property
    def terms(self) -> Terms:
        """The model's."""
        return self.model.terms

    @property
    def scale(self) -> EffectScale:
        """That on which effects are reported."""
        return EffectScale.of(self.model.family)

    @property
    def rows(self) -> Observations:
        """Those used, or a sample of them if they were streamed."""
        return self.problem.source.rows

    @cached_property
    def scenario(self) -> Scenario:
        """Those rows as they were observed."""
        return Scenario.observed(self.model, self.rows.table)

    @property
    def inputs(self) -> Inputs:
        """The model's columns in those rows."""
        return self.scenario.inputs

    def each_table(self) -> Iterator[tuple[Problem, Model]]:
        """Each completed table with its own coefficients; without imputations, just the one."""
        estimates = self.inference.estimates()
        for problem, estimate in zip(self.problem.per_imputation(), estimates, strict=True):
            yield problem, replace(self.model, layers=[estimate.coefficients(self.terms.width)])

    def compared_classes(self) -> dict[int, Floats]:
        """Each class that has conditional effects, with the combination of the linear predictors
        that they are effects on. Of classes that share their effects, only the first."""
        family = self.model.family
        combinations = ((k, family.log_odds_contrast(k)) for k in family.reported_classes)
        compared = [(k, combination) for k, combination in combinations if combination is not None]
        return dict(compared[:1] if family.shares_slopes else compared)

    def class_name(self, label: int) -> str:
        """What a class's effects are listed under. Ordered classes share theirs."""
        return "" if self.model.family.shares_slopes else self.model.class_names[label]

    def require(self, column: str, what: str) -> None:
        """Refuse `what`, an option, if it names no column of the model."""
        if (encoder := self.terms.sparse.get(column)) is not None:
            raise InputError(
                f"{what} names {column!r}, which holds {encoder.holds} and so has no one value to "
                "compare."
            )
        if column not in (columns := self.terms.columns()):
            raise InputError(
                f"{what} names {column!r}, which the model does not have. Its columns are "
                f"{listed(columns, 12)}."
            )

    def values_of(self, column: str) -> tuple[Floats, Floats]:
        """A number's known values, and how many observations have each."""
        values, kept = self.inputs.numbers[column], ~self.inputs.missing.get(column, np.False_)
        counts = np.broadcast_to(kept, len(values)) * self.rows.counts
        return values[counts > 0], counts[counts > 0]

    def spread_of(self, column: str) -> Curves:
        """The same, to take quantiles from."""
        return Curves(repr(column), column, *self.values_of(column))

    def reference(self, column: str) -> int:
        """The code of the level that a category's own term takes for zero, or else the first."""
        category = self.terms.category[column]
        main_effects = [term for term in self.terms.terms if term.columns() == [column]]
        if not main_effects:
            return 0
        if len(main_effects) == 1 and main_effects[0].categories:
            return main_effects[0].categories[0].reference or 0
        alone = Terms([category], main_effects)
        levels = synthetic_inputs(alone, {column: np.arange(len(category.levels))})
        design = alone.linear_predictors(levels, np.eye(alone.width)[1:])
        return int(design.any(axis=1).argmin())

    def value(self, column: str, given: Any) -> float:
        """A level's code, or a number, as the user named it."""
        if (category := self.terms.category.get(column)) is not None:
            if spell(given) in category.pooled:
                raise InputError(
                    f"{given!r} is so rare in {column!r} that it was pooled with others."
                )
            return level_named(given, category.levels, "The level", column)
        return self.terms.number[column].parse(given)

    def shown(self, column: str, value: float) -> str | float:
        """The reverse: a level, a date or a number."""
        if (category := self.terms.category.get(column)) is not None:
            return category.levels[int(value)]
        return self.terms.number[column].as_written(value)

    def extrapolation(self, column: str, values: list[float]) -> list[Diagnostic]:
        """A note, if some of a number's values lie outside the data."""
        if column not in self.terms.number:
            return []
        own = self.values_of(column)[0]
        if not (outside := [value for value in values if not own.min() <= value <= own.max()]):
            return []
        value, low, high = (self.shown(column, x) for x in (outside[0], own.min(), own.max()))
        return [Extrapolation(value, low, high, columns=(column,))]

    def design_along(self, column: str, values: Floats, rows: Scenario | None = None) -> Floats:
        """`Scenario.design_along` for some of the fit's rows, by default all. It refuses a value
        at which a term is undefined."""
        design = (rows or self.scenario).design_along(column, values)
        if not (is_defined := np.isfinite(design).all(axis=1)).all():
            value = self.shown(column, values[is_defined.argmin()])
            raise InputError(f"The model's terms have no value where {column!r} is {spell(value)}.")
        return design

    def design_changes(
        self, column: str, start: Value, ends: Sequence[Value], rows: Scenario | None = None
    ) -> Floats:
        """What moving a column from `start` to each of `ends` adds to a row of the design matrix.

        The shape is (ends, design columns). A change that is not the same in all `rows` is NaN.
        """
        rows = rows or self.scenario
        changes = np.full((len(ends), self.terms.width), np.nan)
        if uniform := np.flatnonzero(rows.are_uniform(column, start, ends)).tolist():
            in_first_row = [np.ravel(value)[0] for value in (start, *(ends[k] for k in uniform))]
            design = self.design_along(column, np.array(in_first_row), rows)
            changes[uniform] = design[1:] - design[0]
        return changes

    def conditional_effects(self, column: str, changes: Floats, label: int) -> list[Measure | None]:
        """The effect of each of a column's `design_changes` on a class, such as its odds ratio."""
        combination = self.model.family.log_odds_contrast(label)
        if combination is None or column in self.left_out or np.isnan(changes).all():
            return [None] * len(changes)
        prediction = linear_prediction(self.model, changes, combination)
        return measures(self.linear(prediction), self.scale.from_predictor)


@dataclass(frozen=True)
class Population:
    """The one that the rows were drawn from, with the `model` that gives its risks.

    It holds no rows, so it can be sent to any block of them.
    """

    model: Model
    #: Under `classical`, the rows are taken as fixed, and keep any class weights.
    is_fixed: bool
    class_factors: Floats | None
    #: Whether rows of counts were sampled, and not their trials.
    samples_table_rows: bool

    @classmethod
    def of(cls, problem: Problem, model: Model, what: str) -> Self:
        """That of a fit. `what` needs it, and is refused if class weights have lost its risks."""
        source = problem.source
        if problem.request.classical:
            return cls(model, True, problem.class_factors, False)
        if problem.class_factors is not None:
            model = _without_class_weights(problem, model, what)
        has_trials = source.rows.repeats is not None
        return cls(model, False, None, has_trials and not source.is_cross_tabulation)

    def scenario(self, rows: Observations) -> Scenario:
        """Some of its rows, as they were observed."""
        return Scenario.observed(self.model, rows.table)

    def weights(self, rows: Observations) -> Floats:
        """Each row's weight in an average."""
        weights = rows.weighted(self.class_factors)
        return np.ones(len(rows)) if weights is None else weights

    def units(self, rows: Observations) -> SamplingUnits | None:
        """The units in which some rows were sampled; None if they are taken as fixed."""
        return None if self.is_fixed else rows.sampling_units(self.samples_table_rows)


def _without_class_weights(problem: Problem, model: Model, what: str) -> Model:
    """Class weights multiply a logit's odds by a constant, which its intercept gives back."""
    assert problem.class_factors is not None
    is_logit = isinstance(model.family, Nominal) and model.family.link.is_canonical
    if not (is_logit and problem.request.fit_intercept):
        raise InputError(
            f"{what} cannot go with {option('class_weight')} here: the weights distort the risks, "
            "and only the intercept of a logit of unordered classes can undo that."
        )
    coef = model.layers[0].copy()
    coef[:, 0] += model.family.null_intercepts(1 / problem.class_factors)
    return replace(model, layers=[coef])
