"""The imputation model of one predictor given the others, which proposes values for missing ones.

Every proposed value is one that was observed in some row, its *donor*. The regressions that draw
values weight their rows by a Bayesian bootstrap (Rubin, 1981), which carries the uncertainty of
the coefficients and of the donors into the imputations.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final

import numpy as np
from scipy import sparse, special

from ogive._util.arrays import Array, Floats, Ints, Mask
from ogive._util.errors import InputError
from ogive.methods.imputation.outcome_parameters import PRIOR_VARIANCE
from ogive.model.families import family_of
from ogive.model.families.memberships import is_nested
from ogive.numerics.matrices.explicit import of_matrix
from ogive.numerics.optimize.cholesky import Cholesky
from ogive.solve.linear import Solver, fit_linear
from ogive.solve.objectives.data import Block
from ogive.solve.objectives.penalty import Penalty

MOST_LEVELS: Final = 100
_FEW_VALUES: Final = 5  # a number with no more distinct values is imputed as a category
_MOST_INDICATORS: Final = 30  # of a category that serves as a predictor
_POINT_MASS_SHARE: Final = 0.2  # of the rows at one value, as where many amounts are zero
_RIDGE: Final = 0.05  # on standardised columns: enough to cope with collinearity
_GROUPS_PER_COEFFICIENT: Final = 4  # with fewer, the groups' means are no predictors


@dataclass(frozen=True, eq=False)
class Variable:
    """One predictor, as numbers with NaN where missing, or as levels' codes with -1.

    A number's special `codes`, such as 999, are observed values but not quantities.
    """

    name: str
    values: Array
    is_category: bool = False
    codes: Sequence[float] = ()

    @cached_property
    def is_missing(self) -> Mask:
        """Which rows have no value."""
        return self.values < 0 if self.is_category else np.isnan(self.values)

    @cached_property
    def is_quantity(self) -> Mask:
        """Which rows have a number that is no code."""
        if self.is_category:
            return np.zeros(len(self.values), bool)
        return ~self.is_missing & ~np.isin(self.values, self.codes)

    @cached_property
    def is_discrete(self) -> bool:
        """Whether it is a category, or a number with so few values that it is drawn as one."""
        return len(np.unique(self.values[self.is_quantity])) <= _FEW_VALUES

    @cached_property
    def standardised(self) -> Floats:
        """The quantities with mean 0 and variance 1, and 0 in the other rows."""
        result = np.zeros(len(self.values))
        quantities = self.values[self.is_quantity]
        if len(quantities):
            result[self.is_quantity] = (quantities - quantities.mean()) / (quantities.std() or 1.0)
        return result

    @cached_property
    def is_skewed(self) -> bool:
        """Whether a long tail would dominate a regression on the quantities."""
        cubes = self.standardised[self.is_quantity] ** 3
        return not self.is_discrete and bool(abs(cubes.mean()) > 1)

    @cached_property
    def normal_scores(self) -> Floats:
        """The normal quantiles of the quantities' mid-ranks, and 0 in the other rows."""
        _, rank_of_row, counts = np.unique(
            self.values[self.is_quantity], return_inverse=True, return_counts=True
        )
        result = np.zeros(len(self.values))
        shares_below = (counts.cumsum() - counts / 2) / counts.sum()
        result[self.is_quantity] = special.ndtri(shares_below)[rank_of_row]
        return result

    def linear_features(self) -> Floats:
        """Its columns as a predictor of another variable, of shape (rows, columns).

        They are a standardised number with an indicator for each special code, or indicators of a
        category's common levels, against its commonest. The caller fills in the missing rows.
        """
        if not self.is_category:
            return np.column_stack(
                [self.standardised, *(self.values == code for code in self.codes)]
            )
        counts = np.bincount(self.values[~self.is_missing])
        commonest = np.argsort(-counts, kind="stable")[1 : np.count_nonzero(counts)]
        return np.asarray(self.values[:, None] == commonest[:_MOST_INDICATORS], np.float64)

    def nonlinear_features(self) -> Floats:
        """Further columns, which let another predictor depend on this one along a curve."""
        if self.is_discrete:
            middle = np.unique(self.values[self.is_quantity])[1:-1]
            return np.asarray(self.values[:, None] == middle, np.float64)
        normal_scores = self.normal_scores
        return np.column_stack(
            [normal_scores**2, normal_scores] if self.is_skewed else [normal_scores**2]
        )


