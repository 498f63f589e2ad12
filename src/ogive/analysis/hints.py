"""Options that the data call for."""

from ogive.analysis.options import BENDS
from ogive.analysis.problem import Problem
from ogive.analysis.units import on_counts, units_of
from ogive.arrays import Floats
from ogive.model import Model
from ogive.search import screen, screened_rows


def hints(problem: Problem, model: Model, scores: Floats) -> list[str]:
    """Remarks on doubtful counts, and on what a straight model of ogive's own choosing misses.

    Their cost is bounded, since they read a sample of the rows.
    """
    options = problem.options
    is_straight = not (problem.formula or options.first_of(BENDS) or options.offset)
    if not (is_straight or options.weights):
        return []
    cells, unit = problem.cells, problem.rows.unit(options)
    chosen = screened_rows(len(scores), len(cells), len(model.classes))
    rows, cells = problem.rows.take(chosen), {n: c.take(chosen) for n, c in cells.items()}
    units = units_of(rows, cells, options)
    remarks = on_counts(units, options)
    if is_straight:
        weights = None if rows.weights is None else rows.weights / unit
        fitted = model.probabilities(scores[chosen])
        missed = screen(cells, rows.outcome.codes, fitted, weights, units)
        remarks += [f"{missed} Try --auto, which finds curves and pairs."] if missed else []
    return remarks
