"""The inner problem of the proximal Newton method: a quadratic plus an elastic-net penalty.

From a point x, it is to find the z = x + d that minimises

    gradient @ d + d @ (B + diag(ridge)) @ d / 2 + lasso @ abs(z)

B is an `ApproximateHessian`: dense or diagonal. Either is corrected as in BFGS, by
the latest steps and the changes in gradient that they caused. Each solver alternates sweeps of
coordinate descent, which find the non-zeros and their signs, with Newton steps, which find their
values. A variable is free if it is non-zero or has no lasso.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Final

import numpy as np
from scipy.linalg import cho_solve

from ogive._util.arrays import Floats, Ints, Mask
from ogive.numerics.kernels import coordinate_descent
from ogive.numerics.optimize.cholesky import Cholesky, triangle_of_columns

#: A step, and the change in the smooth function's gradient that it caused.
Pair = tuple[Floats, Floats]

# Rounds of sweeps and Newton steps: for an exact solution, and for an approximate one.
_MOST_ROUNDS: Final = 50
_MOST_APPROXIMATE_ROUNDS: Final = 10
_MOST_HALVINGS: Final = 8
_LEAST_GAIN: Final = 1e-3  # of a sweep, as a share of the whole fall, for another round to follow
# Screening: a zero whose gradient is under this share of its lasso waits for a later step.
_SCREENING_SHARE: Final = 0.8
_DIAGONAL_SCREENING_SHARE: Final = 0.9
# A copy of a non-zero column has a gradient equal to its lasso, but for this much rounding.
_TIE: Final = 1e-9
_TINY: Final = 1e-200  # gives a zero a sign


class ApproximateHessian(ABC):
    """A positive semi-definite matrix B, near the smooth function's Hessian."""

    #: Whether it knows how the variables are correlated, so that earlier steps add nothing to it.
    has_correlations: bool

    @abstractmethod
    def penalised_minimum(
        self, x: Floats, gradient: Floats, ridge: Floats, lasso: Floats, pairs: Sequence[Pair]
    ) -> Floats:
        """The z = x + d that minimises gradient @ d + d @ (B + ridge) @ d / 2 + lasso @ |z|.

        `gradient` includes the ridge's. `pairs` may correct B, and has the oldest first. A zero
        whose gradient is well below its lasso stays zero, and the minimum may be approximate.
        """


def _bfgs_corrections(pairs: Sequence[Pair], predicted: Floats) -> tuple[float, Floats, Floats]:
    """B after BFGS's updates by `pairs`, as ``scale * B + factors.T @ diag(signs) @ factors``.

    `predicted` has a row for each pair: B times its step, the change in gradient that B predicts.
    The scale makes B's curvature right along the latest step. It returns scale, factors and signs.
    """
    factors = np.empty((2 * len(pairs), predicted.shape[1]))
    signs = np.tile([1.0, -1.0], len(pairs))
    scale = 1.0
    if len(pairs):
        step, change = pairs[-1]
        expected = float(step @ predicted[-1])
        if expected > 0:
            scale = float(step @ change) / expected
    rank = 0
    for (step, change), by_b in zip(pairs, predicted, strict=True):
        corrected = scale * by_b + (signs[:rank] * (factors[:rank] @ step)) @ factors[:rank]
        expected = step @ corrected
        observed = step @ change
        if expected > 0 and observed > 0:
            factors[rank] = change / np.sqrt(observed)
            factors[rank + 1] = corrected / np.sqrt(expected)
            rank += 2
    return scale, factors[:rank], signs[:rank]


# A dense Hessian, or its triangular factor


class DenseHessian(ApproximateHessian):
    """B as a dense matrix. The variables that pass screening are solved for exactly.

    That holds however they are correlated.
    """

    has_correlations = True

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix

    def penalised_minimum(
        self, x: Floats, gradient: Floats, ridge: Floats, lasso: Floats, pairs: Sequence[Pair]
    ) -> Floats:
        active = np.flatnonzero((x != 0) | (np.abs(gradient) >= _SCREENING_SHARE * lasso))
        matrix = coordinate_descent.submatrix(self.matrix, active)
        if pairs:
            predicted = np.array([step for step, _ in pairs]) @ self.matrix
            scale, factors, signs = _bfgs_corrections(pairs, predicted)
            matrix *= scale
            matrix += (factors[:, active].T * signs) @ factors[:, active]
        matrix.reshape(-1)[:: len(active) + 1] += ridge[active]
        z = x.copy()
        z[active] = _dense_lasso_minimum(matrix, x[active], gradient[active], lasso[active])
        return z


