"""Arithmetic in a spreadsheet: a model formula's operations, and the expressions of a link.

Operands are cells or constants, and each result is a column of the `Workings`.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Final, NamedTuple

from ogive.export.workbook.sheets import MISSING, MOST_NESTED_CALLS, Workings, constant
from ogive.model.families.expressions import Operand, Operation, Symbol

_COMPARISONS: Final = {"<": "<", "<=": "<=", "==": "=", "!=": "<>"}
#: A formula's other operations, which all need each of their arguments.
_OPERATIONS: Final = {
    "+": "{0}+{1}",
    "-": "{0}-{1}",
    "*": "{0}*{1}",
    "/": "{0}/{1}",
    # Excel has no 0^0, both programs find a cube root of -8, and LibreOffice fails on underflow.
    "**": "IF({1}=0,1,IF(AND({0}<0,{1}<>INT({1})),NA(),"
    "IFERROR(POWER({0},{1}),IF({1}*LN(ABS({0}))<0,0,NA()))))",
    "abs": "ABS({0})",
    "exp": "EXP({0})",
    "log": "LN({0})",
    "sqrt": "SQRT({0})",
    "sin": "SIN({0})",
    "cos": "COS({0})",
    "min": "MIN({0},{1})",
    "max": "MAX({0},{1})",
}

#: The operations of a link's expressions.
_SYMBOL_TEMPLATES: Final[dict[Operation, str]] = {
    "+": "({0}+{1})",
    "-": "({0}-{1})",
    "*": "({0}*{1})",
    "/": "({0}/{1})",
    "neg": "(-{0})",
    "abs": "ABS({0})",
    "exp": "EXP({0})",
    "log": "LN({0})",
    "sqrt": "SQRT({0})",
    "clip": "MEDIAN({1},{0},{2})",
    "less": "IF({0}<{1},{2},{3})",
}
#: A longer subexpression gets a column of its own.
_INLINED_CHARACTERS: Final = 600


def operation(
    workings: Workings, label: str, name: str, arguments: Sequence[str], are_computed: bool
) -> str:
    """Apply one of a formula's operations. It is missing wherever it is undefined or overflows.

    Spreadsheets compare numbers to about 15 digits. That suits cells and constants, of which they
    keep no more. If the arguments `are_computed`, the last bit counts, as it does in `predict`.
    """
    a, *others = arguments
    if name == "if":
        return workings.number(label, f"IF({a}<>0,{others[0]},{others[1]})", [a])
    if name == "and":  # false if either side is, even if the other is missing
        is_false = ",".join(f"AND(ISNUMBER({x}),N({x})=0)" for x in arguments)
        both = f"IF(COUNT({','.join(arguments)})=2,1,{MISSING})"
        return workings.value(label, f"IF(OR({is_false}),0,{both})")
    if name in _COMPARISONS:
        compared = _to_last_bit if are_computed else "{}{}{}".format
        formula = f"IF({compared(a, _COMPARISONS[name], others[0])},1,0)"
    elif name == "floor":  # INT rounds 2.9999999999999996 up
        formula = f"INT({a})-IF({_to_last_bit(a, '<', f'INT({a})')},1,0)"
    else:
        formula = _OPERATIONS[name].format(*arguments)
    return workings.number(label, formula, arguments)


def _to_last_bit(a: str, sign: str, b: str) -> str:
    """A comparison of what is left of two numbers without the first six digits of one.

    Where they are close the subtractions are exact, and move the last bit into the tenth digit.
    """
    return f"{a}-{b}*0.999999{sign}{b}-{b}*0.999999"


class _Inlined(NamedTuple):
    """Part of a formula, with the cells that it reads and the depth of its brackets."""

    text: str
    needs: tuple[str, ...] = ()
    depth: int = 0


def symbol_cells(workings: Workings, symbols: Sequence[Symbol], labels: Sequence[str]) -> list[str]:
    """Translate a link's symbolic expressions to columns with these labels, which come last.

    A subexpression gets a column too if it is used twice, or would make a formula too large.
    """
    uses: Counter[Symbol] = Counter()

    def count_uses(symbol: Operand) -> None:
        if isinstance(symbol, Symbol):
            uses[symbol] += 1
            if uses[symbol] == 1:
                for argument in symbol.arguments:
                    count_uses(argument)

    @cache
    def translate(symbol: Operand) -> _Inlined:
        if not isinstance(symbol, Symbol):
            return _Inlined(constant(symbol))
        if symbol.operation == "input":
            return _Inlined(symbol.arguments[0], symbol.arguments)
        parts = [translate(argument) for argument in symbol.arguments]
        text = _SYMBOL_TEMPLATES[symbol.operation].format(*(part.text for part in parts))
        needs = tuple(cell for part in parts for cell in part.needs)
        depth = 1 + max(part.depth for part in parts)
        if uses[symbol] == 1 and len(text) < _INLINED_CHARACTERS and depth < MOST_NESTED_CALLS:
            return _Inlined(text, needs, depth)
        cell = workings.number("step", text, needs)
        return _Inlined(cell, (cell,))

    for symbol in symbols:
        count_uses(symbol)
    results = zip(labels, [translate(symbol) for symbol in symbols], strict=True)
    return [workings.number(label, result.text, result.needs) for label, result in results]
