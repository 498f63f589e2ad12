"""offset(log(x)), strata(a, b) and is.na(x), against the same columns computed beforehand."""

import json
import pickle

import duckdb
import numpy as np
import pytest
from from_r import STUDY, values

import ogive

LEVEL = STUDY.g.iloc[0]
TABLE = STUDY.assign(
    kind=STUDY.g.mask(STUDY.index % 7 == 0),
    exposure=STUDY.s.mask(STUDY.index % 50 == 0),
    half=STUDY.index % 2,
)
COMPUTED = TABLE.assign(
    logged=np.log(TABLE.exposure),
    summed=TABLE.o + 0.5 * (TABLE.g == LEVEL),
    pair=TABLE.site * 2 + TABLE.half,
    lacks=TABLE.gappy.isna() * 1,
    lacks_kind=TABLE.kind.isna() * 1,
    zeroed=TABLE.gappy.fillna(0),
    filled=TABLE.gappy.fillna(TABLE.gappy.mean()),
)
EQUIVALENTS = {
    "x + offset(log(exposure))": "x + offset(logged)",
    f"g + offset(o) + offset(0.5 * (g == '{LEVEL}'))": "g + offset(summed)",
    "x + strata(site, half)": "x + strata(pair)",
    "x + strata(site) + strata(half)": "x + strata(pair)",
    "x * is.na(gappy)": "x * lacks",
    "x + is.na(kind)": "x + lacks_kind",
    "ifelse(is.na(gappy), 0, gappy) + is.na(gappy)": "zeroed + lacks",
    "gappy + is.na(gappy)": "filled + lacks",
    "gappy + is.na(gappy) + offset(ifelse(is.na(gappy), 0, gappy))": (
        "filled + lacks + offset(zeroed)"
    ),
}


@pytest.mark.parametrize(("written", "computed"), EQUIVALENTS.items())
def test_it_fits_saves_and_predicts_as_the_computed_column(written, computed, tmp_path):
    analysis = ogive.fit(f"y ~ {written}", TABLE, out=tmp_path / "model.json")
    expected = ogive.fit(f"y ~ {computed}", COMPUTED)
    assert (analysis.n, analysis.dropped_rows) == (expected.n, expected.dropped_rows)
    for field in ("estimate", "se"):
        np.testing.assert_allclose(values(analysis, field), values(expected, field), rtol=1e-7)
    risks = expected.model.predict_proba(COMPUTED)
    for model in (ogive.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(analysis)).model):
        np.testing.assert_allclose(model.predict_proba(TABLE), risks, rtol=1e-7)
    if "strata" not in written:
        for row in (1, int(TABLE.gappy.isna().argmax()), 7):
            one = analysis.model.predict_proba(TABLE.iloc[row].to_dict())
            np.testing.assert_allclose(one[0], risks[row], rtol=1e-7)
    assert json.loads(json.dumps(analysis.as_dict()))["n"] == expected.n
    analysis.report(tmp_path / "report.html")


def test_a_note_tells_of_filled_values_only_where_a_term_sees_them():
    assert "Filled" in ogive.fit("y ~ gappy + is.na(gappy)", TABLE).summary()
    assert "Filled" not in ogive.fit("y ~ ifelse(is.na(gappy), 0, gappy)", TABLE).summary()


def test_the_table_of_effects_compares_the_rows_that_lack_a_value_with_the_rest():
    written = ogive.fit("y ~ x + is.na(gappy)", TABLE, crude=True)._results.table.shown[-1]
    computed = ogive.fit("y ~ x + lacks", COMPUTED, crude=True)._results.table.shown[-1]
    assert (written.level, written.n) == ("True", computed.n)
    for found, expected in (written.crude, computed.crude), (written.adjusted, computed.adjusted):
        assert (found.low, found.high) == pytest.approx((expected.low, expected.high))


def test_sets_of_two_columns_are_scored_in_sql():
    analysis = ogive.fit("y ~ x + strata(site, half)", TABLE)
    with duckdb.connect() as database:
        database.register("data", TABLE.assign(place=TABLE.index))
        scored = database.sql(ogive.to_sql(analysis, keep=["place"])).df().sort_values("place")
    np.testing.assert_allclose(scored.filter(regex="^p_"), analysis.predict_proba(TABLE))


def test_missingness_can_be_the_target():
    analysis = ogive.fit("is.na(gappy) ~ x", TABLE)
    np.testing.assert_allclose(values(analysis), values(ogive.fit("lacks ~ x", COMPUTED)))


@pytest.mark.parametrize(
    ("written", "options", "message"),
    [
        ("x + offset(log(half))", {}, r"offset log\(half\) has no finite value in row 1"),
        ("x + offset(z - mean(z))", {}, "would change with the rows"),
        ("x + offset(2)", {}, "uses no column"),
        ("x + offset(1 * (g == 'blue'))", {}, "'blue' is not a level"),
        ("x + strata(site, half > 0)", {}, "compute half > 0 beforehand"),
        ("x + strata(site, halve)", {}, "no column 'halve'"),
        ("is.na(x + gappy)", {}, "must test one column"),
        ("gappy + is.na(gappy)", {"missing": "impute"}, "leaves no value of 'gappy' missing"),
    ],
)
def test_refusals_name_the_cause(written, options, message):
    with pytest.raises(ogive.InputError, match=message):
        ogive.fit(f"y ~ {written}", TABLE, **options)


def test_the_report_takes_a_line_beside_its_missing_values_for_no_curve(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    table = {"y": 1 * (x > rng.logistic(size=400)), "x": np.where(np.arange(400) % 5, x, np.nan)}
    ogive.fit("y ~ x + is.na(x)", table, report=tmp_path / "a.html")
    assert "part of a curve" not in (tmp_path / "a.html").read_text(encoding="utf-8")
