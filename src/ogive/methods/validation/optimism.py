"""The bootstrap's estimate of optimism (Efron, 1983): how much a fit flatters its own rows.

The whole fit is repeated on each bootstrap sample, with any choice of C or search for terms. The
optimism of a metric is the mean, over the samples, of its value on the sample less its value on the
original rows. Subtracting it from the apparent value corrects that for overfitting.

Samples are handled in batches. `Refits` fits those of a plain likelihood together, and any that it
leaves go through the same steps as the user's fit.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Final

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats, Ints, Mask
from ogive._util.checks import require_count
from ogive._util.errors import FitError, InputError
from ogive.inference.calibration import calibration_slopes
from ogive.inference.estimate import maximum_likelihood
from ogive.inference.metrics import areas_under_curves, ranking_scores
from ogive.inference.refits import Refits
from ogive.methods.dispatch import solve
from ogive.methods.likelihood.bias_remedies import small_levels
from ogive.methods.preparation.problem import Problem
from ogive.methods.preparation.request import MaximumLikelihood
from ogive.methods.validation.resampling import bootstrap_weights
from ogive.model.model import Model
from ogive.numerics.kernels.threads import each
from ogive.solve.objectives.batch_loss import can_batch

#: The metrics that are corrected, in the order of the arrays below.
MEASURES: Final = ("auc", "brier", "calibration_slope")
_BATCH_ENTRIES: Final = 2**19  # linear predictors of the samples that are fitted together
_MEASURED_ENTRIES: Final = 2**16  # and of those that a thread measures at a time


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

    original = np.ones(len(rows)) if rows.weights is None else rows.weights
    eta = _linear_predictors(model, problem)
    refits = _refits(problem)
    differences = np.empty((0, len(MEASURES)))
    for weights in _samples(problem, replicates, seed, max(1, _BATCH_ENTRIES // eta.size)):
        refitted, is_fitted = _refitted(problem, refits, weights, eta.shape)
        on_sample, on_original = _measures(
            model, refitted[is_fitted], rows.labels, weights[is_fitted], original
        )
        differences = np.vstack([differences, on_sample - on_original])
        progress.report("bootstrap sample %d of %d", len(differences), replicates)
    if 2 * len(differences) < replicates:
        raise FitError("Most bootstrap samples lack a class or could not be fitted.")

    n_samples = np.isfinite(differences).sum(axis=0)
    optimism = np.nansum(differences, axis=0) / np.where(n_samples, n_samples, np.nan)
    apparent = _measures(model, eta[None], rows.labels, original)[0, 0]
    return apparent, optimism, n_samples


def _samples(problem: Problem, replicates: int, seed: int, batch_size: int) -> Iterator[Floats]:
    """Yield batches of samples as weights, of shape (samples, rows), less any that lack a class."""
    labels = problem.source.rows.labels
    samples = islice(bootstrap_weights(problem.source, seed), replicates)
    while batch := list(islice(samples, batch_size)):
        if complete := [weights for weights in batch if np.bincount(labels, weights).all()]:
            yield np.array(complete)


def _refits(problem: Problem) -> Refits | None:
    """What fits samples together, if the fit of a regular one is just its likelihood's maximum."""
    request = problem.request
    method = request.method
    if not isinstance(method, MaximumLikelihood) or method.firth or request.monotone:
        return None
    if method.correlation is not None:
        return None
    if request.class_weight is not None or small_levels(problem) or not can_batch(problem.data):
        return None
    estimate = maximum_likelihood(problem.data, request.fit_intercept, request.solver)
    return Refits(estimate) if estimate.separation is None else None


def _refitted(
    problem: Problem, refits: Refits | None, weights: Floats, shape: tuple[int, ...]
) -> tuple[Floats, Mask]:
    """Repeat the fit on each sample, and return its linear predictors, each of the given `shape`.

    The mask says which samples could be fitted.
    """
    eta = np.zeros((len(weights), *shape))
    is_fitted = np.zeros(len(weights), bool)
    if refits is not None:
        x, is_fitted = refits.reweighted(weights / problem.source.weight_per_observation)
        by_class = refits.loss.linear_predictors(x).mT
        eta[..., -by_class.shape[2] :] = by_class  # a softmax's reference class keeps its zeros
    source = problem.source
    for j in np.flatnonzero(~is_fitted):
        drawn = source.with_rows(replace(source.rows, weights=weights[j]))
        sample = replace(problem, source=drawn, is_replicate=True)
        # A sample can be too poor to fit, or have too few different rows for its folds.
        with suppress(FitError, InputError), progress.reporting_to(None):
            fit = solve(sample).converged(problem.request.solver)
            eta[j] = _linear_predictors(fit.model, problem)
            is_fitted[j] = True
    return eta, is_fitted


def _linear_predictors(model: Model, problem: Problem) -> Floats:
    table = problem.source.rows.table
    return model.table_linear_predictors(table, model.read(table))


def _measures(model: Model, eta: Floats, labels: Ints, *weightings: Floats) -> Floats:
    """Measure k fits by their linear predictors, of shape (k, rows, :), under several weightings.

    A weighting has the shape (k, rows) or (rows,). The result has the shape (len(weightings), k,
    len(MEASURES)), with NaN for an undefined metric.
    """
    family = model.family
    measures = np.full((len(weightings), *eta.shape[:1], len(MEASURES)), np.nan)
    all_weights = [np.broadcast_to(weights, eta.shape[:2]) for weights in weightings]

    def measure(fits: slice) -> None:
        auc, brier, slope = np.moveaxis(measures[:, fits], 2, 0)
        weights = [each_fit[fits] for each_fit in all_weights]
        stacked = eta[fits].reshape(-1, eta.shape[2])
        shape = -1, len(labels)
        scores = ranking_scores(model, stacked).T
        p = model.probabilities(stacked).T
        reported = family.reported_classes
        areas = [
            areas_under_curves(scores[j].reshape(shape), labels == k, weights)
            for j, k in enumerate(reported)
            if (labels == k).any()
        ]
        auc[:] = np.mean(areas, axis=0)
        squared_errors = np.asarray(
            sum((p[k].reshape(shape) - (labels == k)) ** 2 for k in reported)
        )
        brier[:] = [np.vecdot(squared_errors, w) / w.sum(axis=1) for w in weights]
        if family.event is not None:
            events = labels == family.event
            slope[:] = [
                calibration_slopes(eta[fits, :, 0], events, w, family.link) for w in weights
            ]

    step = max(1, _MEASURED_ENTRIES // math.prod(eta.shape[1:]))
    each(measure, [slice(first, first + step) for first in range(0, len(eta), step)])
    return measures
