"""The databases that a model can be exported to, and where they differ.

sqlglot translates the syntax of a query. A `Dialect` records the rest: how to read a cell whose
type is not known, how the database treats overflow and text, and its limits on a query's size.
"""

from dataclasses import dataclass, replace
from typing import Final

from ogive._util.errors import InputError


@dataclass(frozen=True)
class Dialect:
    """One database. Its templates are written in its own SQL, and in them `x` is the cell.

    A *step* is one common table expression in the query's chain of WITH clauses.
    """

    #: Its name for sqlglot and in options, and its title in messages.
    name: str
    title: str
    #: The cell as a double; NULL for a missing value.
    number: str
    #: The cell as text that is compared, and sorted, by code point.
    text: str
    #: The number that text spells, or NULL; never an error.
    numeral: str
    #: The cell as days since 1970; NULL for a missing value.
    date: str | None = None
    #: The text x; but if it is a timestamp with an offset, the same time in UTC.
    in_utc: str | None = None
    #: Whether the test suite can run the SQL in this database.
    is_tested: bool = True
    #: Whether it has REGEXP_REPLACE and TRANSLATE, which change many characters in one call.
    has_regex: bool = False
    #: Whether comparisons of text overlook spaces at its end.
    ignores_trailing_spaces: bool = False
    #: Text from its UTF-8 in hexadecimal, which fills the {}, where CHR does not take a code point.
    from_hex: str | None = None
    #: Whether the meaning of non-ASCII characters depends on the client's settings.
    needs_ascii: bool = False
    #: Whether a constant may be taken for a decimal of 38 digits, even with an exponent.
    casts_constants: bool = False
    #: The floor of any double, as a double, where FLOOR is not that.
    floor: str | None = None
    #: Whether overflow or underflow is an error, rather than infinity or zero.
    raises_on_overflow: bool = True
    #: Clauses that stop the planner from pasting a step's expressions into each of their uses.
    fence: str = ""
    #: Whether two column names that differ only in case are the same.
    ignores_case: bool = True
    #: Its limits: on the columns of a SELECT, on a chain of WITH steps, and on a name's length.
    most_columns: int = 4096
    most_steps: int | None = None
    most_name_bytes: int | None = None


# Days since 1970. A time without an offset is UTC, whatever the session's zone. Going through text
# serves columns of dates, of timestamps with or without a zone, and of ISO text alike.
_DAYS_SINCE_1970: Final = """
    CAST(CASE WHEN {has_offset}
        THEN DATE_PART('epoch', CAST(CAST(x AS TEXT) AS TIMESTAMPTZ))
        ELSE DATE_PART('epoch', CAST(NULLIF(CAST(x AS TEXT), '') AS TIMESTAMP))
    END AS DOUBLE PRECISION) / 86400
"""
# The patterns of a time that ends in Z or an offset, and of a whole timestamp with an offset.
_OFFSET: Final = "':[0-9.]+ ?(Z|[+-][0-9:]+)$'"
_ZONED: Final = "'^[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9:.]+[+-][0-9:]+$'"
_IN_UTC: Final = """
    CASE WHEN {is_zoned}
        THEN CAST(CAST(x AS TIMESTAMPTZ) AT TIME ZONE 'UTC' AS TEXT) ELSE x END
"""
# SQLite would read any text as 0. Infinity instead leaves the row without a prediction.
_UNREADABLE: Final = "WHEN LOWER(TRIM(x)) NOT IN ('', 'na', 'n/a', 'nan', 'null') THEN 9e999"
# The pattern of a number. Casts alone would fail on other text, or read 1d as 1.
_NUMERAL: Final = "'^[+-]?([0-9]{1,40}[.]?|[0-9]{0,40}[.][0-9]{1,40})(e[+-]?[0-9]{1,2})?$'"
# For databases in which NaN equals itself.
_UNLESS_NAN: Final = "NULLIF(CAST({} AS DOUBLE), CAST('NaN' AS DOUBLE))"

