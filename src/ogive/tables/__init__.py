"""From cells to typed columns."""

from ogive.tables.columns import Label, Levels, Numbers
from ogive.tables.frames import collected, frame_table, is_frame, is_row, matrix_table, row_columns
from ogive.tables.spelling import counted, listed, quoted, spell, spell_day
from ogive.tables.summaries import KEPT, Extremes, LevelSummary, NumberSummary, Summary, summarise
from ogive.tables.table import Cells, Origin, Table, require_distinct
