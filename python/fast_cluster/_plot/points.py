"""Rows in the colours of their clusters, with centres and a mixture's ellipses."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse

from .._input import Schema
from .._types import Data, Floats, Labels, State
from .canvas import COLORS, INK, add_legend, axes_or_new, color_of
from .view import View, view_of

#: Beyond this many rows, one is drawn for each cell of a grid about as fine as the pixels.
_MOST_ROWS_DRAWN, _GRID = 50_000, 800
#: More centres would hide the rows.
_MOST_CENTERS = 100
_MOST_TICKS = 30
_BINS = 80
_STANDARD_DEVIATIONS = 2


def clusters(
    labels: Labels, k: int, state: State, schema: Schema, X: Data, ax: Axes | None
) -> Axes:
    view = view_of(len(labels), state, schema, X)
    ax = axes_or_new(ax)
    shown = np.logical_and.reduce([np.isfinite(values) for values in view.coordinates])
    coordinates = [values[shown] for values in view.coordinates]
    # Clusters that share a colour are drawn together. Noise comes first, and so lies beneath.
    colors = np.where(labels < 0, -1, labels % len(COLORS))[shown]
    if len(coordinates) == 1:
        _draw_histogram(ax, coordinates[0], colors)
    else:
        _draw_points(ax, coordinates[0], coordinates[1], colors)
        _draw_model(ax, state, view)
    for axis, title, ticks in zip((ax.xaxis, ax.yaxis), view.titles, view.ticks, strict=False):
        axis.set_label_text(title, parse_math=False)
        if 0 < len(ticks) <= _MOST_TICKS:
            axis.set_ticks(range(len(ticks)), [str(tick) for tick in ticks], parse_math=False)
    noise = np.count_nonzero(labels < 0)
    title = f"{len(labels):,} rows in {k:,} cluster{'s' * (k != 1)}"
    ax.set_title(title + (f", {noise:,} as noise" if noise else ""))
    add_legend(ax, k, bool(noise))
    return ax


def _draw_histogram(ax: Axes, values: Floats, colors: Labels) -> None:
    edges = np.histogram_bin_edges(values, int(np.clip(2 * len(values) ** 0.5, 10, _BINS)))
    below = np.zeros(len(edges) - 1)
    for color in np.unique(colors).tolist():
        top = below + np.histogram(values[colors == color], edges)[0]
        ax.stairs(top, edges, baseline=below, fill=True, color=color_of(color))
        below = top
    ax.set_ylabel("rows")


def _draw_points(ax: Axes, x: Floats, y: Floats, colors: Labels) -> None:
    area = float(np.clip(12_000 / max(len(x), 1) ** 0.9, 0.8, 36))
    is_large = len(x) > _MOST_ROWS_DRAWN
    if is_large:
        cells = _cell_along(x) * _GRID + _cell_along(y)
        owners = np.full(_GRID * _GRID, -1)
        for rows in np.flatnonzero(colors < 0), np.flatnonzero(colors >= 0):
            owners[cells[rows]] = rows
        kept = owners[owners >= 0]
        x, y, colors = x[kept], y[kept], colors[kept]
    for color in np.unique(colors).tolist():
        rows = colors == color
        ax.scatter(x[rows], y[rows], area, color=color_of(color), linewidths=0, rasterized=is_large)


def _cell_along(values: Floats) -> Labels:
    shares: Floats = (values - values.min()) / (np.ptp(values) or 1)
    return (shares * (_GRID - 1)).astype(np.int32)


def _draw_model(ax: Axes, state: State, view: View) -> None:
    centers = state.get("means", state.get("centers"))
    if view.basis is None or centers is None or len(centers) > _MOST_CENTERS:
        return
    places = (centers - view.origin) @ view.basis
    ax.plot(*places.T, "X", color=INK, markeredgecolor="white", markersize=10)
    for cluster, place in enumerate(places if "covariances" in state else ()):
        form, covariances = state["covariance"], state["covariances"]
        own = covariances if form == "tied" else covariances[cluster]
        spread = view.basis.T @ own if form in ("full", "tied") else view.basis.T * own
        variances, directions = np.linalg.eigh(spread @ view.basis)
        height, width = 2 * _STANDARD_DEVIATIONS * np.sqrt(variances.clip(min=0))
        angle = np.degrees(np.arctan2(directions[1, 1], directions[0, 1]))
        ax.add_patch(Ellipse(place, width, height, angle=angle, fill=False, color=INK))
    ax.autoscale_view()
