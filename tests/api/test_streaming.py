"""Files that are larger than the memory allowed give the answers of the table in memory."""

import errno
import os
import tempfile
from functools import partial

import numpy as np
import pandas as pd
import pytest
from large import assert_same_fit, assert_same_metrics, awkward

import ogive
from ogive import InputError
from ogive._util import progress

TABLE = awkward()
FORMULA = "churn ~ ns(age, 3) + log(spend) * plan + region + joined"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    TABLE.to_parquet(folder / "t.parquet", row_group_size=1000)
    TABLE.to_csv(folder / "t.csv", index=False)
    TABLE.to_csv(folder / "t.csv.gz", index=False)
    with (folder / "european.csv").open("w", encoding="utf-16", newline="") as file:
        file.write("Customers\r\n\r\n")
        settings = {"sep": ";", "decimal": ",", "date_format": "%d/%m/%Y", "lineterminator": "\r\n"}
        TABLE.assign(id=TABLE.id + '\n";').to_csv(file, index=False, **settings)
    (folder / "parts").mkdir()
    (folder / "parts" / "_SUCCESS").touch()
    for k, (low, high) in enumerate([(0, 4000), (0, 0), (4000, 8990), (8990, 9000)]):
        TABLE[low:high].to_parquet(folder / "parts" / f"{k}.parquet")
    return folder


def streamed(target, path, **options):
    reports = []
    with progress.reporting_to(reports.append):
        analysis = ogive.fit(target, path, memory="1MB", **options)
    assert sum(report.startswith("pass 2:") for report in reports) > 1
    return analysis


