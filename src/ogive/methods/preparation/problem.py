"""What is to be fitted."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ogive._util import progress
from ogive._util.arrays import Floats, Ints, Mask
from ogive._util.checks import require_number
from ogive._util.errors import InputError, option
from ogive.inference.results import Fit
from ogive.methods.preparation.automatic_terms import decided_terms, level_named
from ogive.methods.preparation.formula_terms import formula_terms
from ogive.methods.preparation.given_terms import given_terms, sparse_terms
from ogive.methods.preparation.request import FitRequest
from ogive.methods.preparation.source import Source
from ogive.methods.preparation.target_classes import in_order, positive_class
from ogive.model.families import family_of
from ogive.model.families.base import Family
from ogive.model.families.links import LINKS
from ogive.model.model import Model, ModelSpecification
from ogive.model.terms.formula.algebra import Formula
from ogive.model.terms.matrix import Features
from ogive.solve.objectives.data import Data
from ogive.tables.columns import Levels
from ogive.tables.formatting import listed


@dataclass(frozen=True, eq=False)
class ObservedClasses:
    """Which classes have weight. Bagging leaves some without, and the rest are fitted alone."""

    mask: Mask
    family: Family

    @property
    def count(self) -> int:
        """How many classes have weight."""
        return int(np.count_nonzero(self.mask))

    @property
    def is_all(self) -> bool:
        """Whether every class has."""
        return self.count == len(self.mask)

    @property
    def smaller(self) -> Family:
        """The family of only those classes."""
        if self.is_all:
            return self.family
        if (
            self.count == 2
            and self.family.one_vs_rest_classes
            and not self.family.link.is_symmetric
        ):
            return replace(self.family, n_classes=2)  # neither part is the other's mirror image
        return family_of(max(2, self.count), self.family.name, link=self.family.link)

    @property
    def labels(self) -> Ints:
        """Each class's place among those. One without weight takes a neighbour's."""
        return (np.cumsum(self.mask) - 1).clip(0)

    def data(self, data: Data) -> Data:
        """The same rows, with only those classes."""
        return data if self.is_all else data.relabelled(self.smaller, self.labels)

    @property
    def spread(self) -> Floats:
        """The matrix that takes the scores of a model of those classes to scores for all."""
        return self.family.expansion(self.mask, self.smaller.n_linear_predictors)[0]

    def expanded(self, coef: Floats) -> Floats:
        """A last layer, or a stack of them, with scores for all classes."""
        return self.family.expanded(coef, self.mask)


@dataclass(frozen=True, eq=False)
class Problem:
    """A model's outline, and the rows to find its coefficients from."""

    request: FitRequest
    source: Source
    model_spec: ModelSpecification
    #: Whether only the model is wanted, as for a bootstrap sample.
    is_replicate: bool = False
    #: The same rows under each further imputation of their gaps.
    imputations: tuple[Source, ...] = ()
    #: If terms were left out at a bound on their signs, the fit with them, whose errors hold.
    unbounded: Fit | None = None

    @cached_property
    def class_factors(self) -> Floats | None:
        """What `class_weight` multiplies each class's weights by."""
        if self.request.class_weight is None:
            return None
        classes, totals = self.source.rows.outcome, self.source.class_totals
        return _factors(self.request.class_weight, classes, totals, self.request.terms != "given")

    @property
    def weight_factors(self) -> Floats | None:
        """The same, on a scale where an observation weighs about 1."""
        factors, unit = self.class_factors, self.source.weight_per_observation
        if unit == 1:
            return factors
        return (np.ones(len(self.model_spec.classes)) if factors is None else factors) / unit

    @cached_property
    def observed_classes(self) -> ObservedClasses:
        """The classes that have weight."""
        factors = 1.0 if self.class_factors is None else self.class_factors
        if not (mask := self.source.class_totals * factors > 0).any():
            raise InputError("The weights of every class are all zero.")
        return ObservedClasses(mask, self.model_spec.family)

    @cached_property
    def data(self) -> Data:
        """The rows under the terms' design, with only the classes that have weight."""
        data = self.observed_classes.data(self.source.data(self.model_spec, self.weight_factors))
        if self.request.classical and not data.family.rows_are_independent:
            family = self.model_spec.groups.likelihood_family(
                self.model_spec.family, is_classical=True
            )
            return data.relabelled(family, np.arange(family.n_classes))
        return data

    def per_imputation(self) -> Iterator["Problem"]:
        """The same model's problem in each completed table. Without imputations, just this one."""
        yield self
        for number, source in enumerate(self.imputations, 2):
            progress.report("imputation %d of %d", number, 1 + len(self.imputations))
            own = build_problem(self.request, source)
            unseen = self.model_spec.terms.read(own.source.rows.table).unseen
            differing = [name for name in unseen if unseen[name].count]
            if own.model_spec.class_names != self.model_spec.class_names:
                differing.append(str(self.model_spec.target))
            if differing:
                raise InputError(
                    f"The imputations differ in the levels of {listed(differing)}, so they are not "
                    "fitted by one model. Merge the rare levels."
                )
            if len(own.source) != len(self.source):
                raise InputError(
                    f"The imputations are of unequal size: {len(self.source):,} and "
                    f"{len(own.source):,} rows are complete. Each must be the same table."
                )
            yield replace(self, source=own.source)

    def model(self, layers: list[Floats], means: Floats | None = None) -> Model:
        """The model of all classes, given the layers that were fitted to `data`."""
        return Model.of(
            self.model_spec, [*layers[:-1], self.observed_classes.expanded(layers[-1])], means
        )


