"""Expression trees that stay shallow, and quick to evaluate, however large the model is.

Named values, arranged in a chain of WITH steps so that each is computed once for a row.

Constants and calls, respelled where a database would take their usual form for another.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from itertools import groupby
from typing import Any

from sqlglot import exp, parse_one

from ogive._util.errors import InputError
from ogive.export.sql.dialects import Dialect

Node = exp.Expr

# Databases limit both a tree's depth and a call's arguments, in SQLite to 1,000 and 127.
_FAN_OUT = 48
_parsed = lru_cache(maxsize=512)(parse_one)


def literal(value: str | int | float) -> Node:
    """A constant. A float is a double, and NULL unless it is finite."""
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
    size = exp.Literal(this=digits, is_string=False)
    return exp.Neg(this=size) if value < 0 else size


def filled(template: str, dialect: str, /, **holes: Node | str | float) -> Node:
    """A fixed piece of SQL, with a constant or a copy of a tree in place of some names."""

    def fill(node: Node) -> Node:
        if not isinstance(node, exp.Column) or node.name not in holes:
            return node
        hole = holes[node.name]
        return hole.copy() if isinstance(hole, Node) else literal(hole)

    tree: Node = _parsed(template, read=dialect)
    return tree.transform(fill)


def _in_groups(combine: Callable[[Sequence[Node]], Node], parts: Sequence[Node]) -> Node:
    while len(parts) > _FAN_OUT:
        groups = (parts[k : k + _FAN_OUT] for k in range(0, len(parts), _FAN_OUT))
        parts = [exp.Paren(this=combine(group)) for group in groups]
    return combine(parts)


def joined(operator: type[exp.Binary], parts: Sequence[Node]) -> Node:
    """The parts, with the operator between them."""

    def chain(group: Sequence[Node]) -> Node:
        return reduce(lambda left, right: operator(this=left, expression=right), group)

    return _in_groups(chain, parts)


def total(parts: Sequence[Node]) -> Node:
    """Their sum."""
    return joined(exp.Add, parts)


def product(parts: Sequence[Node]) -> Node:
    """Their product. None of them may be a bare sum."""
    return joined(exp.Mul, parts)


def greatest(parts: Sequence[Node]) -> Node:
    """The largest of them. Databases disagree on what a NULL among them gives."""

    def call(group: Sequence[Node]) -> Node:
        first, *others = group
        return exp.Greatest(this=first, expressions=others, ignore_nulls=True) if others else first

    return _in_groups(call, parts)


def case(
    branches: Sequence[tuple[Node, Node]], default: Node | None = None, of: Node | None = None
) -> Node:
    """CASE, with conditions, or with the values that `of` may have."""
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(this=of, ifs=ifs, default=default)


def stepwise(value: Node, breaks: Sequence[Any], results: Sequence[Node]) -> Node:
    """The result numbered by how many of the sorted `breaks` are at most the value, by search."""
    if not breaks:
        return results[0]
    if len(results) > _FAN_OUT:
        starts, size = range(0, len(results), _FAN_OUT), _FAN_OUT
        groups = [stepwise(value, breaks[k : k + size - 1], results[k : k + size]) for k in starts]
        return stepwise(value, [breaks[k - 1] for k in starts[1:]], groups)
    below = [exp.LT(this=value.copy(), expression=literal(bound)) for bound in breaks]
    return case(list(zip(below, results[:-1], strict=True)), results[-1])


def lookup(key: Node, entries: dict[Any, Node]) -> Node:
    """The entry for a key, or NULL. The database must order the keys as Python does."""
    if not entries:
        return exp.Null()
    keys, size = sorted(entries), _FAN_OUT
    runs = (keys[low : low + size] for low in range(0, len(keys), size))
    groups = [case([(literal(k), entries[k]) for k in run], of=key.copy()) for run in runs]
    return stepwise(key, keys[size::size], groups)


_SOURCE = "source"


class StepChain:
    """A query under construction. A value is computed in the first step that has all it needs."""

    def __init__(self, table: exp.Table, dialect: Dialect) -> None:
        self.dialect = dialect
        self._table = table
        self._steps: list[dict[str, Node]] = []  # what each selects, by name
        self._made_in: dict[str, int] = {}
        self._columns: dict[str, str] = {}

    def fill(self, template: str, **holes: Node | str | float) -> Node:
        """A template in this dialect, with its holes filled."""
        return filled(template, self.dialect.name, **holes)

    def define(self, hint: str, template: str, **holes: Node | str | float) -> Node:
        """A column that holds the value of a filled template."""
        return self.name(self.fill(template, **holes), hint)

    def cell(self, column: str) -> Node:
        """A column of the table. Only the first step sees it."""
        folded = column.lower() if self.dialect.ignores_case else column
        if (other := self._columns.setdefault(folded, column)) != column:
            title = self.dialect.title
            raise InputError(f"{title} cannot tell the columns {other!r} and {column!r} apart.")
        # SQLite takes an unknown name for a string, unless it is qualified.
        return exp.Column(this=self._identifier(column), table=exp.to_identifier(_SOURCE))

    def name(self, tree: Node, hint: str) -> Node:
        """A column that holds the tree's value. `hint` makes its name readable."""
        if tree.is_number or (isinstance(tree, exp.Column) and not tree.table):
            return tree
        words = re.findall("[a-z][a-z0-9]*", hint.lower())
        name = f"{'_'.join(words)[:40] or 'value'}_{len(self._made_in) + 1}"
        step = self._made_in[name] = self._carry(tree)
        if step == len(self._steps):
            self._steps.append({})
        self._steps[step][name] = exp.Alias(this=tree, alias=exp.to_identifier(name))
        return exp.column(name)

    def select(self, outputs: dict[str, Node]) -> Node:
        """The finished query, with these columns."""
        for tree in outputs.values():
            self._carry(tree, len(self._steps))
        if (most := self.dialect.most_steps) and len(self._steps) > most:
            raise InputError(
                f"The model needs {len(self._steps)} steps, for its nested functions or layers, "
                f"and {self.dialect.title} allows {most}."
            )
        prefix = "stage" if self._table.name.lower().startswith("step") else "step"
        source, steps = exp.alias_(self._table, _SOURCE, table=True), []
        for number, selected in enumerate(self._steps, 1):
            columns = [selected[name] for name in self._made_in if name in selected]
            query = self._query(columns, source, self.dialect.fence)
            source = exp.table_(f"{prefix}_{number}")
            steps.append(exp.CTE(this=query, alias=exp.TableAlias(this=source.this.copy())))
        columns = [exp.Alias(this=v, alias=self._identifier(k)) for k, v in outputs.items()]
        query = self._query(columns, source)
        query.set("with_", exp.With(expressions=steps))
        return query

    def _carry(self, tree: Node, step: int | None = None) -> int:
        """Pass the values that a tree reads on to its step: by default, the first possible."""
        names = {column.name for column in tree.find_all(exp.Column) if not column.table}
        made_in = {name: self._made_in[name] for name in names & self._made_in.keys()}
        if step is None:
            step = 1 + max(made_in.values(), default=-1)
        for name, first in made_in.items():
            for selected in self._steps[first + 1 : step]:
                selected[name] = exp.column(name)
        return step

    def _query(self, columns: list[Node], source: Node, clauses: str = "") -> Node:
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
        most = self.dialect.most_name_bytes
        if not name or "\0" in name or (most and len(name.encode()) > most):
            limit = f" Its names have at most {most} bytes." if most else ""
            raise InputError(f"{self.dialect.title} cannot have a column {name!r}.{limit}")
        return exp.Identifier(this=name, quoted=True)


