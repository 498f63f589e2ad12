"""Odds ratios as a table with a forest plot in it, and what each of them compares."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
from markupsafe import Markup

from ogive.model import Model
from ogive.report.page.charts import Ruler
from ogive.report.page.columns import Predictors
from ogive.report.page.wording import amount, listing, say, times
from ogive.report.paper import ratio_ticks
from ogive.report.summary import contrasts
from ogive.results import Coefficient, Fit, coefficients_of
from ogive.terms import Bins, Category, Coded, Curve, Factor, MissingIndicator, Number, Term
from ogive.terms.factors import evaluate

MOST_ROWS = 40
_FURTHEST = math.log(1e6)  # of the axis from 1


@dataclass(frozen=True)
class Meaning:
    """How to read a coefficient.

    exp(`step` × coefficient) is an odds ratio if it stands `alone`, holds only in part of the data
    if it is `joint` with other columns, and means nothing if it is a `piece` of a curve. `spread`
    is about the size of its design column.
    """

    kind: Literal["alone", "joint", "piece"]
    step: float = 1.0
    spread: float = 1.0
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Row(Coefficient):
    """A coefficient with its meaning."""

    meaning: Meaning

    @property
    def ratio(self) -> float | None:
        """The log odds ratio for one step."""
        is_piece = self.meaning.kind == "piece" or self.is_intercept
        return None if is_piece else self.estimate * self.meaning.step

    @property
    def limits(self) -> tuple[float, float] | None:
        """Its 95% limits."""
        if self.ratio is None or self.low is None or self.high is None:
            return None
        return self.low * self.meaning.step, self.high * self.meaning.step

    @property
    def reach(self) -> tuple[float, float]:
        """The ends of what is drawn."""
        return self.limits or (self.ratio or 0.0, self.ratio or 0.0)

    @property
    def interval(self) -> str:
        """The odds ratio's limits, as text."""
        return " to ".join(map(self._written, self.limits or ()))

    @property
    def odds(self) -> str:
        """The odds ratio, as text."""
        return "" if self.ratio is None else self._written(self.ratio)

    def _written(self, log_odds: float) -> str:
        return times(log_odds, self.limits[1] - self.limits[0] if self.limits else math.inf)


@dataclass(frozen=True)
class Forest:
    """One class's rows, and a sentence on any that were left out."""

    title: str
    rows: list[Row]
    axis: Ruler
    note: str


def coefficient_rows(columns: Predictors, fit: Fit | None) -> list[Row]:
    """The coefficients that are worth listing. A network has none, nor has a card."""
    if len(columns.model.layers) > 1 or columns.model.card:
        return []
    coefficients = fit.coefficients if fit else _saved_coefficients(columns.model)
    meanings = _meanings(columns)
    if fit:
        meanings |= dict.fromkeys(fit.unestimable, Meaning("piece", note="not estimable"))
    # A family's own constants have no meaning here.
    rows = [Row(**vars(c), meaning=meanings[c.term]) for c in coefficients if c.term in meanings]
    if fit and not fit.findings:
        return rows
    # Where nobody chose the terms, the others are only a way to store the model.
    labels, unread = columns.terms.labels(), {"Intercept"}
    for term, at in columns.terms.placed():
        if term.is_indicator or any(f.reference is None for f in term.categories):
            unread.update(labels[at])
    return [row for row in rows if row.meaning.kind == "alone" and row.term not in unread]


def _saved_coefficients(model: Model) -> list[Coefficient]:
    """An unpenalised softmax's first class is all zeros: it is what the others stand against."""
    coef, every = model.layers[0], coefficients_of(model)
    has_reference = len(coef) > 1 and not (coef[0].any() or model.family.shares_slopes)
    return every[coef.shape[1] :] if has_reference else every


def _meanings(columns: Predictors) -> dict[str, Meaning]:
    """The meaning of each coefficient, by its name."""
    found = [Meaning("alone", spread=math.inf, note="log-odds where every term is zero")]
    for term in columns.terms.terms:
        kind, note = _kind(columns, term)
        for parts in product(*(_of_factor(columns, f) for f in reversed(term.factors))):
            notes = [] if kind == "piece" else [part.note for part in reversed(parts)]
            step, spread = math.prod(p.step for p in parts), math.prod(p.spread for p in parts)
            about = Markup(", ").join(filter(None, [*notes, note]))
            found.append(Meaning(kind, step, spread, about))
    return dict(zip(columns.terms.labels(), found, strict=True))


