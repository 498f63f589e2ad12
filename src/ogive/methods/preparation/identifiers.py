"""Which columns only tell rows apart. Values decide; a name counts where they leave it open."""

import math
import re

import numpy as np

from ogive._util.arrays import Floats
from ogive.model.terms.encoders import encoder_for
from ogive.tables.summaries import LevelSummary, NumberSummary, Summary

_ID = re.compile(r"(^|[\W_])(?i:id|uuid|rownames?)$|[a-z]I[Dd]$|^(?i:id)[\W_]")
# Measures have these names too, as in `price_index` or `copy_number`.
_NUMBERING = re.compile(r"(^|_)(key|no|nr|num|number|code|ref|serial)$|^(row_?)?(index)?$")
_ENOUGH_ROWS = 50
_ROWS_TO_SHOW_A_SHAPE = 150  # with fewer, a bell can pass for an even spread
_SAMPLED_LEVELS = 2000


def is_identifier(name: str, column: Summary) -> bool:
    """Whether a column holds row numbers, serials, customer numbers or unique texts."""
    words = "_".join(re.findall(r"[A-Z]?[a-z]+|[^\W_a-z]+", name)).lower()
    is_id, is_numbering = bool(_ID.search(name)), bool(words and _NUMBERING.search(words))
    has_hint = is_id or is_numbering or words.endswith("_index")
    if isinstance(column, LevelSummary):
        return _are_unique_texts(column, has_hint)
    if column.integers is None or column.is_date or not 0 < column.extremes.span < math.inf:
        return False
    values, rows = column.integers.values, int(column.integers.counts.sum())
    repeats, is_long = rows - len(values), column.n_observed >= _ENOUGH_ROWS
    if repeats > rows / 10:
        return False
    if is_long and 10 * (repeats + 1) <= _chance_repeats(values, column.n_observed):
        return True
    if has_hint and not repeats and column.extremes.span < 2 * column.n_observed:
        return True
    places = (values - column.extremes.values[0]) / column.extremes.span
    if _gather_in_the_middle(places):
        return False
    are_drawn = is_long and repeats <= rows / 200 and _are_even(places)
    is_named = is_numbering and column.n_observed >= _ROWS_TO_SHOW_A_SHAPE
    return is_id or (are_drawn and (is_named or _fill_a_width(column)))


def _are_unique_texts(column: LevelSummary, has_hint: bool) -> bool:
    once = np.count_nonzero(column.counts[:-1] == 1)
    if once <= max(column.n_observed / 2, 0 if has_hint else 10):
        return False
    # Cells that an encoder takes apart seldom repeat whole, as with many options to tick.
    count = len(column.levels)
    sample = column.in_order(range(0, count, 1 + count // _SAMPLED_LEVELS))
    return not encoder_for(sample).reinterprets


def _chance_repeats(values: Floats, rows: int) -> float:
    """How often a measure whose values lay this close together would repeat the sampled ones."""
    steps = np.diff(values)
    if np.gcd.reduce(np.minimum(steps, 2**53).astype(np.int64)) > 1:
        return 0.0  # a grid, such as doses of 5, 10 and 15
    return rows * math.log(2) / (2 * float(np.median(steps)))


def _gather_in_the_middle(places: Floats) -> bool:
    """Whether the middle half of the range has three standard errors more than its share."""
    return bool(np.mean(np.abs(places - 0.5) < 0.25) > 0.5 + 1.5 / math.sqrt(len(places)))


def _are_even(places: Floats) -> bool:
    """Kolmogorov's test against a uniform spread, at one in a thousand."""
    distance = np.abs(places - np.linspace(0, 1, len(places))).max()
    return bool(distance < 1.95 / math.sqrt(len(places)))


def _fill_a_width(column: NumberSummary) -> bool:
    """Whether the values range over all numbers of six digits, or of some greater length."""
    low, high = column.extremes.values[[0, -1]].tolist()
    if low < 100_000:
        return False
    least = 10.0 ** math.floor(math.log10(low))
    return bool(high < 10 * least and high - low > 7.5 * least)
