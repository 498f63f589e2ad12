"""Tests of a fit's terms: that each can be left out, and that its slopes are shared."""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Ints
from ogive._util.errors import InputError
from ogive.inference.estimate import NothingToFitError, maximum_likelihood
from ogive.inference.intervals import Inference
from ogive.inference.likelihood_ratio import PartialProportionalOdds, likelihood_ratio_at_zero
from ogive.inference.results import TermTest
from ogive.methods.preparation.problem import Problem
from ogive.model.terms.design import Terms


def loglik_with(columns: Ints, problem: Problem) -> tuple[float, int]:
    """The log-likelihood of the model with only some columns of X, and its size."""
    data, request = problem.data, problem.request
    if request.fit_intercept or len(columns):
        with suppress(NothingToFitError):
            estimate = maximum_likelihood(
                data.select(columns), request.fit_intercept, request.solver
            )
            return estimate.loglik, len(estimate.values)
    return -data.loss_and_gradient(np.zeros(data.shape))[0], 0


def _outermost(terms: Terms) -> Iterator[tuple[str, Ints]]:
    """The name and places of each term that is not part of a larger one."""
    for term, places in terms.outermost():
        progress.report("testing %s", term.name)
        yield term.name, places


def _test(name: str, df: int, chi2: float, p: float) -> TermTest:
    if not df or math.isnan(chi2):
        return TermTest(name, df, None if df else 0.0, None)
    return TermTest(name, df, chi2, None if math.isnan(p) else p)


def _ratio_test(inference: Inference, name: str, places: Ints, df: int, chi2: float) -> TermTest:
    """Given the likelihood ratio of a hypothesis about the coefficients at some places."""
    estimate = inference.estimate
    combinations = estimate.working_to_values[estimate.value_indices(places)]
    return _test(
        name, df, chi2, inference.likelihood_ratio_p(chi2, df, combinations) if df else math.nan
    )


def term_tests(inference: Inference, problem: Problem) -> Iterator[TermTest]:
    """The likelihood ratios of R's `drop1`; or Wald's tests, if the errors are not the model's."""
    inference.require_tests("A test")
    if inference.covariance.uses_likelihood:
        return _likelihood_ratios(inference, problem)
    return (_wald(inference, *term) for term in _outermost(problem.model_spec.terms))


def _wald(inference: Inference, name: str, places: Ints) -> TermTest:
    estimate = inference.estimate
    combinations = estimate.working_to_values[estimate.value_indices(places)]
    values = combinations @ estimate.point.x
    return _test(name, len(values), *inference.joint_test(values, combinations))


def _likelihood_ratios(inference: Inference, problem: Problem) -> Iterator[TermTest]:
    estimate = inference.estimate
    every = np.arange(problem.model_spec.terms.width)
    # A prior holds the estimate short of the likelihood's upper limit.
    whole = loglik_with(every[:-1], problem)[0] if estimate.is_map else estimate.loglik
    for name, places in _outermost(problem.model_spec.terms):
        if estimate.is_firth:  # the smaller model keeps the larger one's penalty
            combinations = estimate.working_to_values[estimate.value_indices(places)]
            df = len(combinations)
            chi2 = likelihood_ratio_at_zero(estimate, combinations) if df else 0.0
        else:
            loglik, size = loglik_with(np.delete(every, places)[1:] - 1, problem)
            df = len(estimate.values) - size
            chi2 = max(2 * (whole - loglik), 0.0)
        yield _ratio_test(inference, name, places, df, chi2)


def can_test_sharing(inference: Inference) -> bool:
    """Whether several scores share their slopes, under a likelihood that can be trusted."""
    family = inference.estimate.likelihood.data.family
    is_shared = family.non_proportional is not None and family.n_linear_predictors > 1
    return is_shared and inference.is_regular and inference.covariance.uses_likelihood


def sharing_tests(inference: Inference, problem: Problem) -> Iterator[TermTest]:
    """For each term, the likelihood ratio of giving it alone its own slopes in each score."""
    what = "The test of proportional odds"
    inference.require_likelihood(what)
    if not can_test_sharing(inference):
        raise InputError(f"{what} needs three or more ordinal classes that are not separated.")
    freed = PartialProportionalOdds(inference.estimate)
    for term, at in problem.model_spec.terms.placed():
        progress.report("testing the odds of %s", term.name)
        places = np.arange(at.start, at.stop)
        yield _ratio_test(inference, term.name, places, *freed.likelihood_ratio(places))
