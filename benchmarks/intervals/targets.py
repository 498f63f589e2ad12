"""A simulated design, and the quantities whose intervals are checked against its truth."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit

import ogive
from ogive.model.effect_curves import effect


@dataclass(frozen=True)
class Target:
    """`interval` and `truth` take an analysis and its design, and give limits and a true value."""

    kind: str
    name: str
    interval: Callable
    truth: Callable

    def covers(self, analysis, design):
        """1 or 0; or NaN if there is no interval."""
        try:
            low, high = np.array(self.interval(analysis, design), float)
        except ogive.InputError:
            return np.nan
        return (
            np.nan if np.isnan(low + high) else float(low <= self.truth(analysis, design) <= high)
        )


@dataclass(frozen=True)
class Design:
    """`draw` makes one study's table from a generator.

    For targets that are averages, the table also has each row's true risks with `t` at 0 and at 1,
    in `p0` and `p1`, and any sampling weights in `w`. The formula does not name those.
    """

    name: str
    draw: Callable
    formula: str
    targets: list[Target]
    options: dict = field(default_factory=dict)
    studies: int = 1000

    @cached_property
    def population(self):
        """So many studies that their averages are the truth, to a twentieth of a standard error."""
        rng = np.random.default_rng(0)
        table = pd.concat([self.draw(rng) for _ in range(400)], ignore_index=True)
        return table if "w" in table else table.assign(w=1.0)

    @cached_property
    def risks(self):
        """The population's mean risks with `t` at 0 and at 1."""
        return np.average(self.population[["p0", "p1"]], axis=0, weights=self.population.w)

    @cached_property
    def new_rows(self):
        """A sample of the population, on which to score a fitted model."""
        rows = self.population.sample(min(len(self.population), 30_000), random_state=0)
        return rows.astype(dict.fromkeys(rows.select_dtypes("str"), "category"))


def coefficients(truths):
    """Given by term, or by class and term."""

    def target(key, truth):
        def interval(analysis, design):
            rows = {(row.label, row.term): row for row in analysis.coefficients}
            rows |= {row.term: row for row in analysis.coefficients}
            return (rows[key].low, rows[key].high) if key in rows else (None, None)

        return Target("coefficients", str(key), interval, lambda *_: truth)

    return [target(key, truth) for key, truth in truths.items()]


def risks():
    """The standardised risk under `t`, and its difference and ratio against that without."""
    truths = {
        "risk_to": lambda start, end: end,
        "risk_difference": lambda start, end: end - start,
        "risk_ratio": lambda start, end: end / start,
    }
    last = {}  # the three come from one call

    def target(name, truth):
        def interval(analysis, design):
            if last.get("analysis") is not analysis:
                last.update(row=analysis.contrast("t").iloc[-1], analysis=analysis)
            return last["row"][[f"{name}_low", f"{name}_high"]]

        return Target("risks", name, interval, lambda _, design: truth(*design.risks))

    return [target(name, truth) for name, truth in truths.items()]


def marginal_effect(column, slope):
    """The mean slope of the probability along a column whose coefficient is `slope`."""

    def interval(analysis, design):
        return analysis.marginal_effects().set_index("term").loc[column, ["low", "high"]]

    def truth(analysis, design):
        rows = design.population
        p = np.where(rows.t == 1, rows.p1, rows.p0)
        return slope * np.average(p * (1 - p), weights=rows.w)

    return [Target("marginal effect", column, interval, truth)]


def prediction(row, linear_predictor):
    """The probability of one row."""

    def interval(analysis, design):
        return analysis.predict_intervals(row).iloc[0, -2:]

    return [Target("prediction", str(row), interval, lambda *_: expit(linear_predictor))]


def auc(held_out=False):
    """The fitted model's AUC on new rows, by the interval of the training or the held-out rows."""

    def interval(analysis, design):
        return (analysis.holdout if held_out else analysis.metrics).auc_ci or (None, None)

    def truth(analysis, design):
        rows = design.new_rows
        order = np.argsort(analysis.decision_function(rows))
        cases = (rows.w * rows.y).to_numpy()[order]
        controls = rows.w.to_numpy()[order] - cases
        return cases @ controls.cumsum() / (cases.sum() * controls.sum())

    return [Target("AUC", "held-out AUC" if held_out else "AUC", interval, truth)]


def joint_test(hypothesis):
    """A true hypothesis of several equations. The confidence region holds it if p is over 0.05."""

    def interval(analysis, design):
        return 0.0, analysis.hypothesis(hypothesis).p.item()

    return [Target("joint test", hypothesis, interval, lambda *_: 0.05)]


def curve(column, at, reference, log_ratio):
    """The odds ratio of one value of a column against another."""

    def interval(analysis, design):
        row = analysis.contrast(column, reference, at).iloc[-1]
        return row[["conditional_odds_ratio_low", "conditional_odds_ratio_high"]]

    return [Target("curve", f"{column} at {at}", interval, lambda *_: np.exp(log_ratio))]


def bands(column, function):
    """The term search's band about a column's effect, which is uniform from -2 to 2."""
    mean = function(np.linspace(-2, 2, 10_001)).mean()

    def target(at):
        def interval(analysis, design):
            curve = effect(analysis.model, column, analysis.findings)
            points = curve.scales[0].points
            middle = np.interp(at, points, curve.values[:, 0])
            half = np.interp(at, points, curve.half_widths[:, 0])
            return middle - half, middle + half

        return Target("bands", f"{column} at {at}", interval, lambda *_: function(at) - mean)

    return [target(at) for at in (-1.7, -0.6, 0.3, 1.2)]
