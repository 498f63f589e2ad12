"""All that is known of a model before it is fitted."""

from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from ogive.arrays import Array, Floats, Ints
from ogive.families import Family
from ogive.tables.spelling import spell
from ogive.terms import Features, Matrix, Terms


@dataclass(frozen=True, eq=False)
class Outline:
    """What is predicted from what. The `family` takes scores to the probabilities of `classes`."""

    features: Features = field(repr=False)
    classes: Array
    family: Family
    _: KW_ONLY
    target: str | None = None
    threshold: float = 0.5
    offset: str | None = None
    weights: str | None = None
    weights_are_counts: bool = True

    @property
    def classes_(self) -> Array:
        """The classes, under scikit-learn's name for them."""
        return self.classes

    @property
    def class_names(self) -> list[str]:
        """The classes as text."""
        return [spell(label) for label in self.classes.tolist()]

    @property
    def positive_name(self) -> str | None:
        """The class whose odds are modelled, if there are two."""
        return None if self.family.event is None else self.class_names[self.family.event]

    @property
    def score_names(self) -> list[str]:
        """The class of each score."""
        return self.family.score_names(self.class_names)

    @property
    def terms(self) -> Terms:
        """The terms, also of a model that was fitted on a bare matrix."""
        return self.features.as_terms() if isinstance(self.features, Matrix) else self.features

    @property
    def number_columns(self) -> list[str]:
        """The columns that it reads as numbers."""
        plain = [number.column for number in self.terms.numbers if not number.is_date]
        return plain + ([] if self.offset is None else [self.offset])

    def probabilities(self, scores: Floats) -> Floats:
        """The probabilities that follow from scores."""
        return self.family.probabilities(scores)

    def log_probabilities(self, scores: Floats) -> Floats:
        """Their logarithms."""
        with np.errstate(invalid="ignore"):
            return self.family.log_probabilities(scores)

    def choices(self, scores: Floats) -> Ints:
        """The index of the class that each row's scores choose."""
        return self.family.choices(scores, self.threshold)
