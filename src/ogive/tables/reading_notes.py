"""Notes on how a file or a column was read, each with its sentence."""

from enum import Enum
from string import Formatter
from typing import Any

from ogive._util.diagnostic import DataNote
from ogive._util.errors import option
from ogive.tables.spelling import counted, listed, quoted


class Reading(Enum):
    """The kinds of note. A name in lower case is the note's code, and a value is its sentence.

    In a sentence, `{x:quoted}` quotes a cell, `{x:listed}` the first few of several, and
    `{x:counted row}` gives "1 row" or "2 rows".
    """

    # Files
    GUESSED_ENCODING = (
        "The file is not UTF-8, and was read as {encoding}. If {example:quoted} looks wrong, pass "
        f"{option('encoding')}."
    )
    FIRST_SHEET = (
        f"Sheet {{sheet!r}} was read. Pass {option('sheet')} for another: {{others:listed}}."
    )
    MERGED_CELLS = "Cells that are merged down several rows hold their value in each."
    DELTA_VERSION = "The Delta table {table!r} was read at version {version}."
    LABEL_CATALOGUE = "Value labels were taken from {file}."
    STORED_WEIGHT = (
        "The file was saved with {column!r} as its weight. To count each row once, name it in "
        f"{option('ignore')}."
    )
    UNKNOWN_FEATURES = (
        "Ignored {n_features:counted feature} that the model does not have, such as "
        "{examples:listed}."
    )

    # Headers
    HEADER_IN_COMMENT = "The column names were read from a comment."
    SKIPPED_PREAMBLE = "What stands above line {line} was skipped."
    SKIPPED_TITLE = (
        "The column names are in {place}. What stands above them was skipped, starting with "
        "{example:quoted}."
    )
    SURVEY_HEADER = "A survey's header ends in {place}, and the answers follow it."
    SURVEY_OPTIONS = "These options are 1 where they were ticked, and else 0: {options:listed}."
    NO_HEADER = (
        "There is no header: {place} is data like the rest. The columns are called 'column_1', "
        "'column_2' and so on."
    )
    ROW_NAMES = (
        "The header is one name short, so column 1 was read as row names. It is called "
        "{column!r}, and is no predictor."
    )
    MATCHED_CASE = "Column names were matched whatever their case: {names:listed}."
    UNNAMED_COLUMN = "Column {position} has no name, so it is called {column!r}."

    # Lines that hold no data
    SKIPPED_COMMENTS = "Lines that start with # were skipped as comments."
    SKIPPED_RULE = "The rule in {place} was skipped."
    SKIPPED_REPEATED_HEADER = "The column names come again in {place}. Each repeat was skipped."
    SKIPPED_EMPTY_ROWS = "Empty rows were skipped, {n_rows:,} in all. The first is {place}."
    SKIPPED_STRAY_CELLS = "Left out the few cells of a column without a name, starting in {place}."
    SKIPPED_FOOTNOTES = "The notes below the table were skipped, from {place}: {example:quoted}."
    SKIPPED_CODE_FENCE = "The end of the code block in {place} was skipped."
    SKIPPED_ROW_COUNT = "The count of rows in {place} was skipped."
    SKIPPED_TOTALS = "The totals in {place} were skipped."

    # Levels and missing values
    MERGED_SPELLINGS = (
        "Column {column!r} has other spellings of a level: {spellings:listed}. They were merged, "
        "so {spellings[0]!r} counts as {level!r}."
    )
    KEPT_CASES = (
        "Column {column!r} has {levels:listed}, kept apart although they differ only in case."
    )
    KEPT_NUMERALS = (
        "Column {column!r} has {levels:listed}, kept apart although they spell one number."
    )
    MISSING_MARKERS = "Column {column!r} has {markers:listed}, read as missing."
    KEPT_MARKERS = (
        "Column {column!r} has {markers:listed}, kept as a level and not read as missing."
    )
    DECLARED_MISSING = (
        "Column {column!r} has {codes:listed} in {n_rows:counted row}, which the file declares "
        "missing."
    )
    NONRESPONSE_LABELS = (
        "Column {column!r} has the labels {labels:listed}, so these codes were read as missing."
    )
    PARTLY_LABELLED_LEVELS = (
        "Column {column!r} has labels for {n_labelled} of its {n_values:,} values. The others are "
        "levels named by their codes."
    )
    PARTLY_LABELLED_NUMBERS = (
        "Column {column!r} has labels for {n_labelled} of its {n_values:,} values, so it was read "
        f"as numbers. If they are categories, name it in {option('categorical')}."
    )
    LEADING_ZEROS = (
        "Column {column!r} has leading zeros, as in {example:quoted}, so it was read as categories."
    )
    MIXED_WITH_TEXT = (
        "Column {column!r} mixes {kind}s with text such as {example:quoted}, so it was read as "
        "categories."
    )

    # Numbers and dates
    DECIMAL_COMMA = "Column {column!r} was read with a decimal comma, as in {example:quoted}."
    PRESUMED_DECIMAL = (
        "Column {column!r} has {example:quoted}, read as {value:.15g}; "
        f"see {option('decimal')}."
    )
    COMMAS_AS_TICKS = (
        "Column {column!r} has {example:quoted}, read as ticked options, not as a number."
    )
    COMMAS_AS_DECIMALS = "Column {column!r} has {example:quoted}, read as a decimal, not as ticks."
    UNIT = "Column {column!r} is in {unit}: {example:quoted} was read as {value:.15g}."
    PRESUMED_DATE_ORDER = (
        "Column {column!r} has dates such as {example:quoted}, read {first} first; see "
        f"{option('dates')}."
    )
    PERIODS = "Column {column!r} has periods such as {example:quoted}, each read as its first day."
    TWO_DIGIT_YEARS = "Column {column!r} has two-digit years, read as {first} to {last}."
    IMPOSSIBLE_DATES = (
        "Column {column!r} has the date format {format}, but its values cannot be such dates, so "
        "it was read as numbers."
    )

    def note(self, column: str | None = None, **values: Any) -> DataNote:
        """A note of this kind, with the `values` that its sentence names. Lists become tuples."""
        pairs = ((name, tuple(x) if isinstance(x, list) else x) for name, x in values.items())
        return ReadingNote(self.name, tuple(pairs), columns=() if column is None else (column,))


class ReadingNote(DataNote, frozen=True):
    """A decision in reading. `kind` names a `Reading`, and `pairs` hold its values by name."""

    kind: str
    pairs: tuple[tuple[str, Any], ...]

    @property
    def code(self) -> str:
        return self.kind.lower()

    @property
    def values(self) -> dict[str, Any]:
        return dict(super().values["pairs"])

    def __str__(self) -> str:
        column = self.column if self.columns else None
        return _Formatter().format(Reading[self.kind].value, column=column, **dict(self.pairs))


class _Formatter(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        match format_spec.split():
            case ["quoted"]:
                return quoted(value)
            case ["listed"]:
                return listed(value)
            case ["counted", noun]:
                return counted(value, noun)
        return format(value, format_spec)
