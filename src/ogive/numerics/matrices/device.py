"""The design matrix for a dense X that stays on its device, such as a GPU.

It is written in the array API standard, whose functions are in `xp`, so it serves PyTorch, CuPy
and JAX alike. The host is the CPU's side. Arguments and results are NumPy arrays on the host,
unless they are annotated `Any`. See `Design` for what the inherited operations compute.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial, reduce, wraps
from itertools import starmap
from operator import add
from typing import Any, Final, Self, TypeVar, cast

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive._util.errors import InputError
from ogive.numerics.kernels.passes import Targets
from ogive.numerics.matrices import logit_formulas
from ogive.numerics.matrices.dense import CENTRE_ROWS, LEVERAGE_ROWS, Dense
from ogive.numerics.matrices.design import (
    EMPTY,
    LEAST_MEAN_SQUARE,
    LEVERAGE_CAP,
    Design,
    spread_over,
)
from ogive.numerics.matrices.foreign import Device
from ogive.numerics.optimize.objective import Preconditioner

_CHUNK_ENTRIES: Final = 2**26  # 0.5 GB in double precision
_KEPT_SHARE: Final = 0.25  # of the free memory, that a centred copy of X may take
# A Hessian is singular if the earlier coefficients leave less than this share of a diagonal entry.
_LEAST_PIVOT: Final = 1e-10

Method = TypeVar("Method", bound=Callable[..., Any])


def _on_device(method: Method) -> Method:
    """Run a method in its device's context, which each thread must enter for itself."""

    @wraps(method)
    def entered(self: "OnDevice", *arguments: Any, **keywords: Any) -> Any:
        with self.device.active():
            return method(self, *arguments, **keywords)

    return cast(Method, entered)


