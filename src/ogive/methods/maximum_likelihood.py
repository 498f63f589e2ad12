"""The unpenalised fit, with everything that can be said of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, cast

import msgspec
import numpy as np

from ogive._util.arrays import Ints
from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import FitError, InputError, option
from ogive.inference.bias import Bias, conditioned
from ogive.inference.covariance import Covariance
from ogive.inference.estimate import Estimate, finite_estimates, maximum_likelihood
from ogive.inference.fit_description import IntervalKind, LikelihoodEstimator, TestKind
from ogive.inference.influence import observations
from ogive.inference.intervals import CoefficientTable, Inference
from ogive.inference.likelihood import Likelihood
from ogive.inference.results import Coefficient, Fit
from ogive.inference.rubins_rules import pooled
from ogive.methods.likelihood.bias_remedies import (
    WithinLevels,
    codes_hide_a_confounder,
    corrected,
    is_beyond_remedy,
    small_levels,
    within_levels,
    without_coded_rows,
)
from ogive.methods.likelihood.covariance_choice import (
    as_unbounded,
    covariance_of,
    has_plain_weights,
    observation_weights,
)
from ogive.methods.likelihood.diagnosis import diagnose
from ogive.methods.likelihood.term_tests import (
    can_test_sharing,
    loglik_with,
    sharing_tests,
    term_tests,
)
from ogive.methods.preparation.binomial_counts import GoodnessOfFit
from ogive.methods.preparation.problem import Problem
from ogive.methods.preparation.request import SANDWICHES, MaximumLikelihood
from ogive.model.families.parameters import ParameterLayout
from ogive.model.families.variance_components import VarianceComponent
from ogive.model.model import Model
from ogive.model.terms.factors import Term
from ogive.model.terms.random_effects import RandomEffects
from ogive.tables.formatting import listed


@dataclass(frozen=True)
class LikelihoodEstimates:
    """An estimate for each part of the family, and their covariances unless none are wanted."""

    estimates: list[Estimate]
    #: The terms that separate the classes, and how many rows were set aside for it.
    separated: list[str] = field(default_factory=list)
    set_aside: int = 0
    covariances: list[Covariance] = field(default_factory=list)
    variance_components: list[VarianceComponent] = field(default_factory=list)
    misfit: GoodnessOfFit | None = None
    bias: Bias | None = None


def fit_by_likelihood(problem: Problem, method: MaximumLikelihood) -> Fit:
    """Maximum likelihood, or a finite estimate where that does not exist."""
    found = (_pooled if problem.imputations else _found)(problem, method)
    first = found.estimates[0]
    fit = Fit(_model(problem, found), _estimator(found, problem))
    if problem.is_replicate:
        return fit
    if problem.unbounded is not None:
        found = replace(found, covariances=[as_unbounded(first, found.covariances[0], problem)])
    fit = _with_claims(fit, problem, method, found)
    if len(found.estimates) == 1 and has_plain_weights(problem):
        fit = _with_misfit(fit, found, problem)
        fit = fit if problem.imputations else _with_measures(fit, first, problem)
    if method.tests and (inference := fit.inference):
        fit = replace(fit, tests=list(term_tests(inference, problem)))
        if can_test_sharing(inference):
            fit = replace(fit, proportional_odds=list(sharing_tests(inference, problem)))
    return replace(
        fit, diagnostics=[*diagnose(fit, problem, method, found.set_aside), *fit.diagnostics]
    )


def _estimator(found: LikelihoodEstimates, problem: Problem) -> LikelihoodEstimator:
    penalty: Literal["firth", "prior"] | None = None
    if found.estimates[0].is_firth:
        penalty = "firth"
    elif found.separated:
        penalty = "prior"
    if problem.model_spec.groups.conditioned_on:
        return LikelihoodEstimator("conditional", penalty=penalty)
    if found.variance_components:
        integration = found.variance_components[0].integration
        return LikelihoodEstimator("marginal", integration.value, penalty)
    return LikelihoodEstimator(penalty=penalty)


def model_and_inference(problem: Problem, method: MaximumLikelihood) -> tuple[Model, Inference]:
    """Just the model and what may be claimed of it, for a family that is fitted as one."""
    found = (_pooled if problem.imputations else _found)(problem, method)
    (estimate,), (covariance,) = found.estimates, found.covariances
    return _model(problem, found), _inference(estimate, covariance, found, problem, method)


def _inference(
    estimate: Estimate,
    covariance: Covariance,
    found: LikelihoodEstimates,
    problem: Problem,
    method: MaximumLikelihood,
) -> Inference:
    # The likelihood's profile lies about its own maximum, which is the biased estimate.
    intervals = None if found.bias and method.intervals == "profile" else method.intervals
    is_filled = _has_filled_values(problem)
    return Inference(
        estimate, covariance, is_filled, intervals, found.bias, problem.request.confidence
    )


def _has_filled_values(problem: Problem) -> bool:
    """Whether a column of the model had missing values filled, which biases its coefficients."""
    if problem.request.missing != "fill" or problem.request.classical:
        return False
    summaries = problem.source.summaries
    return any(
        summaries[name].n_missing
        for name in problem.model_spec.terms.columns()
        if name in summaries
    )


def _model(problem: Problem, found: LikelihoodEstimates) -> Model:
    width, basis = problem.model_spec.features.width, found.estimates[0].basis
    coef = np.vstack([estimate.coefficients(width) for estimate in found.estimates])
    # The fit's own passes have summed the columns, if it took them all as they are.
    is_whole = problem.model_spec.groups.rows_are_independent and not basis.aliases
    model = problem.model([coef], (basis.columns if is_whole else problem.data).means())
    if not found.variance_components:
        return model
    pairs = zip(model.terms.random, found.variance_components, strict=True)
    random = [_with_effects(*pair, problem.request.classical) for pair in pairs]
    return replace(model, features=msgspec.structs.replace(model.terms, random=random))


def _with_effects(
    term: RandomEffects, variation: VarianceComponent, is_classical: bool
) -> RandomEffects:
    """The classical model, as lme4's, predicts a new group as a typical one."""
    conditional = variation.conditional
    return msgspec.structs.replace(
        term,
        effects=(variation.effects if conditional is None else conditional.means).tolist(),
        covariance_root=[] if is_classical else variation.root.tolist(),
        group_roots=[] if conditional is None else conditional.roots.tolist(),
    )


