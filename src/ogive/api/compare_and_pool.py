"""`ogive.compare`.

x.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from ogive._util.errors import InputError
from ogive.api.analysis import Analysis
from ogive.api.data_frames import frame
from ogive.api.pipeline import fit_and_assess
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

    Where the larger model's errors allow for overdispersion or for few groups, p is from F, after
    `chi2` is divided by a further column, `scale`.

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
    tests = [(np.nan,) * 4, *nested_tests(comparable, problems, inferences)]
    rows = []
    for fit, without_held_terms, as_compared, test in zip(
        fits, estimates, comparable, tests, strict=True
    ):
        added_deviance = 2 * (without_held_terms.loglik - as_compared.loglik)
        aic = cast(float, fit.aic) + added_deviance
        bic = cast(float, fit.bic) + added_deviance
        rows.append((_written(fit.model.terms), as_compared.loglik, aic, bic, *test))
    table = frame(rows, ["terms", "loglik", "aic", "bic", "df", "chi2", "p", "scale"])
    return table if (table.scale[1:] != 1).any() else table.drop(columns="scale")


def _likelihood_inference(fit: ResultsWithRows) -> Inference:
    """The fit's inference, if its likelihood can be trusted for tests."""
    inference = fit.require_inference("A comparison")
    inference.require_likelihood("A comparison")
    return inference


def _written(terms: Terms) -> str:
    names = [term.name for term in terms.terms] + [grouping.label for grouping in terms.random]
    return " + ".join(names) or "1"


@threads()
def pool(analyses: Iterable[Analysis] | Analysis, *more: Analysis) -> Analysis:
    """One analysis from those of the same model on several completed tables, by Rubin's rules.

    Parameters
    ----------
    analyses, *more : Analysis
        Two or more results of `ogive.fit` with the same options, as a list or one by one.

    Returns
    -------
    Analysis
        The pooled estimates, with errors that allow for the differences between the tables.

    Examples
    --------
    >>> import ogive
    >>> cured = [0, 0, 1, 0, 1, 1, 0, 1]
    >>> doses = [1, 2, 3, 4, 5, 6, 2, 5], [1, 2, 3, 4, 5, 6, 3, 4]
    >>> fits = [ogive.fit("cured ~ dose", {"dose": dose, "cured": cured}) for dose in doses]
    >>> round(ogive.pool(fits).coefficients[1].estimate, 2)
    1.53
    """
    each = [*(analyses if isinstance(analyses, Iterable) else [analyses]), *more]
    if len(each) < 2 or not all(isinstance(analysis, Analysis) for analysis in each):
        raise InputError("pool needs a list of two or more results of ogive.fit.")
    fits = [analysis._results for analysis in each]
    first = fits[0]
    method = first.problem.request.method
    for own in fits:
        is_plain = own.inference and not (
            own.inference.has_filled_values or own.problem.imputations
        )
        if not is_plain or not isinstance(method, MaximumLikelihood):
            raise InputError("pool needs unpenalised fits of one joint model, each to one table.")
        if _posed_as(own) != _posed_as(first):
            raise InputError("pool needs the same model, with the same options, on every table.")
    if method.firth or method.intervals == "profile":  # type: ignore[union-attr]
        raise InputError("Rubin's rules pool Wald errors, not Firth's estimate or profile limits.")
    problem = replace(first.problem, imputations=tuple(own.problem.source for own in fits[1:]))
    files = [path for own in fits for path in own.files]
    return fit_and_assess(problem, first.asked, None, first.n + first.dropped_rows, [], files)


def _posed_as(fit: ResultsWithRows) -> tuple[object, ...]:
    problem, terms = fit.problem, fit.model.terms
    names = [term.name for term in terms.terms], [grouping.label for grouping in terms.random]
    options = problem.request.method, problem.request.fit_intercept, problem.request.class_weight
    return (
        *names,
        *options,
        problem.request.confidence,
        problem.model_spec.family,
        problem.source.roles,
    )
