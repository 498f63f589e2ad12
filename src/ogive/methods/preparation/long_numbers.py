"""Recognise telephone, account and card numbers, which are long but are not quantities.

Unlike serials, they do not fill a range evenly, since they begin with an area's or an issuer's
code. What they share is their length. Amounts of money differ in theirs, and timestamps, which do
not, are known by their size.
"""

import re
from typing import Final

import numpy as np

from ogive._util.arrays import Floats
from ogive.tables.summaries import IntegerSample

# The name's last word must say it, or `account_balance` and `phone_minutes` would count.
_NAME: Final = re.compile(
    r"(phone|(^|_)(tel|tele(f|ph)on[eo]?|mobile?|cell|fax|msisdn|whatsapp|acc(oun)?t|iban"
    r"|card|pan|imei|ssn|nhs|passport|policy|invoice|barcode|ean|upc|isbn))"
    r"(_?(no|nr|num|number|nummer|home|work|\d))?$|contact_(no|number)$"
)
_LEAST_NAMED_DIGITS: Final = 7
_LEAST_DIGITS: Final = 9  # a shorter number may be a map coordinate or a price
_DIGITS_BEYOND_AMOUNTS: Final = 12
_FEWEST_VALUES: Final = 20
_VALUES_TO_SHOW_A_SHAPE: Final = 200
#: The interquartile range over the range, of the middle 90%: 0.5 if uniform, and 0.36 if normal.
_EVEN_SPREAD: Final = 0.44
#: Timestamps of our time lie from 0.6 to 2.2 times one of these powers of ten: as seconds, milli-,
#: micro- or nanoseconds since 1970, or as the digits of a year, month, day and time.
_TIMESTAMP_POWERS: Final = (9, 11, 12, 13, 15, 16, 18)
_NEIGHBOURS: Final = 5  # on each side of a spacing, which show how dense the values are there
_GAP: Final = 50  # times their mean spacing, which a smooth density all but never gives


def are_long_numbers(words: str, sample: IntegerSample) -> bool:
    """Whether a column's whole numbers are telephone numbers or the like.

    `words` is the column's name in lower case, with its words joined by underscores.
    """
    n_trimmed = len(sample.values) // 20  # a few may be mistyped, or stand for "none"
    values = sample.values[n_trimmed : len(sample.values) - n_trimmed]
    if len(values) < _FEWEST_VALUES or values[0] < 10 ** (_LEAST_NAMED_DIGITS - 1):
        return False
    if (values % 10 == 0).mean() > 0.5:  # rounded amounts
        return False
    shortest, longest = (len(str(int(value))) for value in values[[0, -1]])
    if _NAME.search(words):
        # Some may have a country's code. Shorter numbers of several lengths may be a balance.
        return shortest == longest or (shortest >= _LEAST_DIGITS and _has_a_usual_length(values))
    if shortest < max(longest, _LEAST_DIGITS) or (sample.counts > 1).mean() > 0.1:
        return False
    if any(0.6 * 10**k <= values[0] and values[-1] <= 2.2 * 10**k for k in _TIMESTAMP_POWERS):
        return False
    return _lie_in_blocks(values) or _are_spread_as_no_amounts_are(values, shortest)


def _are_spread_as_no_amounts_are(values: Floats, n_digits: int) -> bool:
    """Whether sorted numbers of one length begin with any digit, or are very long and uniform."""
    if len(values) < _VALUES_TO_SHOW_A_SHAPE:
        return False
    low, first, median, third, high = np.quantile(values, np.linspace(0, 1, 5)) / 10.0 ** (
        n_digits - 1
    )
    # Amounts thin out towards the higher first digits, by Benford's law.
    have_any_first_digit = low < 3.5 and median > 4.5 and high > 9
    are_even = third - first > _EVEN_SPREAD * (high - low)
    return bool(have_any_first_digit or (n_digits >= _DIGITS_BEYOND_AMOUNTS and are_even))


def _has_a_usual_length(values: Floats) -> bool:
    """Whether two thirds of the numbers have the same count of digits."""
    return bool(np.bincount(np.log10(values).astype(int)).max() >= 2 / 3 * len(values))


def _lie_in_blocks(values: Floats) -> bool:
    """Whether sorted values end and begin again abruptly, as from one area code to the next."""
    spacings = np.diff(values)
    around = np.convolve(spacings, [*[1] * _NEIGHBOURS, 0, *[1] * _NEIGHBOURS], "valid")
    return bool((spacings[_NEIGHBOURS:-_NEIGHBOURS] > _GAP * around / (2 * _NEIGHBOURS)).any())
