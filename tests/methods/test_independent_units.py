"""Units of independence: copies, counts and clusters, in the search and in resampling."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from sklearn import linear_model

import ogive
from ogive import AutoLogisticRegression, LogisticRegressionCV
from ogive.methods.duplicates import find_units
from ogive.methods.search import find
from ogive.methods.search.find import ConfidenceBands
from ogive.methods.validation.resampling import folds

NAMES, SLOPES = list("abcdef"), np.linspace(1, -1, 6)
CLASSES = pytest.mark.parametrize("classes", [2, 3])


def labelled(rng, X, scores, classes=2):
    utilities = np.outer(scores, np.linspace(0, 1, classes)) + rng.gumbel(size=(len(X), classes))
    return pd.DataFrame(X, columns=NAMES).assign(y=utilities.argmax(axis=1))


def measured(classes=2, curve=0.0, rows=500, strength=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 6))
    return labelled(rng, X, strength * X @ SLOPES + curve * (X[:, 2] ** 2 - 1), classes)


def discrete(classes=2, pair=0.0, rows=3000, strength=0.5):
    rng = np.random.default_rng(1)
    X = rng.choice([-1, 1], (rows, 6))
    return labelled(rng, X, strength * X @ SLOPES + pair * X[:, 0] * X[:, 1], classes)


def visits(seed, classes=2, curve=0.0, fixed=6):
    """200 subjects seen ten times. The first columns and a leaning are a subject's own."""
    rng, subject = np.random.default_rng(seed), np.arange(2000) // 10
    X = rng.normal(size=(2000, 6))
    X[:, :fixed] = X[10 * subject, :fixed]
    scores = X @ SLOPES + curve * (X[:, 2] ** 2 - 1) + rng.normal(0, 2, 200)[subject]
    return labelled(rng, X, scores, classes).assign(subject=subject)


def copies_of(way, rows):
    rng = np.random.default_rng(2)
    return {
        "even": np.full(rows, 5),
        "uneven": rng.integers(1, 10, rows),
        "some": np.where(rng.random(rows) < 0.1, 20, 1),
        "one": np.append(200, np.ones(rows - 1, int)),
    }[way]


def joined(table, way="uneven"):
    rows = table.loc[table.index.repeat(copies_of(way, len(table)))]
    return rows.sample(frac=1, random_state=0).reset_index(drop=True)


def tallied(table):
    return table.value_counts().rename("n").reset_index()


def units_in(table):
    return find_units(
        [table[name].to_numpy() for name in NAMES], table.y.to_numpy(), np.ones(len(table))
    )


def added(analysis):
    return [finding.name for finding in analysis.findings if finding.kind in ("curve", "pair")]


def says(analysis, words):
    return any(words in remark for remark in analysis.remarks)


class TestCopies:
    @pytest.mark.parametrize("way", ["even", "uneven", "some", "one"])
    def test_a_row_and_its_copies_are_one_unit(self, way):
        table = measured()
        table.loc[::7, "a"] = np.nan
        units = units_in(joined(table, way))
        assert (len(units), units.has_copies) == (500, True)

    @pytest.mark.parametrize("strength", [0.5, 1000])
    @pytest.mark.parametrize("kind", ["levels", "rare flags", "related scales"])
    def test_rows_that_are_equal_by_chance_all_count(self, kind, strength):
        rng = np.random.default_rng(0)
        X = {
            "levels": rng.integers(0, 3, (1500, 6)) - 1,
            "rare flags": rng.random((1500, 6)) < 0.07,
            "related scales": np.rint(rng.normal(size=(1500, 1)) + rng.normal(0, 0.6, (1500, 6))),
        }[kind]
        assert len(units_in(labelled(rng, X, strength * X @ (SLOPES + 0.1)))) == 1500

    def test_rows_that_share_a_shop_s_columns_are_not_copies(self):
        assert len(units_in(visits(0))) == 2000

    def test_a_common_factor_of_the_counts_is_copying(self):
        assert len(units_in(joined(discrete(), "even"))) == 3000


