"""Files and data frames as typed columns."""

from ogive.tables.columns import Kind, Label, Levels, Numbers
from ogive.tables.frames import frame_table, is_frame, matrix_table
from ogive.tables.reader import read_table
from ogive.tables.table import Table

__all__ = [
    "Kind",
    "Label",
    "Levels",
    "Numbers",
    "Table",
    "frame_table",
    "is_frame",
    "matrix_table",
    "read_table",
]
