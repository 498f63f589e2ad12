"""Binomial targets: successes among trials, as `cbind(a, b)` or as a proportion with weights.

Each row of the table is split into one row for its failures and one for its successes, with those
counts as weights, so that solvers see only binary outcomes. `GoodnessOfFit` compares the observed
proportions with a fitted model's probabilities, which is how overdispersion is measured.
"""

import re
from dataclasses import replace
from typing import Final, NamedTuple

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.errors import InputError, option
from ogive.inference.sandwich import Dispersion
from ogive.methods.preparation.observations import Observations
from ogive.model.families.memberships import Trials
from ogive.model.model import Model
from ogive.model.terms.formula.target import Target
from ogive.tables.columns import Levels
from ogive.tables.notes import DropCause
from ogive.tables.table import Table

_PERCENTAGE: Final = re.compile(r"(\d+(?:[.,]\d+)?) ?%")
# The most by which a proportion is off when it is written to two decimal places.
_ROUNDING: Final = 0.005
# A computed count that is this near a whole number is that number.
_WHOLE_TOLERANCE: Final = 1e-6
#: The two classes of split rows, by code, name and value.
FAILURE_AND_SUCCESS: Final = Levels(np.arange(2, dtype=np.int32), ("0", "1"), (0, 1))


def level_proportions(outcome: Levels) -> Floats | None:
    """The proportion that each level of a target stands for, such as 0.25 or "25%".

    Returns None unless all levels are proportions. Plain 0 and 1 are classes.
    """
    if all(isinstance(label, int | float) for label in outcome.labels):
        proportions = np.array(outcome.labels, np.float64)
        if (proportions % 1).any() and 0 <= proportions.min() <= proportions.max() <= 1:
            return proportions
        return None
    matches = [_PERCENTAGE.fullmatch(level) for level in outcome.levels]
    proportions = np.array([float(match[1].replace(",", ".")) / 100 for match in matches if match])
    return proportions if all(matches) and proportions.max() <= 1 else None


def split_proportions(rows: Observations, proportions: Floats, target: str) -> Observations:
    """Split rows into failures and successes, where each row's weight is its number of trials.

    `proportions` has the proportion of successes for each level of the target. Raises InputError if
    one is not a whole number of successes, within rounding.
    """
    assert rows.weights is not None
    trials = rows.weights
    successes = proportions[rows.labels] * rows.weights
    rounding_error = np.abs(successes - successes.round())
    is_impossible = rounding_error > _ROUNDING * trials + 1e-9
    if is_impossible.any():
        row = int(is_impossible.argmax())
        proportion = proportions[rows.labels[row]]
        raise InputError(
            f"The target {target!r} is {proportion:g} in {rows.table.where(row)}, "
            f"which is no share of {trials[row]:g} trials. If its values are classes, name it in "
            f"{option('categorical')}."
        )
    successes = np.where(rounding_error < _WHOLE_TOLERANCE, successes.round(), successes)
    return _split(replace(rows, weights=None), np.column_stack([trials - successes, successes]))


def _failures_and_successes(target: Target, table: Table) -> Floats:
    """Evaluate a `cbind` target to shape (rows, 2): failures, then successes. NaN is missing.

    Raises InputError unless the counts are whole and not negative.
    """
    successes, failures = target.counts
    counts = np.column_stack([target.values(node, table) for node in (failures, successes)])
    # Whether the target is written as cbind(successes, trials - successes).
    is_out_of_trials = failures.operator == "-" and failures.children[-1].text == successes.text
    # A proportion times its trials is whole but for rounding.
    counts = np.where(np.abs(counts - counts.round()) < _WHOLE_TOLERANCE, counts.round(), counts)
    for node, values in ((successes, counts[:, 1]), (failures, counts[:, 0])):
        is_invalid = (values < 0) | (values % 1 > 0) | np.isinf(values)
        if is_invalid.any():
            row = int(is_invalid.argmax())
            trials = failures.children[:1]
            where = table.where(row)
            n_failures, n_successes = counts[row]
            if n_failures < 0 <= n_successes + n_failures and is_out_of_trials:
                raise InputError(
                    f"{successes.text} is {n_successes:g} in {where}, which is more than its "
                    f"{n_successes + n_failures:g} trials in {trials[0].text}."
                )
            advice = (
                f" Give a share's trials as {option('weights')}." if 0 < n_successes < 1 else ""
            )
            raise InputError(
                f"Counts must be whole and not negative, but {node.text} is {values[row]:g} in "
                f"{where}.{advice}"
            )
    return counts


