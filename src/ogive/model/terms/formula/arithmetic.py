"""Translating a formula's numeric factors into expressions and curves.

A saved model has only the few operations of `factors.OPERATIONS`, so the functions and operators
of a formula are rewritten in those. Constants, such as knots or mean(x), are worked out at once
from the training values. `curve` makes the bases of poly, bs, ns, cr, rcs and scale.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Final

import numpy as np

from ogive._util.errors import InputError
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders.base import CodedEncoder
from ogive.model.terms.factors import MISSING, Apply, Curve, Expression, evaluate
from ogive.model.terms.formula.splines import Curves
from ogive.model.terms.formula.syntax import (
    CATEGORIES,
    COMPARISONS,
    CONSTANTS,
    ORDERED,
    SUMMARIES,
    Node,
    bound,
    function_of,
)
from ogive.model.terms.inputs import Inputs
from ogive.tables.columns import Label
from ogive.tables.formatting import listed, spell
from ogive.tables.spelling import TRUTHS, respell

MOST_POLY_DEGREE: Final = 20
MOST_KNOTS: Final = 100

MOST_VALUES: Final = 1000
_MEMBERSHIPS: Final = ("%in%", "in")


def _op(operation: str, *arguments: Expression) -> Apply:
    return Apply(operation, list(arguments))


def _floor_of_ratio(a: Expression, b: Expression) -> Apply:
    return _op("floor", _op("/", a, b))


def _whole_part(x: Expression) -> Apply:
    """x truncated towards zero, as by R's `as.integer`."""
    return _op("*", _FORMS["sign"](x), _op("floor", _op("abs", x)))


#: Each operator and function, in the model's few operations.
_FORMS: Final[dict[str, Callable[..., Expression]]] = {
    **dict.fromkeys(["I", "as.numeric", "unary +"], lambda x: x),
    "unary -": lambda x: -x if isinstance(x, float) else _op("*", -1.0, x),
    "unary !": lambda x: _op("==", x, 0.0),
    "&": lambda a, b: _op("and", a, b),
    "|": lambda a, b: _op("==", _op("and", _op("==", a, 0.0), _op("==", b, 0.0)), 0.0),
    ">": lambda a, b: _op("<", b, a),
    ">=": lambda a, b: _op("<=", b, a),
    **dict.fromkeys(["%/%", "//"], _floor_of_ratio),
    **dict.fromkeys(["%%", "%"], lambda a, b: _op("-", a, _op("*", b, _floor_of_ratio(a, b)))),
    "as.integer": _whole_part,
    "ceiling": lambda x: _op("*", -1.0, _op("floor", _op("*", -1.0, x))),
    "sign": lambda x: _op("-", _op("<", 0.0, x), _op("<", x, 0.0)),
    "expm1": lambda x: _op("-", _op("exp", x), 1.0),
    "log": lambda x, *base: _op("/", _op("log", x), _op("log", *base)) if base else _op("log", x),
    "log1p": lambda x: _op("log", _op("+", x, 1.0)),
    "log2": lambda x: _op("/", _op("log", x), math.log(2)),
    "log10": lambda x: _op("/", _op("log", x), math.log(10)),
    "square": lambda x: _op("**", x, 2.0),
    "power": lambda a, b: _op("**", a, b),
    "pmin": lambda a, b: _op("min", a, b),
    "pmax": lambda a, b: _op("max", a, b),
    "ifelse": lambda test, yes, no: _op("if", test, yes, no),
}
#: The operators and functions that are operations of the model already.
_AS_THEY_ARE: Final = "+ - * / ** < <= == != abs exp sqrt floor sin cos".split()  # noqa: SIM905
#: The order in which a function's named arguments are passed to its form.
_ORDER: Final = ("x", "y", "base", "test", "yes", "no")


def total(parts: Sequence[Expression]) -> Expression:
    """The sum of some expressions, as a balanced tree, whose depth is only logarithmic."""
    half = len(parts) // 2
    return _op("+", total(parts[:half]), total(parts[half:])) if half else parts[0]


def is_logical(node: Node) -> bool:
    """Whether R would call its values TRUE and FALSE."""
    if node.function == "I":
        return is_logical(bound(node)["x"])
    is_test = node.operator in (*COMPARISONS, *_MEMBERSHIPS, "&", "|", "!")
    return is_test or function_of(node) == "is.na"


