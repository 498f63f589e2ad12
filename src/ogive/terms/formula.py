"""A formula's text as terms of factors' texts. formulaic parses it, and evaluates nothing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

from ogive.errors import InputError

MOST_CHARACTERS = 50_000
MOST_BRACKETS = 30
MOST_TERMS = 20_000

QUOTED = re.compile(r"""(`[^`]*`|"[^"]*"|'[^']*')""")


class Written(NamedTuple):
    """A factor: a column's name, or the text of a call."""

    text: str
    is_column: bool


@dataclass(frozen=True)
class Formula:
    """The terms come in R's order: single factors first, then products of two, and so on."""

    target: str
    terms: list[tuple[Written, ...]]
    has_intercept: bool


def parse_formula(text: str, columns: Sequence[str]) -> Formula:
    """Parse a formula in which `.` stands for `columns`, less the target."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    parts = QUOTED.split(text)
    _require_modest(text, "".join(parts[::2]))
    # R's power sign. Python's parser would give it the lowest precedence.
    parts[::2] = [re.sub(r"\s", " ", part.replace("^", "**")) for part in parts[::2]]
    parser = DefaultFormulaParser(feature_flags={"twosided"})
    context = {"__formulaic_variables_available__": list(columns)}
    try:
        tree = parser.get_ast("".join(parts), context=context)
        _require_few_terms(tree, len(columns))
        sides = parser.get_terms("".join(parts), context=context)
        left, right = (
            [tuple(_written(factor) for factor in term.factors) for term in getattr(sides, side)]
            for side in ("lhs", "rhs")
        )
    except InputError:
        raise
    except (FormulaicError, SyntaxError, ValueError, RecursionError) as error:
        cause = re.sub(r"\x1b\[[0-9;]*m", "", str(error).split("\n")[0]).rstrip(".")
        raise InputError(f"The formula cannot be read: {cause}.") from None
    except (AttributeError, LookupError, TypeError, StopIteration):
        # formulaic trips over some malformed formulas instead of describing them.
        raise InputError("The formula cannot be read. Its form is: target ~ a + b * c") from None
    if len(left) != 1 or len(left[0]) != 1 or not left[0][0].is_column:
        raise InputError("The left of the formula must be the name of one column, the target.")
    one = (Written("1", False),)
    terms = sorted((term for term in right if term != one), key=len)
    return Formula(left[0][0].text, terms, one in right)


def _written(factor: Any) -> Written:
    method = factor.eval_method.name
    if method == "LITERAL" and factor.expr != "1":
        raise InputError(f"A formula has no place for {factor.expr}. Arithmetic goes inside I().")
    return Written(factor.expr, method == "LOOKUP")


def _require_modest(text: str, unquoted: str) -> None:
    if len(text) > MOST_CHARACTERS:
        raise InputError(
            f"The formula has {len(text):,} characters; the limit is {MOST_CHARACTERS:,}."
        )
    depths = accumulate((char in "([{") - (char in ")]}") for char in unquoted)
    if max(depths, default=0) > MOST_BRACKETS:
        raise InputError(f"The formula's brackets are nested over the limit of {MOST_BRACKETS}.")


def _require_few_terms(tree: Any, n_columns: int) -> None:
    """Bound the number of terms before they are made, since each `*` can double it."""
    nodes = [tree]
    for node in nodes:
        nodes.extend(getattr(node, "args", ()))
    counts: dict[int, int] = {}
    for node in reversed(nodes):
        symbol = node.operator.symbol if hasattr(node, "operator") else None
        sizes = [counts[id(argument)] for argument in getattr(node, "args", ())]
        count = n_columns if symbol == "." else max(sum(sizes), 1)
        if symbol in (":", "*"):
            count = sizes[0] * sizes[1] + (count if symbol == "*" else 0)
        elif symbol == "**":
            power = str(getattr(node.args[1], "token", ""))
            if not power.isdecimal() or not 0 < int(power) <= 10:
                raise InputError("Outside I(), a power must be a whole number from 1 to 10.")
            count = sizes[0] ** int(power)
        if count > MOST_TERMS:
            raise InputError(f"The formula expands past the limit of {MOST_TERMS:,} terms.")
        counts[id(node)] = count
