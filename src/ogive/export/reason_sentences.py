"""A row's reasons in words, such as "tenure is 2 (typical 32), which raises the risk".

A reason names a *variable*: a column, one of its ticked options, or a word of its text. The
sentence gives the row's own value, the training rows' typical one, and the contribution's sign.
"""

import math
from typing import Final

import numpy as np
import polars as pl

from ogive._util.arrays import Floats, Ints
from ogive.model.explain import LEAST_CONTRIBUTION
from ogive.model.model import Model
from ogive.model.terms.encoders.base import CodedEncoder, DenseEncoder, SparseEncoder
from ogive.model.terms.factors import Curve, Number
from ogive.model.terms.inputs import Inputs
from ogive.tables.formatting import spell
from ogive.tables.table import Table

#: A number with more decimals than anyone would read out.
_LONG_FRACTION: Final = r"^-?[0-9]+\.[0-9]{7,}$"


def reason_sentences(
    model: Model,
    table: Table,
    inputs: Inputs,
    variables: pl.Series,
    contributions: Floats,
    predictions: pl.Series,
) -> pl.Series:
    """A sentence for each row, or null where it has no reason.

    `variables` has each row's reason, `contributions` its contribution to the linear predictor or
    to a scorecard's points, and `predictions` its predicted class.
    """
    facts = variables.clear(len(variables))
    by_variable = variables.to_frame("name").with_row_index().drop_nulls().group_by("name").all()
    if len(by_variable):
        described = [
            rows.to_frame("index").with_columns(
                fact=_fact(model, table, inputs, name, rows.to_numpy())
            )
            for name, rows in zip(by_variable["name"], by_variable["index"], strict=True)
        ]
        facts = facts.scatter(*pl.concat(described).sort("index"))

    towards_event = pl.lit(pl.Series(-contributions if model.card else contributions))
    rises, falls = pl.lit("raises the risk"), pl.lit("lowers the risk")
    if model.family.is_ordered:
        rises, falls = pl.lit("points to a higher class"), pl.lit("points to a lower class")
    elif not model.family.has_single_effect:
        rises = "speaks for " + pl.lit(predictions)
        falls = "speaks against " + pl.lit(predictions)
    effect = (
        pl.when(towards_event.abs() <= LEAST_CONTRIBUTION)
        .then(pl.lit("makes no difference"))
        .when(towards_event > 0)
        .then(rises)
        .otherwise(falls)
    )
    return pl.select(pl.lit(facts) + ", which " + effect).to_series()


def _fact(model: Model, table: Table, inputs: Inputs, name: str, rows: Ints) -> pl.Expr:
    """What is true of one variable in some rows, such as "tenure is 2 (typical 32)"."""
    terms = model.terms
    if (number := terms.number.get(name)) is not None:
        if number.gives_indicators:
            return _option_fact(number.column, name, inputs.cells(name)[rows])
        value = _number_value(model, _cells(table, number.column, rows), inputs, name, rows)
        return f"{number.column} is " + value.fill_null("missing")
    if table.positions([name]) != [-1]:
        value = _cells(table, name, rows)
        if name in terms.category:
            value = _level_value(terms.category[name], value, inputs.codes[name][rows])
        return f"{name} is " + value.fill_null("missing")
    for encoder in terms.encoders:
        if isinstance(encoder, SparseEncoder) and name.startswith(f"{encoder.column}["):
            return pl.lit(f'{encoder.column} mentions "{_label(name, encoder.column)}"')
    if name == model.offset:
        return pl.lit(f"the offset {name}")
    return pl.lit(f"its group of {name}")  # a random effect's, by several columns


def _cells(table: Table, column: str, rows: Ints) -> pl.Expr:
    """Some cells as they were written, with null for an empty one."""
    return pl.lit(table.take(rows).text(column)).str.strip_chars().replace("", None)


def _option_fact(column: str, variable: str, ticks: Floats) -> pl.Expr:
    option = _label(variable, column)
    facts = {1.0: f'{column} includes "{option}"', 0.0: f'{column} does not include "{option}"'}
    return pl.lit(pl.Series(ticks)).replace_strict(facts, default=f"{column} is missing")


