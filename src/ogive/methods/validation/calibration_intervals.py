"""A model's calibration on new rows, with intervals that allow for how those were sampled."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive._util.errors import InputError
from ogive.inference.calibration import Calibration, calibration
from ogive.inference.covariance import Covariance
from ogive.inference.estimate import Estimate
from ogive.inference.influence import LikelihoodInfluence
from ogive.inference.sampling_units import SamplingUnits
from ogive.inference.sandwich import clustered, sandwich
from ogive.methods.validation.performance import cluster_roles, labelled_rows, with_clusters
from ogive.model.model import Model, has_prediction
from ogive.model.terms.inputs import Inputs
from ogive.tables.formats.options import ReadingOptions
from ogive.tables.table import Table


class _Outcomes(NamedTuple):
    """The rows of one table that have a class and can be scored."""

    linear_predictors: Floats
    events: Mask
    weights: Floats
    clusters: Ints | None


def calibration_table(
    model: Model, data: Any, reading: ReadingOptions, classical: bool, confidence: float
) -> tuple[Floats, list[str], tuple[str, ...]]:
    """The slope's and the intercept's estimate and limits, with the names of columns and rows."""
    also = [model.target, model.weights, model.cluster]
    pieces = model.map_chunks(partial(_outcomes, model), data, reading, also)
    scores = np.concatenate([piece.linear_predictors for piece in pieces])
    if not len(scores):
        raise InputError(f"No row has a value of {model.target!r} and can be scored.")
    events = np.concatenate([piece.events for piece in pieces])
    weights = np.concatenate([piece.weights for piece in pieces])
    each = np.ones(2) if model.weights_are_counts else None
    weights = weights if model.weights_are_counts else weights / weights.mean()
    clusters = None if classical else pieces[0].clusters

    def covariance_of(estimate: Estimate) -> Covariance:
        influence = LikelihoodInfluence(estimate, each)
        if clusters is not None and len(pieces) == 1 and clusters.min() < clusters.max():
            return clustered(
                estimate, SamplingUnits.of_clusters(clusters), influence, classical, None
            )
        if model.weights_are_counts:
            return Covariance()
        return sandwich(estimate, influence, "HC0", classical)

    measured = calibration(
        scores, events, weights, covariance_of, confidence, link=model.family.link
    )
    table = np.array([part or [np.nan] * 3 for part in measured])
    if clusters is not None and (len(pieces) > 1 or clusters.min() == clusters.max()):
        table[:, 1:] = np.nan  # streaming splits clusters, and one alone shows no variance
    return table, ["estimate", "low", "high"], Calibration._fields


def _outcomes(model: Model, table: Table, inputs: Inputs) -> _Outcomes:
    rows = labelled_rows(model, table, str(model.target))
    scores = rows.linear_predictors(model, inputs.take(rows.table.row_indices()))
    kept = np.flatnonzero(has_prediction(scores))
    rows = with_clusters(rows.take(kept), cluster_roles(model, table.names))
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    return _Outcomes(scores[kept, 0], rows.labels == model.family.event, weights, rows.clusters)
