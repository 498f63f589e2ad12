"""Translating a formula's categorical factors: their levels, order and contrasts.

A category may be a column, a comparison, the bands of `cut`, or a call such as `factor`, `relevel`
or `C`. `categorical_of` finds its levels and coding. `Categorical.factor` then gives its design
columns, once it is known whether the term needs contrasts or an indicator for every level.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Final

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.errors import InputError
from ogive.model.terms.encoders.base import CodedEncoder
from ogive.model.terms.factors import Apply, Category, Coded, Expression
from ogive.model.terms.formula.arithmetic import Scope, is_logical, total
from ogive.model.terms.formula.syntax import CATEGORIES, CODINGS, ORDERED, Node, bound, function_of
from ogive.tables.columns import Label
from ogive.tables.formatting import listed, spell

MOST_CODED_LEVELS: Final = 200
#: The codings whose name here is not just the formula's in lower case.
_CODING_NAMES: Final = {"Diff": "sdif", "SAS": "SAS"}


@dataclass(frozen=True)
class Categorical:
    """A formula's factor that R would take as a category, before its contrasts are chosen.

    `expression` gives each row a whole number, and `named` the level of each number, or None.
    `levels` has them in order. `reference` is what a coding leaves out, if not its usual level.
    """

    name: str
    expression: Expression
    named: list[str | None]
    levels: list[str]
    #: The encoder of the column whose level codes those numbers are, if there is one.
    source: CodedEncoder | None = None
    coding: str = "treatment"
    reference: str | None = None

    def led_by(self, level: str) -> "Categorical":
        """This factor with a level moved to the front, as by R's `relevel`."""
        return replace(self, levels=[level, *(other for other in self.levels if other != level)])

    def keeping(self, levels: set[str | None]) -> "Categorical":
        """This factor with only some levels. Rows of any other have no prediction."""
        named = [level if level in levels else None for level in self.named]
        kept = [level for level in self.levels if level in levels or self.coding == "position"]
        return replace(self, named=named, levels=kept)

    @property
    def is_whole_column(self) -> bool:
        """Whether its levels are just a column's."""
        return self.source is not None and self.named == self.source.levels

    def factor(self, is_full: bool) -> Category | Coded:
        """Its contrasts; or, if it `is_full`, an indicator for every level."""
        if len(self.levels) < 2:
            only = f"only one level, {self.levels[0]!r}," if self.levels else "no level"
            raise InputError(f"{self.name!r} has {only} in the rows used.")
        usual = self.levels[-1 if self.coding in ("sum", "SAS") else 0]
        omitted = self.reference if self.reference in self.levels else usual
        if (
            self.source
            and self.is_whole_column
            and (is_full or self.coding in ("treatment", "SAS"))
        ):
            reference = None if is_full else self.source.levels.index(omitted)
            return Category(self.name, self.source.column, reference)
        if len(self.levels) > MOST_CODED_LEVELS:
            raise InputError(f"{self.name} is over the limit of {MOST_CODED_LEVELS} levels.")
        suffixes, matrix = _contrasts("full" if is_full else self.coding, self.levels, omitted)
        rows = dict(zip(self.levels, matrix.tolist(), strict=True))
        values = [None if level is None else rows[level] for level in self.named]
        if self.source:  # a last row, the levels' weighted mean, serves for unseen levels
            known = [(row, s) for row, s in zip(values, self.source.shares, strict=True) if row]
            mean = np.average([row for row, _ in known], axis=0, weights=[s for _, s in known])
            values.append(mean.tolist() if None not in values else None)
        is_plain = self.coding == "treatment" and not (is_full or self.source)
        return Coded(self.name, self.expression, suffixes, values, omitted if is_plain else None)


def _contrasts(coding: str, levels: list[str], omitted: str) -> tuple[list[str], Floats]:
    """The suffixes that name a coding's columns, and its contrast matrix with a row per level.

    The codings are R's, with "full" for all the indicators and "position" for the level's number.
    `omitted` is the level that treatment and sum contrasts leave without a column.
    """
    count = len(levels)
    omitted_index = levels.index(omitted)
    level = np.arange(count)[:, None]
    column = np.arange(1, count)
    if coding == "full":
        return levels, np.eye(count)
    if coding == "position":
        return [""], level + 1.0
    if coding == "helmert":
        return [f"H.{v}" for v in levels[1:]], 1.0 * column * (level == column) - (level < column)
    if coding == "sdif":
        return [f"D.{v}" for v in levels[:-1]], (level >= column) - (count - column) / count
    if coding == "poly":
        basis, triangle = np.linalg.qr(
            np.polynomial.legendre.legvander(np.linspace(-1, 1, count), count - 1)
        )
        names = [".L", ".Q", ".C", *(f"^{k}" for k in range(4, count))]
        return names[: count - 1], (basis * np.sign(triangle.diagonal()))[:, 1:]
    matrix = np.delete(np.eye(count), omitted_index, axis=1)
    if coding == "sum":
        matrix[omitted_index] = -1.0
    return [f"{'S' if coding == 'sum' else 'T'}.{v}" for v in levels if v != omitted], matrix


