"""Dates in an export, which scores rows long after it was written and cannot warn of them."""

from ogive._util.errors import DataWarning, option, warn
from ogive.model.model import Model
from ogive.model.terms.design import Terms
from ogive.tables.as_of import DateOrColumn


def dated_for_export(model: Model, as_of: DateOrColumn | None) -> Model:
    """The model with dates counted back from `as_of`. Warns of any that time will make wrong."""
    model = model.dated(as_of)
    if isinstance(as_of, str) and as_of.lower() in ("today", "now"):
        warn(f"The export needs a column {as_of!r}, since it cannot read the clock.", DataWarning)
    if model.assumed is not None:
        warn(str(model.assumed), DataWarning)
    dates = model.features.dates if isinstance(model.features, Terms) else {}
    ranges = model.baseline.ranges if model.baseline else {}
    for name, encoder in dates.items():
        if encoder.is_calendar:
            last = f", which end on {encoder.shown(ranges[name][1])}" if name in ranges else ""
            message = (
                f"The model takes {name!r} as a day of the calendar, and its trend may not hold "
                f"for dates later than the training dates{last}. The export cannot warn of them. "
                f"If what matters is how long ago they were, fit with {option('as_of')}."
            )
            warn(message, DataWarning)
    return model
