"""The HTML report's sentences: what a model predicts, how well, and what each column does.

They say no more than the kind of fit supports. A column is described by a ratio if one coefficient
says all about it, and otherwise by its *effect curve*: the predicted probability as that column
varies, in a row that is otherwise typical.

`say` fills the `{}` in a sentence with users' names, escaped for HTML. Our own words and numbers go
in by f-string, where `{{}}` leaves a place for `say`.
"""

from collections.abc import Iterator
from typing import Final

import numpy as np
from markupsafe import Markup

from ogive._util.arrays import Mask
from ogive._util.confidence import level_text
from ogive.inference.metrics import Metrics
from ogive.inference.reported_effects import EffectScale
from ogive.inference.results import Fit, Results
from ogive.model.model import Model
from ogive.model.terms.factors import Category
from ogive.report.blocks import Statistic
from ogive.report.charts import Series
from ogive.report.formatting import amount, joined, listing, percent, say
from ogive.report.page.curves import EffectCurve
from ogive.report.page.forest import ScaledCoefficient
from ogive.report.page.performance import Predictions
from ogive.report.page.predictors import Predictors
from ogive.tables.formatting import counted

#: Accuracy says little if the smaller class has at most this share of the rows.
_RARE_SHARE: Final = 0.1
_MOST_STATEMENTS: Final = 5
#: A peak or a trough is mentioned if it lies beyond a curve's ends by this share of its range.
_LEAST_TURN: Final = 0.1


def outcome(model: Model, label: str) -> Markup:
    """The clause that a row is of a class, such as "churn is yes"."""
    if _has_trials(model):
        return say("a trial is a " + ("success" if label == "1" else "failure"))
    return say("{} is {}", model.target or "the target", label)


def _has_trials(model: Model) -> bool:
    """Whether the model's rows count successes and failures, which are the classes 1 and 0."""
    return str(model.target).startswith("cbind(") and model.class_names == ["0", "1"]


def purpose(predictions: Predictions) -> Markup:
    """The report's first sentences: what is predicted from what, and how common the event is."""
    model = predictions.model
    target = model.target or "the target"
    ending = _from_which_columns(model)
    event = model.family.event
    if event is None:
        kind = "ordered classes" if model.family.is_ordered else "classes"
        sentence = f"The model gives the probability of each of the {len(model.classes):,} {kind}"
        return say(sentence + " of {}{}", target, ending)
    positive = model.class_names[event]
    negative = model.class_names[1 - event]
    rows = Markup.escape(predictions.rows.name)
    share = percent(predictions.shares[event])
    if _has_trials(model):
        sentence = "The model gives the probability that {}{} "
        sentence += f"That is so for {share} of the trials in {{}}."
        return say(sentence, outcome(model, positive), ending, rows)
    if sets := model.groups.conditioned_on:
        sentence = "Within each set of {}, the model gives each row's chance that its {} is {}{}"
        return say(sentence, sets, target, positive, ending)
    sentence = "The model gives the probability that {} is {} rather than {}{} "
    sentence += f"It is {{}} in {share} of {{}}."
    return say(sentence, target, positive, negative, ending, positive, rows)


def _from_which_columns(model: Model) -> Markup:
    """The end of the first sentence, which names the columns, any offset and any groups."""
    columns = [*model.features.columns(), *model.terms.sparse]
    basis = listing(columns) if len(columns) <= 3 else say(f"{len(columns):,} columns")
    if model.offset is not None:
        offset = say("the offset {}", model.offset)
        basis = say("{} and {}", basis, offset) if columns else offset
    if groupings := [grouping.name for grouping in model.terms.random]:
        effects = say("the effect of its {}", listing(list(dict.fromkeys(groupings))))
        basis = say("{}, and {}", basis, effects) if basis else effects
    return say(", from {}.", basis) if basis else say(", which is the same for every row.")


def ranking_leads(model: Model, metrics: Metrics) -> bool:
    """Whether to lead with how well the model ranks rows, because accuracy would say little.

    That is so for matched sets and, if there is a lift table, for a rare class or a scorecard.
    """
    if not model.groups.has_absolute_risks:
        return True
    supports = [row.support for row in metrics.per_class]
    is_rare = min(supports) <= _RARE_SHARE * sum(supports)
    return bool((is_rare or model.card) and metrics.lift)


