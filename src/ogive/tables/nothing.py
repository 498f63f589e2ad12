"""Whether "none" beside numbers is an answer, or marks a missing value.

A person writes it for "not any": no discount, no children. Python writes None, and a database
null, for no value at all.
"""

import numpy as np

from ogive._util.errors import option
from ogive.tables.readings import NumberReading
from ogive.tables.spelling import NOTHING

_MOST_LEVELS = 12
_STRAY_ROWS = 2


def words_for_zero(reading: NumberReading, *, as_levels: bool) -> set[str]:
    """The markers, in lower case, that are levels of a column that otherwise holds numbers.

    They are so beside a few amounts that are all above zero. Beside many that start near zero,
    they could be zero or missing, and are refused unless the column is wanted `as_levels`.
    """
    distinct = reading.distinct
    words = distinct.plain.str.to_lowercase()
    has_units = reading.units.filter(reading.readable).is_not_null().any()
    candidates = words.is_in(list(NOTHING) if has_units else ["none"]).to_numpy()
    candidates = candidates & (distinct.plain != "NULL").to_numpy()
    amounts = np.unique(np.fmin(*reading.ways.values())[reading.readable])
    if not candidates.any() or not len(amounts) or reading.are_durations or amounts[0] < 0:
        return set()
    # Python's None comes in this one spelling, and beside bare numbers.
    is_by_hand = bool(has_units) or (distinct.plain.filter(candidates) != "None").any()
    if amounts[0] == 0 and not has_units:  # zero has a spelling of its own
        return set()
    if not is_by_hand and distinct.rows(candidates) <= _STRAY_ROWS:
        return set()
    if len(amounts) <= _MOST_LEVELS or (as_levels and is_by_hand):
        return set(words.filter(candidates))
    says_none = candidates & (words == "none").to_numpy()
    if is_by_hand and says_none.any() and 0 < amounts[0] <= amounts[-1] / 6:
        raise distinct.refusal(
            says_none,
            "which could mean zero or a missing value. Write 0 or empty the cells, or name the "
            f"column in {option('categorical')}.",
        )
    return set()
