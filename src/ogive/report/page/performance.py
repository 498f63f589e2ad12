"""How well a model predicts, for the HTML report: its curves, and the threshold's slider.

`Predictions` reduces the rows' probabilities and true classes to curves and counts that stay small
however many rows there are. `performance_charts` and `slider` turn those into parts of the report.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Final

import msgspec
import numpy as np
from scipy.optimize import isotonic_regression

from ogive._util.arrays import Floats, Ints, Mask
from ogive._util.confidence import DEFAULT_CONFIDENCE, critical_value, level_text
from ogive.inference.metrics import delong, ranking_scores, tallies
from ogive.inference.results import ScoredRows
from ogive.inference.sampling_units import SamplingUnits, covariance_of_means
from ogive.model.effect_curves import commonest
from ogive.model.model import Model
from ogive.report.blocks import Block
from ogive.report.charts import Axis, Chart, Series, percent_axis, round_share
from ogive.report.formatting import count

#: The report describes at most so many classes, the commonest.
MOST_CLASSES: Final = 20
#: A ROC or precision-recall curve is thinned to about twice so many points.
_CURVE_POINTS: Final = 150
_MOST_CALIBRATION_BINS: Final = 10
_FEWEST_IN_BIN: Final = 15
# The slider's thresholds: every hundredth, and finer at the ends, where a rare class is decided.
_TAIL: Final = np.array([1, 2, 5, *range(10, 100, 10), 150])  # in ten-thousandths
_STOPS: Final = np.concatenate([np.arange(0, 10_001, 100), _TAIL, 10_000 - _TAIL]) / 10_000
_ZERO_AND_ONE: Final = np.array([0.0, 1.0])


class Predictions:
    """A model's probabilities for some `rows`, beside their true classes.

    A method that takes `k` sets the class with that index against all the others.

    Attributes
    ----------
    shares, means
        Each class's weighted share of the rows, and its mean predicted probability.
    classes
        The indices of the classes that the report describes. Of two, that is only the event.
    thresholds
        The slider's stops in ascending order, the model's own threshold among them.
    """

    def __init__(
        self, model: Model, rows: ScoredRows, confidence: float = DEFAULT_CONFIDENCE
    ) -> None:
        self.model = model
        self.rows = rows
        self.confidence = confidence
        self._probabilities = model.probabilities(rows.linear_predictors)
        self._ranking = ranking_scores(model, rows.linear_predictors)
        self._weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights
        totals = np.bincount(rows.labels, self._weights, len(model.classes))
        self.shares = totals / self._weights.sum()
        self.means = self._weights @ self._probabilities / self._weights.sum()
        reported = model.family.reported_classes
        self.classes = [reported[k] for k in commonest(self.shares[reported], MOST_CLASSES)]
        self.thresholds = np.union1d(_STOPS, [model.threshold])

    def auc_without_groups(self) -> float:
        """The AUC of a mixed model's fixed effects alone; of several classes, their mean."""
        terms = self.model.terms
        fixed = replace(self.model, features=msgspec.structs.replace(terms, random=[]))
        etas = fixed.table_linear_predictors(self.rows.table, terms.read(self.rows.table))
        scores = ranking_scores(fixed, etas).round(9)
        aucs = [
            delong(*tallies(column, self.rows.labels == k, self._weights))[0]
            for k, column in zip(fixed.family.reported_classes, scores.T, strict=True)
        ]
        return float(np.mean([auc for auc in aucs if auc is not None] or 0.5))

    def cheapest_thresholds(self, k: int) -> Floats:
        """The thresholds among which is the best one, whatever the two kinds of error cost.

        They are the corners of the ROC curve's convex hull, where an isotonic fit steps up.
        """
        p = self._probabilities[:, k]
        events, others = tallies(p, self.rows.labels == k, self._weights)
        fit = isotonic_regression(events / (events + others), weights=events + others)
        edges = [0.0, *np.unique(p).tolist(), 1.0]
        return np.array([0.0, *(_roundest(edges[at], edges[at + 1]) for at in fit.blocks[1:])])

    def counts(self, k: int, thresholds: Floats) -> Floats:
        """The confusion matrix at each of some ascending thresholds, of shape (thresholds, 4).

        Its columns are true negatives, false positives, false negatives and true positives.
        """
        n_reached = np.searchsorted(thresholds, self._probabilities[:, k], side="right")
        columns = []
        for rows in (self.rows.labels != k, self.rows.labels == k):
            between = np.bincount(n_reached[rows], self._weights[rows], len(thresholds) + 1)
            predicted_negative = np.cumsum(between)[:-1]
            predicted_positive = np.cumsum(between[::-1])[::-1][1:]
            columns += [predicted_negative, predicted_positive]
        counts = np.column_stack(columns).astype(np.float64)
        return counts.round() if self.model.weights_are_counts else counts

    def ranking(self, k: int) -> tuple[Floats, Floats]:
        """The ROC curve and the precision-recall curve, each of shape (2, points).

        The first has the false positive rate and recall, and the second recall and precision.
        """
        order = self._ranking[:, self.model.family.reported_classes.index(k)]
        events, others = tallies(order, self.rows.labels == k, self._weights)
        true_positives = np.cumsum(events[::-1])
        false_positives = np.cumsum(others[::-1])
        recall = true_positives / true_positives[-1]
        precision = true_positives / (true_positives + false_positives)
        roc = np.pad([false_positives / false_positives[-1], recall], ((0, 0), (1, 0)))
        return _thinned(roc), _thinned(np.array([recall, precision]))

    def calibration(self, k: int) -> Floats:
        """Each bin's mean probability, observed share and Wilson's (1927) limits: shape (4, bins).

        Bins have about equal weight, and keep ties together. In a weighted sample of a larger
        table, a weight is not a count of observations that were seen, so it narrows no interval.
        """
        p = self._probabilities[:, k]
        is_event = self.rows.labels == k
        weights = self._weights
        are_counts = self.model.weights_are_counts and not self.rows.is_sample
        n_observations = weights.sum() if are_counts else len(p)
        n_bins = int(np.clip(n_observations // _FEWEST_IN_BIN, 1, _MOST_CALIBRATION_BINS))
        shares = np.arange(1, n_bins + 1) / n_bins
        edges = np.quantile(p, shares, weights=weights, method="inverted_cdf")[:-1]
        bins = np.searchsorted(edges, p)

        sums = np.array([np.bincount(bins, weights * x) for x in (1.0, p, is_event, weights)])
        total, expected, observed, squared_weights = sums[:, sums[0] > 0]
        share = observed / total
        size = total if are_counts else total**2 / squared_weights  # Kish's effective size
        for clusters in (self.rows.clusters, self.rows.crossed_clusters):
            if clusters is None:
                continue
            _, occupied_bins = np.unique(bins, return_inverse=True)
            clustered_size = _clustered_sizes(
                occupied_bins, clusters, is_event, weights, self.confidence
            )
            size = np.minimum(size, clustered_size)
        low, high = _wilson_limits(share, size, self.confidence)
        return np.array([expected / total, share, low, high])


def _wilson_limits(share: Floats, size: Floats, confidence: float) -> tuple[Floats, Floats]:
    """(p + c/2 ± sqrt(c p (1 - p) + c²/4)) / (1 + c), for a `share` p of n rows and c = z²/n."""
    c = critical_value(confidence) ** 2 / size
    centre = share + c / 2
    half_width = np.sqrt(c * share * (1 - share).clip(0) + c**2 / 4)
    return (centre - half_width) / (1 + c), (centre + half_width) / (1 + c)


def _clustered_sizes(
    bins: Ints, clusters: Ints, is_event: Mask, weights: Floats, confidence: float
) -> Floats:
    """How many independent rows would estimate each bin's share as well as its clusters do.

    The variance is the jackknife's. Where clusters are few, the size is cut by (z / t)², as Korn
    and Graubard (1998) cut it.
    """
    sizes = np.ones(bins.max() + 1)
    for k in range(len(sizes)):
        rows = np.flatnonzero(bins == k)
        units = SamplingUnits.of_clusters(clusters[rows])
        share = np.average(is_event[rows], weights=weights[rows])
        moments = units.moments(weights[rows], weights[rows] * is_event[rows])
        variance = covariance_of_means(moments, np.array([share]), weights[rows].sum()).item()
        if len(units) > 1:
            size = share * (1 - share) / variance if variance > 1e-12 else len(units)
            z_over_t = critical_value(confidence) / critical_value(confidence, len(units) - 1)
            sizes[k] = size * z_over_t**2
    return np.maximum(sizes, 1.0)


def _roundest(low: float, high: float) -> float:
    """The number of fewest decimals that is above `low` and at most `high`."""
    for decimals in range(1, 16):
        scale = 10.0**decimals
        value = math.floor(high * scale) / scale
        if low < value <= high:
            return value
    return high


def _thinned(curve: Floats) -> Floats:
    """The points on either side of evenly spaced marks along a curve, so that corners stay."""
    length = np.append(0, np.cumsum(np.abs(np.diff(curve)).sum(axis=0)))
    after = np.searchsorted(length, np.linspace(0, length[-1], _CURVE_POINTS))
    return curve[:, np.union1d(after, after - 1).clip(0, len(length) - 1)]


@dataclass(frozen=True)
class Slider(Block):
    """A control that moves the threshold, and shows the confusion matrix and the cost there.

    Attributes
    ----------
    stops
        The threshold, counts and texts at each position of the slider.
    cheapest
        The same at each threshold that is the best for some ratio of the two errors' costs.
    first
        The index of the stop at the model's own threshold.
    positive, negative, source
        The names of the two classes, and of the rows.
    """

    stops: list[dict[str, Any]]
    cheapest: list[dict[str, Any]]
    first: int
    positive: str
    negative: str
    source: str


def slider(predictions: Predictions) -> Slider:
    """The threshold's slider, for a model of two classes."""
    model = predictions.model
    event = predictions.classes[0]
    return Slider(
        list(_stops(predictions, predictions.thresholds)),
        list(_stops(predictions, predictions.cheapest_thresholds(event))),
        int(np.searchsorted(predictions.thresholds, model.threshold)),
        model.class_names[event],
        model.class_names[1 - event],
        predictions.rows.name,
    )


def _stops(predictions: Predictions, thresholds: Floats) -> Iterator[dict[str, Any]]:
    """What the slider shows at each threshold.

    The page's script only copies the texts in `shown`, so they are rounded as the library rounds.
    """
    by_threshold = predictions.counts(predictions.classes[0], thresholds)
    for threshold, counts in zip(thresholds.tolist(), by_threshold.tolist(), strict=True):
        tn, fp, fn, tp = counts
        cells = dict(zip(("tn", "fp", "fn", "tp"), map(count, counts), strict=True))
        rates = {
            "threshold": np.format_float_positional(threshold, trim="-"),
            "precision": _rate(tp, tp + fp),
            "recall": _rate(tp, tp + fn),
            "accuracy": _rate(tp + tn, sum(counts)),
            "cost": f"{(fp + fn) / (sum(counts) or 1):#.3g}",
        }
        yield {"threshold": threshold, "counts": counts, "shown": cells | rates}


def _rate(part: float, total: float) -> str:
    return f"{part / total:.1%}" if total else "undefined"


def performance_charts(predictions: Predictions, k: int) -> Iterator[Chart]:
    """The charts of class `k` against the others. There are none unless the rows have both."""
    model = predictions.model
    share = float(predictions.shares[k])
    if not 0 < share < 1:
        return
    if not model.groups.has_absolute_risks:  # rows of different sets cannot be ranked together
        yield _calibration_chart(predictions, k)
        return
    roc, precision_recall = predictions.ranking(k)
    yield _roc_chart(roc)
    yield _calibration_chart(predictions, k)
    yield _precision_recall_chart(precision_recall, share)
    if model.family.event is not None:
        yield _gains_chart(roc, share)
        yield _decision_chart(predictions, k)


def _diagonal(label: str) -> Series:
    return Series(label, _ZERO_AND_ONE, _ZERO_AND_ONE, "guide")


def _roc_chart(roc: Floats) -> Chart:
    return Chart(
        "ROC curve",
        percent_axis("False positive rate"),
        percent_axis("Recall"),
        [Series("Model", roc[0], roc[1]), _diagonal("Guessing")],
        note="Each threshold finds some of a class at the price of some false alarms. Nearer "
        "the top left corner is better.",
        cursor="roc",
    )


def _calibration_chart(predictions: Predictions, k: int) -> Chart:
    bins = predictions.calibration(k)
    is_clustered = predictions.rows.clusters is not None
    kind = "that allow for clusters" if is_clustered else "for independent rows"
    return Chart(
        "Calibration",
        percent_axis("Predicted probability", bins.max()),
        percent_axis("Observed share", bins.max()),
        [Series("Model", bins[0], bins[1], 0, bins[2:], dots=True), _diagonal("Perfect")],
        note="Rows are grouped by their probability. Near the diagonal, it can be taken at its "
        f"word. Whiskers are {level_text(predictions.confidence)} intervals {kind}.",
    )


def _precision_recall_chart(curve: Floats, event_share: float) -> Chart:
    # Steps, since precision does not change along a straight line between two thresholds.
    recall, precision = curve.repeat(2, axis=1)
    return Chart(
        "Precision and recall",
        percent_axis("Recall"),
        percent_axis("Precision"),
        [
            Series("Model", np.append(0, recall[:-1]), precision),
            Series("Guessing", _ZERO_AND_ONE, np.full(2, event_share), "guide"),
        ],
        note="Recall is the share of a class that is found. Precision is the share of those "
        "predicted to be in it that are. Nearer the top right corner is better.",
        cursor="precision",
    )


def _gains_chart(roc: Floats, event_share: float) -> Chart:
    false_positive_rate, recall = roc
    share_of_rows = event_share * recall + (1 - event_share) * false_positive_rate
    return Chart(
        "Gains",
        percent_axis("Share of the rows, riskiest first"),
        percent_axis("Share of the events"),
        [Series("Model", share_of_rows, recall), _diagonal("Guessing")],
        note="How many of the events a list catches, by how far down it one goes.",
    )


def _decision_chart(predictions: Predictions, event: int) -> Chart:
    """Vickers and Elkin's (2006) net benefit, up to a little beyond the highest probability."""
    thresholds = predictions.thresholds[predictions.thresholds < 1]
    share = float(predictions.shares[event])
    counts = predictions.counts(event, thresholds)
    _, false_positives, _, true_positives = (counts / (counts[0].sum() or 1)).T
    odds = thresholds / (1 - thresholds)
    highest_reached = thresholds[false_positives + true_positives > 0].max(initial=0)
    return Chart(
        "Decision curve",
        Axis("Threshold", limits=(0, round_share(1.2 * max(highest_reached, share)))),
        Axis("Net benefit", limits=(-0.2 * share, 1.1 * share)),
        [
            Series("Act on the model", thresholds, true_positives - false_positives * odds),
            Series("Act on all", thresholds, share - (1 - share) * odds, 1),
            Series("Act on none", _ZERO_AND_ONE, np.zeros(2), "guide"),
        ],
        note="True positives per row, less false positives weighted by t / (1 − t) at the "
        "threshold t. The model is worth using at the thresholds where its line is the "
        "highest.",
        cursor="benefit",
    )
