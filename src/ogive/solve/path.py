"""Regularisation paths.

A `Path` fits one model for each of a rising sequence of inverse penalties C, each started from the
last. It also derives that sequence from the data.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Final

import numpy as np

from ogive._util.arrays import Floats
from ogive.numerics.optimize.objective import DEFAULT_TOL
from ogive.solve import linear
from ogive.solve.column_lasso import ColumnLasso, is_solved_by_columns
from ogive.solve.linear import Solution, Solver
from ogive.solve.objectives.costs import Costs
from ogive.solve.objectives.data import Block, Data
from ogive.solve.objectives.elastic_net import LassoObjective
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.penalty import Penalty
from ogive.solve.reduced import ReducedProblem, reduced_problem
from ogive.solve.working_set import ElasticNetSolver

#: How many values of C a derived grid has.
DEFAULT_STEPS: Final = 20
_BATCH_ENTRIES: Final = 2**22  # linear predictors that are held at once, when models are scored

# Read as a prior, a ridge's grid gives the linear predictor standard deviations in this range.
_LEAST_PRIOR_SD: Final = 0.05
_MOST_PRIOR_SD: Final = 100
# A lasso's grid ends by the time that the penalty is this factor under the typical gradient of a
# column without an effect, but it spans at least this factor.
_LASSO_SPAN: Final = 100


@dataclass(frozen=True)
class Path:
    """The settings for fits along a path of penalties.

    The penalty acts as it would on the columns divided by `scales`.
    """

    solver: Solver
    fit_intercept: bool = True
    scales: float | Floats = 1.0
    #: For ridge fits, an equivalent problem with fewer columns, of the rows given to `prepared`.
    reduced: ReducedProblem | None = None

    def prepared(self, data: Data, l1_ratio: float, fits: int) -> "Path":
        """The path with a reduced problem, if so many `fits` to these rows would repay one."""
        if l1_ratio > 0 or self.reduced or self.solver.name != "auto" or data.family.shares_slopes:
            return self
        problem = (data.centred() if self.fit_intercept else data).parts()[0]
        objective = LogisticObjective(
            problem, Penalty.of(1.0, 0.0, self.scales), self.fit_intercept
        )
        return replace(self, reduced=reduced_problem(objective, fits))

    def grids(
        self, data: Data, Cs: int | Floats, l1_ratios: Sequence[float], repetition: float
    ) -> Floats:
        """For each l1_ratio, the given `Cs` or a `grid` of so many, in shape (ratios, steps)."""
        if isinstance(Cs, int):
            return np.array([self.grid(data, ratio, Cs, repetition) for ratio in l1_ratios])
        return np.array([Cs] * len(l1_ratios))

    def grid(self, data: Data, l1_ratio: float, steps: int, repetition: float = 1.0) -> Floats:
        """A geometric grid of C, rising from a nearly null model to a nearly unpenalised one.

        If the average row occurs `repetition` times, it is the grid of the rows without their
        copies, divided by that.
        """
        deviations = data.spreads()[1] / self.scales
        if not deviations.any():
            return np.geomspace(1e-4, 1e4, steps) / repetition  # scikit-learn's grid
        class_totals = data.class_totals / repetition
        total_weight = class_totals.sum()
        varying = deviations[deviations > 0]
        # The standard deviation of a faint column, one that varies little. With under ten rows for
        # each column, following the faintest ones would only fit noise.
        faint = np.quantile(varying, 0.1 if total_weight > 10 * len(varying) else 0.5)
        low = _LEAST_PRIOR_SD**2 / float(varying @ varying)
        high = _MOST_PRIOR_SD**2 / (len(varying) * faint**2)
        if l1_ratio > 0:
            low = l1_ratio / max(self._null_gradient(data) / repetition, 1e-6 * faint)
            # The typical gradient of a faint column that has no effect.
            noise = faint * np.sqrt(class_totals @ (1 - class_totals / total_weight) / 2)
            high = max(l1_ratio * min(np.sqrt(high), _LASSO_SPAN / noise), _LASSO_SPAN * low)
        return np.geomspace(low, high, steps) / repetition

    def _null_gradient(self, data: Data) -> float:
        """The null model's largest gradient, which is the least lasso that keeps all slopes 0."""
        data = data.centred() if self.fit_intercept else data
        if data.family.shares_slopes:
            coef = np.zeros(data.shape)
            coef[:, 0] = data.family.null_intercepts(data.class_totals)
            gradient = data.loss_and_gradient(coef)[1].sum(axis=0, keepdims=True)
        else:
            objectives = [LogisticObjective(p, Penalty(), self.fit_intercept) for p in data.parts()]
            gradients = [objective.evaluate(objective.start()).gradient for objective in objectives]
            gradient = np.reshape(gradients, data.shape)
        return float((np.abs(gradient[:, 1:]) / self.scales).max()) * (1 + 1e-9)

    def fits(
        self, data: Data, Cs: Floats, l1_ratio: float, tol: float, start: Floats | None = None
    ) -> Iterator[Solution]:
        """A fit for each C in turn, started from the one before."""
        path = self.prepared(data, l1_ratio, len(Cs))
        paths = [
            path._fits_of_one_model(problem, Cs, l1_ratio, tol, problem_start)
            for problem, problem_start in linear.separate_problems(data, start)
        ]
        return map(linear.stacked_solutions, zip(*paths, strict=True))

    def _fits_of_one_model(
        self, data: Data, Cs: Floats, l1_ratio: float, tol: float, start: Floats | None
    ) -> Iterator[Solution]:
        """`fits` for one of the separately fitted models.

        One solver serves the whole path of a lasso, or of a ridge whose Hessian is worth reusing.
        Otherwise, and for an ordinal model, each fit is a `fit_linear` of its own,
        which takes the solver's tolerance in place of `tol`.
        """
        penalties = [Penalty.of(C, l1_ratio, self.scales) for C in Cs.tolist()]
        centred = data.centred() if self.fit_intercept else data
        shares_hessian = Costs(centred).hessian_pays and not self.reduced
        is_fitted_afresh = l1_ratio == 0 and not (shares_hessian and self.solver.name == "auto")
        if is_fitted_afresh or data.family.shares_slopes:
            for penalty in penalties:
                fit = linear.fit_linear(
                    data, penalty, self.solver, self.fit_intercept, start, self.reduced
                )
                start = fit.coef
                yield fit
            return
        if (accuracy := self.solver.accuracy_for_lasso()) < DEFAULT_TOL:
            tol = accuracy
        start = None if start is None else linear.recentred(start, centred.centre).ravel()
        solver: ColumnLasso | ElasticNetSolver
        if is_solved_by_columns(centred, penalties[0]):
            solver = ColumnLasso(centred.in_memory, self.fit_intercept, start)
        else:
            sample = centred.sample(size) if (size := linear.sample_size(centred)) else None
            objective = LassoObjective(centred, penalties[0], self.fit_intercept, sample)
            solver = ElasticNetSolver(objective, start)
        for penalty in penalties:
            point, converged, history, _ = solver.fit(penalty, tol, self.solver.max_iter)
            coef = linear.uncentred(point.x, centred, penalty)
            eta = solver.linear_predictors if isinstance(solver, ColumnLasso) else None
            yield Solution([coef], point.value, converged, history, eta=eta)

    def log_losses(self, data: Block, coefs: Floats) -> Floats:
        """The mean log-loss on `data` of each of several models.

        `coefs` has shape (models, linear predictors, 1 + columns).
        """
        n_linear_predictors, width = data.shape
        losses: list[float] = []
        # A batch of models shares one pass over the rows.
        batch_size = max(1, _BATCH_ENTRIES // (data.n_rows * n_linear_predictors))
        for start in range(0, len(coefs), batch_size):
            batch = coefs[start : start + batch_size]
            by_row = data.design.linear_predictors(batch.reshape(-1, width))
            by_model = by_row.reshape(data.n_rows, len(batch), -1).transpose(1, 0, 2).copy()
            if data.offset is not None:
                by_model += data.offset[:, None]
            losses += [data.family.loss(eta, data.labels, data.weights) for eta in by_model]
        return np.asarray(np.divide(losses, data.class_totals.sum()))
