"""The population that risks and marginal effects are averaged over."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.errors import InputError, option
from ogive.inference.units import SamplingUnits
from ogive.methods.preparation.observations import Observations
from ogive.methods.preparation.problem import Problem
from ogive.model.families.nominal import Nominal
from ogive.model.model import Model
from ogive.model.scenarios import Scenario


@dataclass(frozen=True)
class Population:
    """The one that the rows were drawn from, with the `model` that gives its risks.

    It holds no rows, so it can be sent to any block of them.
    """

    model: Model
    #: Under `classical`, the rows are taken as fixed, and keep any class weights.
    is_fixed: bool
    class_factors: Floats | None
    #: Whether rows of counts were sampled, and not their trials.
    samples_table_rows: bool

    @classmethod
    def of(cls, problem: Problem, model: Model, what: str) -> Self:
        """That of a fit. `what` needs it, and is refused if class weights have lost its risks."""
        source = problem.source
        if problem.request.classical:
            return cls(model, True, problem.class_factors, False)
        if problem.class_factors is not None:
            model = _without_class_weights(problem, model, what)
        has_trials = source.rows.repeats is not None
        return cls(model, False, None, has_trials and not source.is_cross_tabulation)

    def scenario(self, rows: Observations) -> Scenario:
        """Some of its rows, as they were observed."""
        return Scenario.observed(self.model, rows.table)

    def weights(self, rows: Observations) -> Floats:
        """Each row's weight in an average."""
        weights = rows.weighted(self.class_factors)
        return np.ones(len(rows)) if weights is None else weights

    def units(self, rows: Observations) -> SamplingUnits | None:
        """The units in which some rows were sampled; None if they are taken as fixed."""
        return None if self.is_fixed else rows.sampling_units(self.samples_table_rows)


def _without_class_weights(problem: Problem, model: Model, what: str) -> Model:
    """Class weights multiply a logit's odds by a constant, which its intercept gives back."""
    assert problem.class_factors is not None
    is_logit = isinstance(model.family, Nominal) and model.family.link.is_canonical
    if not (is_logit and problem.request.fit_intercept):
        raise InputError(
            f"{what} cannot go with {option('class_weight')} here: the weights distort the risks, "
            "and only the intercept of a logit of unordered classes can undo that."
        )
    coef = model.layers[0].copy()
    coef[:, 0] += model.family.null_intercepts(1 / problem.class_factors)
    return replace(model, layers=[coef])
