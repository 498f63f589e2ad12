"""Effects and predictions on the scale of probability, with errors by the delta method."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from ogive.arrays import Floats, Mask
from ogive.families import Family
from ogive.inference.averaged import AveragedRisks, CovarianceErrors, is_averaged
from ogive.inference.claims import Claims, Inference
from ogive.inference.units import SamplingUnits, covariance_of_means
from ogive.kernels.vectors import by_rows
from ogive.model import Model
from ogive.model.averaging import averaged_scores
from ogive.terms import Inputs

_ESTIMABLE = 1e-6  # a cosine


class Change(NamedTuple):
    """A weighted sum over rows for each reported class, and its slopes by the coefficients."""

    sums: Floats
    slopes: Floats
    #: The weight of the rows.
    weight: float
    #: For each class, the sampling units' `moments`; zero where the rows are taken as fixed.
    moments: float | Floats = 0.0
    #: With random effects the sums are of the predictions for the rows' own groups, while the
    #: slopes and moments are those of their average over all groups. These are the sums' `excess`
    #: over that average, and its derivatives by the effects' covariances.
    excess: float | Floats = 0.0
    by_covariances: float | Floats = 0.0


class Move(NamedTuple):
    """What is asked of a column: its slope, or the change from one value or level to another."""

    name: str
    column: str
    ends: tuple[int, int] | None = None


@dataclass(frozen=True)
class Averages:
    """Sums of effects over some rows. It holds no rows itself, so it can be sent to any.

    `spreads` has each numeric column's size, or None for one of 0 and 1.
    """

    model: Model
    spreads: Mapping[str, float | None]

    def effects(self) -> Iterator[Move]:
        """A number's slope; a level's change from the reference; a flag's from 0 to 1."""
        terms = self.model.terms
        for column in terms.columns():
            if column not in terms.category:
                if self.spreads[column] is None:
                    yield Move(column, column, (0, 1))
                elif terms.has_slope(column):
                    yield Move(column, column)
                continue
            factors = (f for term in terms.terms for f in term.categories if f.column == column)
            reference = next((factor.reference for factor in factors), 0) or 0
            for code, level in enumerate(terms.category[column].levels):
                if code != reference:
                    yield Move(f"{column}[T.{level}]", column, (reference, code))

    def __call__(
        self, inputs: Inputs, weights: Floats, offset: Floats | None, units: SamplingUnits | None
    ) -> dict[str, Change]:
        """Each effect's sum. Without `units`, the rows are taken as fixed."""
        changes: dict[str, Change] = {}
        column, start = None, None  # a column's levels share their reference
        for effect in self.effects():
            # A gap or a special code has no quantity to change.
            counted = np.where(inputs.missing.get(effect.column, False), 0.0, weights)
            ends, shares = self._ends(effect, inputs, counted)
            if start is None or effect.column != column:
                column = effect.column
                start = summed_risks(self.model, ends[0], shares, offset)
            before, rows_before = start
            after, rows_after = summed_risks(self.model, ends[1], shares, offset)
            differences = (end - start for start, end in zip(before, after, strict=True))
            change = Change._make(differences)._replace(weight=counted.sum())
            if units is not None:
                moments = [units.moments(counted, rows) for rows in rows_after - rows_before]
                change = change._replace(moments=np.array(moments))
            changes[effect.name] = change
        return changes

    def _ends(self, effect: Move, inputs: Inputs, weights: Floats) -> tuple[list[Inputs], Floats]:
        """The inputs before and after a change, and the rows' weights for a unit of it."""
        column, rows = effect.column, inputs.n_rows
        if effect.ends and column in inputs.codes:
            codes = (np.full(rows, end, np.int32) for end in effect.ends)
            return [replace(inputs, codes=inputs.codes | {column: c}) for c in codes], weights
        if effect.ends:
            ends = [np.full(rows, float(end)) for end in effect.ends]
        else:
            x, spread = inputs.numbers[column], self.spreads[column] or 1.0
            step = 1e-5 * np.clip(np.abs(x), 1e-4 * spread, spread)  # inside a logarithm's domain
            step = np.maximum(step, 1e-13 * np.abs(x))
            ends = [x - step, x + step]
        anchor = None if effect.ends else inputs
        moved = [replace(inputs, numbers=inputs.numbers | {column: x}, anchor=anchor) for x in ends]
        return moved, np.nan_to_num(weights / (ends[1] - ends[0]))


