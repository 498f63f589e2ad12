"""The keywords of `ogive.fit`, which docs/reference.md describes, as a specification."""

import csv
import math
from collections.abc import Hashable, Iterable, Mapping, Set
from dataclasses import fields, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ogive.analysis.paper import require_figure
from ogive.analysis.resampling import CROSS_VALIDATED, folds
from ogive.checks import require_count, require_flag, require_keywords, require_number
from ogive.effects import Asked
from ogive.errors import InputError, option
from ogive.files import PathLike
from ogive.fitting import Solver
from ogive.fitting.network import layer_sizes
from ogive.pipeline import Roles
from ogive.pipeline import spec as methods
from ogive.pipeline.spec import Spec
from ogive.sources.opening import READING_OPTIONS
from ogive.tables import Label, Table
from ogive.tables.table import name_key
from ogive.terms.formula import is_formula, name_of, parse_formula
from ogive.terms.signatures import columns_in
from ogive.terms.syntax import Node
from ogive.terms.target import Target, out_of

_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(["weights", "sampling_weights", "offset", "cluster", "class_weight"]),
    **dict.fromkeys(["positive", "ignore", "categorical", "missing", "holdout", "reference"]),
    **dict.fromkeys(["l1_ratio", "hidden", "restarts", "max_terms", "forbid_pairs"]),
    **dict.fromkeys(["trials", "order", "matched", "strata", "imputations"]),
    **dict.fromkeys(["cov", "firth", "intervals", "learning_rate"]),
    **dict.fromkeys(["contrast", "by", "hypothesis", "curve", "per", "label"]),
    **dict.fromkeys(["points", "odds", "double", "bins", "monotone", "special", "holdout_after"]),
    **dict.fromkeys(["auto", "scorecard", "tests", "crude", "one_standard_error"], False),
    "classical": False,
    "link": Spec.link,
    "confidence": 0.95,
    **{"C": math.inf, "multiclass": "softmax", "threshold": 0.5, "degree": 1, "seed": 0},
    **{"interactions": True, "solver": "auto", "max_iter": Solver.max_iter},
}
_FIRTH = [option("firth", True), option("firth", False)]
_SANDWICHES = [option(name) for name in methods.SANDWICHES]
_SEARCHES = [option("auto"), option("scorecard")]
_HOLDOUTS = [option("holdout"), option("holdout_after")]
_BENDS = [option("degree"), *_SEARCHES, option("hidden")]
_PREDICTIVE = [option("C"), *_SEARCHES, option("hidden")]
_RESAMPLING = [*_HOLDOUTS, CROSS_VALIDATED, *_SEARCHES]
_SEPARATE_MODELS = option("multiclass", "ovr")
_RANDOM, _COUNTS = "a random effect", "a target of counts"
_ORDINAL, _IMPUTE = option("multiclass", "ordinal"), option("missing", "impute")
_TIED, _POOLED = [option("matched"), _RANDOM], [option("imputations"), _IMPUTE]
_TABLES = [option("crude"), option("per"), option("table"), option("figure")]
_EFFECTS = [option("contrast"), option("hypothesis"), option("curve"), *_TABLES]
_CONFLICTS = [
    (_BENDS, _BENDS, "choose one way to bend the boundary"),
    (_HOLDOUTS, _HOLDOUTS, "choose one way to set rows aside"),
    ([option("scorecard")], [option("missing")], "gaps have bins of their own"),
    ([option("monotone")], [option("hidden")], "a network has no one slope for a column"),
    ([option("weights")], [option("sampling_weights")], "rows have one weight each"),
    ([option("forbid_pairs")], [option("interactions", False)], "there are no pairs"),
    ([option("cov")], [option("strata")], "those errors are a sandwich already"),
    (
        [option("strata")],
        [option("weights"), option("class_weight")],
        f"a survey's rows are weighted by their {option('sampling_weights')} alone",
    ),
    (
        [option("matched"), _RANDOM, option("strata"), *_POOLED],
        _PREDICTIVE,
        "it is there to make errors and intervals right, and a fit made for prediction has none",
    ),
    ([_RANDOM], [option("matched")], "each set has an effect of its own, which drops out"),
    (_TIED, [option("class_weight")], "the likelihood is that of whole groups, not of rows"),
    (
        [option("matched")],
        [option("cov")],
        f"a set's rows are not independent, so name the sets as {option('cluster')}",
    ),
    (
        [_RANDOM],
        [option("cov"), option("cluster"), option("strata"), option("sampling_weights")],
        "it models the dependence itself, and weights would be needed for groups and rows apart",
    ),
    (
        [option("link")],
        [option("matched")],
        "only under the logit does a set's own risk drop out of the likelihood",
    ),
    ([option("link")], [option("scorecard")], "its points are a scale of log-odds"),
    (_TIED, [_ORDINAL], "that likelihood is for two unordered classes"),
    ([_COUNTS], [_ORDINAL], "each trial is a success or a failure"),
    ([_ORDINAL], [*_SEARCHES, option("hidden")], "they give each class scores of its own"),
    ([option("firth", True)], [*_TIED, _ORDINAL], "it removes the bias of a plain logit only"),
    (_POOLED, _POOLED, "the tables are complete already"),
    (
        _POOLED,
        [
            option("firth", True),
            option("intervals", "profile"),
            option("missing", "fill"),
            _SEPARATE_MODELS,
        ],
        "Rubin's rules pool the Wald errors of one joint model of complete rows",
    ),
    (
        [option("cov"), *_FIRTH, option("intervals"), option("tests"), *_EFFECTS],
        _PREDICTIVE,
        "a fit made for prediction has no standard errors, intervals or tests",
    ),
    (
        [option("intervals", "profile"), option("firth", True)],
        _SANDWICHES,
        "it rests on the likelihood, which sandwich errors do not trust",
    ),
    (
        [option("tests"), option("hypothesis")],
        [option("missing", "fill")],
        "filled gaps make p-values wrong",
    ),
    ([option("tests"), *_EFFECTS], [_SEPARATE_MODELS], "separate models have no joint likelihood"),
    (
        [option("hidden")],
        [_SEPARATE_MODELS, option("l1_ratio"), CROSS_VALIDATED, option("offset")],
        "a network is one model of the columns alone, under one ridge",
    ),
    (
        _SEARCHES,
        [option("C"), _SEPARATE_MODELS, option("offset"), option("solver"), option("max_iter")],
        "the term search sets up its own fit",
    ),
]
_NEEDS = {
    option("interactions", False): [option("degree"), option("auto")],
    option("l1_ratio"): [option("C")],
    option("max_terms"): [option("auto")],
    option("forbid_pairs"): [option("auto")],
    option("one_standard_error"): [CROSS_VALIDATED],
    option("restarts"): [option("hidden")],
    option("order"): [_ORDINAL],
    option("special"): _SEARCHES,
    **{option(name): [option("scorecard")] for name in ("points", "odds", "double", "bins")},
}


