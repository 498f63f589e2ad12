"""Build a model's terms from a parsed formula and the data, by R's conventions.

Each factor of the formula, such as `x`, `log(x)`, `ns(x, 3)` or `cut(x, ...)`, is evaluated
against the data, which fix its levels, knots or bands. Rows in which a factor has no value are
dropped. The factors are then multiplied into terms, and categories get their contrasts.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, product
from typing import Final

import msgspec
import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError, option
from ogive.methods.preparation.automatic_terms import named_categorical, with_references
from ogive.methods.preparation.missing_tests import MissingTests
from ogive.methods.preparation.observations import ColumnSelection, Observations, Roles
from ogive.methods.preparation.request import FitRequest
from ogive.methods.preparation.source import MOST_LISTED_ROWS, Source, rare_weight
from ogive.methods.preparation.special_codes import detect_codes, notes_on_codes
from ogive.model.families.memberships import Trials
from ogive.model.preparation_notes import FormulaNesting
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

# Knots come from all rows up to this many, and beyond it from an evenly spaced sample.
KNOT_ROWS: Final = 200_000

#: An evaluated factor of the formula. A `Categorical` has its levels, but no contrasts yet.
_EvaluatedFactor = Number | Curve | Categorical
#: The evaluated factors, by their names in the formula.
_Factors = dict[str, _EvaluatedFactor]
#: The factors that a name in the formula stands for: usually one, several for multiple choice.
_Choices = dict[str, list[_EvaluatedFactor | SparseBlock]]


def _factor_nodes(formula: Formula) -> dict[str, Node]:
    """The syntax tree of each distinct factor, those of random slopes included, by name."""
    terms = chain(formula.terms, *(random.terms for random in formula.random))
    return {name_of(node): node for term in terms for node in term}


def formula_columns(formula: Formula, roles: Roles, names: Sequence[str]) -> ColumnSelection:
    """The columns that a formula's terms read, given the `names` of the table's columns.

    Raises InputError if a term reads no column, the target, or an ignored column.
    """
    columns: ColumnSelection = {}
    known = set(names)
    target_columns = columns_in(formula.target, names)
    successes = [
        node.text for node in formula.target.children[:1] if formula.target.function == "cbind"
    ]
    for node in _factor_nodes(formula).values():
        node_columns = columns_in(node, known)
        if not node_columns:
            raise InputError(f"{node.text} uses no column.")
        for name, as_levels in node_columns.items():
            # A column that gives the target's number of trials may be a predictor too.
            is_the_outcome = (
                node.text in (formula.target.text, *successes) or len(target_columns) == 1
            )
            if name in target_columns and is_the_outcome:
                raise InputError(f"The target {name!r} is on both sides of the formula.")
            if name in roles.ignore:
                raise InputError(f"The formula uses {name!r}, which {option('ignore')} leaves out.")
            if roles.only and name not in (*roles.only, *roles.text):
                raise InputError(f"The formula uses {name!r}, which {option('only')} leaves out.")
            columns[name] = columns.get(name, name in roles.categorical) or as_levels
    return columns


def formula_terms(formula: Formula, request: FitRequest, source: Source) -> tuple[Source, Terms]:
    """Build the formula's terms, and keep the rows in which they all have a value.

    As in R, knots are also taken from incomplete rows. Every term sees a special code, such as 999
    for "unknown", as the mean of its column's other values. Unless the codes are rare, an indicator
    takes up the difference. Codes have no part in knots, bands or other statistics.
    """
    fills_missing = request.missing == "fill"
    references = request.reference
    is_cbind = formula.target.function == "cbind"
    if source.roles.offset and not (formula.terms or formula.random or request.fit_intercept):
        raise InputError(
            f"The model has only the offset {source.roles.offset!r}, so there is nothing to "
            "estimate. To test it as a published model's log-odds, allow an intercept, or make it "
            "a term and compare its slope with 1."
        )
    _require_one_reading(formula, source)

    nodes = _factor_nodes(formula)
    columns_read = {name: columns_in(node, source.columns) for name, node in nodes.items()}
    in_functions = {
        column for name in nodes if not nodes[name].is_name for column in columns_read[name]
    }
    # These columns keep the type that their cells have, and are never read as multiple choice.
    as_typed = in_functions | references.keys() | named_categorical(source)
    # A logical factor can have a value despite a missing one, as where one side of | is true.
    logical_factors = [name for name, node in nodes.items() if _has_logic(node)]
    spared = set(source.columns).difference(
        *(columns_read[name] for name in nodes if name not in logical_factors)
    )
    tested = MissingTests.of(nodes.values(), source)
    used = source if fills_missing else source.complete(spared | tested.columns)

    # Columns whose summaries are kept from before rows were dropped for lying outside a factor.
    with_all_levels: dict[str, Summary] = {}
    # In these columns no special codes are looked for. The option `classical` takes every number
    # as written, as R and Stata do.
    as_written = set(source.columns) if request.classical else _taken_as_they_are(nodes.values())
    as_written |= tested.only_tested
    handled: set[tuple[str, float]] = set()  # codes that the formula treats explicitly
    # Dropping the rows in which one factor has no value can remove levels of another. So the
    # factors are evaluated again until no more rows are dropped.
    while True:
        summaries = with_references(used.summaries | with_all_levels, references, source.roles)
        candidates = {name: summaries[name] for name in summaries if name not in as_written}
        detected = detect_codes(candidates, used.weight_per_observation, rare_weight(used))
        codes = _without_codes(detected, handled)
        policy = Policy(fill_numbers=fills_missing, fill_levels=fills_missing, special=codes)
        # A plain term for each column. Its encoders read the table for the formula's factors.
        base = tested.column_terms(summaries, policy, as_typed)
        scope = Scope(base, partial(_training_values, base, source, is_cbind))
        expansions = _expansions(base)
        factors = {
            name: _evaluate_factor(nodes[name], scope) for name in nodes if name not in expansions
        }
        singled_out = set(_codes_singled_out(codes, factors.values()))
        if singled_out:
            handled |= singled_out
            continue
        for factor in factors.values():
            if isinstance(factor, Categorical) and factor.source:
                _require_one_reference(factor, references)
                if None in factor.named:  # it leaves out some of its column's levels
                    with_all_levels[factor.source.column] = summaries[factor.source.column]
        kept = _drop_undetermined(used, base, [factors[name] for name in logical_factors])
        if kept is used:
            kept, factors = _reconcile_levels(used, base, factors, with_all_levels)
        if kept is used:
            break
        used = kept

    notes = [*formula.notes, *_nesting_notes(formula, factors), *tested.notes(base, summaries)]
    used = used.with_columns(summaries).with_notes(*notes, *notes_on_codes(codes, used))
    return used, _assemble_terms(formula, base, factors, expansions, used.rows.table)


def _taken_as_they_are(nodes: Iterable[Node]) -> set[str]:
    """The columns that stand alone in an I(), which is R's "as is"."""
    wrapped = (node.children for node in nodes if node.function == "I")
    return {inner.value for children in wrapped for inner in children if inner.is_name}


