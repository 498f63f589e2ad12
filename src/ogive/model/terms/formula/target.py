"""The target: a column, an expression such as `I(visits > 0)`, or counts as `cbind(a, b)`.

An expression is evaluated afresh on every table, so it may not depend on the rows as a whole, as
mean(x) would.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.errors import InputError
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders.numbers import NumberEncoder
from ogive.model.terms.factors import Expression, codes_of, evaluate
from ogive.model.terms.formula.arithmetic import Scope, is_logical
from ogive.model.terms.formula.categorical import categorical_of
from ogive.model.terms.formula.row_expression import encoders_of, typed_columns
from ogive.model.terms.formula.syntax import Node, columns_in, parse
from ogive.tables.columns import Label, Levels
from ogive.tables.frames import matrix_table
from ogive.tables.spelling import match_levels
from ogive.tables.table import Table


def out_of(successes: Node, trials: str) -> Node:
    """The target cbind(successes, trials - successes), given the column of the `trials`."""
    failures = Node("operator", "-", (Node("quoted", trials), successes))
    return Node("call", "cbind", (successes, failures))


@dataclass(frozen=True)
class Target:
    """A model's outcome, which is the column `name` unless it has an `expression`.

    `columns` are the columns that it reads, each with whether it is read as levels.
    """

    name: str
    columns: dict[str, bool]
    expression: Node | None = None

    @classmethod
    def among(cls, name: str, names: Collection[str]) -> "Target":
        """What a name means in a table: its column, or else an expression of its columns."""
        if name not in names:
            with suppress(InputError):
                columns = columns_in(node := parse(name), names)
                if not node.is_name and columns and all(column in names for column in columns):
                    return cls(name, columns, node)
        return cls(name, {name: True})

    @property
    def counts(self) -> list[Node]:
        """The successes and the failures, if it gives them."""
        if self.expression is None or self.expression.function != "cbind":
            return []
        return self.expression.children

    def values(self, node: Node, table: Table) -> Floats:
        """The value in each row of one part of the expression, such as the successes."""
        terms = Terms([NumberEncoder(name) for name in self.columns], [])
        return evaluate(Scope(terms, self._refuse_summary).number(node), terms.read(table))

    def levels(self, table: Table, known: Sequence[str] = (), is_whole: bool = False) -> Levels:
        """Each row's class, spelled like the `known` classes that it matches.

        If the table `is_whole`, and not a chunk, a level that the expression names must occur.
        """
        if self.expression is None:
            return table.levels(self.name, known)
        terms = self._inputs(table)
        scope = Scope(terms, self._refuse_summary, is_whole)
        if (categorical := categorical_of(self.expression, scope, self.name)) is None:
            values = evaluate(scope.number(self.expression), terms.read(table))
            values = np.where(np.isfinite(values), values, np.nan)
            return matrix_table(values[:, None], [self.name]).levels(self.name, known)
        level_codes = [
            -1 if level is None else categorical.levels.index(level) for level in categorical.named
        ]
        codes = codes_of(categorical.expression, terms.read(table), len(level_codes))
        labels: Sequence[Label] = (
            (False, True) if is_logical(self.expression) else categorical.levels
        )
        cells = Levels(
            np.array([*level_codes, -1], np.int32)[codes], (*categorical.levels,), (*labels,)
        )
        return match_levels(cells, known)

    def _inputs(self, table: Table) -> Terms:
        """Encoders for the expression's columns, as they are typed in this table."""
        return encoders_of(typed_columns(self.columns, table))

    def _refuse_summary(self, name: str, _: Expression) -> NoReturn:
        raise InputError(
            f"The target cannot use {name}, whose meaning would change with the rows. Write the "
            "numbers out."
        )