def tested_for_missing(node: Node) -> set[str]:
    """The columns that is.na() is applied to, anywhere in a node."""
    if function_of(node) == "is.na":
        return {child.value for child in node.children if child.is_name}
    return set().union(*map(tested_for_missing, node.children))


@dataclass(frozen=True)
class Scope:
    """What the names in a formula mean, and so the translation of its nodes.

    Attributes
    ----------
    inputs
        The encoders of the columns that the formula reads.
    sample
        Given a name for messages and an expression, returns its training values as `Curves`.
    is_whole
        Whether the table is all there. One chunk of many may lack a level that is named.
    """

    inputs: Terms
    sample: Callable[[str, Expression], Curves]
    is_whole: bool = True

    def category(self, node: Node) -> CodedEncoder | None:
        """The categorical column that a node names."""
        while node.function in ("I", "factor", "as.factor", "as.character"):
            if len(arguments := bound(node)) > 1:
                return None
            node = arguments["x"]
        return self.inputs.category.get(node.value) if node.is_name else None

    def number(self, node: Node) -> Expression:
        """A node as an expression with a number for each row, in which true is 1."""
        function = function_of(node)
        if node.is_name and node.value in self.inputs.number:
            return str(node.value)
        if category := self.category(node):
            return self._truth(category)
        if node.operator in (*COMPARISONS, *_MEMBERSHIPS):
            return self._comparison(node)
        if function == "is.na":
            return self._is_missing(node)
        if function in ("center", "scale", "standardize"):
            return self._standardised(node)
        if function in ("cut", *CATEGORIES, *ORDERED):
            raise InputError(
                f"A formula's arithmetic needs numbers, but {node.text} is a category."
            )
        if (form := _form(node)) is None:
            if isinstance(value := self.single(node), str) or not math.isfinite(value):
                raise InputError(f"A formula cannot compute with {node.text}.")
            return float(value)
        expression = form(*map(self.number, _operands(node)))
        if _size(expression) > 10 * MOST_VALUES:
            raise InputError(f"{node.text} is over the limit of {10 * MOST_VALUES:,} operations.")
        return expression

    def _is_missing(self, call: Node) -> Expression:
        """is.na(x), which sees the column as it was before any missing value was filled."""
        column = bound(call)["x"]
        if category := self.category(column):
            if category.missing_level is not None:
                return _among(category, [category.missing_level])
            return _op(MISSING, _op("level", category.column))
        if not (column.is_name and column.value in self.inputs.number):
            raise InputError(f"{call.text} must test one column, as in is.na(a) | is.na(b).")
        return _op(MISSING, column.value)

    def _truth(self, category: CodedEncoder) -> Expression:
        """A category of true and false as 1 and 0."""
        if not all(level.lower() in TRUTHS for level in category.spellings()):
            raise InputError(
                f"A formula's arithmetic needs numbers, but {category.column!r} is a category."
            )
        return _among(category, [k for v, k in category.spellings().items() if TRUTHS[v.lower()]])

    def _comparison(self, node: Node) -> Expression:
        """A comparison or a test of membership, of numbers or of a category, as 1 and 0."""
        left, right = node.arguments
        sign = node.value
        if sign in ("==", "!=") and self.category(right) and not self.category(left):
            left, right = right, left
        category = self.category(left)
        if category and sign in ("==", "!=", *_MEMBERSHIPS):
            wanted = self.values(right) if sign in _MEMBERSHIPS else [self.single(right)]
            names = (
                self.level(value, category.column, list(category.spellings())) for value in wanted
            )
            among = _among(category, [category.spellings()[n] for n in names if n is not None])
            return _op("==", among, 0.0) if sign == "!=" else among
        if sign in _MEMBERSHIPS:
            x = self.number(left)
            numbers = map(_as_number, self.values(right))
            return total([_op("==", x, value) for value in dict.fromkeys(numbers)])
        sides = (_as_number(s.value) if s.kind == "text" else self.number(s) for s in (left, right))
        return _FORMS[sign](*sides) if sign in _FORMS else _op(sign, *sides)

    def _standardised(self, node: Node) -> Expression:
        centre, scale = self.standardisation(node)
        return _op("/", _op("-", self.number(bound(node)["x"]), centre), scale)

    def standardisation(self, node: Node) -> tuple[float, float]:
        """What `scale` and its like subtract, and what they divide by."""
        arguments = bound(node)
        values = self.sample(node.text, self.number(arguments["x"]))
        centre, scale = (
            self.single(arguments[k]) if k in arguments else True for k in ("center", "scale")
        )
        centre = values.mean if centre is True else _as_number(centre)
        if scale is True and node.function != "center":
            return centre, values.spread(centre, ddof=node.function == "scale")
        return centre, 1.0 if isinstance(scale, bool) else _as_number(scale)

    def level(self, value: Label, of: str, levels: Sequence[str]) -> str | None:
        """The level of the factor `of` that a value names, matched as a table's cell would be.

        An unknown level raises InputError, or gives None if the table is only a chunk.
        """
        (name,) = respell([spell(value)], levels)
        if name not in levels and self.is_whole:
            raise InputError(
                f"{value!r} is not a level of {of!r}, whose levels are {listed(levels, 12)}."
            )
        return name if name in levels else None

    def single(self, node: Node) -> Label:
        """A node's value, which must be one constant."""
        if len(values := self.values(node)) != 1:
            raise InputError(f"{node.text} must be one value. To test for several, write %in%.")
        return values[0]

    def numbers(self, node: Node) -> list[float]:
        """A node's values, which must be constant numbers."""
        return [_as_number(value) for value in self.values(node)]

    def values(self, node: Node) -> list[Label]:
        """A node's values, which must be constants, such as c(1, 2) or quantile(x)."""
        function = function_of(node)
        constants = None
        if node.kind in ("number", "text"):
            return [node.value]
        if node.kind == "name" and node.value in CONSTANTS:
            return [CONSTANTS[node.value]]
        if node.kind == "list" or function == "c":
            constants = [value for child in node.children for value in self.values(child)]
        elif node.operator == ":" or function == "seq":
            constants = [*self._sequence(node)]
        elif function == "as.Date":
            constants = [*self.numbers(bound(node)["x"])]
        elif function in SUMMARIES:
            constants = [*self._summary(node)]
        elif form := _form(node):
            constants = [
                *_elementwise(form, [self.numbers(operand) for operand in _operands(node)])
            ]
        if not constants or any(value != value for value in constants):
            raise InputError(f"A formula cannot use {node.text} here: it needs a constant.")
        if len(constants) > MOST_VALUES:
            raise InputError(f"{node.text} is over the limit of {MOST_VALUES:,} values.")
        return constants

    def _sequence(self, node: Node) -> list[float]:
        """R's `seq` or `from:to`; nothing if its arguments do not settle it."""
        arguments = (
            bound(node) if node.function else dict(zip(("from", "to"), node.arguments, strict=True))
        )
        known = {key: _as_number(self.single(value)) for key, value in arguments.items()}
        start = known["from"]
        stop = known.get("to")
        count = known.get("length.out")
        if not all(map(math.isfinite, known.values())) or (stop is None and count is None):
            return []
        step = known.get("by", 1.0 if stop is None or stop >= start else -1.0)
        if stop is not None and count is not None:
            step = (stop - start) / max(count - 1, 1)
        elif stop is not None:
            count = (stop - start) / step + 1 + 1e-10 if step else 0
        return [start + k * step for k in range(int(min(count or 0, MOST_VALUES + 1)))]

    def _summary(self, node: Node) -> list[float]:
        """The mean, standard deviation or quantiles of an expression's training values."""
        arguments = bound(node)
        values = self.sample(node.text, self.number(arguments["x"]))
        if node.function in ("mean", "sd"):
            return [values.mean if node.function == "mean" else values.spread(values.mean, True)]
        usual = {"min": [0.0], "median": [0.5], "max": [1.0], "quantile": [0, 0.25, 0.5, 0.75, 1]}
        shares = (
            self.numbers(arguments["probs"]) if "probs" in arguments else usual[str(node.function)]
        )
        if not 0 <= min(shares) <= max(shares) <= 1 + 1e-12:
            raise InputError(f"The probabilities of {node.text} must lie from 0 to 1.")
        return list(values.quantiles(np.minimum(shares, 1.0)).tolist())


