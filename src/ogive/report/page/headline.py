"""The first screen: what is predicted, and how well."""

from collections.abc import Iterator

import numpy as np
from markupsafe import Markup

from ogive.inference.metrics import Metrics
from ogive.model.model import Model
from ogive.report.blocks import Statistic
from ogive.report.formatting import amount, listing, percent, say
from ogive.report.page.predictions import Predictions
from ogive.report.page.sentences import has_trials, outcome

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
                if not model.groups.rows_are_scored_apart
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
