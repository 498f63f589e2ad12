"""`read_table`, which reads files or a data frame whole into a `Table`.

For a table that may be too large for memory, or a Dask frame, see `sources.opening.opened`.
"""

import os
from typing import Any

from ogive.tables.conventions import Conventions
from ogive.tables.formats.options import ParserSettings, refuse_options
from ogive.tables.frames import convert_frame
from ogive.tables.table import Origin, Table


def read_table(source: Any, **reading: Any) -> Table:
    """Read a file, a folder, a glob, standard input ("-"), a data frame or a dict of columns.

    The keywords are those of `ParserSettings`. One that cannot apply is refused.

    >>> table = read_table({"price": ["$1,200.50", "n/a"], "paid": ["yes", " Yes"]})
    >>> table.column("price").values.tolist()
    [1200.5, nan]
    >>> table.column("paid").levels
    ('Yes',)
    """
    if isinstance(source, Table):
        refuse_options("a table that is already read", **reading)
        return source
    options = ParserSettings(**reading)
    if isinstance(source, str | os.PathLike):
        from ogive.tables.formats.detection import open_file
        from ogive.tables.formats.file_sets import MatchedFiles

        if source == "-":
            return open_file("-", options).table()
        return MatchedFiles(source, options).table()
    options.allow_only("a data frame")
    return convert_frame(source, Origin(), Conventions(options.decimal, options.dates))