def _with_claims(
    fit: Fit, problem: Problem, method: MaximumLikelihood, found: LikelihoodEstimates
) -> Fit:
    model_spec, names, basis = (
        problem.model_spec,
        problem.model_spec.features.labels(),
        found.estimates[0].basis,
    )
    unestimable = _across_empty_cells(found.estimates[0], problem)
    groups = model_spec.family.parameter_groups(model_spec.class_names)
    layout = ParameterLayout(groups, len(basis.places), problem.request.fit_intercept)
    keys = iter(layout.names([names[j] for j in basis.places]))
    coefficients: list[Coefficient] = []
    diagnostics: list[Diagnostic] = []
    for estimate, covariance in zip(found.estimates, found.covariances, strict=True):
        inference = _inference(estimate, covariance, found, problem, method)
        claimed = inference.coefficients()
        coefficients += _coefficients(claimed, keys, estimate.value_indices(unestimable))
        diagnostics += claimed.diagnostics
    return replace(
        fit,
        coefficients=coefficients,
        variance_components=found.variance_components,
        separated=found.separated,
        aliased=[names[j] for j in basis.aliases],
        unestimable=[names[j] for j in unestimable],
        diagnostics=diagnostics,
        covariance=found.covariances[-1],
        bias=found.bias,
        inference=inference if len(found.estimates) == 1 else None,
    )


def _coefficients(
    claimed: CoefficientTable, keys: Iterator[tuple[str, str]], unestimable: Ints
) -> Iterator[Coefficient]:
    """A record for each of an estimate's values, which takes the next class and term in `keys`."""
    table = np.column_stack(claimed.estimates)
    table[unestimable, 1:] = np.nan
    profiled = set(claimed.profiled.tolist())
    ratio_tested = set(claimed.ratio_tested.tolist())
    for j, row in enumerate(np.where(np.isnan(table), np.array(None), table).tolist()):
        _, _, p, low, high = row
        interval: IntervalKind = "profile" if j in profiled else "wald"
        test: TestKind = "likelihood_ratio" if j in ratio_tested else "wald"
        yield Coefficient(
            *next(keys),
            *row,
            interval_kind=None if low is None and high is None else interval,
            test_kind=None if p is None else test,
        )


def _found(problem: Problem, method: MaximumLikelihood) -> LikelihoodEstimates:
    """One table's estimates and covariances, without any bias that would mislead."""
    if problem.request.classical or method.firth is not None:
        return _as_estimated(problem, method)
    found = _without_small_sample_bias(problem, method)
    if problem.is_replicate or len(found.estimates) > 1:
        return found
    found = _without_bias_from_codes(found, problem, method)
    return _with_variance_components(found) if found.bias else found


def _without_small_sample_bias(problem: Problem, method: MaximumLikelihood) -> LikelihoodEstimates:
    levels = small_levels(problem)
    within = levels and within_levels(problem, method, levels)
    if within and within.matters:
        return _conditioned(problem, within)
    found = _as_estimated(problem, method)
    if problem.is_replicate:
        return found
    if levels and not within and is_beyond_remedy(levels, found.estimates[0]):
        return replace(found, bias=Bias(None, levels.column))
    if len(found.estimates) > 1:
        return found
    if not (remedied := corrected(found.estimates[0], found.covariances[0], problem)):
        return found
    estimate, covariance = remedied
    return replace(found, estimates=[estimate], covariances=[covariance], bias=Bias("correction"))