def figures(predictions: Predictions, metrics: Metrics) -> Iterator[Statistic]:
    """The headline numbers of the report, each beside what guessing would get or what is ideal."""
    model = predictions.model
    if metrics.auc is not None:
        yield _auc_figure(predictions, metrics.auc)
    if not ranking_leads(model, metrics):
        yield _accuracy_figure(model, metrics)
    elif metrics.lift and model.positive_name:
        form = "The share of the {} rows that it holds. Guessing gets 10%."
        captured = percent(metrics.lift[0].captured)
        yield Statistic("Riskiest decile", captured, say(form, model.positive_name))
    if metrics.calibration_slope is not None:
        meaning = "1 is ideal. Lower means that it is too sure, and higher too timid."
        yield Statistic("Calibration slope", f"{metrics.calibration_slope:.2f}", meaning)


def _auc_figure(predictions: Predictions, auc: float) -> Statistic:
    model = predictions.model
    if not model.positive_name:
        pair = "a class against the rest"
    elif model.groups.predicts_rowwise:
        pair = "two rows of different classes"
    else:
        pair = "a case and a control of one set"
    meaning = f"How often it ranks {pair} the right way round. Guessing gets 0.5."
    if model.groups.has_variance_components:
        without_groups = predictions.auc_without_groups()
        if abs(without_groups - auc) > 0.005:  # enough to show in two decimals
            meaning += f" Without the groups' own effects it is {without_groups:.2f}."
    decimals = 4 if 0.995 <= auc < 1 else 2  # so that it does not look perfect
    return Statistic("AUC" if model.positive_name else "Mean AUC", f"{auc:.{decimals}f}", meaning)


def _accuracy_figure(model: Model, metrics: Metrics) -> Statistic:
    supports = [row.support for row in metrics.per_class]
    commonest = model.class_names[int(np.argmax(supports))]
    baseline = percent(max(supports) / sum(supports))
    meaning = say(f"Always answering {{}} gets {baseline}.", commonest)
    if model.positive_name is not None and model.threshold != 0.5:
        meaning += say(
            f" It answers {{}} from a probability of {amount(100 * model.threshold)}% rather "
            f"than 50%, and finds {percent(metrics.recall)} of those rows.",
            model.positive_name,
        )
    return Statistic("Accuracy", percent(metrics.accuracy), meaning)


def _quantity(model: Model) -> str | None:
    """What a column multiplies, such as the odds of the event, if a sentence can name it."""
    family = model.family
    # Under an asymmetric link, an ordinal model's ratios are not of reaching a higher class.
    return None if family.is_ordered and not family.link.is_symmetric else family.scale.quantity


def on_reading_effects(model: Model, event: str | None) -> Markup:
    """How to read the forest plot. `event` is the clause for the one class that it is about."""
    link_words = model.family.scale
    scale = EffectScale.of(model.family)
    of_what = say("") if event is None else say(" that {}", event)
    if model.family.is_ordered:
        of_what = say(" of a higher class")
    quantity = _quantity(model) or "probability"
    direction = say(
        f"A {'ratio' if scale.is_ratio else 'difference'} above {scale.null:g} goes with higher "
        f"{quantity}{{}}, and one below {scale.null:g} with lower {quantity}.",
        of_what,
    )
    steps = (
        "Each is for the step beside its term. The coefficient is for a step of 1, on the "
        f"{link_words.predictor} scale."
    )
    return joined([link_words.definition, direction, steps])


def on_missing_values(columns: Predictors) -> Iterator[str]:
    """What a scorecard or a saved model did with each column's missing values and special codes."""
    inputs = columns.inputs
    for name, encoder in columns.terms.number.items():
        if encoder.gives_indicators or not np.any(inputs.missing.get(name, False)):
            continue
        is_missing = np.isnan(inputs.cells(name))
        kinds = [
            ("missing values", is_missing, encoder.fill),
            ("special codes", inputs.missing[name] & ~is_missing, encoder.stand_in),
        ]
        for kind, is_marked, replacement in kinds:
            if not is_marked.any() or replacement is None:
                continue
            if columns.model.card is not None:
                treatment = "have bins of their own"
            else:
                treatment = f"were taken as {encoder.shown(replacement)}"
                if columns.terms.indicators_of(name):
                    treatment += ", and given the effect that such rows had in training"
            yield _on_cells(kind, name, is_marked, treatment)
    for name, category in columns.terms.category.items():
        if category.missing_level is None:
            continue
        is_missing = inputs.codes[name] == category.missing_level
        if is_missing.any():
            yield _on_cells("missing values", name, is_missing, "are a level of their own")