class CovariateModel:
    """Draws values for one incomplete variable, and holds its present imputations.

    Rows that must share their value are one *unit*: the given `units`, or whole groups if the
    variable is constant within them. Values are handled as indices into the sorted distinct
    observed values.

    A value is drawn in two steps. A multinomial logit chooses between the *atoms* (levels, special
    codes, and a point mass such as zero) and the continuous part. A continuous value is then a
    linear prediction plus the residual of a similar unit.

    Parameters
    ----------
    units
        Each row's unit, numbered from 0.
    groupings
        Each row's group in every clustering, numbered from 0.
    row_weights
        Each row's weight in the regressions.
    """

    def __init__(
        self, variable: Variable, units: Ints, groupings: Sequence[Ints], row_weights: Floats
    ) -> None:
        known_rows = np.flatnonzero(~variable.is_missing)
        self._missing_rows = np.flatnonzero(variable.is_missing)
        shared = (
            groups
            for groups in groupings
            if _is_shared(groups[known_rows], variable.values[known_rows])
        )
        #: For each row, its unit.
        self.units = min(shared, key=np.max, default=units)
        self._averaging = _averaging(self.units)
        self._weights = self._averaging @ row_weights
        first_rows = np.unique(self.units, return_index=True)[1]
        enclosing = [groups[first_rows] for groups in groupings if is_nested(self.units, groups)]
        #: The larger groups that units lie in, the largest first.
        self._groupings = sorted(
            (groups for groups in enclosing if groups.max() < len(groups) - 1), key=np.max
        )

        distinct, first_known, value_of_row = np.unique(
            variable.values[known_rows], return_index=True, return_inverse=True
        )
        if variable.is_category and len(distinct) > MOST_LEVELS:
            raise InputError(
                f"Column {variable.name!r} has missing values and {len(distinct):,} levels, and "
                f"imputation is limited to {MOST_LEVELS}. Merge some levels, or leave it out."
            )
        #: For each distinct value, a row that has it.
        self._row_of_value = known_rows[first_known]
        #: For each unit, the index of its present value; -1 until a missing one is imputed.
        self._state = np.full(len(first_rows), -1)
        self._state[self.units[known_rows]] = value_of_row
        self.missing_units = np.flatnonzero(self._state < 0)
        self._known_units = np.flatnonzero(self._state >= 0)
        self.n_known = len(self._known_units)
        self._proposed = np.empty((0, 0), np.intp)

        is_atom = variable.is_discrete | ~variable.is_quantity[self._row_of_value]
        counts = np.bincount(value_of_row)
        if len(distinct) > 2 * _FEW_VALUES and counts.max() >= _POINT_MASS_SHARE * counts.sum():
            is_atom[counts.argmax()] = True
        self._atoms = np.flatnonzero(is_atom)
        self._continuous = np.flatnonzero(~is_atom)
        #: For each distinct value, its class in the multinomial logit. The last is continuous.
        self._classes = np.where(is_atom, np.cumsum(is_atom) - 1, len(self._atoms))
        self._coef: Floats = np.empty((0, 0))
        scales = [variable.standardised, *([variable.normal_scores] if variable.is_skewed else [])]
        self._scales = [np.where(is_atom, 0.0, scale[self._row_of_value]) for scale in scales]
        #: For each distinct value, its position on the scale of the linear regression.
        self._scale = self._scales[0]

    def donors(self) -> tuple[Ints, Ints]:
        """The rows whose value is missing, and for each a row that has its present imputation."""
        return self._missing_rows, self._row_of_value[self._state[self.units[self._missing_rows]]]

    def start_at_random(self, rng: np.random.Generator) -> None:
        """Give each missing unit the value of a random observed one."""
        known = self._state[self._known_units]
        self._state[self.missing_units] = rng.choice(known, len(self.missing_units))

    def start_from_known_rows(self, predictors: Floats, rng: np.random.Generator) -> None:
        """Give each missing unit a value from a model of the observed units alone.

        Those also settle whether a skewed number is regressed as it is, or as its normal scores.
        """
        predictors = self._averaging @ predictors
        units = self._known_units[np.isin(self._state[self._known_units], self._continuous)]

        def unexplained_share(scale: Floats) -> float:
            response = scale[self._state[units]]
            return float(_residuals(predictors[units], response).var() / (response.var() or 1.0))

        if len(self._scales) > 1:
            self._scale = min(self._scales, key=unexplained_share)
        drawn = self._draw(predictors, self._known_units, 1, rng)
        self._state[self.missing_units] = drawn[:, 0]

    def candidates(self, predictors: Floats, count: int, rng: np.random.Generator) -> Ints:
        """Propose donor rows, of shape (missing units, 1 + count). The first has the present value.

        The model is fitted to all units as they are filled now. The observed ones alone would be a
        biased sample wherever the outcome explains which values are missing.
        """
        predictors = self._with_group_effects(self._averaging @ predictors, rng)
        drawn = self._draw(predictors, np.arange(len(self._state)), count, rng)
        self._proposed = np.column_stack([self._state[self.missing_units], drawn])
        return self._row_of_value[self._proposed]

    def accept(self, chosen: Ints) -> None:
        """Give each missing unit the value in its `chosen` column of the last `candidates`."""
        self._state[self.missing_units] = self._proposed[np.arange(len(chosen)), chosen]

    def _with_group_effects(self, predictors: Floats, rng: np.random.Generator) -> Floats:
        """Append each group's means of the predictors, and its own effects on this variable."""
        if not self._groupings:
            return predictors
        means = [
            (_averaging(groups) @ predictors)[groups]
            for groups in self._groupings
            if groups.max() >= _GROUPS_PER_COEFFICIENT * predictors.shape[1]
        ]
        predictors = np.hstack([predictors, *means])
        indicators = self._classes[self._state, None] == np.arange(len(self._atoms))
        responses = np.column_stack([self._scale[self._state], indicators[:, :_MOST_INDICATORS]])
        for groups in self._groupings:
            residuals = _residuals(predictors, responses)
            predictors = np.hstack([predictors, _group_effects(residuals, groups, rng)[groups]])
        return predictors

    def _draw(
        self, predictors: Floats, fitted_units: Ints, count: int, rng: np.random.Generator
    ) -> Ints:
        """Draw value indices, of shape (missing units, count), from a fit to `fitted_units`."""
        shape = len(self.missing_units), count
        # Exponential weights are the Bayesian bootstrap.
        weights = self._weights[fitted_units] * rng.exponential(size=len(fitted_units))
        values = self._state[fitted_units]
        new_predictors = predictors[self.missing_units]
        classes = np.zeros(shape, np.intp)
        if self._classes.any():
            probabilities = self._class_probabilities(
                predictors[fitted_units], self._classes[values], weights, new_predictors
            )
            uniform = rng.random(shape)
            for cumulative in probabilities.cumsum(axis=1).T[:-1]:
                classes += uniform > cumulative[:, None]
        if not len(self._continuous):
            return self._atoms[classes]
        is_continuous = self._classes[values] == len(self._atoms)
        drawn = _by_local_residuals(
            predictors[fitted_units[is_continuous]],
            self._scale[values[is_continuous]],
            weights[is_continuous],
            new_predictors,
            rng.random(shape),
        )
        # Rounding at random to a neighbouring value keeps the mean.
        positions = np.interp(
            drawn, self._scale[self._continuous], np.arange(len(self._continuous))
        )
        rounded = self._continuous.take(
            (positions + rng.random(shape)).astype(np.intp), mode="clip"
        )
        return np.where(classes < len(self._atoms), np.append(self._atoms, 0)[classes], rounded)

    def _class_probabilities(
        self, predictors: Floats, classes: Ints, weights: Floats, new_predictors: Floats
    ) -> Floats:
        """Fit a multinomial logit with a weak prior, and predict it at `new_predictors`."""
        family = family_of(int(self._classes.max()) + 1)
        rows = Block(of_matrix(predictors), classes, family, weights)
        prior = Penalty(_RIDGE + predictors.var(axis=0) * predictors.shape[1] / PRIOR_VARIANCE)
        start = self._coef if self._coef.shape == rows.shape else None
        self._coef = fit_linear(rows, prior, Solver(), True, start).coef
        return family.probabilities(new_predictors @ self._coef[:, 1:].T + self._coef[:, 0])


