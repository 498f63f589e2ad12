"""An analysis's further results, as pandas data frames. `Analysis` documents their columns."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive._util.arrays import Floats
from ogive._util.errors import InputError
from ogive._util.extras import import_optional
from ogive.api.results_with_rows import ResultsWithRows
from ogive.inference.delta_method import DeltaMethod
from ogive.inference.influence import leverage_and_cook
from ogive.inference.reported_effects import Contrast, EffectScale, as_json
from ogive.inference.results import Coefficient, TermTest
from ogive.methods.dispatch import solve
from ogive.methods.effects import hypotheses
from ogive.methods.effects import marginal_effects as marginal
from ogive.methods.effects.fitted_model import FittedModel
from ogive.methods.likelihood import term_tests as tests
from ogive.methods.validation.calibration_intervals import calibration_table
from ogive.methods.validation.optimism import MEASURES
from ogive.methods.validation.optimism import optimism as bootstrap_optimism
from ogive.model.scenarios import Scenario
from ogive.model.terms.inputs import Inputs
from ogive.numerics.kernels.threads import threads
from ogive.tables.formats.options import ReadingOptions
from ogive.tables.frames import is_row
from ogive.tables.table import Table

if TYPE_CHECKING:
    from pandas import DataFrame, Series


def frame(data: Any, columns: Any = None, index: Any = None) -> "DataFrame":
    """pandas is imported only once a frame is asked for."""
    pandas = import_optional("pandas", "A result as a data frame")
    return pandas.DataFrame(data, index, columns)


def coefficient_table(results: ResultsWithRows) -> "DataFrame":
    """The coefficients, with their exponentials where those are ratios."""
    keys = ["class", "term", "estimate", "se", "p", "low", "high"]
    table = frame([*map(as_json, results.coefficients)], keys).astype(
        dict.fromkeys(keys[2:], float)
    )
    scale = EffectScale.of(results.model.family)
    if not scale.is_ratio:
        return table
    ratios = scale.from_predictor(table[["estimate", "low", "high"]].to_numpy())
    ratios[table.term.isin(results.terms_without_odds | results.constants - {"Intercept"})] = np.nan
    table[[scale.key.replace("ratio", part) for part in ("ratio", "low", "high")]] = ratios
    return table


def estimates(results: ResultsWithRows) -> "Series":
    """The coefficients by name."""
    values = {"estimate": [row.estimate for row in results.coefficients]}
    return frame(values, index=_names(results.coefficients))["estimate"].rename(None)


@threads()
def confidence_limits(results: ResultsWithRows, alpha: float | None) -> "DataFrame":
    """The coefficients' limits at the level ``1 - alpha``, or else at the fit's own."""
    problem = results.problem
    if problem.request.is_penalised:
        raise InputError("A fit made for prediction has no confidence intervals.")
    coefficients = results.coefficients
    if alpha is not None:
        if not (isinstance(alpha, Real) and 0 < alpha < 1):
            raise InputError(f"alpha must be between 0 and 1, such as 0.05, not {alpha!r}.")
        if not math.isclose(1 - alpha, results.confidence):
            # Profile limits and bias corrections cannot be had from the standard errors alone.
            request = replace(problem.request, confidence=1 - alpha)
            coefficients = solve(replace(problem, request=request)).coefficients
    limits = [(row.low, row.high) for row in coefficients]
    return frame(limits, [0, 1], _names(coefficients)).astype(float)


def covariance_table(results: ResultsWithRows) -> "DataFrame":
    """The covariance of the coefficients; NaN for one that has no standard error."""
    inference = results.require_inference("A covariance")
    names = _names(results.coefficients)
    known = np.array([np.nan if row.se is None else 1.0 for row in results.coefficients])
    return frame(inference.matrix * np.outer(known, known), names, names)


@threads()
def term_tests(results: ResultsWithRows) -> "DataFrame":
    """The tests that the fit made, or else new ones."""
    return _tests(
        results.tests or tests.term_tests(results.require_inference("A test"), results.problem)
    )


@threads()
def proportional_odds_tests(results: ResultsWithRows) -> "DataFrame":
    """The tests that the fit made, or else new ones."""
    inference = results.require_inference("The test of proportional odds")
    return _tests(results.proportional_odds or tests.sharing_tests(inference, results.problem))


def group_effects(results: ResultsWithRows) -> "DataFrame":
    """The random effects' modes, with their standard errors."""
    if not results.variance_components:
        raise InputError("The model has no random effects, such as (1 | site).")
    return frame([*results.group_effects()])


@threads()
def marginal_effects(results: ResultsWithRows) -> "DataFrame":
    """Each column's average effect on the probabilities."""
    rows = marginal.marginal_effects(_with_risks(results, "A marginal effect's interval"))
    table = [astuple(effect) for effect in rows]
    return frame(table, ["class", "term", "estimate", "se", "p", "low", "high"])


