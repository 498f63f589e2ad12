"""The interval of a model's AUC, given how the rows were sampled and whether it has seen them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ogive._util.arrays import Floats
from ogive.inference import discrimination
from ogive.inference.metrics import Metrics, delong, tallies
from ogive.methods.preparation.observations import Observations, Roles
from ogive.methods.preparation.source import Source
from ogive.model.model import Model, has_prediction

_MARGIN = 1.25  # on the optimism, which is itself an estimate


def with_design_based_interval(
    metrics: Metrics, model: Model, scores: Floats, rows: Observations
) -> Metrics:
    """With an interval that allows for the rows' clusters, strata, sampling weights or trials."""
    if metrics.auc is None or model.family.event is None or not model.groups.predicts_rowwise:
        return metrics
    by_table_row = False
    if rows.repeats is not None:
        columns = dict.fromkeys(model.features.table_columns(), False)
        by_table_row = not Source.of(Roles(), columns, rows).is_cross_tabulation
    if rows.clusters is None and rows.are_counts and not by_table_row:
        return with_delong_interval(metrics)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    events = rows.labels == model.family.event
    units = rows.sampling_units(by_table_row)
    error, freedom = discrimination.auc_error(scores[:, 0], events, weights, rows.are_counts, units)
    return _with_error(metrics, error, freedom)


def with_delong_interval(metrics: Metrics) -> Metrics:
    """With an interval from DeLong's error, which is as noisy as the rarer class is small."""
    rarer = min(row.support for row in metrics.per_class)
    return _with_error(metrics, metrics.auc_se or math.nan, rarer - 1)


def _with_error(metrics: Metrics, error: float, freedom: float) -> Metrics:
    limits = metrics.auc and discrimination.auc_limits(
        metrics.auc, error, freedom, metrics.confidence
    )
    return replace(metrics, auc_se=error if limits else None, auc_ci=limits or None)


def with_imputation_variance(metrics: Metrics, model: Model, others: Sequence[Source]) -> Metrics:
    """The first completed table's metrics, with an interval that allows for the other tables.

    Their AUCs' variance counts twice: once by Rubin's rules, and once for this one's distance from
    their mean.
    """
    if not (others and metrics.auc and metrics.auc_se and metrics.auc_ci):
        return metrics
    aucs = [metrics.auc, *(_auc(model, table.rows) or metrics.auc for table in others)]
    error = math.sqrt(metrics.auc_se**2 + 2 * np.var(aucs, ddof=1))
    widened = _with_error(metrics, error, math.inf)
    low, high = widened.auc_ci or metrics.auc_ci
    return replace(widened, auc_ci=(min(low, metrics.auc_ci[0]), max(high, metrics.auc_ci[1])))


def _auc(model: Model, rows: Observations) -> float | None:
    scores = rows.linear_predictors(model, model.read(rows.table))
    known = has_prediction(scores)
    weights = None if rows.weights is None else rows.weights[known]
    return delong(*tallies(scores[known, 0], rows.labels[known] == model.family.event, weights))[0]


def with_optimism_allowance(metrics: Metrics, model: Model, is_map: bool) -> Metrics:
    """With a lower limit that allows for optimism, so that the interval holds for new rows too.

    If the coefficients are shrunk their number only bounds the optimism, so where that bound is
    large there is no interval.
    """
    if not (metrics.auc and metrics.auc_se and metrics.auc_ci):
        return metrics
    n_groups = sum(np.size(grouping.effects) for grouping in getattr(model.features, "random", ()))
    n_slopes = n_groups + sum(np.count_nonzero(layer[:, 1:]) for layer in model.layers)
    size = sum(row.support for row in metrics.per_class) if model.weights_are_counts else metrics.n
    deviate = discrimination.optimism(metrics.auc, metrics.auc_se, int(n_slopes), size)
    optimism = metrics.auc - discrimination.lowered(metrics.auc, deviate)
    if optimism <= discrimination.HARMLESS_BIAS * metrics.auc_se:
        return metrics
    if is_map or n_groups:
        return replace(metrics, auc_se=None, auc_ci=None)
    low, high = metrics.auc_ci
    limits = discrimination.lowered(low, _MARGIN * deviate), high
    return replace(metrics, auc_ci=limits, auc_optimism=optimism)
