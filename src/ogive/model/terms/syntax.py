"""R's grammar of expressions, with the Python spellings that statsmodels' formulas have.

Text becomes a tree by precedence climbing, and is never run.
"""

import keyword
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Final, Literal, NamedTuple

from ogive._util.errors import InputError

MOST_CHARACTERS: Final = 50_000
MOST_BRACKETS: Final = 30
_MOST_DEPTH: Final = 40  # of operations, each of which may become two in the model

COMPARISONS: Final = ("<", "<=", ">", ">=", "==", "!=")
#: Each operator's precedence. A higher one binds more tightly.
_BINARY = {
    "~": 1,
    "|": 2,
    "||": 2,
    "&": 3,
    **dict.fromkeys([*COMPARISONS, "in"], 5),
    "+": 6,
    "-": 6,
}
_BINARY |= {"*": 7, "/": 7, "%": 7, "//": 7, "%in%": 8, "%%": 8, "%/%": 8, ":": 9, "**": 11}
_UNARY: Final = {"!": 4, "+": 10, "-": 10}
_CLOSING: Final = {"(": ")", "[": "]", "{": "}"}
_SPELLINGS = {"^": "**", "&&": "&", "and": "&", "or": "|", "not": "!"}
# As a paper or a word processor prints them.
_SPELLINGS |= {"\u223c": "~", "\u02dc": "~", "\u2212": "-", "\u2013": "-", "\u2217": "*"}
_SPELLINGS |= {"×": "*", "≤": "<=", "≥": ">=", "≠": "!="}
_LETTER: Final = (
    r"""[^\s~+\-*/^:()\[\]{},=<>!&|%$`'"“”\u2018\u2019#;@?\\\0"""
    + "".join(sign for sign in _SPELLINGS if not sign.isascii())
    + "]"
)
_TOKEN: Final = re.compile(
    rf"""\s*(?:
    (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?L?(?!{_LETTER}))
    | `(?P<quoted>(?:\\`|[^`])*)`
    | (?P<text>"(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | “[^”]*” | \u2018[^\u2019]*\u2019)
    | (?P<name>{_LETTER}+(?:::{_LETTER}+)?)
    | (?P<sign>%[a-zA-Z/*>|.]*% | [<>=!]= | \*\* | // | && | \|\| | \S)
    )""",
    re.VERBOSE,
)


@dataclass(frozen=True, eq=False)
class Node:
    """`value` is the name, constant, sign or function. A `quoted` name is surely a column's."""

    kind: Literal["name", "quoted", "number", "text", "operator", "call", "list"]
    value: Any
    arguments: tuple["Node", ...] = ()
    keywords: dict[str, "Node"] = field(default_factory=dict)
    #: Of a `|`, which may mark random effects: whether it has brackets of its own, and two bars.
    is_bracketed: bool = False
    is_doubled: bool = False

    @property
    def is_name(self) -> bool:
        """Whether it is a name, quoted or not."""
        return self.kind in ("name", "quoted")

    @property
    def operator(self) -> str | None:
        """Its sign, if it is an operation."""
        return self.value if self.kind == "operator" else None

    @property
    def function(self) -> str | None:
        """What it calls, without a prefix such as `splines::` or `np.`."""
        if self.kind != "call":
            return None
        return re.sub(r"^(\w+::|(np|numpy|pd|math)\.)", "", self.value)

    @property
    def children(self) -> list["Node"]:
        """All its arguments."""
        return [*self.arguments, *self.keywords.values()]

    @cached_property
    def text(self) -> str:
        """One way to write it, whatever its spaces and spare brackets were."""
        return _written(self, 0, 0)


def _written(node: Node, least: int, depth: int) -> str:
    """It gets brackets if it binds less tightly than `least`."""
    if depth > _MOST_DEPTH:
        raise InputError(f"A factor is nested over the limit of {_MOST_DEPTH} operations.")
    value = node.value
    depth += 1
    if node.is_name:
        is_plain = value.isascii() and value.isidentifier() and not keyword.iskeyword(value)
        return str(value) if is_plain or node.kind == "name" else f"`{value.replace('`', _TICK)}`"
    if node.kind in ("call", "list"):
        parts = [_written(argument, 0, depth) for argument in node.arguments]
        parts += [f"{key}={_written(given, 0, depth)}" for key, given in node.keywords.items()]
        inside = ", ".join(parts)
        return f"{value}({inside})" if node.kind == "call" else value + inside + _CLOSING[value]
    if node.kind != "operator":
        return repr(value).replace("inf", "Inf") if node.kind == "number" else repr(value)
    if len(node.arguments) == 1:
        text = value + _written(node.arguments[0], precedence := _UNARY[value], depth)
    else:
        precedence = _BINARY[value]
        is_power = value == "**"
        left = _written(node.arguments[0], precedence + (is_power or value in COMPARISONS), depth)
        right = _written(node.arguments[1], precedence + (not is_power), depth)
        text = f"{left}:{right}" if value == ":" else f"{left} {value} {right}"
    return text if precedence >= least else f"({text})"