def _on_cells(kind: str, column: str, is_marked: Mask, treatment: str) -> str:
    return f"The {kind} in {column!r}, {percent(is_marked.mean())} of the rows, {treatment}."


def _has_tests(fit: Fit) -> bool:
    """Whether the fit supports inference: not after a penalty, a search or filled values."""
    return any(row.p is not None for row in fit.coefficients)


def statements(
    columns: Predictors,
    curves: list[EffectCurve],
    coefficients: dict[str, ScaledCoefficient],
    fit: Results | None,
) -> dict[str, Markup]:
    """What to say of each of the most important columns, under its heading.

    Parameters
    ----------
    curves
        One class's effect curves, the most important first.
    coefficients
        The coefficients by their terms' names, if all classes share them; otherwise empty.
    fit
        None for a saved model, which has no intervals.
    """
    described: dict[str, EffectCurve] = {}
    for curve in curves:
        # An interacting pair is described from one side only.
        partner = described.get(curve.split) if curve.split else None
        is_repeat = partner is not None and partner.split == curve.column
        if len(described) < _MOST_STATEMENTS and not is_repeat:
            described[curve.column] = curve
    by_heading = {}
    for curve in described.values():
        heading = " and ".join(columns.label(name) for name in (curve.column, curve.split) if name)
        statement = _statement(columns, curve, coefficients, fit)
        by_heading[heading] = statement + _where_missing(columns.model, curve)
    return by_heading


def _statement(
    columns: Predictors,
    curve: EffectCurve,
    coefficients: dict[str, ScaledCoefficient],
    fit: Results | None,
) -> Markup:
    """A column's effect as a ratio, if the link gives one that says it all; else as its curve."""
    if len(curve.points) < 2:  # only its missing values have an effect
        return say("{} has the same value wherever it is known.", curve.column)
    model = columns.model
    comparison = None if _quantity(model) is None else _comparison(columns, curve, coefficients)
    if comparison is None:
        return _curve_statement(columns, curve)
    condition, coefficient = comparison
    event = outcome(model, model.linear_predictor_names[0])
    if model.family.is_ordered:
        event = say("{} is in a higher class", model.target or "the target")
    link_words = model.family.scale
    verb = "are" if link_words.is_plural else "is"
    ratio = Markup("<strong>{}</strong>").format(coefficient.effect_text(is_ratio=True))
    form = f"Where {{}}, the {link_words.quantity} that {{}} {verb} {{}} times as high"
    sentence = say(form, condition, event, ratio)
    if not (fit and _has_tests(fit) and coefficient.limits):
        return sentence + "."
    interval = coefficient.interval_text(is_ratio=True)
    sentence += f" ({level_text(fit.confidence)} interval {interval})."
    low, high = coefficient.limits
    if low <= 0 <= high:
        subject = "they" if link_words.is_plural else "it"
        sentence += f" The data do not settle whether {subject} {verb} higher or lower."
    return sentence


def _comparison(
    columns: Predictors, curve: EffectCurve, coefficients: dict[str, ScaledCoefficient]
) -> tuple[Markup, ScaledCoefficient] | None:
    """If one coefficient says all about a column: what it compares, and that coefficient.

    The comparison is a clause such as "age is higher by 10" or "plan is pro rather than basic".
    """
    column = curve.column
    terms = columns.terms_of(column)
    if len(terms) != 1 or terms[0].columns() != [column]:
        return None
    factor = terms[0].factors[0]
    name = terms[0].name
    condition = None
    if isinstance(factor, Category):
        levels = columns.terms.category[column].levels
        if factor.reference is None or len(levels) != 2:
            return None
        level = levels[1 - factor.reference]
        condition = say("{} is {} rather than {}", column, level, levels[factor.reference])
        name = f"{factor.name}[T.{level}]"
    elif name == column and curve.points.tolist() == [0, 1]:
        condition = say("{} is {} rather than {}", column, "1", "0")
    coefficient = coefficients.get(name)
    if coefficient is None or coefficient.effect is None or coefficient.meaning.kind != "alone":
        return None
    if condition is None:
        step = amount(coefficient.meaning.step)
        change = f"higher by {step}"
        if name in columns.terms.dates:
            change = f"{counted(step, 'day')} {'later' if name in columns.dates else 'longer ago'}"
        condition = say(f"{{}} is {change}", name)
    return condition, coefficient


