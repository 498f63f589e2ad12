"""The encoder of a column of dates that enter a model as the days before an as-of date."""

from typing import Self, final

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.diagnostic import Diagnostic
from ogive.model.preparation_notes import DateAsRecency, DatesAfterAsOf
from ogive.model.terms.encoders.base import DenseEncoder, Exporter, Policy, Value
from ogive.tables.as_of import AsOf, days_before
from ogive.tables.formatting import counted
from ogive.tables.summaries import NumberSummary, Summary
from ogive.tables.table import Table


@final
class RecencyEncoder(DenseEncoder, tag="recency", kw_only=True):
    """Dates as the days before `as_of`, which are negative for a date after it.

    `day_first` is how training read dates such as 03/04/2024, if it met any.
    """

    as_of: AsOf
    day_first: bool | None = None

    holds = "dates"
    reinterprets = False
    unit = "day"

    @classmethod
    def recognises(cls, summary: Summary) -> bool:
        return isinstance(summary, NumberSummary) and summary.as_of is not None

    @classmethod
    def learn(cls, column: str, summary: NumberSummary, policy: Policy) -> Self:
        assert summary.as_of is not None
        fill = summary.extremes.overall_mean if policy.fill_numbers else None
        return cls(column, fill, as_of=summary.as_of, day_first=summary.day_first)

    def notes(self, summary: Summary) -> list[Diagnostic]:
        return [*self.notes_on_dates(summary), *super().notes(summary)]

    def notes_on_dates(self, summary: Summary) -> list[Diagnostic]:
        """How the dates are counted, and a warning if any comes after the as-of date."""
        assert isinstance(summary, NumberSummary)
        columns = (self.column,)
        notes: list[Diagnostic] = [DateAsRecency(self.as_of, columns=columns)]
        if (least := summary.extremes.values.min(initial=0.0)) < 0:
            notes.append(DatesAfterAsOf(self.as_of, -float(least), columns=columns))
        return notes

    def values(self, table: Table) -> list[Floats]:
        days = self._simple_values(table)
        return [
            table.days_before(self.column, self.as_of, self.day_first) if days is None else days
        ]

    def _simple_values(self, table: Table) -> Floats | None:
        """The values in a frame of few rows, without typing its columns; None if that is needed."""
        positions = table.positions([self.column, *self.as_of.columns])
        if table.plain is None or -1 in positions:
            return None
        days = np.array([*map(table.plain().days, positions)], np.float64)
        if np.isinf(days).any():
            return None
        return days_before(days[0], self.as_of.day if self.as_of.column is None else days[1])

    def export(self, variable: str, exporter: Exporter[Value]) -> Value:
        """The operations of `days_before`."""
        apply = exporter.apply
        dates = exporter.days(self.column, self.day_first)
        column = self.as_of.column
        if column is None:
            as_of = exporter.as_of_day(self.as_of.day)
        else:
            as_of = exporter.days(column, self.as_of.day_first)
        # SQLite reads bad text as infinity, which "==" would turn into a missing value to fill.
        distance = apply("abs", apply("-", apply("floor", dates), as_of))
        is_same_day = apply("floor", apply("/", 1.0, apply("+", 1.0, distance)))
        return apply("if", is_same_day, 0.0, apply("-", as_of, dates))

    def shown(self, value: float) -> str:
        return f"{counted(f'{abs(value):.6g}', 'day')} {'after' if value < 0 else 'before'}"

    def _examples(self) -> str:
        return f"numbers of days before {self.as_of}"

    def range_label(self, low: float | None, high: float | None) -> str:
        label = super().range_label(low, high)
        return label if low is None and high is None else f"{label} days before"
