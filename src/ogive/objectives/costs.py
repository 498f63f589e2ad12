"""What the ways to a minimum cost, in entries read from memory.

Methods are chosen by these counts and never by a clock, so a fit is the same on every machine.
"""

import math

from ogive.objectives.data import Data

MOST_HESSIAN_SIZE = 5000  # coefficients; the matrix then takes 200 MB


class Costs:
    """For a linear model of some data."""

    def __init__(self, data: Data) -> None:
        self._data, self._design, self._size = data, data.pilot.design, math.prod(data.shape)
        #: An evaluation of the loss and its gradient.
        self.one_pass = data.n_rows * (self._design.row_cost + 20) * (data.shape[0] + 3) / 4 + 1e5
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
        pairs = math.comb(self._data.n_classes, 2)
        terms = pairs * self._data.n_rows
        products = min(terms, draws or terms) * self._design.gram_cost + 4 * terms + 1e5 * pairs
        if self._design.is_small_in(self._data.n_classes):
            products = self._data.n_rows * self._size * (4 + self._size / 20) + 3e5
        return products + 10 * self._size**2 + self._size**3 / 100
