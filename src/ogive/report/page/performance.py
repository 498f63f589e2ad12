"""The charts of how well a model predicts, and what its slider shows at each stop."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.confidence import level_text
from ogive.report.blocks import Block
from ogive.report.charts import Axis, Chart, Series, percent_axis, round_share
from ogive.report.formatting import count
from ogive.report.page.predictions import Predictions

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
