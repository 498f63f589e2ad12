"""Dask arrays and data frames as an estimator's input and output."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ogive._util.arrays import Array
from ogive._util.errors import InputError
from ogive._util.limits import FIT_MEMORY_FACTOR, free_memory, require_memory
from ogive.api.estimators.alignment import Arguments, aligned, by_rows, computed_beside, partitions
from ogive.api.estimators.arguments import observations, predictors, require_classes
from ogive.methods.preparation.observations import Observations, Roles
from ogive.methods.preparation.source import DataSummary, Source
from ogive.model.model import as_decisions
from ogive.numerics.chunks import Distributed, is_dask, is_dask_frame
from ogive.numerics.matrices.design import spread_over
from ogive.solve.objectives.partitioned import subsample_size


def in_memory(
    X: Any,
    y: Any,
    weights: Any = None,
    groups: Any = None,
    stage: Callable[[Any], Any] | None = None,
) -> tuple[Any, ...]:
    """The arguments, with what Dask holds computed in one graph. X comes through any `stage`."""
    if not is_dask(X):
        if is_dask(y) or is_dask(weights) or is_dask(groups):
            y, weights, groups = computed_beside(X, y, weights, groups)
        return X if stage is None else stage(X), y, weights, groups
    given = aligned(X, y, weights, groups)
    if stage is None:
        require_memory(2 * _size(given, X)[1], "Gathering X from Dask, as this needs all its rows,")
    parts = given.reduce(partial(_staged, stage))
    if parts is None:
        raise InputError("X is empty: it has 0 rows.")
    return _joined(parts)


def _staged(stage: Callable[[Any], Any] | None, given: Arguments) -> list[Arguments]:
    return [given if stage is None else given._replace(X=stage(given.X))]


def _joined(parts: list[Arguments]) -> Arguments:
    def join(values: tuple[Any, ...]) -> Any:
        if not hasattr(values[0], "iloc"):
            return None if values[0] is None else np.concatenate(values)
        from dask.dataframe.dispatch import concat  # which unites the parts' categories

        return concat(list(values))

    return Arguments(*map(join, zip(*parts, strict=True)))


def _size(given: Distributed, X: Any) -> tuple[int, int]:
    """X's rows and bytes."""
    is_known = not is_dask_frame(X) and np.isfinite(X.shape[0])
    size = (X.shape[0], X.nbytes) if is_known else given.reduce(_measured)
    if not (size and size[0]):
        raise InputError("X is empty: it has 0 rows.")
    return size


def _measured(given: Arguments) -> tuple[int, int]:
    X = given.X
    return len(X), X.memory_usage(deep=True).sum() if hasattr(X, "iloc") else X.nbytes


def _rows(roles: Roles, needs_names: str | None, given: Arguments) -> Observations:
    return observations(*given, roles, needs_names)


def _survey(
    share: float, roles: Roles, needs_names: str | None, given: Arguments
) -> tuple[DataSummary, list[Arguments]]:
    rows = _rows(roles, needs_names, given)
    some = spread_over(len(rows), int(np.ceil(share * len(rows))))
    sample = Arguments(*(None if part is None else part.take(some, axis=0) for part in given))
    return DataSummary.of(predictors(rows, roles), rows), [sample]


def dask_source(X: Any, y: Any, weights: Any, roles: Roles, needs_names: str | None) -> Source:
    """The partitions stay on their workers. One pass takes a census and a sample."""
    given, is_table = aligned(X, y, weights, None), is_dask_frame(X)
    n_rows, n_bytes = _size(given, X)
    if is_table and given.keeper is None:  # each pass would repeat its reading and any shuffle
        given = given.persisted(fits_here=FIT_MEMORY_FACTOR * n_bytes < free_memory() // 2)
    # Few rows give a start that is as near, in Newton's passes, and they must travel.
    enough = (10_000 if is_table else 1000) * X.shape[1]
    size = min(subsample_size(X.shape[1], free_memory() // 2), enough)
    census, samples = given.reduce(partial(_survey, size / n_rows, roles, needs_names))
    rows = _rows(roles, needs_names, _joined(samples))
    blocks = given.map(partial(_rows, roles, needs_names))
    require_classes(census.classes.labels, n_rows)
    source = Source(roles, predictors(rows, roles), rows, census, lambda _: blocks)
    return source.with_present_classes()


def lazily(estimator: Any, method: str, X: Any) -> Any:
    """A Dask array of what an estimator's method gives for each partition."""
    from dask import array, delayed

    X, classes = by_rows(X), estimator.classes_
    empty = {
        "predict": classes[:0],
        "decision_function": as_decisions(
            np.empty((0, estimator.model_.family.n_linear_predictors))
        ),
    }.get(method, np.empty((0, len(classes))))
    # A copy, so that a later fit does not change what is yet to be computed.
    answer = delayed(partial(_answer, getattr(copy.copy(estimator), method), empty), pure=False)
    parts = partitions(X, is_alone=True)
    lengths = [np.nan] * len(parts) if is_dask_frame(X) else X.chunks[0]
    shapes = [(length, *empty.shape[1:]) for length in lengths]
    pieces = map(partial(array.from_delayed, meta=empty), map(answer, parts), shapes)
    return array.concatenate(list(pieces))


def _answer(method: Any, empty: Array, X: Any) -> Any:
    return method(X) if len(X) else empty
