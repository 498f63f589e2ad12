"""Measure a model on new rows that come in chunks: those that are evaluated, or were held out.

Each chunk is reduced to `ChunkTotals`, which add up. The linear predictors are binned in them, so
the AUC, the deciles and the calibration need no second pass.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive._util.arrays import Floats
from ogive.inference.metrics import Metrics, Totals, bin_scores, metrics_of, totals
from ogive.methods.preparation.observations import Observations
from ogive.methods.validation import auc
from ogive.methods.validation.performance import DriftCounts, count_drift, with_calibration
from ogive.model.model import Model
from ogive.model.terms.inputs import Inputs
from ogive.tables.notes import DropCause


class ChunkTotals(NamedTuple):
    """What some rows contribute to a model's metrics. Chunks' totals are added field by field."""

    #: The sums from which the metrics follow.
    sums: Totals
    #: How many rows were dropped, by cause.
    dropped: dict[DropCause, int]
    drift: DriftCounts | None

    @classmethod
    def of(cls, model: Model, rows: Observations, eta: Floats, inputs: Inputs) -> "ChunkTotals":
        """Sum up the result of `predictable_rows`, given the `inputs` that it was given."""
        sums = totals(model, eta, rows.labels, rows.weights, binned=True)
        drift = count_drift(model, rows, eta, inputs if inputs.n_rows == len(rows) else None)
        return cls(sums._replace(n=rows.n_table_rows), rows.dropped, drift)

    def metrics(
        self, model: Model, are_clustered: bool, classical: bool, confidence: float
    ) -> Metrics:
        """The rows' metrics, with their calibration if there are two classes."""
        metrics = binned_metrics(model, self.sums, are_clustered, classical, confidence)
        if model.positive_name is None:
            return metrics
        # Each bin of the linear predictor stands as two weighted rows: its events, and the rest.
        weights = np.concatenate(self.sums.tallies[0])
        eta = np.tile(bin_scores(), 2)
        events = np.repeat([True, False], len(eta) // 2)
        occupied = weights > 0
        return with_calibration(metrics, model, eta[occupied], events[occupied], weights[occupied])


def binned_metrics(
    model: Model, sums: Totals, are_clustered: bool, classical: bool, confidence: float
) -> Metrics:
    """The metrics that follow from chunks' sums, with DeLong's interval of the AUC.

    Chunks cut across clusters, so clustered rows get no interval, unless `classical` asks for one
    that ignores the clusters.
    """
    metrics = metrics_of(model, sums, confidence)
    if classical:
        return metrics
    return auc.with_delong_interval(replace(metrics, auc_se=None) if are_clustered else metrics)
