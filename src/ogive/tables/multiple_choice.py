"""Answers to "tick all that apply", written as several options in one cell, such as "bus; train".

`detect_multiple_choice` recognises such a column from its levels, so that a model can give each
option an indicator instead of each combination a level.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

from ogive.tables.spelling import commonest_spellings, respell, tidy

#: The marks between options, in the order tried. The comma comes last, since options that are
#: joined by another mark may have commas of their own.
SEPARATORS: Final = ";|,"


@dataclass(frozen=True)
class MultipleChoice:
    """A multiple-choice column's format: the mark between options, and all options in order."""

    separator: str
    options: tuple[str, ...]

    def split(self, cell: str) -> list[str]:
        """The options that a cell ticks, spelled as in `options`. Unknown ones stay as written."""
        return list(dict.fromkeys(respell(parts_of(cell, self.separator), self.options)))


def detect_multiple_choice(levels: Sequence[str]) -> MultipleChoice | None:
    """The separator and the options if a column's levels are combinations of options, else None."""
    for separator in SEPARATORS:
        if not any(separator in level for level in levels):
            continue
        written = [parts_of(level, separator) for level in levels]
        names = commonest_spellings(Counter(part for parts in written for part in parts))
        if _combine_freely([tuple(names[part] for part in parts) for parts in written if parts]):
            options = sorted(set(names.values()))
            if all(map(str.isdecimal, options)):
                options.sort(key=len)  # into numeric order, with 10 after 9
            return MultipleChoice(separator, tuple(options))
    return None


def parts_of(cell: str, separator: str) -> list[str]:
    """What stands between the separators. Some forms write one after the last option too."""
    return list(filter(None, map(tidy, cell.split(separator))))


def _combine_freely(answers: list[tuple[str, ...]]) -> bool:
    """Whether the parts of the cells turn up in several positions, as ticked options do.

    This rules out "Smith, John" and "Austin, TX", whose parts keep to one position. Each of
    `answers` has the parts of one distinct cell.
    """
    combined = [answer for answer in answers if len(answer) > 1]
    if not combined or any(len(set(answer)) < len(answer) for answer in combined):
        return False
    are_reordered = len(set(map(frozenset, answers))) < len(set(answers))
    if are_reordered and len(set(map(len, answers))) == 1:
        return False  # rankings or routes, whose order is their meaning
    single = {answer[0] for answer in answers if len(answer) == 1}
    # Of the combinations, at least a quarter must begin with a part that also occurs alone or
    # later, and likewise for their ends. Not all can: the form's first option never follows
    # another, and its last never leads.
    for end, rest in ((0, slice(1, None)), (-1, slice(-1))):
        elsewhere = single.union(*(answer[rest] for answer in combined))
        if 4 * sum(answer[end] in elsewhere for answer in combined) < len(combined):
            return False
    return True