def summed_risks(
    model: Model, inputs: Inputs, weights: Floats, offset: Floats | None
) -> tuple[Change, Floats]:
    """Those of the family's reported classes, and the sums' terms, of shape (classes, rows)."""
    family, terms, shown = model.family, model.terms, model.family.reported_classes
    design = terms.design(inputs)
    if is_averaged(model):
        risks = AveragedRisks.of(model, inputs, offset)
        weighted = special.expit(risks.log_odds)[None] * weights
        sums = weights @ special.expit(_scores(model, inputs, offset))
        return Change(
            sums,
            design.sums(risks.by_predictor * weights)[None],
            float(weights.sum()),
            excess=sums - weighted.sum(),
            by_covariances=weights[None] @ risks.by_covariances,
        ), weighted
    scores = design.scores(model.layers[0]).reshape(inputs.n_rows, -1)
    scores = sum(terms.random_parts(inputs), scores if offset is None else scores + offset[:, None])
    slopes = np.empty((len(shown), *model.layers[0].shape))
    shares, factors = family.probabilities(scores), np.empty_like(scores)
    weighted = shares.T[shown] * weights
    for j, k in enumerate(shown):

        def fill(scores: Floats, shares: Floats, out: Floats, k: int = k) -> None:
            np.multiply(shares, _log_slopes(family, scores, k), out=out)

        by_rows(fill, scores, weighted[j, :, None], factors)
        slopes[j] = design.sums(factors)
    return Change(weighted.sum(axis=1), slopes, float(weights.sum())), weighted


def _variances(change: Change) -> Floats:
    """What the sampling of the rows adds to the variance of each class's mean change."""
    means = (change.sums - change.excess)[:, None] / change.weight
    moments = np.broadcast_to(change.moments, (len(means), 2, 2))
    variances = covariance_of_means(moments, means, change.weight)[:, 0, 0]
    return variances + (change.excess / change.weight) ** 2


def _scores(model: Model, inputs: Inputs, offset: Floats | None) -> Floats:
    scores = model.terms.linear_predictors(inputs, model.layers[0])
    scores = scores if offset is None else scores + offset[:, None]
    return averaged_scores(model.terms, inputs, scores, model.family.link)


def _log_slopes(family: Family, scores: Floats, label: int) -> Floats:
    """The slopes of one class's log-probability by the scores."""
    return -family.residuals(scores, np.full(len(scores), label))


