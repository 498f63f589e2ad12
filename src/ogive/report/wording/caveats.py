"""What the reader of a report must not conclude from its kind of model."""

from collections.abc import Iterator

from ogive.inference.effect_results import EffectScale
from ogive.inference.estimation_facts import PenalisedEstimator, SearchEstimator
from ogive.inference.findings import FilledValuesBias
from ogive.inference.results import Fit
from ogive.model.model import Model
from ogive.report.formatting import listing, say
from ogive.report.wording.words import capitalised, effect


def caveats(fit: Fit | None, model: Model) -> Iterator[str]:
    """The sentences, some with markup. `fit` is None for a model that came without its fit."""
    effects = f"{effect(model)}s"
    if model.features.columns():
        yield "These are associations. They do not show what changing a column would do."
    if sets := model.groups.conditioned_on:
        yield say(
            "Rows are compared only within their sets of {}, so the model gives no absolute risks. "
            "A column's probabilities are those of being the case in a pair with a typical row.",
            sets,
        )
    if model.groups.has_variance_components:
        is_averaged = any(grouping.covariance_root for grouping in model.terms.random)
        typical = "is of a new group, with the mean risk of all" if is_averaged else "has none"
        yield f"{capitalised(effects)} are between rows with equal group effects."
        yield f"A typical row {typical}."
    if len(model.layers) > 1:
        yield f"A network has no {effects} or intervals: each column's part depends on the others."
    elif model.card is not None:
        yield "A scorecard is made for prediction, so its points have no intervals or tests."
    elif fit is None:
        yield "A saved model holds no intervals. They are in the report of its fit, if it had any."
    elif isinstance(fit.estimator, SearchEstimator):
        yield "A search chose the terms and shrank them, so there are no intervals or tests."
    elif isinstance(fit.estimator, PenalisedEstimator):
        null = EffectScale.of(model.family).null
        yield f"A penalty pulls the {effects} towards {null:g}, so there are no intervals or tests."
    elif fit.find(FilledValuesBias):
        yield f"Filling missing values can bias {effects}, so there are no intervals or tests."
    if fit and fit.aliased and not model.groups.has_intercept:
        yield say(
            "The sets and the other terms leave nothing to estimate {} from.", listing(fit.aliased)
        )
    elif fit and fit.aliased:
        yield say(
            f"The data cannot tell {{}} apart from earlier terms, whose {effects} stand for both.",
            listing(fit.aliased),
        )