def _level_value(encoder: CodedEncoder, cells: pl.Expr, codes: Ints) -> pl.Expr:
    """Each row's level, with the typical one if most training rows had another. Null if missing."""
    commonest = int(np.argmax(encoder.shares))
    if encoder.shares[commonest] > 0.5 and commonest in encoder.known.values():
        aside = f" (typical {encoder.levels[commonest]})"
        cells = pl.when(pl.Series(codes != commonest)).then(cells + aside).otherwise(cells)
    return pl.when(pl.Series(codes != encoder.missing_level)).then(cells)


def _number_value(model: Model, cells: pl.Expr, inputs: Inputs, name: str, rows: Ints) -> pl.Expr:
    """Each row's number or date, with the typical one. Null if it is missing."""
    encoder = model.terms.number[name]
    rounded = cells.cast(pl.Float64, strict=False).round_sig_figs(6).cast(pl.String)
    cells = pl.when(cells.str.contains(_LONG_FRACTION)).then(rounded).otherwise(cells)
    cells = cells.str.replace(r"^(-?[0-9]+)\.0$", "${1}")
    typical = _typical_number(model, name, encoder)
    asides = [] if typical is None else [pl.lit(f"typical {typical}")]
    if name not in inputs.numbers:  # a sparse matrix is multiplied as it is
        return _with_asides(cells, asides)
    values = inputs.cells(name)[rows]
    if not (encoder.reads_numbers or encoder.is_calendar):  # such as the days since a date
        distinct, places = np.unique(np.nan_to_num(values).round(), return_inverse=True)
        asides.insert(0, pl.lit(pl.Series(map(encoder.shown, distinct)).gather(places)))
    return (
        pl.when(pl.Series(np.isin(values, encoder.special)))
        .then(cells + " (a code)")
        .when(pl.Series(~np.isnan(values)))
        .then(_with_asides(cells, asides))
    )


def _with_asides(cells: pl.Expr, asides: list[pl.Expr]) -> pl.Expr:
    return cells + " (" + pl.concat_str(asides, separator=", ") + ")" if asides else cells


def _label(variable: str, column: str) -> str:
    """The option or the word in a variable's name, which is `column[label]`."""
    return variable[len(column) + 1 : -1]


def _typical_number(model: Model, name: str, encoder: DenseEncoder) -> str | None:
    """A number's typical training value, as a person would say it. A flag of 0 or 1 has none."""
    baseline = model.baseline
    extent = baseline.ranges.get(name) if baseline else None
    typical = _centre(model, name, encoder)
    cuts = baseline.cuts.get(name, []) if baseline else []
    if typical is None or (extent == (0, 1) and {*cuts} <= {0, 1}):
        return None
    if not encoder.reads_numbers:
        return encoder.shown(round(typical))
    if not typical:
        return "0"
    # Two digits, or more where the values lie close together, as years do.
    span = abs(typical) / 10 if extent is None else extent[1] - extent[0]
    scale = min(abs(typical), span or math.inf)
    return spell(float(round(typical, max(0, 1 - math.floor(math.log10(scale))))))


def _centre(model: Model, name: str, encoder: DenseEncoder) -> float | None:
    """A number's training mean if it enters as a straight line, and otherwise its median.

    A line's contribution changes sign at the mean, so a value above it always acts one way.
    """
    _, means = model.linear_parts()
    for term, place in model.terms.placed():
        factor = term.factors[0]
        # The term search writes a line as a curve, under the column's own name.
        is_line = isinstance(factor, Number) or (isinstance(factor, Curve) and factor.breaks)
        if term.name == name and is_line:
            return float(means[place.start])
    baseline = model.baseline
    if baseline and (cuts := baseline.cuts.get(name)):
        shares = np.cumsum(baseline.shares[name][:-1])  # the last band is of missing values
        n_below = np.searchsorted(shares[:-1], shares[-1] / 2 + 1e-12, side="right")
        return cuts[max(0, int(n_below) - 1)]
    return encoder.fill