class Keywords:
    """They are checked before any row is read. One that cannot apply is refused."""

    def __init__(
        self,
        keywords: dict[str, Any],
        table: PathLike | None = None,
        figure: PathLike | None = None,
    ) -> None:
        require_keywords(keywords, [*_DEFAULTS, *READING_OPTIONS])
        self.reading = {name: keywords.get(name) for name in READING_OPTIONS}
        self._values: dict[str, Any] = {}
        # Each that is not at its default: by name alone, and with its value.
        self._given = set()
        for name, value in keywords.items():
            value = value.item() if isinstance(value, np.generic) else value
            if name in _DEFAULTS and value is not None:
                if isinstance(_DEFAULTS[name], bool) or name == "firth":
                    require_flag(option(name), value)
                    value = bool(value)
                self._values[name] = value
                if not isinstance(value, Hashable):
                    self._given.add(option(name))
                elif value != _DEFAULTS[name]:
                    self._given |= {option(name), option(name, value)}
        if "order" in self._values:
            self._values["order"] = _levels(self._values["order"])
            self._values.setdefault("multiclass", "ordinal")
            self._given.add(option("multiclass", self._values["multiclass"]))
        if not isinstance(self._values.get("trials", ""), str):
            raise InputError(f"{option('trials')} must be the name of a column.")
        self.holdout, self.seed = self._values.get("holdout"), self._values.get("seed", 0)
        require_count(option("seed"), self.seed, 0)
        if self.holdout is not None:
            require_number(option("holdout"), self.holdout, 0, 0.99, above=True)
        lists = {name: _names(self._values.get(name, ())) for name in ("ignore", "categorical")}
        period, self.after = _only_item(self._values.get("holdout_after"))
        self._roles = self._made(Roles, period=period, **lists)
        if table is not None and option("scorecard") in self._given:
            from ogive.export.writers import writer_for

            writer_for(table, names_format=True)
            table = None
        if table is not None:
            from ogive.export.documents import renderer_for

            renderer_for(table)
            self._given.add(option("table"))
        if figure is not None:
            require_figure(figure)
            self._given.add(option("figure"))
        # A step has its meaning only in the table.
        is_tabled = bool(self._values.get("crude") or table is not None or self._values.get("per"))
        self.asked: Asked = self._made(Asked, crude=is_tabled)
        method = self._method()
        # A linear model is solved until every printed digit is right. Its likelihood sees to that.
        tol = math.inf if isinstance(method, methods.Network | methods.MaximumLikelihood) else 1e-16
        solver = self._made(Solver, name=self._values.get("solver", "auto"), tol=tol)
        self._spec = self._made(Spec, method=method, solver=solver, terms="decided")
        self._refuse_conflicts()

    def specify(self, text: str, names: tuple[str, ...]) -> tuple[Spec, Roles]:
        """For a table with these names, given a column's name or a formula."""
        if is_formula(text) and text not in names:
            spec, roles = self._of_formula(text, names)
        else:
            alike = [name for name in names if name_key(name) == name_key(text)]
            target = alike[0] if len(alike) == 1 else text
            if "trials" in self._values:
                target = self._with_trials(Node("quoted", target), names).text
            spec, roles = self._spec, replace(self._roles, target=target)
        if Target.among(str(roles.target), names).counts:
            self._add(_COUNTS)
        if spec.is_ordered:  # whose classes may be any number of numbers
            roles = replace(roles, categorical=(*roles.categorical, str(roles.target)))
        return replace(spec, fit_intercept=spec.fit_intercept and roles.matched is None), roles

    def _with_trials(self, successes: Node, names: tuple[str, ...]) -> Node:
        trials, header = self._values["trials"], Table.of_names(names)
        if successes.function == "cbind":
            raise InputError(f"The formula counts the failures, so leave out {option('trials')}.")
        for name in (trials, *columns_in(successes, names)):
            header.require(name)
        if name_of(successes) == trials:
            raise InputError(f"The target {trials!r} cannot also be its own {option('trials')}.")
        return out_of(successes, trials)

    def _of_formula(self, text: str, names: tuple[str, ...]) -> tuple[Spec, Roles]:
        if given := self._first_of([option("degree"), *_SEARCHES]):
            raise InputError(f"{given} cannot go with a formula, which names every term itself.")
        free = [name for name in self._roles.unclaimed(names) if name != self._values.get("trials")]
        formula = parse_formula(text, names, free)
        if isinstance(self._spec.method, methods.Network) and not formula.has_intercept:
            raise InputError("A network always has intercepts, so its formula cannot drop them.")
        if "trials" in self._values:
            formula = replace(formula, target=self._with_trials(formula.target, names))
        groups = tuple(dict.fromkeys(random.columns for random in formula.random))
        roles = replace(self._roles, target=name_of(formula.target), groups=groups)
        if groups:
            self._add(_RANDOM)
        for role, noun in (("offset", "an offset"), ("matched", "strata")):
            if (column := getattr(formula, role)) is not None:
                if getattr(roles, role) not in (None, column):
                    raise InputError(
                        f"The formula has {noun} already, so leave out {option(role)}."
                    )
                self._add(option(role))
                roles = replace(roles, **{role: column})
        if roles.matched or self._spec.is_ordered:  # the sets or thresholds stand for an intercept
            formula = replace(formula, has_intercept=True)
        reference = self._spec.reference
        if formula.is_categorical:
            roles = replace(roles, categorical=(*roles.categorical, str(roles.target)))
        if formula.reference is not None:
            reference = {**reference, str(roles.target): formula.reference}
        spec = replace(
            self._spec, terms=formula, fit_intercept=formula.has_intercept, reference=reference
        )
        return spec, roles

    def _add(self, asked: str) -> None:
        """Take in something that the formula or the target asks for."""
        self._given.add(asked)
        self._refuse_conflicts()

    def set_apart(self, row_names: str | None) -> None:
        """A file's column of row names is a predictor only where a formula names it."""
        self._roles = replace(self._roles, row_names=row_names)

    def pool_over(self, column: str, unused: Iterable[str]) -> None:
        """Take a column to number stacked imputations, and leave some `unused` columns out."""
        ignore = tuple(dict.fromkeys([*self._roles.ignore, *unused]))
        self._roles = replace(self._roles, imputations=column, ignore=ignore)
        self._add(option("imputations"))

    def refuse_what_cannot_stream(self) -> None:
        """Refuse the options that need all rows at hand."""
        whole = [option("hidden"), option("cluster"), option("strata"), *_TIED, *_POOLED]
        if given := self._first_of([*_RESAMPLING, *whole]):
            raise InputError(
                f"{_opening(given)} needs all rows in memory, and this table is streamed or on "
                f"a cluster. Fit a sample of it, or allow more with the option "
                f"{option('memory')}."
            )

    def _made(self, kind: Any, **fixed: Any) -> Any:
        """A dataclass, with the keywords that its fields are named for."""
        own = {f.name: self._values[f.name] for f in fields(kind) if f.name in self._values}
        return kind(**own | fixed)

    def _method(self) -> Any:
        if option("auto") in self._given:
            return self._made(methods.TermSearch)
        if option("scorecard") in self._given:
            return self._made(methods.Points)
        if CROSS_VALIDATED in self._given:
            ratios = [self._values.get("l1_ratio", 0.0)]
            return self._made(
                methods.CrossValidated, folds=partial(folds, self.seed), l1_ratios=ratios
            )
        if option("hidden") in self._given:
            return self._made(methods.Network, hidden=layer_sizes(self._values["hidden"]))
        return self._made(
            methods.Penalised if option("C") in self._given else methods.MaximumLikelihood
        )

    def _first_of(self, options: Iterable[str]) -> str | None:
        return next((name for name in options if name in self._given), None)

    def _refuse_conflicts(self) -> None:
        for firsts, seconds, why in _CONFLICTS:
            for first, second in product(firsts, seconds):
                if first != second and {first, second} <= self._given:
                    raise InputError(f"{_opening(first)} cannot go with {second}: {why}.")
        for given, needed in _NEEDS.items():
            if given in self._given and not self._first_of(needed):
                raise InputError(f"{given} needs {' or '.join(needed)}.")
        if {option("cov"), option("cluster")} <= self._given and not self._spec.classical:
            raise InputError(
                f"{option('cov')} cannot go with {option('cluster')}, whose errors are a sandwich "
                f"or a jackknife already. To insist on one kind, add {option('classical', True)}."
            )
        if self._roles.cluster and self._spec.is_penalised and not self._first_of(_RESAMPLING):
            raise InputError(
                f"{option('cluster')} would change nothing: a fit made for prediction has no "
                f"standard errors, and there is no {' or '.join(_RESAMPLING)} to use them."
            )


def _opening(asked: str) -> str:
    """As the start of a sentence. An option begins with a marker, and so stays as it is."""
    return asked[0].upper() + asked[1:]


def _only_item(given: Any) -> tuple[str | None, Any]:
    if given is None:
        return None, None
    if not isinstance(given, Mapping) or len(given) != 1:
        raise InputError(f"{option('holdout_after')} must be a dict of one column and its value.")
    return next((str(name), value) for name, value in given.items())


def _levels(value: Any) -> list[Label]:
    """A sequence of levels, or one text that lists them as a line of a CSV file would."""
    if isinstance(value, str):
        return [*next(csv.reader([value], skipinitialspace=True), [])]
    if not isinstance(value, Iterable) or isinstance(value, Set):
        raise InputError(f"{option('order')} must list the classes, from the lowest up.")
    return [level.item() if isinstance(level, np.generic) else level for level in value]


def _names(value: Any) -> tuple[str, ...]:
    """One column's name, or any sequence of them."""
    is_one = isinstance(value, str) or not isinstance(value, Iterable)
    return tuple(map(str, [value] if is_one else value))
