"""Imputation by chained equations (van Buuren, 2007). Every gap gets the cell of a donor row.

Each regression weights the known rows by a Bayesian bootstrap (Rubin, 1981), which carries the
uncertainty of its coefficients and of its donors into the imputations.
"""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ogive import progress
from ogive.arrays import Array, Floats, Ints
from ogive.design import of_matrix
from ogive.errors import InputError
from ogive.families import family_of
from ogive.families.ties import is_nested
from ogive.fitting.linear import Solver, fit_linear
from ogive.limits import require_memory
from ogive.objectives import Block, Penalty
from ogive.optimize import Cholesky

_FIRST_SWEEPS, _SWEEPS = 10, 4  # before the first table, and between tables
_FEW_VALUES = 5  # a number with no more is drawn as levels are
MOST_LEVELS = 100
_MOST_INDICATORS = 30  # of a category that serves as a predictor
_RIDGE = 0.05  # on standardised columns: enough to settle aliasing and separation


@dataclass(frozen=True, eq=False)
class Variable:
    """A column of numbers with NaN for gaps, or of levels' codes with -1."""

    name: str
    values: Array
    is_category: bool = False

    @property
    def gaps(self) -> Array:
        """Which rows have no value."""
        return self.values < 0 if self.is_category else np.isnan(self.values)

    def features(self) -> Floats:
        """What it offers as a predictor. The rows with gaps are yet to be filled."""
        known = self.values[~self.gaps]
        if not self.is_category:
            return _standardised(self.values[:, None], known[:, None])
        counts = np.bincount(known)
        commonest = np.argsort(-counts, kind="stable")[1 : np.count_nonzero(counts)]
        return np.asarray(self.values[:, None] == commonest[:_MOST_INDICATORS], np.float64)


def _standardised(columns: Floats, known: Floats) -> Floats:
    spreads = known.std(axis=0)
    return np.asarray((columns - known.mean(axis=0)) / np.where(spreads > 0, spreads, 1.0))


def _averaging(units: Ints) -> sparse.csr_array:
    """The matrix that takes rows to their units' means."""
    shares = 1 / np.bincount(units)[units]
    return sparse.csr_array((shares, (units, np.arange(len(units)))))


class _Equation:
    """For one column with gaps. Rows that always share their value are imputed as one unit."""

    def __init__(self, variable: Variable, sharing: Sequence[Ints]) -> None:
        is_known, rows = ~variable.gaps, np.arange(len(variable.values))
        self.units = next(
            (u for u in sharing if self._agree(u[is_known], variable.values[is_known])), None
        )
        units = rows if self.units is None else self.units
        self.gaps, self._of_gap = rows[~is_known], units[~is_known]
        #: For each unit, a row that has its value.
        self._sources = np.full(units.max() + 1, -1)
        self._sources[units[is_known]] = rows[is_known]
        self._known, self._open = (
            np.flatnonzero(is_it) for is_it in (self._sources >= 0, self._sources < 0)
        )
        self._distinct, firsts, self._codes = np.unique(
            variable.values[self._sources[self._known]], return_index=True, return_inverse=True
        )
        self._donors = self._sources[self._known[firsts]]
        self._is_discrete = variable.is_category or len(self._distinct) <= _FEW_VALUES
        if variable.is_category and len(self._distinct) > MOST_LEVELS:
            raise InputError(
                f"Column {variable.name!r} has gaps and {len(self._distinct):,} levels, and "
                f"imputation is limited to {MOST_LEVELS}. Merge some levels, or leave it out."
            )
        self._averaging = None if self.units is None else _averaging(units)
        self._coef: Floats | None = None

    @staticmethod
    def _agree(units: Ints, values: Array) -> bool:
        """Whether it is plain from the known rows that a unit has one value."""
        return bool(np.bincount(units).max() > 1 and is_nested(units, values))

    def donors(self, predictors: Floats | None, rng: np.random.Generator) -> Ints:
        """A row for each gap; without predictors, at random."""
        sources, weights = self._sources.copy(), rng.exponential(size=len(self._known))
        if predictors is None or len(self._distinct) == 1 or not len(self._open):
            codes = rng.choice(self._codes, len(self._open))
        else:
            predictors = predictors if self._averaging is None else self._averaging @ predictors
            draw = self._levels if self._is_discrete else self._numbers
            codes = draw(predictors[self._known], predictors[self._open], weights, rng)
        sources[self._open] = self._donors[codes]
        return sources[self._of_gap]

    def _levels(
        self, known: Floats, wanted: Floats, weights: Floats, rng: np.random.Generator
    ) -> Ints:
        family = family_of(len(self._distinct))
        rows = Block(of_matrix(known), self._codes, family, weights)
        with progress.reporting_to(None):
            self._coef = coef = fit_linear(rows, Penalty(_RIDGE), Solver(), True, self._coef).coef
        passed = family.probabilities(wanted @ coef[:, 1:].T + coef[:, 0]).cumsum(axis=1)
        return np.asarray((rng.random((len(wanted), 1)) > passed[:, :-1]).sum(axis=1))

    def _numbers(
        self, known: Floats, wanted: Floats, weights: Floats, rng: np.random.Generator
    ) -> Ints:
        """A prediction plus the residual of a row that is predicted alike (Schenker and Taylor,
        1996), rounded at random to a neighbouring value that some row has."""
        values, centre = self._distinct[self._codes], weights @ known / weights.sum()
        known = known - centre
        gram = (known.T * weights) @ known + _RIDGE * np.eye(len(centre))
        slopes = Cholesky(gram)((weights * (values - values.mean())) @ known)
        fitted, predicted = known @ slopes, (wanted - centre) @ slopes
        order, reach = np.argsort(fitted), max(5, round(math.sqrt(len(values))))
        ranked, passed = fitted[order], np.append(0.0, weights[order].cumsum())
        low = (np.searchsorted(ranked, predicted - 1e-9 * np.ptp(ranked)) - reach).clip(0)
        high = (np.searchsorted(ranked, predicted + 1e-9 * np.ptp(ranked)) + reach).clip(
            max=len(order)
        )
        donors = order[np.searchsorted(passed, rng.uniform(passed[low], passed[high])).clip(1) - 1]
        drawn = values[donors] + predicted - fitted[donors]
        places = np.interp(drawn, self._distinct, np.arange(len(self._distinct)))
        codes: Ints = np.floor(places + rng.random(len(places))).astype(np.intp)
        return codes.clip(max=len(self._distinct) - 1)


