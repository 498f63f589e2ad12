"""How a column's numbers or dates were written, which all pieces of a table must agree on.

A table whose columns are typed when they are first asked for.
"""

import copy
import difflib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar, cast

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive._util.diagnostic import DataNote, without_repeats
from ogive._util.errors import InputError, option
from ogive._util.forks import require_polars
from ogive.tables.columns import Levels, Numbers
from ogive.tables.formatting import listed, quoted
from ogive.tables.notes import ReadingDecision
from ogive.tables.short_frames import ShortFrame


@dataclass(frozen=True)
class Notation:
    """The decimal marks, units and orders of day and month that some cells were read with."""

    marks: frozenset[str] = frozenset()
    units: frozenset[str] = frozenset()
    day_first: frozenset[bool] = frozenset()

    def __add__(self, other: "Notation") -> "Notation":
        orders = self.day_first | other.day_first
        return Notation(self.marks | other.marks, self.units | other.units, orders)

    @property
    def numbers_clash(self) -> bool:
        """Whether numbers were read with different decimal marks or units."""
        return len(self.marks) > 1 or len(self.units) > 1

    def require_one_way(self, column: str) -> None:
        """Refuse a column whose pieces were read in different ways."""
        if self.numbers_clash:
            raise InputError(
                f"Column {column!r} writes its numbers in several ways, with "
                f"{listed(sorted(self.marks | self.units))}. Set the option {option('decimal')}, "
                "or use one unit."
            )
        if len(self.day_first) > 1:
            raise InputError(f"Column {column!r} has dates with the day first, and with the month.")


if TYPE_CHECKING:
    import polars as pl

Typed = TypeVar("Typed", bound=Numbers | Levels)
_WIDE = 200  # columns, which would cost more to type one by one than to fit


@dataclass(frozen=True)
class Origin:
    """Where a table's rows came from.

    `positions` holds each row's number in the source, counted in `unit`s; None counts from 1.
    Where there are several files, `files` has each one's first row and name.
    """

    title: str = "the table"
    unit: str = "row"
    positions: Ints | range | None = None
    files: Sequence[tuple[int, str]] = ()
    #: The column that holds the rows' names, if the source sets one apart.
    row_names: str | None = None
    #: The column that the source says its rows are weighted by.
    weights: str | None = None

    def where(self, row: int) -> str:
        """The row's place as a user would look for it, such as "line 900"."""
        place = f"{self.unit} {row + 1 if self.positions is None else self.positions[row]}"
        names = [name for first, name in self.files if first <= row]
        return f"{place} of {names[-1]}" if names else place

    def refusal(self, column: str, row: int, value: object, cause: str) -> InputError:
        """The error for one cell. `cause` continues the sentence that names the cell."""
        return InputError(f"Column {column!r} has {quoted(value)} in {self.where(row)}, {cause}")


class Cells(Protocol):
    """A whole column as its source holds it. `Table` documents the ways to read it."""

    needs_polars: ClassVar[bool] = False

    def __getstate__(self) -> object:
        if self.needs_polars:
            require_polars("Pickling the cells of a file")
        return vars(self)

    def infer(self) -> Numbers | Levels: ...

    def numbers(self) -> Numbers: ...

    def dates(self, day_first: bool | None) -> Numbers: ...

    def levels(self, known: Sequence[str]) -> Levels: ...

    def text(self) -> "pl.Series":
        import polars as pl

        column = self.levels(())
        return pl.Series([*column.levels, None], dtype=pl.String)[column.codes]

    def notation(self) -> Notation:
        """The decimal mark and the unit that its numbers are read with, if they are text."""
        return Notation()

    @property
    def notes(self) -> Sequence[DataNote]:
        """What has been decided in typing them."""
        return ()

    @property
    def is_ordered(self) -> bool:
        """Whether their source gave the levels an order."""
        return False

    def owned(self) -> "Cells":
        """The same cells, in memory that no caller can change."""
        return self


