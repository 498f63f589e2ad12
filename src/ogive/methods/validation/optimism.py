"""The bootstrap's estimate of optimism (Efron, 1983): how much a fit flatters its own rows.

The whole fit is repeated on each bootstrap sample, with any choice of C or search for terms. The
optimism of a metric is the mean, over the samples, of its value on the sample less its value on the
original rows. Subtracting it from the apparent value corrects that for overfitting.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Final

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

#: The metrics that are corrected, in the order of the arrays below.
MEASURES: Final = ("auc", "brier", "calibration_slope")


def bootstrap_optimism(
    problem: Problem, model: Model, replicates: int, seed: int
) -> tuple[Floats, Floats, Floats]:
    """Estimate the optimism of `model`, the fit of `problem`, from `replicates` samples.

    Returns
    -------
    apparent, optimism, n_samples : arrays of shape (len(MEASURES),)
        Each metric on the training rows, its optimism, and how many samples gave a value of it.

    Raises
    ------
    FitError
        If fewer than half of the samples can be fitted.
    """
    require_count("replicates", replicates, 1)
    source = problem.source
    rows = source.rows
    if len(rows) < len(source):
        raise InputError("The bootstrap needs all rows in memory.")

    differences: list[Floats] = []
    for weights in islice(bootstrap_weights(source, seed), replicates):
        progress.report("bootstrap sample %d of %d", len(differences) + 1, replicates)
        has_every_class = np.bincount(rows.labels, weights).all()
        if not has_every_class:
            continue
        drawn = source.with_rows(replace(rows, weights=weights))
        sample = replace(problem, source=drawn, is_replicate=True)
        # A sample can be too poor to fit, or have too few different rows for its folds.
        with suppress(FitError, InputError), progress.reporting_to(None):
            fit = solve(sample).converged(problem.request.solver)
            on_sample, on_original = _measures(fit.model, problem, weights, rows.weights)
            differences.append(on_sample - on_original)
    if 2 * len(differences) < replicates:
        raise FitError("Most bootstrap samples lack a class or could not be fitted.")

    n_samples = np.isfinite(differences).sum(axis=0)
    optimism = np.nansum(differences, axis=0) / np.where(n_samples, n_samples, np.nan)
    apparent = _measures(model, problem, rows.weights)[0]
    return apparent, optimism, n_samples


def _measures(model: Model, problem: Problem, *weightings: Floats | None) -> Floats:
    """Measure a model on the problem's rows, under each of several weightings of those rows.

    Returns an array of shape (len(weightings), len(MEASURES)), with NaN for an undefined metric.
    """
    table = problem.source.rows.table
    labels = problem.source.rows.labels
    eta = model.table_linear_predictors(table, model.read(table))
    values = []
    for weights in weightings:
        metrics = measure(model, eta, labels, weights)
        slope = None
        if model.family.event is not None:
            events = labels == model.family.event
            slope = calibration(eta[:, 0], events, weights, link=model.family.link).slope
        values.append([metrics.auc, metrics.brier, None if slope is None else slope.estimate])
    return np.array(values, np.float64)
