"""Dask arrays and data frames as an estimator's input and output.

There are three ways in: `dask_source` fits on the partitions where they are, `in_memory` gathers
them, and `predict_lazily` predicts each partition on demand.

The first two must pair each row of X with its own label, weight and group, which is the work of
`_align`. Dask does not promise that two collections keep the same order of rows when they are
computed apart. So all are computed in one task graph, and what cannot be matched is refused.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, Final, NamedTuple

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

#: The arguments that go with X, row by row.
_NAMES: Final = ("y", "sample_weight", "groups")
_ADVICE: Final = (
    "Take both from one Dask frame, and persist that before converting or computing either."
)
# The subsample that starts a fit has at most so many rows for each column. More would not save a
# pass of Newton's method, and they must travel from the workers.
_SUBSAMPLE_ROWS_PER_FRAME_COLUMN: Final = 10_000
_SUBSAMPLE_ROWS_PER_ARRAY_COLUMN: Final = 1000


class Arguments(NamedTuple):
    """The arguments of `fit` for one partition's rows, or for all rows, in memory."""

    X: Any
    y: Any
    weights: Any
    groups: Any


# Aligning the arguments


def _with_whole_rows(X: Any) -> Any:
    """Rechunk a Dask array so that each chunk holds whole rows, as a frame's partitions do."""
    if is_dask_frame(X):
        return X
    if getattr(X, "ndim", 1) != 2 or issparse(X._meta):
        raise InputError("A Dask X must be a data frame, or a dense array of rows and columns.")
    return X if X.numblocks[1] == 1 else X.rechunk({1: -1})


def _partitions(collection: Any, optimise: bool = False) -> list[Any]:
    """List a Dask collection's partitions as delayed objects.

    Let Dask `optimise` its tasks only if no other collection must line up with it. Optimised apart,
    two columns of one frame would each get their own shuffle and grouping of files.
    """
    if _is_array(collection):
        return list(collection.to_delayed(optimize_graph=optimise).ravel())
    return list((collection.simplify() if optimise else collection).to_delayed(False))


def _align(X: Any, y: Any, weights: Any, groups: Any) -> Distributed:
    """Pair each partition of a Dask X with its rows of y, weights and groups, as `Arguments`.

    Each of those three may be in Dask, in memory, or one number for all rows. On a cluster, the
    workers keep the result.
    """
    from dask import delayed

    if y is None:
        raise InputError("The fit requires y to be passed, but the target y is None.")
    X = _with_whole_rows(X)
    others = dict(zip(_NAMES, (y, weights, groups), strict=True))
    only_X_is_dask = not any(map(is_dask, others.values()))
    X_partitions = _partitions(X, optimise=only_X_is_dask)
    X_shuffles = _shuffles(X_partitions)
    if only_X_is_dask:
        X_partitions = Distributed(X_partitions).persisted().partitions

    # An argument of known length is cut where X's partitions end. Others bring their own.
    to_cut = [name for name, values in others.items() if _has_known_length(values)]
    needs_index = any(index_of(others[name]) is not None for name in to_cut)
    rows = _partition_rows(X, X_partitions, needs_index) if to_cut else []
    partitioned = []
    for name, values in others.items():
        if values is None or np.isscalar(values):
            partitioned.append([values] * len(X_partitions))
            continue
        partitions = _cut(name, values, rows) if name in to_cut else _partitions(values)
        shuffles = _shuffles(partitions) if is_dask(values) else set()
        _require_same_shuffles(name, X_shuffles, shuffles)
        if len(partitions) != len(X_partitions):
            raise InputError(
                f"X has {len(X_partitions)} partitions, but {name} has {len(partitions)}. {_ADVICE}"
            )
        partitioned.append(partitions)
    pair_up = delayed(_paired_partition, pure=False)
    return Distributed(list(map(pair_up, X_partitions, *partitioned))).persisted()


def _compute_others(X: Any, *others: Any) -> list[Any]:
    """Compute those of y, weights and groups that are in Dask, for an X that is in memory."""
    computed = list(others)
    for k, (name, values) in enumerate(zip(_NAMES, others, strict=True)):
        if is_dask(values):
            _require_same_shuffles(name, set(), _shuffles(_partitions(values)))
            computed[k] = values.compute()
            _require_same_order(name, index_of(X), computed[k])
    return computed


def _is_array(collection: Any) -> bool:
    """Whether a Dask collection is an array, and not a frame or a series."""
    return hasattr(type(collection), "numblocks")


