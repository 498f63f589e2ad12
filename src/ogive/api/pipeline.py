"""The steps from a table to an analysis."""

from dataclasses import replace
from functools import partial

from ogive._util.arrays import Floats
from ogive._util.diagnostic import without_repeats
from ogive._util.errors import InputError, option
from ogive.api.analysis import Analysis
from ogive.api.request_builder import RequestBuilder
from ogive.api.results_with_rows import ResultsWithRows
from ogive.inference.diagnostics import AucWithoutInterval
from ogive.inference.fit_description import Study
from ogive.inference.metrics import Totals, metrics_of, totals
from ogive.inference.results import coefficients_of
from ogive.methods.dispatch import solve
from ogive.methods.effects.requested import RequestedEffects
from ogive.methods.imputation.chained_equations import imputed
from ogive.methods.imputation.stacked_tables import BOOKKEEPING, completed_tables, imputation_column
from ogive.methods.preparation.formula_terms import formula_columns
from ogive.methods.preparation.given_terms import require_named_features, sparse_route
from ogive.methods.preparation.observations import ColumnSelection, Observations, Roles
from ogive.methods.preparation.problem import Problem, build_problem
from ogive.methods.preparation.reading import table_source
from ogive.methods.preparation.request import FitRequest
from ogive.methods.preparation.special_codes import without_coded_outcomes
from ogive.methods.sign_constraints import without_held_terms
from ogive.methods.validation import auc
from ogive.methods.validation.model_checks import (
    check_columns,
    check_predictions,
    check_specification,
    leaks_by_missingness,
)
from ogive.methods.validation.performance import (
    drift_from_training,
    measure_new_rows,
    measure_rows,
    predict_with_notes,
    predictable_rows,
    rows_for_report,
    with_baseline,
)
from ogive.methods.validation.resampling import rows_in_either, split, split_after
from ogive.model.model import Model
from ogive.model.preparation_notes import ClassWeights, CountWeights, HoldoutSplitsCounts
from ogive.model.terms.formula.algebra import Formula, is_formula
from ogive.model.terms.formula.syntax import columns_in
from ogive.model.terms.formula.target import Target
from ogive.solve.objectives.data import Block
from ogive.tables.sources.chunked_table import ChunkedTable
from ogive.tables.sparse import SparseTable
from ogive.tables.table import Table


def _specified(
    table: Table | ChunkedTable, text: str, given: RequestBuilder
) -> tuple[FitRequest, Roles, ColumnSelection]:
    """What is asked of this table, and the predictors to read for it."""
    if isinstance(table, SparseTable) and is_formula(text):
        require_named_features(table, "A formula")
    request, roles = _with_any_imputations(table, text, given)
    if isinstance(table, ChunkedTable):
        given.refuse_what_cannot_stream()
    if isinstance(request.terms, Formula):
        header = table if isinstance(table, Table) else Table.of_names(table.names, table.origin)
        for name in [*columns_in(request.terms.target, table.names), *request.terms.removed]:
            header.require(name)
        columns = formula_columns(request.terms, roles, table.names)
    else:
        own = Target.among(str(roles.target), table.names).columns
        free = [name for name in roles.candidate_predictors(table.names) if name not in own]
        columns = {name: name in roles.categorical for name in free}
    if isinstance(table, SparseTable):
        request, columns = sparse_route(table, request, roles, columns)
    return request, roles, columns


def _with_any_imputations(
    table: Table | ChunkedTable, text: str, given: RequestBuilder
) -> tuple[FitRequest, Roles]:
    """The specification, in which a stack of imputations is pooled even if that was not asked."""
    request, roles = given.specify(text, table.names)
    column = roles.imputations or imputation_column(table, request, roles, text)
    if column is None:
        return request, roles
    try:
        given.pool_over(column, [n for n in BOOKKEEPING if n in table.names and n not in text])
    except InputError as error:
        raise InputError(
            f"The table is a stack of imputations, numbered by {column!r}, so its rows are not "
            f"independent. {error} Keep the rows of one imputation, or leave that option out."
        ) from None
    return given.specify(text, table.names)


def analyse(
    table: Table | ChunkedTable, text: str, given: RequestBuilder, files: list[str]
) -> Analysis:
    """Fit the column or formula `text` to an opened table. Nothing may write over the `files`."""
    request, roles, columns = _specified(table, text, given)
    whole = table_source(table, roles, columns, needs_all=isinstance(request.terms, Formula))
    tables = completed_tables(without_coded_outcomes(request, whole))
    offered = tables[0].data_summary.n_table_rows + sum(tables[0].data_summary.dropped.values())
    held: Observations | None
    if roles.period is None:
        tables, held = split(tables, given.options.holdout, given.options.seed)
    else:
        tables, held = split_after(tables, given.after)
    if request.missing == "impute":
        tables = imputed(request, tables[0], given.options.seed)
    problem = build_problem(request, tables[0], tables[1:])
    return fit_and_assess(
        problem, given.asked, held, offered, leaks_by_missingness(tables[0], problem.source), files
    )


