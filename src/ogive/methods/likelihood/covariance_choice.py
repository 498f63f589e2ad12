"""Which standard errors a fit gets, given its weights, its design and its counts."""

from dataclasses import replace

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.errors import InputError, option
from ogive.inference.covariance import Covariance
from ogive.inference.estimate import Estimate
from ogive.inference.fit_description import OfUnboundedFit
from ogive.inference.influence import LikelihoodInfluence
from ogive.inference.mixed_covariance import mixed_covariance
from ogive.inference.sampling_units import SamplingUnits
from ogive.inference.sandwich import (
    Dispersion,
    clustered,
    overdispersed,
    sandwich,
    survey_covariance,
)
from ogive.methods.preparation.problem import Problem
from ogive.methods.preparation.request import MaximumLikelihood
from ogive.model.families.parameters import ParameterLayout


def covariance_of(
    estimate: Estimate, problem: Problem, method: MaximumLikelihood, dispersion: Dispersion | None
) -> Covariance:
    """That of one estimate. `dispersion` is that of its counts, if it has any."""
    rows = problem.source.rows
    roles = problem.source.roles
    classical = problem.request.classical
    each = observation_weights(problem)
    if each is not None:
        each = each[: estimate.likelihood.data.n_classes]
    influence = LikelihoodInfluence(estimate, each)
    groups = problem.model_spec.groups
    is_sampled_in_sets = groups.conditioned_on and not rows.are_counts
    if rows.clusters is not None and (roles.strata or roles.cluster or is_sampled_in_sets):
        units = SamplingUnits.of_clusters(rows.clusters, rows.strata)
        if roles.strata:
            return survey_covariance(estimate, units, influence, classical)
        return clustered(estimate, units, influence, classical, method.cov)
    if method.cov or not has_plain_weights(problem):
        return sandwich(estimate, influence, method.cov or "HC0", classical)
    if groups.has_variance_components and not classical:
        return mixed_covariance(estimate)
    if dispersion and dispersion.is_excessive and not classical:
        return overdispersed(estimate, dispersion)
    return Covariance()


def as_unbounded(estimate: Estimate, covariance: Covariance, problem: Problem) -> Covariance:
    """The covariance with the matrix that these coefficients have in the `unbounded` fit."""
    assert problem.unbounded is not None
    wider = problem.unbounded
    labels = problem.model_spec.features.labels()
    groups = problem.model_spec.family.parameter_groups(problem.model_spec.class_names)
    layout = ParameterLayout(groups, len(estimate.basis.places), problem.request.fit_intercept)
    keys = layout.names([labels[j] for j in estimate.basis.places])
    place_of = {(row.label, row.term): j for j, row in enumerate(wider.coefficients)}
    if wider.inference is None or not place_of.keys() >= set(keys):  # a held term aliased another
        return covariance
    places = [place_of[key] for key in keys]
    to_working = np.linalg.inv(estimate.working_to_values)
    matrix = to_working @ wider.inference.matrix[np.ix_(places, places)] @ to_working.T
    return replace(covariance, matrix=matrix, kind=OfUnboundedFit(covariance.kind))


def has_plain_weights(problem: Problem) -> bool:
    """Whether every observation weighs 1, without which the loss is no likelihood."""
    return problem.source.rows.are_counts and problem.class_factors is None


def observation_weights(problem: Problem) -> Floats | None:
    """Where weights are counts, the weight of one observation in each class."""
    rows = problem.source.rows
    factors = problem.class_factors
    if rows.weights is None or not rows.are_counts:
        return None
    if factors is not None and problem.model_spec.family.one_vs_rest_classes:
        raise InputError(
            f"With counts and {option('class_weight')}, a model of one class against the rest "
            "has no sandwich errors: the rest mixes observations of unequal weight."
        )
    return np.ones(len(problem.model_spec.classes)) if factors is None else factors
