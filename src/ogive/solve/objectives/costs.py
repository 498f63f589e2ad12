"""A cost model for choosing among numerical methods. Its unit is one entry read from memory.

Methods are chosen by these counts and never by a clock, so a fit is the same on every machine.
A millisecond has about four million units. Each formula counts a method's operations. Its factors
are round estimates, tuned on whole fits and not timed singly: they only have to rank methods whose
costs differ severalfold. After changing one, run benchmarks/sweep.py, which races shapes that fall
between the methods, or benchmarks/device.py for a GPU.

A *pass* is one evaluation of the loss and its gradient on all rows.
"""

import math
from typing import Final

from ogive.solve.objectives.data import Data

MOST_HESSIAN_SIZE: Final = 5000  # coefficients; the matrix then takes 200 MB

#: What a diagonal approximation to the Hessian is taken to cost, in iterations.
DIAGONAL_ITERATIONS: Final = 4.0

# The fixed overheads of calls from Python, whatever the size of the problem.
_PASS_CALL: Final = 1e5  # of a pass or a Gram matrix on the threads
_ITERATION_CALL: Final = 4e5  # of a solver's step and line search
_SMALL_HESSIAN_CALL: Final = 3e5

_LOSS_PER_ROW: Final = 20  # its exponential and logarithm
_OUTPUTS_PER_READ: Final = 4  # each linear predictor after the first adds a quarter to a pass
_STEP_PER_COEFFICIENT: Final = 15  # a solver's arithmetic on its vectors
_WEIGHT_PER_TERM: Final = 4  # the working weight of one row and pair of classes
_SMALL_HESSIAN_PER_ENTRY: Final = 4  # forming a row of the matrix whose square is a small Hessian
_COPY_PER_ENTRY: Final = 3  # of X, before its rows' inner products
_HESSIAN_PER_ENTRY: Final = 10  # assembling and scaling it

# How many multiplications BLAS does in the time of one read.
_SMALL_PRODUCT_SPEED: Final = 20
_ROW_PRODUCT_SPEED: Final = 40
_CHOLESKY_SPEED: Final = 100  # counting size ** 3

# A Hessian from so many rows for each coefficient pays if it costs less than so many passes.
_LEAST_DRAWS: Final = 8
_MOST_HESSIAN_PASSES: Final = 100

# A data-centre GPU's work in the same units.
_DEVICE_READ: Final = 0.025  # an entry of X, in a pass
_DEVICE_PREDICTOR: Final = 0.2  # the loss's arithmetic on one linear predictor
_DEVICE_PRODUCT: Final = 2e-4  # a multiplication and an addition, in a product of matrices
_DEVICE_CALL: Final = 2e6  # launching a pass, and waiting for its sums
_FETCHED_PREDICTOR: Final = 100  # bringing a linear predictor to the host, and using it there


def cholesky_cost(size: int) -> float:
    """Assembling and factorising a Hessian of `size` coefficients on the host."""
    return _HESSIAN_PER_ENTRY * size**2 + size**3 / _CHOLESKY_SPEED


class Costs:
    """The estimated costs of the operations that fitting a linear model to `data` can use.

    A *draw* is one term of a sampled Hessian: a row with one pair of classes, or on a GPU a row
    with all pairs.
    """

    def __init__(self, data: Data) -> None:
        self._data = data
        self._design = data.subsample.design
        self._size = math.prod(data.shape)
        self._is_on_device = data.subsample.on_device is not None
        n_linear_predictors, width = data.shape
        per_row = self._design.row_cost + _LOSS_PER_ROW
        reads = 1 + (n_linear_predictors - 1) / _OUTPUTS_PER_READ
        #: An evaluation of the loss and its gradient.
        self.one_pass = data.n_rows * per_row * reads + _PASS_CALL
        #: What one more draw adds to a sampled Hessian.
        self.one_draw = self._design.gram_cost
        #: The extra cost of a pass on a GPU when every row's probabilities are needed on the host.
        self.fetching = 0.0
        if self._is_on_device:
            row = (
                _DEVICE_READ * width
                + _DEVICE_PREDICTOR * n_linear_predictors
                + 2 * _DEVICE_PRODUCT * self._size
            )
            self.one_pass = data.n_rows * row + _DEVICE_CALL
            self.one_draw = 2 * _DEVICE_READ * self._size + _DEVICE_PRODUCT * self._size**2
            self.fetching = _FETCHED_PREDICTOR * data.n_rows * self._data.n_classes
        #: One pass, plus the solver's own work between two passes.
        self.iteration = self.one_pass + _STEP_PER_COEFFICIENT * self._size + _ITERATION_CALL
        sampled_hessian = self.hessian(_LEAST_DRAWS * self._size)
        #: Whether a Hessian, at least from a sample, is worth its cost.
        self.hessian_pays = sampled_hessian < _MOST_HESSIAN_PASSES * self.one_pass

    def hessian(self, draws: float | None = None) -> float:
        """Computing and factorising a Hessian: the exact one, or one from so many `draws`.

        It is infinite if the matrix is too large, and zero if every pass yields it anyway.
        """
        if self._size > MOST_HESSIAN_SIZE:
            return math.inf
        return 0.0 if self._data.hessian_is_free else self.factorisation(draws)

    def factorisation(self, draws: float | None = None) -> float:
        """Computing and factorising a Hessian of any size from rows in memory."""
        if self._is_on_device:
            cubic = 2 * _DEVICE_PRODUCT * self._size**3
            return self._products(draws) + _HESSIAN_PER_ENTRY * self._size**2 + cubic
        return self._products(draws) + cholesky_cost(self._size)

    def _products(self, draws: float | None) -> float:
        """Summing the rows' outer products into a Hessian."""
        rows = self._data.n_rows
        if self._is_on_device:  # where a draw is a row, with all its pairs of classes
            return min(rows, draws or rows) * self.one_draw + self.one_pass
        if self._design.has_small_softmax_hessian(self._data.n_classes):
            per_entry = _SMALL_HESSIAN_PER_ENTRY + self._size / _SMALL_PRODUCT_SPEED
            return rows * self._size * per_entry + _SMALL_HESSIAN_CALL
        pairs = math.comb(self._data.n_classes, 2)
        terms = pairs * rows
        drawn = min(terms, draws or terms)
        return drawn * self.one_draw + _WEIGHT_PER_TERM * terms + _PASS_CALL * pairs

    def gram(self, rows: int, share: float) -> float:
        """Computing a `share` of the entries of X'WX from so many `rows`."""
        if self._is_on_device:
            return rows * share * _DEVICE_PRODUCT * self._design.width**2 + _DEVICE_CALL
        return rows * share * self._design.gram_cost + _PASS_CALL

    def row_products(self) -> float:
        """Computing XX', the inner products of all pairs of rows."""
        rows = self._data.n_rows
        cells = rows * (self._design.width - 1)
        if self._is_on_device:
            return cells * (2 * _DEVICE_READ + rows * _DEVICE_PRODUCT)
        return cells * (_COPY_PER_ENTRY + rows / _ROW_PRODUCT_SPEED)
