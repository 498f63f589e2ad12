"""Tests of whole terms in a maximum-likelihood fit, each of which may have several coefficients.

`term_tests` asks whether each term can be left out, as R's `drop1` does. `proportional_odds_tests`
asks, of an ordinal model, whether each term has the same slopes at every threshold.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Ints
from ogive._util.errors import InputError
from ogive.inference.estimate import NothingToFitError, maximum_likelihood
from ogive.inference.intervals import Inference
from ogive.inference.likelihood import Likelihood
from ogive.inference.likelihood_ratio import PartialProportionalOdds, likelihood_ratios_at_zero
from ogive.inference.refits import Refits
from ogive.inference.results import TermTest
from ogive.methods.preparation.problem import Problem
from ogive.model.terms.design import Terms


def submodel_loglik(columns: Ints, problem: Problem) -> tuple[float, int]:
    """Refit with only some design `columns`. Return the log-likelihood and the parameter count.

    The columns are numbered from 0 without the intercept, which the submodel keeps if there is one.
    """
    data = problem.data
    request = problem.request
    if request.fit_intercept or len(columns):
        with suppress(NothingToFitError):
            estimate = maximum_likelihood(
                data.select(columns), request.fit_intercept, request.solver
            )
            return estimate.loglik, len(estimate.values)
    likelihood = Likelihood(data, fit_intercept=True)
    return -likelihood.evaluate(np.zeros(likelihood.size)).value, 0


def _droppable_terms(terms: Terms) -> Iterator[tuple[str, Ints]]:
    """The name and design columns of each term that is not part of a larger one."""
    for term, indices in terms.outermost():
        progress.report("testing %s", term.name)
        yield term.name, indices


def _test_record(name: str, df: int, chi2: float, p: float) -> TermTest:
    """A test's record, with None for NaN. A term without degrees of freedom has no p-value."""
    if not df or math.isnan(chi2):
        return TermTest(name, df, None if df else 0.0, None)
    return TermTest(name, df, chi2, None if math.isnan(p) else p)


def _likelihood_ratio_test(
    inference: Inference, name: str, indices: Ints, df: int, chi2: float
) -> TermTest:
    """Give a p-value to `chi2`, a likelihood-ratio statistic about the design columns `indices`."""
    estimate = inference.estimate
    combinations = estimate.working_to_values[estimate.value_indices(indices)]
    p = inference.likelihood_ratio_p(chi2, df, combinations) if df else math.nan
    test = _test_record(name, df, chi2, p)
    if test.p is None or not len(combinations):
        return test
    denominator_df = inference.covariance.denominator_df(combinations, estimate)
    if math.isinf(denominator_df):
        return test
    scaled = inference.covariance.scaled_likelihood_ratio(chi2, combinations, estimate)
    return replace(test, f=scaled / df, denominator_df=float(denominator_df))


def term_tests(inference: Inference, problem: Problem) -> Iterator[TermTest]:
    """Test that each term can be left out, except those that are part of an interaction.

    They are likelihood-ratio tests, adjusted for any overdispersion or random effects. Where the
    covariance rules those out, as with clusters or imputations, they are Wald tests.
    """
    inference.require_tests("A test")
    if inference.covariance.uses_likelihood:
        return _drop_one_tests(inference, problem)
    return (_wald_test(inference, *term) for term in _droppable_terms(problem.model_spec.terms))


def _wald_test(inference: Inference, name: str, indices: Ints) -> TermTest:
    """The Wald test that the coefficients of the design columns `indices` are all zero."""
    estimate = inference.estimate
    combinations = estimate.working_to_values[estimate.value_indices(indices)]
    values = combinations @ estimate.point.x
    return _test_record(name, len(values), *inference.joint_test(values, combinations))


def _drop_one_tests(inference: Inference, problem: Problem) -> Iterator[TermTest]:
    """Compare the full model's log-likelihood with that of the model without each term."""
    estimate = inference.estimate
    refits = Refits(estimate)
    # Without a term, an aliased column may take its place, and only a new fit can find that.
    is_plain_maximum = not (estimate.separation or estimate.basis.aliases or inference.bias)
    # Under Firth's penalty, the smaller model keeps the larger one's.
    if not (estimate.is_firth or (is_plain_maximum and refits.is_batched)):
        yield from _submodel_tests(inference, problem)
        return
    terms = list(problem.model_spec.terms.outermost())
    hypotheses = [estimate.working_to_values[estimate.value_indices(span)] for _, span in terms]
    statistics = likelihood_ratios_at_zero(refits, hypotheses).tolist()
    for (term, indices), hypothesis, chi2 in zip(terms, hypotheses, statistics, strict=True):
        yield _likelihood_ratio_test(inference, term.name, indices, len(hypothesis), chi2)


def _submodel_tests(inference: Inference, problem: Problem) -> Iterator[TermTest]:
    """`_drop_one_tests` by a fit of each smaller model from the beginning."""
    estimate = inference.estimate
    all_columns = np.arange(problem.model_spec.terms.width)
    # A prior holds the estimate short of the likelihood's upper limit.
    full_loglik = (
        submodel_loglik(all_columns[:-1], problem)[0] if estimate.is_map else estimate.loglik
    )
    for name, indices in _droppable_terms(problem.model_spec.terms):
        loglik, n_parameters = submodel_loglik(np.delete(all_columns, indices)[1:] - 1, problem)
        df = len(estimate.values) - n_parameters
        chi2 = max(2 * (full_loglik - loglik), 0.0)
        yield _likelihood_ratio_test(inference, name, indices, df, chi2)


def can_test_proportional_odds(inference: Inference) -> bool:
    """Whether the fit is ordinal with several thresholds, and likelihood-ratio tests are valid."""
    family = inference.estimate.likelihood.data.family
    is_shared = family.non_proportional is not None and family.n_linear_predictors > 1
    return is_shared and inference.is_regular and inference.covariance.uses_likelihood


def proportional_odds_tests(inference: Inference, problem: Problem) -> Iterator[TermTest]:
    """For each term, the likelihood-ratio test of giving it alone a slope at each threshold."""
    what = "The test of proportional odds"
    if problem.model_spec.groups.has_variance_components:
        raise InputError(
            f"{what} needs independent rows. Fit the model without its random effects, with the "
            "groups as a category if they are few."
        )
    inference.require_likelihood(what)
    if not can_test_proportional_odds(inference):
        raise InputError(f"{what} needs three or more ordinal classes that are not separated.")
    partial_model = PartialProportionalOdds(inference.estimate)
    for term, span in problem.model_spec.terms.placed():
        progress.report("testing the odds of %s", term.name)
        indices = np.arange(span.start, span.stop)
        yield _likelihood_ratio_test(
            inference, term.name, indices, *partial_model.likelihood_ratio(indices)
        )
