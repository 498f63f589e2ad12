"""A wide frame, whose numbers are read as one matrix, against the same columns read one by one."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ogive
from ogive._util.errors import DataWarning, InputError
from ogive.tables.frames import frame_table
from ogive.tables.number_blocks import MIN_WIDE_COLUMNS


def wide_frame(is_messy: bool) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, MIN_WIDE_COLUMNS + 20))).add_prefix("x")
    frame.insert(5, "y", (rng.logistic(size=300) < 2 * frame.x0 - frame.x7) * 1)
    if not is_messy:
        return frame
    return frame.assign(
        x1=rng.integers(0, 3, 300),
        x2=rng.choice([0.1, 0.2, 0.7], 300).astype(np.float32),
        x3=frame.x3.mask(frame.x4 > 1),
        x4=np.where(frame.x0 > 1, 999, frame.x4),
        x6=rng.choice(["north", "south"], 300),
        x8=1.0,
    )


def by_column(frame: pd.DataFrame) -> dict[str, np.ndarray]:
    return {name: column.to_numpy() for name, column in frame.items()}


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas])
@pytest.mark.parametrize("options", [{}, {"holdout": 0.2, "categorical": ["x2"]}])
def test_a_fit_is_that_of_the_separate_columns(kind, options):
    frame = wide_frame(is_messy=bool(options))
    together = ogive.fit("y", kind(frame), C=0.1, **options)
    apart = ogive.fit("y", by_column(frame), C=0.1, **options)
    assert together.model.features == apart.model.features
    np.testing.assert_allclose(together.model.layers[0], apart.model.layers[0], atol=1e-9)
    expected = together.predict_proba(by_column(frame))
    np.testing.assert_array_equal(together.predict_proba(kind(frame)), expected)


@pytest.mark.parametrize("is_messy", [False, True])
def test_a_row_is_predicted_alike_among_any_others(is_messy):
    frame = wide_frame(is_messy)
    model = ogive.fit("y", frame, C=0.1).model
    expected = model.decision_function(frame)
    for rows in (slice(1), slice(40), slice(None, None, 3)):
        np.testing.assert_array_equal(model.decision_function(frame[rows]), expected[rows])
    many = model.decision_function(pd.concat([frame] * 40))
    np.testing.assert_array_equal(many[:300], expected)
    if not is_messy:
        coef = model.layers[0][0]
        np.testing.assert_allclose(expected, coef[0] + frame.drop(columns="y") @ coef[1:])


def test_bad_and_extreme_cells_are_still_found():
    frame = wide_frame(is_messy=False)
    analysis = ogive.fit("y", frame, C=0.1)
    frame.loc[9, "x30"] = 1000.0
    with pytest.warns(DataWarning, match="'x30' has values never seen"):
        analysis.predict(frame)
    frame.loc[9, "x30"] = np.inf
    for use in (analysis.predict, lambda rows: ogive.fit("y", rows, C=0.1)):
        with pytest.raises(InputError, match="'x30' has 'inf' in row 10"):
            use(frame)


def test_long_integers_keep_their_digits():
    table = frame_table(wide_frame(is_messy=False).assign(key=2**60 + np.arange(300)))
    table.fetch_together(table.names)
    assert len(table.levels("key").levels) == 300


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_private_copy_outlives_changes_to_the_frame(order):
    values = np.ones((10, MIN_WIDE_COLUMNS), order=order)
    table = frame_table(pd.DataFrame(values, copy=False))
    table.fetch_together(table.names)
    private = table.owning(table.names)
    values[:] = 2.0
    for copy in (private, pickle.loads(pickle.dumps(private))):
        assert (copy.as_matrix(table.names) == 1).all()