def chained_equations(
    variables: Sequence[Variable],
    outcomes: Floats,
    others: Floats,
    partners: Mapping[str, Collection[str]],
    copies: Ints | None,
    groups: Ints | None,
    seed: int,
) -> Iterator[dict[str, tuple[Ints, Ints]]]:
    """Endless imputations: for each variable that has gaps, their rows and their donors.

    A variable's predictors are the other variables, the `outcomes` and some complete `others`. To
    keep interactions, its `partners` are also multiplied by the outcomes. Within `groups`, the
    means of a row's fellows are predictors too. `copies` are rows that are really one.
    """
    rng, sharing = np.random.default_rng(seed), [u for u in (groups, copies) if u is not None]
    features = {variable.name: variable.features() for variable in variables}
    width = sum(own.shape[1] for own in features.values()) + outcomes.shape[1] + others.shape[1]
    require_memory(64 * len(outcomes) * width, "Imputation")
    fixed = np.hstack([outcomes - outcomes.mean(axis=0), _standardised(others, others)])
    equations = {v.name: _Equation(v, sharing) for v in variables if v.gaps.any()}
    donors: dict[str, tuple[Ints, Ints]] = {}

    def predictors(name: str) -> Floats:
        parts = [fixed, *(own for other, own in features.items() if other != name)]
        if groups is not None:
            is_shared = equations[name].units is groups
            parts.append(
                _of_fellows(np.hstack(parts if is_shared else [*parts, features[name]]), groups)
            )
        for partner in sorted(partners[name]):
            parts += [features[partner] * outcome[:, None] for outcome in outcomes.T]
        return np.hstack(parts)

    def sweep(is_first: bool) -> None:
        for name, equation in equations.items():
            donors[name] = (
                equation.gaps,
                equation.donors(None if is_first else predictors(name), rng),
            )
            features[name][equation.gaps] = features[name][donors[name][1]]

    sweep(is_first=True)
    is_chained, sweeps = len(equations) > 1 or groups is not None, _FIRST_SWEEPS
    for number in itertools.count(1):
        progress.report("imputing table %d", number)
        for _ in range(sweeps if is_chained else 1):
            sweep(is_first=False)
        sweeps = _SWEEPS
        yield dict(donors)


def _of_fellows(columns: Floats, groups: Ints) -> Floats:
    """For each row, the mean of the others in its group; for one alone, that of all rows."""
    sizes, columns = np.bincount(groups)[groups, None], columns - columns.mean(axis=0)
    totals = (_averaging(groups) @ columns)[groups] * sizes
    return np.asarray((totals - columns) / np.maximum(sizes - 1, 1))
