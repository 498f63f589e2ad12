"""What was asked for. Each method has only the settings that it can use, and checks them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ogive._util.arrays import Floats
from ogive._util.checks import require_choice, require_count, require_flag, require_number
from ogive._util.confidence import DEFAULT_CONFIDENCE, require_confidence
from ogive._util.errors import InputError, option
from ogive.methods.independent_units import Units
from ogive.methods.preparation.source import Source
from ogive.methods.search.candidates import Forbidden
from ogive.model.families import FAMILIES
from ogive.model.families.links import LINKS, LOGIT
from ogive.model.model import Model
from ogive.model.scorecard_scale import Card
from ogive.model.terms.formula.algebra import Formula
from ogive.solve.linear import Solver
from ogive.solve.path import DEFAULT_STEPS, Fold
from ogive.tables.columns import Label

#: The options that bring sandwich errors.
SANDWICHES = ("cov", "cluster", "strata", "sampling_weights", "class_weight")


@dataclass(frozen=True)
class MaximumLikelihood:
    """With errors, intervals and tests. Without a choice of `firth`, separation decides."""

    cov: Literal["HC0", "HC1", "HC3"] | None = None
    firth: bool | None = None
    intervals: Literal["wald", "profile"] | None = None
    tests: bool = False


@dataclass(frozen=True)
class Penalised:
    """Under the elastic net, from a `start` if that has the coefficients' shape."""

    C: float
    l1_ratio: float = 0.0
    start: Floats | None = None

    def __post_init__(self) -> None:
        require_number(option("C"), self.C, 0, above=True)
        require_number(option("l1_ratio"), self.l1_ratio, 0, 1)


@dataclass(frozen=True)
class CrossValidated:
    """Under the elastic net that does best on some folds."""

    #: Gives the folds, and any units that they keep whole.
    folds: Callable[[Source], tuple[Iterable[Fold], Units | None]]
    l1_ratios: Sequence[float]
    Cs: int | Floats = DEFAULT_STEPS
    #: Given a fold's `test`, scores some models in place of minus the log-loss.
    scorer: Callable[[Source, Floats, Iterable[Model]], Floats] | None = None
    one_standard_error: bool = False
    #: Otherwise the model is the mean of each fold's best.
    refit: bool = True
    #: Whether the folds' fits are results too, and so as accurate as the last.
    keeps_folds: bool = False

    def __post_init__(self) -> None:
        for ratio in self.l1_ratios:
            require_number(option("l1_ratio"), ratio, 0, 1)
        require_flag(option("one_standard_error"), self.one_standard_error)
        require_flag("refit", self.refit)
        if self.one_standard_error and not self.refit:
            raise InputError("one_standard_error needs refit: a single fold has no standard error.")


@dataclass(frozen=True)
class Network:
    """Sigmoid layers of the sizes in `hidden`, from the best of some random starts."""

    hidden: tuple[int, ...]
    C: float | None = None
    restarts: int = 4
    seed: int = 0

    def __post_init__(self) -> None:
        require_count(option("restarts"), self.restarts, 1)
        if self.C is not None:
            require_number(option("C"), self.C, 0, above=True)


@dataclass(frozen=True)
class TermSearch:
    """With the curves and pairs that the evidence supports."""

    max_terms: int | None = None
    forbid_pairs: Forbidden = ()

    def __post_init__(self) -> None:
        if self.max_terms is not None:
            require_count(option("max_terms"), self.max_terms, 0)


@dataclass(frozen=True)
class PointsScorecard:
    """A scorecard on some scale, with any `bins` that are given as a file or a frame."""

    points: float = 600
    odds: float = 50
    double: float = 20
    bins: Any = None

    def __post_init__(self) -> None:
        self.scale  # noqa: B018, for its refusals

    @property
    def scale(self) -> Card:
        """Without its base."""
        return Card(self.points, self.odds, self.double, 0)


Method = MaximumLikelihood | Penalised | CrossValidated | Network | TermSearch | PointsScorecard


@dataclass(frozen=True)
class FitRequest:
    """A model, and how to estimate it.

    The `terms` are a formula's; or "given", one for every column as it stands; or "decided", where
    ogive leaves columns out, pools levels, finds special codes and standardises for a penalty;
    or "sparse", a sparse table's matrix.
    """

    method: Method
    solver: Solver = field(default_factory=Solver)
    terms: Formula | Literal["given", "decided", "sparse"] = "given"
    missing: Literal["drop", "fill", "impute"] | None = None
    degree: int = 1
    interactions: bool = True
    fit_intercept: bool = True
    multiclass: str = "softmax"
    #: A key of `LINKS`.
    link: str = LOGIT.name
    #: Ordered classes, from the lowest up.
    order: Sequence[Label] | None = None
    positive: Label | None = None
    threshold: float = 0.5
    class_weight: Any = None
    #: The level that comes first, for some categories or the target.
    reference: Mapping[str, Label] = field(default_factory=dict)
    #: "up" or "down" for some numbers: which way the risk may go as they rise.
    monotone: Mapping[str, str] = field(default_factory=dict)
    #: Values that are no quantities: a list for all numbers, or lists by column with "*" for all.
    special: Any = ()
    #: Whether to use R's and Stata's methods also where their intervals do not cover.
    classical: bool = False
    #: The level of every interval. No choice between methods depends on it.
    confidence: float = DEFAULT_CONFIDENCE

    def __post_init__(self) -> None:
        require_confidence(self.confidence)
        require_count(option("degree"), self.degree, 1)
        require_flag(option("interactions"), self.interactions)
        require_flag("fit_intercept", self.fit_intercept)
        require_choice(option("multiclass"), self.multiclass, FAMILIES)
        require_choice(option("link"), self.link, LINKS)
        require_number(option("threshold"), self.threshold, 0, 1)
        if not isinstance(self.monotone, Mapping):
            raise InputError(f"{option('monotone')} must be a dict from columns to up or down.")
        for name, way in self.monotone.items():
            require_choice(f"{option('monotone')} for {name!r}", way, ["up", "down"])

    @property
    def signs(self) -> dict[str, int]:
        """The signs that `monotone` asks of slopes."""
        return {name: 1 if way == "up" else -1 for name, way in self.monotone.items()}

    @property
    def builds_own_terms(self) -> bool:
        """Whether the method makes its own terms of the columns, gaps and all."""
        return isinstance(self.method, TermSearch | PointsScorecard)

    @property
    def is_ordered(self) -> bool:
        """Whether the family takes the classes to have an order."""
        return FAMILIES[self.multiclass].is_ordered

    @property
    def is_penalised(self) -> bool:
        """Whether the fit is made for prediction, and so needs no reference levels."""
        if isinstance(self.method, Penalised):
            return math.isfinite(self.method.C)
        return not isinstance(self.method, MaximumLikelihood)
