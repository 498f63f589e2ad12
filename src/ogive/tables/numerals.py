"""Numbers as people write them: with either decimal mark, grouping, signs and units."""

import polars as pl

from ogive._util.arrays import Floats

UNIT = (
    r"(?:[A-Z]{1,2}\$|\p{Sc}|%|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|RUB|KZT|PLN|SEK|NOK|DKK|BRL"
    r"|kr\.?|zł|Kč|Rs\.?|руб\.?|тг\.?|円|元|kg|mg|lbs?|km|cm|mm|ml|ms|min|kWh|°[CF])"
)
_SIGNED = r"^(?:[+-]?{0}|{0}-|\({0}\))$"
# For each decimal mark: itself, the marks between thousands, and the groups after the first.
# Indian grouping has pairs of digits before the last three.
_NOTATIONS = {
    ".": (r"\.", "[, ']", "(?:(?:[, '][0-9]{3})+|(?:,[0-9]{2})+,[0-9]{3})"),
    ",": (",", "[. ']", "(?:[. '][0-9]{3})+"),
}

#: Digits that mean a thousand times more under one decimal mark than under the other.
AMBIGUOUS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def split_units(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each cell without its currency, percent sign or unit, and that unit (or null)."""
    cells = cells.str.replace_many(["−", "–", "’"], ["-", "-", "'"])
    # A spreadsheet's accounting format shows zero as "$ -", and an empty cell as nothing.
    cells = cells.str.replace(r"^(\p{Sc}) *-$|^- *(\p{Sc})$", "0${1}${2}")
    units = cells.str.extract(UNIT, 0)
    if units.is_null().all():
        return cells, units
    # A unit stands before or after the digits, never among them.
    bare = cells.str.replace(rf"^([(+-]*) ?{UNIT} ?|([0-9)-]) ?{UNIT}(\)?)$", "${1}${2}${3}")
    return bare, units


def parse_numerals(cells: pl.Series, decimal: str) -> Floats:
    """The numbers that cells without units spell with this decimal mark; NaN where none."""
    point, group, groups = _NOTATIONS[decimal]
    plain = f"(?:[0-9]+{point}?[0-9]*|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?"
    grouped = f"[1-9][0-9]{{0,2}}{groups}(?:{point}[0-9]*)?"
    unsigned = f"(?:{plain}|{grouped}|(?i:inf|infinity))"
    cell = pl.first()
    is_numeral = cell.str.contains(_SIGNED.format(unsigned))
    size = (
        pl.when(is_numeral)
        .then(cell)
        .str.strip_chars("()+-")
        .str.replace_all(group, "")
        .str.replace(decimal, ".", literal=True)
        .cast(pl.Float64, strict=False)
    )
    value = pl.when(cell.str.contains(r"^[-(]|-$")).then(-size).otherwise(size)
    return cells.to_frame().select(value).to_series().to_numpy()
