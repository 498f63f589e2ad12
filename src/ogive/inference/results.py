"""A fit's coefficients, tests and metrics."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from itertools import combinations, product
from typing import Any, Self, TypeVar

import numpy as np

from ogive._util.arrays import Floats, Ints
from ogive._util.diagnostic import Diagnostic
from ogive.inference.bias import Bias
from ogive.inference.covariance import Covariance
from ogive.inference.fit_description import (
    Estimator,
    IntervalKind,
    LikelihoodEstimator,
    Study,
    TestKind,
)
from ogive.inference.influence import variance_inflation
from ogive.inference.intervals import Inference
from ogive.inference.metrics import Decile, Metrics
from ogive.inference.reported_effects import (
    Contrast,
    DoseResponseCurve,
    EffectTable,
    Hypothesis,
    as_json,
)
from ogive.inference.sandwich import Dispersion
from ogive.model.drift import Stability
from ogive.model.effect_curves import Finding
from ogive.model.families.parameters import ParameterLayout
from ogive.model.families.variance_components import VarianceComponent
from ogive.model.model import Model
from ogive.model.scorecard_scale import bins_of
from ogive.model.terms.factors import Curve
from ogive.model.terms.matrix import Matrix
from ogive.model.terms.random_effects import RandomEffects
from ogive.solve.linear import Solution, Solver
from ogive.solve.path import Validation
from ogive.tables.table import Table

D = TypeVar("D", bound=Diagnostic)
_LISTS = "random", "correlations", "contrasts", "hypotheses", "vif"


@dataclass(frozen=True)
class Coefficient:
    """One coefficient of the linear predictor, with its confidence interval where that is valid."""

    label: str
    term: str
    estimate: float
    se: float | None = None
    p: float | None = None
    low: float | None = None
    high: float | None = None
    #: Where its confidence interval and its p-value come from, if it has them.
    interval_kind: IntervalKind | None = field(default=None, kw_only=True)
    test_kind: TestKind | None = field(default=None, kw_only=True)

    @property
    def is_intercept(self) -> bool:
        """Whether it is the linear predictor at zero, rather than the effect of a term."""
        return self.term == "Intercept"


def coefficients_of(model: Model) -> list[Coefficient]:
    """Those of a linear model, without intervals. Slopes that the scores share are listed once."""
    coef, names = model.layers[0], model.features.labels()
    if not model.family.shares_slopes:
        keys, values = list(product(model.linear_predictor_names, names)), coef.ravel()
    else:
        layout = ParameterLayout(model.family.parameter_groups(model.class_names), len(names))
        keys, values = layout.names(names), np.append(-coef[:, 0], coef[0, 1:])
    return [Coefficient(*key, x) for key, x in zip(keys, values.tolist(), strict=True)]


@dataclass(frozen=True)
class TermTest:
    """A test about one term. It has no `chi2` if it could not be made."""

    term: str
    df: int
    chi2: float | None
    p: float | None


@dataclass(frozen=True)
class Inflation:
    """How far the other terms widen a term's errors."""

    term: str
    df: int
    vif: float


@dataclass(frozen=True)
class StandardDeviation:
    """The standard deviation of a term's coefficient among some `groups`."""

    group: str
    term: str
    sd: float
    groups: int
    #: The whole random term's share of the variance that the fixed terms leave; on its first row.
    share: float | None


@dataclass(frozen=True)
class Correlation:
    """That of two random coefficients; None if one of them does not vary."""

    group: str
    first: str
    second: str
    value: float | None


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """Rows with their scores and true classes, kept so that a report can be asked for later."""

    #: A phrase that names them, such as "the training rows".
    name: str
    table: Table
    linear_predictors: Floats
    labels: Ints
    weights: Floats | None
    #: Whether they were drawn from a larger table, and weighted to stand for it.
    is_sample: bool = False
    #: Each row's cluster, if they are not independent.
    clusters: Ints | None = None


