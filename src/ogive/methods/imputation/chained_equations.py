"""The completed tables that ogive imputes itself. `fitting.imputation` has the method.

The Markov chain over the missing values, which visits one incomplete predictor at a time.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats, Ints, Mask
from ogive._util.errors import InputError
from ogive._util.limits import require_memory
from ogive.methods.imputation.covariate_model import CovariateModel, Variable
from ogive.methods.imputation.outcome_model import OutcomeModel, Sample
from ogive.methods.preparation.automatic_terms import useful
from ogive.methods.preparation.observations import Observations, Roles
from ogive.methods.preparation.problem import Problem, build_problem
from ogive.methods.preparation.request import FitRequest
from ogive.methods.preparation.source import Source
from ogive.model.families.memberships import is_nested, renumbered
from ogive.model.preparation_notes import Imputed
from ogive.model.terms.design import Terms
from ogive.model.terms.factors import Coded
from ogive.model.terms.inputs import Inputs
from ogive.tables.columns import Levels, Numbers
from ogive.tables.notes import DropCause

_FEWEST_TABLES, _MOST_TABLES = 20, 100


def imputed(request: FitRequest, source: Source, seed: int) -> list[Source]:
    """Tables in which each missing predictor has another row's cell; with none, just one table."""
    source = useful(source, fills=False) if request.terms == "decided" else source
    incomplete = [name for name, column in source.summaries.items() if column.n_missing]
    if not incomplete:
        return [source.with_notes(Imputed())]
    rng = np.random.default_rng(seed)
    source, trial = _trial_problem(request, source, incomplete, rng)
    rows, terms = source.rows, trial.model_spec.terms
    columns = rows.typed(source.columns)

    is_incomplete = np.logical_or.reduce([columns[name].is_missing for name in incomplete])
    # White, Royston and Wood's (2011) rule: as many as the percentage of incomplete rows.
    count = min(max(math.ceil(100 * is_incomplete.mean()), _FEWEST_TABLES), _MOST_TABLES)
    sample = _sample(trial)
    outcome = OutcomeModel(
        terms, trial.model_spec.family, terms.read(trial.source.rows.table), sample
    )
    variables = [_variable(name, cells, terms) for name, cells in columns.items()]
    offsets = (
        [] if sample.offset is None else [Variable(f"offset({source.roles.offset})", sample.offset)]
    )
    # The more is missing, the longer the chain remembers its start.
    draws = chained_equations(variables, offsets, outcome, burn_in=5 + count // 2, rng=rng)

    places = rows.table.row_indices()
    n_missing = tuple(len(np.unique(places[columns[name].is_missing])) for name in incomplete)
    source = source.with_notes(Imputed(n_missing, count, columns=tuple(incomplete)))
    tables = (rows.table.with_donors(donors) for donors in islice(draws, count))
    return [source.with_rows(replace(rows, cells=table)) for table in tables]


def _trial_problem(
    request: FitRequest, source: Source, incomplete: list[str], rng: np.random.Generator
) -> tuple[Source, Problem]:
    """The rows to impute, and the model's terms and classes for them when filled at random.

    A row whose own value lies outside the levels of a factor, such as a `cut`, is left out. It is
    no donor either, so that every completed table has the same rows.
    """
    source = source.with_rows(_one_by_one(source))
    may_lend = np.ones(len(source.rows), bool)
    is_screened = False
    while True:
        rows = source.rows
        donors = {}
        for name, cells in rows.typed({name: source.columns[name] for name in incomplete}).items():
            if not len(lenders := np.flatnonzero(may_lend & ~cells.is_missing)):
                raise InputError(
                    f"Column {name!r} is empty, so there is nothing to impute it from."
                )
            missing = np.flatnonzero(cells.is_missing)
            donors[name] = missing, rng.choice(lenders, len(missing))
        filled = rows.table.with_donors(donors)
        problem = build_problem(request, source.with_rows(replace(rows, cells=filled)))
        if len(problem.source.rows) == len(rows):
            problem.data  # noqa: B018, which refuses a term that is undefined in some row
            return source, problem
        is_outside = _outside_levels(
            problem.model_spec.terms, problem.model_spec.terms.read(filled)
        )
        may_lend = ~is_outside
        if is_screened:  # no donor is to blame any more
            kept = replace(rows, dropped={}).without(is_outside, DropCause("outside_levels"))
            source = source.with_rows(kept).with_present_classes()
            may_lend = may_lend[may_lend]
        is_screened = not is_screened


def _outside_levels(terms: Terms, inputs: Inputs) -> Mask:
    """The rows for which some factor has no level."""
    every = chain(terms.terms, *(grouping.terms for grouping in terms.random))
    factors = [factor for term in every for factor in term.factors if isinstance(factor, Coded)]
    return np.asarray(np.isnan([factor.basis(inputs)[0] for factor in factors]).any(axis=0))


def _variable(name: str, cells: Numbers | Levels, terms: Terms) -> Variable:
    if isinstance(cells, Levels):
        return Variable(name, cells.codes, is_category=True)
    return Variable(
        name, cells.values, codes=terms.number[name].special if name in terms.number else ()
    )


def _sample(problem: Problem) -> Sample:
    rows, roles = problem.source.rows, problem.source.roles
    sets = problem.model_spec.groups.conditioned_on
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    row_weights = np.ones(len(rows)) if rows.repeats is None else rows.repeats
    counts = weights / row_weights
    if roles.sampling_weights is not None:
        row_weights = rows.table.numbers(roles.sampling_weights)
        counts = (weights / row_weights).round()
        # Single precision leaves no trace of the weights' scale, which could change a donor.
        row_weights = (row_weights / row_weights.mean()).astype(np.float32).astype(np.float64)
    return Sample(
        labels=rows.labels,
        counts=counts,
        row_weights=row_weights,
        is_survey=roles.sampling_weights is not None,
        units=np.arange(len(rows))
        if rows.repeats is None
        else renumbered(rows.table.row_indices()),
        clusters=_clusters(rows, roles, problem.model_spec.terms),
        sets=None if sets is None else rows.sets(sets),
        offset=None if roles.offset is None else rows.table.numbers(roles.offset),
    )


def _clusters(rows: Observations, roles: Roles, terms: Terms) -> list[Ints]:
    """The clusters and the groups of each random effect, with each partition of the rows once."""
    candidates = [grouping.read(rows.table)[0] for grouping in terms.random]
    if roles.cluster is not None and rows.clusters is not None:
        candidates.append(rows.clusters)
    distinct: list[Ints] = []
    for groups in map(renumbered, candidates):
        if not any(is_nested(groups, other) and is_nested(other, groups) for other in distinct):
            distinct.append(groups)
    return distinct


def _one_by_one(source: Source) -> Observations:
    """A row for each observation that is counted, since each has gaps of its own.

    So have the trials of a cross-tabulation. Other rows of counts are one place or batch each.
    """
    rows, matched = source.rows, source.roles.matched
    if rows.weights is None or not rows.are_counts:
        return rows
    if rows.repeats is not None and not source.is_cross_tabulation:
        return rows
    if matched and rows.sets(matched).counts is None and rows.weights.max() > 1:
        raise InputError(
            f"The weights count sets of {matched!r}, each of which has gaps of its own. To impute "
            "them, give every set its own rows."
        )
    require_memory(200 * int(rows.weights.sum()), "Imputing each counted observation")
    single = rows.take(np.arange(len(rows)).repeat(rows.weights.astype(np.intp)))
    return replace(single, weights=None, repeats=None, is_split=True)


_CANDIDATES = 10  # donors among which each missing value is chosen
_SWEEPS_BETWEEN_TABLES = 2
_ROWS_PER_COEFFICIENT = 20  # with fewer, a covariate model has straight lines only


def chained_equations(
    variables: Sequence[Variable],
    auxiliary: Sequence[Variable],
    outcome: OutcomeModel,
    burn_in: int,
    rng: np.random.Generator,
) -> Iterator[dict[str, tuple[Ints, Ints]]]:
    """Endless imputations: for each incomplete variable, its missing rows and their donor rows.

    The `variables` are the predictors that `outcome` reads. Complete `auxiliary` columns only help
    to predict them. The first imputation comes after `burn_in` sweeps over the variables.
    """
    sample = outcome.sample
    lines = {variable.name: variable.linear_features() for variable in [*variables, *auxiliary]}
    bends = {variable.name: variable.bent_features() for variable in [*variables, *auxiliary]}
    width = sum(block.shape[1] for block in [*lines.values(), *bends.values()])
    require_memory(64 * len(sample.labels) * width, "Imputation")
    models = {
        variable.name: CovariateModel(variable, sample.units, sample.groupings, sample.row_weights)
        for variable in variables
        if variable.is_missing.any()
    }

    def predictors(name: str) -> Floats:
        has_room = models[name].n_known >= _ROWS_PER_COEFFICIENT * width
        features = [*lines.items(), *bends.items()] if has_room else lines.items()
        others = [block for other, block in features if other != name]
        return np.hstack([np.empty((len(sample.labels), 0)), *others])

    def lend(name: str) -> None:
        rows, donors = models[name].donors()
        lines[name][rows] = lines[name][donors]
        bends[name][rows] = bends[name][donors]
        outcome.lend(name, rows, donors)

    def sweep() -> None:
        outcome.draw_parameters(rng)
        for name, model in models.items():
            if len(model.open_units):
                candidates = model.candidates(predictors(name), _CANDIDATES, rng)
                model.accept(outcome.choose(name, model.units, model.open_units, candidates, rng))
                lend(name)

    for name, model in models.items():
        model.start_at_random(rng)
        lend(name)
    with progress.reporting_to(None):
        for name, model in models.items():
            model.start_from_known_rows(predictors(name), rng)
            lend(name)
    for number in itertools.count(1):
        progress.report("imputing table %d", number)
        with progress.reporting_to(None):
            for _ in range(burn_in if number == 1 else _SWEEPS_BETWEEN_TABLES):
                sweep()
        yield {name: model.donors() for name, model in models.items()}