def _residuals(predictors: Floats, responses: Floats) -> Floats:
    """The residuals of a least-squares fit with an intercept and a tiny ridge."""
    centred = predictors - predictors.mean(axis=0)
    gram = centred.T @ centred + _RIDGE * np.eye(centred.shape[1])
    explained = centred @ np.linalg.solve(gram, centred.T @ responses)
    return np.asarray(responses - responses.mean(axis=0) - explained)


def _by_local_residuals(
    predictors: Floats, response: Floats, weights: Floats, new_predictors: Floats, uniform: Floats
) -> Floats:
    """Draw values as a linear prediction plus the residual of a row that is predicted alike.

    That is Schenker and Taylor's (1996) local residual draw. `new_predictors` are those of the rows
    to draw for. `uniform`, of shape (those rows, draws), has the random numbers that pick the
    donors, and the result has that shape too.
    """
    centre = weights @ predictors / weights.sum()
    centred = predictors - centre
    gram = (centred.T * weights) @ centred + _RIDGE * np.eye(len(centre))
    slopes = Cholesky(gram)((weights * response) @ centred) if len(centre) else centre
    fitted = centred @ slopes
    predicted = (new_predictors - centre) @ slopes

    # Donors come from a window of the rows, ranked by fitted value, with chances by their weights.
    order = np.argsort(fitted, kind="stable")
    ranked = fitted[order]
    neighbours = max(10, round(2 * math.sqrt(len(response))))  # on each side, beyond any ties
    tie = 1e-9 * np.ptp(ranked)
    low = (np.searchsorted(ranked, predicted - tie) - neighbours).clip(0)
    high = (np.searchsorted(ranked, predicted + tie, "right") + neighbours).clip(max=len(order))
    cumulative = np.append(0.0, weights[order].cumsum())
    picks = cumulative[low, None] + uniform * (cumulative[high] - cumulative[low])[:, None]
    donors = order[np.searchsorted(cumulative, picks).clip(1, len(order)) - 1]
    return np.asarray(predicted[:, None] + (response - fitted)[donors])


