"""Fit under the option `monotone`, which fixes the sign of some numeric columns' slopes.

A slope that would have the wrong sign is held at zero, by leaving its term out. Which slopes to
hold is found by an active-set method that refits the model, so it works with any estimation method.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Final

from ogive._util.errors import FitError, InputError, option
from ogive.inference.diagnostics import HeldAtBound
from ogive.inference.results import Fit
from ogive.methods.preparation.problem import Problem
from ogive.model.terms.design import Terms
from ogive.model.terms.factors import Apply, Expression, Number, Term
from ogive.tables.formatting import NONE, listed

_INCREASING_FUNCTIONS: Final = {"log", "sqrt", "exp"}
#: The most levels of a category with a direction. With one for missing values, the term search
#: still has a basis for them.
MOST_GRADES: Final = 99


def graded_columns(problem: Problem) -> list[str]:
    """The categories whose levels are a scale, such as an ordered category or value labels."""
    table = problem.source.rows.table
    cells = {name: table.cells(name) for name in problem.model_spec.terms.category}
    return [name for name, column in cells.items() if column.is_ordered and not column.is_nominal]


def require_directions(problem: Problem) -> None:
    """Refuse `monotone` unless its columns have an order, and the target is binary or ordinal."""
    request = problem.request
    terms = problem.model_spec.terms
    if request.monotone and not problem.model_spec.family.has_single_effect:
        raise InputError(f"{option('monotone')} needs one risk: two classes, or ordered ones.")
    for name in request.monotone:
        if name in terms.number:
            continue
        cause = f"which is not among the model's numbers, {listed([*terms.number], 12, NONE)}."
        if name in terms.category and not request.builds_own_terms:
            cause = (
                "a category, which has no one slope. Give its levels as numbers, or, if it is an "
                f"ordered category, use {option('auto', True)} or {option('scorecard', True)}."
            )
        elif name in terms.category and name not in graded_columns(problem):
            cause += (
                " Its levels have no order. Give them as numbers, or as an ordered category in a "
                "data frame or a Parquet file."
            )
        elif name in terms.category:
            if len(terms.category[name].spellings()) <= MOST_GRADES:
                continue
            cause = f"which has over {MOST_GRADES} levels. Give them as numbers."
        raise InputError(f"{option('monotone')} names {name!r}, {cause}")


def _is_increasing(expression: Expression) -> bool:
    """Whether an expression is a column, or plainly increasing in one, as log(x + 1) is."""
    if not isinstance(expression, Apply):
        return isinstance(expression, str)
    first, *others = expression.arguments
    is_shift = expression.operation in ("+", "-") and isinstance(others[0], float)
    is_scale = expression.operation in ("*", "/") and isinstance(others[0], float) and others[0] > 0
    return _is_increasing(first) and (
        is_shift or is_scale or expression.operation in _INCREASING_FUNCTIONS
    )


def _constrained_term(terms: Terms, name: str) -> Term:
    """The one term whose coefficient gives a column's direction. Raises InputError if none does."""
    its_terms = terms.terms_of(name)
    factors = [factor for term in its_terms for factor in term.factors]
    if len(factors) != 1 or not (
        isinstance(factors[0], Number) and _is_increasing(factors[0].expression)
    ):
        raise InputError(
            f"No one coefficient gives the direction of {name!r}, which is curved or in an "
            f"interaction. For a monotone curve, use {option('auto', True)}."
        )
    return its_terms[0]


def fit_within_signs(problem: Problem, solve: Callable[[Problem], Fit]) -> Fit:
    """The best fit whose slopes have the signs that were asked for.

    A set of columns is `held` at zero. It is the right set when no free slope has the wrong sign,
    and each held one would get the wrong sign if it alone were freed. Changing one column at a time
    is Murty's (1974) rule. Raises FitError if the sets run in a cycle.
    """
    require_directions(problem)
    terms = problem.model_spec.terms
    signs = problem.request.signs
    bounded = {name: _constrained_term(terms, name) for name in signs}
    free = replace(problem, request=replace(problem.request, monotone={}))
    fits: dict[frozenset[str], Fit] = {}

    def problem_without(held: frozenset[str]) -> Problem:
        kept = [term for term in terms.terms if all(term is not bounded[name] for name in held)]
        smaller = terms.with_terms(kept, terms.random) if held else terms
        return replace(free, model_spec=replace(free.model_spec, features=smaller))

    def fit_without(held: frozenset[str]) -> Fit:
        if held not in fits:
            fits[held] = solve(problem_without(held))
        return fits[held]

    def with_unconstrained_covariance(held: frozenset[str]) -> Fit:
        """Standard errors that took a held slope as known would be too small. Those of the fit
        without constraints give intervals that keep their coverage around the constrained estimate
        too. The option `classical`, which asks for R's and Stata's numbers, keeps the small ones.
        """
        if not held or fit_without(held).inference is None or problem.request.classical:
            return fit_without(held)
        return solve(replace(problem_without(held), unbounded=fit_without(frozenset())))

    def signed_slope(held: frozenset[str], name: str) -> float:
        """A column's slope when it is free, signed so that a positive one meets its constraint."""
        model = fit_without(held - {name}).model
        coef_index = model.terms.slices[model.terms.terms.index(bounded[name])].start
        return float(signs[name] * model.layers[0][0, coef_index])

    def must_change(held: frozenset[str], name: str) -> bool:
        slope = signed_slope(held, name)
        return slope > 0 if name in held else slope < 0

    held = frozenset[str]()
    tried = set()
    while held not in tried:
        tried.add(held)
        order = sorted(signs, key=held.__contains__)  # the free ones cost no further fit
        name = next((column for column in order if must_change(held, column)), None)
        if name is None:
            return _with_note(
                with_unconstrained_covariance(held), [name for name in signs if name in held]
            )
        held ^= {name}
    raise FitError(f"The signs of {listed([*signs])} did not settle. Bound fewer of them.")


def without_held_terms(problem: Problem, fit: Fit) -> Problem:
    """The problem that a constrained `fit` ended up solving: without the terms held at zero."""
    request = problem.request
    features = fit.model.features
    if not request.monotone or request.builds_own_terms:
        return problem
    free = {
        name: direction
        for name, direction in request.monotone.items()
        if fit.model.terms.terms_of(name)
    }
    model_spec = replace(problem.model_spec, features=features)
    return replace(problem, request=replace(request, monotone=free), model_spec=model_spec)


def _with_note(fit: Fit, held: list[str]) -> Fit:
    """Add a note that names the columns whose slopes are `held` at zero."""
    if not held:
        return fit
    return replace(fit, diagnostics=[*fit.diagnostics, HeldAtBound(columns=tuple(held))])
