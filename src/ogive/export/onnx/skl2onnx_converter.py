"""The converter by which skl2onnx exports an ogive estimator, alone or in a pipeline.

The model's own graph is copied into skl2onnx's, between nodes that adapt its inputs and outputs to
that library's conventions. A *variable* is skl2onnx's record of a tensor's name, type and shape.
The graph computes in double precision, whatever type comes in and goes out.
"""

from typing import Any, Final

import numpy as np
from onnx import TensorProto, helper

from ogive._util.arrays import Array
from ogive._util.errors import InputError
from ogive._util.lazy import LazyModule
from ogive.export.onnx.graph import OPSETS, Graph
from ogive.export.onnx.probabilities import predictions
from ogive.model.model import Model, as_model
from ogive.model.terms.design import Terms
from ogive.model.terms.matrix import Matrix
from ogive.tables.formatting import listed

# Importing skl2onnx calls `register`, so this module must be complete before that starts.
skl2onnx: Final = LazyModule("skl2onnx")
data_types: Final = LazyModule("skl2onnx.common.data_types")
utils_classifier: Final = LazyModule("skl2onnx.common.utils_classifier")

#: The options of skl2onnx's own linear classifiers, with their values.
_OPTIONS: Final = {
    "zipmap": [True, False, "columns"],
    "nocl": [True, False],
    "output_class_labels": [True, False],
    "raw_scores": [True, False],
}
#: The label of a row that cannot be predicted, where classes are numbers. For text it is "".
NO_CLASS: Final = np.iinfo(np.int64).min
# From this version on, operators such as Unsqueeze take their axes as the graph gives them.
_LEAST_OPSET: Final = 13
# skl2onnx refuses the newest version of the domain ai.onnx.ml, of which the graph needs nothing.
_ML_OPSET: Final = 2
_INTEGERS: Final = (TensorProto.INT32, TensorProto.INT64)


def register(estimator_class: type) -> None:
    """Tell skl2onnx how to export the instances of one class."""
    skl2onnx.update_registered_converter(
        estimator_class, "OgiveClassifier", _declare_outputs, _convert, options=_OPTIONS
    )


def _labels(scope: Any, estimator: Any) -> Array:
    """What the graph calls each of `classes_`, as text or as 64-bit integers."""
    classes: Array = utils_classifier.get_label_classes(scope, estimator)
    if all(isinstance(label, str) for label in classes):
        return classes.astype(object)
    if classes.dtype.kind not in "biuf" or (classes.astype(np.int64) != classes).any():
        raise InputError(
            f"skl2onnx needs classes that are text or whole numbers, and {classes[0]!r} is neither."
        )
    return classes.astype(np.int64)


def _declare_outputs(operator: Any) -> None:
    """Set the types and shapes of the two outputs: the label, and a number for each class."""
    estimator = operator.raw_operator
    as_model(estimator)  # refuses one that is not fitted
    labels = _labels(operator.scope_inst, estimator)
    n_rows = operator.inputs[0].get_first_dimension()
    label, probabilities = operator.outputs
    kind = data_types.StringTensorType if labels.dtype == object else data_types.Int64TensorType
    label.set_type(kind([n_rows]))
    # ONNX's ZipMap takes no doubles.
    is_mapped = any(user.type == "SklearnZipMap" for user in probabilities.operators_inputs_)
    kind = data_types.FloatTensorType if is_mapped else type(probabilities.type)
    probabilities.set_type(kind([n_rows, len(labels)]))


def _convert(scope: Any, operator: Any, container: Any) -> None:
    """Add an estimator's nodes to skl2onnx's `container`."""
    estimator = operator.raw_operator
    model = as_model(estimator)
    graph, etas, probabilities, choices, _ = predictions(model)
    # An ordinal model has its classes from the lowest up, and the estimator has them sorted.
    places = [model.classes.tolist().index(label) for label in estimator.classes_.tolist()]
    labels = _labels(scope, estimator)[np.argsort(places)]
    labels = np.append(labels, "" if labels.dtype == object else NO_CLASS)
    if container.get_options(estimator, {"raw_scores": False})["raw_scores"]:
        by_class = _raw_scores(graph, estimator, etas)
    else:
        by_class = graph.apply("Gather", probabilities, places, axis=1)

    label_variable, by_class_variable = operator.outputs
    by_class = graph.apply("Cast", by_class, to=data_types.guess_proto_type(by_class_variable.type))
    label = graph.apply("Gather", labels, choices)
    inputs = {graph.unique("input"): variable for variable in operator.inputs}
    _feed_inputs(graph, model, estimator, inputs)
    shared = inputs | {label: label_variable, by_class: by_class_variable}
    _copy(graph, {name: variable.onnx_name for name, variable in shared.items()}, scope, container)


