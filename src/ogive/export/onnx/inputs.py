"""How an ONNX graph reads raw columns, and applies a formula's operations to them.

Numbers and dates come in as doubles. Levels come in as strings, and so do multiple-choice cells,
which list their ticked options. A categorical cell must find the level that `ogive predict` would
give it. But ONNX cannot trim text, and changes its case only under a locale that a machine may
lack. So a cell that matches no level exactly is tried against a regular expression for each level's
spellings. Those are made from the keys of `export.level_matching`, which are *folded*: normalised
in their spaces, case and Unicode forms.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final

from onnx import TensorProto

from ogive.export.level_matching import UTC_MARKS, Folding, LevelKeys
from ogive.export.onnx.graph import OPERATORS, Graph
from ogive.model.terms.encoders.base import CodedEncoder
from ogive.tables.spelling import INVISIBLE, MARKERS, without_stop

#: Operations that choose between two results: ONNX's comparison, and the results where it holds
#: and where it fails. A float is a constant, and an integer is the index of an argument.
_CHOICES: Final[dict[str, tuple[str, Any, Any]]] = {
    "<": ("Less", 1.0, 0.0),
    "<=": ("LessOrEqual", 1.0, 0.0),
    "==": ("Equal", 1.0, 0.0),
    "!=": ("Equal", 0.0, 1.0),
    "min": ("Less", 0, 1),
    "max": ("Less", 1, 0),
}
# RE2 refuses to compile an expression beyond a fixed size, so patterns are tried in groups.
_MOST_PATTERNS_IN_GROUP: Final = 255
_MOST_CHARACTERS_IN_GROUP: Final = 40_000
#: With more levels the rarer spellings are left out. They make each pattern several times as long.
_MOST_THOROUGH_LEVELS: Final = 200


class OnnxExporter:
    """What a column's encoder calls to read that column in ONNX. A missing value is NaN.

    It implements the protocol `Exporter`, which documents its methods.
    """

    title = "ONNX"

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def numbers(self, column: str) -> str:
        return self._graph.input(column, TensorProto.DOUBLE, "Numbers; NaN is missing.")

    def days(self, column: str, day_first: bool | None) -> str:
        description = "Days since 1970-01-01 UTC; NaN is missing."
        return self._graph.input(column, TensorProto.DOUBLE, description)

    def as_of_day(self, day: float) -> float:
        return day

    def ticked(self, column: str, separator: str, options: Sequence[str], option: str) -> str:
        return _ticked(self._graph, column, separator, option)

    def level_codes(self, encoder: CodedEncoder) -> str:
        return level_codes(self._graph, encoder)

    def apply(self, name: str, *arguments: str | float) -> str:
        graph = self._graph
        values = [x if isinstance(x, str) else graph.constant(float(x)) for x in arguments]
        if name == "and":  # false if either side is, even if the other is missing
            summed = graph.apply("Add", *values)
            is_false = graph.apply("Or", *(graph.apply("Equal", x, 0.0) for x in values))
            one_or_missing = graph.apply("Add", graph.apply("Sub", summed, summed), 1.0)
            return graph.apply("Where", is_false, 0.0, one_or_missing)
        if name == "if":
            condition, if_true, if_false = values
            chosen = graph.apply("Where", graph.apply("Equal", condition, 0.0), if_false, if_true)
            return self._missing_unless_finite(chosen, [condition])
        if name in _CHOICES:
            comparison, *results = _CHOICES[name]
            results = [values[result] if isinstance(result, int) else result for result in results]
            chosen = graph.apply("Where", graph.apply(comparison, *values), *results)
            return self._missing_unless_finite(chosen, values)
        if name == "cos":  # Runtimes lack it for doubles, so it is 1 - 2 sin²(x / 2).
            sine = graph.apply("Sin", graph.apply("Mul", values[0], 0.5))
            return graph.apply("Sub", 1.0, graph.apply("Mul", graph.apply("Mul", sine, sine), 2.0))
        return graph.apply(OPERATORS.get(name, name.title()), *values)

    def _missing_unless_finite(self, result: str, arguments: list[str]) -> str:
        """The result, but NaN wherever an argument is not finite, since x - x is then NaN."""
        for value in arguments:
            result = self._graph.apply("Add", result, self._graph.apply("Sub", value, value))
        return result


def level_codes(graph: Graph, encoder: CodedEncoder) -> str:
    """The integer code that `predict` would give each cell of a categorical column."""
    keys = LevelKeys(encoder, thorough=len(encoder.levels) <= _MOST_THOROUGH_LEVELS)
    cells = graph.input(encoder.column, TensorProto.STRING, "Levels; an empty string is missing.")
    exact = {"": encoder.missing_code} | keys.exact
    exact_codes = graph.apply(
        "LabelEncoder",
        cells,
        domain="ai.onnx.ml",
        keys_strings=list(exact),
        values_int64s=list(exact.values()),
        default_int64=-1,
    )

    # Regular expressions are slow, so they see only the distinct cells that are still unmatched.
    is_unmatched = graph.apply("Less", exact_codes, 0)
    unmatched = graph.apply("Where", is_unmatched, cells, graph.constant(""))
    distinct, _, inverse = graph.apply_all("Unique", 3, unmatched, sorted=0)
    codes = graph.constant(encoder.average)
    for code_by_pattern in _patterns_by_priority(keys):
        for group in _groups(list(code_by_pattern)):
            number = _matching_pattern(graph, distinct, group, keys.spaces)
            group_codes = [0, *(code_by_pattern[pattern] for pattern in group)]
            matched = graph.apply("Gather", group_codes, number)
            codes = graph.apply("Where", graph.apply("Greater", number, 0), matched, codes)
    return graph.apply("Where", is_unmatched, graph.apply("Gather", codes, inverse), exact_codes)


def _ticked(graph: Graph, column: str, separator: str, option: str) -> str:
    """1 where a cell lists an option, 0 where it does not, and NaN where it is missing."""
    cells = graph.input(column, TensorProto.STRING, "Ticked options; an empty string is missing.")
    folding = Folding([option], thorough=True)
    blanks = f"[{folding.spaces}{INVISIBLE}]*"
    patterns_of = _character_patterns(folding)
    spellings = "|".join(blanks.join(patterns_of(key)) for key in folding.option_keys(option))
    between = _escaped(separator)
    markers = "|".join(map(_escaped, sorted(MARKERS)))

    def matches(pattern: str) -> str:
        return graph.apply("RegexFullMatch", cells, pattern=f"(?is:{pattern})")

    is_listed = matches(f"(.*{between})?{blanks}({spellings}){blanks}({between}.*)?")
    is_missing = matches(f"{blanks}({markers}){blanks}")
    indicator = graph.apply("Cast", is_listed, to=TensorProto.DOUBLE)
    return graph.apply("Where", is_missing, math.nan, indicator)


def _matching_pattern(graph: Graph, cells: str, patterns: list[str], spaces: str) -> str:
    """The number, from 1, of the pattern that each cell matches, or 0. No cell matches two.

    One regular expression finds each bit of the number, so 8 passes serve 255 patterns.
    """
    padding = f"[{spaces}{INVISIBLE}]*"
    number = graph.constant(0)
    for bit in (1 << k for k in range(len(patterns).bit_length())):
        either = "|".join(pattern for k, pattern in enumerate(patterns, 1) if k & bit)
        matches = graph.apply("RegexFullMatch", cells, pattern=f"{padding}(?:{either}){padding}")
        number = graph.apply("Add", number, graph.apply("Where", matches, bit, 0))
    return number


def _groups(patterns: list[str]) -> Iterator[list[str]]:
    """Split patterns into groups that are small enough to compile as one expression."""
    group: list[str] = []
    n_characters = 0
    for pattern in patterns:
        if len(pattern) > _MOST_CHARACTERS_IN_GROUP:
            continue  # Such a level is still matched as it is spelled.
        is_too_long = n_characters + len(pattern) > _MOST_CHARACTERS_IN_GROUP
        if len(group) == _MOST_PATTERNS_IN_GROUP or is_too_long:
            yield group
            group = []
            n_characters = 0
        group.append(pattern)
        n_characters += len(pattern)
    if group:
        yield group


def _patterns_by_priority(keys: LevelKeys) -> list[dict[str, int]]:
    """Each way to match a level, as codes by pattern. A later way overrides an earlier one."""
    spaces = f"[{keys.spaces}]+"
    return [
        {_timestamp_pattern(text): code for text, code in keys.timestamps.items()},
        {_number_pattern(decimal): code for decimal, code in keys.numbers.items()},
        _folded_patterns(keys),
        {spaces.join(map(_escaped, text.split(" "))): code for text, code in keys.cased.items()},
    ]


def _character_patterns(folding: Folding) -> Callable[[str], list[str]]:
    """A function from a folded key to a pattern for each of its characters, in any variant."""
    forms_of: dict[str, list[str]] = {}
    for form, folded in folding.variants.items():
        forms_of.setdefault(folded, [folded]).append(form)
    patterns = {
        folded: f"(?:{'|'.join(map(_escaped, forms))})" for folded, forms in forms_of.items()
    }
    patterns[" "] = f"[{folding.spaces}]+"
    # One character may have folded to several, which must then be taken together.
    longer = sorted((folded for folded in patterns if len(folded) > 1), key=len, reverse=True)
    token = re.compile("|".join([*map(re.escape, longer), "."]), re.DOTALL)
    return lambda key: [patterns.get(part) or _escaped(part) for part in token.findall(key)]


def _folded_patterns(keys: LevelKeys) -> dict[str, int]:
    """The codes of `LevelKeys.folded`, each by a pattern for all the cells that have its key."""
    patterns_of = _character_patterns(keys)
    between = f"[{INVISIBLE}]*" if keys.is_thorough else ""

    def pattern(key: str, code: int) -> str:
        if len(key) < 2:  # a single letter keeps its case
            return f"{_escaped(key)}|{_escaped(unicodedata.normalize('NFD', key))}"
        may_have_stop = code != keys.encoder.missing_code and without_stop(f"{key}.") == key
        return f"(?i:{between.join(patterns_of(key))})" + ("[.]?" if may_have_stop else "")

    return {pattern(key, code): code for key, code in keys.folded.items()}


def _timestamp_pattern(timestamp: str) -> str:
    """A timestamp with a space or a T before its time, and with or without a mark of UTC."""
    zones = "|".join(map(_escaped, UTC_MARKS))
    return f"(?i:{'[ t]'.join(map(_escaped, timestamp.split(' ')))}(?: ?(?:{zones}))?)"


def _number_pattern(decimal: str) -> str:
    """A decimal with any leading or trailing zeros, and with or without a plus sign."""
    if decimal == "0":
        return r"[+-]?0+(?:\.0*)?"
    whole, _, fraction = decimal.lstrip("-").partition(".")
    sign = "-" if decimal.startswith("-") else r"\+?"
    return f"{sign}0*{whole.lstrip('0')}" + (rf"\.{fraction}0*" if fraction else r"(?:\.0*)?")


def _escaped(text: str) -> str:
    """A pattern that matches exactly this text."""
    return "".join(c if c.isalnum() or not c.isascii() else rf"\x{ord(c):02x}" for c in text)
