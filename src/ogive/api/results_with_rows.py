"""A fit's results with its rows, which give what a paper reports."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import polars as pl

from ogive._util.diagnostic import without_repeats
from ogive._util.errors import DataWarning, InputError, option, warn
from ogive._util.extras import import_optional
from ogive._util.files import PathLike, require_writable
from ogive.inference.intervals import Inference
from ogive.inference.reported_effects import Contrast, DoseResponseCurve, EffectTable
from ogive.inference.results import Results
from ogive.methods.effects.contrasts import contrast
from ogive.methods.effects.crude_table import odds_table
from ogive.methods.effects.effect_curves import odds_curves
from ogive.methods.effects.fitted_model import FittedModel
from ogive.methods.effects.hypotheses import hypothesis
from ogive.methods.effects.requested import RequestedEffects, columns_with_values
from ogive.methods.preparation.problem import Problem
from ogive.methods.scorecard.edited import card_columns
from ogive.numerics.kernels.threads import threads
from ogive.report.paper import effects_table
from ogive.report.wording.messages import sentence
from ogive.tables.table import Table

_FIGURES = ".pdf", ".svg", ".png"


def require_figure(path: PathLike) -> None:
    """Refuse a name that asks for no format of a figure, or an install that cannot draw one."""
    if Path(path).suffix.lower() not in _FIGURES:
        raise InputError(f"Cannot write {os.fspath(path)}: end its name in .pdf, .svg or .png.")
    import_optional("matplotlib", "Drawing a figure")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ResultsWithRows(Results):
    """Results with their rows, from which contrasts, curves and tables can still be had."""

    problem: Problem
    asked: RequestedEffects

    def require_inference(self, what: str) -> Inference:
        """The fit's inference; or InputError, which names `what` was asked for."""
        if self.inference is None:
            raise InputError(f"{what} needs an unpenalised fit of one joint model.")
        return self.inference

    def fitted(self, what: str) -> FittedModel:
        """The model with its inference and its rows, for computing `what`."""
        return FittedModel(self.model, self.require_inference(what), self.problem)

    @property
    def coefficient_names(self) -> list[str]:
        """As a hypothesis writes them."""
        several = len({row.label for row in self.coefficients}) > 1
        return [f"{row.label}:{row.term}" if several else row.term for row in self.coefficients]

    def answered(self) -> Self:
        """With all that was `asked`."""
        asked, table, by = self.asked, self.problem.source.rows.table, self.problem.source.roles.by
        for name in asked.label:
            Table.of_names(table.names, table.origin).require(name)
        found = replace(self, labels={**table.labels, **asked.label}, by=by)
        if asked.contrast or asked.curve or asked.hypothesis or asked.crude:
            fit, columns = self.fitted("That"), self.model.terms.columns()
            pairs = [
                contrast(fit, *own, by) for own in columns_with_values(asked.contrast, columns)
            ]
            each = (odds_curves(fit, *own) for own in columns_with_values(asked.curve, columns))
            curves = [curve for own in each for curve in own]
            noted = [notes for _, notes in pairs]
            noted += [fit.extrapolation(curve.column, [curve.reference]) for curve in curves]
            names = self.coefficient_names
            found = replace(
                found,
                contrasts=[row for rows, _ in pairs for row in rows],
                diagnostics=list(without_repeats(self.diagnostics, *noted)),
                curves=curves,
                hypotheses=[hypothesis(t, names, fit.inference) for t in asked.hypothesis],
                table=found.odds_table() if asked.crude else None,
            )
        return found

    @threads()
    def contrast_rows(self, column: str, values: Sequence[Any], by: str | None) -> list[Contrast]:
        """The records behind `contrast`."""
        source = self.problem.source
        if not isinstance(by, str | None):
            raise InputError(
                f"{option('by')} must be the name of one column. For the combinations of several, "
                "join them into a new column, and give that to ogive.fit."
            )
        if by is not None and by not in (*source.columns, *source.roles.carried_columns):
            source.rows.table.require(by)
            raise InputError(
                f"The analysis holds only its model's columns. To keep {by!r}, give "
                f"{option('by', by)} to ogive.fit."
            )
        rows, notes = contrast(self.fitted("A contrast"), column, values, by)
        for note in notes:
            warn(sentence(note, self.model), DataWarning)
        return rows

    @threads()
    def odds_curves(self, column: str, reference: Any = None) -> list[DoseResponseCurve]:
        """The records behind `curve`."""
        return odds_curves(self.fitted("A curve"), column, [] if reference is None else [reference])

    @threads()
    def odds_table(self, per: Mapping[str, float] | None = None) -> EffectTable:
        """The records behind `crude`."""
        if self.table is not None and per is None:
            return self.table
        steps = RequestedEffects(per=self.asked.per if per is None else per).per
        return odds_table(self.fitted("A table of odds ratios"), self, steps)

    def write_table(self, path: PathLike, per: Mapping[str, float] | None = None) -> None:
        """Write that table for a paper, as .docx, .tex, .md, .html, .xlsx or .csv.

        A scorecard writes its card, as .xlsx, .csv, .tsv or .parquet, which `bins` reads back.
        """
        from ogive.export import writers
        from ogive.report.render.documents import renderer_for, write_document

        if self.model.card is not None:
            writers.writer_for(path, names_format=True)
            require_writable([path], self.files)
            writers.write_table([pl.DataFrame(card_columns(self.model), strict=False)], path)
            return
        renderer_for(path)
        require_writable([path], self.files)
        write_document(effects_table(self, self.odds_table(per)), path)

    def write_figure(self, path: PathLike) -> None:
        """Draw the table, curves and contrasts that the fit was asked for, as .pdf, .svg or .png.

        If it was asked for none, the figure is the forest plot.
        """
        require_figure(path)
        from ogive.report.effect_charts import forest_plot, paper_charts
        from ogive.report.render.figures import write_panels

        require_writable([path], self.files)
        charts = paper_charts(self)
        has_forest = self.table or not charts
        forest = [forest_plot(self.odds_table(), self.confidence)] if has_forest else []
        write_panels([*forest, *charts], path)
