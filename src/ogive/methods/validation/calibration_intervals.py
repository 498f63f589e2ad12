"""A binary model's calibration slope and intercept on new rows, with confidence intervals.

Both come from regressing the rows' outcomes on the model's linear predictor η, under its link: the
slope is b in ``a + b η``, ideally 1, and the intercept is a in ``a + η``, ideally 0. This file
reads the rows, and chooses a covariance that suits how they were sampled.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ogive._util.arrays import Floats, Mask
from ogive._util.errors import InputError
from ogive.inference.calibration import calibration
from ogive.inference.covariance import Covariance
from ogive.inference.estimate import Estimate
from ogive.inference.influence import LikelihoodInfluence
from ogive.inference.sampling_units import SamplingUnits
from ogive.inference.sandwich import sandwich
from ogive.inference.two_way import over_clusters
from ogive.methods.validation.performance import cluster_roles, labelled_rows, with_clusters
from ogive.model.model import Model, has_prediction
from ogive.model.terms.inputs import Inputs
from ogive.tables.formats.options import ReadingOptions
from ogive.tables.table import Table


class _Outcomes(NamedTuple):
    """One chunk's rows that have a class and a prediction. An array has shape (n_rows,)."""

    eta: Floats
    events: Mask
    weights: Floats
    clusters: SamplingUnits | None


def calibration_table(
    model: Model, data: Any, reading: ReadingOptions, classical: bool, confidence: float
) -> Floats:
    """Measure the calibration on `data`, which is read with the `reading` options.

    The covariance is cluster-robust if the rows have clusters, unless `classical` asks for R's and
    Stata's numbers; a sandwich (HC0) under sampling weights; and otherwise the model-based one.

    Returns
    -------
    array of shape (2, 3)
        A row for the slope and one for the intercept: the estimate, and its lower and upper limit
        at the level `confidence`. What cannot be estimated is NaN, as the limits are for a single
        cluster, or for clusters that are read in several chunks.
    """
    other_columns = [model.target, model.weights, *model.cluster_columns]
    chunks = model.map_chunks(partial(_outcomes, model), data, reading, other_columns)
    eta = np.concatenate([chunk.eta for chunk in chunks])
    if not len(eta):
        raise InputError(f"No row has a value of {model.target!r} and can be scored.")
    events = np.concatenate([chunk.events for chunk in chunks])
    weights = np.concatenate([chunk.weights for chunk in chunks])
    if model.weights_are_counts:
        weight_per_observation = np.ones(2)  # in each class
    else:
        weight_per_observation = None
        weights = weights / weights.mean()

    clusters = None if classical else chunks[0].clusters
    # Streaming splits clusters, and one cluster alone shows no variance.
    has_unusable_clusters = clusters is not None and (len(chunks) > 1 or not clusters.df)

    def covariance_of(estimate: Estimate) -> Covariance:
        influence = LikelihoodInfluence(estimate, weight_per_observation)
        if clusters is not None and not has_unusable_clusters:
            return over_clusters(estimate, clusters, influence, classical, None)
        if model.weights_are_counts:
            return Covariance()
        return sandwich(estimate, influence, "HC0", classical)

    measured = calibration(eta, events, weights, covariance_of, confidence, link=model.family.link)
    table = np.array([row or [np.nan] * 3 for row in measured])
    if has_unusable_clusters:
        table[:, 1:] = np.nan
    return table


def _outcomes(model: Model, table: Table, inputs: Inputs) -> _Outcomes:
    """Read one chunk's outcomes, weights and clusters, and compute its linear predictors."""
    rows = labelled_rows(model, table, str(model.target))
    eta = rows.linear_predictors(model, inputs.take(rows.table.row_indices()))
    predicted = np.flatnonzero(has_prediction(eta))
    rows = with_clusters(rows.take(predicted), cluster_roles(model, table.names))
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    has_clusters = rows.clusters is not None and len(rows)
    clusters = rows.sampling_units(by_table_row=False) if has_clusters else None
    return _Outcomes(eta[predicted, 0], rows.labels == model.family.event, weights, clusters)
