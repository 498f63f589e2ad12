"""`to_sql`: a model as one SELECT, which gives the columns of `ogive predict`.

The query goes from the linear predictors, through any hidden layers, to each class's probability
and the predicted class. On request it adds each row's reasons: the columns that contribute most.
The generated SQL calls a linear predictor `score`, and a contribution `push`.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Final, cast

import sqlglot
from sqlglot import exp

from ogive._util.arrays import Floats
from ogive._util.checks import require_count
from ogive._util.errors import DataWarning, InputError, warn
from ogive.export.dates import dated_for_export
from ogive.export.link_formulas import export_form, ordered_probabilities
from ogive.export.output_columns import output_columns, reason_columns, reason_sign
from ogive.export.sql.arithmetic import EXP_OF_DIFFERENCE, FINITE, SIGMOID, symbol_columns
from ogive.export.sql.builder import (
    Node,
    StepChain,
    adapt_to_dialect,
    case,
    greatest,
    literal,
    lookup,
    product,
    total,
)
from ogive.export.sql.dialects import Dialect, find_dialect
from ogive.export.sql.linear_predictors import SqlLinearPredictors, coefficient
from ogive.model.explain import LEAST_CONTRIBUTION
from ogive.model.families.expressions import Symbol
from ogive.model.model import Model, as_model
from ogive.tables.as_of import DateOrColumn
from ogive.tables.combinations import columns_named

#: A hidden unit is 0 below exp(-200), so that its product with a weight cannot underflow.
_HIDDEN_CUTOFF: Final = 200
_AS_INTEGER: Final = "CAST(x AS BIGINT)"


def to_sql(
    model: Any,
    dialect: str = "duckdb",
    table: str = "data",
    *,
    keep: Sequence[str] = (),
    reasons: int | None = None,
    adverse: bool = False,
    as_of: DateOrColumn | None = None,
) -> str:
    """One SELECT that gives the columns of `ogive predict` for each row of a table.

    Parameters
    ----------
    model
        A model file, a loaded model, an analysis or a fitted estimator.
    dialect
        The database, such as "duckdb", "sqlite" or "postgres".
    table
        The table's name as it is written in SQL, such as `sales.customers`.
    keep
        Columns to copy through, such as a key.
    reasons
        How many columns to name in each row: those that contribute most to its prediction.
    adverse
        Whether only columns that raise the risk count as reasons, as a scorecard's always do.
    as_of
        For a model fitted with `as_of`, the date or column that the query counts dates back from.

    Examples
    --------
    >>> import sqlite3, ogive
    >>> fit = ogive.fit("passed", {"hours": [1, 2, 3, 4, 5, 6], "passed": [0, 0, 1, 0, 1, 1]})
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE pupils AS SELECT 5 AS hours")
    >>> prediction, p_0, p_1 = database.execute(ogive.to_sql(fit, "sqlite", "pupils")).fetchone()
    >>> prediction, round(p_1, 3)
    ('1', 0.861)
    >>> database.close()
    """
    model = dated_for_export(as_model(model), as_of)
    target = find_dialect(dialect)
    keep = list(dict.fromkeys([keep] if isinstance(keep, str) else keep))
    names = output_columns(model, keep)
    steps = StepChain(_table(table, target), target)
    kept = [steps.name(steps.cell(column), column) for column in keep]

    # A scorecard's terms add up to its points, and any other model's to its linear predictors.
    in_points = model.in_points()
    writer = SqlLinearPredictors(steps, in_points)
    sums = [_finite_sum(steps, tree) for tree in writer.expressions()]
    outputs = dict(zip(names, kept + _predictions(steps, model, sums), strict=True))

    sign = reason_sign(model, adverse)
    if reasons is not None:
        ranked = _reasons(steps, writer, in_points, sums[0], reasons, sign)
        for rank, (column, contribution, value) in enumerate(ranked, 1):
            if model.card:
                contribution = steps.fill(_AS_INTEGER, x=contribution)
            # Only an adverse reason has a third name, for the row's value.
            reason_names = reason_columns(model, sign, rank, keep)
            outputs |= zip(reason_names, [column, contribution, value], strict=False)
    return _as_text(steps.select(outputs), target)


def _as_text(query: Node, dialect: Dialect) -> str:
    """The query in a database's SQL, with a warning if the tests do not cover that database."""
    adapt_to_dialect(query, dialect)
    try:
        strict = sqlglot.ErrorLevel.RAISE
        text = query.sql(dialect.name, copy=False, pretty=True, unsupported_level=strict)
    except sqlglot.UnsupportedError as error:
        raise InputError(f"{dialect.title} cannot express the model: {error}.") from None
    if not dialect.is_tested:
        warn(
            f"ogive's tests do not run SQL in {dialect.title}. "
            "Compare some rows with `ogive predict`.",
            DataWarning,
        )
    return text


