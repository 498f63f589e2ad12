"""The numbers that go in a paper."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Final, Self

import numpy as np

from ogive._util.arrays import Floats
from ogive.model.families.base import Family
from ogive.tables.formatting import spell_day

#: Fields whose keys in the JSON are words that Python reserves.
_KEYS: Final = {"start": "from", "end": "to", "label": "class"}


@dataclass(frozen=True)
class EffectScale:
    """How a difference d in the linear predictor is reported: as exp(d) if that is a ratio with a
    meaning, and otherwise as it is.

    Attributes
    ----------
    name
        Such as "odds ratio", "hazard ratio" or "probit difference".
    is_ratio
        Whether effects are exp(d).
    """

    name: str
    is_ratio: bool

    @classmethod
    def of(cls, family: Family) -> Self:
        """The scale of a family's effects, which follows from its link."""
        scale = family.scale
        return cls(scale.ratio or f"{scale.predictor} difference", scale.ratio is not None)

    @property
    def key(self) -> str:
        """The name as a key of the JSON or a column of a data frame, such as `odds_ratio`."""
        return self.name.replace(" ", "_").replace("-", "_")

    @property
    def abbreviation(self) -> str:
        """What a table's heading calls an effect, such as "OR"."""
        initials = "".join(word[0] for word in self.name.upper().split())
        return initials if self.is_ratio else "difference"

    @property
    def null(self) -> float:
        """The value of no effect."""
        return 1.0 if self.is_ratio else 0.0

    def from_predictor(self, differences: Floats) -> Floats:
        """Differences in the linear predictor, as effects on this scale."""
        with np.errstate(over="ignore"):
            return np.exp(differences) if self.is_ratio else differences


def as_json(record: Any) -> dict[str, Any]:
    """A record's fields under the JSON's keys. A contrast's effects are named by its scale."""
    fields = vars(record).copy()
    keys = _KEYS
    if isinstance(record, Contrast):
        keys = keys | Contrast.measure_keys(fields.pop("scale"))
    return {
        keys.get(name, name): vars(value).copy() if isinstance(value, Measure) else value
        for name, value in fields.items()
    }


@dataclass(frozen=True)
class Measure:
    """With its confidence limits and its p-value, where those are valid."""

    estimate: float
    low: float | None = None
    high: float | None = None
    p: float | None = None


@dataclass(frozen=True)
class Contrast:
    """A class's standardised risks with a column at two values, among the rows of a level `by`.

    A measure is None where the model does not give it.
    """

    column: str
    start: str | float
    end: str | float
    by: str | float | None
    label: str
    risk_from: Measure | None
    risk_to: Measure | None
    risk_difference: Measure | None
    risk_ratio: Measure | None
    #: The two risks compared on the link's `scale`: under a logit, the marginal odds ratio.
    marginal_effect: Measure | None
    #: The effect in any one row, if that is the same in all: the conditional odds ratio.
    conditional_effect: Measure | None
    scale: EffectScale

    @staticmethod
    def measure_keys(scale: EffectScale) -> dict[str, str]:
        """For each field that holds a measure, its key in the JSON and in data frames."""
        risks = "risk_from", "risk_to", "risk_difference", "risk_ratio"
        effects = {"marginal_effect": scale.key, "conditional_effect": f"conditional_{scale.key}"}
        return {name: name for name in risks} | effects


@dataclass(frozen=True)
class MarginalEffect:
    """A term's average effect on the probability of the class `label`. NaN marks a number that
    cannot be estimated."""

    label: str
    term: str
    estimate: float
    se: float
    p: float
    low: float
    high: float


@dataclass(frozen=True)
class Hypothesis:
    """A test of some equations together. One alone also has its left side less its right."""

    hypothesis: str
    df: int
    chi2: float | None
    p: float | None
    estimate: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class TableRow:
    """The effects of a `level` against the reference, or of a rise of `per`."""

    column: str
    level: str | None
    per: float | None
    label: str
    n: float
    events: float | None
    crude: Measure | None
    adjusted: Measure | None
    is_reference: bool = False


@dataclass(frozen=True)
class EffectTable:
    """Crude and adjusted effects on the link's `scale`, and what a reader needs to know of them."""

    rows: list[TableRow]
    #: The same, but with a flag, bands or a logarithm as the model has them.
    shown: list[TableRow]
    #: What to call the target, or the successes if the target is a pair of counts.
    target_name: str
    #: What to call each column, what its step is, and each class's comparison.
    names: Mapping[str, str]
    steps: Mapping[str, str]
    comparisons: Mapping[str, str]
    #: The columns that separate the outcomes in a model of their own.
    separating_columns: list[str]
    #: The columns that the adjusted model lost to aliasing.
    aliased_columns: frozenset[str]
    scale: EffectScale


@dataclass(frozen=True, eq=False)
class DoseResponseCurve:
    """The effect along a column on the link's `scale`, against its `reference` value."""

    column: str
    label: str
    reference: float
    at: Floats = field(repr=False)
    #: A row each for the effects, and for their lower and upper limits or NaN.
    effects: Floats = field(repr=False)
    p_overall: float | None
    p_nonlinear: float | None
    #: The shares of the rows in equal bins from the first place to the last.
    shares: Floats = field(repr=False)
    scale: EffectScale
    is_date: bool = False
    is_ordered: bool = False

    def place(self, value: float) -> str:
        """A value of the column, as text."""
        return spell_day(value) if self.is_date else f"{float(f'{value:.4g}'):.10g}"

    @property
    def title(self) -> str:
        """What the curve's height is."""
        outcome = " of a higher class" if self.is_ordered else ""
        return f"{self.scale.name.capitalize()}{outcome} against {self.place(self.reference)}"

    def as_json(self) -> dict[str, Any]:
        """With a record for each point."""
        keys = "at", "estimate", "low", "high"
        points = zip(self.at.tolist(), *self.effects.tolist(), strict=True)
        return {
            **{"column": self.column, "class": self.label, "reference": self.reference},
            "points": [dict(zip(keys, point, strict=True)) for point in points],
            **{"p_overall": self.p_overall, "p_nonlinear": self.p_nonlinear},
        }
