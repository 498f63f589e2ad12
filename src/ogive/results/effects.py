"""The numbers that go in a paper."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from ogive.arrays import Floats
from ogive.tables import spell_day

MEASURES = (
    *("risk_from", "risk_to", "risk_difference", "risk_ratio", "odds_ratio"),
    "conditional_odds_ratio",
)
_KEYS = {"start": "from", "end": "to", "label": "class"}


def as_json(record: Any) -> dict[str, Any]:
    """A record under the JSON's keys, some of which Python reserves."""
    measures = {key: vars(own).copy() for key, own in vars(record).items() if type(own) is Measure}
    return {_KEYS.get(key, key): value for key, value in vars(record).items()} | measures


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
    odds_ratio: Measure | None
    conditional_odds_ratio: Measure | None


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
    """The odds ratios of a `level` against the reference, or of a rise of `per`."""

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
class OddsTable:
    """Crude and adjusted odds ratios, and what a reader needs to know of them."""

    rows: list[TableRow]
    #: The same, but with a flag, bands or a logarithm as the model has them.
    shown: list[TableRow]
    title: str
    #: What to call each column, what its step is, and each class's comparison.
    names: Mapping[str, str]
    steps: Mapping[str, str]
    comparisons: Mapping[str, str]
    notes: list[str]


@dataclass(frozen=True, eq=False)
class OddsCurve:
    """The odds ratio along a column, against its `reference` value."""

    column: str
    label: str
    reference: float
    at: Floats = field(repr=False)
    #: A row each for the odds ratios, and for their lower and upper limits or NaN.
    ratios: Floats = field(repr=False)
    p_overall: float | None
    p_nonlinear: float | None
    #: The shares of the rows in equal bins from the first place to the last.
    shares: Floats = field(repr=False)
    is_date: bool = False
    is_ordered: bool = False

    def place(self, value: float) -> str:
        """A value of the column, as text."""
        return spell_day(value) if self.is_date else f"{float(f'{value:.4g}'):.10g}"

    @property
    def title(self) -> str:
        """What the curve's height is."""
        odds = "Odds ratio of a higher class" if self.is_ordered else "Odds ratio"
        return f"{odds} against {self.place(self.reference)}"

    def as_json(self) -> dict[str, Any]:
        """With a record for each point."""
        keys = "at", "estimate", "low", "high"
        points = zip(self.at.tolist(), *self.ratios.tolist(), strict=True)
        return {
            **{"column": self.column, "class": self.label, "reference": self.reference},
            "points": [dict(zip(keys, point, strict=True)) for point in points],
            **{"p_overall": self.p_overall, "p_nonlinear": self.p_nonlinear},
        }


@dataclass(frozen=True)
class Line:
    """Of a printed table: a class's section, a variable's heading, or a row beneath that."""

    kind: Literal["section", "heading", "row"]
    name: str
    cells: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Manuscript:
    """A table that is all text, and ready for any kind of document."""

    title: str
    header: list[str]
    lines: list[Line]
    note: str
