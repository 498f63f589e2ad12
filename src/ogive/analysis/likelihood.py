"""The unpenalised fit, with everything that can be said of it."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from ogive import progress
from ogive.analysis.options import Options
from ogive.analysis.problem import Problem
from ogive.arrays import Floats, Ints
from ogive.errors import InputError
from ogive.inference.covariance import Covariance, clustered, model_based, sandwich
from ogive.inference.estimate import Estimate, maximum_likelihood
from ogive.inference.profile import deviance_at_zero, profile_interval
from ogive.objectives import LogisticObjective, Penalty
from ogive.results import Coefficient, Fitted, TermTest
from ogive.tables.spelling import listed

# In entries read from memory: about half a minute of profiling that nobody asked for.
_PROFILE_BUDGET = 6e10
_ALWAYS_PROFILED = 6
_WITHHELD = (
    "The separating terms have no intervals or p-values: Wald's would mislead, and profiling so "
    "many is slow. Ask for it with --intervals profile, or add a penalty with -C."
)


def fit_by_likelihood(problem: Problem) -> Fitted:
    """Maximum likelihood, or Firth's estimate where that does not exist."""
    data, options, names = problem.data, problem.options, problem.blank.features.labels()
    apart = options.multiclass == "ovr" and data.n_classes > 2
    parts = data.one_against_rest() if apart else [data]
    estimates = [maximum_likelihood(p, problem.has_intercept, options.minimiser) for p in parts]
    places = [e.separating for e in estimates if e.separating is not None]
    separated = [names[j] for j in np.unique(np.concatenate(places))] if places else []
    if places and not problem.is_replicate:
        _refuse_separated(separated, options)
    if places or options.firth:
        estimates = [estimate.firth() for estimate in estimates]
    coef = np.vstack([estimate.coefficients(len(names)) for estimate in estimates])
    method = "Firth's penalised likelihood." if estimates[0].is_firth else "Maximum likelihood."
    fitted = Fitted(replace(problem.blank, layers=[coef]), method, separated=separated)
    if problem.is_replicate:
        return fitted
    _add_coefficients(fitted, estimates, problem)
    used = set(estimates[0].basis.kept.tolist())
    fitted.aliased = [name for j, name in enumerate(names) if j and j not in used]
    fitted.remarks += _remarks(fitted)
    if not apart and not options.sampling_weights:
        _add_measures(fitted, estimates[0], problem)
    if options.tests:
        fitted.tests = list(term_tests(estimates[0], problem))
    return fitted


def _refuse_separated(separated: list[str], options: Options) -> None:
    cause = (
        f"The classes are separated by {listed(separated, 10)}, so no maximum-likelihood "
        "estimate exists"
    )
    given = options.flags()
    if "--no-firth" in given:
        raise InputError(f"{cause}. Leave out --no-firth, or add a penalty with -C.")
    for flag in sorted(given & {"--cov", "--cluster", "--sampling-weights"}):
        raise InputError(
            f"{cause}, and the sandwich errors of {flag} would be far too small. Leave out {flag} "
            "for Firth's estimate, or merge or drop those terms."
        )


def _remarks(fitted: Fitted) -> Iterator[str]:
    if fitted.separated:
        yield (
            f"The classes are separated by {listed(fitted.separated, 10)}: some rows are predicted "
            "perfectly, so maximum likelihood would send coefficients to infinity. Firth's "
            "estimate is finite; trust its intervals more than its odds ratios."
        )
    if fitted.aliased:
        yield f"Left out as aliased with earlier terms: {listed(fitted.aliased, 10)}."


def _covariance(estimate: Estimate, problem: Problem) -> Covariance:
    options, counts = problem.options, problem.options.sampling_weights is None
    if (clusters := problem.rows.clusters(options.cluster)) is not None:
        return clustered(estimate, clusters, counts)
    if options.cov or not counts:
        return sandwich(estimate, options.cov or "HC0", counts)
    return model_based(estimate)


