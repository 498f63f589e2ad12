"""`ogive.compare`."""

from typing import TYPE_CHECKING, cast

import numpy as np

from ogive._util.errors import InputError
from ogive.api import validation
from ogive.api.analysis import Analysis
from ogive.api.frames import frame
from ogive.api.paper import ResultsWithRows
from ogive.inference.claims import Inference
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
    if any(estimate.is_firth or estimate.is_shrunk for estimate in estimates):
        raise InputError(
            "Firth's penalty, or the prior under separation, differs between models. Use the "
            "larger one's term_tests()."
        )
    problems = [fit.problem for fit in fits]
    comparable = list(validation.comparable(estimates, problems))
    tests = [(np.nan,) * 4, *validation.nested_tests(comparable, problems, inferences)]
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