@dataclass(frozen=True)
class Fit:
    """What one way of fitting adds to a model. None marks what does not apply to it."""

    model: Model
    estimator: Estimator
    coefficients: list[Coefficient] = field(default_factory=list)
    loglik: float | None = None
    aic: float | None = None
    bic: float | None = None
    mcfadden: float | None = None
    #: Of counts: twice the fall in `loglik` from their own shares, and how much they vary.
    deviance: float | None = None
    count_dispersion: Dispersion | None = None
    #: C times the summed log-loss, plus the penalty.
    objective: float | None = None
    C: float | None = None
    l1_ratio: float | None = None
    #: How the solver reached the coefficients, and how the folds scored each penalty.
    solution: Solution | None = None
    validation: Validation | None = None
    tests: list[TermTest] | None = None
    proportional_odds: list[TermTest] | None = None
    #: One for each of the model's random terms.
    variance_components: list[VarianceComponent] = field(default_factory=list)
    #: The columns and pairs of a term search, and how many independent units it rests on.
    findings: list[Finding] = field(default_factory=list)
    n_units: int | None = None
    separated: list[str] = field(default_factory=list)
    aliased: list[str] = field(default_factory=list)
    #: Terms that would compare with a combination of levels that no row has.
    unestimable: list[str] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    inference: Inference | None = None
    #: That of `inference`; or of the last part, if the classes are fitted separately.
    covariance: Covariance | None = None
    bias: Bias | None = None

    def find(self, kind: type[D]) -> D | None:
        """The first diagnostic of a kind, if there is one."""
        return next((each for each in self.diagnostics if isinstance(each, kind)), None)

    @property
    def is_firth(self) -> bool:
        """Whether the estimate maximises Firth's penalised likelihood."""
        return isinstance(self.estimator, LikelihoodEstimator) and self.estimator.penalty == "firth"

    @property
    def separating(self) -> list[str]:
        """`separated`, with a reference level in place of all the others, which move against it."""
        if not self.separated or isinstance(self.model.features, Matrix):
            return self.separated
        names, terms = self.separated, self.model.terms
        labels = terms.labels()
        for term, at in terms.placed():
            if len(term.factors) == len(term.categories) == 1 and len(labels[at]) > 2:
                (factor,), own = term.categories, set(labels[at])
                if factor.reference is not None and own <= set(names):
                    level = terms.category[factor.column].levels[factor.reference]
                    names = [f"{factor.name}[{level}]", *(n for n in names if n not in own)]
        return names

    @property
    def dispersion(self) -> float | None:
        """Of counts, Pearson's statistic over its degrees of freedom."""
        return None if self.count_dispersion is None else self.count_dispersion.pearson

    def converged(self, solver: Solver) -> Self:
        """The fit, unless its solver stopped short."""
        if self.solution is not None and not self.solution.converged:
            raise solver.shortfall(self.solution.history)
        return self