def _add_coefficients(fitted: Fitted, estimates: list[Estimate], problem: Problem) -> None:
    rows = []
    for estimate in estimates:
        covariance, values = _covariance(estimate, problem), estimate.values
        errors = covariance.errors(estimate.to_values, estimate)
        reach, p = covariance.reach * errors, covariance.p_values(values / errors)
        table = np.column_stack([values, errors, p, values - reach, values + reach])
        profiled, withheld = _profiled(estimate, problem.options)
        table[withheld, 2:] = np.nan
        for done, j in enumerate(profiled, 1):
            progress.report("profile interval %d of %d", done, len(profiled))
            table[j, 3:] = profile_interval(estimate, estimate.to_values[j])
            if estimate.is_firth:
                table[j, 2] = special.chdtrc(1, deviance_at_zero(estimate, estimate.to_values[[j]]))
        if problem.options.missing == "fill":
            table[:, 2] = np.nan
        rows += np.where(np.isnan(table), np.array(None), table).tolist()
        fitted.remarks += covariance.remarks + [_WITHHELD] * bool(len(withheld))
    names, kept = fitted.model.features.labels(), estimate.basis.kept
    keys = [(label, names[j]) for label in fitted.model.score_names for j in kept][-len(rows) :]
    fitted.coefficients = [Coefficient(*key, *row) for key, row in zip(keys, rows, strict=True)]
    fitted.uncertainty = f"{covariance.description}."
    if len(profiled):
        fitted.uncertainty = "Profile-likelihood intervals"
        fitted.uncertainty += " and likelihood-ratio p-values" * estimate.is_firth
        partly = len(profiled) < len(values)
        fitted.uncertainty += " for the separating terms, and Wald's for the rest" * partly + "."
    elif len(withheld):
        fitted.uncertainty = "Wald intervals for the terms that do not separate."
    if len(estimates) == 1:
        fitted.estimate, fitted.covariance = estimate, covariance


def _profiled(estimate: Estimate, options: Options) -> tuple[Ints, Ints]:
    """The values that get profile intervals, and those that get none. Separation spoils Wald's."""
    every = np.arange(len(estimate.values))
    none = every[:0]
    if options.intervals or not estimate.is_firth:
        return every if options.intervals == "profile" else none, none
    if estimate.separating is None:
        return every, none
    separating = _values_at(estimate, np.append(0, estimate.separating))
    cost = 3 * LogisticObjective(estimate.likelihood.data, Penalty()).hessian_cost() + 1e6
    # A value takes 60 evaluations, and up to five times as many where all terms separate.
    evaluations = 60 * (1 + 4 * len(separating) / len(every))
    affordable = _PROFILE_BUDGET / (evaluations * cost)
    if len(every) <= affordable:
        return every, none
    few = len(separating) <= max(2 * affordable, _ALWAYS_PROFILED)
    return (separating, none) if few else (none, separating)


def _values_at(estimate: Estimate, places: Ints) -> Ints:
    """Which of the estimate's values belong to some places among the coefficients."""
    inside = np.isin(estimate.basis.kept, places)
    return np.flatnonzero(np.tile(inside, len(estimate.values) // len(inside)))


def term_values(estimate: Estimate, problem: Problem) -> dict[str, Ints]:
    """Which of the estimate's values belong to each term."""
    terms = problem.blank.terms
    return {
        term.name: _values_at(estimate, np.arange(block.start, block.stop))
        for term, block in zip(terms.terms, terms.blocks, strict=True)
    }


def _loglik_with(columns: Ints, problem: Problem) -> tuple[float, int]:
    """The log-likelihood of the model with only some columns of X, and its size."""
    data = problem.data.select(columns)
    if not (problem.has_intercept or len(columns)):
        return -data.loss_and_gradient(np.zeros(data.shape))[0], 0
    estimate = maximum_likelihood(data, problem.has_intercept, problem.options.minimiser)
    return estimate.loglik, len(estimate.values)


def _add_measures(fitted: Fitted, estimate: Estimate, problem: Problem) -> None:
    size, totals = len(estimate.values), problem.data.class_totals
    fitted.loglik = loglik = estimate.loglik
    fitted.aic, fitted.bic = 2 * size - 2 * loglik, size * math.log(totals.sum()) - 2 * loglik
    null = float(totals @ np.log(totals / totals.sum()))
    if problem.options.offset or not problem.has_intercept:
        null = _loglik_with(np.arange(0), problem)[0]
    fitted.mcfadden = 1 - loglik / null


def term_tests(estimate: Estimate, problem: Problem) -> Iterator[TermTest]:
    """A likelihood-ratio test of each term that is not part of a larger one, as R's `drop1`."""
    terms, values = problem.blank.terms, term_values(estimate, problem)
    factors = [{factor.name for factor in term.factors} for term in terms.terms]
    for term, block, names in zip(terms.terms, terms.blocks, factors, strict=True):
        if any(names < other for other in factors):
            continue
        progress.report("testing %s", term.name)
        if estimate.is_firth:  # the smaller model keeps the larger one's penalty
            combinations: Floats = estimate.to_values[values[term.name]]
            df = len(combinations)
            chi2 = deviance_at_zero(estimate, combinations) if df else 0.0
        else:
            others = np.r_[0 : block.start - 1, block.stop - 1 : terms.width - 1]
            loglik, size = _loglik_with(others, problem)
            df = len(estimate.values) - size
            chi2 = max(2 * (estimate.loglik - loglik), 0.0) if df else 0.0
        yield TermTest(term.name, df, chi2, float(special.chdtrc(df, chi2)) if df else None)
