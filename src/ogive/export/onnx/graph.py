"""An ONNX graph under construction, and the translation of a link function's formulas into it.

A tensor in the graph is referred to by its name, so the values that these functions take and
return are strings.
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
from ogive.model.families.base import Family
from ogive.model.families.expressions import Symbol

#: The first versions that have regular expressions.
OPSETS: Final = {"": 20, "ai.onnx.ml": 4}
_IR_VERSION: Final = 9
#: ONNX's names for arithmetic. For a function, such as exp, it is our name with a capital.
OPERATORS: Final = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "**": "Pow"}


class Graph:
    """Collects inputs, constants, nodes and outputs, and then makes an ONNX model of them.

    `input_names` lists all the inputs beforehand, so that no generated name clashes with one.
    """

    def __init__(self, input_names: list[str]) -> None:
        self._input_names = input_names
        self._taken_names = set(input_names)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, dtype: int, description: str, shape: Sequence[int] = ()) -> str:
        """Declare an input of shape (rows, *shape), whose `dtype` is one of `TensorProto`'s."""
        if not name:
            raise InputError("ONNX cannot have an input for the column without a name.")
        declared = helper.make_tensor_value_info(name, dtype, ["rows", *shape], description)
        if self._inputs.setdefault(name, declared).type != declared.type:
            raise InputError(f"ONNX cannot read the column {name!r} both as numbers and as levels.")
        return name

    def output(self, name: str, value: str, dtype: int, shape: Sequence[int] = ()) -> None:
        """Declare a `value` of shape (rows, *shape) to be an output."""
        name = self.unique(name)
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, dtype, ["rows", *shape]))

    def constant(self, value: Any) -> str:
        """Add a constant tensor of doubles, 64-bit integers or strings."""
        name = self.unique(f"constant_{len(self._constants)}")
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def apply(self, operator: str, *arguments: Any, **attributes: Any) -> str:
        """Add a node, and return its result. Arguments that are not names become constants."""
        return self.apply_all(operator, 1, *arguments, **attributes)[0]

    def apply_all(self, operator: str, count: int, *arguments: Any, **attributes: Any) -> list[str]:
        """Add a node that has `count` results, and return them all."""
        inputs = [a if isinstance(a, str) else self.constant(a) for a in arguments]
        outputs = [self.unique(f"{operator}_{len(self._nodes)}_{k}") for k in range(count)]
        self._nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs

    def as_column(self, vector: str) -> str:
        """Reshape (rows,) to (rows, 1)."""
        return self.apply("Unsqueeze", vector, [1])

    def input_types(self) -> dict[str, int]:
        """The `dtype` of each input."""
        return {
            name: declared.type.tensor_type.elem_type for name, declared in self._inputs.items()
        }

    def compute_input(self, name: str, value: str) -> None:
        """Let a `value` stand for an input, in a graph that becomes part of a larger one."""
        self._nodes.append(helper.make_node("Identity", [value], [name]))

    def contents(self) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
        """The nodes and the constants. Those that compute an input follow those that read it."""
        return self._nodes, self._constants

    def finish(self, metadata: dict[str, str]) -> onnx.ModelProto:
        """The finished ONNX model, with its inputs in the order of `input_names`."""
        inputs = [self._inputs[name] for name in self._input_names]
        model = helper.make_model(
            helper.make_graph(self._nodes, "ogive", inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="ogive",
        )
        helper.set_model_props(model, metadata)
        return model

    def unique(self, name: str) -> str:
        """Reserve a name, with underscores added if it is taken."""
        while name in self._taken_names:
            name += "_"
        self._taken_names.add(name)
        return name


def symbol_values(graph: Graph, symbols: Sequence[Symbol]) -> list[str]:
    """Translate a link's symbolic expressions to elementwise nodes, and return their results."""

    @cache
    def translate(symbol: Symbol) -> str:
        if symbol.operation == "input":
            return str(symbol.arguments[0])
        arguments = [translate(x) if isinstance(x, Symbol) else float(x) for x in symbol.arguments]
        if symbol.operation == "less":
            return graph.apply("Where", graph.apply("Less", *arguments[:2]), *arguments[2:])
        return graph.apply(OPERATORS.get(symbol.operation, symbol.operation.title()), *arguments)

    return [translate(symbol) for symbol in symbols]


def averaged_value(graph: Graph, family: Family, predictors: str, variances: str) -> str:
    """The linear predictor of the risk averaged over a normal random effect.

    `predictors` and `variances` are η and σ², each of shape (rows, 1): see `averaged_predictor`.
    """

    def quadrature(centre: Symbol, deviation: Symbol) -> tuple[Symbol, Symbol]:
        tails = family.link.tails_expression(centre + deviation * Symbol.of(graph.constant(NODES)))
        cdf, survival = (
            Symbol.of(graph.apply("MatMul", at_nodes, WEIGHTS[:, None]))
            for at_nodes in symbol_values(graph, [tails.cdf, tails.survival])
        )
        return cdf, survival

    averaged = averaged_predictor(family, Symbol.of(predictors), Symbol.of(variances), quadrature)
    return symbol_values(graph, [averaged])[0]
