"""An ONNX graph under construction, in which a value is its name.

A link's expressions in ONNX, and with them the average over a normal random effect.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, Final

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ogive._util.errors import InputError
from ogive.export.link_formulas import averaged_predictor
from ogive.model.averaging import NODES, WEIGHTS
from ogive.model.families.expressions import Operation, Symbol
from ogive.model.families.links import Link

# The first versions that have regular expressions.
_OPSETS = {"": 20, "ai.onnx.ml": 4}
_IR_VERSION = 9


class Graph:
    """Nodes in the order of their making. Their names never clash with the inputs'."""

    def __init__(self, input_names: list[str]) -> None:
        self._input_names, self._taken = input_names, set(input_names)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, kind: int, about: str, shape: Sequence[int] = ()) -> str:
        """Declare an input with an entry for each row."""
        if not name:
            raise InputError("ONNX cannot have an input for the column without a name.")
        declared = helper.make_tensor_value_info(name, kind, ["rows", *shape], about)
        if self._inputs.setdefault(name, declared).type != declared.type:
            raise InputError(f"ONNX cannot read the column {name!r} both as numbers and as levels.")
        return name

    def output(self, name: str, value: str, kind: int, shape: Sequence[int] = ()) -> None:
        """Declare an output with an entry for each row."""
        name = self._free(name)
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))

    def constant(self, value: Any) -> str:
        """A tensor of doubles, 64-bit integers or strings."""
        name = self._free(f"constant_{len(self._constants)}")
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def apply(self, operator: str, *arguments: Any, **attributes: Any) -> str:
        """A node's result. Arguments that are not names become constants."""
        return self.apply_all(operator, 1, *arguments, **attributes)[0]

    def apply_all(self, operator: str, count: int, *arguments: Any, **attributes: Any) -> list[str]:
        """The results of a node that has several."""
        inputs = [a if isinstance(a, str) else self.constant(a) for a in arguments]
        outputs = [self._free(f"{operator}_{len(self._nodes)}_{k}") for k in range(count)]
        self._nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs

    def as_column(self, vector: str) -> str:
        """A vector as a matrix of one column."""
        return self.apply("Unsqueeze", vector, [1])

    def finish(self, metadata: dict[str, str]) -> onnx.ModelProto:
        """The model, with its inputs in the order of their names."""
        inputs = [self._inputs[name] for name in self._input_names]
        model = helper.make_model(
            helper.make_graph(self._nodes, "ogive", inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="ogive",
        )
        helper.set_model_props(model, metadata)
        return model

    def _free(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name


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