def build_problem(
    request: FitRequest, source: Source, imputations: Sequence[Source] = ()
) -> Problem:
    """Settle the terms, the rows that they can use, and the family."""
    features: Features
    if request.terms == "given":
        features = given_terms(request, source)
    elif request.terms == "sparse":
        source, features = sparse_terms(source)
    elif request.terms == "decided":
        source, features = decided_terms(request, source)
    else:
        source, features = formula_terms(request.terms, request, source)
    event = 1
    if request.is_ordered:
        source = in_order(request, source)
    elif request.terms != "given":
        source, event = _with_event(request, source)
    roles, outcome = source.roles, source.rows.outcome
    family = family_of(len(outcome.levels), request.multiclass, event, LINKS[request.link])
    if request.threshold != 0.5 and family.event is None:
        raise InputError("A threshold needs two classes, and there are more.")
    if roles.offset is not None and not family.takes_offset:
        raise InputError(f"{option('offset')} needs two classes, and there are {family.n_classes}.")
    model_spec = ModelSpecification(
        features,
        np.array(outcome.labels),
        family,
        target=roles.target,
        threshold=request.threshold,
        offset=roles.offset,
        matched=roles.matched,
        weights=roles.weights or roles.sampling_weights,
        weights_are_counts=roles.sampling_weights is None,
        cluster=roles.cluster,
    )
    return Problem(request, source, model_spec, imputations=tuple(imputations))


def _with_event(request: FitRequest, source: Source) -> tuple[Source, int]:
    """The rows with any reference class first, and the place of the positive class."""
    target, levels = str(source.roles.target), source.rows.outcome.levels
    event = positive_class(target, levels, request.positive)
    if target not in request.reference:
        # As in R, a formula that orders two classes makes the second the event.
        is_ordered = (
            isinstance(request.terms, Formula) and "levels" in request.terms.target.keywords
        )
        return source, 1 if is_ordered and request.positive is None else event
    first = level_named(request.reference[target], levels, "The reference", target)
    if len(levels) > 2:
        return source.in_order([first, *(k for k in range(len(levels)) if k != first)]), event
    if request.positive is not None and event == first:
        raise InputError(f"{levels[first]!r} cannot be both the reference and the positive class.")
    return source, 1 - first


def _factors(class_weight: Any, classes: Levels, totals: Floats, is_strict: bool) -> Floats:
    """Unless `is_strict`, a weight for every class may name others too, as a fold's does."""
    name = option("class_weight")
    if isinstance(class_weight, str) and class_weight == "balanced":
        mean: float = totals.sum() / max(1, np.count_nonzero(totals))
        return mean / np.where(totals > 0, totals, 1)
    if not isinstance(class_weight, Mapping):
        raise InputError(f"{name} must be 'balanced' or a dict, not {class_weight!r}.")
    unknown = set(class_weight) - {*classes.labels, *classes.levels}
    if unknown and (is_strict or len(class_weight) - len(unknown) < len(totals)):
        raise InputError(f"{name} names {unknown.pop()!r}, which is not a class of the target.")
    named = zip(classes.labels, classes.levels, strict=True)
    factors = [class_weight.get(label, class_weight.get(level, 1.0)) for label, level in named]
    for factor in factors:
        require_number(f"Each {name}", factor, 0, sys.float_info.max)
    return np.array(factors, float)
