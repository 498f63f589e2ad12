"""Logistic regression that is right at its defaults, fast, and explains itself."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ogive.errors import DataWarning, FitError, InputError, OutputError, SeparationWarning

if TYPE_CHECKING:
    from ogive.analysis import Analysis, compare, evaluate, fit
    from ogive.estimators import (
        AutoLogisticRegression,
        LogisticRegression,
        LogisticRegressionCV,
        NeuralNetwork,
        regularisation_path,
    )
    from ogive.export.onnx import to_onnx
    from ogive.export.sql import to_sql
    from ogive.model import Model, load

__version__ = "0.1.0.dev0"
__all__ = [
    "Analysis",
    "AutoLogisticRegression",
    "DataWarning",
    "FitError",
    "InputError",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Model",
    "NeuralNetwork",
    "OutputError",
    "SeparationWarning",
    "compare",
    "evaluate",
    "fit",
    "load",
    "regularisation_path",
    "to_onnx",
    "to_sql",
]

# Imported on first use, so that each job pays only for the libraries that it needs.
_HOMES = {
    "Analysis": "analysis",
    "compare": "analysis",
    "evaluate": "analysis",
    "fit": "analysis",
    "AutoLogisticRegression": "estimators",
    "LogisticRegression": "estimators",
    "LogisticRegressionCV": "estimators",
    "regularisation_path": "estimators",
    "NeuralNetwork": "estimators",
    "Model": "model",
    "load": "model",
    "to_onnx": "export.onnx",
    "to_sql": "export.sql",
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("ogive.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'ogive' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"ogive.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
