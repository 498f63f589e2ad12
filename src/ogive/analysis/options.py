"""The choices that `ogive.fit` and `ogive fit` share, and which of them go together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ogive.checks import require_choice, require_count, require_number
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
    C: float | None = None
    multiclass: Literal["softmax", "ovr"] = "softmax"
    threshold: float = 0.5
    degree: int = 1
    interactions: bool = True
    hidden: int | Sequence[int] | None = None
    holdout: float | None = None
    seed: int = 0
    solver: str = "auto"
    learning_rate: float | None = None
    max_iter: int = Solver.max_iter

    def __post_init__(self) -> None:
        for name in ("ignore", "categorical"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, [value])
        for name in ("weights",):
            if not isinstance(getattr(self, name), str | None):
                raise InputError(f"{name} must be the name of a column.")
        require_choice("missing", self.missing, [None, "drop", "fill"])
        require_choice("multiclass", self.multiclass, ["softmax", "ovr"])
        require_count("degree", self.degree, 1)
        require_count("seed", self.seed, 0)
        if self.C is not None:
            require_number("C", self.C, 0, above=True)
        if self.holdout is not None:
            require_number("holdout", self.holdout, 0, 0.99, above=True)
        self._refuse_conflicts()

    def _refuse_conflicts(self) -> None:
        network = self.hidden is not None
        conflicts = {
            "--no-interactions needs --degree 2 or more.": not self.interactions
            and self.degree == 1,
            "--degree and --hidden are two ways to bend a boundary. Choose one.": (
                network and self.degree > 1
            ),
            "--multiclass ovr does not apply to a network.": network and self.multiclass == "ovr",
        }
        for message, applies in conflicts.items():
            if applies:
                raise InputError(message)

    @property
    def predictive(self) -> bool:
        """Whether the fit is made for prediction rather than for its odds ratios."""
        return self.C not in (None, math.inf) or self.hidden is not None

    @property
    def minimiser(self) -> Solver:
        """How to minimise."""
        return Solver(self.solver, math.inf, self.max_iter, self.learning_rate)

    @property
    def special_columns(self) -> list[str]:
        """The columns that describe the rows and are not predictors."""
        return [name for name in (self.weights,) if name is not None]
