"""The report in Chromium."""

from dataclasses import replace

import numpy as np
import pytest
from oracles import customers

import ogive
from ogive.inference.metrics import measure
from ogive.report.formatting import count

# Sets each stop as a drag would, and collects what the page then shows.
EVERY_STOP = """() => {
    const slider = document.getElementById("slider"), seen = [];
    for (let stop = 0; stop <= slider.max; stop++) {
        slider.value = stop;
        slider.dispatchEvent(new Event("input"));
        const cells = [...document.querySelectorAll("[data-shows]")];
        seen.push(Object.fromEntries(cells.map(cell => [cell.dataset.shows, cell.innerText])));
    }
    return seen;
}"""


def shown(page, name):
    return page.inner_text(f"[data-shows={name}]")


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 0.3125, "ignore": ["times", "survey"]},
        {"weights": "times", "positive": "no", "ignore": "survey"},
        {"sampling_weights": "survey", "ignore": "times"},
    ],
)
def test_the_slider_gives_the_counts_of_the_library_at_every_stop(show, options):
    rng = np.random.default_rng(0)
    data = customers().assign(times=rng.integers(1, 40, 400), survey=rng.uniform(0.2, 5, 400))
    fit = ogive.fit("churn", data, **options)
    page = show(fit)
    assert float(shown(page, "threshold")) == fit.model.threshold
    seen, scores = page.evaluate(EVERY_STOP), fit.model.linear_predictors(data)
    labels = (data.churn == "yes").to_numpy(int)
    weights = fit.model.weights and data[fit.model.weights].to_numpy(float)
    own = measure(fit.model, scores, labels, weights)
    np.testing.assert_allclose(own.confusion, ogive.evaluate(fit, data).metrics.confusion)
    assert len({stop["threshold"] for stop in seen}) > 100
    for stop in seen:
        model = replace(fit.model, threshold=float(stop["threshold"]))
        metrics = measure(model, scores, labels, weights)
        tn, fp, fn, tp = np.ravel(metrics.confusion)[:: 1 if model.family.event else -1].tolist()
        assert [stop[cell] for cell in ("tn", "fp", "fn", "tp")] == [*map(count, (tn, fp, fn, tp))]
        assert stop["recall"] == f"{metrics.recall:.1%}"
        assert stop["precision"] == (f"{metrics.precision:.1%}" if tp + fp else "undefined")


def test_the_keyboard_moves_the_slider_over_held_out_rows_and_costs_can_be_edited(show):
    fit = ogive.fit("churn", customers(), holdout=0.3)
    page, ((_, fp), (fn, tp)) = show(fit), fit.holdout.confusion
    page.fill("#cost-fn", "4")
    assert shown(page, "tp") == str(tp)
    assert float(shown(page, "cost")) == pytest.approx((fp + 4 * fn) / fit.holdout.n, rel=5e-3)
    assert "threshold of 0.2." in page.inner_text("#advice")
    page.press("#slider", "ArrowRight")
    assert shown(page, "threshold") == "0.51"
    lowest = min(float(stop["cost"]) for stop in page.evaluate(EVERY_STOP))
    page.click("#cheapest")
    assert float(shown(page, "cost")) <= lowest
    page.fill("#cost-fp", "-1")
    assert (shown(page, "cost"), page.is_disabled("#cheapest")) == ("undefined", True)


def test_without_scripts_the_page_shows_the_threshold_of_the_model(show):
    fit = ogive.fit("churn", customers())
    page = show(fit, java_script_enabled=False)
    assert shown(page, "fp") == str(fit.metrics.confusion[0][1])
    assert page.is_disabled("#slider")


@pytest.mark.parametrize("classes", [2, 3])
def test_text_from_users_stays_text(show, classes):
    marks = "</script><u>\"'&amp; $x$ {{7*7}} {0} {% x %}"
    data = customers(classes=[f"{k}{marks}" for k in range(classes)])
    data = data.assign(plan=data.plan + marks).add_suffix(marks)
    page = show(ogive.fit("churn" + marks, data, degree=2))
    assert page.locator("u").count() == 0
    assert page.title() == "Model of churn" + marks
    for section, name in [("says", "age"), ("coefficients", "basic"), ("effects", "spend")]:
        assert name + marks in page.inner_text(f"#{section}")
    assert "1" + marks in page.inner_text("#threshold" if classes == 2 else "#performance")
