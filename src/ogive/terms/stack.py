"""All terms as one stack of products, for rows so few that calls cost more than arithmetic.

The operations and their order are those of scoring term by term, and so are the bits.
"""

from collections.abc import Sequence
from itertools import accumulate, product, zip_longest

import numpy as np

from ogive.arrays import Floats, Ints
from ogive.terms.factors import Category, Curve, Factor, evaluate
from ogive.terms.inputs import Inputs

_CACHED = 2**15  # products that are formed at a time


def _padded(lists: Sequence[Sequence[int]]) -> Ints:
    """A column for each list, filled up with zeros."""
    return np.array([*zip_longest(*lists, fillvalue=0)], np.intp)


class _Curves:
    """Curves of one degree, whose columns are evaluated together."""

    def __init__(self, curves: list[Curve]) -> None:
        self.expressions = [curve.expression for curve in curves]
        breaks = [*zip_longest(*(curve.breaks for curve in curves), fillvalue=-np.inf)]
        self.breaks = np.reshape(breaks, (-1, len(curves), 1))
        self.owners = np.repeat(range(len(curves)), [len(curve.pieces) for curve in curves])
        self.lasts = np.cumsum([len(curves[k].origins) for k in self.owners])[:, None] - 1
        self.origins = np.concatenate([curves[k].origins for k in self.owners])
        self.powers = np.concatenate([p for curve in curves for p in curve.pieces]).T[::-1].copy()

    def columns(self, inputs: Inputs) -> Floats:
        x = np.array([evaluate(expression, inputs) for expression in self.expressions])
        piece = self.lasts - (x < self.breaks).sum(axis=0)[self.owners]
        local = x[self.owners] - self.origins.take(piece)
        values: Floats = self.powers[0].take(piece)
        for coefficients in self.powers[1:]:
            values *= local
            values += coefficients.take(piece)
        return values


class Stack:
    """The intercepts, and a product for each numeric basis of each term, given its lookup."""

    def __init__(self, terms: list[list[Factor]], lookups: list[Floats], intercepts: Floats):
        numeric = [[f for f in term if not isinstance(f, Category)] for term in terms]
        distinct = {repr(f): f for factors in numeric for f in factors}
        self.others = [f for f in distinct.values() if not isinstance(f, Curve)]
        by_degree: dict[int, list[Curve]] = {}
        for factor in distinct.values():
            if isinstance(factor, Curve):
                by_degree.setdefault(len(factor.pieces[0][0]), []).append(factor)
        self.curves = [_Curves(curves) for curves in by_degree.values()]
        # The factors' columns follow a column of ones, which pads the shorter products.
        order = [*self.others, *(curve for curves in by_degree.values() for curve in curves)]
        firsts = accumulate((len(f.labels()) for f in order), initial=1)
        at = {repr(f): range(k, k + len(f.labels())) for f, k in zip(order, firsts, strict=False)}

        categories = [[f.column for f in term if isinstance(f, Category)] for term in terms]
        self.categories = {n: k for k, n in enumerate({n for names in categories for n in names})}
        self.table = np.vstack([intercepts, *(t.reshape(-1, len(intercepts)) for t in lookups)])
        picks: list[Sequence[int]] = [[0]]
        starts, coded, codes, strides, start = [0], [], [], [], 1
        for factors, names, lookup in zip(numeric, categories, lookups, strict=True):
            steps = [lookup[(0,) * (k + 1)].size // len(intercepts) for k in range(len(names))]
            for basis, columns in enumerate(product(*(at[repr(f)] for f in factors))):
                if names:
                    coded.append(len(picks))
                    codes.append([self.categories[name] for name in names])
                    strides.append(steps)
                picks.append(columns)
                starts.append(start + basis)
            start += lookup.size // len(intercepts)
        self.picks, self.coded = _padded(picks), np.array(coded, np.intp)
        self.codes, self.strides = _padded(codes), _padded(strides)[..., None]
        self.weights = self.table[starts][:, :, None]
        self.starts = np.array(starts)[self.coded, None]

    def linear_predictors(self, inputs: Inputs) -> Floats:
        """A column for each score."""
        out = np.empty((inputs.n_rows, self.table.shape[1]))
        step = max(8, _CACHED // self.weights.size)
        plain = [
            np.ones(inputs.n_rows),
            *(column for f in self.others for column in f.basis(inputs)),
        ]
        bases = np.concatenate([np.array(plain), *(c.columns(inputs) for c in self.curves)])
        codes = np.array([inputs.codes[name] for name in self.categories])
        for low in range(0, inputs.n_rows, step):
            rows = slice(low, low + step)
            some = np.ascontiguousarray(bases[:, rows])
            values = some.take(self.picks[0], axis=0)
            for picks in self.picks[1:]:
                values *= some.take(picks, axis=0)
            parts = values[:, None] * self.weights
            if self.categories:
                cells = self.starts + (codes[:, rows][self.codes] * self.strides).sum(axis=0)
                weights = self.table.take(cells, axis=0).swapaxes(1, 2)
                parts[self.coded] = values[self.coded, None] * weights
            # NumPy would sum a single vector in pairs, and not in order.
            out[rows] = parts.sum(axis=0).T if parts[0].size > 1 else parts.cumsum()[-1]
        return out
