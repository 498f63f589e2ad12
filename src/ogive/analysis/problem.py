"""What is to be fitted."""

from dataclasses import dataclass
from functools import cached_property

from ogive.analysis.codes import with_codes
from ogive.analysis.observations import Observations
from ogive.analysis.options import Options
from ogive.analysis.units import units_of
from ogive.fitting.units import Units
from ogive.model import Outline
from ogive.objectives import Data
from ogive.tables import Levels, Numbers
from ogive.terms.formula import Formula


@dataclass(frozen=True, eq=False)
class Problem:
    """A model's outline, and the rows to find its coefficients from."""

    outline: Outline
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
        return self.rows.data(self.outline, self.options)

    @property
    def cells(self) -> dict[str, Numbers | Levels]:
        """The columns that the terms read."""
        terms = self.outline.terms
        cells = self.rows.cells({name: name in terms.category for name in terms.columns()})
        return with_codes(cells, terms)

    @cached_property
    def units(self) -> Units:
        """The units of independence among the rows in memory."""
        return units_of(self.rows, self.cells, self.options)
