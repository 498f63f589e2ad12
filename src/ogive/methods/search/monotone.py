"""The best model in which some columns' effects only rise, or only fall."""

from collections.abc import Mapping

import numpy as np
from scipy import optimize

from ogive._util.arrays import Floats
from ogive.methods.search.axes import Axis
from ogive.methods.search.design import SmoothObjective
from ogive.methods.search.smooths import assign, coefficients
from ogive.methods.search.stepwise import Search

_MOST_STEPS, _LEAST_FALL = 50, 1e-9
_MARGIN = 1e-10  # in log-odds, so that rounding cannot tilt a level stretch the wrong way


def make_monotone(search: Search, signs: Mapping[str, int]) -> None:
    """Newton's steps, each projected on the bounds in the posterior's metric."""
    posterior, smooths = search.current(), search.smooths
    by_axis: dict[Axis, Floats] = {}
    for smooth, at in posterior.places.items():
        axis = smooth.grid[0]
        if axis.column in signs and axis.knots is not None and smooth.basis is not None:
            rises = by_axis.setdefault(axis, np.zeros((axis.size - 1, posterior.mean.size)))
            rises[:, at] = signs[axis.column] * np.diff(smooth.basis, axis=0)
    x = coefficients(smooths).ravel()
    if not by_axis or ((bounds := np.vstack([*by_axis.values()])) @ x >= 0).all():
        return
    objective, value = SmoothObjective(search.rows, smooths, lambda _: posterior.solve), np.inf
    point = objective.evaluate(x)
    for _ in range(_MOST_STEPS):
        roots, core = posterior.roots[0], posterior.core
        target = point.x - posterior.solve(point.gradient)
        whitened, short = bounds[:, :core] @ roots, _MARGIN - bounds @ target
        # The least step that meets the bounds, by Lawson and Hanson's (1974) reduction.
        matrix, unit = np.vstack([whitened.T, short]), np.eye(core + 1)[-1]
        residual = matrix @ optimize.nnls(matrix, unit, maxiter=30 * len(short))[0] - unit
        target[:core] -= roots @ residual[:-1] / residual[-1]
        trials = (objective.evaluate(point.x + (target - point.x) / 2**k) for k in range(20))
        point = next((trial for trial in trials if trial.value < value), point)
        assign(smooths, point.x[None])
        if value - point.value < _LEAST_FALL * point.value:
            break
        value, posterior = point.value, search.posterior()
