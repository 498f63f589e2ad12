"""Options, dates and rarer spellings get the same level in every engine as in `predict`."""

import datetime as dt
import warnings

import numpy as np
import polars as pl
import pytest
from engines import ENGINES, WITH_DATES, assert_agrees, assert_same_answers, run_sql

import ogive
from ogive.export.sql.dialects import DIALECTS

ROWS = 240


def fitted(cells, term="c"):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"c": pl.Series(cells).gather(np.arange(ROWS) % len(cells))})
    return ogive.fit(f"y ~ {term}", frame.with_columns(y=rng.integers(0, 2, ROWS))), frame


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("first", ["École", "Почта России", "İzmir", "ΟΔΟΣ", "Don’t know", "TV."])
def test_ticked_options(engine, first):
    cells = [first, "web", "radio", f"{first};web", f"radio;{first}", "web;radio"]
    analysis, _ = fitted(cells)
    assert f"c[{first}]" in [row.term for row in analysis.coefficients]
    others = [first.upper(), f"WEB.;\xa0{first.lower()}\t", "\u200bradio", "n/a", None]
    assert_agrees(engine, analysis, pl.DataFrame({"c": cells + others}))


@pytest.mark.parametrize("engine", ENGINES)
def test_stray_stops_and_full_width_forms(engine):
    analysis, _ = fitted([">50K", "<=50K", "etc.", "東京1区", "Y"])
    cells = [">50K.", "<=50k.", "etc", "ETC.", "東京１区", "Y.", "n.a.", None]
    assert_agrees(engine, analysis, pl.DataFrame({"c": cells}))


@pytest.mark.parametrize("engine", ["duckdb", "postgres", "onnx"])
def test_rare_spaces_and_marks(engine):
    analysis, _ = fitted(["New York", "Lima"])
    cells = ["New\u2009York", "Ｌｉｍａ", "Li\u200bma", "\u2003Lima"]
    assert_agrees(engine, analysis, pl.DataFrame({"c": cells}))


@pytest.mark.parametrize("engine", ["duckdb", "postgres", "mysql"])
def test_long_keys_in_a_decimal_column(engine):
    analysis, frame = fitted([10**17, 10**17 + 1, 10**17 + 10], "C(c)")
    assert_agrees(engine, analysis, frame[:3], {"c": "DECIMAL(38, 9)"})


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.filterwarnings("ignore:ogive's tests do not run")
def test_long_keys_can_be_written_in_every_dialect(dialect):
    assert "100000000000000001" in ogive.to_sql(fitted([10**17, 10**17 + 1], "C(c)")[0], dialect)


DAYS = [dt.datetime(2024, 1, 10), dt.datetime(2024, 2, 1), dt.datetime(2020, 10, 20)]
TIMES = [*DAYS[:2], dt.datetime(2024, 2, 1, 8, 30), dt.datetime(2024, 2, 1, 8, 30, 10, 500_000)]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("moments", [DAYS, TIMES], ids=["days", "times"])
def test_dates_as_levels(engine, moments):
    analysis, frame = fitted(moments, "C(c)")
    types = {"c": "DATETIME(6)"} if engine == "mysql" else None
    texts = pl.DataFrame({"c": [f"{moment.isoformat()}Z" for moment in moments] + [None]})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The levels of 'c' are dates or times in UTC")
        expected = assert_agrees(engine, analysis, frame[: len(moments)], types)
        assert len(np.unique(expected[:, 1])) > 2
        np.testing.assert_allclose(assert_agrees(engine, analysis, texts)[:-1], expected)
        days = assert_agrees(engine, analysis, frame[:2].cast(pl.Date))
        np.testing.assert_allclose(days, expected[:2])


@pytest.mark.parametrize("engine", WITH_DATES)
def test_dates_as_levels_in_another_zone(engine):
    analysis, frame = fitted(DAYS, "C(c)")
    zoned = pl.DataFrame({"c": [f"{day.date()} 09:00:00+09:00" for day in DAYS]})
    types = None if engine == "sqlite" else {"c": "TIMESTAMPTZ"}
    result = run_sql(engine, ogive.to_sql(analysis, engine), zoned, types=types)
    assert_same_answers(analysis.model, frame[:3], *result)


def test_other_databases_are_told_to_use_utc():
    with pytest.warns(ogive.DataWarning, match="'c'.*UTC"):
        ogive.to_sql(fitted(DAYS, "C(c)")[0], "spark")
