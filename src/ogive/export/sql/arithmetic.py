"""Operations that give NULL, never an error, where they are undefined or overflow.

A link's expressions in SQL, and with them the average over a normal random effect.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache, reduce
from operator import add
from typing import Final

from sqlglot import exp

from ogive.export.link_formulas import averaged_predictor
from ogive.export.sql.builder import Node, StepChain, literal
from ogive.model.averaging import NODES, WEIGHTS
from ogive.model.families.expressions import Operand, Operation, Symbol
from ogive.model.families.links import Link

#: 0 for a size below `least`, and NULL for one above `most`.
BOUNDED = "CASE WHEN ABS(x) < least THEN 0 WHEN ABS(x) <= most THEN x END"
#: NULL in place of infinity and NaN, which databases order above all numbers.
FINITE = "CASE WHEN ABS(x) <= 1.7976931348623157e308 THEN x END"
#: The sigmoid, which is 0 or 1 beyond the `reach`.
SIGMOID = "CASE WHEN x < -reach THEN 0 WHEN x > reach THEN 1 ELSE 1e0 / (1 + EXP(-x)) END"
#: exp(x - y), for a y that is at least x.
EXP_BELOW = "CASE WHEN x - y < -700 THEN 0 ELSE EXP(x - y) END"

_OPERATIONS = {
    "+": "a + b",
    "-": "a - b",
    "*": "a * b",
    "/": "a / NULLIF(b, 0)",
    "**": "POWER(a, b)",
    "abs": "ABS(a)",
    "exp": "EXP(a)",
    "log": "CASE WHEN a > 0 THEN LN(a) END",
    "sqrt": "CASE WHEN a >= 0 THEN SQRT(a) END",
    "floor": "FLOOR(a)",
    "sin": "SIN(a)",
    "cos": "COS(a)",
    "min": "CASE WHEN a < b THEN a WHEN a >= b THEN b END",
    "max": "CASE WHEN a > b THEN a WHEN a <= b THEN b END",
    "and": "CASE WHEN a = 0 OR b = 0 THEN no WHEN a <> 0 AND b <> 0 THEN yes END",
    "if": "CASE WHEN a <> 0 THEN b WHEN a = 0 THEN c END",
    **{
        sign: f"CASE WHEN a {holds} b THEN yes WHEN a {fails} b THEN no END"
        for sign, holds, fails in [
            ("<", "<", ">="),
            ("<=", "<=", ">"),
            ("==", "=", "<>"),
            ("!=", "<>", "="),
        ]
    },
}
_NEED_FINITE = {"sin", "cos", "min", "max", "if", "and", "<", "<=", "==", "!="}
_NO_POWER = "(a < 0 AND b <> FLOOR(b)) OR (a = 0 AND b < 0)"
# The logarithm of a result's size. It is NULL where an argument is 0, which is always safe.
_LOG_A, _LOG_B = "LN(NULLIF(ABS(a), 0))", "LN(NULLIF(ABS(b), 0))"
_LOG_SIZES = {
    "*": f"{_LOG_A} + {_LOG_B}",
    "/": f"{_LOG_A} - {_LOG_B}",
    "**": f"exponent * {_LOG_A}",
    "exp": "a",
}
# An exponent whose product with a logarithm neither overflows nor underflows.
_TAMED = "CASE WHEN ABS(b) < 1e-290 THEN 0 WHEN ABS(b) > 1e300 THEN SIGN(b) * 1e300 ELSE b END"


def operation(steps: StepChain, name: str, arguments: list[Node]) -> Node:
    """One of the operations of terms, on columns or constants."""
    if name in _NEED_FINITE and not steps.dialect.traps:
        arguments = [*(steps.define(name, FINITE, x=x) for x in arguments[:2]), *arguments[2:]]
    holes = dict(zip("abc", arguments, strict=False)) | {"yes": literal(1.0), "no": literal(0.0)}
    template = _OPERATIONS[name]
    if steps.dialect.traps and name in ("+", "-"):
        template = f"CASE WHEN ABS(a) < 8.9e307 AND ABS(b) < 8.9e307 THEN {template} END"
    elif steps.dialect.traps and (size := _LOG_SIZES.get(name)):
        guards = f"WHEN {size} < -740 THEN 0 WHEN {size} > 709.78 THEN NULL"
        template = f"CASE {guards} ELSE {template} END"
    if name == "**" and _is_count(holes["b"]):
        holes["exponent"] = holes["b"]
    elif name == "**":
        template = f"CASE WHEN {_NO_POWER} THEN NULL ELSE {template} END"
        holes["exponent"] = steps.fill(_TAMED, b=holes["b"])
    return steps.fill(template, **holes)


def _is_count(value: Node) -> bool:
    return isinstance(value, exp.Literal) and float(value.this) in range(100)


# Each gives NULL for a NULL `a`.
_SYMBOL_TEMPLATES: Final[dict[Operation, str]] = {
    "+": "a + b",
    "-": "a - b",
    "*": "a * b",
    "/": "a / b",
    "neg": "-a",
    "abs": "ABS(a)",
    "exp": "EXP(a)",
    "log": "LN(a)",
    "sqrt": "SQRT(a)",
    "clip": "CASE WHEN a < b THEN b WHEN a > c THEN c ELSE a END",
    "less": "CASE WHEN a < b THEN c WHEN a >= b THEN d END",
}
_PRECEDENCE: Final[dict[Operation, int]] = {"+": 1, "-": 1, "*": 2, "/": 2, "neg": 3}


def columns_of(steps: StepChain, symbols: Sequence[Symbol], hint: str) -> list[Node]:
    """A column for each symbol, named after `hint`. What is used twice gets a column too."""
    uses: Counter[Symbol] = Counter()

    def count(symbol: Operand, times: int) -> None:
        if isinstance(symbol, Symbol):
            is_new = symbol not in uses
            uses[symbol] += times
            repeats_first = symbol.operation in ("clip", "less")
            for place, argument in enumerate(symbol.arguments if is_new else ()):
                count(argument, 2 if repeats_first and place == 0 else 1)

    @cache
    def tree(symbol: Symbol) -> Node:
        if symbol.operation == "input":
            return steps.name(symbol.arguments[0].copy(), hint)
        least = _PRECEDENCE.get(symbol.operation, 0)
        holes = {}
        for place, argument in enumerate(symbol.arguments):
            hole = tree(argument) if isinstance(argument, Symbol) else literal(float(argument))
            # A right operand of equal precedence needs brackets, and a left one does not.
            if isinstance(hole, exp.Binary) and least:
                is_loose = _PRECEDENCE[argument.operation] < least + place
                hole = exp.Paren(this=hole) if is_loose else hole
            holes["abcd"[place]] = hole
        filled = steps.fill(_SYMBOL_TEMPLATES[symbol.operation], **holes)
        return steps.name(filled, hint) if uses[symbol] > 1 else filled

    for symbol in symbols:
        count(symbol, 2)
    return [tree(symbol).copy() for symbol in symbols]


def averaged_column(steps: StepChain, link: Link, predictor: Node, variance: Node) -> Node:
    """`formulas.averaged_predictor`, given columns that hold η and σ²."""

    def quadrature(centre: Symbol, deviation: Symbol) -> tuple[Symbol, Symbol]:
        # A NULL spares the rows of known groups all this work.
        (column,) = columns_of(steps, [deviation], "deviation")
        deviation = Symbol.of(steps.fill("NULLIF(x, 0)", x=column))
        at_nodes = [link.tails_expression(centre + node * deviation) for node in NODES.tolist()]
        weighted = list(zip(WEIGHTS.tolist(), at_nodes, strict=True))
        return (
            reduce(add, (weight * tails.cdf for weight, tails in weighted)),
            reduce(add, (weight * tails.survival for weight, tails in weighted)),
        )

    averaged = averaged_predictor(link, Symbol.of(predictor), Symbol.of(variance), quadrature)
    return columns_of(steps, [averaged], "average")[0]
