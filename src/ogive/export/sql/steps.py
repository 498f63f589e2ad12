"""Named values, arranged in a chain of WITH steps so that each is computed once for a row."""

import re

from sqlglot import exp

from ogive._util.errors import InputError
from ogive.export.sql.dialects import Dialect
from ogive.export.sql.trees import Node, filled

_SOURCE = "source"


class StepChain:
    """A query under construction. A value is computed in the first step that has all it needs."""

    def __init__(self, table: exp.Table, dialect: Dialect) -> None:
        self.dialect = dialect
        self._table = table
        self._steps: list[dict[str, Node]] = []  # what each selects, by name
        self._made_in: dict[str, int] = {}
        self._columns: dict[str, str] = {}

    def fill(self, template: str, **holes: Node | str | float) -> Node:
        """A template in this dialect, with its holes filled."""
        return filled(template, self.dialect.name, **holes)

    def define(self, hint: str, template: str, **holes: Node | str | float) -> Node:
        """A column that holds the value of a filled template."""
        return self.name(self.fill(template, **holes), hint)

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
        name = f"{'_'.join(words)[:40] or 'value'}_{len(self._made_in) + 1}"
        step = self._made_in[name] = self._carry(tree)
        if step == len(self._steps):
            self._steps.append({})
        self._steps[step][name] = exp.Alias(this=tree, alias=exp.to_identifier(name))
        return exp.column(name)

    def select(self, outputs: dict[str, Node]) -> Node:
        """The finished query, with these columns."""
        for tree in outputs.values():
            self._carry(tree, len(self._steps))
        if (most := self.dialect.most_steps) and len(self._steps) > most:
            raise InputError(
                f"The model needs {len(self._steps)} steps, for its nested functions or layers, "
                f"and {self.dialect.title} allows {most}."
            )
        prefix = "stage" if self._table.name.lower().startswith("step") else "step"
        source, steps = exp.alias_(self._table, _SOURCE, table=True), []
        for number, selected in enumerate(self._steps, 1):
            columns = [selected[name] for name in self._made_in if name in selected]
            query = self._query(columns, source, self.dialect.fence)
            source = exp.table_(f"{prefix}_{number}")
            steps.append(exp.CTE(this=query, alias=exp.TableAlias(this=source.this.copy())))
        columns = [exp.Alias(this=v, alias=self._identifier(k)) for k, v in outputs.items()]
        query = self._query(columns, source)
        query.set("with_", exp.With(expressions=steps))
        return query

    def _carry(self, tree: Node, step: int | None = None) -> int:
        """Pass the values that a tree reads on to its step: by default, the first possible."""
        names = {column.name for column in tree.find_all(exp.Column) if not column.table}
        made_in = {name: self._made_in[name] for name in names & self._made_in.keys()}
        if step is None:
            step = 1 + max(made_in.values(), default=-1)
        for name, first in made_in.items():
            for selected in self._steps[first + 1 : step]:
                selected[name] = exp.column(name)
        return step

    def _query(self, columns: list[Node], source: Node, clauses: str = "") -> Node:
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
