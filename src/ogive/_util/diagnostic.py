"""`Diagnostic`, the record that holds each warning or note about data, a fit or an evaluation.

A diagnostic holds facts, such as columns and counts, so that code and `--json` can read it. The
sentence for people is made from it later.
"""

import re
from collections.abc import Iterable
from itertools import chain
from typing import Any, ClassVar, Literal, TypeVar

import msgspec

#: A warning is a reason to distrust the results. A note says what was decided or noticed.
Severity = Literal["warning", "note"]


def _snake_case(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower()


class Diagnostic(msgspec.Struct, frozen=True, kw_only=True, tag_field="code", tag=_snake_case):
    """Something that the reader of a fit or an evaluation should be told.

    Each kind is a subclass, whose fields hold its facts. Unless it is a `DataNote` it holds no
    sentence: `report.wording` has a function that writes one for each kind.

    Attributes
    ----------
    columns
        The table's columns that it concerns.
    severity
        "warning" or "note".
    """

    columns: tuple[str, ...] = ()
    severity: ClassVar[Severity] = "note"

    @property
    def code(self) -> str:
        """The name of its kind, which is its class's in snake case, such as "few_groups"."""
        return str(self.__struct_config__.tag)

    @property
    def values(self) -> dict[str, Any]:
        """Its counts, names and choices by field, as plain Python values."""
        fields = msgspec.to_builtins(self, enc_hook=lambda numpy_scalar: numpy_scalar.item())
        return {name: value for name, value in fields.items() if name not in ("code", "columns")}

    @property
    def column(self) -> str:
        """The column, for a kind that concerns just one."""
        (column,) = self.columns
        return column


class DataNote(Diagnostic, frozen=True):
    """A note on the data that is true whatever the model, and whose `str` is its sentence.

    It words itself because errors and Python's `DataWarning` quote it, in layers that cannot import
    `report`.
    """


D = TypeVar("D", bound=Diagnostic)


def without_repeats(*groups: Iterable[D]) -> tuple[D, ...]:
    """Several groups of diagnostics in order, with each record only once."""
    return tuple(dict.fromkeys(chain(*groups)))
