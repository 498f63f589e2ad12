"""A survey's design: its primary sampling units, their strata, and the share that was sampled.

The design is read from every row of the table, before any is dropped or left out of a domain. A
unit that then has no row still counts in the variance, with a total of zero.
"""

import numpy as np

from ogive._util.arrays import Floats, Ints, Mask
from ogive._util.diagnostic import Diagnostic
from ogive._util.errors import InputError, option
from ogive.inference.sampling_units import Strata
from ogive.methods.preparation.observations import Observations, Roles
from ogive.model.preparation_notes import SingleUnitStrata
from ogive.tables.combinations import combination_codes
from ogive.tables.table import Table


def survey_design(table: Table, roles: Roles) -> tuple[Ints, Strata]:
    """Each row's sampling unit, or -1, and the units' strata. If none are named, there is one."""
    strata = np.zeros(len(table), np.intp)
    if roles.strata is not None:
        strata = table.levels(roles.strata).codes.astype(np.intp)
    labels = (
        _row_numbers(table, roles) if roles.cluster is None else table.levels(roles.cluster).codes
    )
    units = combination_codes([strata, labels])
    in_design = np.flatnonzero(units >= 0)
    stratum_of_unit = np.empty(units.max(initial=-1) + 1, np.intp)
    stratum_of_unit[units[in_design]] = strata[in_design]
    sizes = np.bincount(stratum_of_unit)
    if roles.strata and sizes.max(initial=0) == 1:
        raise InputError(
            f"Every stratum of {roles.strata!r} has only one {_unit(roles)}, so none shows a "
            f"variance. Merge similar strata, or leave out {option('strata')}."
        )
    fractions: Floats = np.zeros(len(sizes))
    if roles.population is not None and len(sizes):
        fractions = _sampling_fractions(table.take(in_design), strata[in_design], sizes, roles)
    return units, Strata(stratum_of_unit, fractions)


def notes_on_design(rows: Observations, roles: Roles) -> list[Diagnostic]:
    """A note on any strata that have one unit, unless that is all their population has."""
    if rows.strata is None or roles.strata is None:
        return []
    is_single = (np.bincount(rows.strata.codes) == 1) & (rows.strata.fractions < 1)
    levels = rows.table.levels(roles.strata).levels
    names = tuple(levels[k] for k in np.flatnonzero(is_single))
    return [SingleUnitStrata(names, columns=(roles.strata,))] if names else []


def _unit(roles: Roles) -> str:
    return "row" if roles.cluster is None else f"cluster of {roles.cluster!r}"


def _row_numbers(table: Table, roles: Roles) -> Ints:
    """Each row's position within its imputation, or else in the table."""
    numbers = np.arange(len(table))
    if roles.imputations is not None:
        codes = table.levels(roles.imputations).codes
        order = np.argsort(codes, kind="stable")
        numbers[order] = numbers - np.searchsorted(codes[order], codes[order])
    return numbers


def _sampling_fractions(table: Table, strata: Ints, sizes: Ints, roles: Roles) -> Floats:
    """The share of each stratum's units that was sampled, given how many were (`sizes`).

    As in R and Stata, a column with no value above 1 holds those shares themselves.
    """
    column = str(roles.population)
    cells = table.numbers(column)

    def place(is_faulty: Mask) -> tuple[int, str]:
        """The first stratum that is marked, and what a message calls it."""
        stratum = int(is_faulty.argmax())
        if roles.strata is None:
            return stratum, "the sample"
        return stratum, f"stratum {table.levels(roles.strata).levels[stratum]!r}"

    least, most = np.full((2, len(sizes)), np.nan)
    np.fmin.at(least, strata, cells)
    np.fmax.at(most, strata, cells)
    is_sampled = sizes > 0
    if (is_unknown := is_sampled & np.isnan(most)).any():
        raise InputError(f"{column!r} gives no size of the population for {place(is_unknown)[1]}.")
    if (varies := least < most).any():
        k, where = place(varies)
        advice = "" if roles.strata else f" If there are strata, name them in {option('strata')}."
        raise InputError(
            f"{option('population')} must be the same throughout a stratum, but {column!r} runs "
            f"from {least[k]:g} to {most[k]:g} in {where}.{advice}"
        )
    are_fractions = np.nanmax(most) <= 1
    if (is_too_small := is_sampled & (most <= 0 if are_fractions else most < sizes)).any():
        k, where = place(is_too_small)
        counted = "rows" if roles.cluster is None else f"clusters of {roles.cluster!r}"
        raise InputError(
            f"{column!r} gives a population of {most[k]:g} for {where}, which has {sizes[k]:,} "
            f"{counted}. It must count the units that were drawn from."
        )
    fractions = most[is_sampled] if are_fractions else sizes[is_sampled] / most[is_sampled]
    if roles.sampling_weights is None and not np.allclose(fractions, fractions[0], rtol=0.05):
        raise InputError(
            f"By {column!r} the strata were sampled at different rates, from "
            f"{fractions.min():.3g} to {fractions.max():.3g}, so unweighted rows do not stand for "
            f"the population. Give {option('sampling_weights')}: one over each row's rate."
        )
    by_stratum = np.zeros(len(sizes))
    by_stratum[is_sampled] = fractions
    return by_stratum
