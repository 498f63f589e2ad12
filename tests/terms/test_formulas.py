"""What a formula may say, and what it may not."""

import formulaic
import numpy as np
import pytest
from from_r import TABLE

import ogive
from ogive import FitError, InputError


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
    ],
)
def test_names_and_columns_are_formulaics(right):
    matrix, analysis = formulaic.model_matrix(right, TABLE), ogive.fit(f"y ~ {right}", TABLE)
    table = analysis.coefficient_table()
    assert table.term.tolist() == list(matrix.columns)
    scores = matrix.to_numpy() @ table.estimate.to_numpy()
    np.testing.assert_allclose(analysis.decision_function(TABLE), scores, atol=1e-10)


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
    with pytest.raises(InputError, match="'w' both as a number and as the category C"):
        ogive.fit("y ~ w + C(w):x", TABLE)


def test_only_used_columns_drop_rows():
    assert ogive.fit("y ~ x", TABLE).dropped_rows == 0
    assert ogive.fit("y ~ log(z) + gappy", TABLE).dropped_rows == TABLE.gappy.isna().sum() > 0


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ print(x)", "'print'"),
        ("y ~ I(x > 0)", "x > 0"),
        ("y ~ I(x[0])", "x\\[0\\]"),
        ("y ~ log(x)", "log.x. has no finite value in row 1, where 'x' is -0.63"),
        ("y ~ log(g)", "'g' is a category"),
        ("y ~ xx", "no column 'xx'"),
        ("y ~ y + x", "both sides"),
        ("y + x ~ z", "one column"),
        ("y ~ x +", "cannot be read"),
        ("y ~ x | z", "cannot be read"),
        ("y ~ C(g, ref='d')", "'d' is not a level"),
        ("y ~ poly(w, 4)", "5 distinct"),
        ("y ~ bs(x, df=1000)", "df must be"),
        ("y ~ x + offset(o)", "option offset"),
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
        assert np.isfinite(analysis.predict_proba(TABLE)).all()
    assert 50 < fitted < 1400
