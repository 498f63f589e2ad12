"""The encoder of a column of dates or times, which enter a model as a number of days."""

import math
from collections.abc import Sequence
from typing import Any, Self, final

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.diagnostic import Diagnostic
from ogive.model.preparation_notes import DateAsDays
from ogive.model.terms.encoders.base import DenseEncoder, Exporter, Policy, Value
from ogive.tables.formatting import spell_day
from ogive.tables.short_frames import ShortFrame
from ogive.tables.summaries import NumberSummary, Summary
from ogive.tables.table import Table


@final
class DateEncoder(DenseEncoder, tag="date"):
    """Dates as days since 1970-01-01 UTC, with any time of day as a fraction.

    `day_first` is how training read dates such as 03/04/2024, if it met any.
    """

    day_first: bool | None = None

    holds = "dates"
    reinterprets = False
    unit = "day"
    is_calendar = True

    @classmethod
    def recognises(cls, summary: Summary) -> bool:
        return isinstance(summary, NumberSummary) and summary.is_date

    @classmethod
    def learn(cls, column: str, summary: NumberSummary, policy: Policy) -> Self:
        fill = summary.extremes.overall_mean if policy.fill_numbers else None
        return cls(column, fill, day_first=summary.day_first)

    def notes(self, summary: Summary) -> list[Diagnostic]:
        return [*self.notes_on_dates(summary), *super().notes(summary)]

    def notes_on_dates(self, summary: Summary) -> list[Diagnostic]:
        """How the dates are counted."""
        return [DateAsDays(columns=(self.column,))]

    def values(self, table: Table) -> list[Floats]:
        return [table.dates(self.column, self.day_first)]

    def plain_values(self, plain: ShortFrame, position: int) -> Sequence[float] | float:
        return plain.days(position)

    def export(self, variable: str, exporter: Exporter[Value]) -> Value:
        return exporter.days(self.column, self.day_first)

    def as_written(self, value: float) -> str:
        return spell_day(value)

    def _value_of(self, written: Any) -> float:
        elapsed = np.datetime64(written, "s") - np.datetime64(0, "s")
        return float(elapsed / np.timedelta64(1, "D"))

    def _examples(self) -> str:
        return "dates, such as 2024-01-31"

    def boundary(self, value: float) -> float:
        """The value rounded up to midnight, since a bin's label gives no time of day."""
        return float(math.ceil(value))
