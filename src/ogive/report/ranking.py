"""A scorecard, the lift table and drift, as tables of text."""

from collections.abc import Iterator
from itertools import groupby

from ogive.metrics import Metrics
from ogive.model import Model, Stability, bins_of
from ogive.report.layout import TextTable, count

_MOST_COLUMNS, _MOST_LETTERS = 30, 60
_CHANCE = 16.9  # the 95% point of chi-squared for ten bands


def card_table(model: Model, most_letters: float = _MOST_LETTERS) -> TextTable:
    """A heading for each column, and a row for each of its bins."""
    rows = [["Base", "", "", str(model.require_card().base)]]
    for column, bins in groupby(bins_of(model.terms), lambda own: own.column):
        rows.append([column, "", "", ""])
        for own in bins:
            label = own.bin
            if len(label) > most_letters and own.levels and len(own.levels) > 1:
                label = f"{own.levels[0]} and {len(own.levels) - 1:,} more"
            rate = f"{own.events / own.rows:.1%}" if own.rows else ""
            rows.append(
                [f"  {label}", count(own.rows), rate, f"{own.points:+}" if own.points else "0"]
            )
    note = "A score is the base and one bin's points for each column. A value in no bin earns 0."
    return TextTable("", ["Bin", "Rows", "Event rate", "Points"], rows, note)


def ranking_tables(
    metrics: Metrics, stability: Stability | None, rows: str = "rows"
) -> Iterator[TextTable]:
    """The lift table and the drift of some `rows`, where they have them."""
    if metrics.lift:
        decimals = int(any(abs(t.events - round(t.events)) > 1e-6 for t in metrics.lift))
        cells = [
            [
                str(k),
                count(t.rows),
                f"{t.events:,.{decimals}f}",
                f"{t.lift:.2f}",
                f"{t.captured:.0%}",
            ]
            for k, t in enumerate(metrics.lift, 1)
        ]
        header = ["Tenth", "Rows", "Events", "Lift", "Events so far"]
        yield TextTable(f"The {rows} by falling risk", header, cells)
    if stability is not None:
        worst = sorted(stability.columns.items(), key=lambda item: -item[1])
        cells = [
            [name, f"{index:.3f}", reading(index, metrics.n)]
            for name, index in [("(score)", stability.score), *worst[:_MOST_COLUMNS]]
        ]
        title = f"Stability of the {rows} against training"
        note = (
            "PSI, the population stability index, grows as a column's values move from training's."
        )
        yield TextTable(title, ["Column", "PSI", "Reading"], cells, note)


def reading(index: float, rows: int) -> str:
    """A stability index on so many rows, in a word."""
    if index < 0.1:
        return "stable"
    return "within chance" if index * rows < _CHANCE else "moving" if index < 0.25 else "shifted"
