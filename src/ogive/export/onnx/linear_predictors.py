"""From the graph's inputs to the scores of a model's first layer."""

from functools import partial, reduce

import numpy as np
from onnx import TensorProto

from ogive._util.arrays import Floats
from ogive._util.errors import InputError
from ogive.export.onnx.graph import Graph, averaged_value
from ogive.export.onnx.inputs import OnnxCells, level_codes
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
    is_constant,
)
from ogive.model.terms.random_effects import RandomEffects

# An ONNX file holds at most 2 GiB.
MOST_NUMBERS = 200_000_000


class OnnxScores:
    """Adds the terms to a graph. What several of them share is computed once."""

    def __init__(self, graph: Graph, model: Model) -> None:
        self._graph = graph
        self._exporter = OnnxCells(graph)
        self._model = model
        self._terms = model.terms
        self.written: dict[str, str] = {}

    def build(self) -> str:
        """A matrix with a column for each score."""
        graph = self._graph
        plain: dict[int, list[Summand]] = {}
        parts = []
        for summand in summands(self._model, "ONNX", MOST_NUMBERS):
            if summand.selectors:
                parts.append(self._looked_up(summand))
            else:
                plain.setdefault(len(summand.variables), []).append(summand)
        parts += [self._products(group) for group in plain.values()]
        intercepts = graph.constant(self._model.layers[0][:, 0])
        if not parts:
            return graph.apply("Add", graph.as_column(self._zeros()), intercepts)
        scores = graph.apply("Sum", intercepts, *parts)
        squares = []
        for _, addends in loadings(self._terms):
            loading = graph.apply("Sum", *map(self._looked_up, addends))
            squares.append(graph.apply("Mul", loading, loading))
        if not squares:
            return scores
        return averaged_value(graph, self._model.family.link, scores, graph.apply("Sum", *squares))

    def _products(self, group: list[Summand]) -> str:
        """Terms with the same count of numbers and nothing else, as one matrix product."""
        graph, factors = self._graph, []
        for variables in zip(*(summand.variables for summand in group), strict=True):
            columns = [self._column(variable) for variable in variables]
            places = {column: k for k, column in enumerate(dict.fromkeys(columns))}
            matrix = graph.apply("Concat", *places, axis=1)
            if len(places) < len(columns):
                matrix = graph.apply("Gather", matrix, [places[c] for c in columns], axis=1)
            factors.append(matrix)
        design = reduce(partial(graph.apply, "Mul"), factors)
        return graph.apply("MatMul", design, np.array([summand.table[0, 0] for summand in group]))

    def _looked_up(self, summand: Summand) -> str:
        graph = self._graph
        cell = self._code(summand.selectors[0])
        for selector, size in zip(summand.selectors[1:], summand.sizes[1:], strict=True):
            cell = graph.apply("Add", graph.apply("Mul", cell, size), self._code(selector))
        # The table gets an axis for each variable's powers, and Horner's rule removes each.
        counts = [len(set(powers)) for powers in zip(*summand.monomials, strict=True)]

        def evaluated(table: Floats, variables: list[Variable]) -> str:
            if not variables:
                return graph.apply("Gather", table, cell)
            first, *others = variables
            value = evaluated(table[:, -1], others)
            if not isinstance(first, Curve):
                return graph.apply("Mul", value, self._column(first))
            for power in reversed(range(table.shape[1] - 1)):
                value = graph.apply("Mul", value, self._column(first))
                value = graph.apply("Add", value, evaluated(table[:, power], others))
            return value

        return evaluated(summand.table.reshape(len(summand.table), *counts, -1), summand.variables)

    @once
    def _code(self, selector: Selector) -> str:
        graph = self._graph
        if isinstance(selector, Category):
            return self._level_codes(selector.column)
        if isinstance(selector, RandomEffects):
            cell, cells = level_codes(graph, selector.keys[0]), selector.cells
            for key, size in zip(selector.keys[1:], selector.sizes[1:], strict=True):
                cell = graph.apply("Add", graph.apply("Mul", cell, size), level_codes(graph, key))
            table = {"keys_int64s": cells, "values_int64s": list(range(len(cells)))}
            other = {"domain": "ai.onnx.ml", "default_int64": len(cells)}
            return graph.apply("LabelEncoder", cell, **table, **other)
        if isinstance(selector, Coded):
            code = self._vector(selector.expression)
            code = graph.apply(
                "Where", graph.apply("IsNaN", code), 1.0 * len(selector.values), code
            )
            return graph.apply("Cast", code, to=TensorProto.INT64)
        if isinstance(selector, Bins):
            return self._bin(selector)
        return self._segment(self._vector(selector.expression), selector.breaks)

    def _segment(self, values: str, breaks: list[float]) -> str:
        """How many of the breaks are at most each value."""
        graph = self._graph
        # The last bound is no break: it only keeps the list from being empty.
        below = graph.apply("Less", graph.as_column(values), [*breaks, -np.inf])
        counted = graph.apply("Cast", below, to=TensorProto.INT64)
        return graph.apply("Sub", len(breaks), graph.apply("ReduceSum", counted, [1], keepdims=0))

    def _bin(self, bins: Bins) -> str:
        graph, last = self._graph, len(bins.points) - 1
        if bins.groups:
            return graph.apply("Gather", [*bins.groups, last, last], self._level_codes(bins.column))
        place = self._segment(self._cells(bins.column), bins.cuts)
        for k, codes in enumerate([*([code] for code in bins.codes), []], len(bins.cuts) + 1):
            place = graph.apply("Where", self._marked(bins.column, codes), k, place)
        return place

    @once
    def _level_codes(self, column: str) -> str:
        return self._terms.category[column].export(column, self._exporter)

    @once
    def _column(self, factor: Variable) -> str:
        """The variable as a matrix of one column."""
        graph = self._graph
        if isinstance(factor, MissingIndicator):
            marked = self._marked(factor.column, factor.special)
            return graph.as_column(graph.apply("Cast", marked, to=TensorProto.DOUBLE))
        if isinstance(factor, NumberEncoder):
            return graph.as_column(self._exporter.numbers(factor.column))
        x = self._vector(factor.expression)
        if isinstance(factor, Curve):
            origins = np.array(factor.origins, dtype=np.float64)
            x = graph.apply("Sub", x, graph.apply("Gather", origins, self._code(factor)))
        return graph.as_column(x)

    def _vector(self, expression: Expression) -> str:
        """The expression's value in each row, even if it is constant."""
        value = self._value(expression)
        return self._graph.apply("Add", self._zeros(), value) if is_constant(expression) else value

    @once
    def _value(self, expression: Expression) -> str:
        graph = self._graph
        if isinstance(expression, Apply):
            return self._operation(expression)
        if not isinstance(expression, str):
            return graph.constant(float(expression))
        value, number = self._cells(expression), self._terms.number[expression]
        if number.special:
            is_code = self._marked(expression, number.special)
            value = graph.apply("Where", is_code, float(number.stand_in), value)
        if number.fill is not None:
            value = graph.apply("Where", self._marked(expression, []), float(number.fill), value)
        return value

    def _operation(self, expression: Apply) -> str:
        graph, name = self._graph, expression.operation
        if name == LEVEL:
            codes = self._level_codes(column := str(expression.arguments[0]))
            is_gap = graph.apply("Equal", codes, self._terms.category[column].unscorable)
            return graph.apply(
                "Where", is_gap, np.nan, graph.apply("Cast", codes, to=TensorProto.DOUBLE)
            )
        return self._exporter.apply(name, *map(self._value, expression.arguments))

    def _marked(self, column: str, codes: list[float]) -> str:
        """Which cells are one of some codes, or without any, which are gaps."""
        graph, cells = self._graph, self._cells(column)
        tests = [graph.apply("Equal", cells, float(code)) for code in codes]
        return reduce(partial(graph.apply, "Or"), tests) if tests else graph.apply("IsNaN", cells)

    @once
    def _cells(self, variable: str) -> str:
        """A dense variable, with NaN where it is missing."""
        return self._terms.number[variable].export(variable, self._exporter)

    def _zeros(self) -> str:
        """A 0 for each row."""
        graph = self._graph
        first = next(iter(self._terms.columns()), None)
        if first is None:
            cells = self._exporter.numbers(str(self._model.offset))
        else:
            cells = (
                self._level_codes(first) if first in self._terms.category else self._cells(first)
            )
        return graph.apply("Expand", 0.0, graph.apply("Shape", cells))


def input_names(model: Model) -> list[str]:
    """The columns that the graph takes, in the order of their first use."""
    if names := model.table_columns():
        return names
    raise InputError("ONNX cannot express a model that reads no column: it has no rows to count.")
