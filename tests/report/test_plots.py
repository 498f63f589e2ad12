import base64
import io
import json
import re
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from oracles import customers, problem
from sklearn.datasets import make_circles
from sklearn.model_selection import train_test_split

import ogive
from ogive import plots
from ogive.cli.demonstration import circles
from ogive.report.charts import Contour, Regions
from ogive.report.render import svg

matplotlib.use("agg")


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.mark.parametrize("threshold", [0.5, 0.3])
def test_the_boundary_lies_at_the_threshold(ax, threshold):
    X, y = problem(columns=2, strength=3)
    model = ogive.LogisticRegression(degree=2, threshold=threshold).fit(X, y)
    assert plots.boundary(model, X, y, ax=ax) is ax
    line = ax.collections[0].get_paths()[0].vertices
    np.testing.assert_allclose(model.predict_proba(line)[:, 1], threshold, atol=1e-3)


def test_convergence_has_a_line_for_each_solver(ax):
    fits = {name: ogive.LogisticRegression(solver=name).fit(*problem()) for name in ("gd", "scg")}
    plots.convergence(fits, ax=ax)
    best = min(min(fit.history_) for fit in fits.values())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["gd", "scg"]
    for line, fit in zip(ax.lines, fits.values(), strict=True):
        np.testing.assert_allclose(best * (1 + line.get_ydata()), fit.history_, rtol=1e-11)


def test_a_curve_is_the_centred_term_over_a_histogram(ax):
    data = customers()
    fit = ogive.fit("churn ~ age + plan", data)
    x, y = plots.curve(fit, "age", data, ax=ax).lines[0].get_data()
    np.testing.assert_allclose(y, fit.coefficients[1].estimate * (x - data.age.mean()), atol=1e-12)
    counts, heights = np.histogram(data.age, 40)[0], np.array([b.get_height() for b in ax.patches])
    np.testing.assert_allclose(heights / heights.sum(), counts / len(data))


def test_a_pair_is_the_centred_product(ax):
    data = customers()
    fit = ogive.fit("churn ~ age * spend", data)
    shades = plots.pair(fit, "age", "spend", data, ax=ax).collections[0].get_array()
    age, spend = (np.linspace(data[c].min(), data[c].max(), 60) for c in ("age", "spend"))
    centred = np.outer(spend, age) - (data.age * data.spend).mean()
    np.testing.assert_allclose(shades, fit.coefficients[3].estimate * centred, atol=1e-9)


def test_labels_are_not_taken_for_mathematics(ax):
    metrics = ogive.fit("churn", customers(classes=("$\\nope{$", "_b"))).metrics
    plots.confusion(metrics, ax=ax).figure.draw_without_rendering()
    assert [int(text.get_text()) for text in ax.texts] == np.ravel(metrics.confusion).tolist()


def test_the_demo_prints_metrics_and_draws(cli):
    rows = {line.split("  ")[0]: line.split() for line in cli("demo").stdout.splitlines()}
    assert rows["Circles, straight"][-6:-4] == ["0.567", "0.400"]
    assert rows["Circles, with squares"][-6:-4] == ["0.900", "0.900"]
    assert rows["AND, straight"][-5] == "1.000"
    assert float(rows["Clouds, straight"][-5]) > 0.8
    page = Path("ogive-demo/boundaries.html").read_text(encoding="utf-8")
    pictures = [base64.b64decode(text) for text in re.findall(r'png;base64,(.*?)"', page)]
    assert len(pictures) == 8
    squares = pyplot.imread(io.BytesIO(pictures[1]))
    centre, corner = squares[60, 60, :3], squares[0, 0, :3]
    assert (to_hex(centre), to_hex(corner)) == ("#e69f00", "#0072b2")


def test_the_demo_has_scikit_learns_circles():
    X, y = make_circles(noise=0.2, factor=0.5, random_state=1)
    expected = train_test_split(X, y, test_size=0.4, random_state=42)
    for ours, theirs in zip(circles(), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_the_pages_contour_of_a_cone_is_a_circle_in_short_pieces():
    x, y = np.linspace(-2, 2, 41), np.linspace(-1.5, 3, 61)
    cone = Contour(np.hypot(*np.meshgrid(x, y)), 1.01)
    across, up = svg.contour_points(Regions(x, y, None, None, [cone]), cone)
    np.testing.assert_allclose(np.hypot(across, up), 1.01, atol=2e-3)
    lengths = np.hypot(across[1::2] - across[::2], up[1::2] - up[::2])
    assert lengths.sum() == pytest.approx(2 * np.pi * 1.01, rel=5e-3)


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
def test_the_notebook_holds_what_it_prints_and_draws(capsys):
    notebook = Path(__file__).parents[2] / "examples" / "circles.ipynb"
    scope = {}
    pyplot.close("all")
    for cell in json.loads(notebook.read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), scope)
            printed = "".join("".join(output.get("text", "")) for output in cell["outputs"])
            assert printed == capsys.readouterr().out
            assert sum("data" in output for output in cell["outputs"]) == len(pyplot.get_fignums())
            pyplot.close("all")
    assert scope["squared"].score(scope["X_test"], scope["y_test"]) == 0.9


def test_paths_and_validation_curves():
    X, y = problem(200, 12, strength=3)
    model = ogive.LogisticRegressionCV(Cs=6, l1_ratios=[0, 1]).fit(X, y)
    curves = plots.validation_curve(model, Figure().subplots()).get_lines()
    np.testing.assert_allclose(
        curves[1].get_xydata().T, [model.Cs_[1], -model.scores_[:, 1].mean(0)]
    )
    path = ogive.regularisation_path(X, y, Cs=6)
    for source, coefs in [
        (path, path.coefs),
        (model, model.coefs_paths_[:, int(model.l1_ratio_), ..., :-1].mean(0)),
    ]:
        ax, largest = plots.path(source, Figure().subplots()), np.abs(coefs).max(axis=0).argmax()
        assert ax.get_legend().get_texts()[0].get_text() == f"x{largest}"
        first_named = ax.lines[12 - 8].get_ydata()  # the others are drawn beneath
        np.testing.assert_allclose(sorted(first_named), sorted(coefs[:, 0, largest]))


@pytest.mark.parametrize("days", [4, 100, 1200, 9000])
def test_an_axis_of_dates_has_a_few_ticks_and_raises_no_warning(ax, days):
    offsets = np.linspace(0, days, 400).astype("timedelta64[D]")
    data = customers().assign(joined=np.datetime64("2000-01-01") + offsets)
    plots.dose_response(ogive.fit("churn ~ joined", data), "joined", ax=ax)
    ax.figure.draw_without_rendering()
    assert 2 <= len(ax.get_xticks()) <= 9
