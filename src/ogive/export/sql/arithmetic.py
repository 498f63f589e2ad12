"""Operations that give NULL, never an error, where they are undefined or overflow."""

from sqlglot import exp

from ogive.export.sql.steps import StepChain
from ogive.export.sql.trees import Node, literal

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