def _table(name: str, dialect: Dialect) -> exp.Table:
    """Parse the user's name of a table, with any schema and catalogue.

    Plain and quoted names mean what they do in SQL. Anything else is one name, to be quoted.
    """
    if not name.strip() or not name.isprintable():
        raise InputError(f"{name!r} cannot be the name of a table.")
    try:
        parts = sqlglot.parse_one(name, into=exp.Table, read=dialect.name).parts
    except sqlglot.errors.SqlglotError:
        parts = []
    are_names = all(isinstance(part, exp.Identifier) for part in parts) and len(parts) <= 3
    if not are_names or name not in _ways_to_write(parts, dialect):
        return exp.table_(name, quoted=True)
    # Quotes keep a name such as `order` from being a keyword, so case is folded beforehand.
    fold = sqlglot.Dialect.get_or_raise(dialect.name).normalize_identifier
    names = [(part if dialect.ignores_case else fold(part)).name for part in parts]
    parts = [exp.Identifier(this=part, quoted=True) for part in names]
    return exp.Table(**dict(zip(("this", "db", "catalog"), reversed(parts), strict=False)))


def _ways_to_write(parts: list[Node], dialect: Dialect) -> tuple[str, str]:
    """A dotted name with quotes around each part that had them, and in one pair, as in BigQuery."""
    apart = (part.sql(dialect.name) if part.args.get("quoted") else part.name for part in parts)
    together = exp.Identifier(this=".".join(part.name for part in parts), quoted=True)
    return ".".join(apart), together.sql(dialect.name)


def _finite_sum(steps: StepChain, tree: Node) -> Node:
    """A column that holds a sum as a double, or NULL if the sum is not finite."""
    summed = steps.name(exp.Cast(this=tree, to=exp.DataType.build("DOUBLE")), "sum")
    return steps.define("score", FINITE, x=summed)


def _predictions(steps: StepChain, model: Model, sums: list[Node]) -> list[Node]:
    """The predicted class, each class's probability and a scorecard's points, from the terms' sums.

    `sums` are the first layer's linear predictors, or a scorecard's total points.
    """
    card = model.card
    etas = sums
    if card is not None:
        etas = [steps.define("log odds", "a + b * x", a=card.origin, b=card.slope, x=sums[0])]
    for layer in model.layers[1:]:
        etas = _next_layer(steps, etas, layer)
    form = export_form(model)
    if not model.groups.predicts_rowwise:
        columns = _within_matched_sets(steps, model, etas[0])
    elif form == "sigmoid":
        columns = _binary(steps, model, etas[0])
    elif form == "cumulative":
        columns = _ordinal(steps, model, etas)
    else:
        columns = _multinomial(steps, model, etas)
    if card is not None:
        columns.append(steps.fill(_AS_INTEGER, x=sums[0]))
    return columns


def _next_layer(steps: StepChain, etas: list[Node], layer: Floats) -> list[Node]:
    """A network's next linear predictors. Each row of `layer` is a bias and then the weights."""
    units = [steps.define("unit", SIGMOID, x=eta, cutoff=_HIDDEN_CUTOFF) for eta in etas]
    sums = []
    for bias, *weights in layer.tolist():
        parts = [product([coefficient(w), x.copy()]) for w, x in zip(weights, units, strict=True)]
        sums.append(_finite_sum(steps, total([coefficient(bias), *parts])))
    return sums


def _binary(steps: StepChain, model: Model, eta: Node) -> list[Node]:
    """Two classes: the event's probability is F(η), where F is the inverse link."""
    tails = model.family.link.tails_expression(Symbol.of(eta))
    positive, negative = symbol_columns(steps, [tails.cdf, tails.survival], "p")
    return _by_threshold(steps, model, positive, negative)


def _within_matched_sets(steps: StepChain, model: Model, eta: Node) -> list[Node]:
    """A conditional logit: a row's probability is exp(η) over the sum of exp(η) in its set."""
    keys = {}
    for k, column in enumerate(columns_named(cast(str, model.matched))):
        text = steps.define("set text", steps.dialect.text, x=steps.cell(column))
        key = keys[f"s{k}"] = steps.define("set", "NULLIF(TRIM(x), nothing)", x=text, nothing="")
        eta = steps.define("score", "CASE WHEN s IS NOT NULL THEN x END", x=eta, s=key)
    in_set = f"OVER (PARTITION BY {', '.join(keys)})"
    largest = steps.define("top", f"MAX(x) {in_set}", x=eta, **keys)
    odds = steps.define("odds", EXP_OF_DIFFERENCE, x=eta, y=largest)
    total_odds = steps.define("total", f"SUM(x) {in_set}", x=odds, **keys)
    positive = steps.define("positive", "x / y", x=odds, y=total_odds)
    return _by_threshold(steps, model, positive, steps.fill("1 - x", x=positive))


