"""The ways in which an encoder can have a query read its column.

From a cell of a categorical column to its code.
"""

from collections.abc import Iterable, Sequence

from sqlglot import exp

from ogive._util.errors import DataWarning, InputError, warn
from ogive.export.level_matching import UTC_MARKS, Folding, LevelKeys
from ogive.export.sql.arithmetic import operation
from ogive.export.sql.builder import Node, StepChain, case, literal, lookup
from ogive.model.terms.encoders.base import CodedEncoder
from ogive.tables.spelling import INVISIBLE, MARKERS


class SqlCells:
    """The `Exporter` for SQL, whose methods that protocol documents. A missing value is NULL."""

    title = "SQL"

    def __init__(self, steps: StepChain) -> None:
        self._steps = steps
        self._ticked_columns: dict[tuple[str, ...], TickedColumn] = {}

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

    def ticked(self, column: str, separator: str, options: Sequence[str], option: str) -> Node:
        if (key := (column, separator, *options)) not in self._ticked_columns:
            self._ticked_columns[key] = TickedColumn(self._steps, column, separator, options)
        return self._ticked_columns[key].indicator(option)

    def level_codes(self, encoder: CodedEncoder) -> Node:
        return level_code(self._steps, encoder)

    def apply(self, name: str, *arguments: Node | float) -> Node:
        nodes = [literal(float(x)) if isinstance(x, int | float) else x for x in arguments]
        return self._steps.name(operation(self._steps, name, nodes), name)


# SQLite's parser can nest only about 25 calls.
_MOST_NESTED_CALLS = 14
# Without regular expressions: a mark after each space goes wherever another space follows it.
_SQUEEZE = [(" ", " \x1f"), ("\x1f ", ""), ("\x1f", "")]
_TICKED = """CASE WHEN is_gap THEN NULL WHEN unticked <> x THEN one
    WHEN x IS NOT NULL THEN zero END"""
# A DECIMAL column with a scale writes zeros after a whole number.
_WITHOUT_DECIMALS = """CASE WHEN x LIKE '%.%' THEN
    CASE WHEN REPLACE(SUBSTRING(x, POSITION('.' IN x)), '0', '') = '.'
        THEN SUBSTRING(x, 1, POSITION('.' IN x) - 1) END END"""
_WITHOUT_STOP = """CASE WHEN x LIKE '%__.' AND NOT x LIKE '%..' AND NOT x LIKE '% .'
    THEN SUBSTRING(x, 1, CHAR_LENGTH(x) - 1) ELSE x END"""


def level_code(steps: StepChain, source: CodedEncoder) -> Node:
    """The code that `predict` would give the cell."""
    dialect, hint = steps.dialect, source.column
    keys = LevelKeys(source, thorough=dialect.has_regex)
    text = steps.define(f"{hint} text", dialect.text, x=steps.cell(source.column))
    tidy = steps.name(_tidied(steps, text, keys, hint), f"{hint} tidy")
    plain = _without_variants(steps, tidy, keys, hint)
    folding = "CASE WHEN CHAR_LENGTH(x) > 1 THEN LOWER(plain) ELSE x END"
    key = steps.define(f"{hint} key", folding, x=tidy, plain=plain)

    def find(value: Node, codes: dict[str, int]) -> Node:
        # Where comparisons overlook spaces at the end, a mark after them makes them count.
        end = "|" if dialect.pads else ""
        marked = exp.DPipe(this=value.copy(), expression=literal(end)) if end else value
        return lookup(marked, {spelling + end: literal(code) for spelling, code in codes.items()})

    # The key settles most levels, so only the others are listed as they are spelled.
    folded, unseen = keys.folded, source.average
    exact = {k: c for k, c in keys.exact.items() if folded.get(keys.key(k), unseen) != c}
    gaps = [literal(k) for k, code in folded.items() if code == source.missing_code]
    ways = [find(text, exact)] if exact else []
    if keys.cased:
        ways.append(find(tidy.copy(), keys.cased))
    if levels := {k: code for k, code in folded.items() if code != source.missing_code}:
        ways.append(find(steps.define(f"{hint} stem", _WITHOUT_STOP, x=key), levels))
    if keys.long_numbers:
        whole = steps.define(f"{hint} whole", _WITHOUT_DECIMALS, x=key)
        ways.append(find(whole, keys.long_numbers))
    if keys.moments:
        ways.append(find(_as_moment(steps, text, hint), keys.moments))
    if keys.numbers:
        ways.append(_by_number(steps, key, keys.numbers))
    branches = [(steps.fill("x IS NULL", x=text), literal(source.missing_code))]
    if gaps:
        branches.append((exp.In(this=key.copy(), expressions=gaps), literal(source.missing_code)))
    ways.append(case(branches, literal(unseen)))
    code = exp.Coalesce(this=ways[0], expressions=ways[1:]) if ways[1:] else ways[0]
    return steps.name(code, f"{hint} code")


