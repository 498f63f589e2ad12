"""The part of an analysis that gives what a paper reports."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from ogive import effects
from ogive.cards import card_columns
from ogive.effects import Asked, Fitted
from ogive.effects.asked import settings
from ogive.errors import DataWarning, InputError, option, warn
from ogive.extras import import_optional
from ogive.facts import distinct
from ogive.files import PathLike, require_writable
from ogive.inference.claims import Inference
from ogive.kernels.threads import threads
from ogive.pipeline import Problem
from ogive.report import wording
from ogive.report.paper import effects_table
from ogive.results import Contrast, OddsCurve, OddsTable, Results
from ogive.results.effects import EffectScale, as_json
from ogive.tables import Table

if TYPE_CHECKING:
    from pandas import DataFrame

_FIGURES = ".pdf", ".svg", ".png"


def frame(data: Any, columns: Any = None, index: Any = None) -> "DataFrame":
    """pandas is imported only once a frame is asked for."""
    pandas = import_optional("pandas", "A result as a data frame")
    return pandas.DataFrame(data, index, columns)


def require_figure(path: PathLike) -> None:
    """Refuse a name that asks for no format of a figure, or an install that cannot draw one."""
    if Path(path).suffix.lower() not in _FIGURES:
        raise InputError(f"Cannot write {os.fspath(path)}: end its name in .pdf, .svg or .png.")
    import_optional("matplotlib", "Drawing a figure")


def _flat(records: Iterable[Any], measures: Sequence[str]) -> "DataFrame":
    """Each measure becomes a column of estimates, and `_low`, `_high` and `_p` beside it."""
    rows = [as_json(record) for record in records]
    for row in rows:
        for name in measures:
            own = row.pop(name) or {}
            row[name] = own.get("estimate", float("nan"))
            parts = ("low", "high") if name in ("risk_from", "risk_to") else ("low", "high", "p")
            row |= {
                f"{name}_{key}": float("nan") if own.get(key) is None else own[key] for key in parts
            }
    return frame(rows)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PaperResults(Results):
    """Results with their rows, from which contrasts, curves and tables can still be had."""

    problem: Problem
    asked: Asked

    def _inference(self, what: str) -> Inference:
        if self.inference is None:
            raise InputError(f"{what} needs an unpenalised fit of one joint model.")
        return self.inference

    def _fitted(self, what: str) -> Fitted:
        return Fitted(self.model, self._inference(what), self.problem)

    @property
    def _coefficient_names(self) -> list[str]:
        several = len({row.label for row in self.coefficients}) > 1
        return [f"{row.label}:{row.term}" if several else row.term for row in self.coefficients]

    def answered(self) -> Self:
        """With all that was `asked`."""
        asked, table, by = self.asked, self.problem.source.rows.table, self.problem.source.roles.by
        for name in asked.label:
            Table.of_names(table.names, table.origin).require(name)
        found = replace(self, labels={**table.labels, **asked.label}, by=by)
        if asked.contrast or asked.curve or asked.hypothesis or asked.crude:
            fit, columns = self._fitted("That"), self.model.terms.columns()
            pairs = [effects.contrast(fit, *own, by) for own in settings(asked.contrast, columns)]
            each = (effects.odds_curves(fit, *own) for own in settings(asked.curve, columns))
            curves = [curve for own in each for curve in own]
            noted = [notes for _, notes in pairs]
            noted += [fit.extrapolation(curve.column, [curve.reference]) for curve in curves]
            names = self._coefficient_names
            found = replace(
                found,
                contrasts=[row for rows, _ in pairs for row in rows],
                diagnostics=list(distinct(self.diagnostics, *noted)),
                curves=curves,
                hypotheses=[effects.hypothesis(t, names, fit.inference) for t in asked.hypothesis],
                table=found.odds_table() if asked.crude else None,
            )
        return found

    @property
    def method(self) -> str:
        """A sentence or two on how the coefficients were estimated."""
        return wording.method(self)

    @property
    def uncertainty(self) -> str | None:
        """A sentence on the standard errors and intervals, unless the fit is for prediction."""
        return wording.uncertainty(self)

    @property
    def remarks(self) -> list[str]:
        """The sentence for each of the `diagnostics`."""
        return wording.sentences(self)

    def as_dict(self) -> dict[str, Any]:
        """What `ogive fit --json` prints."""
        return super().as_dict() | wording.as_json(self)

    def methods(self) -> str:
        """A short paragraph on how this model was fitted, for a paper."""
        return wording.methods_paragraph(self)

    @threads()
    def contrast_rows(self, column: str, values: Sequence[Any], by: str | None) -> list[Contrast]:
        """The records behind `contrast`."""
        source = self.problem.source
        if not isinstance(by, str | None):
            raise InputError(
                f"{option('by')} must be the name of one column. For the combinations of several, "
                "join them into a new column, and give that to ogive.fit."
            )
        if by is not None and by not in (*source.columns, *source.roles.kept):
            source.rows.table.require(by)
            raise InputError(
                f"The analysis holds only its model's columns. To keep {by!r}, give "
                f"{option('by', by)} to ogive.fit."
            )
        rows, notes = effects.contrast(self._fitted("A contrast"), column, values, by)
        for note in notes:
            warn(wording.sentence(note, self.model), DataWarning)
        return rows

    def contrast(self, column: str, *values: Any, by: str | None = None) -> "DataFrame":
        """Standardised risks with a column at two values, their difference and their ratios.

        Without values, each level is compared with the reference, or a number's larger value with
        its smaller. `by` gives them within each level of another column.

        >>> import ogive
        >>> trial = {"arm": ["a", "b"], "ill": [10, 20], "well": [90, 80]}
        >>> ogive.fit("cbind(ill, well) ~ arm", trial).contrast("arm").risk_ratio.round(6).item()
        2.0
        """
        keys = Contrast.measure_keys(EffectScale.of(self.model.family))
        return _flat(self.contrast_rows(column, values, by), list(keys.values()))

    @threads()
    def hypothesis(self, *texts: str) -> "DataFrame":
        """Tests of linear equations in the coefficients, as `"a + b = 0"` or `"a = 0, b = 0"`."""
        inference, names = self._inference("A hypothesis"), self._coefficient_names
        found = [vars(effects.hypothesis(text, names, inference)) for text in texts]
        keys = ["hypothesis", "df", "chi2", "p", "estimate", "low", "high"]
        return frame(found, keys).astype(dict.fromkeys(keys[2:], float))

    @threads()
    def odds_curves(self, column: str, reference: Any = None) -> list[OddsCurve]:
        """The records behind `curve`."""
        return effects.odds_curves(
            self._fitted("A curve"), column, [] if reference is None else [reference]
        )

    def curve(self, column: str, reference: Any = None) -> "DataFrame":
        """The odds ratio along a numeric column, against a value that is by default its median."""
        curves = [curve.as_json() for curve in self.odds_curves(column, reference)]
        rows = [own | point for own in curves for point in own["points"]]
        keys = ["column", "class", "reference", "at", "estimate", "low", "high"]
        tests = ["p_overall", "p_nonlinear"]
        return frame(rows, keys + tests).astype(dict.fromkeys(tests, float))

    @threads()
    def odds_table(self, per: Mapping[str, float] | None = None) -> OddsTable:
        """The records behind `crude`, with the table's title and notes."""
        if self.table is not None and per is None:
            return self.table
        steps = Asked(per=self.asked.per if per is None else per).per
        return effects.odds_table(self._fitted("A table of odds ratios"), self, steps)

    def crude(self, per: Mapping[str, float] | None = None) -> "DataFrame":
        """Each column's counts, and its `crude` and `adjusted` odds ratios.

        A number's are for a rise of 1, or of its step in `per`.
        """
        return _flat(self.odds_table(per).rows, ("crude", "adjusted"))

    def write_table(self, path: PathLike, per: Mapping[str, float] | None = None) -> None:
        """Write that table for a paper, as .docx, .tex, .md, .html, .xlsx or .csv.

        A scorecard writes its card, as .xlsx, .csv, .tsv or .parquet, which `bins` reads back.
        """
        from ogive.export import writers
        from ogive.report.documents import renderer_for, write_document

        if self.model.card is not None:
            writers.writer_for(path, names_format=True)
            require_writable([path], self.files)
            writers.write_table([pl.DataFrame(card_columns(self.model), strict=False)], path)
            return
        renderer_for(path)
        require_writable([path], self.files)
        write_document(effects_table(self.odds_table(per), self.confidence), path)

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
