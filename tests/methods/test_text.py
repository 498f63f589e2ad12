"""Models of free text, against scikit-learn's vectorisers and plain NumPy."""

import json
import re
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import ogive
from ogive import InputError
from ogive.model.terms.encoders import text as text_encoder
from ogive.tables.formats.reader import read_table

FILLER = ["the", "customer", "called", "about", "bill", "and", "asked", "for", "help", "with"]
FILLER += ["router", "speed", "today"]


def customers(n=1500, seed=0):
    """Churn rises with "cancel" and "not happy", and falls with "happy not" and with tenure."""
    rng = np.random.default_rng(seed)
    tenure = rng.integers(1, 72, n)
    ends = rng.choice(["fine thanks", "cancel now", "not happy", "happy not"], n)
    effects = pd.Series(ends).map({"cancel now": 2, "not happy": 1.5, "happy not": -1.5})
    latent = 1 - 0.04 * tenure + effects.fillna(0) + rng.logistic(size=n)
    notes = [" ".join([*rng.choice(FILLER, 8), end]) for end in ends]
    return pd.DataFrame({"tenure": tenure, "notes": notes, "y": 1 * (latent > 0)})


@pytest.fixture(scope="module")
def fitted():
    return ogive.fit("y", customers(), text="notes")


def test_the_design_marks_words_and_pairs(fitted):
    encoder = fitted.model.terms.sparse["notes"]
    vectoriser = CountVectorizer(ngram_range=(1, 2), min_df=2, binary=True)
    counts = vectoriser.fit_transform(customers().notes).sum(axis=0).A1
    order = [vectoriser.vocabulary_[label] for label in encoder.labels()]
    assert sorted(order) == list(range(len(counts)))
    assert_array_equal(encoder.counts, counts[order])

    texts = ["cancel cancel zebra now", "", "not happy", *customers(seed=1).notes[:99]]
    lengths = np.array([max(len(text.split()), 1) for text in texts])
    expected = vectoriser.transform(texts).toarray()[:, order] / np.sqrt(lengths)[:, None]
    assert_allclose(encoder.block(read_table({"notes": texts})).as_scipy().toarray(), expected)


def test_other_terms_are_not_shrunk_and_the_words_that_matter_are_shown(fitted):
    table = customers()
    assert list(fitted.params.index) == ["Intercept", "tenure"]
    # Maximum likelihood's equation holds for tenure, but for a prior of 2.5 standard deviations.
    residuals = table.y - fitted.predict_proba(table)[:, 1]
    pull = fitted.params["tenure"] * table.tenure.var(ddof=0) / 2.5**2
    assert residuals @ table.tenure == pytest.approx(pull, rel=1e-3)
    assert fitted.coefficients[1].se is None

    towards = {label: [w.word for w in fitted.words if w.label == label] for label in "01"}
    assert {"cancel", "not happy"} <= set(towards["1"])
    assert towards["0"][0] == "happy not"
    assert set(FILLER).isdisjoint(towards["1"] + towards["0"])
    assert "not happy" in str(fitted)


def test_a_words_estimate_is_its_effect_in_a_text_of_the_median_length(fitted):
    estimate = fitted.word_table().set_index("word").estimate["cancel"]
    rows = {"tenure": [5, 5], "notes": ["zebra " * 10, "zebra " * 9 + "cancel"]}
    assert np.diff(fitted.decision_function(rows)).item() == pytest.approx(estimate)


def test_real_messages_are_predicted_as_well_as_by_the_best_tfidf_pipeline():
    messages = pd.read_csv(Path(__file__).parents[2] / "examples/messages.csv")
    train, test = messages[::2], messages[1::2]
    losses = []
    for longest in (1, 2):
        vectoriser = TfidfVectorizer(ngram_range=(1, longest), sublinear_tf=True)
        X, new = vectoriser.fit_transform(train.text), vectoriser.transform(test.text)
        for C in (10, 100, 1000):
            peer = LogisticRegression(C=C, solver="liblinear").fit(X, train.label)
            losses.append(log_loss(test.label, peer.predict_proba(new)))
    ours = ogive.evaluate(ogive.fit("label", train, auto=True), test)
    assert ours.metrics.log_loss < min(losses)
    assert ours.stability.score < 0.1  # the training rows' own scores would be far sharper


def test_a_script_without_spaces():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 400)
    texts = [
        "".join([*rng.choice(list("我们客户账单很好服务今天"), 14), "取消" if event else "消取"])
        for event in y
    ]
    analysis = ogive.fit("y", {"x": texts, "y": y}, auto=True, holdout=0.3)
    assert analysis.words[0].word == "取消"
    assert analysis.holdout.auc > 0.99
    assert analysis.model.layers[0].max() < 100  # finite, though the classes are separated