class TickedColumn:
    """A column of ticked options. Its cells are folded once, for all its `options`."""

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
        ends = exp.DPipe(this=exp.DPipe(this=mark, expression=bare), expression=mark.copy())
        self._list = steps.name(ends, f"{column} list")

    def indicator(self, option: str) -> Node:
        """1 where the cell lists the option, 0 where it does not, and NULL for a gap."""
        mark = self._separator
        markers = {self._folding.lower(marker) for marker in MARKERS}
        gaps = [literal(mark + marker + mark) for marker in sorted(markers)]
        unticked = self._list.copy()
        for key in self._folding.option_keys(option):
            wanted = literal(mark + key + mark)
            unticked = exp.Replace(this=unticked, expression=wanted, replacement=literal(""))
        is_gap = exp.In(this=self._list.copy(), expressions=gaps)
        holes = {"x": self._list, "is_gap": is_gap, "unticked": unticked}
        return self._steps.define(f"{self._column} {option}", _TICKED, one=1.0, zero=0.0, **holes)


def _as_moment(steps: StepChain, text: Node, column: str) -> Node:
    """The text of a date or timestamp, in the form that `LevelKeys.moments` lists."""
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
    """A numeric column's 1 comes as the text 1, 1.00 or 1.0E0, depending on its type."""
    number = steps.define("number", steps.dialect.numeral, x=key)
    return lookup(number, {float(n): literal(code) for n, code in codes.items()})


def _tidied(steps: StepChain, text: Node, folding: Folding, hint: str) -> Node:
    if steps.dialect.has_regex:
        squeezed = "TRIM(REGEXP_REPLACE(TRANSLATE(x, invisible, ''), spaces, ' ', 'g'), ' ')"
        return steps.fill(squeezed, x=text, invisible=INVISIBLE, spaces=f"[{folding.spaces}]+")
    changes = [(mark, "") for mark in INVISIBLE] + [(space, " ") for space in folding.spaces[1:]]
    return exp.Trim(this=_replaced(steps, text, changes + _SQUEEZE, hint), expression=literal(" "))


def _without_variants(steps: StepChain, text: Node, folding: Folding, hint: str) -> Node:
    variants = folding.variants
    if not steps.dialect.has_regex:
        return _replaced(steps, text, variants.items(), hint)
    single = {old: new for old, new in variants.items() if len(old) == len(new) == 1}
    text = _replaced(
        steps, text, (pair for pair in variants.items() if pair[0] not in single), hint
    )
    olds, news = "".join(single), "".join(single.values())
    return steps.fill("TRANSLATE(x, olds, news)", x=text, olds=olds, news=news) if single else text


def _replaced(steps: StepChain, text: Node, changes: Iterable[tuple[str, str]], hint: str) -> Node:
    for count, (old, new) in enumerate(changes):
        if count % _MOST_NESTED_CALLS == 0:
            text = steps.name(text, hint).copy()
        text = exp.Replace(this=text, expression=literal(old), replacement=literal(new))
    return text
