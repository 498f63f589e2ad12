"""The method in plain sentences, each of which is true of the one fit."""

from collections.abc import Iterator, Sequence

import numpy as np

from ogive.pipeline import Problem
from ogive.pipeline.spec import MaximumLikelihood
from ogive.results import Results
from ogive.tables import counted, spell
from ogive.terms import Curve, Matrix
from ogive.version import __version__

_MOST_NAMES = 100


def joined(names: Sequence[str]) -> str:
    """As a list in a sentence, with semicolons if the names have commas."""
    if len(names) > _MOST_NAMES:
        names = [*names[: _MOST_NAMES - 1], f"{len(names) - _MOST_NAMES + 1:,} more"]
    mark = "; " if any(", " in name for name in names) else ", "
    return " and ".join(filter(None, [mark.join(names[:-1]), *names[-1:]]))


def methods_paragraph(problem: Problem, results: Results) -> str:
    """For the methods section of a paper."""
    sentences = [_what(results), *how_estimated(problem, results), *_further(problem, results)]
    sentences += [rows_used(problem, results), f"We used ogive {__version__}."]
    return " ".join(sentences)


def _what(results: Results) -> str:
    model, named = results.model, results.label_of
    target, features = named(str(model.target)), model.features
    if (event := model.family.event) is not None:
        target += f" ({model.class_names[event]} against {model.class_names[1 - event]})"
    elif model.family.is_ordered:
        target += f" ({' < '.join(model.class_names)})"
    if isinstance(features, Matrix):
        return f"We modelled {target} on {counted(features.n_columns, 'feature')}."
    terms, labels, aliased = [], features.labels(), set(results.aliased)
    for term, at in features.placed():
        if term.is_indicator or aliased.issuperset(labels[at]):
            continue
        parts = []
        for factor in term.factors:
            is_spline = factor.name.startswith(("rcs(", "ns("))
            if is_spline and isinstance(factor, Curve) and isinstance(factor.expression, str):
                knots = joined([f"{knot:.4g}" for knot in factor.breaks])
                parts.append(
                    f"{named(factor.expression)} (a restricted cubic spline with knots at {knots})"
                )
            else:
                parts.append(named(getattr(factor, "column", factor.name)))
        terms.append(parts[0] if len(parts) == 1 else f"the interaction of {' with '.join(parts)}")
    offset = "" if model.offset is None else f", with {named(model.offset)} as an offset"
    return f"We modelled {target} on {joined(terms) or 'a constant'}{offset}."


def _kind(problem: Problem) -> str:
    family = problem.outline.family
    if problem.outline.groups.conditioned_on:
        return "conditional logistic regression"
    if problem.outline.groups.has_variance_components:
        return "mixed-effects logistic regression"
    if problem.source.rows.repeats is not None:
        return "binomial logistic regression of the counts"
    kinds = {"softmax": "multinomial", "ordinal": "proportional-odds"}
    if family.event is not None:
        return "logistic regression"
    if family.name in kinds:
        return f"{kinds[family.name]} logistic regression"
    return f"logistic regression ({family.title})"


def how_estimated(problem: Problem, results: Results) -> Iterator[str]:
    """The kind of model, its estimate, its weights and its intervals."""
    roles, named = problem.source.roles, results.label_of
    if not isinstance(problem.spec.method, MaximumLikelihood):
        yield f"The model is for prediction, and has no intervals or tests. {results.method}"
        if roles.cluster:
            yield f"Rows of one {named(roles.cluster)} were not taken as independent."
        yield from _weights_and_signs(problem, results)
        return
    way = "maximum likelihood"
    if results.method.startswith("Firth"):
        way = "Firth's penalised likelihood"
    elif roles.matched:
        rows = problem.source.rows
        sets = rows.table.levels(roles.matched).codes
        sizes, cases = np.bincount(sets), np.bincount(sets, rows.labels)
        count = np.count_nonzero((cases > 0) & (cases < sizes))
        way = f"the exact likelihood within the {count:,} sets of {named(roles.matched)}"
        way += " that have both outcomes" if count < np.count_nonzero(sizes) else ""
    elif results.bias and results.bias.remedy == "conditioning":
        way = f"the conditional likelihood within the levels of {named(str(results.bias.column))}"
    elif roles.sampling_weights:
        way = "maximum pseudo-likelihood"
    elif results.variance_components:
        way += f" with {results.variance_components[0].integration.value}"
    if results.bias and results.bias.remedy == "correction":
        way += " with a correction of its first-order bias"
    elif results.bias and results.bias.remedy == "uncoded rows":
        way += " on the rows without special codes, and then on all rows for the codes' indicators"
    yield f"The model is {_kind(problem)}, fitted by {way}."
    if effects := [
        f"{'an intercept' if r.term == 'Intercept' else f'a slope of {r.term}'} by {named(r.group)}"
        for r in results.random
    ]:
        yield f"Its random effects are {joined(effects)}."
    if results.separated:
        prior = "" if "Firth" in way else ", so those terms have a weak normal prior"
        yield f"The outcomes were separated by {joined(_terms_with(results))}{prior}."
    yield from _weights_and_signs(problem, results)
    yield from _gaps(problem, results)
    yield from _intervals(problem, results)


def _weights_and_signs(problem: Problem, results: Results) -> Iterator[str]:
    named = results.label_of
    if weights := problem.source.roles.sampling_weights:
        yield f"Rows are weighted by the sampling weights in {named(weights)}."
    if problem.class_factors is not None:
        yield "The classes are reweighted."
    for sign, way in ((1, "rise"), (-1, "fall")):
        if names := [named(name) for name, own in problem.spec.signs.items() if own == sign]:
            yield f"The risk was allowed only to {way} with {joined(names)}."


