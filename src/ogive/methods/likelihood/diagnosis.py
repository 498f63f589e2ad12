"""The diagnostics of a fit by likelihood."""

from collections.abc import Iterable, Iterator
from typing import Final, Literal

import numpy as np

from ogive._util.diagnostic import Diagnostic
from ogive.inference.diagnostics import (
    Aliased,
    BiasRemoved,
    ComparedWithinSets,
    ConditionalOnGroups,
    FewGroups,
    MissingInformation,
    OrderedClasses,
    Overdispersion,
    ParallelSlopesAssumed,
    ProfileReplaced,
    SeparatedExtremeRows,
    Separation,
    SingularVariance,
    SlopesDiffer,
    SlopesFromUncodedRows,
    SlopesUntestable,
    SmallLevelsBias,
    StrataAlone,
    UncorrectedOverdispersion,
    Unestimable,
    ZeroVariance,
)
from ogive.inference.results import Fit
from ogive.inference.rubins_rules import Pooled
from ogive.methods.likelihood.term_tests import can_test_sharing
from ogive.methods.preparation.problem import Problem
from ogive.methods.preparation.request import MaximumLikelihood
from ogive.model.terms.matrix import Matrix

_FEWEST_GROUPS: Final = 5
# The larger rows' dispersion is reported where it is this many times that of all rows.
_LARGER_ROWS_VARY: Final = 1.1


def diagnose(
    fit: Fit, problem: Problem, method: MaximumLikelihood, n_set_aside: int
) -> Iterator[Diagnostic]:
    """All of them, given how many separated rows with extreme values were set aside."""
    if fit.separated:
        yield _separation(fit, problem)
    if n_set_aside:
        yield SeparatedExtremeRows(n_set_aside)
    if fit.unestimable:
        yield Unestimable(tuple(fit.unestimable), columns=_columns_of(fit, fit.unestimable))
    if fit.aliased:
        yield Aliased(tuple(fit.aliased), columns=_columns_of(fit, fit.aliased))
    roles = problem.source.roles
    if roles.strata and not (roles.cluster or roles.sampling_weights):
        yield StrataAlone(columns=(roles.strata,))
    yield from _bias(fit, method)
    yield from _overdispersion(fit)
    yield from _ordered_classes(fit)
    yield from _matched_sets(problem)
    yield from _random_effects(fit, problem)
    yield from _missing_information(fit)


def _columns_of(fit: Fit, names: Iterable[str]) -> tuple[str, ...]:
    """The table's columns behind some terms or coefficients."""
    if isinstance(terms := fit.model.features, Matrix):
        return ()
    wanted = set(names)
    labels = terms.labels()
    columns = (
        column
        for term, at in terms.placed()
        if term.name in wanted or not wanted.isdisjoint(labels[at])
        for column in term.columns()
    )
    return tuple(dict.fromkeys(columns))


def _separation(fit: Fit, problem: Problem) -> Separation:
    is_nominal = fit.inference is None or fit.inference.estimate.likelihood.is_nominal
    return Separation(
        tuple(fit.separating),
        "firth" if fit.is_firth else "prior",
        firth_is_possible=is_nominal and not (problem.imputations or fit.bias),
        columns=_columns_of(fit, fit.separated),
    )


def _bias(fit: Fit, method: MaximumLikelihood) -> Iterator[Diagnostic]:
    if (bias := fit.bias) is None:
        return
    if bias.remedy is not None:
        columns = () if bias.column is None else (bias.column,)
        yield BiasRemoved(bias.remedy, maximum_exists=not fit.separated, columns=columns)
    if bias.from_uncoded_rows:
        yield SlopesFromUncodedRows()
    if method.intervals == "profile" and not fit.find(SmallLevelsBias):
        yield ProfileReplaced()


def _overdispersion(fit: Fit) -> Iterator[Overdispersion]:
    if (dispersion := fit.count_dispersion) is None or not dispersion.is_excessive:
        return
    in_larger_rows = dispersion.by_trials > _LARGER_ROWS_VARY * dispersion.pearson
    factor = dispersion.by_trials if in_larger_rows else dispersion.pearson
    is_corrected = fit.covariance is not None and fit.covariance.is_robust
    kind = Overdispersion if is_corrected else UncorrectedOverdispersion
    yield kind(factor, dispersion.is_significant, in_larger_rows)


def _ordered_classes(fit: Fit) -> Iterator[Diagnostic]:
    if not (family := fit.model.family).is_ordered:
        return
    yield OrderedClasses()
    tests = fit.proportional_odds
    if tests is None and family.n_linear_predictors > 1:
        yield ParallelSlopesAssumed(fit.inference is not None and can_test_sharing(fit.inference))
    if differing := [test.term for test in tests or () if test.p is not None and test.p < 0.05]:
        yield SlopesDiffer(tuple(differing), columns=_columns_of(fit, differing))
    if crossing := [test.term for test in tests or () if test.chi2 is None]:
        yield SlopesUntestable(tuple(crossing), columns=_columns_of(fit, crossing))


def _matched_sets(problem: Problem) -> Iterator[ComparedWithinSets]:
    if (column := problem.model_spec.groups.conditioned_on) is None:
        return
    rows = problem.source.rows
    sets = rows.table.levels(column).codes
    has_first, has_second = (np.bincount(sets, rows.labels == k) > 0 for k in (0, 1))
    weights_count: Literal["sets", "members"] | None = None
    if rows.weights is not None and rows.are_counts and rows.repeats is None:
        weights_count = "sets" if rows.sets(column).counts is None else "members"
    yield ComparedWithinSets(
        n_sets=int(np.count_nonzero(has_first | has_second)),
        n_informative=int(np.count_nonzero(has_first & has_second)),
        weights_count=weights_count,
        columns=(column,),
    )


def _random_effects(fit: Fit, problem: Problem) -> Iterator[Diagnostic]:
    if not fit.variance_components:
        return
    for term, component in zip(fit.model.terms.random, fit.variance_components, strict=True):
        columns = tuple(key.column for key in term.keys)
        if not component.variance:
            yield ZeroVariance(term.label, columns=columns)
        elif component.is_singular:
            yield SingularVariance(term.label, columns=columns)
        if len(term.cells) < _FEWEST_GROUPS:
            yield FewGroups(
                term.name, len(term.cells), not problem.request.classical, columns=columns
            )
    yield ConditionalOnGroups()


def _missing_information(fit: Fit) -> Iterator[MissingInformation]:
    if fit.inference and isinstance(covariance := fit.inference.covariance, Pooled):
        shares = np.nan_to_num(
            covariance.missing_information(fit.inference.estimate.working_to_values)
        )
        term = fit.coefficients[shares.argmax()].term
        yield MissingInformation(float(shares.max()), term, columns=_columns_of(fit, [term]))
