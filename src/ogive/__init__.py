"""Logistic regression that is right at its defaults, fast, and explains itself."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ogive import forks  # which must see any fork, also one before ogive is first used
from ogive.errors import DataWarning, FitError, InputError, OutputError, SeparationWarning
from ogive.version import __version__

if TYPE_CHECKING:
    from ogive.analysis import Analysis, compare, evaluate, fit, pool
    from ogive.estimators import (
        AutoLogisticRegression,
        LogisticRegression,
        LogisticRegressionCV,
        NeuralNetwork,
        OrdinalRegression,
        Scorecard,
        regularisation_path,
    )
    from ogive.export.onnx import to_onnx
    from ogive.export.sql import to_sql
    from ogive.model import Model, load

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
_HOMES = {
    "analysis": "Analysis compare evaluate fit pool",
    "estimators": "AutoLogisticRegression LogisticRegression LogisticRegressionCV NeuralNetwork",
    "estimators.ordinal": "OrdinalRegression",
    "estimators.path": "regularisation_path",
    "estimators.scorecard": "Scorecard",
    "export.onnx": "to_onnx",
    "export.sql": "to_sql",
    "model": "Model load",
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module("ogive.plots")
    for home, names in _HOMES.items():
        if name in names.split():
            return globals().setdefault(name, getattr(import_module(f"ogive.{home}"), name))
    raise AttributeError(f"module 'ogive' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
