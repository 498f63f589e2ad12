"""A link's expressions in SQL, and with them the average over a normal random effect."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, reduce
from operator import add
from typing import Final

from sqlglot import exp

from ogive.export.formulas import averaged_predictor
from ogive.export.sql.steps import StepChain
from ogive.export.sql.trees import Node, literal
from ogive.model.averaging import NODES, WEIGHTS
from ogive.model.families.expressions import Operand, Operation, Symbol
from ogive.model.families.links import Link

# Each gives NULL for a NULL `a`.
_TEMPLATES: Final[dict[Operation, str]] = {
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
        filled = steps.fill(_TEMPLATES[symbol.operation], **holes)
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
