"""A model's linear predictors in SQL, from a table's raw columns.

Each term arrives as a `Summand`: a table of polynomials, in which a row's levels and spline
segments pick the entry. It becomes a CASE over those codes, and a linear predictor is the sum of
the intercept and all the summands. A row that cannot be predicted gets NULL.

In a mixed model, a *grouping* is one random-effects term. The unknown part of its effects is a
linear function of standard normal variables, and a row's *loading* is its coefficient on one of
those (see `summands.loadings`).

Some databases fail the whole query on an overflow or underflow. For those, each variable is first
bounded to a range within which no product with a coefficient can cause one.
"""

import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest
from typing import Final, NamedTuple

import numpy as np
from sqlglot import exp

from ogive._util.arrays import Floats
from ogive._util.errors import InputError
from ogive.export.sql.arithmetic import BOUNDED, averaged_column, operation
from ogive.export.sql.builder import (
    Node,
    StepChain,
    case,
    literal,
    lookup,
    product,
    stepwise,
    total,
)
from ogive.export.sql.inputs import SqlExporter, level_code
from ogive.export.summands import Offset, Selector, Summand, Variable, loadings, memoised, summands
from ogive.model.model import Model
from ogive.model.terms.factors import (
    LEVEL,
    MISSING,
    Apply,
    Bins,
    Category,
    Coded,
    Curve,
    Expression,
    MissingIndicator,
    columns_of,
    evaluate,
    is_constant,
)
from ogive.model.terms.inputs import Inputs
from ogive.model.terms.random_effects import RandomEffects

#: The most coefficients that a query may hold.
MOST_NUMBERS: Final = 1_000_000
#: Where overflow is an error, every variable must be free to range from 1e-15 to 1e15.
_LEAST_POWERS_OF_TEN: Final = 15
#: Smaller coefficients are written as 0, since their products could underflow.
_NEGLIGIBLE: Final = 1e-200


def coefficient(value: float) -> Node:
    """A coefficient as a SQL constant, which is 0 if the coefficient is negligible."""
    return literal(0.0 if abs(value) < _NEGLIGIBLE else float(value))


class _Averaging(NamedTuple):
    """The columns that average the linear predictors over the random effects that are not known."""

    #: The linear predictors, before and after averaging.
    predictors: list[Node]
    averaged: list[Node]
    #: The variance of those effects, in all and by the name of each grouping.
    variance: Node
    variances: dict[str, Node]

    def shifts(self, steps: StepChain) -> Iterator[tuple[str, Node]]:
        """What averaging adds to the first, divided among the groupings by their variances."""
        shift = "CASE WHEN whole > 0 THEN part / whole * (y - x) ELSE 0 END"
        holes = {"x": self.predictors[0], "y": self.averaged[0], "whole": self.variance}
        for name, variance in self.variances.items():
            yield name, steps.fill(shift, part=variance, **holes)


