"""What a reader of an unpenalised fit should be told."""

from collections.abc import Iterator

import numpy as np

from ogive.errors import option
from ogive.inference.pooling import Pooled
from ogive.inference.prior import SPREAD
from ogive.pipeline.problem import Problem
from ogive.pipeline.tests import can_test_sharing
from ogive.results import Fit
from ogive.tables import counted, listed


def about(fit: Fit, problem: Problem, set_aside: int) -> Iterator[str]:
    """All of it, given how many separated rows were set aside."""
    if fit.separated:
        yield _on_separation(fit, problem)
    if set_aside:
        yield (
            f"The estimate leaves out {set_aside:,} of the separated rows, whose huge cells would "
            "flatten a slope. The model may predict them badly. Check those cells."
        )
    if fit.unestimable:
        yield (
            f"{listed(fit.unestimable, 10)} would compare with a combination of values that no "
            "row has, and so have no odds ratios or tests. Merge some levels, or leave out a term "
            "that is constant within them."
        )
    if fit.aliased:
        cause = "" if problem.outline.groups.has_intercept else "the sets or with "
        yield f"Left out as aliased with {cause}earlier terms: {listed(fit.aliased, 10)}."
    roles = problem.source.roles
    if roles.strata and not (roles.cluster or roles.sampling_weights):
        yield (
            f"{option('strata')} only changes the errors, as a survey's design does. If rows were "
            f"matched within {roles.strata!r}, give {option('matched', roles.strata)} instead."
        )
    for remarks in (_on_bias, _on_dispersion, _on_order, _on_sets, _on_groups, _on_imputations):
        yield from remarks(fit, problem)


def _on_separation(fit: Fit, problem: Problem) -> str:
    instead = "Firth's estimate is finite; trust its intervals more than its odds ratios."
    if not fit.method.startswith("Firth"):
        prior = (
            f"terms concerned have a normal prior, whose spread is {SPREAD} in "
            "log-odds for a level or a number's standard deviation. Their sizes owe much to it."
        )
        instead = (
            f"Firth's estimate is impractical here, so the {prior} {option('firth', True)} insists "
            "on Firth's."
        )
        if (
            problem.imputations
            or fit.bias
            or (fit.inference and not fit.inference.estimate.likelihood.is_nominal)
        ):
            instead = f"The {prior}"
    return (
        f"The classes are separated by {listed(fit.separating, 10)}: some rows are predicted "
        f"perfectly, so maximum likelihood would send coefficients to infinity. {instead}"
    )


def _on_bias(fit: Fit, problem: Problem) -> Iterator[str]:
    # Under separation no maximum exists to be had.
    switch = "" if fit.separated else f"; {option('classical', True)} gives that estimate"
    if fit.bias and fit.bias.remedy == "conditioning":
        yield (
            f"The levels of {fit.bias.column!r} are many and small, so maximum likelihood would "
            f"exaggerate the other odds ratios{switch}. Those here compare rows within a level, "
            f"as {option('matched', fit.bias.column)} does without a coefficient for each."
        )
    elif fit.bias and fit.bias.remedy == "correction":
        yield (
            "With so many coefficients for these rows, maximum likelihood would exaggerate the "
            f"odds ratios{switch}. Those here have that bias taken off."
        )
    elif fit.bias and fit.bias.remedy == "uncoded rows":
        yield (
            "A row with a code is not adjusted for that column, and such rows would bias another "
            "odds ratio here. So only the codes' own coefficients come from them."
        )


def _on_dispersion(fit: Fit, problem: Problem) -> Iterator[str]:
    if (dispersion := fit.count_dispersion) is None or not dispersion.is_excessive:
        return
    verb = "are" if dispersion.is_significant else "may be"
    rows, factor = "they vary", dispersion.pearson
    if dispersion.by_trials > 1.1 * factor:
        rows, factor = "the larger rows vary", dispersion.by_trials
    finding = (
        f"The counts {verb} overdispersed: {rows} {factor:.3g} times as much as independent "
        "trials would, or else a term is missing."
    )
    if fit.covariance and fit.covariance.is_robust:
        yield f"{finding} The standard errors allow for it."
    else:
        yield f"{finding} The standard errors may be too small by a factor of {factor**0.5:.2g}."


