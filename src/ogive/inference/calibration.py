"""Whether predicted probabilities are as extreme and as high as they should be."""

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
    """A value with its confidence interval."""

    estimate: float
    low: float
    high: float


class Calibration(NamedTuple):
    """The slope of the true linear predictor on the model's, ideally 1; and the shift that it
    needs at a slope of 1, ideally 0. Each is None where the rows cannot tell."""

    slope: Measured | None
    intercept: Measured | None


def calibration(
    scores: Floats,
    events: Mask,
    weights: Floats | None,
    covariance_of: Callable[[Estimate], Covariance] = lambda _: Covariance(),
    confidence: float = DEFAULT_CONFIDENCE,
    *,
    link: Link,
) -> Calibration:
    """Regress the events on the linear predictor, under the `link` of the model that made it.

    The errors are those that `covariance_of` gives.
    """
    if events.all() or not events.any():
        return Calibration(None, None)
    labels = events.astype(np.int32)
    family = Binary(link=link)
    sloping = Block(of_matrix(scores[:, None].copy()), labels, family, weights)
    shifted = Block(of_matrix(np.empty((len(scores), 0))), labels, family, weights, scores)
    return Calibration(
        *(_last_coefficient(data, covariance_of, confidence) for data in (sloping, shifted))
    )


def _last_coefficient(
    data: Block, covariance_of: Callable[[Estimate], Covariance], confidence: float
) -> Measured | None:
    try:
        estimate = maximum_likelihood(data, True, Solver())
        if estimate.separating is not None or len(estimate.values) < data.design.width:
            return None
        inference = Inference(estimate, covariance_of(estimate), confidence=confidence)
        claims = inference.wald(estimate.values[-1:], estimate.working_to_values[-1:])
    except (FitError, InputError):  # every probability rounds to 0 or 1, or a score overflows
        return None
    return Measured(claims.estimate.item(), claims.low.item(), claims.high.item())