def _codes_singled_out(
    codes: Mapping[str, SpecialCodes], factors: Iterable[_EvaluatedFactor]
) -> Iterator[tuple[str, float]]:
    """Each column and code that a factor tells from all real values, as `age == 999` does."""
    for factor in factors:
        columns = columns_of(factor.expression)
        for name in codes.keys() & columns:
            real_values = codes[name].low, codes[name].mean, codes[name].high
            for code in codes[name].counts:
                if isinstance(factor, Categorical) and columns == [name]:
                    row = Inputs(1, {name: np.array([code])})
                    (band,) = codes_of(factor.expression, row, len(factor.named))
                    if [*factor.named, None][band] is None:
                        continue  # it only lies beyond the last band
                if singles_out(factor.expression, name, code, real_values):
                    yield name, code


def _without_codes(
    codes: Mapping[str, SpecialCodes], handled: Collection[tuple[str, float]]
) -> dict[str, SpecialCodes]:
    """Remove the `handled` pairs of column and code, and the columns that have no code left."""
    remaining = {n: codes[n].without([code for name, code in handled if name == n]) for n in codes}
    return {name: column for name, column in remaining.items() if column.counts}


def _expansions(base: Terms) -> _Choices:
    """The factors that a column's name stands for, where the column is not a single variable.

    A term with such a name becomes one term for each factor, as for each option of a
    multiple-choice column.
    """
    expansions: _Choices = {name: [SparseBlock(name, name)] for name in base.sparse}
    for name, encoder in base.number.items():
        if name != encoder.column:
            expansions.setdefault(encoder.column, []).append(Number(name, name))
    return expansions


