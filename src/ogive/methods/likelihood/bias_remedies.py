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

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import FitError, InputError
from ogive.inference.bias import conditioned, first_order_bias, shared_values, without_bias
from ogive.inference.covariance import Covariance
from ogive.inference.estimate import Estimate, maximum_likelihood
from ogive.inference.influence import LikelihoodInfluence
from ogive.inference.sampling_units import SamplingUnits
from ogive.inference.sandwich import clustered
from ogive.methods.likelihood.covariance_choice import has_plain_weights, observation_weights
from ogive.methods.preparation.observations import Observations
from ogive.methods.preparation.problem import Problem
from ogive.methods.preparation.request import MaximumLikelihood
from ogive.model.families.binary import Binary
from ogive.model.families.matched import ConditionalLogit
from ogive.model.families.memberships import SetMembership, is_nested
from ogive.model.terms.design import Terms
from ogive.model.terms.factors import MissingIndicator
from ogive.model.terms.matrix import Matrix
from ogive.solve.objectives.data import Block

_MANY = 20  # levels, or coefficients
# Observations to a level: under the first the conditional likelihood is tried, and under the
# second nothing else covers.
_SMALL, _TINY = 30, 10
# In standard errors. A 95% interval covers 93.1% with the first, and 92.1% with the second.
_NOTICEABLE, _HARMFUL = 0.4, 0.5
# With T observations to a level, standard errors are too small by about 1 / 2T. That costs an
# interval as much as this much more z would.
_NARROWNESS = 3.0
_ROWS_FOR_A_COMPARISON = 4  # so many matched rows can say as little as one unmatched row


class SmallLevels(NamedTuple):
    """A category with many levels that has only its own term, beside other terms."""

    column: str
    #: Its coefficients' places, and how many observations a level has on average.
    places: Ints
    size: float


def small_levels(problem: Problem) -> SmallLevels | None:
    """The category with the most levels, if they are many and small."""
    if isinstance(terms := problem.model_spec.features, Matrix) or len(terms.terms) < 2:
        return None
    if not problem.model_spec.groups.rows_are_independent:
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
    size = problem.source.total_weight / problem.source.weight_per_observation / count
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
        z = np.abs(values) / Covariance().standard_errors(
            self.estimate.working_to_values, self.estimate
        )
        return bool((z.max() + _NARROWNESS) / self.levels.size > _NOTICEABLE)

    def joined(self, whole: Estimate) -> tuple[Estimate, Covariance]:
        """The estimate of the whole model that has these slopes, and its covariance."""
        return conditioned(whole, self.places, self.estimate, self.covariance)


def within_levels(
    problem: Problem, method: MaximumLikelihood, levels: SmallLevels
) -> WithinLevels | None:
    """None where the conditional likelihood does not apply, or has no estimate."""
    rows, data = problem.source.rows, problem.data
    if not (isinstance(data, Block) and isinstance(data.family, Binary)):
        return None
    if not data.family.link.is_canonical:  # conditioning would not remove the levels' intercepts
        return None
    codes = problem.model_spec.terms.read(rows.table).codes[levels.column]
    if not has_plain_weights(problem) or rows.strata is not None:
        return None
    if rows.clusters is not None and not is_nested(codes, rows.clusters):
        return None
    places = np.setdiff1d(np.arange(data.shape[1]), levels.places)
    design = data.design.select(places[1:] - 1)
    family = ConditionalLogit.over(data.family)
    sets = Block(
        design,
        data.labels,
        family,
        data.weights,
        data.offset,
        (SetMembership(codes, data.weights),),
    )
    with suppress(InputError, FitError):  # no slope varies within a level, or a level is too large
        estimate = maximum_likelihood(sets, False, problem.request.solver)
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
    """Whether the levels are so tiny that only the conditional estimate would cover."""
    return levels.size < _TINY and not estimate.is_firth


