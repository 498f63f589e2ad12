"""Cross-validation of rows that are streamed or on a cluster, with the folds sharing each pass.

The fits are the usual ones of a `Path`, each to `Partitioned` data in which its fold's test rows
have no weight. They are made in *rounds*, from the strongest penalty to the weakest. A round has
every fold, and as many penalties as there is memory for, and all its fits share their passes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final, NamedTuple

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats
from ogive.numerics.chunks import Chunks
from ogive.numerics.matrices.design import spread_over
from ogive.numerics.shared_passes import in_shared_passes
from ogive.solve.cross_validation import (
    FOLD_TOL,
    Validation,
    is_overfitting,
    require_folds,
    trained_classes,
)
from ogive.solve.objectives.costs import Costs
from ogive.solve.objectives.data import Block, Data, Sample
from ogive.solve.objectives.partitioned import Partitioned
from ogive.solve.path import Path

#: The memory for a round's fits. A round has at least one for each fold, whatever they take.
_ROUND_BYTES: Final = 2**27
# What one fit holds, in arrays of the size of its Hessian, its coefficients and the subsample.
_HESSIANS_PER_FIT: Final = 6
_VECTORS_PER_FIT: Final = 60
_COLUMNS_PER_FIT: Final = 2
#: With fewer rows than this for each coefficient, a subsample's fits are no guide to the table's.
_LEAST_ROWS_PER_COEFFICIENT: Final = 20
_LEAST_THINNED_ROWS: Final = 20_000


class FoldedBlock(NamedTuple):
    """Some rows, and the share of each that each fold tests, of shape (folds, rows)."""

    block: Block
    tested: Floats

    def training(self, fold: int) -> Block:
        """The rows under their weights in a fold's training."""
        return self.block.with_weights(self.block.weighted(1 - self.tested[fold]))

    def tested_totals(self) -> Floats:
        """The weight that each fold tests of each class, of shape (folds, classes)."""
        return self._class_totals(self.tested)

    def trained_totals(self) -> Floats:
        """The same for the weight that it trains on."""
        return self._class_totals(1 - self.tested)

    def _class_totals(self, shares: Floats) -> Floats:
        block = self.block
        return np.array([block.with_weights(block.weighted(row)).class_totals for row in shares])


class _Fit(NamedTuple):
    """One fold's fit under one penalty. Its score is minus its mean log-loss on the test rows."""

    coef: Floats
    iterations: int
    score: float


@dataclass(frozen=True)
class _Fold:
    """A fold's number, and the weight of each class that it trains on and that it tests."""

    number: int
    trained: Floats
    tested: Floats

    def test_loss(self, coef: Floats, rows: FoldedBlock) -> float:
        """The loss of a chunk's test rows, but for those whose class was not trained on."""
        block = rows.block
        weights = block.weighted(rows.tested[self.number]) * (self.tested > 0)[block.labels]
        test = np.flatnonzero(weights)
        eta = block.linear_predictors(coef)[test]
        return float(block.family.loss(eta, block.labels[test], weights[test]))


