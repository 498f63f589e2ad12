"""Sizes past which a file is refused, set well above real use."""

MAX_COLUMNS = 50_000
MAX_UNPACKED_BYTES = 2 * 1024**3
MAX_SHEET_CELLS = 200_000_000
MOST_LEVELS = 1_000_000
