"""The methods that make their own terms: the term search, and scorecards, which rest on it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ogive.cards import make_card, read_bins
from ogive.errors import InputError, option
from ogive.families import as_logit
from ogive.model import Model
from ogive.model.card import binned
from ogive.model.explain import Summands
from ogive.pipeline.codes import declared_codes, with_codes
from ogive.pipeline.decisions import describe, rare_weight
from ogive.pipeline.problem import Problem
from ogive.pipeline.signs import require_numbers
from ogive.pipeline.spec import Points, TermSearch
from ogive.pipeline.units import on_copies
from ogive.results import Fit
from ogive.search import Candidates, Found, find_terms
from ogive.tables import Numbers, counted, listed
from ogive.terms import Terms


def _found(
    problem: Problem, method: TermSearch, special: Mapping[str, list[float]], pools: bool
) -> Found:
    source, present = problem.source, problem.present
    rows, units, rare = source.rows, source.units, 0.0
    columns = with_codes(rows.typed(source.columns), problem.outline.terms)
    for name, codes in special.items():
        if isinstance(cells := columns.get(name), Numbers):
            columns[name] = replace(cells, special=tuple((code,) for code in codes))
    require_numbers(problem)
    if pools:
        rare = rare_weight(source.with_rows(replace(rows, weights=units.discounted(rows.weights))))
    return find_terms(
        columns,
        present.labels.take(rows.labels),
        as_logit(present.smaller, "The term search"),
        rows.weighted(problem.class_factors),
        units,
        max_terms=method.max_terms,
        allowed=lambda axes: Candidates(
            axes, problem.spec.interactions, method.forbid_pairs, problem.spec.signs
        ),
        rare=rare,
        signs=problem.spec.signs,
    )


def fit_by_search(problem: Problem, method: TermSearch) -> Fit:
    """With the curves and pairs that the evidence supports."""
    spec, source, present = problem.spec, problem.source, problem.present
    special, units = declared_codes(spec.special, source.summaries), source.units
    found = _found(problem, method, special, pools=spec.terms == "decided")
    remarks = describe(found.terms, source.summaries)
    remarks += on_copies(units, source.roles, "The term search counted only those.")
    if found.n_units < len(units):
        remarks.append(
            "Equal rows agree in their outcome more than curves and pairs explain, as repeated "
            f"rows do, so the term search counted {len(units):,} observations as "
            f"{found.n_units:,}. If rows come in groups, name them with {option('cluster')}."
        )
    findings, added = found.findings, sum(f.kind in ("curve", "pair") for f in found.findings)
    if not present.is_all:
        to = np.abs(present.spread).T
        findings = [
            replace(f, errors=None if f.errors is None else f.errors @ to) for f in findings
        ]
    return Fit(
        replace(problem.model(found.solution.layers, found.solution.means), features=found.terms),
        f"Term search, which added {counted(added or 'no', 'term')}.",
        solution=found.solution,
        findings=findings,
        n_units=found.n_units,
        remarks=remarks,
    )


def fit_scorecard(problem: Problem, method: Points) -> Fit:
    """Bins and whole points, from a search for curves alone."""
    spec, source, outline = problem.spec, problem.source, problem.outline
    if outline.family.event is None or not problem.present.is_all:
        raise InputError(
            "Only binary classification is supported by a scorecard, whose one scale needs two "
            f"classes with weight. There are {problem.present.count}."
        )
    edited = None if method.bins is None else read_bins(method.bins, source.columns)
    special = declared_codes(spec.special, source.summaries)
    for name, codes in edited.codes.items() if edited else ():
        special[name] = sorted({*special.get(name, []), *codes})
    additive = replace(problem, spec=replace(spec, interactions=False))
    found, rows = _found(additive, TermSearch(), special, pools=False), source.rows
    inputs, weights = found.terms.read(rows.table), rows.weighted(problem.class_factors)
    parts = Summands(
        found.terms,
        found.solution.layers[0],
        np.asarray(found.solution.means),
        inputs,
        None,
        problem.outline.family,
    )
    effects = dict.fromkeys(found.terms.columns(), np.zeros(len(rows)))
    for (name,), values in zip(parts.columns, parts.of(slice(None)), strict=True):
        effects[name] = effects[name] + values[:, 0]
    weights = np.ones(len(rows)) if weights is None else weights
    terms, card = make_card(
        *(found.terms, inputs, effects, 1.0 * (rows.labels == outline.family.event), weights),
        observed=np.ones(len(rows)) if rows.weights is None else rows.weights,
        evidence=found.evidence,
        design_effects=found.design_effects,
        scale=method.scale,
        signs=spec.signs,
        edited=edited,
    )
    means = [np.average(next(term.bases(inputs)), weights=weights) for term in terms.terms]
    model = Model.of(
        replace(outline, features=terms), [card.coefficients(terms)], np.r_[1.0, means]
    )
    remarks = on_copies(source.units, source.roles, "The card's evidence counted only those.")
    remarks += _on_unused([*source.columns], terms, spec.signs, is_edited=edited is not None)
    scale = f"{card.points:g} points are odds of {card.odds:g} to 1 against {model.positive_name}"
    return Fit(
        replace(model, card=card),
        f"Scorecard: {scale}, and {card.double:g} more double them.",
        solution=found.solution,
        n_units=found.n_units,
        remarks=remarks,
    )


def _on_unused(
    columns: list[str], terms: Terms, signs: Mapping[str, int], is_edited: bool
) -> Iterator[str]:
    ranges = {own.column: set(own.points[: len(own.cuts) + 1]) for own in binned(terms)}
    left = [name for name in columns if name not in ranges]
    if flat := [n for n in signs if len(ranges.get(n, ())) < 2 and not (is_edited and n in left)]:
        yield (
            f"The risk does not run the way that {option('monotone')} asks in {listed(flat, 30)}, "
            "so no range differs from another."
        )
    if left and is_edited:
        yield f"The bins do not list {listed(left, 30)}."
    elif left:
        yield (
            f"Left {listed(left, 30)} off the card: no bins of 2% of the rows or more differ "
            f"enough in risk. A rarer value gets a bin if it is named in {option('special')}."
        )
