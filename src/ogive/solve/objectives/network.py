"""The penalised cross-entropy of a network of sigmoid layers, by backpropagation."""

from itertools import pairwise

import numpy as np

from ogive._util.arrays import Floats
from ogive.numerics.kernels.losses import sigmoid
from ogive.numerics.optimize.objective import Metric, Objective, Point
from ogive.solve.objectives.data import Block


class NetworkObjective(Objective):
    """Its variables are each layer's coefficients in turn, the first on standardised inputs."""

    def __init__(self, data: Block, hidden: tuple[int, ...], ridge: float) -> None:
        self.data = data
        sizes = [data.design.width - 1, *hidden, data.shape[0]]
        self.shapes = [(units, 1 + inputs) for inputs, units in pairwise(sizes)]
        self.ends = np.cumsum([units * width for units, width in self.shapes])
        self.means, self.scales = data.standardisation()
        is_slope = [np.tile(np.arange(width) > 0, units) for units, width in self.shapes]
        self.ridge = ridge * np.concatenate(is_slope)
        self.total_weight = float(data.class_totals.sum())
        self.floor = 1e-3 * self.total_weight

    def start(self, rng: np.random.Generator) -> Floats:
        """Random coefficients that put each unit on the bend of its sigmoid."""
        parts = [rng.normal(0, 1.5 / np.sqrt(width), n * width) for n, width in self.shapes]
        return np.concatenate(parts)

    def layers(self, x: Floats) -> list[Floats]:
        """Each layer's coefficients, the first for the design's columns."""
        first, *others = map(np.reshape, np.split(x, self.ends[:-1]), self.shapes)
        slopes = first[:, 1:] / self.scales
        layers: list[Floats] = [np.column_stack([first[:, 0] - slopes @ self.means, slopes])]
        # Activations are centred on a half, which keeps intercepts and slopes from fighting.
        for layer in others:
            layers.append(np.column_stack([layer[:, 0] - layer[:, 1:].sum(1) / 2, layer[:, 1:]]))
        return layers

    def evaluate(self, x: Floats) -> Point:
        first, *others = self.layers(x)
        scores = self.data.design.linear_predictors(first).reshape(-1, len(first))
        activations = []
        for layer in others:
            activations.append(sigmoid(scores))
            scores = activations[-1] @ layer[:, 1:].T + layer[:, 0]
        loss = self.data.nominal.to_loss_derivatives(error := scores, *self.data.targets[:2])
        parts = []
        for layer, active in zip(reversed(others), reversed(activations), strict=True):
            totals = error.sum(axis=0)[:, None]
            parts.append(np.hstack([totals, error.T @ active - totals / 2]).ravel())
            error = error @ layer[:, 1:]
            error *= active
            error *= np.subtract(1.0, active, out=active)
        sums = self.data.design.sums(error)
        sums[:, 1:] = (sums[:, 1:] - sums[:, :1] * self.means) / self.scales
        pull = self.ridge * x
        gradient = np.concatenate([sums.ravel(), *reversed(parts)]) + pull
        return Point(x, loss + 0.5 * float(pull @ x), gradient)

    def scaling(self) -> Metric:
        """The objective divided by the total weight."""
        return lambda gradient: gradient / self.total_weight
