"""The unpenalised estimate, converged until every digit is right."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from ogive.arrays import Floats, Ints
from ogive.errors import FitError, InputError
from ogive.fitting.linear import Fit, Solver, recentred, solve
from ogive.inference.basis import Basis, find_basis
from ogive.inference.likelihood import Firth, Likelihood
from ogive.inference.separation import plainly_finite, separating_columns
from ogive.objectives import Data, LogisticObjective, Penalty
from ogive.objectives.logistic import MOST_HESSIAN_SIZE
from ogive.optimize import DEFAULT_TOL, Point, lbfgs, minimize, newton

EXACT_TOL = 1e-14


@dataclass
class Estimate:
    """A point of the likelihood, in a basis's working coordinates.

    `separating` holds the places of the coefficients that separate the classes, if any do. The
    likelihood's own point is then only where the solver gave up: take `firth()` instead.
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

    @cached_property
    def whitening(self) -> Floats:
        """Directions from the estimate that each go one standard error, independently."""
        return np.asarray(np.linalg.cholesky(self.inverse_information))

    @property
    def is_firth(self) -> bool:
        """Whether the likelihood carries Firth's penalty."""
        return isinstance(self.likelihood, Firth)

    @property
    def loglik(self) -> float:
        """The log-likelihood, without any penalty."""
        return -Likelihood.evaluate(self.likelihood, self.point.x).value

    def firth(self) -> "Estimate":
        """The estimate of the same model under Firth's penalty."""
        data, fit_intercept = self.likelihood.data, self.likelihood.fit_intercept
        penalised = Firth(data, fit_intercept)
        start = self.point.x
        if self.separating is not None:
            # A weak ridge is finite too, and costs far less for each step.
            ridge = Penalty.of(1.0, scales=data.standardisation()[1])
            near = solve(LogisticObjective(data, ridge, fit_intercept), Solver())
            start = penalised.variables(near.point.x)
        found = minimize(penalised, start, lbfgs, EXACT_TOL / 1e4, max_iter=1000)
        if not minimize(penalised, found.point, lbfgs, DEFAULT_TOL, max_iter=0).converged:
            raise FitError("Firth's estimate did not converge. Add a penalty with -C.")
        return replace(self, likelihood=penalised, point=found.point)


def maximum_likelihood(data: Data, fit_intercept: bool, solver: Solver) -> Estimate:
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
    working = basis.working
    likelihood = Likelihood(working, fit_intercept)
    found = solve(LogisticObjective(working, Penalty(), fit_intercept), solver)
    point = likelihood.evaluate(likelihood.variables(found.point.x))
    if not plainly_finite(likelihood, point):
        reached = Estimate(basis, likelihood, point, None)
        if (places := _separating(basis, reached.coefficients(data.shape[1]))) is not None:
            return replace(reached, separating=places)
    if not found.converged:
        raise FitError(Fit([], point.value, False, found.history).shortfall(solver))
    if data.n_rows > 50_000 and not data.hessian_is_free:  # passes are cheaper than Hessians
        point = minimize(likelihood, point, lbfgs, EXACT_TOL / 1e5, max_iter=10).point
    return Estimate(basis, likelihood, minimize(likelihood, point, newton, EXACT_TOL).point, None)


def _separating(basis: Basis, coef: Floats) -> Ints | None:
    coef = recentred(coef[:, np.union1d(0, basis.kept)], basis.columns.centre)
    columns = separating_columns(Likelihood(basis.columns, basis.has_intercept), coef)
    return None if columns is None else basis.kept[columns - int(not basis.has_intercept)]


def separating_places(data: Data, fit_intercept: bool, coef: Floats) -> Ints | None:
    """The places of coefficients that separate the classes, given an unpenalised fit to them.

    Past the size of a Hessian only complete separation is found, and no places are named.
    """
    if coef.size > MOST_HESSIAN_SIZE:
        return np.arange(0) if data.loss_and_gradient(coef)[0] < 0.5 * data.lightest() else None
    centred = data.centred() if fit_intercept else data
    likelihood = Likelihood(centred, fit_intercept)
    point = likelihood.evaluate(likelihood.variables(recentred(coef, centred.centre)))
    if plainly_finite(likelihood, point):
        return None
    basis = find_basis(data, fit_intercept)
    if len(basis.kept) == data.shape[1] - (not fit_intercept):
        return _separating(basis, coef)
    # Aliased columns hid the proof.
    return maximum_likelihood(data, fit_intercept, Solver()).separating if len(basis.kept) else None
