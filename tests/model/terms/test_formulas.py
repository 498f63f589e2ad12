"""What a formula may say, and what it may not."""

import formulaic
import numpy as np
import pytest
import statsmodels.formula.api as smf
from from_r import FOLDER, TABLE

import ogive
from ogive import FitError, InputError
from ogive.api.options.table import Options
from ogive.api.request_builder import RequestBuilder
from ogive.methods.preparation.formula_terms import formula_columns
from ogive.methods.preparation.problem import build_problem
from ogive.methods.preparation.reading import table_source
from ogive.tables.formats.reader import read_table


@pytest.mark.parametrize(
    "right",
    [
        "x * g + I(z**2)",
        "x:g + np.log(z)",
        "g + h - 1",
        "g + g:h",
        "C(g, contr.treatment('b')) + C(w)",
        "poly(x, 2) + bs(z, df=4)",
        "cr(z, df=4) - 1",
        "C(g, Sum) + C(k, Helmert) + np.maximum(x, 0) + I((x-1)/(2*z)**1e-1)",
    ],
)
def test_names_and_columns_are_formulaics(right):
    matrix, analysis = formulaic.model_matrix(right, TABLE), ogive.fit(f"y ~ {right}", TABLE)
    table = analysis.coefficient_table()
    assert table.term.tolist() == list(matrix.columns)
    scores = matrix.to_numpy() @ table.estimate.to_numpy()
    np.testing.assert_allclose(analysis.decision_function(TABLE), scores, atol=1e-10)


def design_of(formula, table):
    spec, roles = RequestBuilder(Options()).build(formula, table.names)
    source = table_source(table, roles, formula_columns(spec.terms, roles, table.names), True)
    problem = build_problem(spec, source)
    design, places = problem.data.design, problem.source.rows.table.row_indices()
    matrix, terms = design.block(np.arange(design.n_rows)), problem.model_spec.terms
    # Prediction must give each coefficient to the column that it was fitted to.
    coef = np.sin(np.arange(design.width))
    scores = terms.linear_predictors(terms.read(problem.source.rows.table), coef[None])
    np.testing.assert_allclose(scores[:, 0], matrix @ coef, rtol=1e-9, atol=1e-7, err_msg=formula)
    return matrix[:, int(not spec.fit_intercept) :], places


@pytest.mark.parametrize("part", range(4))
def test_generated_formulas_give_the_model_matrix_of_r(part):
    table, lines = read_table(TABLE), (FOLDER / "formulas.tsv").read_text().splitlines()
    assert len(lines) > 400
    for right, rows, products in (line.split("\t") for line in lines[part::4]):
        try:
            matrix, places = design_of(f"y ~ {right}", table)
        except InputError as refusal:
            pytest.fail(f"{right}: {refusal}")
        assert len(matrix) == int(rows), right
        wanted = np.array(products.split(), float)
        found = np.sort(np.cos(places + 1.0) @ matrix)
        np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=1e-7, err_msg=right)


@pytest.mark.parametrize(
    "right",
    [
        "I(x > 0) * z",
        "C(g, Treatment(reference='b')) + C(w, Treatment(2)) + C(k, Treatment(1))",
        "C(g, Sum(omit='a')) * x + C(k, Helmert)",
        "C(g, Diff) + C(k, Poly)",
        "C(g, levels=['c', 'a', 'b']) + standardize(z) + center(x)",
        "np.where(x > 0, z, 0) + np.power(Q('z'), 2) + I((x > 1) | (h == 'u')) + I(~(z > 1))",
    ],
)
def test_what_statsmodels_makes_of_a_formula(right):
    theirs = smf.logit(f"y ~ {right}", TABLE).fit(disp=0, tol=1e-12)
    ours = ogive.fit(f"y ~ {right}", TABLE).coefficient_table()
    assert sorted(ours.estimate) == pytest.approx(sorted(theirs.params), abs=1e-6)


