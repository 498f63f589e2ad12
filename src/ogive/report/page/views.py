"""All that the page shows of one class. Two classes need one such view; more get a choice."""

from dataclasses import dataclass

from markupsafe import Markup

from ogive.report.page import sentences
from ogive.report.page.charts import Chart, Ladder
from ogive.report.page.effects import Overview, effect_charts, overview
from ogive.report.page.forest import Row
from ogive.report.page.paper import paper_charts
from ogive.report.page.performance import performance_charts
from ogive.report.page.predictions import Predictions
from ogive.report.page.sweeps import Sweeper
from ogive.results import Results

_MOST_COLUMNS = 12
_MOST_PAIRS, _MOST_IN_ALL_VIEWS = 120, 600  # the first is as many as a search can find


@dataclass(frozen=True)
class View:
    """`effects` are of the strongest columns, and `pairs` of those that they leave undrawn."""

    k: int
    label: str
    overview: Overview | None
    statements: dict[str, Markup]
    effects: list[Chart | Ladder]
    pairs: list[Chart | Ladder]
    #: How many pairs found no room.
    undrawn: int
    paper: list[Chart | Ladder]
    performance: list[Chart]


def view_of(
    k: int, sweeper: Sweeper, found: Predictions, rows: list[Row], fit: Results | None
) -> View:
    """`rows` are the coefficients, which give a sentence its odds ratio."""
    columns, model = sweeper.columns, sweeper.model
    sweeps = [sweeper.of_column(name, k) for name in columns.ranked(k)[:_MOST_COLUMNS]]
    drawn = [{one.column, one.split} for one in sweeps]
    left = [pair for pair in columns.pairs(k) if set(pair) not in drawn]
    most = min(_MOST_PAIRS, _MOST_IN_ALL_VIEWS // len(found.classes))
    pairs = [sweeper.of_pair(pair, k) for pair in left[:most]]
    charts = effect_charts(columns, sweeps + pairs)
    free = [one for one in sweeps if one.column not in sweeper.tangled]
    by_name = {row.term: row for row in rows} if model.family.has_one_risk else {}
    label = model.class_names[k]
    return View(
        k,
        label,
        overview(sweeper, sweeps),
        sentences.statements(columns, free, by_name, fit),
        charts[: len(sweeps)],
        charts[len(sweeps) :],
        len(left) - len(pairs),
        list(paper_charts(fit, None if model.positive_name else label)) if fit else [],
        list(performance_charts(found, k)),
    )
