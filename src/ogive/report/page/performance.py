"""The charts of how well a model predicts, and what its slider shows at each stop."""

from dataclasses import dataclass, replace

import numpy as np

from ogive.report.layout import count
from ogive.report.page.charts import Chart, Series, number_axis, share_axis
from ogive.report.page.predictions import Predictions

_ENDS = np.array([0.0, 1.0])


@dataclass(frozen=True)
class Stop:
    """One threshold. The script only copies `shown`, so the page rounds as the library does."""

    threshold: float
    counts: list[float]
    shown: dict[str, str]


def stops(predictions: Predictions) -> list[Stop]:
    """The slider's stops."""

    def rate(part: float, whole: float) -> str:
        return f"{part / whole:.1%}" if whole else "undefined"

    def stop(threshold: float, counts: list[float]) -> Stop:
        tn, fp, fn, tp = counts
        cells = dict(zip(("tn", "fp", "fn", "tp"), map(count, counts), strict=True))
        rates = {
            "threshold": f"{threshold:g}",
            "precision": rate(tp, tp + fp),
            "recall": rate(tp, tp + fn),
            "accuracy": rate(tp + tn, sum(counts)),
            "cost": f"{(fp + fn) / (sum(counts) or 1):#.3g}",
        }
        return Stop(threshold, counts, cells | rates)

    return list(map(stop, predictions.thresholds.tolist(), predictions.counts.tolist()))


def performance_charts(predictions: Predictions) -> list[Chart]:
    """None of them can be drawn where all rows are of one class."""
    if not predictions.curves:
        return []
    if len(predictions.thresholds):
        predictions = replace(predictions, curves=[replace(predictions.curves[0], label="Model")])
    charts = [_roc(predictions), _precision_recall(predictions), _calibration(predictions)]
    if len(predictions.thresholds):
        return [*charts, _decisions(predictions)]
    return [replace(chart, cursor="") for chart in charts]


def _roc(found: Predictions) -> Chart:
    series = [Series(c.label, c.roc[0], c.roc[1], k) for k, c in enumerate(found.curves)]
    return Chart(
        "ROC curve",
        found.rows,
        share_axis("False positive rate"),
        share_axis("Recall"),
        [*series, Series("Guessing", _ENDS, _ENDS, "guide")],
        "Each threshold finds some of a class at the price of some false alarms. Nearer the top "
        "left corner is better.",
        cursor="roc",
    )


def _precision_recall(found: Predictions) -> Chart:
    series = []
    for k, curves in enumerate(found.curves):
        # Steps, since precision does not change along a straight line between two thresholds.
        recall, precision = curves.precision_recall.repeat(2, axis=1)
        series.append(Series(curves.label, np.append(0, recall[:-1]), precision, k))
    if len(series) == 1:
        series.append(Series("Guessing", _ENDS, np.full(2, found.curves[0].share), "guide"))
    return Chart(
        "Precision and recall",
        found.rows,
        share_axis("Recall"),
        share_axis("Precision"),
        series,
        "Recall is the share of a class that is found. Precision is the share of those predicted "
        "to be in it that are. Nearer the top right corner is better.",
        cursor="precision",
    )


def _calibration(found: Predictions) -> Chart:
    series = []
    for k, curves in enumerate(found.curves):
        expected, observed, low, high = curves.calibration
        series.append(Series(curves.label, expected, observed, k, low, high, dots=True))
    largest = max(float(curves.calibration.max()) for curves in found.curves)
    return Chart(
        "Calibration",
        found.rows,
        share_axis("Predicted probability", largest),
        share_axis("Observed share", largest),
        [*series, Series("Perfect", _ENDS, _ENDS, "guide")],
        "Rows are grouped by their probability. Near the diagonal, it can be taken at its word. "
        "Whiskers are 95% intervals for independent rows.",
    )


def _decisions(found: Predictions) -> Chart:
    """Vickers and Elkin's net benefit, up to a little beyond the highest probability."""
    below_one, share = found.thresholds < 1, found.curves[0].share
    thresholds, counts = found.thresholds[below_one], found.counts[below_one]
    _, mistaken, _, hits = (counts / (counts[0].sum() or 1)).T
    odds, reach = thresholds / (1 - thresholds), thresholds[mistaken + hits > 0].max(initial=0)
    return Chart(
        "Decision curve",
        found.rows,
        number_axis("Threshold", 0, share_axis("", 1.2 * max(reach, share)).high),
        number_axis("Net benefit", -0.2 * share, 1.1 * share),
        [
            Series("Act on the model", thresholds, hits - mistaken * odds),
            Series("Act on all", thresholds, share - (1 - share) * odds, 1),
            Series("Act on none", _ENDS, np.zeros(2), "guide"),
        ],
        "True positives per row, less false positives weighted by the threshold's odds. The model "
        "is worth using at the thresholds where its line is the highest.",
        cursor="benefit",
    )
