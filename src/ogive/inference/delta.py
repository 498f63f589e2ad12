"""Standard errors, limits and p-values for predictions, by the delta method."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final

import numpy as np

from ogive._util.arrays import Floats, Mask
from ogive.inference.claims import Claims, Inference
from ogive.inference.predictions import Prediction, risk_link, row_predictions
from ogive.model.families.mixed.glmm import MarginalLikelihood
from ogive.model.model import Model
from ogive.model.scenarios import Scenario

#: The largest cosine between an estimable function's gradient and an unidentified direction.
_MOST_COSINE: Final = 1e-6


@dataclass
class DeltaMethod:
    """Inference on a model's predictions. What the data cannot estimate is NaN throughout.

    A prediction with the Jacobian J has the variance JVJ', with V the covariance of `inference`,
    which also gives its degrees of freedom and withholds what would mislead.
    """

    model: Model
    inference: Inference

    @property
    def has_risks(self) -> bool:
        """Whether mean risks can be estimated, as they cannot within small sets or levels."""
        bias = self.inference.bias
        return self.model.groups.has_absolute_risks and not (bias and bias.remedy == "conditioning")

    @cached_property
    def left_out(self) -> set[str]:
        """The input columns of which every term is aliased. The model is as if without them."""
        terms = self.model.terms
        aliased = self.inference.estimate.basis.aliases.keys()
        kept = (term for term, at in terms.placed() if set(range(at.start, at.stop)) - aliased)
        return set(terms.columns()).difference(*(term.columns() for term in kept))

    def linear(self, prediction: Prediction, has_p: bool = True) -> Claims:
        """For a `linear_prediction`. Its limits are of the same kind as the coefficients'."""
        is_known = self.is_estimable(prediction.jacobian) & ~np.isnan(prediction.values)
        values = np.where(is_known, prediction.values, np.nan)
        jacobian = np.where(is_known[:, None, None], prediction.jacobian, 0.0)
        return self.inference.linear(values, self.combinations(jacobian), has_p)

    def wald(self, prediction: Prediction) -> Claims:
        """For risks, or functions of them, that were computed at the model's coefficients."""
        correlated, variances = self._through_covariances(prediction.by_covariances)
        combinations = self.combinations(prediction.jacobian) + correlated
        variances = variances + prediction.row_variances
        inferred = self.inference.wald(prediction.values, combinations, True, variances)
        is_known = self.is_estimable(prediction.jacobian)
        return Claims(*(np.where(is_known, part, np.nan) for part in inferred))

    def pooled(self, predictions: Sequence[Prediction]) -> Claims:
        """The same by Rubin's rules, given the prediction in each completed table at its own
        coefficients. A fit without imputations has one table."""
        values, jacobians, by_covariances, row_variances = map(
            np.array, zip(*predictions, strict=True)
        )
        is_known = self.is_estimable(jacobians.mean(axis=0)) & np.isfinite(values).all(axis=0)
        correlated, variances = self._through_covariances(by_covariances.mean(axis=0))
        combinations = np.array([self.combinations(np.nan_to_num(each)) for each in jacobians])
        return self.inference.smooth(
            np.where(is_known, values, np.nan),
            combinations + correlated,
            row_variances.mean(axis=0) + variances,
        )

    def intervals(self, scenario: Scenario) -> Floats:
        """Each row's lower and upper confidence limits for each class's probability, of shape
        (2, rows, classes). A row with an unseen level, or of a known group, has none."""
        family = self.model.family
        link = risk_link(family)
        limits = np.empty((2, scenario.n_rows, family.n_classes))
        with np.errstate(all="ignore"):
            for rows, k, prediction in row_predictions(scenario):
                inferred = self.wald(prediction)
                ends = np.array([inferred.low, inferred.high])
                limits[:, rows, k] = link.cdf(ends)
                if k == family.event:
                    limits[:, rows, 1 - k] = np.exp(link.log_survival(ends[::-1]))
        codes = scenario.inputs.codes
        for column, category in self.model.terms.category.items():
            limits[:, codes[column] >= category.average] = np.nan
        for grouping in self.model.terms.random:  # the error of a group's own effect is not known
            if grouping.label in codes:
                limits[:, codes[grouping.label] < len(grouping.cells)] = np.nan
        return limits

    def is_estimable(self, jacobian: Floats) -> Mask:
        """Searle's condition: that a gradient is orthogonal to every unidentified direction."""
        if not len(directions := self._unidentified_directions):
            return np.ones(len(jacobian), bool)
        sizes = self.inference.estimate.basis.sizes
        lengths = np.linalg.norm(jacobian / sizes, axis=(1, 2))
        along = np.abs(jacobian @ directions.T) / np.linalg.norm(directions * sizes, axis=1)
        return np.asarray(along.max(axis=(1, 2)) <= _MOST_COSINE * lengths)

    def combinations(self, jacobian: Floats) -> Floats:
        """A Jacobian by the model's coefficients, as one by the estimate's working coordinates."""
        estimate = self.inference.estimate
        places = estimate.basis.places
        by_output = jacobian[..., places].reshape(-1, len(places)) @ estimate.basis.to_coef
        return np.asarray(estimate.likelihood.layout.restrict(by_output.reshape(len(jacobian), -1)))

    @cached_property
    def _unidentified_directions(self) -> Floats:
        """Changes of the coefficients that the data cannot see, such as an empty cell's."""
        terms = self.model.terms
        aliases = self.inference.estimate.basis.aliases
        used = (at for term, at in terms.placed() if self.left_out.isdisjoint(term.columns()))
        directions = [aliases[j] for at in used for j in range(at.start, at.stop) if j in aliases]
        return np.reshape(directions, (-1, terms.width))

    def _through_covariances(self, by_covariances: Floats) -> tuple[float | Floats, float | Floats]:
        """What the error of the random effects' covariances adds to some predictions: to their
        `combinations`, and to their variances."""
        if not by_covariances.shape[-1]:
            return 0.0, 0.0
        correlated, independent = self._covariance_errors
        return by_covariances @ correlated, ((by_covariances @ independent) ** 2).sum(axis=-1)

    @cached_property
    def _covariance_errors(self) -> tuple[Floats, Floats]:
        """Matrices A and B such that the error of the estimated covariances is Ae + Bz, where e is
        the error of the working coordinates, and z is standard normal and independent of it.

        They come from the Hessian in the coefficients and the variance parameters together.
        """
        estimate = self.inference.estimate
        likelihood = estimate.likelihood
        joint: MarginalLikelihood = likelihood.data.subsample.prepared
        parameters = joint.profiled(likelihood.coefficients(estimate.point.x)).x
        count = len(joint.variance_parameters)
        variance_rows = joint.hessian(parameters)[-count:]
        eigenvalues, eigenvectors = np.linalg.eigh(variance_rows[:, -count:])
        is_identified = eigenvalues > 1e-7 * np.abs(eigenvalues).max()
        root = eigenvectors[:, is_identified] / np.sqrt(eigenvalues[is_identified])
        independent = joint.covariance_derivatives(parameters) @ root
        cross = variance_rows[:, -count - likelihood.size : -count]
        return -independent @ root.T @ cross, independent
