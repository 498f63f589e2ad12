"""What a table in pieces offers, wherever the pieces are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from ogive._util.diagnostic import DataNote
from ogive.numerics.chunks import Chunks, Stage
from ogive.tables.table import Origin, name_key
from ogive.tables.written import Conventions

#: Gives the pieces, with at least some columns.
Pieces = Callable[[Collection[str]], Chunks]


@dataclass
class Parts(ABC):
    """`texts` are the columns that the source holds as text. `budget` is in bytes."""

    names: tuple[str, ...]
    texts: Collection[str]
    origin: Origin
    conventions: Conventions
    budget: int

    @abstractmethod
    def pieces(self, columns: Collection[str]) -> Chunks:
        """The pieces, with at least these columns."""

    @abstractmethod
    def prepared(self, columns: Collection[str], stage: Stage) -> tuple[Pieces, int]:
        """The pieces after a stage that is too dear to repeat in each pass, and the row count."""

    @property
    @abstractmethod
    def notes(self) -> tuple[DataNote, ...]:
        """What has been decided about the files so far. A piece's table adds its columns'."""

    def named_like(self, wanted: Iterable[str | None]) -> list[str]:
        """The columns that could be the wanted ones, whatever their case."""
        folded = {name_key(name) for name in wanted if name}
        return [name for name in self.names if name_key(name) in folded]
