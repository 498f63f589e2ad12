"""Expression trees that stay shallow, and quick to evaluate, however large the model is."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from typing import Any

from sqlglot import exp, parse_one

from ogive._util.errors import InputError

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
