"""Impute missing predictors by chained equations, a Markov chain over the missing values.

`imputed` prepares the problem and collects the completed tables from `chained_equations`. Each
sweep of the chain first draws the parameters of the outcome's model. Then, for each incomplete
predictor, a `CovariateModel` proposes candidates and the `OutcomeModel` chooses among them by their
likelihood. An imputed value is always copied from a donor, a row in which it was observed.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Final

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats, Ints, Mask
from ogive._util.errors import InputError
from ogive._util.limits import require_memory
from ogive.methods.imputation.covariate_model import CovariateModel, Variable
from ogive.methods.imputation.outcome_model import OutcomeModel, StudyDesign
from ogive.methods.preparation.automatic_terms import with_useful_columns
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

_FEWEST_TABLES: Final = 20
_MOST_TABLES: Final = 100
_CANDIDATES: Final = 10  # donors among which each missing value is chosen
_SWEEPS_BETWEEN_TABLES: Final = 2
_ROWS_PER_COEFFICIENT: Final = 20  # with fewer, a `CovariateModel` has linear terms only


def imputed(request: FitRequest, source: Source, seed: int) -> list[Source]:
    """Multiply impute the missing predictors, and return a `Source` for each completed table.

    A `Source` holds a table's usable rows. There are from 20 to 100 tables; or just one, if nothing
    is missing.
    """
    if request.terms == "decided":
        source = with_useful_columns(source, fills_missing=False)
    incomplete = [name for name, column in source.summaries.items() if column.n_missing]
    if not incomplete:
        return [source.with_notes(Imputed())]
    rng = np.random.default_rng(seed)
    source, provisional = _provisional_problem(request, source, incomplete, rng)
    rows = source.rows
    terms = provisional.model_spec.terms
    columns = rows.typed(source.columns)

    is_incomplete = np.logical_or.reduce([columns[name].is_missing for name in incomplete])
    # White, Royston and Wood's (2011) rule: as many as the percentage of incomplete rows.
    n_tables = min(max(math.ceil(100 * is_incomplete.mean()), _FEWEST_TABLES), _MOST_TABLES)
    study = _study_design(provisional)
    outcome = OutcomeModel(
        terms, provisional.model_spec.family, terms.read(provisional.source.rows.table), study
    )
    variables = [_variable(name, cells, terms) for name, cells in columns.items()]
    auxiliary = (
        [] if study.offset is None else [Variable(f"offset({source.roles.offset})", study.offset)]
    )
    # The more is missing, the longer the chain remembers its start.
    draws = chained_equations(variables, auxiliary, outcome, burn_in=5 + n_tables // 2, rng=rng)

    table_rows = rows.table.row_indices()
    n_missing = tuple(len(np.unique(table_rows[columns[name].is_missing])) for name in incomplete)
    source = source.with_notes(Imputed(n_missing, n_tables, columns=tuple(incomplete)))
    tables = (rows.table.with_donors(donors) for donors in islice(draws, n_tables))
    return [source.with_rows(replace(rows, cells=table)) for table in tables]


def _provisional_problem(
    request: FitRequest, source: Source, incomplete: list[str], rng: np.random.Generator
) -> tuple[Source, Problem]:
    """Fill the missing values at random, to learn the model's terms and classes.

    Returns the rows to impute, still incomplete, and the problem on the filled ones. A row whose
    own value lies outside the levels of a factor, such as a `cut`, is left out. It is no donor
    either, so that every completed table has the same rows.
    """
    source = source.with_rows(_one_row_per_observation(source))
    may_donate = np.ones(len(source.rows), bool)
    is_screened = False
    while True:
        rows = source.rows
        donors = {}
        for name, cells in rows.typed({name: source.columns[name] for name in incomplete}).items():
            eligible = np.flatnonzero(may_donate & ~cells.is_missing)
            if not len(eligible):
                raise InputError(
                    f"Column {name!r} is empty, so there is nothing to impute it from."
                )
            missing = np.flatnonzero(cells.is_missing)
            donors[name] = missing, rng.choice(eligible, len(missing))
        filled = rows.table.with_donors(donors)
        problem = build_problem(request, source.with_rows(replace(rows, cells=filled)))
        if len(problem.source.rows) == len(rows):
            problem.data  # noqa: B018, since building it refuses a term that is undefined in a row
            return source, problem
        is_outside = _outside_levels(
            problem.model_spec.terms, problem.model_spec.terms.read(filled)
        )
        may_donate = ~is_outside
        # A row may lie outside only by its donor's value. So it is dropped only if it still does
        # after a second filling, from donors that lie inside.
        if is_screened:
            kept = replace(rows, dropped={}).without(is_outside, DropCause("outside_levels"))
            source = source.with_rows(kept).with_present_classes()
            may_donate = may_donate[may_donate]
        is_screened = not is_screened


def _outside_levels(terms: Terms, inputs: Inputs) -> Mask:
    """The rows for which some factor has no level."""
    all_terms = chain(terms.terms, *(grouping.terms for grouping in terms.random))
    factors = [factor for term in all_terms for factor in term.factors if isinstance(factor, Coded)]
    return np.asarray(np.isnan([factor.basis(inputs)[0] for factor in factors]).any(axis=0))


def _variable(name: str, cells: Numbers | Levels, terms: Terms) -> Variable:
    """A column as the chain sees it, with any special codes, such as 999, that the terms know."""
    if isinstance(cells, Levels):
        return Variable(name, cells.codes, is_category=True)
    return Variable(
        name, cells.values, codes=terms.number[name].special if name in terms.number else ()
    )


def _study_design(problem: Problem) -> StudyDesign:
    """Collect the outcomes, weights, groups and offset that the outcome's model needs."""
    rows = problem.source.rows
    roles = problem.source.roles
    sets = problem.model_spec.groups.conditioned_on
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    row_weights = np.ones(len(rows)) if rows.repeats is None else rows.repeats
    counts = weights / row_weights
    if roles.sampling_weights is not None:
        row_weights = rows.table.numbers(roles.sampling_weights)
        counts = (weights / row_weights).round()
        # Single precision hides rounding due to the weights' scale, which could change a draw.
        row_weights = (row_weights / row_weights.mean()).astype(np.float32).astype(np.float64)
    units = np.arange(len(rows)) if rows.repeats is None else renumbered(rows.table.row_indices())
    return StudyDesign(
        labels=rows.labels,
        counts=counts,
        row_weights=row_weights,
        is_survey=roles.sampling_weights is not None,
        units=units,
        clusters=_clusters(rows, roles, problem.model_spec.terms),
        sets=None if sets is None else rows.sets(sets),
        offset=roles.offsets(rows.table),
    )