def _without_bias_from_codes(
    found: LikelihoodEstimates, problem: Problem, method: MaximumLikelihood
) -> LikelihoodEstimates:
    """With the slopes of the rows without special codes, if the codes hide a confounder."""
    try:
        if (uncoded_problem := without_coded_rows(problem)) is None:
            return found
        uncoded = _without_small_sample_bias(uncoded_problem, method)
    except (InputError, FitError):  # the rows that are left do not bear the model
        return found
    terms = problem.model_spec.terms
    if not codes_hide_a_confounder(found.estimates[0], uncoded.estimates[0], terms):
        return found
    estimate, covariance = conditioned(
        found.estimates[0].map_estimate(),
        np.arange(terms.width),
        uncoded.estimates[0],
        uncoded.covariances[0],
    )
    bias = (uncoded.bias or found.bias or Bias())._replace(from_uncoded_rows=True)
    return replace(found, estimates=[estimate], covariances=[covariance], bias=bias)


def _with_variance_components(found: LikelihoodEstimates) -> LikelihoodEstimates:
    """With those of any random effects, at the estimate's coefficients."""
    likelihood = found.estimates[0].likelihood
    coef = likelihood.coefficients(found.estimates[0].point.x)
    components = likelihood.data.family.variance_components(likelihood.data.subsample, coef)
    return replace(found, variance_components=components)


def _conditioned(problem: Problem, within: WithinLevels) -> LikelihoodEstimates:
    """Levels with only one outcome get the weak prior, and say nothing of the slopes."""
    whole = maximum_likelihood(problem.data, problem.request.fit_intercept, problem.request.solver)
    names = problem.model_spec.features.labels()
    separated = [] if whole.separating is None else [names[j] for j in whole.separating]
    estimate, covariance = within.joined(whole.map_estimate())
    bias = Bias("conditioning", within.levels.column)
    return LikelihoodEstimates([estimate], separated, covariances=[covariance], bias=bias)


def _as_estimated(problem: Problem, method: MaximumLikelihood) -> LikelihoodEstimates:
    found = _estimates(problem, method)
    if problem.is_replicate:
        return found
    found = _with_variance_components(found)
    misfit = _misfit(problem, found)
    dispersion = misfit and misfit.dispersion(found.estimates[0].size)
    covariances = [covariance_of(one, problem, method, dispersion) for one in found.estimates]
    return replace(found, covariances=covariances, misfit=misfit)


def _pooled(problem: Problem, method: MaximumLikelihood) -> LikelihoodEstimates:
    """One table's rows are held at a time."""
    each: list[LikelihoodEstimates] = []
    names, kept = problem.model_spec.features.labels(), []

    def fits() -> Iterator[tuple[Estimate, Covariance]]:
        for own in problem.per_imputation():
            found = _found(own, method)
            (estimate,), (covariance,) = found.estimates, found.covariances
            kept.append(estimate.basis.kept)
            if differing := [names[j] for j in np.setxor1d(kept[0], kept[-1])]:
                raise InputError(
                    f"Only some of the imputations can estimate {listed(differing)}, so there is "
                    "nothing to pool. Merge the rare levels, or leave the term out."
                )
            each.append(replace(found, estimates=[], covariances=[]))
            yield estimate, covariance

    estimate, covariance = pooled(fits(), observations(problem.data, observation_weights(problem)))
    separated = list(dict.fromkeys(name for found in each for name in found.separated))
    variations = map(
        VarianceComponent.pooled, zip(*(found.variance_components for found in each), strict=True)
    )
    set_aside = max(found.set_aside for found in each)
    bias = next((found.bias for found in each if found.bias), None)
    return LikelihoodEstimates(
        [estimate], separated, set_aside, [covariance], [*variations], each[0].misfit, bias
    )


def _estimates(problem: Problem, method: MaximumLikelihood) -> LikelihoodEstimates:
    parts, request = problem.data.parts(), problem.request
    estimates = [maximum_likelihood(part, request.fit_intercept, request.solver) for part in parts]
    places = [e.separating for e in estimates if e.separating is not None]
    if not places:
        return LikelihoodEstimates([e.firth() for e in estimates] if method.firth else estimates)
    names = problem.model_spec.features.labels()
    separated, set_aside = [names[j] for j in np.unique(np.concatenate(places))], 0
    if not problem.is_replicate:
        _refuse_separated(separated, problem, method)
    for k, part in enumerate(parts):
        ordinary, count = estimates[k].without_extreme_separated(part)
        if count:
            estimates[k] = maximum_likelihood(ordinary, request.fit_intercept, request.solver)
            set_aside = max(set_aside, count)
    if problem.imputations:  # Firth's penalty would move the other coefficients in this table alone
        return LikelihoodEstimates(
            [estimate.map_estimate() for estimate in estimates], separated, set_aside
        )
    if method.firth or (method.intervals == "profile" and estimates[0].likelihood.is_nominal):
        return LikelihoodEstimates(
            [estimate.firth() for estimate in estimates], separated, set_aside
        )
    return LikelihoodEstimates(finite_estimates(estimates), separated, set_aside)


