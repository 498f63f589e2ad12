"""The unpenalised estimate, converged until every digit is right."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from ogive.arrays import Floats, Ints
from ogive.errors import FitError, InputError
from ogive.fitting.linear import Fit, Solver, solve
from ogive.inference.basis import Basis, find_basis
from ogive.inference.likelihood import Likelihood
from ogive.inference.separation import plainly_finite, separating_columns
from ogive.objectives import Dataset, LogisticObjective, Penalty
from ogive.objectives.logistic import MOST_HESSIAN_SIZE
from ogive.optimize import Point, minimize, newton

EXACT_TOL = 1e-14


@dataclass
class Estimate:
    """A point of the likelihood, in a basis's working coordinates.

    `separating` holds the places of the coefficients that separate the classes, if any do. The
    point is then only where the solver gave up.
    """

    basis: Basis
    likelihood: Likelihood
    point: Point
    separating: Ints | None

    @cached_property
    def to_values(self) -> Floats:
        """The matrix that takes working coordinates to `values`."""
        return np.kron(np.eye(self.likelihood.data.n_classes - 1), self.basis.to_coef)

    @property
    def values(self) -> Floats:
        """The coefficients at the basis's kept places, for each class after the first."""
        return self.to_values @ self.point.x

    def coefficients(self, width: int) -> Floats:
        """The model's coefficients, with zeros for aliased columns and a softmax's first class."""
        outputs = self.likelihood.data.shape[0]
        coef = np.zeros((outputs, width))
        coef[int(outputs > 1) :, self.basis.kept] = self.values.reshape(-1, len(self.basis.kept))
        return coef

    @cached_property
    def inverse_information(self) -> Floats:
        """The covariance of the working coordinates, if the model is right."""
        try:
            factor = linalg.cho_factor(self.likelihood.hessian(self.point.x))
        except linalg.LinAlgError as error:
            raise FitError(
                "The fit has no standard errors: some terms concern only rows whose "
                "probabilities round to 0 or 1. Leave such terms out, or add a penalty with -C."
            ) from error
        inverse: Floats = linalg.cho_solve(factor, np.eye(len(self.point.x)))
        return inverse


def maximum_likelihood(data: Dataset, fit_intercept: bool, solver: Solver) -> Estimate:
    """Leave out aliased columns, fit, and decide whether the estimate exists."""
    size = data.shape[0] * data.shape[1]
    if size > MOST_HESSIAN_SIZE:
        raise InputError(
            f"The model has {size:,} coefficients, and standard errors are limited to "
            f"{MOST_HESSIAN_SIZE:,}. Add a penalty with -C, or leave out columns with many levels."
        )
    basis = find_basis(data, fit_intercept)
    if not len(basis.kept):
        raise InputError("The model has no intercept and no term that is ever other than zero.")
    working = data.with_design(basis.working)
    likelihood = Likelihood(working, fit_intercept)
    found = solve(LogisticObjective(working, Penalty(), fit_intercept), solver)
    point = likelihood.evaluate(likelihood.variables(found.point.x))
    if not plainly_finite(likelihood, point):
        columns = separating_columns(Likelihood(data.with_design(basis.columns), fit_intercept))
        if columns is not None:
            return Estimate(basis, likelihood, point, basis.kept[columns - int(not fit_intercept)])
    if not found.converged:
        raise FitError(Fit([], point.value, False, found.history).shortfall(solver))
    return Estimate(basis, likelihood, minimize(likelihood, point, newton, EXACT_TOL).point, None)
