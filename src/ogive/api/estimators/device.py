"""Predictions that are computed where X is, so that only labels pass through the host."""

from typing import Any

from ogive._util.arrays import Ints
from ogive.model.families.binary import Binary
from ogive.model.families.multiclass import Softmax
from ogive.model.model import Model
from ogive.model.terms.matrix import Matrix
from ogive.numerics.matrices import logit_formulas as softmax
from ogive.numerics.matrices.device import OnDevice


class DeviceModel:
    """A linear model of two classes or a softmax, with the methods of `Model` that read scores."""

    def __init__(self, model: Model, design: OnDevice) -> None:
        self.classes = model.classes
        self._model = model
        self._design = design
        self._xp = design.xp

    @staticmethod
    def serves(model: Model) -> bool:
        """Whether a model's predictions can be computed on a device."""
        is_logit = model.family == Binary() or isinstance(model.family, Softmax)
        return is_logit and isinstance(model.features, Matrix) and len(model.layers) == 1

    def linear_predictors(self) -> Any:
        """The linear predictors, of shape (rows, scores)."""
        scores = self._design.device_predictors(self._model.layers[0])
        if not self._xp.all(self._xp.isfinite(scores)):
            self._design.refuse_not_finite()
        return scores

    def log_probabilities(self, scores: Any) -> Any:
        """The logarithm of each row's probability of each class."""
        return softmax.log_probabilities(self._xp, scores)

    def probabilities(self, scores: Any) -> Any:
        """Each row's probability of each class."""
        return self._xp.exp(self.log_probabilities(scores))

    def predicted_classes(self, scores: Any) -> Ints:
        """The index of each row's class, on the host."""
        xp = self._xp
        if scores.shape[1] == 1:
            indices = self.probabilities(scores)[:, 1] >= self._model.threshold
        else:
            indices = xp.argmax(scores, axis=1)
        choices: Ints = self._design.device.fetch(xp.astype(indices, xp.int32))
        return choices
