"""The loss of one design matrix at many points, each with its own row weights if need be.

A batch of k points costs two matrix products, which BLAS does several times faster than k passes.
Points x have the shape (k, p), and hold the parameters of `ParameterLayout`: those of each of K
linear predictors in turn, without a softmax's reference class. Any `weights`, of shape (k, rows),
replace the data's own. A *tile* is so few rows that the batch's arrays for it stay in the cache.
"""

from functools import cached_property
from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive.model.families.batch_rows import BatchRows, batch_rows
from ogive.model.families.binary import Binary
from ogive.model.families.multiclass import Softmax
from ogive.numerics.kernels.threads import each, total
from ogive.numerics.optimize.cholesky import log_determinants_and_inverses
from ogive.solve.objectives.data import Block, Data

# The most numbers in the dense copy of the design, and in the products of its pairs of columns.
_MOST_ENTRIES: Final = 2**23
_MOST_PARAMETERS: Final = 256  # with more, a product skips too few of a coded design's zeros
_TILE_ENTRIES: Final = 2**15  # of linear predictors
_FEWEST_FOR_PAIRS: Final = 16  # Gram matrices that repay computing the products of pairs


def can_batch(data: Data, has_firth_penalty: bool = False) -> bool:
    """Whether `BatchLoss` serves: for unordered classes, on a design that is small enough to copy.

    A larger design's passes are long enough to be efficient one at a time.
    """
    width = data.shape[1]
    n_copied = width * (width + 1) // 2 if has_firth_penalty else width
    return (
        isinstance(data, Block)
        and type(data.family) in (Binary, Softmax)
        and (data.n_classes - 1) * width <= _MOST_PARAMETERS
        and data.n_rows * n_copied <= _MOST_ENTRIES
    )


