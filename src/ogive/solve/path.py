"""Regularisation paths, and the choice of a penalty by cross-validation.

A `Path` fits one model for each of a rising sequence of inverse penalties C, each started from the
last. `cross_validate` runs paths on the training rows of each fold and scores them on its test
rows. `Validation` holds the scores and picks the best penalty, and `refit` fits it to all rows.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Final, NamedTuple

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats, Ints
from ogive._util.errors import InputError, option
from ogive.numerics.optimize.objective import DEFAULT_TOL
from ogive.solve import linear
from ogive.solve.linear import Solution, Solver
from ogive.solve.objectives.costs import Costs
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.elastic_net import LassoObjective
from ogive.solve.objectives.logistic import LogisticObjective
from ogive.solve.objectives.penalty import Penalty
from ogive.solve.reduced import ReducedProblem, reduced_problem
from ogive.solve.working_set import ElasticNetSolver

#: How many values of C a derived grid has.
DEFAULT_STEPS: Final = 20
# A fold's fit only has to rank the penalties, whose losses differ by far more than this moves them.
_FOLD_TOL: Final = 1e-7
_USUAL_FOLDS: Final = 5  # for judging whether a reduced problem pays, before the folds are known
_BATCH_ENTRIES: Final = 2**22  # linear predictors that are held at once, when models are scored

# Read as a prior, a ridge's grid gives the linear predictor standard deviations in this range.
_LEAST_PRIOR_SD: Final = 0.05
_MOST_PRIOR_SD: Final = 100
# A lasso's grid ends by the time that the penalty is this factor under the typical gradient of a
# column without an effect, but it spans at least this factor.
_LASSO_SPAN: Final = 100


class Fold(NamedTuple):
    """One split of the rows, as factors on their weights in training and in the test.

    Both have shape (rows,). A row that stands for several observations can be partly in each.
    """

    train: Floats
    test: Floats

    @classmethod
    def of_rows(cls, train: Ints, test: Ints, n_rows: int) -> "Fold":
        """The fold with these indices of training and test rows, which may repeat."""
        return cls(*(np.bincount(rows, minlength=n_rows) * 1.0 for rows in (train, test)))


def usable_folds(
    parts: Iterable[Floats], counts: Floats, labels: Ints, weights: Floats | None
) -> Iterator[Fold]:
    """The folds that test each of the `parts` in turn, and train on the other observations.

    A part says how many of each row's `counts` of observations it holds. A resample's `weights` may
    leave a fold one class to train on or nothing to test. That fold is skipped.
    """
    for tested in parts:
        test = tested / np.where(counts > 0, counts, 1.0)
        train = 1 - test
        if weights is not None:
            n_trained_classes = np.count_nonzero(np.bincount(labels, weights * train))
            if n_trained_classes < 2 or not np.dot(weights, test):
                continue
        yield Fold(train, test)


# Given a fold's `test` and the coefficients along a path, a score for each; higher is better.
Scorer = Callable[[Floats, Floats], Floats]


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

    def prepared(self, data: Block, l1_ratio: float, fits: int) -> "Path":
        """The path with a reduced problem, if so many `fits` to these rows would repay one."""
        if l1_ratio > 0 or self.reduced or self.solver.name != "auto" or data.family.shares_slopes:
            return self
        problem = (data.centred() if self.fit_intercept else data).parts()[0]
        objective = LogisticObjective(
            problem, Penalty.of(1.0, 0.0, self.scales), self.fit_intercept
        )
        return replace(self, reduced=reduced_problem(objective, fits))

    def grid(self, data: Block, l1_ratio: float, steps: int) -> Floats:
        """A geometric grid of C, rising from a nearly null model to a nearly unpenalised one."""
        deviations = data.spreads()[1] / self.scales
        if not deviations.any():
            return np.geomspace(1e-4, 1e4, steps)  # scikit-learn's grid
        total_weight = data.class_totals.sum()
        varying = deviations[deviations > 0]
        # The standard deviation of a faint column, one that varies little. With under ten rows for
        # each column, following the faintest ones would only fit noise.
        faint = np.quantile(varying, 0.1 if total_weight > 10 * len(varying) else 0.5)
        low = _LEAST_PRIOR_SD**2 / float(varying @ varying)
        high = _MOST_PRIOR_SD**2 / (len(varying) * faint**2)
        if l1_ratio > 0:
            low = l1_ratio / max(self._null_gradient(data), 1e-6 * faint)
            # The typical gradient of a faint column that has no effect.
            noise = faint * np.sqrt(data.class_totals @ (1 - data.class_totals / total_weight) / 2)
            high = max(l1_ratio * min(np.sqrt(high), _LASSO_SPAN / noise), _LASSO_SPAN * low)
        return np.geomspace(low, high, steps)

    def _null_gradient(self, data: Block) -> float:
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
        self, data: Block, Cs: Floats, l1_ratio: float, tol: float, start: Floats | None = None
    ) -> Iterator[Solution]:
        """A fit for each C in turn, started from the one before."""
        path = self.prepared(data, l1_ratio, len(Cs))
        paths = [
            path._fits_of_one_model(problem, Cs, l1_ratio, tol, problem_start)
            for problem, problem_start in linear.separate_problems(data, start)
        ]
        return map(linear.stacked_solutions, zip(*paths, strict=True))

    def _fits_of_one_model(
        self, data: Block, Cs: Floats, l1_ratio: float, tol: float, start: Floats | None
    ) -> Iterator[Solution]:
        """`fits` for one of the separately fitted models.

        One `ElasticNetSolver` serves the whole path of a lasso, or of a ridge whose Hessian is
        worth reusing. Otherwise, and for an ordinal model, each fit is a `fit_linear` of its own,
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
        start = None if start is None else linear.recentred(start, centred.design.centre).ravel()
        sample = centred.sample(size) if (size := linear.sample_size(centred)) else None
        objective = LassoObjective(centred, penalties[0], self.fit_intercept, sample)
        elastic_net = ElasticNetSolver(objective, start)
        for penalty in penalties:
            minimum = elastic_net.fit(penalty, tol, self.solver.max_iter)
            coef = linear.uncentred(minimum.point.x, centred, penalty)
            yield Solution([coef], minimum.point.value, minimum.converged, minimum.history)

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