def _form(node: Node) -> Callable[..., Expression] | None:
    """The function that builds a node's expression from its operands'; None if there is none."""
    name = function_of(node) or node.operator
    name = f"unary {name}" if node.operator and len(node.arguments) == 1 else name
    if name in _AS_THEY_ARE:
        return lambda *arguments: _op(name, *arguments)
    return _FORMS.get(name or "")


def _operands(node: Node) -> list[Node]:
    if node.operator:
        return list(node.arguments)
    arguments = bound(node)
    return [arguments[key] for key in _ORDER if key in arguments]


def _elementwise(form: Callable[..., Expression], vectors: list[list[float]]) -> list[float]:
    """A form applied to vectors of constants; empty if their lengths do not match."""
    if len({len(vector) for vector in vectors} - {1}) > 1:
        return []
    rows = np.transpose(np.broadcast_arrays(*vectors)).tolist()
    return [float(evaluate(form(*row), Inputs(1))[0]) for row in rows]


def _among(category: CodedEncoder, codes: list[int]) -> Expression:
    """1 where a category has one of some codes, and otherwise 0."""
    level = _op("level", category.column)
    return total([_op("==", level, float(code)) for code in sorted(set(codes)) or [-1]])


def _as_number(value: Label) -> float:
    """A constant as a number. Text may spell a number, or an ISO date for its days since 1970."""
    with suppress(ValueError):
        if not math.isnan(number := float(value)):
            return number
    with suppress(ValueError):
        return float((date.fromisoformat(str(value)) - date(1970, 1, 1)).days)
    raise InputError(f"A formula needs a number in place of {value!r}.")


