"""When a model has so many coefficients that maximum likelihood misleads, and what is done then.

| The model has | Remedy |
|---|---|
| A category with many small levels | Slopes by the likelihood given each level's number of events |
| Many coefficients otherwise | The first-order bias is taken off |
| Small levels, where neither applies | No intervals |
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.errors import FitError, InputError
from ogive.families import Binary
from ogive.families.matched import Conditional
from ogive.families.ties import Sets, is_nested
from ogive.inference.bias import conditioned, first_order_bias, without_bias
from ogive.inference.covariance import Covariance
from ogive.inference.estimate import Estimate, maximum_likelihood
from ogive.inference.sandwich import clustered
from ogive.inference.units import SamplingUnits
from ogive.objectives import Block
from ogive.pipeline.covariance import has_plain_weights, observation_weights
from ogive.pipeline.problem import Problem
from ogive.pipeline.spec import MaximumLikelihood
from ogive.terms import Matrix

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
    if problem.data.family.is_tied:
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
    family = Conditional.over(data.family)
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
            covariance = clustered(estimate, units, observation_weights(problem), False, None)
        return WithinLevels(levels, places, estimate, covariance)
    return None


def is_beyond_remedy(levels: SmallLevels, estimate: Estimate) -> bool:
    """Whether the levels are too small for any estimate but the conditional one to cover."""
    return levels.size < _TINY and not estimate.is_firth


def corrected(
    estimate: Estimate, covariance: Covariance, problem: Problem
) -> tuple[Estimate, Covariance] | None:
    """A logit's estimate without its bias, if its many coefficients give a term a harmful one."""
    size = estimate.likelihood.size
    if size < _MANY or not estimate.likelihood.is_logit or estimate.is_firth:
        return None
    if isinstance(terms := problem.outline.features, Matrix):
        return None
    outermost = (estimate.values_at(places) for _, places in terms.outermost())
    # The bias of a term's own many levels is no threat to the few that are read together.
    by_term = [estimate.to_values[values] for values in outermost if 0 < len(values) < _MANY]
    by_term = [term for term in by_term if not estimate.rests_on_separation(term).any()]
    share = size * problem.source.unit / problem.source.total_weight
    if not any(
        _in_errors(term, estimate.point.x, estimate) * share > _NOTICEABLE for term in by_term
    ):
        return None
    bias = first_order_bias(estimate)
    if not any(_in_errors(term, bias, estimate) > _HARMFUL for term in by_term):
        return None
    matrix = estimate.inverse_information if covariance.matrix is None else covariance.matrix
    return without_bias(estimate, bias), replace(covariance, matrix=matrix, uses_likelihood=False)


def _in_errors(combinations: Floats, x: Floats, estimate: Estimate) -> float:
    """The root mean square of some combinations of x in standard errors, however they are coded."""
    triangle = np.linalg.qr((combinations @ estimate.whitening).T).R
    return float(np.sqrt(np.mean(np.linalg.solve(triangle.T, combinations @ x) ** 2)))