@dataclass(frozen=True)
class Validation:
    """The results of cross-validation.

    Attributes
    ----------
    l1_ratios : array of shape (ratios,)
    Cs : array of shape (ratios, steps)
        The grid of inverse penalties for each ratio.
    scores : array of shape (folds, ratios, steps)
        The metric on the test rows. Higher is better.
    coefs : array of shape (folds, ratios, steps, linear predictors, 1 + columns)
    iterations : array of shape (folds, ratios, steps)
    """

    l1_ratios: Floats
    Cs: Floats
    scores: Floats
    coefs: Floats
    iterations: Ints

    @property
    def errors(self) -> Floats:
        """The standard error of each mean score."""
        folds = len(self.scores)
        with np.errstate(over="ignore"):  # a held-out extreme value can have an enormous loss
            return np.asarray(self.scores.std(axis=0) / np.sqrt(max(folds - 1, 1)))

    def best(self, one_standard_error: bool = False) -> tuple[int, int]:
        """The indices of the l1_ratio and C with the best mean score.

        With `one_standard_error`, C is the least whose mean is within a standard error of the best.
        """
        if one_standard_error and len(self.scores) < 2:
            raise InputError(
                f"{option('one_standard_error')} needs two or more splits: one score has no "
                "standard error."
            )
        means = self.scores.mean(axis=0)
        if np.isnan(means).all():
            raise InputError("No penalty has a score in every fold. Use fewer folds.")
        ratio, step = np.unravel_index(np.nanargmax(means), means.shape)
        least_score = means[ratio, step] - one_standard_error * self.errors[ratio, step]
        return int(ratio), int(
            np.where(means[ratio] >= least_score, self.Cs[ratio], np.inf).argmin()
        )

    def mean_of_best(self) -> tuple[Floats, float, float]:
        """The means of the coefficients, C and l1_ratio that did best in each fold."""
        folds = np.flatnonzero(~np.isnan(self.scores).all(axis=(1, 2)))
        if not len(folds):
            raise InputError("No fold has a score. Use fewer folds.")
        best = np.nanargmax(self.scores[folds].reshape(len(folds), -1), axis=1)
        ratios, steps = np.unravel_index(best, self.Cs.shape)
        coef = self.coefs[folds, ratios, steps].mean(axis=0)
        return coef, float(self.Cs[ratios, steps].mean()), float(self.l1_ratios[ratios].mean())