def _assemble_terms(
    formula: Formula, base: Terms, factors: _Factors, expansions: _Choices, table: Table
) -> Terms:
    """Multiply the factors into terms, and add missing-value indicators and random effects."""
    choices: _Choices = {name: [factor] for name, factor in factors.items()}
    choices |= expansions

    def coded(part: Formula | RandomTerm) -> list[Term]:
        products = (product(*(choices[name_of(node)] for node in term)) for term in part.terms)
        return _with_contrasts(chain(*products), part.has_intercept)

    terms = coded(formula) + [term for term in base.terms if term.is_indicator]
    random = []
    for effect in formula.random:
        whole = RandomEffects.learn(table, effect.columns, effect.has_intercept, coded(effect))
        random += [whole] if effect.is_correlated else whole.uncorrelated()
    return base.with_terms(terms, random)


def _require_one_reading(formula: Formula, source: Source) -> None:
    """Refuse a numeric x beside C(x): a model reads each column in only one way."""
    for name, node in _factor_nodes(formula).items():
        is_wrapped = node.is_name and source.columns[name] and name not in source.roles.categorical
        if is_wrapped and isinstance(source.rows.table.column(name), Numbers):
            raise InputError(
                f"The formula uses {name!r} both as a number and as a category. Copy the column "
                "under another name for one of them."
            )


def _require_one_reference(factor: Categorical, references: Mapping[str, Label]) -> None:
    """Refuse a `reference` for a column whose levels the formula already orders or codes."""
    assert factor.source is not None
    is_plain = factor.coding == "treatment" and not factor.reference
    if factor.source.column in references and not (
        is_plain and factor.levels == factor.source.levels
    ):
        raise InputError(
            f"{option('reference')} cannot go with {factor.name}, which orders or codes the levels."
        )


def _has_logic(node: Node) -> bool:
    """Whether an expression has `&`, `|` or `ifelse`, which can do without one of their values."""
    is_logic = node.operator in ("&", "|") or function_of(node) == "ifelse"
    return is_logic or any(map(_has_logic, node.children))


def _drop_undetermined(used: Source, base: Terms, factors: list[_EvaluatedFactor]) -> Source:
    """Drop the rows in which a missing value leaves a logical factor without a value.

    It stops after the first factor that drops any. If none does, it returns `used` itself.
    """
    for factor in factors:
        incomplete = {
            name: used.columns[name]
            for name in columns_of(factor.expression)
            if used.summaries[name].n_missing
        }
        if not incomplete:
            continue
        count = partial(_count_undetermined, base, factor, incomplete)
        if used.reduce(count, used.columns):
            keep = partial(_without_undetermined, base, factor, incomplete)
            return used.keeping(keep, used.columns)
    return used


def _is_undetermined(
    base: Terms, factor: _EvaluatedFactor, incomplete: ColumnSelection, rows: Observations
) -> Mask:
    """Which rows lack a value in the `incomplete` columns, and also have none for the factor."""
    has_missing = np.logical_or.reduce(
        [cells.is_missing for cells in rows.typed(incomplete).values()]
    )
    return np.asarray(has_missing & np.isnan(evaluate(factor.expression, base.read(rows.table))))


def _count_undetermined(
    base: Terms, factor: _EvaluatedFactor, incomplete: ColumnSelection, rows: Observations
) -> int:
    return int(_is_undetermined(base, factor, incomplete, rows).sum())


def _without_undetermined(
    base: Terms, factor: _EvaluatedFactor, incomplete: ColumnSelection, rows: Observations
) -> Observations:
    cause = DropCause("undetermined_factor", tuple(incomplete), factor.name)
    return rows.without(_is_undetermined(base, factor, incomplete, rows), cause)


def _evaluate_factor(node: Node, scope: Scope) -> _EvaluatedFactor:
    """Turn one factor's syntax tree into a curve, a categorical factor or a number."""
    name = name_of(node)
    with np.errstate(all="ignore"):
        if node.function in CURVES:
            return curve(node, scope)
        return categorical_of(node, scope, name) or Number(name, scope.number(node))