def counted_outcome(target: Target, table: Table) -> Levels:
    """A placeholder outcome for rows not yet split, which is missing wherever a count is."""
    is_missing = np.isnan(_failures_and_successes(target, table)).any(axis=1)
    return replace(FAILURE_AND_SUCCESS, codes=np.where(is_missing, -1, 0).astype(np.int32))


def split_counts(rows: Observations, target: Target) -> Observations:
    """Split rows with both counts into failures and successes, and drop those without trials."""
    counts = _failures_and_successes(target, rows.table)
    is_empty = counts.sum(axis=1) == 0
    return _split(rows.without(is_empty, DropCause("no_trials")), counts[~is_empty])


def _split(rows: Observations, counts: Floats) -> Observations:
    """Make a weighted row of each entry of `counts`, of shape (rows, 2), that is not zero.

    Its weight is the count times the weight of the row that it came from. `repeats` keeps the
    latter if it is a frequency, and is 1 otherwise.
    """
    source_rows, labels = np.nonzero(counts)
    rows = rows.take(source_rows)
    frequencies = np.ones(len(source_rows)) if rows.weights is None else rows.weights
    return replace(
        rows,
        outcome=replace(FAILURE_AND_SUCCESS, codes=labels.astype(np.int32)),
        weights=frequencies * counts[source_rows, labels],
        is_split=True,
        repeats=frequencies if rows.are_counts else np.ones(len(source_rows)),
    )


class GoodnessOfFit(NamedTuple):
    """Sums over rows of counts that compare observed proportions with a model's probabilities.

    For a row with m trials, proportion y and probability p, Pearson's statistic has the term
    ``m (y - p)**2 / (p (1 - p))``. The sums over several chunks of a table can be added.
    """

    deviance: float
    pearson: float
    #: The number of rows of counts, and of their trials.
    rows: float
    trials: float
    #: Pearson's statistic with each row's term multiplied by m - 1, since a correlation between
    #: trials inflates the variance in proportion to that.
    by_trials: float

    def dispersion(self, n_parameters: int) -> Dispersion | None:
        """Estimate the overdispersion. None if the model leaves no residual degrees of freedom."""
        df = round(self.rows) - n_parameters
        if df <= 0:
            return None
        expected = (self.trials - self.rows) * df / self.rows  # of `by_trials`, if binomial
        by_trials = self.by_trials / expected if expected > 0 else 1.0
        return Dispersion(self.pearson / df, df, by_trials, self.trials / self.rows)

    @classmethod
    def of(cls, model: Model, rows: Observations) -> "GoodnessOfFit":
        """The sums over one chunk of rows that were split into failures and successes."""
        assert rows.weights is not None
        assert rows.repeats is not None
        trials = Trials(rows.table.row_indices(), rows.repeats)
        row_numbers = np.arange(len(rows))
        log_probabilities = model.log_probabilities(
            model.table_linear_predictors(rows.table, model.read(rows.table))
        )
        # `pooled` adds a split row's failures and successes, so this is y or 1 - y.
        proportions = rows.weights / trials.pooled(rows.weights)
        log_own_class = log_probabilities[row_numbers, rows.labels]
        log_other_class = log_probabilities[row_numbers, 1 - rows.labels]
        with np.errstate(all="ignore"):
            # 1 - p is taken as the other class's probability, which does not cancel.
            residuals = np.where(
                proportions == 1, np.exp(log_other_class), proportions - np.exp(log_own_class)
            )
            squares = np.nan_to_num(residuals**2 / np.exp(log_probabilities.sum(axis=1)))
        deviance = 2 * rows.weights @ (np.log(proportions) - log_own_class)
        n_trials = trials.pooled(rows.weights) / rows.repeats
        return cls(
            float(deviance),
            float(rows.weights @ squares),
            trials.count,
            float(rows.weights.sum()),
            float(rows.weights @ (squares * (n_trials - 1))),
        )
