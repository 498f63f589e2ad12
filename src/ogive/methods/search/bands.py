"""Standard errors for the band about a column's effect, which allow for its bias.

The posterior takes the chosen shape as right. Where a faint curve was passed over, or a sharp one
smoothed, its band misses the truth in up to a quarter of studies. So each column is refitted by one
Newton step, freely and without a prior. How far that moves it estimates the bias.
"""

from collections.abc import Sequence

import numpy as np

from ogive._util.arrays import Floats
from ogive.methods.search.axes import Axis
from ogive.methods.search.design import scores
from ogive.methods.search.rows import Rows
from ogive.methods.search.smooths import Smooth

_DEGREE = 5  # of the polynomial in its ranks that refits a number
_NEIGHBOURHOOD = 0.12  # the share of the rows over which a number's squared bias is smoothed
_FLAT_PRIOR = 0.1  # a precision, which only keeps a level without events finite


class Bands:
    """For the model of some smooths, on the rows that they were fitted to."""

    def __init__(self, rows: Rows, smooths: Sequence[Smooth]) -> None:
        self._rows = rows
        self._gradients, self._curvatures = rows.exact_derivatives(scores(rows, smooths))

    def errors(self, axis: Axis, posterior_errors: Floats, design_effect: float) -> Floats:
        """sqrt(error² + bias²), of shape (nodes, scores). The error is the larger of two fits'."""
        gradient = self._rows.node_sums((axis,), self._gradients)
        refit = self._of_levels if axis.knots is None else self._of_number
        squared_biases, variances = refit(axis, gradient)
        variances *= self._rows.freedom * design_effect
        return np.asarray(np.sqrt(np.maximum(variances, posterior_errors**2) + squared_biases))

    def _of_levels(self, axis: Axis, gradient: Floats) -> tuple[Floats, Floats]:
        """Each level's squared step and its variance, both against the levels' mean."""
        variances = 1 / (self._rows.node_sums((axis,), self._curvatures) + _FLAT_PRIOR)
        steps = -gradient * variances
        centred = variances * (1 - 2 * axis.mass[:, None]) + axis.mass**2 @ variances
        return (steps - axis.mass @ steps) ** 2, centred.clip(0)

    def _of_number(self, axis: Axis, gradient: Floats) -> tuple[Floats, Floats]:
        """The same at each node. The squares are smoothed, or the band would pinch at each zero."""
        ranks = axis.mass.cumsum() - axis.mass / 2
        basis = np.polynomial.legendre.legvander(2 * ranks - 1, min(_DEGREE, axis.size - 1))
        grams = basis.T @ self._rows.node_grams((axis,), self._curvatures) @ basis
        covariances = np.linalg.inv(grams + _FLAT_PRIOR * np.eye(basis.shape[1]))
        centred = basis - axis.mass @ basis
        steps = -centred @ np.matvec(covariances, gradient.T @ basis).T
        kernel = np.exp(-(((ranks[:, None] - ranks) / _NEIGHBOURHOOD) ** 2) / 2) * axis.mass
        smoothed = kernel @ steps**2 / kernel.sum(axis=1, keepdims=True).clip(1e-300)
        return smoothed, np.vecdot(centred @ covariances, centred).T
