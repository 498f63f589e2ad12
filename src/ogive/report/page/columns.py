"""Where each column's values lie, and how far it moves the model's scores."""

import math
from collections import defaultdict

import numpy as np

from ogive.arrays import Floats, Mask
from ogive.design import spread_over
from ogive.model import Model, made_up
from ogive.results import ScoredRows
from ogive.terms import Gap, Term

# Ranges and rankings need only a sample, which shrinks as the model grows.
_MOST_ROWS, _FEWEST_ROWS, _MOST_ENTRIES = 50_000, 2_000, 10_000_000
_NEGLIGIBLE = 1e-9  # in log-odds


class Predictors:
    """A model's columns over some rows.

    A column's `typical` value is its median, or the code of its commonest level. `ranked` lists
    those that move the scores, the strongest first.
    """

    def __init__(self, model: Model, rows: ScoredRows) -> None:
        self.model, self.terms, self.rows = model, model.terms, rows.name
        entries = max(len(self.terms.terms) * len(model.layers[0]), 1)
        size = min(max(_MOST_ENTRIES // entries, _FEWEST_ROWS), _MOST_ROWS)
        chosen = spread_over(len(rows.labels), size)
        table = rows.table.take(chosen)
        self.inputs = self.terms.read(table)
        self._values = self.inputs.numbers | self.inputs.codes
        self.weights = np.ones(len(table)) if rows.weights is None else rows.weights[chosen]
        self.dates = {number.column for number in self.terms.numbers if number.is_date}
        self._placed: dict[str, list[tuple[Term, slice]]] = defaultdict(list)
        for term, at in self.terms.placed():
            for name in term.columns():
                self._placed[name].append((term, at))
        self.typical = {name: self._typical(name) for name in self._placed}
        self.offset = 0.0 if model.offset is None else float(np.median(table.numbers(model.offset)))
        if model.matched is not None:  # so that a row's probability is that beside a typical row
            self.offset = -self.terms.scores(
                made_up(self.terms, {n: np.full(1, x) for n, x in self.typical.items()}),
                model.layers[0],
            ).item()
        first = self.terms.scores(self.inputs, model.layers[0])
        strength = {name: self._strength(name, first) for name in self._placed}
        moving = (name for name in strength if strength[name] > _NEGLIGIBLE)
        self.ranked = sorted(moving, key=lambda name: -strength[name])

    def terms_of(self, name: str) -> list[Term]:
        """The terms that read a column, but for the indicators of its gaps."""
        return [term for term, _ in self._placed[name] if not isinstance(term.factors[0], Gap)]

    def partners(self, name: str) -> list[str]:
        """The other columns in its terms."""
        others = (other for term, _ in self._placed[name] for other in term.columns())
        return [other for other in dict.fromkeys(others) if other != name]

    def present(self, name: str) -> tuple[Floats, Floats]:
        """A numeric column's values and their weights, without stand-ins unless all are."""
        kept = self.known([name])
        return self.inputs.numbers[name][kept], self.weights[kept]

    def known(self, names: list[str]) -> Mask | slice:
        """The rows with neither a filled gap nor a code in some columns; if none, then all."""
        filled = np.zeros(self.inputs.n_rows, bool)
        for name in names:
            filled |= self.inputs.gaps.get(name, False)
        return slice(None) if filled.all() else ~filled

    def quantiles(self, name: str, shares: list[float]) -> Floats:
        """Weighted quantiles of a numeric column."""
        values, weights = self.present(name)
        return np.asarray(np.quantile(values, shares, weights=weights, method="inverted_cdf"))

    def _typical(self, name: str) -> float:
        if name in self.terms.category:
            return float(np.argmax(self.terms.category[name].shares))
        return float(self.quantiles(name, [0.5])[0])

    def _strength(self, name: str, first: Floats) -> float:
        """The spread of what the rows' scores lose when the column is made typical."""
        others = {other: self._values[other] for other in self.partners(name)}
        flat = made_up(self.terms, others | {name: np.full(len(first), self.typical[name])})
        without = first.copy()
        with np.errstate(invalid="ignore", over="ignore"):
            for term, at in self._placed[name]:
                lookup = self.terms.lookup(term, self.model.layers[0][:, at])
                without += self.terms.contribution(term, lookup, flat)
                without -= self.terms.contribution(term, lookup, self.inputs)
            lost = self.model.finish(first) - self.model.finish(without)
        lost = np.where(np.isfinite(lost), lost, 0.0).reshape(len(first), -1)
        return self.spread(self.model.family.balanced(lost.T).T)

    def spread(self, values: Floats, rows: Mask | slice = slice(None)) -> float:
        """The weighted standard deviation of some rows' values, pooled over any columns."""
        weights = self.weights[rows]
        reach = float(np.abs(values).max()) or 1.0  # so that squares stay finite
        centred = values / reach - np.average(values / reach, axis=0, weights=weights)
        return reach * math.sqrt(np.average(centred**2, axis=0, weights=weights).mean())
