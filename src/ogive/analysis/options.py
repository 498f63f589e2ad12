"""The choices that `ogive.fit` and `ogive fit` share, and which of them go together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ogive.checks import require_choice, require_number
from ogive.errors import InputError
from ogive.fitting.linear import Solver
from ogive.tables import Label


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each is the flag of the same name. docs/reference.md describes them."""

    positive: Label | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    missing: Literal["drop", "fill"] | None = None
    weights: str | None = None
    C: float = math.inf
    solver: str = "auto"
    max_iter: int = Solver.max_iter

    def __post_init__(self) -> None:
        for name in ("ignore", "categorical"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, [value])
        for name in ("weights",):
            if not isinstance(getattr(self, name), str | None):
                raise InputError(f"{name} must be the name of a column.")
        require_choice("missing", self.missing, [None, "drop", "fill"])
        require_number("C", self.C, 0, above=True)

    @property
    def penalised(self) -> bool:
        """Whether the coefficients are shrunk."""
        return math.inf != self.C

    @property
    def minimiser(self) -> Solver:
        """How to minimise."""
        return Solver(self.solver, max_iter=self.max_iter)

    @property
    def special_columns(self) -> list[str]:
        """The columns that describe the rows and are not predictors."""
        return [name for name in (self.weights,) if name is not None]
