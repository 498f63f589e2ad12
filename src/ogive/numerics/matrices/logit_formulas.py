"""The logit's formulas in the array API standard, for NumPy and for a GPU's library alike.

`xp` is the arrays' library. `eta` holds the linear predictors: one column for two classes, and
otherwise a column for each class, whose probabilities p are the softmax. `labels` is a column of
class numbers, and `weights` a column or a number. No formula computes 1 - p, which would lose its
digits as p nears 1.
"""

from typing import Any


def cross_entropy(xp: Any, eta: Any, labels: Any, weights: Any) -> tuple[Any, Any]:
    """The sum of ``-weight * log(p[label])``, and its derivatives by `eta`, in that shape."""
    if eta.shape[1] == 1:
        signs = 1 - 2 * xp.astype(labels, eta.dtype)
        log_odds_against = signs * eta
        losses = xp.logaddexp(xp.zeros_like(eta), log_odds_against)
        return xp.sum(losses * weights), xp.exp(log_odds_against - losses) * (signs * weights)
    shifted = eta - xp.max(eta, axis=1, keepdims=True)
    is_label, of_label, powers = _split_at_labels(xp, shifted, labels)
    others = xp.sum(powers, axis=1, keepdims=True)
    losses = xp.log1p(others + xp.expm1(of_label)) - of_label
    derivatives = xp.where(is_label, -others, powers) * (weights / (others + xp.exp(of_label)))
    return xp.sum(losses * weights), derivatives


def log_probabilities(xp: Any, eta: Any) -> Any:
    """The logarithm of each row's probability of each class, of shape (rows, classes)."""
    if eta.shape[1] == 1:
        log_odds_against = xp.concat([eta, -eta], axis=1)
        return -xp.logaddexp(xp.zeros_like(log_odds_against), log_odds_against)
    likeliest = xp.argmax(eta, axis=1, keepdims=True)
    shifted = eta - xp.take_along_axis(eta, likeliest, axis=1)
    _, _, powers = _split_at_labels(xp, shifted, likeliest)
    return shifted - xp.log1p(xp.sum(powers, axis=1, keepdims=True))


def variances(xp: Any, eta: Any) -> Any:
    """``p * (1 - p)`` in the shape of `eta`: the loss's second derivative by each entry."""
    if eta.shape[1] == 1:
        odds = xp.exp(-xp.abs(eta))
        return odds / (1 + odds) ** 2
    logs = log_probabilities(xp, eta)
    return -xp.exp(logs) * xp.expm1(logs)


def _split_at_labels(xp: Any, eta: Any, labels: Any) -> tuple[Any, Any, Any]:
    """The labels' indicators, each row's `eta` at its label, and exp(eta) with a zero there."""
    classes = xp.arange(eta.shape[1], dtype=labels.dtype, device=labels.device)
    is_label = labels == classes
    of_label = xp.take_along_axis(eta, labels, axis=1)
    return is_label, of_label, xp.where(is_label, 0.0, xp.exp(eta))