def _kind(columns: Predictors, term: Term) -> tuple[Literal["alone", "joint", "piece"], str]:
    if term.is_indicator:
        return "alone", ""
    names = term.columns()
    if any(isinstance(factor, Curve) and not factor.is_straight for factor in term.factors):
        return "piece", "part of a curve"
    if len(term.factors) > 1:
        return "joint", "a ratio of odds ratios"
    sharing = [t for name in names for t in columns.terms_of(name) if t is not term]
    if any(set(other.columns()) == set(names) for other in sharing):
        return "piece", "part of a curve"
    others = [name for other in sharing for name in other.columns() if name not in names]
    if others:
        return "joint", say("changes with {}", listing(list(dict.fromkeys(others))))
    return ("joint", "shares a column with other terms") if sharing else ("alone", "")


def _of_factor(columns: Predictors, factor: Factor) -> list[Meaning]:
    if isinstance(factor, Category):
        source, reference = columns.terms.category[factor.column], factor.reference
        note = "" if reference is None else say("against {}", source.levels[reference])
        spreads = [math.sqrt(share * (1 - share)) for share in source.shares]
        return [Meaning("alone", 1, s, note) for k, s in enumerate(spreads) if k != reference]
    if isinstance(factor, MissingIndicator):
        note = "a gap against the filled value"
        if factor.special:
            note = f"against {amount(columns.terms.number[factor.column].stand_in, 3)}"
        return [Meaning("alone", 1, float(factor.basis(columns.inputs)[0].std()), note)]
    if isinstance(factor, Coded | Bins):
        return [Meaning("alone", 1, float(np.nanstd(b))) for b in factor.basis(columns.inputs)]
    if isinstance(factor, Curve) and not factor.is_straight:
        return [Meaning("piece", 1, float(basis.std())) for basis in factor.basis(columns.inputs)]
    return [_of_number(columns, factor)]


def _of_number(columns: Predictors, factor: Number | Curve) -> Meaning:
    """Its step is round and of the size of its spread, so that the odds ratio is easy to read."""
    kept = columns.known(factor.columns())
    values = factor.basis(columns.inputs)[0][kept]
    spread = columns.spread(values[:, None], kept).item()
    step = 10.0 ** math.floor(math.log10(2 * spread)) if np.ptp(values) and spread else 1.0
    # A centred count, or one that the search has cut off at a fence, still moves by ones.
    moves_alike = isinstance(factor, Curve) and np.array(factor.pieces)[0, :, -1].max() == 1
    counted = evaluate(factor.expression, columns.inputs)[kept] if moves_alike else values
    if not (counted % 1).any():
        step = max(step, 1.0)
    days = " days" if factor.name in columns.dates else ""
    note = "1 against 0" if np.isin(values, (0, 1)).all() else f"per {amount(step)}{days}"
    return Meaning("alone", step, spread, note)


def forests(model: Model, rows: list[Row], labels: list[str]) -> dict[str, Forest]:
    """A forest for each of some classes that has coefficients, on one scale.

    Where one serves all classes, its key is empty.
    """
    groups, has_one = contrasts(model, rows).items(), model.family.has_one_risk
    chosen = {
        "" if has_one else group[0].label: (title, *_strongest(group))
        for title, group in groups
        if has_one or group[0].label in labels
    }
    axis = _ratio_axis([row for _, shown, _ in chosen.values() for row in shown])
    return {k: Forest(title, shown, axis, note) for k, (title, shown, note) in chosen.items()}


def _strongest(rows: list[Row]) -> tuple[list[Row], str]:
    """The rows that move the score most, in the model's order."""
    active = [row for row in rows if row.estimate or row.se]
    sizes = [abs(row.estimate) * row.meaning.spread for row in active]
    places = sorted(range(len(active)), key=lambda k: -sizes[k])[:MOST_ROWS]
    notes = []
    if zeros := len(rows) - len(active):
        notes.append(f"Exactly zero, and not shown: {zeros:,} of {len(rows):,} coefficients.")
    if len(active) > MOST_ROWS:
        notes.append(
            f"These are the {MOST_ROWS} of {len(active):,} that move the score most. The model "
            "file has them all."
        )
    return [active[k] for k in sorted(places)], " ".join(notes)


def _ratio_axis(rows: list[Row]) -> Ruler:
    """A logarithmic axis. Rows that are hard to read alone do not stretch it for the others."""
    drawn = [row for row in rows if row.ratio is not None]
    fitted = [row for row in drawn if row.meaning.kind == "alone"] or drawn
    ends = [value for row in fitted for value in row.reach]
    ends += [min(max(value, -3.0), 3.0) for row in drawn for value in row.reach]
    low, high = max(min([*ends, -0.1]), -_FURTHEST), min(max([*ends, 0.1]), _FURTHEST)
    margin = 0.06 * (high - low)
    low, high = low - margin, high + margin
    return Ruler("Odds ratio", low, high, ratio_ticks(low, high))