def test_labels_and_the_typography_of_a_paper():
    formula = "d$y \u223c cut(x, c(\u2212Inf, 0, 1, Inf)) + I(g ≠ “a”) + C(k, sum)"
    assert [row.term for row in ogive.fit(formula.replace("\u223c", "~"), TABLE).coefficients] == [
        "Intercept",
        "cut(x, c(-Inf, 0, 1, Inf))[T.(0,1]]",
        "cut(x, c(-Inf, 0, 1, Inf))[T.(1,Inf]]",
        "I(g != 'a')[T.True]",
        "C(k, sum)[S.p]",
        "C(k, sum)[S.q]",
    ]
    assert ogive.fit(formula, TABLE).n == len(TABLE)


@pytest.mark.parametrize(
    ("right", "remark"),
    [
        ("x + x^2", "x ** 2 is just x"),
        ("x * x", "write I(x * x)"),
        ("x / z", "For a ratio"),
        ("x - z", "takes no term away"),
        ("x + z > 1", "one comparison"),
        ("cut(year, c(2001, 2010, 2020))", f"Dropped {(TABLE.year == 2001).sum()} rows outside"),
    ],
)
def test_what_is_rarely_meant_gets_a_remark(right, remark):
    assert sum(remark in said for said in ogive.fit(f"y ~ {right}", TABLE).remarks) == 1


def test_what_is_plainly_meant_gets_none():
    assert not ogive.fit("y ~ (x + z)^2 + g / o - x:z", TABLE).remarks


def test_a_column_called_t_is_not_a_setting():
    table = TABLE.rename(columns={"gappy": "T"})
    assert ogive.fit("y ~ poly(x, 2, raw = T)", table).dropped_rows == 0
    assert ogive.fit("y ~ log(abs(T) + 1)", table).dropped_rows == table["T"].isna().sum()


def test_an_offset_in_the_formula():
    assert (
        ogive.fit("y ~ x + offset(o)", TABLE).loglik == ogive.fit("y ~ x", TABLE, offset="o").loglik
    )


def test_gaps_unseen_levels_and_values_past_the_bands(tmp_path):
    ogive.fit("y ~ I(g == 'a') + C(h, Sum) + cut(z, c(0, 1, 9))", TABLE, out=tmp_path / "m.json")
    model = ogive.load(tmp_path / "m.json")
    rows = {"g": ["b", "new", None, "b"], "h": ["u"] * 4, "z": [1.0, 1.0, 1.0, 9.5]}
    with pytest.warns(ogive.DataWarning):
        scores = model.decision_function(rows)
    assert scores[0] == scores[1]
    assert np.isnan(scores).tolist() == [False, False, True, True]


def test_a_column_that_only_jumps_has_no_slope():
    effects = ogive.fit("y ~ I(x > 0) + z + C(g, Sum)", TABLE).marginal_effects()
    plain = ogive.fit("y ~ up + z + g", TABLE.assign(up=1 * (TABLE.x > 0))).marginal_effects()
    np.testing.assert_allclose(
        effects.select_dtypes("number"), plain.select_dtypes("number")[1:], rtol=1e-5
    )


def test_a_slope_is_not_taken_across_a_step():
    on, between = (ogive.fit(f"y ~ w * I(w > {cut})", TABLE).marginal_effects() for cut in (2, 2.5))
    np.testing.assert_allclose(
        on.select_dtypes("number"), between.select_dtypes("number"), rtol=1e-5
    )


def test_two_curves_that_interact_predict_as_they_were_fitted():
    analysis = ogive.fit("y ~ ns(x, 2) * poly(z, 3)", TABLE)
    chances = analysis.predict_proba(TABLE)[np.arange(len(TABLE)), TABLE.y]
    assert np.log(chances).sum() == pytest.approx(analysis.loglik)


