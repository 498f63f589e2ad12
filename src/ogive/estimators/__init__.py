"""The engineer's front door: classes that follow scikit-learn's conventions."""

from ogive.extras import import_optional

import_optional("sklearn", "An estimator in scikit-learn's style")

from ogive.estimators.auto import AutoLogisticRegression
from ogive.estimators.logistic import LogisticRegression
from ogive.estimators.network import NeuralNetwork
from ogive.estimators.ordinal import OrdinalRegression
from ogive.estimators.path import regularisation_path
from ogive.estimators.scorecard import Scorecard
from ogive.estimators.validated import LogisticRegressionCV
