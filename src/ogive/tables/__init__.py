"""From cells to typed columns."""

from ogive.tables.columns import Label, Levels, Numbers
from ogive.tables.frames import frame_table, is_frame, matrix_table
from ogive.tables.table import Table

__all__ = ["Label", "Levels", "Numbers", "Table", "frame_table", "is_frame", "matrix_table"]
