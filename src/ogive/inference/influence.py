"""How much single rows and correlated terms weigh on an estimate."""

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.inference.estimate import Estimate
from ogive.inference.likelihood import Likelihood


def deletion_residuals(
    likelihood: Likelihood, x: Floats, covariance: Floats, weights: float | Floats
) -> tuple[Floats, Floats, Floats]:
    """Each row's residuals were `weights` of it left out, its leverage, and its scores' covariance.

    With one score the first is residual / (1 - h).
    """
    data, unit = likelihood.data.in_memory, np.eye(likelihood.data.shape[0])
    spreads = likelihood.score_covariances(covariance)
    curvatures = data.family.curvatures(data.scores(likelihood.coefficients(x)), data.labels)
    residuals = likelihood.residuals(x)
    hats = np.reshape(weights, (-1, 1, 1)) * curvatures @ spreads
    # A row that a coefficient has to itself has a leverage of 1.
    deleted = np.linalg.solve(unit * (1 + 1e-14) - hats, residuals[..., None])[..., 0]
    return deleted, np.trace(hats, axis1=1, axis2=2), spreads


def leverage_and_cook(estimate: Estimate) -> tuple[Floats, Floats]:
    """Each row's leverage and Cook's distance, as R's `hatvalues` and `cooks.distance`."""
    likelihood, x, data = estimate.likelihood, estimate.point.x, estimate.likelihood.data.in_memory
    covariance = estimate.inverse_information
    deleted, leverage, spreads = deletion_residuals(likelihood, x, covariance, data.row_weights)
    deleted = data.weighted(deleted)
    return leverage, np.einsum("ij,ijk,ik->i", deleted, spreads, deleted) / estimate.likelihood.size


def variance_inflation(estimate: Estimate, groups: list[Ints]) -> Floats:
    """Fox and Monette's (1992) factor for each group of values; intercepts are in none."""
    every = np.concatenate(groups)
    roots = estimate.to_values @ estimate.whitening

    def log_volume(places: Ints) -> float:
        triangle = np.linalg.qr(roots[places].T, mode="r")
        return 2 * float(np.log(np.abs(np.diagonal(triangle))).sum())

    whole = log_volume(every)
    return np.exp([log_volume(g) + log_volume(np.setdiff1d(every, g)) - whole for g in groups])