def test_the_search_keeps_its_curves_beside_the_words():
    table = customers(3000)
    rng = np.random.default_rng(1)
    table["age"] = rng.uniform(-2, 2, len(table))
    cancels = table.notes.str.contains("cancel")
    truth = table.age**2 - 2 + 3 * cancels
    table["y"] = 1 * (truth + rng.logistic(size=len(table)) > 0)
    analysis = ogive.fit("y", table, auto=True)
    assert "curve(age)" in [finding.name for finding in analysis.findings]
    assert np.std(analysis.decision_function(table) - truth) < 0.4
    why = analysis.explain(table)
    assert_allclose(why.contributions.mean(axis=0), 0, atol=1e-9)


@pytest.mark.parametrize(
    "options", [{}, {"scorecard": True}, {"hidden": 2, "restarts": 1}], ids=lambda given: [*given]
)
def test_a_fit_that_cannot_use_words_says_so(options):
    analysis = ogive.fit("y", customers(300), **options)
    assert analysis.model.table_columns() == ["tenure"]
    assert any("'notes': it is free text" in remark for remark in analysis.remarks)
    assert options or any("text='notes'" in remark for remark in analysis.remarks)


def test_a_text_of_noise_is_left_out():
    table = customers()
    table["chat"] = table.notes.sample(frac=1, random_state=0).to_numpy()
    analysis = ogive.fit("y", table, C=1)
    assert analysis.model.table_columns() == ["tenure", "notes"]
    assert any("'chat'" in remark and "did not help" in remark for remark in analysis.remarks)


def test_copies_of_rows_do_not_weaken_the_ridge():
    table = customers(400)
    new = customers(seed=1)
    copied = ogive.fit("y", pd.concat([table] * 4), text="notes")
    plain = ogive.fit("y", table, text="notes")
    losses = [log_loss(new.y, analysis.predict_proba(new)) for analysis in (copied, plain)]
    assert losses[0] < 1.03 * losses[1]


def test_held_out_rows_teach_no_word():
    table = customers().assign(day=range(1500))
    table.loc[1000:, "notes"] += " zebra"
    analysis = ogive.fit("y", table, text="notes", holdout_after={"day": 999})
    assert "zebra" not in analysis.model.terms.sparse["notes"].words


@pytest.mark.slow
@pytest.mark.parametrize("sampled", [False, True])
def test_streamed_and_dask_tables_give_the_same_model(sampled, tmp_path, monkeypatch):
    table = customers(12_000)
    table.loc[::7, "notes"] = None
    if sampled:
        monkeypatch.setattr("ogive.methods.text.vocabulary._MOST_ROWS", 3000)
        monkeypatch.setattr("ogive.methods.text.fit._MOST_ROWS", 2000)
    table.to_csv(path := tmp_path / "t.csv", index=False)
    whole = ogive.fit("y", table, C=1)
    for data in (path, dd.from_pandas(table, 3)):
        chunked = ogive.fit("y", data, C=1, memory="1MB")
        assert chunked._results.problem.source.is_streamed
        assert chunked.model.terms.sparse == whole.model.terms.sparse
        tolerance = 1e-4 if sampled else 1e-5  # on much text, the solver stops sooner
        assert_allclose(chunked.predict_proba(table), whole.predict_proba(table), atol=tolerance)


def test_a_saved_model_predicts_the_same_bits_for_one_row_and_for_many(fitted, tmp_path):
    fitted.save(path := tmp_path / "m.json")
    model = ogive.load(path)
    table = customers(seed=1)
    table.loc[:2, "notes"] = [None, "NA", "zebra"]
    expected = fitted.decision_function(table)
    assert np.isfinite(expected).all()
    assert_array_equal(model.decision_function(table), expected)
    for row in range(5):
        assert model.decision_function(table.iloc[row].to_dict()) == expected[row]

    content = json.loads(path.read_text())
    content["features"]["encoders"][-1]["firsts"][-1] = 10**6
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match="of 'notes' do not match"):
        ogive.load(path)


def test_reasons_name_words(fitted, cli):
    fitted.save("m.json")
    pd.DataFrame({"tenure": [36, 36], "notes": ["I will CANCEL", None]}).to_csv("t.csv")
    cli("predict", "m.json", "t.csv", "--reasons", 2, "--out", "p.csv")
    reasons = pd.read_csv("p.csv")
    assert reasons.reason_1.tolist() == ["notes[cancel]", "tenure"]
    assert pd.isna(reasons.reason_2[1])
    without = fitted.decision_function({"tenure": 36, "notes": "I will zebra"})
    with_word = fitted.decision_function({"tenure": 36, "notes": "I will cancel"})
    assert reasons.push_1[0] == pytest.approx((with_word - without).item())