def _terms_with(results: Results) -> list[str]:
    """The terms that have separated coefficients. A reference level's separation moves them all."""
    terms = results.model.terms
    labels, separated = terms.labels(), set(results.separated)
    own = (term for term, at in terms.placed() if not separated.isdisjoint(labels[at]))
    return [
        " with ".join(map(results.label_of, term.columns())) for term in own
    ] or results.separated


def _gaps(problem: Problem, results: Results) -> Iterator[str]:
    count = 1 + len(problem.imputations)
    for number in getattr(results.model.features, "numbers", ()):
        if number.special:
            codes = joined([*map(spell, number.special)])
            has_indicator = any(
                gap.special for gap in results.model.terms.indicators_of(number.column)
            )
            how = "fitted by an indicator" if has_indicator else "replaced by the mean"
            column = results.label_of(number.column)
            yield f"In {column}, {codes} stood for no value, and was {how}."
    if problem.spec.missing == "fill":
        yield "Any missing values were filled and given indicators."
    elif problem.spec.missing == "impute" and count > 1:
        yield (
            f"Missing predictors were imputed {count} times by chained equations compatible with "
            "the fitted model (Bartlett et al., 2015), and the results were pooled by Rubin's "
            "rules."
        )
    elif count > 1:
        yield f"Results from {count:,} imputed tables were pooled by Rubin's rules."


def _intervals(problem: Problem, results: Results) -> Iterator[str]:
    covariance = results.covariance
    if covariance is None or not any(row.low is not None for row in results.coefficients):
        yield "Its coefficients have no confidence intervals."
        return
    roles = problem.source.roles
    if column := roles.cluster or (roles.sampling_weights and roles.matched):
        yield f"Rows of one {results.label_of(column)} were not taken as independent."
    is_overdispersed = results.count_dispersion and results.count_dispersion.is_excessive
    if is_overdispersed and covariance.is_robust and not results.variance_components:
        yield "The standard errors allow for overdispersion."
    sources = [covariance.name] if covariance.name else []
    if covariance.uses_t:
        freedom = covariance.freedom_name or f"{covariance.freedom:,.0f} degrees of freedom"
        sources.append(f"the t distribution with {freedom}")
    basis = " and ".join(sources)
    if not results.n_profiled:
        yield f"The 95% confidence intervals are Wald's{f', from {basis}' if basis else ''}."
        return
    how = "from the profile likelihood"
    if results.n_profiled < sum(row.low is not None for row in results.coefficients):
        how += " for the separating terms and Wald's for the others"
    how += f", scaled to {basis}" if basis else ""
    is_firth = results.method.startswith("Firth")
    p = "the penalised likelihood ratio's" if is_firth else "Wald's"
    yield f"The 95% confidence intervals are {how}, and p-values are {p}."


def _further(problem: Problem, results: Results) -> Iterator[str]:
    if results.tests:
        kind = "Wald" if results.tests_are_wald else "likelihood-ratio"
        yield f"Whole terms were tested by {kind} tests."
    if results.proportional_odds:
        yield "Proportional odds were tested term by term, by the likelihood ratio."
    if risks := [row.risk_ratio for row in results.contrasts if row.risk_ratio]:
        within = f", within each level of {results.label_of(results.by)}" if results.by else ""
        limits = ", with intervals by the delta method" if any(r.low for r in risks) else ""
        yield f"Risks were standardised to the rows analysed{within}{limits}."
        if limits and not problem.spec.classical:
            yield "The rows' own sampling variance was included wherever it added a tenth or more."
        if results.by and (problem.source.rows.table.levels(results.by).codes < 0).any():
            yield f"Rows without a value of {results.label_of(results.by)} are in no level."
        if problem.class_factors is not None:
            yield (
                "They are the risks of the reweighted classes, and not of the sample."
                if problem.spec.classical
                else "The intercept was corrected for the class weights, so they are the sample's."
            )
        if results.variance_components:
            yield (
                "They hold each group at its fitted effect."
                if problem.spec.classical
                else "They are averaged over the groups' effects."
            )
    for column, curve in {curve.column: curve for curve in results.curves}.items():
        tests = "any effect" + ("" if curve.p_nonlinear is None else " and of curvature")
        tests = "" if curve.p_overall is None else f", with Wald tests of {tests}"
        yield (
            f"Odds ratios along {results.label_of(column)} are against "
            f"{curve.place(curve.reference)}{tests}."
        )


def rows_used(problem: Problem, results: Results) -> str:
    """How many rows were analysed, held out and dropped."""
    source = problem.source
    sentence = f"The analysis has {counted(results.n, 'row')}"
    held = results.holdout.n if results.holdout else 0
    if source.rows.weights is not None and source.rows.are_counts:
        noun = "observation" if source.rows.repeats is None else "trial"
        sentence += f", which hold {counted(round(source.total_weight), noun)}"
        if results.holdout:
            held = round(sum(own.support for own in results.holdout.per_class))
    if held:
        sentence += f"; {held:,} more were held out for validation"
    if not results.dropped_rows:
        return f"{sentence}, and none was excluded."
    causes = {why: count for why, count in source.census.dropped.items() if count}
    is_explained = sum(causes.values()) == results.dropped_rows
    are_gaps = all(cause.startswith(("with gaps", "without a value")) for cause in causes)
    why = "for missing values" if is_explained and are_gaps else "as incomplete or unusable"
    return f"{sentence}. We excluded {results.dropped_rows:,} more {why}."
