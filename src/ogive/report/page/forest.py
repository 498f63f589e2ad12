"""The forest plot of the coefficients, and what each of them compares."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Final, Literal

import numpy as np
from markupsafe import Markup

from ogive.inference.reported_effects import EffectScale
from ogive.inference.results import Coefficient, Fit, coefficients_of
from ogive.model.model import Model
from ogive.model.terms.factors import (
    Bins,
    Category,
    Coded,
    Curve,
    Factor,
    MissingIndicator,
    Number,
    SparseBlock,
    Term,
    evaluate,
)
from ogive.report.blocks import Row
from ogive.report.charts import Axis, Column, Estimate, ForestPlot, ForestRow, effect_axis
from ogive.report.formatting import LARGEST_EXPONENT, amount, listing, number, p_value, say, times
from ogive.report.page.predictors import Predictors
from ogive.report.tables import by_comparison

MOST_ROWS: Final = 40
# How far the axis runs from no effect, in the linear predictor: at most, and for a joint effect.
_FURTHEST: Final = math.log(1e6)
_FURTHEST_JOINT: Final = 3.0


@dataclass(frozen=True)
class Meaning:
    """How to read a coefficient.

    `step` × coefficient is a column's effect if it stands `alone`, holds only in part of the data
    if it is `joint` with other columns, and means nothing if it is a `piece` of a curve. `spread`
    is about the size of its design column.
    """

    kind: Literal["alone", "joint", "piece"]
    step: float = 1.0
    spread: float = 1.0
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Stepped(Coefficient):
    """A coefficient with its meaning, which gives it a step that is easy to read."""

    meaning: Meaning

    @property
    def effect(self) -> float | None:
        """The change in the linear predictor for one step, if that means anything."""
        is_piece = self.meaning.kind == "piece" or self.is_intercept
        return None if is_piece else self.estimate * self.meaning.step

    @property
    def limits(self) -> tuple[float, float] | None:
        """The confidence limits of `effect`."""
        if self.effect is None or self.low is None or self.high is None:
            return None
        return self.low * self.meaning.step, self.high * self.meaning.step

    def effect_text(self, is_ratio: bool) -> str:
        """The effect as text, or its exponential if `is_ratio`."""
        return "" if self.effect is None else self._written(self.effect, is_ratio)

    def interval_text(self, is_ratio: bool) -> str:
        """Likewise its limits."""
        return " to ".join(self._written(limit, is_ratio) for limit in self.limits or ())

    def _written(self, value: float, is_ratio: bool) -> str:
        width = self.limits[1] - self.limits[0] if self.limits else math.inf
        return times(value, width) if is_ratio else number(value, 3)


def coefficient_rows(columns: Predictors, fit: Fit | None) -> list[Stepped]:
    """The coefficients that are worth listing. A network has none, nor has a card."""
    if len(columns.model.layers) > 1 or columns.model.card:
        return []
    coefficients = fit.coefficients if fit else _saved_coefficients(columns.model)
    meanings = _meanings(columns)
    if fit:
        meanings |= dict.fromkeys(fit.unestimable, Meaning("piece", note="not estimable"))
    # A family's own constants have no meaning here.
    rows = [
        Stepped(**vars(c), meaning=meanings[c.term]) for c in coefficients if c.term in meanings
    ]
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
    unit = columns.model.family.scale.predictor
    found = [Meaning("alone", spread=math.inf, note=f"{unit} where every term is zero")]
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
        scale = EffectScale.of(columns.model.family)
        return "joint", f"a {'ratio' if scale.is_ratio else 'difference'} of {scale.name}s"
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
    if isinstance(factor, SparseBlock):
        block = columns.inputs.sparse[factor.column]
        variances = block.power(2).mean(axis=0) - block.mean(axis=0) ** 2
        return [Meaning("alone", 1, math.sqrt(max(variance, 0))) for variance in variances]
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
    """Its step is round and of the size of its spread, so that its effect is easy to read."""
    kept = columns.known(factor.columns())
    values = factor.basis(columns.inputs)[0][kept]
    spread = columns.spread(values[:, None], kept).item()
    step = 10.0 ** math.floor(math.log10(2 * spread)) if np.ptp(values) and spread else 1.0
    # A centred count, or one that the search has cut off at a fence, still moves by ones.
    moves_alike = isinstance(factor, Curve) and np.array(factor.pieces)[0, :, -1].max() == 1
    counted = evaluate(factor.expression, columns.inputs)[kept] if moves_alike else values
    if not (counted % 1).any():
        step = max(step, 1.0)
    encoder = columns.terms.number.get(factor.name)
    units = "" if encoder is None or encoder.unit == "unit" else f" {encoder.unit}s"
    note = "1 against 0" if np.isin(values, (0, 1)).all() else f"per {amount(step)}{units}"
    return Meaning("alone", step, spread, note)


def forest_plots(
    model: Model, rows: list[Stepped], labels: list[str], level: str
) -> dict[str, ForestPlot]:
    """A plot for each class in `labels` that has coefficients, all on one axis.

    Where one plot serves all classes, its key is empty. `level` is such as "95%".
    """
    scale = EffectScale.of(model.family)
    has_one = model.family.has_single_effect
    chosen = {
        "" if has_one else group[0].label: (title, *_strongest(group))
        for title, group in by_comparison(model, rows).items()
        if has_one or group[0].label in labels
    }
    axis = _axis([row for _, shown, _ in chosen.values() for row in shown], scale)
    return {
        label: _forest_plot(title, shown, note, axis, scale, level)
        for label, (title, shown, note) in chosen.items()
    }


def _forest_plot(
    title: str, rows: list[Stepped], note: str, axis: Axis, scale: EffectScale, level: str
) -> ForestPlot:
    columns = [Column(scale.name.capitalize(), "estimate")]
    cells = [[row.effect_text(scale.is_ratio) for row in rows]]
    if any(row.limits for row in rows):
        columns.append(Column(f"{level} interval", "interval"))
        cells.append([row.interval_text(scale.is_ratio) for row in rows])
    if any(row.p is not None for row in rows):
        columns.append(Column("p", "p"))
        cells.append([p_value(row.p) for row in rows])
    columns.append(Column("Coefficient", "detail"))
    cells.append([number(row.estimate) for row in rows])
    lines = [
        ForestRow(Row(row.term, texts), _estimates(row, scale), row.meaning.note)
        for row, *texts in zip(rows, *cells, strict=True)
    ]
    return ForestPlot(title, axis, scale.null, columns, lines, note=note)


def _estimates(row: Stepped, scale: EffectScale) -> list[Estimate]:
    if row.effect is None:
        return []
    values = np.clip([row.effect, *(row.limits or ())], -LARGEST_EXPONENT, LARGEST_EXPONENT)
    effect, *limits = scale.from_predictor(values).tolist()
    return [Estimate(effect, tuple(limits) or None, row.meaning.kind == "joint")]


def _strongest(rows: list[Stepped]) -> tuple[list[Stepped], str]:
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


def _axis(rows: list[Stepped], scale: EffectScale) -> Axis:
    """Rows that are hard to read alone do not stretch the axis for the others."""
    has_alone = any(row.effect is not None and row.meaning.kind == "alone" for row in rows)
    ends = [-0.1, 0.1]
    for row in rows:
        if row.effect is not None:
            most = _FURTHEST_JOINT if has_alone and row.meaning.kind != "alone" else _FURTHEST
            ends += [min(max(end, -most), most) for end in row.limits or [row.effect]]
    return effect_axis(scale.name.capitalize(), min(ends), max(ends), scale.is_ratio)
