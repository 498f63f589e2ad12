"""Keeping each row of X with its own label, weight and group, where Dask holds some of them.

Dask arrays and data frames as an estimator's input and output.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from ogive._util.arrays import Array
from ogive._util.errors import InputError
from ogive._util.limits import FIT_MEMORY_FACTOR, free_memory, require_memory
from ogive.api.estimators.arguments import observations, predictors, require_classes
from ogive.methods.preparation.observations import Observations, Roles
from ogive.methods.preparation.source import DataSummary, Source
from ogive.model.model import as_decisions
from ogive.numerics.chunks import Distributed, is_dask, is_dask_frame
from ogive.numerics.matrices.design import spread_over
from ogive.solve.objectives.partitioned import subsample_size
from ogive.tables.indexes import index_of, is_reordering

_NAMES = ("y", "sample_weight", "groups")
_ADVICE = "Take both from one Dask frame, and persist that before converting or computing either."


class Arguments(NamedTuple):
    """Some rows of the arguments of `fit`."""

    X: Any
    y: Any
    weights: Any
    groups: Any


def by_rows(X: Any) -> Any:
    """An array whose chunks hold whole rows, or a frame."""
    if is_dask_frame(X):
        return X
    if getattr(X, "ndim", 1) != 2 or issparse(X._meta):
        raise InputError("A Dask X must be a data frame, or a dense array of rows and columns.")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def partitions(collection: Any, is_alone: bool = False) -> list[Any]:
    """The partitions as they were made, unless it `is_alone` with every task that they came from.

    Optimised apart, two columns of a frame would each get their own shuffle and grouping of files.
    """
    if _is_array(collection):
        return list(collection.to_delayed(optimize_graph=is_alone).ravel())
    return list((collection.simplify() if is_alone else collection).to_delayed(False))


def aligned(X: Any, y: Any, weights: Any, groups: Any) -> Distributed:
    """`Arguments` for each partition of X, from one graph. A cluster keeps them."""
    from dask import delayed

    if y is None:
        raise InputError("The fit requires y to be passed, but the target y is None.")
    X, others = by_rows(X), dict(zip(_NAMES, (y, weights, groups), strict=True))
    is_alone = not any(map(is_dask, others.values()))
    parts = partitions(X, is_alone)
    shuffles, cut = _shuffles(parts), {}
    parts = Distributed(parts).persisted().partitions if is_alone else parts
    whole = [name for name, values in others.items() if _is_cut_by_count(values)]
    has_labels = any(index_of(others[name]) is not None for name in whole)
    rows = _rows_of(X, parts, has_labels) if whole else []
    for name, values in others.items():
        if values is None or np.isscalar(values):
            cut[name] = [values] * len(parts)
            continue
        cut[name] = _cut(name, values, rows) if name in whole else partitions(values)
        _require_same_shuffles(name, shuffles, _shuffles(cut[name]) if is_dask(values) else set())
        if len(cut[name]) != len(parts):
            raise InputError(
                f"X has {len(parts)} partitions, but {name} has {len(cut[name])}. {_ADVICE}"
            )
    return Distributed(list(map(delayed(_together, pure=False), parts, *cut.values()))).persisted()


def computed_beside(X: Any, *others: Any) -> list[Any]:
    """y, weights and groups in memory, for an X that is."""
    found = list(others)
    for k, (name, values) in enumerate(zip(_NAMES, others, strict=True)):
        if is_dask(values):
            _require_same_shuffles(name, set(), _shuffles(partitions(values)))
            found[k] = values.compute()
            _require_same_order(name, index_of(X), found[k])
    return found


def _is_array(collection: Any) -> bool:
    return hasattr(type(collection), "numblocks")


def _is_cut_by_count(values: Any) -> bool:
    """Whether its length is known, so that it can be cut where X's partitions are."""
    if is_dask(values):
        return _is_array(values) and bool(np.isfinite(values.shape[0]))
    return values is not None and not np.isscalar(values)


def _rows_of(X: Any, parts: list[Any], has_labels: bool) -> list[Any]:
    """Each partition's index if `has_labels` and it has one, and otherwise a range as long."""
    from dask import compute, delayed

    if _is_array(X) and np.isfinite(X.shape[0]):
        return list(map(range, X.chunks[0]))
    if has_labels and not _is_array(X):
        return list(compute(*map(delayed(index_of), parts)))
    return list(map(range, compute(*map(delayed(len), parts))))


def _cut(name: str, values: Any, rows: list[Any]) -> list[Any]:
    lengths = tuple(map(len, rows))
    if len(values) != sum(lengths):
        raise InputError(f"X has {sum(lengths)} rows but {name} has {len(values)}.")
    if is_dask(values):
        return partitions(values.rechunk({0: lengths}))
    if not isinstance(rows[0], range):
        _require_same_order(name, rows[0].append(rows[1:]), values)
    return np.split(np.asarray(values), np.cumsum(lengths)[:-1])


def _shuffles(parts: list[Any]) -> set[str]:
    """The shuffles through disk that are behind them. Dask's others always give one order."""
    names = (key[0] for key in parts[0].dask if isinstance(key, tuple))
    return {name for name in names if name.startswith("diskshuffle-")}


def _require_same_shuffles(name: str, of_X: set[str], own: set[str]) -> None:
    if of_X != own:
        raise InputError(
            f"X and {name} cannot be aligned: one comes from a shuffle, merge or sort that the "
            f"other does not share, whose rows come out in another order each time. {_ADVICE}"
        )


def _require_same_order(name: str, index: Any, values: Any) -> None:
    if is_reordering(index, index_of(values)):
        raise InputError(
            f"X and {name} cannot be aligned: they have the same index in different orders, as "
            f"after dd.from_pandas, which sorts it. {_ADVICE}"
        )


def _together(X: Any, *others: Any) -> Arguments | None:
    others = tuple(np.full(len(X), values) if np.isscalar(values) else values for values in others)
    for name, values in zip(_NAMES, others, strict=True):
        if values is not None and len(values) != len(X):
            raise InputError(
                f"A partition of X has {len(X)} rows, but that of {name} has {len(values)}."
            )
        _require_same_order(name, index_of(X), values)
    y, weights, groups = others
    return (
        Arguments(X, y.squeeze(axis=1) if y.ndim == 2 else y, weights, groups) if len(X) else None
    )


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