class TestSearch:
    @CLASSES
    @pytest.mark.parametrize("way", ["even", "uneven", "some"])
    def test_copies_change_no_terms(self, way, classes):
        table = measured(classes, curve=1.0)
        rows = joined(table, way)
        once, found = (
            ogive.fit("y", t, auto=True) for t in (table, rows.rename_axis("id").reset_index())
        )
        assert set(added(found)) == set(added(once)) >= {"curve(c)"}
        assert says(found, "about 500 independent")
        assert not says(once, "independent")
        # The coefficients are still those of the table as it was given.
        shares = np.bincount(rows.y) / len(rows)
        np.testing.assert_allclose(found.predict_proba(rows).mean(axis=0), shares, atol=1e-4)
        if way == "even":
            np.testing.assert_allclose(
                found.predict_proba(rows), once.predict_proba(rows), atol=1e-4
            )

    @CLASSES
    def test_discrete_columns_keep_their_evidence(self, classes):
        table = discrete(classes, pair=0.25)
        model = AutoLogisticRegression().fit(table[NAMES], table.y)
        assert (model.terms_, model.n_units_) == (["a:b"], 3000)

    def test_an_ignored_key_tells_copies_among_discrete_columns(self):
        rows = joined(discrete().assign(key=np.arange(3000))).assign(line=lambda t: t.index)
        found = ogive.fit("y", rows, auto=True, ignore=["key", "line"])
        assert not added(found)
        assert says(found, "about 3,000 independent")

    @CLASSES
    def test_without_a_key_they_show_as_overdispersion(self, classes):
        rows, copies = joined(discrete(classes, pair=0.6)), copies_of("uneven", 3000)
        model = AutoLogisticRegression().fit(rows[NAMES], rows.y)
        assert model.terms_[0] == "a:b"
        assert len(model.terms_) <= 2  # of 15 pairs
        assert model.n_units_ == pytest.approx(copies.sum() ** 2 / (copies @ copies), rel=0.4)

    @CLASSES
    def test_counts_give_the_model_of_their_rows(self, classes, monkeypatch):
        monkeypatch.setattr(find, "_SAMPLE_ROWS", (1000, 1000))
        rows = discrete(classes, pair=0.25)
        counted = ogive.fit("y", tallied(rows), auto=True, weights="n")
        expected = ogive.fit("y", rows, auto=True).predict_proba(rows)
        np.testing.assert_allclose(counted.predict_proba(rows), expected, atol=1e-9)
        assert not says(counted, "sampling_weights")

    @pytest.mark.parametrize(("target", "options"), [("y", {"auto": True}), ("y ~ a + b", {})])
    def test_large_counts_on_different_rows_get_advice(self, target, options):
        table = measured().assign(w=np.random.default_rng(0).integers(50, 500, 500))
        assert says(ogive.fit(target, table, weights="w", **options), "sampling_weights")
        few = table.assign(w=1 + table.w % 2)
        assert not says(ogive.fit(target, few, weights="w", **options), "sampling_weights")

    @CLASSES
    @pytest.mark.parametrize("fixed", [6, 2])
    def test_clusters_bring_few_false_terms_and_hide_no_curve(self, fixed, classes):
        def terms(seed, curve):
            return added(
                ogive.fit("y", visits(seed, classes, curve, fixed), auto=True, cluster="subject")
            )

        assert sum(len(terms(seed, 0.0)) for seed in range(8)) <= 2
        assert "curve(c)" in terms(0, 1.5 if fixed == 6 else 0.6)

    def test_groups_widen_a_band_as_they_do_a_sandwich(self, monkeypatch):
        # A band also holds an estimate of its bias, which groups leave as it is.
        refit = ConfidenceBands._of_number
        monkeypatch.setattr(ConfidenceBands, "_of_number", lambda *given: (0.0, refit(*given)[1]))
        table = visits(0, fixed=3)
        X, y = table[NAMES], table.y
        logit = sm.Logit(y, sm.add_constant(X))
        robust = logit.fit(disp=0, cov_type="cluster", cov_kwds={"groups": table.subject})
        expected = (robust.bse / logit.fit(disp=0).bse).clip(lower=1)
        plain, grouped = (
            {
                f.name: f.errors[0, 0]
                for f in AutoLogisticRegression(max_terms=0).fit(X, y, groups=g).findings_
            }
            for g in (None, "s" + table.subject.astype(str))
        )
        assert expected.a > 1.5 > 1.15 > expected.f
        for name in NAMES:
            assert grouped[name] / plain[name] == pytest.approx(expected[name], rel=0.1)

    def test_bad_groups_are_refused(self):
        table = measured(rows=50)
        for groups in ([1, 2], [np.nan] * 50):
            with pytest.raises(ogive.InputError, match="groups has"):
                AutoLogisticRegression().fit(table[NAMES], table.y, groups=groups)

    @pytest.mark.parametrize("curve", [0.0, 2.0])
    def test_the_hint_heeds_copies_and_clusters(self, curve):
        fits = [ogive.fit("y", joined(measured(curve=curve), way)) for way in ("even", "uneven")]
        fits += [ogive.fit("y", joined(discrete(pair=curve / 2)))]
        fits += [ogive.fit("y", visits(seed, curve=curve), cluster="subject") for seed in range(3)]
        assert [says(fit, "Try auto=True") for fit in fits] == [curve > 0] * 6

    @pytest.mark.parametrize("way", ["some", "one"])
    def test_a_few_rows_with_many_copies_bring_no_hint(self, way):
        assert not says(ogive.fit("y", joined(measured(), way)), "Try auto=True")


