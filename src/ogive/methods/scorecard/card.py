"""Building a scorecard from a smooth additive model.

1. Each column is cut into fine bins. A bin's log-odds is the mean of two estimates: the smooth
model's, and the column's own weight of evidence.
2. Those log-odds give each row a target probability.
3. Fine bins are merged where that loses little, and columns that add little are dropped.
4. The merged bins' log-odds are fitted to the target probabilities, and rounded to points.

docs/scorecards.md describes the method.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Final

import numpy as np
import scipy
from msgspec import structs
from scipy import special

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError
from ogive.methods.scorecard.binning import LEAST_SHARE, Binning, merged
from ogive.methods.scorecard.edited import EditedBins
from ogive.model.families import family_of
from ogive.model.scorecard_scale import Card
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders.base import CodedEncoder, DenseEncoder
from ogive.model.terms.factors import Bins, Term
from ogive.model.terms.inputs import Inputs
from ogive.numerics.matrices.coded import DenseAndCoded
from ogive.numerics.matrices.dense import of_columns
from ogive.solve.linear import Solver, fit_linear
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.penalty import Penalty

_BIN_PRICE: Final = 4e-5  # the mean log-loss that a bin must save
# The prior variances that are tried for a column's weights of evidence.
_VARIANCES: Final = np.geomspace(1e-3, 10, 13)
_LONGEST_WALK: Final = 300  # the most bins with a random walk's prior, whose cost is cubic
_RESCALING_RIDGE: Final = 1.0  # on the factors that rescale those weights jointly
# This ridge only splits an effect among collinear bins, as when the same rows have a special code
# in several columns.
_POINTS_RIDGE: Final = 0.1


@dataclass(frozen=True, eq=False)
class _Rows:
    """The training rows. For fitting, their weights sum to the effective sample size.

    `events` is 1 for a row with the event, and 0 otherwise.
    """

    inputs: Inputs
    events: Floats
    weights: Floats
    #: By column, how far clusters make those weights overstate its evidence.
    design_effects: Mapping[str, float]

    def sums(self, binning: Binning, values: Floats | float = 1.0) -> Floats:
        """The weighted sum of the rows' `values` in each bin; by default, each bin's weight."""
        return np.bincount(binning.row_bins(self.inputs), self.weights * values, binning.size) * 1.0


def make_card(
    smooth: Terms,
    inputs: Inputs,
    effects: Mapping[str, Floats],
    events: Floats,
    weights: Floats,
    *,
    observed: Floats,
    evidence: float,
    design_effects: Mapping[str, float],
    scale: Card,
    signs: Mapping[str, int],
    graded: Collection[str],
    edited: EditedBins | None,
) -> tuple[Terms, Card]:
    """Choose a scorecard's bins and points. Returns its terms, and `scale` with the base points.

    Parameters
    ----------
    smooth, inputs
        The smooth additive model's terms, and the training rows' columns, encoded for them.
    effects : mapping
        For each column, its contribution to each row's log-odds in that model.
    events, weights : arrays of shape (rows,)
        1 for a row with the event and otherwise 0; and the weights to fit with.
    observed : array of shape (rows,)
        The weights without any class weights, for the counts that the card shows.
    evidence : float
        The effective sample size: how many observations the rows count as.
    design_effects : mapping
        For each column, the factor by which clusters overstate its evidence.
    scale : Card
        How points translate to log-odds.
    signs : mapping
        1 for a column whose risk may only rise, and -1 for one whose risk may only fall.
    graded : collection of str
        The categories whose levels are a scale.
    edited : EditedBins or None
        Bins that the user chose. Only their points are then fitted.
    """
    rows = _Rows(inputs, events, weights * (evidence / weights.sum()), design_effects)
    sources: dict[str, DenseEncoder | CodedEncoder] = {**smooth.number, **smooth.category}
    given = {} if edited is None else edited.binnings(sources, graded, signs)
    fine = []
    for name in smooth.columns():
        binning = Binning.fine(sources[name], inputs, weights, name in graded)
        given_cuts = given[name].cuts if name in given else []
        fine.append(replace(binning, cuts=sorted({*binning.cuts, *given_cuts})))

    blends = list(zip(fine, _blended(rows, fine, effects, signs), strict=True))
    log_odds = sum(values[binning.row_bins(inputs)] for binning, values in blends)
    p = special.expit(log_odds + _intercept(rows, np.asarray(log_odds)))

    if edited is None:
        coarse = (_merged_bins(rows, binning, values, p) for binning, values in blends)
        kept = [binning for binning in coarse if binning is not None]
    else:
        kept = [_requiring_rows(rows, binning) for binning in given.values()]
    points = _points(rows, kept, p, signs, scale)
    while edited is None and (fewer := _without_ties(kept, points)) is not None:
        kept = fewer
        points = _points(rows, kept, p, signs, scale)

    counted = replace(rows, weights=observed)
    factors = [
        _factor(counted, binning, by_bin) for binning, by_bin in zip(kept, points, strict=True)
    ]
    total_points = sum((factor.basis(inputs)[0] for factor in factors), np.zeros(len(events)))
    base = scale.scores(np.array(_intercept(rows, scale.slope * total_points)))
    terms = Terms([binning.source for binning in kept], [Term([factor]) for factor in factors])
    return terms, structs.replace(scale, base=int(base))


def _intercept(rows: _Rows, log_odds: Floats) -> float:
    """The intercept that, added to `log_odds`, makes the mean probability the share of events."""

    def excess(x: float) -> float:
        return float(rows.weights @ (special.expit(log_odds + x) - rows.events))

    bound = 50 + np.abs(log_odds).max()
    return float(scipy.optimize.brentq(excess, -bound, bound))


def _blended(
    rows: _Rows, fine: list[Binning], effects: Mapping[str, Floats], signs: Mapping[str, int]
) -> list[Floats]:
    """Each fine bin's log-odds: the mean of the smooth model's and the weight of evidence.

    The weights of evidence are first rescaled by a joint logistic regression on them. The two
    estimates err in different ways, so on small tables their mean does better than either. Columns
    with `signs` are then made monotone.
    """
    woes = [_weights_of_evidence(rows, binning) for binning in fine]
    columns = [woe[binning.row_bins(rows.inputs)] for binning, woe in zip(fine, woes, strict=True)]
    design = of_columns(columns, len(rows.events))
    data = Block(design, rows.events.astype(np.int32), family_of(2), rows.weights)
    slopes = fit_linear(data, Penalty(_RESCALING_RIDGE), Solver(), fit_intercept=True).coef[0, 1:]
    blends = []
    for binning, woe, slope in zip(fine, woes, slopes, strict=True):
        bin_weights = rows.sums(binning) + 1e-12
        mean_effects = rows.sums(binning, effects[binning.column]) / bin_weights
        blend = (mean_effects + slope * woe) / 2
        if sign := signs.get(binning.column):
            ranges = slice(binning.ordinary)
            rising = scipy.optimize.isotonic_regression(
                sign * blend[ranges], weights=bin_weights[ranges]
            )
            blend[ranges] = sign * rising.x
        blends.append(blend)
    return blends


def _weights_of_evidence(rows: _Rows, binning: Binning) -> Floats:
    """Each bin's log-odds less the overall log-odds, shrunk by empirical Bayes.

    The prior is a random walk over ranges or grades, and independent values for all other bins.
    Its variance is the one with the highest marginal likelihood.
    """
    bin_weights = rows.sums(binning)
    events = rows.sums(binning, rows.events)
    rate = events.sum() / bin_weights.sum()
    # Rows at the overall rate are added to keep the logarithms finite, and then allowed for.
    pseudo_rows = 0.5 / min(rate, 1 - rate)
    p = (events + pseudo_rows * rate) / (bin_weights + pseudo_rows)
    correction = 1 + pseudo_rows / (bin_weights + pseudo_rows)
    raw = (special.logit(p) - special.logit(rate)) * correction
    sampling_variances = rows.design_effects[binning.column] / ((bin_weights + 1e-9) * p * (1 - p))

    if not binning.is_ordered or binning.size > _LONGEST_WALK:
        variances = _VARIANCES[:, None] + sampling_variances
        best = (raw**2 / variances + np.log(variances)).sum(axis=1).argmin()
        return np.asarray(raw * _VARIANCES[best] / variances[best])

    n_ranges = binning.ordinary
    ranks = np.linspace(0, 1, n_ranges)
    priors = np.tile(np.eye(binning.size), (len(_VARIANCES), 1, 1))
    random_walks = _VARIANCES[:, None, None] * np.minimum.outer(ranks, ranks)
    priors[:, :n_ranges, :n_ranges] = 1 + random_walks
    covariances = priors + np.diag(sampling_variances)
    solved = np.linalg.solve(covariances, raw)
    best = (solved @ raw + np.linalg.slogdet(covariances).logabsdet).argmin()
    return np.asarray(priors[best] @ solved[best])


def _merged_bins(rows: _Rows, fine: Binning, values: Floats, p: Floats) -> Binning | None:
    """Merge fine bins, whose log-odds are `values`. None if the column is not worth its bins.

    `p` has each row's target probability.
    """
    total = rows.weights.sum()
    n_ordinary = fine.ordinary
    shares = rows.sums(fine) / total
    information = rows.sums(fine, p * (1 - p)) / total
    is_seldom_ordinary = shares[:n_ordinary].sum() <= LEAST_SHARE
    if is_seldom_ordinary and not fine.codes:
        return None
    order = np.arange(n_ordinary)
    if not fine.is_ordered:
        order = np.argsort(-values[:n_ordinary], kind="stable")
    into = np.zeros(n_ordinary, np.intp)
    if not is_seldom_ordinary:
        into[order] = merged(values[order], information[order], shares[order], _BIN_PRICE)
    if into.any():
        return fine.joined(into)
    # One ordinary bin is left, so the column pays only by its missing values and codes.
    values = np.append(
        np.average(values[:n_ordinary], weights=shares[:n_ordinary] + 1e-300), values[n_ordinary:]
    )
    information = np.append(information[:n_ordinary].sum(), information[n_ordinary:])
    gain = information @ (values - np.average(values, weights=information)) ** 2 / 2
    return fine.joined(into) if gain > _BIN_PRICE * np.count_nonzero(information) else None


def _requiring_rows(rows: _Rows, binning: Binning) -> Binning:
    """Return a user's `binning`, or raise InputError if one of its ordinary bins is empty."""
    bin_weights = rows.sums(binning)[: binning.ordinary]
    may_be_empty = binning.codes and not binning.cuts  # a column can have nothing but codes
    if bin_weights.all() or may_be_empty:
        return binning
    k = int(bin_weights.argmin())
    ends = ""
    if binning.cuts and isinstance(binning.source, DenseEncoder):
        edges = ["the least", *map(binning.source.shown, binning.cuts), "the most"]
        ends = f" (from {edges[k]} to {edges[k + 1]})"
    cause = " but those of special codes" if binning.codes else ""
    raise InputError(
        f"Bin {k + 1} of the {len(bin_weights)} of {binning.column!r}{ends} holds no row{cause}. "
        "Join it with a neighbour."
    )


