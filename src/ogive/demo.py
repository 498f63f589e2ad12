"""What a straight boundary can and cannot do, and what mends it, fitted afresh each time."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.datasets import make_blobs, make_circles
from sklearn.model_selection import train_test_split

from ogive import plots
from ogive.arrays import Floats, Ints
from ogive.errors import InputError
from ogive.estimators import AutoLogisticRegression, LogisticRegression, NeuralNetwork
from ogive.files import replacing
from ogive.metrics import measure
from ogive.model import as_model
from ogive.report.layout import TextTable

XOR = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]), np.array([0, 1, 1, 0])


def circles() -> list[Any]:
    """The training rows, the test rows, and their classes."""
    X, y = make_circles(noise=0.2, factor=0.5, random_state=1)
    return list(train_test_split(X, y, test_size=0.4, random_state=42))


def _clouds() -> list[Any]:
    X, y = make_blobs(100, centers=[(-1, -0.6), (1, 0.6)], cluster_std=1.0, random_state=1)
    return list(train_test_split(X, y, test_size=0.4, random_state=42))


def _draw_best_line(axes: Axes, X: Floats, y: Ints) -> None:
    """Where the fit has no boundary in sight, the line that gets most of the points right."""
    angles = np.linspace(0, 2 * np.pi, 360, endpoint=False)
    normals = np.column_stack([np.cos(angles), np.sin(angles)])
    along = normals @ X.T
    ordered = np.sort(along, axis=1)
    cuts, room = (ordered[:, 1:] + ordered[:, :-1]) / 2, np.diff(ordered, axis=1)
    right = ((along[:, None] > cuts[..., None]) == y).mean(axis=2)
    best = np.unravel_index(np.argmax(right + 1e-6 * room), right.shape)
    normal = normals[best[0]]
    point = cuts[best] * normal
    axes.autoscale(False)
    axes.axline(tuple(point), tuple(point + normal[::-1] * [-1, 1]), color="black", linestyle="--")
    axes.set_xlabel(f"Dashed: the best line gets {right[best]:.0%} of these")


def run(folder: Path) -> tuple[str, Path]:
    """Fit the models and draw their boundaries. Returns their metrics and the picture's path."""
    gates = {"AND": np.array([0, 0, 0, 1]), "XOR": XOR[1]}
    tables = {name: [XOR[0], XOR[0], y, y] for name, y in gates.items()}
    tables |= {"Clouds": _clouds(), "Circles": circles()}
    panels = [
        ("Circles", "straight", LogisticRegression(C=np.inf)),
        ("Circles", "with squares", LogisticRegression(C=np.inf, degree=2, interactions=False)),
        ("Circles", "found curves", AutoLogisticRegression()),
        ("Circles", "network", NeuralNetwork()),
        ("Clouds", "straight", LogisticRegression(C=np.inf)),
        ("AND", "straight", LogisticRegression(C=100)),
        ("XOR", "straight", LogisticRegression(C=np.inf)),
        ("XOR", "network", NeuralNetwork()),
    ]
    figure, rows = Figure(figsize=(14, 7.8), layout="constrained"), []
    for k, (table, kind, model) in enumerate(panels):
        (X, X_test, y, y_test), name = tables[table], f"{table}, {kind}"
        fitted = as_model(model.fit(X, y))
        unseen = measure(fitted, fitted.scores(X_test), y_test)
        figures = [unseen.accuracy, unseen.precision, unseen.recall, unseen.f1, unseen.log_loss]
        rows.append([name, *(f"{value:.3f}" for value in (model.score(X, y), *figures))])
        axes = plots.boundary(
            model, X_test, y_test, ax=figure.add_subplot(2, 4, k + 1), legend=not k
        )
        points = "all four points" if table in gates else "test points"
        axes.set(title=f"{name}\n{points}, accuracy {unseen.accuracy:.2f}", box_aspect=1)
        if np.ptp(model.predict(X_test)) == 0:
            _draw_best_line(axes, X_test, y_test)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    with replacing(picture := folder / "boundaries.png") as file:
        figure.savefig(file, format="png", dpi=100)
    header = ["Model", "Train accuracy", "Test accuracy", "Precision", "Recall", "F1", "Log-loss"]
    note = "The last four columns are on the test rows. For AND and XOR, four points are both sets."
    return "\n".join(TextTable("", header, rows, note).lines()), picture
