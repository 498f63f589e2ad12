"""From a smooth model's effects to a card. docs/scorecards.md describes the method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs
from scipy import optimize, special

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError
from ogive.methods.scorecard.binning import LEAST_SHARE, Binning, merged
from ogive.methods.scorecard.edited import Edited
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

_PRICE = 4e-5  # of a bin, in log-loss
_VARIANCES = np.geomspace(1e-3, 10, 13)  # of a column's log-odds, when it stands alone


@dataclass(frozen=True, eq=False)
class _Rows:
    """The training rows. Their weights sum to the number of observations that they count as."""

    inputs: Inputs
    events: Floats
    weights: Floats
    #: By column, how far clusters make those weights overstate its evidence.
    design_effects: Mapping[str, float]

    def sums(self, binning: Binning, values: Floats | float = 1.0) -> Floats:
        return np.bincount(binning.places(self.inputs), self.weights * values, binning.size) * 1.0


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
    edited: Edited | None,
) -> tuple[Terms, Card]:
    """The terms and the scale, given what each column adds to each row's smooth log-odds.

    `signs` says which way some columns' risks must run. With `edited` bins, only points are chosen.
    The bins' counts are of the `observed` weights, which no class weight has tilted.
    """
    rows = _Rows(inputs, events, weights * (evidence / weights.sum()), design_effects)
    sources: dict[str, DenseEncoder | CodedEncoder] = {**smooth.number, **smooth.category}
    given = {} if edited is None else edited.binnings(sources)
    fine = [Binning.fine(sources[name], inputs, weights) for name in smooth.columns()]
    fine = [replace(b, cuts=sorted({*b.cuts, *given.get(b.column, b).cuts})) for b in fine]
    values = _blended(rows, fine, effects, signs)
    log_odds = sum(own[b.places(inputs)] for b, own in zip(fine, values, strict=True))
    p = special.expit(log_odds + _intercept(rows, np.asarray(log_odds)))
    if edited is None:
        coarse = (_coarse(rows, b, own, p) for b, own in zip(fine, values, strict=True))
        kept = [own for own in coarse if own is not None]
    else:
        kept = [_requiring_rows(rows, own) for own in given.values()]
    points = _points(rows, kept, p, signs, scale)
    while edited is None and (fewer := _without_ties(kept, points)) is not None:
        kept, points = fewer, _points(rows, fewer, p, signs, scale)
    counted = replace(rows, weights=observed)
    factors = [_factor(counted, own, score) for own, score in zip(kept, points, strict=True)]
    total = sum((own.basis(inputs)[0] for own in factors), np.zeros(len(events)))
    base = scale.scores(np.array(_intercept(rows, scale.slope * total)))
    terms = Terms([binning.source for binning in kept], [Term([own]) for own in factors])
    return terms, structs.replace(scale, base=int(base))


def _intercept(rows: _Rows, log_odds: Floats) -> float:
    """The one under which the mean probability is the share of events."""

    def excess(x: float) -> float:
        return float(rows.weights @ (special.expit(log_odds + x) - rows.events))

    reach = 50 + np.abs(log_odds).max()
    return float(optimize.brentq(excess, -reach, reach))


def _blended(
    rows: _Rows, fine: list[Binning], effects: Mapping[str, Floats], signs: Mapping[str, int]
) -> list[Floats]:
    """Each bin's log-odds: half the joint model's, and half its column's own, rescaled jointly.

    The two err in different ways, so on small tables their mean does better than either.
    """
    alone = [_alone(rows, own) for own in fine]
    columns = [own[b.places(rows.inputs)] for b, own in zip(fine, alone, strict=True)]
    design = of_columns(columns, len(rows.events))
    data = Block(design, rows.events.astype(np.int32), family_of(2), rows.weights)
    factors = fit_linear(data, Penalty(1.0), Solver(), fit_intercept=True).layers[0][0, 1:]
    blends = []
    for binning, own, factor in zip(fine, alone, factors, strict=True):
        mass, count = rows.sums(binning) + 1e-12, binning.ordinary
        blend = (rows.sums(binning, effects[binning.column]) / mass + factor * own) / 2
        if sign := signs.get(binning.column):
            rising = optimize.isotonic_regression(sign * blend[:count], weights=mass[:count])
            blend[:count] = sign * rising.x
        blends.append(blend)
    return blends


def _alone(rows: _Rows, binning: Binning) -> Floats:
    """The weights of evidence, under the prior that the evidence likes best: a random walk over
    the ranges, and independent values for all other bins."""
    mass, events = rows.sums(binning), rows.sums(binning, rows.events)
    rate = events.sum() / mass.sum()
    blur = 0.5 / min(rate, 1 - rate)  # rows at the overall rate, which keep the logarithms finite
    p = (events + blur * rate) / (mass + blur)
    noise = rows.design_effects[binning.column] / ((mass + 1e-9) * p * (1 - p))
    observed = (special.logit(p) - special.logit(rate)) * (1 + blur / (mass + blur))
    if binning.groups:
        spreads = _VARIANCES[:, None] + noise
        best = (observed**2 / spreads + np.log(spreads)).sum(axis=1).argmin()
        return np.asarray(observed * _VARIANCES[best] / spreads[best])
    count, ranks = binning.ordinary, np.linspace(0, 1, binning.ordinary)
    priors = np.tile(np.eye(binning.size), (len(_VARIANCES), 1, 1))
    priors[:, :count, :count] = 1 + _VARIANCES[:, None, None] * np.minimum.outer(ranks, ranks)
    pulls = np.linalg.solve(spreads := priors + np.diag(noise), observed)
    best = (pulls @ observed + np.linalg.slogdet(spreads).logabsdet).argmin()
    return np.asarray(priors[best] @ pulls[best])


def _coarse(rows: _Rows, fine: Binning, values: Floats, p: Floats) -> Binning | None:
    """None if the column is not worth its bins."""
    total, count = rows.weights.sum(), fine.ordinary
    shares, curvatures = rows.sums(fine) / total, rows.sums(fine, p * (1 - p)) / total
    is_sparse = shares[:count].sum() <= LEAST_SHARE
    if is_sparse and not fine.codes:
        return None
    order = np.argsort(-values[:count], kind="stable") if fine.groups else np.arange(count)
    into = np.zeros(count, np.intp)
    if not is_sparse:
        into[order] = merged(values[order], curvatures[order], shares[order], _PRICE)
    if into.any():
        return fine.joined(into)
    values = np.append(np.average(values[:count], weights=shares[:count] + 1e-300), values[count:])
    curvatures = np.append(curvatures[:count].sum(), curvatures[count:])
    gain = curvatures @ (values - np.average(values, weights=curvatures)) ** 2 / 2
    return fine.joined(into) if gain > _PRICE * np.count_nonzero(curvatures) else None


def _requiring_rows(rows: _Rows, binning: Binning) -> Binning:
    mass = rows.sums(binning)[: binning.ordinary]
    may_be_empty = binning.codes and not binning.cuts  # a column can have nothing but codes
    if not (mass.all() or may_be_empty):
        k, ends, source = int(mass.argmin()), "", binning.source
        if binning.cuts and isinstance(source, DenseEncoder):
            edges = ["the least", *map(source.shown, binning.cuts), "the most"]
            ends = f" (from {edges[k]} to {edges[k + 1]})"
        cause = " but those of special codes" if binning.codes else ""
        raise InputError(
            f"Bin {k + 1} of the {len(mass)} of {binning.column!r}{ends} holds no row{cause}. "
            "Join it with a neighbour."
        )
    return binning


def _points(
    rows: _Rows, kept: Sequence[Binning], p: Floats, signs: Mapping[str, int], scale: Card
) -> list[Ints]:
    """Each bin's, fitted to the probabilities `p`. Ranges that run the wrong way share theirs."""
    shared = [np.arange(own.size) for own in kept]
    places = [own.places(rows.inputs) for own in kept]
    while kept:
        fitted = _fitted(rows, [to[own] for to, own in zip(shared, places, strict=True)], p)
        values = [np.pad(own, (0, len(to)))[to] for own, to in zip(fitted, shared, strict=True)]
        is_settled = True
        for binning, own, to in zip(kept, values, shared, strict=True):
            rises = signs.get(binning.column, 0) * np.diff(own[: binning.ordinary])
            if rises.min(initial=0) < 0:
                to[rises.argmin() + 1 :] -= 1
                is_settled = False
        if is_settled:
            masses = map(rows.sums, kept)
            return [
                np.rint((own - np.average(own, weights=mass)) / scale.slope * (mass > 0)).astype(
                    int
                )
                for own, mass in zip(values, masses, strict=True)
            ]
    return []


