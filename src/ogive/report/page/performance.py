"""What the page shows of a model's predictions, in sizes that do not depend on the rows.

The charts of how well a model predicts, and what its slider shows at each stop.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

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

MOST_CLASSES = 20
_CURVE_POINTS = 150

_MOST_BINS, _FEWEST_IN_BIN = 10, 15
# In ten-thousandths: every hundredth, and finer at the ends, where a rare class is decided.
_TAIL = np.array([1, 2, 5, *range(10, 100, 10), 150])
_STOPS = np.concatenate([np.arange(0, 10_001, 100), _TAIL, 10_000 - _TAIL]) / 10_000


class Predictions:
    """A model's probabilities beside the true classes. `shares` and `means` are by class.

    `classes` are the commonest of those that are worth stating. Methods set class `k` against the
    others, and their curves have a row for each coordinate.
    """

    def __init__(
        self, model: Model, rows: ScoredRows, confidence: float = DEFAULT_CONFIDENCE
    ) -> None:
        self.confidence = confidence
        self.model, self.rows = model, rows
        self._p = model.probabilities(rows.linear_predictors)
        self._order = ranking_scores(model, rows.linear_predictors)
        self._weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights
        totals = np.bincount(rows.labels, self._weights, len(model.classes))
        self.shares = totals / self._weights.sum()
        self.means = self._weights @ self._p / self._weights.sum()
        reported = model.family.reported_classes
        self.classes = [reported[k] for k in commonest(self.shares[reported], MOST_CLASSES)]
        self.thresholds = np.union1d(_STOPS, [model.threshold])

    def auc_without_groups(self) -> float:
        """That of the fixed terms alone, for two classes that both have rows."""
        terms, events = self.model.terms, self.rows.labels == self.classes[0]
        fixed = replace(self.model, features=msgspec.structs.replace(terms, random=[]))
        scores = fixed.score(self.rows.table, terms.read(self.rows.table))
        return delong(*tallies(scores[:, 0].round(9), events, self._weights))[0] or 0.5

    def cheapest_thresholds(self, k: int) -> Floats:
        """Under any two costs, one of these is the best of all thresholds.

        They are the corners of the ROC curve's convex hull, where an isotonic fit steps up.
        """
        p = self._p[:, k]
        distinct, (events, others) = np.unique(p), tallies(p, self.rows.labels == k, self._weights)
        fit = isotonic_regression(events / (events + others), weights=events + others)
        edges = [0.0, *distinct.tolist(), 1.0]
        return np.array([0.0, *(_roundest(*edges[at : at + 2]) for at in fit.blocks[1:])])

    def counts(self, k: int, thresholds: Floats) -> Floats:
        """For each threshold: true negatives, false positives, false negatives, true positives."""
        reached = np.searchsorted(thresholds, self._p[:, k], side="right")
        columns = []
        for side in (self.rows.labels != k, self.rows.labels == k):
            between = np.bincount(reached[side], self._weights[side], len(thresholds) + 1)
            columns += [np.cumsum(between)[:-1], np.cumsum(between[::-1])[::-1][1:]]
        counts = np.column_stack(columns).astype(np.float64)
        return counts.round() if self.model.weights_are_counts else counts

    def ranking(self, k: int) -> tuple[Floats, Floats]:
        """Two curves: false positive rate and recall, and recall and precision."""
        order = self._order[:, self.model.family.reported_classes.index(k)]
        sides = tallies(order, self.rows.labels == k, self._weights)
        found, mistaken = (np.cumsum(side[::-1]) for side in sides)
        recall, precision = found / found[-1], found / (found + mistaken)
        roc = np.pad([mistaken / mistaken[-1], recall], ((0, 0), (1, 0)))
        return _thinned(roc), _thinned(np.array([recall, precision]))

    def calibration(self, k: int) -> Floats:
        """Each bin's mean probability, and its observed share with Wilson's (1927) limits.

        Bins have about equal weight, and keep ties together. In a weighted sample of a larger
        table, a weight is not a count of observations that were seen, so it narrows no interval.
        """
        p, events, weights = self._p[:, k], self.rows.labels == k, self._weights
        are_counts = self.model.weights_are_counts and not self.rows.is_sample
        observations = weights.sum() if are_counts else len(p)
        wanted = int(np.clip(observations // _FEWEST_IN_BIN, 1, _MOST_BINS))
        cuts = np.arange(1, wanted + 1) / wanted
        bins = np.searchsorted(np.quantile(p, cuts, weights=weights, method="inverted_cdf")[:-1], p)
        sums = np.array([np.bincount(bins, weights * x) for x in (1.0, p, events, weights)])
        total, expected, observed, squares = sums[:, sums[0] > 0]
        size = total if are_counts else total**2 / squares  # Kish's effective number of rows
        share = observed / total
        if self.rows.clusters is not None:
            in_bin = np.unique(bins, return_inverse=True)[1]
            clustered = _clustered_sizes(
                in_bin, self.rows.clusters, events, weights, self.confidence
            )
            size = np.minimum(size, clustered)
        blur = critical_value(self.confidence) ** 2 / size
        reach = np.sqrt(blur * share * (1 - share).clip(0) + blur**2 / 4)
        low, high = ((share + blur / 2 + side) / (1 + blur) for side in (-reach, reach))
        return np.array([expected / total, share, low, high])


def _clustered_sizes(
    bins: Ints, clusters: Ints, events: Mask, weights: Floats, confidence: float
) -> Floats:
    """How many independent rows would estimate each bin's share as well as its clusters do.

    The variance is the jackknife's, and the size is cut as Korn and Graubard (1998) cut it where
    clusters are few.
    """
    sizes = np.ones(bins.max() + 1)
    for k in range(len(sizes)):
        rows = np.flatnonzero(bins == k)
        units = SamplingUnits.of_clusters(clusters[rows])
        share = np.average(events[rows], weights=weights[rows])
        moments = units.moments(weights[rows], weights[rows] * events[rows])
        variance = covariance_of_means(moments, np.array([share]), weights[rows].sum()).item()
        if len(units) > 1:
            size = share * (1 - share) / variance if variance > 1e-12 else len(units)
            sizes[k] = (
                size
                * (critical_value(confidence) / critical_value(confidence, len(units) - 1)) ** 2
            )
    return np.maximum(sizes, 1.0)


def _roundest(below: float, most: float) -> float:
    """The number of fewest decimals that is above one and at most another."""
    for scale in (10.0**decimals for decimals in range(1, 16)):
        if below < (value := math.floor(most * scale) / scale) <= most:
            return value
    return most


def _thinned(curve: Floats) -> Floats:
    """The points on either side of evenly spaced places along a curve, so that corners stay."""
    length = np.append(0, np.cumsum(np.abs(np.diff(curve)).sum(axis=0)))
    after = np.searchsorted(length, np.linspace(0, length[-1], _CURVE_POINTS))
    return curve[:, np.union1d(after, after - 1).clip(0, len(length) - 1)]


_ENDS = np.array([0.0, 1.0])


@dataclass(frozen=True)
class Slider(Block):
    """A control that moves the threshold, and shows the confusion matrix and the cost there.

    Attributes
    ----------
    stops, cheapest
        The threshold, counts and texts at each stop, and where some costs would be lowest.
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
    """The slider of a model of two classes."""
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


