"""The engineer's front door: classes that follow scikit-learn's conventions."""

from ogive.estimators.logistic import LogisticRegression

__all__ = ["LogisticRegression"]
