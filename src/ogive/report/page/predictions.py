"""What the page shows of a model's predictions, in sizes that do not depend on the rows."""

import math
from dataclasses import replace

import msgspec
import numpy as np
from scipy.optimize import isotonic_regression

from ogive._util.arrays import Floats, Ints, Mask
from ogive._util.confidence import DEFAULT_CONFIDENCE, critical_value
from ogive.inference.metrics import delong, ranking_scores, tallies
from ogive.inference.results import ScoredRows
from ogive.inference.units import SamplingUnits, covariance_of_means
from ogive.model.effects import commonest
from ogive.model.model import Model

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
