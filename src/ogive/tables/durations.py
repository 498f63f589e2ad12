"""Durations and times of day, such as 26:00:00 and 08:30, which are read as seconds."""

import polars as pl

from ogive._util.arrays import Floats

UNIT = "seconds"
# pandas writes "1 days 02:00:00", and Python "1 day, 2:00:00".
_CLOCK = (
    r"^(?:(?<days>-?[0-9]{1,5}) days?,? \+?)?(?<sign>-)?(?<hours>[0-9]{1,6}):(?<minutes>[0-5][0-9])"
    r"(?::(?<seconds>[0-5][0-9](?:\.[0-9]+)?))?(?: ?(?<half>(?i:[ap]m)))?$"
)


def parse_durations(cells: pl.Series) -> Floats:
    """The seconds in each cell, or NaN. Two parts are hours and minutes, as in a spreadsheet.

    Beside 1:02:10, 59:30 could as well be minutes and seconds, so it is left unread.
    """
    parts = cells.str.extract_groups(_CLOCK).struct.unnest()
    days, hours, minutes, seconds = (
        parts[name].cast(pl.Float64) for name in ("days", "hours", "minutes", "seconds")
    )
    half = parts["half"].str.to_lowercase()
    hours = hours.zip_with(half.is_null(), hours % 12 + 12 * (half == "pm").cast(pl.Float64))
    if seconds.is_null().all():
        seconds = seconds.fill_null(0)
    clock = 3600 * hours + 60 * minutes + seconds
    signed = clock.zip_with(parts["sign"].is_null(), -clock)
    return (86_400 * days.fill_null(0) + signed).to_numpy()


def spell_duration(milliseconds: int) -> str:
    """Such as 26:00:01.500, with hours that run past a day."""
    seconds, fraction = divmod(abs(milliseconds), 1000)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    clock = f"{'-' if milliseconds < 0 else ''}{hours:02}:{minutes:02}:{seconds:02}"
    return f"{clock}.{fraction:03}" if fraction else clock
