"""All that the page keeps of a model's predictions. Its size does not depend on the rows."""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import NORMAL_975, Floats, Ints, Mask
from ogive.metrics import tallies
from ogive.model import Model

MOST_CLASSES = 6
_CURVE_POINTS = 150
_MOST_BINS, _FEWEST_IN_BIN = 10, 15
# In ten-thousandths: every hundredth, and finer at the ends, where a rare class is decided.
_TAIL = np.array([1, 2, 5, *range(10, 100, 10), 150])
_STOPS = np.concatenate([np.arange(0, 10_001, 100), _TAIL, 10_000 - _TAIL]) / 10_000


@dataclass(frozen=True, eq=False)
class ClassCurves:
    """One class against the others. Each array has a row for each coordinate."""

    label: str
    share: float
    #: False positive rate and recall.
    roc: Floats
    #: Recall and precision.
    precision_recall: Floats
    #: Each bin's mean probability, and its observed share with the 95% limits of that.
    calibration: Floats


@dataclass(frozen=True, eq=False)
class Predictions:
    """`rows` names the rows, as in "the held-out rows". `shares` has an entry for each class.

    With two classes, `counts` has a row for each of `thresholds`: the weight of true negatives,
    false positives, false negatives and true positives. With more, both are empty.
    """

    rows: str
    shares: Floats
    curves: list[ClassCurves]
    thresholds: Floats
    counts: Floats


def summarise(
    model: Model,
    scores: Floats,
    labels: Ints,
    weights: Floats | None,
    rows: str,
    *,
    is_sample: bool = False,
) -> Predictions:
    """Summarise scores against the true classes' indices.

    In a weighted sample of a larger table, a weight is not a count of observations that were
    seen, so it does not narrow the calibration intervals.
    """
    are_counts = model.weights_are_counts and not is_sample
    whole = model.weights_are_counts or weights is None
    weights = np.ones(len(labels)) if weights is None else weights
    p, size = model.probabilities(scores), len(model.classes)
    shares = np.bincount(labels, weights, size) / weights.sum()
    event = model.family.event
    curves = [
        ClassCurves(
            model.class_names[k],
            float(shares[k]),
            # Scores keep apart the rows whose probabilities round to 1.
            *_ranking(p[:, k] if event is None else scores[:, 0], labels == k, weights),
            _calibration(p[:, k], labels == k, weights, are_counts),
        )
        for k in shown_classes(model, shares)
        if 0 < np.count_nonzero(labels == k) < len(labels)
    ]
    if event is None:
        return Predictions(rows, shares, curves, np.empty(0), np.empty((0, 4)))
    thresholds = np.union1d(_STOPS, [model.threshold])
    counts = _counts(p[:, event], labels == event, weights, thresholds)
    return Predictions(rows, shares, curves, thresholds, counts.round() if whole else counts)


def shown_classes(model: Model, shares: Floats) -> list[int]:
    """The commonest of the classes that are worth stating."""
    classes = model.family.reported_classes
    return [classes[k] for k in commonest(shares[classes], MOST_CLASSES)]


def commonest(shares: Floats, most: int) -> Ints:
    """The places of the largest shares, in their own order."""
    return np.sort(np.argsort(-shares, kind="stable")[:most])


def _counts(p: Floats, events: Mask, weights: Floats, thresholds: Floats) -> Floats:
    reached = np.searchsorted(thresholds, p, side="right")
    columns = []
    for side in (~events, events):
        between = np.bincount(reached[side], weights[side], len(thresholds) + 1)
        columns += [np.cumsum(between)[:-1], np.cumsum(between[::-1])[::-1][1:]]
    return np.column_stack(columns).astype(np.float64)


def _ranking(scores: Floats, events: Mask, weights: Floats) -> tuple[Floats, Floats]:
    found, mistaken = (np.cumsum(side[::-1]) for side in tallies(scores, events, weights)[1:])
    recall, precision = found / found[-1], found / (found + mistaken)
    roc = np.pad([mistaken / mistaken[-1], recall], ((0, 0), (1, 0)))
    return _thinned(roc), _thinned(np.array([recall, precision]))


def _thinned(curve: Floats) -> Floats:
    """The points on either side of evenly spaced places along a curve, so that corners stay."""
    length = np.append(0, np.cumsum(np.abs(np.diff(curve)).sum(axis=0)))
    after = np.searchsorted(length, np.linspace(0, length[-1], _CURVE_POINTS))
    return curve[:, np.union1d(after, after - 1).clip(0, len(length) - 1)]


def _calibration(p: Floats, events: Mask, weights: Floats, are_counts: bool) -> Floats:
    """Bins of about equal weight that keep ties together, with Wilson's intervals."""
    observations = weights.sum() if are_counts else len(p)
    wanted = int(np.clip(observations // _FEWEST_IN_BIN, 1, _MOST_BINS))
    edges = np.quantile(
        p, np.arange(1, wanted + 1) / wanted, weights=weights, method="inverted_cdf"
    )
    bins = np.searchsorted(edges[:-1], p)
    sums = np.array([np.bincount(bins, weights * x) for x in (1.0, p, events, weights)])
    total, expected, observed, squares = sums[:, sums[0] > 0]
    share, blur = observed / total, NORMAL_975**2 / (total if are_counts else total**2 / squares)
    reach = np.sqrt(blur * share * (1 - share).clip(0) + blur**2 / 4)
    low, high = ((share + blur / 2 + side) / (1 + blur) for side in (-reach, reach))
    return np.array([expected / total, share, low, high])
