"""Rows as they would be if some of their columns were changed, and what a model predicts for them.

Every effect of a column is a comparison of such scenarios: a marginal effect, a contrast of
standardised risks, an odds ratio, and a curve in the report. All terms are rebuilt from the changed
values, so splines and interactions need no code of their own. The package `inference` adds the
Jacobians from which standard errors follow.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ogive._util.arrays import Array, Floats, Ints, Mask
from ogive.model.averaging import averaged_over_effects
from ogive.model.model import Model
from ogive.model.terms.design import Terms
from ogive.model.terms.factors import MissingIndicator
from ogive.model.terms.inputs import Inputs
from ogive.tables.table import Table

#: A number or a level's code: one for all rows, or one for each row.
Value = float | Array


def with_values(terms: Terms, inputs: Inputs, values: Mapping[str, Value]) -> Inputs:
    """The same rows with new `values` in some columns, also in the cells that were missing."""
    numbers = dict(inputs.numbers)
    missing = dict(inputs.missing)
    codes = dict(inputs.codes)
    for column, value in values.items():
        cells = np.broadcast_to(value, inputs.n_rows)
        if column in terms.category:
            codes[column] = cells.astype(np.int32)
        else:
            numbers[column] = cells.astype(np.float64)
            missing[column] = np.isnan(numbers[column])  # for is.na()
    written = {column: cells for column, cells in inputs.written.items() if column not in values}
    return replace(inputs, numbers=numbers, missing=missing, codes=codes, written=written)


def synthetic_inputs(terms: Terms, values: Mapping[str, Value]) -> Inputs:
    """Synthetic rows that have just these `values`, and no known group. Scalars make one row."""
    (n_rows,) = np.broadcast_shapes((1,), *map(np.shape, values.values()))
    return with_values(terms, Inputs(n_rows), values)


@dataclass(frozen=True, eq=False)
class Scenario:
    """Some rows, real or synthetic, as a `model` reads them. A change gives a new scenario.

    Attributes
    ----------
    inputs
        The model's columns in those rows. Columns that a change leaves alone are never copied.
    offset
        What is added to each row's linear predictors, of shape (rows,); or None.

    Examples
    --------
    The risk if every pupil had studied for 5 hours:

    >>> import ogive
    >>> pupils = {"hours": [1, 2, 3, 4, 5, 6], "passed": [0, 0, 1, 0, 1, 1]}
    >>> model = ogive.fit("passed", pupils).model
    >>> scenario = Scenario.observed(model, model.table(pupils)).setting({"hours": 5})
    >>> print(scenario.probabilities()[:, 1].mean().round(3))
    0.861
    """

    model: Model
    inputs: Inputs
    offset: Floats | None = None

    @classmethod
    def observed(cls, model: Model, table: Table, inputs: Inputs | None = None) -> Self:
        """A table's rows as they are. `inputs` saves reading the table twice."""
        return cls(model, inputs or model.terms.read(table), model.offsets(table))

    @classmethod
    def grid(cls, model: Model, values: Mapping[str, Value], offset: float = 0.0) -> Self:
        """Synthetic rows with these `values` and one `offset`, each from a new group."""
        inputs = synthetic_inputs(model.terms, values)
        return cls(model, inputs, np.full(inputs.n_rows, offset))

    @property
    def n_rows(self) -> int:
        """How many rows there are."""
        return self.inputs.n_rows

    def take(self, rows: Ints | slice) -> Self:
        """Some of the rows."""
        offset = None if self.offset is None else self.offset[rows]
        return replace(self, inputs=self.inputs.take(rows), offset=offset)

    def setting(self, values: Mapping[str, Value]) -> Self:
        """The rows with new `values` in some columns, also in the cells that were missing."""
        return replace(self, inputs=with_values(self.model.terms, self.inputs, values))

    def setting_missing(self, indicator: MissingIndicator) -> Self:
        """The rows with a missing value, or the special code, that an `indicator` marks."""
        inputs = self.inputs.take(slice(None))
        cell = indicator.special[0] if indicator.special else np.nan
        encoder = self.model.terms.number[indicator.column]
        encoder.store(inputs, indicator.column, np.full(self.n_rows, cell))
        return replace(self, inputs=inputs)

    def nudging(self, column: str, values: Floats) -> Self:
        """The rows with a column moved slightly, to `values`, for a numerical derivative.

        Step functions, such as the bands of `cut`, still read the old values, so no row jumps.
        """
        numbers = self.inputs.numbers | {column: values}
        return replace(self, inputs=replace(self.inputs, numbers=numbers, anchor=self.inputs))

    def in_new_groups(self) -> Self:
        """The rows as if none of their groups' random effects were known."""
        labels = {grouping.label for grouping in self.model.terms.random}
        codes = {name: codes for name, codes in self.inputs.codes.items() if name not in labels}
        return replace(self, inputs=replace(self.inputs, codes=codes))

    def conditional_predictors(self) -> Floats:
        """Xβ with the offset and the known groups' effects: (rows, linear predictors)."""
        predictors = self.model.terms.linear_predictors(self.inputs, self.model.layers[0])
        return predictors if self.offset is None else predictors + self.offset[:, None]

    def linear_predictors(self) -> Floats:
        """η after averaging the risk over unknown random effects, as `predict` does."""
        return averaged_over_effects(
            self.model.terms, self.inputs, self.conditional_predictors(), self.model.family
        )

    def probabilities(self) -> Floats:
        """Each class's probability, of shape (rows, classes); NaN where a term is undefined."""
        predictors = self.linear_predictors()
        is_defined = np.isfinite(predictors).all(axis=1, keepdims=True)
        outputs = self.model.apply_later_layers(np.where(is_defined, predictors, 0.0))
        return np.where(is_defined, self.model.probabilities(outputs), np.nan)

    def design_along(self, column: str, values: Floats) -> Floats:
        """The first row's design as a column takes each of `values`: (values, design columns).

        That is the Jacobian of the row's linear predictor by the coefficients.
        """
        copies = self.take(np.zeros(len(values), np.intp)).setting({column: values})
        return self.model.terms.design(copies.inputs).block(np.arange(len(values)))

    def are_uniform(self, column: str, start: Value, ends: Sequence[Value]) -> Mask:
        """For each of `ends`, whether moving a column there from `start` changes all rows alike.

        Only if every row of the design changes by the same vector does one odds ratio (or another
        link's measure of effect) hold for all rows.
        """
        terms = self.model.terms
        generator = np.random.default_rng(0)
        is_uniform = np.ones(len(ends), bool)
        for term, coef_slice in terms.placed():
            columns = term.columns()
            if column not in columns or (columns == [column] and np.ndim(start) == 0):
                continue
            # Random coefficients let one number for each row stand for all of the term's columns.
            lookup = terms.lookup(
                term, generator.uniform(1, 2, (1, coef_slice.stop - coef_slice.start))
            )
            with np.errstate(invalid="ignore"):
                before = terms.contribution(term, lookup, self.setting({column: start}).inputs)
                for k in np.flatnonzero(is_uniform).tolist():
                    after = terms.contribution(term, lookup, self.setting({column: ends[k]}).inputs)
                    change = after - before
                    rounding = 1e-8 * np.abs(change).max() + 1e-14 * np.abs(after).max()
                    is_uniform[k] = np.ptp(change) <= rounding
        return is_uniform
