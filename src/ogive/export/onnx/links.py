"""A link's expressions in ONNX, and with them the average over a normal random effect."""

from collections.abc import Sequence
from functools import cache
from typing import Final

from ogive.export.formulas import averaged_predictor
from ogive.export.onnx.graph import Graph
from ogive.model.averaging import NODES, WEIGHTS
from ogive.model.families.expressions import Operation, Symbol
from ogive.model.families.links import Link

# The other operations have their own names, with a capital.
_OPERATORS: Final[dict[Operation, str]] = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div"}


def values_of(graph: Graph, symbols: Sequence[Symbol]) -> list[str]:
    """Add some symbols to the graph. They act on each entry of their input matrices."""

    @cache
    def value(symbol: Symbol) -> str:
        if symbol.operation == "input":
            return str(symbol.arguments[0])
        arguments = [value(x) if isinstance(x, Symbol) else float(x) for x in symbol.arguments]
        if symbol.operation == "less":
            return graph.apply("Where", graph.apply("Less", *arguments[:2]), *arguments[2:])
        return graph.apply(_OPERATORS.get(symbol.operation, symbol.operation.title()), *arguments)

    return [value(symbol) for symbol in symbols]


def averaged_value(graph: Graph, link: Link, predictors: str, variances: str) -> str:
    """`formulas.averaged_predictor`, given η and σ² as matrices of one column."""

    def quadrature(centre: Symbol, deviation: Symbol) -> tuple[Symbol, Symbol]:
        tails = link.tails_expression(centre + deviation * Symbol.of(graph.constant(NODES)))
        cdf, survival = (
            Symbol.of(graph.apply("MatMul", by_node, WEIGHTS[:, None]))
            for by_node in values_of(graph, [tails.cdf, tails.survival])
        )
        return cdf, survival

    averaged = averaged_predictor(link, Symbol.of(predictors), Symbol.of(variances), quadrature)
    return values_of(graph, [averaged])[0]