class TestResampling:
    @pytest.mark.parametrize("scale", [1, 10**9])
    def test_folds_share_out_every_observation_at_random(self, scale):
        table = tallied(discrete())
        counts = table.n.to_numpy() * float(scale) + np.arange(len(table)) % 2
        source = ogive.fit("y", table.assign(n=counts), weights="n")._results.problem.source
        tested = np.array([fold.test * counts for fold in folds(0, source)[0]])
        np.testing.assert_allclose(tested.sum(axis=0), counts)
        np.testing.assert_allclose(tested.sum(axis=1), counts.sum() / 5, rtol=1e-5, atol=1)
        # Shares that were more even than a binomial's would make the test a copy of the training.
        assert np.mean((tested - counts / 5) ** 2 / (0.16 * counts)) == pytest.approx(1, abs=0.2)

    @CLASSES
    @pytest.mark.parametrize("l1_ratio", [0, 1])
    def test_counts_choose_the_penalty_of_their_rows(self, classes, l1_ratio):
        rows = discrete(classes)
        counted = ogive.fit("y", tallied(rows), C="cv", l1_ratio=l1_ratio, weights="n")
        expanded = ogive.fit("y", rows, C="cv", l1_ratio=l1_ratio)
        assert pytest.approx(expanded.C) == counted.C
        np.testing.assert_allclose(
            counted.predict_proba(rows), expanded.predict_proba(rows), atol=1e-6
        )

    @pytest.mark.parametrize("scoring", [None, "neg_brier_score"])
    def test_the_estimator_shares_out_counts(self, scoring):
        rows = discrete()
        table = tallied(rows)
        model = LogisticRegressionCV(scoring=scoring).fit(table[NAMES], table.y, table.n)
        expected = sm.Logit(rows.y, sm.add_constant(rows[NAMES])).fit(disp=0).predict()
        np.testing.assert_allclose(model.predict_proba(rows[NAMES])[:, 1], expected, atol=0.02)

    @CLASSES
    def test_copies_choose_the_penalty_of_their_originals(self, classes):
        table = measured(classes, rows=80, strength=0.3)
        rows = table.loc[table.index.repeat(50)]
        found = ogive.fit("y", rows, C="cv")
        assert pytest.approx(ogive.fit("y", table, C="cv").C / 50) == found.C
        assert says(found, "about 80 independent")
        once = LogisticRegressionCV(random_state=0).fit(table[NAMES], table.y)
        for X in (rows[NAMES], rows[NAMES].to_numpy(), sparse.csr_array(rows[NAMES])):
            model = LogisticRegressionCV(random_state=0).fit(X, rows.y)
            assert pytest.approx(once.C_ / 50) == model.C_

    @pytest.mark.parametrize("kind", ["ties", "counts"])
    def test_other_tables_have_scikit_learn_s_folds(self, kind):
        table = discrete(rows=300) if kind == "ties" else measured(rows=300)
        data = table[NAMES], table.y, None if kind == "ties" else np.arange(300) % 4
        settings = {"Cs": [0.01, 1], "l1_ratios": (0,), "scoring": "neg_log_loss"}
        theirs = linear_model.LogisticRegressionCV(
            solver="newton-cholesky", tol=1e-12, use_legacy_attributes=False, **settings
        )
        ours = LogisticRegressionCV(**settings).fit(*data)
        np.testing.assert_allclose(ours.scores_, theirs.fit(*data).scores_, atol=1e-5)

    @CLASSES
    def test_a_holdout_takes_observations_from_counts(self, classes):
        rows = discrete(classes)
        table = tallied(rows)
        found = ogive.fit("y", table.assign(id=table.index), weights="n", holdout=0.25)
        expanded = ogive.fit("y", table.loc[table.index.repeat(table.n)], ignore="n", holdout=0.25)
        np.testing.assert_allclose(
            np.sum(found.holdout.confusion, 1), np.bincount(rows.y) / 4, atol=1
        )
        assert found.holdout.log_loss == pytest.approx(expanded.holdout.log_loss)
        assert found.dropped_rows == 0

    @pytest.mark.parametrize("ignore", [[], ["id"]])
    def test_copies_are_held_out_together(self, ignore):
        rows = joined(measured()).assign(id=lambda table: table.index)
        found = ogive.fit("y", rows, holdout=0.2, ignore=ignore)
        trained = rows.index.isin(found.influence().index)
        assert not set(rows.a[trained]) & set(rows.a[~trained])
        assert rows.a[~trained].nunique() == 100

    def test_the_bootstrap_draws_a_row_with_its_copies(self):
        table = measured(rows=100)
        once, found = (
            ogive.fit("y", t).optimism(10) for t in (table, table.loc[table.index.repeat(4)])
        )
        np.testing.assert_allclose(found, once, atol=1e-6)

    @pytest.mark.parametrize("events", [2, 3])
    def test_optimism_keeps_samples_that_leave_a_fold_without_events(self, events):
        table = measured(rows=60).assign(y=np.arange(60) < events)
        brier = ogive.fit("y", table, C="cv").optimism(20).loc["brier"]
        assert brier.replicates == ogive.fit("y", table, C=1).optimism(20).replicates.brier
        assert brier.corrected == pytest.approx(events / 60, abs=0.02)