def test_cells_beside_an_intercept_keep_their_errors():
    found = ogive.fit("y ~ g:h", TABLE).coefficient_table().se
    cells = TABLE.assign(cell=TABLE.g + TABLE.h)
    assert sorted(found) == pytest.approx(
        sorted(ogive.fit("y ~ C(cell, ref='cv')", cells).coefficient_table().se)
    )


def test_logic_keeps_the_rows_that_a_gap_does_not_leave_open(tmp_path):
    formula = "y ~ I(gappy > 0 | x > 0) + ifelse(z > 1, gappy, 0)"
    analysis = ogive.fit(formula, TABLE, report=tmp_path / "page.html")
    is_known = TABLE.gappy.notna() | ((TABLE.x > 0) & (TABLE.z <= 1))
    assert analysis.n == is_known.sum() > TABLE.gappy.notna().sum()
    assert ogive.evaluate(analysis, TABLE).metrics.log_loss == pytest.approx(
        analysis.metrics.log_loss
    )
    assert np.isfinite(analysis.marginal_effects().select_dtypes("number")).all(axis=None)


def test_a_level_that_was_left_out_is_not_scored():
    analysis = ogive.fit("y ~ factor(g, levels = c('a', 'b'))", TABLE)
    assert np.isnan(analysis.decision_function(TABLE)).tolist() == (TABLE.g == "c").tolist()


@pytest.mark.parametrize("coded", ["factor(w)", "ordered(w)", "poly(w, 3)"])
def test_separation_is_found_under_any_coding(coded):
    assert "Firth" in ogive.fit(f"y ~ {coded}", TABLE.assign(y=TABLE.y * (TABLE.w != 3))).method


def test_separation_is_found_where_a_coding_repeats_values_but_for_rounding():
    counts = np.repeat(np.arange(1, 7), [99, 81, 36, 18, 6, 8])
    table = {"parity": counts, "y": (np.arange(len(counts)) % 3 == 0) | (counts == 5)}
    assert "Firth" in ogive.fit("y ~ ordered(parity)", table).method


def test_dates_and_truths_compare_as_they_are_written():
    days = np.datetime64("2020-01-01") + np.arange(len(TABLE))
    table = TABLE.assign(day=days.astype(str), up=np.where(TABLE.x > 0, "TRUE", "FALSE"))
    found = ogive.fit("y ~ I(day >= '2020-03-01') + I(!up & z > 1)", table)
    plain = TABLE.assign(late=TABLE.index >= 60, both=(TABLE.x <= 0) & (TABLE.z > 1))
    assert found.loglik == pytest.approx(ogive.fit("y ~ late + both", plain).loglik)


def test_awkward_names():
    table = TABLE.rename(
        columns={"y": "the y", "x": "a^b `c", "z": "z.mm", "g": "class", "o": "x (cm)"}
    )
    formula = "`the y` ~ log(z.mm) + I(`x (cm)`^2) + C(`class`, ref='c')"
    plain = ogive.fit("y ~ log(z) + I(o**2) + g", TABLE)
    assert ogive.fit(formula, table).loglik == pytest.approx(plain.loglik)


def test_a_dot_is_every_unclaimed_column():
    analysis = ogive.fit(
        "y ~ . - z", TABLE[["x", "y", "z", "h", "w", "id"]], weights="w", ignore="id"
    )
    assert [row.term for row in analysis.coefficients] == ["Intercept", "x", "h[T.v]"]


def test_a_number_does_not_become_a_category_unasked():
    with pytest.raises(InputError, match="'w' both as a number and as a category"):
        ogive.fit("y ~ w + C(w):x", TABLE)


