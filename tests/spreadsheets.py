"""LibreOffice, in which to recalculate exported workbooks."""

import os
import shutil
import subprocess
from typing import NamedTuple

import numpy as np
import openpyxl
import pytest

import ogive
from ogive.model.model import as_model


def converted(paths, folder):
    """Open some workbooks in one run of LibreOffice, and return the copies that it saves."""
    if (binary := shutil.which("soffice")) is None:
        if os.environ.get("OGIVE_REQUIRE_LIBREOFFICE"):
            pytest.fail("OGIVE_REQUIRE_LIBREOFFICE is set, but there is no soffice on PATH.")
        pytest.skip("there is no soffice on PATH")
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    out = folder / "recalculated"
    command = [binary, profile, "--headless", "--convert-to", "xlsx", "--outdir", out, *paths]
    subprocess.run(command, check=True, capture_output=True, timeout=600)
    return [out / path.name for path in paths]


def pasted(model, columns, path, rows=None):
    """Export a model and put cells under its headings. By default one empty row is left."""
    n_rows = max(map(len, columns.values()))
    ogive.to_xlsx(model, path, rows=rows or n_rows + 1)
    book = openpyxl.load_workbook(path)
    sheet = book.worksheets[0]
    for k, name in enumerate(as_model(model).table_columns(), 1):
        for row, value in enumerate(columns[name], 2):
            if value is not None and value == value:
                cell = sheet.cell(row, k, value)
                if cell.data_type == "f":  # text, however it looks
                    cell.data_type = "s"
    return book


class Scored(NamedTuple):
    """What a workbook's first sheet shows: a probability or a score that is not shown is NaN."""

    labels: list
    probabilities: np.ndarray
    scores: np.ndarray
    book: openpyxl.Workbook


def scored(path):
    book = openpyxl.load_workbook(path, data_only=True)
    headings, *rows = book.worksheets[0].values
    first = max(k for k, name in enumerate(headings) if name.rstrip("_") == "prediction")
    numbers = np.array([[x if x != "" else None for x in row[first + 1 :]] for row in rows], float)
    n_classes = sum(name.startswith("p_") for name in headings[first:])
    labels = [row[first] or None for row in rows]
    return Scored(labels, numbers[:, :n_classes], numbers[:, n_classes:], book)


def assert_predicted(result, model, data):
    """Require the answers of `predict`, and nothing in the rows after those."""
    model = as_model(model)
    expected = model.predict_proba(data)
    count = len(expected)
    np.testing.assert_allclose(result.probabilities[:count], expected, rtol=1e-9, atol=1e-12)
    labels = [None if label is None else str(label) for label in model.predict(data).tolist()]
    assert result.labels == labels + [None] * (len(result.labels) - count)
    assert np.isnan(result.probabilities[count:]).all()
    if model.card is not None:
        assert result.scores[:count, 0].tolist() == model.predict_score(data).tolist()