def _has_known_length(values: Any) -> bool:
    """Whether an argument's length is known, so that it can be cut where X's partitions end."""
    if is_dask(values):
        return _is_array(values) and bool(np.isfinite(values.shape[0]))
    return values is not None and not np.isscalar(values)


def _partition_rows(X: Any, partitions: list[Any], needs_index: bool) -> list[Any]:
    """For each partition of X, its pandas index if that is needed, or else a range as long."""
    from dask import compute, delayed

    if _is_array(X) and np.isfinite(X.shape[0]):
        return list(map(range, X.chunks[0]))
    if needs_index and not _is_array(X):
        return list(compute(*map(delayed(index_of), partitions)))
    return list(map(range, compute(*map(delayed(len), partitions))))


def _cut(name: str, values: Any, rows: list[Any]) -> list[Any]:
    """Cut the argument `name` into partitions as long as X's, whose `rows` are given."""
    lengths = tuple(map(len, rows))
    if len(values) != sum(lengths):
        raise InputError(f"X has {sum(lengths)} rows but {name} has {len(values)}.")
    if is_dask(values):
        return _partitions(values.rechunk({0: lengths}))
    if not isinstance(rows[0], range):
        _require_same_order(name, rows[0].append(rows[1:]), values)
    return np.split(np.asarray(values), np.cumsum(lengths)[:-1])


def _shuffles(partitions: list[Any]) -> set[str]:
    """Name the shuffles through disk in the partitions' task graph.

    Those give another order of rows each time they run. Dask's other shuffles always give the same.
    """
    names = (key[0] for key in partitions[0].dask if isinstance(key, tuple))
    return {name for name in names if name.startswith("diskshuffle-")}


def _require_same_shuffles(name: str, X_shuffles: set[str], shuffles: set[str]) -> None:
    if X_shuffles != shuffles:
        raise InputError(
            f"X and {name} cannot be aligned: one comes from a shuffle, merge or sort that the "
            f"other does not share, whose rows come out in another order each time. {_ADVICE}"
        )


def _require_same_order(name: str, index: Any, values: Any) -> None:
    """Raise InputError if `values` has the same row labels as X's `index`, in another order."""
    if is_reordering(index, index_of(values)):
        raise InputError(
            f"X and {name} cannot be aligned: they have the same index in different orders, as "
            f"after dd.from_pandas, which sorts it. {_ADVICE}"
        )


def _paired_partition(X: Any, *others: Any) -> Arguments | None:
    """Check that one partition's y, weights and groups match its X. None if it has no rows."""
    others = tuple(np.full(len(X), values) if np.isscalar(values) else values for values in others)
    for name, values in zip(_NAMES, others, strict=True):
        if values is not None and len(values) != len(X):
            raise InputError(
                f"A partition of X has {len(X)} rows, but that of {name} has {len(values)}."
            )
        _require_same_order(name, index_of(X), values)
    if not len(X):
        return None
    y, weights, groups = others
    return Arguments(X, y.squeeze(axis=1) if y.ndim == 2 else y, weights, groups)


# Gathering them in memory


def in_memory(
    X: Any,
    y: Any,
    weights: Any = None,
    groups: Any = None,
    transform: Callable[[Any], Any] | None = None,
) -> tuple[Any, ...]:
    """Return (X, y, weights, groups) in memory, computing any of them that are in Dask.

    If a `transform` is given, such as `predict`, its result is returned in place of X. It runs on
    each partition before that is gathered, so X itself need not fit in memory.
    """
    if not is_dask(X):
        if is_dask(y) or is_dask(weights) or is_dask(groups):
            y, weights, groups = _compute_others(X, y, weights, groups)
        return X if transform is None else transform(X), y, weights, groups
    aligned = _align(X, y, weights, groups)
    if transform is None:
        _, n_bytes = _size(aligned, X)
        require_memory(2 * n_bytes, "Gathering X from Dask, as this needs all its rows,")
    partitions = aligned.reduce(partial(_transformed, transform))
    if partitions is None:
        raise InputError("X is empty: it has 0 rows.")
    return _concatenated(partitions)


def _transformed(transform: Callable[[Any], Any] | None, partition: Arguments) -> list[Arguments]:
    """Apply any `transform` to a partition's X. It is put in a list, which `reduce` joins."""
    return [partition if transform is None else partition._replace(X=transform(partition.X))]


