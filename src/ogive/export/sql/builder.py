"""Building blocks of a generated query, as sqlglot syntax trees.

- Expressions: constants, filled templates, sums, products and lookup tables. Long ones are nested
  in groups, so that they stay shallow and quick to evaluate however large the model is.
- `StepChain` names intermediate values as the columns of a chain of WITH steps, so that the
  database computes each once for a row.
- `adapt_to_dialect` respells the finished query where a database would misread the usual form.

A node has one parent. Copy one before using it in a second tree; `filled` does that itself.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from itertools import groupby
from typing import Any, Final

from sqlglot import exp, parse_one

from ogive._util.errors import InputError
from ogive.export.sql.dialects import Dialect

Node = exp.Expr

#: The most parts in a group. Databases limit both a tree's depth and a call's arguments, in SQLite
#: to 1,000 and 127.
_FAN_OUT: Final = 48
_TABLE_ALIAS: Final = "source"
#: Redshift's doubles go no lower.
_SMALLEST_CONSTANT: Final = 1e-307

_parsed = lru_cache(maxsize=512)(parse_one)


def literal(value: str | int | float) -> Node:
    """A SQL constant. A float is written as a double, or as NULL if it is not finite."""
    if isinstance(value, str):
        if "\0" in value:
            raise InputError(f"SQL cannot express {value!r}, which has a NUL character.")
        return exp.Literal.string(value)
    if not math.isfinite(value):
        return exp.Null()
    digits = repr(abs(value))
    # Without an exponent, some databases take it for a decimal of limited range.
    if isinstance(value, float) and "e" not in digits:
        digits += "e0"
    magnitude = exp.Literal(this=digits, is_string=False)
    return exp.Neg(this=magnitude) if value < 0 else magnitude


def filled(template: str, dialect: str, /, **holes: Node | str | float) -> Node:
    """Parse a SQL template, and substitute a value for each column name that is among `holes`.

    A tree is copied in, and text or a number becomes a constant. So ``filled("x / y", "duckdb",
    x=column, y=2.0)`` is the column divided by two. Users' text is never parsed as SQL.
    """

    def fill(node: Node) -> Node:
        if not isinstance(node, exp.Column) or node.name not in holes:
            return node
        value = holes[node.name]
        return value.copy() if isinstance(value, Node) else literal(value)

    tree: Node = _parsed(template, read=dialect)
    return tree.transform(fill)


def _in_groups(combine: Callable[[Sequence[Node]], Node], parts: Sequence[Node]) -> Node:
    """Apply an associative `combine` to the parts, at most `_FAN_OUT` of them at a time."""
    while len(parts) > _FAN_OUT:
        groups = (parts[k : k + _FAN_OUT] for k in range(0, len(parts), _FAN_OUT))
        parts = [exp.Paren(this=combine(group)) for group in groups]
    return combine(parts)


def _joined(operator: type[exp.Binary], parts: Sequence[Node]) -> Node:
    """The parts, with an associative operator between them."""

    def chain(group: Sequence[Node]) -> Node:
        return reduce(lambda left, right: operator(this=left, expression=right), group)

    return _in_groups(chain, parts)


def total(parts: Sequence[Node]) -> Node:
    """The sum of one or more expressions."""
    return _joined(exp.Add, parts)


def product(parts: Sequence[Node]) -> Node:
    """The product of one or more expressions. A sum among them must be in brackets already."""
    return _joined(exp.Mul, parts)


def greatest(parts: Sequence[Node]) -> Node:
    """The largest of some expressions. Databases disagree on what a NULL among them gives."""

    def call(group: Sequence[Node]) -> Node:
        first, *others = group
        return exp.Greatest(this=first, expressions=others, ignore_nulls=True) if others else first

    return _in_groups(call, parts)


def case(
    branches: Sequence[tuple[Node, Node]], default: Node | None = None, of: Node | None = None
) -> Node:
    """``CASE [of] WHEN a THEN b ... [ELSE default] END``, with a pair (a, b) for each branch."""
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(this=of, ifs=ifs, default=default)


def stepwise(value: Node, breaks: Sequence[Any], results: Sequence[Node]) -> Node:
    """A step function: ``results[k]``, where k of the sorted `breaks` are at most the value.

    There is one more result than breaks. Many results are searched as a tree of nested CASEs.
    """
    if not breaks:
        return results[0]
    if len(results) > _FAN_OUT:
        starts = range(0, len(results), _FAN_OUT)
        groups = [
            stepwise(value, breaks[k : k + _FAN_OUT - 1], results[k : k + _FAN_OUT]) for k in starts
        ]
        return stepwise(value, [breaks[k - 1] for k in starts[1:]], groups)
    is_below = [exp.LT(this=value.copy(), expression=literal(bound)) for bound in breaks]
    return case(list(zip(is_below, results[:-1], strict=True)), results[-1])


def lookup(key: Node, entries: dict[Any, Node]) -> Node:
    """``entries[key]``, or NULL if there is none. The database must sort keys as Python does."""
    if not entries:
        return exp.Null()
    keys = sorted(entries)
    key_groups = (keys[start : start + _FAN_OUT] for start in range(0, len(keys), _FAN_OUT))
    cases = [case([(literal(k), entries[k]) for k in group], of=key.copy()) for group in key_groups]
    return stepwise(key, keys[_FAN_OUT::_FAN_OUT], cases)


class StepChain:
    """A query under construction: ``WITH step_1 AS (SELECT ...), step_2 AS (...) SELECT ...``.

    Each step selects from the one before it, and the first from the user's `table`. A named value
    is computed in the first step that has all its inputs, and is passed on to those that read it.
    """

    def __init__(self, table: exp.Table, dialect: Dialect) -> None:
        self.dialect = dialect
        self._table = table
        #: What each step selects, by the column's name.
        self._steps: list[dict[str, Node]] = []
        #: The index of the step that computes each named value.
        self._computed_in: dict[str, int] = {}
        #: The table's columns that are read, by their names as the database compares them.
        self._table_columns: dict[str, str] = {}

    def fill(self, template: str, **holes: Node | str | float) -> Node:
        """A template in this query's dialect, with its holes `filled`."""
        return filled(template, self.dialect.name, **holes)

    def define(self, label: str, template: str, **holes: Node | str | float) -> Node:
        """Fill a template, and `name` its value."""
        return self.name(self.fill(template, **holes), label)

    def cell(self, column: str) -> Node:
        """A column of the user's table. Only the first step sees it, so `name` it before use."""
        compared_as = column.lower() if self.dialect.ignores_case else column
        earlier = self._table_columns.setdefault(compared_as, column)
        if earlier != column:
            title = self.dialect.title
            raise InputError(f"{title} cannot tell the columns {earlier!r} and {column!r} apart.")
        # SQLite takes an unknown name for a string, unless it is qualified.
        return exp.Column(this=self._identifier(column), table=exp.to_identifier(_TABLE_ALIAS))

    def name(self, tree: Node, label: str) -> Node:
        """Compute an expression in a column of its own, and return a reference to that column.

        The column's name is the `label`'s words and a serial number. A number, or a value that is
        named already, is returned as it is.
        """
        if tree.is_number or (isinstance(tree, exp.Column) and not tree.table):
            return tree
        words = re.findall("[a-z][a-z0-9]*", label.lower())
        name = f"{'_'.join(words)[:40] or 'value'}_{len(self._computed_in) + 1}"
        step = self._carry_inputs(tree)
        self._computed_in[name] = step
        if step == len(self._steps):
            self._steps.append({})
        self._steps[step][name] = exp.Alias(this=tree, alias=exp.to_identifier(name))
        return exp.column(name)

    def select(self, outputs: dict[str, Node]) -> Node:
        """The finished query, whose columns are the `outputs`."""
        for tree in outputs.values():
            self._carry_inputs(tree, len(self._steps))
        most_steps = self.dialect.most_steps
        if most_steps and len(self._steps) > most_steps:
            raise InputError(
                f"The model needs {len(self._steps)} steps, for its nested functions or layers, "
                f"and {self.dialect.title} allows {most_steps}."
            )
        # A step must not hide the user's table.
        prefix = "stage" if self._table.name.lower().startswith("step") else "step"
        source = exp.alias_(self._table, _TABLE_ALIAS, table=True)
        steps = []
        for number, selected in enumerate(self._steps, 1):
            columns = [selected[name] for name in self._computed_in if name in selected]
            query = self._query(columns, source, self.dialect.fence)
            source = exp.table_(f"{prefix}_{number}")
            steps.append(exp.CTE(this=query, alias=exp.TableAlias(this=source.this.copy())))
        columns = [
            exp.Alias(this=tree, alias=self._identifier(name)) for name, tree in outputs.items()
        ]
        query = self._query(columns, source)
        query.set("with_", exp.With(expressions=steps))
        return query

    def _carry_inputs(self, tree: Node, step: int | None = None) -> int:
        """Pass the named values that a tree reads on to its `step`, and return that step's index.

        By default it is the first step in which all of them are available.
        """
        names = {column.name for column in tree.find_all(exp.Column) if not column.table}
        computed_in = {name: self._computed_in[name] for name in names & self._computed_in.keys()}
        if step is None:
            step = 1 + max(computed_in.values(), default=-1)
        for name, origin in computed_in.items():
            for selected in self._steps[origin + 1 : step]:
                selected[name] = exp.column(name)
        return step

    def _query(self, columns: list[Node], source: Node, clauses: str = "") -> Node:
        """``SELECT columns FROM source clauses``, if the database allows so many columns."""
        if len(columns) > self.dialect.most_columns:
            raise InputError(
                f"The model needs {len(columns):,} columns in one step, for its inputs, curves or "
                f"classes, and {self.dialect.title} allows {self.dialect.most_columns:,}."
            )
        query = self.fill(f"SELECT 1 {clauses}")
        query.set("expressions", columns)
        query.set("from_", exp.From(this=source))
        return query

    def _identifier(self, name: str) -> exp.Identifier:
        """A column's name in quotes, if the database allows such a name."""
        most_bytes = self.dialect.most_name_bytes
        if not name or "\0" in name or (most_bytes and len(name.encode()) > most_bytes):
            limit = f" Its names have at most {most_bytes} bytes." if most_bytes else ""
            raise InputError(f"{self.dialect.title} cannot have a column {name!r}.{limit}")
        return exp.Identifier(this=name, quoted=True)


