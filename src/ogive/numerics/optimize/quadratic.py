"""The minimum under a lasso of a quadratic whose matrix is too large to form.

Quadratic models of a smooth function, and their minima under an elastic-net penalty.

A model is a measured curvature, corrected as in BFGS by the latest steps and the changes in
gradient that they caused.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import cho_solve

from ogive._util.arrays import Floats, Ints, Mask
from ogive.numerics.kernels import coordinate_descent as coordinates
from ogive.numerics.optimize.cholesky import Cholesky, triangle_of_columns
from ogive.numerics.optimize.newton import conjugate_gradients


class _Implicit(ABC):
    """A quadratic model with its lasso."""

    diagonal: Floats
    lasso: Floats
    #: Whether one sweep finds the minimum.
    is_diagonal = False
    #: The share of the whole fall below which a sweep ends the search.
    enough: float

    @abstractmethod
    def _times(self, step: Floats) -> Floats: ...

    @abstractmethod
    def _sweep(self, z: Floats, slopes: Floats) -> None: ...

    @abstractmethod
    def _solve(self, free: Ints, vector: Floats) -> Floats: ...

    def least(self, x: Floats, gradient: Floats) -> Floats:
        """Nearly the minimum. Sweeps change the non-zeros, and Newton's steps move them."""

        def at(z: Floats) -> tuple[float, Floats, Floats]:
            bend = self._times(step := z - x)
            value = (gradient + bend / 2) @ step + self.lasso @ (np.abs(z) - np.abs(x))
            return float(value), z, gradient + bend

        value, z, slopes = 0.0, x.copy(), gradient
        for _ in range(10):
            before = value
            self._sweep(z, slopes)
            value, z, slopes = at(z)
            if self.is_diagonal or before - value <= -self.enough * value:
                break
            free: Ints = np.flatnonzero(((z != 0) | (self.lasso == 0)) & (self.diagonal > 0))
            step = np.zeros_like(z)
            step[free] = -self._solve(free, slopes[free] + self.lasso[free] * np.sign(z[free]))
            for length in 0.5 ** np.arange(8):
                trial = z + length * step
                trial[(trial * z < 0) & (self.lasso > 0)] = 0.0
                if (reached := at(trial))[0] < value:
                    value, z, slopes = reached
                    break
        return z


class LowRankModel(_Implicit):
    """diag(diagonal) + factors @ diag(signs) @ factors.T"""

    enough = 1e-3

    def __init__(self, diagonal: Floats, factors: Floats, signs: Floats, lasso: Floats) -> None:
        self.diagonal, self.factors, self.signs, self.lasso = diagonal, factors, signs, lasso
        self.is_diagonal = not len(signs)

    def _times(self, step: Floats) -> Floats:
        return self.diagonal * step + self.factors @ (self.signs * (step @ self.factors))

    def _sweep(self, z: Floats, slopes: Floats) -> None:
        coordinates.sweep_low_rank(self.diagonal, self.factors, self.signs, self.lasso, z, slopes)

    def _solve(self, free: Ints, vector: Floats) -> Floats:
        """Woodbury's formula, on the free variables."""
        factors = self.factors[free]
        scaled = factors / self.diagonal[free, None]
        inner = np.diag(self.signs) + factors.T @ scaled
        shares = np.linalg.lstsq(inner, vector @ scaled)[0]
        return np.asarray(vector / self.diagonal[free] - scaled @ shares)


class SparseModel(_Implicit):
    """root.T @ root - outer(means, means) + diag(ridge)"""

    enough = 0.1

    def __init__(self, root: Any, means: Floats, ridge: Floats, lasso: Floats) -> None:
        self.root, self.transposed, self.means, self.lasso = root, root.T, means, lasso
        squares = root.power(2).T @ np.ones(root.shape[0])
        self.ridge = ridge + 1e-10 * squares  # so that dependent columns share a step
        self.diagonal = squares - means**2 + self.ridge

    def _times(self, step: Floats) -> Floats:
        image = self.transposed @ (self.root @ step) - self.means * (self.means @ step)
        return np.asarray(image + self.ridge * step)

    def _sweep(self, z: Floats, slopes: Floats) -> None:
        root = self.root.indptr, self.root.indices, self.root.data
        image = np.zeros(self.root.shape[0])
        coordinates.sweep_sparse(root, self.means, self.diagonal, self.lasso, z, slopes, image)

    def _solve(self, free: Ints, vector: Floats) -> Floats:
        inverse, whole = np.zeros((2, len(self.means)))
        inverse[free], whole[free] = 1 / self.diagonal[free], vector
        # Only a few steps, since the non-zeros may still outnumber the rows that have curvature.
        product, metric = lambda step, _: self._times(step), partial(np.multiply, inverse)
        return conjugate_gradients(product, metric, whole, reduction=0.1, most=20)[free]


