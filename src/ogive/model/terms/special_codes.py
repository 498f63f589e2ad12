"""Finding the values that stand for "refused" or "not known" in a column of quantities.

Codes are a column's outermost values, set apart from the rest by a wide empty stretch. Distance
alone does not tell them from a long tail, so their digits and their number count too.
docs/codes.md gives the rule in words.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, product
from typing import Final

import numpy as np

from ogive.tables.formatting import spell
from ogive.tables.summaries import N_EXTREMES, Extremes

_FEWEST: Final = 5  # observations, for an indicator to be worth estimating
_NEAREST: Final = 8  # how many values' spacing shows how a column thins out towards an end
_REMOTE: Final = 10  # a gap of this many times the rest's range can mark a code of any digits
_FROM_EACH_END: Final = np.array([range(N_EXTREMES), range(-1, -1 - N_EXTREMES, -1)])

# 9, 99, 999.9, 97, 9998, 77 and 888, with or without a minus; and -1, -7 and -8.
_CUSTOMARY: Final = re.compile(r"-?(9+(\.9+)?|9[9.]*[6-8]|77+|88+)|-[178]")
# These are codes only beside a customary one: 8 with 9, 995 with 999, -4 with -1.
_COMPANION: Final = re.compile(r"[78]|-[2-6]|-?(9+\d|55+|66+|8+[67])")


@dataclass(frozen=True)
class SpecialCodes:
    """A column's codes with their counts, and the range and mean of its other values."""

    counts: dict[float, float]
    low: float
    high: float
    mean: float
    #: Whether there are enough of them for an indicator.
    are_frequent: bool

    def without(self, unwanted: list[float]) -> "SpecialCodes":
        """The same column's codes, except the `unwanted`."""
        counts = {code: count for code, count in self.counts.items() if code not in unwanted}
        are_frequent = self.are_frequent and sum(counts.values()) >= _FEWEST
        return replace(self, counts=counts, are_frequent=are_frequent) if unwanted else self

    @property
    def groups(self) -> list[list[float]]:
        """The codes of each indicator. One that is too rare for its own joins the nearest."""
        if not self.are_frequent:
            return []
        least = min(_FEWEST, max(self.counts.values()))
        leaders = [code for code, count in self.counts.items() if count >= least]
        groups: dict[float, list[float]] = {leader: [] for leader in leaders}
        for code in self.counts:
            groups[leaders[np.abs(np.subtract(leaders, code)).argmin()]].append(code)
        return list(groups.values())


def find_codes(column: Extremes, unit: float, rare: float) -> SpecialCodes | None:
    """The largest set of a column's lowest and highest values that look like codes, if any.

    `column` has its outermost distinct values with their weights. `unit` is the weight of one
    observation, and `rare` the weight under which a level is pooled.
    """
    values = column.values.tolist()
    cuts = list(product(_cuts(values), _cuts(values[::-1])))
    if cuts == [(0, 0)]:
        return None
    enough = max(_FEWEST, rare / unit)  # observations, for a code to count as frequent
    counts = dict(zip(values, (column.weights / unit).tolist(), strict=True))
    for below, above in sorted(cuts, key=sum, reverse=True):
        kept = slice(below, len(values) - above)
        lowest = values[:below]
        rest = values[kept]
        highest = values[kept.stop :]
        if len(rest) < 2 or not (below or above):
            continue
        ends = [(lowest[::-1], rest), (highest, rest[::-1])]
        if all(_are_codes(outer, inward, counts, enough) for outer, inward in ends if outer):
            codes = {code: counts[code] for code in lowest + highest}
            are_frequent = sum(codes.values()) >= enough
            return SpecialCodes(codes, rest[0], rest[-1], column.mean(kept), are_frequent)
    return None