def _clusters(rows: Observations, roles: Roles, terms: Terms) -> list[Ints]:
    """The clusters and the groups of each random effect, with each partition of the rows once."""
    candidates = [grouping.read(rows.table)[0] for grouping in terms.random]
    if roles.cluster is not None and rows.clusters is not None:
        candidates.append(rows.clusters)
    if rows.crossed_clusters is not None:
        candidates.append(rows.crossed_clusters)
    distinct: list[Ints] = []
    for groups in map(renumbered, candidates):
        if not any(is_nested(groups, other) and is_nested(other, groups) for other in distinct):
            distinct.append(groups)
    return distinct


def _one_row_per_observation(source: Source) -> Observations:
    """Expand frequency weights into repeated rows, since each observation is imputed separately.

    Binomial counts are expanded too if they are the cells of a contingency table. Otherwise each
    row is one site or batch, whose trials share the missing value, and stays as it is.
    """
    rows = source.rows
    matched = source.roles.matched
    if rows.weights is None or not rows.are_counts:
        return rows
    if rows.repeats is not None and not source.is_cross_tabulation:
        return rows
    if matched and rows.sets(matched).counts is None and rows.weights.max() > 1:
        raise InputError(
            f"The weights count sets of {matched!r}, each of which has its own missing values. To "
            "impute them, give every set its own rows."
        )
    require_memory(200 * int(rows.weights.sum()), "Imputing each counted observation")
    single = rows.take(np.arange(len(rows)).repeat(rows.weights.astype(np.intp)))
    return replace(single, weights=None, repeats=None, is_split=True)


def chained_equations(
    variables: Sequence[Variable],
    auxiliary: Sequence[Variable],
    outcome: OutcomeModel,
    burn_in: int,
    rng: np.random.Generator,
) -> Iterator[dict[str, tuple[Ints, Ints]]]:
    """Yield imputations without end. Each has, by variable, the missing rows and their donors.

    Parameters
    ----------
    variables
        The predictors that `outcome` reads.
    auxiliary
        Complete columns that only help to predict them.
    burn_in
        The number of sweeps over the variables before the first imputation.
    """
    study = outcome.study
    linear = {variable.name: variable.linear_features() for variable in [*variables, *auxiliary]}
    nonlinear = {
        variable.name: variable.nonlinear_features() for variable in [*variables, *auxiliary]
    }
    width = sum(block.shape[1] for block in [*linear.values(), *nonlinear.values()])
    require_memory(64 * len(study.labels) * width, "Imputation")
    models = {
        variable.name: CovariateModel(variable, study.units, study.groupings, study.row_weights)
        for variable in variables
        if variable.is_missing.any()
    }

    def predictors(name: str) -> Floats:
        """The other variables' present values, as the design matrix for imputing this one."""
        has_enough_rows = models[name].n_known >= _ROWS_PER_COEFFICIENT * width
        features = [*linear.items(), *nonlinear.items()] if has_enough_rows else linear.items()
        others = [block for other, block in features if other != name]
        return np.hstack([np.empty((len(study.labels), 0)), *others])

    def copy_from_donors(name: str) -> None:
        """Write a variable's present imputations into its features and the outcome's model."""
        rows, donors = models[name].donors()
        linear[name][rows] = linear[name][donors]
        nonlinear[name][rows] = nonlinear[name][donors]
        outcome.copy_from_donors(name, rows, donors)

    def sweep() -> None:
        outcome.draw_parameters(rng)
        for name, model in models.items():
            if len(model.missing_units):
                candidates = model.candidates(predictors(name), _CANDIDATES, rng)
                model.accept(
                    outcome.choose(name, model.units, model.missing_units, candidates, rng)
                )
                copy_from_donors(name)

    for name, model in models.items():
        model.start_at_random(rng)
        copy_from_donors(name)
    with progress.reporting_to(None):
        for name, model in models.items():
            model.start_from_known_rows(predictors(name), rng)
            copy_from_donors(name)
    for number in itertools.count(1):
        progress.report("imputing table %d", number)
        with progress.reporting_to(None):
            for _ in range(burn_in if number == 1 else _SWEEPS_BETWEEN_TABLES):
                sweep()
        yield {name: model.donors() for name, model in models.items()}
