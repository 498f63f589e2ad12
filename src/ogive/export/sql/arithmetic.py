"""Arithmetic in SQL: a model formula's operations, and the expressions of a link function.

One bad row must not fail a whole query. So `operation`, which computes on users' data, gives NULL
where a result is undefined, or where its overflow would be an error. A link's expressions are
written to be safe as they stand, and `symbol_columns` only translates them.

The constants here are templates, whose lower-case names are the holes for `StepChain.fill`.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Final

from sqlglot import exp

from ogive.export.link_formulas import averaged_predictor, node_by_node
from ogive.export.sql.builder import Node, StepChain, literal
from ogive.model.families.base import Family
from ogive.model.families.expressions import Operand, Operation, Symbol

#: x, but 0 if its magnitude is below `least`, and NULL if it is above `most`.
BOUNDED: Final = "CASE WHEN ABS(x) < least THEN 0 WHEN ABS(x) <= most THEN x END"
#: x, but NULL in place of infinity and NaN, which databases order above all numbers.
FINITE: Final = "CASE WHEN ABS(x) <= 1.7976931348623157e308 THEN x END"
#: The logistic function of x, taken to be 0 or 1 where |x| exceeds the `cutoff`.
SIGMOID: Final = "CASE WHEN x < -cutoff THEN 0 WHEN x > cutoff THEN 1 ELSE 1e0 / (1 + EXP(-x)) END"
#: exp(x - y) without underflow, for a y that is at least x.
EXP_OF_DIFFERENCE: Final = "CASE WHEN x - y < -700 THEN 0 ELSE EXP(x - y) END"

#: A formula's operations on the arguments a, b and c. `yes` and `no` are 1 and 0.
_OPERATIONS: Final = {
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
    "<": "CASE WHEN a < b THEN yes WHEN a >= b THEN no END",
    "<=": "CASE WHEN a <= b THEN yes WHEN a > b THEN no END",
    "==": "CASE WHEN a = b THEN yes WHEN a <> b THEN no END",
    "!=": "CASE WHEN a <> b THEN yes WHEN a = b THEN no END",
}
#: The operations that would fail on an infinite argument, or hide it in a finite result.
_NEED_FINITE: Final = {"sin", "cos", "min", "max", "if", "and", "<", "<=", "==", "!="}
_POWER_IS_UNDEFINED: Final = "(a < 0 AND b <> FLOOR(b)) OR (a = 0 AND b < 0)"
_LOG_A: Final = "LN(NULLIF(ABS(a), 0))"
_LOG_B: Final = "LN(NULLIF(ABS(b), 0))"
#: log|result|, which foretells overflow. It is NULL where an argument is 0, which is always safe.
_LOG_MAGNITUDES: Final = {
    "*": f"{_LOG_A} + {_LOG_B}",
    "/": f"{_LOG_A} - {_LOG_B}",
    "**": f"exponent * {_LOG_A}",
    "exp": "a",
}
#: An exponent, clipped so that its product with a logarithm neither overflows nor underflows.
_CLIPPED_EXPONENT: Final = (
    "CASE WHEN ABS(b) < 1e-290 THEN 0 WHEN ABS(b) > 1e300 THEN SIGN(b) * 1e300 ELSE b END"
)

#: The operations of a link's expressions, on the arguments a to d. Each gives NULL for a NULL a.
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


def operation(steps: StepChain, name: str, arguments: list[Node]) -> Node:
    """Apply one of a formula's operations to named columns or constants.

    In a database where overflow and underflow are errors, guards give NULL and 0 instead. In any
    other, infinity may arise, and is turned into NULL before an operation could hide it.
    """
    raises_on_overflow = steps.dialect.raises_on_overflow
    if name in _NEED_FINITE and not raises_on_overflow:
        arguments = [*(steps.define(name, FINITE, x=x) for x in arguments[:2]), *arguments[2:]]
    holes = dict(zip("abc", arguments, strict=False)) | {"yes": literal(1.0), "no": literal(0.0)}
    template = _OPERATIONS[name]
    if raises_on_overflow and name in ("+", "-"):
        template = f"CASE WHEN ABS(a) < 8.9e307 AND ABS(b) < 8.9e307 THEN {template} END"
    elif raises_on_overflow and name in _LOG_MAGNITUDES:
        log_magnitude = _LOG_MAGNITUDES[name]
        guards = f"WHEN {log_magnitude} < -740 THEN 0 WHEN {log_magnitude} > 709.78 THEN NULL"
        template = f"CASE {guards} ELSE {template} END"
    if name == "**" and _is_small_whole_constant(holes["b"]):
        holes["exponent"] = holes["b"]
    elif name == "**":
        template = f"CASE WHEN {_POWER_IS_UNDEFINED} THEN NULL ELSE {template} END"
        holes["exponent"] = steps.fill(_CLIPPED_EXPONENT, b=holes["b"])
    return steps.fill(template, **holes)


def _is_small_whole_constant(value: Node) -> bool:
    return isinstance(value, exp.Literal) and float(value.this) in range(100)


def symbol_columns(steps: StepChain, symbols: Sequence[Symbol], label: str) -> list[Node]:
    """Translate a link's symbolic expressions to SQL, and return a column for each.

    A subexpression that is used twice gets a column too, so that it is computed once. All these
    columns are named after `label`.
    """
    uses: Counter[Symbol] = Counter()

    def count_uses(symbol: Operand, times: int) -> None:
        if not isinstance(symbol, Symbol):
            return
        is_new = symbol not in uses
        uses[symbol] += times
        if is_new:
            repeats_first = symbol.operation in ("clip", "less")  # in their templates
            for position, argument in enumerate(symbol.arguments):
                count_uses(argument, 2 if repeats_first and position == 0 else 1)

    @cache
    def translate(symbol: Symbol) -> Node:
        if symbol.operation == "input":
            return steps.name(symbol.arguments[0].copy(), label)
        precedence = _PRECEDENCE.get(symbol.operation, 0)
        holes = {}
        for position, argument in enumerate(symbol.arguments):
            is_symbol = isinstance(argument, Symbol)
            operand = translate(argument) if is_symbol else literal(float(argument))
            # A right operand of equal precedence needs brackets, and a left one does not.
            if isinstance(operand, exp.Binary) and precedence:
                needs_brackets = _PRECEDENCE[argument.operation] < precedence + position
                operand = exp.Paren(this=operand) if needs_brackets else operand
            holes["abcd"[position]] = operand
        tree = steps.fill(_SYMBOL_TEMPLATES[symbol.operation], **holes)
        return steps.name(tree, label) if uses[symbol] > 1 else tree

    for symbol in symbols:
        count_uses(symbol, 2)  # so that each result gets a column
    return [translate(symbol).copy() for symbol in symbols]


def averaged_column(steps: StepChain, family: Family, predictor: Node, variance: Node) -> Node:
    """The linear predictor of the risk averaged over a normal random effect.

    `predictor` and `variance` are columns that hold η and σ²: see `averaged_predictor`.
    """

    def quadrature(centre: Symbol, deviation: Symbol) -> tuple[Symbol, Symbol]:
        # A NULL in place of σ = 0 spares the rows of known groups all this work.
        (column,) = symbol_columns(steps, [deviation], "deviation")
        return node_by_node(family.link, centre, Symbol.of(steps.fill("NULLIF(x, 0)", x=column)))

    averaged = averaged_predictor(family, Symbol.of(predictor), Symbol.of(variance), quadrature)
    return symbol_columns(steps, [averaged], "average")[0]
