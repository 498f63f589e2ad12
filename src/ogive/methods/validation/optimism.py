"""x."""

from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats
from ogive._util.checks import require_count
from ogive._util.errors import FitError, InputError
from ogive.inference.calibration import calibration
from ogive.inference.metrics import measure
from ogive.methods.dispatch import solve
from ogive.methods.preparation.problem import Problem
from ogive.methods.validation.resampling import bootstrap_weights
from ogive.model.model import Model

MEASURES = ("auc", "brier", "calibration_slope")


def optimism(problem: Problem, model: Model, replicates: int, seed: int) -> tuple[Floats, ...]:
    """Each of `MEASURES` on the training rows, its optimism, and how many samples showed that.

    Optimism (Efron, 1983) is how much better a fit to a bootstrap sample does there than on
    the original rows.
    """
    require_count("replicates", replicates, 1)
    source, rows = problem.source, problem.source.rows
    if len(rows) < len(source):
        raise InputError("The bootstrap needs all rows in memory.")
    excesses: list[Floats] = []
    for weights in islice(bootstrap_weights(source, seed), replicates):
        progress.report("bootstrap sample %d of %d", len(excesses) + 1, replicates)
        if not np.bincount(rows.labels, weights).all():
            continue
        drawn = source.with_rows(replace(rows, weights=weights))
        sample = replace(problem, source=drawn, is_replicate=True)
        # A sample can be too poor to fit, or have too few different rows for its folds.
        with suppress(FitError, InputError), progress.reporting_to(None):
            fit = solve(sample).converged(problem.request.solver)
            found = _measures(fit.model, problem, weights, rows.weights)
            excesses.append(found[0] - found[1])
    if 2 * len(excesses) < replicates:
        raise FitError("Most bootstrap samples lack a class or could not be fitted.")
    counts = np.isfinite(excesses).sum(axis=0)
    means = np.nansum(excesses, axis=0) / np.where(counts, counts, np.nan)
    return _measures(model, problem, rows.weights)[0], means, counts


def _measures(model: Model, problem: Problem, *weightings: Floats | None) -> Floats:
    table, labels = problem.source.rows.table, problem.source.rows.labels
    scores, found = model.table_linear_predictors(table, model.read(table)), []
    for weights in weightings:
        metrics, slope = measure(model, scores, labels, weights), None
        if (event := model.family.event) is not None:
            slope = calibration(
                scores[:, 0], labels == event, weights, link=model.family.link
            ).slope
        found.append([metrics.auc, metrics.brier, slope and slope.estimate])
    return np.array(found, np.float64)
