"""What each format offers. One that is only read whole needs only `whole` or `table`."""

from collections.abc import Callable, Iterator, Sequence

from ogive.tables.formats.contents import Contents
from ogive.tables.formats.options import ReadOptions
from ogive.tables.formats.piece import Piece
from ogive.tables.table import Origin, Table
from ogive.tables.written import Conventions

#: Given the names of a file's columns, those to read.
Selection = Callable[[list[str]], list[str]]


class File:
    """A file in some format. `kind` names the format, and `takes` its own options."""

    kind: str
    takes: tuple[str, ...] = ()
    unit = "row"
    #: Whether its pieces have typed columns, and not only text.
    stores_types = False

    def __init__(self, contents: Contents, options: ReadOptions) -> None:
        options.allow_only(self.kind, *self.takes)
        self.contents, self.options = contents, options
        self.origin = Origin(contents.title, self.unit)
        self.conventions = Conventions(options.decimal, options.dates, options.separator)

    def table(self) -> Table:
        """All the rows, typed."""
        return self.whole().table()

    def whole(self) -> Piece:
        """All the rows."""
        raise NotImplementedError

    def pieces(self, size: int, select: Selection, partition: int | None = None) -> Iterator[Piece]:
        """The rows, or those of one of its `partitions`, in pieces of about `size` bytes."""
        raise NotImplementedError

    def header(self) -> Piece:
        """A small piece that shows the columns, their stored types and the conventions."""
        return next(self.pieces(2**20, list))

    def cell_bytes(self) -> int | None:
        """Roughly what the cells take in memory; None if the file cannot be read in pieces."""
        return None

    def row_count(self) -> int | None:
        """The number of rows, if that is known without parsing them."""
        return None

    def partitions(self) -> Sequence[int | None]:
        """The runs of rows that can be read apart from the others. None stands for all rows."""
        return [None]
