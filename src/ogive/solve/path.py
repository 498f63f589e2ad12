"""Regularisation paths, and the choice of a penalty by cross-validation."""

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
from ogive.solve.reduced import Smaller, smaller_problem
from ogive.solve.working_set import ElasticNetSolver

DEFAULT_STEPS: Final = 20
# A fold's fit only has to rank the penalties, whose losses differ by far more than this moves them.
_FOLD_TOL: Final = 1e-7


class Fold(NamedTuple):
    """The factors on the rows' weights in training, and in the test."""

    train: Floats
    test: Floats

    @classmethod
    def of_rows(cls, train: Ints, test: Ints, n_rows: int) -> "Fold":
        """The fold that lists these rows."""
        return cls(*(np.bincount(rows, minlength=n_rows) * 1.0 for rows in (train, test)))


def usable_folds(
    parts: Iterable[Floats], counts: Floats, labels: Ints, weights: Floats | None
) -> Iterator[Fold]:
    """For each part, the fold that tests those of each row's `counts` and trains on the others.

    A resample's weights may leave a fold one class to train on or nothing to test. It is skipped.
    """
    for tested in parts:
        share = tested / np.where(counts > 0, counts, 1.0)
        trained = None if weights is None else np.bincount(labels, weights * (1 - share))
        if trained is None or (np.count_nonzero(trained) > 1 and np.dot(weights, share)):  # type: ignore[arg-type]
            yield Fold(1 - share, share)


