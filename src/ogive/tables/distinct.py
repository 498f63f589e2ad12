"""A text column reduced to its distinct spellings, and the levels that these stand for.

Parsing and matching work on the distinct spellings, which are usually far fewer than the rows. A
code for each row then carries the result back to the rows. A marker is a text such as "NA" or "?"
that may stand for a missing value.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, Final

import numpy as np
import polars as pl

from ogive._util.arrays import Floats, Ints, Mask
from ogive._util.diagnostic import DataNote, without_repeats
from ogive._util.errors import InputError
from ogive.tables.columns import LevelCodes, Levels
from ogive.tables.notes import ReadingDecision
from ogive.tables.spelling import (
    NUMBER_MARKERS,
    commonest_spellings,
    fold,
    marks_missing,
    may_mark_missing,
    regroup,
    respell,
    tidy,
)
from ogive.tables.table import Origin

# Exports write ="12" or '12 to keep a spreadsheet from converting the cell.
_SPREADSHEET_GUARD: Final = r"""^(?:="([-+0-9][^"]*)"|'([-+0-9][^']*))$"""


def factorize(cells: pl.Series) -> tuple[LevelCodes, pl.Series]:
    """Each cell's code (-1 for null), and the distinct cells in order of first appearance."""
    distinct = cells.drop_nulls().unique(maintain_order=True)
    return enum_codes(cells.cast(pl.Enum(distinct))), distinct


def enum_codes(cells: pl.Series) -> LevelCodes:
    """Each cell's position among its enum's categories, or -1 for null."""
    return cells.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()


def are_markers(cells: pl.Series) -> pl.Series:
    """Which of these unpadded cells would mark a missing value among numbers or dates."""
    return cells.str.to_lowercase().is_in(list(NUMBER_MARKERS))


class Spellings:
    """A text column as its distinct cells, with the notes that reading it has produced.

    `spellings` are in order of first appearance. `codes`, of shape (n_rows,), index them, with -1
    for null.
    """

    def __init__(self, name: str, codes: Ints, spellings: list[str] | pl.Series) -> None:
        self.name = name
        self.codes = codes
        self.spellings = spellings
        self.notes: tuple[DataNote, ...] = ()

    @cached_property
    def counts(self) -> Ints:
        """How many rows have each spelling."""
        return np.bincount(self.codes + 1, minlength=len(self.spellings) + 1)[1:]

    @cached_property
    def as_spelled(self) -> Levels:
        """The column with each spelling as a level, in code-point order."""
        names = list(self.spellings)
        return regroup(self.codes, names, {name: name for name in sorted(names)})

    def note(self, kind: ReadingDecision, /, **values: Any) -> None:
        """Record a note on the column."""
        self.notes = without_repeats(self.notes, [kind.note(self.name, **values)])


class Distinct(Spellings):
    """Spellings held in polars, which can parse all of them at once as numbers or dates.

    The masks and values that its methods take have one entry for each spelling.
    """

    spellings: pl.Series

    def __init__(self, name: str, origin: Origin, cells: pl.Series) -> None:
        super().__init__(name, *factorize(cells))
        self.origin = origin

    @cached_property
    def plain(self) -> pl.Series:
        """The spellings for parsing: in NFKC form, unpadded, and 12 for a spreadsheet's ="12"."""
        plain = self.spellings
        if (plain.str.len_bytes() != plain.str.len_chars()).any():
            plain = plain.str.normalize("NFKC").str.replace_all(r"\p{Cf}", "")
        return plain.str.strip_chars().str.replace(_SPREADSHEET_GUARD, "${1}${2}")

    @cached_property
    def filled(self) -> Mask:
        """Which spellings are values, and not markers of a missing number or date."""
        return ~are_markers(self.plain).to_numpy()

    def spread(self, values: Floats) -> Floats:
        """One value for each row, from one for each spelling."""
        return np.append(values, np.nan)[self.codes]

    def rows(self, chosen: Mask) -> int:
        """How many rows have one of the chosen spellings."""
        return int(self.counts[chosen].sum())

    def example(self, chosen: Mask) -> str:
        """The first of the chosen spellings."""
        return str(self.spellings[int(chosen.argmax())]).strip()

    def refusal(self, chosen: Mask, cause: str) -> InputError:
        """The error that names the first row with a chosen spelling, and ends with `cause`."""
        row = int((self.codes == chosen.argmax()).argmax())
        return self.origin.refusal(self.name, row, self.example(chosen), cause)


def text_levels(distinct: Spellings, known: Sequence[str], answers: Collection[str] = ()) -> Levels:
    """A text column as levels in code-point order, with markers turned into missing values.

    Each merger of spellings and each marker is recorded as a note on `distinct`.

    Parameters
    ----------
    distinct : Spellings
        The column.
    known : sequence of str
        A fitted model's levels, whose spellings are used wherever they match. If it is empty, as in
        training, the column's own variants of a level are merged.
    answers : collection of str
        Markers, in lower case, that are known to be real levels here, such as "none".
    """
    known_set = set(known)
    spellings = list(distinct.spellings)
    if known_set.issuperset(spellings):
        return distinct.as_spelled
    written = [cell if cell in known_set else tidy(cell) for cell in spellings]
    names = respell(written, known) if known else _merge_cases(written, distinct)
    changed = {old: new for old, new in zip(written, names, strict=True) if old != new}
    levels = set(names)
    possible_markers = {name for name in levels if may_mark_missing(name)}
    # A model's levels alone decide, so that a prediction does not depend on the other rows.
    ordinary = {name for name in known_set or levels if not may_mark_missing(name)}
    missing = {name for name in possible_markers - known_set if marks_missing(name, ordinary)}
    missing = {name for name in missing if name.lower() not in answers}
    if merged := [old for old, new in changed.items() if new not in missing]:
        distinct.note(ReadingDecision.MERGED_SPELLINGS, spellings=merged, level=changed[merged[0]])
    if not known and (case_variants := _alike_but_for_case(levels - missing)):
        distinct.note(ReadingDecision.KEPT_CASES, levels=case_variants)
    if markers := sorted(missing - {""}):
        distinct.note(ReadingDecision.MISSING_MARKERS, markers=markers)
    if kept := sorted(possible_markers - missing - known_set):
        distinct.note(ReadingDecision.KEPT_MARKERS, markers=kept)
    if names == spellings and not missing:
        return distinct.as_spelled
    return regroup(distinct.codes, names, {name: name for name in sorted(levels - missing)})


def _merge_cases(names: list[str], distinct: Spellings) -> list[str]:
    """Each name replaced by the commonest variant of its level."""
    if len({fold(name).removesuffix(".").lower() for name in names}) == len(names):
        return names
    counts: Counter[str] = Counter()
    for name, count in zip(names, distinct.counts.tolist(), strict=True):
        counts[name] += count
    commonest = commonest_spellings(counts)
    return [commonest[name] for name in names]


def _alike_but_for_case(levels: set[str]) -> list[str]:
    """The levels, other than single letters, that differ from another only in case."""
    if len(set(map(str.lower, levels))) == len(levels):
        return []
    counts = Counter(map(str.lower, levels))
    return sorted(level for level in levels if len(level) > 1 and counts[level.lower()] > 1)
