"""The ways in which an encoder can have a query read its column."""

from collections.abc import Sequence

from ogive._util.errors import DataWarning, InputError, warn
from ogive.export.sql.arithmetic import operation
from ogive.export.sql.levels import TickedColumn, level_code
from ogive.export.sql.steps import StepChain
from ogive.export.sql.trees import Node, literal
from ogive.model.terms.encoders.base import CodedEncoder


class SqlCells:
    """The `Exporter` for SQL, whose methods that protocol documents. A missing value is NULL."""

    title = "SQL"

    def __init__(self, steps: StepChain) -> None:
        self._steps = steps
        self._ticked_columns: dict[tuple[str, ...], TickedColumn] = {}

    def numbers(self, column: str) -> Node:
        steps = self._steps
        return steps.define(column, steps.dialect.number, x=steps.cell(column))

    def days(self, column: str, day_first: bool | None) -> Node:
        steps = self._steps
        if steps.dialect.date is None:
            raise InputError(
                f"The date column {column!r} cannot be exported to {steps.dialect.title}. "
                "Dates work in DuckDB, SQLite and PostgreSQL."
            )
        if day_first is not None:
            advice = "the table must hold it as dates, or as text such as 2024-01-31"
            warn(f"For {column!r}, {advice}.", DataWarning)
        return steps.define(column, steps.dialect.date, x=steps.cell(column))

    def ticked(self, column: str, separator: str, options: Sequence[str], option: str) -> Node:
        if (key := (column, separator, *options)) not in self._ticked_columns:
            self._ticked_columns[key] = TickedColumn(self._steps, column, separator, options)
        return self._ticked_columns[key].indicator(option)

    def level_codes(self, encoder: CodedEncoder) -> Node:
        return level_code(self._steps, encoder)

    def apply(self, name: str, *arguments: Node | float) -> Node:
        nodes = [literal(float(x)) if isinstance(x, int | float) else x for x in arguments]
        return self._steps.name(operation(self._steps, name, nodes), name)
