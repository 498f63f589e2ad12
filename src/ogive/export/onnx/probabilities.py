"""A model's whole ONNX graph: from linear predictors to probabilities and the predicted class.

`etas` names the tensor of linear predictors, of shape (rows, linear predictors). Each kind of
target has a function that turns it into probabilities, (rows, classes), and the index of the
predicted class, (rows, 1). A row that cannot be predicted gets NaN and the class "".
"""

import json
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto

from ogive._util.arrays import Floats
from ogive._util.errors import InputError
from ogive.export.link_formulas import export_form, probability_between
from ogive.export.onnx.graph import Graph, symbol_values
from ogive.export.onnx.linear_predictors import OnnxLinearPredictors
from ogive.model.families.expressions import Symbol
from ogive.model.model import Model
from ogive.model.terms.matrix import Matrix


class Predictions(NamedTuple):
    """A model's graph, which has no outputs yet, and the tensors in it that could be those."""

    graph: Graph
    etas: str
    probabilities: str
    #: Each row's index among the classes, of shape (rows,); one past the last if it has none.
    choices: str
    #: A scorecard's total for each row.
    points: str | None


def onnx_model(model: Model) -> onnx.ModelProto:
    """The model as a graph in double precision, with the inputs and outputs of `to_onnx`."""
    graph, _, probabilities, choices, points = predictions(model)
    labels = np.array([*model.class_names, ""], dtype=object)
    graph.output("prediction", graph.apply("Gather", labels, choices), TensorProto.STRING)
    graph.output("probabilities", probabilities, TensorProto.DOUBLE, [len(model.classes)])
    if points is not None:
        graph.output("score", points, TensorProto.INT64)
    return graph.finish({"classes": json.dumps(model.class_names)})


def predictions(model: Model) -> Predictions:
    """Build a graph from the model's inputs to its predictions."""
    if "" in model.class_names:
        raise InputError("ONNX cannot express the class '', which marks a row with no prediction.")
    if not model.groups.predicts_rowwise:
        raise InputError(
            "A row of a matched set has a probability only beside the others in it, and a runtime "
            "may batch rows as it likes. Export the model to SQL."
        )
    graph, etas = _first_layer(model)
    card = model.card
    points = None
    if card is not None:  # its terms add up to points, which are a linear function of η
        points = graph.apply("Cast", graph.apply("Squeeze", etas, [1]), to=TensorProto.INT64)
        etas = graph.apply("Add", graph.apply("Mul", etas, card.slope), card.origin)
    # Infinity less itself is NaN, so this is 0 only for a row whose predictors are all finite.
    zero_or_nan = graph.apply("ReduceSum", graph.apply("Sub", etas, etas), [1])
    for layer in model.layers[1:]:
        etas = _layer(graph, _sigmoid(graph, etas), layer)

    inverse_link = {"sigmoid": _binary, "cumulative": _ordinal}.get(
        export_form(model), _multinomial
    )
    probabilities, choices = inverse_link(graph, model, etas)
    choices = graph.apply("Where", graph.apply("IsNaN", zero_or_nan), len(model.classes), choices)
    probabilities = graph.apply("Add", probabilities, zero_or_nan)
    return Predictions(graph, etas, probabilities, graph.apply("Squeeze", choices, [1]), points)


def _first_layer(model: Model) -> tuple[Graph, str]:
    """A new graph with the model's inputs, and the sums of its terms in that graph."""
    if isinstance(model.features, Matrix) and model.offset is None:
        graph = Graph(["X"])
        X = graph.input("X", TensorProto.DOUBLE, "Numbers.", [model.features.n_columns])
        return graph, _layer(graph, X, model.layers[0])
    columns = model.table_columns()
    if not columns:
        raise InputError(
            "ONNX cannot express a model that reads no column: it has no rows to count."
        )
    graph = Graph(columns)
    return graph, OnnxLinearPredictors(graph, model.in_points()).build()


def _layer(graph: Graph, inputs: str, coef: Floats) -> str:
    """inputs @ slopes + intercepts. Each row of `coef` is an intercept and then the slopes."""
    return graph.apply("Add", graph.apply("MatMul", inputs, coef[:, 1:].T), coef[:, 0])


def _sigmoid(graph: Graph, etas: str) -> str:
    """1 / (1 + exp(-η)), spelled out since a runtime's own operator may round small values to 0."""
    odds_against = graph.apply("Exp", graph.apply("Neg", etas))
    return graph.apply("Div", 1.0, graph.apply("Add", odds_against, 1.0))


def _binary(graph: Graph, model: Model, etas: str) -> tuple[str, str]:
    """Two classes: the event has probability F(η), and is predicted from the threshold up."""
    (event,) = model.family.reported_classes
    tails = model.family.link.tails_expression(Symbol.of(etas))
    positive, negative = symbol_values(graph, [tails.cdf, tails.survival])
    in_class_order = (negative, positive) if event else (positive, negative)
    probabilities = graph.apply("Concat", *in_class_order, axis=1)
    is_below = graph.apply("Less", positive, float(model.threshold))
    return probabilities, graph.apply("Where", is_below, 1 - event, event)


def _ordinal(graph: Graph, model: Model, etas: str) -> tuple[str, str]:
    """Ordered classes: each η is x'b less a threshold, so F(-η) is the probability up to there."""
    tails = model.family.link.tails_expression(-Symbol.of(etas))
    cdf, survival = symbol_values(graph, [tails.cdf, tails.survival])

    def padded(matrix: str, before: int, after: int, value: float) -> Symbol:
        return Symbol.of(graph.apply("Pad", matrix, [0, before, 0, after], value))

    # Below the first class the cumulative probability is 0, and above the last it is 1.
    lower = padded(cdf, 1, 0, 0.0), padded(survival, 1, 0, 1.0)
    upper = padded(cdf, 0, 1, 1.0), padded(survival, 0, 1, 0.0)
    (probabilities,) = symbol_values(graph, [probability_between(lower, upper)])
    return probabilities, graph.apply("ArgMax", probabilities, axis=1)


def _multinomial(graph: Graph, model: Model, etas: str) -> tuple[str, str]:
    """Unordered classes: the softmax of η, or for one against the rest, of log F(η)."""
    choices = graph.apply("ArgMax", etas, axis=1)
    if export_form(model) == "normalised sigmoids":
        tails = model.family.link.tails_expression(Symbol.of(etas))
        (etas,) = symbol_values(graph, [tails.log_cdf])
    return graph.apply("Softmax", etas, axis=1), choices