def categorical_of(node: Node, scope: Scope, name: str) -> Categorical | None:
    """The levels and coding of a node that R would take as a category; otherwise None."""
    function = function_of(node)
    if node.is_name and (source := scope.category(node)):
        code = Apply("level", [source.column])
        return Categorical(name, code, [*source.levels], source.levels, source)
    if is_logical(node):
        return Categorical(name, scope.number(node), ["False", "True"], ["False", "True"])
    if function == "I":
        return categorical_of(bound(node)["x"], scope, name)
    if function == "cut":
        return _bands(node, scope, name)
    if function in ("as.numeric", "as.integer"):  # for R, a level's position
        x = bound(node)["x"]
        factor = (
            categorical_of(x, scope, name)
            if function_of(x) in ("cut", "factor", "as.factor", *ORDERED)
            else None
        )
        return factor and replace(factor, coding="position")
    if function == "ifelse" and all(leaf.kind == "text" for leaf in _leaves(node)):
        levels = sorted({leaf.value for leaf in _leaves(node)})
        return Categorical(name, _choice(node, scope, levels), [*levels], levels)
    if function not in CATEGORIES | ORDERED:
        return None
    arguments = bound(node)
    factor = categorical_of(arguments["x"], scope, name) or _distinct(arguments["x"], scope, name)
    factor = _relabelled(factor, arguments, scope)
    if function in ORDERED or ("ordered" in arguments and scope.single(arguments["ordered"])):
        factor = replace(factor, coding="poly")
    if function == "relevel":
        if factor.coding == "poly":
            raise InputError(f"{name} cannot move a level of an ordered factor.")
        return factor.led_by(
            _named(factor, scope.single(arguments["ref"]), scope, by_position=True)
        )
    if "contr" in arguments:
        factor = _with_coding(factor, arguments["contr"], scope)
    for key in arguments.keys() & {"ref", "base"}:
        level = _named(factor, scope.single(arguments[key]), scope, by_position=key == "base")
        factor = replace(factor, reference=level)
    return factor


def _named(factor: Categorical, value: Label, scope: Scope, by_position: bool) -> str:
    """The level that a value names. If `by_position`, a number counts from 1, as in R."""
    if not by_position or isinstance(value, str | bool):
        return scope.level(value, factor.name, factor.levels) or factor.levels[0]
    if value not in range(1, len(factor.levels) + 1):
        raise InputError(
            f"In {factor.name}, the number {spell(value)} is a position, as in R, and the levels "
            f"are {listed(factor.levels, 12)}. To name a level, put it in quotes."
        )
    return factor.levels[int(value) - 1]


def _relabelled(factor: Categorical, arguments: dict[str, Node], scope: Scope) -> Categorical:
    """The factor after applying any `levels` and `labels` among a call's arguments."""
    if "levels" in arguments:
        wanted = scope.values(arguments["levels"])
        lenient = replace(scope, is_whole=False)  # R lets a listed level be absent
        levels = [
            lenient.level(value, factor.name, factor.levels) or spell(value) for value in wanted
        ]
        if scope.is_whole and set(levels).isdisjoint(factor.levels):
            scope.level(wanted[0], factor.name, factor.levels)  # which refuses it
        if len(set(levels)) < len(levels):
            raise InputError(f"{factor.name} lists a level twice.")
        factor = replace(factor.keeping({*levels}), levels=levels)
    if "labels" not in arguments:
        return factor
    if arguments["labels"].text in ("FALSE", "False", "F"):
        return replace(factor, coding="position")
    labels = [spell(label) for label in scope.values(arguments["labels"])]
    if len(labels) != len(factor.levels):
        raise InputError(
            f"{factor.name} needs a label for each of its {len(factor.levels)} levels."
        )
    label_of = dict(zip(factor.levels, labels, strict=True))
    named = [None if level is None else label_of[level] for level in factor.named]
    return replace(factor, named=named, levels=list(dict.fromkeys(labels)))


