"""Where databases differ in ways that translation does not cover."""

from dataclasses import dataclass

from ogive.errors import InputError


@dataclass(frozen=True)
class Dialect:
    """One database. Its templates are written in its own SQL, and `x` is the cell."""

    name: str
    title: str
    #: Whether the test suite runs the SQL in this database.
    is_tested: bool = False
    #: The cell as a double, or as days since 1970; NULL for a gap.
    number: str = "CAST(x AS DOUBLE)"
    date: str | None = None
    #: The cell as text, and whether that text sorts by code point.
    text: str = "CAST(x AS TEXT)"
    sorts_text: bool = False
    #: The number that text spells, or NULL; never an error.
    numeral: str | None = None
    has_regex: bool = False
    #: Whether overflow or underflow is an error, rather than infinity or zero.
    traps: bool = True
    #: Clauses that stop the planner from pasting a step's expressions into each of their uses.
    fence: str = ""
    ignores_case: bool = True
    most_columns: int = 4096
    most_name_bytes: int | None = None


# A time without an offset is UTC, whatever the session's zone. Going through text serves columns
# of dates, of timestamps with or without a zone, and of ISO text alike.
_EPOCH = """
    CAST(CASE WHEN {has_offset}
        THEN DATE_PART('epoch', CAST(CAST(x AS TEXT) AS TIMESTAMPTZ))
        ELSE DATE_PART('epoch', CAST(NULLIF(CAST(x AS TEXT), '') AS TIMESTAMP))
    END AS DOUBLE PRECISION) / 86400
"""
_OFFSET = "':[0-9.]+ ?(Z|[+-][0-9:]+)$'"
# SQLite would read any text as 0. Infinity instead leaves the row without a score.
_UNREADABLE = "WHEN LOWER(TRIM(x)) NOT IN ('', 'na', 'n/a', 'nan', 'null') THEN 9e999"

_TESTED = [
    Dialect(
        "duckdb",
        "DuckDB",
        is_tested=True,
        number="NULLIF(CAST(x AS DOUBLE), CAST('NaN' AS DOUBLE))",
        date=_EPOCH.format(has_offset=f"REGEXP_MATCHES(CAST(x AS TEXT), {_OFFSET})"),
        text="CAST(x AS TEXT) COLLATE C",
        sorts_text=True,
        numeral="TRY_CAST(x AS DOUBLE)",
        has_regex=True,
        traps=False,
        most_columns=100_000,
    ),
    Dialect(
        "sqlite",
        "SQLite",
        is_tested=True,
        number=f"""CASE WHEN TYPEOF(x) = 'integer' OR CAST(x AS REAL) = x THEN CAST(x AS REAL)
            {_UNREADABLE} END""",
        date=f"""CASE WHEN x LIKE '____-__-__%' AND JULIANDAY(x) > 0
            THEN ROUND((JULIANDAY(x) - 2440587.5) * 864e5) / 864e5 {_UNREADABLE} END""",
        text="CAST(x AS TEXT) COLLATE BINARY",
        sorts_text=True,
        numeral="CASE WHEN CAST(x AS REAL) = x THEN CAST(x AS REAL) END",
        traps=False,
        fence="LIMIT -1 OFFSET 0",
        most_columns=2000,
    ),
    Dialect(
        "postgres",
        "PostgreSQL",
        is_tested=True,
        # Only by way of text can one expression read both booleans and numbers.
        number="""CASE CAST(x AS TEXT) WHEN 'true' THEN 1 WHEN 'false' THEN 0 WHEN 'NaN' THEN NULL
            ELSE CAST(CAST(x AS TEXT) AS DOUBLE PRECISION) END""",
        date=_EPOCH.format(has_offset=f"CAST(x AS TEXT) ~ {_OFFSET}"),
        text='CAST(x AS TEXT) COLLATE "C"',
        sorts_text=True,
        numeral="""CASE WHEN x ~ '^[+-]?([0-9]{1,40}[.]?|[0-9]{0,40}[.][0-9]{1,40})$'
            THEN CAST(x AS DOUBLE PRECISION) END""",
        has_regex=True,
        fence="OFFSET 0",
        ignores_case=False,
        most_columns=1664,
        most_name_bytes=63,
    ),
]
_TITLES = ("BigQuery", "Databricks", "MySQL", "Redshift", "Snowflake", "Spark", "Trino")
_TRANSLATED = [Dialect(title.lower(), title) for title in _TITLES]
DIALECTS = {dialect.name: dialect for dialect in _TESTED + _TRANSLATED}


def find_dialect(name: str) -> Dialect:
    """The dialect with this name or title, in any case."""
    for dialect in DIALECTS.values():
        if name.lower() in (dialect.name, dialect.title.lower()):
            return dialect
    raise InputError(f"There is no dialect {name!r}. Choose from {', '.join(DIALECTS)}.")
