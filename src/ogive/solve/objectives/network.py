"""A neural network's penalised loss, and its gradient by backpropagation.

Since ``sigmoid(z) = (1 + tanh(z / 2)) / 2``, a network of sigmoids is one of tanh units with some
weights halved. It is computed in that form, because NumPy's tanh is vectorised in both precisions.
Arrays have a row for each unit and a column for each observation, and hold one chunk at a time.
"""

import copy
from itertools import pairwise
from typing import Final, Self

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.limits import require_memory
from ogive.numerics.kernels.threads import Bounds, each, total
from ogive.numerics.matrices.design import EMPTY, Design, frozen
from ogive.numerics.matrices.device import OnDevice
from ogive.numerics.optimize.objective import Objective, Point, Preconditioner
from ogive.solve.objectives.data import Block

_START_SPREAD: Final = 1.5  # about the standard deviation of a unit's input, at a random start
_CHUNK_ACTIVATIONS: Final = 2**17  # which stay in the cache from the forward pass to the backward
_LEAST_CHUNK_ROWS: Final = 512
# BLAS multiplies about this many entries of a dense copy in the time that a design reads one.
_DENSE_ADVANTAGE: Final = 8
_SINGLE_PRECISION_NOISE: Final = 1e-7  # relative, in the loss


def suits_dense_copy(design: Design) -> bool:
    """Whether a design is in main memory, and has few enough zeros to be multiplied densely."""
    return not isinstance(design, OnDevice) and design.width <= _DENSE_ADVANTAGE * design.row_cost


class _CopiedInputs:
    """The standardised inputs of some `rows`, as a dense matrix with a first row of ones."""

    def __init__(
        self, design: Design, means: Floats, scales: Floats, rows: Ints, precision: type
    ) -> None:
        self._matrix: Floats = np.empty((design.width, len(rows)), precision)

        def fill(places: Ints) -> None:
            block = (design.block(rows[places]) - np.append(0, means)) / np.append(1, scales)
            self._matrix[:, places[0] : places[-1] + 1] = block.T

        each(fill, list(design.row_chunks((0, len(rows)))))

    def times(self, layer: Floats, chunk: slice) -> Floats:
        """``layer @ inputs``, of shape (units, rows)."""
        return layer @ self._matrix[:, chunk]

    def sums(self, factors: Floats, chunk: slice) -> Floats:
        """``factors @ inputs.T``, of shape (units, 1 + columns)."""
        return factors @ self._matrix[:, chunk].T


class _DesignInputs:
    """The same products without a copy, for a sparse design or a GPU's. All rows are one chunk."""

    def __init__(self, design: Design, means: Floats, scales: Floats) -> None:
        self._design = design
        self._means = means
        self._scales = scales

    def times(self, layer: Floats, chunk: slice) -> Floats:
        coef = _unstandardised(layer, self._means, self._scales)
        return self._design.linear_predictors(coef).reshape(-1, len(layer)).T

    def sums(self, factors: Floats, chunk: slice) -> Floats:
        sums = self._design.sums(factors.T)
        sums[:, 1:] = (sums[:, 1:] - sums[:, :1] * self._means) / self._scales
        return sums


def _unstandardised(layer: Floats, means: Floats | float, scales: Floats | float) -> Floats:
    """A layer that acts on ``(inputs - means) / scales``, as it acts on the inputs themselves."""
    slopes = layer[:, 1:] / scales
    return np.column_stack([layer[:, 0] - (slopes * means).sum(axis=1), slopes])