def _on_order(fit: Fit, problem: Problem) -> Iterator[str]:
    if not (family := problem.outline.family).is_ordered:
        return
    names = [*map(repr, fit.model.class_names)]
    names = names if len(names) <= 12 else [*names[:3], "…", names[-1]]
    yield f"The classes rise as {' < '.join(names)}. An odds ratio over 1 favours higher ones."
    tests = fit.proportional_odds
    if tests is None and family.outputs > 1:
        is_testable = fit.inference and can_test_sharing(fit.inference)
        how = option("tests", True) if is_testable else "A plain fit, if it is not separated,"
        yield f"Each odds ratio is assumed to hold at every threshold. {how} tests that."
    if doubted := [test.term for test in tests or () if test.p is not None and test.p < 0.05]:
        yield (
            f"The odds ratios of {listed(doubted, 10)} seem to differ between thresholds, so each "
            f"is only an average. {option('multiclass', 'softmax')} lets them differ."
        )
    if crossed := [test.term for test in tests or () if test.chi2 is None]:
        yield (
            f"The odds of {listed(crossed, 10)} could not be tested: with slopes of their own, the "
            "thresholds cross in some rows, as where a level lacks a class."
        )


def _on_sets(fit: Fit, problem: Problem) -> Iterator[str]:
    if (column := problem.outline.groups.conditioned_on) is None:
        return
    rows = problem.source.rows
    sets = rows.table.levels(column).codes
    sides = [np.bincount(sets, rows.labels == k) > 0 for k in (0, 1)]
    count, useful = (
        int(np.count_nonzero(join(*sides))) for join in (np.logical_or, np.logical_and)
    )
    remark = f"Rows are compared within {counted(count, 'set')} of {column!r}."
    if rows.weights is not None and rows.are_counts and rows.repeats is None:
        noun = (
            "sets" if rows.sets(column).counts is None else "members, since they vary within sets"
        )
        remark += f" The weights count {noun}."
    if useful < count:
        remark += (
            f" {count - useful:,} of them have only one class, and add nothing to the fit or its "
            "metrics."
        )
    yield remark


def _on_groups(fit: Fit, problem: Problem) -> Iterator[str]:
    if not fit.variance_components:
        return
    for grouping, variation in zip(fit.model.terms.random, fit.variance_components, strict=True):
        if not variation.variance:
            yield (
                f"The variance of {grouping.label} is estimated as zero: the groups differ "
                "no more than chance explains."
            )
        elif variation.is_singular:
            yield (
                f"In {grouping.label}, a variance is estimated as zero or a correlation as one. "
                "The data do not support so many random terms, and fewer would fit as well."
            )
        if len(grouping.cells) < 5:
            cost = "errors may be too small" if problem.spec.classical else "intervals are wide"
            yield (
                f"There are only {len(grouping.cells)} groups of {grouping.name!r}, so their "
                f"variance is poorly known and the {cost}. Consider a plain term."
            )
    yield (
        "Odds ratios are between rows with equal group effects. The training rows are scored with "
        "their groups' own effects, so new groups will be predicted less well."
    )


def _on_imputations(fit: Fit, problem: Problem) -> Iterator[str]:
    if not (fit.inference and isinstance(covariance := fit.inference.covariance, Pooled)):
        return
    shares = np.nan_to_num(covariance.missing_shares(fit.inference.estimate.to_values))
    yield (
        f"Gaps account for up to {shares.max():.0%} of a coefficient's variance, in "
        f"{fit.coefficients[shares.argmax()].term!r}. The metrics are those of the first completed "
        "table."
    )