def _with_coding(factor: Categorical, node: Node, scope: Scope) -> Categorical:
    """The factor with the contrasts that a node names, in R's or patsy's spelling."""
    if node.kind == "text" and node.value in factor.levels:
        return replace(factor, reference=node.value)
    written = str(node.function or node.value)
    function = next((name for name in (written, f"contr.{written}") if name in CODINGS), None)
    if function is None:
        raise InputError(f"{factor.name} has no coding {node.text}. They are {', '.join(CODINGS)}.")
    coding = function.removeprefix("contr.")
    factor = replace(factor, coding=_CODING_NAMES.get(coding, coding.lower()))
    arguments = {k: scope.single(v) for k, v in (bound(node) if node.function else {}).items()}
    count = arguments.get("n")
    reference = None
    if "base" in arguments:
        reference = _named(factor, arguments["base"], scope, by_position=True)
    elif chosen := arguments.keys() & {"ref", "omit"}:
        value = arguments[chosen.pop()]
        is_index = spell(value) not in factor.levels and value in range(-1, len(factor.levels))
        # For patsy, a number that is no level counts from 0.
        reference = factor.levels[int(value)] if is_index else _named(factor, value, scope, False)
    if count is not None and count != len(factor.levels):
        if reference is not None or coding != "treatment":
            raise InputError(f"{factor.name} has {len(factor.levels)} levels, not {count}.")
        reference = _named(factor, count, scope, by_position=False)  # as formulaic writes it
    return replace(factor, reference=reference)


def _bands(node: Node, scope: Scope, name: str) -> Categorical:
    """R's `cut`. A value's number counts the breaks that it has passed."""
    arguments = bound(node)
    x = scope.number(arguments["x"])
    breaks = sorted(scope.numbers(arguments["breaks"]))
    flags = {"right": True, "include.lowest": False, "ordered_result": False}
    is_right, is_closed, is_ordered = (
        bool(scope.single(arguments[key])) if key in arguments else usual
        for key, usual in flags.items()
    )
    if len(breaks) == 1 and breaks[0] in range(2, MOST_CODED_LEVELS + 1):
        low, high = scope.sample(name, x).values[[0, -1]].tolist()
        inner = np.linspace(low, high, int(breaks[0]) + 1)[1:-1]
        margin = (high - low) / 1000  # as in R
        breaks = [low - margin, *inner.tolist(), high + margin]
    if not 2 < len(set(breaks)) == len(breaks) <= MOST_CODED_LEVELS + 1:
        raise InputError(
            f"{name} needs from 3 to {MOST_CODED_LEVELS + 1} different breaks, or a number of "
            f"bands, and has {listed([f'{b:g}' for b in breaks], 12)}."
        )
    belongs_below = [is_right] * len(breaks)
    belongs_below[0 if is_right else -1] ^= is_closed
    passed: list[Expression] = [
        Apply("<" if below else "<=", [b, x]) if math.isfinite(b) else float(b < 0)
        for b, below in zip(breaks, belongs_below, strict=True)
    ]
    digits = next(d for d in range(6, 18) if len({f"{b:.{d}g}" for b in breaks}) == len(breaks))
    ends = [f"{b:.{digits}g}" for b in breaks]
    levels = [
        f"{'(' if first else '['}{a},{b}{']' if last else ')'}".replace("inf", "Inf")
        for (a, first), (b, last) in pairwise(zip(ends, belongs_below, strict=True))
    ]
    coding = "poly" if is_ordered else "treatment"
    factor = Categorical(name, total(passed), [None, *levels, None], levels, coding=coding)
    return _relabelled(factor, arguments, scope)


def _distinct(node: Node, scope: Scope, name: str) -> Categorical:
    """A level for each value that an expression takes in training."""
    x = scope.number(node)
    if len(values := scope.sample(name, x).values.tolist()) > MOST_CODED_LEVELS:
        raise InputError(f"{name} is over the limit of {MOST_CODED_LEVELS} levels.")
    numbered_matches = [
        Apply("*", [k + 1.0, Apply("==", [x, value])]) for k, value in enumerate(values)
    ]
    levels = list(map(spell, values))
    return Categorical(name, total(numbered_matches), [None, *levels], levels)


def _leaves(node: Node) -> list[Node]:
    """The possible results of nested calls of `ifelse`."""
    if function_of(node) != "ifelse":
        return [node]
    return _leaves(bound(node)["yes"]) + _leaves(bound(node)["no"])


def _choice(node: Node, scope: Scope, levels: list[str]) -> Expression:
    """Nested calls of `ifelse` that choose among texts, as an expression for the level's number."""
    if node.kind == "text":
        return float(levels.index(node.value))
    arguments = bound(node)
    yes, no = (_choice(arguments[key], scope, levels) for key in ("yes", "no"))
    return Apply("if", [scope.number(arguments["test"]), yes, no])