class BatchLoss:
    """The negative log-likelihood of a block of rows, with its gradient and information."""

    def __init__(self, data: Block, fit_intercept: bool) -> None:
        self._data = data
        self._n_linear_predictors = data.n_classes - 1
        design = data.design.block(np.arange(data.n_rows))
        #: The design matrix, transposed.
        self._columns = np.ascontiguousarray(design.T[int(not fit_intercept) :])

    def linear_predictors(self, x: Floats, rows: slice = slice(None)) -> Floats:
        """The linear predictors with any offset, of shape (k, K, rows)."""
        eta = self.changes(x, rows)
        if self._data.offset is not None:
            eta += self._data.offset[rows]
        return eta

    def changes(self, steps: Floats, rows: slice = slice(None)) -> Floats:
        """What some steps in the parameters add to the linear predictors."""
        products = steps.reshape(-1, len(self._columns)) @ self._columns[:, rows]
        return products.reshape(len(steps), self._n_linear_predictors, -1)

    def evaluate(self, x: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
        """The losses and their gradients, of shapes (k,) and (k, p)."""

        def of_tile(rows: slice) -> Floats:
            terms = self._rows(x, rows)
            return self._summed(terms.losses, terms.derivatives, rows, weights)

        sums = total(of_tile, self._tiles(len(x)))
        return sums[:, 0], sums[:, 1:]

    def information(self, x: Floats, weights: Floats | None = None) -> Floats:
        """The expected Hessians, of shape (k, p, p)."""
        is_by_pairs = len(x) >= _FEWEST_FOR_PAIRS and can_batch(self._data, True)
        pairs = self._pair_products if is_by_pairs else None

        def of_tile(rows: slice) -> Floats:
            by_row = self._weighted(self._rows(x, rows).information, rows, weights)
            if pairs is not None:
                return _product(by_row, pairs[:, rows].T)
            columns = self._columns[:, rows]
            grams = [(columns * row) @ columns.T for row in by_row.reshape(-1, by_row.shape[-1])]
            return np.reshape(grams, (*by_row.shape[:-1], -1))

        sums = total(of_tile, self._tiles(len(x)))
        return self._matrices(sums[..., self._pair_numbers] if is_by_pairs else sums)

    def evaluate_with_firth_penalty(self, x: Floats) -> tuple[Floats, Floats]:
        """The losses less half the information's log-determinant, and their gradients.

        The value is infinite where the information is singular. With the products of all pairs of
        columns at hand, X'WX is one matrix product for the whole batch, and so are the leverages.
        """
        pairs = self._pair_products
        tiles = self._tiles(len(x))

        def information_of(rows: slice) -> tuple[BatchRows, Floats]:
            terms = self._rows(x, rows)
            return terms, _product(self._weighted(terms.information, rows), pairs[:, rows].T)

        terms_by_tile, sums = zip(*each(information_of, tiles), strict=True)
        information = self._matrices(np.sum(sums, axis=0)[..., self._pair_numbers])
        log_determinants, covariances = log_determinants_and_inverses(information)
        packed = self._by_pairs(covariances)

        def of_tile(number: int) -> Floats:
            rows = tiles[number]
            terms = terms_by_tile[number]
            of_penalty = terms.determinant_derivatives(_product(packed, pairs[:, rows]))
            return self._summed(terms.losses, terms.derivatives - of_penalty / 2, rows)

        totals = total(of_tile, range(len(tiles)))
        return totals[:, 0] - log_determinants / 2, totals[:, 1:]

    def _tiles(self, n_points: int) -> list[slice]:
        n_rows = self._data.n_rows
        count = -(-n_rows * n_points * self._n_linear_predictors // _TILE_ENTRIES)
        count = min(count + count % 2, n_rows) if count > 1 else 1  # to share out evenly
        return [slice(n_rows * j // count, n_rows * (j + 1) // count) for j in range(count)]

    def _rows(self, x: Floats, rows: slice) -> BatchRows:
        data = self._data
        return batch_rows(data.family, self.linear_predictors(x, rows), data.labels[rows])

    def _weighted(self, by_row: Floats, rows: slice, weights: Floats | None = None) -> Floats:
        """An array of shape (k, ..., rows) times the rows' weights."""
        if weights is not None:
            return by_row * weights[:, rows].reshape(len(by_row), *[1] * (by_row.ndim - 2), -1)
        return by_row if self._data.weights is None else by_row * self._data.weights[rows]

    def _summed(
        self, losses: Floats, derivatives: Floats, rows: slice, weights: Floats | None = None
    ) -> Floats:
        """A tile's loss and then its gradient, in one array of shape (k, 1 + p)."""
        gradients = _product(self._weighted(derivatives, rows, weights), self._columns[:, rows].T)
        values = self._weighted(losses, rows, weights).sum(axis=1, keepdims=True)
        return np.concatenate([values, gradients.reshape(len(values), -1)], axis=1)

    @cached_property
    def _pairs(self) -> tuple[Ints, Ints]:
        """The columns i <= j of each pair."""
        first, second = np.triu_indices(len(self._columns))
        return first, second

    @cached_property
    def _pair_numbers(self) -> Ints:
        """For each entry of a flattened Gram matrix, the number of its pair of columns."""
        first, second = self._pairs
        numbers = np.empty((len(self._columns),) * 2, np.intp)
        numbers[first, second] = numbers[second, first] = np.arange(len(first))
        return numbers.ravel()

    @cached_property
    def _pair_products(self) -> Floats:
        """The product of each pair of columns, of shape (pairs, rows)."""
        columns = self._columns
        products = np.empty((len(self._pairs[0]), columns.shape[1]))
        for j, start in enumerate(self._pair_numbers[:: len(columns) + 1]):
            np.multiply(columns[j], columns[j:], out=products[start : start + len(columns) - j])
        return products

    def _matrices(self, grams: Floats) -> Floats:
        """Matrices of shape (k, p, p), from their flattened blocks of shape (k, K, K, :)."""
        width = len(self._columns)
        size = self._n_linear_predictors * width
        return grams.reshape(*grams.shape[:3], width, width).swapaxes(2, 3).reshape(-1, size, size)

    def _by_pairs(self, matrices: Floats) -> Floats:
        """For each block B of the matrices, the factors on a row z's pairs that sum to z'Bz."""
        shape = self._n_linear_predictors, len(self._columns)
        blocks = matrices.reshape(-1, *shape, *shape).swapaxes(2, 3)
        first, second = self._pairs
        return np.asarray((blocks + blocks.mT)[..., first, second] / (1 + (first == second)))


def _product(stack: Floats, matrix: Floats) -> Floats:
    """``stack @ matrix`` in a single call of BLAS, whatever axes the stack has before its last."""
    return (stack.reshape(-1, len(matrix)) @ matrix).reshape(*stack.shape[:-1], -1)
