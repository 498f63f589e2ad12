"""What SQLite and DuckDB files share: choosing a table or a query, and refusing in the same words.

A database is opened read-only, read in one pass and closed before anything is fitted.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Final

from ogive._util.errors import InputError, option
from ogive.tables.formats.file import Contents, OnePassFile
from ogive.tables.formats.options import ParserSettings
from ogive.tables.formatting import listed

#: What the files that hold a database's latest changes add to its name.
JOURNAL_SUFFIXES: Final = ("-wal", "-shm", "-journal", ".wal")


class Database(OnePassFile):
    """A database file. It gives the user's query, the table that they name, or its only table."""

    takes = ("sheet", "query")

    def __init__(self, contents: Contents, options: ParserSettings) -> None:
        super().__init__(contents, options)
        if options.query is not None:
            self.origin = replace(self.origin, title=f"the result of the query on {contents.title}")

    def chosen_table(self, names: Sequence[str]) -> str:
        """The one among the tables and views that is to be read. Case counts only if it must."""
        title = self.contents.title
        sheet = self.options.sheet
        if not names:
            raise InputError(f"There are no tables in the database {title}.")
        if sheet is None:
            if len(names) == 1:
                return names[0]
            raise InputError(
                f"The database {title} has several tables: {listed(names, most=20)}. "
                f"Name one with {option('sheet')}, or give a {option('query')}."
            )
        choices = {name.casefold(): name for name in names} | {name: name for name in names}
        name = choices.get(str(sheet), choices.get(str(sheet).casefold()))
        if name is None:
            raise InputError(
                f"There is no table {sheet!r} in {title}. It has {listed(names, most=20)}."
            )
        self.origin = replace(self.origin, title=f"table {name!r} of {title}")
        return name

    def not_a_query(self) -> InputError:
        """The error for SQL that is anything but one SELECT."""
        return InputError(
            f"{option('query')} must be one SELECT statement, without parameters. A database is "
            f"opened read-only, so {self.contents.title} was not changed."
        )


def identifier(*parts: str) -> str:
    """A name in SQL, quoted so that it can hold any character. Several parts qualify it."""
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)
