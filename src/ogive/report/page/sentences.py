"""The first screen: what is predicted, and how well.

What a model says, in sentences that claim no more than its kind of fit supports.
"""

from collections.abc import Iterator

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
from ogive.report.page.forest import Stepped
from ogive.report.page.performance import Predictions
from ogive.report.page.predictors import Predictors
from ogive.tables.formatting import counted

_RARE = 0.1  # of the rows, for the smaller of two classes


def purpose(found: Predictions) -> Markup:
    """What is predicted from what."""
    model = found.model
    target, used = model.target or "the target", model.features.columns()
    basis = listing(used) if len(used) <= 3 else say(f"{len(used):,} columns")
    if model.offset is not None:
        offset = say("the offset {}", model.offset)
        basis = say("{} and {}", basis, offset) if used else offset
    if groups := [own.name for own in model.terms.random]:
        effects = say("the effect of its {}", listing(list(dict.fromkeys(groups))))
        basis = say("{}, and {}", basis, effects) if basis else effects
    source = say(", from {}.", basis) if basis else say(", which is the same for every row.")
    if (event := model.family.event) is None:
        kind = "ordered classes" if model.family.is_ordered else "classes"
        sentence = f"The model gives the probability of each of the {len(model.classes):,} {kind}"
        return say(sentence + " of {}{}", target, source)
    names = target, model.class_names[event], model.class_names[1 - event], source
    if has_trials(model):
        sentence = "The model gives the probability that {0}{1} "
        sentence += f"That is so for {percent(found.shares[event])} of the trials in {{2}}."
        return say(sentence, outcome(model, names[1]), source, Markup.escape(found.rows.name))
    if sets := model.groups.conditioned_on:
        sentence = (
            "Within each set of {4}, the model gives each row's chance that its {0} is {1}{3}"
        )
        return say(sentence, *names, sets)
    sentence = "The model gives the probability that {0} is {1} rather than {2}{3} "
    sentence += f"It is {{1}} in {percent(found.shares[event])} of {{4}}."
    return say(sentence, *names, Markup.escape(found.rows.name))


def ranking_leads(model: Model, metrics: Metrics) -> bool:
    """Whether accuracy says little: one answer is nearly always right, or none is given."""
    supports = [row.support for row in metrics.per_class]
    is_apt = min(supports) <= _RARE * sum(supports) or model.card
    return not model.groups.has_absolute_risks or bool(is_apt and metrics.lift)


def figures(found: Predictions, metrics: Metrics) -> Iterator[Statistic]:
    """How well it predicts, beside what needs no model."""
    model = found.model
    supports = [row.support for row in metrics.per_class]
    if metrics.auc is not None:
        pair = "a class against the rest"
        if model.positive_name:
            pair = (
                "a case and a control of one set"
                if not model.groups.predicts_rowwise
                else "two rows of different classes"
            )
        meaning = f"How often it ranks {pair} the right way round. Guessing gets 0.5."
        if (
            model.groups.has_variance_components
            and abs((alone := found.auc_without_groups()) - metrics.auc) > 0.005
        ):
            meaning += f" Without the groups' own effects it is {alone:.2f}."
        value = f"{metrics.auc:.{4 if 0.995 <= metrics.auc < 1 else 2}f}"
        yield Statistic("AUC" if model.positive_name else "Mean AUC", value, meaning)
    if not ranking_leads(model, metrics):
        meaning = say(
            f"Always answering {{}} gets {percent(max(supports) / sum(supports))}.",
            model.class_names[int(np.argmax(supports))],
        )
        if model.positive_name is not None and model.threshold != 0.5:
            meaning += say(
                f" It answers {{}} from a probability of {amount(100 * model.threshold)}% rather "
                f"than 50%, and finds {percent(metrics.recall)} of those rows.",
                model.positive_name,
            )
        yield Statistic("Accuracy", percent(metrics.accuracy), meaning)
    elif metrics.lift and model.positive_name:
        meaning = say(
            "The share of the {} rows that it holds. Guessing gets 10%.", model.positive_name
        )
        yield Statistic("Riskiest tenth", percent(metrics.lift[0].captured), meaning)
    if metrics.calibration_slope is not None:
        meaning = "1 is ideal. Lower means that it is too sure, and higher too timid."
        yield Statistic("Calibration slope", f"{metrics.calibration_slope:.2f}", meaning)


