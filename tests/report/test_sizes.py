"""What a reader sees on a desktop, on a phone and on paper."""

import re

import numpy as np
import pandas as pd
import pytest
from oracles import PENGUINS, customers
from scipy.special import expit

import ogive
from ogive.report.formatting import percent

SIZES = {"desktop": (1280, 800), "phone": (360, 740), "print": (673, 1002)}  # A4, less its margins

# What sticks out of the page or of its own box, and which labels of an axis touch.
MISFITS = """(isPrint) => {
    const width = document.documentElement.clientWidth, found = [];
    const box = (one) => one.getBoundingClientRect();
    for (const one of document.querySelectorAll("main *:not(svg *, option)")) {
        if (!one.checkVisibility() || (!isPrint && one.closest(".scroll *"))) continue;
        if (box(one).right > width + 0.5 || box(one).left < -0.5) found.push(one.outerHTML);
        const holdsText = one.matches("th, td:not(.track), h3, p, dd, .level");
        if (holdsText && one.scrollWidth > one.clientWidth + 1) found.push(one.outerHTML);
        const next = one.nextElementSibling;
        if (one.matches(".x-tick, .track span") && next?.matches(".x-tick, .track span")) {
            if (box(one).right > box(next).left) found.push(one.parentElement.innerText);
        }
    }
    return found.map((text) => text.slice(0, 200));
}"""


@pytest.fixture(params=SIZES)
def see(request, show):
    """Open a report at one size, in which everything must fit."""
    (width, height), is_print = SIZES[request.param], request.param == "print"

    def opened(result):
        page = show(result, viewport={"width": width, "height": height})
        if is_print:
            page.emulate_media(media="print")
            page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert page.evaluate(MISFITS, is_print) == []
        return page

    return opened


def texts(page, selector):
    return page.locator(selector).filter(visible=True).all_inner_texts()


def drawn(rng, scores):
    return rng.random(len(scores)) < expit(scores)


def use_control(page, act):
    """Paper shows what was chosen on the screen."""
    is_print = page.evaluate("matchMedia('print').matches")
    page.emulate_media(media="screen")
    act()
    page.emulate_media(media="print" if is_print else "screen")


@pytest.fixture(scope="module")
def kinds():
    rng = np.random.default_rng(0)
    table = customers(600).assign(group=np.arange(600) // 6, trials=9)
    plain = table.drop(columns=["group", "trials"])
    grades = customers(600, classes=("a", "b", "c"))
    counts = table.assign(k=rng.binomial(9, expit(table.age / 40 - 1)))
    return [
        ogive.fit("sex", PENGUINS, holdout=0.3),
        ogive.fit("species", PENGUINS, C=1.0),
        ogive.fit("sex", PENGUINS, auto=True),
        ogive.fit("species", PENGUINS, hidden=2),
        ogive.fit("churn", plain, scorecard=True, holdout=0.3),
        ogive.fit("churn", grades, multiclass="ordinal", order=["a", "b", "c"], contrast="plan"),
        ogive.fit("churn ~ age + plan", table, matched="group"),
        ogive.fit("churn ~ age + (1 | group)", table),
        ogive.fit("k ~ age", counts, trials="trials"),
        ogive.fit("churn ~ rcs(age, 3) + plan", table, contrast="plan", curve="age", crude=True),
        ogive.evaluate(ogive.fit("churn", plain), customers(seed=1)),
    ]


@pytest.mark.slow
def test_each_kind_of_model_opens_on_its_figures_and_picture_and_has_contents(see, kinds):
    for result in kinds:
        page = see(result)
        screen = page.viewport_size["height"]
        for part in (".lead", ".figures", ".overview svg"):
            box = page.locator(part).filter(visible=True).first.bounding_box()
            assert box["y"] + box["height"] < screen
        links = page.locator("nav a").evaluate_all("all => all.map(a => [a.hash, a.innerText])")
        assert [page.inner_text(f"{place} h2") for place, _ in links] == [name for _, name in links]
        assert len(links) == page.locator("section h2").count()
        assert page.locator("figure").count() == page.locator("figure .source").count() > 3


@pytest.mark.slow
def test_a_rare_level_sets_the_range_and_a_rare_outcome_leads_with_ranking(see):
    rng = np.random.default_rng(0)
    shop = np.append(rng.integers(0, 14, 6000), [14] * 120)
    y = rng.random(6120) < np.where(shop == 14, 0.5, 0.05)
    table = pd.DataFrame({"shop": [f"s{k}" for k in shop], "y": y})
    fit = ogive.fit("y ~ shop", table, holdout=0.3)
    page, p = see(fit), fit.predict_proba(table)[:, 1]
    low, high = percent(p.min()), percent(p.max())
    assert re.fullmatch(rf"{low} for s\d+ → {high} for s14", *texts(page, ".ends"))
    assert re.search(rf"is {high} \(.*?\) where shop is s14, and {low} ", page.inner_text("#says"))
    assert texts(page, ".figures dt") == ["AUC", "Riskiest decile", "Calibration slope"]
    assert texts(page, "#performance h3")[:2] == ["ROC curve", "Calibration"]
    assert texts(page, "#performance tbody th")[0] == "AUC"


@pytest.mark.slow
def test_long_names_that_differ_in_the_middle_stay_apart(see):
    rng = np.random.default_rng(0)
    form = "In the last twelve months, how often did you or a member of your household {} because "
    form += "there was not enough money for food, as far as you can remember it today?"
    first, second = form.format("skip a meal"), form.format("borrow")
    levels = [f"Strongly agree with statement {k} of the long second part" for k in "ABC"]
    table = pd.DataFrame(rng.normal(size=(500, 2)), columns=[first, second])
    table["view"], table["y"] = rng.choice(levels, 500), drawn(rng, table[first] - table[second])
    table.loc[:9, [first, second]] = np.nan
    page = see(ogive.fit("y", table, missing="fill"))
    for part in (".ranges b", ".statements h3", "#effects h3"):
        assert sorted(texts(page, part)) == sorted([first, second, "view"])
    assert texts(page, ".level") == levels
    assert len(set(terms := texts(page, ".forest tbody th"))) == len(terms)
    assert all(name in page.inner_text("#data") for name in (first, second))


@pytest.fixture(scope="module")
def many_pairs():
    rng = np.random.default_rng(0)
    X, (first, second) = rng.normal(size=(6000, 7)), np.triu_indices(7, 1)
    y = drawn(rng, 0.4 * (X[:, first] * X[:, second]).sum(axis=1))
    return ogive.fit("y", pd.DataFrame(X).add_prefix("x").assign(y=y), auto=True)


@pytest.mark.slow
def test_every_pair_that_was_found_is_drawn(see, many_pairs):
    page = see(many_pairs)
    if not page.evaluate("matchMedia('print').matches"):
        page.click("summary")
    pairs = {frozenset(own.columns) for own in many_pairs.findings if own.kind == "pair"}
    assert len(pairs) >= 17
    assert {frozenset(title.split(", by ")) for title in texts(page, "#effects h3")} >= pairs
    assert page.locator("#coefficients").count() == 0


@pytest.mark.slow
def test_the_lines_show_an_interaction_that_few_of_the_partners_values_have(see):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 8000))
    site = np.minimum(rng.geometric(0.3, 8000), 9)
    table = pd.DataFrame({"x": x, "z": z, "site": [f"s{k}" for k in site]})
    for formula, acts in [("x * site", site == 8), ("x * I(z > 1.7)", z > 1.7)]:
        page = see(ogive.fit(f"y ~ {formula}", table.assign(y=drawn(rng, 3 * x * acts))))
        chart = page.locator("#effects figure").filter(has_text="x, by")
        heights = chart.locator("polyline").evaluate_all("all => all.map(l => l.getBBox().height)")
        assert max(heights) > 80
        assert min(heights) < 15


