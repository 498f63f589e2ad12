"""What is unusual about the dates of rows that a model is asked to predict.

A date that was fitted as a calendar day says nothing of days beyond the training dates. One that
was fitted as the days before a fixed date is right for other rows only with their own as-of date.
"""

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.diagnostic import DataNote
from ogive._util.errors import InputError, option
from ogive.model.drift import Baseline
from ogive.model.terms.design import Terms
from ogive.model.terms.inputs import SHOWN, Inputs, ScoredAs, Unseen
from ogive.tables.as_of import AsOf
from ogive.tables.short_frames import FEW
from ogive.tables.table import Table


class AssumedAsOf(DataNote, frozen=True):
    """No as-of date was given for new rows, so their dates were counted back from training's."""

    as_of: AsOf

    severity = "warning"

    def __str__(self) -> str:
        names = ", ".join(map(repr, self.columns))
        return (
            f"The dates in {names} are counted as days before {self.as_of}, as in training. That "
            f"is wrong for rows from a later day: give their date or column in {option('as_of')}."
        )


def unusual_dates(
    terms: Terms, baseline: Baseline, table: Table, inputs: Inputs
) -> dict[str, Unseen]:
    """For each column of dates, those beyond its fences; and any rows without an as-of date.

    Every such column has an entry, so that the counts of rows add up across chunks.
    """
    unusual = {}
    for name, encoder in terms.dates.items():
        if (ends := baseline.ranges.get(name)) is None:
            continue
        beyond = _beyond(inputs.numbers[name], *baseline.fences.get(name, ends))
        scored_as: ScoredAs = "calendar_day" if encoder.is_calendar else "days_before"
        examples: tuple[str, ...] = ()
        extent: tuple[str, ...] = ()
        if len(beyond):
            examples = tuple(map(encoder.shown, np.unique(np.floor(beyond))[: SHOWN + 1]))
            extent = tuple(map(encoder.shown, ends))
        unusual[name] = Unseen(examples, len(beyond), inputs.n_rows, scored_as, extent)
    if (as_of := terms.as_of) is not None and as_of.column is not None:
        # Without a stand-in, such a row has no prediction, which is told in its own way.
        count = 0
        if any(inputs.missing[name].any() for name in terms.dates if name in inputs.missing):
            count = int(np.isnan(table.dates(as_of.column, as_of.day_first)).sum())
        empty = Unseen(("a missing value",), count, inputs.n_rows, "without_dates")
        unusual.setdefault(as_of.column, empty)
    return unusual


def _beyond(values: Floats, low: float, high: float) -> Floats | list[float]:
    """The values outside [low, high]. A few are quicker to compare without NumPy."""
    if len(values) <= FEW:
        return [value for value in values.tolist() if value < low or value > high]
    return values[(values < low) | (values > high)]


def refuse_later_rows(as_of: AsOf, columns: list[str], table: Table, inputs: Inputs) -> None:
    """Raise InputError if one of the `columns` has a date after the `as_of` that was assumed."""
    for name in columns:
        is_later = inputs.numbers[name] < 0
        if is_later.any():
            raise InputError(
                f"Column {name!r} has a date after {as_of} in "
                f"{table.where(int(is_later.argmax()))}, so these rows are from a later day than "
                f"the model's as-of date. Give their date or column in {option('as_of')}."
            )
