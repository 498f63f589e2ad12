"""The choice of a penalty by cross-validation.

`cross_validate` runs a `Path` on the training rows of each fold and scores it on the test rows.
`Validation` holds the scores and picks the best penalty, and `refit` fits it to all rows.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Final, NamedTuple, TypeVar

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats, Ints, Mask
from ogive._util.errors import InputError, option
from ogive.numerics.kernels.threads import each
from ogive.solve import linear
from ogive.solve.column_lasso import is_solved_by_columns
from ogive.solve.linear import Solution
from ogive.solve.objectives.data import Block, Data
from ogive.solve.objectives.penalty import Penalty
from ogive.solve.path import Path

# A fold's fit only has to rank the penalties, whose losses differ by far more than this moves them.
FOLD_TOL: Final = 1e-7
_USUAL_FOLDS: Final = 5  # for judging whether a reduced problem pays, before the folds are known
# Paths stop once the test loss has risen so many times in a row, to this share above its least.
_RISING_STEPS: Final = 3
_OVERFITTING_SHARE: Final = 0.03

AnyFold = TypeVar("AnyFold")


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
class Validation:
    """The results of cross-validation.

    Attributes
    ----------
    l1_ratios : array of shape (ratios,)
    Cs : array of shape (ratios, steps)
        The grid of inverse penalties for each ratio.
    scores : array of shape (folds, ratios, steps)
        The metric on the test rows. Higher is better. It is NaN beyond where paths stopped early.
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
    may_stop_early: bool = False,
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
    may_stop_early : bool
        Whether the paths of a two-class lasso on more columns than rows may end once the log-loss
        shows overfitting. From there they would only go on to interpolate their training rows.
    """
    grids = path.grids(data, Cs, l1_ratios, repetition)
    path = path.prepared(data, min(l1_ratios), _USUAL_FOLDS * grids.shape[1])
    usable = require_folds(list(testable_folds(data, folds)))
    scores = np.full((len(usable), *grids.shape), np.nan)
    coefs = np.zeros((*scores.shape, *data.shape))
    iterations = np.zeros(scores.shape, np.intp)
    for k, (ratio, grid) in enumerate(zip(l1_ratios, grids, strict=True)):
        order = np.argsort(grid, kind="stable")
        results = _fold_paths(path, data, usable, grid[order], ratio, scorer, may_stop_early)
        for fold, result in enumerate(results):
            reached = fold, k, order[: len(result.scores)]
            scores[reached] = result.scores
            coefs[reached] = result.coefs
            iterations[reached] = result.iterations
    return Validation(np.array(l1_ratios, float), grids, scores, coefs, iterations)


def testable_folds(data: Block, folds: Iterable[Fold]) -> Iterator[Fold]:
    """The folds, less any test rows whose class their training rows lack, if some others remain.

    No penalty can predict such a class, and its huge losses would decide all.
    """
    for number, (train, test) in enumerate(folds, 1):
        class_totals = data.with_weights(data.weighted(train)).class_totals
        test = np.where(trained_classes(class_totals, number).take(data.labels), test, 0.0)
        if data.weighted(test).any():
            yield Fold(train, test)


def trained_classes(class_totals: Floats, fold_number: int) -> Mask:
    """Which classes have weight in a fold's training rows. Raises InputError unless two do."""
    if np.count_nonzero(class_totals) < 2:
        raise InputError(f"The training rows of fold {fold_number} have only one class.")
    return class_totals > 0


def require_folds(testable: list[AnyFold]) -> list[AnyFold]:
    """Return the folds that have something to test. Raises InputError if there are none."""
    if not testable:
        raise InputError("The splitter gave no folds that test a class which they also train on.")
    return testable