_MOST_SENTENCES = 5
_WIGGLE = 0.1  # of a curve's whole range: a smaller turn is not worth a mention


def outcome(model: Model, label: str) -> Markup:
    """That a row is of a class, as a clause."""
    if has_trials(model):
        return say("a trial is a " + ("success" if label == "1" else "failure"))
    return say("{} is {}", model.target or "the target", label)


def has_trials(model: Model) -> bool:
    """Whether its rows count successes and failures, which are the classes 1 and 0."""
    return str(model.target).startswith("cbind(") and model.class_names == ["0", "1"]


def _quantity(model: Model) -> str | None:
    """What a column multiplies, such as the odds of the event, if a sentence can name it."""
    family = model.family
    # Under an asymmetric link, an ordinal model's ratios are not of reaching a higher class.
    return None if family.is_ordered and not family.link.is_symmetric else family.scale.quantity


def on_reading_effects(model: Model, event: str | None) -> Markup:
    """How to read the forest plot. `event` is the clause for the one class that it is about."""
    naming = model.family.scale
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
    steps = "Each is for the step beside its term. The coefficient is for a step of 1, on the "
    return joined([naming.definition, direction, f"{steps}{naming.predictor} scale."])


def on_gaps(columns: Predictors) -> Iterator[str]:
    """What a card or a saved model did with the gaps and codes in some rows."""
    inputs, has_bins = columns.inputs, columns.model.card is not None
    for name, number in columns.terms.number.items():
        if number.gives_indicators or not np.any(inputs.missing.get(name, False)):
            continue
        gaps = np.isnan(inputs.cells(name))
        kinds = [
            ("gaps", gaps, number.fill),
            ("special codes", inputs.missing[name] & ~gaps, number.stand_in),
        ]
        for what, marked, value in kinds:
            if marked.any() and value is not None:
                how = (
                    "have bins of their own" if has_bins else f"were taken as {number.shown(value)}"
                )
                if not has_bins and columns.terms.indicators_of(name):
                    how += ", and given the effect that such rows had in training"
                yield _on_cells(what, name, marked, how)
    for name, category in columns.terms.category.items():
        if (
            category.missing_level is not None
            and (marked := inputs.codes[name] == category.missing_level).any()
        ):
            yield _on_cells("gaps", name, marked, "are a level of their own")


def _on_cells(what: str, name: str, marked: Mask, how: str) -> str:
    return f"The {what} in {name!r}, {percent(marked.mean())} of the rows, {how}."


def has_tests(fit: Fit) -> bool:
    """Whether the intervals can bear a claim: not after a penalty, a search or filled gaps."""
    return any(row.p is not None for row in fit.coefficients)


def statements(
    columns: Predictors, curves: list[EffectCurve], rows: dict[str, Stepped], fit: Results | None
) -> dict[str, Markup]:
    """What to say of the strongest columns. A pair is described from one side only."""
    told: dict[str, EffectCurve] = {}
    for found in curves:
        mirror = told.get(found.split) if found.split else None
        if len(told) < _MOST_SENTENCES and not (mirror and mirror.split == found.column):
            told[found.column] = found
    return {
        " and ".join(map(columns.label, filter(None, [name, found.split]))): _statement(
            columns, found, rows, fit
        )
        + _of_gaps(columns.model, found)
        for name, found in told.items()
    }


def _statement(
    columns: Predictors, found: EffectCurve, rows: dict[str, Stepped], fit: Results | None
) -> Markup:
    """A ratio where the link gives one that says it all; otherwise the probability's course.

    `rows` are the coefficients of a linear model by name, if a term has only one.
    """
    if len(found.points) < 2:  # only its gaps move the scores
        return say("{} has the same value wherever it is known.", found.column)
    model = columns.model
    naming = model.family.scale
    if _quantity(model) is None or (compared := _comparison(columns, found, rows)) is None:
        return _course(columns, found)
    where, row = compared
    event = outcome(model, model.linear_predictor_names[0])
    if model.family.is_ordered:
        event = say("{} is in a higher class", model.target or "the target")
    verb = "are" if naming.is_plural else "is"
    ratio = Markup("<strong>{}</strong>").format(row.effect_text(is_ratio=True))
    form = f"Where {{}}, the {naming.quantity} that {{}} {verb} {{}} times as high"
    sentence = say(form, where, event, ratio)
    if not (fit and has_tests(fit) and row.limits):
        return sentence + "."
    sentence += f" ({level_text(fit.confidence)} interval {row.interval_text(is_ratio=True)})."
    if row.limits[0] <= 0 <= row.limits[1]:
        subject = "they" if naming.is_plural else "it"
        sentence += f" The data do not settle whether {subject} {verb} higher or lower."
    return sentence


