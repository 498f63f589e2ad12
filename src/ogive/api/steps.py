"""The steps from a table to an analysis."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from ogive._util.arrays import Floats
from ogive._util.diagnostic import without_repeats
from ogive._util.errors import InputError, option
from ogive.api import auc
from ogive.api.analysis import Analysis
from ogive.api.doubts import check_columns, check_predictions, check_specification, leaking_gaps
from ogive.api.evaluation import (
    assess,
    kept,
    metrics_for,
    scorable,
    score_rows,
    stability,
    with_baseline,
)
from ogive.api.keywords import Keywords
from ogive.api.paper import ResultsWithRows
from ogive.api.resampling import rows_in_either, split, split_after
from ogive.inference.estimation_facts import Study
from ogive.inference.findings import AucWithoutInterval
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
from ogive.methods.preparation.request import FitRequest, MaximumLikelihood
from ogive.methods.preparation.special_codes import without_coded_outcomes
from ogive.methods.sign_constraints import without_held_terms
from ogive.model.model import Model
from ogive.model.preparation_notes import ClassWeights, CountWeights, HoldoutSplitsCounts
from ogive.model.terms.formula.algebra import Formula, is_formula
from ogive.model.terms.formula.syntax import columns_in
from ogive.model.terms.formula.target import Target
from ogive.numerics.kernels.threads import threads
from ogive.solve.objectives.data import Block
from ogive.tables.sources.chunked_table import ChunkedTable
from ogive.tables.sparse import SparseTable
from ogive.tables.table import Table


def _specified(
    table: Table | ChunkedTable, text: str, given: Keywords
) -> tuple[FitRequest, Roles, ColumnSelection]:
    """What is asked of this table, and the predictors to read for it."""
    if isinstance(table, SparseTable) and is_formula(text):
        require_named_features(table, "A formula")
    spec, roles = _with_any_imputations(table, text, given)
    if isinstance(table, ChunkedTable):
        given.refuse_what_cannot_stream()
    if isinstance(spec.terms, Formula):
        header = table if isinstance(table, Table) else Table.of_names(table.names, table.origin)
        for name in [*columns_in(spec.terms.target, table.names), *spec.terms.removed]:
            header.require(name)
        columns = formula_columns(spec.terms, roles, table.names)
    else:
        own = Target.among(str(roles.target), table.names).columns
        free = [name for name in roles.candidate_predictors(table.names) if name not in own]
        columns = {name: name in roles.categorical for name in free}
    if isinstance(table, SparseTable):
        spec, columns = sparse_route(table, spec, roles, columns)
    return spec, roles, columns


def _with_any_imputations(
    table: Table | ChunkedTable, text: str, given: Keywords
) -> tuple[FitRequest, Roles]:
    """The specification, in which a stack of imputations is pooled even if that was not asked."""
    spec, roles = given.specify(text, table.names)
    column = roles.imputations or imputation_column(table, spec, roles, text)
    if column is None:
        return spec, roles
    try:
        given.pool_over(column, [n for n in BOOKKEEPING if n in table.names and n not in text])
    except InputError as error:
        raise InputError(
            f"The table is a stack of imputations, numbered by {column!r}, so its rows are not "
            f"independent. {error} Keep the rows of one imputation, or leave that option out."
        ) from None
    return given.specify(text, table.names)


def analyse(table: Table | ChunkedTable, text: str, given: Keywords, files: list[str]) -> Analysis:
    """Fit the column or formula `text` to an opened table. Nothing may write over the `files`."""
    spec, roles, columns = _specified(table, text, given)
    whole = table_source(table, roles, columns, needs_all=isinstance(spec.terms, Formula))
    tables = completed_tables(without_coded_outcomes(spec, whole))
    offered = tables[0].data_summary.n_table_rows + sum(tables[0].data_summary.dropped.values())
    held: Observations | None
    if roles.period is None:
        tables, held = split(tables, given.options.holdout, given.options.seed)
    else:
        tables, held = split_after(tables, given.after)
    if spec.missing == "impute":
        tables = imputed(spec, tables[0], given.options.seed)
    problem = build_problem(spec, tables[0], tables[1:])
    return _analysis(
        problem, given.asked, held, offered, leaking_gaps(tables[0], problem.source), files
    )


@threads()
def pool(analyses: Iterable[Analysis] | Analysis, *more: Analysis) -> Analysis:
    """One analysis from those of the same model on several completed tables, by Rubin's rules.

    Parameters
    ----------
    analyses, *more : Analysis
        Two or more results of `ogive.fit` with the same options, as a list or one by one.

    Returns
    -------
    Analysis
        The pooled estimates, with errors that allow for the differences between the tables.

    Examples
    --------
    >>> import ogive
    >>> cured = [0, 0, 1, 0, 1, 1, 0, 1]
    >>> doses = [1, 2, 3, 4, 5, 6, 2, 5], [1, 2, 3, 4, 5, 6, 3, 4]
    >>> fits = [ogive.fit("cured ~ dose", {"dose": dose, "cured": cured}) for dose in doses]
    >>> round(ogive.pool(fits).coefficients[1].estimate, 2)
    1.53
    """
    each = [*(analyses if isinstance(analyses, Iterable) else [analyses]), *more]
    if len(each) < 2 or not all(isinstance(analysis, Analysis) for analysis in each):
        raise InputError("pool needs a list of two or more results of ogive.fit.")
    fits = [analysis._results for analysis in each]
    first = fits[0]
    method = first.problem.request.method
    for own in fits:
        is_plain = own.inference and not (own.inference.fills_gaps or own.problem.imputations)
        if not is_plain or not isinstance(method, MaximumLikelihood):
            raise InputError("pool needs unpenalised fits of one joint model, each to one table.")
        if _posed_as(own) != _posed_as(first):
            raise InputError("pool needs the same model, with the same options, on every table.")
    if method.firth or method.intervals == "profile":  # type: ignore[union-attr]
        raise InputError("Rubin's rules pool Wald errors, not Firth's estimate or profile limits.")
    problem = replace(first.problem, imputations=tuple(own.problem.source for own in fits[1:]))
    files = [path for own in fits for path in own.files]
    return _analysis(problem, first.asked, None, first.n + first.dropped_rows, [], files)


def _posed_as(fit: ResultsWithRows) -> tuple[object, ...]:
    problem, terms = fit.problem, fit.model.terms
    names = [term.name for term in terms.terms], [grouping.label for grouping in terms.random]
    options = problem.request.method, problem.request.fit_intercept, problem.request.class_weight
    return (
        *names,
        *options,
        problem.request.confidence,
        problem.model_spec.family,
        problem.source.roles,
    )


def _analysis(
    problem: Problem,
    asked: RequestedEffects,
    held: Observations | None,
    offered: int,
    gappy: list[str],
    files: list[str],
) -> Analysis:
    """Solve, and score. Gaps in the `gappy` columns, which gave a class away, dropped rows."""
    spec, roles = problem.request, problem.source.roles
    if not problem.observed_classes.is_all:
        raise InputError(f"{option('class_weight')} must leave every class some weight.")
    fit = solve(problem).converged(spec.solver)
    problem = without_held_terms(problem, fit)
    source, rows, model = problem.source, problem.source.rows, fit.model
    shown, scores = scorable(model, rows, model.read(rows.table))
    if source.read is None:
        metrics = metrics_for(model, scores, shown, spec.classical, spec.confidence)
    else:
        sums = problem.data.reduce(partial(_totals, model, problem.weight_factors))
        metrics = metrics_of(model, sums, spec.confidence)
        metrics = replace(metrics, n=source.data_summary.n_table_rows)
        metrics = metrics if spec.classical else auc.with_independent_rows(metrics)
    has_auc_interval = metrics.auc_ci is not None
    if not spec.classical:
        is_within_levels = fit.bias is not None and fit.bias.column is not None
        metrics = auc.with_imputations(metrics, model, problem.imputations)
        metrics = auc.on_training_rows(metrics, model, spec.is_penalised or is_within_levels)
    count = len(shown) if source.read is None else len(source)
    scored, holdout, drift = [kept("the training rows", shown, scores, count)], None, None
    model = with_baseline(model, source, shown, scores)
    diagnostics = check_columns(model, source, fit, gappy)
    diagnostics += [*rows.table.notes, *source.notes]
    if roles.weights:
        diagnostics.append(CountWeights(source.total_weight, columns=(roles.weights,)))
    if (factors := problem.class_factors) is not None:
        diagnostics.append(ClassWeights(tuple(factors.tolist())))
    if held is not None:
        held, unseen, notes = score_rows(model, held.with_classes(rows.outcome), is_held=True)
        diagnostics += notes
        holdout = assess(model, unseen, held, spec.classical, spec.confidence)
        drift = stability(model, held, unseen)
        scored.append(kept("the held-out rows", held, unseen, len(held)))
    diagnostics += [*fit.diagnostics, *check_specification(problem, model, scores)]
    if held is None and has_auc_interval and metrics.auc_ci is None:
        diagnostics.append(AucWithoutInterval())
    coefficients = fit.coefficients
    if (
        not (coefficients or model.card) and len(model.layers) == 1
    ):  # shrunken ones, which have no valid errors
        every = coefficients_of(model)
        coefficients = [row for row in every if spec.fit_intercept or not row.is_intercept]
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
    spec = problem.request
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
        signs=spec.signs,
        missing=spec.missing,
        n_tables=1 + len(problem.imputations),
        dropped_only_incomplete=n_incomplete == sum(dropped.values()) == n_dropped,
        is_classical=spec.classical,
    )


def _totals(model: Model, factors: Floats | None, block: Block) -> Totals:
    weights = block.weights if factors is None else block.row_weights / factors[block.labels]
    return totals(
        model, block.linear_predictors(model.layers[0]), block.labels, weights, binned=True
    )
