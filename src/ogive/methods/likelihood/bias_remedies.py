"""Detect where maximum likelihood is so biased that its intervals mislead, and remove the bias.

| The model has | Remedy | Functions |
|---|---|---|
| A category with many small levels | Conditional likelihood for the slopes | `within_levels` |
| Many coefficients otherwise | Subtract the first-order bias | `bias_corrected` |
| Tiny levels that cannot be conditioned on | Give no intervals | `is_beyond_remedy` |
| Special codes that hide a confounder | Slopes from the uncoded rows | `without_coded_rows` |

The first is the incidental-parameter problem: an intercept for each small level biases the other
slopes, and conditioning on each level's number of events removes those intercepts. A special code
is a number such as 999 that stands for "unknown". `likelihood.estimation` applies the remedies.
A formula's category of 100 or more small levels is absorbed instead: see `likelihood.absorbed`.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Final, NamedTuple

import numpy as np
from scipy import special

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import FitError, InputError
from ogive.inference.bias import conditioned, first_order_bias, shared_values, without_bias
from ogive.inference.covariance import Covariance
from ogive.inference.estimate import Estimate, maximum_likelihood
from ogive.inference.influence import LikelihoodInfluence
from ogive.inference.sampling_units import SamplingUnits
from ogive.inference.two_way import over_clusters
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

_MANY: Final = 20  # levels, or coefficients, from which a bias is looked for
# With fewer observations to a level, the conditional likelihood is tried.
_SMALL_LEVEL: Final = 30
# With fewer than this, no other estimate has intervals that cover.
_TINY_LEVEL: Final = 10
# Biases in standard errors. A 95% interval covers 93.1% with the first, and 92.1% with the second.
_NOTICEABLE_BIAS: Final = 0.4
_HARMFUL_BIAS: Final = 0.5
_HAUSMAN_LEVEL: Final = 0.1
# With T observations to a level, standard errors are too small by a share of about 1 / 2T. That
# costs as much coverage as the bias of a slope whose z is larger by this amount.
_NARROWNESS: Final = 3.0
_ROWS_FOR_A_COMPARISON: Final = 4  # so many matched rows can say as little as one unmatched row


class SmallLevels(NamedTuple):
    """A category with many small levels, which is in the model as a main effect only."""

    column: str
    #: Its columns in the design matrix.
    indices: Ints
    #: The mean number of observations in a level.
    mean_size: float


def small_levels(problem: Problem) -> SmallLevels | None:
    """Find the main-effect category with the most levels, if they are many and small.

    There must be other terms, whose slopes it could bias, and the rows must be independent.
    """
    terms = problem.model_spec.features
    if isinstance(terms, Matrix) or len(terms.terms) < 2:
        return None
    if not problem.model_spec.groups.rows_are_independent:
        return None
    if all(len(category.levels) < _MANY for category in terms.category.values()):
        return None
    main_effects = [
        (span.stop - span.start, term.categories[0].column, span)
        for term, span in terms.placed()
        if len(term.factors) == len(term.categories) == 1
        and len(terms.terms_of(term.categories[0].column)) == 1
    ]
    if not main_effects:
        return None
    _, column, span = max(main_effects, key=lambda entry: entry[:2])
    n_levels = len(terms.category[column].levels)
    mean_size = problem.source.total_weight / problem.source.weight_per_observation / n_levels
    if n_levels < _MANY or mean_size >= _SMALL_LEVEL:
        return None
    return SmallLevels(column, np.arange(span.start, span.stop), mean_size)


@dataclass(frozen=True)
class WithinLevels:
    """The slopes of the other terms, estimated by conditional likelihood within small `levels`."""

    levels: SmallLevels
    #: The columns of the whole model's design that the estimate is of, the intercept's included.
    indices: Ints
    estimate: Estimate
    covariance: Covariance

    @property
    def matters(self) -> bool:
        """Whether an intercept for each level would bias some slope noticeably.

        With T observations to a level, it inflates a slope by about 1 / T, which is z / T
        standard errors.
        """
        estimate = self.estimate
        standard_errors = Covariance().standard_errors(estimate.working_to_values, estimate)
        z = np.abs(estimate.values) / standard_errors
        return bool((z.max() + _NARROWNESS) / self.levels.mean_size > _NOTICEABLE_BIAS)

    def joined(self, whole: Estimate) -> tuple[Estimate, Covariance]:
        """Put these slopes into the `whole` model's estimate, and return it with its covariance."""
        return conditioned(whole, self.indices, self.estimate, self.covariance)


