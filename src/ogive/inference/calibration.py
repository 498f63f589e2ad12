"""The calibration slope and intercept, which say whether predicted risks can be taken as they are.

With η the model's linear predictor, the outcome is regressed twice under the model's own link:

- On a + bη. The slope b is under 1 if the predictions are too extreme, as after overfitting.
- On a, with η as an offset. This intercept, the calibration-in-the-large, is over 0 if the
  predictions are too low.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ogive._util.arrays import Floats, Mask
from ogive._util.confidence import DEFAULT_CONFIDENCE
from ogive._util.errors import FitError, InputError
from ogive.inference.covariance import Covariance
from ogive.inference.estimate import Estimate, maximum_likelihood
from ogive.inference.intervals import Inference
from ogive.model.families.binary import Binary
from ogive.model.families.links import Link
from ogive.numerics.matrices.explicit import of_matrix
from ogive.solve.linear import Solver
from ogive.solve.objectives.data import Block


class Measured(NamedTuple):
    """An estimate with its confidence limits."""

    estimate: float
    low: float
    high: float


class Calibration(NamedTuple):
    """The calibration slope, ideally 1, and intercept, ideally 0; None if not estimable."""

    slope: Measured | None
    intercept: Measured | None


def calibration(
    linear_predictors: Floats,
    events: Mask,
    weights: Floats | None,
    covariance_of: Callable[[Estimate], Covariance] = lambda _: Covariance(),
    confidence: float = DEFAULT_CONFIDENCE,
    *,
    link: Link,
) -> Calibration:
    """Estimate the calibration slope and intercept, with Wald's confidence limits.

    Parameters
    ----------
    linear_predictors, events, weights
        Of shape (rows,): the model's η, whether each row had the event, and any weights.
    covariance_of
        Gives the covariance of each of the two regressions, such as a cluster-robust one.
    link
        That of the model which made the predictions.
    """
    if events.all() or not events.any():
        return Calibration(None, None)
    labels = events.astype(np.int32)
    family = Binary(link=link)
    for_slope = Block(of_matrix(linear_predictors[:, None].copy()), labels, family, weights)
    for_intercept = Block(
        of_matrix(np.empty((len(linear_predictors), 0))), labels, family, weights, linear_predictors
    )
    return Calibration(
        slope=_last_coefficient(for_slope, covariance_of, confidence),
        intercept=_last_coefficient(for_intercept, covariance_of, confidence),
    )


def _last_coefficient(
    data: Block, covariance_of: Callable[[Estimate], Covariance], confidence: float
) -> Measured | None:
    """A regression's last coefficient; None if the classes are separated or a column is aliased."""
    try:
        estimate = maximum_likelihood(data, True, Solver())
        if estimate.separating is not None or len(estimate.values) < data.design.width:
            return None
        inference = Inference(estimate, covariance_of(estimate), confidence=confidence)
        wald = inference.wald(estimate.values[-1:], estimate.working_to_values[-1:])
    except (FitError, InputError):  # every probability rounds to 0 or 1, or η overflows
        return None
    return Measured(wald.estimate.item(), wald.low.item(), wald.high.item())
