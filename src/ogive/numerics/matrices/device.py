"""A dense matrix that stays on its device, such as a GPU, through the array API standard."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial, reduce, wraps
from operator import add
from typing import Any, Self, TypeVar, cast

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive._util.errors import InputError
from ogive.numerics.kernels.passes import Targets
from ogive.numerics.matrices import logit_formulas as softmax
from ogive.numerics.matrices.dense import Dense
from ogive.numerics.matrices.design import EMPTY, LEVERAGE_CAP, Design, spread_over
from ogive.numerics.matrices.foreign import Device
from ogive.numerics.optimize.objective import Metric

_CHUNK_ENTRIES = 2**26  # 0.5 GB in double precision
_KEPT_SHARE = 0.25  # of the free memory, that a copy of X may take
_LEAST_PIVOT = 1e-10  # the share of a coefficient's curvature that the earlier ones leave

Method = TypeVar("Method", bound=Callable[..., Any])


def _on_device(method: Method) -> Method:
    """Run a method in its device's context, which each thread must enter for itself."""

    @wraps(method)
    def entered(self: "OnDevice", *arguments: Any, **keywords: Any) -> Any:
        with self.device.active():
            return method(self, *arguments, **keywords)

    return cast(Method, entered)


class OnDevice(Design):
    """Products run on the device in double precision, a chunk of rows at a time.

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
        if rows.dtype != xp.float32:  # which the subtraction widens, without another copy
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
        """X - centre in runs of rows. The caller's own arrays have `row_entries` for each row."""
        if self._kept is None:
            row_entries = max(row_entries, self.width)
        step = max(1, _CHUNK_ENTRIES // row_entries)
        for low in range(0, self.n_rows, step):
            part = slice(low, min(low + step, self.n_rows))
            if self._kept is None:
                yield part, self._less_centre(self.values[part, :])
            else:
                yield part, self._kept[part, :]

    def _scored_chunks(
        self, coef: Floats, offset: Floats, row_entries: int = 0
    ) -> Iterator[tuple[slice, Any, Any]]:
        """The same, with each chunk's linear predictors: a column for each row of `coef`."""
        intercepts = self.device.send(coef[:, 0])
        slopes = self.device.send(coef[:, 1:])  # apart, since aligned rows multiply faster
        for part, chunk in self._chunks(max(row_entries, 2 * len(coef))):
            scores = chunk @ slopes.T + intercepts
            if len(offset):
                scores = scores + self._column("offset", offset)[part, :]
            yield part, chunk, scores

    def _rows(self, chosen: Ints) -> Any:
        return self.xp.take(self.values, self.device.send(chosen), axis=0)

    def _column(self, role: str, values: Array) -> Any:
        """A vector that every pass needs, as a column that is sent only once."""
        earlier, sent = self._sent_columns.get(role, (EMPTY, None))
        if earlier.ctypes.data != values.ctypes.data:  # each block has its own view of it
            if values.dtype.kind == "i":  # labels travel short, but PyTorch's indices are long
                sent = self.device.send(values[:, None].astype(np.int16))
                sent = self.xp.astype(sent, self.xp.int64)
            else:
                sent = self.device.send(values[:, None])
            self._sent_columns[role] = values, sent
        return sent

    def _weights(self, targets: Targets, part: slice) -> Any:
        return self._column("weights", targets.weights)[part, :] if len(targets.weights) else 1.0

    def _total(self, terms: Iterable[Any]) -> Floats:
        """The sum of the chunks' arrays, on the host."""
        total: Floats = np.require(self.device.fetch(reduce(add, terms)), requirements=["C", "W"])
        return total

    def _joined(self, parts: list[Any]) -> Any:
        """The chunks' rows, on the device."""
        return parts[0] if len(parts) == 1 else self.xp.concat(parts, axis=0)

    # Other rows and columns

    def _with_same_rows(self, values: Any, centre: Floats) -> Self:
        design = type(self)(values, self.device, centre)
        design._sent_columns = self._sent_columns
        return design

    @_on_device
    def centred(self) -> Self:
        pilot = self.device.fetch(self._rows(spread_over(self.n_rows, 21)))
        return self._with_same_rows(self.values, Dense(pilot).centred().centre)

    @_on_device
    def take(self, chosen: Ints) -> Self:
        return type(self)(self._rows(chosen), self.device, self.centre)

    @_on_device
    def select(self, columns: Ints) -> Self:
        if len(columns) == len(self.centre):
            return self
        values = self.xp.take(self.values, self.device.send(columns), axis=1)
        return self._with_same_rows(values, self.centre[columns])

    @_on_device
    def block(self, chosen: Ints) -> Floats:
        block = np.ones((len(chosen), self.width))
        for part, chunk in self.take(chosen)._chunks(self.width):
            block[part, 1:] = self.device.fetch(chunk)
        return block

    typical_sizes = Dense.typical_sizes

    @_on_device
    def first_not_finite(self) -> tuple[int, int, float] | None:
        for part, chunk in type(self)(self.values, self.device)._chunks(self.width):
            rows, columns = self.xp.nonzero(~self.xp.isfinite(chunk))
            if rows.shape[0]:
                row = int(rows[0])
                column = int(columns[0])
                return part.start + row, column, float(chunk[row, column])
        return None

    # Products

    @_on_device
    def device_predictors(self, coef: Floats, offset: Floats = EMPTY) -> Any:
        """The linear predictors, of shape (rows, scores), left on the device."""
        return self._joined([scores for _, _, scores in self._scored_chunks(coef, offset)])

    @_on_device
    def linear_predictors(self, coef: Floats, offset: Floats = EMPTY) -> Floats:
        if not self.n_rows:
            return np.empty((0, len(coef)) if len(coef) > 1 else 0)
        scores = self._total([self.device_predictors(coef, offset)])
        return scores if len(coef) > 1 else scores[:, 0]

    def _sums(self, factors: Any, chunk: Any) -> Any:
        """factors' @ [1, chunk]"""
        return self.xp.concat([self.xp.sum(factors, axis=0)[:, None], factors.T @ chunk], axis=1)

    @_on_device
    def sums(self, factors: Floats) -> Floats:
        sent = self.device.send(factors.reshape(self.n_rows, -1))
        return self._total(self._sums(sent[part, :], chunk) for part, chunk in self._chunks(1))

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
        return self._moments((sent[part, :], chunk) for part, chunk in self._chunks(self.width))

    def _gram(self, factors: Any, chunk: Any) -> Any:
        """Z'Z, where Z has a copy of [1, chunk] times each column of `factors`, side by side."""
        xp = self.xp
        rows = xp.concat([xp.ones_like(factors[:, :1]), chunk], axis=1)
        scaled = xp.reshape(factors[:, :, None] * rows[:, None, :], (rows.shape[0], -1))
        return scaled.T @ scaled

    @_on_device
    def gram(self, chosen: Ints, weights: Floats, rough: bool = False) -> Floats:
        if not len(chosen):
            return np.zeros((self.width, self.width))
        roots = self.device.send(np.sqrt(weights)[:, None])
        step = max(1, _CHUNK_ENTRIES // self.width)
        parts = (slice(low, min(low + step, len(chosen))) for low in range(0, len(chosen), step))
        return self._total(
            self._gram(roots[part, :], self._less_centre(self._rows(chosen[part])))
            for part in parts
        )

    @_on_device
    def row_products(self, weights: Floats) -> Floats:
        roots = np.sqrt(weights)

        def of_strip(columns: Ints) -> Any:
            strip = self.select(columns)
            scaled = strip._less_centre(strip.values) * self.device.send(roots[columns])
            return scaled @ scaled.T

        strips = 1 + self.n_rows * self.width // _CHUNK_ENTRIES
        return self._total(map(of_strip, np.array_split(np.arange(self.width - 1), strips)))

    # The logit's loss and its derivatives

    @_on_device
    def loss_and_gradient(self, coef: Floats, targets: Targets) -> tuple[float, Floats]:
        xp = self.xp
        labels = self._column("labels", targets.labels)

        def of_chunk(part: slice, chunk: Any, scores: Any) -> Any:
            weights = self._weights(targets, part)
            loss, derivatives = softmax.cross_entropy(xp, scores, labels[part, :], weights)
            gradient = self._sums(derivatives, chunk)
            return xp.concat([xp.reshape(gradient, (-1,)), xp.reshape(loss, (1,))])

        sums = self._total(of_chunk(*run) for run in self._scored_chunks(coef, targets.offset))
        return float(sums[-1]), sums[:-1].reshape(coef.shape)

    def _curvatures(
        self, coef: Floats, targets: Targets, row_entries: int = 0
    ) -> Iterator[tuple[Any, Any]]:
        """Each chunk's weight * p * (1 - p), with a column for each score, and the chunk."""
        for part, chunk, scores in self._scored_chunks(coef, targets.offset, row_entries):
            yield softmax.variances(self.xp, scores) * self._weights(targets, part), chunk

    @_on_device
    def working_moments(self, coef: Floats, targets: Targets) -> tuple[Floats, Floats]:
        """`moments` under weight * p * (1 - p) for each score."""
        return self._moments(self._curvatures(coef, targets, self.width))

    @_on_device
    def hessian(self, coef: Floats, targets: Targets) -> Floats:
        """The loss's second derivatives by the coefficients, class after class.

        Block j, k of a softmax's is -Σ weight p_j p_k x x'. Each row of blocks sums to zero.
        """
        xp = self.xp
        if len(coef) == 1:
            curvatures = self._curvatures(coef, targets, self.width)
            return self._total(self._gram(xp.sqrt(weights), chunk) for weights, chunk in curvatures)

        def of_chunk(part: slice, chunk: Any, scores: Any) -> Any:
            probabilities = xp.exp(softmax.log_probabilities(xp, scores))
            return self._gram(probabilities * self._weights(targets, part) ** 0.5, chunk)

        chunks = self._scored_chunks(coef, targets.offset, coef.size)
        hessian = self._total(-of_chunk(*run) for run in chunks)
        blocks = hessian.reshape(*coef.shape, *coef.shape)
        for k in range(len(coef)):
            blocks[k, :, k] = 0.0
            blocks[k, :, k] = -blocks[k].sum(axis=1)
        return hessian

    @_on_device
    def inverse(self, hessian: Floats) -> Metric | None:
        """A function that solves with a Hessian here; None if that is singular but for rounding."""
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
        return self._total([(root @ self.device.send(gradient)) @ root])

    # Subsamples

    @cached_property
    @_on_device
    def _unusualness(self) -> Any:
        xp = self.xp
        pilot = self._less_centre(self._rows(spread_over(self.n_rows, 1024)))
        precisions = 1 / (xp.mean(pilot * pilot, axis=0) + 1e-200)
        chunks = self._chunks(self.width)
        lengths = self._joined([(chunk * chunk) @ precisions for _, chunk in chunks])
        most = LEVERAGE_CAP + self.width
        return 1 + xp.where(lengths < most, lengths, most)  # which also replaces NaN

    @cached_property
    @_on_device
    def approximate_leverage(self) -> Floats:
        return self._total([self._unusualness])

    def _draw(self, importance: Any, count: int) -> tuple[Ints, Floats]:
        """`count` rows, with chances in proportion to `importance` times their unusualness.

        One is drawn from each equal stretch of that mass, so a heavy row can come several times.
        The factors that come with the rows make a sum over them unbiased.
        """
        xp = self.xp
        mass = importance * self._unusualness + 1e-300
        step = xp.sum(mass) / count
        marks = self.device.send(np.arange(count) + np.random.default_rng(0).random(count))
        chosen = xp.searchsorted(xp.cumulative_sum(mass), marks * step)
        chosen = xp.where(chosen < self.n_rows, chosen, self.n_rows - 1)
        factors = step / xp.take(mass, chosen)
        return self.device.fetch(chosen).astype(np.intp), self._total([factors])

    @_on_device
    def draw_by_class(self, by_label: Floats, targets: Targets, count: int) -> tuple[Ints, Floats]:
        """Up to `count` distinct rows and their factors, favoured by weight * by_label[label]."""
        labels = self._column("labels", targets.labels)[:, 0]
        importance = self.xp.take(self.device.send(by_label), labels)[:, None]
        importance = importance * self._weights(targets, slice(None))
        chosen, factors = self._draw(importance[:, 0], count)
        distinct, places = np.unique(chosen, return_inverse=True)
        return distinct, np.bincount(places, factors).astype(np.float64)

    @_on_device
    def working_weight_totals(self, coef: Floats, targets: Targets) -> Floats:
        """The sum of weight * p * (1 - p) for each score."""
        curvatures = self._curvatures(coef, targets)
        return self._total(self.xp.sum(weights, axis=0) for weights, _ in curvatures)

    @_on_device
    def draw_by_working_weight(
        self, by_score: Floats, coef: Floats, targets: Targets, count: int
    ) -> tuple[Ints, Floats]:
        """`count` rows and their factors, favoured by Σ by_score * weight * p * (1 - p)."""
        sent = self.device.send(by_score)
        importance = [weights @ sent for weights, _ in self._curvatures(coef, targets)]
        return self._draw(self._joined(importance), count)