Pair = tuple[Floats, Floats]
_MOST_ROUNDS = 50
_TIE = 1e-9  # a copy of a non-zero column has a slope that equals its lasso, but for rounding


class ApproximateHessian(ABC):
    """A positive semi-definite matrix B, near the smooth function's Hessian."""

    #: Whether it knows how the variables are correlated, so that earlier steps add nothing to it.
    is_full: bool

    @abstractmethod
    def least(
        self, x: Floats, gradient: Floats, ridge: Floats, lasso: Floats, pairs: Sequence[Pair]
    ) -> Floats:
        """The z = x + d that minimises gradient @ d + d @ (B + ridge) @ d / 2 + lasso @ |z|."""


def _corrections(pairs: Sequence[Pair], images: Floats) -> tuple[float, Floats, Floats]:
    """BFGS's matrix, as scale * B + factors.T @ diag(signs) @ factors. `images` is B @ steps."""
    factors = np.empty((2 * len(pairs), images.shape[1]))
    signs = np.tile([1.0, -1.0], len(pairs))
    scale, used = 1.0, 0
    if len(pairs) and (expected := float(pairs[-1][0] @ images[-1])) > 0:
        scale = float(pairs[-1][0] @ pairs[-1][1]) / expected
    for (moved, change), image in zip(pairs, images, strict=True):
        image = scale * image + (signs[:used] * (factors[:used] @ moved)) @ factors[:used]
        if (expected := moved @ image) > 0 and (found := moved @ change) > 0:
            factors[used], factors[used + 1] = change / np.sqrt(found), image / np.sqrt(expected)
            used += 2
    return scale, factors[:used], signs[:used]