def _refuse_separated(separated: list[str], problem: Problem, method: MaximumLikelihood) -> None:
    cause = (
        f"The classes are separated by {listed(separated, 10)}, so no maximum-likelihood "
        "estimate exists"
    )
    if method.firth is False:
        raise InputError(
            f"{cause}. Leave out {option('firth', False)}, or add a penalty with {option('C')}."
        )
    roles = problem.source.roles
    values = (
        method.cov,
        roles.cluster,
        roles.strata,
        roles.sampling_weights,
        problem.request.class_weight,
    )
    if asked := [name for name, value in zip(SANDWICHES, values, strict=True) if value is not None]:
        given = option(asked[0])
        raise InputError(
            f"{cause}, and the sandwich errors of {given} would be far too small. Leave out "
            f"{' and '.join(map(option, asked))} for a finite estimate, or merge or drop those "
            "terms. If one was recorded after the outcome, drop it."
        )


def _across_empty_cells(estimate: Estimate, problem: Problem) -> Ints:
    """The places that lose their meaning when an interaction loses a column to an empty cell, or
    a category loses a level to a term that is constant within its levels."""
    terms, basis = problem.model_spec.terms, estimate.basis
    moved = np.zeros(terms.width, bool)
    for term, at in terms.placed():
        if len(term.categories) > 1 and len(term.categories) == len(term.factors):
            own = basis.aliases.keys() & set(range(at.start, at.stop))
            for place in own if own and _lacks_a_cell(term, problem) else ():
                moved |= np.abs(basis.aliases[place]) * basis.sizes > 1e-6
        elif len(term.factors) == len(term.categories) == 1 and not problem.request.classical:
            levels = range(at.start, at.stop)
            lost = basis.aliases.keys() & set(levels)
            for place in lost if len(lost) < len(levels) else ():
                # Another term is constant within the levels, and takes the lost one's coefficient.
                is_constant = np.abs(basis.aliases[place]) * basis.sizes > 1e-6
                is_constant[[0, *levels]] = False
                moved |= is_constant
    return np.intersect1d(np.flatnonzero(moved), basis.kept)


def _lacks_a_cell(term: Term, problem: Problem) -> bool:
    """Otherwise it only has a column too many beside the intercept, as a:b alone does."""
    terms = problem.model_spec.terms
    codes = terms.read(problem.source.rows.table).codes
    cells = np.unique([codes[factor.column] for factor in term.categories], axis=1).shape[1]
    return int(cells) < math.prod(len(terms.category[f.column].levels) for f in term.categories)


def _misfit(problem: Problem, found: LikelihoodEstimates) -> GoodnessOfFit | None:
    """That of any counts, whose trials all weigh the same."""
    source = problem.source
    has_risks = problem.model_spec.groups.has_absolute_risks
    if source.rows.repeats is None or not has_risks or not has_plain_weights(problem):
        return None
    return cast(
        GoodnessOfFit,
        source.reduce(partial(GoodnessOfFit.of, _model(problem, found)), source.columns),
    )


def _with_misfit(fit: Fit, found: LikelihoodEstimates, problem: Problem) -> Fit:
    """With the deviance and the dispersion of any counts."""
    if found.misfit is None:
        return fit
    deviance = None if fit.variance_components or problem.imputations else found.misfit.deviance
    return replace(
        fit, deviance=deviance, count_dispersion=found.misfit.dispersion(found.estimates[0].size)
    )


def _with_measures(fit: Fit, estimate: Estimate, problem: Problem) -> Fit:
    """With the log-likelihood and all that follows from it."""
    size, totals, loglik = estimate.size, problem.data.class_totals, estimate.loglik
    aic, bic = 2 * size - 2 * loglik, size * math.log(totals.sum()) - 2 * loglik
    fit = replace(fit, loglik=loglik, aic=aic, bic=bic)
    if fit.variance_components:  # no model without terms is the plain one to measure against
        return fit
    null = float(totals @ np.log(totals / totals.sum()))
    if not problem.model_spec.groups.rows_are_independent:  # whose own rows are prepared already
        null = -Likelihood.evaluate(estimate.likelihood, np.zeros_like(estimate.point.x)).value
    elif problem.model_spec.offset or not problem.request.fit_intercept:
        null = loglik_with(np.arange(0), problem)[0]
    return replace(fit, mcfadden=1 - loglik / null)