def _training_values(
    base: Terms, source: Source, is_cbind: bool, name: str, expression: Expression
) -> Curves:
    """The distribution of an expression in the training rows, from which knots and bands come.

    Rows with a missing value or a special code are left out.
    """
    columns = columns_of(expression)
    as_of = base.as_of.columns if base.as_of else []
    needed = list(dict.fromkeys([*(columns or source.columns), *as_of]))
    table, counts = _counted_rows(source, is_cbind, needed)
    encoders = [
        msgspec.structs.replace(encoder, fill=None, stand_in=np.nan)
        if isinstance(encoder, DenseEncoder)
        else encoder
        for encoder in base.encoders
        if encoder.column in columns
    ]
    inputs = Terms(encoders, []).read(table)
    values = evaluate(expression, inputs)
    usable = np.isfinite(values) & (counts > 0)
    curves = Curves(name, expression, values[usable], counts[usable])
    summary = source.summaries[expression] if isinstance(expression, str) else None
    if isinstance(summary, NumberSummary) and summary.n_observed:  # a sample misses the extremes
        extremes = np.setdiff1d(summary.extremes.values, base.number[columns[0]].special)
        minimum, maximum = extremes[[0, -1]]
        curves.values[[0, -1]] = min(minimum, curves.values[0]), max(maximum, curves.values[-1])
    return curves


def _counted_rows(source: Source, is_cbind: bool, columns: list[str]) -> tuple[Table, Floats]:
    """Up to KNOT_ROWS rows of the table, and how many times each occurs.

    As in R, a row of binomial counts is one row whatever its trials. Weights repeat it if the
    target is a `cbind`, but not if it is a proportion, since they are then its trials.
    """
    rows = source.rows
    if source.sample_table is not None:
        weights = source.roles.weights if is_cbind or not rows.is_split else None
        table = source.sample_table(KNOT_ROWS, [*columns, weights] if weights else columns)
        return table, table.numbers(weights) if weights else np.ones(len(table))
    rows = source.evenly_spaced(MOST_LISTED_ROWS, columns)
    counts = rows.counts
    if rows.repeats is not None:  # a split row's two halves share its frequency
        trials = Trials(rows.table.row_indices(), rows.repeats)
        counts = rows.repeats / trials.pooled(np.ones(len(rows)))
    chosen = spread_over(len(rows), KNOT_ROWS)
    return rows.table.take(chosen), counts[chosen]


def _reconcile_levels(
    used: Source, base: Terms, factors: _Factors, with_all_levels: Collection[str]
) -> tuple[Source, _Factors]:
    """Make the categorical factors and the rows agree, and return both.

    If some rows lie outside a factor's levels, as beyond the last band of a `cut`, they are
    dropped, and the caller must start again. Otherwise each factor loses its unused levels.
    """
    for name, factor in factors.items():
        if not isinstance(factor, Categorical):
            continue
        levels = {*factor.named}
        has_stale_levels = factor.source and factor.source.column in with_all_levels
        if not factor.is_whole_column or has_stale_levels:
            counts = used.reduce(partial(_level_counts, base, factor), used.columns)
            levels = {level for level, n in zip([*factor.named, None], counts, strict=True) if n}
            if None in levels:
                return used.keeping(partial(_with_a_level, base, factor), used.columns), factors
        factors = factors | {name: factor.keeping(levels)}
    return used, factors


def _level_codes(base: Terms, factor: Categorical, rows: Observations) -> Ints:
    """Each row's level of a factor. The code after the last stands for no level."""
    return codes_of(factor.expression, base.read(rows.table), len(factor.named))


def _level_counts(base: Terms, factor: Categorical, rows: Observations) -> Ints:
    return np.bincount(_level_codes(base, factor, rows), minlength=len(factor.named) + 1)


def _with_a_level(base: Terms, factor: Categorical, rows: Observations) -> Observations:
    """Drop the rows that lie in none of a factor's levels."""
    has_none = np.array([level is None for level in [*factor.named, None]])
    cause = DropCause("outside_levels", tuple(columns_of(factor.expression)), factor.name)
    return rows.without(has_none[_level_codes(base, factor, rows)], cause)


def _nesting_notes(formula: Formula, factors: _Factors) -> list[Diagnostic]:
    """A note for each `a / b` between numbers, which nests where a ratio may have been meant."""
    return [
        FormulaNesting(a, b)
        for a, b in formula.nested
        if isinstance(factors.get(a), Number) and isinstance(factors.get(b), Number)
    ]


def _with_contrasts(
    terms: Iterable[Sequence[_EvaluatedFactor | SparseBlock]], has_intercept: bool
) -> list[Term]:
    """Decide how each category is coded within each term, by R's rule.

    A category gets contrasts where the rest of its term is contained in an earlier term. Otherwise
    it gets an indicator for every level, as does the first category of a model with no intercept.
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