# Redshift's doubles go no lower.
_LEAST = 1e-307


def adapt(query: Node, dialect: Dialect) -> None:
    """Change the finished query in place."""
    for node in list(query.find_all(exp.Literal, exp.Floor, exp.Collate))[::-1]:
        if (other := _adapted(node, dialect)) is not node:
            node.replace(other)


def _adapted(node: Node, dialect: Dialect) -> Node:
    if isinstance(node, exp.Floor):
        return filled(dialect.floor, dialect.name, x=node.this) if dialect.floor else node
    if isinstance(node, exp.Collate):
        # sqlglot would make an operator of Redshift's function.
        call = exp.Anonymous(this="COLLATE", expressions=[*node.copy().iter_expressions()])
        return call if node.expression.is_string else node
    if node.is_string:
        return node if _is_plain(node.name, dialect) else _coded(node.name, dialect)
    if dialect.casts_constants and not node.name.isdigit():
        size = float(node.name)
        return exp.cast(literal(repr(size and max(size, _LEAST))), "DOUBLE")
    return node


def _is_plain(text: str, dialect: Dialect) -> bool:
    """Whether text means the same in quotes, whatever the editor and the server's settings."""
    # Where there is `from_hex`, a quote may need a backslash, and ${name} may be a variable.
    special = r"\\|'|\$\{" if dialect.from_hex else r"\\"
    is_legible = text.isprintable() and (text.isascii() or not dialect.needs_ascii)
    return is_legible and not re.search(special, text)


def _coded(text: str, dialect: Dialect) -> Node:
    if dialect.from_hex:
        return filled(dialect.from_hex.format(text.encode().hex().upper()), dialect.name)
    parts: list[Node] = []
    for is_plain, run in groupby(text, lambda character: _is_plain(character, dialect)):
        if is_plain:
            parts.append(literal("".join(run)))
        else:
            parts += [exp.Chr(expressions=[literal(ord(character))]) for character in run]
    return joined(exp.DPipe, parts)
