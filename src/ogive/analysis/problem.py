"""What is to be fitted."""

from dataclasses import dataclass
from functools import cached_property

from ogive.analysis.codes import with_codes
from ogive.analysis.observations import Observations
from ogive.analysis.options import Options
from ogive.model import Model
from ogive.objectives import Data
from ogive.tables import Levels, Numbers
from ogive.terms.formula import Formula


@dataclass(eq=False)
class Problem:
    """A model without coefficients, and the rows to find them from."""

    blank: Model
    rows: Observations
    options: Options
    formula: Formula | None
    #: Whether only the model is wanted, as for a bootstrap sample.
    is_replicate: bool = False

    @property
    def has_intercept(self) -> bool:
        """Whether the intercept is free rather than zero."""
        return self.formula is None or self.formula.has_intercept

    @property
    def fills_gaps(self) -> bool:
        """Whether the user asked for gaps to be filled."""
        return self.options.missing == "fill"

    @cached_property
    def data(self) -> Data:
        """The rows under the terms' design."""
        return self.rows.data(self.blank, self.options)

    @property
    def cells(self) -> dict[str, Numbers | Levels]:
        """The columns that ogive chose."""
        names = self.blank.terms.columns()
        cells = self.rows.cells({name: name in self.options.categorical for name in names})
        return with_codes(cells, self.blank.terms)
