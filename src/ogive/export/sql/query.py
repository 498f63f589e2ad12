"""The whole query: scores, hidden layers, probabilities and the predicted class.

Each row's reasons, found by taking the hardest push again and again.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import sqlglot
from sqlglot import exp

from ogive._util.arrays import Floats
from ogive._util.checks import require_count
from ogive._util.errors import DataWarning, InputError, warn
from ogive.export.link_formulas import probability_between
from ogive.export.output_columns import export_form, output_columns, reason_columns, reason_sign
from ogive.export.sql.arithmetic import EXP_BELOW, FINITE, SIGMOID, columns_of
from ogive.export.sql.builder import (
    Node,
    StepChain,
    adapt,
    case,
    greatest,
    literal,
    lookup,
    product,
    total,
)
from ogive.export.sql.dialects import Dialect, find_dialect
from ogive.export.sql.linear_predictors import SqlScores, coefficient
from ogive.model.explain import LEAST_CONTRIBUTION
from ogive.model.families.expressions import Symbol
from ogive.model.model import Model, as_model

# A hidden unit is 0 below exp(-200), so that its product with a weight cannot underflow.
_HIDDEN_REACH = 200
_WHOLE = "CAST(x AS BIGINT)"


def to_sql(
    model: Any,
    dialect: str = "duckdb",
    table: str = "data",
    *,
    keep: Sequence[str] = (),
    reasons: int | None = None,
    adverse: bool = False,
) -> str:
    """One SELECT that gives the columns of `ogive predict` for each row of a table.

    `model` is a model file, a loaded model, an analysis or a fitted estimator. `table` is written
    as in SQL, such as `sales.customers`. Columns in `keep`, such as a key, are copied through.
    `reasons` and `adverse` are those of `ogive predict` too.

    >>> import sqlite3, ogive
    >>> fit = ogive.fit("passed", {"hours": [1, 2, 3, 4, 5, 6], "passed": [0, 0, 1, 0, 1, 1]})
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE pupils AS SELECT 5 AS hours")
    >>> prediction, p_0, p_1 = database.execute(ogive.to_sql(fit, "sqlite", "pupils")).fetchone()
    >>> prediction, round(p_1, 3)
    ('1', 0.861)
    >>> database.close()
    """
    model, target = as_model(model), find_dialect(dialect)
    keep = list(dict.fromkeys([keep] if isinstance(keep, str) else keep))
    names = output_columns(model, keep)
    steps = StepChain(_table(table, target), target)
    kept = [steps.name(steps.cell(column), column) for column in keep]
    writer = SqlScores(steps, summed := model.in_points())
    sums = scores = [_score(steps, tree) for tree in writer.trees()]
    if (card := model.card) is not None:
        scores = [steps.define("log odds", "a + b * x", a=card.origin, b=card.slope, x=sums[0])]
    for layer in model.layers[1:]:
        scores = _next_layer(steps, scores, layer)
    form = {"sigmoid": _binary, "cumulative": _ordered}.get(export_form(model), _several)
    answers = (form if model.groups.predicts_rowwise else _within_sets)(steps, model, scores)
    answers += [steps.fill(_WHOLE, x=sums[0])] if card else []
    outputs, sign = dict(zip(names, kept + answers, strict=True)), reason_sign(model, adverse)
    found = [] if reasons is None else reason_trees(steps, writer, summed, sums[0], reasons, sign)
    for rank, (column, size, value) in enumerate(found, 1):
        trees = column, steps.fill(_WHOLE, x=size) if card else size, value
        outputs |= zip(reason_columns(model, sign, rank, keep), trees, strict=False)
    query = steps.select(outputs)
    adapt(query, target)
    try:
        strict = sqlglot.ErrorLevel.RAISE
        text = query.sql(target.name, copy=False, pretty=True, unsupported_level=strict)
    except sqlglot.UnsupportedError as error:
        raise InputError(f"{target.title} cannot express the model: {error}.") from None
    if not target.is_tested:
        warn(
            f"ogive's tests do not run SQL in {target.title}. "
            "Compare some rows with `ogive predict`.",
            DataWarning,
        )
    return text


def _table(name: str, dialect: Dialect) -> exp.Table:
    """Plain and quoted names mean what they do in SQL. Anything else is one name, to be quoted."""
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
    """Each part with its own quotes, or all within one pair, as is usual in BigQuery."""
    apart = (part.sql(dialect.name) if part.args.get("quoted") else part.name for part in parts)
    together = exp.Identifier(this=".".join(part.name for part in parts), quoted=True)
    return ".".join(apart), together.sql(dialect.name)


def _score(steps: StepChain, tree: Node) -> Node:
    summed = steps.name(exp.Cast(this=tree, to=exp.DataType.build("DOUBLE")), "sum")
    return steps.define("score", FINITE, x=summed)


def _next_layer(steps: StepChain, scores: list[Node], layer: Floats) -> list[Node]:
    units = [steps.define("unit", SIGMOID, x=score, reach=_HIDDEN_REACH) for score in scores]
    sums = []
    for bias, *weights in layer.tolist():
        parts = [product([coefficient(w), x.copy()]) for w, x in zip(weights, units, strict=True)]
        sums.append(_score(steps, total([coefficient(bias), *parts])))
    return sums


def _binary(steps: StepChain, model: Model, scores: list[Node]) -> list[Node]:
    tails = model.family.link.tails_expression(Symbol.of(scores[0]))
    positive, negative = columns_of(steps, [tails.cdf, tails.survival], "p")
    return _by_threshold(steps, model, positive, negative)


def _by_threshold(steps: StepChain, model: Model, positive: Node, negative: Node) -> list[Node]:
    (event,) = model.family.reported_classes
    choice = "CASE WHEN p >= threshold THEN a WHEN p < threshold THEN b END"
    a, b = model.class_names[event], model.class_names[1 - event]
    prediction = steps.fill(choice, p=positive, threshold=float(model.threshold), a=a, b=b)
    return [prediction, negative, positive] if event else [prediction, positive, negative]


def _within_sets(steps: StepChain, model: Model, scores: list[Node]) -> list[Node]:
    text = steps.define("set text", steps.dialect.text, x=steps.cell(str(model.matched)))
    key = steps.define("set", "NULLIF(TRIM(x), nothing)", x=text, nothing="")
    score = steps.define("score", "CASE WHEN s IS NOT NULL THEN x END", x=scores[0], s=key)
    top = steps.define("top", "MAX(x) OVER (PARTITION BY s)", x=score, s=key)
    odds = steps.define("odds", EXP_BELOW, x=score, y=top)
    whole = steps.define("total", "SUM(x) OVER (PARTITION BY s)", x=odds, s=key)
    positive = steps.define("positive", "x / y", x=odds, y=whole)
    return _by_threshold(steps, model, positive, steps.fill("1 - x", x=positive))


def _ordered(steps: StepChain, model: Model, scores: list[Node]) -> list[Node]:
    # A score is x'b less a threshold, so F of its negative is the probability up to that class.
    tails = [model.family.link.tails_expression(-Symbol.of(score)) for score in scores]
    inner = [probability_between(lower[:2], upper[:2]) for lower, upper in pairwise(tails)]
    p = columns_of(steps, [tails[0].cdf, *inner, tails[-1].survival], "p")
    top = steps.name(greatest([part.copy() for part in p]), "top")
    labels = zip(p, model.class_names, strict=True)
    return [case([(part.copy(), literal(label)) for part, label in labels], of=top), *p]


def _several(steps: StepChain, model: Model, scores: list[Node]) -> list[Node]:
    top = steps.name(greatest([score.copy() for score in scores]), "top")
    labels = zip(scores, model.class_names, strict=True)
    best = steps.name(case([(s.copy(), literal(label)) for s, label in labels], of=top), "best")
    if export_form(model) == "normalised sigmoids":
        tails = [model.family.link.tails_expression(Symbol.of(score)) for score in scores]
        scores = columns_of(steps, [each.log_cdf for each in tails], "log p")
        top = steps.name(greatest([score.copy() for score in scores]), "top")
    odds = [steps.define("odds", EXP_BELOW, x=score, y=top) for score in scores]
    whole = steps.name(total([part.copy() for part in odds]), "total")
    prediction = steps.fill("CASE WHEN y > 0 THEN x END", x=best, y=whole)
    return [prediction, *(steps.fill("x / y", x=part, y=whole) for part in odds)]


def reason_trees(
    steps: StepChain, writer: SqlScores, model: Model, score: Node, count: int, sign: int
) -> Iterator[list[Node]]:
    """For each reason: its column, its size, and the row's own value. The model is in points."""
    require_count("The number of reasons", count, 1)
    if not model.family.has_single_effect:
        raise InputError(
            "Reasons in SQL explain one risk: that of two classes, or of ordered ones."
        )
    trees = writer.pushes(*model.linear_parts())
    pushes = [steps.name(tree, f"{name} push") for name, tree in trees.items()]
    known = set(model.table_columns())
    cells = {
        k: steps.define(f"{name} value", steps.dialect.text, x=steps.cell(name))
        for k, name in enumerate(trees)
        if sign and name in known
    }
    template = {-1: "-x", 0: "ABS(x)", 1: "x"}[sign]
    sizes = [steps.define("size", template, x=push) for push in pushes]
    for _ in range(min(count, len(pushes))):
        top = steps.name(greatest([size.copy() for size in sizes]), "top")
        first = case([(size.copy(), literal(k)) for k, size in enumerate(sizes)], of=top)
        choice = "CASE WHEN score IS NOT NULL AND top > least THEN x END"
        least = LEAST_CONTRIBUTION if sign else -0.5
        place = steps.define("reason", choice, score=score, top=top, least=least, x=first)
        yield [
            lookup(place, {k: literal(name) for k, name in enumerate(trees)}),
            lookup(place, {k: push.copy() for k, push in enumerate(pushes)}),
            lookup(place, {k: cell.copy() for k, cell in cells.items()}),
        ]
        taken = "CASE WHEN place = k THEN -1 ELSE x END"
        sizes = [steps.define("size", taken, place=place, k=k, x=x) for k, x in enumerate(sizes)]
