"""Standard errors for the band about a column's effect, which allow for its bias.

The posterior takes the chosen shape as right. Where a faint curve was passed over, or a sharp one
smoothed, its band misses the truth in up to a quarter of studies. So each column is refitted by one
Newton step, freely and without a prior. How far that moves it estimates the bias.
"""

from collections.abc import Sequence

import numpy as np

from ogive.arrays import Floats
from ogive.search.axes import Axis
from ogive.search.design import scores
from ogive.search.rows import Rows
from ogive.search.smooths import Smooth

_SEGMENTS = 8  # of the free refit of a number
_FLAT_PRIOR = 0.1  # a precision, which only keeps a level without events finite


class Bands:
    """For the model of some smooths, on the rows that they were fitted to."""

    def __init__(self, rows: Rows, smooths: Sequence[Smooth]) -> None:
        self._rows = rows
        p = rows.family.probabilities(scores(rows, smooths))
        self._gradients, self._curvatures = rows.derivatives_at(p)

    def errors(self, axis: Axis, posterior_errors: Floats, design_effect: float) -> Floats:
        """sqrt(error² + bias²), of shape (nodes, scores). The error is the larger of two fits'."""
        gradient = self._rows.node_sums((axis,), self._gradients)
        refit = self._of_levels if axis.knots is None else self._of_number
        steps, variances = refit(axis, gradient)
        variances *= self._rows.freedom * design_effect
        biases = steps - axis.mass @ steps
        return np.asarray(np.sqrt(np.maximum(variances, posterior_errors**2) + biases**2))

    def _of_levels(self, axis: Axis, gradient: Floats) -> tuple[Floats, Floats]:
        """Each level's step, and the variance of its difference from their mean."""
        variances = 1 / (self._rows.node_sums((axis,), self._curvatures) + _FLAT_PRIOR)
        centred = variances * (1 - 2 * axis.mass[:, None]) + axis.mass**2 @ variances
        return -gradient * variances, centred.clip(0)

    def _of_number(self, axis: Axis, gradient: Floats) -> tuple[Floats, Floats]:
        """The same at each node, for a broken line."""
        nodes = np.arange(axis.size)
        corners = np.unique(np.linspace(0, axis.size - 1, _SEGMENTS + 1).round())
        basis = np.column_stack([np.interp(nodes, corners, unit) for unit in np.eye(len(corners))])
        grams = basis.T @ self._rows.node_grams((axis,), self._curvatures) @ basis
        covariances = np.linalg.inv(grams + _FLAT_PRIOR * np.eye(len(corners)))
        steps = -basis @ np.matvec(covariances, gradient.T @ basis).T
        centred = basis - axis.mass @ basis
        return steps, np.vecdot(centred @ covariances, centred).T