def may_have_codes(columns: Sequence[Extremes]) -> list[bool]:
    """Rule out, for many columns at once, most of those in which `find_codes` would find none.

    A column of many values needs, at one end, a remote value or an outermost one that could be
    written like a code: as a whole number, or as one that begins with a 9.
    """
    has_many_values = [len(column.values) == 2 * N_EXTREMES for column in columns]
    if not any(has_many_values):
        return [True] * len(columns)
    values = np.array([column.values for column in compress(columns, has_many_values)])
    # Of shape (columns, 2 ends, N_EXTREMES), from each end inward.
    inward = values[:, _FROM_EACH_END]
    with np.errstate(over="ignore", invalid="ignore"):
        distances = np.abs(inward[..., :-_NEAREST] - inward[..., 1 : 1 - _NEAREST])
        spans = np.abs(inward[..., _NEAREST:] - inward[..., 1 : 1 - _NEAREST])
        is_remote = (distances > _REMOTE * spans).any(axis=2)
    size = np.abs(inward[..., 0])
    is_whole = np.abs(size - np.rint(size)) <= 1e-6 * size  # to the seven digits of `_digits`
    begins_with_nine = np.log10(np.maximum(size, 1)) % 1 > 0.95
    is_suspect = iter((is_remote | is_whole | begins_with_nine).any(axis=1).tolist())
    return [next(is_suspect) if has_many else True for has_many in has_many_values]


def _cuts(inward: list[float]) -> list[int]:
    """The possible numbers of codes at one end, given the values from that end inward.

    This quick screen spares most columns a closer look.
    """
    cuts = [0]
    are_alike = True
    for count in range(1, min(N_EXTREMES - _NEAREST, len(inward) - 2) + 1):
        last, *nearest = inward[count - 1 : count + _NEAREST]
        are_alike = are_alike and _is_like_a_code(last)
        if are_alike or abs(last - nearest[0]) > _REMOTE * abs(nearest[-1] - nearest[0]):
            cuts.append(count)
    return cuts


def _are_codes(
    outer: list[float], rest: list[float], counts: dict[float, float], enough: float
) -> bool:
    """Whether the `outer` values at one end of a column are codes, and not its tail.

    Both `outer` and the `rest` run away from the empty stretch between them. `counts` has each
    value's observations, of which a frequent code has `enough`.
    """
    first = outer[0]
    nearest = rest[:_NEAREST]
    distance = abs(first - rest[0])
    span = abs(rest[-1] - rest[0])
    step = abs(nearest[-1] - nearest[0]) / (len(nearest) - 1)
    # Only the innermost value and those near it count: a frequent 999 makes no code of an 88.
    family = [value for value in outer if abs(value - first) < 10]
    is_frequent = max(counts[value] for value in family) >= enough
    if not all(map(_is_like_a_code, outer)):
        recur = all(counts[value] > 1 and value != 0 for value in outer)  # 0 is an amount
        least_spans = _REMOTE if is_frequent else _REMOTE**3
        return recur and len(rest) >= 5 and distance > least_spans * span
    if not any(_CUSTOMARY.fullmatch(_digits(value)) for value in family):
        return False
    if distance < _REMOTE * span and _continues(first, nearest, step):
        return False
    if not is_frequent:
        # A long tail can end in one such value by chance.
        return distance > (2 if sum(counts[value] for value in outer) > 1 else 5) * span
    if first < 0 <= rest[0] < rest[-1]:  # no amount is negative, however large amounts run
        is_next_whole = distance == 1 and 1 <= step < 3
        is_apart = distance >= 2 * step or (len(rest) > _NEAREST and not is_next_whole)
        # A scale from -3 to 3 that lacks its 0 has as many values on each side.
        return distance >= 3 * step or (is_apart and len(rest) > 2 * len(outer))
    # The more abruptly the rest ends, the smaller the share of its range that must be empty.
    return distance >= max(3 * step, span / 5) and distance > math.sqrt(2 * step * span)


def _continues(value: float, nearest: list[float], step: float) -> bool:
    """Whether a value that looks like a code only continues the series of its neighbours.

    After 199, 299 and 499, 999 is the next price; and after 1 and 3, 9 is the next dose.
    """
    prices = sum(_digits(other).endswith(("9", ".95")) for other in nearest)
    return value > 0 and (prices > 0.6 * len(nearest) or (value < 10 and step > 1))


def _is_like_a_code(value: float) -> bool:
    digits = _digits(value)
    return bool(_CUSTOMARY.fullmatch(digits) or _COMPANION.fullmatch(digits))


def _digits(value: float) -> str:
    """A number as it was meant, also if single precision has turned 999.9 into 999.900024."""
    return spell(value) if value.is_integer() else f"{value:.7g}"