def cross_validate_chunks(
    path: Path,
    data: Data,
    chunks: Chunks,
    subsample_tested: Floats,
    Cs: int | Floats,
    l1_ratios: Sequence[float],
    repetition: float = 1.0,
) -> Validation:
    """`cross_validate` by the log-loss, for rows that are not in memory.

    A path ends once the loss shows overfitting, since the weakest penalties take the most passes.

    Parameters
    ----------
    data : Data
        All the rows.
    chunks : Chunks
        The same rows, each chunk as a `FoldedBlock`.
    subsample_tested : array of shape (folds, rows of the subsample)
        The share of each row of `data.subsample` that each fold tests.
    """
    grids = path.grids(data, Cs, l1_ratios, repetition)
    subsample = _thinned(FoldedBlock(data.subsample, subsample_tested))
    folds = _testable(chunks)

    def fit(fold: _Fold, C: float, ratio: float, start: Floats | None, shared: Chunks) -> _Fit:
        blocks = shared.map(partial(FoldedBlock.training, fold=fold.number))
        training = Partitioned(blocks, subsample.training(fold.number), data.n_rows, fold.trained)
        (solution,) = path.fits(training, np.array([C]), ratio, FOLD_TOL, start)
        loss = shared.reduce(partial(fold.test_loss, solution.coef))
        return _Fit(solution.coef, solution.iterations, -loss / fold.tested.sum())

    scores = np.full((len(folds), *grids.shape), np.nan)
    coefs = np.zeros((*scores.shape, *data.shape))
    iterations = np.zeros(scores.shape, np.intp)
    for k, (ratio, grid) in enumerate(zip(l1_ratios, grids, strict=True)):
        order = np.argsort(grid, kind="stable")
        guide = _subsample_path(path, data, grid[order], ratio)
        # The first round finds where each fold lies beside the subsample, which starts the others.
        per_round = max(
            1, _ROUND_BYTES // (len(folds) * _bytes_per_fit(data, subsample.block, ratio))
        )
        for steps in np.split(np.arange(len(order)), range(1, len(order), per_round)):
            progress.report("all folds, C %g, l1_ratio %g", grid[order[steps[0]]], ratio)
            last = steps[0] - 1
            tasks = {}
            for number, fold in enumerate(folds):
                for step in steps:
                    start = None if guide is None else guide[step]
                    if last >= 0:
                        change = 0.0 if guide is None else guide[step] - guide[last]
                        start = coefs[number, k, order[last]] + change
                    C = grid[order[step]]
                    tasks[number, k, order[step]] = partial(fit, fold, C, ratio, start)
            fits = in_shared_passes(chunks, list(tasks.values()))
            for place, result in zip(tasks, fits, strict=True):
                coefs[place], iterations[place], scores[place] = result
            if is_overfitting(-scores[:, k, order[: steps[-1] + 1]].mean(axis=0)):
                break
    return Validation(np.array(l1_ratios, float), grids, scores, coefs, iterations)


def _thinned(subsample: FoldedBlock) -> FoldedBlock:
    """A smaller subsample, since each of a round's many fits holds arrays of its length."""
    block = subsample.block
    size = max(_LEAST_THINNED_ROWS, _LEAST_ROWS_PER_COEFFICIENT * math.prod(block.shape))
    if block.n_rows <= size:
        return subsample
    rows = spread_over(block.n_rows, size)
    thinned = Sample(block.take(rows), block.n_rows / size).reweighted()
    return FoldedBlock(thinned, subsample.tested[:, rows])


def _testable(chunks: Chunks) -> list[_Fold]:
    """The folds that test some class which they also train on. It takes one pass."""
    totals = chunks.reduce(lambda rows: (rows.trained_totals(), rows.tested_totals()))
    folds = [
        _Fold(number, trained, tested * trained_classes(trained, number + 1))
        for number, (trained, tested) in enumerate(zip(*totals, strict=True))
    ]
    return require_folds([fold for fold in folds if fold.tested.any()])


def _subsample_path(path: Path, data: Data, Cs: Floats, l1_ratio: float) -> Floats | None:
    """The subsample's coefficients for each of the rising `Cs`, if it can stand for all rows."""
    subsample = data.subsample
    has_enough_rows = subsample.n_rows >= _LEAST_ROWS_PER_COEFFICIENT * math.prod(data.shape)
    if not (has_enough_rows and subsample.class_totals.all()):
        return None
    with progress.reporting_to(None):
        return np.array([fit.coef for fit in path.fits(subsample, Cs, l1_ratio, FOLD_TOL)])


def _bytes_per_fit(data: Data, subsample: Block, l1_ratio: float) -> int:
    """Roughly the memory that a fit holds between its passes."""
    size = math.prod(data.shape)
    # A lasso copies its working set's columns of the subsample.
    columns = _COLUMNS_PER_FIT + (subsample.design.row_cost if l1_ratio and size > 100 else 0)
    hessians = _HESSIANS_PER_FIT * size**2 if Costs(data).hessian_pays else 0
    return int(8 * (hessians + _VECTORS_PER_FIT * size + columns * subsample.n_rows))
