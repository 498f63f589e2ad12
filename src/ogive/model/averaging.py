"""The log-odds of a risk that is averaged over a normal random effect.

With a linear predictor η and a variance σ², the risk is the integral of expit(η + σz) over a
standard normal z. Python, SQL and ONNX all take it by the one trapezoid rule that is defined here,
so they agree to rounding. Its error is under 1e-8 up to σ = 4, and under 1e-4 for any σ.
"""

import math
from collections.abc import Iterator
from typing import Final

import numpy as np
from scipy import special

from ogive.arrays import Floats
from ogive.terms import Inputs, Terms

NODES: Final = np.linspace(-7.0, 7.0, 57)
WEIGHTS: Final = special.softmax(-(NODES**2) / 2)
#: The nodes are too far apart for a larger variance. Beyond it the risk depends on little but
#: η / sqrt(σ² + π²/3), so η and σ are scaled down together.
MOST_VARIANCE: Final = 64.0
LOGISTIC_VARIANCE: Final = math.pi**2 / 3
#: The exponential of anything lower adds nothing to a node's, and could underflow.
LEAST_EXPONENT: Final = -200.0


def effect_variances(terms: Terms, inputs: Inputs) -> Floats:
    """What each grouping's unknown effects add to each row's variance, of shape (groupings, rows).

    A made-up row, which names no group, is of a new one.
    """
    variances = np.zeros((len(terms.random), inputs.n_rows))
    for k, (grouping, varying) in enumerate(terms.varying):
        if grouping.covariance_root or grouping.group_roots:
            columns = varying.linear_predictors(inputs, np.eye(varying.width)[grouping.first :])
            roots = grouping.roots[inputs.codes.get(grouping.label, -1)]
            with np.errstate(invalid="ignore", over="ignore"):
                variances[k] = ((columns[:, :, None] * roots).sum(axis=1) ** 2).sum(axis=1)
    return variances


def averaged_scores(terms: Terms, inputs: Inputs, scores: Floats) -> Floats:
    """Scores of shape (rows, 1), with any offset in them, averaged over the unknown effects."""
    if not terms.random:
        return scores
    return averaged_log_odds(scores[:, 0], effect_variances(terms, inputs).sum(axis=0))[:, None]


def _scaled(variances: Floats) -> tuple[Floats, Floats]:
    """The factor on each linear predictor, and the standard deviation that goes with it."""
    capped = np.minimum(variances, MOST_VARIANCE)
    return np.sqrt((capped + LOGISTIC_VARIANCE) / (variances + LOGISTIC_VARIANCE)), np.sqrt(capped)


def _rule() -> Iterator[tuple[float, float]]:
    return zip(NODES.tolist(), WEIGHTS.tolist(), strict=True)


def averaged_log_odds(predictors: Floats, variances: Floats) -> Floats:
    """For vectors of η and σ². Where σ² is zero, the result is η to the bit.

    The rarer outcome's risk is exp(a) * sum(w / (exp(a) + exp(-σz))) with a = -|η|, whose
    logarithm stays finite however small the risk is.
    """
    averaged = predictors.copy()
    if not len(rows := np.flatnonzero(variances > 0)):
        return averaged
    with np.errstate(invalid="ignore"):
        factors, spreads = _scaled(variances[rows])
        exponents = -np.abs(predictors[rows]) * factors
        odds = np.exp(np.maximum(exponents, LEAST_EXPONENT))
        # Node by node, so that equal rows get equal bits.
        sums = sum(weight / (odds + np.exp(-spreads * node)) for node, weight in _rule())
        of_rarer = exponents + np.log(sums / (1 - odds * sums))
        averaged[rows] = -np.sign(predictors[rows]) * of_rarer
    return averaged


def averaged_risk_derivatives(predictors: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """The averaged risk's derivatives by η, and by σ²."""
    factors, spreads = _scaled(variances)
    spreads = np.maximum(spreads, 1e-4)  # the derivative by σ is divided by σ
    by_predictor = np.zeros_like(predictors)
    by_spread = np.zeros_like(predictors)
    for node, weight in _rule():
        at_node = factors * predictors + spreads * node
        density = weight * special.expit(at_node) * special.expit(-at_node)
        by_predictor += density
        by_spread += density * node
    return factors * by_predictor, factors**2 * by_spread / (2 * spreads)
