"""A mixed model's risks averaged over its groups' distribution, and what their errors need.

Such a risk depends on the effects' covariances as well as on the coefficients. Derivatives *by the
covariances* have a last axis for all their entries: grouping after grouping, row by row.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ogive.arrays import Floats
from ogive.families import Link
from ogive.families.mixed.likelihood import Joint
from ogive.inference.estimate import Estimate
from ogive.model import Model
from ogive.model.averaging import averaged_predictors, averaged_risk_derivatives, effect_variances
from ogive.terms import Inputs


def is_averaged(model: Model) -> bool:
    """Whether it predicts a new group by the mean risk of all groups."""
    return any(grouping.covariance_root for grouping in model.terms.random)


class AveragedRisks(NamedTuple):
    """Each row's risk as if its groups were new, with its derivatives."""

    log_odds: Floats
    by_predictor: Floats
    by_covariances: Floats

    @classmethod
    def of(cls, model: Model, inputs: Inputs, offset: Floats | None) -> "AveragedRisks":
        """Whatever groups the inputs name."""
        terms = model.terms
        link = model.family.link
        labels = {grouping.label for grouping in terms.random}
        codes = {name: codes for name, codes in inputs.codes.items() if name not in labels}
        inputs = replace(inputs, codes=codes)
        predictors = terms.linear_predictors(inputs, model.layers[0])[:, 0] + (
            0 if offset is None else offset
        )
        variances = effect_variances(terms, inputs).sum(axis=0)
        by_predictor, by_variance = averaged_risk_derivatives(predictors, variances, link)
        products = []
        for grouping, varying in terms.varying:
            columns = varying.linear_predictors(inputs, np.eye(varying.width)[grouping.first :])
            products.append((columns[:, :, None] * columns[:, None, :]).reshape(len(columns), -1))
        log_odds = averaged_predictors(predictors, variances, link)
        return cls(log_odds, by_predictor, by_variance[:, None] * np.hstack(products))

    def on_log_odds(self, link: Link) -> "AveragedRisks":
        """The same with the derivatives of the linear predictor, in place of the risk's."""
        slopes = link.density(self.log_odds)
        return AveragedRisks(
            self.log_odds, self.by_predictor / slopes, self.by_covariances / slopes[:, None]
        )


class CovarianceErrors(NamedTuple):
    """The error of the estimated covariances: ``along @ (the coefficients' error) + apart @ z``,
    with z standard normal and independent of the coefficients."""

    along: Floats
    apart: Floats

    @classmethod
    def of(cls, estimate: Estimate) -> "CovarianceErrors":
        """From the Hessian in the coefficients and the variance parameters together."""
        likelihood = estimate.likelihood
        joint: Joint = likelihood.data.pilot.prepared
        x = joint.profiled(likelihood.coefficients(estimate.point.x)).x
        count = len(joint.entries)
        rows = joint.hessian(x)[-count:]
        curvatures, axes = np.linalg.eigh(rows[:, -count:])
        is_seen = curvatures > 1e-7 * np.abs(curvatures).max()
        root = axes[:, is_seen] / np.sqrt(curvatures[is_seen])
        apart = joint.covariance_derivatives(x) @ root
        return cls(-apart @ root.T @ rows[:, -count - likelihood.size : -count], apart)

    def propagated(self, by_covariances: Floats) -> tuple[Floats, Floats]:
        """What some derivatives add to those by the working coordinates, and to the variance."""
        return by_covariances @ self.along, ((by_covariances @ self.apart) ** 2).sum(axis=-1)