def _within(model: Model) -> str:
    return "In a typical row" if model.groups.has_absolute_risks else "Paired with a typical row"


def _of_gaps(model: Model, found: EffectCurve) -> Markup:
    """A filled column may owe its rank to its gaps or codes."""
    told = (
        say(
            f" {_within(model)} where {{}} is {cause}, the probability is {percent(p)}.",
            found.column,
        )
        for cause, p in found.gaps.items()
    )
    return Markup().join(told)


def _comparison(
    columns: Predictors, found: EffectCurve, rows: dict[str, Stepped]
) -> tuple[Markup, Stepped] | None:
    """If one coefficient says all about a column: what it compares, and its row."""
    name, own = found.column, columns.terms_of(found.column)
    if len(own) != 1 or own[0].columns() != [name]:
        return None
    factor, term, form = own[0].factors[0], own[0].name, "{} is {} rather than {}"
    where = say(form, name, "1", "0") if term == name and found.points.tolist() == [0, 1] else None
    if isinstance(factor, Category):
        levels = columns.terms.category[name].levels
        if factor.reference is None or len(levels) != 2:
            return None
        level, reference = levels[1 - factor.reference], levels[factor.reference]
        where, term = say(form, name, level, reference), f"{factor.name}[T.{level}]"
    row = rows.get(term)
    if row is None or row.effect is None or row.meaning.kind != "alone":
        return None
    step = amount(row.meaning.step)
    change = f"{counted(step, 'day')} later" if term in columns.dates else f"higher by {step}"
    return where or say(f"{{}} is {change}", term), row


def _course(columns: Predictors, found: EffectCurve) -> Markup:
    """Along the one line; or at the two of a partner's values under which it differs most."""
    model = columns.model
    if (main := found.main) is None:
        return say("{} moves the scores, in a way that no one curve shows.", found.column)
    event = outcome(model, model.class_names[found.k])
    course = say("the probability that {} is {}.", event, _along(columns, found, main, main))
    caveat = say("In the model, {} interacts with {}.", found.column, listing(found.partners))
    within = _within(model)
    if not found.split:
        sentence = say(within + ", {}", course)
        return say("{} {}", sentence, caveat) if found.partners else sentence
    sentence = caveat + say(f" {within} where {{}} is {{}}, {{}}", found.split, main.label, course)
    lines = found.whole_lines
    other = max(lines, key=lambda line: float(np.ptp(np.interp(main.x, line.x, line.y) - main.y)))
    if other is main:
        return sentence
    told = _along(columns, found, other, main)
    return sentence + say(" Where {} is {}, it is {}.", found.split, other.label, told)


def _chance(line: Series, k: int) -> str:
    """A probability on a line, with its interval if it has one."""
    if line.limits is None or np.isnan(line.limits[0, k]):
        return percent(line.y[k])
    return "{} <small>({} to {})</small>".format(*map(percent, [line.y[k], *line.limits[:, k]]))


def _along(columns: Predictors, found: EffectCurve, line: Series, main: Series) -> Markup:
    """A line at the levels where the `main` one is highest and lowest.

    Of a curve, the ends, and its highest and lowest points where they lie clearly beyond both.
    """
    if found.levels:
        low, high = np.argsort(main.y, kind="stable")[[0, -1]]
        form = f"{_chance(line, high)} where {{}} is {{}}, "
        form += f"and {_chance(line, low)} where it is {{}}"
        return say(form, found.column, found.levels[high], found.levels[low])
    y, span, last = line.y, float(np.ptp(found.points)), len(line.y) - 1
    slack, ends = _WIGGLE * np.ptp(y), y[[0, last]]
    turns = [int(y.argmax())] if y.max() > ends.max() + slack else []
    turns += [int(y.argmin())] if y.min() < ends.min() - slack else []

    def at(k: int) -> str:
        return columns.value_text(found.column, float(line.x[k]), span)

    between = "".join(f", {_chance(line, k)} at {at(k)}" for k in sorted(turns))
    form = f"{_chance(line, 0)} where {{}} is {at(0)}{between} and {_chance(line, last)} at "
    return say(form + at(last), found.column)
