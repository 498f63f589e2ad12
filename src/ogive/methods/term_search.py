"""The fit with a term search, `auto=True`: adding the curves and interactions that data support.

The search itself is in `methods.search`. This module hands it a problem's columns, weights and
constraints, and turns its result into a `Fit`.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ogive.inference.fit_description import SearchEstimator
from ogive.inference.results import Fit
from ogive.methods.preparation.automatic_terms import encoder_notes
from ogive.methods.preparation.problem import Problem
from ogive.methods.preparation.request import TermSearch
from ogive.methods.preparation.row_groups import notes_on_copies
from ogive.methods.preparation.source import rare_weight
from ogive.methods.preparation.special_codes import declared_codes, with_special_codes
from ogive.methods.search.candidates import Candidates
from ogive.methods.search.find import Found, find_terms
from ogive.methods.sign_constraints import require_directions
from ogive.model.families.nominal import as_nominal
from ogive.model.preparation_notes import DiscountedRows
from ogive.tables.columns import Numbers


def run_search(
    problem: Problem,
    method: TermSearch,
    special: Mapping[str, list[float]],
    pools_rare_levels: bool,
) -> Found:
    """Search a problem's columns for terms.

    Parameters
    ----------
    special
        By column, the declared codes that are no quantities, such as 999. Each gets its own effect.
    pools_rare_levels
        Whether a category's rare levels are pooled.
    """
    source = problem.source
    observed_classes = problem.observed_classes
    rows = source.rows
    units = source.units
    rare = 0.0
    columns = with_special_codes(rows.typed(source.columns), problem.model_spec.terms)
    for name, codes in special.items():
        if isinstance(cells := columns.get(name), Numbers):
            columns[name] = replace(cells, special=tuple((code,) for code in codes))
    require_directions(problem)
    if pools_rare_levels:  # copies of a row do not make its level any less rare
        rare = rare_weight(source.with_rows(replace(rows, weights=units.discounted(rows.weights))))
    return find_terms(
        columns,
        observed_classes.labels.take(rows.labels),
        as_nominal(observed_classes.reduced_family, "The term search"),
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
    """Fit a model with the curves and pairwise interactions that the evidence supports."""
    request = problem.request
    source = problem.source
    observed_classes = problem.observed_classes
    special = declared_codes(request.special, source.summaries)
    units = source.units
    result = run_search(problem, method, special, pools_rare_levels=request.terms == "decided")
    notes = encoder_notes(result.terms, source.summaries)
    notes += notes_on_copies(units, source.roles, "search")
    if result.n_units < len(units):
        notes.append(DiscountedRows(len(units), result.n_units))
    findings = result.findings
    n_added = sum(finding.kind in ("curve", "pair") for finding in result.findings)
    if not observed_classes.is_all:  # the search saw only the classes that have weight
        expansion = np.abs(observed_classes.expansion_matrix).T
        findings = [
            replace(finding, errors=None if finding.errors is None else finding.errors @ expansion)
            for finding in findings
        ]
    return Fit(
        replace(
            problem.model(result.solution.layers, result.solution.means), features=result.terms
        ),
        SearchEstimator(n_added),
        solution=result.solution,
        findings=findings,
        n_units=result.n_units,
        diagnostics=notes,
    )
