"""`ogive.fit`: the steps from a table to an analysis."""

import difflib
from dataclasses import fields
from typing import Any

from ogive import progress
from ogive.analysis.analysis import Analysis
from ogive.analysis.decisions import choose_terms, typed
from ogive.analysis.evaluation import assess, kept, score_rows
from ogive.analysis.formulas import formula_terms, require_defined
from ogive.analysis.methods import fit_problem
from ogive.analysis.observations import Observations, observe, positive_class
from ogive.analysis.options import Options
from ogive.analysis.problem import Problem
from ogive.analysis.resampling import split
from ogive.arrays import Floats
from ogive.checks import require_threshold
from ogive.errors import InputError
from ogive.files import PathLike, paths_among, require_writable
from ogive.kernels.threads import threads
from ogive.metrics import measure
from ogive.model import Model
from ogive.search import screen
from ogive.tables import Table, read_table
from ogive.terms.formula import Formula, parse_formula

_READING = ("sheet", "encoding", "separator", "decimal", "dates")


def fit(
    target: str,
    data: Any,
    *,
    out: PathLike | None = None,
    report: PathLike | None = None,
    **keywords: Any,
) -> Analysis:
    """Fit a model to a file or a data frame, and say what it shows.

    `target` is a column's name, which leaves the terms to ogive, or a formula such as
    `"low ~ age + I(lwt ** 2) + race"`. The keywords are the flags of `ogive fit`.

    Examples
    --------
    >>> trial = {"dose": [1, 2, 3, 4, 5, 6], "cured": ["no", "no", "yes", "no", "yes", "yes"]}
    >>> analysis = fit("cured ~ dose", trial)
    >>> round(analysis.coefficients[1].estimate, 3)
    1.214
    """
    reading = {name: keywords.pop(name, None) for name in _READING}
    options = _options(keywords)
    if not isinstance(target, str):
        raise InputError("The first argument must be a column's name or a formula.")
    require_writable([out, report], [data])
    progress.report("reading")
    table = read_table(data, **reading)
    with threads():
        analysis = _analyse(table, target, options)
    analysis.files = paths_among(data, out)
    if out is not None:
        analysis.save(out)
    if report is not None:
        analysis.report(report)
    return analysis


def _options(keywords: dict[str, Any]) -> Options:
    known = [field.name for field in fields(Options)]
    for name in keywords.keys() - known:
        hint = "".join(f" Did you mean {c!r}?" for c in difflib.get_close_matches(name, known, 1))
        raise TypeError(f"ogive.fit has no keyword {name!r}.{hint}")
    return Options(**keywords)


def read_target(text: str, names: tuple[str, ...], options: Options) -> Formula | None:
    """The formula, if the text is one rather than a column's name."""
    if "~" not in text or text in names:
        return None
    for flag in sorted(options.flags() & {"--degree", "--auto"}):
        raise InputError(f"{flag} cannot go with a formula, which names every term itself.")
    claimed = {*options.ignore, *options.special_columns}
    formula = parse_formula(text, [name for name in names if name not in claimed])
    if options.hidden is not None and not formula.has_intercept:
        raise InputError("A network always has intercepts, so its formula cannot drop them.")
    return formula


def pose(rows: Observations, formula: Formula | None, options: Options, knots: Table) -> Problem:
    """Decide the rows and terms."""
    if formula is None:
        rows, terms = choose_terms(rows, options)
    else:
        rows, terms = formula_terms(formula, rows, options, knots)
    require_threshold(options.threshold, len(rows.classes))
    if options.offset is not None and len(rows.classes) > 2:
        raise InputError(f"--offset needs two classes, and there are {len(rows.classes)}.")
    blank = Model(
        terms,
        rows.classes,
        [],
        rows.target,
        positive_class(rows, options.positive),
        options.threshold,
        options.multiclass,
        options.offset,
        options.weights or options.sampling_weights,
        options.sampling_weights is None,
    )
    inputs = terms.read(rows.table)
    require_defined(terms, inputs, rows.table)
    return Problem(blank, rows, inputs, options, formula)


def _analyse(table: Table, target: str, options: Options) -> Analysis:
    formula = read_target(target, table.names, options)
    rows, held = split(observe(table, formula.target if formula else target, options), options)
    problem = pose(rows, formula, options, table if held is None else rows.table)
    rows, fitted = problem.rows, fit_problem(problem)
    model = fitted.model
    if options.weights:
        rows.remarks.append(f"The weights are counts of {rows.total_weight:,.0f} observations.")
    scores = model.score(
        rows.table, model.terms.read(rows.table) if options.auto else problem.inputs
    )
    holdout, scored = None, [kept("the training rows", rows, scores)]
    if held is not None:
        held, unseen = score_rows(model, held.with_classes_of(rows), "Among the held-out rows: ")
        holdout = assess(model, unseen, held)
        scored.append(kept("the held-out rows", held, unseen))
    fitted.remarks = list(
        dict.fromkeys(rows.remarks + fitted.remarks + hints(problem, model, scores))
    )
    return Analysis(
        **vars(fitted),
        n=len(rows),
        dropped_rows=len(table) - len(rows) - len(held or ()),
        metrics=measure(model, scores, rows.outcome.codes, rows.weights),
        holdout=holdout,
        scored=scored,
        problem=problem,
    )


def hints(problem: Problem, model: Model, scores: Floats) -> list[str]:
    """What a straight model of ogive's own choosing clearly misses."""
    rows, options = problem.rows, problem.options
    if problem.formula or options.flags() & {"--degree", "--auto", "--hidden", "--offset"}:
        return []
    columns = typed(rows, model.terms.columns(), options)
    missed = screen(columns, rows.outcome.codes, model.probabilities(scores), rows.weights)
    return [f"{missed} Try --auto, which finds curves and pairs."] if missed else []