def test_copies_with_a_few_slips_are_still_copies():
    table = joined(measured())
    slips = table.drop_duplicates().index[:16]
    table.loc[slips, "y"] = 1 - table.y[slips]
    assert AutoLogisticRegression().fit(table[NAMES], table.y).n_units_ < 600


@pytest.mark.parametrize("options", [{"auto": True}, {"scorecard": True}, {"C": "cv"}], ids=str)
def test_counts_stay_counts_under_class_weights(options):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 20, 20_000)
    people = pd.DataFrame({"x": x, "y": 1 * (rng.logistic(size=len(x)) < 0.03 * (x - 8) ** 2 - 3)})
    options = options | {"class_weight": "balanced"}
    counted = ogive.fit("y", people.value_counts().reset_index(), weights="count", **options)
    expected = ogive.fit("y", people, **options).predict_proba(people[:200])
    np.testing.assert_allclose(counted.predict_proba(people[:200]), expected, atol=1e-3)


def test_the_folds_of_counts_ignore_the_columns_order_and_the_levels_names():
    rng = np.random.default_rng(0)
    table = measured(rows=200).assign(g=rng.choice([*"pqr"], 200), tries=rng.integers(1, 6, 200))
    table["y"] = rng.binomial(table.tries, 0.3 + 0.4 * table.y)
    tables = table, table.iloc[:, ::-1], table.replace({"g": {"p": "z"}})
    first, *others = (
        ogive.fit("y", own, trials="tries", C="cv")._results.validation for own in tables
    )
    for other in others:
        np.testing.assert_allclose(other.scores, first.scores, 1e-3)
