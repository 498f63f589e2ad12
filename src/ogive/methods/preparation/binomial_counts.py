"""Successes among trials: as `cbind(a, b)`, or as a share with its trials for weights.

A row of the table becomes one for its failures and one for its successes, with those as weights.
"""

import re
from dataclasses import replace
from typing import NamedTuple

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

_PERCENTAGE = re.compile(r"(\d+(?:[.,]\d+)?) ?%")
_ROUNDING = 0.005  # of a share that is written to two places
FAILURE_AND_SUCCESS = Levels(np.arange(2, dtype=np.int32), ("0", "1"), (0, 1))


def shares_of(outcome: Levels) -> Floats | None:
    """The share that each level stands for, if all are shares and not just 0 and 1."""
    if all(isinstance(label, int | float) for label in outcome.labels):
        shares = np.array(outcome.labels, np.float64)
        return shares if (shares % 1).any() and 0 <= shares.min() <= shares.max() <= 1 else None
    found = [_PERCENTAGE.fullmatch(level) for level in outcome.levels]
    shares = np.array([float(match[1].replace(",", ".")) / 100 for match in found if match])
    return shares if all(found) and shares.max() <= 1 else None


def split_shares(rows: Observations, shares: Floats, target: str) -> Observations:
    """Given rows whose weights are their trials."""
    assert rows.weights is not None
    trials, successes = rows.weights, shares[rows.labels] * rows.weights
    excess = np.abs(successes - successes.round())
    if (is_odd := excess > _ROUNDING * trials + 1e-9).any():
        row = int(is_odd.argmax())
        raise InputError(
            f"The target {target!r} is {shares[rows.labels[row]]:g} in {rows.table.where(row)}, "
            f"which is no share of {trials[row]:g} trials. If its values are classes, name it in "
            f"{option('categorical')}."
        )
    successes = np.where(excess < 1e-6, successes.round(), successes)
    return _split(replace(rows, weights=None), np.column_stack([trials - successes, successes]))


def _counts(target: Target, table: Table) -> Floats:
    """Each row's failures and successes, which must be whole and not negative."""
    successes, failures = target.counts
    found = np.column_stack([target.values(node, table) for node in (failures, successes)])
    is_out_of_trials = failures.operator == "-" and failures.children[-1].text == successes.text
    # A share times its trials is whole but for rounding.
    found = np.where(np.abs(found - found.round()) < 1e-6, found.round(), found)
    for node, values in ((successes, found[:, 1]), (failures, found[:, 0])):
        if (is_odd := (values < 0) | (values % 1 > 0) | np.isinf(values)).any():
            row, trials = int(is_odd.argmax()), failures.children[:1]
            place, (lost, won) = table.where(row), found[row]
            if lost < 0 <= won + lost and is_out_of_trials:
                raise InputError(
                    f"{successes.text} is {won:g} in {place}, which is more than its "
                    f"{won + lost:g} trials in {trials[0].text}."
                )
            advice = f" Give a share's trials as {option('weights')}." if 0 < won < 1 else ""
            raise InputError(
                f"Counts must be whole and not negative, but {node.text} is {values[row]:g} in "
                f"{place}.{advice}"
            )
    return found


def counted_outcome(target: Target, table: Table) -> Levels:
    """A stand-in for the classes of some counts, which has their gaps."""
    gaps = np.isnan(_counts(target, table)).any(axis=1)
    return replace(FAILURE_AND_SUCCESS, codes=np.where(gaps, -1, 0).astype(np.int32))


def split_counts(rows: Observations, target: Target) -> Observations:
    """Given rows that have both counts."""
    counts = _counts(target, rows.table)
    is_empty = counts.sum(axis=1) == 0
    return _split(rows.without(is_empty, DropCause("no_trials")), counts[~is_empty])


def _split(rows: Observations, counts: Floats) -> Observations:
    places, labels = np.nonzero(counts)
    rows = rows.take(places)
    own = np.ones(len(places)) if rows.weights is None else rows.weights
    return replace(
        rows,
        outcome=replace(FAILURE_AND_SUCCESS, codes=labels.astype(np.int32)),
        weights=own * counts[places, labels],
        is_split=True,
        repeats=own if rows.are_counts else np.ones(len(places)),
    )


class GoodnessOfFit(NamedTuple):
    """How far some rows' shares are from their probabilities. It adds up across blocks."""

    deviance: float
    pearson: float
    rows: float
    #: The trials, and Pearson's statistic with each row weighted by its trials less one.
    trials: float
    by_trials: float

    def dispersion(self, n_parameters: int) -> Dispersion | None:
        """None where the model has a parameter for every row."""
        if (freedom := round(self.rows) - n_parameters) <= 0:
            return None
        expected = (self.trials - self.rows) * freedom / self.rows
        by_trials = self.by_trials / expected if expected > 0 else 1.0
        return Dispersion(self.pearson / freedom, freedom, by_trials, self.trials / self.rows)

    @classmethod
    def of(cls, model: Model, rows: Observations) -> "Misfit":
        """That of one block of split rows."""
        assert rows.weights is not None
        assert rows.repeats is not None
        trials, own = (
            Trials(rows.table.row_indices(), rows.repeats),
            (np.arange(len(rows)), rows.labels),
        )
        logs = model.log_probabilities(
            model.table_linear_predictors(rows.table, model.read(rows.table))
        )
        shares = rows.weights / trials.pooled(rows.weights)
        with np.errstate(all="ignore"):
            misses = np.where(
                shares == 1, np.exp(logs[own[0], 1 - own[1]]), shares - np.exp(logs[own])
            )
            squares = np.nan_to_num(misses**2 / np.exp(logs.sum(axis=1)))
        deviance = 2 * rows.weights @ (np.log(shares) - logs[own])
        sizes = trials.pooled(rows.weights) / rows.repeats
        return cls(
            float(deviance),
            float(rows.weights @ squares),
            trials.count,
            float(rows.weights.sum()),
            float(rows.weights @ (squares * (sizes - 1))),
        )
