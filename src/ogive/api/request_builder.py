"""The options of `ogive.fit`, turned into the specification of a fit."""

import csv
import math
from collections.abc import Iterable, Set
from dataclasses import fields, replace
from functools import partial
from typing import Any, Final

import numpy as np

from ogive._util.errors import InputError, option
from ogive.api.options import rules
from ogive.api.options.rules import Feature, Setting
from ogive.api.options.table import OPTIONS, Options
from ogive.api.results_with_rows import require_figure
from ogive.methods.effects.requested import RequestedEffects
from ogive.methods.preparation import request as methods
from ogive.methods.preparation.observations import Roles
from ogive.methods.preparation.request import FitRequest
from ogive.methods.validation.resampling import folds
from ogive.model.terms.formula.algebra import is_formula, name_of, parse_formula
from ogive.model.terms.formula.syntax import Node, columns_in
from ogive.model.terms.formula.target import Target, out_of
from ogive.solve.linear import Solver
from ogive.solve.network import layer_sizes
from ogive.tables.columns import Label
from ogive.tables.table import Table, name_key

_CROSS_VALIDATED: Final = Setting("C", "cv")
#: What keeps clusters whole in a fit that has no standard errors.
_RESAMPLING: Final = (
    Setting("holdout"),
    Setting("holdout_after"),
    _CROSS_VALIDATED,
    Setting("auto"),
    Setting("scorecard"),
)