@pytest.fixture(scope="module")
def sixteen():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    y = (X @ rng.normal(size=(3, 16)) / 2 + rng.gumbel(size=(4000, 16))).argmax(axis=1)
    kind = [f"Department of subject {k:02} and related studies" for k in y]
    table = pd.DataFrame(X).add_prefix("x").assign(kind=kind, times=5000, sex=X[:, 0] > X[:, 1])
    return ogive.fit("kind", table, weights="times", contrast="sex")


@pytest.mark.slow
def test_sixteen_classes_fit_and_every_section_follows_the_choice(see, sixteen):
    page, names = see(sixteen), sixteen.classes
    matrix = page.locator("table").filter(has_text="Actual \\ predicted")
    assert matrix.locator("td").all_inner_texts() == [
        f"{n:,}" for n in np.ravel(sixteen.metrics.confusion)
    ]
    for k in (3, 15):
        use_control(page, lambda k=k: page.select_option("#class", label=names[k]))
        for section in ("summary", "says", "paper", "effects", "coefficients", "performance"):
            (text,) = texts(page, f"#{section} [data-class]")
            assert [name for name in names[1:] if name in text] == [names[k]]
        assert [names[k] in row for row in texts(page, ".chosen th")] == [True, True]


@pytest.mark.slow
def test_gaps_are_told_in_the_users_columns_and_dates(see):
    table = customers()
    table["joined"] = pd.Timestamp("2022-01-01") + pd.to_timedelta(np.arange(400) % 2 * 2, "D")
    table.loc[:19, "joined"], table.loc[:39, "age"] = pd.NaT, np.nan
    fit = ogive.fit("churn ~ bs(age, df=4) + joined + plan", table, missing="fill")
    filled = "Filled 20 missing values in 'joined' with 2022-01-0[12],"
    assert re.search(filled, see(fit).inner_text("#data"))
    page = see(ogive.evaluate(fit, table))
    done = page.inner_text("#data")
    assert re.search(
        "missing values in 'joined', 5% of the rows, were taken as 2022-01-0[12],", done
    )
    assert (
        f"missing values in 'age', 10% of the rows, were taken as {table.age.mean():.6g}," in done
    )
    assert not re.search(r"as they came|\[missing\]|bs\(|18,?99\d", page.inner_text("main"))


@pytest.mark.slow
def test_the_lowest_cost_is_that_of_all_thresholds(see):
    table = customers(3000).assign(times=np.arange(3000) % 3 + 1)
    fit = ogive.fit("churn", table, weights="times")
    page, p = see(fit), fit.predict_proba(table)[:, 1]
    events, weights = (table.churn == "yes").to_numpy(), table.times.to_numpy()

    def cost(threshold, alarm, miss):
        return weights @ np.where(p >= threshold, alarm * ~events, miss * events)

    for alarm, miss in [(1, 1), (1, 7), (3, 1), (1, 1000), (1000, 1)]:
        page.fill("#cost-fp", str(alarm))
        page.fill("#cost-fn", str(miss))
        use_control(page, lambda: page.click("#cheapest"))
        threshold = float(page.inner_text("[data-shows=threshold]"))
        assert cost(threshold, alarm, miss) == min(cost(t, alarm, miss) for t in [*p, 2])
        assert page.inner_text("[data-shows=tp]") == f"{weights @ (events & (p >= threshold)):,}"
