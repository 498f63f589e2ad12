"""A model as an ONNX graph, from raw columns to probabilities."""

from typing import TYPE_CHECKING, Any

from ogive._util.extras import import_optional
from ogive.export.dates import dated_for_export
from ogive.model.model import as_model
from ogive.tables.as_of import DateOrColumn

if TYPE_CHECKING:
    import onnx


def to_onnx(model: Any, *, as_of: DateOrColumn | None = None) -> "onnx.ModelProto":
    """The model for any ONNX runtime. Write `.SerializeToString()` to a file, or run it.

    `model` is a model file, a loaded model, an analysis or a fitted estimator. The graph takes a
    vector for each column: doubles with NaN for missing values, dates as days since 1970, and
    levels as strings. A model that was fitted on a bare matrix takes one matrix of doubles, `X`.
    Its outputs are `prediction` and `probabilities`, and a scorecard's `score`. For a model fitted
    with `as_of`, that is the date or column that the graph counts dates back from.
    """
    import_optional("onnx", "Exporting to ONNX")
    from ogive.export.onnx.probabilities import onnx_model

    return onnx_model(dated_for_export(as_model(model), as_of))