_TICK: Final = "\\`"


class _Token(NamedTuple):
    kind: Any
    value: str
    place: int


def _tokens(text: str) -> Iterator[_Token]:
    for match in _TOKEN.finditer(text.rstrip()):
        kind = str(match.lastgroup)
        value = match[kind]
        if kind in ("name", "sign") and (value in _SPELLINGS or value == "in"):
            kind, value = "sign", _SPELLINGS.get(value, value)
        if kind == "sign" and value.startswith("%") and value not in _BINARY:
            advice = " Write : for all the products." if value == "%ia%" else ""
            raise InputError(f"A formula cannot use the operator {value}.{advice}")
        yield _Token(kind, value, match.start(str(match.lastgroup)))
    yield _Token("end", "", len(text))


def parse(text: str) -> Node:
    """The tree of a formula or an expression."""
    if len(text) > MOST_CHARACTERS:
        raise InputError(
            f"The formula has {len(text):,} characters; the limit is {MOST_CHARACTERS:,}."
        )
    parser = _Parser(text)
    tree = parser.expression(0)
    if parser.next.kind != "end":
        raise parser.refusal("an operator such as +")
    return tree


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = list(_tokens(text))[::-1]  # the next one is last
        self._brackets = self._depth = 0

    @property
    def next(self) -> _Token:
        return self._tokens[-1]

    def _takes(self, sign: str) -> bool:
        is_next = self.next[:2] == ("sign", sign)
        if is_next:
            self._tokens.pop()
        return is_next

    def refusal(self, wanted: str) -> InputError:
        kind, value, place = self.next
        where = "its end" if kind == "end" else f"{value[:30]!r} (character {place + 1})"
        advice = " A name with spaces or signs goes in `backticks`." if kind != "end" else ""
        if value == "=":
            advice = " A comparison is written ==."
        return InputError(f"The formula cannot be read: it needs {wanted} at {where}.{advice}")

    def expression(self, least: int) -> Node:
        """As far as operators bind at least so tightly."""
        self._depth += 1
        if self._depth > 4 * MOST_BRACKETS:
            raise InputError(f"A factor is nested over the limit of {_MOST_DEPTH} operations.")
        left = self._operand()
        is_compared = False
        while self.next.kind == "sign" and _BINARY.get(sign := self.next.value, -1) >= least:
            if is_compared and sign in COMPARISONS:
                raise self.refusal("& between two comparisons")
            self._tokens.pop()
            right = self.expression(_BINARY[sign] + (sign != "**"))
            left = Node("operator", sign.replace("||", "|"), (left, right), is_doubled=sign == "||")
            is_compared = sign in COMPARISONS
        self._depth -= 1
        return left

    def _operand(self) -> Node:
        kind, value, _ = self.next
        if kind == "sign" and value == "~" and self._brackets:  # pandas' negation
            self._tokens.pop()
            return Node("operator", "!", (self.expression(_UNARY["-"]),))
        if kind == "end" or (kind == "sign" and value not in (*_UNARY, *_CLOSING)):
            raise self.refusal("a name or a number")
        self._tokens.pop()
        if kind == "number":
            digits = value.rstrip("L")
            is_whole = digits.isdecimal() and len(digits) < 19
            return Node(kind, int(digits) if is_whole else float(digits))
        if kind == "text":
            return Node(kind, re.sub(r"""\\([\\"'])""", r"\1", value[1:-1]))
        if kind == "sign":
            if value in _UNARY:
                return Node("operator", value, (self.expression(_UNARY[value]),))
            return self._bracketed(value)
        if self._takes("$"):  # the frame's name adds nothing
            return self._operand()
        if kind == "name" and self._takes("("):
            call = Node("call", value, *self._arguments(")"))
            match call.value, call.arguments:
                case "Q", (Node("text", column),):
                    return Node("quoted", column)
            return call
        return Node(kind, value.replace(_TICK, "`"))

    def _bracketed(self, opening: str) -> Node:
        items, keywords = self._arguments(_CLOSING[opening])
        if keywords or (opening != "[" and not items):
            raise InputError(f"The formula cannot be read: a {opening} holds no expression.")
        if opening == "{":
            return Node("call", "I", items)
        if opening == "[" or len(items) > 1:
            return Node("list", opening, items)
        return replace(items[0], is_bracketed=True) if items[0].operator == "|" else items[0]

    def _arguments(self, closing: str) -> tuple[tuple[Node, ...], dict[str, Node]]:
        self._brackets += 1
        if self._brackets > MOST_BRACKETS:
            raise InputError(
                f"The formula's brackets are nested over the limit of {MOST_BRACKETS}."
            )
        items = []
        keywords = {}
        while not self._takes(closing):
            item = self.expression(0)
            if item.kind == "name" and item.value not in keywords and self._takes("="):
                keywords[item.value] = self.expression(0)
            else:
                items.append(item)
            if not self._takes(",") and self.next[:2] != ("sign", closing):
                raise self.refusal(closing)
        self._brackets -= 1
        return tuple(items), keywords