# Given a fold's `test` and the coefficients along a path, a score for each; higher is better.
Scorer = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True)
class Path:
    """Fits along a path. The penalty falls on the columns divided by `scales`."""

    solver: Solver
    fit_intercept: bool = True
    scales: float | Floats = 1.0
    #: For ridges, on the rows that `prepared` was given.
    smaller: Smaller | None = None

    def prepared(self, data: Block, l1_ratio: float, fits: int) -> "Path":
        """The path with what so many fits to these rows can share, whatever their weights."""
        if l1_ratio > 0 or self.smaller or self.solver.name != "auto" or data.family.shares_slopes:
            return self
        part = (data.centred() if self.fit_intercept else data).parts()[0]
        objective = LogisticObjective(part, Penalty.of(1.0, 0.0, self.scales), self.fit_intercept)
        return replace(self, smaller=smaller_problem(objective, fits))

    def grid(self, data: Block, l1_ratio: float, steps: int) -> Floats:
        """Rising values of C, from a model without slopes to one that is hardly penalised."""
        spreads = data.spreads()[1] / self.scales
        if not spreads.any():
            return np.geomspace(1e-4, 1e4, steps)
        rows, varying = data.class_totals.sum(), spreads[spreads > 0]
        # Where columns outnumber rows, following the faintest ones would only fit noise.
        faint = np.quantile(varying, 0.1 if rows > 10 * len(varying) else 0.5)
        # As a prior, the ridge lets the scores spread by from 0.05 to 100.
        low, high = 0.05**2 / float(varying @ varying), 100**2 / (len(varying) * faint**2)
        if l1_ratio > 0:
            low = l1_ratio / max(self._steepest_slope(data), 1e-6 * faint)
            # The size of a useless column's slope.
            noise = faint * np.sqrt(data.class_totals @ (1 - data.class_totals / rows) / 2)
            high = max(l1_ratio * min(np.sqrt(high), 100 / noise), 100 * low)
        return np.geomspace(low, high, steps)

    def _steepest_slope(self, data: Block) -> float:
        """The least lasso that keeps every slope at zero."""
        data = data.centred() if self.fit_intercept else data
        if data.family.shares_slopes:
            coef = np.zeros(data.shape)
            coef[:, 0] = data.family.null_intercepts(data.class_totals)
            gradient = data.loss_and_gradient(coef)[1].sum(axis=0, keepdims=True)
        else:
            objectives = [LogisticObjective(p, Penalty(), self.fit_intercept) for p in data.parts()]
            slopes = [objective.evaluate(objective.start()).gradient for objective in objectives]
            gradient = np.reshape(slopes, data.shape)
        return float((np.abs(gradient[:, 1:]) / self.scales).max()) * (1 + 1e-9)

    def fits(
        self, data: Block, Cs: Floats, l1_ratio: float, tol: float, start: Floats | None = None
    ) -> Iterator[Solution]:
        """A fit for each C in turn, started from the one before."""
        path = self.prepared(data, l1_ratio, len(Cs))
        paths = [
            path._fits(part, Cs, l1_ratio, tol, at) for part, at in linear.parts_from(data, start)
        ]
        return map(linear.side_by_side, zip(*paths, strict=True))

    def _fits(
        self, data: Block, Cs: Floats, l1_ratio: float, tol: float, start: Floats | None
    ) -> Iterator[Solution]:
        penalties = [Penalty.of(C, l1_ratio, self.scales) for C in Cs.tolist()]
        centred = data.centred() if self.fit_intercept else data
        shares_curvature = Costs(centred).hessian_pays and not self.smaller
        is_apart = l1_ratio == 0 and not (shares_curvature and self.solver.name == "auto")
        if is_apart or data.family.shares_slopes:
            for penalty in penalties:
                fit = linear.fit_linear(
                    data, penalty, self.solver, self.fit_intercept, start, self.smaller
                )
                start = fit.coef
                yield fit
            return
        if (accuracy := self.solver.accuracy_for_lasso()) < DEFAULT_TOL:
            tol = accuracy
        start = None if start is None else linear.recentred(start, centred.design.centre).ravel()
        sample = centred.sample(size) if (size := linear.sample_size(centred)) else None
        objective = LassoObjective(centred, penalties[0], self.fit_intercept, sample)
        fitter = ElasticNetSolver(objective, start)
        for penalty in penalties:
            found = fitter.fit(penalty, tol, self.solver.max_iter)
            coef = linear.uncentred(found.point.x, centred, penalty)
            yield Solution([coef], found.point.value, found.converged, found.history)

    def log_losses(self, data: Block, coefs: Floats) -> Floats:
        """The mean log-loss of each of several models' coefficients."""
        losses: list[float] = []
        # Many models share one pass over the rows, as far as their scores stay small.
        batch = max(1, 2**22 // (data.design.n_rows * data.shape[0]))
        for low in range(0, len(coefs), batch):
            some = coefs[low : low + batch]
            scores = data.design.linear_predictors(some.reshape(-1, data.shape[1]))
            scores = scores.reshape(data.design.n_rows, len(some), -1).transpose(1, 0, 2).copy()
            if data.offset is not None:
                scores += data.offset[:, None]
            losses += [data.family.loss(own, data.labels, data.weights) for own in scores]
        return np.asarray(np.divide(losses, data.class_totals.sum()))


@dataclass(frozen=True)
class Validation:
    """Scores by fold, l1_ratio and C, where higher is better, and the coefficients behind them."""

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
        """The places of the best l1_ratio and C; or of the least C within an error of the best."""
        if one_standard_error and len(self.scores) < 2:
            raise InputError(
                f"{option('one_standard_error')} needs two or more splits: one score has no "
                "standard error."
            )
        means = self.scores.mean(axis=0)
        if np.isnan(means).all():
            raise InputError("No penalty has a score in every fold. Use fewer folds.")
        ratio, step = np.unravel_index(np.nanargmax(means), means.shape)
        bar = means[ratio, step] - one_standard_error * self.errors[ratio, step]
        return int(ratio), int(np.where(means[ratio] >= bar, self.Cs[ratio], np.inf).argmin())

    def mean_of_best(self) -> tuple[Floats, float, float]:
        """The means of the coefficients, C and l1_ratio that did best in each fold."""
        folds = np.flatnonzero(~np.isnan(self.scores).all(axis=(1, 2)))
        if not len(folds):
            raise InputError("No fold has a score. Use fewer folds.")
        places = np.nanargmax(self.scores[folds].reshape(len(folds), -1), axis=1)
        ratios, steps = np.unravel_index(places, self.Cs.shape)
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
    """Score paths on each fold's test rows: by `scorer`, or by minus the log-loss.

    Rows that were copied `repetition` times need a penalty as many times stronger.
    """
    if isinstance(Cs, int):
        once = data if repetition == 1 else data.with_weights(data.row_weights / repetition)
        grids = np.array([path.grid(once, ratio, Cs) for ratio in l1_ratios]) / repetition
    else:
        grids = np.array([Cs] * len(l1_ratios))
    path = path.prepared(data, min(l1_ratios), 5 * grids.shape[1])
    coefs: list[Floats] = []
    scores, iterations = [], []
    for number, (train, test) in enumerate(folds, 1):
        # Weights of zero leave rows out without a copy of the others.
        training = data.with_weights(data.weighted(train))
        if np.count_nonzero(training.class_totals) < 2:
            raise InputError(f"The training rows of fold {number} have only one class.")
        # No penalty can predict a class that training lacks, and its huge losses would decide all.
        test = np.where(training.class_totals.take(data.labels) > 0, test, 0.0)
        if not data.weighted(test).any():
            continue
        held = None if scorer else data.with_weights(data.weighted(test)).take(np.flatnonzero(test))
        for ratio, grid in zip(l1_ratios, grids, strict=True):
            progress.report("fold %d, l1_ratio %g", number, ratio)
            order = np.argsort(grid, kind="stable")
            with progress.reporting_to(None):
                start = coefs[-len(grids)][order[0]] if len(coefs) >= len(grids) else None
                fits = list(path.fits(training, grid[order], ratio, _FOLD_TOL, start))
            fits = [fits[k] for k in np.argsort(order)]
            coefs.append(np.array([fit.coef for fit in fits]))
            iterations.append([fit.iterations for fit in fits])
            if scorer:
                scores.append(scorer(test, coefs[-1]))
            elif held:
                scores.append(-path.log_losses(held, coefs[-1]))
    if not scores:
        raise InputError("The splitter gave no folds that test a class which they also train on.")
    shape = (-1, *grids.shape)
    paths, counts = np.reshape(coefs, (*shape, *data.shape)), np.reshape(iterations, shape)
    return Validation(np.array(l1_ratios, float), grids, np.reshape(scores, shape), paths, counts)


def refit(path: Path, data: Block, validation: Validation, chosen: tuple[int, int]) -> Solution:
    """The fit to all rows under the chosen penalty, started from the folds' mean."""
    penalty = Penalty.of(validation.Cs[chosen], validation.l1_ratios[chosen[0]], path.scales)
    start = validation.coefs[:, chosen[0], chosen[1]].mean(axis=0)
    return linear.fit_linear(data, penalty, path.solver, path.fit_intercept, start)