def _dense_lasso_minimum(matrix: Floats, x: Floats, gradient: Floats, lasso: Floats) -> Floats:
    """The z = x + d that minimises ``gradient @ d + d @ matrix @ d / 2 + lasso @ abs(z)``."""
    if not lasso.any():
        return x - Cholesky(matrix)(gradient)
    z = x.copy()
    gradient_at_z = gradient.copy()
    max_sweeps = 10 + len(x) // 20  # a larger factorisation is worth more sweeps to avoid
    for n_rounds in range(_MOST_ROUNDS):
        has_changed_signs = coordinate_descent.sweep(matrix, lasso, z, gradient_at_z, max_sweeps)
        if n_rounds and not has_changed_signs:
            break
        free = np.flatnonzero((z != 0) | (lasso == 0))
        if len(free):
            values = z[free]
            upper = Cholesky(coordinate_descent.submatrix(matrix, free)).upper
            with_lasso = gradient_at_z[free] + lasso[free] * np.sign(values)
            coordinate_descent.solve_keeping_signs(
                np.ascontiguousarray(upper), lasso[free], values, with_lasso
            )
            z[free] = values
            gradient_at_z = gradient + matrix @ (z - x)
    return z


def lasso_step_by_root(
    root: Floats, x: Floats, gradient: Floats, lasso: Floats, movable: Mask
) -> tuple[Floats, bool]:
    """The step d that minimises ``gradient @ d + |root @ d|**2 / 2 + lasso @ abs(x + d)``.

    `root` is a square upper triangle, and only the `movable` variables change. This active-set
    method never forms root'root, so it can bear the square of the usual condition number. It
    returns the step, and whether the signs settled within the limit on rounds.
    """
    step = np.zeros_like(x)
    signs = np.sign(x)

    def gradient_after_step() -> Floats:
        return gradient + (root @ step) @ root

    for n_rounds in range(_MOST_ROUNDS):
        # A zero whose gradient exceeds its lasso is freed, with the sign that leads downhill.
        current = gradient_after_step()
        is_entering = movable & (signs == 0) & (np.abs(current) > lasso * (1 + _TIE))
        trial_signs = np.where(is_entering, -np.sign(current), signs)
        free = np.flatnonzero(movable & ((trial_signs != 0) | (lasso == 0)))
        if not len(free):
            return step, True
        upper = triangle_of_columns(root, free)
        with_lasso = (current + lasso * trial_signs)[free]
        if not lasso.any():
            step[free] = -cho_solve((upper, False), with_lasso, check_finite=False)
            return step, True
        z = (x + step + _TINY * is_entering * trial_signs)[free]
        upper = np.array(upper, order="C")
        coordinate_descent.solve_keeping_signs(upper, lasso[free], z, with_lasso)
        step[free] = z - x[free]

        # Solve once more for the step itself, which has digits that x + step rounds away.
        with_lasso = (gradient_after_step() + lasso * trial_signs)[free]
        is_still_free = (z != 0) | (lasso[free] == 0)
        remainder = np.where(is_still_free, with_lasso, 0.0)
        step[free] -= cho_solve((upper, False), remainder, check_finite=False)
        signs_before = signs
        signs = np.sign(x + step)
        if n_rounds and np.array_equal(signs_before * lasso, signs * lasso):
            return step, True
    return step, False


# A Hessian that is too large to form


