"""Named values, arranged in a chain of WITH steps so that each is computed once for a row."""

import re
from dataclasses import dataclass

from sqlglot import exp

from ogive.errors import InputError
from ogive.export.sql.dialects import Dialect
from ogive.export.sql.trees import Node, fill

_SOURCE = "source"


@dataclass
class _Value:
    tree: Node
    step: int
    last_use: int


class Steps:
    """A query under construction. A value is computed in the first step that has all it needs."""

    def __init__(self, table: exp.Table, dialect: Dialect) -> None:
        self.dialect = dialect
        self._table = table
        self._values: dict[str, _Value] = {}
        self._columns: dict[str, str] = {}

    def fill(self, template: str, **holes: Node) -> Node:
        """A fixed piece of SQL, with trees in place of some names."""
        return fill(template, self.dialect.name if self.dialect.is_tested else None, **holes)

    def cell(self, column: str) -> Node:
        """A column of the table. Only the first step sees it."""
        folded = column.lower() if self.dialect.ignores_case else column
        if (other := self._columns.setdefault(folded, column)) != column:
            title = self.dialect.title
            raise InputError(f"{title} cannot tell the columns {other!r} and {column!r} apart.")
        # SQLite takes an unknown name for a string, unless it is qualified.
        return exp.Column(this=self._identifier(column), table=exp.to_identifier(_SOURCE))

    def name(self, tree: Node, hint: str) -> Node:
        """A column that holds the tree's value. `hint` makes its name readable."""
        if tree.is_number or (isinstance(tree, exp.Column) and not tree.table):
            return tree
        words = re.findall("[a-z][a-z0-9]*", hint.lower())
        name = f"{'_'.join(words)[:40] or 'value'}_{len(self._values) + 1}"
        step = self._use(tree)
        self._values[name] = _Value(tree, step, step)
        return exp.column(name)

    def select(self, outputs: dict[str, Node]) -> Node:
        """The finished query, with these columns."""
        last = 1 + max(value.step for value in self._values.values())
        for tree in outputs.values():
            self._use(tree, last)
        columns: list[list[Node]] = [[] for _ in range(last)]
        for name, value in self._values.items():
            columns[value.step].append(exp.Alias(this=value.tree, alias=exp.to_identifier(name)))
            for step in range(value.step + 1, value.last_use):
                columns[step].append(exp.column(name))
        prefix = "stage" if self._table.name.lower().startswith("step") else "step"
        source, steps = self._table.copy(), []
        source.set("alias", exp.TableAlias(this=exp.to_identifier(_SOURCE)))
        for number, selected in enumerate(columns[1:], 1):
            query = self._query(selected, source, self.dialect.fence)
            source = exp.table_(f"{prefix}_{number}")
            steps.append(exp.CTE(this=query, alias=exp.TableAlias(this=source.this.copy())))
        named = [exp.Alias(this=v, alias=self._identifier(k)) for k, v in outputs.items()]
        query = self._query([*named], source)
        query.set("with_", exp.With(expressions=steps))
        return query

    def _use(self, tree: Node, step: int | None = None) -> int:
        """Keep the values that the tree reads until its step, which is returned."""
        names = {column.name for column in tree.find_all(exp.Column) if not column.table}
        needed = [self._values[name] for name in names & self._values.keys()]
        step = step or 1 + max((value.step for value in needed), default=0)
        for value in needed:
            value.last_use = max(value.last_use, step)
        return step

    def _query(self, columns: list[Node], source: exp.Table, clauses: str = "") -> Node:
        if len(columns) > self.dialect.most_columns:
            raise InputError(
                f"The model needs {len(columns):,} columns in one step, for its inputs, curves or "
                f"classes, and {self.dialect.title} allows {self.dialect.most_columns:,}."
            )
        query = self.fill(f"SELECT 1 {clauses}")
        query.set("expressions", columns)
        query.set("from_", exp.From(this=source))
        return query

    def _identifier(self, name: str) -> exp.Identifier:
        most = self.dialect.most_name_bytes
        if not name or "\0" in name or (most and len(name.encode()) > most):
            limit = f" Its names have at most {most} bytes." if most else ""
            raise InputError(f"{self.dialect.title} cannot have a column {name!r}.{limit}")
        return exp.Identifier(this=name, quoted=True)