def _fitted(rows: _Rows, places: list[Ints], p: Floats) -> list[Floats]:
    """The log-odds of each column's bins. Each row counts as an event and as the reverse."""
    starts = np.cumsum([0, *(own.max() + 1 for own in places)])
    columns = np.tile(np.array(places, np.int32) + starts[:-1, None].astype(np.int32), 2)
    design = DenseAndCoded(of_columns([], 2 * len(p)), columns, np.arange(starts[-1]))
    labels, weights = (
        np.repeat(np.arange(2, dtype=np.int32), len(p)),
        np.outer([1, 1], rows.weights) * [1 - p, p],
    )
    # The ridge only shares out what columns have in common, as where rows have one code in all.
    found = fit_linear(
        Block(design, labels, family_of(2), weights.ravel()),
        Penalty(0.1),
        Solver(),
        fit_intercept=True,
    )
    return np.split(found.layers[0][0, 1:], starts[1:-1])


def _without_ties(kept: list[Binning], points: list[Ints]) -> list[Binning] | None:
    """With neighbours of equal points joined, and no column without points; None if none is."""
    fewer = []
    for binning, own in zip(kept, points, strict=True):
        if own.any():
            fewer.append(
                binning.joined(np.append(0, np.diff(own[: binning.ordinary]) != 0).cumsum())
            )
    return fewer if sum(b.size for b in fewer) < sum(b.size for b in kept) else None


def _factor(rows: _Rows, binning: Binning, points: Ints) -> Bins:
    counts = rows.sums(binning).tolist(), rows.sums(binning, rows.events).tolist()
    name = binning.column
    return Bins(name, name, points.tolist(), *counts, binning.cuts, binning.codes, binning.groups)
