"""The choices that `ogive.fit` and `ogive fit` share, and which of them go together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import product
from typing import Literal

from ogive.checks import require_choice, require_count, require_number
from ogive.errors import InputError
from ogive.fitting.linear import Solver
from ogive.tables import Label

_SPECIAL = ("weights", "sampling_weights", "offset", "cluster")
_PREDICTIVE = ["-C", "--auto", "--hidden"]
_SANDWICHES = ["--cov", "--cluster", "--sampling-weights"]
_BENDS = ["--degree", "--auto", "--hidden"]
_CONFLICTS = [
    (_BENDS, _BENDS, "choose one way to bend the boundary"),
    (["--weights"], ["--sampling-weights"], "rows have one weight each"),
    (["--cov"], ["--cluster"], "clustered errors are a sandwich already"),
    (
        ["--cov", "--firth", "--no-firth", "--intervals", "--tests"],
        _PREDICTIVE,
        "a fit made for prediction has no standard errors, intervals or tests",
    ),
    (
        ["--intervals profile", "--tests", "--firth"],
        _SANDWICHES,
        "it rests on the likelihood, which sandwich errors do not trust",
    ),
    (["--tests"], ["--missing fill"], "filled gaps make p-values wrong"),
    (["--tests"], ["--multiclass ovr"], "separate models have no joint likelihood"),
    (["--hidden"], ["--multiclass ovr", "--l1-ratio", "-C cv", "--offset"], "a network has none"),
    (
        ["--auto"],
        ["-C", "--multiclass ovr", "--offset", "--solver", "--max-iter"],
        "the term search sets up its own fit",
    ),
]
_NEEDS = {
    "--no-interactions": ["--degree", "--auto"],
    "--l1-ratio": ["-C"],
    "--max-terms": ["--auto"],
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each is the flag of the same name. docs/reference.md describes them."""

    positive: Label | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    missing: Literal["drop", "fill"] | None = None
    weights: str | None = None
    sampling_weights: str | None = None
    offset: str | None = None
    C: float | Literal["cv"] | None = None
    l1_ratio: float | None = None
    multiclass: Literal["softmax", "ovr"] = "softmax"
    threshold: float = 0.5
    degree: int = 1
    interactions: bool = True
    auto: bool = False
    max_terms: int | None = None
    hidden: int | Sequence[int] | None = None
    holdout: float | None = None
    seed: int = 0
    cov: Literal["HC0", "HC1", "HC3"] | None = None
    cluster: str | None = None
    firth: bool | None = None
    intervals: Literal["wald", "profile"] | None = None
    tests: bool = False
    solver: str = "auto"
    learning_rate: float | None = None
    max_iter: int = Solver.max_iter

    def __post_init__(self) -> None:
        for name in ("ignore", "categorical"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, [value])
        for name in _SPECIAL:
            if not isinstance(getattr(self, name), str | None):
                raise InputError(f"{name} must be the name of a column.")
        require_choice("missing", self.missing, [None, "drop", "fill"])
        require_choice("multiclass", self.multiclass, ["softmax", "ovr"])
        require_choice("cov", self.cov, [None, "HC0", "HC1", "HC3"])
        require_choice("intervals", self.intervals, [None, "wald", "profile"])
        require_choice("firth", self.firth, [None, True, False])
        require_count("degree", self.degree, 1)
        require_count("seed", self.seed, 0)
        if self.C not in (None, "cv"):
            require_number("C", self.C, 0, above=True)
        if self.l1_ratio is not None:
            require_number("l1_ratio", self.l1_ratio, 0, 1)
        if self.holdout is not None:
            require_number("holdout", self.holdout, 0, 0.99, above=True)
        self._refuse_conflicts()

    def flags(self) -> set[str]:
        """The flags that were given, as `_CONFLICTS` spells them."""
        given = {
            "--" + field.name.replace("_", "-")
            for field in fields(self)
            if getattr(self, field.name) != field.default
        }
        spelled = {
            "-C": self.C not in (None, math.inf),
            "-C cv": self.C == "cv",
            "--no-firth": self.firth is False,
            "--no-interactions": not self.interactions,
            "--intervals profile": self.intervals == "profile",
            "--missing fill": self.missing == "fill",
            "--multiclass ovr": self.multiclass == "ovr",
        }
        return (given - {"--firth"} if not self.firth else given) | {
            f for f in spelled if spelled[f]
        }

    def _refuse_conflicts(self) -> None:
        given = self.flags()
        for firsts, seconds, why in _CONFLICTS:
            for first, second in product(firsts, seconds):
                if first != second and {first, second} <= given:
                    raise InputError(f"{first} cannot go with {second}: {why}.")
        for flag, needed in _NEEDS.items():
            if flag in given and not given.intersection(needed):
                raise InputError(f"{flag} needs {' or '.join(needed)}.")
        if self.cluster and self.predictive and not given & {"--holdout", "-C cv", "--auto"}:
            raise InputError(
                "--cluster would change nothing: a fit made for prediction has no standard "
                "errors, and there is no --holdout, -C cv or --auto to allow for clusters."
            )

    @property
    def predictive(self) -> bool:
        """Whether the fit is made for prediction rather than for its odds ratios."""
        return self.C not in (None, math.inf) or self.hidden is not None or self.auto

    @property
    def minimiser(self) -> Solver:
        """How to minimise: until every printed digit of a linear model is right."""
        tol = math.inf if self.hidden is not None or not self.predictive else 1e-16
        return Solver(self.solver, tol, self.max_iter, self.learning_rate)

    @property
    def special_columns(self) -> list[str]:
        """The columns that describe the rows and are not predictors."""
        return [name for name in (getattr(self, key) for key in _SPECIAL) if name is not None]
