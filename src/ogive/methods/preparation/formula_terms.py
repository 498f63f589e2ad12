"""The rows and terms that a formula asks for, by R's conventions."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, product

import msgspec
import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError, option
from ogive.methods.preparation.automatic_terms import describe, named_categorical, with_references
from ogive.methods.preparation.observations import ColumnSelection, Observations, Roles
from ogive.methods.preparation.request import FitRequest
from ogive.methods.preparation.source import Source, rare_weight
from ogive.methods.preparation.special_codes import codes_among, describe_codes
from ogive.model.families.memberships import Trials
from ogive.model.preparation_notes import FormulaNesting
from ogive.model.terms.default_terms import column_terms
from ogive.model.terms.design import Terms
from ogive.model.terms.encoders.base import DenseEncoder, Policy
from ogive.model.terms.factors import (
    Curve,
    Expression,
    Factor,
    Number,
    SparseBlock,
    Term,
    codes_of,
    columns_of,
    evaluate,
    singles_out,
)
from ogive.model.terms.formula.algebra import Formula, RandomTerm, name_of
from ogive.model.terms.formula.arithmetic import Scope, curve
from ogive.model.terms.formula.categorical import Categorical, categorical_of
from ogive.model.terms.formula.splines import Curves
from ogive.model.terms.formula.syntax import CURVES, Node, columns_in, function_of
from ogive.model.terms.inputs import Inputs
from ogive.model.terms.random_effects import RandomEffects
from ogive.model.terms.special_codes import SpecialCodes
from ogive.numerics.matrices.design import spread_over
from ogive.tables.columns import Label, Numbers
from ogive.tables.notes import DropCause
from ogive.tables.summaries import NumberSummary, Summary
from ogive.tables.table import Table

# Knots come from all rows up to this many, and beyond it from a sample that their places fix.
KNOT_ROWS = 200_000

_Part = Number | Curve | Categorical
_Factors = dict[str, _Part]
_Choices = dict[str, list[_Part | SparseBlock]]


def _nodes(formula: Formula) -> dict[str, Node]:
    terms = chain(formula.terms, *(random.terms for random in formula.random))
    return {name_of(node): node for term in terms for node in term}


def formula_columns(formula: Formula, roles: Roles, names: Sequence[str]) -> ColumnSelection:
    """The columns that a formula's terms read, of a table with some `names`."""
    columns: ColumnSelection = {}
    known, target = set(names), columns_in(formula.target, names)
    successes = [
        node.text for node in formula.target.children[:1] if formula.target.function == "cbind"
    ]
    for node in _nodes(formula).values():
        if not (read := columns_in(node, known)):
            raise InputError(f"{node.text} uses no column.")
        for name, as_levels in read.items():
            # The trials may be part of a share, and a predictor too.
            is_own = node.text in (formula.target.text, *successes) or len(target) == 1
            if name in target and is_own:
                raise InputError(f"The target {name!r} is on both sides of the formula.")
            if name in roles.ignore:
                raise InputError(f"The formula uses {name!r}, which {option('ignore')} leaves out.")
            columns[name] = columns.get(name, name in roles.categorical) or as_levels
    return columns


def formula_terms(formula: Formula, request: FitRequest, source: Source) -> tuple[Source, Terms]:
    """The complete rows, and the formula's terms. As in R, knots also see incomplete rows.

    Every term sees a special code as the mean of its column's other values, and an indicator
    takes up the difference. Codes have no part in knots, bands or other statistics.
    """
    fills, references = request.missing == "fill", request.reference
    if source.roles.offset and not (formula.terms or formula.random or request.fit_intercept):
        raise InputError(
            f"The model has only the offset {source.roles.offset!r}, so there is nothing to "
            "estimate. To test it as a published model's log-odds, allow an intercept, or make it "
            "a term and compare its slope with 1."
        )
    _require_one_reading(formula, source)
    nodes = _nodes(formula)
    read = {name: columns_in(node, source.columns) for name, node in nodes.items()}
    in_functions = {column for name in nodes if not nodes[name].is_name for column in read[name]}
    as_typed = in_functions | references.keys() | named_categorical(source)
    # Logic can do without a value, as where one side of an | is true.
    lenient = [name for name, node in nodes.items() if _has_logic(node)]
    spared = set(source.columns).difference(*(read[name] for name in nodes if name not in lenient))
    used = source if fills else source.complete(spared)
    listed: dict[str, Summary] = {}  # columns that keep the levels which a factor leaves out
    as_written = set(source.columns) if request.classical else _taken_as_they_are(nodes.values())
    handled: set[tuple[str, float]] = set()  # codes that the formula sees to itself
    while True:  # rows without a factor's value go, and other factors' levels may go with them
        found = with_references(used.summaries | listed, references, source.roles)
        candidates = {name: found[name] for name in found if name not in as_written}
        codes = _without(
            codes_among(candidates, used.weight_per_observation, rare_weight(used)), handled
        )
        base = column_terms(
            found, Policy(fill_numbers=fills, fill_levels=fills, special=codes), as_typed
        )
        scope = Scope(base, partial(_sample, base, source, formula.target.function == "cbind"))
        expansions = _expansions(base)
        factors = {name: _factor(nodes[name], scope) for name in nodes if name not in expansions}
        if singled_out := set(_singled_out(codes, factors.values())):
            handled |= singled_out
            continue
        for part in factors.values():
            if isinstance(part, Categorical) and part.source:
                _require_one_reference(part, references)
                if None in part.named:
                    listed[part.source.column] = found[part.source.column]
        kept = _with_values(used, base, [factors[name] for name in lenient])
        if kept is used:
            kept, factors = _within_levels(used, base, factors, listed)
        if kept is used:
            break
        used = kept
    notes = [*formula.notes, *_on_ratios(formula, factors), *describe(base, found)]
    used = used.with_columns(found).with_notes(*notes, *describe_codes(codes, used))
    return used, _terms(formula, base, factors, expansions, used.rows.table)


