"""Where maximum likelihood is so biased that its intervals mislead, and what is done then.

| The model has | Remedy |
|---|---|
| A category with many small levels | Slopes by the likelihood given each level's number of events |
| Many coefficients otherwise | The first-order bias is taken off |
| Small levels, where neither applies | No intervals |
| Codes that hide a confounder's values | Slopes from the rows without codes |
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from ogive.arrays import Floats, Ints
from ogive.errors import FitError, InputError
from ogive.families import Binary
from ogive.families.matched import ConditionalLogit
from ogive.families.ties import Sets, is_nested
from ogive.inference.bias import conditioned, first_order_bias, without_bias
from ogive.inference.covariance import Covariance
from ogive.inference.deletion import LikelihoodInfluence
from ogive.inference.estimate import Estimate, maximum_likelihood
from ogive.inference.likelihood import Likelihood
from ogive.inference.sandwich import clustered
from ogive.inference.units import SamplingUnits
from ogive.objectives import Block
from ogive.pipeline.covariance import covariance_of, has_plain_weights, observation_weights
from ogive.pipeline.problem import Problem
from ogive.pipeline.spec import MaximumLikelihood
from ogive.terms import Matrix, MissingIndicator

_MANY = 20  # levels, or coefficients
# Observations to a level: under the first the conditional likelihood is tried, and under the
# second nothing else covers.
_SMALL, _TINY = 30, 10
# In standard errors. A 95% interval covers 93.1% with the first, and 92.1% with the second.
_NOTICEABLE, _HARMFUL = 0.4, 0.5
# With T observations to a level, standard errors are too small by about 1 / 2T. That costs an
# interval as much as this much more z would.
_NARROWNESS = 3.0


class SmallLevels(NamedTuple):
    """A category with many levels that has only its own term, beside other terms."""

    column: str
    #: Its coefficients' places, and how many observations a level has on average.
    places: Ints
    size: float


def small_levels(problem: Problem) -> SmallLevels | None:
    """The category with the most levels, if they are many and small."""
    if isinstance(terms := problem.outline.features, Matrix) or len(terms.terms) < 2:
        return None
    if not problem.outline.groups.rows_are_independent:
        return None
    alone = [
        (at.stop - at.start, term.categories[0].column, at)
        for term, at in terms.placed()
        if len(term.factors) == len(term.categories) == 1
        and len(terms.terms_of(term.categories[0].column)) == 1
    ]
    if not alone:
        return None
    _, column, at = max(alone, key=lambda entry: entry[:2])
    count = len(terms.category[column].levels)
    size = problem.source.total_weight / problem.source.unit / count
    if count < _MANY or size >= _SMALL:
        return None
    return SmallLevels(column, np.arange(at.start, at.stop), size)


@dataclass(frozen=True)
class WithinLevels:
    """The other terms' conditional estimate, whose design has the model's `places`."""

    levels: SmallLevels
    places: Ints
    estimate: Estimate
    covariance: Covariance

    @property
    def matters(self) -> bool:
        """Whether an intercept for each level would bias some slope noticeably."""
        values = self.estimate.values
        z = np.abs(values) / Covariance().errors(self.estimate.to_values, self.estimate)
        return bool((z.max() + _NARROWNESS) / self.levels.size > _NOTICEABLE)

    def joined(self, whole: Estimate) -> tuple[Estimate, Covariance]:
        """The estimate of the whole model that has these slopes, and its covariance."""
        basis = self.estimate.basis
        # A column that is aliased within the levels hands its slope to those that stand for it.
        readers = np.eye(len(self.places))[basis.kept]
        for place, alias in basis.aliases.items():
            readers[:, place] = -alias[basis.kept]
        by_place = np.zeros((len(readers), max(self.places.max(), whole.basis.kept.max()) + 1))
        by_place[:, self.places] = readers
        combinations = by_place[:, whole.basis.kept] @ whole.to_values
        return conditioned(whole, combinations, self.estimate, self.covariance)


def within_levels(
    problem: Problem, method: MaximumLikelihood, levels: SmallLevels
) -> WithinLevels | None:
    """None where the conditional likelihood does not apply, or has no estimate."""
    rows, data = problem.source.rows, problem.data
    if not (isinstance(data, Block) and isinstance(data.family, Binary)):
        return None
    codes = problem.outline.terms.read(rows.table).codes[levels.column]
    if not has_plain_weights(problem) or rows.strata is not None:
        return None
    if rows.clusters is not None and not is_nested(codes, rows.clusters):
        return None
    places = np.setdiff1d(np.arange(data.shape[1]), levels.places)
    design = data.design.select(places[1:] - 1)
    family = ConditionalLogit.over(data.family)
    sets = Block(
        design, data.labels, family, data.weights, data.offset, (Sets(codes, data.weights),)
    )
    with suppress(InputError, FitError):  # no slope varies within a level, or a level is too large
        estimate = maximum_likelihood(sets, False, problem.spec.solver)
        if estimate.separation is not None:
            return None
        covariance = Covariance()
        if rows.clusters is not None or method.cov or rows.repeats is not None:
            units = SamplingUnits.of_clusters(codes if rows.clusters is None else rows.clusters)
            influence = LikelihoodInfluence(estimate, observation_weights(problem))
            covariance = clustered(estimate, units, influence, False, None)
        return WithinLevels(levels, places, estimate, covariance)
    return None


def is_beyond_remedy(levels: SmallLevels, estimate: Estimate) -> bool:
    """Whether only the conditional estimate would cover. A logit's bias can be taken off unless the
    levels are tiny, and other families' cannot."""
    if estimate.is_firth:
        return False
    if levels.size < _TINY:
        return True
    if estimate.likelihood.is_logit:
        return False
    slopes = estimate.values_at(np.setdiff1d(estimate.basis.places[1:], levels.places))
    z = estimate.values[slopes] / Covariance().errors(estimate.to_values[slopes], estimate)
    return bool(np.abs(z).max(initial=0.0) / levels.size > _HARMFUL)


