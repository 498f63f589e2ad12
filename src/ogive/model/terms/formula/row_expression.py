"""An expression whose value in a row follows from that row alone: a condition, or an offset.

It is evaluated afresh on every table or chunk, so it may not depend on the rows as a whole, as
mean(x) would. It has encoders of its own, so what a model's terms do to a column, such as filling
its missing values, never reaches it.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NoReturn

from ogive._util.errors import InputError
from ogive.model.terms.default_terms import encoder_of_cells
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders.base import Encoder
from ogive.model.terms.encoders.categories import CategoryEncoder
from ogive.model.terms.factors import Expression, Number, Term
from ogive.model.terms.formula.arithmetic import Scope
from ogive.model.terms.formula.syntax import Node, columns_in
from ogive.tables.columns import Levels, Numbers
from ogive.tables.table import Table


@dataclass(frozen=True)
class RowExpression:
    """A parsed expression. `columns` are those that it reads, each with whether as levels."""

    text: str
    node: Node = field(compare=False)
    columns: dict[str, bool] = field(compare=False)

    @classmethod
    def of(cls, node: Node, names: Collection[str]) -> "RowExpression":
        """The expression of a tree, in a table whose columns have these `names`."""
        if not (columns := columns_in(node, names)):
            raise InputError(f"{node.text} uses no column.")
        return cls(node.text, node, columns)

    def terms(self, table: Table, is_whole: bool = False) -> Terms:
        """The expression as the one term of a model, with its columns typed as in this table.

        If the table `is_whole`, and not a chunk, a level that the expression names must occur.
        """
        inputs = encoders_of(typed_columns(self.columns, table))
        expression = Scope(inputs, self._refuse_summary, is_whole).number(self.node)
        return inputs.with_terms([Term([Number(self.text, expression)])])

    def _refuse_summary(self, name: str, _: Expression) -> NoReturn:
        raise InputError(
            f"{self.text} cannot use {name}, whose meaning would change with the rows. Write the "
            "numbers out."
        )


def typed_columns(columns: Mapping[str, bool], table: Table) -> dict[str, Numbers | Levels]:
    """Read some columns, each as levels if it is marked so, and otherwise as its cells show."""
    return {
        name: table.levels(name) if as_levels else table.column(name)
        for name, as_levels in columns.items()
    }


def encoders_of(columns: Mapping[str, Numbers | Levels]) -> Terms:
    """Encoders that read some typed columns as they are, with nothing learned from their rows."""
    encoders: list[Encoder] = []
    for name, cells in columns.items():
        if isinstance(cells, Levels):
            levels = [*cells.levels] or [""]
            encoders.append(CategoryEncoder(name, levels, [1 / len(levels)] * len(levels)))
        else:
            encoders.append(encoder_of_cells(name, cells))
    return Terms(encoders, [])