def require_distinct(names: Sequence[str], origin: Origin) -> None:
    """Refuse column names that repeat."""
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(
            f"Duplicate column names in {origin.title}: {listed(repeated)}. "
            "Give each column a name of its own."
        )


def _not_kept(position: int) -> Cells:
    raise InputError(f"Column number {position + 1} was not kept.")


def name_key(name: str) -> str:
    """What a column's name keeps, whatever its case and any comment sign before a header."""
    return name.lstrip("# ").lower()


class Table:
    """Named columns of equal length. Make one with `read_table`, `frame_table` or `matrix_table`.

    A column is typed on first use, from all its cells, so a fault in a column that nobody asks
    for refuses nothing. `plain` opens a quicker way to the cells of a short frame. `index` is the
    pandas index of the whole table, if it came with one.
    """

    plain: Callable[[], ShortFrame] | None = None
    index: Any = None
    #: What the source says that some columns are, as Stata's variable labels do.
    labels: Mapping[str, str] = {}

    def __init__(
        self,
        names: Sequence[str],
        length: int,
        load: Callable[[int], Cells],
        origin: Origin,
        notes: tuple[DataNote, ...] = (),
    ) -> None:
        require_distinct(names, origin)
        self.names = tuple(names)
        self._notes = notes
        self._positions = {name: position for position, name in enumerate(self.names)}
        self._is_whole = True
        self._load = load
        self._origin = origin
        self._cells: dict[str, Cells] = {}
        self._readings: dict[tuple[Any, ...], Any] = {}
        self._rows: Ints | range = range(length)
        self._donors: dict[str, tuple[Ints, Ints]] = {}

    @classmethod
    def of_names(cls, names: Sequence[str], origin: Origin | None = None) -> "Table":
        """A table without rows or cells, which can still match and refuse names."""
        return cls(names, 0, _not_kept, origin or Origin())

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<Table of {len(self)} rows: {listed(self.names)}>"

    @property
    def notes(self) -> tuple[DataNote, ...]:
        """A note for each decision: about the file, then about the columns read so far."""
        of_file = list(self._notes)
        if others := [self.names[at] for n, at in self._positions.items() if n != self.names[at]]:
            of_file.append(ReadingDecision.MATCHED_CASE.note(names=others))
        return without_repeats(
            of_file, *(self._cells[name].notes for name, *_ in list(self._readings))
        )

    @property
    def origin(self) -> Origin:
        """Where the rows came from."""
        return self._origin

    def require(self, name: str) -> None:
        """Refuse a name that no column has."""
        if name not in self._positions:
            raise InputError(self._missing(name))

    def positions(self, names: Iterable[str]) -> list[int]:
        """Where some columns stand, or -1 for one that is absent."""
        return [self._positions.get(name, -1) for name in names]

    def match_names(self, wanted: Iterable[str]) -> None:
        """Let each of a model's columns that is absent be the one that differs only in case."""
        names = dict.fromkeys(wanted)
        if not (absent := [name for name in names if name not in self._positions]):
            return
        spare = [name for name in self.names if name not in names]
        claims = Counter(map(name_key, absent + spare))
        by_key = {name_key(name): name for name in spare}
        for name in absent:
            if (key := name_key(name)) in by_key and claims[key] == 2:
                self._positions[name] = self._positions[by_key[key]]

    def column(self, name: str) -> Numbers | Levels:
        """The column with the type that its cells show."""
        return self._read((name, "column"), lambda: self.cells(name).infer())

    def as_matrix(self, names: Iterable[str]) -> Array | None:
        """All cells at once, if these are all columns of a short, wide frame of finite numbers."""
        if self.plain is None or len(self.names) < _WIDE or tuple(names) != self.names:
            return None
        if (whole := self.plain().whole) is None or whole.dtype.kind not in "iuf":
            return None
        with np.errstate(all="ignore"):
            return whole.T if np.isfinite(whole.sum()) else None

    def numbers(self, name: str) -> Floats:
        """The column as numbers, with true and false as 1 and 0. Any other word is refused."""
        return self._read((name, "numbers"), lambda: self.cells(name).numbers()).values

    def dates(self, name: str, day_first: bool | None = None) -> Floats:
        """The column as days since 1970-01-01 UTC.

        `day_first` settles only what the cells and the reader's `dates` option leave open.
        """
        key = (name, "dates", day_first)
        return self._read(key, lambda: self.cells(name).dates(day_first)).values

    def levels(self, name: str, known: Sequence[str] = ()) -> Levels:
        """The column as categories.

        A cell that matches a level in `known`, exactly or else up to case, padding and the
        spelling of a number, gets that level's spelling. Other cells stay levels of their own.
        """
        return self._read((name, "levels", tuple(known)), lambda: self.cells(name).levels(known))

    def text(self, name: str) -> "pl.Series":
        """The cells as they were written."""
        require_polars(f"Reading column {name!r} as it was written")
        return self.cells(name).text().alias(name)[self._selection(name)]

    def take(self, rows: Ints | slice) -> "Table":
        """These rows, with the types, spellings, places and notes of the whole table."""
        part = copy.copy(self)
        part._is_whole, part.plain = False, None
        if isinstance(rows, slice) and (rows.step or 1) > 0:
            part._rows = self._rows[rows]
        else:
            part._rows = self.row_indices()[rows]
        part._donors = {}
        for name in self._donors:
            own = np.asarray(self._selection(name))[rows]
            part._donors[name] = (lent := np.flatnonzero(own != part.row_indices())), own[lent]
        return part

    def with_donors(self, donors: Mapping[str, tuple[Ints, Ints]]) -> "Table":
        """The table in which, for each of some columns, some rows have the cells of others."""
        part, places = self.take(slice(None)), self.row_indices()
        part._donors = {name: (rows, places[lenders]) for name, (rows, lenders) in donors.items()}
        return part

    def owning(self, names: Iterable[str], if_readable: Iterable[str] = ()) -> "Table":
        """The table with its own copy of some columns, and no hold on its source for the others."""
        own = copy.copy(self)
        own._cells = {name: self.cells(name).owned() for name in names}
        for name in if_readable:
            with suppress(InputError):
                own._cells[name] = self.cells(name).owned()
        own._notes = self.notes
        own._readings, own._load, own.plain = {}, _not_kept, None
        return own

    def where(self, row: int) -> str:
        """The row's place in the source: "line 900" of a file, "row 17" of a sheet or frame."""
        return self._origin.where(int(self._rows[row]))

    def row_indices(self) -> Ints:
        """Each row's index in the whole table, from 0."""
        rows = self._rows
        return np.arange(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows

    def row_labels(self) -> Any:
        """The index of a result with a row for each of these: the frame's, or else the places."""
        return self.row_indices() if self.index is None else self.index[self._selection()]

    def _selection(self, name: str | None = None) -> Ints | slice:
        if name in self._donors:
            (takers, donors), places = self._donors[name], self.row_indices().copy()
            places[takers] = donors
            return places
        rows = self._rows
        return slice(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows

    def _read(self, key: tuple[Any, ...], read: Callable[[], Typed]) -> Typed:
        if key not in self._readings:
            if self.cells(key[0]).needs_polars:
                require_polars(f"Reading column {key[0]!r}")
            self._readings[key] = read()
        whole = self._readings[key]
        return cast(Typed, whole if self._is_whole else whole.take(self._selection(key[0])))

    def cells(self, name: str) -> Cells:
        """The whole column as its source holds it."""
        if name not in self._cells:
            self.require(name)
            self._cells[name] = self._load(self._positions[name])
        return self._cells[name]

    def _missing(self, name: str) -> str:
        by_lower = {other.lower(): other for other in self.names}
        closest = difflib.get_close_matches(name.lower(), by_lower, n=1)
        advice = f"Its columns are {listed(self.names, most=12)}."
        if closest:
            advice = f"Did you mean {by_lower[closest[0]]!r}?"
        if self.names[:1] == ("column_1",):
            advice = f"Without a header, its columns are called {listed(self.names)}."
        return f"There is no column {name!r} in {self._origin.title}. {advice}"
