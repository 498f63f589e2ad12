"""How much single rows and correlated terms weigh on an estimate."""

import numpy as np
from scipy.linalg import lapack

from ogive._util.arrays import Floats, Ints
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
    curvatures = data.family.expected_row_hessians(
        data.linear_predictors(likelihood.coefficients(x)), data.labels
    )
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
    roots = estimate.to_values[np.concatenate(groups)] @ estimate.whitening
    # A group's factor is the determinant of its covariance, times that of its part of the inverse.
    triangle = np.linalg.qr(roots.T, mode="r")
    sides, ends = (triangle, lapack.dtrtri(triangle)[0].T), np.cumsum([*map(len, groups)])

    def log_volume(columns: Floats) -> float:
        return 2 * float(np.log(np.abs(np.diagonal(np.linalg.qr(columns, mode="r")))).sum())

    by_side = [[*map(log_volume, np.split(side, ends[:-1], axis=1))] for side in sides]
    return np.asarray(np.exp(np.sum(by_side, axis=0)))
