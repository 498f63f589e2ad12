"""The syntax of formulas: R's grammar of expressions, and the functions that may be called.

The Python spellings of statsmodels' formulas are accepted too. `parse` turns text into a tree of
`Node` by precedence climbing; nothing is ever run. `bound` matches a call's arguments to its
function's parameters, as R does.
"""

import keyword
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Final, Literal, NamedTuple

from ogive._util.errors import InputError

#: A backtick inside a quoted name.
_TICK: Final = "\\`"

MOST_CHARACTERS: Final = 50_000
MOST_BRACKETS: Final = 30
_MOST_DEPTH: Final = 40  # of operations, each of which may become two in the model

COMPARISONS: Final = ("<", "<=", ">", ">=", "==", "!=")
#: Each operator's precedence. A higher one binds more tightly.
_BINARY: Final = {
    "~": 1,
    "|": 2,
    "||": 2,
    "&": 3,
    **dict.fromkeys([*COMPARISONS, "in"], 5),
    "+": 6,
    "-": 6,
    **dict.fromkeys(["*", "/", "%", "//"], 7),
    **dict.fromkeys(["%in%", "%%", "%/%"], 8),
    ":": 9,
    "**": 11,
}
_UNARY: Final = {"!": 4, "+": 10, "-": 10}
_CLOSING: Final = {"(": ")", "[": "]", "{": "}"}
#: Other spellings of operators.
_SPELLINGS: Final = {
    **{"^": "**", "&&": "&", "and": "&", "or": "|", "not": "!"},
    # As a paper or a word processor prints them.
    **{"\u223c": "~", "\u02dc": "~", "\u2212": "-", "\u2013": "-", "\u2217": "*"},
    **{"×": "*", "≤": "<=", "≥": ">=", "≠": "!="},
}
#: A pattern for one character of a name, which is anything but a space, a sign or a quote.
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
    """A node of a parsed formula: a name, a constant, an operation, a call or a list.

    `value` is the name, the constant, the operator's sign, the function's name or the list's
    opening bracket. A `quoted` name is always a column's, even if a constant has that name.
    """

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
        """Its canonical text, whatever its spaces and spare brackets were."""
        return _written(self, 0, 0)


def _written(node: Node, least: int, depth: int) -> str:
    """A node's canonical text, in brackets if it binds less tightly than precedence `least`."""
    if depth > _MOST_DEPTH:
        raise InputError(f"A factor is nested over the limit of {_MOST_DEPTH} operations.")
    value = node.value
    depth += 1
    if node.is_name:
        is_plain = value.isascii() and value.isidentifier() and not keyword.iskeyword(value)
        return str(value) if is_plain or node.kind == "name" else f"`{value.replace('`', _TICK)}`"
    if node.kind in ("call", "list"):
        parts = [_written(argument, 0, depth) for argument in node.arguments]
        parts += [
            f"{key}={_written(argument, 0, depth)}" for key, argument in node.keywords.items()
        ]
        inside = ", ".join(parts)
        return f"{value}({inside})" if node.kind == "call" else value + inside + _CLOSING[value]
    if node.kind != "operator":
        return repr(value).replace("inf", "Inf") if node.kind == "number" else repr(value)
    if len(node.arguments) == 1:
        precedence = _UNARY[value]
        text = value + _written(node.arguments[0], precedence, depth)
    else:
        precedence = _BINARY[value]
        is_power = value == "**"
        left = _written(node.arguments[0], precedence + (is_power or value in COMPARISONS), depth)
        right = _written(node.arguments[1], precedence + (not is_power), depth)
        text = f"{left}:{right}" if value == ":" else f"{left} {value} {right}"
    return text if precedence >= least else f"({text})"


class _Token(NamedTuple):
    kind: Any
    value: str
    place: int


