"""The HTML report's forest plot of the coefficients, and what each of them compares.

The effect of a rise of 1 is unreadable for an income or a proportion. So each coefficient gets a
`Meaning`: a round step that suits its column, and whether its effect can be read alone.
"""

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
    MISSING,
    Apply,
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

    Attributes
    ----------
    kind
        "alone" if step × coefficient is the column's effect; "joint" if that holds only in part of
        the data, as in an interaction; "basis" if it means nothing alone, as in a spline.
    step
        The rise in its design column for which the effect is shown.
    sd
        Roughly that column's standard deviation, by which coefficients are ranked.
    note
        What it compares, such as "per 10" or "against north".
    """

    kind: Literal["alone", "joint", "basis"]
    step: float = 1.0
    sd: float = 1.0
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class ScaledCoefficient(Coefficient):
    """A coefficient with its meaning, which gives it a step that is easy to read."""

    meaning: Meaning

    @property
    def effect(self) -> float | None:
        """The change in the linear predictor for one step, if that means anything."""
        is_unreadable = self.meaning.kind == "basis" or self.is_intercept
        return None if is_unreadable else self.estimate * self.meaning.step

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
        """The effect's confidence limits as text, or their exponentials if `is_ratio`."""
        return " to ".join(self._written(limit, is_ratio) for limit in self.limits or ())

    def _written(self, value: float, is_ratio: bool) -> str:
        width = self.limits[1] - self.limits[0] if self.limits else math.inf
        return times(value, width) if is_ratio else number(value, 3)


def coefficient_rows(columns: Predictors, fit: Fit | None) -> list[ScaledCoefficient]:
    """The coefficients that are worth listing. A network has none, nor has a scorecard."""
    if len(columns.model.layers) > 1 or columns.model.card:
        return []
    coefficients = fit.coefficients if fit else _saved_coefficients(columns.model)
    meanings = _meanings(columns)
    if fit:
        meanings |= dict.fromkeys(fit.unestimable, Meaning("basis", note="not estimable"))
    # Constants that belong to no term, such as an ordinal model's thresholds, are left out.
    rows = [
        ScaledCoefficient(**vars(c), meaning=meanings[c.term])
        for c in coefficients
        if c.term in meanings
    ]
    if fit and not fit.findings:
        return rows
    # After a term search, and in an evaluation, only effects that can be read alone are listed.
    # The other coefficients are then only a way to store the model.
    labels = columns.terms.labels()
    unread = {"Intercept"}
    for term, at in columns.terms.placed():
        if term.is_indicator or any(f.reference is None for f in term.categories):
            unread.update(labels[at])
    return [row for row in rows if row.meaning.kind == "alone" and row.term not in unread]


def _saved_coefficients(model: Model) -> list[Coefficient]:
    """A saved model's coefficients, without the zeros of a softmax's reference class."""
    coef = model.layers[0]
    coefficients = coefficients_of(model)
    has_reference = len(coef) > 1 and not (coef[0].any() or model.family.shares_slopes)
    return coefficients[coef.shape[1] :] if has_reference else coefficients


def _meanings(columns: Predictors) -> dict[str, Meaning]:
    """The meaning of each coefficient, by its name."""
    unit = columns.model.family.scale.predictor
    meanings = [Meaning("alone", sd=math.inf, note=f"{unit} where every term is zero")]
    for term in columns.terms.terms:
        kind, note = _kind(columns, term)
        for parts in product(*(_of_factor(columns, f) for f in reversed(term.factors))):
            notes = [] if kind == "basis" else [part.note for part in reversed(parts)]
            step = math.prod(part.step for part in parts)
            sd = math.prod(part.sd for part in parts)
            about = Markup(", ").join(filter(None, [*notes, note]))
            meanings.append(Meaning(kind, step, sd, about))
    return dict(zip(columns.terms.labels(), meanings, strict=True))


def _tests_missing(term: Term) -> bool:
    """Whether a term is a formula's is.na(x)."""
    match term.factors:
        case [Coded(expression=Apply(operation=operation))]:
            return operation == MISSING
    return False


def _kind(columns: Predictors, term: Term) -> tuple[Literal["alone", "joint", "basis"], str]:
    """The `Meaning.kind` of a term's coefficients, and a note that says why."""
    if term.is_indicator or _tests_missing(term):
        return "alone", ""
    names = term.columns()
    if any(isinstance(factor, Curve) and not factor.is_straight for factor in term.factors):
        return "basis", "part of a curve"
    if len(term.factors) > 1:
        scale = EffectScale.of(columns.model.family)
        return "joint", f"a {'ratio' if scale.is_ratio else 'difference'} of {scale.name}s"
    sharing = [t for name in names for t in columns.terms_of(name) if t is not term]
    if any(set(other.columns()) == set(names) and not _tests_missing(other) for other in sharing):
        return "basis", "part of a curve"
    others = [name for other in sharing for name in other.columns() if name not in names]
    if others:
        return "joint", say("changes with {}", listing(list(dict.fromkeys(others))))
    return ("joint", "shares a column with other terms") if sharing else ("alone", "")