class _FoldPath:
    """The fits to one fold's training rows for rising `Cs`, as far as they have been asked for."""

    def __init__(self, path: Path, data: Block, fold: Fold, Cs: Floats, l1_ratio: float) -> None:
        self.coefs: list[Floats] = []
        self.iterations: list[int] = []
        self.scores: list[float] = []
        #: Coefficients from which to start the first fit, if not from the null model.
        self.start: Floats | None = None
        self._path = path
        self._data = data
        self._fold = fold
        self._fits = self._lazy_fits(Cs, l1_ratio)

    def _lazy_fits(self, Cs: Floats, l1_ratio: float) -> Iterator[Solution]:
        # Weights of zero leave rows out without a copy of the others.
        training = self._data.with_weights(self._data.weighted(self._fold.train))
        yield from self._path.fits(training, Cs, l1_ratio, FOLD_TOL, self.start)

    def advance(self, steps: int | None, scores_by_loss: bool) -> None:
        """Make so many more fits, or all that remain, and perhaps score them by their log-loss."""
        with progress.reporting_to(None):
            fits = list(islice(self._fits, steps))
        self.coefs += [fit.coef for fit in fits]
        self.iterations += [fit.iterations for fit in fits]
        if scores_by_loss:
            self.scores += (-self._test_losses(fits)).tolist()

    def _test_losses(self, fits: list[Solution]) -> Floats:
        """Each fit's mean log-loss on the test rows."""
        data = self._data
        rows = np.flatnonzero(self._fold.test)
        weights = data.weighted(self._fold.test)
        etas = [fit.eta[rows, None] for fit in fits if fit.eta is not None]
        if not etas:
            held_out = data.with_weights(weights).take(rows)
            return self._path.log_losses(held_out, np.array([fit.coef for fit in fits]))
        losses = [data.family.loss(eta, data.labels[rows], weights[rows]) for eta in etas]
        return np.asarray(np.divide(losses, weights.sum()))


def _fold_paths(
    path: Path,
    data: Block,
    folds: list[Fold],
    Cs: Floats,
    l1_ratio: float,
    scorer: Scorer | None,
    may_stop_early: bool,
) -> list[_FoldPath]:
    """Follow and score every fold's path of rising `Cs`. See `cross_validate`."""
    paths = [_FoldPath(path, data, fold, Cs, l1_ratio) for fold in folds]
    advance = partial(_FoldPath.advance, steps=None, scores_by_loss=scorer is None)
    if not is_solved_by_columns(data, Penalty.of(Cs[0], l1_ratio, path.scales)):
        start = None
        for number, fold_path in enumerate(paths, 1):  # each fit uses all threads
            progress.report("fold %d, l1_ratio %g", number, l1_ratio)
            fold_path.start = start
            advance(fold_path)
            start = fold_path.coefs[0]
    elif may_stop_early and scorer is None and data.n_rows < data.shape[1]:
        for C in Cs:
            progress.report("all folds, C %g, l1_ratio %g", C, l1_ratio)
            each(partial(advance, steps=1), paths)
            if is_overfitting(-np.mean([fold_path.scores for fold_path in paths], axis=0)):
                break
    else:
        progress.report("all folds, l1_ratio %g", l1_ratio)
        each(advance, paths)
    if scorer:
        for fold, fold_path in zip(folds, paths, strict=True):
            fold_path.scores = list(scorer(fold.test, np.array(fold_path.coefs)))
    return paths


def is_overfitting(losses: Floats) -> bool:
    """Whether the mean test losses along a path have been rising, to well above their least."""
    rises = np.diff(losses[-_RISING_STEPS - 1 :])
    is_rising = len(rises) == _RISING_STEPS and (rises > 0).all()
    return bool(is_rising and losses[-1] > (1 + _OVERFITTING_SHARE) * losses.min())


def refit(path: Path, data: Data, validation: Validation, chosen: tuple[int, int]) -> Solution:
    """Fit all rows under the `chosen` indices of l1_ratio and C, from the folds' mean fit."""
    penalty = Penalty.of(validation.Cs[chosen], validation.l1_ratios[chosen[0]], path.scales)
    start = validation.coefs[:, chosen[0], chosen[1]].mean(axis=0)
    return linear.fit_linear(data, penalty, path.solver, path.fit_intercept, start)
