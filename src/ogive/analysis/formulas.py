"""The rows and terms that a formula asks for, by R's conventions."""

from collections.abc import Callable

import numpy as np

from ogive.analysis.codes import codes_among, describe_codes
from ogive.analysis.decisions import complete_rows, describe, rare_weight
from ogive.analysis.observations import Columns, Observations
from ogive.analysis.options import Options
from ogive.errors import InputError, option
from ogive.io import read_table
from ogive.tables import Numbers, Table
from ogive.tables.spelling import listed
from ogive.terms import Category, CategoryInput, Curve, Factor, Gap, Inputs, Number, Term, Terms
from ogive.terms.calls import Call, read_call
from ogive.terms.columns import column_terms
from ogive.terms.curves import Curves
from ogive.terms.factors import columns_of, evaluate
from ogive.terms.formula import FactorText, Formula

# Knots come from all rows up to this many, and beyond it from a sample that their places fix.
KNOT_ROWS = 200_000


# Given some columns' names, the rows that knots come from.
KnotRows = Callable[[list[str]], Table]


def _calls(formula: Formula) -> dict[FactorText, Call]:
    return {written: read_call(written) for term in formula.terms for written in term}


def formula_columns(formula: Formula, options: Options) -> Columns:
    """The columns that a formula reads."""
    columns: Columns = {}
    for call in _calls(formula).values():
        for name in columns_of(call.expression):
            if name == formula.target:
                raise InputError(f"The target {name!r} is on both sides of the formula.")
            if name in options.ignore:
                raise InputError(f"The formula uses {name!r}, which {option('ignore')} leaves out.")
            columns[name] = columns.get(name, name in options.categorical) or call.function == "C"
    return columns


def formula_terms(
    formula: Formula, rows: Observations, options: Options, knot_rows: KnotRows
) -> tuple[Observations, Terms]:
    """The complete rows, and the formula's terms. As in R, knots also see incomplete rows."""
    columns, fills = formula_columns(formula, options), options.missing == "fill"
    _require_one_reading(formula, rows, options)
    found = rows.summaries(columns)
    if not fills:
        rows, found = complete_rows(rows, columns, found)
    base = column_terms(found, all_levels=False, fill_numbers=fills, fill_levels=fills)
    codes = codes_among(found, rows.unit(options), rare_weight(rows, options))
    rows.remarks.extend(describe(base, found) + describe_codes(codes, indicated=()))
    factors = {w: _factor(call, base, knot_rows, options) for w, call in _calls(formula).items()}
    terms = _coded([[factors[w] for w in term] for term in formula.terms], formula.has_intercept)
    terms += [term for term in base.terms if isinstance(term.factors[0], Gap)]
    return rows, Terms(base.numbers, base.categories, terms)


def _require_one_reading(formula: Formula, rows: Observations, options: Options) -> None:
    """A model reads each column in one way, so C(x) would make a plain x a category too."""
    calls = _calls(formula).values()
    plain = {call.name for call in calls if not call.function} - {*options.categorical}
    for call in calls:
        both = call.function == "C" and call.expression in plain
        if both and isinstance(rows.table.column(name := str(call.expression)), Numbers):
            raise InputError(
                f"The formula uses {name!r} both as a number and as the category {call.name}. "
                "Copy the column under another name for one of them."
            )


def _factor(call: Call, base: Terms, knot_rows: KnotRows, options: Options) -> Factor:
    for name in columns_of(call.expression):
        if name in base.category and call.function not in ("", "C"):
            raise InputError(f"{call.name} needs numbers, but {name!r} is a category.")
    if call.is_curve:
        return _curve(call, base, knot_rows, options)
    if not isinstance(call.expression, str) or call.expression not in base.category:
        if not any(columns_of(call.expression)):
            raise InputError(f"{call.name} uses no column.")
        return Number(call.name, call.expression)
    source = base.category[call.expression]
    if len(source.levels) < 2:
        raise InputError(
            f"{source.column!r} has only one level, {source.levels[0]!r}, in the rows used."
        )
    return Category(call.name, source.column, _reference(call, source))


def _reference(call: Call, source: CategoryInput) -> int:
    wanted = call.settings.get("reference")
    if wanted is None or str(wanted) in source.levels:
        return 0 if wanted is None else source.levels.index(str(wanted))
    cell = read_table({"level": [str(wanted)]}).levels("level", source.levels)
    if cell.gaps[0] or (spelled := cell.levels[cell.codes[0]]) not in source.levels:
        raise InputError(
            f"The reference {wanted!r} is not a level of {source.column!r}, whose levels are "
            f"{listed(source.levels)}."
        )
    return source.levels.index(spelled)


def _curve(call: Call, base: Terms, knot_rows: KnotRows, options: Options) -> Curve:
    wanted = list(dict.fromkeys(columns_of(call.expression)))
    some = knot_rows([*wanted, *filter(None, [options.weights])])
    numbers = {n.column: n.read(some) for n in base.numbers if n.column in wanted}
    values = evaluate(call.expression, Inputs(len(some), numbers))
    counts = some.numbers(options.weights) if options.weights else np.ones(len(some))
    usable = np.isfinite(values) & (counts > 0)
    with np.errstate(all="ignore"):
        return call.curve(Curves(call.name, call.expression, values[usable], counts[usable]))


def _coded(terms: list[list[Factor]], has_intercept: bool) -> list[Term]:
    """A category keeps its reference where the rest of its term is part of an earlier term.

    Otherwise it gets all its levels, as does the first category of a model with no intercept.
    """
    coded: list[Term] = []
    earlier: list[set[str]] = [set()]
    lacks_constant = not has_intercept
    for factors in terms:
        names = {factor.name for factor in factors}
        for k, factor in enumerate(factors):
            if isinstance(factor, Category):
                if lacks_constant or not any(names - {factor.name} <= term for term in earlier):
                    factors[k] = Category(factor.name, factor.column)
                lacks_constant = False
        coded.append(Term(factors))
        earlier.append(names)
    return coded