def _points(
    rows: _Rows, kept: Sequence[Binning], p: Floats, signs: Mapping[str, int], scale: Card
) -> list[Ints]:
    """For each column, its bins' whole points, centred on their weighted mean.

    They are fitted to the target probabilities `p`. Neighbouring ranges that run against `signs`
    are pooled, and the fit is repeated.
    """
    if not kept:
        return []
    # For each column, the coefficient that each bin uses. Pooled bins use the same one.
    pools = [np.arange(binning.size) for binning in kept]
    row_bins = [binning.row_bins(rows.inputs) for binning in kept]
    while True:
        codes = [pool[bins] for pool, bins in zip(pools, row_bins, strict=True)]
        coefs = _fitted_log_odds(rows, codes, p)
        # Trailing bins without rows have no coefficient, and get zero.
        log_odds = [
            np.pad(coef, (0, len(pool)))[pool] for coef, pool in zip(coefs, pools, strict=True)
        ]
        is_monotone = True
        for binning, values, pool in zip(kept, log_odds, pools, strict=True):
            rises = signs.get(binning.column, 0) * np.diff(values[: binning.ordinary])
            if rises.min(initial=0) < 0:
                pool[rises.argmin() + 1 :] -= 1
                is_monotone = False
        if is_monotone:
            break

    points = []
    for binning, values in zip(kept, log_odds, strict=True):
        bin_weights = rows.sums(binning)
        centred = values - np.average(values, weights=bin_weights)
        points.append(np.rint(centred / scale.slope * (bin_weights > 0)).astype(int))
    return points


