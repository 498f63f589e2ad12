"""Classes without weight, as bagging leaves them. The others are fitted as if they were absent."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ogive.arrays import Floats, Ints, Mask
from ogive.fitting.linear import Fit
from ogive.objectives import Data, Dataset
from ogive.objectives.partitioned import Partitioned

_NEVER = -100.0  # the score of a class without weight


@dataclass(frozen=True, eq=False)
class Present:
    """Which classes have weight, and the way between models of those and of all."""

    mask: Mask
    multiclass: str = "softmax"

    @property
    def count(self) -> int:
        """How many classes have weight."""
        return int(np.count_nonzero(self.mask))

    def labels(self, labels: Ints) -> Ints:
        """Labels as places among those classes. Rows without weight take a neighbour's."""
        return (np.cumsum(self.mask) - 1).clip(0).take(labels)

    def data(self, data: Data) -> Data:
        """The same rows, with only those classes."""
        if self.mask.all():
            return data
        fewer = data.map(partial(_relabelled, self))
        if isinstance(fewer, Partitioned):
            return Partitioned(fewer.blocks, fewer.pilot, data.n_rows, data.class_totals[self.mask])
        return fewer

    @property
    def spread(self) -> Floats:
        """The matrix that takes the scores of a model of those classes to scores for all."""
        if self.count == 1:
            return np.zeros((1 if len(self.mask) == 2 else len(self.mask), 1))
        if self.mask.all():
            return np.eye(1 if self.count == 2 else self.count)
        places = np.eye(len(self.mask))[:, self.mask]
        if self.count > 2:
            return places
        return places @ [[-1.0], [1.0]] / (2 if self.multiclass == "softmax" else 1)

    def widened(self, coef: Floats) -> Floats:
        """A last layer, or a stack of them, with scores for all classes."""
        if self.mask.all():
            return coef
        wide, never = self.spread @ coef, np.where(self.mask, 0.0, _NEVER)
        wide[..., 0] += np.diff(never) if len(never) == 2 else never
        return wide

    def whole(self, fit: Fit) -> Fit:
        """A fit to those classes as one for all."""
        return replace(fit, layers=[*fit.layers[:-1], self.widened(fit.layers[-1])])

    def fit(self, data: Data, fitter: Callable[[Data], Fit]) -> Fit:
        """What `fitter` makes of those classes. A single one leaves nothing to fit."""
        if self.count == 1:
            return self.whole(Fit([np.zeros((1, data.shape[1]))], 0.0, True, [0.0], data.means()))
        return self.whole(fitter(self.data(data)))


def _relabelled(present: Present, block: Dataset) -> Dataset:
    return Dataset(block.design, present.labels(block.labels), present.count, block.weights)
