"""The dual objective of a logit under a ridge, which is a lower bound on the minimum.

Let p be any probabilities of a row's classes, and u = p - y their difference from its outcome. By
Fenchel's inequality the row's loss at η is at least u η + H(p), where H is the entropy. Summing
over the rows, with weights c, and minimising over the coefficients gives

    D = sum of c (H(p) + u offset) - sum of (X'cu) ** 2 / ridge / 2.

An unpenalised intercept also needs the sum of c u to be zero. The gaps in duality_gap.py take their
dual point from the coefficients. This bound is for a solver that has its own.
"""

import math
from typing import Final

import numpy as np

from ogive._util.arrays import Floats
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.logistic import LogisticObjective

_TINY: Final = 1e-300  # keeps a logarithm finite, where it is multiplied by zero


def dual_objective(objective: LogisticObjective, wrong: Floats) -> float:
    """A lower bound on the minimum of a logit in memory, with a ridge on every slope.

    `wrong` has any probabilities of the classes that each row did not have. For two classes it is
    a vector. Otherwise its shape is (rows, classes), with a zero at each row's own class.
    """
    data = objective.data.in_memory
    if objective.fit_intercept:
        wrong = (wrong.T * _balancing_factors(data, wrong).take(data.labels)).T
    derivatives = data.weighted(loss_derivatives(data, wrong))
    gradient = data.design.sums(derivatives)[:, 1:]
    value = entropy(data, wrong) - float(np.vdot(gradient, gradient / objective.ridge[1:])) / 2
    if data.offset is not None and wrong.ndim == 1:  # a softmax's offset cancels
        value += float(derivatives @ data.offset)
    return value if math.isfinite(value) else -math.inf


def loss_derivatives(data: Block, wrong: Floats) -> Floats:
    """u = p - y, unweighted, in the shape of the probabilities of the `wrong` classes."""
    if wrong.ndim == 1:
        return wrong * (1 - 2 * data.targets.labels)
    return data.nominal.class_derivatives(wrong, data.labels)


def entropy(data: Block, wrong: Floats) -> float:
    """The weighted sum of the rows' entropies, from the probabilities of the `wrong` classes."""
    error = np.minimum(wrong if wrong.ndim == 1 else wrong.sum(axis=1), 1 - 1e-16)
    of_wrong = np.vdot(data.weighted(wrong), np.log(wrong + _TINY))
    return -float(of_wrong + data.weighted(1 - error) @ np.log1p(-error))


def _balancing_factors(data: Block, wrong: Floats) -> Floats:
    """A factor up to 1 on `wrong` in the rows of each class, after which c u sums to zero.

    Read `wrong` as flows from each row's class to the others. Every class must receive as much as
    it gives, so the factors are a Markov chain's stationary distribution. Zeros always do.
    """
    n_classes = data.n_classes
    weighted = data.weighted(wrong)
    if wrong.ndim == 1:
        factors = np.bincount(data.labels, weighted, 2)[::-1]
    else:
        flows = np.array([np.bincount(data.labels, to_class, n_classes) for to_class in weighted.T])
        generator = flows - np.diag(flows.sum(axis=0))
        # Its columns sum to zero, so the added constant only sets the sum of the factors.
        try:
            factors = np.linalg.solve(generator + flows.mean(), np.ones(n_classes))
        except np.linalg.LinAlgError:
            return np.zeros(n_classes)
    return factors / factors.max() if factors.min() > 0 else np.zeros(n_classes)
