"""The whole graph: scores, hidden layers, probabilities and the predicted class."""

import json

import numpy as np
import onnx
from onnx import TensorProto

from ogive._util.arrays import Floats
from ogive._util.errors import InputError
from ogive.export.link_formulas import probability_between
from ogive.export.onnx.graph import Graph, values_of
from ogive.export.onnx.linear_predictors import OnnxScores, input_names
from ogive.export.output_columns import export_form
from ogive.model.families.expressions import Symbol
from ogive.model.model import Model
from ogive.model.terms.matrix import Matrix


def onnx_model(model: Model) -> onnx.ModelProto:
    """The model as a graph in double precision."""
    if "" in model.class_names:
        raise InputError("ONNX cannot express the class '', which marks a row without a score.")
    if not model.groups.predicts_rowwise:
        raise InputError(
            "A row of a matched set has a probability only beside the others in it, and a runtime "
            "may batch rows as it likes. Export the model to SQL."
        )
    if isinstance(model.features, Matrix) and model.offset is None:
        graph = Graph(["X"])
        X = graph.input("X", TensorProto.DOUBLE, "Numbers.", [model.features.n_columns])
        scores = _layer(graph, X, model.layers[0])
    else:
        graph = Graph(input_names(model))
        scores = OnnxScores(graph, model.in_points()).build()
    if (card := model.card) is not None:
        points = graph.apply("Cast", graph.apply("Squeeze", scores, [1]), to=TensorProto.INT64)
        scores = graph.apply("Add", graph.apply("Mul", scores, card.slope), card.origin)
    # Infinity less itself is NaN, so this is 0 for a row whose scores are all finite.
    fault = graph.apply("ReduceSum", graph.apply("Sub", scores, scores), [1])
    for layer in model.layers[1:]:
        scores = _layer(graph, _sigmoid(graph, scores), layer)
    form = {"sigmoid": _binary, "cumulative": _ordered}.get(export_form(model), _several)
    probabilities, choices = form(graph, model, scores)
    choices = graph.apply("Where", graph.apply("IsNaN", fault), len(model.classes), choices)
    labels = np.array([*model.class_names, ""], dtype=object)
    prediction = graph.apply("Gather", labels, graph.apply("Squeeze", choices, [1]))
    graph.output("prediction", prediction, TensorProto.STRING)
    probabilities = graph.apply("Add", probabilities, fault)
    graph.output("probabilities", probabilities, TensorProto.DOUBLE, [len(model.classes)])
    if card is not None:
        graph.output("score", points, TensorProto.INT64)
    return graph.finish({"classes": json.dumps(model.class_names)})


def _layer(graph: Graph, inputs: str, coef: Floats) -> str:
    return graph.apply("Add", graph.apply("MatMul", inputs, coef[:, 1:].T), coef[:, 0])


def _sigmoid(graph: Graph, scores: str) -> str:
    """Spelled out, since a runtime's own operator may round small values to 0."""
    odds_against = graph.apply("Exp", graph.apply("Neg", scores))
    return graph.apply("Div", 1.0, graph.apply("Add", odds_against, 1.0))


def _binary(graph: Graph, model: Model, score: str) -> tuple[str, str]:
    (event,) = model.family.reported_classes
    tails = model.family.link.tails_expression(Symbol.of(score))
    positive, negative = values_of(graph, [tails.cdf, tails.survival])
    in_order = (negative, positive) if event else (positive, negative)
    probabilities = graph.apply("Concat", *in_order, axis=1)
    is_below = graph.apply("Less", positive, float(model.threshold))
    return probabilities, graph.apply("Where", is_below, 1 - event, event)


def _ordered(graph: Graph, model: Model, scores: str) -> tuple[str, str]:
    # A score is x'b less a threshold, so F of its negative is the probability up to that class.
    tails = model.family.link.tails_expression(-Symbol.of(scores))
    cdf, survival = values_of(graph, [tails.cdf, tails.survival])

    def padded(matrix: str, before: int, after: int, value: float) -> Symbol:
        return Symbol.of(graph.apply("Pad", matrix, [0, before, 0, after], value))

    lower = padded(cdf, 1, 0, 0.0), padded(survival, 1, 0, 1.0)
    upper = padded(cdf, 0, 1, 1.0), padded(survival, 0, 1, 0.0)
    (probabilities,) = values_of(graph, [probability_between(lower, upper)])
    return probabilities, graph.apply("ArgMax", probabilities, axis=1)


def _several(graph: Graph, model: Model, scores: str) -> tuple[str, str]:
    choices = graph.apply("ArgMax", scores, axis=1)
    if export_form(model) == "normalised sigmoids":
        tails = model.family.link.tails_expression(Symbol.of(scores))
        (scores,) = values_of(graph, [tails.log_cdf])
    return graph.apply("Softmax", scores, axis=1), choices
