"""A model as an ONNX graph, from raw columns to probabilities."""

from typing import TYPE_CHECKING, Any

from ogive._util.extras import import_optional
from ogive.model.model import as_model

if TYPE_CHECKING:
    import onnx


def to_onnx(model: Any) -> "onnx.ModelProto":
    """The model for any ONNX runtime. Write `.SerializeToString()` to a file, or run it.

    `model` is a model file, a loaded model, an analysis or a fitted estimator. The graph takes a
    vector for each column: doubles with NaN for missing values, dates as days since 1970, and
    levels as strings. A model that was fitted on a bare matrix takes one matrix of doubles, `X`.
    Its outputs are `prediction` and `probabilities`, and a scorecard's `score`.
    """
    import_optional("onnx", "Exporting to ONNX")
    from ogive.export.onnx.probabilities import onnx_model

    return onnx_model(as_model(model))
