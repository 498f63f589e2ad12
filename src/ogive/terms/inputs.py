"""What a model knows about the columns that it reads."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import repeat

import msgspec
import numpy as np

from ogive.arrays import Array, Floats, Ints, Mask
from ogive.errors import InputError
from ogive.kernels.lookup import looked_up, tally
from ogive.tables import Levels, Numbers, Table, spell_day
from ogive.tables.limits import MOST_LEVELS
from ogive.tables.plain import Plain
from ogive.tables.spelling import MARKERS, fold, tidy
from ogive.terms.audit import SHOWN, Unseen


class Record(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A part of the model file."""


def are_among(cells: Floats, codes: list[float]) -> Mask:
    """`np.isin` for a few codes, without its overhead."""
    marks: Mask = reduce(np.logical_or, (cells == code for code in codes))
    return marks


class Tick(Record):
    """One option of a column whose cells list those that were ticked."""

    column: str
    separator: str
    option: str

    def __post_init__(self) -> None:
        if not (self.separator.strip() and self.key):
            raise InputError(f"The options of {self.column!r} need a separator and a name.")

    @property
    def key(self) -> str:
        """The option, without the spaces and the case that do not tell options apart."""
        return self.option.replace(" ", "").lower()

    def read(self, table: Table) -> Floats:
        """1 where it was ticked and 0 where not, with NaN for gaps."""
        answers, wanted = _Answers(table, self.column, self.separator), _folded(self.option)
        has = answers.listing([part for part in answers.parts if _folded(part) == wanted])
        return np.where(answers.missing, np.nan, has)


def unseen_options(ticks: Sequence[Tick], table: Table) -> Unseen:
    """What the cells of one column list beside its known options."""
    answers = _Answers(table, ticks[0].column, ticks[0].separator)
    known = {"", *(_folded(tick.option) for tick in ticks)}
    others = [part for part in answers.parts if _folded(part) not in known]
    names = tuple(sorted(set(map(tidy, others)))[: SHOWN + 1])
    return Unseen(names, int(answers.listing(others).sum()), len(table), "not ticked")


class _Answers:
    """A column of ticked options, and the distinct `parts` of its cells as they were written."""

    def __init__(self, table: Table, column: str, separator: str) -> None:
        # Taken as text, since a few rows may not show that 1,5 is no decimal.
        cells = table.text(column).fill_null("")
        distinct = cells.unique().to_list()
        markers = {"", *(cell for cell in distinct if cell.replace(" ", "").lower() in MARKERS)}
        self.missing: Mask = cells.is_in([*markers]).to_numpy()
        self.parts = set(separator.join(set(distinct) - markers).split(separator)) - {""}
        self._separator, self._lists = separator, separator + cells + separator

    def listing(self, parts: list[str]) -> Mask:
        """Which cells have any of some parts."""
        if not parts:
            return np.zeros_like(self.missing)
        wanted = [self._separator + part + self._separator for part in parts]
        return self._lists.str.contains_any(wanted).to_numpy()


def _folded(option: str) -> str:
    return fold(option).replace(" ", "").lower()


class NumberEncoder(Record):
    """A column of numbers, or of dates as days since 1970.

    Gaps become `fill`, if it is set. `special` codes are no quantities, and become `stand_in`.
    With a `tick`, the numbers come from that, and `column` is only their name.
    """

    column: str
    fill: float | None = None
    is_date: bool = False
    day_first: bool | None = None
    special: list[float] = []
    stand_in: float = 0.0
    tick: Tick | None = None

    @classmethod
    def learn(cls, column: str, cells: Numbers, fill: float | None = None) -> "NumberEncoder":
        """Remember how the column was read. Its codes become what its gaps do."""
        codes = [code for group in cells.special for code in group]
        stand_in = fill if codes and fill else 0.0
        return cls(column, fill, cells.is_date, cells.day_first, codes, stand_in)

    def shown(self, value: float) -> str:
        """One of its values, as a date or to six digits."""
        return spell_day(value) if self.is_date else f"{value:.6g}"

    def read(self, table: Table) -> Floats:
        """The column's values, with NaN for gaps."""
        if self.tick:
            return self.tick.read(table)
        if self.is_date:
            return table.dates(self.column, self.day_first)
        return table.numbers(self.column)


