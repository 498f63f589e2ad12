"""Dates as days before `as_of`, and dates beyond those of training.

The independent answer is a fit, or a prediction, on days that pandas has counted.
"""

import json
import pickle
import warnings
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from engines import run_onnx, run_sql
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

import ogive
from ogive import DataWarning, InputError

JUNE = "2024-06-30"
AUGUST = "2024-08-30"
DAY = pd.Timedelta(days=1)
N = 900


@pytest.fixture(scope="module")
def counted():
    """Customers whose last login is a number of days."""
    rng = np.random.default_rng(3)
    idle = rng.exponential(14, N).round()
    spend = rng.normal(size=N)
    churn = rng.logistic(size=N) < -2.5 + 0.8 * np.log1p(idle) + 0.5 * spend
    return pd.DataFrame({"last_login": idle, "spend": spend, "churn": churn.astype(int)})


@pytest.fixture(scope="module")
def snapshots():
    months = pd.to_datetime(["2024-04-30", "2024-05-31", JUNE])
    return pd.Series(np.random.default_rng(4).choice(months, N))


def on(as_of, counted):
    """The same customers as a table of that day, or of each row's own day, would have them."""
    if isinstance(as_of, str):
        return counted.assign(last_login=pd.Timestamp(as_of) - counted.last_login * DAY)
    return counted.assign(last_login=as_of - counted.last_login * DAY, snapshot=as_of)


def with_gaps(table):
    return table.assign(last_login=table.last_login.mask(np.arange(N) % 9 == 0))


@pytest.fixture(scope="module")
def fixed(counted):
    return ogive.fit("churn", on(JUNE, counted), as_of=JUNE)


@pytest.fixture(scope="module")
def by_column(counted, snapshots):
    return ogive.fit("churn", on(snapshots, counted), as_of="snapshot")


@pytest.fixture(scope="module")
def calendar(counted):
    return ogive.fit("churn", on(JUNE, counted))


def codes(result):
    return {entry["code"] for entry in result.as_dict()["diagnostics"]}


