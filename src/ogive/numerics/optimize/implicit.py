"""The minimum under a lasso of a quadratic whose matrix is too large to form."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.numerics.kernels import coordinates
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