def _row_slices(n_rows: int, row_entries: int) -> Iterator[slice]:
    """Chunks of rows that are small enough for arrays with `row_entries` numbers in each row."""
    step = max(1, _CHUNK_ENTRIES // row_entries)
    return (slice(low, min(low + step, n_rows)) for low in range(0, n_rows, step))


class OnDevice(Design):
    """A matrix whose products run on its device in double precision, a chunk of rows at a time.

    A device reads a row far faster than the host could receive one number about it. So the work on
    single rows that a fit repeats (losses, second derivatives, the drawing of subsamples) is done
    there too, and each method waits for the device only at its end.
    """

    def __init__(self, values: Any, device: Device, centre: Floats | None = None) -> None:
        if values.ndim != 2:
            raise InputError(
                f"X must have rows and columns, but its shape is {tuple(values.shape)}."
            )
        if device.xp.isdtype(values.dtype, "complex floating"):
            raise InputError("X must be an array of real numbers.")
        self.values = values
        self.device = device
        self.xp = device.xp
        self.n_rows, self.row_cost = values.shape
        self.width = 1 + values.shape[1]
        self.centre = np.zeros(self.width - 1) if centre is None else centre
        try:
            with device.active():
                self._centre = device.send(self.centre)
        except (TypeError, ValueError) as error:
            raise InputError(f"X's device lacks double precision: {error}") from None
        #: The labels, weights and offset that were last sent, each beside its copy on the device.
        self._sent_columns: dict[str, tuple[Array, Any]] = {}

    # Reading rows

    def _less_centre(self, rows: Any) -> Any:
        """Some rows of X - centre, in double precision."""
        xp = self.xp
        if not self.centre.any():
            return xp.astype(rows, xp.float64, copy=False)
        if rows.dtype != xp.float32:  # the subtraction widens float32, without another copy
            rows = xp.astype(rows, xp.float64, copy=False)
        return rows - self._centre

    @cached_property
    def _kept(self) -> Any:
        """All of X - centre, if there is room to keep it. That halves the cost of a pass."""
        entries = self.n_rows * self.width
        has_room = (
            entries <= _CHUNK_ENTRIES or 8 * entries < _KEPT_SHARE * self.device.free_memory()
        )
        return self._less_centre(self.values) if has_room else None

    def _chunks(self, row_entries: int) -> Iterator[tuple[slice, Any]]:
        """Each chunk's slice of the rows, and those rows of X - centre.

        `row_entries` is the width of the arrays that the caller makes from a chunk.
        """
        if self._kept is None:
            row_entries = max(row_entries, self.width)
        for rows in _row_slices(self.n_rows, row_entries):
            if self._kept is None:
                yield rows, self._less_centre(self.values[rows, :])
            else:
                yield rows, self._kept[rows, :]

    def _chunks_with_predictors(
        self, coef: Floats, offset: Floats, row_entries: int = 0
    ) -> Iterator[tuple[slice, Any, Any]]:
        """Each chunk's slice, its X - centre, and its (rows, len(coef)) linear predictors."""
        intercepts = self.device.send(coef[:, 0])
        slopes = self.device.send(coef[:, 1:])  # apart, since aligned rows multiply faster
        for rows, chunk in self._chunks(max(row_entries, 2 * len(coef))):
            eta = chunk @ slopes.T + intercepts
            if len(offset):
                eta = eta + self._sent_column("offset", offset)[rows, :]
            yield rows, chunk, eta

    def _uncentred_rows(self, chosen: Ints) -> Any:
        return self.xp.take(self.values, self.device.send(chosen), axis=0)

    def _sent_column(self, role: str, values: Array) -> Any:
        """The labels, weights or offset as a column on the device, sent only when they change."""
        earlier, sent = self._sent_columns.get(role, (EMPTY, None))
        if earlier.ctypes.data != values.ctypes.data:  # by address, as callers pass new views
            if values.dtype.kind == "i":  # labels travel short, but PyTorch's indices are long
                sent = self.device.send(values[:, None].astype(np.int16))
                sent = self.xp.astype(sent, self.xp.int64)
            else:
                sent = self.device.send(values[:, None])
            self._sent_columns[role] = values, sent
        return sent

    def _weights(self, targets: Targets, rows: slice) -> Any:
        return (
            self._sent_column("weights", targets.weights)[rows, :] if len(targets.weights) else 1.0
        )

    def _fetch(self, array: Any) -> Floats:
        """An array on the host, in C order and writable."""
        on_host: Floats = np.require(self.device.fetch(array), requirements=["C", "W"])
        return on_host

    def _total(self, terms: Iterable[Any]) -> Floats:
        """The sum of the chunks' arrays, added on the device and then fetched."""
        return self._fetch(reduce(add, terms))

    def _joined(self, by_chunk: list[Any]) -> Any:
        """The chunks' arrays one after another, on the device."""
        return by_chunk[0] if len(by_chunk) == 1 else self.xp.concat(by_chunk, axis=0)

    # Other rows and columns

    def _with_same_rows(self, values: Any, centre: Floats) -> Self:
        """Another design of these rows, which shares the labels and weights that were sent."""
        design = type(self)(values, self.device, centre)
        design._sent_columns = self._sent_columns
        return design

    @_on_device
    def centred(self) -> Self:
        subsample = self.device.fetch(self._uncentred_rows(spread_over(self.n_rows, CENTRE_ROWS)))
        return self._with_same_rows(self.values, Dense(subsample).centred().centre)

    @_on_device
    def take(self, chosen: Ints) -> Self:
        return type(self)(self._uncentred_rows(chosen), self.device, self.centre)

    @_on_device
    def select(self, columns: Ints) -> Self:
        if len(columns) == len(self.centre):
            return self
        values = self.xp.take(self.values, self.device.send(columns), axis=1)
        return self._with_same_rows(values, self.centre[columns])

    @_on_device
    def block(self, chosen: Ints) -> Floats:
        block = np.ones((len(chosen), self.width))
        for rows, chunk in self.take(chosen)._chunks(self.width):
            block[rows, 1:] = self.device.fetch(chunk)
        return block

    typical_sizes = Dense.typical_sizes

    @_on_device
    def first_not_finite(self) -> tuple[int, int, float] | None:
        for rows, chunk in type(self)(self.values, self.device)._chunks(self.width):
            bad_rows, bad_columns = self.xp.nonzero(~self.xp.isfinite(chunk))
            if bad_rows.shape[0]:
                row = int(bad_rows[0])
                column = int(bad_columns[0])
                return rows.start + row, column, float(chunk[row, column])
        return None

    # Products

    @_on_device
    def device_predictors(self, coef: Floats, offset: Floats = EMPTY) -> Any:
        """The linear predictors, of shape (n_rows, len(coef)), left on the device."""
        return self._joined([eta for _, _, eta in self._chunks_with_predictors(coef, offset)])

    @_on_device
    def linear_predictors(self, coef: Floats, offset: Floats = EMPTY) -> Floats:
        if not self.n_rows:
            return np.empty((0, len(coef)) if len(coef) > 1 else 0)
        eta = self._fetch(self.device_predictors(coef, offset))
        return eta if len(coef) > 1 else eta[:, 0]

    def _sums(self, factors: Any, chunk: Any) -> Any:
        """``factors.T @ [1, chunk]``"""
        return self.xp.concat([self.xp.sum(factors, axis=0)[:, None], factors.T @ chunk], axis=1)

    @_on_device
    def sums(self, factors: Floats) -> Floats:
        sent = self.device.send(factors.reshape(self.n_rows, -1))
        return self._total(self._sums(sent[rows, :], chunk) for rows, chunk in self._chunks(1))

    @property
    @_on_device
    def column_sums(self) -> Floats:
        ones = self.xp.ones_like
        sums = self._total(self._sums(ones(chunk[:, :1]), chunk) for _, chunk in self._chunks(1))
        return np.asarray(sums[0])

    def _moments(self, weighted_chunks: Iterable[tuple[Any, Any]]) -> tuple[Floats, Floats]:
        sums, squares = self._total(
            self.xp.stack([self._sums(weights, chunk), self._sums(weights, chunk * chunk)])
            for weights, chunk in weighted_chunks
        )
        return sums, squares

    @_on_device
    def moments(self, weights: Floats) -> tuple[Floats, Floats]:
        sent = self.device.send(weights)
        return self._moments((sent[rows, :], chunk) for rows, chunk in self._chunks(self.width))

    def _gram(self, factors: Any, chunk: Any) -> Any:
        """A'A, where A has a copy of [1, chunk] times each column of `factors`, side by side."""
        xp = self.xp
        rows = xp.concat([xp.ones_like(factors[:, :1]), chunk], axis=1)
        scaled = xp.reshape(factors[:, :, None] * rows[:, None, :], (rows.shape[0], -1))
        return scaled.T @ scaled

    @_on_device
    def gram(self, chosen: Ints, weights: Floats, single_precision: bool = False) -> Floats:
        if not len(chosen):
            return np.zeros((self.width, self.width))
        roots = self.device.send(np.sqrt(weights)[:, None])
        return self._total(
            self._gram(roots[rows, :], self._less_centre(self._uncentred_rows(chosen[rows])))
            for rows in _row_slices(len(chosen), self.width)
        )

    @_on_device
    def row_products(self, weights: Floats) -> Floats:
        roots = np.sqrt(weights)

        def of_strip(columns: Ints) -> Any:
            strip = self.select(columns)
            scaled = strip._less_centre(strip.values) * self.device.send(roots[columns])
            return scaled @ scaled.T

        n_strips = 1 + self.n_rows * self.width // _CHUNK_ENTRIES
        return self._total(map(of_strip, np.array_split(np.arange(self.width - 1), n_strips)))

    # The logit's loss and its derivatives

    @_on_device
    def loss_and_gradient(self, coef: Floats, targets: Targets) -> tuple[float, Floats]:
        xp = self.xp
        labels = self._sent_column("labels", targets.labels)

        def of_chunk(rows: slice, chunk: Any, eta: Any) -> Any:
            """The flattened gradient and then the loss, so that one transfer fetches both."""
            weights = self._weights(targets, rows)
            loss, derivatives = logit_formulas.cross_entropy(xp, eta, labels[rows, :], weights)
            gradient = self._sums(derivatives, chunk)
            return xp.concat([xp.reshape(gradient, (-1,)), xp.reshape(loss, (1,))])

        sums = self._total(starmap(of_chunk, self._chunks_with_predictors(coef, targets.offset)))
        return float(sums[-1]), sums[:-1].reshape(coef.shape)

    def _working_weights(
        self, coef: Floats, targets: Targets, row_entries: int = 0
    ) -> Iterator[tuple[Any, Any]]:
        """Each chunk's ``weight * p * (1 - p)`` of shape (rows, len(coef)), and the chunk."""
        for rows, chunk, eta in self._chunks_with_predictors(coef, targets.offset, row_entries):
            yield logit_formulas.variances(self.xp, eta) * self._weights(targets, rows), chunk

    @_on_device
    def working_moments(self, coef: Floats, targets: Targets) -> tuple[Floats, Floats]:
        """`moments` under each linear predictor's working weights, ``weight * p * (1 - p)``."""
        return self._moments(self._working_weights(coef, targets, self.width))

    @_on_device
    def hessian(self, coef: Floats, targets: Targets) -> Floats:
        """The loss's second derivatives by the coefficients, class after class.

        Off the diagonal, block j, k of a softmax's is -Σ weight p_j p_k z z'. The diagonal blocks
        follow, since each row of blocks sums to zero.
        """
        xp = self.xp
        if len(coef) == 1:
            weighted = self._working_weights(coef, targets, self.width)
            return self._total(self._gram(xp.sqrt(weights), chunk) for weights, chunk in weighted)

        def of_chunk(rows: slice, chunk: Any, eta: Any) -> Any:
            probabilities = xp.exp(logit_formulas.log_probabilities(xp, eta))
            return self._gram(probabilities * self._weights(targets, rows) ** 0.5, chunk)

        chunks = self._chunks_with_predictors(coef, targets.offset, coef.size)
        hessian = self._total(-products for products in starmap(of_chunk, chunks))
        blocks = hessian.reshape(*coef.shape, *coef.shape)
        for k in range(len(coef)):
            blocks[k, :, k] = 0.0
            blocks[k, :, k] = -blocks[k].sum(axis=1)
        return hessian

    @_on_device
    def inverse(self, hessian: Floats) -> Preconditioner | None:
        """A function that solves with a Hessian on the device; None if that is nearly singular."""
        xp = self.xp
        matrix = self.device.send(hessian)
        try:
            lower = xp.linalg.cholesky(matrix)
        except (RuntimeError, ValueError):  # PyTorch's error, and NumPy's. The others give NaN.
            return None
        if not xp.all(xp.linalg.diagonal(lower) ** 2 > _LEAST_PIVOT * xp.linalg.diagonal(matrix)):
            return None
        # The standard has no triangular solve. Rows of unit length keep the pivoting free of units.
        scales = xp.linalg.diagonal(matrix) ** -0.5
        root = xp.linalg.inv(lower * scales[:, None]) * scales
        return partial(self._solution, root)

    @_on_device
    def _solution(self, root: Any, gradient: Floats) -> Floats:
        """``root.T @ root @ gradient``, where `root` is the Cholesky factor's inverse."""
        return self._fetch((root @ self.device.send(gradient)) @ root)

    # Subsamples

    @cached_property
    @_on_device
    def _leverage(self) -> Any:
        """`approximate_leverage`, left on the device. Its cap is on whole rows."""
        xp = self.xp
        subsample = self._less_centre(self._uncentred_rows(spread_over(self.n_rows, LEVERAGE_ROWS)))
        precisions = 1 / (xp.mean(subsample * subsample, axis=0) + LEAST_MEAN_SQUARE)
        chunks = self._chunks(self.width)
        lengths = self._joined([(chunk * chunk) @ precisions for _, chunk in chunks])
        cap = LEVERAGE_CAP + self.width
        return 1 + xp.where(lengths < cap, lengths, cap)  # which also replaces NaN

    @cached_property
    @_on_device
    def approximate_leverage(self) -> Floats:
        return self._fetch(self._leverage)

    def _draw(self, importance: Any, count: int) -> tuple[Ints, Floats]:
        """Draw `count` rows, with probabilities proportional to `importance` times leverage.

        Those products are laid end to end, and one row is drawn from each of `count` equal strata,
        so an important row can come several times. It returns the rows and their
        inverse-probability weights, which make a sum over them unbiased.
        """
        xp = self.xp
        sizes = importance * self._leverage + 1e-300
        step = xp.sum(sizes) / count
        positions = self.device.send(np.arange(count) + np.random.default_rng(0).random(count))
        chosen = xp.searchsorted(xp.cumulative_sum(sizes), positions * step)
        chosen = xp.where(chosen < self.n_rows, chosen, self.n_rows - 1)
        factors = step / xp.take(sizes, chosen)
        return self.device.fetch(chosen).astype(np.intp), self._fetch(factors)

    @_on_device
    def draw_by_class(self, by_label: Floats, targets: Targets, count: int) -> tuple[Ints, Floats]:
        """Draw up to `count` distinct rows, and return them with inverse-probability weights.

        A row's probability is proportional to ``weight * by_label[label]`` times its leverage.
        """
        labels = self._sent_column("labels", targets.labels)[:, 0]
        importance = self.xp.take(self.device.send(by_label), labels)[:, None]
        importance = importance * self._weights(targets, slice(None))
        chosen, factors = self._draw(importance[:, 0], count)
        distinct, indices = np.unique(chosen, return_inverse=True)
        return distinct, np.bincount(indices, factors).astype(np.float64)

    @_on_device
    def working_weight_totals(self, coef: Floats, targets: Targets) -> Floats:
        """The sum of ``weight * p * (1 - p)`` over the rows, for each linear predictor."""
        weighted = self._working_weights(coef, targets)
        return self._total(self.xp.sum(weights, axis=0) for weights, _ in weighted)

    @_on_device
    def draw_by_working_weight(
        self, by_predictor: Floats, coef: Floats, targets: Targets, count: int
    ) -> tuple[Ints, Floats]:
        """Draw `count` rows, which may repeat, and return them with inverse-probability weights.

        A row's probability is proportional to its leverage times its working weights, summed over
        the linear predictors with the multipliers `by_predictor`.
        """
        sent = self.device.send(by_predictor)
        importance = [weights @ sent for weights, _ in self._working_weights(coef, targets)]
        return self._draw(self._joined(importance), count)