def _of_factor(columns: Predictors, factor: Factor) -> list[Meaning]:
    """The step, sd and note of each design column of a factor, one of a term's multiplicands."""
    if isinstance(factor, Category):
        encoder = columns.terms.category[factor.column]
        reference = factor.reference
        note = "" if reference is None else say("against {}", encoder.levels[reference])
        sds = [math.sqrt(share * (1 - share)) for share in encoder.shares]
        return [Meaning("alone", 1, s, note) for k, s in enumerate(sds) if k != reference]
    if isinstance(factor, SparseBlock):
        block = columns.inputs.sparse[factor.column].as_scipy()
        variances = block.power(2).mean(axis=0) - block.mean(axis=0) ** 2
        return [Meaning("alone", 1, math.sqrt(max(variance, 0))) for variance in variances]
    if isinstance(factor, MissingIndicator):
        note = "a missing value against the filled value"
        if factor.special:
            note = f"against {amount(columns.terms.number[factor.column].stand_in, 3)}"
        return [Meaning("alone", 1, float(factor.basis(columns.inputs)[0].std()), note)]
    if isinstance(factor, Coded | Bins):
        return [Meaning("alone", 1, float(np.nanstd(b))) for b in factor.basis(columns.inputs)]
    if isinstance(factor, Curve) and not factor.is_straight:
        return [Meaning("basis", 1, float(basis.std())) for basis in factor.basis(columns.inputs)]
    return [_of_number(columns, factor)]


def _of_number(columns: Predictors, factor: Number | Curve) -> Meaning:
    """A number's step is a power of ten near its standard deviation."""
    kept = columns.complete_rows(factor.columns())
    values = factor.basis(columns.inputs)[0][kept]
    sd = columns.standard_deviations(values[:, None], kept).item()
    step = 10.0 ** math.floor(math.log10(2 * sd)) if np.ptp(values) and sd else 1.0
    # A centred count, or one whose outliers the term search has clipped, still moves by ones.
    moves_alike = isinstance(factor, Curve) and np.array(factor.pieces)[0, :, -1].max() == 1
    underlying = evaluate(factor.expression, columns.inputs)[kept] if moves_alike else values
    if not (underlying % 1).any():
        step = max(step, 1.0)
    encoder = columns.terms.number.get(factor.name)
    units = "" if encoder is None or encoder.unit == "unit" else f" {encoder.unit}s"
    note = "1 against 0" if np.isin(values, (0, 1)).all() else f"per {amount(step)}{units}"
    return Meaning("alone", step, sd, note)


def forest_plots(
    model: Model, rows: list[ScaledCoefficient], labels: list[str], level: str
) -> dict[str, ForestPlot]:
    """A plot for each class in `labels` that has coefficients, all on one axis.

    Where one plot serves all classes, its key is empty. `level` is such as "95%".
    """
    scale = EffectScale.of(model.family)
    has_single_effect = model.family.has_single_effect
    chosen = {
        "" if has_single_effect else group[0].label: (title, *_strongest(group))
        for title, group in by_comparison(model, rows).items()
        if has_single_effect or group[0].label in labels
    }
    axis = _axis([row for _, shown, _ in chosen.values() for row in shown], scale)
    return {
        label: _forest_plot(title, shown, note, axis, scale, level)
        for label, (title, shown, note) in chosen.items()
    }


def _forest_plot(
    title: str, rows: list[ScaledCoefficient], note: str, axis: Axis, scale: EffectScale, level: str
) -> ForestPlot:
    """One class's plot, with only the columns of text that some row has a value for."""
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


def _estimates(row: ScaledCoefficient, scale: EffectScale) -> list[Estimate]:
    """A row's mark on the scale of effects, or none if its coefficient cannot be read."""
    if row.effect is None:
        return []
    values = np.clip([row.effect, *(row.limits or ())], -LARGEST_EXPONENT, LARGEST_EXPONENT)
    effect, *limits = scale.from_predictor(values).tolist()
    return [Estimate(effect, tuple(limits) or None, row.meaning.kind == "joint")]


def _strongest(rows: list[ScaledCoefficient]) -> tuple[list[ScaledCoefficient], str]:
    """The rows of largest |coefficient| × sd, still in their order, and a note on the rest."""
    nonzero = [row for row in rows if row.estimate or row.se]
    sizes = [abs(row.estimate) * row.meaning.sd for row in nonzero]
    strongest = sorted(range(len(nonzero)), key=lambda k: -sizes[k])[:MOST_ROWS]
    notes = []
    if zeros := len(rows) - len(nonzero):
        notes.append(f"Exactly zero, and not shown: {zeros:,} of {len(rows):,} coefficients.")
    if len(nonzero) > MOST_ROWS:
        notes.append(
            f"These are the {MOST_ROWS} of {len(nonzero):,} that move the predictions most. "
            "The model file has them all."
        )
    return [nonzero[k] for k in sorted(strongest)], " ".join(notes)


def _axis(rows: list[ScaledCoefficient], scale: EffectScale) -> Axis:
    """The plots' axis. Rows that are hard to read alone do not stretch it for the others."""
    has_alone = any(row.effect is not None and row.meaning.kind == "alone" for row in rows)
    ends = [-0.1, 0.1]
    for row in rows:
        if row.effect is not None:
            most = _FURTHEST_JOINT if has_alone and row.meaning.kind != "alone" else _FURTHEST
            ends += [min(max(end, -most), most) for end in row.limits or [row.effect]]
    return effect_axis(scale.name.capitalize(), min(ends), max(ends), scale.is_ratio)