def corrected(
    estimate: Estimate, covariance: Covariance, problem: Problem
) -> tuple[Estimate, Covariance] | None:
    """A logit's estimate without its bias, if its many coefficients give a term a harmful one."""
    size = estimate.likelihood.size
    if size < _MANY or not estimate.likelihood.is_logit or estimate.is_firth:
        return None
    if isinstance(terms := problem.outline.features, Matrix):
        return None
    share = size * problem.source.unit / problem.source.total_weight
    whitened = estimate.root @ estimate.point.x
    if np.linalg.norm(whitened) * share <= _NOTICEABLE:  # then no term's part of it is either
        return None
    outermost = (estimate.values_at(places) for _, places in terms.outermost())
    # The bias of a term's own many levels is no threat to the few that are read together.
    by_term = [values for values in outermost if 0 < len(values) < _MANY]
    axes = _axes(estimate, by_term)
    if not any(_root_mean_square(term @ whitened) * share > _NOTICEABLE for term in axes):
        return None
    bias = first_order_bias(estimate)
    whitened = estimate.root @ bias
    if not any(_root_mean_square(term @ whitened) > _HARMFUL for term in axes):
        return None
    matrix = covariance.full_matrix(estimate)
    return without_bias(estimate, bias), replace(covariance, matrix=matrix, uses_likelihood=False)


def _axes(estimate: Estimate, by_term: list[Ints]) -> list[Floats]:
    """For each term that has intervals, orthonormal rows that span its values in whitened
    coordinates. They measure a move in standard errors, however the term is coded."""
    if not by_term:
        return []
    combinations = estimate.to_values[np.concatenate(by_term)]
    ends = np.cumsum([*map(len, by_term)])[:-1]
    spans = np.split(combinations @ estimate.whitening, ends)
    are_open = np.split(estimate.rests_on_separation(combinations), ends)
    pairs = zip(spans, are_open, strict=True)
    return [np.linalg.qr(span.T).Q.T for span, is_open in pairs if not is_open.any()]


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


def without_codes(
    whole: Estimate, problem: Problem, method: MaximumLikelihood
) -> tuple[Estimate, Covariance] | None:
    """The estimate whose slopes come from the rows without special codes, if the others bias them.

    In a coded row the column's value is unknown, so it adjusts nothing there. That matters where
    another term moves by a harmful amount, and by more than chance allows (Hausman, 1978).
    """
    terms = problem.outline.features
    if isinstance(terms, Matrix) or problem.source.rows.repeats is not None:
        return None
    if not problem.outline.groups.rows_are_independent or type(whole.likelihood) is not Likelihood:
        return None
    codes = [(term, at) for term, at in terms.placed() if _is_code(term.factors[0])]
    coded_columns = {column for term, _ in codes for column in term.columns()}
    others = [
        places for term, places in terms.outermost() if coded_columns.isdisjoint(term.columns())
    ]
    if not (codes and others):
        return None
    indicators = np.array([at.start for _, at in codes])
    places = np.setdiff1d(whole.basis.places, indicators)
    data = problem.data.map(partial(_uncoded, indicators)).select(places[1:] - 1)
    with suppress(InputError, FitError):
        uncoded = maximum_likelihood(data, problem.spec.fit_intercept, problem.spec.solver)
        if uncoded.separation is None and not uncoded.basis.aliases:
            shared = whole.values_at(places)
            by_term = [np.flatnonzero(np.isin(shared, whole.values_at(at))) for at in others]
            if any(_differs(whole, shared, uncoded, term) for term in by_term if len(term)):
                covariance = covariance_of(uncoded, problem, method, None)
                return conditioned(whole, whole.to_values[shared], uncoded, covariance)
    return None


def _is_code(factor: object) -> bool:
    return isinstance(factor, MissingIndicator) and bool(factor.special)


def _uncoded(indicators: Ints, block: Block) -> Block:
    """Without weight on the rows in which any of these places holds 1."""
    coef = np.zeros((1, block.design.width))
    coef[0, indicators] = 1.0
    coef[0, 0] = block.design.centre[indicators - 1].sum()
    return block.with_weights(block.weighted(1.0 * (block.design.scores(coef) < 0.5)))


def _differs(whole: Estimate, shared: Ints, uncoded: Estimate, term: Ints) -> bool:
    """Whether a term's values differ harmfully, and at 10%, between two nested sets of rows."""
    shift = whole.values[shared[term]] - uncoded.values[term]
    narrow = whole.to_values[shared[term]] @ whole.whitening
    wide = uncoded.to_values[term] @ uncoded.whitening
    root = np.linalg.qr(narrow.T).R.T
    moved = np.mean(np.linalg.solve(root, shift) ** 2)
    by_chance = max((np.linalg.solve(root, wide) ** 2).sum() / len(term) - 1, 1e-9)
    p = special.chdtrc(len(term), len(term) * moved / by_chance)
    return bool(moved > _HARMFUL**2 and p < 0.1)