class RequestBuilder:
    """The options of one fit, as the records that the pipeline takes.

    Conflicts are refused at once, before any row is read, and again as the formula and the table
    ask for more.
    """

    def __init__(self, options: Options) -> None:
        self.options = options
        self._requests = options.requests()
        _require_formats(options)
        period = next(iter(options.holdout_after or ()), None)
        #: The last value of that column that is trained on.
        self.after = next(iter((options.holdout_after or {}).values()), None)
        self._roles = self._made(
            Roles,
            period=None if period is None else str(period),
            ignore=_names(options.ignore),
            categorical=_names(options.categorical),
        )
        # A step has its meaning only in the table.
        is_tabled = options.crude or Setting("table") in self._requests or bool(options.per)
        self.asked: RequestedEffects = self._made(RequestedEffects, crude=is_tabled)
        method = self._method()
        # A linear model is solved until every printed digit is right. Its likelihood sees to that.
        tol = math.inf if isinstance(method, methods.Network | methods.MaximumLikelihood) else 1e-16
        solver = self._made(Solver, name=options.solver, tol=tol)
        order = None if options.order is None else _levels(options.order)
        self._request = self._made(
            FitRequest, method=method, solver=solver, terms="decided", order=order
        )
        self._refuse_conflicts()

    def specify(self, text: str, names: tuple[str, ...]) -> tuple[FitRequest, Roles]:
        """For a table with these names, given a column's name or a formula."""
        if is_formula(text) and text not in names:
            request, roles = self._of_formula(text, names)
        else:
            alike = [name for name in names if name_key(name) == name_key(text)]
            target = alike[0] if len(alike) == 1 else text
            if self.options.trials is not None:
                target = self._with_trials(Node("quoted", target), names).text
            request, roles = self._request, replace(self._roles, target=target)
        if Target.among(str(roles.target), names).counts:
            self._add(rules.COUNTS)
        if request.is_ordered:  # whose classes may be any number of numbers
            roles = replace(roles, categorical=(*roles.categorical, str(roles.target)))
        return replace(
            request, fit_intercept=request.fit_intercept and roles.matched is None
        ), roles

    def _with_trials(self, successes: Node, names: tuple[str, ...]) -> Node:
        trials = str(self.options.trials)
        header = Table.of_names(names)
        if successes.function == "cbind":
            raise InputError(f"The formula counts the failures, so leave out {option('trials')}.")
        for name in (trials, *columns_in(successes, names)):
            header.require(name)
        if name_of(successes) == trials:
            raise InputError(f"The target {trials!r} cannot also be its own {option('trials')}.")
        return out_of(successes, trials)

    def _of_formula(self, text: str, names: tuple[str, ...]) -> tuple[FitRequest, Roles]:
        self._add(rules.FORMULA)
        free = [
            name for name in self._roles.candidate_predictors(names) if name != self.options.trials
        ]
        formula = parse_formula(text, names, free)
        if isinstance(self._request.method, methods.Network) and not formula.has_intercept:
            raise InputError("A network always has intercepts, so its formula cannot drop them.")
        if self.options.trials is not None:
            formula = replace(formula, target=self._with_trials(formula.target, names))
        groups = tuple(dict.fromkeys(random.columns for random in formula.random))
        roles = replace(self._roles, target=name_of(formula.target), groups=groups)
        if groups:
            self._add(rules.RANDOM_EFFECT)
        for role, noun in (("offset", "an offset"), ("matched", "strata")):
            if (column := getattr(formula, role)) is not None:
                if getattr(roles, role) not in (None, column):
                    raise InputError(
                        f"The formula has {noun} already, so leave out {option(role)}."
                    )
                self._add(Setting(role))
                roles = replace(roles, **{role: column})
        if (
            roles.matched or self._request.is_ordered
        ):  # the sets or thresholds stand for an intercept
            formula = replace(formula, has_intercept=True)
        reference = self._request.reference
        if formula.is_categorical:
            roles = replace(roles, categorical=(*roles.categorical, str(roles.target)))
        if formula.reference is not None:
            reference = {**reference, str(roles.target): formula.reference}
        request = replace(
            self._request, terms=formula, fit_intercept=formula.has_intercept, reference=reference
        )
        return request, roles

    def _add(self, request: Setting | Feature) -> None:
        """Take in something that the formula or the table asks for."""
        self._requests[request] = (
            OPTIONS[request.name].rules if isinstance(request, Setting) else rules.FEATURES[request]
        )
        self._refuse_conflicts()

    def set_apart(self, row_names: str | None) -> None:
        """A file's column of row names is a predictor only where a formula names it."""
        self._roles = replace(self._roles, row_names=row_names)

    def pool_over(self, column: str, unused: Iterable[str]) -> None:
        """Take a column to number stacked imputations, and leave some `unused` columns out."""
        ignore = tuple(dict.fromkeys([*self._roles.ignore, *unused]))
        self._roles = replace(self._roles, imputations=column, ignore=ignore)
        self._add(Setting("imputations"))

    def refuse_what_cannot_stream(self) -> None:
        """Refuse the options that need all rows at hand."""
        rules.refuse_streaming(self._requests)

    def _made(self, record: Any, **fixed: Any) -> Any:
        """A dataclass, with the options that its fields are named for, and some `fixed` fields."""
        values = vars(self.options)
        names = [field.name for field in fields(record) if values.get(field.name) is not None]
        return record(**{name: values[name] for name in names} | fixed)

    def _method(self) -> Any:
        options = self.options
        if options.auto:
            return self._made(methods.TermSearch)
        if options.scorecard:
            return self._made(methods.PointsScorecard)
        if _CROSS_VALIDATED in self._requests:
            ratios = [0.0 if options.l1_ratio is None else options.l1_ratio]
            return self._made(
                methods.CrossValidated, folds=partial(folds, options.seed), l1_ratios=ratios
            )
        if options.hidden is not None:
            return self._made(methods.Network, hidden=layer_sizes(options.hidden))
        is_penalised = Setting("C") in self._requests
        return self._made(methods.Penalised if is_penalised else methods.MaximumLikelihood)

    def _refuse_conflicts(self) -> None:
        rules.refuse_conflicts(self._requests)
        options = self.options
        if options.cov and options.cluster is not None and not options.classical:
            raise InputError(
                f"{option('cov')} cannot go with {option('cluster')}, whose errors are a sandwich "
                f"or a jackknife already. To insist on one kind, add {option('classical', True)}."
            )
        is_resampled = any(setting in self._requests for setting in _RESAMPLING)
        if options.cluster and self._request.is_penalised and not is_resampled:
            resampling = " or ".join(map(str, _RESAMPLING))
            raise InputError(
                f"{option('cluster')} would change nothing: a fit made for prediction has no "
                f"standard errors, and there is no {resampling} to use them."
            )


def _require_formats(options: Options) -> None:
    """Refuse a table or a figure whose name asks for no known format, before any work is done."""
    if options.table is not None and options.scorecard:
        from ogive.export.writers import writer_for

        writer_for(options.table, names_format=True)
    elif options.table is not None:
        from ogive.report.render.documents import renderer_for

        renderer_for(options.table)
    if options.figure is not None:
        require_figure(options.figure)


def _levels(value: Any) -> list[Label]:
    """A sequence of levels, or one text that lists them as a line of a CSV file would."""
    if isinstance(value, str):
        return [*next(csv.reader([value], skipinitialspace=True), [])]
    if not isinstance(value, Iterable) or isinstance(value, Set):
        raise InputError(f"{option('order')} must list the classes, from the lowest up.")
    return [level.item() if isinstance(level, np.generic) else level for level in value]


def _names(value: Any) -> tuple[str, ...]:
    """One column's name, or any sequence of them."""
    if value is None:
        return ()
    is_one = isinstance(value, str) or not isinstance(value, Iterable)
    return tuple(map(str, [value] if is_one else value))
