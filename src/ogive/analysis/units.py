"""The units of independence among an analysis's rows, and what to say about them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np

from ogive.analysis.observations import Observations
from ogive.analysis.options import Options
from ogive.arrays import Array, Floats, Ints
from ogive.errors import InputError
from ogive.fitting.joins import units_after_joins
from ogive.fitting.repeats import find_units
from ogive.fitting.units import Units
from ogive.tables import Levels, Numbers

Cells = Mapping[str, Numbers | Levels]

_MOST_KEY_SHARE = 0.05  # of the rows, that one value of an identifier may have
_LARGE_COUNT = 5


def counts_of(rows: Observations, options: Options) -> Floats:
    """How many observations each row is. Survey weights do not multiply them."""
    if rows.weights is None:
        return np.ones(len(rows.table))
    return np.sign(rows.weights) if options.sampling_weights else rows.weights


def units_of(rows: Observations, cells: Cells, options: Options) -> Units:
    """The clusters, or else the observations that are not copies in these columns and the class."""
    labels, counts = rows.outcome.codes, counts_of(rows, options)
    if (clusters := rows.clusters(options.cluster)) is not None:
        return Units.of_clusters(labels, counts, clusters)
    columns = [
        column.values if isinstance(column, Numbers) else column.codes for column in cells.values()
    ]
    columns += [] if options.offset is None else [rows.table.numbers(options.offset)]
    units = units_after_joins(columns, labels, counts)
    if units.are_clusters:
        return units
    # Where rows may be equal by chance, an identifier that was copied with them tells.
    if units.sizes.max() > 1 and not options.weights and (keys := list(_keys(rows, options))):
        keyed = find_units([*keys, *columns], labels, counts)
        units = keyed if keyed.has_copies else units
    if options.sampling_weights and not units.has_copies:
        return Units.of_rows(labels, counts)  # equal rows differ in their weights
    return units


def _keys(rows: Observations, options: Options) -> Iterator[Ints]:
    """The ignored columns that could identify a row before it was copied."""
    for name in options.ignore:
        with suppress(InputError):  # an ignored column need not be readable
            texts = rows.table.text(name).hash().to_numpy()
            _, codes, counts = np.unique(texts, return_inverse=True, return_counts=True)
            if 1 < counts.max() <= _MOST_KEY_SHARE * len(codes):
                yield codes


def without_row_labels(cells: Cells) -> Cells:
    """The columns, less any that name or number the rows and so would hide their copies."""

    def is_label(column: Numbers | Levels) -> bool:
        values: Array = column.values if isinstance(column, Numbers) else column.codes
        return bool((np.rint(values) == values).all() and np.diff(np.sort(values)).all())

    return {name: column for name, column in cells.items() if not is_label(column)} or cells


def on_copies(units: Units, options: Options, consequence: str) -> list[str]:
    """A remark on any copies, which ends with what was done about them."""
    if not (units.has_copies or (units.are_clusters and options.cluster is None)):
        return []
    return [
        "Rows repeat more often than chance explains, as after a join: "
        f"{units.counts.sum():,.0f} observations hold about {len(units):,} independent ones. "
        f"{consequence} If a column says which rows belong together, name it with --cluster."
    ]


def on_dispersion(units: Units, independent: int) -> list[str]:
    """A remark on a search that found fewer `independent` units than there seemed to be."""
    if independent == len(units):
        return []
    return [
        "Equal rows agree in their outcome more than curves and pairs explain, as repeated rows "
        f"do, so the term search counted {len(units):,} observations as {independent:,}. If rows "
        "come in groups, name them with --cluster."
    ]


def on_counts(units: Units, options: Options) -> list[str]:
    """A remark on counts that look like survey weights."""
    is_distinct = len(units) <= len(units.counts) < 1.1 * len(units.sizes)
    if not (options.weights and is_distinct and units.repetition >= _LARGE_COUNT):
        return []
    return [
        f"The counts in {options.weights!r} are large, though the rows are all different. If they "
        "are survey weights, give them as --sampling-weights: counts claim as many observations."
    ]
