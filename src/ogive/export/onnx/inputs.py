"""The ways in which an encoder can have a graph read its column, and the terms' operations.

From a cell of a categorical column to its code.

ONNX cannot trim text, and changes its case only under a locale that a machine may lack. So cells
that match no level exactly are tried against a regular expression for each level's spellings.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final

from onnx import TensorProto

from ogive.export.level_matching import UTC_MARKS, Folding, LevelKeys
from ogive.export.onnx.graph import Graph
from ogive.model.terms.encoders.base import CodedEncoder
from ogive.tables.spelling import INVISIBLE, MARKERS, without_stop

# The functions have their own names, with a capital.
_SIGNS: Final = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "**": "Pow"}
# A test, and the result where it holds and where not: a constant, or an argument's place.
_CHOICES: Final[dict[str, tuple[str, Any, Any]]] = {
    "<": ("Less", 1.0, 0.0),
    "<=": ("LessOrEqual", 1.0, 0.0),
    "==": ("Equal", 1.0, 0.0),
    "!=": ("Equal", 0.0, 1.0),
    "min": ("Less", 0, 1),
    "max": ("Less", 1, 0),
}


class OnnxCells:
    """The `Exporter` for ONNX, whose methods that protocol documents. A missing value is NaN."""

    title = "ONNX"

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def numbers(self, column: str) -> str:
        return self._graph.input(column, TensorProto.DOUBLE, "Numbers; NaN is missing.")

    def days(self, column: str, day_first: bool | None) -> str:
        about = "Days since 1970-01-01 UTC; NaN is missing."
        return self._graph.input(column, TensorProto.DOUBLE, about)

    def ticked(self, column: str, separator: str, options: Sequence[str], option: str) -> str:
        return ticked(self._graph, column, separator, option)

    def level_codes(self, encoder: CodedEncoder) -> str:
        return level_codes(self._graph, encoder)

    def apply(self, name: str, *arguments: str | float) -> str:
        graph = self._graph
        values = [x if isinstance(x, str) else graph.constant(float(x)) for x in arguments]
        if name == "and":
            both = graph.apply("Add", *values)
            is_false = graph.apply("Or", *(graph.apply("Equal", x, 0.0) for x in values))
            one_or_missing = graph.apply("Add", graph.apply("Sub", both, both), 1.0)
            return graph.apply("Where", is_false, 0.0, one_or_missing)
        if name == "if":
            test, yes, no = values
            chosen = graph.apply("Where", graph.apply("Equal", test, 0.0), no, yes)
            return self._missing_with(chosen, [test])
        if name in _CHOICES:
            comparison, *results = _CHOICES[name]
            results = [values[k] if isinstance(k, int) else k for k in results]
            chosen = graph.apply("Where", graph.apply(comparison, *values), *results)
            return self._missing_with(chosen, values)
        if name == "cos":  # which runtimes lack for doubles
            half = graph.apply("Sin", graph.apply("Mul", values[0], 0.5))
            return graph.apply("Sub", 1.0, graph.apply("Mul", graph.apply("Mul", half, half), 2.0))
        return graph.apply(_SIGNS.get(name, name.title()), *values)

    def _missing_with(self, result: str, needed: list[str]) -> str:
        """The result, but NaN wherever one of the `needed` values is not finite."""
        for value in needed:
            result = self._graph.apply("Add", result, self._graph.apply("Sub", value, value))
        return result


# RE2 refuses to compile an expression beyond a fixed size.
_GROUP_PATTERNS = 255
_GROUP_CHARACTERS = 40_000
_THOROUGH_LEVELS = 200  # the rarer spellings make each pattern several times as long


def level_codes(graph: Graph, source: CodedEncoder) -> str:
    """The code that `predict` would give each cell."""
    keys = LevelKeys(source, thorough=len(source.levels) <= _THOROUGH_LEVELS)
    cells = graph.input(source.column, TensorProto.STRING, "Levels; an empty string is a gap.")
    known = {"": source.missing_code} | keys.exact
    table = {"keys_strings": list(known), "values_int64s": list(known.values())}
    exact = graph.apply("LabelEncoder", cells, domain="ai.onnx.ml", default_int64=-1, **table)
    is_other = graph.apply("Less", exact, 0)
    others = graph.apply("Where", is_other, cells, graph.constant(""))
    distinct, _, places = graph.apply_all("Unique", 3, others, sorted=0)
    codes = graph.constant(source.average)
    by_number = {_number_pattern(n): code for n, code in keys.numbers.items()}
    by_moment = {_moment_pattern(form): code for form, code in keys.moments.items()}
    spaces = f"[{keys.spaces}]+"
    cased = {spaces.join(map(_escaped, k.split(" "))): c for k, c in keys.cased.items()}
    for patterns in (by_moment, by_number, _key_patterns(keys), cased):
        for group in _groups(list(patterns)):
            found = _match_number(graph, distinct, group, keys.spaces)
            matched = graph.apply("Gather", [0, *(patterns[pattern] for pattern in group)], found)
            codes = graph.apply("Where", graph.apply("Greater", found, 0), matched, codes)
    return graph.apply("Where", is_other, graph.apply("Gather", codes, places), exact)


def ticked(graph: Graph, column: str, separator: str, option: str) -> str:
    """1 where a cell lists an option, 0 where it does not, and NaN for a gap."""
    cells = graph.input(column, TensorProto.STRING, "Ticked options; an empty string is a gap.")
    folding = Folding([option], thorough=True)
    blanks = f"[{folding.spaces}{INVISIBLE}]*"
    spell = _speller(folding)
    spelled = "|".join(blanks.join(spell(key)) for key in folding.option_keys(option))
    between = _escaped(separator)
    patterns = (
        f"(.*{between})?{blanks}({spelled}){blanks}({between}.*)?",
        f"{blanks}({'|'.join(map(_escaped, sorted(MARKERS)))}){blanks}",
    )
    has, is_gap = (graph.apply("RegexFullMatch", cells, pattern=f"(?is:{p})") for p in patterns)
    return graph.apply("Where", is_gap, math.nan, graph.apply("Cast", has, to=TensorProto.DOUBLE))


def _match_number(graph: Graph, cells: str, patterns: list[str], spaces: str) -> str:
    """The number, from 1, of the pattern that each cell matches; no cell matches two.

    One expression finds each bit of the number, so 8 passes serve 255 patterns.
    """
    padding = f"[{spaces}{INVISIBLE}]*"
    number = graph.constant(0)
    for bit in (1 << k for k in range(len(patterns).bit_length())):
        either = "|".join(pattern for k, pattern in enumerate(patterns, 1) if k & bit)
        matches = graph.apply("RegexFullMatch", cells, pattern=f"{padding}(?:{either}){padding}")
        number = graph.apply("Add", number, graph.apply("Where", matches, bit, 0))
    return number


def _groups(patterns: list[str]) -> Iterator[list[str]]:
    group: list[str] = []
    size = 0
    # A level too long for a group is still matched as it is spelled.
    for pattern in (pattern for pattern in patterns if len(pattern) <= _GROUP_CHARACTERS):
        if len(group) == _GROUP_PATTERNS or size + len(pattern) > _GROUP_CHARACTERS:
            yield group
            group, size = [], 0
        group.append(pattern)
        size += len(pattern)
    if group:
        yield group


def _speller(folding: Folding) -> Callable[[str], list[str]]:
    """A function from a folded key to a pattern for each of its characters, in any variant."""
    forms: dict[str, list[str]] = {}
    for form, folded in folding.variants.items():
        forms.setdefault(folded, [folded]).append(form)
    choices = {k: f"(?:{'|'.join(map(_escaped, v))})" for k, v in forms.items()}
    choices[" "] = f"[{folding.spaces}]+"
    longer = sorted((k for k in choices if len(k) > 1), key=len, reverse=True)
    token = re.compile("|".join([*map(re.escape, longer), "."]), re.DOTALL)
    return lambda key: [choices.get(part) or _escaped(part) for part in token.findall(key)]


def _key_patterns(keys: LevelKeys) -> dict[str, int]:
    """For each folded key, a pattern for the cells that have it."""
    spell = _speller(keys)
    between = f"[{INVISIBLE}]*" if keys.is_thorough else ""

    def pattern(key: str, code: int) -> str:
        if len(key) < 2:
            return f"{_escaped(key)}|{_escaped(unicodedata.normalize('NFD', key))}"
        may_have_stop = code != keys.source.missing_code and without_stop(f"{key}.") == key
        return f"(?i:{between.join(spell(key))})" + ("[.]?" if may_have_stop else "")

    return {pattern(key, code): code for key, code in keys.folded.items()}


def _moment_pattern(form: str) -> str:
    zones = "|".join(map(_escaped, UTC_MARKS))
    return f"(?i:{'[ t]'.join(map(_escaped, form.split(' ')))}(?: ?(?:{zones}))?)"


def _number_pattern(decimal: str) -> str:
    whole, _, fraction = decimal.lstrip("-").partition(".")
    if decimal == "0":
        return r"[+-]?0+(?:\.0*)?"
    sign = "-" if decimal.startswith("-") else r"\+?"
    return f"{sign}0*{whole.lstrip('0')}" + (rf"\.{fraction}0*" if fraction else r"(?:\.0*)?")


def _escaped(text: str) -> str:
    return "".join(c if c.isalnum() or not c.isascii() else rf"\x{ord(c):02x}" for c in text)
