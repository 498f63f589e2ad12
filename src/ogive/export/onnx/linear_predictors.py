"""A model's linear predictors in an ONNX graph, from its raw input columns.

Each term arrives as a `Summand`: a table of polynomials, in which a row's levels and spline
segments (its *selectors*) pick the entry. A Gather fetches that entry's coefficients, and Horner's
rule evaluates it. Terms that are only products of numbers need no table, and are multiplied out as
matrices.

As everywhere in the graph, a tensor is referred to by its name.
"""

from functools import partial, reduce
from typing import Final

import numpy as np
from onnx import TensorProto

from ogive._util.arrays import Floats
from ogive.export.onnx.graph import Graph, averaged_value
from ogive.export.onnx.inputs import OnnxExporter, level_codes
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
    is_constant,
)
from ogive.model.terms.random_effects import RandomEffects

#: The most coefficients that a graph may hold, since an ONNX file holds at most 2 GiB.
MOST_NUMBERS: Final = 200_000_000


class OnnxLinearPredictors:
    """Adds a model's terms to a graph. What several terms share is computed once.

    For a network, the linear predictors are those of its first layer.
    """

    def __init__(self, graph: Graph, model: Model) -> None:
        self._graph = graph
        self._exporter = OnnxExporter(graph)
        self._model = model
        self._terms = model.terms
        #: The results of the `memoised` methods.
        self.memo: dict[str, str] = {}

    def build(self) -> str:
        """A tensor of shape (rows, linear predictors), averaged over any unknown random effects."""
        graph = self._graph
        parts = []
        products_by_degree: dict[int, list[Summand]] = {}
        for summand in summands(self._model, "ONNX", MOST_NUMBERS):
            if summand.selectors:
                parts.append(self._looked_up(summand))
            else:
                products_by_degree.setdefault(len(summand.variables), []).append(summand)
        parts += [self._sum_of_products(group) for group in products_by_degree.values()]
        intercepts = graph.constant(self._model.layers[0][:, 0])
        if not parts:
            return graph.apply("Add", graph.as_column(self._zeros()), intercepts)
        etas = graph.apply("Sum", intercepts, *parts)

        # A row's variance is the sum of its squared loadings on standard normal effects.
        squares = []
        for _, of_loading in loadings(self._terms):
            loading = graph.apply("Sum", *map(self._looked_up, of_loading))
            squares.append(graph.apply("Mul", loading, loading))
        if not squares:
            return etas
        family = self._model.family
        variances = graph.apply("Sum", *squares)
        indices = np.arange(family.n_linear_predictors)[:, None]
        columns = (graph.apply("Gather", etas, index, axis=1) for index in indices)
        averaged = (averaged_value(graph, family, column, variances) for column in columns)
        return graph.apply("Concat", *averaged, axis=1)

    def _sum_of_products(self, group: list[Summand]) -> str:
        """Xb for terms that are each a product of equally many numbers, such as a:b and c:d."""
        graph = self._graph
        factors = []  # every term's first variable as a matrix, then every term's second, ...
        for variables in zip(*(summand.variables for summand in group), strict=True):
            columns = [self._variable(variable) for variable in variables]
            index_of = {column: k for k, column in enumerate(dict.fromkeys(columns))}
            matrix = graph.apply("Concat", *index_of, axis=1)
            if len(index_of) < len(columns):
                matrix = graph.apply("Gather", matrix, [index_of[c] for c in columns], axis=1)
            factors.append(matrix)
        design = reduce(partial(graph.apply, "Mul"), factors)
        return graph.apply("MatMul", design, np.array([summand.table[0, 0] for summand in group]))

    def _looked_up(self, summand: Summand) -> str:
        """What a summand with selectors adds, of shape (rows, linear predictors)."""
        graph = self._graph
        cell = self._code(summand.selectors[0])
        for selector, size in zip(summand.selectors[1:], summand.sizes[1:], strict=True):
            cell = graph.apply("Add", graph.apply("Mul", cell, size), self._code(selector))

        def horner(table: Floats, variables: list[Variable]) -> str:
            if not variables:
                return graph.apply("Gather", table, cell)
            first, *others = variables
            value = horner(table[:, -1], others)
            if not isinstance(first, Curve):  # its only power is 1
                return graph.apply("Mul", value, self._variable(first))
            for power in reversed(range(table.shape[1] - 1)):
                value = graph.apply("Mul", value, self._variable(first))
                value = graph.apply("Add", value, horner(table[:, power], others))
            return value

        # The table gets an axis for each variable's powers, and Horner's rule removes each in turn.
        n_powers = [len(set(powers)) for powers in zip(*summand.monomials, strict=True)]
        return horner(summand.table.reshape(len(summand.table), *n_powers, -1), summand.variables)

    @memoised
    def _code(self, selector: Selector) -> str:
        """Each row's level, group, band, bin or spline segment, numbered from 0."""
        graph = self._graph
        if isinstance(selector, Category):
            return self._level_codes(selector.column)
        if isinstance(selector, RandomEffects):
            return self._group(selector)
        if isinstance(selector, Coded):
            code = self._vector(selector.expression)
            missing_code = float(len(selector.values))
            code = graph.apply("Where", graph.apply("IsNaN", code), missing_code, code)
            return graph.apply("Cast", code, to=TensorProto.INT64)
        if isinstance(selector, Bins):
            return self._bin(selector)
        return self._segment(self._vector(selector.expression), selector.breaks)

    def _group(self, grouping: RandomEffects) -> str:
        """The index of each row's group. A new group comes after all the known ones."""
        graph = self._graph
        cell = level_codes(graph, grouping.keys[0])
        for encoder, size in zip(grouping.keys[1:], grouping.sizes[1:], strict=True):
            cell = graph.apply("Add", graph.apply("Mul", cell, size), level_codes(graph, encoder))
        n_groups = len(grouping.cells)
        return graph.apply(
            "LabelEncoder",
            cell,
            domain="ai.onnx.ml",
            keys_int64s=grouping.cells,
            values_int64s=list(range(n_groups)),
            default_int64=n_groups,
        )

    def _segment(self, values: str, breaks: list[float]) -> str:
        """How many of the breaks are at most each value."""
        graph = self._graph
        # The last bound is no break: it only keeps the list from being empty.
        is_below = graph.apply("Less", graph.as_column(values), [*breaks, -np.inf])
        ones = graph.apply("Cast", is_below, to=TensorProto.INT64)
        return graph.apply("Sub", len(breaks), graph.apply("ReduceSum", ones, [1], keepdims=0))

    def _bin(self, bins: Bins) -> str:
        """The index of each row's bin in a scorecard, in the order that `Bins` describes."""
        graph = self._graph
        if bins.groups:
            last = len(bins.points) - 1  # for the two codes that are no known level
            return graph.apply("Gather", [*bins.groups, last, last], self._level_codes(bins.column))
        index = self._segment(self._raw(bins.column), bins.cuts)
        # After the ranges comes a bin for each special code, and then one for missing values.
        special_bins: list[list[float]] = [[code] for code in bins.codes] + [[]]
        for k, codes in enumerate(special_bins, len(bins.cuts) + 1):
            index = graph.apply("Where", self._is_marked(bins.column, codes), k, index)
        return index

    @memoised
    def _level_codes(self, column: str) -> str:
        return self._terms.category[column].export(column, self._exporter)

    @memoised
    def _variable(self, variable: Variable) -> str:
        """A polynomial's variable, of shape (rows, 1)."""
        graph = self._graph
        if isinstance(variable, MissingIndicator):
            is_marked = self._is_marked(variable.column, variable.special)
            return graph.as_column(graph.apply("Cast", is_marked, to=TensorProto.DOUBLE))
        if isinstance(variable, Offset):
            return graph.as_column(variable.read_by(self)._value(variable.expression))
        x = self._vector(variable.expression)
        if isinstance(variable, Curve):
            origins = np.array(variable.origins, dtype=np.float64)
            x = graph.apply("Sub", x, graph.apply("Gather", origins, self._code(variable)))
        return graph.as_column(x)

    def _vector(self, expression: Expression) -> str:
        """An expression's value with shape (rows,), even if it is constant."""
        value = self._value(expression)
        return self._graph.apply("Add", self._zeros(), value) if is_constant(expression) else value

    @memoised
    def _value(self, expression: Expression) -> str:
        """The value of a formula's expression, with special codes and missing values filled."""
        graph = self._graph
        if isinstance(expression, Apply):
            return self._operation(expression)
        if not isinstance(expression, str):
            return graph.constant(float(expression))
        value = self._raw(expression)
        encoder = self._terms.number[expression]
        if encoder.special:
            is_special = self._is_marked(expression, encoder.special)
            value = graph.apply("Where", is_special, float(encoder.stand_in), value)
        if encoder.fill is not None:
            is_missing = self._is_marked(expression, [])
            value = graph.apply("Where", is_missing, float(encoder.fill), value)
        return value

    def _operation(self, expression: Apply) -> str:
        graph = self._graph
        if expression.operation == MISSING:
            (tested,) = expression.arguments
            cell = self._raw(tested) if isinstance(tested, str) else self._value(tested)
            return graph.apply("Cast", graph.apply("IsNaN", cell), to=TensorProto.DOUBLE)
        if expression.operation != LEVEL:
            arguments = map(self._value, expression.arguments)
            return self._exporter.apply(expression.operation, *arguments)
        column = str(expression.arguments[0])
        codes = self._level_codes(column)
        has_no_level = graph.apply("Equal", codes, self._terms.category[column].unscorable)
        as_doubles = graph.apply("Cast", codes, to=TensorProto.DOUBLE)
        return graph.apply("Where", has_no_level, np.nan, as_doubles)

    def _is_marked(self, column: str, codes: list[float]) -> str:
        """Whether each value is one of some special codes; or, without codes, is missing."""
        graph = self._graph
        values = self._raw(column)
        tests = [graph.apply("Equal", values, float(code)) for code in codes]
        return reduce(partial(graph.apply, "Or"), tests) if tests else graph.apply("IsNaN", values)

    @memoised
    def _raw(self, variable: str) -> str:
        """A numeric variable, with NaN where it is missing."""
        return self._terms.number[variable].export(variable, self._exporter)

    def _zeros(self) -> str:
        """A 0 for each row. Any input will do to count the rows."""
        column = next(iter(self._terms.columns()), None)
        if column is None:
            values = self._exporter.numbers(str(self._model.offset))
        elif column in self._terms.category:
            values = self._level_codes(column)
        else:
            values = self._raw(column)
        return self._graph.apply("Expand", 0.0, self._graph.apply("Shape", values))