def _size(expression: Expression) -> int:
    """An expression's number of nodes. %% repeats its operands, so nesting it doubles this."""
    return 1 + sum(map(_size, expression.arguments)) if isinstance(expression, Apply) else 1


def curve(call: Node, scope: Scope) -> Curve:
    """The factor for a call of a polynomial, a spline or a standardisation, as R defines it."""
    name = call.text
    function = call.function
    arguments = bound(call)
    expression = scope.number(arguments["x"])
    if function in ("center", "scale", "standardize"):
        centre, scale = scope.standardisation(call)
        if not (np.isfinite([centre, scale]).all() and abs(scale) > 1e-300):
            raise InputError(f"The values in {name} are too large or small to compute with.")
        return Curve(name, expression, [], [centre], [[[0.0, 1 / scale]]])

    def count(key: str, default: int, least: int, most: int) -> int:
        """The whole-number argument `key`, which must lie from `least` to `most`."""
        value = scope.single(arguments[key]) if key in arguments else default
        if value in range(least, most + 1):
            return int(value)
        raise InputError(f"In {name}, {key} must be a whole number from {least} to {most}.")

    curves = scope.sample(name, expression)
    if function == "poly":
        return curves.polynomials(
            count("degree", 1, 1, MOST_POLY_DEGREE), bool(count("raw", 0, 0, 1))
        )
    if function == "cr":
        return curves.cardinal_spline(count("df", 3, 3, MOST_KNOTS))
    if function == "rcs":
        # One number is a count of knots, and several are the knots.
        parms = scope.numbers(arguments["parms"]) if "parms" in arguments else []
        if len(parms) > MOST_KNOTS:
            raise InputError(f"The knots of {name} must be up to {MOST_KNOTS} numbers.")
        if len(parms) > 1:
            return curves.restricted_spline(np.array(parms))
        return curves.restricted_spline(curves.harrells_knots(count("parms", 5, 3, MOST_KNOTS)))
    if count("intercept", 0, 0, 1):
        raise InputError(f"{name} cannot have an intercept of its own: the model's serves.")
    if "Boundary.knots" in arguments:
        curves = curves.within(scope.numbers(arguments["Boundary.knots"]))
    degree = count("degree", 3, 1, 5) if function == "bs" else 1
    if "knots" not in arguments:
        inner = count("df", degree, degree, MOST_KNOTS) - degree
        knots = curves.quantiles(np.linspace(0, 1, inner + 2)[1:-1])
    elif "df" in arguments:
        raise InputError(f"{name} takes df or knots, not both.")
    elif len(knots := np.array(scope.numbers(arguments["knots"]))) > MOST_KNOTS:
        raise InputError(f"The knots of {name} must be up to {MOST_KNOTS} numbers.")
    return curves.b_spline(knots, degree) if function == "bs" else curves.natural_spline(knots)