def _concatenated(partitions: list[Arguments]) -> Arguments:
    """Join the partitions' rows, argument by argument."""

    def concatenate(values: tuple[Any, ...]) -> Any:
        if not hasattr(values[0], "iloc"):  # not pandas
            return None if values[0] is None else np.concatenate(values)
        from dask.dataframe.dispatch import concat  # which unites the partitions' categories

        return concat(list(values))

    return Arguments(*map(concatenate, zip(*partitions, strict=True)))


def _size(aligned: Distributed, X: Any) -> tuple[int, int]:
    """Return X's numbers of rows and of bytes, from a pass over the partitions if need be."""
    is_known = not is_dask_frame(X) and np.isfinite(X.shape[0])
    size = (X.shape[0], X.nbytes) if is_known else aligned.reduce(_partition_size)
    if not (size and size[0]):
        raise InputError("X is empty: it has 0 rows.")
    return size


def _partition_size(partition: Arguments) -> tuple[int, int]:
    X = partition.X
    return len(X), X.memory_usage(deep=True).sum() if hasattr(X, "iloc") else X.nbytes


# Fitting and predicting partition by partition


def _observations(roles: Roles, needs_names: str | None, partition: Arguments) -> Observations:
    return observations(*partition, roles, needs_names)


def _summary_and_subsample(
    share: float, roles: Roles, needs_names: str | None, partition: Arguments
) -> tuple[DataSummary, list[Arguments]]:
    """Summarise one partition's classes and columns, and take an even `share` of its rows."""
    rows = _observations(roles, needs_names, partition)
    chosen = spread_over(len(rows), int(np.ceil(share * len(rows))))
    subsample = [None if values is None else values.take(chosen, axis=0) for values in partition]
    return DataSummary.of(predictors(rows, roles), rows), [Arguments(*subsample)]


def dask_source(X: Any, y: Any, weights: Any, roles: Roles, needs_names: str | None) -> Source:
    """Make a fit's `Source`, its training rows, from partitions that stay on their workers.

    One pass summarises the data and gathers a subsample, from which the fit will start. The
    parameters are those of `observations`.
    """
    aligned = _align(X, y, weights, None)
    is_frame = is_dask_frame(X)
    n_rows, n_bytes = _size(aligned, X)
    if is_frame and aligned.keeper is None:
        # No cluster keeps the partitions, so each pass would repeat their reading and any shuffle.
        aligned = aligned.persisted(fits_here=FIT_MEMORY_FACTOR * n_bytes < free_memory() // 2)

    n_columns = X.shape[1]
    per_column = _SUBSAMPLE_ROWS_PER_FRAME_COLUMN if is_frame else _SUBSAMPLE_ROWS_PER_ARRAY_COLUMN
    n_subsample = min(subsample_size(n_columns, free_memory() // 2), per_column * n_columns)
    summary, subsamples = aligned.reduce(
        partial(_summary_and_subsample, n_subsample / n_rows, roles, needs_names)
    )
    subsample = _observations(roles, needs_names, _concatenated(subsamples))
    chunks = aligned.map(partial(_observations, roles, needs_names))
    require_classes(summary.classes.labels, n_rows)
    source = Source(roles, predictors(subsample, roles), subsample, summary, lambda _: chunks)
    return source.with_present_classes()


def predict_lazily(estimator: Any, method: str, X: Any) -> Any:
    """Return a Dask array that applies an estimator's `method`, by name, to each partition of X."""
    from dask import array, delayed

    X = _with_whole_rows(X)
    # The result for no rows, which tells Dask the type and the number of columns.
    if method == "predict":
        empty = estimator.classes_[:0]
    elif method == "decision_function":
        empty = as_decisions(np.empty((0, estimator.model_.family.n_linear_predictors)))
    else:
        empty = np.empty((0, len(estimator.classes_)))

    # A copy, so that a later fit does not change what is yet to be computed.
    bound_method = getattr(copy.copy(estimator), method)
    predict = delayed(partial(_predict_partition, bound_method, empty), pure=False)
    partitions = _partitions(X, optimise=True)
    lengths = [np.nan] * len(partitions) if is_dask_frame(X) else X.chunks[0]
    predictions = [
        array.from_delayed(predict(partition), (length, *empty.shape[1:]), meta=empty)
        for partition, length in zip(partitions, lengths, strict=True)
    ]
    return array.concatenate(predictions)


def _predict_partition(method: Any, empty: Array, X: Any) -> Any:
    return method(X) if len(X) else empty