class SqlLinearPredictors:
    """Writes a model's terms into a query. What several terms share is computed once.

    For a network, the linear predictors are those of its first layer.
    """

    def __init__(self, steps: StepChain, model: Model) -> None:
        self._steps = steps
        self._exporter = SqlExporter(steps)
        self._terms = model.terms
        self._family = model.family
        self._intercepts = model.layers[0][:, 0]
        self._summands = list(summands(model, "SQL", MOST_NUMBERS))
        self._loadings = list(loadings(model.terms))
        of_loadings = [summand for _, parts in self._loadings for summand in parts]
        self._least_exponent, self._most_exponent = _safe_exponents(self._summands + of_loadings)
        #: The results of the `memoised` methods.
        self.memo: dict[str, Node] = {}

    def expressions(self) -> list[Node]:
        """An expression for each linear predictor, averaged over any unknown random effects."""
        return self._averaging.averaged if self._loadings else self._sums()

    def contributions(self, coef: Floats, means: Floats) -> dict[str, Node]:
        """What each column adds to the first linear predictor, less its training average.

        A term of several columns is shared equally among them. `coef` has shape (linear
        predictors, design columns), and `means` holds the design columns' training means.
        """
        shares: dict[str, list[Node]] = {}
        averages = (float(coef[0, at] @ means[at]) for at in self._terms.slices)
        # Random effects and the offset come after the terms, and are not centred.
        for summand, average in zip_longest(self._summands, averages, fillvalue=0.0):
            assert isinstance(summand, Summand)
            centred = total([self._evaluated(summand)[0], coefficient(-average)])
            for name in summand.columns:
                share = product([exp.Paren(this=centred.copy()), literal(1 / len(summand.columns))])
                shares.setdefault(name, []).append(share)
        if self._loadings:
            for name, shift in self._averaging.shifts(self._steps):
                shares[name].append(shift)
        return {name: total(parts) for name, parts in shares.items()}

    def _sums(self) -> list[Node]:
        """For each linear predictor, its intercept plus all the summands."""
        by_summand = [self._evaluated(summand) for summand in self._summands]
        return [
            total([coefficient(intercept), *(values[k] for values in by_summand)])
            for k, intercept in enumerate(self._intercepts)
        ]

    @cached_property
    def _averaging(self) -> _Averaging:
        """A row's variance is the sum of its squared loadings on standard normal effects."""
        steps = self._steps
        squares: dict[str, list[Node]] = {}
        for grouping, parts in self._loadings:
            loading = total([self._loading(summand) for summand in parts])
            loading = steps.name(loading, f"{grouping.name} loading")
            if steps.dialect.raises_on_overflow:
                loading = steps.define("loading", BOUNDED, x=loading, least=1e-100, most=1e100)
            squares.setdefault(grouping.name, []).append(product([loading, loading.copy()]))
        variances = {name: steps.name(total(parts), "variance") for name, parts in squares.items()}
        variance = steps.name(total([part.copy() for part in variances.values()]), "variance")
        predictors = [steps.name(eta, "linear predictor") for eta in self._sums()]
        averaged = [averaged_column(steps, self._family, eta, variance) for eta in predictors]
        return _Averaging(predictors, averaged, variance, variances)

    def _loading(self, summand: Summand) -> Node:
        """One summand of a loading, whose first selector is the group.

        If the known groups' effects are taken as certain, their loadings are 0, and only a new
        group's entries are written.
        """
        grouping, *other_selectors = summand.selectors
        assert isinstance(grouping, RandomEffects)
        if grouping.group_roots:
            return self._evaluated(summand)[0]
        other_sizes = summand.sizes[1:]
        table = summand.table[-math.prod(other_sizes) :]
        of_new_group = replace(summand, selectors=other_selectors, sizes=other_sizes, table=table)
        is_new = exp.EQ(this=self._code(grouping), expression=literal(len(grouping.cells)))
        return case([(is_new, self._evaluated(of_new_group)[0])], literal(0.0))

    def _evaluated(self, summand: Summand) -> list[Node]:
        """What a summand adds to each linear predictor."""
        highest_powers = summand.monomials[-1]
        degree = sum(highest_powers)
        self._require_room(summand.name, degree)
        variables = [
            self._variable(variable, degree) if power else exp.Null()
            for variable, power in zip(summand.variables, highest_powers, strict=True)
        ]

        def polynomial(coefficients: Floats) -> Node:
            monomials = [
                product([coefficient(value), *_powers(variables, powers)])
                for value, powers in zip(coefficients.tolist(), summand.monomials, strict=True)
            ]
            return total(monomials)

        if not summand.selectors:
            return [polynomial(coefficients) for coefficients in summand.table[0].T]
        strided_codes = []
        for k, selector in enumerate(summand.selectors):
            code = self._code(selector)
            stride = math.prod(summand.sizes[k + 1 :])
            strided_codes.append(product([code, literal(stride)]) if stride > 1 else code)
        cell = total(strided_codes)
        # The other cells are left out of the lookup, which then gives NULL.
        predictable = np.flatnonzero(np.isfinite(summand.table).all(axis=(1, 2))).tolist()
        tables = summand.table.transpose(2, 0, 1)
        return [lookup(cell, {k: polynomial(table[k]) for k in predictable}) for table in tables]

    def _require_room(self, term: str, degree: int) -> None:
        """Refuse a term whose variables would need too narrow bounds to keep it from overflow."""
        dialect = self._steps.dialect
        powers_of_ten = max(0.0, min(-self._least_exponent, self._most_exponent))
        if dialect.raises_on_overflow and degree and powers_of_ten < _LEAST_POWERS_OF_TEN * degree:
            most_degree = int(powers_of_ten / _LEAST_POWERS_OF_TEN)
            raise InputError(
                f"The term {term!r} cannot be kept from overflowing in {dialect.title}: it has "
                f"degree {degree}, and the sizes of the model's coefficients leave room for "
                f"degree {most_degree}."
            )

    @memoised
    def _code(self, selector: Selector) -> Node:
        """The row's level, group, range of a cut number, bin or spline segment, numbered from 0."""
        if isinstance(selector, Category):
            return self._level_code(selector.column)
        if isinstance(selector, RandomEffects):
            return self._group(selector)
        if isinstance(selector, Coded):
            return self._value(selector.expression)
        if isinstance(selector, Bins):
            return self._steps.name(self._bin(selector), f"{selector.name} bin")
        codes = [literal(code) for code in range(len(selector.origins))]
        segment = stepwise(self._value(selector.expression), selector.breaks, codes)
        return self._steps.name(segment, f"{selector.name} segment")

    def _bin(self, bins: Bins) -> Node:
        """The index of the row's bin in a scorecard, in the order that `Bins` describes."""
        indices = [literal(index) for index in range(len(bins.points))]
        if bins.groups:
            by_level = {code: literal(index) for code, index in enumerate(bins.groups)}
            of_known_level = lookup(self._level_code(bins.column), by_level)
            return exp.Coalesce(this=of_known_level, expressions=[indices[-1]])
        value = self._raw(bins.column)
        n_ranges = len(bins.cuts) + 1
        tests = [_among(value.copy(), [code]) for code in bins.codes]
        tests.append(value.is_(exp.Null()))
        by_range = stepwise(value, bins.cuts, indices[:n_ranges])
        return case(list(zip(tests, indices[n_ranges:], strict=True)), by_range)

    def _group(self, grouping: RandomEffects) -> Node:
        """The index of the row's group. A new group comes after all the known ones."""
        steps = self._steps
        strided_codes = []
        for k, encoder in enumerate(grouping.keys):
            # In doubles, since a product of integers could overflow.
            stride = float(math.prod(grouping.sizes[k + 1 :]))
            strided_codes.append(product([level_code(steps, encoder), literal(stride)]))
        cell = steps.name(total(strided_codes), f"{grouping.name} cell")
        indices = {float(number): literal(k) for k, number in enumerate(grouping.cells)}
        group = exp.Coalesce(this=lookup(cell, indices), expressions=[literal(len(grouping.cells))])
        return steps.name(group, f"{grouping.name} group")

    @memoised
    def _level_code(self, column: str) -> Node:
        return self._terms.category[column].export(column, self._exporter)

    @memoised
    def _variable(self, variable: Variable, degree: int) -> Node:
        """A polynomial's variable, bounded if need be so that a product of `degree` is safe."""
        if isinstance(variable, MissingIndicator):
            raw = self._raw(variable.column)
            is_marked = _among(raw, variable.special) if variable.special else raw.is_(exp.Null())
            return case([(is_marked, literal(1.0))], literal(0.0))
        if isinstance(variable, Offset):
            value = variable.read_by(self)._value(variable.expression)
        elif isinstance(variable, Curve):
            value = self._distance_from_origin(variable)
        else:
            value = self._value(variable.expression)
        if not self._steps.dialect.raises_on_overflow:
            return value
        least = 10.0 ** int(self._least_exponent / degree)
        most = 10.0 ** int(self._most_exponent / degree)
        return self._steps.define(variable.name, BOUNDED, x=value, least=least, most=most)

    @memoised
    def _distance_from_origin(self, curve: Curve) -> Node:
        """x less the origin of its segment; but 0 where the curve is flat, however far x lies."""
        x = self._value(curve.expression)
        is_sloped = np.abs(curve.pieces)[:, :, 1:].max(axis=(0, 2)) > 0
        distances = [
            self._steps.fill("x - y" if sloped else "0 * x", x=x, y=origin)
            for origin, sloped in zip(curve.origins, is_sloped, strict=True)
        ]
        return self._steps.name(stepwise(x, curve.breaks, distances), f"{curve.name} local")

    @memoised
    def _value(self, expression: Expression) -> Node:
        """The value of a formula's expression: a variable, an operation or a constant."""
        if isinstance(expression, str):
            return self._filled(expression)
        if isinstance(expression, Apply) and expression.operation == LEVEL:
            column = str(expression.arguments[0])
            code = self._level_code(column)
            no_level = self._terms.category[column].unscorable
            return self._steps.define(f"{column} level", "NULLIF(x, y)", x=code, y=no_level)
        if isinstance(expression, Apply) and expression.operation == MISSING:
            (tested,) = expression.arguments
            cell = self._raw(tested) if isinstance(tested, str) else self._value(tested)
            return case([(cell.is_(exp.Null()), literal(1.0))], literal(0.0))
        if isinstance(expression, Apply) and not is_constant(expression):
            arguments = [self._value(argument) for argument in expression.arguments]
            label = " ".join([expression.operation, *columns_of(expression)])
            return self._steps.name(operation(self._steps, expression.operation, arguments), label)
        constant = float(evaluate(expression, Inputs(n_rows=1))[0])
        if math.isfinite(constant):
            return literal(constant)
        return self._steps.fill("CAST(NULL AS DOUBLE)")

    def _filled(self, variable: str) -> Node:
        """A numeric variable, with stand-ins for missing values and special codes such as -9."""
        encoder = self._terms.number[variable]
        value = self._raw(variable)
        if encoder.special:
            if_special = _among(value.copy(), encoder.special), literal(float(encoder.stand_in))
            value = self._steps.name(case([if_special], value), variable)
        if encoder.fill is not None:
            value = self._steps.fill("COALESCE(x, y)", x=value, y=float(encoder.fill))
        return value

    @memoised
    def _raw(self, variable: str) -> Node:
        """A numeric variable as a double, with NULL where it is missing."""
        return self._terms.number[variable].export(variable, self._exporter)


