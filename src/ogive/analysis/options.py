"""The choices that `ogive.fit` and `ogive fit` share, and which of them go together."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import product
from typing import Literal

from ogive.checks import require_choice, require_count, require_number
from ogive.errors import InputError, option
from ogive.families import FAMILIES
from ogive.fitting.linear import Solver
from ogive.tables import Label

_SPECIAL = ("weights", "sampling_weights", "offset", "cluster")
CROSS_VALIDATED = option("C", "cv")
SANDWICHES = [option("cov"), option("cluster"), option("sampling_weights")]
BENDS = [option("degree"), option("auto"), option("hidden")]
_PREDICTIVE = [option("C"), option("auto"), option("hidden")]
_SEPARATE_MODELS = option("multiclass", "ovr")
_CONFLICTS = [
    (BENDS, BENDS, "choose one way to bend the boundary"),
    ([option("weights")], [option("sampling_weights")], "rows have one weight each"),
    ([option("cov")], [option("cluster")], "clustered errors are a sandwich already"),
    (
        [
            option("cov"),
            option("firth", True),
            option("firth", False),
            option("intervals"),
            option("tests"),
        ],
        _PREDICTIVE,
        "a fit made for prediction has no standard errors, intervals or tests",
    ),
    (
        [option("intervals", "profile"), option("tests"), option("firth", True)],
        SANDWICHES,
        "it rests on the likelihood, which sandwich errors do not trust",
    ),
    ([option("tests")], [option("missing", "fill")], "filled gaps make p-values wrong"),
    ([option("tests")], [_SEPARATE_MODELS], "separate models have no joint likelihood"),
    (
        [option("hidden")],
        [_SEPARATE_MODELS, option("l1_ratio"), CROSS_VALIDATED, option("offset")],
        "a network has none",
    ),
    (
        [option("auto")],
        [option("C"), _SEPARATE_MODELS, option("offset"), option("solver"), option("max_iter")],
        "the term search sets up its own fit",
    ),
]
_NEEDS = {
    option("interactions", False): [option("degree"), option("auto")],
    option("l1_ratio"): [option("C")],
    option("max_terms"): [option("auto")],
}


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each is a keyword of `ogive.fit`. docs/reference.md describes them."""

    positive: Label | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    missing: Literal["drop", "fill"] | None = None
    weights: str | None = None
    sampling_weights: str | None = None
    offset: str | None = None
    C: float | Literal["cv"] | None = None
    l1_ratio: float | None = None
    multiclass: str = "softmax"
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
            value = getattr(self, name)
            is_one = isinstance(value, str) or not isinstance(value, Iterable)
            names = () if value is None else [value] if is_one else value
            object.__setattr__(self, name, tuple(map(str, names)))
        if isinstance(self.hidden, Iterable) and not isinstance(self.hidden, str):
            object.__setattr__(self, "hidden", tuple(self.hidden))
        for name in _SPECIAL:
            if not isinstance(getattr(self, name), str | None):
                raise InputError(f"{option(name)} must be the name of a column.")
        require_choice(option("missing"), self.missing, [None, "drop", "fill"])
        require_choice(option("multiclass"), self.multiclass, FAMILIES)
        require_choice(option("cov"), self.cov, [None, "HC0", "HC1", "HC3"])
        require_choice(option("intervals"), self.intervals, [None, "wald", "profile"])
        require_choice(option("firth"), self.firth, [None, True, False])
        require_count(option("degree"), self.degree, 1)
        require_count(option("seed"), self.seed, 0)
        if self.C not in (None, "cv"):
            require_number(option("C"), self.C, 0, above=True)
        if self.l1_ratio is not None:
            require_number(option("l1_ratio"), self.l1_ratio, 0, 1)
        if self.holdout is not None:
            require_number(option("holdout"), self.holdout, 0, 0.99, above=True)
        self._refuse_conflicts()

    @cached_property
    def _given(self) -> set[str]:
        """Each option that is not at its default: by name alone, and with its value."""
        given = set()
        for field in fields(self):
            if (value := getattr(self, field.name)) not in (field.default, math.inf):
                plain = bool(value) if field.name in ("firth", "interactions") else value
                given |= {option(field.name), option(field.name, plain)}
        return given

    def first_of(self, options: Iterable[str]) -> str | None:
        """The first of some options that was given, if any was."""
        return next((name for name in options if name in self._given), None)

    def _refuse_conflicts(self) -> None:
        for firsts, seconds, why in _CONFLICTS:
            for first, second in product(firsts, seconds):
                if first != second and {first, second} <= self._given:
                    raise InputError(f"{first} cannot go with {second}: {why}.")
        for given, needed in _NEEDS.items():
            if given in self._given and not self.first_of(needed):
                raise InputError(f"{given} needs {' or '.join(needed)}.")
        uses = [option("holdout"), CROSS_VALIDATED, option("auto")]
        if self.cluster and self.predictive and not self.first_of(uses):
            raise InputError(
                f"{option('cluster')} would change nothing: a fit made for prediction has no "
                f"standard errors, and there is no {' or '.join(uses)} to allow for clusters."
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