@dataclass
class ProbabilityClaims:
    """Claims about a model's probabilities. What the data cannot estimate gets no number."""

    model: Model
    inference: Inference

    @property
    def has_risks(self) -> bool:
        """Whether mean risks can be estimated, as they cannot within small sets or levels."""
        bias = self.inference.bias
        return self.model.groups.has_absolute_risks and not (bias and bias.remedy == "conditioning")

    @cached_property
    def left_out(self) -> set[str]:
        """The input columns of which every term is aliased. The model is as if without them."""
        terms, aliases = self.model.terms, self.inference.estimate.basis.aliases
        kept = (t for t, at in terms.placed() if set(range(at.start, at.stop)) - aliases.keys())
        return set(terms.columns()).difference(*(term.columns() for term in kept))

    @cached_property
    def _open_directions(self) -> Floats:
        """Changes of the coefficients that the data cannot see, such as an empty cell's."""
        terms, aliases = self.model.terms, self.inference.estimate.basis.aliases
        used = (at for term, at in terms.placed() if self.left_out.isdisjoint(term.columns()))
        directions = [aliases[j] for at in used for j in range(at.start, at.stop) if j in aliases]
        return np.reshape(directions, (-1, terms.width))

    def is_estimable(self, slopes: Floats) -> Mask:
        """Searle's condition: that the slopes are level along every open direction."""
        if not len(directions := self._open_directions):
            return np.ones(len(slopes), bool)
        sizes = self.inference.estimate.basis.sizes
        lengths = np.linalg.norm(slopes / sizes, axis=(1, 2))
        along = np.abs(slopes @ directions.T) / np.linalg.norm(directions * sizes, axis=1)
        return np.asarray(along.max(axis=(1, 2)) <= _ESTIMABLE * lengths)

    def combinations(self, slopes: Floats) -> Floats:
        """Slopes by the model's coefficients, as those by the working coordinates."""
        basis, layout = self.inference.estimate.basis, self.inference.estimate.likelihood.layout
        by_score = slopes[..., basis.places].reshape(-1, len(basis.places)) @ basis.to_coef
        return np.asarray(layout.restrict(by_score.reshape(len(slopes), -1)))

    @cached_property
    def _covariance_errors(self) -> CovarianceErrors:
        return CovarianceErrors.of(self.inference.estimate)

    def through_covariances(self, derivatives: Floats) -> tuple[float | Floats, float | Floats]:
        """Given those by the random effects' covariances: what they add to the `combinations`,
        and to the variances."""
        if not is_averaged(self.model):
            return 0.0, 0.0
        return self._covariance_errors.propagated(derivatives)

    def _claims(
        self, values: Floats, slopes: Floats, by_covariances: Floats, variances: float | Floats = 0
    ) -> Claims:
        along, apart = self.through_covariances(by_covariances)
        known = np.where(self.is_estimable(slopes), 1.0, np.nan)
        working = self.combinations(slopes) + along
        claims = self.inference.wald(values, working, True, variances + apart)
        return Claims(*(part * known for part in claims))

    def effects(self, effects: Sequence[Move], changes: Mapping[str, Change]) -> Claims:
        """Each effect's average on the probability of each reported class, effect by effect."""
        shown, found = self.model.family.reported_classes, [changes[e.name] for e in effects]
        means = np.concatenate([change.sums / change.weight for change in found])
        slopes = np.concatenate([change.slopes / change.weight for change in found])
        n_tables = len(self.inference.estimates())
        variances = n_tables * np.concatenate([*map(_variances, found)])
        by_covariances = np.vstack([change.by_covariances / change.weight for change in found])
        claims = self._claims(means, slopes, by_covariances, variances)
        known = np.repeat([np.nan if e.column in self.left_out else 1 for e in effects], len(shown))
        bound = np.repeat([np.inf if e.ends is None else 1 for e in effects], len(shown))
        claims = Claims(*(part * known for part in claims))
        low, high = np.clip([claims.low, claims.high], -bound, bound)
        return claims._replace(low=low, high=high)

    def intervals(self, inputs: Inputs, offset: Floats | None) -> tuple[Floats, Floats, Floats]:
        """Each row's probabilities and their confidence limits, from the log-odds scale."""
        family, design = self.model.family, self.model.terms.design(inputs)
        p = family.probabilities(scores := _scores(self.model, inputs, offset))
        low, high = np.empty_like(p), np.empty_like(p)
        others = p @ (1 - np.eye(family.n_classes))
        with np.errstate(divide="ignore", invalid="ignore"):
            odds = np.log(p / others)
            for rows in design.runs():
                block = design.block(rows)[:, None, :]
                by_covariances: Floats = np.empty((len(rows), 0))
                if is_averaged(self.model):
                    offsets = None if offset is None else offset[rows]
                    risks = AveragedRisks.of(self.model, inputs.take(rows), offsets)
                    risks = risks.on_log_odds(self.model.family.link)
                    block = block * risks.by_predictor[:, None, None]
                    by_covariances = risks.by_covariances
                for k in range(family.n_classes):
                    slopes = _log_slopes(family, scores[rows], k) / others[rows, k, None]
                    claims = self._claims(
                        odds[rows, k], slopes[..., None] * block, slopes[:, :1] * by_covariances
                    )
                    low[rows, k], high[rows, k] = claims.low, claims.high
        for category in self.model.terms.categories:  # nothing is known of an unseen level
            unseen = inputs.codes[category.column] >= category.average
            low[unseen] = high[unseen] = np.nan
        for grouping in self.model.terms.random:  # nor is the error of a group's own effect here
            if grouping.label in inputs.codes:
                known = inputs.codes[grouping.label] < len(grouping.cells)
                low[known] = high[known] = np.nan
        return p, special.expit(low), special.expit(high)