def _raw_scores(graph: Graph, estimator: Any, etas: str) -> str:
    """The `decision_function`. As for scikit-learn's classifiers, two classes get -η and η."""
    if not hasattr(estimator, "decision_function"):
        raise InputError(
            f"{type(estimator).__name__} has no linear predictor for each class, so it cannot be "
            "exported with the option raw_scores."
        )
    return graph.apply("Mul", etas, [-1.0, 1.0]) if len(estimator.classes_) == 2 else etas


def _feed_inputs(graph: Graph, model: Model, estimator: Any, variables: dict[str, Any]) -> None:
    """Compute the graph's inputs from skl2onnx's `variables`, which go by their names in it."""
    columns = _columns(estimator, model, variables)
    matrices = {
        name: graph.as_column(name) if len(variable.type.shape) == 1 else name
        for name, variable in variables.items()
    }
    if isinstance(model.features, Matrix):
        parts = [
            _cast(graph, matrices[name], variable, TensorProto.DOUBLE, variable.raw_name)
            for name, variable in variables.items()
        ]
        graph.compute_input("X", graph.apply("Concat", *parts, axis=1))
        return
    for column, dtype in graph.input_types().items():
        name, position = columns[column]
        cells = graph.apply("Gather", matrices[name], position, axis=1)
        graph.compute_input(column, _cast(graph, cells, variables[name], dtype, column))


def _columns(estimator: Any, model: Model, variables: dict[str, Any]) -> dict[str, tuple[str, int]]:
    """For each column of the estimator's X, its variable and its position in that.

    As in `predict`, a frame's columns are matched by name, and anything else by position.
    """
    by_name = {variable.raw_name: (name, 0) for name, variable in variables.items()}
    n_columns = getattr(estimator, "n_features_in_", model.features.width - 1)
    names = list(getattr(estimator, "feature_names_in_", Matrix(n_columns).columns()))
    widths = [(*variable.type.shape, 1)[1] for variable in variables.values()]
    if set(widths) == {1} and isinstance(model.features, Terms):
        needed = model.table_columns()
        if by_name.keys() >= set(needed):
            return by_name
        if len(variables) > 1 and hasattr(estimator, "feature_names_in_"):
            absent = [name for name in needed if name not in by_name]
            raise InputError(f"skl2onnx was given no input for the columns {listed(absent)}.")
    if widths in ([None], [0]):  # the step before does not declare its width
        widths = [n_columns]
    if None in widths or sum(widths) != n_columns:
        raise InputError(
            f"skl2onnx gives {type(estimator).__name__} inputs of the widths {widths}, but it was "
            f"fitted on {n_columns} columns."
        )
    places = [
        (name, j) for name, width in zip(variables, widths, strict=True) for j in range(width)
    ]
    return dict(zip(names, places, strict=True))


def _cast(graph: Graph, cells: str, variable: Any, dtype: int, column: str) -> str:
    """Some `cells` of a variable as the doubles, or the strings of levels, that the model reads."""
    given = data_types.guess_proto_type(variable.type)
    if dtype == TensorProto.STRING and given not in (TensorProto.STRING, *_INTEGERS):
        raise InputError(f"Column {column!r} holds categories, so give it as strings or integers.")
    if dtype == TensorProto.DOUBLE and given == TensorProto.STRING:
        raise InputError(f"Column {column!r} holds numbers or dates, but is given as strings.")
    return cells if given == dtype else graph.apply("Cast", cells, to=dtype)


def _copy(graph: Graph, names: dict[str, str], scope: Any, container: Any) -> None:
    """Copy a graph into the `container`. Its tensors get new names there, unless in `names`."""

    def renamed(name: str) -> str:
        if name not in names:
            names[name] = scope.get_unique_variable_name(name)
        return names[name]

    nodes, constants = graph.contents()
    has_levels = any(node.op_type == "RegexFullMatch" for node in nodes)
    least_opset = OPSETS[""] if has_levels else _LEAST_OPSET
    if container.target_opset < least_opset:
        raise InputError(
            f"This model needs a target_opset of at least {least_opset}, and not "
            f"{container.target_opset}."
        )
    for constant in constants:
        # As a node, since the container would drop the strings of a ready tensor.
        container.add_node("Constant", [], [renamed(constant.name)], value=constant)
    for node in nodes:
        container.add_node(
            node.op_type,
            [*map(renamed, node.input)],
            [*map(renamed, node.output)],
            op_domain=node.domain,
            op_version=_ML_OPSET if node.domain else None,
            name=scope.get_unique_operator_name(node.op_type),
            **{field.name: helper.get_attribute_value(field) for field in node.attribute},
        )