class _LowRankProblem:
    """A quadratic plus a lasso, with ``A = diag(diagonal) + factors @ diag(signs) @ factors.T``."""

    def __init__(self, diagonal: Floats, factors: Floats, signs: Floats, lasso: Floats) -> None:
        self.diagonal = diagonal
        self.factors = factors
        self.signs = signs
        self.lasso = lasso

    def minimum(self, x: Floats, gradient: Floats) -> Floats:
        """Nearly the z = x + d that minimises ``gradient @ d + d @ A @ d / 2 + lasso @ abs(z)``."""

        def evaluate(z: Floats) -> tuple[float, Floats]:
            """The value relative to that at x, and the quadratic's gradient."""
            step = z - x
            change = self._times(step)
            value = (gradient + change / 2) @ step + self.lasso @ (np.abs(z) - np.abs(x))
            return float(value), gradient + change

        z = x.copy()
        value = 0.0
        gradient_at_z = gradient
        for _ in range(_MOST_APPROXIMATE_ROUNDS):
            value_before = value
            coordinate_descent.sweep_low_rank(
                self.diagonal, self.factors, self.signs, self.lasso, z, gradient_at_z
            )
            value, gradient_at_z = evaluate(z)
            is_diagonal = not len(self.signs)  # so that one sweep finds the minimum
            if is_diagonal or value_before - value <= -_LEAST_GAIN * value:
                break
            free: Ints = np.flatnonzero(((z != 0) | (self.lasso == 0)) & (self.diagonal > 0))
            with_lasso = gradient_at_z[free] + self.lasso[free] * np.sign(z[free])
            newton_step = np.zeros_like(z)
            newton_step[free] = -self._solve(free, with_lasso)
            for length in 0.5 ** np.arange(_MOST_HALVINGS):
                trial = z + length * newton_step
                trial[(trial * z < 0) & (self.lasso > 0)] = 0.0  # a change of sign stops at zero
                trial_value, trial_gradient = evaluate(trial)
                if trial_value < value:
                    z, value, gradient_at_z = trial, trial_value, trial_gradient
                    break
        return z

    def _times(self, step: Floats) -> Floats:
        return self.diagonal * step + self.factors @ (self.signs * (step @ self.factors))

    def _solve(self, free: Ints, vector: Floats) -> Floats:
        """Solve with A's rows and columns for the `free` variables, by Woodbury's formula."""
        factors = self.factors[free]
        scaled = factors / self.diagonal[free, None]
        inner = np.diag(self.signs) + factors.T @ scaled  # diag(signs) is its own inverse
        weights = np.linalg.lstsq(inner, vector @ scaled)[0]
        return np.asarray(vector / self.diagonal[free] - scaled @ weights)


class DiagonalHessian(ApproximateHessian):
    """A B that is diagonal once the columns are centred.

    The variables form a matrix, flattened, in which each row is an intercept and then its slopes.
    Centring replaces each intercept by ``intercept + means @ slopes``.

    Parameters
    ----------
    diagonal
        B's diagonal in the centred variables.
    means
        In the shape of the variables' matrix: the columns' means, with 0 for each intercept.
    """

    has_correlations = False

    def __init__(self, diagonal: Floats, means: Floats) -> None:
        self.diagonal = diagonal.ravel()
        self.means = means.ravel()
        self.width = means.shape[1]

    def penalised_minimum(
        self, x: Floats, gradient: Floats, ridge: Floats, lasso: Floats, pairs: Sequence[Pair]
    ) -> Floats:
        centred = gradient - self.means * np.repeat(gradient[:: self.width], self.width)
        is_active = (x != 0) | (np.abs(centred) >= _DIAGONAL_SCREENING_SHARE * lasso)
        for step, _ in pairs:
            is_active |= step != 0
        active = np.flatnonzero(is_active)
        means = self.means[active]
        diagonal = self.diagonal[active]
        # Where each row begins among the active variables. Intercepts have no lasso, so are active.
        row_bounds = np.searchsorted(active, np.arange(0, len(x) + 1, self.width))
        intercepts = row_bounds[:-1]
        row_lengths = np.diff(row_bounds)

        def shift_intercepts(step: Floats, sign: float) -> Floats:
            """Turn a step in the active variables into the centred ones (sign 1), or back (-1)."""
            step[intercepts] += sign * np.add.reduceat(means * step, intercepts)
            return step

        def centred_gradient(whole: Floats) -> Floats:
            """The gradient by the centred active variables, from that by all the original ones."""
            return np.asarray(whole.take(active) - means * whole[:: self.width].repeat(row_lengths))

        pairs = [
            (shift_intercepts(step.take(active), 1), centred_gradient(change))
            for step, change in pairs
        ]
        predicted = np.reshape([step * diagonal for step, _ in pairs], (len(pairs), len(active)))
        scale, factors, signs = _bfgs_corrections(pairs, predicted)
        problem = _LowRankProblem(
            scale * diagonal + ridge[active], factors.T.copy(), signs, lasso[active]
        )
        solution = problem.minimum(x[active], centred_gradient(gradient))
        uncentred_step = shift_intercepts(solution - x[active], -1)
        solution[intercepts] = x[active[intercepts]] + uncentred_step[intercepts]
        z = x.copy()
        z[active] = solution
        return z
