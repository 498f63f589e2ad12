"""The methods that make their own terms: the term search, and scorecards, which rest on it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError
from ogive.inference.diagnostics import FlatOnCard, LeftOffCard
from ogive.inference.fit_description import ScorecardEstimator, SearchEstimator
from ogive.inference.results import Fit
from ogive.methods.preparation.automatic_terms import describe
from ogive.methods.preparation.problem import Problem
from ogive.methods.preparation.request import Points, TermSearch
from ogive.methods.preparation.row_groups import on_copies
from ogive.methods.preparation.source import rare_weight
from ogive.methods.preparation.special_codes import declared_codes, with_codes
from ogive.methods.scorecard.card import make_card
from ogive.methods.scorecard.edited import read_bins
from ogive.methods.search.candidates import Candidates
from ogive.methods.search.find import Found, find_terms
from ogive.methods.sign_constraints import require_numbers
from ogive.model.explain import Summands
from ogive.model.families.nominal import as_nominal
from ogive.model.model import Model
from ogive.model.preparation_notes import DiscountedRows
from ogive.model.scorecard_scale import binned
from ogive.model.terms.design import Terms
from ogive.tables.columns import Numbers


def _found(
    problem: Problem, method: TermSearch, special: Mapping[str, list[float]], pools: bool
) -> Found:
    source, present = problem.source, problem.observed_classes
    rows, units, rare = source.rows, source.units, 0.0
    columns = with_codes(rows.typed(source.columns), problem.model_spec.terms)
    for name, codes in special.items():
        if isinstance(cells := columns.get(name), Numbers):
            columns[name] = replace(cells, special=tuple((code,) for code in codes))
    require_numbers(problem)
    if pools:
        rare = rare_weight(source.with_rows(replace(rows, weights=units.discounted(rows.weights))))
    return find_terms(
        columns,
        present.labels.take(rows.labels),
        as_nominal(present.smaller, "The term search"),
        rows.weighted(problem.class_factors),
        units,
        max_terms=method.max_terms,
        allowed=lambda axes: Candidates(
            axes, problem.request.interactions, method.forbid_pairs, problem.request.signs
        ),
        rare=rare,
        signs=problem.request.signs,
    )


def fit_by_search(problem: Problem, method: TermSearch) -> Fit:
    """With the curves and pairs that the evidence supports."""
    request, source, present = problem.request, problem.source, problem.observed_classes
    special, units = declared_codes(request.special, source.summaries), source.units
    found = _found(problem, method, special, pools=request.terms == "decided")
    notes = describe(found.terms, source.summaries)
    notes += on_copies(units, source.roles, "search")
    if found.n_units < len(units):
        notes.append(DiscountedRows(len(units), found.n_units))
    findings, added = found.findings, sum(f.kind in ("curve", "pair") for f in found.findings)
    if not present.is_all:
        to = np.abs(present.spread).T
        findings = [
            replace(f, errors=None if f.errors is None else f.errors @ to) for f in findings
        ]
    return Fit(
        replace(problem.model(found.solution.layers, found.solution.means), features=found.terms),
        SearchEstimator(added),
        solution=found.solution,
        findings=findings,
        n_units=found.n_units,
        diagnostics=notes,
    )


def fit_scorecard(problem: Problem, method: Points) -> Fit:
    """Bins and whole points, from a search for curves alone."""
    request, source, model_spec = problem.request, problem.source, problem.model_spec
    if model_spec.family.event is None or not problem.observed_classes.is_all:
        raise InputError(
            "Only binary classification is supported by a scorecard, whose one scale needs two "
            f"classes with weight. There are {problem.observed_classes.count}."
        )
    edited = None if method.bins is None else read_bins(method.bins, source.columns)
    special = declared_codes(request.special, source.summaries)
    for name, codes in edited.codes.items() if edited else ():
        special[name] = sorted({*special.get(name, []), *codes})
    additive = replace(problem, request=replace(request, interactions=False))
    found, rows = _found(additive, TermSearch(), special, pools=False), source.rows
    inputs, weights = found.terms.read(rows.table), rows.weighted(problem.class_factors)
    parts = Summands(
        found.terms,
        found.solution.layers[0],
        np.asarray(found.solution.means),
        inputs,
        None,
        problem.model_spec.family,
    )
    effects = dict.fromkeys(found.terms.columns(), np.zeros(len(rows)))
    for (name,), values in zip(parts.columns, parts.of(slice(None)), strict=True):
        effects[name] = effects[name] + values[:, 0]
    weights = np.ones(len(rows)) if weights is None else weights
    terms, card = make_card(
        *(found.terms, inputs, effects, 1.0 * (rows.labels == model_spec.family.event), weights),
        observed=np.ones(len(rows)) if rows.weights is None else rows.weights,
        evidence=found.evidence,
        design_effects=found.design_effects,
        scale=method.scale,
        signs=request.signs,
        edited=edited,
    )
    means = [np.average(next(term.bases(inputs)), weights=weights) for term in terms.terms]
    model = Model.of(
        replace(model_spec, features=terms), [card.coefficients(terms)], np.r_[1.0, means]
    )
    notes = on_copies(source.units, source.roles, "scorecard")
    notes += _on_unused([*source.columns], terms, request.signs, is_edited=edited is not None)
    return Fit(
        replace(model, card=card),
        ScorecardEstimator(card.points, card.odds, card.double),
        solution=found.solution,
        n_units=found.n_units,
        diagnostics=notes,
    )


def _on_unused(
    columns: list[str], terms: Terms, signs: Mapping[str, int], is_edited: bool
) -> Iterator[Diagnostic]:
    ranges = {own.column: set(own.points[: len(own.cuts) + 1]) for own in binned(terms)}
    left = [name for name in columns if name not in ranges]
    if flat := [n for n in signs if len(ranges.get(n, ())) < 2 and not (is_edited and n in left)]:
        yield FlatOnCard(columns=tuple(flat))
    if left:
        yield LeftOffCard(is_edited, columns=tuple(left))
