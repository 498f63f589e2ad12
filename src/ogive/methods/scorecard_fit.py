"""The fit of a credit scorecard: bins for each column, and whole points for each bin.

A term search without interactions first finds each column's smooth effect. `methods.scorecard`
then cuts those effects into bins and rounds them to points. The model that is returned predicts
from the points, so it agrees exactly with the printed card.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError
from ogive.inference.diagnostics import FlatOnCard, LeftOffCard
from ogive.inference.fit_description import ScorecardEstimator
from ogive.inference.results import Fit
from ogive.methods.preparation.problem import Problem
from ogive.methods.preparation.request import PointsScorecard, TermSearch
from ogive.methods.preparation.row_groups import notes_on_copies
from ogive.methods.preparation.special_codes import declared_codes
from ogive.methods.scorecard.card import make_card
from ogive.methods.scorecard.edited import read_bins
from ogive.methods.sign_constraints import graded_columns
from ogive.methods.term_search import run_search
from ogive.model.explain import Summands
from ogive.model.model import Model
from ogive.model.scorecard_scale import bins_of
from ogive.model.terms.design import Terms


def fit_scorecard(problem: Problem, method: PointsScorecard) -> Fit:
    """Fit a scorecard, with the bins of an edited card if `method` has one.

    Raises InputError unless the target has exactly two classes with weight.
    """
    request = problem.request
    source = problem.source
    model_spec = problem.model_spec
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
    searched = run_search(additive, TermSearch(), special, pools_rare_levels=False)
    rows = source.rows
    inputs = searched.terms.read(rows.table)
    weights = rows.weighted(problem.class_factors)
    contributions = Summands(
        searched.terms,
        searched.solution.layers[0],
        np.asarray(searched.solution.means),
        inputs,
        None,
        problem.model_spec.family,
    )
    # For each column, the sum of its terms' contributions to each row's log-odds.
    effects = dict.fromkeys(searched.terms.columns(), np.zeros(len(rows)))
    for (name,), values in zip(contributions.columns, contributions.of(slice(None)), strict=True):
        effects[name] = effects[name] + values[:, 0]
    weights = np.ones(len(rows)) if weights is None else weights
    is_event = 1.0 * (rows.labels == model_spec.family.event)
    terms, card = make_card(
        searched.terms,
        inputs,
        effects,
        is_event,
        weights,
        observed=np.ones(len(rows)) if rows.weights is None else rows.weights,
        evidence=searched.evidence,
        design_effects=searched.design_effects,
        scale=method.scale,
        signs=request.signs,
        graded=graded_columns(problem),
        edited=edited,
    )
    means = [np.average(next(term.bases(inputs)), weights=weights) for term in terms.terms]
    model = Model.of(
        replace(model_spec, features=terms), [card.coefficients(terms)], np.r_[1.0, means]
    )
    model = replace(model, card=card)
    notes = notes_on_copies(source.units, source.roles, "scorecard")
    for name, encoder in terms.dates.items():
        notes += encoder.notes_on_dates(source.summaries[name])
    notes += _notes_on_unused_columns(
        [*source.columns], terms, request.signs, is_edited=edited is not None
    )
    notes += edited.overruled(model) if edited else []
    return Fit(
        model,
        ScorecardEstimator(card.points, card.odds, card.double),
        solution=searched.solution,
        n_units=searched.n_units,
        diagnostics=notes,
    )


def _notes_on_unused_columns(
    columns: list[str], terms: Terms, signs: Mapping[str, int], is_edited: bool
) -> Iterator[Diagnostic]:
    """Notes on the columns that are not on the card, or that a sign constraint made flat."""
    points_by_column: dict[str, set[int]] = {}
    for card_bin in bins_of(terms):
        if card_bin.kind in ("range", "levels"):
            points_by_column.setdefault(card_bin.column, set()).add(card_bin.points)
    left_off = [name for name in columns if name not in points_by_column]
    constrained = [name for name in signs if not (is_edited and name in left_off)]
    flat = [name for name in constrained if len(points_by_column.get(name, ())) < 2]
    if flat:
        yield FlatOnCard(columns=tuple(flat))
    if left_off:
        yield LeftOffCard(is_edited, columns=tuple(left_off))