def _group_effects(residuals: Floats, groups: Ints, rng: np.random.Generator) -> Floats:
    """A posterior draw of each group's effect on each column, of shape (groups, columns).

    The model is the one-way analysis of variance, with its variances estimated by moments. The
    effects are in units of the column's total standard deviation.
    """
    sizes = np.bincount(groups)[:, None]
    n_rows = len(groups)
    n_groups = len(sizes)
    means = _averaging(groups) @ residuals
    within = ((residuals - means[groups]) ** 2).sum(axis=0) / (n_rows - n_groups)
    excess = (sizes * means**2).sum(axis=0) - (n_groups - 1) * within
    between = excess.clip(0) / max(n_rows - (sizes**2).sum() / n_rows, 1)
    reliability = sizes * between / (sizes * between + within + 1e-300)
    noise = np.sqrt(between * (1 - reliability)) * rng.standard_normal(means.shape)
    return np.asarray((reliability * means + noise) / np.sqrt(between + within + 1e-300))


def _is_shared(groups: Ints, values: Array) -> bool:
    """Whether the values are constant within groups, and some group has two rows to show it."""
    return bool(np.bincount(groups).max() > 1 and is_nested(groups, values))


def _averaging(groups: Ints) -> sparse.csr_array:
    """The matrix that takes rows to their groups' means."""
    shares = 1 / np.bincount(groups)[groups]
    return sparse.csr_array((shares, (groups, np.arange(len(groups)))))
