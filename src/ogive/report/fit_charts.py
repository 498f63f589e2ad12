"""Charts of a fit itself: its boundary, its convergence, its confusion and its penalty's path."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Final

import numpy as np

from ogive._util.arrays import Array, Floats, Mask
from ogive.inference.metrics import Metrics
from ogive.report.charts import (
    Axis,
    Chart,
    Contour,
    HeatMap,
    Regions,
    Rule,
    Series,
    Tick,
    levels_axis,
    round_values,
)
from ogive.report.formatting import count

_MOST_NAMED_PATHS: Final = 8
_MOST_PATHS: Final = 300
_MOST_CLASSES_WITH_COUNTS: Final = 20
_PENALTY_AXIS: Final = Axis("C (weaker penalty to the right)", "log")


def boundary_chart(
    predict: Callable[[Floats], tuple[Floats, Array]],
    classes: Array,
    names: Sequence[str],
    points: Floats,
    labels: Array,
    resolution: int = 300,
) -> Chart:
    """Rows of two numeric inputs, over a model's probabilities and its decision boundary.

    Parameters
    ----------
    predict
        Takes rows of shape (n, 2) to their probabilities, of shape (n, len(classes)), and to the
        class that the model chooses for each.
    names
        The names of the two inputs.
    points, labels : shapes (n, 2) and (n,)
        The rows to draw, and their classes.
    resolution
        The number of grid points along each axis at which the model is evaluated.
    """
    low = np.nanmin(points, axis=0)
    high = np.nanmax(points, axis=0)
    margin = np.where(high > low, 0.12 * (high - low), 1.0)
    across, up = np.linspace(low - margin, high + margin, resolution).T
    probabilities, chosen = predict(np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2))
    probabilities = probabilities.reshape(resolution, resolution, -1)
    is_chosen = np.asarray(chosen).reshape(resolution, resolution, 1) == classes
    ranked = np.sort(probabilities, axis=-1)
    opacity = 0.45 * (ranked[..., -1] - ranked[..., -2])  # none where the model is undecided
    contours = list(_boundaries(probabilities, is_chosen))
    series = []
    for k, label in enumerate(classes):
        x, y = points[labels == label].T
        series.append(Series(str(label), x, y, k, dots=True))
    return Chart(
        "",
        Axis(names[0], limits=(across[0], across[-1])),
        Axis(names[1], limits=(up[0], up[-1])),
        series,
        legend_title="Class",
        regions=Regions(across, up, probabilities.argmax(axis=-1), opacity, contours),
    )


def _boundaries(probabilities: Floats, is_chosen: Mask) -> Iterator[Contour]:
    """The edge of each class's region. Both arrays have shape (y, x, classes)."""
    n_classes = probabilities.shape[-1]
    for k in range(1 if n_classes == 2 else n_classes):
        inside = is_chosen[..., k]
        if inside.any() and not inside.all() and np.ptp(probabilities[..., k]) > 1e-9:
            lead = probabilities[..., k] - np.delete(probabilities, k, axis=-1).max(axis=-1)
            # The level is 0, unless a threshold moves it.
            yield Contour(lead, (lead[inside].min() + lead[~inside].max()) / 2)
    second = probabilities[..., 1]
    if n_classes == 2 and is_chosen.all(axis=(0, 1)).any() and np.ptp(second) > 1e-3:
        # The boundary is out of sight, so lines of equal probability show how it runs.
        for level in round_values(second.min(), second.max(), 6):
            if second.min() < level < second.max():
                yield Contour(second, level, f"{level:.4g}")


def convergence_chart(histories: Mapping[str, Floats]) -> Chart:
    """Each named history of an objective, as its relative excess over the lowest value in any."""
    best = min(history.min() for history in histories.values())
    series = [
        Series(str(name), np.arange(len(history)) * 1.0, np.maximum(history / best - 1, 1e-12), k)
        for k, (name, history) in enumerate(histories.items())
    ]
    iterations = Axis("Iteration", "iterations", (0, 1.2 * max(map(len, histories.values()))))
    return Chart("", iterations, Axis("Relative distance from best", "log"), series)


def confusion_chart(metrics: Metrics) -> HeatMap:
    """The confusion matrix, shaded by each cell's share of its row."""
    matrix = np.array(metrics.confusion)
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1e-300)
    names = [row.label for row in metrics.per_class]
    places = np.arange(len(names)) * 1.0
    downwards = len(names) - 0.5, -0.5
    actual = Axis("Actual", "levels", downwards, [Tick(k, name) for k, name in enumerate(names)])
    has_room = len(names) <= _MOST_CLASSES_WITH_COUNTS
    texts = [[count(n) for n in row] for row in metrics.confusion] if has_room else []
    return HeatMap(levels_axis("Predicted", names), actual, places, places, shares, texts=texts)


def path_chart(Cs: Floats, coefs: Floats, names: Sequence[str], chosen: float | None) -> Chart:
    """Each coefficient against C, with the largest named and a rule at any `chosen` C.

    `coefs` has shape (len(Cs), linear predictors, len(names)).
    """
    order = np.argsort(Cs)
    paths = coefs[order].reshape(len(Cs), -1)
    largest = np.argsort(-np.abs(paths).max(axis=0), kind="stable")[:_MOST_PATHS]
    series = [
        Series("", Cs[order], paths[:, j], "guide", faint=True) for j in largest[_MOST_NAMED_PATHS:]
    ]
    for k, j in enumerate(largest[:_MOST_NAMED_PATHS]):
        predictor, term = divmod(j, len(names))
        label = str(names[term]) + ("" if coefs.shape[1] == 1 else f" (class {predictor})")
        series.append(Series(label, Cs[order], paths[:, j], k))
    rules = [] if chosen is None else [Rule("x", chosen)]
    return Chart("", _PENALTY_AXIS, Axis("Coefficient"), series, rules=rules)


def validation_chart(
    Cs: Floats, l1_ratios: Floats, scores: Floats, measure: str, chosen: tuple[float, float]
) -> Chart:
    """The folds' mean of a `measure` against C, with a band of one standard error.

    `scores` has shape (folds, l1_ratios, Cs), `Cs` broadcasts to a fold's, and `chosen` is a C
    and an l1_ratio.
    """
    means = scores.mean(axis=0)
    standard_errors = scores.std(axis=0) / np.sqrt(max(len(scores) - 1, 1))
    series = []
    for k, grid in enumerate(np.broadcast_to(Cs, means.shape)):
        order = np.argsort(grid)
        band = means[k, order] + np.outer([-1, 1], standard_errors[k, order])
        series.append(Series(f"l1_ratio {l1_ratios[k]:g}", grid[order], means[k, order], k, band))
    rule = Rule("x", chosen[0], "chosen: C {:.3g}, l1_ratio {:g}".format(*chosen))
    return Chart("", _PENALTY_AXIS, Axis(f"Validation {measure}"), series, rules=[rule])