class NetworkObjective(Objective):
    """A network's negative log-likelihood, plus ridge * sum(weights ** 2) / 2.

    The variables are each layer's coefficients in turn, of shape (units, 1 + inputs) with the
    unpenalised intercepts first. They act on standardised columns in the first layer, and on
    activations less a half in the others, which keeps intercepts and slopes nearly uncorrelated.

    Parameters
    ----------
    hidden
        The hidden layers' sizes.
    rows
        The rows that have weight, in the order in which `part` counts them.
    precision
        The type of the activations. It and `rows` apply only if the design `suits_dense_copy`.
    """

    def __init__(
        self,
        data: Block,
        hidden: tuple[int, ...],
        ridge: float,
        rows: Ints | None = None,
        precision: type = np.float64,
    ) -> None:
        design = data.design
        sizes = [design.width - 1, *hidden, data.shape[0]]
        self._shapes = [(units, 1 + inputs) for inputs, units in pairwise(sizes)]
        ends = np.cumsum([0] + [units * width for units, width in self._shapes]).tolist()
        self._slices = [slice(*pair) for pair in pairwise(ends)]
        is_copied = suits_dense_copy(design)
        row_bytes = np.dtype(precision).itemsize * design.width if is_copied else 24 * sum(hidden)
        require_memory(row_bytes * design.n_rows + 640 * ends[-1], "This network")

        self._means, self._scales = data.standardisation()
        self._inputs: _CopiedInputs | _DesignInputs
        if is_copied:
            rows = np.flatnonzero(data.row_weights) if rows is None else rows
            self._inputs = _CopiedInputs(design, self._means, self._scales, rows, precision)
            self._chunk_rows = max(_LEAST_CHUNK_ROWS, _CHUNK_ACTIVATIONS // sum(hidden))
        else:
            rows = np.arange(design.n_rows)
            precision = np.float64
            self._inputs = _DesignInputs(design, self._means, self._scales)
            self._chunk_rows = design.n_rows
        self._precision = precision
        self._family = data.nominal
        self._labels = frozen(data.targets.labels[rows])
        self._weights = EMPTY if data.weights is None else frozen(data.row_weights[rows])
        self._chunks = self._chunks_of((0, len(rows)))
        self._expansion = 1.0

        is_slope = np.concatenate(
            [np.tile(np.arange(width) > 0, units) for units, width in self._shapes]
        )
        self.ridge = ridge * is_slope
        # The factors that give the tanh network: a half into a hidden unit, and a half out of one.
        self._halvings = np.ones(len(is_slope))
        self._halvings[: ends[-2]] /= 2
        self._halvings[ends[1] :][is_slope[ends[1] :]] /= 2
        self._total_weight = float(data.class_totals.sum())
        self.floor = 1e-3 * self._total_weight
        if precision is np.float32:
            self.noise = _SINGLE_PRECISION_NOISE

    def _chunks_of(self, bounds: Bounds) -> list[slice]:
        start, stop = bounds
        count = -(-(stop - start) // self._chunk_rows)
        ends = (start + (stop - start) * k // count for k in range(count + 1))
        return [slice(*pair) for pair in pairwise(ends)]

    def part(self, start: int, stop: int) -> Self:
        """The objective as estimated from some consecutive rows, whose loss is scaled up to all."""
        part = copy.copy(self)
        part._chunks = self._chunks_of((start, stop))
        part._expansion = len(self._labels) / (stop - start)
        return part

    def start(self, rng: np.random.Generator) -> Floats:
        """Random coefficients that put each unit on the bend of its sigmoid."""
        parts = [
            rng.normal(0, _START_SPREAD / np.sqrt(width), n * width) for n, width in self._shapes
        ]
        return np.concatenate(parts)

    def _split(self, x: Floats) -> list[Floats]:
        return [x[at].reshape(shape) for at, shape in zip(self._slices, self._shapes, strict=True)]

    def layers(self, x: Floats) -> list[Floats]:
        """Each layer's coefficients, as they act on the design's columns and plain activations."""
        first, *others = self._split(x)
        later = (_unstandardised(layer, 0.5, 1.0) for layer in others)
        return [_unstandardised(first, self._means, self._scales), *later]

    def penalty(self, x: Floats) -> float:
        """The ridge's part of the value."""
        return 0.5 * float(self.ridge * x @ x)

    def evaluate(self, x: Floats) -> Point:
        layers = self._split((x * self._halvings).astype(self._precision))
        sums = total(lambda chunk: self._loss_and_gradient(layers, chunk), self._chunks)
        sums *= self._expansion
        gradient = sums[1:] * self._halvings + self.ridge * x
        return Point(x, float(sums[0]) + self.penalty(x), gradient)

    def _loss_and_gradient(self, layers: list[Floats], chunk: slice) -> Floats:
        """A chunk's loss, followed by its gradient in the tanh network's `layers`."""
        first, *others = layers
        eta = self._inputs.times(first, chunk)
        activations = []
        for layer in others:
            activations.append(np.tanh(eta, out=eta))
            eta = layer[:, 1:] @ eta + layer[:, :1]

        sums = np.empty(1 + len(self.ridge))
        first_gradient, *other_gradients = self._split(sums[1:])
        by_row = np.ascontiguousarray(eta.T, np.float64)
        sums[0] = self._family.to_loss_derivatives(
            by_row, self._labels[chunk], self._weights[chunk]
        )

        # Backwards. `delta` is the loss's derivative in each row's inputs to a layer's units.
        delta: Floats = np.ascontiguousarray(by_row.T, self._precision)
        for layer, gradient in zip(reversed(others), reversed(other_gradients), strict=True):
            activation = activations.pop()
            gradient[:, 0] = delta.sum(axis=1)
            gradient[:, 1:] = delta @ activation.T
            delta = np.dot(layer[:, 1:].T, delta)
            np.square(activation, out=activation)
            delta *= np.subtract(1, activation, out=activation)  # the derivative of tanh
        first_gradient[:] = self._inputs.sums(delta, chunk)
        return sums

    def scaling(self) -> Preconditioner:
        """The preconditioner that divides the gradient by the total weight."""
        return lambda gradient: gradient / self._total_weight
