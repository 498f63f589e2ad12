"""`Training`, what an estimator remembers of its fit in order to give a `summary`.

Standard errors can cost as much as the fit, and most fits are never asked for them. So an
unpenalised fit keeps a reference to its rows, and is repeated by maximum likelihood when its
summary is first wanted or it is pickled. After that it has only the results.
"""

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.errors import FitError, InputError
from ogive.inference.covariance import Covariance
from ogive.inference.fit_description import LikelihoodEstimator, NoInference, PenalisedEstimator
from ogive.inference.results import Fit, ReportedFit, coefficients_of
from ogive.methods.dispatch import solve
from ogive.methods.preparation.problem import Problem
from ogive.methods.preparation.request import MaximumLikelihood
from ogive.model.model import Model
from ogive.numerics.kernels.threads import threads
from ogive.solve.linear import Solution, Solver
from ogive.solve.objectives.costs import MOST_HESSIAN_SIZE


class Training:
    """The facts of an estimator's fit that its attributes do not hold."""

    def __init__(self, problem: Problem, fit: Fit) -> None:
        solution = cast(Solution, fit.solution)
        estimator = fit.estimator
        is_unpenalised = isinstance(estimator, PenalisedEstimator) and math.isinf(estimator.C)
        self._has_intercept = problem.request.fit_intercept
        #: Fields of a `ReportedFit`.
        self._facts: dict[str, Any] = {
            "estimator": LikelihoodEstimator() if is_unpenalised else estimator,
            "findings": fit.findings,
            "n": len(problem.source),
            "confidence": problem.request.confidence,
        }
        self._lack: NoInference | None = None
        #: What inference needs, until it is done.
        self._pending: tuple[Problem, Solution] | None = None
        #: The fields that inference gave, and the coefficients that they hold for.
        self._inferred: dict[str, Any] = {}
        self._coef: Floats = np.empty(0)
        if not solution.converged:
            self._lack = "unconverged"
        elif not is_unpenalised:
            return
        elif problem.source.is_streamed or problem.data.subsample.on_device is not None:
            self._lack = "not_in_memory"
        elif solution.coef.size > MOST_HESSIAN_SIZE:
            self._lack = "too_wide"
        else:
            self._coef = fit.model.layers[0]
            self._pending = replace(problem), solution  # a copy, without the cached design

    def __getstate__(self) -> dict[str, Any]:
        self._infer()
        return vars(self)

    def forgo_inference(self, cause: NoInference) -> None:
        """Let go of the rows, since they can give no standard errors."""
        self._lack = cause
        self._pending = None

    def report(self, model: Model) -> tuple[ReportedFit, NoInference | None]:
        """What to show of the estimator's present `model`, and why it has no standard errors."""
        self._infer()
        lack = self._lack
        if self._inferred:
            if np.array_equal(model.layers[0], self._coef):
                return ReportedFit(model, **self._facts, **self._inferred), None
            lack = "coef_changed"
        is_linear = len(model.layers) == 1 and model.card is None
        rows = coefficients_of(model) if is_linear else []
        coefficients = [row for row in rows if self._has_intercept or not row.is_intercept]
        return ReportedFit(model, **self._facts, coefficients=coefficients), lack

    @threads()
    def _infer(self) -> None:
        """Find the standard errors, if they are pending."""
        if (pending := self._pending) is None:
            return
        problem, solution = pending
        # Without Firth's penalty or any remedy for bias, the estimates are the estimator's own.
        request = replace(problem.request, method=MaximumLikelihood(firth=False), solver=Solver())
        problem = replace(problem, request=request)
        try:
            if _has_same_loss(problem, solution):
                self._inferred = _without_rows(solve(problem))
            else:
                self._lack = "rows_changed"
        except (FitError, InputError):  # pickling must not fail for the sake of a summary
            self._lack = "failed"
        self._pending = None


def _has_same_loss(problem: Problem, solution: Solution) -> bool:
    """Whether the rows still give the loss that was minimised. The caller can write to them."""
    parts = problem.data.parts()  # one for each class, if it is fitted against the rest
    pairs = zip(parts, np.split(solution.coef, len(parts)), strict=True)
    loss = sum(part.loss_and_gradient(coef)[0] for part, coef in pairs)
    return math.isclose(loss, solution.objective, rel_tol=1e-7)


def _without_rows(fit: Fit) -> dict[str, Any]:
    """The fields of a likelihood's fit that a summary shows, none of which refers to a row."""
    covariance = cast(Covariance, fit.covariance)
    names = ("coefficients", "loglik", "aic", "bic", "mcfadden", "unestimable", "diagnostics")
    description = Covariance(kind=covariance.kind, df=covariance.df, df_method=covariance.df_method)
    return {name: getattr(fit, name) for name in names} | {"covariance": description}
