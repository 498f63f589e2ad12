"""The two functions that take several results of `ogive.fit`.

`compare` tests nested models of the same rows by their likelihood ratios (see
`ogive.methods.nested_models`). `pool` combines fits of the same model to several imputed tables, by
Rubin's rules.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from ogive._util.errors import InputError
from ogive.api.analysis import Analysis
from ogive.api.data_frames import frame
from ogive.api.pipeline import fit_and_gather
from ogive.api.results_with_rows import ResultsWithRows
from ogive.inference.intervals import Inference
from ogive.methods.nested_models import comparable_estimates, nested_tests
from ogive.methods.preparation.request import MaximumLikelihood
from ogive.model.terms.design import Terms
from ogive.numerics.kernels.threads import threads

if TYPE_CHECKING:
    from pandas import DataFrame


@threads()
def compare(*analyses: Analysis) -> "DataFrame":
    """Likelihood-ratio tests of nested models on the same rows, each against the next smaller.

    The statistic is ``chi2 = 2 * (loglik - the smaller model's loglik)``, with as many degrees of
    freedom as there are added parameters. Where the larger model's standard errors allow for
    overdispersion or for few groups, p comes from an F distribution, after `chi2` is divided by a
    further column, `scale`.

    Parameters
    ----------
    *analyses : Analysis
        Two or more results of `ogive.fit`, in any order.

    Returns
    -------
    DataFrame
        A row for each model, from the smallest: `terms`, `loglik`, `aic`, `bic`, and the `df`,
        `chi2` and `p` of its test against the row above.

    Examples
    --------
    >>> import ogive
    >>> trial = {"dose": [1, 2, 3, 4, 5, 6], "cured": [0, 0, 1, 0, 1, 1]}
    >>> compare(ogive.fit("cured ~ 1", trial), ogive.fit("cured ~ dose", trial)).chi2.round(2)[1]
    np.float64(3.36)
    """
    if len(analyses) < 2 or not all(isinstance(analysis, Analysis) for analysis in analyses):
        raise InputError("compare needs two or more results of ogive.fit.")
    fits = [analysis._results for analysis in analyses]
    fits.sort(key=lambda fit: _likelihood_inference(fit).estimate.size)
    inferences = [_likelihood_inference(fit) for fit in fits]
    estimates = [inference.estimate for inference in inferences]
    if any(estimate.is_firth or estimate.is_map for estimate in estimates):
        raise InputError(
            "Firth's penalty, or the prior under separation, differs between models. Use the "
            "larger one's term_tests()."
        )
    problems = [fit.problem for fit in fits]
    comparable = list(comparable_estimates(estimates, problems))
    no_test = (np.nan,) * 4  # for the smallest model
    tests = [no_test, *nested_tests(comparable, problems, inferences)]
    rows = []
    for fit, original, compared, test in zip(fits, estimates, comparable, tests, strict=True):
        # A model refitted for the comparison has another likelihood, so its AIC and BIC move.
        added_deviance = 2 * (original.loglik - compared.loglik)
        aic = cast(float, fit.aic) + added_deviance
        bic = cast(float, fit.bic) + added_deviance
        rows.append((_right_hand_side(fit.model.terms), compared.loglik, aic, bic, *test))
    table = frame(rows, ["terms", "loglik", "aic", "bic", "df", "chi2", "p", "scale"])
    is_scaled = (table.scale[1:] != 1).any()
    return table if is_scaled else table.drop(columns="scale")


def _likelihood_inference(fit: ResultsWithRows) -> Inference:
    """Return the fit's inference, or raise InputError if its likelihood is unfit for tests."""
    inference = fit.require_inference("A comparison")
    inference.require_likelihood("A comparison")
    return inference


def _right_hand_side(terms: Terms) -> str:
    """Write the terms as a formula would, such as "age + sex"."""
    names = [term.name for term in terms.terms] + [grouping.label for grouping in terms.random]
    return " + ".join(names) or "1"


@threads()
def pool(analyses: Iterable[Analysis] | Analysis, *more: Analysis) -> Analysis:
    """Pool fits of the same model to several imputed tables, by Rubin's rules.

    With m tables, the estimate is the mean of the m estimates. Its variance is ``W + (1 + 1/m) B``,
    where W is the mean of their variances and B is the variance between them.

    Parameters
    ----------
    analyses, *more : Analysis
        Two or more results of `ogive.fit` with the same options, as a list or one by one.

    Returns
    -------
    Analysis
        The pooled estimates, with standard errors that allow for the differences between tables.

    Examples
    --------
    >>> import ogive
    >>> cured = [0, 0, 1, 0, 1, 1, 0, 1]
    >>> doses = [1, 2, 3, 4, 5, 6, 2, 5], [1, 2, 3, 4, 5, 6, 3, 4]
    >>> fits = [ogive.fit("cured ~ dose", {"dose": dose, "cured": cured}) for dose in doses]
    >>> round(ogive.pool(fits).coefficients[1].estimate, 2)
    1.53
    """
    given = [*analyses, *more] if isinstance(analyses, Iterable) else [analyses, *more]
    if len(given) < 2 or not all(isinstance(analysis, Analysis) for analysis in given):
        raise InputError("pool needs a list of two or more results of ogive.fit.")
    fits = [analysis._results for analysis in given]
    first = fits[0]
    method = first.problem.request.method
    for fit in fits:
        is_plain = fit.inference and not (
            fit.inference.distortion is not None or fit.problem.imputations
        )
        if not is_plain or not isinstance(method, MaximumLikelihood):
            raise InputError("pool needs unpenalised fits of one joint model, each to one table.")
        if _specification(fit) != _specification(first):
            raise InputError("pool needs the same model, with the same options, on every table.")
    if method.firth or method.intervals == "profile":  # type: ignore[union-attr]
        raise InputError(
            "Rubin's rules pool Wald standard errors, not Firth's estimate or profile limits."
        )
    # The other tables become the first one's imputations, and the pipeline fits and pools them all.
    problem = replace(first.problem, imputations=tuple(fit.problem.source for fit in fits[1:]))
    files = [path for fit in fits for path in fit.files]
    return fit_and_gather(
        problem,
        first.requested_effects,
        held_out=None,
        n_input_rows=first.n + first.dropped_rows,
        leaking_columns=[],
        files=files,
    )


def _specification(fit: ResultsWithRows) -> tuple[object, ...]:
    """What must be equal in fits that are pooled: terms, options, family, columns' roles."""
    problem = fit.problem
    terms = fit.model.terms
    return (
        [term.name for term in terms.terms],
        [grouping.label for grouping in terms.random],
        problem.request.method,
        problem.request.fit_intercept,
        problem.request.class_weight,
        problem.request.confidence,
        problem.model_spec.family,
        problem.source.roles,
    )
