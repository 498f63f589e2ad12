"""Predictions with their Jacobians, and their standard errors by the delta method.

Whatever is reported of a column's effect is a `Prediction`: a smooth function of the model's
coefficients, with its Jacobian J. Its variance is JVJ', where V is the coefficients' covariance. A
`Scenario` is a model with a table in which some columns may have been set to chosen values.

| For | Make the prediction with | Then call |
|---|---|---|
| Linear predictors, or their differences | `linear_prediction` | `DeltaMethod.linear` |
| Each row's risk | `row_predictions` | `DeltaMethod.wald` |
| A function of mean risks | `weighted_risks`, `RiskSums.function` | `DeltaMethod.pooled` |

A *risk* is a class's probability, and the *reported* classes are the event of two, or all of three
or more. A *grouping* is a random-effects term. Every derivative comes from the family or its link.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final, NamedTuple, Self

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive.inference.intervals import Inference, IntervalEstimates
from ogive.inference.sampling_units import SamplingUnits, covariance_of_means
from ogive.model.averaging import (
    averaged_columns,
    averaged_risk_derivatives,
    effect_variances,
    link_sign,
)
from ogive.model.families.base import Family
from ogive.model.families.links import LOGIT, Link
from ogive.model.families.mixed.glmm import MarginalLikelihood
from ogive.model.model import Model
from ogive.model.scenarios import Scenario

#: The largest cosine between an estimable function's gradient and an unidentified direction.
_MOST_COSINE: Final = 1e-6


class Prediction(NamedTuple):
    """Some functions of a model's parameters, with all that the delta method needs.

    Attributes
    ----------
    values
        Of shape (n,).
    jacobian
        Their derivatives by the coefficients, of shape (n, linear predictors, design columns).
    by_covariances
        Their derivatives by the entries of the random effects' covariance matrices, grouping after
        grouping and row by row, of shape (n, entries). Most models have no entries.
    row_variances
        For means over the rows, the variance that the sampling of the rows adds, of shape (n,).
    """

    values: Floats
    jacobian: Floats
    by_covariances: Floats
    row_variances: Floats

    @classmethod
    def of(cls, values: Floats, jacobian: Floats, by_covariances: Floats | None = None) -> Self:
        """A prediction that is not a mean over sampled rows, and so has no `row_variances`."""
        if by_covariances is None:
            by_covariances = np.empty((len(values), 0))
        return cls(values, jacobian, by_covariances, np.zeros(len(values)))

    @classmethod
    def concatenated(cls, predictions: Sequence[Self]) -> Self:
        """One prediction with the values of several, in order."""
        return cls(*(np.concatenate(parts) for parts in zip(*predictions, strict=True)))


def linear_prediction(model: Model, design_rows: Floats, combination: Floats) -> Prediction:
    """c'Bx for each row x of `design_rows`, where B holds the model's coefficients.

    Parameters
    ----------
    design_rows
        Of shape (n, design columns): rows of the design matrix, or their means or differences.
    combination
        c, of shape (linear predictors,). It picks one, or contrasts a class's with the first's.
    """
    jacobian = combination[:, None] * design_rows[:, None, :]
    return Prediction.of((jacobian * model.layers[0]).sum(axis=(1, 2)), jacobian)


def risk_link(family: Family) -> Link:
    """The link on whose scale a risk's interval is symmetric.

    That is the model's own for two classes. With more, no one class's risk is the inverse link of
    a linear predictor, and its log-odds against all the others serve.
    """
    return LOGIT if family.event is None else family.link


def row_predictions(scenario: Scenario) -> Iterator[tuple[Ints, int, Prediction]]:
    """Yield each row's risk of the event, or else of each class, on the scale of `risk_link`.

    Each item has a chunk's row indices, a class's index, and the prediction for those rows.
    """
    model = scenario.model
    family = model.family
    design = model.terms.design(scenario.inputs)
    predictors = scenario.linear_predictors()
    for rows in design.row_chunks():
        design_rows = design.block(rows)[:, None, :]
        # The derivatives of the averaged linear predictors by the fixed ones, and by a row's σ².
        by_predictor = np.ones_like(predictors[rows])
        by_variance = np.zeros_like(by_predictor)
        products: Floats = np.empty((len(rows), 0))
        if _is_averaged(model):
            averaged = _AveragedRisks.of(scenario.take(rows))
            sign = link_sign(family)
            slopes = sign * family.link.density(sign * averaged.predictors)
            by_predictor = averaged.by_predictor / slopes
            by_variance = averaged.by_variance / slopes
            products = averaged.products
        for k, values, gradient in _on_risk_scale(family, predictors[rows]):
            jacobian = (gradient * by_predictor)[..., None] * design_rows
            by_covariances = np.vecdot(gradient, by_variance)[:, None] * products
            yield rows, k, Prediction.of(values, jacobian, by_covariances)


def _on_risk_scale(family: Family, predictors: Floats) -> Iterator[tuple[int, Floats, Floats]]:
    """Yield each reported class, its `risk_link` in each row, and the gradient of that by η."""
    if family.event is not None:
        yield family.event, predictors[:, 0], np.ones_like(predictors)
        return
    probabilities = family.probabilities(predictors)
    complements = probabilities @ (1 - np.eye(family.n_classes))  # 1 - p would cancel
    for k in family.reported_classes:
        log_odds = np.log(probabilities[:, k] / complements[:, k])
        yield k, log_odds, _log_gradient(family, predictors, k) / complements[:, k, None]


class RiskTotal(NamedTuple):
    """A weighted sum over rows of each reported class's risk, or of a change in it.

    With random effects, `sums` are of the predictions for the rows' own groups, while the
    derivatives are those of the population-averaged risks. `excess` is `sums` less the sum of the
    population-averaged risks, and is zero in other models.

    Attributes
    ----------
    sums, excess
        Of shape (classes,).
    jacobian, by_covariances
        As in a `Prediction`, with a class for each of its values.
    """

    sums: Floats
    excess: Floats
    jacobian: Floats
    by_covariances: Floats


class WeightedRisks(NamedTuple):
    """A weighted `total` of risks, and each row's term in it, of shape (classes, rows).

    The rows' terms leave out the total's `excess`.
    """

    total: RiskTotal
    by_row: Floats

    def minus(self, other: "WeightedRisks") -> "WeightedRisks":
        """The change in the same rows from another scenario to this one."""
        total = RiskTotal(*map(np.subtract, self.total, other.total))
        return WeightedRisks(total, self.by_row - other.by_row)


def weighted_risks(scenario: Scenario, weights: Floats) -> WeightedRisks:
    """Σ w p over the rows, for each reported class's risk p, with the sum's Jacobian.

    The Jacobian is summed as X'(w ∂p/∂η), and never formed row by row.
    """
    model = scenario.model
    family = model.family
    design = model.terms.design(scenario.inputs)
    if _is_averaged(model):
        averaged = _AveragedRisks.of(scenario)
        reported = family.reported_classes
        by_row = family.probabilities(averaged.predictors).T[reported] * weights
        sums = weights @ family.probabilities(scenario.linear_predictors())[:, reported]
        # An ordered class's risk is the difference of two cumulative probabilities.
        shape = len(reported), family.n_linear_predictors
        differences = np.eye(*shape) - np.eye(*shape, -1)
        jacobian: Floats = differences[..., None] * design.sums(
            averaged.by_predictor * weights[:, None]
        )
        by_covariances = differences @ (averaged.by_variance.T * weights) @ averaged.products
        total = RiskTotal(sums, sums - by_row.sum(axis=1), jacobian, by_covariances)
        return WeightedRisks(total, by_row)

    # The design is at hand, and gives the linear predictors faster than the scenario would.
    predictors = design.linear_predictors(model.layers[0]).reshape(scenario.n_rows, -1)
    if scenario.offset is not None:
        predictors = predictors + scenario.offset[:, None]
    predictors = sum(model.terms.random_parts(scenario.inputs), predictors)
    risks, jacobian = family.risks_and_jacobian(design, predictors, weights)
    no_entries = np.empty((len(risks), 0))
    total = RiskTotal(risks.sum(axis=1), np.zeros(len(risks)), jacobian, no_entries)
    return WeightedRisks(total, risks)


class RiskSums(NamedTuple):
    """Some totals over the same rows. Those of a table's chunks add up, by `chunks.summed`.

    Attributes
    ----------
    weight
        The rows' total weight.
    moments
        For each class, `SamplingUnits.moments` of the weight and the totals, of shape
        (classes, 1 + totals, 1 + totals). They are zero if the rows are taken as fixed.
    """

    totals: tuple[RiskTotal, ...]
    weight: float
    moments: Floats

    @classmethod
    def of(
        cls, risks: Sequence[WeightedRisks], weights: Floats, units: SamplingUnits | None
    ) -> Self:
        """The sums of one chunk, whose rows have `weights`. Without `units` the rows are fixed."""
        size = 1 + len(risks)
        moments = np.zeros((len(risks[0].by_row), size, size))
        if units is not None:
            for j in range(len(moments)):
                moments[j] = units.moments(weights, *(risk.by_row[j] for risk in risks))
        return cls(tuple(risk.total for risk in risks), float(weights.sum()), moments)

    @property
    def means(self) -> Floats:
        """The weighted means over the rows, of shape (totals, classes)."""
        return np.array([total.sums for total in self.totals]) / self.weight

    def function(self, values: Floats, gradient: Floats) -> Prediction:
        """For each class a function of its `means`, by the chain rule.

        Parameters
        ----------
        values
            The function at the means, of shape (classes,).
        gradient
            Its derivatives by them, of shape (totals, classes).
        """
        means, excess, jacobian, by_covariances = (
            np.array(parts) / self.weight for parts in zip(*self.totals, strict=True)
        )
        covariance = covariance_of_means(self.moments, (means - excess).T, self.weight)
        covariance += excess.T[:, :, None] * excess.T[:, None, :]
        return Prediction(
            values,
            jacobian=np.einsum("tk,tkoc->koc", gradient, jacobian),
            by_covariances=np.einsum("tk,tke->ke", gradient, by_covariances),
            row_variances=np.einsum("tk,kts,sk->k", gradient, covariance, gradient),
        )


def _log_gradient(family: Family, predictors: Floats, label: int) -> Floats:
    """The derivatives of one class's log-probability by the linear predictors."""
    return -family.loss_derivatives(predictors, np.full(len(predictors), label))


