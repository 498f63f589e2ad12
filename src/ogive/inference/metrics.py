"""Metrics of predictions: accuracy, precision, recall, log-loss, the Brier score, AUC and lift.

`totals` sums what they need over some rows, and `metrics_of` turns the sums into `Metrics`. A table
too large for memory adds up the binned totals of its chunks. `concordance` and `hit_rate` are for
matched sets.

The *reported* classes are the positive one of two, or all of three or more. `family.event` is the
positive class's index, or None if there is none. η is the linear predictor.

The results agree with scikit-learn's metrics, whose import would take longer than a small fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Final, NamedTuple

import numpy as np

from ogive._util.arrays import Array, Floats, Ints, Mask
from ogive._util.confidence import DEFAULT_CONFIDENCE, critical_value
from ogive.model.model import Model, ModelSpecification
from ogive.numerics.kernels.threads import each
from ogive.numerics.kernels.vectors import sum_over_chunks

# Binned totals have this many equal bins of arcsinh(η), from -6.5 to 6.5: |η| up to 330.
_N_BINS: Final = 2**16
_BIN_RANGE: Final = 6.5
#: With more rows than this, the classes' rankings are worth a thread each.
_MANY_ROWS: Final = 20_000
_ROUNDING: Final = 1e-13  # the most by which the linear predictors of equal rows may differ


@dataclass(frozen=True)
class ClassMetrics:
    """Precision, recall and F1 of one class against the others. `support` is its count."""

    label: str
    precision: float
    recall: float
    f1: float
    support: float


@dataclass(frozen=True)
class Decile:
    """One decile of the rows, by falling risk. Rows of equal risk share their events evenly.

    `cutoff` is its lowest predicted risk, and `score` a scorecard's points at that risk. `rate` is
    its events over its rows, and `lift` that rate over the rate of all rows. `captured` is the
    share of all events that it and the riskier deciles hold.
    """

    cutoff: float
    score: int | None
    rows: float
    events: float
    rate: float
    captured: float
    lift: float


@dataclass(frozen=True)
class Metrics:
    """The metrics of predictions on `n` rows. The fields' names are keys of the JSON.

    Precision, recall, F1 and AUC are the positive class's, or the plain mean over three or more
    classes. `confusion` has a row for each actual class and a column for each predicted one.
    `log_loss` and `brier` are weighted means over the rows.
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
    #: For two classes: the Kolmogorov-Smirnov distance between their risks, and 2 * AUC - 1.
    ks: float | None = None
    gini: float | None = None
    lift: list[Decile] | None = None
    #: On training rows, how much lower new rows' AUC would be, if `auc_ci` allows for that.
    auc_optimism: float | None = None
    #: The mean predicted probability of the positive class, or of each of several classes.
    mean_probabilities: list[float] | None = None
    #: The level of `auc_ci`.
    confidence: float = DEFAULT_CONFIDENCE


@dataclass(frozen=True, eq=False)
class Lowest:
    """The lowest prediction in each bin of a tally. Those of two chunks add up to their minimum."""

    predictions: Floats

    def __add__(self, other: "Lowest") -> "Lowest":
        return Lowest(np.minimum(self.predictions, other.predictions))


class Totals(NamedTuple):
    """The weighted sums behind the metrics. They add up over chunks of rows if they are binned.

    Attributes
    ----------
    probabilities
        For each reported class, the sum of its predicted probabilities.
    tallies
        For each reported class, the weight of its own rows and that of the others,
        at each distinct prediction or bin, in rising order.
    lowest
        For the first reported class, where each of those starts: the gains table's cut-offs.
    """

    n: int
    confusion: Array
    log_loss: float
    brier: float
    probabilities: Floats
    tallies: tuple[tuple[Floats, ...], ...]
    lowest: Lowest


def measure(
    model: ModelSpecification,
    linear_predictors: Floats,
    labels: Ints,
    weights: Floats | None = None,
    confidence: float = DEFAULT_CONFIDENCE,
) -> Metrics:
    """The metrics of a model's linear predictors, given each row's true class as an index."""
    return metrics_of(model, totals(model, linear_predictors, labels, weights), confidence)