def test_the_report_shows_words_as_text(tmp_path):
    table = customers()
    table["notes"] = table.notes.str.replace("cancel", "<")
    ogive.fit("y", table, auto=True, report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "Words in notes that point to 1" in page
    assert "&lt; now" in page


def test_the_vocabulary_keeps_the_commonest_words(monkeypatch):
    monkeypatch.setattr(text_encoder, "MOST_WORDS", 17)
    encoder = ogive.fit("y", customers(), text="notes").model.terms.sparse["notes"]
    assert set(FILLER) | {"happy", "not"} <= set(encoder.words)
    assert max(len(encoder.words), len(encoder.firsts)) <= 17


@pytest.mark.parametrize(
    ("target", "change", "options", "cause"),
    [
        ("y", {"notes": None}, {}, "'notes', but it is empty"),
        ("y", {"notes": [f"w{k}" for k in range(50)]}, {}, "no word of it is in two rows"),
        ("y", {"notes": ["a b"] * 49 + ["a " * 500_001]}, {}, "row 50, which has 1,000,002 char"),
        ("y ~ notes:tenure", {}, {}, "Write it as a term of its own"),
        ("y", {}, {"categorical": "notes"}, "has another role already"),
        ("y", {}, {"tests": True}, "a fit made for prediction has no standard errors"),
        ("y", {"site": [1, 2] * 25}, {"cluster": "site"}, "too few clusters"),
    ],
)
def test_refusals(target, change, options, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        ogive.fit(target, customers(50).assign(**change), text="notes", **options)


def test_only_is_the_opposite_of_ignore():
    table = customers(300).assign(a=range(300), b=[1.5, 2, 4] * 100, w=2)
    chosen = ogive.fit("y", table, only=["b", "tenure"], weights="w")
    assert chosen.params.equals(ogive.fit("y", table, ignore=["a", "notes"], weights="w").params)
    assert list(ogive.fit("y ~ .", table, only="b").params.index) == ["Intercept", "b"]
    with pytest.raises(InputError, match="no column 'tenur'"):
        ogive.fit("y", table, only="tenur")
    with pytest.raises(InputError, match="uses 'tenure', which only leaves out"):
        ogive.fit("y ~ tenure", table, only="b")
    with pytest.raises(InputError, match="both name 'b'"):
        ogive.fit("y", table, only=["b", "tenure"], ignore="b")


@pytest.mark.parametrize("options", [{"missing": "fill"}, {"auto": True}, {"C": 1}])
def test_a_mostly_empty_column_is_kept_where_it_costs_no_rows(options):
    rng = np.random.default_rng(0)
    late = np.where(rng.random(600) < 0.3, rng.integers(1, 80, 600), np.nan)
    y = 1 * (rng.logistic(size=600) < np.nan_to_num(4 - 0.04 * late) - 2)
    table = pd.DataFrame({"x": rng.normal(size=600), "late": late, "y": y})
    assert "late" in ogive.fit("y", table, **options).model.table_columns()
    assert any("missing='fill'" in remark for remark in ogive.fit("y", table).remarks)


def test_texts_that_go_missing_or_grow_are_drift(fitted):
    table = customers(seed=1)
    assert ogive.evaluate(fitted, table).stability.columns["notes"] < 0.05
    for notes in ("", table.notes + " " + table.notes):
        assert ogive.evaluate(fitted, table.assign(notes=notes)).stability.columns["notes"] > 1


def test_of_words_that_tie_the_longest_is_the_reason(cli):
    table = customers().replace({"notes": {"cancel now": "to cancel it"}}, regex=True)
    analysis = ogive.fit("y", table[["notes", "y"]], text="notes")
    tied = [word for word in analysis.word_table().word if word in ("to", "cancel", "it")]
    assert tied[0] == "cancel"
    analysis.save("m.json")
    Path("t.csv").write_text("notes\nit cancel to\n")
    assert "notes[cancel]" in cli("predict", "m.json", "t.csv", "--reasons", 1).stdout


def test_a_table_of_text_alone_is_told_of_the_option():
    with pytest.raises(InputError, match="To predict from the words of 'notes', add text="):
        ogive.fit("y", customers()[["notes", "y"]])


def test_names_joined_by_commas_are_told_to_part():
    with pytest.raises(InputError, match="Name each column by itself"):
        ogive.fit("y", customers(), only="tenure, notes")


def test_streamed_clusters_choose_the_same_ridge(tmp_path):
    table = customers(12_000).assign(account=np.random.default_rng(0).integers(0, 1500, 12_000))
    table.to_csv(path := tmp_path / "t.csv", index=False)
    options = {"text": "notes", "cluster": "account"}
    fits = [ogive.fit("y", path, memory=size, **options) for size in ("1MB", "1GB")]
    assert [fit._results.problem.source.is_streamed for fit in fits] == [True, False]
    streamed, whole = (fit._results.estimator.chosen_by.log_loss for fit in fits)
    assert streamed == pytest.approx(whole, rel=1e-6)