def _is_averaged(model: Model) -> bool:
    """Whether a mixed model predicts a new group by the population-averaged (marginal) risk."""
    return any(grouping.covariance_root for grouping in model.terms.random)


class _AveragedRisks(NamedTuple):
    """Each row's population-averaged risk in a mixed model, as if its groups were new.

    With ordered classes there is one for each linear predictor: the cumulative probability.

    Attributes
    ----------
    predictors
        The linear predictors that give those risks, of shape (rows, linear predictors).
    by_predictor, by_variance
        Each risk's derivatives by the fixed part of its linear predictor, and by the variance of
        the row's effects.
    products
        That variance's derivatives by the entries of the random effects' covariances.
    """

    predictors: Floats
    by_predictor: Floats
    by_variance: Floats
    products: Floats

    @classmethod
    def of(cls, scenario: Scenario) -> Self:
        scenario = scenario.in_new_groups()
        terms = scenario.model.terms
        family = scenario.model.family
        sign = link_sign(family)
        predictors = scenario.conditional_predictors()
        variances = effect_variances(terms, scenario.inputs).sum(axis=0)
        by_predictor, by_variance = averaged_risk_derivatives(
            sign * predictors, variances[:, None], family.link
        )
        # A row's variance is z'Σz, whose derivative by Σ is zz'.
        products = []
        for grouping, varying in terms.varying:
            z = varying.linear_predictors(scenario.inputs, np.eye(varying.width)[grouping.first :])
            products.append((z[:, :, None] * z[:, None, :]).reshape(len(z), -1))
        averaged = averaged_columns(predictors, variances, family)
        return cls(averaged, sign * by_predictor, by_variance, np.hstack(products))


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
        """Whether mean risks can be estimated, which conditioning on sets or levels rules out."""
        bias = self.inference.bias
        return self.model.groups.has_absolute_risks and not (bias and bias.remedy == "conditioning")

    @cached_property
    def left_out(self) -> set[str]:
        """The input columns of which every term is aliased. The model is as if without them."""
        terms = self.model.terms
        aliased = self.inference.estimate.basis.aliases.keys()
        kept = (term for term, at in terms.placed() if set(range(at.start, at.stop)) - aliased)
        return set(terms.columns()).difference(*(term.columns() for term in kept))

    def linear(self, prediction: Prediction, has_p: bool = True) -> IntervalEstimates:
        """Inference on a `linear_prediction`, with limits of the same kind as the coefficients'."""
        is_known = self.is_estimable(prediction.jacobian) & ~np.isnan(prediction.values)
        values = np.where(is_known, prediction.values, np.nan)
        jacobian = np.where(is_known[:, None, None], prediction.jacobian, 0.0)
        return self.inference.linear(values, self.combinations(jacobian), has_p)

    def wald(self, prediction: Prediction) -> IntervalEstimates:
        """Wald's inference on risks, or functions of them, computed at the model's coefficients."""
        correlated, variances = self._from_variance_components(prediction.by_covariances)
        combinations = self.combinations(prediction.jacobian) + correlated
        variances = variances + prediction.row_variances
        inferred = self.inference.wald(
            prediction.values, combinations, is_bounded=True, row_variances=variances
        )
        is_known = self.is_estimable(prediction.jacobian)
        return IntervalEstimates(*(np.where(is_known, numbers, np.nan) for numbers in inferred))

    def pooled(self, predictions: Sequence[Prediction]) -> IntervalEstimates:
        """Wald's inference on risks or functions of them, pooled by Rubin's rules.

        There is a prediction for each imputed table, at that table's own coefficients. A fit
        without imputations has one table.
        """
        values, jacobians, by_covariances, row_variances = map(
            np.array, zip(*predictions, strict=True)
        )
        is_known = self.is_estimable(jacobians.mean(axis=0)) & np.isfinite(values).all(axis=0)
        correlated, variances = self._from_variance_components(by_covariances.mean(axis=0))
        combinations = np.array(
            [self.combinations(np.nan_to_num(jacobian)) for jacobian in jacobians]
        )
        return self.inference.delta_method(
            np.where(is_known, values, np.nan),
            combinations + correlated,
            row_variances.mean(axis=0) + variances,
        )

    def intervals(self, scenario: Scenario) -> Floats:
        """Each row's lower and upper confidence limits for each class's probability.

        The shape is (2, rows, classes). A row with an unseen level, or of a known group, has NaN.
        """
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
        # The standard error of a known group's own effect is not available here.
        for grouping in self.model.terms.random:
            if grouping.label in codes:
                limits[:, codes[grouping.label] < len(grouping.cells)] = np.nan
        return limits

    def is_estimable(self, jacobian: Floats) -> Mask:
        """Which predictions are estimable, in Searle's sense.

        Their gradients are orthogonal to every direction that aliasing leaves unidentified.
        """
        directions = self._unidentified_directions
        if not len(directions):
            return np.ones(len(jacobian), bool)
        sizes = self.inference.estimate.basis.sizes
        lengths = np.linalg.norm(jacobian / sizes, axis=(1, 2))
        along = np.abs(jacobian @ directions.T) / np.linalg.norm(directions * sizes, axis=1)
        return np.asarray(along.max(axis=(1, 2)) <= _MOST_COSINE * lengths)

    def combinations(self, jacobian: Floats) -> Floats:
        """Convert a Jacobian by the model's coefficients into one by the working coordinates.

        The shape (n, linear predictors, design columns) becomes (n, parameters). Those parameters
        are the fit's own, on centred columns without the aliased ones: see `working_coordinates`.
        """
        estimate = self.inference.estimate
        indices = estimate.basis.indices
        by_kept = jacobian[..., indices].reshape(-1, len(indices))
        by_working = (by_kept @ estimate.basis.working_to_coef).reshape(len(jacobian), -1)
        return np.asarray(estimate.likelihood.layout.restrict(by_working))

    @cached_property
    def _unidentified_directions(self) -> Floats:
        """Changes of the coefficients that the data cannot see, such as an empty cell's."""
        terms = self.model.terms
        aliases = self.inference.estimate.basis.aliases
        used = (at for term, at in terms.placed() if self.left_out.isdisjoint(term.columns()))
        directions = [aliases[j] for at in used for j in range(at.start, at.stop) if j in aliases]
        return np.reshape(directions, (-1, terms.width))

    def _from_variance_components(
        self, by_covariances: Floats
    ) -> tuple[float | Floats, float | Floats]:
        """What estimating the random effects' covariances adds to some predictions' uncertainty.

        Returns an addition to their `combinations`, and one to their variances.
        """
        if not by_covariances.shape[-1]:
            return 0.0, 0.0
        correlated, independent = self._covariance_errors
        return by_covariances @ correlated, ((by_covariances @ independent) ** 2).sum(axis=-1)

    @cached_property
    def _covariance_errors(self) -> tuple[Floats, Floats]:
        """Matrices A and B such that the error of the estimated covariances is Ae + Bz.

        Here e is the error of the working coordinates, and z is standard normal and independent of
        it. They come from the Hessian in the coefficients and the variance parameters together.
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