def totals(
    model: ModelSpecification,
    linear_predictors: Floats,
    labels: Ints,
    weights: Floats | None,
    binned: bool = False,
) -> Totals:
    """The sums behind the metrics, over some rows.

    `linear_predictors` has a row for each of the `labels`. If `binned`, the rows are ranked in
    fixed bins, so that the totals of different chunks can be added.
    """
    family = model.family
    n_classes = family.n_classes
    reported = family.reported_classes
    ranking = ranking_scores(model, linear_predictors)
    tally = _binned_tallies if binned else _exact_tallies
    by_class = each(
        lambda j: tally(ranking[:, j], labels == reported[j], weights),
        range(len(reported)),
        parallel=len(labels) > _MANY_ROWS,
    )

    def sums_of_chunk(rows: slice) -> Floats:
        eta = linear_predictors[rows]
        p = model.probabilities(eta)
        w = None if weights is None else weights[rows]
        squared_errors = np.asarray(sum((p[:, k] - (labels[rows] == k)) ** 2 for k in reported))
        brier = squared_errors.sum() if w is None else squared_errors @ w
        expected = (p[:, k].sum() if w is None else p[:, k] @ w for k in reported)
        return np.array([family.loss(eta, labels[rows], w), brier, *expected])

    loss, brier, *expected = sum_over_chunks(sums_of_chunk, len(labels), n_classes).tolist()
    cells = labels * n_classes + model.predicted_classes(linear_predictors)
    confusion = np.bincount(cells, weights, n_classes**2).reshape(n_classes, n_classes)
    class_tallies = tuple((cases, controls) for _, cases, controls in by_class)
    lowest = Lowest(by_class[0][0])
    return Totals(len(labels), confusion, loss, brier, np.array(expected), class_tallies, lowest)


def ranking_scores(model: ModelSpecification, linear_predictors: Floats) -> Floats:
    """For each reported class, a column that ranks the rows by risk even where that rounds to 1.

    It is the linear predictor for two classes, and otherwise the log-probability.
    """
    return (
        model.log_probabilities(linear_predictors)
        if model.family.event is None
        else linear_predictors
    )


def metrics_of(model: ModelSpecification, sums: Totals, confidence: float) -> Metrics:
    """The metrics that follow from the sums, with the AUC's interval at the level `confidence`."""
    event = model.family.event
    confusion = sums.confusion
    total = float(confusion.sum())
    hits = confusion.diagonal()
    actual = confusion.sum(axis=1)
    predicted = confusion.sum(axis=0)
    # The rows are precision, recall and F1, with a column for each class.
    denominators = np.array([predicted, actual, (actual + predicted) / 2])
    rates = hits / np.where(denominators > 0, denominators, 1)
    if event is not None:
        precision, recall, f1 = rates[:, event].tolist()
        auc, auc_se = delong(*sums.tallies[0])
    else:
        precision, recall, f1 = (float(rate[actual + predicted > 0].mean()) for rate in rates)
        observed = np.flatnonzero(actual).tolist()
        areas = each(lambda k: delong(*sums.tallies[k])[0], observed, parallel=sums.n > _MANY_ROWS)
        auc = None if None in areas else float(np.mean(np.array(areas)))
        auc_se = None

    if model.weights_are_counts or confusion.dtype.kind == "i":
        confusion = confusion.round().astype(int)
        actual = actual.round().astype(int)
    else:
        auc_se = None  # weights that are not counts do not say how many observations there were
    auc_ci = None
    if auc is not None and auc_se is not None:
        half_width = float(critical_value(confidence)) * auc_se
        auc_ci = max(auc - half_width, 0.0), min(auc + half_width, 1.0)

    metrics = Metrics(
        n=sums.n,
        accuracy=float(hits.sum() / total),
        precision=precision,
        recall=recall,
        f1=f1,
        confusion=confusion.tolist(),
        per_class=list(map(ClassMetrics, model.class_names, *rates.tolist(), actual.tolist())),
        log_loss=float(sums.log_loss / total),
        brier=float(sums.brier / total),
        auc=auc,
        auc_se=auc_se,
        auc_ci=auc_ci,
        mean_probabilities=(sums.probabilities / total).tolist(),
        confidence=confidence,
    )
    if event is None or auc is None:
        return metrics
    # Cumulative weights, from the highest risk down.
    cases, controls = (np.append(0.0, tally[::-1].cumsum()) for tally in sums.tallies[0])
    ks = float(np.abs(cases / cases[-1] - controls / controls[-1]).max())
    deciles = _deciles(model, cases + controls, cases, sums.lowest.predictions[::-1])
    return replace(metrics, ks=ks, gini=2 * auc - 1, lift=deciles)


