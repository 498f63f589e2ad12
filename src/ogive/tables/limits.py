"""Limits on the size of what is read, set well above real use."""

#: Columns in a file or a query's result.
MAX_COLUMNS = 50_000
#: Bytes that a compressed file or a workbook may unpack to, when it is read whole.
MAX_UNPACKED_BYTES = 2 * 1024**3
#: Cells in the rectangle that a workbook's sheet spans.
MAX_SHEET_CELLS = 200_000_000
#: The indices of a LIBSVM file's features must be below this.
MAX_FEATURES = 10_000_000
#: Features that a LIBSVM file may use and still offer each as a named column.
MAX_NAMED_FEATURES = 5_000
#: Levels of one categorical column.
MOST_LEVELS = 1_000_000
#: Characters in a cell of free text.
MOST_CHARACTERS = 1_000_000
#: Words in the vocabulary of one column of free text. It may have as many pairs of words.
MOST_WORDS = 100_000
