"""A survey's sampling weights, which may tell of a missing value and of why it is missing.

A weight can depend on the outcome, so it is modelled as a further outcome and not as a predictor.
Within each class its logarithm is normal, with a mean that is linear in the model's design.
"""

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.matrices.design import Design
from ogive.numerics.optimize.cholesky import Cholesky

_LEAST_SD = 0.01  # of the log weight, which the classes and the design may fix exactly


def regress_log_weights(
    design: Design, labels: Ints, sampling_weights: Floats, fit_weights: Floats
) -> tuple[Floats, Floats]:
    """Each class's coefficients, of shape (classes, design width), and each row's residual.

    Both are in units of the class's residual standard deviation. The intercepts are left at 0.
    A small class borrows strength from the others, which count as one row for each coefficient.
    """
    design = design.centred()
    indicators = np.eye(labels.max() + 1)[labels]
    response = np.log(sampling_weights)
    coef = np.zeros((indicators.shape[1], design.width))
    standardised = np.empty(len(labels))
    for label, is_in_class in enumerate(indicators.T == 1):
        weights = fit_weights * np.where(is_in_class, 1.0, min(1, design.width / len(labels)))
        by_class = indicators * weights[:, None]
        totals = by_class.sum(axis=0)
        class_sums = design.sums(by_class)[:, 1:]
        gram = design.gram(np.arange(len(labels)), weights)[1:, 1:]
        within = gram - class_sums.T @ (class_sums / totals[:, None])
        deviations = response - (response @ by_class / totals)[labels]
        solve = Cholesky(within + np.diag(1e-9 * gram.diagonal()))
        slopes = np.append(0.0, solve(design.sums(weights * deviations)[0, 1:]))
        residuals = response - design.linear_predictors(slopes[None])
        residuals -= (residuals @ by_class / totals)[labels]
        sd = np.sqrt(np.average(residuals**2, weights=weights)) + _LEAST_SD
        coef[label] = slopes / sd
        standardised[is_in_class] = residuals[is_in_class] / sd
    return coef, standardised
