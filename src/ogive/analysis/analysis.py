"""What `ogive.fit` returns."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack, cast

import numpy as np

from ogive.analysis import validation
from ogive.analysis.calibration import calibration_table
from ogive.analysis.paper import PaperResults, frame
from ogive.arrays import Array, Floats, Ints
from ogive.cards import card_columns
from ogive.effects import Fitted, marginal_effects
from ogive.errors import InputError
from ogive.files import PathLike
from ogive.inference import influence
from ogive.inference.delta import DeltaMethod
from ogive.inference.estimate import Estimate
from ogive.kernels.threads import threads
from ogive.model import Explanation, Scenario
from ogive.options import ReadingOptions
from ogive.pipeline import sharing_tests, term_tests
from ogive.report.render.text import as_notebook, as_text
from ogive.report.sections import summary
from ogive.results import EffectScale, TermTest
from ogive.tables import Table, is_row
from ogive.terms import Inputs, Terms

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Analysis(PaperResults):
    """A fitted model with what it says. Print it for the summary.

    Its attributes are the keys of `ogive fit --json`. Further results come as pandas data frames.
    Methods that take data take any source of `ogive.fit`, with its reading options.
    """

    def __repr__(self) -> str:
        return as_text(summary(self))

    def _repr_html_(self) -> str:
        return as_notebook(summary(self))

    @property
    def classes_(self) -> Array:
        """The classes as the table typed them, in the order of `predict_proba`'s columns."""
        return self.model.classes

    def predict(self, data: Any, **reading: Unpack[ReadingOptions]) -> Array:
        """Each row's class, or None for a row that cannot be scored."""
        return self.model.predict(data, **reading)

    def predict_proba(self, data: Any, **reading: Unpack[ReadingOptions]) -> Floats:
        """Each row's probability of each of `classes`; NaN for a row that cannot be scored."""
        return self.model.predict_proba(data, **reading)

    def predict_log_proba(self, data: Any, **reading: Unpack[ReadingOptions]) -> Floats:
        """The probabilities' logarithms."""
        return self.model.predict_log_proba(data, **reading)

    def decision_function(self, data: Any, **reading: Unpack[ReadingOptions]) -> Floats:
        """The log-odds of the positive class, or a score for each of several classes."""
        return self.model.decision_function(data, **reading)

    def predict_score(self, data: Any, **reading: Unpack[ReadingOptions]) -> Ints:
        """Each row's points on a scorecard. More points mean less risk."""
        return self.model.predict_score(data, **reading)

    def card_table(self) -> "DataFrame":
        """A scorecard's base and bins. Edit it, and give it to `ogive.fit` as `bins`."""
        return frame(card_columns(self.model))

    def explain(self, data: Any, **reading: Unpack[ReadingOptions]) -> Explanation:
        """Each term's contribution to each row's log-odds, against its training average."""
        return self.model.explain(data, **reading)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, which `ogive.load` and `ogive predict` open."""
        self.model.save(path)

    def report(self, path: PathLike) -> None:
        """Write the HTML report: one page that needs no other file, and holds no rows."""
        from ogive.report.page import write_page

        write_page(self, path)

    def coefficient_table(self) -> "DataFrame":
        """The coefficients, and their exponentials where the link gives those a meaning.

        These are `odds_ratio`, `odds_low` and `odds_high` under a logit, and `hazard_ratio`,
        `hazard_low` and `hazard_high` under a cloglog. A number that is not valid is NaN.
        """
        keys = ["class", "term", "estimate", "se", "p", "low", "high"]
        table = frame(self.as_dict()["coefficients"], keys).astype(dict.fromkeys(keys[2:], float))
        scale = EffectScale.of(self.model.family)
        if not scale.is_ratio:
            return table
        ratios = scale.from_predictor(table[["estimate", "low", "high"]].to_numpy())
        ratios[table.term.isin(self.terms_without_odds | self.constants - {"Intercept"})] = np.nan
        table[[scale.key.replace("ratio", part) for part in ("ratio", "low", "high")]] = ratios
        return table

    def covariance_table(self) -> "DataFrame":
        """The covariance of the coefficients, as their standard errors have it."""
        inference = self._inference("A covariance")
        several = len({row.label for row in self.coefficients}) > 1
        names = [f"{row.label}: {row.term}" if several else row.term for row in self.coefficients]
        known = np.array([np.nan if row.se is None else 1.0 for row in self.coefficients])
        return frame(inference.matrix * np.outer(known, known), names, names)

    @threads()
    def term_tests(self) -> "DataFrame":
        """A test of each term that is not part of a larger one.

        It is the likelihood ratio, or Wald's where the errors are a sandwich's or pooled.
        """
        return _tests(self.tests or term_tests(self._inference("A test"), self.problem))

    @threads()
    def proportional_odds_tests(self) -> "DataFrame":
        """For an ordinal target, whether each term's odds ratio is the same at all thresholds."""
        inference = self._inference("The test of proportional odds")
        return _tests(self.proportional_odds or sharing_tests(inference, self.problem))

    def group_effects(self) -> "DataFrame":
        """Each group's likeliest effects, with their errors given the model's parameters."""
        if not self.variance_components:
            raise InputError("The model has no random effects, such as (1 | site).")
        return frame([*self._group_effects()])

    @threads()
    def marginal_effects(self) -> "DataFrame":
        """Each column's average effect on the probability, through all the terms that read it.

        A number's is the slope. A level's is the change from the reference level, and that of a
        column of 0 and 1 the change between them. What the data cannot estimate is NaN.
        """
        effects = marginal_effects(self._with_risks("A marginal effect's interval"))
        table = [astuple(effect) for effect in effects]
        return frame(table, ["class", "term", "estimate", "se", "p", "low", "high"])

    @threads()
    def predict_intervals(self, data: Any, **reading: Unpack[ReadingOptions]) -> "DataFrame":
        """Each row's `p_CLASS` for each class, with its limits `low_CLASS` and `high_CLASS`.

        The rows of a pandas or Dask frame keep their index.
        """
        fit = self._with_risks("A prediction's interval")
        inference = DeltaMethod(fit.model, fit.inference)
        found = self.model.answers(partial(_intervals, inference), data, reading)
        (index, *others), limits = zip(*found, strict=True)
        if index is not None:
            index = index.append(others) if others else index
        elif is_row(data) and getattr(data, "name", None) is not None:
            index = [data.name]
        names = [f"{kind}_{label}" for label in self.classes for kind in ("p", "low", "high")]
        return frame(np.concatenate(limits), names, index)

    @threads()
    def calibration(self, data: Any, **reading: Unpack[ReadingOptions]) -> "DataFrame":
        """The calibration slope and intercept on new rows, ideally 1 and 0, with intervals."""
        if self.positive is None:
            raise InputError("A calibration slope needs two classes.")
        classical = self.problem.spec.classical
        return frame(*calibration_table(self.model, data, reading, classical, self.confidence))

    @threads()
    def optimism(self, replicates: int = 200, seed: int = 0) -> "DataFrame":
        """AUC, Brier score and calibration slope, corrected by the bootstrap for overfitting.

        Each sample repeats the fit, with any choice of C or search for terms.
        """
        self._require_plain_rows("The bootstrap")
        apparent, excess, counts = validation.optimism(self.problem, self.model, replicates, seed)
        columns = {"apparent": apparent, "optimism": excess, "corrected": apparent - excess}
        return frame(columns | {"replicates": counts}, index=validation.MEASURES)

    @threads()
    def influence(self) -> "DataFrame":
        """The `leverage` and `cooks_distance` of each row used.

        The index is that of a pandas frame, and otherwise each row's place in the data, from 0.
        """
        self._require_plain_rows("Leverage")
        if self.problem.source.rows.is_split:
            raise InputError("Leverage needs rows of one outcome each, and these hold counts.")
        leverage, distance = influence.leverage_and_cook(self._inference("Leverage").estimate)
        labels = self.problem.source.rows.table.row_labels()
        return frame({"leverage": leverage, "cooks_distance": distance}, index=labels)

    def variance_inflation(self) -> "DataFrame":
        """Each term's generalised `vif`, and `inflation`: the factor on its standard errors."""
        self._inference("Variance inflation")
        if not (rows := self.vif):
            raise InputError("Variance inflation needs an intercept and a term.")
        return frame([vars(row) | {"inflation": row.vif ** (0.5 / row.df)} for row in rows])

    def _with_risks(self, what: str) -> Fitted:
        if not self.model.groups.has_absolute_risks:
            raise InputError(
                f"{what} needs absolute risks, which {self.model.groups.title} do not show."
            )
        return self._fitted(what)

    def _require_plain_rows(self, what: str) -> None:
        if not self.model.groups.rows_are_independent or self.problem.imputations:
            raise InputError(
                f"{what} weighs each row on its own, which matched sets, random effects and "
                "imputations do not allow."
            )

    def _trusted(self, what: str) -> Estimate:
        """The estimate, if its likelihood is fit for tests."""
        inference = self._inference(what)
        inference.require_likelihood(what)
        return inference.estimate