def _among(value: Node, codes: list[float]) -> Node:
    """``value IN (codes)``."""
    return exp.In(this=value, expressions=[literal(float(code)) for code in codes])


def _powers(variables: list[Node], powers: tuple[int, ...]) -> list[Node]:
    """The factors of a monomial: each variable to its power, unless that is 0."""
    return [
        x.copy() if power == 1 else exp.Pow(this=x.copy(), expression=literal(power))
        for x, power in zip(variables, powers, strict=True)
        if power
    ]


def _safe_exponents(summands: list[Summand]) -> tuple[float, float]:
    """The least and the greatest log10|monomial| that is safe with every coefficient.

    Between them, no product with a coefficient underflows and no sum of products overflows.
    """
    least_coefficient = 1.0
    bound_on_sum = 1.0
    for summand in summands:
        magnitudes = np.abs(np.nan_to_num(summand.table, posinf=0.0, neginf=0.0))
        least = magnitudes.min(where=magnitudes >= _NEGLIGIBLE, initial=1.0)
        least_coefficient = min(least_coefficient, least)
        bound = float(magnitudes.max()) * len(summand.monomials)
        bound_on_sum = min(bound_on_sum + bound, sys.float_info.max)
    return -320 - math.log10(least_coefficient), 307.9 - math.log10(bound_on_sum)