def within_levels(
    problem: Problem, method: MaximumLikelihood, levels: SmallLevels
) -> WithinLevels | None:
    """Estimate the other terms' slopes by a conditional logit whose matched sets are the levels.

    That needs a binary logit in memory, with no weights but counts, and with each level inside one
    cluster. Returns None otherwise, or if the conditional estimate does not exist.
    """
    rows = problem.source.rows
    data = problem.data
    if not (isinstance(data, Block) and isinstance(data.family, Binary)):
        return None
    if not data.family.link.is_canonical:  # conditioning would not remove the levels' intercepts
        return None
    codes = problem.model_spec.terms.read(rows.table).codes[levels.column]
    if not has_plain_weights(problem) or rows.strata is not None:
        return None
    if rows.clusters is not None and not is_nested(codes, rows.sampling_units(False).codes):
        return None

    other_indices = np.setdiff1d(np.arange(data.shape[1]), levels.indices)
    design = data.design.select(other_indices[1:] - 1)  # `select` does not count the intercept
    family = ConditionalLogit.over(data.family)
    as_matched_sets = Block(
        design,
        data.labels,
        family,
        data.weights,
        data.offset,
        (SetMembership(codes, data.weights),),
    )
    with suppress(InputError, FitError):  # no slope varies within a level, or a level is too large
        estimate = maximum_likelihood(as_matched_sets, False, problem.request.solver)
        if estimate.separation is not None:
            return None
        covariance = Covariance()
        if rows.clusters is not None or method.cov or rows.repeats is not None:
            is_clustered = rows.clusters is not None
            units = rows.sampling_units(False) if is_clustered else SamplingUnits.of_clusters(codes)
            influence = LikelihoodInfluence(estimate, observation_weights(problem))
            covariance = over_clusters(estimate, units, influence, False, None)
        return WithinLevels(levels, other_indices, estimate, covariance)
    return None


def is_beyond_remedy(levels: SmallLevels, estimate: Estimate) -> bool:
    """Whether the levels are so tiny that only a conditional estimate's intervals would cover."""
    return levels.mean_size < _TINY_LEVEL and not estimate.is_firth


def bias_corrected(
    estimate: Estimate, covariance: Covariance, problem: Problem
) -> tuple[Estimate, Covariance] | None:
    """Subtract the first-order bias, if it moves some term by a harmful number of standard errors.

    Returns None if no correction is needed. The bias is costly to compute, so it is first screened
    by the rule of thumb that p parameters on n observations inflate an estimate by p / n.
    """
    n_parameters = estimate.likelihood.size
    if n_parameters < _MANY or estimate.is_firth:
        return None
    terms = problem.model_spec.features
    if isinstance(terms, Matrix):
        return None

    source = problem.source
    relative_bias = n_parameters * source.weight_per_observation / source.total_weight
    if not problem.model_spec.groups.has_intercept:  # matched sets
        relative_bias *= _ROWS_FOR_A_COMPARISON
    in_standard_errors = estimate.information_root @ estimate.point.x
    # If the bias of the whole vector is not noticeable, then no term's part of it is.
    if np.linalg.norm(in_standard_errors) * relative_bias <= _NOTICEABLE_BIAS:
        return None
    outermost = (estimate.value_indices(indices) for _, indices in terms.outermost())
    # Only terms with few coefficients are checked: the bias of a term's many levels spares them.
    by_term = [values for values in outermost if 0 < len(values) < _MANY]
    axes = _term_axes(estimate, by_term)
    if not any(
        _root_mean_square(term @ in_standard_errors) * relative_bias > _NOTICEABLE_BIAS
        for term in axes
    ):
        return None

    bias = first_order_bias(estimate)
    in_standard_errors = estimate.information_root @ bias
    if not any(_root_mean_square(term @ in_standard_errors) > _HARMFUL_BIAS for term in axes):
        return None
    matrix = covariance.full_matrix(estimate)
    return without_bias(estimate, bias), replace(covariance, matrix=matrix, uses_likelihood=False)


