"""`AsOf`, the moment from which dates are counted back: one for all rows, or each row's own."""

import re
from collections.abc import Collection
from datetime import UTC, date, datetime, time, timedelta
from typing import Final, Self

import msgspec
import numpy as np

from ogive._util.arrays import Floats
from ogive._util.errors import InputError, option

#: What a user may give as the option `as_of`. A `datetime` and a pandas `Timestamp` are dates too.
DateOrColumn = str | date | np.datetime64

_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_BEGINS_LIKE_A_DATE: Final = re.compile(r"\d+[-/.]\d+")
_CHOICES: Final = "a date such as 2024-06-30, or the name of a column of dates"


class AsOf(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Either a `date` in ISO 8601, with any time of day, or a `column` of dates.

    `day_first` is how training read the column's dates such as 03/04/2024, if it met any.
    """

    date: str | None = None
    column: str | None = None
    day_first: bool | None = None

    def __post_init__(self) -> None:
        if (self.date is None) == (self.column is None):
            raise InputError("Dates are counted back from either a date or a column.")
        if self.date is not None:
            datetime.fromisoformat(self.date)

    @classmethod
    def of(cls, value: object, names: Collection[str] = ()) -> Self:
        """Read the option `as_of`. Text is a date if it is one in ISO 8601, and else a column.

        Text such as 30/06/2024 is refused as a misspelt date, unless it is among a table's `names`.
        """
        text = str(value) if isinstance(value, DateOrColumn) else ""
        try:
            moment = _in_utc(text.strip())
        except (ValueError, OverflowError):
            is_name = text in names or not _BEGINS_LIKE_A_DATE.match(text)
            if isinstance(value, str) and text and is_name:
                return cls(column=text)
            raise InputError(f"{option('as_of')} must be {_CHOICES}, not {value!r}.") from None
        return cls(date=(moment.date() if moment.time() == time.min else moment).isoformat())

    def __str__(self) -> str:
        return self.date or repr(self.column)

    @property
    def columns(self) -> list[str]:
        """The columns that a table must have for it: one or none."""
        return [] if self.column is None else [self.column]

    @property
    def day(self) -> float:
        """The `date` as days since 1970-01-01 UTC."""
        return (_in_utc(str(self.date)) - _EPOCH) / timedelta(days=1)

    def require_among(self, names: Collection[str]) -> None:
        """Refuse a `column` that is none of a table's `names`. It may have been meant as a date."""
        if self.column is not None and self.column not in names:
            raise InputError(
                f"There is no column {self} to count dates back from. Set {option('as_of')} to "
                f"{_CHOICES}."
            )


def days_before(dates: Floats, as_of: Floats | float) -> Floats:
    """How long before `as_of` each date is, with both in days since 1970 and NaN where missing.

    An as-of date without a time of day takes in that whole day, so a time on it counts as 0.
    """
    return np.where(np.floor(dates) == as_of, 0.0, as_of - dates)


def _in_utc(text: str) -> datetime:
    """A date or time in ISO 8601. One without a zone is in UTC, as a table's cells are."""
    moment = datetime.fromisoformat(text)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
