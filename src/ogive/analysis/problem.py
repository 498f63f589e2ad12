"""What is to be fitted."""

from dataclasses import dataclass
from functools import cached_property

from ogive.analysis.observations import Observations
from ogive.analysis.options import Options
from ogive.model import Model
from ogive.objectives import Dataset
from ogive.terms import Inputs
from ogive.terms.formula import Formula


@dataclass(eq=False)
class Problem:
    """A model without coefficients, and the rows to find them from."""

    blank: Model
    rows: Observations
    inputs: Inputs
    options: Options
    formula: Formula | None
    #: Whether only the model is wanted, as for a bootstrap sample.
    is_replicate: bool = False

    @property
    def has_intercept(self) -> bool:
        """Whether the intercept is free rather than zero."""
        return self.formula is None or self.formula.has_intercept

    @cached_property
    def data(self) -> Dataset:
        """The rows under the terms' design."""
        design = self.blank.terms.design(self.inputs)
        return self.rows.dataset(design, self.blank.positive, self.options.offset)
