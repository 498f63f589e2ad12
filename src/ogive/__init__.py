"""Logistic regression that is right at its defaults, fast, and explains itself."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, Final

# It must see any fork, also one before ogive is first used.
from ogive._util import forks as forks
from ogive._util.errors import DataWarning, FitError, InputError, OutputError, SeparationWarning
from ogive._util.version import __version__ as __version__

if TYPE_CHECKING:
    from ogive.api.analysis import Analysis
    from ogive.api.compare_and_pool import compare, pool
    from ogive.api.entry import fit
    from ogive.api.estimators.auto_and_scorecard import AutoLogisticRegression, Scorecard
    from ogive.api.estimators.cross_validation import LogisticRegressionCV, regularisation_path
    from ogive.api.estimators.logistic import LogisticRegression
    from ogive.api.estimators.network import NeuralNetwork
    from ogive.api.estimators.ordinal import OrdinalRegression
    from ogive.api.evaluation import evaluate
    from ogive.export.onnx import to_onnx
    from ogive.export.sql.query import to_sql
    from ogive.model.model import Model, load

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
    "OrdinalRegression",
    "OutputError",
    "Scorecard",
    "SeparationWarning",
    "compare",
    "evaluate",
    "fit",
    "load",
    "pool",
    "regularisation_path",
    "to_onnx",
    "to_sql",
]

# Imported on first use, so that each job pays only for the libraries that it needs.
_MODULES: Final = {
    "Analysis": "api.analysis",
    "AutoLogisticRegression": "api.estimators.auto_and_scorecard",
    "LogisticRegression": "api.estimators.logistic",
    "LogisticRegressionCV": "api.estimators.cross_validation",
    "Model": "model.model",
    "NeuralNetwork": "api.estimators.network",
    "OrdinalRegression": "api.estimators.ordinal",
    "Scorecard": "api.estimators.auto_and_scorecard",
    "compare": "api.compare_and_pool",
    "evaluate": "api.evaluation",
    "fit": "api.entry",
    "load": "model.model",
    "pool": "api.compare_and_pool",
    "regularisation_path": "api.estimators.cross_validation",
    "to_onnx": "export.onnx",
    "to_sql": "export.sql.query",
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("ogive.plots")
    if name not in _MODULES:
        raise AttributeError(f"module 'ogive' has no attribute {name!r}")
    module = import_module(f"ogive.{_MODULES[name]}")
    return globals().setdefault(name, getattr(module, name))


def __dir__() -> list[str]:
    return __all__
