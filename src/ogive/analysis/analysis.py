"""What `ogive.fit` returns."""

from dataclasses import dataclass
from typing import Any

from ogive.arrays import Array, Floats
from ogive.files import PathLike
from ogive.report.summary import summary
from ogive.results import Findings


@dataclass(kw_only=True, repr=False, eq=False)
class Analysis(Findings):
    """A fitted model with what it says. Print it for the summary."""

    def __repr__(self) -> str:
        return summary(self)

    @property
    def classes_(self) -> Array:
        """The classes as the table typed them, in the order of `predict_proba`'s columns."""
        return self.model.classes

    def predict(self, data: Any) -> Array:
        """Each row's class, or None for a row that cannot be scored."""
        return self.model.predict(data)

    def predict_proba(self, data: Any) -> Floats:
        """Each row's probability of each of `classes`; NaN for a row that cannot be scored."""
        return self.model.predict_proba(data)

    def predict_log_proba(self, data: Any) -> Floats:
        """The probabilities' logarithms."""
        return self.model.predict_log_proba(data)

    def decision_function(self, data: Any) -> Floats:
        """The log-odds of the positive class, or a score for each of several classes."""
        return self.model.decision_function(data)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, which `ogive.load` and `ogive predict` open."""
        self.model.save(path)
