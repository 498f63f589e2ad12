"""The work of ``ogive demo``: what a straight decision boundary cannot do, and what mends it.

It fits straight, curved and network models to small data sets of two inputs (two circles, two
clouds, AND and XOR), and draws each model's boundary on one HTML page.
"""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, Final, NamedTuple

import numpy as np

from ogive._util.arrays import Array, Floats, Ints
from ogive._util.errors import DataWarning, InputError
from ogive.api import entry
from ogive.api.evaluation import evaluate
from ogive.report.blocks import Paragraph, Row, Section, Table
from ogive.report.charts import Chart, Charts, Series
from ogive.report.fit_charts import boundary_chart
from ogive.report.render.html import Page, write_html
from ogive.report.render.text import as_text

#: The four corners of the unit square, and the exclusive or of their coordinates.
XOR: Final = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]), np.array([0, 1, 1, 0])
_NAMES: Final = "x0", "x1"
_STRAIGHT: Final = "y ~ x0 + x1"
#: The number of grid points along each axis of a chart.
_RESOLUTION: Final = 120


class Split(NamedTuple):
    """A data set's training and test rows. Each X has shape (n_rows, 2), and each y is 0 or 1."""

    X: Floats
    X_test: Floats
    y: Ints
    y_test: Ints


def circles() -> Split:
    """A noisy circle inside another: scikit-learn's `make_circles` with the seed 1."""
    random = np.random.RandomState(1)
    angles = np.linspace(0, 2 * np.pi, 50, endpoint=False)
    outer = np.column_stack([np.cos(angles), np.sin(angles)])
    order = random.permutation(100)
    X = np.vstack([outer, 0.5 * outer])[order] + random.normal(scale=0.2, size=(100, 2))
    return _split(X, order // 50)


def _clouds() -> Split:
    """Two normal clouds that overlap a little."""
    random = np.random.RandomState(1)
    X = np.repeat([[-1, -0.6], [1, 0.6]], 50, axis=0) + random.normal(size=(100, 2))
    order = random.permutation(100)
    return _split(X[order], order // 50)


def _split(X: Floats, y: Ints) -> Split:
    """Set 40 of the rows aside for testing, always the same ones."""
    test, training = np.split(np.random.RandomState(42).permutation(len(y)), [40])
    return Split(X[training], X[test], y[training], y[test])


def _columns(X: Floats) -> dict[str, Array]:
    """Name the two columns of X, as `ogive.fit` needs."""
    return dict(zip(_NAMES, X.T, strict=True))


def run(folder: Path) -> tuple[str, Path]:
    """Fit the models, and draw their boundaries on a page in `folder`.

    Returns the table of their metrics as text, and the page's path.
    """
    corners, xor_classes = XOR
    and_classes = np.array([0, 0, 0, 1])
    xor = Split(corners, corners, xor_classes, xor_classes)
    panels: list[tuple[str, Split, str, dict[str, Any]]] = [
        ("Circles, straight", circles(), _STRAIGHT, {}),
        ("Circles, with squares", circles(), f"{_STRAIGHT} + I(x0**2) + I(x1**2)", {}),
        ("Circles, found curves", circles(), "y", {"auto": True}),
        ("Circles, network", circles(), "y", {"hidden": 16}),
        ("Clouds, straight", _clouds(), _STRAIGHT, {}),
        ("AND, straight", Split(corners, corners, and_classes, and_classes), _STRAIGHT, {"C": 100}),
        ("XOR, straight", xor, _STRAIGHT, {}),
        ("XOR, network", xor, "y", {"hidden": 16}),
    ]
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # of rows out of range
        rows, charts = zip(*(_panel(*panel) for panel in panels), strict=True)
    header = ["Model", "Train accuracy", "Test accuracy", "Precision", "Recall", "F1", "Log-loss"]
    note = "The last four columns are on the test rows. For AND and XOR, four points are both sets."
    table = Table(header, rows, note=note, source="both sets of rows")
    lead = Paragraph(
        "The solid line is where a model changes its answer, and the shading is how sure it is. "
        "A straight line cannot part two circles, or XOR. Curved terms or a hidden layer can.",
        "lead",
    )
    sections = [Section("boundaries", "", [lead, Charts(charts, "the test rows"), table])]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    path = folder / "boundaries.html"
    write_html(Page("Decision boundaries", "Decision boundaries", sections), path)
    return as_text([Section("metrics", "", [table])]), path


def _panel(name: str, data: Split, formula: str, options: dict[str, Any]) -> tuple[Row, Chart]:
    """Fit one model. Returns its row of metrics, and a chart of its boundary and the test rows."""
    fit = entry.fit(formula, _columns(data.X) | {"y": data.y}, **options)
    test = evaluate(fit, _columns(data.X_test) | {"y": data.y_test}).metrics
    metrics = (
        fit.metrics.accuracy,
        test.accuracy,
        test.precision,
        test.recall,
        test.f1,
        test.log_loss,
    )

    def predict(X: Floats) -> tuple[Floats, Array]:
        return fit.predict_proba(_columns(X)), fit.predict(_columns(X))

    chart = boundary_chart(predict, fit.classes_, _NAMES, data.X_test, data.y_test, _RESOLUTION)
    chart = replace(chart, title=name, note=f"Accuracy {test.accuracy:.2f}.")
    if np.ptp(predict(data.X_test)[1]) == 0:  # the fit has no boundary in sight
        line, accuracy = _best_line(data.X_test, data.y_test)
        note = f"{chart.note} The best line gets {accuracy:.0%} of these."
        chart = replace(chart, series=[*chart.series, line], note=note)
    return Row(name, [f"{value:.3f}" for value in metrics]), chart


def _best_line(X: Floats, y: Ints) -> tuple[Series, float]:
    """Find the straight line that classifies most points rightly, and its accuracy.

    It tries 360 directions, and along each a cut midway between every two neighbouring points.
    """
    angles = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    normals = np.column_stack([np.cos(angles), np.sin(angles)])
    projections = normals @ X.T  # (directions, points)
    ordered = np.sort(projections, axis=1)
    cuts = (ordered[:, 1:] + ordered[:, :-1]) / 2  # (directions, points - 1)
    accuracies = ((projections[:, None] > cuts[..., None]) == y).mean(axis=2)
    # Of equally good lines, the one with most room on either side.
    best = np.unravel_index(np.argmax(accuracies + 1e-6 * np.diff(ordered)), cuts.shape)
    normal = normals[best[0]]
    direction = normal[::-1] * [-1, 1]
    ends = cuts[best] * normal + np.outer([-1, 1], 2 * np.abs(X).max() * direction)
    return Series("Best line", ends[:, 0], ends[:, 1], "guide"), float(accuracies[best])
