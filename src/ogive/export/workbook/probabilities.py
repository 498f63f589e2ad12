"""A workbook's way from linear predictors to probabilities and the predicted class."""

from typing import NamedTuple

from ogive._util.arrays import Floats
from ogive.export.link_formulas import export_form, ordered_probabilities
from ogive.export.workbook.arithmetic import symbol_cells
from ogive.export.workbook.coefficients import FIRST_NUMBER, TERM_HEADINGS
from ogive.export.workbook.inputs import WorkbookExporter
from ogive.export.workbook.linear_predictors import WorkbookLinearPredictors
from ogive.export.workbook.sheets import Sheets, Workings
from ogive.model.families.expressions import Symbol
from ogive.model.families.links import LOGIT
from ogive.model.model import Model


class Results(NamedTuple):
    """Cells of the workings: the predicted class, and each probability and a scorecard's points."""

    prediction: str
    numbers: list[str]


def results(sheets: Sheets, exporter: WorkbookExporter, model: Model) -> Results:
    """Add the whole model to the sheets. A row that cannot be predicted has missing results."""
    form = export_form(model)
    workings = sheets.workings
    names = [_predictor_names(model, depth) for depth in range(len(model.layers))]
    # A scorecard's terms add up to its points, and any other model's to its linear predictors.
    first_names = names[0] if model.card is None else ["points"]
    sums = WorkbookLinearPredictors(sheets, exporter, model.in_points(), first_names).build()
    etas = sums
    for depth, layer in enumerate(model.layers[1:], 1):
        etas = _next_layer(sheets, etas, layer, names[depth - 1], names[depth])

    sheets.model.begin(["Prediction", "", ""], [""])
    classes = sheets.model.add(["Class", name] for name in model.class_names).column(1)
    if model.card is not None:
        origin = _setting(sheets, "Log-odds", "at a score of 0", model.card.origin)
        slope = _setting(sheets, "Log-odds", "for each point", model.card.slope)
        etas = [workings.number(names[0][0], f"{origin}+{slope}*{sums[0]}", sums)]

    labels = [f"p_{name}" for name in model.class_names]
    link = model.family.link
    if form == "sigmoid":
        (event,) = model.family.reported_classes
        tails = link.tails_expression(Symbol.of(etas[0]))
        symbols = [tails.survival, tails.cdf] if event else [tails.cdf, tails.survival]
        probabilities = symbol_cells(workings, symbols, labels)
        threshold = _setting(sheets, "Threshold", f"for {labels[event]}", model.threshold)
        choice = f"IF({probabilities[event]}<{threshold},{2 - event},{1 + event})"
    elif form == "cumulative":
        symbols = ordered_probabilities(link, [Symbol.of(eta) for eta in etas])
        probabilities = symbol_cells(workings, symbols, labels)
        choice = _largest_place(workings.adjacent(labels, probabilities))
    else:
        span = workings.adjacent(names[-1], etas)
        choice = _largest_place(span)
        if form == "normalised sigmoids":
            log_cdfs = [link.tails_expression(Symbol.of(eta)).log_cdf for eta in etas]
            log_labels = [f"log F({name})" for name in names[-1]]
            etas = symbol_cells(workings, log_cdfs, log_labels)
            span = workings.adjacent(log_labels, etas)
        probabilities = _softmax(workings, etas, span, labels)
    prediction = workings.number("prediction", f"INDEX({classes},{choice})", probabilities[:1])
    return Results(prediction, probabilities if model.card is None else probabilities + sums)


def _predictor_names(model: Model, depth: int) -> list[str]:
    """What the sheets call the sums in one of the model's layers."""
    if depth < len(model.layers) - 1:
        return [f"unit {depth + 1}.{k + 1}" for k in range(len(model.layers[depth]))]
    return [f"{model.family.scale.predictor} of {name}" for name in model.linear_predictor_names]


def _setting(sheets: Sheets, name: str, words: str, value: float) -> str:
    return sheets.model.add([[name, words, None, value]]).cell(FIRST_NUMBER)


def _next_layer(
    sheets: Sheets, etas: list[str], layer: Floats, unit_names: list[str], names: list[str]
) -> list[str]:
    """A network's next linear predictors. Each row of `layer` is a bias and then the weights."""
    workings = sheets.workings
    sigmoids = [LOGIT.tails_expression(Symbol.of(eta)).cdf for eta in etas]
    labels = [f"sigmoid of {name}" for name in unit_names]
    units = workings.adjacent(labels, symbol_cells(workings, sigmoids, labels))
    sheets.model.begin(TERM_HEADINGS, names)
    biases = sheets.model.add([["Intercept", None, None, *layer[:, 0].tolist()]])
    by_unit = zip(unit_names, labels, layer[:, 1:].T.tolist(), strict=True)
    weights = sheets.model.add([name, None, label, *numbers] for name, label, numbers in by_unit)
    return [
        workings.over(
            name, f"{biases.cell(k)}+SUMPRODUCT(MMULT({units},{weights.column(k)}))", units
        )
        for k, name in enumerate(names, FIRST_NUMBER)
    ]


def _softmax(workings: Workings, etas: list[str], span: str, labels: list[str]) -> list[str]:
    """Probabilities in proportion to exp(η), for the `etas` in a `span`. Nothing overflows."""
    largest = workings.over("largest", f"MAX({span})", span)
    odds_labels = [f"odds for {label}" for label in labels]
    odds = [
        workings.number(label, f"EXP(MAX({eta}-{largest},-700))", [largest])
        for label, eta in zip(odds_labels, etas, strict=True)
    ]
    total = workings.number("total", f"SUM({workings.adjacent(odds_labels, odds)})", [largest])
    pairs = zip(labels, odds, strict=True)
    return [workings.number(label, f"{part}/{total}", [total]) for label, part in pairs]


def _largest_place(span: str) -> str:
    """The place of the first largest number in a span, from 1."""
    return f"MATCH(MAX({span}),{span},0)"
