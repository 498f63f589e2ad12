"""Arithmetic that is recorded and not carried out, so that an exporter can translate it.

A link writes its formulas once, with Python's operators, and SQL and ONNX each translate the few
operations here. Nothing is guarded for the writer. Some databases raise an error on overflow, on
underflow to zero and on the logarithm of zero, so a formula must `clip` what could cause those.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

Operation = Literal["input", "+", "-", "*", "/", "neg", "abs", "exp", "log", "sqrt", "clip", "less"]


@dataclass(frozen=True, eq=False)
class Symbol:
    """A value in each row: an `operation` on other symbols and constants.

    The one argument of an "input" is the exporter's own handle on a column. A symbol that is used
    twice is computed once.

    >>> odds = Symbol.of("eta").clip(-700, 700).exp()
    >>> (odds / (1 + odds)).operation
    '/'
    """

    operation: Operation
    arguments: tuple[Any, ...]

    @classmethod
    def of(cls, column: Any) -> "Symbol":
        """A column that the exporter has computed."""
        return cls("input", (column,))

    def __add__(self, other: "Operand") -> "Symbol":
        return Symbol("+", (self, other))

    def __radd__(self, other: float) -> "Symbol":
        return Symbol("+", (other, self))

    def __sub__(self, other: "Operand") -> "Symbol":
        return Symbol("-", (self, other))

    def __rsub__(self, other: float) -> "Symbol":
        return Symbol("-", (other, self))

    def __mul__(self, other: "Operand") -> "Symbol":
        return Symbol("*", (self, other))

    def __rmul__(self, other: float) -> "Symbol":
        return Symbol("*", (other, self))

    def __truediv__(self, other: "Operand") -> "Symbol":
        return Symbol("/", (self, other))

    def __rtruediv__(self, other: float) -> "Symbol":
        return Symbol("/", (other, self))

    def __neg__(self) -> "Symbol":
        return Symbol("neg", (self,))

    def __abs__(self) -> "Symbol":
        return Symbol("abs", (self,))

    def exp(self) -> "Symbol":
        """Its exponential, which is safe from -700 to 700."""
        return Symbol("exp", (self,))

    def log(self) -> "Symbol":
        """Its natural logarithm."""
        return Symbol("log", (self,))

    def sqrt(self) -> "Symbol":
        """Its square root."""
        return Symbol("sqrt", (self,))

    def clip(self, low: float, high: float) -> "Symbol":
        """The nearest value from `low` to `high`."""
        return Symbol("clip", (self, low, high))

    def if_below(self, bound: float, then: "Operand", otherwise: "Operand") -> "Symbol":
        """`then` where it is less than `bound`, and elsewhere `otherwise`. Both may be computed."""
        return Symbol("less", (self, bound, then, otherwise))

    def polynomial(self, coefficients: Sequence[float]) -> "Symbol":
        """c[0] + c[1] x + c[2] x² + ..., by Horner's rule, for two or more `coefficients` c."""
        value = coefficients[-1] * self
        for coefficient in coefficients[-2:0:-1]:
            value = (value + coefficient) * self
        return value + coefficients[0]


Operand = Symbol | float


class Tails(NamedTuple):
    """A link's F(η), 1 - F(η) and log F(η), for any finite η.

    The probabilities must be positive, and the smaller must keep its relative accuracy down to
    about 1e-280. The logarithm must keep falling beyond that.
    """

    cdf: Symbol
    survival: Symbol
    log_cdf: Symbol