def cross_validate(
    path: Path,
    data: Block,
    folds: Iterable[Fold],
    Cs: int | Floats,
    l1_ratios: Sequence[float],
    scorer: Scorer | None = None,
    repetition: float = 1.0,
) -> Validation:
    """Fit paths to each fold's training rows, and score them on its test rows.

    Parameters
    ----------
    Cs : int or array
        The inverse penalties, or how many to derive from the data for each l1_ratio.
    scorer : Scorer, optional
        By default, the score is minus the mean log-loss.
    repetition : float
        How many times the average row was duplicated. A derived grid of C is divided by it.
    """
    if isinstance(Cs, int):
        deduplicated = data if repetition == 1 else data.with_weights(data.row_weights / repetition)
        grids = np.array([path.grid(deduplicated, ratio, Cs) for ratio in l1_ratios]) / repetition
    else:
        grids = np.array([Cs] * len(l1_ratios))
    path = path.prepared(data, min(l1_ratios), _USUAL_FOLDS * grids.shape[1])
    coefs: list[Floats] = []
    scores = []
    iterations = []
    for number, (train, test) in enumerate(folds, 1):
        # Weights of zero leave rows out without a copy of the others.
        training = data.with_weights(data.weighted(train))
        if np.count_nonzero(training.class_totals) < 2:
            raise InputError(f"The training rows of fold {number} have only one class.")
        # No penalty can predict a class that training lacks, and its huge losses would decide all.
        test = np.where(training.class_totals.take(data.labels) > 0, test, 0.0)
        if not data.weighted(test).any():
            continue
        held_out = None
        if not scorer:
            held_out = data.with_weights(data.weighted(test)).take(np.flatnonzero(test))
        for ratio, grid in zip(l1_ratios, grids, strict=True):
            progress.report("fold %d, l1_ratio %g", number, ratio)
            order = np.argsort(grid, kind="stable")
            # Start from the previous fold's fit under the strongest penalty.
            start = coefs[-len(grids)][order[0]] if len(coefs) >= len(grids) else None
            with progress.reporting_to(None):
                fits = list(path.fits(training, grid[order], ratio, _FOLD_TOL, start))
            fits = [fits[k] for k in np.argsort(order)]
            coefs.append(np.array([fit.coef for fit in fits]))
            iterations.append([fit.iterations for fit in fits])
            if scorer:
                scores.append(scorer(test, coefs[-1]))
            elif held_out:
                scores.append(-path.log_losses(held_out, coefs[-1]))
    if not scores:
        raise InputError("The splitter gave no folds that test a class which they also train on.")
    shape = (-1, *grids.shape)
    paths = np.reshape(coefs, (*shape, *data.shape))
    counts = np.reshape(iterations, shape)
    return Validation(np.array(l1_ratios, float), grids, np.reshape(scores, shape), paths, counts)


def refit(path: Path, data: Block, validation: Validation, chosen: tuple[int, int]) -> Solution:
    """Fit all rows under the `chosen` indices of l1_ratio and C, from the folds' mean fit."""
    penalty = Penalty.of(validation.Cs[chosen], validation.l1_ratios[chosen[0]], path.scales)
    start = validation.coefs[:, chosen[0], chosen[1]].mean(axis=0)
    return linear.fit_linear(data, penalty, path.solver, path.fit_intercept, start)