def _stops(found: Predictions, thresholds: Floats) -> Iterator[dict[str, Any]]:
    """What the slider shows. The script only copies `shown`, so it rounds as the library does."""
    event = found.classes[0]
    for threshold, counts in zip(
        thresholds.tolist(), found.counts(event, thresholds).tolist(), strict=True
    ):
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


def _rate(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else "undefined"


def performance_charts(found: Predictions, k: int) -> Iterator[Chart]:
    """For one class against the others. None can be drawn unless the rows have both."""
    if not 0 < (share := float(found.shares[k])) < 1:
        return
    (roc, steps), bins = found.ranking(k), found.calibration(k)
    model, guessing = Series("Model", roc[0], roc[1]), Series("Guessing", _ENDS, _ENDS, "guide")
    if found.model.groups.has_absolute_risks:
        yield Chart(
            "ROC curve",
            percent_axis("False positive rate"),
            percent_axis("Recall"),
            [model, guessing],
            note="Each threshold finds some of a class at the price of some false alarms. Nearer "
            "the top left corner is better.",
            cursor="roc",
        )
    yield Chart(
        "Calibration",
        percent_axis("Predicted probability", bins.max()),
        percent_axis("Observed share", bins.max()),
        [
            Series("Model", bins[0], bins[1], 0, bins[2:], dots=True),
            Series("Perfect", _ENDS, _ENDS, "guide"),
        ],
        note="Rows are grouped by their probability. Near the diagonal, it can be taken at its "
        "word. "
        f"Whiskers are {level_text(found.confidence)} intervals"
        + (
            " for independent rows." if found.rows.clusters is None else " that allow for clusters."
        ),
    )
    if not found.model.groups.has_absolute_risks:  # rows of different sets cannot be compared
        return
    # Steps, since precision does not change along a straight line between two thresholds.
    recall, precision = steps.repeat(2, axis=1)
    yield Chart(
        "Precision and recall",
        percent_axis("Recall"),
        percent_axis("Precision"),
        [
            Series("Model", np.append(0, recall[:-1]), precision),
            Series("Guessing", _ENDS, np.full(2, share), "guide"),
        ],
        note="Recall is the share of a class that is found. Precision is the share of those "
        "predicted to be in it that are. Nearer the top right corner is better.",
        cursor="precision",
    )
    if found.model.family.event is not None:
        yield _gains(model, share)
        yield _decisions(found, k)


def _gains(roc: Series, share: float) -> Chart:
    taken = share * roc.y + (1 - share) * roc.x
    return Chart(
        "Gains",
        percent_axis("Share of the rows, riskiest first"),
        percent_axis("Share of the events"),
        [Series("Model", taken, roc.y), Series("Guessing", _ENDS, _ENDS, "guide")],
        note="How many of the events a list catches, by how far down it one goes.",
    )


def _decisions(found: Predictions, event: int) -> Chart:
    """Vickers and Elkin's (2006) net benefit, up to a little beyond the highest probability."""
    thresholds, share = found.thresholds[found.thresholds < 1], float(found.shares[event])
    counts = found.counts(event, thresholds)
    _, mistaken, _, hits = (counts / (counts[0].sum() or 1)).T
    odds, reach = thresholds / (1 - thresholds), thresholds[mistaken + hits > 0].max(initial=0)
    return Chart(
        "Decision curve",
        Axis("Threshold", limits=(0, round_share(1.2 * max(reach, share)))),
        Axis("Net benefit", limits=(-0.2 * share, 1.1 * share)),
        [
            Series("Act on the model", thresholds, hits - mistaken * odds),
            Series("Act on all", thresholds, share - (1 - share) * odds, 1),
            Series("Act on none", _ENDS, np.zeros(2), "guide"),
        ],
        note="True positives per row, less false positives weighted by t / (1 − t) at the "
        "threshold t. The model is worth using at the thresholds where its line is the "
        "highest.",
        cursor="benefit",
    )
