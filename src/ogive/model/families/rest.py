"""One model of two classes for each class against the rest."""

from collections.abc import Sequence

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError
from ogive.model.families.base import Family
from ogive.model.families.layout import Group
from ogive.model.families.softmax import Softmax

_NO_LIKELIHOOD = "Separate models for each class have no joint likelihood."


class OneVsRest(Family):
    """The parts are fitted apart, and their probabilities are scaled to sum to 1."""

    name, title, export_form = "ovr", "one against the rest", "normalised sigmoids"

    @property
    def outputs(self) -> int:
        return self.n_classes

    @property
    def parts(self) -> Sequence[int]:
        return range(self.n_classes)

    def groups(self, classes: Sequence[str]) -> list[Group]:
        scores = np.arange(self.n_classes)
        return [Group(label, 1.0 * (scores == k)) for k, label in enumerate(classes)]

    def comparison(self, label: str, reference: str | None) -> str:
        return f"{label} against the rest"

    def probabilities(self, scores: Floats) -> Floats:
        return Softmax(self.n_classes).probabilities(self.link.log_cdf(scores))

    def log_probabilities(self, scores: Floats) -> Floats:
        return Softmax(self.n_classes).log_probabilities(self.link.log_cdf(scores))

    def choices(self, scores: Floats, threshold: float) -> Ints:
        return np.asarray(scores.argmax(axis=1))

    def residuals(self, scores: Floats, labels: Ints) -> Floats:
        raise InputError(_NO_LIKELIHOOD)

    def curvatures(self, scores: Floats, labels: Ints) -> Floats:
        raise InputError(_NO_LIKELIHOOD)