def _in_typical_row(model: Model) -> str:
    return "In a typical row" if model.groups.has_absolute_risks else "Paired with a typical row"


def _where_missing(model: Model, curve: EffectCurve) -> Markup:
    """The probability where a column is missing or a special code, which may be why it matters."""
    opening = _in_typical_row(model)
    return Markup().join(
        say(f" {opening} where {{}} is {cause}, the probability is {percent(p)}.", curve.column)
        for cause, p in curve.at_missing.items()
    )


def _curve_statement(columns: Predictors, curve: EffectCurve) -> Markup:
    """The probability along a column's main line, and along the line that is least like it.

    A column in an interaction has a line for each of some values of its partner, `curve.split`. The
    main line is the one whose probabilities range most widely.
    """
    model = columns.model
    main = curve.main
    if main is None:
        return say("{} moves the predictions, in a way that no one curve shows.", curve.column)
    event = outcome(model, model.class_names[curve.k])
    course = say("the probability that {} is {}.", event, _along(columns, curve, main, main))
    caveat = say("In the model, {} interacts with {}.", curve.column, listing(curve.partners))
    opening = _in_typical_row(model)
    if not curve.split:
        sentence = say(opening + ", {}", course)
        return say("{} {}", sentence, caveat) if curve.partners else sentence
    sentence = caveat + say(f" {opening} where {{}} is {{}}, {{}}", curve.split, main.label, course)

    def difference_in_shape(line: Series) -> float:
        return float(np.ptp(np.interp(main.x, line.x, line.y) - main.y))

    other = max(curve.finite_lines, key=difference_in_shape)
    if other is main:
        return sentence
    other_course = _along(columns, curve, other, main)
    return sentence + say(" Where {} is {}, it is {}.", curve.split, other.label, other_course)


def _probability_at(line: Series, point: int) -> str:
    """The probability at one point of a line, with its confidence limits if it has any."""
    probability = percent(line.y[point])
    if line.limits is None or np.isnan(line.limits[0, point]):
        return probability
    low, high = map(percent, line.limits[:, point])
    return f"{probability} <small>({low} to {high})</small>"


def _along(columns: Predictors, curve: EffectCurve, line: Series, main: Series) -> Markup:
    """A line's probabilities as a phrase, such as "10% where age is 20 and 35% at 80".

    For a category, they are at the levels where the `main` line is highest and lowest. For a
    number, they are at both ends, and at any peak or trough that lies clearly beyond both.
    """
    if curve.levels:
        lowest, highest = np.argsort(main.y, kind="stable")[[0, -1]]
        form = f"{_probability_at(line, highest)} where {{}} is {{}}, "
        form += f"and {_probability_at(line, lowest)} where it is {{}}"
        return say(form, curve.column, curve.levels[highest], curve.levels[lowest])
    y = line.y
    last = len(y) - 1
    ends = y[[0, last]]
    least_turn = _LEAST_TURN * np.ptp(y)
    turns = []
    if y.max() > ends.max() + least_turn:
        turns.append(int(y.argmax()))
    if y.min() < ends.min() - least_turn:
        turns.append(int(y.argmin()))

    def value(point: int) -> str:
        return columns.value_text(curve.column, float(line.x[point]), float(np.ptp(curve.points)))

    form = f"{_probability_at(line, 0)} where {{}} is {value(0)}"
    for turn in sorted(turns):
        form += f", {_probability_at(line, turn)} at {value(turn)}"
    return say(f"{form} and {_probability_at(line, last)} at {value(last)}", curve.column)
