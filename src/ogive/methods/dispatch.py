"""The ways to estimate a model's coefficients."""

import math
from dataclasses import replace

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.diagnostic import Diagnostic
from ogive.inference.fit_description import (
    CrossValidation,
    Estimator,
    NetworkEstimator,
    OneClassEstimator,
    PenalisedEstimator,
)
from ogive.inference.results import Fit
from ogive.methods.maximum_likelihood import fit_by_likelihood
from ogive.methods.preparation.problem import Problem
from ogive.methods.preparation.request import (
    CrossValidated,
    MaximumLikelihood,
    Network,
    Penalised,
    PointsScorecard,
    TermSearch,
)
from ogive.methods.preparation.row_groups import notes_on_copies
from ogive.methods.sign_constraints import within_signs
from ogive.methods.term_search import fit_by_search, fit_scorecard
from ogive.model.preparation_notes import Standardised
from ogive.model.terms.formula.algebra import Formula
from ogive.solve.linear import Solution, fit_linear
from ogive.solve.network import default_strength, fit_network
from ogive.solve.objectives.penalty import Penalty
from ogive.solve.path import Path, cross_validate, refit


def solve(problem: Problem) -> Fit:
    """Find the coefficients by the specification's method."""
    if problem.request.monotone and not problem.request.builds_own_terms:
        return within_signs(problem, solve)
    match problem.request.method:
        case MaximumLikelihood() as method:
            return fit_by_likelihood(problem, method)
        case TermSearch() as method:
            return fit_by_search(problem, method)
        case PointsScorecard() as method:
            return fit_scorecard(problem, method)
        case _ if problem.observed_classes.count == 1:
            data = problem.data
            certain = Solution([np.zeros(data.shape)], 0.0, True, [0.0], data.means())
            return _fit(problem, certain, OneClassEstimator(), 1.0)
        case Penalised() as method:
            return _penalised(problem, method)
        case CrossValidated() as method:
            return _cross_validated(problem, method)
        case Network() as method:
            return _network(problem, method)


def _fit(
    problem: Problem, solution: Solution, estimator: Estimator, C: float, **more: object
) -> Fit:
    model = problem.model(solution.layers, solution.means)
    return Fit(model, estimator, solution=solution, C=C, objective=C * solution.objective, **more)  # type: ignore[arg-type]


def _scales(problem: Problem) -> tuple[float | Floats, list[Diagnostic]]:
    """What the columns are divided by for a penalty, and a note if they are."""
    request = problem.request
    # A formula's own C is for its columns as written. One that ogive chooses has no such units.
    is_chosen = isinstance(request.terms, Formula) and isinstance(request.method, CrossValidated)
    if request.terms == "decided" or (is_chosen and not request.classical):
        return problem.data.standardisation()[1], [Standardised()]
    return 1.0, []


def _penalised(problem: Problem, method: Penalised) -> Fit:
    data, request, (scales, notes) = problem.data, problem.request, _scales(problem)
    start = method.start if np.shape(method.start) == data.shape else None  # type: ignore[arg-type]
    penalty = Penalty.of(method.C, method.l1_ratio, scales)
    solution = fit_linear(data, penalty, request.solver, request.fit_intercept, start)
    estimator = PenalisedEstimator(method.C, method.l1_ratio)
    return _fit(problem, solution, estimator, method.C, diagnostics=notes)


def _cross_validated(problem: Problem, method: CrossValidated) -> Fit:
    data, source, (scales, notes) = problem.data.in_memory, problem.source, _scales(problem)
    path = Path(problem.request.solver, problem.request.fit_intercept, scales)
    rough = path if method.keeps_folds else replace(path, solver=replace(path.solver, tol=math.inf))

    def scorer(test: Floats, coefs: Floats) -> Floats:
        assert method.scorer is not None
        return method.scorer(source, test, (problem.model([coef]) for coef in coefs))

    folds, units = method.folds(source)
    repetition = 1.0 if units is None else units.repetition
    own = method.scorer and scorer
    found = cross_validate(rough, data, folds, method.Cs, method.l1_ratios, own, repetition)
    if method.refit:
        chosen = found.best(method.one_standard_error)
        solution, loss = refit(path, data, found, chosen), -found.scores.mean(axis=0)[chosen]
        C, ratio = float(found.Cs[chosen]), float(found.l1_ratios[chosen[0]])
        choice = CrossValidation(len(found.scores), float(loss), method.one_standard_error)
    else:
        coef, C, ratio = found.mean_of_best()
        # An average minimises nothing, so it has no objective.
        solution = Solution([coef], np.nan, True, [], data.means())
        choice = CrossValidation(len(found.scores))
    if units is not None:
        notes = notes_on_copies(units, source.roles, "folds") + notes
    estimator = PenalisedEstimator(C, ratio, choice)
    return _fit(
        problem, solution, estimator, C, l1_ratio=ratio, validation=found, diagnostics=notes
    )


def _network(problem: Problem, method: Network) -> Fit:
    data, hidden = problem.data.in_memory, method.hidden
    C = float(method.C or default_strength(data, hidden))
    solution = fit_network(data, hidden, C, problem.request.solver, method.restarts, method.seed)
    return _fit(problem, solution, NetworkEstimator(hidden, C), C)