def _taken_as_they_are(nodes: Iterable[Node]) -> set[str]:
    """The columns that stand alone in an I(), which is R's "as is"."""
    wrapped = (node.children for node in nodes if node.function == "I")
    return {inner.value for children in wrapped for inner in children if inner.is_name}


def _singled_out(
    codes: Mapping[str, SpecialCodes], parts: Iterable[_Part]
) -> Iterator[tuple[str, float]]:
    """Each column and code that a factor tells from all real values, as `age == 999` does."""
    for part in parts:
        columns = columns_of(part.expression)
        for name in codes.keys() & columns:
            real = codes[name].low, codes[name].mean, codes[name].high
            for code in codes[name].counts:
                if isinstance(part, Categorical) and columns == [name]:
                    row = Inputs(1, {name: np.array([code])})
                    (band,) = codes_of(part.expression, row, len(part.named))
                    if [*part.named, None][band] is None:
                        continue  # it only lies beyond the last band
                if singles_out(part.expression, name, code, real):
                    yield name, code


def _without(
    codes: Mapping[str, SpecialCodes], handled: Collection[tuple[str, float]]
) -> dict[str, SpecialCodes]:
    left = {n: codes[n].without([code for name, code in handled if name == n]) for n in codes}
    return {name: column for name, column in left.items() if column.counts}


def _expansions(base: Terms) -> _Choices:
    """What a column's name stands for, where it is no one variable.

    A term with such a name becomes a term for each of those factors, as for each ticked option.
    """
    expansions: _Choices = {name: [SparseBlock(name, name)] for name in base.sparse}
    for name, encoder in base.number.items():
        if name != encoder.column:
            expansions.setdefault(encoder.column, []).append(Number(name, name))
    return expansions


def _terms(
    formula: Formula, base: Terms, factors: _Factors, expansions: _Choices, table: Table
) -> Terms:
    choices: _Choices = {name: [factor] for name, factor in factors.items()}
    choices |= expansions

    def coded(part: Formula | RandomTerm) -> list[Term]:
        each = (product(*(choices[name_of(node)] for node in term)) for term in part.terms)
        return _coded(chain(*each), part.has_intercept)

    terms = coded(formula) + [term for term in base.terms if term.is_indicator]
    random = [
        RandomEffects.learn(table, r.columns, r.has_intercept, coded(r)) for r in formula.random
    ]
    return base.with_terms(terms, random)


def _require_one_reading(formula: Formula, source: Source) -> None:
    """A model reads each column in one way, so C(x) would make a plain x a category too."""
    for name, node in _nodes(formula).items():
        is_wrapped = node.is_name and source.columns[name] and name not in source.roles.categorical
        if is_wrapped and isinstance(source.rows.table.column(name), Numbers):
            raise InputError(
                f"The formula uses {name!r} both as a number and as a category. Copy the column "
                "under another name for one of them."
            )


def _require_one_reference(part: Categorical, references: Mapping[str, Label]) -> None:
    assert part.source is not None
    is_plain = part.coding == "treatment" and not part.reference
    if part.source.column in references and not (is_plain and part.levels == part.source.levels):
        raise InputError(
            f"{option('reference')} cannot go with {part.name}, which orders or codes the levels."
        )


def _has_logic(node: Node) -> bool:
    is_logic = node.operator in ("&", "|") or function_of(node) == "ifelse"
    return is_logic or any(map(_has_logic, node.children))


def _with_values(used: Source, base: Terms, parts: list[_Part]) -> Source:
    """Without the rows in which a gap leaves one of some factors no value."""
    for part in parts:
        gappy = {
            n: used.columns[n] for n in columns_of(part.expression) if used.summaries[n].n_missing
        }
        if gappy and used.reduce(partial(_count_lacking, base, part, gappy), used.columns):
            return used.keeping(partial(_without_lacking, base, part, gappy), used.columns)
    return used


def _lacking(base: Terms, part: _Part, gappy: ColumnSelection, rows: Observations) -> Mask:
    has_gap = np.logical_or.reduce([cells.is_missing for cells in rows.typed(gappy).values()])
    return np.asarray(has_gap & np.isnan(evaluate(part.expression, base.read(rows.table))))


def _count_lacking(base: Terms, part: _Part, gappy: ColumnSelection, rows: Observations) -> int:
    return int(_lacking(base, part, gappy, rows).sum())