@pytest.mark.slow
@pytest.mark.parametrize("target", ["churn", FORMULA])
@pytest.mark.parametrize(
    "name", ["t.parquet", "t.csv", "t.csv.gz", "european.csv", "parts", "parts/*.parquet"]
)
def test_every_source(folder, name, target):
    found, expected = streamed(target, folder / name), ogive.fit(target, TABLE)
    assert_same_fit(found, expected)
    assert {r for r in expected.remarks if r.startswith(("Dropped", "Left"))} <= set(found.remarks)
    np.testing.assert_allclose(found.predict_proba(TABLE), expected.predict_proba(TABLE), atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("classes", ["ab", "abc"])
@pytest.mark.parametrize(
    "options",
    [
        {"weights": "count", "cov": "HC3"},
        {"sampling_weights": "age"},
        {"C": 0.1},
        {"C": 0.05, "l1_ratio": 0.9, "weights": "count"},
        {"degree": 2, "multiclass": "ovr", "ignore": ["joined", "count"]},
        {"missing": "fill", "categorical": "count", "solver": "lbfgs"},
    ],
    ids=str,
)
def test_options(options, classes, tmp_path):
    table = awkward(classes=tuple(classes))
    table.to_parquet(tmp_path / "t.parquet", row_group_size=2000)
    found = streamed("churn", tmp_path / "t.parquet", **options)
    assert_same_fit(found, ogive.fit("churn", table, **options), 1e-5 if "C" in options else 1e-7)


def test_aliasing_separation_and_an_offset(tmp_path):
    table = TABLE.assign(
        twice=2 * TABLE.age, flag=(TABLE.index % 1500 == 7) & (TABLE.churn == "no")
    )
    table.to_parquet(tmp_path / "t.parquet", row_group_size=3000)
    formula, options = "churn ~ age + twice + flag", {"offset": "count", "intervals": "wald"}
    found = streamed(formula, tmp_path / "t.parquet", positive="no", **options)
    assert (found.separated, found.aliased) == (["flag[T.True]"], ["twice"])
    assert_same_fit(found, ogive.fit(formula, table, positive="no", **options))


def test_knots_come_from_the_same_sample(folder, monkeypatch):
    monkeypatch.setattr("ogive.methods.preparation.formula_terms.KNOT_ROWS", 500)
    fits = [
        streamed("churn ~ bs(spend, df=5)", folder / "t.csv"),
        ogive.fit("churn ~ bs(spend, df=5)", TABLE),
    ]
    assert fits[0].model.terms == fits[1].model.terms


def test_a_folder_that_fits_is_read_whole_with_its_folders_columns(tmp_path):
    TABLE.to_parquet(tmp_path / "t", partition_cols=["region"])
    found = ogive.fit("churn ~ age + region", tmp_path / "t", cluster="count")
    assert_same_fit(found, ogive.fit("churn ~ age + region", TABLE, cluster="count"), 1e-6)


def test_folders_give_columns_to_text_files_too(tmp_path):
    table = TABLE.dropna(subset="region")
    for region, rows in table.groupby("region"):
        (folder := tmp_path / f"region={region}").mkdir()
        rows.drop(columns="region").to_csv(folder / "part.csv", index=False)
    formula = "churn ~ age + region"
    assert_same_fit(streamed(formula, tmp_path), ogive.fit(formula, table), 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["t.csv", "parts"])
def test_predict_and_evaluate(folder, name, cli, tmp_path):
    model = tmp_path / "model.json"
    ogive.fit("churn", TABLE[:-100], out=model)
    outputs = []
    for flags in ([], ["--memory", "1MB"]):
        result = cli("predict", model, folder / name, "--keep", "id", "--reasons", "1", *flags)
        assert "('abroad') in 60 of 9,000 rows" in result.stderr
        outputs.append(result.stdout)
    assert outputs[0] == outputs[1]
    found = ogive.evaluate(model, folder / name, memory="1MB", report=tmp_path / "page.html")
    expected = ogive.evaluate(model, TABLE)
    assert_same_metrics(found.metrics, expected.metrics)
    assert found.dropped_rows == expected.dropped_rows
    assert "a sample of" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_late_typo_is_named_with_its_line(tmp_path):
    TABLE.assign(spend=TABLE.spend.astype(object).mask(TABLE.index == 8500, "12o")).to_csv(
        tmp_path / "t.csv"
    )
    with pytest.raises(InputError, match="'spend' has '12o' in line 8502"):
        streamed("churn ~ spend", tmp_path / "t.csv")


@pytest.mark.parametrize("options", [{"auto": True}, {"hidden": 3}, {"cluster": "region"}])
def test_what_cannot_stream_is_refused_before_any_pass(folder, options):
    reports = []
    with progress.reporting_to(reports.append), pytest.raises(InputError, match="all rows"):
        ogive.fit("churn", folder / "t.csv", memory="1MB", **options)
    assert reports == ["reading"]


def test_work_on_single_rows_is_refused_afterwards(folder):
    analysis = streamed("churn ~ age", folder / "t.parquet")
    for method in (analysis.influence, analysis.optimism):
        with pytest.raises(InputError, match="in memory"):
            method()


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """A folder for the model and for temporary files, which a failed fit must leave empty."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not list(folder.iterdir())


def test_a_file_that_changes_between_passes(scratch, tmp_path):
    TABLE.to_parquet(path := tmp_path / "t.parquet")

    def change(report):
        if report.startswith("iteration 1"):
            TABLE[1:].to_parquet(path)

    with progress.reporting_to(change), pytest.raises(InputError, match="has changed"):
        ogive.fit("churn", path, memory="1MB", out=scratch / "model.json")


def test_a_corrupt_row_group(folder, scratch, tmp_path):
    data = bytearray((folder / "t.parquet").read_bytes())
    data[len(data) // 2 : len(data) // 2 + 20_000] = bytes(20_000)
    (path := tmp_path / "t.parquet").write_bytes(data)
    with pytest.raises(InputError, match=r"Cannot read .*t\.parquet"):
        ogive.fit("churn", path, memory="1MB", out=scratch / "model.json")


def test_a_page_that_fails_its_checksum(tmp_path):
    path = tmp_path / "t.parquet"
    table = TABLE[["churn"]].assign(x=np.arange(len(TABLE)) + 0.5, a=0, b=0)
    table.to_parquet(path, compression=None, use_dictionary=False, write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(np.float64(4000.5).tobytes(), bytes(8)))
    with pytest.raises(InputError, match="checksum"):
        ogive.fit("churn ~ x", path, memory="1MB")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk(folder, scratch, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", partial(open, "/dev/full", "r+b"))
    with pytest.raises(InputError, match=f"{os.strerror(errno.ENOSPC)}.*TMPDIR"):
        ogive.fit("churn", folder / "t.csv", memory="1MB", out=scratch / "model.json")


def test_an_interruption(folder, scratch):
    def interrupt(report):
        if report.startswith("pass 4"):
            raise KeyboardInterrupt

    with progress.reporting_to(interrupt), pytest.raises(KeyboardInterrupt):
        ogive.fit("churn", folder / "t.csv", memory="1MB", out=scratch / "model.json")


def test_files_must_agree_and_are_never_replaced(tmp_path):
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    pd.DataFrame({"churn": ["no"], "age": [3]}).to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(InputError, match="differ in the columns"):
        ogive.fit("churn", tmp_path)
    with pytest.raises(InputError, match="also an input"):
        ogive.fit("churn", tmp_path, out=tmp_path / "b.csv")
    TABLE.to_parquet(tmp_path / "c.parquet")
    with pytest.raises(InputError, match=r"c\.parquet is a Parquet file, but .*a\.csv is a text"):
        ogive.fit("churn", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("early", "late"),
    [
        ("{0},{1:03}", "{0},{2:02}"),
        ("{0}.{1:03}", "{0}.{1:03},5"),
        ("10{3:03}", "00{3:03}"),
    ],
    ids=["decimal comma", "points between thousands", "leading zeros"],
)
@pytest.mark.parametrize("turn", [10_000, 19_990])
def test_late_cells_decide_how_early_ones_are_read(tmp_path, early, late, turn):
    rng = np.random.default_rng(0)
    draws = rng.integers([1, 0, 0, 0], [10, 1000, 100, 300], (20_000, 4))
    cells = [(early if k < turn else late).format(*row) for k, row in enumerate(draws)]
    table = pd.DataFrame({"c": cells, "y": rng.integers(0, 2, len(cells))})
    table.assign(padding="x" * 20).to_csv(path := tmp_path / "t.csv", index=False)
    found, expected = streamed("y ~ c", path, C=1).model, ogive.fit("y ~ c", path, C=1).model
    assert found.features == expected.features
    np.testing.assert_allclose(found.means, expected.means, rtol=1e-12)


def test_numbers_in_one_file_and_text_in_another_are_read_as_in_memory(tmp_path):
    for k, plan in enumerate([1, "basic"]):
        TABLE[["churn", "age"]].assign(plan=plan).to_parquet(tmp_path / f"{k}.parquet")
    in_pieces, whole = ogive.fit("churn", tmp_path, memory="1MB"), ogive.fit("churn", tmp_path)
    assert in_pieces.model.terms.category["plan"].levels == ["1", "basic"]
    assert in_pieces.loglik == pytest.approx(whole.loglik)


def test_scoring_refuses_pieces_whose_decimal_marks_differ(cli, tmp_path):
    ogive.fit("churn ~ spend", TABLE, out=(model := tmp_path / "model.json"))
    cells = ["1.234"] * 100_000 + ["1.234,5"] * 10
    (path := tmp_path / "t.tsv").write_text(
        "spend\tchurn\n" + "".join(f"{c}\tyes\n" for c in cells)
    )
    for command in ("predict", "evaluate"):
        assert "option --decimal" in cli(command, model, path, "--memory", "1MB", status=2).stderr
        cli(command, model, path, "--memory", "1MB", "--decimal", ",")


def test_scoring_refuses_pieces_whose_units_differ(cli, tmp_path):
    ogive.fit("churn ~ spend", TABLE, out=(model := tmp_path / "model.json"))
    for name, cell in (("a", "$5"), ("b", "€5")):
        (tmp_path / f"{name}.csv").write_text("spend,churn\n" + f"{cell},yes\n" * 9000, "utf-8")
    for command in ("predict", "evaluate"):
        result = cli(command, model, tmp_path / "*.csv", "--memory", "1MB", status=2)
        assert "with '$', '€'" in result.stderr
