"""What each column and pair adds to the log-odds."""

import math
import textwrap
from collections.abc import Sequence
from itertools import cycle, takewhile
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from ogive.arrays import Floats
from ogive.confidence import DEFAULT_CONFIDENCE
from ogive.errors import InputError
from ogive.model import Effect, Finding, Scale, as_model, effect
from ogive.report.figures.style import add_legend, axes, colour, line, marker, plain

_DENSITY_HEIGHT = 0.15  # of the axes
_LONGEST_LABEL = 18
_GAP_MARKERS = "Dos^vPX"
_SHADES = LinearSegmentedColormap.from_list("effect", [colour(0), "white", colour(5)])


def findings(source: Any, most: int = 12, *, figure: Figure | None = None) -> list[Axes]:
    """The `most` important columns and pairs that a term search found, in a panel each."""
    as_model(source)  # refuses what is not fitted
    if not (shown := _findings(source)[:most]):
        raise InputError("There are no findings of a term search to show. Use `curve` with data.")
    across = min(len(shown), 3)
    down = math.ceil(len(shown) / across)
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(4 * across, 3.1 * down), layout="constrained")
    panels = []
    for k, finding in enumerate(shown):
        draw: Any = pair if finding.kind == "pair" else curve
        ax = draw(source, *finding.columns, ax=figure.add_subplot(down, across, k + 1))
        ax.set_title(f"{plain(finding.name)}, importance {finding.importance:.2f}", size="medium")
        panels.append(ax)
    return panels


def _findings(source: Any) -> Sequence[Finding]:
    return getattr(source, "findings_", None) or getattr(source, "findings", ())


def curve(source: Any, column: str, data: Any = None, *, ax: Axes | None = None) -> Axes:
    """A column's effect on the log-odds, over the density of its values.

    `source` is a fitted estimator, an analysis or a model. One that searched for its terms knows
    the density and a confidence band; any other needs `data`.
    """
    confidence = getattr(source, "confidence", DEFAULT_CONFIDENCE)
    found = effect(as_model(source), column, _findings(source), data, confidence)
    ax, (scale,), (edges,) = axes(ax), found.scales, found.density.edges
    x, shares = _places(scale), found.density.shares
    ax.axhline(0, color="0.6", lw=0.6)
    series = [(name, _draw_series(ax, found, k)) for k, name in enumerate(found.classes)]
    legend = list(series) if len(series) > 1 else []
    edge = ax.get_yaxis_transform()
    for shape, (cause, effects) in zip(cycle(_GAP_MARKERS), found.gaps.items()):
        for k, y in enumerate(effects):
            (dot,) = ax.plot(1, y, shape, mfc="white", c=colour(k), transform=edge, clip_on=False)
            ax.update_datalim([(x[0], y)])
            if k == 0:
                legend.append((cause, dot))
    ax.autoscale_view()
    low, high = ax.get_ylim()
    room = (high - low) * _DENSITY_HEIGHT * 1.4  # for the density below and the legend above
    ax.set_ylim(low - room, high + room if legend else high)
    heights = _DENSITY_HEIGHT * shares / max(shares.max(), 1e-300)
    width = 0.8 if edges is None else edges[1] - edges[0]
    floor = ax.get_xaxis_transform()
    ax.bar(_middles(scale, edges), heights, width, color="0.8", transform=floor, zorder=0)
    if legend:
        add_legend(ax, legend, loc="upper center", ncols=4, frameon=False, columnspacing=1)
    _label(ax.xaxis, scale)
    ax.set_ylabel(_quantity(found, 0) if len(series) == 1 else "Effect on the scores")
    return ax


def _draw_series(ax: Axes, found: Effect, k: int) -> Any:
    """One class's line and band, or its points and bars. Returns a handle for the legend."""
    x, values = _places(found.scales[0]), found.values[:, k]
    reaches = None if found.reaches is None else found.reaches[:, k]
    if found.scales[0].levels is not None:
        beside = x + 0.6 * ((k + 0.5) / len(found.classes) - 0.5)
        return ax.errorbar(beside, values, reaches, fmt=marker(k), c=colour(k), ms=4)
    if reaches is not None:
        ax.fill_between(x, values - reaches, values + reaches, fc=colour(k), alpha=0.2)
    return ax.plot(x, values, **line(k))[0]


def pair(
    source: Any,
    first: str,
    second: str,
    data: Any = None,
    *,
    label: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """What two columns add together beyond their own effects, as a heat map.

    Dots show where the rows lie. Of several classes it shows `label`, or else the most affected.
    """
    found = effect(as_model(source), (first, second), _findings(source), data)
    if label is not None and str(label) not in found.classes:
        raise InputError(f"The model scores {found.classes}, and not {label!r}.")
    strongest = int(found.values.std(axis=(0, 1)).argmax())
    k = strongest if label is None else found.classes.index(str(label))
    ax, values, shares = axes(ax), found.values[..., k], found.density.shares
    places = [_places(scale) for scale in found.scales]
    reach = max(float(np.abs(values).max()), 1e-12)
    mesh = ax.pcolormesh(*places, values.T, cmap=_SHADES, vmin=-reach, vmax=reach, rasterized=True)
    sizes = 40 * np.sqrt(shares / max(shares.max(), 1e-300))
    across, up = np.meshgrid(*map(_middles, found.scales, found.density.edges), indexing="ij")
    ax.scatter(across, up, s=sizes, c="black", alpha=0.3, lw=0)
    ax.figure.colorbar(mesh, ax=ax, label=_quantity(found, k))
    _label(ax.xaxis, found.scales[0])
    _label(ax.yaxis, found.scales[1])
    return ax


def _places(scale: Scale) -> Floats:
    return scale.points if scale.levels is None else np.arange(len(scale.levels)) * 1.0


def _middles(scale: Scale, edges: Floats | None) -> Floats:
    return _places(scale) if edges is None else (edges[:-1] + edges[1:]) / 2


def _quantity(found: Effect, k: int) -> str:
    unit = "log-odds" if len(found.classes) == 1 else "score"
    return f"Effect on {unit} of {_wrapped(found.classes[k])}"


def _wrapped(text: str) -> str:
    return textwrap.fill(plain(text), _LONGEST_LABEL)


def _short(levels: list[str]) -> list[str]:
    """Without the start that long names share, and cut unless two would then be the same."""
    if max(map(len, levels)) <= _LONGEST_LABEL:
        return list(map(plain, levels))
    words = zip(*(level.split(" ")[:-1] for level in levels), strict=False)
    shared = sum(len(own[0]) + 1 for own in takewhile(lambda own: len({*own}) == 1, words))
    rests = [f"…{level[shared:]}" if shared else level for level in levels]
    cut = [r if len(r) <= _LONGEST_LABEL else r[: _LONGEST_LABEL - 1] + "…" for r in rests]
    return list(map(_wrapped, cut if len(set(cut)) == len(cut) else rests))


def _label(axis: Axis, scale: Scale) -> None:
    axis.set_label_text(plain(scale.column))
    if scale.levels is not None:
        labels = _short(scale.levels)
        crowded = axis is axis.axes.xaxis and len(labels) * max(map(len, labels)) > 36
        axis.set_ticks(_places(scale), labels, rotation=90 if crowded else 0, size="small")
    elif scale.is_date:  # matplotlib too counts days from 1970
        axis.set_major_locator(locator := AutoDateLocator(maxticks=7))  # type: ignore[no-untyped-call]
        axis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