def _tokens(text: str) -> Iterator[_Token]:
    """The tokens of a formula, with each operator in its usual spelling, and then an end mark."""
    for match in _TOKEN.finditer(text.rstrip()):
        kind = str(match.lastgroup)
        value = match[kind]
        if kind in ("name", "sign") and (value in _SPELLINGS or value == "in"):
            kind = "sign"
            value = _SPELLINGS.get(value, value)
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
    """A precedence-climbing parser, which limits the depth of what it builds."""

    def __init__(self, text: str) -> None:
        self._tokens = list(_tokens(text))[::-1]  # the next one is last
        self._brackets = self._depth = 0

    @property
    def next(self) -> _Token:
        return self._tokens[-1]

    def _takes(self, sign: str) -> bool:
        """Consume the next token if it is this sign, and say whether it was."""
        is_next = self.next[:2] == ("sign", sign)
        if is_next:
            self._tokens.pop()
        return is_next

    def refusal(self, wanted: str) -> InputError:
        """The error for a formula that lacks what is `wanted` at the next token."""
        kind, value, place = self.next
        where = "its end" if kind == "end" else f"{value[:30]!r} (character {place + 1})"
        advice = " A name with spaces or signs goes in `backticks`." if kind != "end" else ""
        if value == "=":
            advice = " A comparison is written ==."
        return InputError(f"The formula cannot be read: it needs {wanted} at {where}.{advice}")

    def expression(self, least: int) -> Node:
        """Parse an expression, for as long as its operators have precedence `least` or higher."""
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
        """Parse a constant, a name, a call, a unary operation or something in brackets."""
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
        if self._takes("$"):  # in frame$column, the frame's name adds nothing
            return self._operand()
        if kind == "name" and self._takes("("):
            call = Node("call", value, *self._arguments(")"))
            match call.value, call.arguments:
                case "Q", (Node("text", column),):
                    return Node("quoted", column)
            return call
        return Node(kind, value.replace(_TICK, "`"))

    def _bracketed(self, opening: str) -> Node:
        """Parse what follows an opening bracket: a group, a list, or {x}, which means I(x)."""
        items, keywords = self._arguments(_CLOSING[opening])
        if keywords or (opening != "[" and not items):
            raise InputError(f"The formula cannot be read: a {opening} holds no expression.")
        if opening == "{":
            return Node("call", "I", items)
        if opening == "[" or len(items) > 1:
            return Node("list", opening, items)
        return replace(items[0], is_bracketed=True) if items[0].operator == "|" else items[0]

    def _arguments(self, closing: str) -> tuple[tuple[Node, ...], dict[str, Node]]:
        """Parse positional and keyword arguments, up to and including the `closing` bracket."""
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


# The functions that a formula may call, each with the names of its parameters. A name ends in "?"
# if it can be left out.
#: Functions of numbers, row by row.
_ARITHMETIC: Final = {
    **dict.fromkeys(["I", "as.numeric", "as.integer", "abs", "sign", "floor", "ceiling"], "x"),
    **dict.fromkeys(["exp", "expm1", "log2", "log10", "log1p", "sqrt", "square"], "x"),
    **dict.fromkeys(["sin", "cos", "is.na"], "x"),
    **dict.fromkeys(["pmin", "pmax", "power"], "x y"),
    "log": "x base?",
    "ifelse": "test yes no",
}
#: Functions of a whole column, which give constants.
SUMMARIES: Final = {
    **dict.fromkeys(["mean", "median", "sd", "min", "max"], "x na.rm?"),
    "quantile": "x probs? na.rm?",
}
#: Functions whose design columns depend on the training values.
CURVES: Final = {
    "poly": "x degree? raw?",
    "bs": "x df? knots? degree? intercept? Boundary.knots?",
    "ns": "x df? knots? intercept? Boundary.knots?",
    "cr": "x df?",
    "rcs": "x parms?",
    "center": "x",
    "scale": "x center? scale?",
    "standardize": "x",
}
#: Functions that make a category; an ordered one; and the contrasts of one.
CATEGORIES: Final = {
    "C": "x contr? base? ref? levels?",
    "factor": "x levels? labels? ref? ordered?",
    "as.factor": "x",
    "as.character": "x",
    "relevel": "x ref",
}
ORDERED: Final = {"ordered": "x levels? labels?", "as.ordered": "x"}
CODINGS: Final = {
    "contr.treatment": "n? base?",
    **dict.fromkeys(["contr.sum", "contr.helmert", "contr.poly", "contr.sdif", "contr.SAS"], "n?"),
    "Treatment": "ref?",
    "Sum": "omit?",
    **dict.fromkeys(["Helmert", "Poly", "Diff"], ""),
}
_ROW_WISE: Final = _ARITHMETIC | CURVES | CATEGORIES | ORDERED
_ROW_WISE["cut"] = "x breaks labels? include.lowest? right? dig.lab? ordered_result?"
_SIGNATURES: Final = (
    _ROW_WISE | SUMMARIES | CODINGS | {"seq": "from to? by? length.out?", "as.Date": "x"}
)
_SYNONYMS: Final = {
    "where": "ifelse",
    "minimum": "pmin",
    "maximum": "pmax",
    "ceil": "ceiling",
    "absolute": "abs",
    "as.double": "as.numeric",
    **dict.fromkeys(["isna", "isnull", "isnan"], "is.na"),
}
#: Other libraries' names for parameters.
_KEYWORDS: Final = {
    "reference": "ref",
    "bins": "breaks",
    "include_lowest": "include.lowest",
    "nk": "parms",
}
#: Advice for functions that cannot be used, or not inside a term.
_INSTEAD: Final = {
    "interaction": "Write a:b",
    "offset": "An offset is a term of its own",
    "strata": "Matched sets are a term of their own",
    "cluster": "Clusters are a term of their own",
    "cbind": "Counts go on the left",
    "s": "For a curve, write ns(x, df=4)",
}
CONSTANTS: Final[dict[str, bool | float]] = {
    **dict.fromkeys(["TRUE", "True", "T"], True),
    **dict.fromkeys(["FALSE", "False", "F"], False),
    **dict.fromkeys(["Inf", "np.inf", "math.inf"], math.inf),
    **dict.fromkeys(["pi", "np.pi", "math.pi"], math.pi),
}