def _by_threshold(steps: StepChain, model: Model, positive: Node, negative: Node) -> list[Node]:
    """The class that the model's threshold predicts, and both probabilities in class order."""
    (event,) = model.family.reported_classes
    prediction = steps.fill(
        "CASE WHEN p >= threshold THEN a WHEN p < threshold THEN b END",
        p=positive,
        threshold=float(model.threshold),
        a=model.class_names[event],
        b=model.class_names[1 - event],
    )
    return [prediction, negative, positive] if event else [prediction, positive, negative]


def _ordinal(steps: StepChain, model: Model, etas: list[Node]) -> list[Node]:
    """Ordered classes: each η is x'b less a threshold, so F(-η) is a cumulative probability."""
    symbols = ordered_probabilities(model.family.link, [Symbol.of(eta) for eta in etas])
    probabilities = symbol_columns(steps, symbols, "p")
    largest = _largest(steps, probabilities)
    return [_label_where_equal(largest, probabilities, model.class_names), *probabilities]


def _multinomial(steps: StepChain, model: Model, etas: list[Node]) -> list[Node]:
    """Unordered classes: the softmax of η, or for one against the rest, of log F(η)."""
    largest = _largest(steps, etas)
    likeliest = steps.name(_label_where_equal(largest, etas, model.class_names), "best")
    if export_form(model) == "normalised sigmoids":
        log_cdfs = [model.family.link.tails_expression(Symbol.of(eta)).log_cdf for eta in etas]
        etas = symbol_columns(steps, log_cdfs, "log p")
        largest = _largest(steps, etas)
    odds = [steps.define("odds", EXP_OF_DIFFERENCE, x=eta, y=largest) for eta in etas]
    total_odds = steps.name(total([part.copy() for part in odds]), "total")
    # The total is NULL if any linear predictor is, and the row then has no prediction.
    prediction = steps.fill("CASE WHEN y > 0 THEN x END", x=likeliest, y=total_odds)
    return [prediction, *(steps.fill("x / y", x=part, y=total_odds) for part in odds)]


def _largest(steps: StepChain, columns: list[Node]) -> Node:
    return steps.name(greatest([column.copy() for column in columns]), "top")


def _label_where_equal(value: Node, columns: list[Node], labels: Sequence[str | int]) -> Node:
    """The label of the first column that equals a value. With their maximum, it is an argmax."""
    pairs = zip(columns, labels, strict=True)
    return case([(column.copy(), literal(label)) for column, label in pairs], of=value)


def _reasons(
    steps: StepChain, writer: SqlLinearPredictors, model: Model, eta: Node, count: int, sign: int
) -> Iterator[tuple[Node, Node, Node]]:
    """Yield up to `count` reasons, each as a column's name, its contribution and the row's value.

    Each round takes the largest contribution that is left, and strikes it out. `sign` is the sign
    that a reason's contribution must have, or 0 for either, in which case the value is NULL. A
    scorecard's `model` is in points. A row whose `eta` is NULL has no reasons.
    """
    require_count("The number of reasons", count, 1)
    if not model.family.has_single_effect:
        raise InputError(
            "Reasons in SQL explain one risk: that of two classes, or of ordered ones."
        )
    by_column = writer.contributions(*model.linear_parts())
    contributions = [steps.name(tree, f"{name} push") for name, tree in by_column.items()]
    table_columns = set(model.table_columns())
    values = {
        k: steps.define(f"{name} value", steps.dialect.text, x=steps.cell(name))
        for k, name in enumerate(by_column)
        if sign and name in table_columns
    }
    size_of = {-1: "-x", 0: "ABS(x)", 1: "x"}[sign]
    sizes = [steps.define("size", size_of, x=contribution) for contribution in contributions]
    # A size that is struck out is -1. Without a sign any other will do, even 0.
    least_size = LEAST_CONTRIBUTION if sign else -0.5
    for _ in range(min(count, len(contributions))):
        largest = _largest(steps, sizes)
        chosen = steps.define(
            "reason",
            "CASE WHEN eta IS NOT NULL AND top > least THEN x END",
            eta=eta,
            top=largest,
            least=least_size,
            x=_label_where_equal(largest, sizes, range(len(sizes))),
        )
        yield (
            lookup(chosen, {k: literal(name) for k, name in enumerate(by_column)}),
            lookup(chosen, {k: column.copy() for k, column in enumerate(contributions)}),
            lookup(chosen, {k: value.copy() for k, value in values.items()}),
        )
        strike_out = "CASE WHEN chosen = k THEN -1 ELSE x END"
        sizes = [
            steps.define("size", strike_out, chosen=chosen, k=k, x=size)
            for k, size in enumerate(sizes)
        ]
