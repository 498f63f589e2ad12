"""Predict on a GPU, for an X that is an array there, such as CuPy's or PyTorch's.

`DeviceModel` stands in for a `Model` and computes with X's own array library, so that the rows
never travel to the host. Only predicted classes do. It covers the binary logit and the softmax,
fitted to a plain matrix of numbers; other models predict on the host.
"""

from typing import Any

from ogive._util.arrays import Ints
from ogive.model.families.binary import Binary
from ogive.model.families.multiclass import Softmax
from ogive.model.model import Model
from ogive.model.terms.matrix import Matrix
from ogive.numerics.matrices import logit_formulas
from ogive.numerics.matrices.device import OnDevice


class DeviceModel:
    """A fitted `model` with the rows to predict, a `design` matrix that is on a device.

    Its methods mirror those of `Model`. `eta` is what `linear_predictors` returns.
    """

    def __init__(self, model: Model, design: OnDevice) -> None:
        self.classes = model.classes
        self._model = model
        self._design = design
        self._xp = design.xp  # the array library, with the functions of the Array API

    @staticmethod
    def supports(model: Model) -> bool:
        """Whether a model's predictions can be computed on a device."""
        is_logit = model.family == Binary() or isinstance(model.family, Softmax)
        return is_logit and isinstance(model.features, Matrix) and len(model.layers) == 1

    def linear_predictors(self) -> Any:
        """The rows' linear predictors: (n_rows, 1) for two classes, else (n_rows, n_classes)."""
        eta = self._design.device_predictors(self._model.layers[0])
        if not self._xp.all(self._xp.isfinite(eta)):
            self._design.refuse_not_finite()
        return eta

    def log_probabilities(self, eta: Any) -> Any:
        """Each row's log-probability of each class, of shape (n_rows, n_classes)."""
        return logit_formulas.log_probabilities(self._xp, eta)

    def probabilities(self, eta: Any) -> Any:
        """Each row's probability of each class, of shape (n_rows, n_classes)."""
        return self._xp.exp(self.log_probabilities(eta))

    def predicted_classes(self, eta: Any) -> Ints:
        """The index of each row's predicted class, as a NumPy array on the host."""
        xp = self._xp
        if eta.shape[1] == 1:
            indices = self.probabilities(eta)[:, 1] >= self._model.threshold
        else:
            indices = xp.argmax(eta, axis=1)
        on_host: Ints = self._design.device.fetch(xp.astype(indices, xp.int32))
        return on_host