def _deciles(model: ModelSpecification, rows: Floats, events: Floats, eta: Floats) -> list[Decile]:
    """The gains table of a binary model.

    `eta` has the tallies' linear predictors, falling. `rows` and `events` are the cumulative
    weights down to each of them, after a leading 0.
    """
    total = rows[-1].item()
    sizes = np.full(10, total / 10)
    if not (rows % 1).any():  # whole rows are shared out whole
        sizes = int(total) // 10 + (np.arange(10) < total % 10)
    sizes = sizes[sizes > 0]
    ends = sizes.cumsum()
    # Rounding must not carry a decile's end past the last of its rows.
    last_eta = eta[np.searchsorted(rows[1:], ends * (1 - 1e-12))]
    cutoffs = model.probabilities(last_eta[:, None])[:, model.family.event]
    scores = np.full(len(sizes), None)
    if isinstance(model, Model) and model.card:
        scores = model.card.scores(last_eta).astype(int)
    cumulative_events = np.interp(ends, rows, events)
    decile_events = np.diff(cumulative_events, prepend=0)
    rates = decile_events / sizes
    captured = cumulative_events / events[-1]
    lift = rates * (total / events[-1])
    columns = cutoffs, scores, sizes, decile_events, rates, captured, lift
    return list(map(Decile, *(column.tolist() for column in columns)))


def tallies(predictions: Floats, events: Mask, weights: Floats | None) -> tuple[Floats, ...]:
    """The weight of the events and that of the other rows at each distinct prediction, rising."""
    return _exact_tallies(predictions, events, weights)[1:]


def _exact_tallies(predictions: Floats, events: Mask, weights: Floats | None) -> tuple[Floats, ...]:
    """The distinct predictions, rising, and then the two `tallies` at them."""
    if weights is None:  # sorting values is far quicker than ranking them
        distinct, counts = np.unique(predictions, return_counts=True)
        cases = np.bincount(
            np.searchsorted(distinct, np.sort(predictions[events])), None, len(counts)
        )
        return distinct, cases.astype(np.float64), np.subtract(counts, cases, dtype=np.float64)
    distinct, ranks = np.unique(predictions, return_inverse=True)
    by_class = (np.bincount(ranks, weights * rows, len(distinct)) for rows in (events, ~events))
    return distinct, *(tally * 1.0 for tally in by_class)


def bin_scores() -> Floats:
    """The linear predictor in the middle of each bin of the binned totals.

    Bins are 0.0002 wide near zero, and wider in proportion to the distance from it.
    """
    return np.asarray(np.sinh(np.linspace(-_BIN_RANGE, _BIN_RANGE, 2 * _N_BINS + 1)[1::2]))


def _binned_tallies(
    predictions: Floats, events: Mask, weights: Floats | None
) -> tuple[Floats, ...]:
    """Each fixed bin's lowest prediction, the weight of its events, and that of its other rows."""
    places = (np.arcsinh(predictions) / _BIN_RANGE + 1) * (_N_BINS / 2)
    bins = np.clip(places, 0, _N_BINS - 1).astype(np.intp)
    lowest = np.full(_N_BINS, np.inf)
    np.minimum.at(lowest, bins, predictions)
    interleaved = np.bincount(2 * bins + events, weights, 2 * _N_BINS).astype(np.float64)
    return lowest, interleaved[1::2], interleaved[::2]


def delong(cases: Floats, controls: Floats) -> tuple[float | None, float | None]:
    """The area under the ROC curve, with ties counting a half, and its standard error.

    `cases` and `controls` are `tallies`. The variance is that of DeLong, DeLong and Clarke-Pearson
    (1988): the sum, over the two classes, of the variance of the mean placement. A row's placement
    is the share of the other class that it is rightly ranked against.
    """
    n_cases = cases.sum()
    n_controls = controls.sum()
    if not (n_cases and n_controls):
        return None, None
    case_placements = (np.cumsum(controls) - controls / 2) / n_controls
    control_placements = 1 - (np.cumsum(cases) - cases / 2) / n_cases
    auc = float(cases @ case_placements / n_cases)
    if min(n_cases, n_controls) <= 1 or auc >= 1:
        return auc, None
    variance = cases @ (case_placements - auc) ** 2 / (n_cases * (n_cases - 1))
    variance += controls @ (control_placements - auc) ** 2 / (n_controls * (n_controls - 1))
    return auc, float(np.sqrt(variance))


