"""The outcome's model in multiple imputation, which chooses among candidates for a missing value.

A candidate is chosen with a probability proportional to the likelihood that it gives the observed
outcome, under the terms that will be fitted. That keeps the imputations compatible with the
model's curves and interactions. The model's parameters are in `outcome_parameters`.

`eta` stands for linear predictors. A *unit* is a set of rows that share one imputed value.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive.methods.imputation.outcome_parameters import (
    IndependentRows,
    MatchedRows,
    RandomEffect,
    Regression,
    regress_log_weights,
)
from ogive.model.families.base import Family
from ogive.model.families.matched import SetMembers
from ogive.model.families.memberships import SetMembership, is_nested, renumbered
from ogive.model.terms.design import Terms
from ogive.model.terms.inputs import Inputs

_TURNS: Final = 3  # in which a matched set's members are imputed, since each depends on the others


@dataclass(frozen=True, eq=False)
class StudyDesign:
    """The outcomes, their weights and the rows' groups. Each array has an entry for each row."""

    labels: Ints
    #: How many observations in a row share its predictors' values: its successes or failures, or 1.
    counts: Floats
    #: How often such a row occurs; in a survey, its sampling weight over the mean.
    row_weights: Floats
    is_survey: bool
    #: Units numbered from 0. The successes and the failures of one row of counts are one unit.
    units: Ints
    #: The clusters, and each grouping that has random effects, numbered from 0.
    clusters: Sequence[Ints]
    sets: SetMembership | None
    offset: Floats | None

    @cached_property
    def groupings(self) -> list[Ints]:
        """All the ways in which units belong together."""
        return [*self.clusters, *([] if self.sets is None else [renumbered(self.sets.codes)])]


@dataclass(frozen=True, eq=False)
class _RandomSlope:
    """The variable of a random slope: the design column that `coef` picks, standardised."""

    terms: Terms
    coef: Floats
    centre: float
    spread: float

    def column(self, inputs: Inputs) -> Floats:
        return (self.terms.linear_predictors(inputs, self.coef)[:, 0] - self.centre) / self.spread


