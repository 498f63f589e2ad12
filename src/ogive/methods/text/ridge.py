"""The ridge on a model's words, and its choice by cross-validation.

Read as a prior, it gives word j the variance ``C * weight_j ** 2``. A weight is the product of:

- the word's inverse document frequency, since a common word says less;
- a discount for a pair of words, whose two words have coefficients too;
- how unevenly the word falls among the classes, as naive Bayes measures it (Wang and Manning,
  2012). That uses the outcome, so each fold finds it from its own training rows.

The words' columns come last in the design, after those of the other terms.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Final, NamedTuple

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats
from ogive.model.terms.encoders.text import TextEncoder
from ogive.numerics.kernels.threads import each
from ogive.solve.cross_validation import Fold
from ogive.solve.linear import Solver, fit_linear
from ogive.solve.objectives.data import Block, Data
from ogive.solve.objectives.penalty import Penalty

# The constants of a weight did best over eight real corpora, and none was sensitive to them.
_TYPICAL_IDF: Final = 5.0
_IDF_POWER: Final = 0.75
_PAIR_DISCOUNT: Final = 0.7
_EVEN_WORD_VARIANCE: Final = 0.3  # of a word that all classes use alike
_PSEUDO_COUNT: Final = 2.0  # of each word, shared among the classes

FIRST_C: Final = 8.0
_STEP: Final = 3.0  # the factor by which C moves while the loss falls


@dataclass(frozen=True)
class WordRidge:
    """The penalty on a design of other terms and words, for any strength C of the words' part."""

    others: Penalty
    weights: Floats

    @classmethod
    def of(cls, data: Data, texts: Sequence[TextEncoder], others: Penalty) -> "WordRidge":
        """Weigh the words of `texts` by some rows. `others` has arrays, for the other columns."""
        sums = data.reduce(_sums_by_class)
        weights = []
        start = 1 + np.size(others.ridge)
        for text in texts:
            counts = sums[:, start : start + text.width] * math.sqrt(text.length)
            idf = (1 - np.log(text.shares)) / _TYPICAL_IDF
            discounts = np.where(np.arange(text.width) < len(text.words), 1.0, _PAIR_DISCOUNT)
            weights.append(idf**_IDF_POWER * discounts * _unevenness(counts))
            start += text.width
        return cls(others, np.concatenate([np.empty(0), *weights]))

    def penalty(self, C: float) -> Penalty:
        """The whole penalty."""
        ridge = np.append(self.others.ridge, 1 / (C * self.weights**2))
        return Penalty(ridge, np.append(self.others.lasso, np.zeros(len(self.weights))))


def _sums_by_class(block: Block) -> Floats:
    """The weighted sum of each design column in each class, of shape (classes, 1 + columns)."""
    return block.design.sums(block.weighted(np.eye(block.n_classes)[block.labels]))


def _unevenness(counts: Floats) -> Floats:
    """A size for each word's effect, from its count in each class. It is 1 at log-odds of 1."""
    counts = counts[counts.any(axis=1)]
    if len(counts) < 2:
        return np.ones(counts.shape[1])
    shares = counts.sum(axis=1, keepdims=True) / counts.sum()
    log_rates = np.log(counts / shares + _PSEUDO_COUNT)
    squared_log_odds = 2 * log_rates.var(axis=0, ddof=1)
    variances: Floats = _EVEN_WORD_VARIANCE + (1 - _EVEN_WORD_VARIANCE) * squared_log_odds
    return np.sqrt(variances)


class Choice(NamedTuple):
    """A strength of the words' ridge, with the test rows' mean log-loss and linear predictors."""

    C: float
    log_loss: float
    eta: Floats


class FoldFits:
    """The fits of one design to each fold's training rows, for any strength of the words' ridge."""

    def __init__(
        self,
        data: Block,
        folds: Sequence[Fold],
        texts: Sequence[TextEncoder],
        others: Penalty,
        fit_intercept: bool,
    ) -> None:
        self._fit_intercept = fit_intercept
        self._training = [_rows_of(data, fold.train) for fold in folds]
        self._tested = [_rows_of(data, fold.test) for fold in folds]
        self._ridges = [WordRidge.of(rows, texts, others) for rows in self._training]
        self._latest: list[Floats | None] = [None] * len(folds)
        self._choices: dict[float, Choice] = {}
        #: A fall in the mean loss that is no evidence: 1 in the test rows' log-likelihood. Without
        #: it, words that separate the classes would drive C to infinity.
        self.noise = 1 / sum(float(rows.class_totals.sum()) for rows in self._tested)

    def at(self, C: float) -> Choice:
        """How the folds predict their test rows under one strength."""
        if C not in self._choices:
            progress.report("words: C %.3g", C)
            eta = np.vstack(each(partial(self._predictions, C), range(len(self._tested))))
            labels = np.concatenate([rows.labels for rows in self._tested])
            weights = np.concatenate([rows.row_weights for rows in self._tested])
            loss = self._tested[0].family.loss(eta, labels, weights) / weights.sum()
            self._choices[C] = Choice(C, float(loss), eta)
        return self._choices[C]

    def _predictions(self, C: float, fold: int) -> Floats:
        penalty = self._ridges[fold].penalty(C)
        start = self._latest[fold]
        with progress.reporting_to(None):
            fit = fit_linear(self._training[fold], penalty, Solver(), self._fit_intercept, start)
        self._latest[fold] = fit.coef
        return self._tested[fold].linear_predictors(fit.coef)

    def best(self, first: float) -> Choice:
        """Walk downhill from the strength `first`, and end on a parabola through three losses."""

        def loss(step: int) -> float:
            return self.at(first * _STEP**step).log_loss

        step = 0
        direction = -1 if loss(0) > loss(-1) else 1
        while loss(step + direction) < loss(step) - self.noise:
            step += direction
        curvature = loss(step - 1) - 2 * loss(step) + loss(step + 1)
        shift = (loss(step - 1) - loss(step + 1)) / (2 * curvature) if curvature > 0 else 0.0
        shift = min(max(shift, -1), 1)
        # Rounding keeps the solver's last digits out of the choice.
        C = float(f"{first * _STEP ** (step + shift):.2g}")
        return self.at(first * _STEP**step)._replace(C=C)


def _rows_of(data: Block, factors: Floats) -> Block:
    """The rows with a positive factor, whose weights are multiplied by it."""
    return data.with_weights(data.weighted(factors)).take(np.flatnonzero(factors))
