"""A formula's text as terms of factors' texts. formulaic parses it, and evaluates nothing."""

import keyword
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


class FactorText(NamedTuple):
    """A factor: a column's name, or the text of a call."""

    text: str
    is_column: bool


@dataclass(frozen=True)
class Formula:
    """The terms come in R's order: single factors first, then products of two, and so on."""

    target: str
    terms: list[tuple[FactorText, ...]]
    has_intercept: bool


def parse_formula(text: str, columns: Sequence[str]) -> Formula:
    """Parse a formula in which `.` stands for `columns`, less the target."""
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    parts = QUOTED.split(text)
    _require_modest(text, "".join(parts[::2]))
    # R's power sign. Python's parser would give it the lowest precedence.
    parts[::2] = [re.sub(r"\s", " ", part.replace("^", "**")) for part in parts[::2]]
    # formulaic mishandles some quoted names inside calls, so it gets plain stand-ins.
    stem = "name" + "_" * (text.count("_") + 1)
    quoted = dict.fromkeys(part[1:-1] for part in parts[1::2] if part[0] == "`")
    stand_ins = {name: f"{stem}{k}_" for k, name in enumerate(quoted) if not _is_plain(name)}
    names = {stand_in: name for name, stand_in in stand_ins.items()}
    parts[1::2] = [
        f" {stand_ins.get(p[1:-1], p[1:-1])} " if p[0] == "`" else p for p in parts[1::2]
    ]
    parser = DefaultFormulaParser(feature_flags={"twosided"})
    context = {"__formulaic_variables_available__": [stand_ins.get(c, c) for c in columns]}
    try:
        _require_few_terms(parser.get_ast("".join(parts), context=context), len(columns))
        sides = parser.get_terms("".join(parts), context=context)
        left = [_factor_texts(term, names) for term in sides.lhs]
        right = [_factor_texts(term, names) for term in sides.rhs]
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
    one = (FactorText("1", False),)
    terms = sorted((term for term in right if term != one), key=len)
    return Formula(left[0][0].text, terms, one in right)


def _is_plain(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)


def _factor_texts(term: Any, names: dict[str, str]) -> tuple[FactorText, ...]:
    """A term's factors, with the quoted `names` back in place of their stand-ins."""
    texts = []
    for factor in term.factors:
        method, text = factor.eval_method.name, factor.expr
        if method == "LITERAL" and text != "1":
            raise InputError(f"A formula has no place for {text}. Arithmetic goes inside I().")
        if method == "LOOKUP":
            texts.append(FactorText(names.get(text, text), True))
        else:
            words = (f"`{names[w]}`" if w in names else w for w in re.split(r"(\w+)", text))
            texts.append(FactorText("".join(words), False))
    return tuple(texts)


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
    for node in nodes:  # breadth first, so that in reverse each node follows its arguments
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
