"""How good predictions are.

These agree with scikit-learn's metrics, whose import would take longer than a small fit.
"""

from dataclasses import dataclass

import numpy as np

from ogive.arrays import Array, Floats, Ints, Mask
from ogive.model import Model

NORMAL_975 = 1.959963984540054


@dataclass(frozen=True)
class ClassMetrics:
    """One class against the others. `support` is its number of observations."""

    label: str
    precision: float
    recall: float
    f1: float
    support: float


@dataclass(frozen=True)
class Metrics:
    """Scores of predictions on `n` rows.

    Precision, recall, F1 and AUC are the positive class's, or the plain mean over three or more
    classes. `confusion` has a row for each actual class and a column for each predicted one.
    """

    n: int
    accuracy: float
    precision: float
    recall: float
    f1: float
    confusion: list[list[float]]
    per_class: list[ClassMetrics]
    log_loss: float
    brier: float
    auc: float | None
    auc_ci: tuple[float, float] | None
    calibration_slope: float | None = None
    calibration_intercept: float | None = None


def measure(model: Model, scores: Floats, labels: Ints, weights: Floats | None = None) -> Metrics:
    """Compare a model's scores with the true classes' indices."""
    size = len(model.classes)
    cells = labels * size + model.choices(scores)
    confusion: Array = np.bincount(cells, weights, size * size).reshape(size, size)
    hits, actual, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    rates = [_ratio(hits, predicted), _ratio(hits, actual), _ratio(2 * hits, actual + predicted)]
    p, rows = model.probabilities(scores), np.arange(len(labels))
    if size == 2:
        overall = [rate[model.positive] for rate in rates]
        auc, auc_ci = delong(scores, labels == model.positive, weights)
        errors = p[rows, 1 - labels] ** 2
    else:
        overall = [rate[actual + predicted > 0].mean() for rate in rates]
        areas = [delong(p[:, k], labels == k, weights)[0] for k in np.flatnonzero(actual)]
        auc, auc_ci = (None if None in areas else float(np.mean(np.array(areas)))), None
        errors = (p**2).sum(axis=1) - 2 * p[rows, labels] + 1
    whole = model.weights_are_counts or weights is None
    return Metrics(
        len(labels),
        float(hits.sum() / confusion.sum()),
        float(overall[0]),
        float(overall[1]),
        float(overall[2]),
        np.asarray(confusion.round().astype(int) if whole else confusion).tolist(),
        [
            ClassMetrics(label, *values, round(support) if whole else support)  # type: ignore[call-arg]
            for label, *values, support in zip(
                model.class_names, *(rate.tolist() for rate in rates), actual.tolist(), strict=True
            )
        ],
        float(-np.average(model.log_probabilities(scores)[rows, labels], weights=weights)),
        float(np.average(errors, weights=weights)),
        auc,
        auc_ci if whole else None,
    )


def _ratio(part: Floats, whole: Floats) -> Floats:
    return part / np.where(whole > 0, whole, 1)


def tallies(scores: Floats, events: Mask, weights: Floats | None) -> tuple[Floats, ...]:
    """The distinct scores in rising order, and the weight of events and of others at each."""
    order = np.argsort(scores)
    ranked, events = scores[order], events[order]
    starts = np.flatnonzero(np.append(True, ranked[1:] != ranked[:-1]))
    weight = 1.0 if weights is None else weights[order]
    return ranked[starts], *(np.add.reduceat(side * weight, starts) for side in (events, ~events))


def delong(
    scores: Floats, events: Mask, weights: Floats | None = None
) -> tuple[float | None, tuple[float, float] | None]:
    """The area under the ROC curve, with ties counting a half, and DeLong's 95% interval."""
    _, cases, controls = tallies(scores, events, weights)
    n_cases, n_controls = cases.sum(), controls.sum()
    if not (n_cases and n_controls):
        return None, None
    beaten = (np.cumsum(controls) - controls / 2) / n_controls
    beating = 1 - (np.cumsum(cases) - cases / 2) / n_cases
    auc = float(cases @ beaten / n_cases)
    if min(n_cases, n_controls) <= 1 or auc >= 1:
        return auc, None
    variance = cases @ (beaten - auc) ** 2 / (n_cases * (n_cases - 1))
    variance += controls @ (beating - auc) ** 2 / (n_controls * (n_controls - 1))
    reach = NORMAL_975 * float(np.sqrt(variance))
    return auc, (max(auc - reach, 0.0), min(auc + reach, 1.0))
