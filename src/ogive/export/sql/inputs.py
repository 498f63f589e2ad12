"""How a query reads a table's raw columns: numbers, dates, levels and multiple-choice answers.

Numbers and dates take one template of the dialect. A categorical cell must find the level that
`ogive predict` would give it, however it is padded, capitalised or typed. So the query normalises
its text, and looks it up in the tables of `export.level_matching`. Each intermediate value is a
named column in `steps`, the query's chain of WITH clauses.
"""

from collections.abc import Iterable, Sequence
from typing import Final

from sqlglot import exp

from ogive._util.errors import DataWarning, InputError, warn
from ogive.export.level_matching import UTC_MARKS, Folding, LevelKeys
from ogive.export.sql.arithmetic import operation
from ogive.export.sql.builder import Node, StepChain, case, literal, lookup
from ogive.model.terms.encoders.base import CodedEncoder
from ogive.tables.spelling import INVISIBLE, MARKERS

#: SQLite's parser can nest only about 25 calls.
_MOST_NESTED_CALLS: Final = 14
#: Replacements that collapse repeated spaces without a regular expression: put a mark after each
#: space, delete each mark with the space that follows it, and delete the remaining marks.
_COLLAPSE_SPACES: Final = [(" ", " \x1f"), ("\x1f ", ""), ("\x1f", "")]
#: A list x has an option if it differs from itself with that option removed.
_IS_TICKED: Final = """CASE WHEN is_missing THEN NULL WHEN without_option <> x THEN one
    WHEN x IS NOT NULL THEN zero END"""
#: "12" from "12.00", as a DECIMAL column with a scale writes a whole number; otherwise NULL.
_WITHOUT_DECIMALS: Final = """CASE WHEN x LIKE '%.%' THEN
    CASE WHEN REPLACE(SUBSTRING(x, POSITION('.' IN x)), '0', '') = '.'
        THEN SUBSTRING(x, 1, POSITION('.' IN x) - 1) END END"""
#: Text without a stray full stop at its end.
_WITHOUT_STOP: Final = """CASE WHEN x LIKE '%__.' AND NOT x LIKE '%..' AND NOT x LIKE '% .'
    THEN SUBSTRING(x, 1, CHAR_LENGTH(x) - 1) ELSE x END"""


class SqlExporter:
    """What a column's encoder calls to read that column in SQL. A missing value is NULL.

    It implements the protocol `Exporter`, which documents its methods.
    """

    title = "SQL"

    def __init__(self, steps: StepChain) -> None:
        self._steps = steps
        self._ticked_columns: dict[tuple[str, ...], _TickedColumn] = {}

    def numbers(self, column: str) -> Node:
        steps = self._steps
        return steps.define(column, steps.dialect.number, x=steps.cell(column))

    def days(self, column: str, day_first: bool | None) -> Node:
        steps = self._steps
        if steps.dialect.date is None:
            raise InputError(
                f"The date column {column!r} cannot be exported to {steps.dialect.title}. "
                "Dates work in DuckDB, SQLite and PostgreSQL."
            )
        if day_first is not None:
            advice = "the table must hold it as dates, or as text such as 2024-01-31"
            warn(f"For {column!r}, {advice}.", DataWarning)
        return steps.define(column, steps.dialect.date, x=steps.cell(column))

    def as_of_day(self, day: float) -> float:
        return day

    def ticked(self, column: str, separator: str, options: Sequence[str], option: str) -> Node:
        key = (column, separator, *options)
        if key not in self._ticked_columns:
            self._ticked_columns[key] = _TickedColumn(self._steps, column, separator, options)
        return self._ticked_columns[key].indicator(option)

    def level_codes(self, encoder: CodedEncoder) -> Node:
        return level_code(self._steps, encoder)

    def apply(self, name: str, *arguments: Node | float) -> Node:
        nodes = [literal(float(x)) if isinstance(x, int | float) else x for x in arguments]
        return self._steps.name(operation(self._steps, name, nodes), name)


def level_code(steps: StepChain, encoder: CodedEncoder) -> Node:
    """A column with the integer code that `predict` would give each cell of a categorical column.

    It is the first match among the tables of `LevelKeys`. Failing those, it is the code of a
    missing value if the cell is NULL or a marker such as "NA", or else that of an unseen level.
    """
    dialect = steps.dialect
    column = encoder.column
    keys = LevelKeys(encoder, thorough=dialect.has_regex)
    text = steps.define(f"{column} text", dialect.text, x=steps.cell(column))
    tidy = steps.name(_tidied(steps, text, keys, column), f"{column} tidy")
    plain = _without_variants(steps, tidy, keys, column)
    # A single letter keeps its case, as in `LevelKeys.key`.
    lower_case = "CASE WHEN CHAR_LENGTH(x) > 1 THEN LOWER(plain) ELSE x END"
    key = steps.define(f"{column} key", lower_case, x=tidy, plain=plain)

    def find(value: Node, codes: dict[str, int]) -> Node:
        # Where comparisons overlook spaces at the end, a mark after them makes them count.
        end = "|" if dialect.ignores_trailing_spaces else ""
        marked = exp.DPipe(this=value.copy(), expression=literal(end)) if end else value
        return lookup(marked, {spelling + end: literal(code) for spelling, code in codes.items()})

    missing_code = encoder.missing_code
    unseen_code = encoder.average
    # The normalised key finds most levels, so only the others are listed as they are spelled.
    exact = {
        spelling: code
        for spelling, code in keys.exact.items()
        if keys.folded.get(keys.key(spelling), unseen_code) != code
    }
    levels = {spelling: code for spelling, code in keys.folded.items() if code != missing_code}
    markers = [literal(spelling) for spelling in keys.folded if spelling not in levels]

    attempts = [find(text, exact)] if exact else []
    if keys.cased:
        attempts.append(find(tidy.copy(), keys.cased))
    if levels:
        attempts.append(find(steps.define(f"{column} stem", _WITHOUT_STOP, x=key), levels))
    if keys.long_numbers:
        whole_number = steps.define(f"{column} whole", _WITHOUT_DECIMALS, x=key)
        attempts.append(find(whole_number, keys.long_numbers))
    if keys.timestamps:
        attempts.append(find(_as_timestamp(steps, text, column), keys.timestamps))
    if keys.numbers:
        attempts.append(_by_number(steps, key, keys.numbers))

    if_missing = [(steps.fill("x IS NULL", x=text), literal(missing_code))]
    if markers:
        if_missing.append((exp.In(this=key.copy(), expressions=markers), literal(missing_code)))
    attempts.append(case(if_missing, literal(unseen_code)))
    first, *others = attempts
    code = exp.Coalesce(this=first, expressions=others) if others else first
    return steps.name(code, f"{column} code")