def corrected(
    estimate: Estimate, covariance: Covariance, problem: Problem
) -> tuple[Estimate, Covariance] | None:
    """The estimate without its bias, if its many coefficients give a term a harmful one."""
    size = estimate.likelihood.size
    if size < _MANY or estimate.is_firth:
        return None
    if isinstance(terms := problem.model_spec.features, Matrix):
        return None
    share = size * problem.source.weight_per_observation / problem.source.total_weight
    if not problem.model_spec.groups.has_intercept:
        share *= _ROWS_FOR_A_COMPARISON
    whitened = estimate.information_root @ estimate.point.x
    if np.linalg.norm(whitened) * share <= _NOTICEABLE:  # then no term's part of it is either
        return None
    outermost = (estimate.value_indices(places) for _, places in terms.outermost())
    # The bias of a term's own many levels is no threat to the few that are read together.
    by_term = [values for values in outermost if 0 < len(values) < _MANY]
    axes = _axes(estimate, by_term)
    if not any(_root_mean_square(term @ whitened) * share > _NOTICEABLE for term in axes):
        return None
    bias = first_order_bias(estimate)
    whitened = estimate.information_root @ bias
    if not any(_root_mean_square(term @ whitened) > _HARMFUL for term in axes):
        return None
    matrix = covariance.full_matrix(estimate)
    return without_bias(estimate, bias), replace(covariance, matrix=matrix, uses_likelihood=False)


def _axes(estimate: Estimate, by_term: list[Ints]) -> list[Floats]:
    """For each term that has intervals, orthonormal rows that span its values in whitened
    coordinates. They measure a move in standard errors, however the term is coded."""
    if not by_term:
        return []
    combinations = estimate.working_to_values[np.concatenate(by_term)]
    ends = np.cumsum([*map(len, by_term)])[:-1]
    spans = np.split(combinations @ estimate.covariance_root, ends)
    are_open = np.split(estimate.rests_on_separation(combinations), ends)
    pairs = zip(spans, are_open, strict=True)
    return [np.linalg.qr(span.T).Q.T for span, is_open in pairs if not is_open.any()]


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


def without_coded_rows(problem: Problem) -> Problem | None:
    """The same model on the rows without special codes, if there are codes and other terms."""
    terms = problem.model_spec.features
    if isinstance(terms, Matrix) or not (_code_indicators(terms) and _adjusted_terms(terms)):
        return None
    source = problem.source.keeping(partial(_uncoded, terms), terms.table_columns())
    if source.rows.outcome.levels != problem.source.rows.outcome.levels:
        return None
    request = problem.request
    if (factors := problem.class_factors) is not None:  # "balanced" would give others here
        by_class = zip(source.rows.outcome.levels, factors.tolist(), strict=True)
        request = replace(request, class_weight=dict(by_class))
    return replace(problem, request=request, source=source, imputations=())


def _code_indicators(terms: Terms) -> list[MissingIndicator]:
    factors = (term.factors[0] for term in terms.terms)
    return [factor for factor in factors if isinstance(factor, MissingIndicator) and factor.special]


def _adjusted_terms(terms: Terms) -> list[Ints]:
    """The places of each outermost term that reads no column with codes."""
    coded = {indicator.column for indicator in _code_indicators(terms)}
    return [places for term, places in terms.outermost() if coded.isdisjoint(term.columns())]


def _uncoded(terms: Terms, rows: Observations) -> Observations:
    inputs = terms.read(rows.table)
    is_coded = sum(indicator.basis(inputs)[0] for indicator in _code_indicators(terms))
    return rows.take(np.flatnonzero(is_coded == 0))


def codes_hide_a_confounder(whole: Estimate, uncoded: Estimate, terms: Terms) -> bool:
    """Whether the rows with codes move another term harmfully, and by more than chance allows.

    In a coded row the column's value is unknown, so it adjusts nothing there. The estimates with
    and without those rows are compared by Hausman's (1978) test.
    """
    combinations = shared_values(whole, uncoded, np.arange(terms.width))
    is_finite = ~(
        uncoded.rests_on_separation(uncoded.working_to_values)
        | whole.rests_on_separation(combinations)
    )
    for places in _adjusted_terms(terms):
        values = uncoded.value_indices(places)
        values = values[is_finite[values]]
        if len(values) and _differs(
            shift=combinations[values] @ whole.point.x - uncoded.values[values],
            narrow=combinations[values] @ whole.covariance_root,
            wide=uncoded.working_to_values[values] @ uncoded.covariance_root,
        ):
            return True
    return False


def _differs(shift: Floats, narrow: Floats, wide: Floats) -> bool:
    """Whether a term's `shift` between two nested sets of rows is harmful, and significant at 10%.

    Its covariance is ``narrow @ narrow.T`` in the larger set, and ``wide @ wide.T`` in the other.
    """
    df = len(shift)
    root = np.linalg.qr(narrow.T).R.T
    moved = np.mean(np.linalg.solve(root, shift) ** 2)
    by_chance = max((np.linalg.solve(root, wide) ** 2).sum() / df - 1, 1e-9)
    return bool(moved > _HARMFUL**2 and special.chdtrc(df, df * moved / by_chance) < 0.1)