class CategoryEncoder(Record, dict=True):
    """A categorical column, with each level's share of the training rows.

    Its codes count the levels, then go on with `average` and `unscorable`. Levels in `pooled`
    count as the level numbered `pool`. Gaps count as the level numbered `gap`; without one they
    are the average level if `fills_missing`, and otherwise cannot be scored.
    """

    column: str
    levels: list[str]
    shares: list[float]
    pooled: list[str] = []
    pool: int | None = None
    missing_level: int | None = msgspec.field(default=None, name="gap")
    fills_missing: bool = msgspec.field(default=False, name="fills_gaps")

    def __post_init__(self) -> None:
        count = len(self.levels)
        if count > MOST_LEVELS:
            raise InputError(
                f"Column {self.column!r} has {count:,} levels; the limit is {MOST_LEVELS:,}."
            )
        spellings = self.levels + self.pooled
        if len(self.shares) != count or len(set(spellings)) < len(spellings):
            raise InputError(f"Column {self.column!r} needs distinct levels, each with a share.")
        if not math.isclose(sum(self.shares), 1) or min(self.shares) < 0:
            raise InputError(f"The shares of the levels of {self.column!r} must sum to 1.")
        is_astray = any(
            k is not None and not 0 <= k < count for k in (self.missing_level, self.pool)
        )
        if is_astray or (self.pooled and self.pool is None):
            raise InputError(f"Column {self.column!r} refers to a level that it does not have.")

    @classmethod
    def learn(
        cls,
        column: str,
        cells: Levels,
        weights: Floats | None = None,
        fills_missing: bool = False,
        rare: float = 0.0,
    ) -> "CategoryEncoder":
        """Keep the levels that occur, and pool those that weigh less than `rare`."""
        *totals, gaps = tally(cells.codes, len(cells.levels), weights).tolist()
        seen = {level: total for level, total in zip(cells.levels, totals, strict=True) if total}
        pooled = [level for level, total in seen.items() if total < rare]
        pooled = pooled if len(pooled) > 1 else []

        def add(name: str, total: float) -> int:
            while name in cells.levels:
                name = f"({name})"
            seen[name] = total
            return len(seen) - 1

        pool = add("(other)", sum([seen.pop(level) for level in pooled])) if pooled else None
        gap = add("(missing)", gaps) if gaps and fills_missing else None
        if not seen:
            raise InputError(f"Column {column!r} is empty.")
        whole = sum(seen.values())
        shares = [total / whole for total in seen.values()]
        return cls(column, list(seen), shares, pooled, pool, gap, fills_missing)

    @property
    def average(self) -> int:
        """The code of a level that training never saw."""
        return len(self.levels)

    @property
    def unscorable(self) -> int:
        """The code of a gap that nothing stands in for."""
        return len(self.levels) + 1

    @property
    def missing_code(self) -> int:
        """The code that gaps get."""
        if self.missing_level is not None:
            return self.missing_level
        return self.average if self.fills_missing else self.unscorable

    def spellings(self) -> dict[str, int]:
        """The code of each value that training saw."""
        made_up = (self.pool, self.missing_level)
        codes = {level: code for code, level in enumerate(self.levels) if code not in made_up}
        return codes if self.pool is None else codes | dict.fromkeys(self.pooled, self.pool)

    @cached_property
    def known(self) -> dict[str, int]:
        """The `spellings`, kept for reading."""
        return self.spellings()

    def read(self, table: Table) -> tuple[Array, Unseen]:
        """The column's codes, and the rows that got the average level."""
        return self._recoded(table.levels(self.column, list(self.known)))

    def read_plain(self, table: Table, plain: Plain, place: int) -> tuple[Array, Unseen]:
        """The same for a short frame."""
        codes = plain.codes(place, self.known, self.missing_code)
        if {None, self.average}.isdisjoint(codes):
            return np.array(codes, np.int32), Unseen((), 0, len(codes))
        words = plain.words(place, self.known)
        return self.read(table) if words is None else self._recoded(words)

    def _recoded(self, cells: Levels) -> tuple[Array, Unseen]:
        recode = [*map(self.known.get, cells.levels, repeat(self.average)), self.missing_code]
        codes = looked_up(np.array(recode, np.int32), cells.codes)
        if self.average not in recode or not (unseen := codes == self.average).any():
            return codes, Unseen((), 0, len(codes))
        found = np.unique(cells.codes[unseen])[: SHOWN + 1]
        names = tuple(repr(cells.levels[k]) if k >= 0 else "a gap" for k in found)
        return codes, Unseen(names, int(unseen.sum()), len(codes))


