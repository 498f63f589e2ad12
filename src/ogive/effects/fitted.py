"""A fit whose columns can be set to any values, and claims about what that changes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ogive.arrays import Floats
from ogive.errors import InputError
from ogive.inference.claims import Claims
from ogive.inference.probabilities import ProbabilityClaims
from ogive.model import Model, made_up
from ogive.pipeline import Observations, Problem
from ogive.pipeline.decisions import level_named
from ogive.results import EffectScale, Measure
from ogive.tables import listed, spell, spell_day
from ogive.terms import Inputs, Terms
from ogive.terms.curves import Curves


def with_value(terms: Terms, inputs: Inputs, column: str, value: float | Floats) -> Inputs:
    """The rows with a number, or a level's code, in place of their own cells of a column."""
    values = np.broadcast_to(value, inputs.n_rows)
    if column in terms.category:
        return replace(inputs, codes=inputs.codes | {column: values.astype(np.int32)})
    return replace(
        inputs,
        numbers=inputs.numbers | {column: values.astype(np.float64)},
        missing=inputs.missing | {column: np.zeros(inputs.n_rows, bool)},
        written={name: cells for name, cells in inputs.written.items() if name != column},
    )


def measures(claims: Claims, back: Callable[[Floats], Floats] = np.exp) -> list[Measure | None]:
    """The claims on their own scale; None where there is no estimate."""
    with np.errstate(over="ignore"):
        table = np.column_stack(
            [*back(np.array([claims.estimate, claims.low, claims.high])), claims.p]
        )
    cells = np.where(np.isnan(table), np.array(None), table).tolist()
    return [None if row[0] is None else Measure(*row) for row in cells]


def known(value: float) -> float | None:
    """None in place of NaN."""
    return None if math.isnan(value) else float(value)


@dataclass
class Fitted(ProbabilityClaims):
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
    def inputs(self) -> Inputs:
        """The model's inputs in those rows."""
        return self.terms.read(self.rows.table)

    def each_table(self) -> Iterator[tuple[Problem, Model]]:
        """Each completed table with its own coefficients; without imputations, just the one."""
        for problem, own in zip(
            self.problem.completions(), self.inference.estimates(), strict=True
        ):
            yield problem, replace(self.model, layers=[own.coefficients(self.terms.width)])

    def compared_classes(self) -> dict[int, Floats]:
        """Each class that has odds ratios of its own, with the scores that make its log-odds."""
        family = self.model.family
        found = {k: own for k in family.reported_classes if (own := family.odds_of(k)) is not None}
        return dict([*found.items()][: 1 if family.shares_slopes else None])

    def class_name(self, label: int) -> str:
        """What a class's odds ratios are listed under. Ordered classes share theirs."""
        return "" if self.model.family.shares_slopes else self.model.class_names[label]

    def require(self, column: str, what: str) -> None:
        """Refuse `what`, an option, if it names no column of the model."""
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
        own = [term for term in self.terms.terms if term.columns() == [column]]
        alone = Terms([], [category := self.terms.category[column]], own)
        if len(own) == 1 and own[0].categories:
            return own[0].categories[0].reference or 0
        inputs = made_up(alone, {column: np.arange(len(category.levels))})
        return (
            int(alone.linear_predictors(inputs, np.eye(alone.width)[1:]).any(axis=1).argmin())
            if own
            else 0
        )

    def value(self, column: str, given: Any) -> float:
        """A level's code, or a number, as the user named it."""
        if (category := self.terms.category.get(column)) is not None:
            if spell(given) in category.pooled:
                raise InputError(
                    f"{given!r} is so rare in {column!r} that it was pooled with others."
                )
            return level_named(given, category.levels, "The level", column)
        is_date = self.terms.number[column].is_date
        try:
            day = np.datetime64(given, "s") - np.datetime64(0, "s") if is_date else None
            value = float(given if day is None else day / np.timedelta64(1, "D"))
        except (TypeError, ValueError):
            value = math.nan
        if not math.isfinite(value):
            kind = "dates, such as 2024-01-31" if is_date else "numbers"
            raise InputError(f"The values of {column!r} are {kind}, and {given!r} is not one.")
        return value

    def shown(self, column: str, value: float) -> str | float:
        """The reverse: a level, a date or a number."""
        if (category := self.terms.category.get(column)) is not None:
            return category.levels[int(value)]
        is_date = self.terms.number[column].is_date
        return spell_day(value) if is_date else float(value)

    def extrapolation(self, column: str, values: list[float]) -> list[str]:
        """A remark, if some of a number's values lie outside the data."""
        if column not in self.terms.number:
            return []
        own = self.values_of(column)[0]
        if not (outside := [value for value in values if not own.min() <= value <= own.max()]):
            return []
        shown = (self.shown(column, x) for x in (own.min(), own.max(), outside[0]))
        low, high, value = (x if isinstance(x, str) else f"{x:g}" for x in shown)
        return [f"{column!r} runs from {low} to {high}, so results at {value} are extrapolated."]

    def design_at(self, column: str, values: Floats, inputs: Inputs | None = None) -> Floats:
        """The design's first row, with each of some values in a column."""
        some = (inputs or self.inputs).take(np.zeros(len(values), np.intp))
        design = self.terms.design(with_value(self.terms, some, column, values))
        rows = design.block(np.arange(len(values)))
        if not (is_defined := np.isfinite(rows).all(axis=1)).all():
            value = self.shown(column, values[is_defined.argmin()])
            raise InputError(f"The model's terms have no value where {column!r} is {spell(value)}.")
        return rows

    def is_uniform(self, column: str, inputs: Inputs, start: Any, end: Any) -> bool:
        """Whether a change of a column changes every row's design alike."""
        terms, rng = self.terms, np.random.default_rng(0)
        for term, at in terms.placed():
            is_fixed = term.columns() == [column] and np.ndim(start) == 0
            if column in term.columns() and not is_fixed:
                lookup = terms.lookup(term, rng.uniform(1, 2, (1, at.stop - at.start)))
                sides = (with_value(terms, inputs, column, value) for value in (start, end))
                with np.errstate(invalid="ignore"):
                    before, after = (terms.contribution(term, lookup, side) for side in sides)
                    noise = 1e-8 * np.abs(after - before).max() + 1e-14 * np.abs(after).max()
                    if not np.ptp(after - before) <= noise:
                        return False
        return True

    def log_ratios(self, column: str, changes: Floats, odds: Floats, has_p: bool = True) -> Claims:
        """For rows of changes in the design, their effects on one combination of the scores."""
        slopes = odds[:, None] * changes[:, None, :]
        is_known = self.is_estimable(slopes) & (column not in self.left_out)
        values = np.where(is_known, (slopes * self.model.layers[0]).sum(axis=(1, 2)), np.nan)
        return self.inference.linear(values, self.combinations(slopes) * is_known[:, None], has_p)
