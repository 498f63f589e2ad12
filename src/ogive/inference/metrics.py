"""How good predictions are.

These agree with scikit-learn's metrics, whose import would take longer than a small fit.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ogive._util.arrays import Array, Floats, Ints, Mask
from ogive._util.confidence import DEFAULT_CONFIDENCE, critical_value
from ogive.model.model import ModelSpecification
from ogive.numerics.kernels.threads import each
from ogive.numerics.kernels.vectors import sum_over_chunks

_BINS, _REACH = 2**16, 6.5


@dataclass(frozen=True)
class ClassMetrics:
    """One class against the others. `support` is its number of observations."""

    label: str
    precision: float
    recall: float
    f1: float
    support: float


@dataclass(frozen=True)
class Decile:
    """A tenth of the rows by falling risk. Rows of equal risk share their events evenly.

    `lift` is its rate of events over that of all rows; `captured`, the running share of events.
    """

    rows: float
    events: float
    lift: float
    captured: float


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
    auc_se: float | None
    auc_ci: tuple[float, float] | None
    calibration_slope: float | None = None
    calibration_intercept: float | None = None
    #: For two classes: the widest gap between their distributions of scores, and 2 * AUC - 1.
    ks: float | None = None
    gini: float | None = None
    lift: list[Decile] | None = None
    #: On training rows, how much lower new rows' AUC would be, if `auc_ci` allows for that.
    auc_optimism: float | None = None
    #: The mean predicted probability of the positive class, or of each of several classes.
    mean_probabilities: list[float] | None = None
    #: The level of `auc_ci`.
    confidence: float = DEFAULT_CONFIDENCE


class Totals(NamedTuple):
    """The sums behind the metrics, which add up over blocks of rows if they are binned.

    `ranks` has, for the positive class or for each of several, the weight of its own rows and of
    the others at each score in rising order.
    """

    n: int
    confusion: Array
    log_loss: float
    brier: float
    probabilities: Floats
    ranks: tuple[tuple[Floats, ...], ...]


def measure(
    model: ModelSpecification,
    scores: Floats,
    labels: Ints,
    weights: Floats | None = None,
    confidence: float = DEFAULT_CONFIDENCE,
) -> Metrics:
    """Compare a model's scores with the true classes' indices."""
    return metrics_of(model, totals(model, scores, labels, weights), confidence)


def totals(
    model: ModelSpecification,
    scores: Floats,
    labels: Ints,
    weights: Floats | None,
    binned: bool = False,
) -> Totals:
    """The sums over some rows."""
    family, size, shown = model.family, model.family.n_classes, model.family.reported_classes
    order, tally = ranking_scores(model, scores), _binned if binned else tallies
    is_large = len(labels) > 20_000
    ranks = each(
        lambda j: tally(order[:, j], labels == shown[j], weights), range(len(shown)), is_large
    )

    def losses(rows: slice) -> Floats:
        p, own = model.probabilities(scores[rows]), None if weights is None else weights[rows]
        errors = np.asarray(sum((p[:, k] - (labels[rows] == k)) ** 2 for k in shown))
        brier = errors.sum() if own is None else errors @ own
        expected = (p[:, k].sum() if own is None else p[:, k] @ own for k in shown)
        return np.array([family.loss(scores[rows], labels[rows], own), brier, *expected])

    loss, brier, *expected = sum_over_chunks(losses, len(labels), size).tolist()
    confusion = np.bincount(labels * size + model.predicted_classes(scores), weights, size * size)
    confusion = confusion.reshape(size, size)
    return Totals(len(labels), confusion, loss, brier, np.array(expected), tuple(ranks))


def ranking_scores(model: ModelSpecification, scores: Floats) -> Floats:
    """For each reported class, what orders the rows also where probabilities round to 1."""
    return model.log_probabilities(scores) if model.family.event is None else scores


def metrics_of(model: ModelSpecification, sums: Totals, confidence: float) -> Metrics:
    """The metrics that follow from the sums."""
    confusion, total = sums.confusion, float(sums.confusion.sum())
    hits, actual, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    # Precision, recall and F1, with a column for each class.
    wholes = np.array([predicted, actual, (actual + predicted) / 2])
    rates = hits / np.where(wholes > 0, wholes, 1)
    if model.family.event is not None:
        precision, recall, f1 = rates[:, model.family.event].tolist()
        auc, auc_se = delong(*sums.ranks[0])
    else:
        precision, recall, f1 = (float(rate[actual + predicted > 0].mean()) for rate in rates)
        present = np.flatnonzero(actual).tolist()
        areas = each(lambda k: delong(*sums.ranks[k])[0], present, sums.n > 20_000)
        auc, auc_se = None if None in areas else float(np.mean(np.array(areas))), None
    if model.weights_are_counts or confusion.dtype.kind == "i":
        confusion, actual = confusion.round().astype(int), actual.round().astype(int)
    else:
        auc_se = None  # weights that are not counts do not say how many observations there were
    auc_ci = None
    if auc is not None and auc_se is not None:
        half_width = float(critical_value(confidence)) * auc_se
        auc_ci = max(auc - half_width, 0.0), min(auc + half_width, 1.0)
    per_class = list(map(ClassMetrics, model.class_names, *rates.tolist(), actual.tolist()))
    overall = float(hits.sum() / total), precision, recall, f1
    losses = float(sums.log_loss / total), float(sums.brier / total)
    found = Metrics(
        sums.n,
        *overall,
        confusion.tolist(),
        per_class,
        *losses,
        auc,
        auc_se,
        auc_ci,
        mean_probabilities=(sums.probabilities / total).tolist(),
        confidence=confidence,
    )
    if model.family.event is None or auc is None:
        return found
    cases, controls = (np.append(0.0, side[::-1].cumsum()) for side in sums.ranks[0])
    ks = float(np.abs(cases / cases[-1] - controls / controls[-1]).max())
    return replace(found, ks=ks, gini=2 * auc - 1, lift=_tenths(cases + controls, cases))


def _tenths(rows: Floats, events: Floats) -> list[Decile]:
    """From the running weights of rows and of events. Whole rows are shared out whole."""
    total = rows[-1].item()
    sizes = (
        np.full(10, total / 10) if total % 1 else int(total) // 10 + (np.arange(10) < total % 10)
    )
    sizes = sizes[sizes > 0]
    running = np.interp(sizes.cumsum(), rows, events)
    own = np.diff(running, prepend=0)
    columns = sizes, own, own / sizes * (total / events[-1]), running / events[-1]
    return list(map(Decile, *(column.tolist() for column in columns)))


def tallies(scores: Floats, events: Mask, weights: Floats | None) -> tuple[Floats, ...]:
    """The weight of events and of others at each distinct score, in rising order."""
    if weights is None:  # sorting values is far quicker than sorting their places
        distinct, totals = np.unique(scores, return_counts=True)
        cases = np.bincount(np.searchsorted(distinct, np.sort(scores[events])), None, len(totals))
        return cases.astype(np.float64), np.subtract(totals, cases, dtype=np.float64)
    distinct, places = np.unique(scores, return_inverse=True)
    return tuple(
        np.bincount(places, weights * side, len(distinct)) * 1.0 for side in (events, ~events)
    )


def bin_scores() -> Floats:
    """The score in the middle of each bin. Bins are 0.0002 wide near zero, and widen in step."""
    return np.asarray(np.sinh(np.linspace(-_REACH, _REACH, 2 * _BINS + 1)[1::2]))


def _binned(scores: Floats, events: Mask, weights: Floats | None) -> tuple[Floats, ...]:
    places = np.clip((np.arcsinh(scores) / _REACH + 1) * (_BINS / 2), 0, _BINS - 1)
    both = np.bincount(2 * places.astype(np.intp) + events, weights, 2 * _BINS).astype(np.float64)
    return both[1::2], both[::2]


def delong(cases: Floats, controls: Floats) -> tuple[float | None, float | None]:
    """The area under the ROC curve, with ties counting a half, and its standard error.

    The variance is that of DeLong, DeLong and Clarke-Pearson (1988).
    """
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
    return auc, float(np.sqrt(variance))


def concordance(scores: Floats, events: Mask, weights: Floats, sets: Ints) -> float | None:
    """The same area, over only the pairs of rows that share a set."""
    # Scores that rest on the other rows of a set may differ by rounding where they are equal.
    ranks = np.unique(scores.round(9), return_inverse=True)[1]
    cells, places = np.unique(sets.astype(np.int64) * len(ranks) + ranks, return_inverse=True)
    cases, controls = (np.bincount(places, weights * side) for side in (events, ~events))
    owners = np.unique(cells // len(ranks), return_inverse=True)[1]
    in_set = np.bincount(owners, controls)
    beaten = controls.cumsum() - controls / 2 - (in_set.cumsum() - in_set)[owners]
    pairs = cases @ in_set[owners]
    return float(cases @ beaten / pairs) if pairs else None


def hit_rate(scores: Floats, events: Mask, members: Floats, sets: Ints, weights: Floats) -> float:
    """The share of the cases that score among their set's highest, as many as it has cases.

    A row stands for `members` alike ones, and its cases count by its `weights`. Ties share out.
    """
    ranks = np.unique(-scores.round(9), return_inverse=True)[1]
    cells, places = np.unique(sets.astype(np.int64) * len(ranks) + ranks, return_inverse=True)
    owners = np.unique(cells // len(ranks), return_inverse=True)[1]
    tied = np.bincount(places, members)
    set_sizes = np.bincount(owners, tied)
    ahead = tied.cumsum() - tied - (set_sizes.cumsum() - set_sizes)[owners]
    set_cases = np.bincount(owners[places], members * events)
    chances = np.clip((set_cases[owners] - ahead) / tied, 0, 1)
    return float(np.average(chances[places], weights=weights * events))