def _tests(tests: Iterable[TermTest]) -> "DataFrame":
    return frame([vars(test) for test in tests], ["term", "df", "chi2", "p"])


def _intervals(inference: DeltaMethod, table: Table, inputs: Inputs) -> tuple[Any, Floats]:
    """Any index of the rows, and class by class their probabilities with the limits."""
    rows = Scenario.observed(inference.model, table, inputs)
    columns = np.stack([rows.probabilities(), *inference.intervals(rows)], axis=-1)
    return None if table.index is None else table.row_labels(), columns.reshape(len(table), -1)


def _written(terms: Terms) -> str:
    names = [term.name for term in terms.terms] + [grouping.label for grouping in terms.random]
    return " + ".join(names) or "1"


@threads()
def compare(*analyses: Analysis) -> "DataFrame":
    """Likelihood-ratio tests of nested models on the same rows, each against the next smaller.

    Where the larger model's errors allow for overdispersion or for few groups, p is from F, after
    `chi2` is divided by a further column, `scale`.

    Examples
    --------
    >>> import ogive
    >>> trial = {"dose": [1, 2, 3, 4, 5, 6], "cured": [0, 0, 1, 0, 1, 1]}
    >>> compare(ogive.fit("cured ~ 1", trial), ogive.fit("cured ~ dose", trial)).chi2.round(2)[1]
    np.float64(3.36)
    """
    if len(analyses) < 2 or not all(isinstance(analysis, Analysis) for analysis in analyses):
        raise InputError("compare needs two or more results of ogive.fit.")
    ordered = sorted(analyses, key=lambda analysis: analysis._trusted("A comparison").size)
    estimates = [analysis._trusted("A comparison") for analysis in ordered]
    if any(estimate.is_firth or estimate.is_shrunk for estimate in estimates):
        raise InputError(
            "Firth's penalty, or the prior under separation, differs between models. Use the "
            "larger one's term_tests()."
        )
    problems, rows = [analysis.problem for analysis in ordered], []
    estimates = list(validation.comparable(estimates, problems))
    inferences = [analysis._inference("A comparison") for analysis in ordered]
    tests = [(np.nan,) * 4, *validation.nested_tests(estimates, problems, inferences)]
    for own, estimate, test in zip(ordered, estimates, tests, strict=True):
        fall = 2 * (own._trusted("A comparison").loglik - estimate.loglik)
        aic, bic = (cast(float, value) + fall for value in (own.aic, own.bic))
        rows.append((_written(own.model.terms), estimate.loglik, aic, bic, *test))
    table = frame(rows, ["terms", "loglik", "aic", "bic", "df", "chi2", "p", "scale"])
    return table if (table.scale[1:] != 1).any() else table.drop(columns="scale")
