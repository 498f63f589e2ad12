"""Bounds on the signs of plain coefficients."""

from collections.abc import Callable
from dataclasses import replace

from ogive._util.errors import FitError, InputError, option
from ogive.inference.diagnostics import HeldAtBound
from ogive.inference.results import Fit
from ogive.methods.preparation.problem import Problem
from ogive.model.terms.design import Terms
from ogive.model.terms.factors import Apply, Expression, Number, Term
from ogive.tables.formatting import listed

_RISING = {"log", "sqrt", "exp"}


def require_numbers(problem: Problem) -> None:
    """Refuse a direction for anything but a number's effect on one risk."""
    family, numbers = problem.model_spec.family, problem.model_spec.terms.number
    if problem.request.monotone and not family.has_single_effect:
        raise InputError(f"{option('monotone')} needs one risk: two classes, or ordered ones.")
    for name in problem.request.monotone:
        if name not in numbers:
            raise InputError(
                f"{option('monotone')} names {name!r}, which is not among the model's numbers, "
                f"{listed([*numbers], 12)}."
            )


def _rises(expression: Expression) -> bool:
    if not isinstance(expression, Apply):
        return isinstance(expression, str)
    first, *others = expression.arguments
    is_shift = expression.operation in ("+", "-") and isinstance(others[0], float)
    is_scale = expression.operation in ("*", "/") and isinstance(others[0], float) and others[0] > 0
    return _rises(first) and (is_shift or is_scale or expression.operation in _RISING)


def _only_term(terms: Terms, name: str) -> Term:
    own = terms.terms_of(name)
    factors = [factor for term in own for factor in term.factors]
    if len(factors) != 1 or not (isinstance(factors[0], Number) and _rises(factors[0].expression)):
        raise InputError(
            f"No one coefficient gives the direction of {name!r}, which is curved or in an "
            f"interaction. For a monotone curve, use {option('auto', True)}."
        )
    return own[0]


def within_signs(problem: Problem, solve: Callable[[Problem], Fit]) -> Fit:
    """The best fit whose slopes have the signs asked for. A term at its bound is left out.

    That fit is the one where no free slope is wrong, and each held one would be if it alone were
    freed. Changing one term at a time is Murty's (1974) rule.
    """
    require_numbers(problem)
    terms, signs = problem.model_spec.terms, problem.request.signs
    bounded = {name: _only_term(terms, name) for name in signs}
    free = replace(problem, request=replace(problem.request, monotone={}))
    fits: dict[frozenset[str], Fit] = {}

    def without(held: frozenset[str]) -> Problem:
        kept = [term for term in terms.terms if all(term is not bounded[name] for name in held)]
        smaller = terms.with_terms(kept, terms.random) if held else terms
        return replace(free, model_spec=replace(free.model_spec, features=smaller))

    def fit(held: frozenset[str]) -> Fit:
        if held not in fits:
            fits[held] = solve(without(held))
        return fits[held]

    def with_free_errors(held: frozenset[str]) -> Fit:
        """Errors that took a held slope as known would be too small. Those of the fit without
        bounds cover, also about the bounded estimate."""
        if not held or fit(held).inference is None or problem.request.classical:
            return fit(held)
        return solve(replace(without(held), unbounded=fit(frozenset())))

    def slope(held: frozenset[str], name: str) -> float:
        model = fit(held - {name}).model
        place = model.terms.slices[model.terms.terms.index(bounded[name])].start
        return float(signs[name] * model.layers[0][0, place])

    held, tried = frozenset[str](), set()
    while held not in tried:
        tried.add(held)
        order = sorted(signs, key=held.__contains__)  # the free ones cost no further fit
        wrong = (n for n in order if (slope(held, n) > 0 if n in held else slope(held, n) < 0))
        if (name := next(wrong, None)) is None:
            return _with_note(with_free_errors(held), [name for name in signs if name in held])
        held ^= {name}
    raise FitError(f"The signs of {listed([*signs])} did not settle. Bound fewer of them.")


def without_held_terms(problem: Problem, fit: Fit) -> Problem:
    """Without the terms that the fit held at their bounds."""
    request, features = problem.request, fit.model.features
    if not request.monotone or request.builds_own_terms:
        return problem
    free = {name: way for name, way in request.monotone.items() if fit.model.terms.terms_of(name)}
    model_spec = replace(problem.model_spec, features=features)
    return replace(problem, request=replace(request, monotone=free), model_spec=model_spec)


def _with_note(fit: Fit, held: list[str]) -> Fit:
    if not held:
        return fit
    return replace(fit, diagnostics=[*fit.diagnostics, HeldAtBound(columns=tuple(held))])
