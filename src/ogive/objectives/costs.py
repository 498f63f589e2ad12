"""What the ways to a minimum cost, in entries read from memory.

Methods are chosen by these counts and never by a clock, so a fit is the same on every machine.
"""

import math

from ogive.objectives.data import Data

MOST_HESSIAN_SIZE = 5000  # coefficients; the matrix then takes 200 MB

# A data-centre GPU's work in the same units, of which a millisecond has about four million.
_DEVICE_READ = 0.025  # an entry of X, in a pass
_DEVICE_SCORE = 0.2  # the loss's arithmetic on one linear predictor
_DEVICE_PRODUCT = 2e-4  # a multiplication and an addition, in a product of matrices
_DEVICE_CALL = 2e6  # launching a pass, and waiting for its sums
_FETCHED_SCORE = 100  # bringing one linear predictor to the host, and working on it there


class Costs:
    """For a linear model of some data."""

    def __init__(self, data: Data) -> None:
        self._data, self._design, self._size = data, data.pilot.design, math.prod(data.shape)
        self._is_on_device = data.pilot.on_device is not None
        scores, width = data.shape
        #: An evaluation of the loss and its gradient.
        self.one_pass = data.n_rows * (self._design.row_cost + 20) * (scores + 3) / 4 + 1e5
        #: What one more draw adds to a sampled Hessian.
        self.one_draw = self._design.gram_cost
        #: What it adds to a pass that every row's probabilities are needed on the host.
        self.fetching = 0.0
        if self._is_on_device:
            row = _DEVICE_READ * width + _DEVICE_SCORE * scores + 2 * _DEVICE_PRODUCT * self._size
            self.one_pass = data.n_rows * row + _DEVICE_CALL
            self.one_draw = 2 * _DEVICE_READ * self._size + _DEVICE_PRODUCT * self._size**2
            self.fetching = _FETCHED_SCORE * data.n_rows * self._data.n_classes
        #: The same with what a solver does between two of them.
        self.iteration = self.one_pass + 15 * self._size + 4e5
        #: Whether a Hessian, at least from a sample, is worth its cost.
        self.hessian_pays = self.hessian(8 * self._size) < 100 * self.one_pass

    def hessian(self, draws: float | None = None) -> float:
        """A factorised Hessian, exact or from some rows; infinite if it is too large."""
        if self._size > MOST_HESSIAN_SIZE:
            return math.inf
        return 0.0 if self._data.hessian_is_free else self.factorisation(draws)

    def factorisation(self, draws: float | None = None) -> float:
        """The same for rows in memory, at any size."""
        cubic = self._size**3 * (2 * _DEVICE_PRODUCT if self._is_on_device else 1 / 100)
        return self._products(draws) + 10 * self._size**2 + cubic

    def _products(self, draws: float | None) -> float:
        rows = self._data.n_rows
        if self._is_on_device:  # where a draw is a row, with all its pairs of classes
            return min(rows, draws or rows) * self.one_draw + self.one_pass
        if self._design.is_small_in(self._data.n_classes):
            return rows * self._size * (4 + self._size / 20) + 3e5
        pairs = math.comb(self._data.n_classes, 2)
        terms = pairs * rows
        return min(terms, draws or terms) * self.one_draw + 4 * terms + 1e5 * pairs

    def gram(self, rows: int, share: float) -> float:
        """The Gram matrix of some rows, which has a `share` of the entries of all columns'."""
        if self._is_on_device:
            return rows * share * _DEVICE_PRODUCT * self._design.width**2 + _DEVICE_CALL
        return rows * share * self._design.gram_cost + 1e5

    def row_products(self) -> float:
        """The inner products of all pairs of rows."""
        rows = self._data.n_rows
        cells = rows * (self._design.width - 1)
        if self._is_on_device:
            return cells * (2 * _DEVICE_READ + rows * _DEVICE_PRODUCT)
        return cells * (3 + rows / 40)
