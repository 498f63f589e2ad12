"""Comparing nested models, and correcting a fit's measures for optimism."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.errors import InputError
from ogive.inference.estimate import Estimate, maximum_likelihood
from ogive.inference.intervals import Inference
from ogive.methods.preparation.problem import Problem
from ogive.model.model import ModelSpecification
from ogive.solve.objectives.data import Block, Data

_NOT_NESTED = "The models are not nested, so no test applies. Compare their AIC."


def comparable_estimates(estimates: list[Estimate], problems: list[Problem]) -> Iterator[Estimate]:
    """Each estimate, fitted again if the last one's likelihood is found in another way."""
    for smaller, larger in pairwise(problems):
        _require_same_rows(smaller.data, larger.data)
        _require_same_kind(smaller.model_spec, larger.model_spec)
    largest = estimates[-1].likelihood.data.subsample
    for estimate, problem in zip(estimates, problems, strict=True):
        rows, request = estimate.likelihood.data.subsample, problem.request
        if (family := rows.family.comparable(rows, largest)) is rows.family:
            yield estimate
        else:
            data = problem.data.relabelled(family, np.arange(family.n_classes))
            yield maximum_likelihood(data, request.fit_intercept, request.solver)


def nested_tests(
    estimates: list[Estimate], problems: list[Problem], inferences: list[Inference]
) -> list[tuple[int, float, float, float]]:
    """The degrees of freedom, chi-squared, p and scale of each model against the one before.

    The scale is the added terms' variance over the model-based one, by which p divides chi-squared.
    """
    tests = []
    for k, (small, large) in enumerate(pairwise(estimates)):
        _require_nested(small, large, problems[k], problems[k + 1])
        df = large.size - small.size
        chi2 = 2 * (large.loglik - small.loglik)
        inference = inferences[k + 1]
        added = _added_combinations(inference.estimate, problems[k], problems[k + 1])
        p = inference.likelihood_ratio_p(max(chi2, 0.0), df, added) if df else np.nan
        scale = inference.covariance.design_effect(added, inference.estimate) if len(added) else 1.0
        tests.append((df, chi2, p, scale))
    return tests


def _added_combinations(large: Estimate, smaller: Problem, larger: Problem) -> Floats:
    """The larger model's coefficients whose names the smaller lacks."""
    known = set(smaller.model_spec.features.labels())
    labels = larger.model_spec.features.labels()
    places = np.flatnonzero([label not in known for label in labels])
    return large.working_to_values[large.value_indices(places)]


def _require_same_kind(inner: ModelSpecification, outer: ModelSpecification) -> None:
    """Both must have one likelihood, in which the larger has all the smaller's random effects."""
    if (
        inner.family.name != outer.family.name
        or inner.groups.conditioned_on != outer.groups.conditioned_on
    ):
        raise InputError("The models have different kinds of likelihood, so no test applies.")

    def effects(outline: ModelSpecification) -> list[set[tuple[str, str]]]:
        return [
            {(grouping.name, label) for label in terms.labels()[grouping.first :]}
            for grouping, terms in outline.terms.varying
        ]

    if not all(any(own <= other for other in effects(outer)) for own in effects(inner)):
        raise InputError(_NOT_NESTED)


def _require_same_rows(inner: Data, outer: Data) -> None:
    if inner.n_rows != outer.n_rows:
        raise InputError(
            f"The models were fitted to different rows, {inner.n_rows:,} and "
            f"{outer.n_rows:,}. Drop the rows with gaps in either model's columns first."
        )
    same = np.array_equal(inner.class_totals, outer.class_totals)
    if isinstance(inner, Block) and isinstance(outer, Block):
        same = np.array_equal(inner.labels, outer.labels)
        same = same and np.array_equal(inner.row_weights, outer.row_weights)
    if not same:
        raise InputError("The models were fitted to different targets or weights.")


def _require_nested(small: Estimate, large: Estimate, smaller: Problem, larger: Problem) -> None:
    """A random point of the smaller model must be a point of the larger one."""
    inner, outer = smaller.data.subsample, large.likelihood.data.subsample
    if inner.n_rows < smaller.data.n_rows or outer.n_rows < larger.data.n_rows:
        # Each stream has a sample of its own, with only its own columns.
        if not {*smaller.model_spec.terms.columns()} <= {*larger.model_spec.terms.columns()}:
            raise InputError(_NOT_NESTED)
        inner = larger.source.rows.block(smaller.model_spec)
    if not inner.family.rows_are_independent:
        inner = inner.with_design(inner.family.informative_design(inner))
    shift = small.covariance_root @ np.random.default_rng(0).standard_normal(len(small.values))
    coef = replace(small, point=small.point._replace(x=shift)).coefficients(inner.shape[1])
    scores = inner.linear_predictors(coef)[:, -1]
    scores = scores - (0.0 if outer.offset is None else outer.offset)
    free, design = slice(int(not large.likelihood.fit_intercept), None), outer.design
    gram = design.gram(np.arange(design.n_rows), np.ones(design.n_rows))[free, free]
    coef, units = np.zeros((1, design.width)), np.sqrt(gram.diagonal())
    pull = design.sums(scores)[0, free]
    coef[0, free] = np.linalg.solve(gram / units / units[:, None], pull / units) / units
    if np.linalg.norm(design.linear_predictors(coef) - scores) > 1e-6 * np.linalg.norm(scores):
        raise InputError(_NOT_NESTED)