class OutcomeModel:
    """The terms and family that are to be fitted, with parameters that are drawn in each sweep.

    It extends that model by a random intercept for each cluster and each row of binomial counts;
    under matched sets it has no random effects. Random effects are taken as uncorrelated. `inputs`,
    the columns that the terms read, must have no missing value.
    """

    def __init__(self, terms: Terms, family: Family, inputs: Inputs, study: StudyDesign) -> None:
        self.study = study
        self._terms = terms
        self._family = family
        self._inputs = inputs.take(np.arange(inputs.n_rows))  # a copy, to be written to
        self._regression = Regression(family, terms.width, has_intercept=study.sets is None)
        self._rows: IndependentRows | MatchedRows = IndependentRows(family, study.labels)
        if study.sets is not None:
            self._rows = MatchedRows(study.sets, family.kernel_labels(study.labels))
        self._weights = study.row_weights * study.counts
        self._effects = dict(self._random_effects()) if study.sets is None else {}
        #: Each row's linear predictors, with the offset and the random effects.
        self._eta = np.zeros((inputs.n_rows, family.n_linear_predictors))
        #: In a survey, a regression of the log weight: its coefficients and standardised residuals.
        self._weight_coef: Floats = np.zeros((0, terms.width))
        self._weight_residuals: Floats = np.zeros(inputs.n_rows)

    def _random_effects(self) -> Iterator[tuple[RandomEffect, _RandomSlope | None]]:
        """Yield each random effect, with its variable if it is a slope and None if an intercept."""
        study = self.study
        link = self._family.link
        parameter_groups = self._family.parameter_groups([""] * self._family.n_classes)
        ones = np.ones(len(study.labels))
        for groups in [*study.clusters, study.units]:
            if np.bincount(groups, study.counts).max() > 1:
                for parameters in parameter_groups:
                    if parameters.has_slopes:
                        intercept = RandomEffect(
                            groups, parameters.loadings, ones, self._weights, link
                        )
                        yield intercept, None
        for grouping, terms in self._terms.varying:
            groups = renumbered(self._inputs.codes[grouping.label])
            for coef in np.eye(terms.width)[1:, None]:
                values = terms.linear_predictors(self._inputs, coef)[:, 0]
                slope = _RandomSlope(terms, coef, values.mean(), values.std() or 1.0)
                column = slope.column(self._inputs)
                loadings = np.ones(self._family.n_linear_predictors)
                yield RandomEffect(groups, loadings, column, self._weights, link), slope

    def copy_from_donors(self, name: str, rows: Ints, donors: Ints) -> None:
        """Give some rows the values that their donors have in one column of the table."""
        for values in self._arrays_of(name, self._inputs):
            values[rows] = values[donors]

    def _arrays_of(self, name: str, inputs: Inputs) -> list[Array]:
        """The arrays in `inputs` that were read from one column of the table."""
        parts: list[dict[str, Array]] = [
            inputs.numbers,
            inputs.missing,
            inputs.codes,
            inputs.written,
        ]
        return [
            part[key]
            for key in sorted(self._terms.variables_of(name))
            for part in parts
            if key in part
        ]

    def draw_parameters(self, rng: np.random.Generator) -> None:
        """Draw the coefficients, by a Bayesian bootstrap, and then any random effects."""
        study = self.study
        design = self._terms.design(self._inputs)
        offsets = np.zeros_like(self._eta)
        if study.offset is not None:
            offsets += study.offset[:, None]
        for effect, slope in self._effects.items():
            if slope is not None:
                effect.column = slope.column(self._inputs)
            offsets += effect.contribution()
        weights = self._bootstrap_weights(rng)
        self._regression.fit(design, self._rows, weights, offsets)
        self._eta = design.linear_predictors(self._regression.coef).reshape(offsets.shape) + offsets
        for effect, slope in self._effects.items():
            effect.draw(self._eta, self._weighted_log_likelihoods, rng)
            if slope is None:
                self._regression.coef += effect.move_to_fixed_effects(design, rng)
        if study.is_survey:
            self._weight_coef, self._weight_residuals = regress_log_weights(
                design, study.labels, study.row_weights, weights
            )

    def _bootstrap_weights(self, rng: np.random.Generator) -> Floats:
        """Bayesian bootstrap weights: of observations, or of matched sets or their clusters."""
        study = self.study
        if study.sets is not None:
            largest = min(study.groupings, key=np.max)
            return np.asarray(self._weights * rng.exponential(size=largest.max() + 1)[largest])
        # The sum of an exponential weight for each observation.
        if study.is_survey:
            return np.asarray(study.row_weights * rng.gamma(study.counts))
        return rng.gamma(self._weights)

    def _weighted_log_likelihoods(self, eta: Floats) -> Floats:
        logs = self._family.log_probabilities(eta)
        return np.asarray(self._weights * logs[np.arange(len(logs)), self.study.labels])

    def choose(
        self, name: str, units: Ints, missing_units: Ints, donors: Ints, rng: np.random.Generator
    ) -> Ints:
        """Draw a candidate for each missing unit, in proportion to the likelihood that it gives.

        With the present value among the candidates, this step leaves the posterior unchanged
        however few of them there are (Andrieu, Doucet and Holenstein, 2010).

        Parameters
        ----------
        name
            The column that is being imputed.
        units, missing_units
            Each row's unit, and the units whose value is missing.
        donors
            Candidate rows, of shape (missing units, candidates). The first has the present value.

        Returns
        -------
        For each missing unit, the column of `donors` that it takes.
        """
        position = np.full(units.max() + 1, -1)
        position[missing_units] = np.arange(len(missing_units))
        rows = np.flatnonzero(position[units] >= 0)
        unit_of_row = position[units[rows]]
        shifts, weight_shifts = self._shifts(name, rows, donors[unit_of_row])

        # With Gumbel noise added to each candidate's log-probability, the largest is a draw.
        log_posterior = rng.gumbel(size=donors.shape)
        if self.study.is_survey:  # the normal likelihood of the row's log sampling weight
            residuals = self._weight_residuals[rows, None] - weight_shifts
            log_posterior -= (
                _unit_totals(unit_of_row, residuals**2) / np.bincount(unit_of_row)[:, None] / 2
            )
        if isinstance(self._rows, MatchedRows):
            chosen = self._choose_in_sets(
                self._rows, units, rows, unit_of_row, shifts, log_posterior
            )
        else:
            chosen = self._choose_by_rows(
                units, missing_units, rows, unit_of_row, shifts, log_posterior
            )
        self._weight_residuals[rows] -= weight_shifts[np.arange(len(rows)), chosen[unit_of_row]]
        return chosen

    def _shifts(self, name: str, rows: Ints, donors: Ints) -> tuple[Floats, Floats]:
        """How each candidate would change a row's linear predictors, and its expected log weight.

        `donors` has shape (rows, candidates). So has the second result, and the first has a third
        axis of linear predictors. They are not finite where a term is undefined at the candidate.
        """
        terms, indices = self._terms_reading(name)
        slopes = {effect: slope for effect, slope in self._effects.items() if slope is not None}
        needed = {
            *terms.columns(),
            *(column for slope in slopes.values() for column in slope.terms.columns()),
        }
        repeated = rows.repeat(donors.shape[1])
        source = self._inputs.only(needed)
        inputs = source.take(repeated)
        pairs = zip(self._arrays_of(name, inputs), self._arrays_of(name, source), strict=True)
        for candidates, column in pairs:
            candidates[:] = column[donors.ravel()]
        eta = terms.linear_predictors(
            inputs, np.vstack([self._regression.coef, self._weight_coef])[:, indices]
        )
        with np.errstate(invalid="ignore", over="ignore"):
            for effect, slope in slopes.items():
                eta[:, 0] += effect.values[effect.groups[repeated]] * slope.column(inputs)
            eta = eta.reshape(*donors.shape, -1)
            shifts = eta - eta[:, :1]
        n_linear_predictors = self._family.n_linear_predictors
        if not self.study.is_survey:
            return shifts, np.zeros(donors.shape)
        of_own_class = n_linear_predictors + self.study.labels[rows]
        return shifts[..., :n_linear_predictors], shifts[np.arange(len(rows)), :, of_own_class]

    def _terms_reading(self, name: str) -> tuple[Terms, Ints]:
        """The terms that read a column, and the design columns of the intercept and of them."""
        names = set(self._terms.variables_of(name))
        placed = [(term, span) for term, span in self._terms.placed() if names & {*term.columns()}]
        terms = self._terms.with_terms(term for term, _ in placed)
        return terms, np.r_[0, *(span for _, span in placed)]

    def _log_likelihoods(self, rows: Ints, eta: Floats) -> Floats:
        """Each row's log-likelihood under each candidate, given `eta` of (rows, candidates, :)."""
        with np.errstate(invalid="ignore"):
            logs = self._family.log_probabilities(eta.reshape(-1, eta.shape[2]))
        by_class = logs.reshape(*eta.shape[:2], -1)
        observed = by_class[np.arange(len(rows)), :, self.study.labels[rows]]
        return np.asarray(self.study.counts[rows, None] * observed)

    def _choose_by_rows(
        self,
        units: Ints,
        missing_units: Ints,
        rows: Ints,
        unit_of_row: Ints,
        shifts: Floats,
        log_posterior: Floats,
    ) -> Ints:
        """`choose` where the rows are independent given their random effects, which it updates too.

        A large group's outcomes fix the sum of its random intercept and the effect of a value that
        it shares. So each candidate comes with the intercept that makes up for it.
        """
        intercepts = {}
        for effect, slope in self._effects.items():
            if slope is None and effect.groups is units:
                along = shifts @ effect.loadings / (effect.loadings @ effect.loadings)
                means = _unit_totals(unit_of_row, along) / np.bincount(unit_of_row)[:, None]
                offsetting = effect.reliabilities()[missing_units, None] * means
                shifts = shifts - offsetting[unit_of_row, :, None] * effect.loadings
                intercepts[effect] = effect.values[missing_units, None] - offsetting
                log_posterior = log_posterior - (intercepts[effect] / effect.sd) ** 2 / 2
        eta = self._eta[rows, None] + shifts
        chosen = _argmax_ignoring_nan(
            log_posterior + _unit_totals(unit_of_row, self._log_likelihoods(rows, eta))
        )
        self._eta[rows] = eta[np.arange(len(rows)), chosen[unit_of_row]]
        for effect, values in intercepts.items():
            effect.values[missing_units] = values[np.arange(len(chosen)), chosen]
        return chosen

    def _choose_in_sets(
        self,
        matched: MatchedRows,
        units: Ints,
        rows: Ints,
        unit_of_row: Ints,
        shifts: Floats,
        log_posterior: Floats,
    ) -> Ints:
        """`choose` under the conditional likelihood of matched sets.

        As a function of one member's linear predictor, a set's conditional likelihood is that of a
        plain logit, whose log-odds are the member's own within the set.
        """
        sets = renumbered(matched.sets.codes)
        if is_nested(sets, units):  # whole sets share the value, and change together
            members = SetMembers(matched.sets.take(rows), matched.events[rows])
            eta = self._eta[rows] + shifts[..., 0]
            losses = np.column_stack([members.losses(column) for column in eta.T])
            chosen = _argmax_ignoring_nan(log_posterior - _unit_totals(unit_of_row, losses))
            self._eta[rows, 0] = eta[np.arange(len(rows)), chosen[unit_of_row]]
            return chosen
        members = SetMembers(matched.sets, matched.events)
        set_of_unit = np.empty(len(log_posterior), np.intp)
        set_of_unit[unit_of_row] = sets[rows]
        turns = np.argsort(np.argsort(set_of_unit, kind="stable")) % _TURNS
        chosen = np.zeros(len(log_posterior), np.intp)
        for turn in range(_TURNS):
            log_odds = members.log_odds(self._eta[:, 0])[rows, None, None]
            logs = self._log_likelihoods(rows, log_odds + shifts)
            # A set with one class has no likelihood, but an undefined term still rules a value out.
            logs = np.where(np.isnan(log_odds[..., 0]), 0 * shifts[..., 0], logs)
            moves = np.where(
                turns == turn,
                _argmax_ignoring_nan(log_posterior + _unit_totals(unit_of_row, logs)),
                0,
            )
            self._eta[rows] += shifts[np.arange(len(rows)), moves[unit_of_row]]
            chosen += moves
        return chosen


def _unit_totals(unit_of_row: Ints, values: Floats) -> Floats:
    """Add up the rows of `values` within each unit."""
    return np.column_stack([np.bincount(unit_of_row, column) for column in values.T])


def _argmax_ignoring_nan(log_posterior: Floats) -> Ints:
    """The column of each row's largest entry. NaN marks an impossible candidate."""
    return np.asarray(np.where(np.isnan(log_posterior), -np.inf, log_posterior).argmax(axis=1))