class TestFitting:
    def test_matches_statsmodels(self, counted, fixed, by_column):
        expected = smf.logit("churn ~ last_login + spend", counted).fit(disp=0).params
        for analysis in (fixed, by_column):
            assert_allclose(analysis.params, expected, rtol=1e-7)
            assert "days before" in str(analysis)
            assert "days before" in analysis.methods()
            assert "1970" not in str(analysis)

    @pytest.mark.parametrize(
        ("target", "options"),
        [
            ("churn ~ log(last_login + 1) * spend", {}),
            ("churn ~ ns(last_login, 3)", {"missing": "fill"}),
            ("churn ~ cut(last_login, c(-1, 7, 30, Inf))", {"holdout": 0.3}),
            ("churn", {"missing": "impute"}),
            ("churn", {"auto": True, "monotone": {"last_login": "up"}}),
            ("churn", {"scorecard": True}),
            ("churn ~ last_login + spend", {"weights": "w", "C": "cv"}),
        ],
    )
    def test_is_the_fit_on_counted_days(self, counted, snapshots, target, options, tmp_path):
        days = with_gaps(counted)
        if "weights" in options:
            days = days.assign(w=1 + np.arange(N) % 3)
        expected = ogive.fit(target, days, **options).predict_proba(days)
        ogive.fit(target, on(snapshots, days), as_of="snapshot", out=tmp_path / "m.json", **options)
        later = on(snapshots + 400 * DAY, days)
        assert_allclose(ogive.load(tmp_path / "m.json").predict_proba(later), expected, atol=1e-9)

    @pytest.mark.parametrize("suffix", ["csv", "parquet"])
    def test_streams(self, counted, snapshots, tmp_path, suffix):
        table = pd.concat([on(snapshots + k * DAY, with_gaps(counted)) for k in range(30)])
        table.iloc[5, -1] = pd.NaT
        path = tmp_path / f"logins.{suffix}"
        getattr(table, f"to_{suffix}")(path, index=False)
        formula = "churn ~ ns(last_login, 3) + spend"
        whole = ogive.fit(formula, table, as_of="snapshot")
        streamed = ogive.fit(formula, path, as_of="snapshot", memory="1MB")
        assert streamed._results.problem.source.is_streamed
        assert_allclose(streamed.params, whole.params, rtol=1e-6)
        assert_allclose(whole.predict_proba(path, memory="1MB"), whole.predict_proba(table))
        evaluation = ogive.evaluate(whole, path, memory="1MB")
        assert evaluation.metrics.log_loss == pytest.approx(whole.metrics.log_loss)

    def test_effects_are_per_day_before(self, counted, fixed, tmp_path):
        plain = ogive.fit("churn", counted)
        for ask in (
            lambda fit: fit.contrast("last_login", 0, 30).risk_ratio,
            lambda fit: fit.curve("last_login", 7).estimate,
            lambda fit: fit.marginal_effects().estimate,
        ):
            assert_allclose(ask(fixed), ask(plain))
        with pytest.raises(InputError, match="numbers of days before 2024-06-30"):
            fixed.contrast("last_login", "2024-06-01", JUNE)
        fixed.report(tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text()
        assert "Days before 2024-06-30" in page
        assert "days longer ago" in page

    def test_a_cards_bins_are_days_and_can_be_edited(self, counted, tmp_path):
        options = {"as_of": JUNE, "scorecard": True}
        card = ogive.fit("churn", on(JUNE, counted), table=tmp_path / "card.csv", **options)
        assert "or more days before" in str(card)
        refit = ogive.fit("churn", on(JUNE, counted), bins=tmp_path / "card.csv", **options)
        assert [b["bin"] for b in refit.scorecard["bins"]] == [
            b["bin"] for b in card.scorecard["bins"]
        ]

    @pytest.mark.parametrize("column", ["snapshot", "last_login"])
    def test_a_later_holdout_splits_by_the_calendar(self, counted, snapshots, column):
        table = on(snapshots, counted)
        analysis = ogive.fit("churn", table, as_of="snapshot", holdout_after={column: "2024-05"})
        is_later = table[column] > "2024-05-31"
        assert analysis.holdout.n == is_later.sum()
        assert_allclose(analysis.params, ogive.fit("churn", counted[~is_later]).params)

    def test_a_period_of_numbers_stays_out(self, counted):
        table = on(JUNE, counted).assign(wave=np.arange(N) % 3)
        analysis = ogive.fit("churn", table, as_of=JUNE, holdout_after={"wave": 1})
        assert list(analysis.params.index) == ["Intercept", "last_login", "spend"]

    @pytest.mark.parametrize("options", [{}, {"auto": True}, {"scorecard": True}])
    def test_dates_after_it_are_told_as_a_leak(self, counted, fixed, options):
        analysis = ogive.fit("churn", on(JUNE, counted), as_of="2024-06-20", **options)
        assert "up to 10 days after 2024-06-20" in " ".join(analysis.remarks)
        assert "dates_after_as_of" not in codes(fixed)

    def test_rows_without_an_as_of_date(self, counted, snapshots):
        table = on(snapshots, with_gaps(counted))
        table.loc[1:4, "snapshot"] = pd.NaT
        filled = ogive.fit("churn", table, as_of="snapshot", missing="fill")
        assert filled.dropped_rows == 4
        assert any("'snapshot'" in text and "4" in text for text in filled.remarks)
        with pytest.warns(DataWarning, match=r"'snapshot' .* 4 of 900 .* dates are all missing"):
            filled.predict(table)
        unfilled = ogive.fit("churn", table, as_of="snapshot")
        assert np.isnan(unfilled.decision_function(table[:5])).all()

    @pytest.mark.parametrize(
        ("target", "as_of", "complaint"),
        [
            ("churn", "spend", "needs a column of dates.*'spend'"),
            ("churn", "today", "There is no column 'today'"),
            ("churn", "30/06/2024", "a date such as 2024-06-30"),
            ("churn", "2024-02-30", "a date such as 2024-06-30"),
            ("churn", 20240630, "a date such as 2024-06-30"),
            ("churn", pd.NaT, "a date such as 2024-06-30"),
            ("churn ~ spend", JUNE, "no predictor holds dates"),
            ("churn ~ I(last_login > '2024-06-01')", JUNE, "already a number of days"),
            ("churn ~ I(snapshot - last_login)", "snapshot", "already a number of days"),
        ],
    )
    def test_refusals(self, counted, snapshots, target, as_of, complaint):
        with pytest.raises(InputError, match=complaint):
            ogive.fit(target, on(snapshots, counted), as_of=as_of)

    def test_a_column_named_like_a_date(self, counted, snapshots, fixed):
        sales = on(JUNE, counted).rename(columns={"spend": JUNE})
        assert_allclose(ogive.fit("churn", sales, as_of=JUNE).params, fixed.params)
        table = on(snapshots, counted)
        monthly = ogive.fit("churn", table.rename(columns={"snapshot": "6/24"}), as_of="6/24")
        assert_allclose(monthly.params, fixed.params)
        with pytest.raises(InputError, match="also the name of a column of dates"):
            ogive.fit("churn", table.rename(columns={"snapshot": JUNE}), as_of=JUNE)


class TestPredicting:
    @pytest.mark.parametrize(
        "as_of",
        [
            AUGUST,
            date(2024, 8, 30),
            datetime(2024, 8, 30),
            datetime(2024, 8, 30, 2, tzinfo=timezone(timedelta(hours=2))),
            pd.Timestamp(AUGUST),
            np.datetime64(AUGUST, "ns"),
            "extracted",
        ],
    )
    def test_later_rows_with_their_date(self, counted, fixed, by_column, as_of):
        expected = ogive.fit("churn", counted).predict_proba(counted)
        later = on(AUGUST, counted).assign(extracted=pd.Timestamp(AUGUST))
        for analysis in (fixed, by_column):
            assert_allclose(analysis.predict_proba(later, as_of=as_of), expected, atol=1e-12)
            one = analysis.model.predict_proba(later.iloc[0].to_dict(), as_of=as_of)
            assert_allclose(one, expected[:1], atol=1e-12)

    @pytest.mark.parametrize(
        "method",
        ["predict", "predict_log_proba", "decision_function", "predict_intervals", "calibration"],
    )
    def test_every_method_takes_it(self, counted, fixed, method):
        predict = getattr(pickle.loads(pickle.dumps(fixed)), method)
        with pytest.warns(DataWarning, match=r"days before 2024-06-30, as in training.* as_of"):
            own = predict(on(JUNE, counted))
        assert_array_equal(predict(on(AUGUST, counted), as_of=AUGUST), own)
        with pytest.raises(InputError, match=r"'last_login' has a date after 2024-06-30.* as_of"):
            predict(on(AUGUST, counted))

    def test_explanations_and_evaluation(self, counted, fixed, tmp_path):
        later = on(AUGUST, counted)
        expected = ogive.fit("churn", counted).explain(counted).contributions
        assert_allclose(fixed.explain(later, as_of=AUGUST).contributions, expected, atol=1e-12)
        evaluation = ogive.evaluate(fixed, later, as_of=AUGUST, report=tmp_path / "later.html")
        assert evaluation.metrics.log_loss == pytest.approx(fixed.metrics.log_loss)
        assert evaluation.stability.columns["last_login"] == pytest.approx(0)
        assert "assumed_as_of" in codes(ogive.evaluate(fixed, on(JUNE, counted)))
        with pytest.raises(InputError, match="from a later day"):
            ogive.evaluate(fixed, later)

    def test_a_row_that_cannot_show_its_day_is_warned_of(self, fixed):
        with pytest.warns(DataWarning, match="wrong for rows from a later day"):
            fixed.predict({"last_login": "2024-06-01", "spend": 0.0})

    def test_due_dates_do_not_stop_its_own_rows(self, counted):
        analysis = ogive.fit("churn", on(JUNE, counted), as_of="2024-06-01")
        with pytest.warns(DataWarning, match="as in training"):
            assert np.isfinite(analysis.decision_function(on(JUNE, counted))).all()

    def test_too_early_a_date_is_warned_of(self, counted, fixed):
        with pytest.warns(DataWarning, match=r"'last_login' .*\(1 day after"):
            fixed.predict(on(AUGUST, counted), as_of="2024-08-29")

    @pytest.mark.parametrize(
        ("login", "as_of", "days"),
        [
            ("2024-06-28 18:00", JUNE, 1.25),
            ("2024-06-30 18:00", JUNE, 0),
            ("2024-06-30 06:00", "2024-06-30 18:00", 0.5),
            ("2024-06-29T02:00+02:00", JUNE, 1),
            ("2024-06-29", "2024-06-29T19:00-05:00", 1),
        ],
    )
    def test_times_of_day_and_zones(self, fixed, login, as_of, days):
        expected = fixed.params.Intercept + fixed.params.last_login * days
        for cell in (login, pd.Timestamp(login)):
            row = {"last_login": cell, "spend": 0.0}
            assert_allclose(fixed.decision_function(row, as_of=as_of), [expected])

    def test_the_order_of_day_and_month_is_remembered(self, counted, snapshots, fixed):
        table = on(snapshots, counted).assign(snapshot=snapshots.dt.strftime("%d/%m/%Y"))
        analysis = ogive.fit("churn", table, as_of="snapshot")
        row = {"last_login": "2024-07-01", "spend": 0.0}
        expected = fixed.predict_proba(row, as_of="2024-07-04")
        assert_allclose(analysis.predict_proba(row | {"snapshot": "04/07/2024"}), expected)

    def test_refusals(self, counted, calendar, by_column):
        with pytest.raises(InputError, match="fitted without as_of"):
            calendar.predict(on(JUNE, counted), as_of=JUNE)
        with pytest.raises(InputError, match=r"no column 'snapshot' .* Set as_of"):
            by_column.predict(on(JUNE, counted))
        with pytest.raises(InputError, match="as-of dates from a column"):
            by_column.predict(np.zeros((1, 2)))

    @pytest.mark.parametrize("as_of", [{}, {"date": "June"}, {"date": JUNE, "column": "a"}])
    def test_a_damaged_file_is_refused(self, fixed, tmp_path, as_of):
        fixed.save(path := tmp_path / "model.json")
        content = json.loads(path.read_text())
        content["features"]["encoders"][0]["as_of"] = as_of
        path.write_text(json.dumps(content))
        with pytest.raises(InputError, match="not a valid ogive model file"):
            ogive.load(path)

    def test_on_the_command_line(self, cli, counted):
        on(JUNE, counted).to_csv("june.csv", index=False)
        on(AUGUST, counted).to_csv("august.csv", index=False)
        cli("fit", "june.csv", "--target", "churn", "--as-of", JUNE, "--out", "m.json")
        own = cli("predict", "m.json", "june.csv")
        later = cli("predict", "m.json", "august.csv", "--as-of", AUGUST)
        assert "--as-of" in own.stderr
        assert (later.stdout, later.stderr) == (own.stdout, "")
        assert "--as-of" in cli("predict", "m.json", "august.csv", status=2).stderr
        assert "stable" in cli("evaluate", "m.json", "august.csv", "--as-of", AUGUST).stdout
        assert '"day"' in cli("export", "m.json", "--to", "sql", "--as-of", "day").stdout


class TestExports:
    @pytest.mark.parametrize("engine", ["duckdb", "sqlite", "postgres", "onnx"])
    @pytest.mark.parametrize("as_of", [AUGUST, "extracted"])
    @pytest.mark.parametrize("options", [{}, {"missing": "fill"}, {"scorecard": True}])
    def test_agree_with_predict(self, counted, engine, as_of, options):
        analysis = ogive.fit("churn", on(JUNE, with_gaps(counted)), as_of=JUNE, **options)
        later = on(AUGUST, with_gaps(counted))[:200].assign(extracted=pd.Timestamp(AUGUST))
        later["last_login"] += np.arange(200) % 4 * DAY / 4
        later.loc[7, "extracted"] = pd.NaT
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            expected = analysis.predict_proba(later, as_of=as_of)[:, 1]
        frame = pl.from_pandas(later).cast({pl.Datetime("ns"): pl.Datetime("us")})
        if engine == "onnx":
            frame = frame.with_columns(pl.col(pl.Datetime).dt.epoch("s") / 86_400)
            risks = run_onnx(ogive.to_onnx(analysis, as_of=as_of), frame)[1][:, 1]
        else:
            names, rows = run_sql(engine, ogive.to_sql(analysis, engine, as_of=as_of), frame)
            risks = np.array([row[names.index("p_1")] for row in rows], float)
        assert_allclose(risks, expected, atol=1e-9)

    def test_unreadable_text_is_not_taken_as_missing(self, counted):
        analysis = ogive.fit("churn", on(JUNE, with_gaps(counted)), as_of=JUNE, missing="fill")
        frame = pl.DataFrame({"last_login": ["31/05/2024"], "spend": [0.0]})
        _, rows = run_sql("sqlite", ogive.to_sql(analysis, "sqlite", as_of=JUNE), frame)
        assert [*rows[0]] == [None] * 3

    @pytest.mark.parametrize("export", [ogive.to_sql, ogive.to_onnx])
    def test_say_what_time_will_make_wrong(self, export, calendar, fixed, by_column):
        with pytest.warns(DataWarning, match=r"'last_login' .* which end on 2024-06-30.* as_of"):
            export(calendar)
        with pytest.warns(DataWarning, match="wrong for rows from a later day"):
            export(fixed)
        export(by_column)


class TestCalendarDays:
    BEYOND = "'last_login' has dates later .* to 2024-06-30 .* trend may not hold.* as_of"

    @pytest.mark.parametrize("options", [{}, {"auto": True}, {"scorecard": True}])
    def test_later_dates_are_warned_of(self, counted, options):
        analysis = ogive.fit("churn", on(JUNE, counted), **options)
        assert any("last_login" in text and "as_of" in text for text in analysis.remarks)
        analysis.predict(on(JUNE, counted).assign(last_login=pd.Timestamp(f"{JUNE} 23:00")))
        for rows in (on("2024-07-01", counted), {"last_login": "2024-07-01", "spend": 0.0}):
            with pytest.warns(DataWarning, match=self.BEYOND):
                analysis.predict_proba(rows)

    def test_so_are_earlier_ones(self, counted, calendar):
        with pytest.warns(DataWarning, match=r"earlier than .* \(2023"):
            calendar.predict(on("2023-06-30", counted))

    @pytest.mark.parametrize("estimator", [ogive.LogisticRegression, ogive.AutoLogisticRegression])
    def test_by_estimators(self, counted, estimator):
        X = on(JUNE, counted).drop(columns="churn")
        fitted = estimator().fit(X, counted.churn)
        with pytest.warns(DataWarning, match=self.BEYOND):
            fitted.predict(X.assign(last_login=X.last_login + 3 * DAY))

    def test_by_a_later_holdout(self, counted, snapshots):
        table = on(snapshots, counted)
        later = ogive.fit("churn", table, holdout_after={"snapshot": "2024-05"})
        assert "dates_beyond_training" in codes(later)
        assert "dates_beyond_training" not in codes(ogive.fit("churn", table, holdout=0.3))

    def test_by_evaluate_and_the_command_line(self, cli, counted, calendar):
        calendar.save("m.json")
        pd.concat([on(JUNE, counted)] * 29 + [on(AUGUST, counted)]).to_csv("new.csv", index=False)
        count = f"in {(counted.last_login < 61).sum()} of 27,000 rows"
        for memory in ("1MB", "1GB"):
            assert count in " ".join(ogive.evaluate("m.json", "new.csv", memory=memory).remarks)
            said = cli("predict", "m.json", "new.csv", "--memory", memory).stderr
            assert count in said
            assert "--as-of" in said

    def test_a_file_without_fences_keeps_to_its_range(self, calendar, tmp_path):
        calendar.save(path := tmp_path / "model.json")
        content = json.loads(path.read_text())
        del content["baseline"]["fences"]
        path.write_text(json.dumps(content))
        with pytest.warns(DataWarning, match=self.BEYOND):
            ogive.load(path).predict({"last_login": "2024-07-01", "spend": 0.0})

    @pytest.mark.filterwarnings("error")
    @pytest.mark.parametrize("seed", range(5))
    @pytest.mark.parametrize("has_dates", [False, True])
    def test_cross_validation_is_silent(self, seed, has_dates):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"income": rng.lognormal(0, 2, 500), "loss": -rng.pareto(1.5, 500)})
        if has_dates:
            X["opened"] = pd.Timestamp(JUNE) - rng.uniform(0, 900, 500) * DAY
            X["seen"] = pd.Timestamp(JUNE) - rng.exponential(14, 500).round() * DAY
        y = rng.integers(2, size=500)
        assert len(cross_val_score(ogive.LogisticRegression(), X, y, error_score="raise")) == 5
