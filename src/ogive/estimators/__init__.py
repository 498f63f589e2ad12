"""The engineer's front door: classes that follow scikit-learn's conventions."""

from ogive.estimators.auto import AutoLogisticRegression
from ogive.estimators.logistic import LogisticRegression
from ogive.estimators.network import NeuralNetwork

__all__ = ["AutoLogisticRegression", "LogisticRegression", "NeuralNetwork"]