class DenseHessian(ApproximateHessian):
    """A dense matrix. Its model's minimum is exact, however the variables are correlated."""

    is_full = True

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix

    def least(
        self, x: Floats, gradient: Floats, ridge: Floats, lasso: Floats, pairs: Sequence[Pair]
    ) -> Floats:
        # Zeros whose slopes are well within their lassos can wait for a later step.
        some = np.flatnonzero((x != 0) | (np.abs(gradient) >= 0.8 * lasso))
        matrix = coordinates.submatrix(self.matrix, some)
        if pairs:
            images = np.array([moved for moved, _ in pairs]) @ self.matrix
            scale, factors, signs = _corrections(pairs, images)
            matrix *= scale
            matrix += (factors[:, some].T * signs) @ factors[:, some]
        matrix.reshape(-1)[:: len(some) + 1] += ridge[some]
        z = x.copy()
        z[some] = self._least(matrix, x[some], gradient[some], lasso[some])
        return z

    @staticmethod
    def _least(matrix: Floats, x: Floats, gradient: Floats, lasso: Floats) -> Floats:
        if not lasso.any():
            return x - Cholesky(matrix)(gradient)
        z, slopes = x.copy(), gradient.copy()
        # Sweeps find the non-zeros and their signs; a factorisation then finds their values.
        for done in range(_MOST_ROUNDS):
            if not coordinates.sweep(matrix, lasso, z, slopes, 10 + len(x) // 20) and done:
                break
            free = np.flatnonzero((z != 0) | (lasso == 0))
            if len(free):
                values = z[free]
                upper = Cholesky(coordinates.submatrix(matrix, free)).upper
                pull = slopes[free] + lasso[free] * np.sign(values)
                coordinates.settle(np.ascontiguousarray(upper), lasso[free], values, pull)
                z[free] = values
                slopes = gradient + matrix @ (z - x)
        return z


def lasso_step_by_root(
    root: Floats, x: Floats, gradient: Floats, lasso: Floats, movable: Mask
) -> tuple[Floats, bool]:
    """The step d that minimises gradient @ d + |root @ d| ** 2 / 2 + lasso @ |x + d|.

    An active-set method that never forms the matrix, and so bears the square of the conditioning.
    It also says whether the signs settled.
    """
    step, signs = np.zeros_like(x), np.sign(x)

    def slopes() -> Floats:
        return gradient + (root @ step) @ root

    for done in range(_MOST_ROUNDS):
        entering = movable & (signs == 0) & (np.abs(slopes()) > lasso * (1 + _TIE))
        tried = np.where(entering, -np.sign(slopes()), signs)
        free = np.flatnonzero(movable & ((tried != 0) | (lasso == 0)))
        if not len(free):
            return step, True
        upper, pull = triangle_of_columns(root, free), (slopes() + lasso * tried)[free]
        if not lasso.any():
            step[free] = -cho_solve((upper, False), pull, check_finite=False)
            return step, True
        z = (x + step + 1e-200 * entering * tried)[free]  # a zero enters with a sign
        coordinates.settle(upper := np.array(upper, order="C"), lasso[free], z, pull)
        # Once more for the step itself, which has digits that x + step rounds away.
        step[free] = z - x[free]
        pull = np.where((z != 0) | (lasso[free] == 0), (slopes() + lasso * tried)[free], 0.0)
        step[free] -= cho_solve((upper, False), pull, check_finite=False)
        before, signs = signs, np.sign(x + step)
        if done and np.array_equal(before * lasso, signs * lasso):
            return step, True
    return step, False


class DiagonalHessian(ApproximateHessian):
    """For variables in rows that each begin with an intercept, which `means` centres the rest on.

    B is diagonal once each intercept has taken in its row's other variables times their means.
    """

    is_full = False

    def __init__(self, diagonal: Floats, means: Floats) -> None:
        self.diagonal, self.means, self.width = diagonal.ravel(), means.ravel(), means.shape[1]

    def least(
        self, x: Floats, gradient: Floats, ridge: Floats, lasso: Floats, pairs: Sequence[Pair]
    ) -> Floats:
        involved = (x != 0) | (np.abs(self._centred(gradient)) >= 0.9 * lasso)
        for moved, _ in pairs:
            involved |= moved != 0
        some = np.flatnonzero(involved)
        means, diagonal = self.means[some], self.diagonal[some]
        bounds = np.searchsorted(some, np.arange(0, len(x) + 1, self.width))
        leads, lengths = bounds[:-1], np.diff(bounds)  # an intercept has no lasso, so is involved

        def absorb(step: Floats, sign: float) -> Floats:
            step[leads] += sign * np.add.reduceat(means * step, leads)
            return step

        def centred(vector: Floats) -> Floats:
            return np.asarray(vector.take(some) - means * vector[:: self.width].repeat(lengths))

        pairs = [(absorb(moved.take(some), 1), centred(change)) for moved, change in pairs]
        images = np.reshape([moved * diagonal for moved, _ in pairs], (len(pairs), len(some)))
        scale, factors, signs = _corrections(pairs, images)
        model = LowRankModel(scale * diagonal + ridge[some], factors.T.copy(), signs, lasso[some])
        z, found = x.copy(), model.least(x[some], centred(gradient))
        found[leads] = x[some[leads]] + absorb(found - x[some], -1)[leads]
        z[some] = found
        return z

    def _centred(self, gradient: Floats) -> Floats:
        centred: Floats = gradient - self.means * np.repeat(gradient[:: self.width], self.width)
        return centred


class SparseHessian(ApproximateHessian):
    """R'R for a sparse R in compressed columns, the first an intercept's. It is never formed."""

    is_full = True

    def __init__(self, root: Any) -> None:
        self.root, first = root, root[:, [0]].toarray()[:, 0]
        self.length = float(np.linalg.norm(first)) or 1.0
        self.means = first @ root / self.length

    def least(
        self, x: Floats, gradient: Floats, ridge: Floats, lasso: Floats, pairs: Sequence[Pair]
    ) -> Floats:
        lead = gradient[0] / self.length
        centred = gradient - self.means * lead
        some = 1 + np.flatnonzero(((x != 0) | (np.abs(centred) >= 0.8 * lasso))[1:])
        model = SparseModel(self.root[:, some], self.means[some], ridge[some], lasso[some])
        z = x.copy()
        z[some] = model.least(x[some], centred[some])
        z[0] -= (lead + self.means @ (z - x)) / self.length
        return z