class _TickedColumn:
    """A column whose cells list the options that were ticked, as "Radio; Post" does.

    A cell is normalised once for all the `options`, to the form ";radio;post;".
    """

    def __init__(
        self, steps: StepChain, column: str, separator: str, options: Sequence[str]
    ) -> None:
        mark = literal(separator)
        self._column = column
        self._separator = separator
        self._steps = steps
        self._folding = Folding(options, steps.dialect.has_regex)
        text = steps.define(f"{column} text", steps.dialect.text, x=steps.cell(column))
        tidy = steps.name(_tidied(steps, text, self._folding, column), f"{column} tidy")
        plain = _without_variants(steps, tidy, self._folding, column)
        bare = steps.fill("LOWER(REPLACE(x, space, nothing))", x=plain, space=" ", nothing="")
        enclosed = exp.DPipe(this=exp.DPipe(this=mark, expression=bare), expression=mark.copy())
        self._list = steps.name(enclosed, f"{column} list")

    def indicator(self, option: str) -> Node:
        """1 where the cell lists the option, 0 where it does not, and NULL where it is missing."""
        mark = self._separator
        markers = {self._folding.lower(marker) for marker in MARKERS}
        missing_lists = [literal(mark + marker + mark) for marker in sorted(markers)]
        without_option = self._list.copy()
        for key in self._folding.option_keys(option):
            without_option = exp.Replace(
                this=without_option, expression=literal(mark + key + mark), replacement=literal("")
            )
        return self._steps.define(
            f"{self._column} {option}",
            _IS_TICKED,
            x=self._list,
            is_missing=exp.In(this=self._list.copy(), expressions=missing_lists),
            without_option=without_option,
            one=1.0,
            zero=0.0,
        )


def _as_timestamp(steps: StepChain, text: Node, column: str) -> Node:
    """The text of a date or timestamp, in the form that `LevelKeys.timestamps` lists."""
    if steps.dialect.in_utc is None:
        warn(
            f"The levels of {column!r} are dates or times in UTC. If {steps.dialect.title} stores "
            "the column with a time zone, convert it to UTC, or set the session's zone to that.",
            DataWarning,
        )
    else:
        text = steps.define(f"{column} utc", steps.dialect.in_utc, x=text)
    changes = [*((mark, "") for mark in UTC_MARKS), ("t", " ")]
    bare = _replaced(steps, steps.fill("LOWER(x)", x=text), changes, column)
    return steps.name(exp.Trim(this=bare, expression=literal(" ")), f"{column} moment")


def _by_number(steps: StepChain, key: Node, codes: dict[str, int]) -> Node:
    """Look a cell up by the number it spells, since a column's type may write 1 as 1.00 or 1E0."""
    number = steps.define("number", steps.dialect.numeral, x=key)
    return lookup(number, {float(decimal): literal(code) for decimal, code in codes.items()})


def _tidied(steps: StepChain, text: Node, folding: Folding, label: str) -> Node:
    """Text without padding, repeated spaces or invisible marks, as `Folding.tidy` gives it."""
    if steps.dialect.has_regex:
        collapsed = "TRIM(REGEXP_REPLACE(TRANSLATE(x, invisible, ''), spaces, ' ', 'g'), ' ')"
        return steps.fill(collapsed, x=text, invisible=INVISIBLE, spaces=f"[{folding.spaces}]+")
    changes = [(mark, "") for mark in INVISIBLE]
    changes += [(space, " ") for space in folding.spaces[1:]]
    changes += _COLLAPSE_SPACES
    return exp.Trim(this=_replaced(steps, text, changes, label), expression=literal(" "))


def _without_variants(steps: StepChain, text: Node, folding: Folding, label: str) -> Node:
    """Text with each of `Folding.variants` replaced, by TRANSLATE where the database has it."""
    variants = folding.variants
    if not steps.dialect.has_regex:
        return _replaced(steps, text, variants.items(), label)
    single = {old: new for old, new in variants.items() if len(old) == len(new) == 1}
    longer = [(old, new) for old, new in variants.items() if old not in single]
    text = _replaced(steps, text, longer, label)
    if not single:
        return text
    translate = "TRANSLATE(x, olds, news)"
    return steps.fill(translate, x=text, olds="".join(single), news="".join(single.values()))


def _replaced(steps: StepChain, text: Node, changes: Iterable[tuple[str, str]], label: str) -> Node:
    """Nested calls of REPLACE, one for each (old, new), over as many steps as their depth needs."""
    for count, (old, new) in enumerate(changes):
        if count % _MOST_NESTED_CALLS == 0:
            text = steps.name(text, label).copy()
        text = exp.Replace(this=text, expression=literal(old), replacement=literal(new))
    return text
