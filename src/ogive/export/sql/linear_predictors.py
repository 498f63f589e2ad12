"""From a table's cells to the scores of a model's first layer."""

import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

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
from ogive.export.sql.inputs import SqlCells, level_code
from ogive.export.summands import Selector, Summand, Variable, loadings, once, summands
from ogive.model.model import Model
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.factors import (
    LEVEL,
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

MOST_NUMBERS = 1_000_000
#: Where overflow is an error, factors must be free to range over these powers of ten either way.
LEAST_RANGE = 15
#: Smaller coefficients are written as 0, since their products could underflow.
NEGLIGIBLE = 1e-200


def coefficient(value: float) -> Node:
    """A coefficient as a constant."""
    return literal(0.0 if abs(value) < NEGLIGIBLE else float(value))


class _Averaging(NamedTuple):
    """Columns: the score before and after it is averaged over unknown random effects, and the
    variance of those, in all and by the name of each grouping."""

    predictor: Node
    averaged: Node
    variance: Node
    variances: dict[str, Node]

    def shifts(self, steps: StepChain) -> Iterator[tuple[str, Node]]:
        """Each grouping's share of the difference, which is its share of the variance."""
        holes = {"x": self.predictor, "y": self.averaged, "whole": self.variance}
        for name, part in self.variances.items():
            shift = "CASE WHEN whole > 0 THEN part / whole * (y - x) ELSE 0 END"
            yield name, steps.fill(shift, part=part, **holes)


class SqlScores:
    """Writes the terms. Inputs and factors that several of them share are named once."""

    def __init__(self, steps: StepChain, model: Model) -> None:
        self._steps = steps
        self._terms = model.terms
        self._link = model.family.link
        self._intercepts = model.layers[0][:, 0]
        self._summands = list(summands(model, "SQL", MOST_NUMBERS))
        self._loadings = list(loadings(model.terms))
        addends = [addend for _, addends in self._loadings for addend in addends]
        self._least, self._most = _safe_range(self._summands + addends)
        self._room = max(0.0, min(-self._least, self._most))
        self.written: dict[str, Node] = {}
        self._cells = SqlCells(steps)

    def trees(self) -> list[Node]:
        """One value for each score."""
        return [self._averaging.averaged] if self._loadings else self._sums()

    @cached_property
    def _averaging(self) -> _Averaging:
        steps = self._steps
        squares: dict[str, list[Node]] = {}
        for grouping, addends in self._loadings:
            tree = total([self._loading(addend) for addend in addends])
            loading = steps.name(tree, f"{grouping.name} loading")
            if steps.dialect.traps:
                loading = steps.define("loading", BOUNDED, x=loading, least=1e-100, most=1e100)
            squares.setdefault(grouping.name, []).append(product([loading, loading.copy()]))
        variances = {name: steps.name(total(parts), "variance") for name, parts in squares.items()}
        whole = steps.name(total([part.copy() for part in variances.values()]), "variance")
        predictor = steps.name(self._sums()[0], "linear predictor")
        averaged = averaged_column(steps, self._link, predictor, whole)
        return _Averaging(predictor, averaged, whole, variances)

    def _loading(self, addend: Summand) -> Node:
        """Known groups that are taken at their effects load nothing, and need no entries."""
        grouping, *others = addend.selectors
        assert isinstance(grouping, RandomEffects)
        if grouping.group_roots:
            return self._contributions(addend)[0]
        of_new = addend.table[-math.prod(addend.sizes[1:]) :]
        rest = replace(addend, selectors=others, sizes=addend.sizes[1:], table=of_new)
        is_new = exp.EQ(this=self._code(grouping), expression=literal(len(grouping.cells)))
        return case([(is_new, self._contributions(rest)[0])], literal(0.0))

    def _sums(self) -> list[Node]:
        by_summand = [self._contributions(summand) for summand in self._summands]
        starts = enumerate(map(coefficient, self._intercepts))
        return [total([start, *(parts[k] for parts in by_summand)]) for k, start in starts]

    def pushes(self, coef: Floats, means: Floats) -> dict[str, Node]:
        """What each column adds to the first score, against its training average."""
        parts: dict[str, list[Node]] = {}
        averages = (float(coef[0, at] @ means[at]) for at in self._terms.slices)
        for summand, average in zip_longest(self._summands, averages, fillvalue=0.0):
            assert isinstance(summand, Summand)
            own = total([self._contributions(summand)[0], coefficient(-average)])
            for name in summand.columns:
                share = product([exp.Paren(this=own.copy()), literal(1 / len(summand.columns))])
                parts.setdefault(name, []).append(share)
        for name, shift in self._averaging.shifts(self._steps) if self._loadings else ():
            parts[name].append(shift)
        return {name: total(own) for name, own in parts.items()}

    def _contributions(self, summand: Summand) -> list[Node]:
        degree = sum(summand.monomials[-1])
        if self._steps.dialect.traps and degree and self._room < LEAST_RANGE * degree:
            raise InputError(
                f"The term {summand.name!r} cannot be kept from overflowing in "
                f"{self._steps.dialect.title}: it has degree {degree}, and the sizes of the "
                f"model's coefficients leave room for degree {int(self._room / LEAST_RANGE)}."
            )
        used = zip(summand.variables, summand.monomials[-1], strict=True)
        variables = [self._variable(f, degree) if most else exp.Null() for f, most in used]

        def polynomial(coefficients: Floats) -> Node:
            pairs = zip(coefficients.tolist(), summand.monomials, strict=True)
            return total([product([coefficient(c), *_powers(variables, p)]) for c, p in pairs])

        if not summand.selectors:
            return [polynomial(coefficients) for coefficients in summand.table[0].T]
        codes = []
        for k, selector in enumerate(summand.selectors):
            code, stride = self._code(selector), math.prod(summand.sizes[k + 1 :])
            codes.append(product([code, literal(stride)]) if stride > 1 else code)
        cell = total(codes)
        scorable = np.flatnonzero(np.isfinite(summand.table).all(axis=(1, 2))).tolist()
        tables = summand.table.transpose(2, 0, 1)
        return [lookup(cell, {k: polynomial(table[k]) for k in scorable}) for table in tables]

    @once
    def _code(self, selector: Selector) -> Node:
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
        places = [literal(place) for place in range(len(bins.points))]
        if bins.groups:
            groups = {code: literal(place) for code, place in enumerate(bins.groups)}
            known = lookup(self._level_code(bins.column), groups)
            return exp.Coalesce(this=known, expressions=[places[-1]])
        cell, count = self._read(bins.column), len(bins.cuts) + 1
        tests = [*(_among(cell.copy(), [code]) for code in bins.codes), cell.is_(exp.Null())]
        ranges = stepwise(cell, bins.cuts, places[:count])
        return case(list(zip(tests, places[count:], strict=True)), ranges)

    def _group(self, grouping: RandomEffects) -> Node:
        """Cells are numbered in doubles, since an integer's product could overflow."""
        steps, sizes, parts = self._steps, grouping.sizes, []
        for k, key in enumerate(grouping.keys):
            parts.append(
                product([level_code(steps, key), literal(1.0 * math.prod(sizes[k + 1 :]))])
            )
        cell = steps.name(total(parts), f"{grouping.name} cell")
        known = lookup(cell, {float(at): literal(k) for k, at in enumerate(grouping.cells)})
        group = exp.Coalesce(this=known, expressions=[literal(len(grouping.cells))])
        return steps.name(group, f"{grouping.name} group")

    @once
    def _level_code(self, column: str) -> Node:
        return self._terms.category[column].export(column, self._cells)

    @once
    def _variable(self, factor: Variable, degree: int) -> Node:
        if isinstance(factor, MissingIndicator):
            cell = self._read(factor.column)
            marked = _among(cell, factor.special) if factor.special else cell.is_(exp.Null())
            return case([(marked, literal(1.0))], literal(0.0))
        if isinstance(factor, NumberEncoder):
            value, hint = self._cells.numbers(factor.column), factor.column
        elif isinstance(factor, Curve):
            value, hint = self._local(factor), factor.name
        else:
            value, hint = self._value(factor.expression), factor.name
        if not self._steps.dialect.traps:
            return value
        least, most = (10.0 ** int(bound / degree) for bound in (self._least, self._most))
        return self._steps.define(hint, BOUNDED, x=value, least=least, most=most)

    @once
    def _local(self, curve: Curve) -> Node:
        """The distance from the segment's origin; 0 where the curve is flat, however far."""
        x = self._value(curve.expression)
        is_sloped = np.abs(curve.pieces)[:, :, 1:].max(axis=(0, 2)) > 0
        distances = [
            self._steps.fill("x - y" if sloped else "0 * x", x=x, y=origin)
            for origin, sloped in zip(curve.origins, is_sloped, strict=True)
        ]
        return self._steps.name(stepwise(x, curve.breaks, distances), f"{curve.name} local")

    @once
    def _value(self, expression: Expression) -> Node:
        if isinstance(expression, str):
            return self._filled(expression)
        if isinstance(expression, Apply) and expression.operation == LEVEL:
            column = str(expression.arguments[0])
            code, gap = self._level_code(column), self._terms.category[column].unscorable
            return self._steps.define(f"{column} level", "NULLIF(x, gap)", x=code, gap=gap)
        if isinstance(expression, Apply) and not is_constant(expression):
            arguments = [self._value(argument) for argument in expression.arguments]
            hint = " ".join([expression.operation, *columns_of(expression)])
            return self._steps.name(operation(self._steps, expression.operation, arguments), hint)
        constant = float(evaluate(expression, Inputs(n_rows=1))[0])
        if math.isfinite(constant):
            return literal(constant)
        return self._steps.fill("CAST(NULL AS DOUBLE)")

    def _filled(self, variable: str) -> Node:
        """A dense variable with stand-ins for its special codes and missing values."""
        number = self._terms.number[variable]
        value = self._read(variable)
        if number.special:
            stand_in = _among(value.copy(), number.special), literal(float(number.stand_in))
            value = self._steps.name(case([stand_in], value), variable)
        if number.fill is not None:
            value = self._steps.fill("COALESCE(x, y)", x=value, y=float(number.fill))
        return value

    @once
    def _read(self, variable: str) -> Node:
        """A dense variable as a double, with NULL where it is missing."""
        return self._terms.number[variable].export(variable, self._cells)


def _among(cell: Node, codes: list[float]) -> Node:
    return exp.In(this=cell, expressions=[literal(float(code)) for code in codes])


def _powers(variables: list[Node], powers: tuple[int, ...]) -> list[Node]:
    return [
        x.copy() if power == 1 else exp.Pow(this=x.copy(), expression=literal(power))
        for x, power in zip(variables, powers, strict=True)
        if power
    ]


def _safe_range(summands: list[Summand]) -> tuple[float, float]:
    """Powers of ten within which a term's numbers can neither underflow nor overflow a score."""
    least, reach = 1.0, 1.0
    for summand in summands:
        sizes = np.abs(np.nan_to_num(summand.table, posinf=0.0, neginf=0.0))
        least = min(least, sizes.min(where=sizes >= NEGLIGIBLE, initial=1.0))
        reach = min(reach + float(sizes.max()) * len(summand.monomials), sys.float_info.max)
    return -320 - math.log10(least), 307.9 - math.log10(reach)
