"""Recognise identifier columns, such as row numbers and customer numbers, which predict nothing.

The values decide where they can. Whole numbers are identifiers if they lie close together and yet
do not repeat, as a measurement would by chance. Texts are if most occur only once. A name such as
`id` or `serial` counts only where the values leave the question open.
"""

import math
import re
from typing import Final, NamedTuple

import numpy as np

from ogive._util.arrays import Floats
from ogive.methods.preparation.long_numbers import are_long_numbers
from ogive.model.terms.encoders import encoder_for
from ogive.tables.summaries import LevelSummary, NumberSummary, Summary

_ID_NAME: Final = re.compile(r"(^|[\W_])(?i:id|uuid|rownames?)$|[a-z]I[Dd]$|^(?i:id)[\W_]")
# A weaker hint, since measurements have such names too, as in `price_index` or `copy_number`.
_NUMBERING_NAME: Final = re.compile(
    r"(^|_)(key|no|nr|num|number|code|ref|serial)$|^(row_?)?(index)?$"
)
_TWO_WORDS: Final = re.compile(r"[^\W\d]{2}\W* [^\W\d]{2}")
_ENOUGH_ROWS: Final = 50  # with fewer, a lack of repeats can be chance
_ROWS_TO_SHOW_A_SHAPE: Final = 150  # with fewer, a bell can pass for an even spread
_SAMPLED_LEVELS: Final = 2000  # about as many texts are shown to the encoders
_KOLMOGOROV_CRITICAL: Final = 1.95  # of the statistic times sqrt(n), at a level of 0.001


def is_identifier(name: str, column: Summary) -> bool:
    """Whether a column holds row numbers, serials, telephone numbers or unique texts."""
    if isinstance(column, LevelSummary):
        return _are_unique_texts(column, any(_hints_in(name)))
    if column.integers is None or column.is_date or not 0 < column.extremes.span < math.inf:
        return False

    # The summary holds a sample of the distinct whole numbers, with their counts.
    values = column.integers.values
    n_sampled = int(column.integers.counts.sum())
    n_repeats = n_sampled - len(values)
    has_enough_rows = column.n_observed >= _ENOUGH_ROWS
    if are_long_numbers(_words_in(name), column.integers):
        return True
    if column.extremes.values[0] >= 2**53 and column.extremes.span < 2 * column.n_observed:
        return True  # a numbering so high that neighbours round to one double
    if n_repeats > n_sampled / 10:
        return False
    # A measurement with such closely spaced values would repeat ten times as often.
    if has_enough_rows and 10 * (n_repeats + 1) <= _chance_repeats(values, column.n_observed):
        return True
    # A numbering of the rows, with few numbers skipped.
    hints = _hints_in(name)
    if any(hints) and not n_repeats and column.extremes.span < 2 * column.n_observed:
        return True

    # What is left are widely spaced numbers. Identifiers that were drawn at random are uniform
    # over their range, whereas measurements tend to gather in its middle.
    positions = (values - column.extremes.values[0]) / column.extremes.span
    if _gather_in_the_middle(positions):
        return False
    look_random = has_enough_rows and n_repeats <= n_sampled / 200 and _are_uniform(positions)
    is_named = hints.is_numbering and column.n_observed >= _ROWS_TO_SHOW_A_SHAPE
    return hints.is_id or (look_random and (is_named or _fill_a_width(column)))


def has_words(column: Summary) -> bool:
    """Whether most of a column's cells are several words, which could be read as free text."""
    if not isinstance(column, LevelSummary):
        return False
    cells = column.levels[:_SAMPLED_LEVELS]
    return sum(bool(_TWO_WORDS.search(cell)) for cell in cells) > len(cells) / 2


class _Hints(NamedTuple):
    """Whether a column's name is like `customer_id`, like `serial`, or like `row_index`."""

    is_id: bool
    is_numbering: bool
    is_index: bool


def _words_in(name: str) -> str:
    """A name in lower case, with underscores between its words."""
    return "_".join(re.findall(r"[A-Z]?[a-z]+|[^\W_a-z]+", name)).lower()


def _hints_in(name: str) -> _Hints:
    words = _words_in(name)
    is_numbering = bool(words and _NUMBERING_NAME.search(words))
    return _Hints(bool(_ID_NAME.search(name)), is_numbering, words.endswith("_index"))


def _are_unique_texts(column: LevelSummary, has_hint: bool) -> bool:
    """Whether most rows have a text of their own, and the texts are not multiple-choice answers."""
    n_unique = np.count_nonzero(column.counts[:-1] == 1)
    if n_unique <= max(column.n_observed / 2, 0 if has_hint else 10):
        return False
    # Multiple-choice answers, which an encoder splits into their options, seldom repeat whole.
    count = len(column.levels)
    sample = column.in_order(range(0, count, 1 + count // _SAMPLED_LEVELS))
    return not encoder_for(sample).reinterprets


def _chance_repeats(values: Floats, rows: int) -> float:
    """How many repeats of the sampled `values` a measurement with their spacing would have."""
    spacings = np.diff(values)
    if np.gcd.reduce(np.minimum(spacings, 2**53).astype(np.int64)) > 1:
        return 0.0  # a grid, such as doses of 5, 10 and 15
    return rows * math.log(2) / (2 * float(np.median(spacings)))


def _gather_in_the_middle(positions: Floats) -> bool:
    """Whether the middle half of [0, 1] has over half the positions, by three standard errors."""
    return bool(np.mean(np.abs(positions - 0.5) < 0.25) > 0.5 + 1.5 / math.sqrt(len(positions)))


def _are_uniform(positions: Floats) -> bool:
    """Whether sorted positions in [0, 1] pass Kolmogorov's test of a uniform distribution."""
    distance = np.abs(positions - np.linspace(0, 1, len(positions))).max()
    return bool(distance < _KOLMOGOROV_CRITICAL / math.sqrt(len(positions)))


def _fill_a_width(column: NumberSummary) -> bool:
    """Whether the values span nearly all numbers with the same count of digits, six or more."""
    low, high = column.extremes.values[[0, -1]].tolist()
    if low < 100_000:
        return False
    power_of_ten = 10.0 ** math.floor(math.log10(low))
    return bool(high < 10 * power_of_ten and high - low > 7.5 * power_of_ten)