def areas_under_curves(scores: Floats, events: Mask, weightings: Sequence[Floats]) -> Floats:
    """The AUCs of k rankings of the same rows, under each of several weightings.

    `scores` and each weighting have the shape (k, rows), and the result (len(weightings), k). Ties
    count a half, and an AUC is NaN if a class has no weight.
    """
    order = scores.argsort(axis=1)
    is_event = events.take(order)
    order += len(events) * np.arange(len(scores))[:, None]
    # The scores of equal rows can differ by rounding, if they come from a matrix product.
    is_new = np.diff(scores.take(order), prepend=-np.inf) > _ROUNDING
    starts = None if is_new.all() else np.flatnonzero(is_new | (np.arange(len(events)) == 0))
    areas = []
    for weights in weightings:
        ranked = weights.take(order)
        cases = ranked * is_event
        controls = ranked - cases
        below = controls.cumsum(axis=1)
        n_pairs = cases.sum(axis=1) * below[:, -1]
        if starts is not None:  # a run of tied rows shares the mean of what lies below its ends
            ends = np.append(starts[1:], below.size) - 1
            middles = (below.take(starts) - controls.take(starts) + below.take(ends)) / 2
            below = middles.repeat(ends - starts + 1).reshape(below.shape)
        areas.append(np.vecdot(cases, below) / np.where(n_pairs > 0, n_pairs, np.nan))
    return np.array(areas)


def concordance(
    linear_predictors: Floats, events: Mask, weights: Floats, sets: Ints
) -> float | None:
    """The AUC over only the pairs of a case and a control in the same matched set.

    `sets` gives each row's set. It is None if there is no such pair.
    """
    # Predictions that rest on the other rows of a set may differ by rounding where they are equal.
    ranks = np.unique(linear_predictors.round(9), return_inverse=True)[1]
    # A cell is the rows of one set that have the same rank. Cells are in order of set, then rank.
    cells, cell_of_row = np.unique(sets.astype(np.int64) * len(ranks) + ranks, return_inverse=True)
    cases, controls = (
        np.bincount(cell_of_row, weights * in_class) for in_class in (events, ~events)
    )
    set_of_cell = np.unique(cells // len(ranks), return_inverse=True)[1]
    set_controls = np.bincount(set_of_cell, controls)
    controls_below = (
        controls.cumsum() - controls / 2 - (set_controls.cumsum() - set_controls)[set_of_cell]
    )
    pairs = cases @ set_controls[set_of_cell]
    return float(cases @ controls_below / pairs) if pairs else None


def hit_rate(
    linear_predictors: Floats, events: Mask, members: Floats, sets: Ints, weights: Floats
) -> float:
    """The share of the cases that rank among the top k of their matched set, which has k cases.

    `members` is how many members of its set each row stands for. `weights` weigh the cases in the
    mean. Rows that tie at the edge of the top k share the ranks left in it evenly.
    """
    ranks = np.unique(-linear_predictors.round(9), return_inverse=True)[1]
    # As in `concordance`, a cell is the tied rows of one set. Here the riskiest cells come first.
    cells, cell_of_row = np.unique(sets.astype(np.int64) * len(ranks) + ranks, return_inverse=True)
    set_of_cell = np.unique(cells // len(ranks), return_inverse=True)[1]
    cell_sizes = np.bincount(cell_of_row, members)
    set_sizes = np.bincount(set_of_cell, cell_sizes)
    ahead = cell_sizes.cumsum() - cell_sizes - (set_sizes.cumsum() - set_sizes)[set_of_cell]
    set_cases = np.bincount(set_of_cell[cell_of_row], members * events)
    chances = np.clip((set_cases[set_of_cell] - ahead) / cell_sizes, 0, 1)
    return float(np.average(chances[cell_of_row], weights=weights * events))