@threads()
def predict_intervals(results: ResultsWithRows, data: Any, reading: ReadingOptions) -> "DataFrame":
    """Each row's probabilities with their confidence limits, under any index of the rows."""
    fit = _with_risks(results, "A prediction's interval")
    inference = DeltaMethod(fit.model, fit.inference)
    found = results.model.map_chunks(partial(_intervals, inference), data, reading)
    (index, *others), limits = zip(*found, strict=True)
    if index is not None:
        index = index.append(others) if others else index
    elif is_row(data) and getattr(data, "name", None) is not None:
        index = [data.name]
    names = [f"{kind}_{label}" for label in results.classes for kind in ("p", "low", "high")]
    return frame(np.concatenate(limits), names, index)


@threads()
def calibration(results: ResultsWithRows, data: Any, reading: ReadingOptions) -> "DataFrame":
    """The calibration slope and intercept on new rows."""
    if results.positive is None:
        raise InputError("A calibration slope needs two classes.")
    classical = results.problem.request.classical
    return frame(*calibration_table(results.model, data, reading, classical, results.confidence))


@threads()
def optimism(results: ResultsWithRows, replicates: int, seed: int) -> "DataFrame":
    """Three metrics, before and after the bootstrap's correction."""
    _require_plain_rows(results, "The bootstrap")
    apparent, excess, counts = bootstrap_optimism(results.problem, results.model, replicates, seed)
    columns = {"apparent": apparent, "optimism": excess, "corrected": apparent - excess}
    return frame(columns | {"replicates": counts}, index=MEASURES)


@threads()
def influence(results: ResultsWithRows) -> "DataFrame":
    """Each fitted row's leverage and Cook's distance."""
    _require_plain_rows(results, "Leverage")
    if results.problem.source.rows.is_split:
        raise InputError("Leverage needs rows of one outcome each, and these hold counts.")
    leverage, distance = leverage_and_cook(results.require_inference("Leverage").estimate)
    labels = results.problem.source.rows.table.row_labels()
    return frame({"leverage": leverage, "cooks_distance": distance}, index=labels)


def variance_inflation(results: ResultsWithRows) -> "DataFrame":
    """Each term's generalised variance inflation factor."""
    results.require_inference("Variance inflation")
    if not (rows := results.vif):
        raise InputError("Variance inflation needs an intercept and a term.")
    return frame([vars(row) | {"inflation": row.vif ** (0.5 / row.df)} for row in rows])


def contrast(
    results: ResultsWithRows, column: str, values: Sequence[Any], by: str | None
) -> "DataFrame":
    """The contrasts of a column, with a column for each measure and each of its limits."""
    keys = Contrast.measure_keys(EffectScale.of(results.model.family))
    return _flat(results.contrast_rows(column, values, by), list(keys.values()))


@threads()
def hypothesis(results: ResultsWithRows, texts: Sequence[str]) -> "DataFrame":
    """A test of each of the `texts`."""
    inference, names = results.require_inference("A hypothesis"), results.coefficient_names
    found = [vars(hypotheses.hypothesis(text, names, inference)) for text in texts]
    keys = ["hypothesis", "df", "chi2", "p", "estimate", "low", "high"]
    return frame(found, keys).astype(dict.fromkeys(keys[2:], float))


def curve(results: ResultsWithRows, column: str, reference: Any) -> "DataFrame":
    """The points of a column's effect curve."""
    curves = [curve.as_json() for curve in results.odds_curves(column, reference)]
    rows = [own | point for own in curves for point in own["points"]]
    keys = ["column", "class", "reference", "at", "estimate", "low", "high"]
    tests = ["p_overall", "p_nonlinear"]
    return frame(rows, keys + tests).astype(dict.fromkeys(tests, float))


def crude(results: ResultsWithRows, per: Mapping[str, float] | None) -> "DataFrame":
    """The table of crude and adjusted effects."""
    return _flat(results.odds_table(per).rows, ("crude", "adjusted"))


def _names(coefficients: Sequence[Coefficient]) -> list[str]:
    has_several_classes = len({row.label for row in coefficients}) > 1
    return [f"{row.label}: {row.term}" if has_several_classes else row.term for row in coefficients]


def _with_risks(results: ResultsWithRows, what: str) -> FittedModel:
    if not results.model.groups.has_absolute_risks:
        raise InputError(
            f"{what} needs absolute risks, which {results.model.groups.title} do not show."
        )
    return results.fitted(what)


def _require_plain_rows(results: ResultsWithRows, what: str) -> None:
    if not results.model.groups.rows_are_independent or results.problem.imputations:
        raise InputError(
            f"{what} weighs each row on its own, which matched sets, random effects and "
            "imputations do not allow."
        )


def _tests(tests: Iterable[TermTest]) -> "DataFrame":
    return frame([vars(test) for test in tests], ["term", "df", "chi2", "p"])


def _intervals(inference: DeltaMethod, table: Table, inputs: Inputs) -> tuple[Any, Floats]:
    """Any index of the rows, and class by class their probabilities with the limits."""
    rows = Scenario.observed(inference.model, table, inputs)
    columns = np.stack([rows.probabilities(), *inference.intervals(rows)], axis=-1)
    return None if table.index is None else table.row_labels(), columns.reshape(len(table), -1)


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