@dataclass
class Inputs:
    """The columns of some rows, as a model's terms need them.

    `gaps` marks the rows in which one of `numbers` stands in for a gap or a special code. To tell
    those apart, `written` keeps the cells of each column that has such codes. `codes` are levels.
    """

    n_rows: int
    numbers: dict[str, Floats] = field(default_factory=dict)
    missing: dict[str, Mask] = field(default_factory=dict)
    codes: dict[str, Array] = field(default_factory=dict)
    unseen: dict[str, Unseen] = field(default_factory=dict)
    written: dict[str, Floats] = field(default_factory=dict)
    #: The code of a gap that nothing stands in for.
    missing_codes: dict[str, int] = field(default_factory=dict)
    #: For a slope: the same rows before they were nudged, by which steps are still decided.
    anchor: "Inputs | None" = None

    def levels(self, column: str) -> Floats:
        """A category's codes as numbers, with NaN for such a gap."""
        codes = self.codes[column]
        return np.where(codes == self.missing_codes.get(column, -1), np.nan, codes)

    def cells(self, column: str) -> Floats:
        """A number as it was written, with its codes and with NaN for its gaps."""
        if column in self.written:
            return self.written[column]
        return np.where(self.missing.get(column, False), np.nan, self.numbers[column])

    def add(self, number: NumberEncoder, cells: Floats) -> None:
        """Take in a numeric column, with stand-ins for its gaps and codes."""
        name, values = number.column, cells
        if number.fill is not None:
            gaps = self.missing[name] = np.isnan(cells)
            values = np.where(gaps, number.fill, cells) if gaps.any() else cells
        if number.special:
            coded = are_among(cells, number.special)
            self.written[name] = cells
            self.missing[name] = coded | self.missing.get(name, False)
            values = np.where(coded, number.stand_in, values)
        self.numbers[name] = values

    def only(self, columns: Collection[str]) -> "Inputs":
        """The same rows with some of the columns, which are not copied."""
        parts: list[dict[str, Array]] = [self.numbers, self.missing, self.codes, self.written]
        numbers, gaps, codes, written = ({n: p[n] for n in columns if n in p} for p in parts)
        return Inputs(self.n_rows, numbers, gaps, codes, {}, written, self.missing_codes)

    def take(self, rows: Ints | slice) -> "Inputs":
        """Some of the rows."""
        count = len(range(self.n_rows)[rows]) if isinstance(rows, slice) else len(rows)
        parts: list[dict[str, Array]] = [self.numbers, self.missing, self.codes, self.written]
        numbers, gaps, codes, written = ({n: c[rows] for n, c in part.items()} for part in parts)
        anchor = self.anchor and self.anchor.take(rows)
        return Inputs(count, numbers, gaps, codes, {}, written, self.missing_codes, anchor)