def _term_axes(estimate: Estimate, by_term: list[Ints]) -> list[Floats]:
    """For each term, orthonormal rows that span its coefficients in whitened coordinates.

    Whitened coordinates have the identity for their covariance, so these axes measure a shift in
    standard errors, however the term is coded. `by_term` has each term's indices among the
    estimate's coefficients. Terms affected by separation have no intervals, and are left out.
    """
    if not by_term:
        return []
    combinations = estimate.working_to_values[np.concatenate(by_term)]
    ends = np.cumsum([*map(len, by_term)])[:-1]
    spans = np.split(combinations @ estimate.covariance_root, ends)
    are_separated = np.split(estimate.rests_on_separation(combinations), ends)
    pairs = zip(spans, are_separated, strict=True)
    return [np.linalg.qr(span.T).Q.T for span, is_separated in pairs if not is_separated.any()]


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


def without_coded_rows(problem: Problem) -> Problem | None:
    """The same model's problem on the rows that have no special code.

    Returns None if there are no codes, no other terms, or a class would be lost.
    """
    terms = problem.model_spec.features
    if isinstance(terms, Matrix) or not (_code_indicators(terms) and _uncoded_term_indices(terms)):
        return None
    source = problem.source.keeping(partial(_drop_coded_rows, terms), terms.table_columns())
    if source.rows.outcome.levels != problem.source.rows.outcome.levels:
        return None
    request = problem.request
    factors = problem.class_factors
    if factors is not None:  # keep them, since "balanced" would give others on fewer rows
        by_class = zip(source.rows.outcome.levels, factors.tolist(), strict=True)
        request = replace(request, class_weight=dict(by_class))
    return replace(problem, request=request, source=source, imputations=())


def _code_indicators(terms: Terms) -> list[MissingIndicator]:
    """The model's indicators of special codes, as opposed to those of plain missing values."""
    factors = (term.factors[0] for term in terms.terms)
    return [factor for factor in factors if isinstance(factor, MissingIndicator) and factor.special]


def _uncoded_term_indices(terms: Terms) -> list[Ints]:
    """The design columns of each term that is part of no larger one and reads no coded column."""
    coded = {indicator.column for indicator in _code_indicators(terms)}
    return [indices for term, indices in terms.outermost() if coded.isdisjoint(term.columns())]


def _drop_coded_rows(terms: Terms, rows: Observations) -> Observations:
    inputs = terms.read(rows.table)
    is_coded = sum(indicator.basis(inputs)[0] for indicator in _code_indicators(terms))
    return rows.take(np.flatnonzero(is_coded == 0))


def codes_hide_a_confounder(whole: Estimate, uncoded: Estimate, terms: Terms) -> bool:
    """Whether the rows with codes move another term harmfully, and by more than chance allows.

    In a coded row the column's value is unknown, so it adjusts nothing there. The estimates from
    all rows (`whole`) and from the `uncoded` ones are compared by Hausman's (1978) test.
    """
    combinations = shared_values(whole, uncoded, np.arange(terms.width))
    is_finite = ~(
        uncoded.rests_on_separation(uncoded.working_to_values)
        | whole.rests_on_separation(combinations)
    )
    for indices in _uncoded_term_indices(terms):
        values = uncoded.value_indices(indices)
        values = values[is_finite[values]]
        if len(values) and _hausman_rejects(
            shift=combinations[values] @ whole.point.x - uncoded.values[values],
            whole_root=combinations[values] @ whole.covariance_root,
            uncoded_root=uncoded.working_to_values[values] @ uncoded.covariance_root,
        ):
            return True
    return False


def _hausman_rejects(shift: Floats, whole_root: Floats, uncoded_root: Floats) -> bool:
    """Whether a term's `shift` between two nested sets of rows is both harmful and significant.

    The term's covariance is ``whole_root @ whole_root.T`` in all the rows, and likewise
    `uncoded_root` in the subset. By chance, the shift's covariance is the difference of the two.
    """
    df = len(shift)
    root = np.linalg.qr(whole_root.T).R.T
    mean_square = np.mean(np.linalg.solve(root, shift) ** 2)
    expected_mean_square = max((np.linalg.solve(root, uncoded_root) ** 2).sum() / df - 1, 1e-9)
    return bool(
        mean_square > _HARMFUL_BIAS**2
        and special.chdtrc(df, df * mean_square / expected_mean_square) < _HAUSMAN_LEVEL
    )
