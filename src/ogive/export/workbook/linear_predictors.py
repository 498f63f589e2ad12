"""A model's linear predictors in a workbook, from the pasted cells.

Each term arrives as a `Summand`: a table of polynomials, in which a row's levels and spline
segments (its *selectors*) pick the entry. The table is listed on the sheet Model, and an INDEX
fetches the entry's coefficients. Each term has a column of the workings for what it adds to a
linear predictor, which is the sum of those columns.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Final

import numpy as np

from ogive._util.errors import InputError
from ogive.export.link_formulas import averaged_predictor, node_by_node
from ogive.export.summands import Offset, Selector, Summand, Variable, loadings, memoised, summands
from ogive.export.workbook.arithmetic import symbol_cells
from ogive.export.workbook.coefficients import (
    FIRST_NUMBER,
    TERM_HEADINGS,
    coefficient_lines,
    selector_labels,
)
from ogive.export.workbook.inputs import WorkbookExporter
from ogive.export.workbook.sheets import MISSING, TITLE, Block, Sheets, constant, too_many_columns
from ogive.export.writers import EXCEL_COLUMNS
from ogive.model.families.expressions import Symbol
from ogive.model.model import Model
from ogive.model.terms import factors
from ogive.model.terms.factors import (
    LEVEL,
    Apply,
    Bins,
    Category,
    Coded,
    Curve,
    Expression,
    MissingIndicator,
    evaluate,
    is_constant,
)
from ogive.model.terms.inputs import Inputs
from ogive.model.terms.random_effects import RandomEffects

#: The most coefficients that a workbook may hold.
MOST_NUMBERS: Final = 1_000_000
#: The most combinations of a grouping's levels, whose numbers must have at most 15 digits.
_MOST_COMBINATIONS: Final = 10**14

#: A summand, and its lines on the sheet Model.
_Listed = tuple[Summand, Block]


class WorkbookLinearPredictors:
    """Lists a model's terms, and adds their workings. What several terms share is computed once.

    For a network, the linear predictors are those of its first layer. `names` has one for each.
    """

    def __init__(
        self, sheets: Sheets, exporter: WorkbookExporter, model: Model, names: list[str]
    ) -> None:
        self._listing = sheets.model
        self._spellings = sheets.spellings
        self._workings = sheets.workings
        self._exporter = exporter
        self._model = model
        self._terms = model.terms
        self._names = names
        self._has_constants = False
        #: The results of the `memoised` methods.
        self.memo: dict[str, str] = {}

    def build(self) -> list[str]:
        """A cell for each linear predictor, averaged over any unknown random effects."""
        listing = self._listing
        if len(self._terms.terms) * len(self._names) > EXCEL_COLUMNS:
            raise too_many_columns()
        listing.begin(TERM_HEADINGS, self._names)
        intercepts = listing.add([["Intercept", None, None, *self._model.layers[0][:, 0].tolist()]])
        terms = self._list([*summands(self._model, TITLE, MOST_NUMBERS)])
        of_loadings = []
        for grouping, parts in loadings(self._terms):
            listing.begin(TERM_HEADINGS, ["loading on an unknown effect"])
            of_loadings.append((grouping, self._list(parts)))

        spans = [self._added(name, terms, k) for k, name in enumerate(self._names)]
        etas = [
            self._sum(name, span, intercepts.cell(FIRST_NUMBER + k))
            for k, (name, span) in enumerate(zip(self._names, spans, strict=True))
        ]
        return self._averaged(etas, of_loadings) if of_loadings else etas

    def _list(self, parts: list[Summand]) -> list[_Listed]:
        return [(part, self._listing.add(coefficient_lines(self._terms, part))) for part in parts]

    def _added(self, name: str, listed: list[_Listed], k: int) -> str | None:
        """The span of what some summands each add to linear predictor k, if there are any."""
        if not listed:
            return None
        formulas = [self._polynomial(summand, lines, k) for summand, lines in listed]
        labels = [f"{summand.name} adds to {name}" for summand, _ in listed]
        cells = [
            self._workings.number(label, *formula)
            for label, formula in zip(labels, formulas, strict=True)
        ]
        return self._workings.adjacent(labels, cells)

    def _sum(self, label: str, span: str | None, start: str = "0") -> str:
        if span is None:
            return self._workings.value(label, start)
        return self._workings.over(label, f"{start}+SUM({span})", span)

    def _averaged(
        self, etas: list[str], listed: list[tuple[RandomEffects, list[_Listed]]]
    ) -> list[str]:
        """A row's variance is the sum of its squared loadings on standard normal effects."""
        workings = self._workings
        labels = [f"{grouping.name}: loading" for grouping, _ in listed]
        cells = [
            self._sum(label, self._added(label, parts, 0))
            for label, (_, parts) in zip(labels, listed, strict=True)
        ]
        span = workings.adjacent(labels, cells)
        variance = workings.over("variance", f"SUMSQ({span})", span)
        family = self._model.family
        quadrature = partial(node_by_node, family.link)
        averaged = [
            averaged_predictor(family, Symbol.of(eta), Symbol.of(variance), quadrature)
            for eta in etas
        ]
        return symbol_cells(workings, averaged, [f"{name}, averaged" for name in self._names])

    def _polynomial(self, summand: Summand, lines: Block, k: int) -> tuple[str, list[str]]:
        """A formula for what a summand adds to linear predictor k, and the cells that it needs."""
        variables = [self._variable(variable) for variable in summand.variables]
        n_monomials = len(summand.monomials)
        if not summand.selectors:
            return "*".join([lines.cell(FIRST_NUMBER + k), *variables]), variables
        entry = self._entry(summand.name, summand.selectors, summand.sizes)
        start = entry if n_monomials == 1 else f"{entry}*{n_monomials}"
        coefficients = [
            f"INDEX({lines.column(FIRST_NUMBER + k)},{start}+{m + 1})" for m in range(n_monomials)
        ]
        needs = [entry, *variables]
        if not np.isfinite(summand.table).all():
            needs.append(coefficients[0])
        monomials = [
            coefficient
            + "".join(f"*{x}" * power for x, power in zip(variables, powers, strict=True))
            for coefficient, powers in zip(coefficients, summand.monomials, strict=True)
        ]
        return self._workings.joined(summand.name, "+", monomials, needs), needs

    @memoised
    def _entry(self, name: str, selectors: list[Selector], sizes: list[int]) -> str:
        """The number of the row's entry in a summand's table."""
        return self._combined(f"{name}: entry", [*map(self._code, selectors)], sizes)

    def _combined(self, label: str, codes: list[str], sizes: Sequence[int]) -> str:
        """The number of a combination of codes, of which the last varies fastest."""
        if len(codes) == 1:
            return codes[0]
        strided = [f"{code}*{math.prod(sizes[k + 1 :])}" for k, code in enumerate(codes[:-1])]
        return self._workings.number(label, "+".join([*strided, codes[-1]]), codes)

    @memoised
    def _code(self, selector: Selector) -> str:
        """The row's level, group, band, bin or spline segment, numbered from 0."""
        if isinstance(selector, Category):
            return self._level_code(selector.column)
        if isinstance(selector, RandomEffects):
            return self._group(selector)
        if isinstance(selector, Coded):
            return self._value(selector.expression)
        if isinstance(selector, Bins):
            return self._bin(selector)
        return self._segment(_without_pieces(selector))

    @memoised
    def _segment(self, curve: Curve) -> str:
        x = self._value(curve.expression)
        segment = self._range(curve, x, curve.breaks)
        return self._workings.number(f"{curve.name}: segment", segment, [x])

    def _group(self, grouping: RandomEffects) -> str:
        """The index of the row's group. A new group comes after all the known ones."""
        if math.prod(grouping.sizes) > _MOST_COMBINATIONS:
            raise InputError(
                f"The groups of {grouping.name!r} have too many combinations for {TITLE} to number."
            )
        codes = [self._exporter.level_codes(encoder) for encoder in grouping.keys]
        combination = self._combined(f"{grouping.name}: combination", codes, grouping.sizes)
        groups = enumerate(zip(grouping.cells, grouping.group_names(), strict=True))
        known = self._spellings.add([grouping.name, cell, name, k] for k, (cell, name) in groups)
        formula = f"IFERROR(MATCH({combination},{known.column(1)},0)-1,{known.length})"
        return self._workings.value(f"{grouping.name}: group", formula)

    def _bin(self, bins: Bins) -> str:
        """The index of the row's bin in a scorecard, in the order that `Bins` describes."""
        last = len(bins.points) - 1
        if bins.groups:
            code = self._level_code(bins.column)
            levels = selector_labels(self._terms, Category(bins.column, bins.column))
            words = [(level, "is in the bin numbered") for level in levels]
            indices = self._constants(bins.name, words, [*bins.groups, last, last])
            formula = f"INDEX({indices},{code}+1)"
        else:
            x = self._raw(bins.column)
            formula = self._range(bins, x, bins.cuts)
            if bins.codes:
                place = f"MATCH({x},{self._special_codes(bins.column, bins.codes)},0)"
                formula = f"IFERROR({len(bins.cuts)}+{place},{formula})"
            formula = f"IF(ISNUMBER({x}),{formula},{last})"
        return self._workings.value(f"{bins.name}: bin", formula)

    def _range(self, factor: Bins | Curve, x: str, breaks: list[float]) -> str:
        """A formula for how many of a factor's breaks are at most x."""
        if not breaks:
            return "0"
        labels = selector_labels(self._terms, factor)[1 : len(breaks) + 1]
        starts = self._constants(factor.name, [(label, "starts at") for label in labels], breaks)
        return f"SUMPRODUCT(--({starts}<={x}))"

    @memoised
    def _level_code(self, column: str) -> str:
        return self._terms.category[column].export(column, self._exporter)

    @memoised
    def _variable(self, variable: Variable) -> str:
        """A polynomial's variable."""
        if isinstance(variable, MissingIndicator):
            is_marked = self._is_marked(variable.column, variable.special)
            return self._workings.value(variable.name, f"IF({is_marked},1,0)")
        if isinstance(variable, Offset):
            return variable.read_by(self)._value(variable.expression)
        if isinstance(variable, Curve):
            return self._distance_from_origin(_without_pieces(variable))
        return self._value(variable.expression)

    @memoised
    def _distance_from_origin(self, curve: Curve) -> str:
        """x less the origin of its segment."""
        x = self._value(curve.expression)
        segment = self._segment(curve)
        words = [(label, "is measured from") for label in selector_labels(self._terms, curve)]
        origins = self._constants(curve.name, words, curve.origins)
        formula = f"{x}-INDEX({origins},{segment}+1)"
        return self._workings.number(f"{curve.name}: distance", formula, [x])

    @memoised
    def _value(self, expression: Expression) -> str:
        """The value of a formula's expression: a variable, an operation or a constant."""
        if isinstance(expression, str):
            return self._filled(expression)
        if isinstance(expression, Apply) and expression.operation == LEVEL:
            column = str(expression.arguments[0])
            code = self._level_code(column)
            formula = f"IF({code}={self._terms.category[column].unscorable},{MISSING},{code})"
            return self._workings.value(f"{column}: known level", formula)
        if isinstance(expression, Apply) and expression.operation == factors.MISSING:
            (tested,) = expression.arguments
            cell = self._raw(tested) if isinstance(tested, str) else self._value(tested)
            label = f"{factors.columns_of(tested)[0]}: missing"
            return self._workings.value(label, f"IF(ISNUMBER({cell}),0,1)")
        if isinstance(expression, Apply) and not is_constant(expression):
            arguments = [self._value(argument) for argument in expression.arguments]
            return self._exporter.apply(expression.operation, *arguments)
        value = float(evaluate(expression, Inputs(n_rows=1))[0])
        return constant(value) if math.isfinite(value) else self._workings.value("none", MISSING)

    def _filled(self, variable: str) -> str:
        """A numeric variable, with stand-ins for missing values and special codes such as -9."""
        encoder = self._terms.number[variable]
        formula = raw = self._raw(variable)
        if encoder.special:
            stand_in = self._constants(variable, [("a code", "counts as")], [encoder.stand_in])
            formula = f"IF({self._is_marked(variable, encoder.special)},{stand_in},{formula})"
        if encoder.fill is not None:
            fill = self._constants(variable, [("(missing)", "counts as")], [encoder.fill])
            formula = f"IF({self._is_marked(variable, [])},{fill},{formula})"
        return raw if formula == raw else self._workings.value(f"{variable}: filled", formula)

    def _is_marked(self, variable: str, codes: list[float]) -> str:
        """A formula for whether a value is among some special codes; or, without any, missing."""
        x = self._raw(variable)
        if not codes:
            return f"NOT(ISNUMBER({x}))"
        return f"ISNUMBER(MATCH({x},{self._special_codes(variable, codes)},0))"

    @memoised
    def _special_codes(self, variable: str, codes: list[float]) -> str:
        return self._constants(variable, [("a code", "is")] * len(codes), codes)

    @memoised
    def _raw(self, variable: str) -> str:
        """A numeric variable, which is no number where it is missing."""
        return self._terms.number[variable].export(variable, self._exporter)

    def _constants(self, name: str, words: list[tuple[str, str]], numbers: Sequence[float]) -> str:
        """List numbers below the coefficients, each with its words, and return a reference."""
        if not self._has_constants:
            self._listing.begin(["Column or term", "Value", ""], ["Number"])
            self._has_constants = True
        pairs = zip(words, numbers, strict=True)
        lines = self._listing.add([name, *phrases, number] for phrases, number in pairs)
        return lines.cell(FIRST_NUMBER) if lines.length == 1 else lines.column(FIRST_NUMBER)


def _without_pieces(curve: Curve) -> Curve:
    """A curve's segments alone, so that curves which differ only in shape share their workings."""
    flat = [[[0.0]] * len(curve.origins)]
    return Curve(curve.name, curve.expression, curve.breaks, curve.origins, flat)
