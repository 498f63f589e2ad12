"""The logit's formulas in the array API standard, for NumPy and for a device alike.

`xp` is the arrays' library. `linear_predictors` are linear predictors: one column for two classes, and
otherwise a column for each class. `labels` is a column of class numbers, and `weights` a column or
a number. No formula computes 1 - p, which would lose its digits as p nears 1.
"""

from typing import Any


def cross_entropy(xp: Any, scores: Any, labels: Any, weights: Any) -> tuple[Any, Any]:
    """The sum of -weight * log(p[label]), and its derivatives by the scores."""
    if scores.shape[1] == 1:
        signs = 1 - 2 * xp.astype(labels, scores.dtype)
        log_odds_against = signs * scores
        losses = xp.logaddexp(xp.zeros_like(scores), log_odds_against)
        return xp.sum(losses * weights), xp.exp(log_odds_against - losses) * (signs * weights)
    shifted = scores - xp.max(scores, axis=1, keepdims=True)
    is_label, of_label, powers = _apart(xp, shifted, labels)
    others = xp.sum(powers, axis=1, keepdims=True)
    losses = xp.log1p(others + xp.expm1(of_label)) - of_label
    derivatives = xp.where(is_label, -others, powers) * (weights / (others + xp.exp(of_label)))
    return xp.sum(losses * weights), derivatives


def log_probabilities(xp: Any, scores: Any) -> Any:
    """The logarithm of each row's probability of each class."""
    if scores.shape[1] == 1:
        log_odds_against = xp.concat([scores, -scores], axis=1)
        return -xp.logaddexp(xp.zeros_like(log_odds_against), log_odds_against)
    likeliest = xp.argmax(scores, axis=1, keepdims=True)
    shifted = scores - xp.take_along_axis(scores, likeliest, axis=1)
    powers = _apart(xp, shifted, likeliest)[2]
    return shifted - xp.log1p(xp.sum(powers, axis=1, keepdims=True))


def variances(xp: Any, scores: Any) -> Any:
    """p * (1 - p) for each score: the loss's second derivative along it."""
    if scores.shape[1] == 1:
        odds = xp.exp(-xp.abs(scores))
        return odds / (1 + odds) ** 2
    logs = log_probabilities(xp, scores)
    return -xp.exp(logs) * xp.expm1(logs)


def _apart(xp: Any, shifted: Any, labels: Any) -> tuple[Any, Any, Any]:
    """The labels' indicators, their scores, and exp(score) of all other classes."""
    classes = xp.arange(shifted.shape[1], dtype=labels.dtype, device=labels.device)
    is_label = labels == classes
    of_label = xp.take_along_axis(shifted, labels, axis=1)
    return is_label, of_label, xp.where(is_label, 0.0, xp.exp(shifted))
