"""Reading a DuckDB database, which hands over its rows as Arrow batches.

DuckDB's SQL can read other files and the network, even from a view that the file brings along. A
database is only data, so all such access is shut off before any of its SQL runs.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

import duckdb

from ogive._util.errors import InputError
from ogive.tables.formats.arrow import batch_chunks
from ogive.tables.formats.database import Database, identifier
from ogive.tables.formats.names import column_names
from ogive.tables.formats.table_chunk import TableChunk

_TABLES: Final = """
    SELECT table_schema, table_name FROM system.information_schema.tables
    WHERE table_catalog = system.main.current_database() ORDER BY table_schema <> 'main', 1, 2
"""
# Any other type, such as an enum, a list or an interval, is read as the text that a CSV file has.
_STORED_TYPES: Final = {
    *("boolean", "float", "double", "decimal", "varchar"),
    *("tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint", "uinteger", "ubigint"),
    *("date", "timestamp", "timestamp with time zone"),
    *("timestamp_s", "timestamp_ms", "timestamp_ns"),
}
_ROWS_PER_BATCH: Final = 2**15
# The bytes below which DuckDB cannot join or sort, even with its temporary files.
_LEAST_MEMORY: Final = 2**28


class DuckDB(Database):
    """A DuckDB database. A table outside the main schema is called `schema.table`."""

    kind = "a DuckDB database"

    def scan(self, memory: int) -> Iterator[TableChunk]:
        with self.contents.on_disk() as path, self._connected(path.resolve(), memory) as connection:
            query = self._query(connection)
            relation = connection.sql(query)
            names = column_names(relation.columns, self.origin)
            # By position, since two names may differ only in case.
            columns = (
                f"#{k}" + ("" if dtype.id in _STORED_TYPES else "::VARCHAR") + f" AS c{k}"
                for k, dtype in enumerate(relation.types, 1)
            )
            # Unlike a subquery, that of `query` may end in a semicolon or a comment.
            cast = f"SELECT {', '.join(columns)} FROM system.main.query({_literal(query)})"
            with connection.sql(cast).to_arrow_reader(_ROWS_PER_BATCH) as reader:
                batches = (batch.rename_columns(names) for batch in reader)
                yield from batch_chunks(batches, self.origin, self.conventions)

    def _query(self, connection: duckdb.DuckDBPyConnection) -> str:
        """The user's query if it is one SELECT, or else one for the chosen table."""
        if (query := self.options.query) is not None:
            kinds = [statement.type for statement in connection.extract_statements(query)]
            if kinds != [duckdb.StatementType.SELECT]:
                raise self.not_a_query()
            return query
        tables = {
            name if schema == "main" else f"{schema}.{name}": identifier(schema, name)
            for schema, name in connection.execute(_TABLES).fetchall()
        }
        return f"SELECT * FROM {tables[self.chosen_table(list(tables))]}"

    @contextmanager
    def _connected(self, path: Path, memory: int) -> Iterator[duckdb.DuckDBPyConnection]:
        """A connection that can only read this file, with its errors turned into InputError."""
        settings: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": f"{max(memory // 2, _LEAST_MEMORY)}B",
            # On more threads, joins and groups come in another order each time, and so would a
            # holdout that has the same seed.
            "threads": 1,
        }
        # The name that DuckDB itself gives the database, unless it has reserved that.
        name = path.name.lstrip(".").partition(".")[0]
        name += "_db" if name.lower() in ("", "main", "memory", "system", "temp") else ""
        is_attached = False
        try:
            # Attaching keeps these settings apart from any connection that the caller has to it.
            with (
                tempfile.TemporaryDirectory(prefix="ogive-") as folder,
                duckdb.connect(config=settings | {"temp_directory": folder}) as connection,
            ):
                connection.execute(f"""
                    SET python_enable_replacements = false;
                    SET enable_progress_bar = false;
                    ATTACH {_literal(str(path))} AS {identifier(name)} (TYPE duckdb, READ_ONLY);
                    USE {identifier(name)};
                    SET enable_external_access = false;
                    SET lock_configuration = true;
                """)
                is_attached = True
                yield connection
        except duckdb.PermissionException as error:
            raise InputError(
                f"{self.unreadable(error)} A query or a view may read only its own database."
            ) from None
        except (duckdb.Error, OSError) as error:  # an error after the first batch is an OSError
            if self.contents.is_open_here and not is_attached:
                raise InputError(
                    f"This program has {self.contents.title} open already. Pass a relation from "
                    "that connection, such as connection.table(name), or close it first."
                ) from None
            raise self.unreadable(error) from None


def _literal(text: str) -> str:
    """Text as a string in SQL."""
    return "'" + text.replace("'", "''") + "'"