def function_of(node: Node) -> str | None:
    """What a node calls, by R's name."""
    return node.function and _SYNONYMS.get(node.function, node.function)


def bound(call: Node) -> dict[str, Node]:
    """A call's arguments by name. As in R, a keyword may be cut short."""
    function = str(function_of(call))
    if function not in _SIGNATURES:
        advice = _INSTEAD.get(function, f"It has {', '.join(_ROW_WISE)}")
        raise InputError(
            f"A formula cannot use the function {call.value!r} in {call.text}. {advice}."
        )
    parameters = _SIGNATURES[function].split()
    keys = [parameter.rstrip("?") for parameter in parameters]
    arguments = {}
    for name, node in call.keywords.items():
        name = _KEYWORDS.get(name, name)
        fitting = [name] if name in keys else [key for key in keys if key.startswith(name)]
        if len(fitting) != 1 or fitting[0] in arguments:
            raise InputError(f"{call.text} takes no argument {name!r}.")
        arguments[fitting[0]] = node
    free = [key for key in keys if key not in arguments]
    if len(call.arguments) > len(free):
        raise InputError(f"{call.text} has too many arguments.")
    arguments |= zip(free, call.arguments, strict=False)
    arguments = {key: node for key, node in arguments.items() if node.text not in ("NULL", "None")}
    if missing := [key for key in parameters if key[-1] != "?" and key not in arguments]:
        raise InputError(f"{call.text} needs the argument {missing[0]!r}.")
    return arguments


def columns_in(node: Node, names: Collection[str], is_data: bool = True) -> dict[str, bool]:
    """The columns that a factor reads, and whether each is to be read as levels.

    `names` are the table's columns. `is_data` is false within a function's settings, such as a
    spline's knots. There T means true, even if a column has that name.
    """
    node.text  # noqa: B018  (which refuses a tree too deep to walk)
    if node.is_name:
        is_column = node.kind == "quoted" or node.value in names or node.value not in CONSTANTS
        return {node.value: False} if is_data and is_column else {}
    function = function_of(node)
    if function in (None, "c", "cbind"):
        parts = [(child, is_data) for child in node.children]
    else:
        arguments = bound(node)
        is_plain = function in _ARITHMETIC
        if function in CATEGORIES | ORDERED and arguments["x"].is_name:
            return dict.fromkeys(columns_in(arguments["x"], names, is_data), True)
        reads = {"x": is_data or function in SUMMARIES}
        parts = [(child, reads.get(key, is_data and is_plain)) for key, child in arguments.items()]
    columns: dict[str, bool] = {}
    for child, reads_data in parts:
        for name, as_levels in columns_in(child, names, reads_data).items():
            columns[name] = columns.get(name, False) or as_levels
    return columns
