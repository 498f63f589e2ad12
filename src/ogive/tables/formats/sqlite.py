"""Reading a SQLite database, through Python's own module.

A column's declared type binds none of its cells, so it is ignored, and the values decide.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Final

import polars as pl

from ogive._util.errors import InputError
from ogive.tables.formats.database import Database, identifier
from ogive.tables.formats.file import BATCH_BYTES, stamp
from ogive.tables.formats.loose_types import loose_column, transposed
from ogive.tables.formats.names import column_names
from ogive.tables.formats.table_chunk import TableChunk

_TABLES: Final = r"""
    SELECT name FROM sqlite_master
    WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name
"""
# Long enough for another program to finish a commit.
_SECONDS_TO_WAIT: Final = 1
# The first batch is short, since a row may hold a picture.
_FIRST_ROWS: Final = 32
# The byte of the file's header that is 2 if the database keeps a write-ahead log.
_JOURNAL_MODE: Final = slice(18, 19)
_STEPS_BETWEEN_SIGNALS: Final = 10**6


class SQLite(Database):
    """A SQLite database."""

    kind = "a SQLite database"

    def scan(self, memory: int) -> Iterator[TableChunk]:
        with self.contents.on_disk() as path, self._connected(path.resolve()) as connection:
            query = self.options.query
            if query is None:
                tables = [name for (name,) in connection.execute(_TABLES)]
                query = f"SELECT * FROM {identifier(self.chosen_table(tables))}"
            authoriser = _OnlySelect()
            connection.set_authorizer(authoriser)
            try:
                cursor = connection.execute(query)
            except sqlite3.Error as error:
                # Python's module raises ProgrammingError for several statements.
                if authoriser.has_refused or isinstance(error, sqlite3.ProgrammingError):
                    raise self.not_a_query() from None
                raise
            if cursor.description is None:
                raise self.not_a_query()
            yield from self._chunks(cursor)

    def _chunks(self, cursor: sqlite3.Cursor) -> Iterator[TableChunk]:
        """The cursor's rows, in chunks of about `BATCH_BYTES`."""
        names = column_names([column[0] for column in cursor.description], self.origin)
        first_row = 1
        n_rows = _FIRST_ROWS
        while rows := cursor.fetchmany(n_rows):
            columns = zip(names, transposed(rows), strict=True)
            frame = pl.DataFrame(
                [loose_column(name, cells, set(map(type, cells))) for name, cells in columns]
            )
            origin = replace(self.origin, positions=range(first_row, first_row + len(rows)))
            chunk = TableChunk(frame, origin, self.conventions)
            yield chunk
            first_row += len(rows)
            n_rows = max(_FIRST_ROWS, min(4 * n_rows, BATCH_BYTES * len(rows) // chunk.n_bytes()))

    @contextmanager
    def _connected(self, path: Path) -> Iterator[sqlite3.Connection]:
        """A read-only connection, with its errors turned into InputError."""
        # Even a reader would create an absent write-ahead log, and leave it behind. No program has
        # such a database open, so it is read without locks, and must then prove to be unchanged.
        is_at_rest = self.contents.head[_JOURNAL_MODE] == b"\2" and not Path(f"{path}-wal").exists()
        before = stamp(path)
        uri = f"{path.as_uri()}?mode=ro&immutable={is_at_rest:d}"
        try:
            with closing(sqlite3.connect(uri, _SECONDS_TO_WAIT, uri=True)) as connection:
                # Python notices Ctrl-C only while it runs, and a query may take long to give a row.
                connection.set_progress_handler(lambda: 0, _STEPS_BETWEEN_SIGNALS)
                yield connection
        except sqlite3.Error as error:
            raise self._explained(error) from None
        if is_at_rest and stamp(path) != before:
            raise InputError(f"{self.contents.title} changed while it was read. Start again.")

    def _explained(self, error: sqlite3.Error) -> BaseException:
        title = self.contents.title
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:  # without its extended part
            case sqlite3.SQLITE_INTERRUPT:
                return KeyboardInterrupt()
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                return InputError(
                    f"The database {title} is locked by a program that is writing to it. "
                    "Try again when that has finished."
                )
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                return InputError(f"The SQLite database {title} is damaged: {error}.")
        return self.unreadable(error)


class _OnlySelect:
    """An authoriser, which SQLite asks about each action of a statement before it runs any.

    The first action tells the kind of statement. Later ones cannot be judged alone, since virtual
    tables such as `json_each` ask for updates that they never make.
    """

    def __init__(self) -> None:
        self.has_refused = False
        self._first_action: int | None = None

    def __call__(self, action: int, *details: str | None) -> int:
        if self._first_action is None:
            self._first_action = action
        # VACUUM INTO (SELECT ...) begins as a query does, and then attaches the file to write.
        if self._first_action != sqlite3.SQLITE_SELECT or action == sqlite3.SQLITE_ATTACH:
            self.has_refused = True
        return sqlite3.SQLITE_DENY if self.has_refused else sqlite3.SQLITE_OK
