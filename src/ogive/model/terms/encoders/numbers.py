"""The encoder of a numeric column, with stand-ins for missing values and codes such as 999."""

from typing import Self, final

from ogive._util.arrays import Floats
from ogive.model.terms.encoders.base import DenseEncoder, Exporter, Policy, Value
from ogive.model.terms.factors import Factor, MissingIndicator
from ogive.model.terms.inputs import Inputs
from ogive.tables.summaries import NumberSummary, Summary
from ogive.tables.table import Table


@final
class NumberEncoder(DenseEncoder, tag="number"):
    """Numbers as they are. Special codes, and missing values if filled, become the rest's mean."""

    holds = "numbers"
    reinterprets = False
    reads_numbers = True

    @classmethod
    def recognises(cls, summary: Summary) -> bool:
        return isinstance(summary, NumberSummary) and not summary.is_date

    @classmethod
    def learn(cls, column: str, summary: NumberSummary, policy: Policy) -> Self:
        if (codes := policy.special.get(column)) is None:
            return cls(column, summary.extremes.overall_mean if policy.fill_numbers else None)
        fill = codes.mean if policy.fill_numbers else None
        return cls(column, fill, special=list(codes.counts), stand_in=codes.mean)

    def factors(self, summary: Summary, policy: Policy) -> list[Factor]:
        """The number, and indicators of its missing values and of its frequent special codes."""
        factors = super().factors(summary, policy)
        if (codes := policy.special.get(self.column)) is not None:
            factors += [MissingIndicator.of(self.column, group) for group in codes.groups]
        return factors

    def values(self, table: Table) -> list[Floats]:
        return [table.numbers(self.column)]

    def read(self, table: Table, inputs: Inputs) -> None:
        """The base's `read` without its lists, since a table may have thousands of numbers."""
        self.store(inputs, self.column, table.numbers(self.column))

    def export(self, variable: str, exporter: Exporter[Value]) -> Value:
        return exporter.numbers(self.column)