def adapt_to_dialect(query: Node, dialect: Dialect) -> None:
    """Respell, in place, the constants and calls whose usual form the database would misread."""
    nodes = list(query.find_all(exp.Literal, exp.Floor, exp.Collate))
    # Inner nodes go first, since respelling a call copies its arguments.
    for node in reversed(nodes):
        respelled = _respelled(node, dialect)
        if respelled is not node:
            node.replace(respelled)


def _respelled(node: Node, dialect: Dialect) -> Node:
    """A FLOOR, a COLLATE or a constant as the database needs it; the same node if it will do."""
    if isinstance(node, exp.Floor):
        return filled(dialect.floor, dialect.name, x=node.this) if dialect.floor else node
    if isinstance(node, exp.Collate):
        # sqlglot would make an operator of Redshift's function.
        call = exp.Anonymous(this="COLLATE", expressions=[*node.copy().iter_expressions()])
        return call if node.expression.is_string else node
    if node.is_string:
        is_safe = _is_safe_in_quotes(node.name, dialect)
        return node if is_safe else _from_character_codes(node.name, dialect)
    if dialect.casts_constants and not node.name.isdigit():
        magnitude = float(node.name)
        if magnitude:
            magnitude = max(magnitude, _SMALLEST_CONSTANT)
        return exp.cast(literal(repr(magnitude)), "DOUBLE")
    return node


def _is_safe_in_quotes(text: str, dialect: Dialect) -> bool:
    """Whether text means the same in quotes, whatever the editor and the server's settings."""
    # Where there is `from_hex`, a quote may need a backslash, and ${name} may be a variable.
    special = r"\\|'|\$\{" if dialect.from_hex else r"\\"
    is_legible = text.isprintable() and (text.isascii() or not dialect.needs_ascii)
    return is_legible and not re.search(special, text)


def _from_character_codes(text: str, dialect: Dialect) -> Node:
    """A string written in hexadecimal, or else with CHR(code) for each unsafe character."""
    if dialect.from_hex:
        return filled(dialect.from_hex.format(text.encode().hex().upper()), dialect.name)
    parts: list[Node] = []
    for is_safe, characters in groupby(text, lambda c: _is_safe_in_quotes(c, dialect)):
        if is_safe:
            parts.append(literal("".join(characters)))
        else:
            parts += [exp.Chr(expressions=[literal(ord(character))]) for character in characters]
    return _joined(exp.DPipe, parts)
