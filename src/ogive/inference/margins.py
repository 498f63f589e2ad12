"""Effects and predictions on the scale of probability, with errors by the delta method."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ogive.arrays import Floats
from ogive.inference.covariance import Covariance
from ogive.inference.estimate import Estimate
from ogive.model import Model
from ogive.objectives.links import probabilities
from ogive.terms import Inputs


@dataclass
class Margins:
    """Probabilities are in the likelihood's order, in which the positive class of two is last."""

    model: Model
    estimate: Estimate
    covariance: Covariance

    def _probabilities(self, inputs: Inputs, offset: Floats | None) -> Floats:
        scores = self.model.terms.scores(inputs, self.model.layers[0])
        scores += 0.0 if offset is None else offset[:, None]
        return probabilities(scores[:, 0] if scores.shape[1] == 1 else scores)

    def _errors(self, slopes: Floats) -> Floats:
        """Standard errors, given slopes by the coefficients of the classes after the first."""
        working = slopes[..., self.estimate.basis.kept] @ self.estimate.basis.to_coef
        return self.covariance.errors(working.reshape(len(slopes), -1), self.estimate)

    def _average(self, inputs: Inputs, weights: Floats) -> tuple[Floats, Floats]:
        """The weighted sum of each class's probability, and its slopes."""
        p = self._probabilities(inputs, self.estimate.likelihood.data.in_memory.offset)
        design, unit = self.model.terms.design(inputs), np.eye(p.shape[1])
        shares = p * weights[:, None]
        slopes = [design.sums(shares[:, [k]] * (unit[k] - p)[:, 1:]) for k in range(len(unit))]
        return shares.sum(axis=0), np.array(slopes)

    def effects(self, inputs: Inputs) -> Iterator[tuple[str, Floats, Floats]]:
        """Each input's average effect on each class's probability, with standard errors.

        A number's is the slope. A level's is the change from the reference level.
        """
        terms, data = self.model.terms, self.estimate.likelihood.data.in_memory
        weights = data.row_weights / data.class_totals.sum()
        for column in terms.columns():
            pairs = self._levels if column in terms.category else self._nudges
            for name, (high, up), (low, down) in pairs(column, inputs, weights):
                yield name, high - low, self._errors(up - down)

    def _nudges(
        self, column: str, inputs: Inputs, weights: Floats
    ) -> Iterator[tuple[str, tuple[Floats, Floats], tuple[Floats, Floats]]]:
        x = inputs.numbers[column]
        spread = x.std() or 1.0
        step = 1e-5 * np.clip(np.abs(x), 1e-4 * spread, spread)  # stays inside a logarithm's domain
        weights = weights / ((x + step) - (x - step))
        high, low = (
            self._average(replace(inputs, numbers=inputs.numbers | {column: moved}), weights)
            for moved in (x + step, x - step)
        )
        yield column, high, low

    def _levels(
        self, column: str, inputs: Inputs, weights: Floats
    ) -> Iterator[tuple[str, tuple[Floats, Floats], tuple[Floats, Floats]]]:
        def at(code: int) -> tuple[Floats, Floats]:
            codes = inputs.codes | {column: np.full(inputs.n_rows, code, np.int32)}
            return self._average(replace(inputs, codes=codes), weights)

        terms = self.model.terms
        factors = (f for term in terms.terms for f in term.categories if f.column == column)
        reference = next(factors).reference or 0
        base = at(reference)
        for code, level in enumerate(terms.category[column].levels):
            if code != reference:
                yield f"{column}[T.{level}]", at(code), base

    def intervals(self, inputs: Inputs, offset: Floats | None) -> tuple[Floats, Floats, Floats]:
        """Each row's probabilities and their 95% limits, worked out on the log-odds scale."""
        p, design = self._probabilities(inputs, offset), self.model.terms.design(inputs)
        errors, unit = np.empty_like(p), np.eye(p.shape[1])
        others = p @ (1 - unit)
        with np.errstate(divide="ignore", invalid="ignore"):
            for rows in design.runs():
                block = design.block(rows)[:, None, :]
                for k in range(len(unit)):
                    slopes = unit[k] - (1 - unit[k]) * p[rows] / others[rows, k, None]
                    errors[rows, k] = self._errors(slopes[:, 1:, None] * block)
            odds, reach = np.log(p / others), self.covariance.reach * errors
        for category in self.model.terms.categories:  # nothing is known of an unseen level
            reach[inputs.codes[category.column] >= category.average] = np.nan
        return p, special.expit(odds - reach), special.expit(odds + reach)