def _fitted_log_odds(rows: _Rows, codes: Sequence[Ints], p: Floats) -> list[Floats]:
    """Regress the probabilities `p` on categorical columns, and return each one's coefficients.

    `codes` has, for each column, each row's level. Each row enters twice: as a non-event with
    weight 1 - p, and as an event with weight p.
    """
    starts = np.cumsum([0, *(column.max() + 1 for column in codes)])
    columns = np.tile(np.array(codes, np.int32) + starts[:-1, None].astype(np.int32), 2)
    design = DenseAndCoded(of_columns([], 2 * len(p)), columns, np.arange(starts[-1]))
    labels = np.repeat(np.arange(2, dtype=np.int32), len(p))
    weights = np.concatenate([rows.weights * (1 - p), rows.weights * p])
    data = Block(design, labels, family_of(2), weights)
    solution = fit_linear(data, Penalty(_POINTS_RIDGE), Solver(), fit_intercept=True)
    return np.split(solution.coef[0, 1:], starts[1:-1])


def _without_ties(kept: list[Binning], points: list[Ints]) -> list[Binning] | None:
    """Join neighbouring bins with equal points, and drop the columns that have no points.

    Returns None if that changes nothing.
    """
    fewer = []
    for binning, by_bin in zip(kept, points, strict=True):
        if by_bin.any():
            changes = np.diff(by_bin[: binning.ordinary]) != 0
            fewer.append(binning.joined(np.append(0, changes).cumsum()))
    n_before = sum(binning.size for binning in kept)
    n_after = sum(binning.size for binning in fewer)
    return fewer if n_after < n_before else None


def _factor(rows: _Rows, binning: Binning, points: Ints) -> Bins:
    """A column's finished bins, with their points and their counts of rows and events."""
    counts = rows.sums(binning).tolist()
    events = rows.sums(binning, rows.events).tolist()
    name = binning.column
    return Bins(
        name, name, points.tolist(), counts, events, binning.cuts, binning.codes, binning.groups
    )