_SPARK: Final = Dialect(
    "spark",
    "Spark",
    number=_UNLESS_NAN.format("x"),
    text="CAST(x AS STRING)",
    numeral=f"CASE WHEN x RLIKE {_NUMERAL} THEN TRY_CAST(x AS DOUBLE) END",
    from_hex="DECODE(UNHEX('{}'), 'UTF-8')",
    # FLOOR gives a 64-bit integer. From 2^52 on, every double is whole.
    floor="CASE WHEN ABS(x) < 4.6e15 THEN CAST(FLOOR(x) AS DOUBLE) ELSE x END",
    raises_on_overflow=False,
    most_steps=80,  # its analyser gives up after 100 rounds
)
_ALL: Final = [
    Dialect(
        "duckdb",
        "DuckDB",
        number=_UNLESS_NAN.format("x"),
        date=_DAYS_SINCE_1970.format(has_offset=f"REGEXP_MATCHES(CAST(x AS TEXT), {_OFFSET})"),
        in_utc=_IN_UTC.format(is_zoned=f"REGEXP_MATCHES(x, {_ZONED})"),
        text="CAST(x AS TEXT) COLLATE C",
        numeral="TRY_CAST(x AS DOUBLE)",
        has_regex=True,
        raises_on_overflow=False,
        most_columns=100_000,
    ),
    Dialect(
        "sqlite",
        "SQLite",
        number=f"""CASE WHEN TYPEOF(x) = 'integer' OR CAST(x AS REAL) = x THEN CAST(x AS REAL)
            {_UNREADABLE} END""",
        date=f"""CASE WHEN x LIKE '____-__-__%' AND JULIANDAY(x) > 0
            THEN ROUND((JULIANDAY(x) - 2440587.5) * 864e5) / 864e5 {_UNREADABLE} END""",
        in_utc="""CASE WHEN x GLOB '????-??-?????:*[+-]??:??' AND NOT x LIKE '%+00:00'
            THEN STRFTIME('%Y-%m-%d %H:%M:%f', x) ELSE x END""",
        text="CAST(x AS TEXT) COLLATE BINARY",
        numeral="CASE WHEN CAST(x AS REAL) = x THEN CAST(x AS REAL) END",
        raises_on_overflow=False,
        fence="LIMIT -1 OFFSET 0",
        most_columns=2000,
    ),
    Dialect(
        "postgres",
        "PostgreSQL",
        # Only by way of text can one expression read both booleans and numbers.
        number="""CASE CAST(x AS TEXT) WHEN 'true' THEN 1 WHEN 'false' THEN 0 WHEN 'NaN' THEN NULL
            ELSE CAST(CAST(x AS TEXT) AS DOUBLE PRECISION) END""",
        date=_DAYS_SINCE_1970.format(has_offset=f"CAST(x AS TEXT) ~ {_OFFSET}"),
        in_utc=_IN_UTC.format(is_zoned=f"x ~ {_ZONED}"),
        text='CAST(x AS TEXT) COLLATE "C"',
        numeral=f"CASE WHEN x ~ {_NUMERAL} THEN CAST(x AS DOUBLE PRECISION) END",
        has_regex=True,
        fence="OFFSET 0",
        ignores_case=False,
        most_columns=1664,
        most_name_bytes=63,
    ),
    Dialect(
        "mysql",
        "MySQL",
        number="CAST(x AS DOUBLE)",
        # The one binary collation that MySQL and MariaDB share.
        text="CAST(x AS CHAR CHARACTER SET utf8mb4) COLLATE utf8mb4_bin",
        numeral=f"CASE WHEN REGEXP_INSTR(x, {_NUMERAL}) > 0 THEN CAST(x AS DOUBLE) END",
        ignores_trailing_spaces=True,
        from_hex="_utf8mb4 X'{}'",
        needs_ascii=True,
        floor="CAST(FLOOR(x) AS DOUBLE)",  # or MariaDB cuts it to 17 digits
        fence="LIMIT 18446744073709551615",
        most_steps=60,
        most_name_bytes=255,
    ),
    _SPARK,
    Dialect(
        "trino",
        "Trino",
        number="CASE WHEN NOT IS_NAN(CAST(x AS DOUBLE)) THEN CAST(x AS DOUBLE) END",
        text="CAST(x AS VARCHAR)",
        numeral=f"CASE WHEN REGEXP_LIKE(x, {_NUMERAL}) THEN TRY_CAST(x AS DOUBLE) END",
        raises_on_overflow=False,
    ),
    replace(_SPARK, name="databricks", title="Databricks", is_tested=False),
    Dialect(
        "bigquery",
        "BigQuery",
        number="""CASE LOWER(CAST(x AS STRING)) WHEN 'true' THEN 1 WHEN 'false' THEN 0
            WHEN 'nan' THEN NULL ELSE CAST(CAST(x AS STRING) AS FLOAT64) END""",
        in_utc="x",  # it casts every timestamp to text in UTC
        text="COLLATE(CAST(x AS STRING), '')",
        numeral="SAFE_CAST(x AS FLOAT64)",
        is_tested=False,
    ),
    Dialect(
        "redshift",
        "Redshift",
        number="CASE WHEN LOWER(CAST(x AS VARCHAR)) <> 'nan' THEN CAST(x AS DOUBLE PRECISION) END",
        text="COLLATE(CAST(x AS VARCHAR), 'case_sensitive')",
        numeral=f"CASE WHEN x ~ {_NUMERAL} THEN CAST(x AS DOUBLE PRECISION) END",
        is_tested=False,
        ignores_trailing_spaces=True,
        from_hex="FROM_VARBYTE(FROM_HEX('{}'), 'utf8')",
        casts_constants=True,
        most_columns=1600,
        most_name_bytes=127,
    ),
    Dialect(
        "snowflake",
        "Snowflake",
        # A boolean becomes a double only by way of a variant.
        number=_UNLESS_NAN.format("TO_VARIANT(x)"),
        text="COLLATE(CAST(x AS VARCHAR), '')",
        numeral="TRY_CAST(x AS DOUBLE)",
        is_tested=False,
        casts_constants=True,
        ignores_case=False,
    ),
]
DIALECTS: Final = {dialect.name: dialect for dialect in _ALL}


def find_dialect(name: str) -> Dialect:
    """The dialect with this name or title, in any case."""
    for dialect in DIALECTS.values():
        if name.lower() in (dialect.name, dialect.title.lower()):
            return dialect
    raise InputError(f"There is no dialect {name!r}. Choose from {', '.join(DIALECTS)}.")