def fit_and_assess(
    problem: Problem,
    asked: RequestedEffects,
    held: Observations | None,
    offered: int,
    gappy: list[str],
    files: list[str],
) -> Analysis:
    """Solve, and score. Gaps in the `gappy` columns, which gave a class away, dropped rows."""
    request, roles = problem.request, problem.source.roles
    if not problem.observed_classes.is_all:
        raise InputError(f"{option('class_weight')} must leave every class some weight.")
    fit = solve(problem).converged(request.solver)
    problem = without_held_terms(problem, fit)
    source, rows, model = problem.source, problem.source.rows, fit.model
    shown, scores = predictable_rows(model, rows, model.read(rows.table))
    if source.read is None:
        metrics = measure_rows(model, scores, shown, request.classical, request.confidence)
    else:
        sums = problem.data.reduce(partial(_totals, model, problem.weight_factors))
        metrics = metrics_of(model, sums, request.confidence)
        metrics = replace(metrics, n=source.data_summary.n_table_rows)
        metrics = metrics if request.classical else auc.with_delong_interval(metrics)
    has_auc_interval = metrics.auc_ci is not None
    if not request.classical:
        is_within_levels = fit.bias is not None and fit.bias.column is not None
        metrics = auc.with_imputation_variance(metrics, model, problem.imputations)
        metrics = auc.with_optimism_allowance(
            metrics, model, request.is_penalised or is_within_levels
        )
    count = len(shown) if source.read is None else len(source)
    scored, holdout, drift = (
        [rows_for_report("the training rows", shown, scores, count)],
        None,
        None,
    )
    model = with_baseline(model, source, shown, scores)
    diagnostics = check_columns(model, source, fit, gappy)
    diagnostics += [*rows.table.notes, *source.notes]
    if roles.weights:
        diagnostics.append(CountWeights(source.total_weight, columns=(roles.weights,)))
    if (factors := problem.class_factors) is not None:
        diagnostics.append(ClassWeights(tuple(factors.tolist())))
    if held is not None:
        held, unseen, notes = predict_with_notes(
            model, held.with_classes(rows.outcome), is_held=True
        )
        diagnostics += notes
        holdout = measure_new_rows(model, unseen, held, request.classical, request.confidence)
        drift = drift_from_training(model, held, unseen)
        scored.append(rows_for_report("the held-out rows", held, unseen, len(held)))
    diagnostics += [*fit.diagnostics, *check_specification(problem, model, scores)]
    if held is None and has_auc_interval and metrics.auc_ci is None:
        diagnostics.append(AucWithoutInterval())
    coefficients = fit.coefficients
    if (
        not (coefficients or model.card) and len(model.layers) == 1
    ):  # shrunken ones, which have no valid errors
        every = coefficients_of(model)
        coefficients = [row for row in every if request.fit_intercept or not row.is_intercept]
    used = source.data_summary.n_table_rows if held is None else rows_in_either(rows, held)
    if held is not None and used < source.data_summary.n_table_rows + held.n_table_rows:
        diagnostics.append(HoldoutSplitsCounts())
    training = None if holdout is None else metrics
    diagnostics += check_predictions(model, holdout or metrics, training, drift, offered - used)
    fit = replace(
        fit, model=model, coefficients=coefficients, diagnostics=[*without_repeats(diagnostics)]
    )
    results = ResultsWithRows(
        **vars(fit),
        n=source.data_summary.n_table_rows,
        dropped_rows=offered - used,
        study=_study(problem, offered - used),
        metrics=metrics,
        holdout=holdout,
        is_later=roles.period is not None,
        stability=drift,
        scored=scored,
        files=files,
        problem=problem,
        asked=asked,
    )
    return Analysis(results.answered())


def _study(problem: Problem, n_dropped: int) -> Study:
    request = problem.request
    source = problem.source
    roles = source.roles
    rows = source.rows
    dropped = source.data_summary.dropped
    n_incomplete = sum(count for cause, count in dropped.items() if cause.is_missing_value)
    is_counted = rows.weights is not None and rows.are_counts
    return Study(
        # Under sampling weights, matched sets are the units of the sandwich.
        cluster=roles.cluster or (roles.matched if roles.sampling_weights else None),
        sampling_weights=roles.sampling_weights,
        has_trials=rows.repeats is not None,
        n_observations=source.total_weight if is_counted else None,
        signs=request.signs,
        missing=request.missing,
        n_tables=1 + len(problem.imputations),
        dropped_only_incomplete=n_incomplete == sum(dropped.values()) == n_dropped,
        is_classical=request.classical,
    )


def _totals(model: Model, factors: Floats | None, block: Block) -> Totals:
    weights = block.weights if factors is None else block.row_weights / factors[block.labels]
    return totals(
        model, block.linear_predictors(model.layers[0]), block.labels, weights, binned=True
    )