def _without_lacking(
    base: Terms, part: _Part, gappy: ColumnSelection, rows: Observations
) -> Observations:
    cause = DropCause("undetermined_factor", tuple(gappy), part.name)
    return rows.without(_lacking(base, part, gappy, rows), cause)


def _factor(node: Node, scope: Scope) -> _Part:
    name = name_of(node)
    with np.errstate(all="ignore"):
        if node.function in CURVES:
            return curve(node, scope)
        return categorical_of(node, scope, name) or Number(name, scope.number(node))


def _sample(
    base: Terms, source: Source, is_cbind: bool, name: str, expression: Expression
) -> Curves:
    """The values of an expression in the training rows, but for those with a special code."""
    wanted = columns_of(expression)
    table, counts = _counted_rows(source, is_cbind, wanted or [*source.columns])
    encoders = [
        msgspec.structs.replace(encoder, fill=None, stand_in=np.nan)
        if isinstance(encoder, DenseEncoder)
        else encoder
        for encoder in base.encoders
        if encoder.column in wanted
    ]
    inputs = Terms(encoders, []).read(table)
    values = evaluate(expression, inputs)
    usable = np.isfinite(values) & (counts > 0)
    curves = Curves(name, expression, values[usable], counts[usable])
    summary = source.summaries[expression] if isinstance(expression, str) else None
    if isinstance(summary, NumberSummary) and summary.n_observed:  # a sample misses the extremes
        least, most = np.setdiff1d(summary.extremes.values, base.number[wanted[0]].special)[[0, -1]]
        curves.values[[0, -1]] = min(least, curves.values[0]), max(most, curves.values[-1])
    return curves


def _counted_rows(source: Source, is_cbind: bool, columns: list[str]) -> tuple[Table, Floats]:
    """Up to KNOT_ROWS rows of the table, and how many times each occurs.

    As in R, a row of counts is one row whatever its trials. Weights beside `cbind` repeat it, but
    those of a share are its trials.
    """
    rows = source.rows
    if source.spread is not None:
        weights = source.roles.weights if is_cbind or not rows.is_split else None
        table = source.spread(KNOT_ROWS, [*columns, weights] if weights else columns)
        return table, table.numbers(weights) if weights else np.ones(len(table))
    counts = rows.counts
    if rows.repeats is not None:  # its successes and its failures are here apart
        counts = rows.repeats / Trials(rows.table.row_indices(), rows.repeats).pooled(
            np.ones(len(rows))
        )
    chosen = spread_over(len(rows), KNOT_ROWS)
    return rows.table.take(chosen), counts[chosen]


def _within_levels(
    used: Source, base: Terms, factors: _Factors, listed: Collection[str]
) -> tuple[Source, _Factors]:
    """Without the rows that a factor has no level for, or else the levels that have no row."""
    for name, found in factors.items():
        if not isinstance(found, Categorical):
            continue
        levels = {*found.named}
        if not found.is_whole_column or (found.source and found.source.column in listed):
            counts = used.reduce(partial(_code_counts, base, found), used.columns)
            levels = {level for level, n in zip([*found.named, None], counts, strict=True) if n}
            if None in levels:
                return used.keeping(partial(_with_a_level, base, found), used.columns), factors
        factors = factors | {name: found.keeping(levels)}
    return used, factors


def _codes(base: Terms, found: Categorical, rows: Observations) -> Ints:
    return codes_of(found.expression, base.read(rows.table), len(found.named))


def _code_counts(base: Terms, found: Categorical, rows: Observations) -> Ints:
    return np.bincount(_codes(base, found, rows), minlength=len(found.named) + 1)


def _with_a_level(base: Terms, found: Categorical, rows: Observations) -> Observations:
    has_none = np.array([level is None for level in [*found.named, None]])
    cause = DropCause("outside_levels", tuple(columns_of(found.expression)), found.name)
    return rows.without(has_none[_codes(base, found, rows)], cause)


def _on_ratios(formula: Formula, factors: _Factors) -> list[Diagnostic]:
    return [
        FormulaNesting(a, b)
        for a, b in formula.nested
        if isinstance(factors.get(a), Number) and isinstance(factors.get(b), Number)
    ]


def _coded(terms: Iterable[Sequence[_Part | SparseBlock]], has_intercept: bool) -> list[Term]:
    """A category gets contrasts where the rest of its term is part of an earlier term.

    Otherwise it gets all its levels, as does the first category of a model with no intercept.
    """
    coded: list[Term] = []
    earlier: list[set[str]] = [set()]
    lacks_constant = not has_intercept
    for parts in terms:
        names = {part.name for part in parts}
        factors: list[Factor] = []
        for part in parts:
            if isinstance(part, Categorical) and part.coding == "position":
                factors.append(part.factor(is_full=False))
            elif isinstance(part, Categorical):
                is_spanned = any(names - {part.name} <= term for term in earlier)
                factors.append(part.factor(is_full=lacks_constant or not is_spanned))
                lacks_constant = False
            else:
                factors.append(part)
        coded.append(Term(factors))
        earlier.append(names)
    return coded
