"""From scores to probabilities: the sigmoid for a vector of scores, softmax for a matrix."""

import numpy as np

from ogive.arrays import Floats, Mask
from ogive.design.base import NOTHING, frozen
from ogive.kernels import losses
from ogive.kernels.threads import each, spans


def probabilities(scores: Floats) -> Floats:
    """A column for each class."""
    classes = 2 if scores.ndim == 1 else scores.shape[1]
    link = losses.sigmoid_pairs if scores.ndim == 1 else losses.softmax_rows
    scores = np.ascontiguousarray(scores)
    out = np.empty((len(scores), classes))
    each(
        lambda span: link(scores[span[0] : span[1]], out[span[0] : span[1]].reshape(-1)),
        spans(len(scores), 5 * classes),
    )
    return out


def log_probabilities(scores: Floats) -> Floats:
    """Their logarithms, which stay finite where the probabilities round to 0."""
    if scores.ndim == 1:
        return -np.logaddexp(0.0, scores[:, None] * [1.0, -1.0])
    shifted = scores - scores.max(axis=1, keepdims=True)
    others = np.exp(shifted)
    others[np.arange(len(scores)), shifted.argmax(axis=1)] = 0.0
    logarithms: Floats = shifted - np.log1p(others.sum(axis=1, keepdims=True))
    return logarithms


def sigmoid(scores: Floats) -> Floats:
    """1 / (1 + exp(-score)) of every entry."""
    scores = np.ascontiguousarray(scores)
    out = np.empty_like(scores)
    losses.sigmoid(scores.reshape(-1), out.reshape(-1))
    return out


def rest_normalised(scores: Floats) -> Floats:
    """Scores whose softmax is the one-against-the-rest probabilities, scaled to sum to 1."""
    with np.errstate(invalid="ignore"):
        return np.asarray(-np.logaddexp(0.0, -scores))


def cross_entropy(scores: Floats, events: Mask, weights: Floats | None) -> float:
    """The summed log-loss of log-odds."""
    stored = NOTHING if weights is None else frozen(np.ascontiguousarray(weights, np.float64))
    return losses.residuals(scores.copy(), frozen(events.astype(np.int32)), stored)
