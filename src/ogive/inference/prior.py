"""The weak normal prior that keeps an estimate finite under separation.

It is a prior on the linear predictor, not on the coefficients as they happen to be coded, so it
does not depend on any number's units or origin, or on which level is the reference. Only the part
of the linear predictor that the overlapping rows leave open is shrunk, towards its mean.
"""

from functools import partial

import numpy as np
from scipy import linalg

from ogive._util.arrays import Floats, Mask
from ogive.model.families.parameters import ParameterLayout
from ogive.solve.objectives.data import Block, Data, are_indicators

#: In log-odds: the prior's standard deviation for a level, or for a number's standard deviation.
SPREAD = 2.5
_RANK = 1e-9  # a squared sine, under which one direction lies in the span of others


def prior_precision(
    columns: Data, layout: ParameterLayout, flat: Floats, fit_intercept: bool
) -> Floats:
    """The precision of one linear predictor's coefficients, of shape (width, width).

    `flat` has a column for each open direction of the `layout`'s parameters. Let u be a row's
    coordinates in those directions, with unit covariance over the rows, and a the linear
    predictor's. Directions that involve numbers have Zellner's (1986) prior, |a|² / SPREAD². Those
    of levels alone have a' mean(|u|² u u') a / SPREAD², as firm for a rare level as for any.
    """
    rows = _ordinary_rows(columns)
    gram = rows.reduce(_gram)
    total = gram[0, 0]
    means = gram[0] / total if fit_intercept else np.zeros(len(gram))
    covariance = gram[1:, 1:] / total - np.outer(means[1:], means[1:])
    directions = _orthonormal(_open_slopes(layout, flat), covariance)
    of_levels, of_numbers = _split(directions, covariance, _are_numbers(columns))
    # As coefficients of the design, whose intercept subtracts the mean.
    centred = np.vstack([-means[1:] @ of_levels, of_levels])
    readers = covariance @ of_numbers
    precision = readers @ readers.T
    if of_levels.size:
        kurtosis = centred.T @ rows.reduce(partial(_leverage_gram, centred @ centred.T)) @ centred
        readers = covariance @ of_levels
        precision += readers @ (kurtosis / total) @ readers.T
    spread = SPREAD * columns.family.link.log_odds_unit
    return np.asarray(np.pad(precision, (1, 0)) / spread**2)


def _ordinary_rows(columns: Data) -> Data:
    """Without weight on rows with extreme values. Matched rows are taken about their set's mean."""
    if not columns.family.has_intercept:
        block = columns.in_memory
        design, variances = block.family.row_information(block, np.zeros(block.shape))
        columns = block.with_design(design).with_weights(block.weighted(variances[:, 0, 0]))
    sizes = columns.subsample.design.typical_sizes
    if columns.subsample.design.has_extreme_value(sizes).all():
        return columns
    return columns.map(
        lambda d: d.with_weights(d.weighted(1.0 - d.design.has_extreme_value(sizes)))
    )


def _are_numbers(columns: Data) -> Mask:
    """Which columns are not indicators. In matched sets they hold differences, so -1 too."""
    if columns.family.has_intercept:
        means, spreads = columns.spreads()
        return ~are_indicators(means + columns.centre, spreads**2)
    rows = columns.in_memory.design.block(np.arange(columns.n_rows))[:, 1:]
    return np.asarray(~np.isin(rows, (-1, 0, 1)).all(axis=0))


def _gram(block: Block) -> Floats:
    rows = np.flatnonzero(block.row_weights)
    return block.design.gram(rows, block.row_weights[rows])


def _leverage_gram(form: Floats, block: Block) -> Floats:
    return _gram(block.with_weights(block.weighted(block.design.quadratic_forms(form).clip(0))))


def _open_slopes(layout: ParameterLayout, flat: Floats) -> Floats:
    """A column for the slopes of each class in each open direction."""
    by_class = []
    for group in np.unique(layout.members[layout.columns > 0]):
        slopes = flat[(layout.members == group) & (layout.columns > 0)]
        by_class.append(slopes[:, slopes.any(axis=0)])
    return np.hstack([np.empty((layout.shape[1] - 1, 0)), *by_class])


def _orthonormal(directions: Floats, covariance: Floats) -> Floats:
    """A basis of their span, whose linear predictors are uncorrelated and have unit variance."""
    products = directions.T @ covariance @ directions
    lengths = np.sqrt(products.diagonal().clip(1e-300))
    sizes, turn = np.linalg.eigh(products / np.outer(lengths, lengths))
    is_real = sizes > _RANK * 1e-3
    return np.asarray(directions / lengths @ turn[:, is_real] / np.sqrt(sizes[is_real]))


def _split(directions: Floats, covariance: Floats, is_numeric: Mask) -> tuple[Floats, Floats]:
    """The span of orthonormal directions, as the part that levels alone make and the rest."""
    if not directions[is_numeric].any():
        return directions, directions[:, :0]
    levels = np.flatnonzero(~is_numeric & (covariance.diagonal() > 0))
    along = (covariance @ directions)[levels]
    explained = along.T @ linalg.lstsq(covariance[np.ix_(levels, levels)], along)[0]
    shares, turn = np.linalg.eigh(explained)
    is_levels = shares > 1 - 1e3 * _RANK
    return directions @ turn[:, is_levels], directions @ turn[:, ~is_levels]
