"""Choose the covariance of a maximum-likelihood estimate, and so its standard errors.

The first row that applies decides. The option `classical`, which asks for R's and Stata's numbers,
skips the last two rows.

| The fit has | Covariance |
|---|---|
| Strata, a finite population, or a domain of weighted clusters | The survey design's |
| Clusters in one way or two, or matched sets with sampling weights | Cluster-robust sandwich |
| The option `cov`, sampling weights or class weights | Sandwich |
| Random effects | One that allows for their estimated variances |
| Overdispersed binomial counts | One that allows for the overdispersion |

Otherwise it is the model's own: the inverse of the information.
"""

from dataclasses import replace

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.errors import InputError, option
from ogive.inference.covariance import Covariance
from ogive.inference.estimate import Estimate
from ogive.inference.fit_description import OfUnboundedFit
from ogive.inference.gee import GeeEstimate, GeeInfluence
from ogive.inference.influence import ClusterInfluence, LikelihoodInfluence
from ogive.inference.mixed_covariance import mixed_covariance
from ogive.inference.sandwich import Dispersion, overdispersed, sandwich, survey_covariance
from ogive.inference.two_way import over_clusters
from ogive.methods.preparation.problem import Problem
from ogive.methods.preparation.request import MaximumLikelihood
from ogive.model.families.parameters import ParameterLayout


def choose_covariance(
    estimate: Estimate, problem: Problem, method: MaximumLikelihood, dispersion: Dispersion | None
) -> Covariance:
    """The covariance that suits an estimate. `dispersion` is that of any binomial counts."""
    rows = problem.source.rows
    roles = problem.source.roles
    classical = problem.request.classical
    weight_by_class = observation_weights(problem)
    if weight_by_class is not None:
        weight_by_class = weight_by_class[: estimate.likelihood.data.n_classes]
    influence = LikelihoodInfluence(estimate, weight_by_class)
    groups = problem.model_spec.groups
    # Matched sets, on whose totals the likelihood is conditioned, with sampling weights.
    is_sampled_in_sets = groups.conditioned_on and not rows.are_counts
    is_survey = rows.strata is not None
    if rows.clusters is not None and (is_survey or roles.cluster or is_sampled_in_sets):
        units = rows.sampling_units(by_table_row=False)
        of_clusters: ClusterInfluence = influence
        if isinstance(estimate, GeeEstimate):
            of_clusters = GeeInfluence(estimate, influence.n_observations)
        if is_survey:
            return survey_covariance(estimate, units, of_clusters, classical)
        return over_clusters(estimate, units, of_clusters, classical, method.cov)
    if method.cov or not has_plain_weights(problem):
        return sandwich(estimate, influence, method.cov or "HC0", classical)
    if groups.has_variance_components and not classical:
        return mixed_covariance(estimate)
    if dispersion and dispersion.is_excessive and not classical:
        return overdispersed(estimate, dispersion)
    return Covariance()  # model-based


def unconstrained_covariance(
    estimate: Estimate, covariance: Covariance, problem: Problem
) -> Covariance:
    """Take the covariance of a sign-constrained estimate from the fit without constraints.

    That fit is `problem.unbounded`, which also has the terms that were held at zero. `covariance`
    is returned unchanged if that fit lacks one of this estimate's coefficients.
    """
    assert problem.unbounded is not None
    unconstrained = problem.unbounded
    labels = problem.model_spec.features.labels()
    groups = problem.model_spec.family.parameter_groups(problem.model_spec.class_names)
    layout = ParameterLayout(groups, len(estimate.basis.indices), problem.request.fit_intercept)
    keys = layout.names([labels[j] for j in estimate.basis.indices])
    index_of = {(row.label, row.term): j for j, row in enumerate(unconstrained.coefficients)}
    # That fit may have dropped a column as aliased with one of the terms held at zero here.
    if unconstrained.inference is None or any(key not in index_of for key in keys):
        return covariance
    indices = [index_of[key] for key in keys]
    # That fit's matrix is of the reported coefficients; a `Covariance` is in the solver's basis.
    to_working = np.linalg.inv(estimate.working_to_values)
    matrix = to_working @ unconstrained.inference.matrix[np.ix_(indices, indices)] @ to_working.T
    return replace(covariance, matrix=matrix, kind=OfUnboundedFit(covariance.kind))


def has_plain_weights(problem: Problem) -> bool:
    """Whether every observation weighs 1, as with no weights or with counts.

    Under sampling weights or class weights, the weighted loss is not a log-likelihood.
    """
    return problem.source.rows.are_counts and problem.class_factors is None


def observation_weights(problem: Problem) -> Floats | None:
    """Under frequency weights, the weight of one observation in each class; otherwise None."""
    rows = problem.source.rows
    factors = problem.class_factors
    if rows.weights is None or not rows.are_counts:
        return None
    if factors is not None and problem.model_spec.family.one_vs_rest_classes:
        raise InputError(
            f"With counts and {option('class_weight')}, a model of one class against the rest "
            "has no sandwich standard errors: the rest mixes observations of unequal weight."
        )
    return np.ones(len(problem.model_spec.classes)) if factors is None else factors