@dataclass(frozen=True, kw_only=True)
class Results(Fit):
    """A fit with the rows that it used, how well it predicts, and what was decided on the way."""

    n: int
    dropped_rows: int
    study: Study
    metrics: Metrics
    holdout: Metrics | None = None
    #: Whether the held-out rows come after the others, and how far they have drifted.
    is_later: bool = False
    stability: Stability | None = None
    #: The training rows, then any that were held out.
    scored: list[ScoredRows] = field(default_factory=list)
    #: The data and the saved model, which a report must not replace.
    files: list[str] = field(default_factory=list)
    contrasts: list[Contrast] = field(default_factory=list)
    #: The column within whose levels the contrasts were made.
    by: str | None = None
    hypotheses: list[Hypothesis] = field(default_factory=list)
    table: EffectTable | None = None
    curves: list[DoseResponseCurve] = field(default_factory=list)
    #: What a reader should call some columns.
    labels: Mapping[str, str] = field(default_factory=dict)

    def label_of(self, column: str) -> str:
        """What a reader should call a column."""
        return self.labels.get(column, column)

    @property
    def confidence(self) -> float:
        """The level of every interval, such as 0.95."""
        return self.metrics.confidence

    @property
    def classes(self) -> list[str]:
        """The labels as text."""
        return self.model.class_names

    @property
    def positive(self) -> str | None:
        """The class whose odds are modelled, if there are two."""
        return self.model.positive_name

    @property
    def scorecard(self) -> dict[str, Any] | None:
        """A card's `base`, and its `bins`."""
        if (card := self.model.card) is None:
            return None
        return {"base": card.base, "bins": [*map(asdict, bins_of(self.model.terms))]}

    @property
    def terms_without_odds(self) -> set[str]:
        """The pieces of curves, which cannot change alone, and the terms that are unestimable."""
        if isinstance(self.model.features, Matrix):
            return set()
        terms = self.model.terms
        labels = terms.labels()
        return set(self.unestimable) | {
            label
            for term, at in terms.placed()
            if any(isinstance(f, Curve) and not f.is_straight for f in term.factors)
            for label in labels[at]
        }

    @property
    def tests_are_wald(self) -> bool:
        """Whether whole terms are tested by their covariance, and not by the likelihood ratio."""
        return self.inference is not None and not self.inference.covariance.uses_likelihood

    @property
    def constants(self) -> set[str]:
        """The names of the intercepts or thresholds."""
        return {
            g.intercept for g in self.model.family.parameter_groups(self.classes) if g.intercept
        }

    def _random(self) -> Iterator[tuple[RandomEffects, list[str], VarianceComponent]]:
        """Each random term, with the names of its coefficients."""
        varying = self.model.terms.varying if self.variance_components else []
        for (grouping, terms), variation in zip(varying, self.variance_components, strict=True):
            yield grouping, terms.labels()[grouping.first :], variation

    @property
    def _whole_variance(self) -> float:
        """That of a latent outcome given the fixed terms: the effects' and the link's own."""
        of_effects = sum(component.variance for component in self.variance_components)
        return of_effects + self.model.family.link.latent_variance

    @property
    def icc(self) -> float | None:
        """The intraclass correlation of two rows' latent outcomes, if they share all groups."""
        if not self.variance_components:
            return None
        return 1 - self.model.family.link.latent_variance / self._whole_variance

    @property
    def random(self) -> list[StandardDeviation]:
        """How much each random coefficient varies."""
        return [
            StandardDeviation(
                *(grouping.name, term, math.sqrt(variation.covariance[k, k]), len(grouping.cells)),
                None if k else variation.variance / self._whole_variance,
            )
            for grouping, terms, variation in self._random()
            for k, term in enumerate(terms)
        ]

    @property
    def correlations(self) -> list[Correlation]:
        """Those within each random term."""
        found = []
        for grouping, terms, variation in self._random():
            for j, k in combinations(range(len(terms)), 2):
                scale = math.sqrt(variation.covariance[j, j] * variation.covariance[k, k])
                value = (
                    min(max(variation.covariance[j, k].item() / scale, -1), 1) if scale else None
                )
                found.append(Correlation(grouping.name, terms[j], terms[k], value))
        return found

    @property
    def vif(self) -> list[Inflation]:
        """Each term's generalised variance inflation, where there are errors and a constant."""
        if self.inference is None or not (
            self.inference.estimate.likelihood.fit_intercept or not self.model.groups.has_intercept
        ):
            return []
        estimate, terms = self.inference.estimate, self.model.terms
        every = np.arange(terms.width)
        values = {term.name: estimate.value_indices(every[at]) for term, at in terms.placed()}
        groups = {name: places for name, places in values.items() if len(places)}
        factors = variance_inflation(estimate, [*groups.values()]).tolist() if groups else []
        return list(map(Inflation, groups, map(len, groups.values()), factors))

    def group_effects(self) -> Iterator[dict[str, Any]]:
        """Each group's likeliest random effects, with their standard errors."""
        for grouping, terms, found in self._random():
            keys = product(grouping.group_names(), terms)
            values = zip(
                found.effects.ravel().tolist(), found.standard_errors.ravel().tolist(), strict=True
            )
            for (level, term), (estimate, se) in zip(keys, values, strict=True):
                yield {
                    "group": grouping.name,
                    "level": level,
                    "term": term,
                    "estimate": estimate,
                    "se": se,
                }

    def as_dict(self) -> dict[str, Any]:
        """What `ogive fit --json` prints, but for the text that `report.wording` adds."""
        plain = ["n", "dropped_rows", "classes", "positive", "loglik"]
        plain += ["aic", "bic", "mcfadden", "objective", "C", "separated", "aliased"]
        plain += ["deviance", "dispersion", "icc", "confidence"]
        listed = {name: getattr(self, name) for name in ("tests", "proportional_odds")}
        listed |= {name: getattr(self, name) or None for name in _LISTS}
        listed["table"] = self.table and self.table.rows
        return {name: getattr(self, name) for name in plain} | {
            "coefficients": [*map(as_json, self.coefficients)],
            **{name: rows and [*map(as_json, rows)] for name, rows in listed.items()},
            "curves": [curve.as_json() for curve in self.curves] or None,
            "group_effects": [*self.group_effects()] or None,
            "findings": [
                {key: getattr(found, key) for key in ("name", "kind", "importance", "gain")}
                for found in self.findings
            ]
            or None,
            "metrics": asdict(self.metrics),
            "holdout": self.holdout and asdict(self.holdout),
            "stability": self.stability and asdict(self.stability),
            "scorecard": self.scorecard,
        }


@dataclass(frozen=True)
class Performance:
    """A model's metrics on rows whose classes are known."""

    model: Model
    dropped_rows: int
    metrics: Metrics
    diagnostics: list[Diagnostic]
    scored: list[ScoredRows] = field(default_factory=list)
    #: The data and the model, which a report must not replace.
    files: list[str] = field(default_factory=list)
    stability: Stability | None = None

    @property
    def confidence(self) -> float:
        """The level of every interval, such as 0.95."""
        return self.metrics.confidence

    @property
    def n(self) -> int:
        """How many rows were scored."""
        return self.metrics.n

    @property
    def lift(self) -> list[Decile] | None:
        """The rows by falling risk, if there are two classes."""
        return self.metrics.lift

    def as_dict(self) -> dict[str, Any]:
        """What `ogive evaluate --json` prints, but for the text that `report.wording` adds."""
        return {
            "n": self.metrics.n,
            "dropped_rows": self.dropped_rows,
            "classes": self.model.class_names,
            "positive": self.model.positive_name,
            "confidence": self.confidence,
            "metrics": asdict(self.metrics),
            "lift": self.lift and [*map(asdict, self.lift)],
            "stability": self.stability and asdict(self.stability),
        }
