"""The calls that a formula may make. Their text is parsed into a tree, and never run."""

import ast
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ogive.errors import InputError, option
from ogive.terms.curves import Curves
from ogive.terms.factors import MOST_NESTING, Apply, Curve, Expression
from ogive.terms.formula import QUOTED, FactorText

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_FUNCTIONS: dict[str, Callable[[Expression], Expression]] = {
    "I": lambda x: x,
    "abs": lambda x: Apply("abs", [x]),
    "exp": lambda x: Apply("exp", [x]),
    "log": lambda x: Apply("log", [x]),
    "log1p": lambda x: Apply("log", [Apply("+", [x, 1.0])]),
    "log2": lambda x: Apply("/", [Apply("log", [x]), math.log(2)]),
    "log10": lambda x: Apply("/", [Apply("log", [x]), math.log(10)]),
    "sqrt": lambda x: Apply("sqrt", [x]),
}
_CATEGORIES = ("C", "factor")
# The arguments that each curve takes after its expression.
_CURVES = {
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree"),
    "ns": ("df", "knots"),
    "cr": ("df",),
    "center": (),
    "scale": (),
}
MOST_POLY_DEGREE, MOST_KNOTS = 20, 100
_MOST_DEPTH = MOST_NESTING // 2  # since a function such as log1p is two operations


@dataclass(frozen=True)
class Call:
    """What a factor asks for. `function` is "" for a bare column, "I" for arithmetic, "C" for a
    category, or the name of a curve."""

    name: str
    function: str
    expression: Expression
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def is_curve(self) -> bool:
        """Whether its columns depend on the training values."""
        return self.function in _CURVES

    def curve(self, curves: Curves) -> Curve:
        """The curve that it asks for."""
        if self.function in ("center", "scale"):
            return curves.standardised(self.function == "scale")
        if self.function == "poly":
            degree = self._count("degree", 1, 1, MOST_POLY_DEGREE)
            return curves.polynomials(degree, bool(self.settings.get("raw")))
        if self.function == "cr":
            return curves.cardinal_spline(self._count("df", 3, 3, MOST_KNOTS))
        degree = self._count("degree", 3, 1, 5) if self.function == "bs" else 1
        knots = self.settings.get("knots")
        if knots is None:
            knots = curves.quantiles(self._count("df", degree, degree, MOST_KNOTS) - degree)
        elif "df" in self.settings:
            raise InputError(f"{self.name} takes df or knots, not both.")
        knots = np.array(knots, ndmin=1)
        if knots.dtype.kind not in "if" or knots.ndim > 1 or len(knots) > MOST_KNOTS:
            raise InputError(f"The knots of {self.name} must be up to {MOST_KNOTS} numbers.")
        if self.function == "bs":
            return curves.b_spline(knots, degree)
        return curves.natural_spline(knots)

    def _count(self, key: str, default: int, least: int, most: int) -> int:
        value = self.settings.get(key, default)
        if isinstance(value, int) and least <= value <= most:
            return value
        raise InputError(f"In {self.name}, {key} must be a whole number from {least} to {most}.")


def read_call(factor: FactorText) -> Call:
    """Understand a factor, or refuse it by name."""
    if factor.is_column:
        return Call(factor.text, "", factor.text)
    return _CallParser(factor.text).call()


class _CallParser:
    def __init__(self, text: str) -> None:
        self.text, self.columns = text, {}
        parts, stem = QUOTED.split(text), "column" + "_" * text.count("_") + "_"
        for k in range(1, len(parts), 2):
            if parts[k].startswith("`"):
                self.columns[f"{stem}{k}"], parts[k] = parts[k][1:-1], f"{stem}{k}"
        try:
            self.tree = ast.parse("".join(parts).strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError):
            raise InputError(f"The formula's factor {text} cannot be read.") from None

    def call(self) -> Call:
        node = self.tree
        function = self._name(node.func) if isinstance(node, ast.Call) else None
        if not isinstance(node, ast.Call) or function not in (*_CATEGORIES, *_CURVES):
            return Call(self.text, "I", self._expression(node, 0))
        if not node.args:
            raise InputError(f"{self.text} needs a column.")
        expression = self._expression(node.args[0], 0)
        if function in _CURVES:
            return Call(self.text, function, expression, self._settings(node, _CURVES[function], 1))
        if not isinstance(expression, str):
            raise InputError(f"{self.text} needs the plain name of a column.")
        return Call(self.text, "C", expression, self._settings(node, ("reference",), 1))

    def _name(self, node: ast.expr) -> str | None:
        """A name, which may have dots as R's do."""
        parts = []
        while isinstance(node, ast.Attribute):
            parts.append(node.attr)
            node = node.value
        if not isinstance(node, ast.Name):
            return None
        return ".".join([self.columns.get(node.id, node.id), *reversed(parts)])

    def _settings(self, call: ast.Call, keys: tuple[str, ...], skip: int) -> dict[str, Any]:
        if len(call.args) > skip + len(keys):
            raise InputError(f"{self.text} has too many arguments.")
        given = dict(zip(keys, call.args[skip:], strict=False))
        for keyword in call.keywords:
            key = "reference" if keyword.arg in ("ref", "base") else str(keyword.arg)
            if key not in keys:
                raise InputError(f"{self.text} takes no argument {keyword.arg!r}.")
            given[key] = keyword.value
        return {key: self._constant(node) for key, node in given.items()}

    def _constant(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() | str() as value):
                return value
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
                return -number
            case ast.Name(id="TRUE" | "FALSE" as word):
                return word == "TRUE"
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Call(ast.Name("c"), items, []):
                if all(isinstance(item, ast.Constant | ast.UnaryOp) for item in items):
                    return [self._constant(item) for item in items]
            case ast.Call() if self._name(node.func) in ("contr.treatment", "Treatment"):
                return self._settings(node, ("reference",), 0).get("reference")
        raise self._refusal(node)

    def _expression(self, node: ast.expr, depth: int) -> Expression:
        if depth > _MOST_DEPTH:
            raise InputError(f"A factor is nested over the limit of {_MOST_DEPTH} operations.")
        if (name := self._name(node)) is not None:
            return name
        match node:
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e308:
                return float(value)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign):
                factor = -1.0 if isinstance(sign, ast.USub) else 1.0
                return Apply("*", [factor, self._expression(node.operand, depth + 1)])
            case ast.BinOp() if type(node.op) in _OPERATORS:
                sides = [self._expression(side, depth + 1) for side in (node.left, node.right)]
                return Apply(_OPERATORS[type(node.op)], sides)
            case ast.Call(ast.Name("Q"), [ast.Constant(value=str() as column)], []):
                return column
            case ast.Call(function, [argument], []):
                if make := _FUNCTIONS.get((self._name(function) or "").removeprefix("np.")):
                    return make(self._expression(argument, depth + 1))
        raise self._refusal(node)

    def _refusal(self, node: ast.expr) -> InputError:
        function = self._name(node.func) if isinstance(node, ast.Call) else None
        known = [*_FUNCTIONS, *_CATEGORIES, *_CURVES]
        if function == "offset":
            return InputError(f"Give the column of {self.text} in the option {option('offset')}.")
        what = ast.unparse(node) if function in (None, *known) else f"the function {function!r}"
        return InputError(
            f"A formula cannot use {what} (in {self.text}). It has + - * / ** inside I(), and "
            f"these functions of a column: {', '.join(known)}."
        )