def test_only_used_columns_drop_rows():
    assert ogive.fit("y ~ x", TABLE).dropped_rows == 0
    assert ogive.fit("y ~ log(z) + gappy", TABLE).dropped_rows == TABLE.gappy.isna().sum() > 0


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ print(x)", "'print'"),
        ("y ~ I(x[0])", "needs \\) at '\\['"),
        ("y ~ I(0 < x < 1)", "& between two comparisons"),
        ("y ~ I(g = 'a')", "no argument 'g'"),
        ("y ~ I(g == 'd')", "'d' is not a level"),
        ("y ~ I(g == c('a', 'b'))", "%in%"),
        ("y ~ I(g > 'a')", "'g' is a category"),
        ("y ~ relevel(factor(w), 7)", "position"),
        ("y ~ C(g, contr.sum(4))", "3 levels, not 4"),
        ("y ~ C(g, wavy)", "no coding wavy"),
        ("y ~ cut(x, c(0, 0, 1))", "different breaks"),
        ("y ~ cut(x, 1:1e9)", "limit"),
        ("y ~ I(" + "sign(" * 25 + "x" + ")" * 26, "limit"),
        ("y ~ . - zz", "no column 'zz'"),
        ("y ~ relevel(ordered(w), 2)", "ordered factor"),
        ("y ~ factor(g, levels = 0:2)", "whose levels are 'a'"),
        ("I(g == 1) ~ x", "whose levels are 'a'"),
        ("y ~ 2 * x", "inside I"),
        ("I(x > mean(x)) ~ z", "would change with the rows"),
        ("I(xx > 0) ~ z", "no column 'xx'"),
        ("I(x > 0) ~ x + z", "both sides"),
        ("y ~ log(x)", "log.x. has no finite value in row 1, where 'x' is -0.63"),
        ("y ~ log(g)", "'g' is a category"),
        ("y ~ xx", "no column 'xx'"),
        ("y ~ y + x", "both sides"),
        ("y + x ~ z", "one column"),
        ("y ~ x +", "cannot be read"),
        ("y ~ x z", "backticks"),
        ("y ~ C(g, ref='d')", "'d' is not a level"),
        ("y ~ poly(w, 4)", "5 distinct"),
        ("y ~ bs(x, df=1000)", "df must be"),
        ("y ~ " + "*".join(f"v{k}" for k in range(40)), "limit"),
        ("y ~ " + "(" * 40 + "x" + ")" * 40, "limit"),
        ("y ~ I(" + "x + " * 5000 + "x)", "limit|cannot be read"),
        ("y ~ " + "x + " * 20_000 + "x", "limit"),
    ],
    ids=lambda text: text[:24],
)
def test_refusals_name_the_cause(formula, cause):
    with pytest.raises(InputError, match=cause):
        ogive.fit(formula, TABLE)


def test_no_text_is_run(tmp_path):
    witness = tmp_path / "ran"
    call = f"open({str(witness)!r}, 'w')"
    for factor in (
        call,
        f"I({call})",
        f"C(g, ref={call})",
        f"bs(x, knots=[{call}])",
        f"{{{call}}}",
    ):
        with pytest.raises(InputError):
            ogive.fit(f"y ~ {factor}", TABLE)
    assert not witness.exists()


def test_damaged_formulas_give_a_refusal_or_a_fit():
    rng, fitted = np.random.default_rng(0), 0
    whole = ["y ~ x * g + I(z ** 2) - 1", "y ~ C(g, ref='b') : poly(`x`, 2)", "y ~ bs(z, df=4) + h"]
    whole += ["I(y > 0) ~ cut(x, c(-1, 0, 2:3)) + I(g %in% c('a') & z < 1) + C(h, Sum)"]
    parts = [*"~+-*:/^().,`'\"[]{}=|%0129 \n\\xyé", "**", "1e999", "log(", "knots=", "\0"]
    for _ in range(1500):
        text = list(rng.choice(whole))
        for place in rng.integers(0, len(text), rng.integers(1, 4)):
            text[place] = text[place] * int(rng.integers(2)) + rng.choice(["", *parts])
        try:
            analysis = ogive.fit("".join(text), TABLE[["y", "x", "z", "g", "h"]])
        except (InputError, FitError):
            continue
        fitted += 1
        assert np.isfinite(analysis.predict_proba(TABLE)).all(axis=1).sum() == analysis.n
    assert 50 < fitted < 1400
