"""The model of the outcome, whose likelihood chooses among the candidates for a missing value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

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

_TURNS = 3  # in which a matched set's members are imputed, since each depends on the others


@dataclass(frozen=True, eq=False)
class Sample:
    """The outcomes, and how the rows belong together. Each array has an entry for each row."""

    labels: Ints
    #: How many observations of its class a row has, for one value of each predictor.
    counts: Floats
    #: How often such a row occurs; in a survey, its sampling weight over the mean.
    row_weights: Floats
    is_survey: bool
    #: Numbers from 0, which the successes and the failures of one row of the table share.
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
class _Slope:
    """A random slope's column is (terms @ coef - centre) / spread."""

    terms: Terms
    coef: Floats
    centre: float
    spread: float

    def column(self, inputs: Inputs) -> Floats:
        return (self.terms.linear_predictors(inputs, self.coef)[:, 0] - self.centre) / self.spread


class OutcomeModel:
    """The terms and family that are to be fitted, with parameters that are drawn in each sweep.

    It contains the fitted model, and has a random intercept besides for each cluster and each row
    of counts. Random effects are taken as uncorrelated. `inputs` must have no missing value.
    """

    def __init__(self, terms: Terms, family: Family, inputs: Inputs, sample: Sample) -> None:
        self.sample = sample
        self._terms = terms
        self._family = family
        self._inputs = inputs.take(np.arange(inputs.n_rows))  # a copy, to be written to
        self._regression = Regression(family, terms.width, has_intercept=sample.sets is None)
        self._rows: IndependentRows | MatchedRows = IndependentRows(family, sample.labels)
        if sample.sets is not None:
            self._rows = MatchedRows(sample.sets, family.kernel_labels(sample.labels))
        self._weights = sample.row_weights * sample.counts
        self._effects = dict(self._random_effects()) if sample.sets is None else {}
        #: Each row's linear predictors, with the offset and the random effects.
        self._scores = np.zeros((inputs.n_rows, family.n_linear_predictors))
        #: In a survey, a regression of the log weight: its coefficients and standardised residuals.
        self._weight_coef: Floats = np.zeros((0, terms.width))
        self._weight_residuals: Floats = np.zeros(inputs.n_rows)

    def _random_effects(self) -> Iterator[tuple[RandomEffect, _Slope | None]]:
        sample = self.sample
        link = self._family.link
        parts = self._family.parameter_groups([""] * self._family.n_classes)
        ones = np.ones(len(sample.labels))
        for groups in [*sample.clusters, sample.units]:
            if np.bincount(groups, sample.counts).max() > 1:
                for part in parts:
                    if part.has_slopes:
                        yield RandomEffect(groups, part.loadings, ones, self._weights, link), None
        for grouping, terms in self._terms.varying:
            groups = renumbered(self._inputs.codes[grouping.label])
            for coef in np.eye(terms.width)[1:, None]:
                values = terms.linear_predictors(self._inputs, coef)[:, 0]
                slope = _Slope(terms, coef, values.mean(), values.std() or 1.0)
                column = slope.column(self._inputs)
                yield RandomEffect(groups, np.ones(1), column, self._weights, link), slope

    def lend(self, name: str, rows: Ints, donors: Ints) -> None:
        """Give some rows the values that their donors have in one column of the table."""
        for values in self._arrays_of(name, self._inputs):
            values[rows] = values[donors]

    def _arrays_of(self, name: str, inputs: Inputs) -> list[Array]:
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
        sample = self.sample
        design = self._terms.design(self._inputs)
        offsets = np.zeros_like(self._scores)
        if sample.offset is not None:
            offsets += sample.offset[:, None]
        for effect, slope in self._effects.items():
            if slope is not None:
                effect.column = slope.column(self._inputs)
            offsets += effect.added()
        weights = self._bootstrap_weights(rng)
        self._regression.fit(design, self._rows, weights, offsets)
        self._scores = (
            design.linear_predictors(self._regression.coef).reshape(offsets.shape) + offsets
        )
        for effect, slope in self._effects.items():
            effect.draw(self._scores, self._weighted_log_likelihoods, rng)
            if slope is None:
                self._regression.coef += effect.hand_over(design, rng)
        if sample.is_survey:
            self._weight_coef, self._weight_residuals = regress_log_weights(
                design, sample.labels, sample.row_weights, weights
            )

    def _bootstrap_weights(self, rng: np.random.Generator) -> Floats:
        sample = self.sample
        if sample.sets is not None:
            largest = min(sample.groupings, key=np.max)
            return np.asarray(self._weights * rng.exponential(size=largest.max() + 1)[largest])
        # The sum of an exponential weight for each observation.
        if sample.is_survey:
            return np.asarray(sample.row_weights * rng.gamma(sample.counts))
        return rng.gamma(self._weights)

    def _weighted_log_likelihoods(self, scores: Floats) -> Floats:
        logs = self._family.log_probabilities(scores)
        return np.asarray(self._weights * logs[np.arange(len(logs)), self.sample.labels])

    def choose(
        self, name: str, units: Ints, open_units: Ints, donors: Ints, rng: np.random.Generator
    ) -> Ints:
        """Choose one candidate for each open unit, with a chance proportional to its likelihood.

        `units` numbers each row's unit. `donors` has shape (open units, candidates), and its first
        column holds the present values. With those among them, the step leaves the posterior
        unchanged however few candidates there are (Andrieu, Doucet and Holenstein, 2010).
        """
        place = np.full(units.max() + 1, -1)
        place[open_units] = np.arange(len(open_units))
        rows = np.flatnonzero(place[units] >= 0)
        owners = place[units[rows]]
        shifts, weight_shifts = self._shifts(name, rows, donors[owners])

        # Gumbel noise makes the largest entry of each row a draw by its likelihood.
        log_chances = rng.gumbel(size=donors.shape)
        if self.sample.is_survey:
            residuals = self._weight_residuals[rows, None] - weight_shifts
            log_chances -= _totals(owners, residuals**2) / np.bincount(owners)[:, None] / 2
        if isinstance(self._rows, MatchedRows):
            chosen = self._choose_in_sets(self._rows, units, rows, owners, shifts, log_chances)
        else:
            chosen = self._choose_by_rows(units, open_units, rows, owners, shifts, log_chances)
        self._weight_residuals[rows] -= weight_shifts[np.arange(len(rows)), chosen[owners]]
        return chosen

    def _shifts(self, name: str, rows: Ints, donors: Ints) -> tuple[Floats, Floats]:
        """How each candidate would change a row's linear predictors, and its expected log weight.

        `donors` has shape (rows, candidates). So has the second result, and the first has an
        axis of outputs besides. They are not finite where a term is undefined at the candidate.
        """
        terms, places = self._terms_reading(name)
        slopes = {effect: slope for effect, slope in self._effects.items() if slope is not None}
        needed = {*terms.columns(), *(c for s in slopes.values() for c in s.terms.columns())}
        repeated = rows.repeat(donors.shape[1])
        source = self._inputs.only(needed)
        inputs = source.take(repeated)
        pairs = zip(self._arrays_of(name, inputs), self._arrays_of(name, source), strict=True)
        for candidates, column in pairs:
            candidates[:] = column[donors.ravel()]
        scores = terms.linear_predictors(
            inputs, np.vstack([self._regression.coef, self._weight_coef])[:, places]
        )
        with np.errstate(invalid="ignore", over="ignore"):
            for effect, slope in slopes.items():
                scores[:, 0] += effect.values[effect.groups[repeated]] * slope.column(inputs)
            scores = scores.reshape(*donors.shape, -1)
            shifts = scores - scores[:, :1]
        outputs = self._family.n_linear_predictors
        if not self.sample.is_survey:
            return shifts, np.zeros(donors.shape)
        of_own_class = outputs + self.sample.labels[rows]
        return shifts[..., :outputs], shifts[np.arange(len(rows)), :, of_own_class]

    def _terms_reading(self, name: str) -> tuple[Terms, Ints]:
        """The terms that read a column, and the places of the intercept and their coefficients."""
        names = set(self._terms.variables_of(name))
        placed = [(term, at) for term, at in self._terms.placed() if names & {*term.columns()}]
        terms = self._terms.with_terms(term for term, _ in placed)
        return terms, np.r_[0, *(at for _, at in placed)]

    def _log_likelihoods(self, rows: Ints, scores: Floats) -> Floats:
        """Of shape (rows, candidates), given linear predictors with a last axis of outputs."""
        with np.errstate(invalid="ignore"):
            logs = self._family.log_probabilities(scores.reshape(-1, scores.shape[2]))
        by_class = logs.reshape(*scores.shape[:2], -1)
        observed = by_class[np.arange(len(rows)), :, self.sample.labels[rows]]
        return np.asarray(self.sample.counts[rows, None] * observed)

    def _choose_by_rows(
        self,
        units: Ints,
        open_units: Ints,
        rows: Ints,
        owners: Ints,
        shifts: Floats,
        log_chances: Floats,
    ) -> Ints:
        """A large group's outcomes fix the sum of its random intercept and the effect of a value
        that it shares. So each candidate comes with the intercept that makes up for it."""
        intercepts = {}
        for effect, slope in self._effects.items():
            if slope is None and effect.groups is units:
                along = shifts @ effect.loadings / (effect.loadings @ effect.loadings)
                means = _totals(owners, along) / np.bincount(owners)[:, None]
                offsetting = effect.reliabilities()[open_units, None] * means
                shifts = shifts - offsetting[owners, :, None] * effect.loadings
                intercepts[effect] = effect.values[open_units, None] - offsetting
                log_chances = log_chances - (intercepts[effect] / effect.sd) ** 2 / 2
        scores = self._scores[rows, None] + shifts
        chosen = _best(log_chances + _totals(owners, self._log_likelihoods(rows, scores)))
        self._scores[rows] = scores[np.arange(len(rows)), chosen[owners]]
        for effect, values in intercepts.items():
            effect.values[open_units] = values[np.arange(len(chosen)), chosen]
        return chosen

    def _choose_in_sets(
        self,
        matched: MatchedRows,
        units: Ints,
        rows: Ints,
        owners: Ints,
        shifts: Floats,
        log_chances: Floats,
    ) -> Ints:
        """As a function of one member's linear predictor, a set's conditional likelihood is that
        of a plain logit, whose log-odds are the member's own within the set."""
        sets = renumbered(matched.sets.codes)
        if is_nested(sets, units):  # whole sets share the value, and change together
            members = SetMembers(matched.sets.take(rows), matched.events[rows])
            scores = self._scores[rows] + shifts[..., 0]
            losses = np.column_stack([members.losses(column) for column in scores.T])
            chosen = _best(log_chances - _totals(owners, losses))
            self._scores[rows, 0] = scores[np.arange(len(rows)), chosen[owners]]
            return chosen
        members = SetMembers(matched.sets, matched.events)
        set_of_unit = np.empty(len(log_chances), np.intp)
        set_of_unit[owners] = sets[rows]
        turns = np.argsort(np.argsort(set_of_unit, kind="stable")) % _TURNS
        chosen = np.zeros(len(log_chances), np.intp)
        for turn in range(_TURNS):
            log_odds = members.log_odds(self._scores[:, 0])[rows, None, None]
            logs = self._log_likelihoods(rows, log_odds + shifts)
            # A set with one class has no likelihood, but an undefined term still rules a value out.
            logs = np.where(np.isnan(log_odds[..., 0]), 0 * shifts[..., 0], logs)
            moves = np.where(turns == turn, _best(log_chances + _totals(owners, logs)), 0)
            self._scores[rows] += shifts[np.arange(len(rows)), moves[owners]]
            chosen += moves
        return chosen


def _totals(owners: Ints, values: Floats) -> Floats:
    """The sums of the rows of `values` that have each owner."""
    return np.column_stack([np.bincount(owners, column) for column in values.T])


def _best(log_chances: Floats) -> Ints:
    """The place of each row's largest entry, where NaN is impossible."""
    return np.asarray(np.where(np.isnan(log_chances), -np.inf, log_chances).argmax(axis=1))
