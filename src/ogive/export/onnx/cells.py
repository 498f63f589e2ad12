"""The ways in which an encoder can have a graph read its column, and the terms' operations."""

from collections.abc import Sequence
from typing import Any, Final

from onnx import TensorProto

from ogive.export.onnx.graph import Graph
from ogive.export.onnx.levels import level_codes, ticked
from ogive.model.terms.encoders.base import CodedEncoder

# The functions have their own names, with a capital.
_SIGNS: Final = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "**": "Pow"}
# A test, and the result where it holds and where not: a constant, or an argument's place.
_CHOICES: Final[dict[str, tuple[str, Any, Any]]] = {
    "<": ("Less", 1.0, 0.0),
    "<=": ("LessOrEqual", 1.0, 0.0),
    "==": ("Equal", 1.0, 0.0),
    "!=": ("Equal", 0.0, 1.0),
    "min": ("Less", 0, 1),
    "max": ("Less", 1, 0),
}


class OnnxCells:
    """The `Exporter` for ONNX, whose methods that protocol documents. A missing value is NaN."""

    title = "ONNX"

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def numbers(self, column: str) -> str:
        return self._graph.input(column, TensorProto.DOUBLE, "Numbers; NaN is missing.")

    def days(self, column: str, day_first: bool | None) -> str:
        about = "Days since 1970-01-01 UTC; NaN is missing."
        return self._graph.input(column, TensorProto.DOUBLE, about)

    def ticked(self, column: str, separator: str, options: Sequence[str], option: str) -> str:
        return ticked(self._graph, column, separator, option)

    def level_codes(self, encoder: CodedEncoder) -> str:
        return level_codes(self._graph, encoder)

    def apply(self, name: str, *arguments: str | float) -> str:
        graph = self._graph
        values = [x if isinstance(x, str) else graph.constant(float(x)) for x in arguments]
        if name == "and":
            both = graph.apply("Add", *values)
            is_false = graph.apply("Or", *(graph.apply("Equal", x, 0.0) for x in values))
            one_or_missing = graph.apply("Add", graph.apply("Sub", both, both), 1.0)
            return graph.apply("Where", is_false, 0.0, one_or_missing)
        if name == "if":
            test, yes, no = values
            chosen = graph.apply("Where", graph.apply("Equal", test, 0.0), no, yes)
            return self._missing_with(chosen, [test])
        if name in _CHOICES:
            comparison, *results = _CHOICES[name]
            results = [values[k] if isinstance(k, int) else k for k in results]
            chosen = graph.apply("Where", graph.apply(comparison, *values), *results)
            return self._missing_with(chosen, values)
        if name == "cos":  # which runtimes lack for doubles
            half = graph.apply("Sin", graph.apply("Mul", values[0], 0.5))
            return graph.apply("Sub", 1.0, graph.apply("Mul", graph.apply("Mul", half, half), 2.0))
        return graph.apply(_SIGNS.get(name, name.title()), *values)

    def _missing_with(self, result: str, needed: list[str]) -> str:
        """The result, but NaN wherever one of the `needed` values is not finite."""
        for value in needed:
            result = self._graph.apply("Add", result, self._graph.apply("Sub", value, value))
        return result
