"""The method in plain sentences, each of which is true of the one fit."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version

from ogive.inference.covariance import FEW_CLUSTERS
from ogive.inference.pooling import Pooled
from ogive.pipeline import Problem
from ogive.pipeline.spec import MaximumLikelihood
from ogive.results import Results
from ogive.tables import counted
from ogive.terms import Curve, Gap, Matrix

_MOST_TERMS = 15
_LAPLACE = "Laplace's approximation"


def _joined(names: Sequence[str]) -> str:
    if len(names) > _MOST_TERMS:
        names = [*names[: _MOST_TERMS - 1], f"{len(names) - _MOST_TERMS + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def methods_paragraph(problem: Problem, results: Results) -> str:
    """For the methods section of a paper."""
    sentences = [_what(results), *how_estimated(problem, results), *_further(results)]
    sentences += [rows_used(problem, results), f"We used ogive {version('ogive')}."]
    return " ".join(sentences)


def _what(results: Results) -> str:
    model, named = results.model, results.label_of
    target, features = named(str(model.target)), model.features
    if (event := model.family.event) is not None:
        target += f" ({model.class_names[event]} against {model.class_names[1 - event]})"
    if isinstance(features, Matrix):
        return f"We modelled {target} on {counted(features.n_columns, 'feature')}."
    terms = []
    for term in (term for term in features.terms if not isinstance(term.factors[0], Gap)):
        parts = []
        for factor in term.factors:
            is_spline = factor.name.startswith(("rcs(", "ns("))
            if is_spline and isinstance(factor, Curve) and isinstance(factor.expression, str):
                knots = _joined([f"{knot:.4g}" for knot in factor.breaks])
                parts.append(
                    f"{named(factor.expression)} (a restricted cubic spline with knots at {knots})"
                )
            else:
                parts.append(named(getattr(factor, "column", factor.name)))
        terms.append(parts[0] if len(parts) == 1 else f"the interaction of {' with '.join(parts)}")
    offset = "" if model.offset is None else f", with {named(model.offset)} as an offset"
    return f"We modelled {target} on {_joined(terms) or 'a constant'}{offset}."


def _kind(problem: Problem) -> str:
    family = problem.outline.family
    if problem.outline.matched:
        return "conditional logistic regression"
    if problem.source.roles.groups:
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
        return
    way = "maximum likelihood"
    if results.method.startswith("Firth"):
        way = "Firth's penalised likelihood"
    elif roles.matched:
        way = f"the exact likelihood within the sets of {named(roles.matched)}"
    elif roles.sampling_weights:
        way = "maximum pseudo-likelihood"
    elif results.variations:
        way += f" with {'adaptive quadrature' if len(results.random) == 1 else _LAPLACE}"
    yield f"The model is {_kind(problem)}, fitted by {way}."
    if effects := [
        f"{'an intercept' if r.term == 'Intercept' else f'a slope of {r.term}'} by {named(r.group)}"
        for r in results.random
    ]:
        yield f"Its random effects are {_joined(effects)}."
    if results.separated:
        prior = "" if "Firth" in way else ", so those terms have a weak normal prior"
        yield f"The outcomes were separated by {_joined(results.separated)}{prior}."
    if roles.sampling_weights:
        yield f"Rows are weighted by the sampling weights in {named(roles.sampling_weights)}."
    if problem.class_factors is not None:
        yield "The classes are reweighted."
    yield from _gaps(problem, results)
    yield from _intervals(problem, results)


def _gaps(problem: Problem, results: Results) -> Iterator[str]:
    count = 1 + len(problem.imputations)
    if problem.spec.missing == "fill":
        yield "Missing values were filled and given indicators, so there are no p-values."
    elif problem.spec.missing == "impute" and count > 1:
        yield (
            f"Missing predictors were imputed {count} times by chained equations that included the "
            "outcome, and the results were pooled by Rubin's rules."
        )
    elif count > 1:
        yield f"Results from {count:,} imputed tables were pooled by Rubin's rules."


def _intervals(problem: Problem, results: Results) -> Iterator[str]:
    roles, rows, method = problem.source.roles, problem.source.rows, problem.spec.method
    assert isinstance(method, MaximumLikelihood)
    if str(results.uncertainty).startswith("Profile"):
        p = "the penalised likelihood ratio's" if results.method.startswith("Firth") else "Wald's"
        yield f"The 95% confidence intervals are from the profile likelihood, and p-values are {p}."
        return
    errors, clusters = "", rows.numbered_clusters()
    if rows.strata is not None:
        strata = len(set(rows.strata.tolist()))
        errors = f"linearised errors for {len(rows.strata):,} sampling units in {strata:,} strata"
    elif clusters is not None and (roles.cluster or (roles.matched and roles.sampling_weights)):
        count, column = int(clusters.max()) + 1, str(roles.cluster or roles.matched)
        kind = "jackknife" if count < FEW_CLUSTERS else "sandwich"
        errors = f"{kind} errors for {count:,} clusters of {results.label_of(column)}"
    elif method.cov or roles.sampling_weights or problem.class_factors is not None:
        errors = f"robust ({method.cov or 'HC0'}) errors"
    covariance = results.inference and results.inference.covariance
    uses_t = covariance and (isinstance(covariance, Pooled) or covariance.freedom < float("inf"))
    basis = _joined([part for part in (errors, "the t distribution" if uses_t else "") if part])
    yield f"The 95% confidence intervals are Wald's{f', from {basis}' if basis else ''}."


def _further(results: Results) -> Iterator[str]:
    if results.tests:
        is_wald = results.inference and results.inference.covariance.is_robust
        yield f"Whole terms were tested by {'Wald' if is_wald else 'likelihood-ratio'} tests."
    if results.proportional_odds:
        yield "Proportional odds were tested term by term, by the likelihood ratio."
    if risks := [row.risk_ratio for row in results.contrasts if row.risk_ratio]:
        within = f", within each level of {results.label_of(results.by)}" if results.by else ""
        limits = ", with intervals by the delta method" if any(r.low for r in risks) else ""
        yield f"Risks were standardised to the rows analysed{within}{limits}."


def rows_used(problem: Problem, results: Results) -> str:
    """How many rows were analysed, held out and dropped."""
    source = problem.source
    sentence = f"The analysis has {counted(results.n, 'row')}"
    if source.rows.weights is not None and source.rows.are_counts:
        noun = "observation" if source.rows.repeats is None else "trial"
        sentence += f", which hold {counted(round(source.total_weight), noun)}"
    if results.holdout:
        sentence += f"; {results.holdout.n:,} more were held out for validation"
    if not results.dropped_rows:
        return f"{sentence}, and none was excluded."
    causes = [f"{count:,} {why}" for why, count in source.census.dropped.items() if count]
    is_explained = sum(source.census.dropped.values()) == results.dropped_rows
    detail = f": {_joined(causes)}" if is_explained else " as incomplete"
    verb = "row was" if results.dropped_rows == 1 else "rows were"
    return f"{sentence}. Another {results.dropped_rows:,} {verb} excluded{detail}."
