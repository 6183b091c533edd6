"""Rows in the colours of their clusters, with centres and a mixture's ellipses."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Ellipse
from numpy.typing import NDArray

from .._input import Schema
from .._types import Data, Flags, Floats, Labels, State
from .canvas import COLORS, INK, NOISE_COLOR, add_legend, axes_or_new, color_of
from .colors import in_the_plane
from .view import View, view_of
from .window import rows_inside

#: Beyond this many rows, one is drawn for each cell of a grid about as fine as the pixels.
_MOST_ROWS_DRAWN, _GRID = 50_000, 800
#: Beyond this many rows and this share of them on other clusters' dots, the order of drawing shows.
_FEWEST_CROWDED, _MOST_COVERED = 500, 0.02
#: Rows that coincide are spread over this share of the step between values, to either side.
_JITTER, _MOST_STEPS = 0.3, 40
#: More centres would hide the rows.
_MOST_CENTERS = 100
_MOST_TICKS = 30
_BINS = 80
_STANDARD_DEVIATIONS = 2


def clusters(
    labels: Labels, k: int, state: State, schema: Schema, X: Data, ax: Axes | None
) -> Axes:
    return draw(labels, k, state, view_of(len(labels), state, schema, X), ax)


def draw(labels: Labels, k: int, state: State, view: View, ax: Axes | None) -> Axes:
    ax = axes_or_new(ax)
    noise = np.count_nonzero(labels < 0)
    title = f"{len(labels):,} rows in {k:,} cluster{'s' * (k != 1)}"
    title += f", {noise:,} as noise" if noise else ""
    shown = np.logical_and.reduce([np.isfinite(values) for values in view.coordinates])
    coordinates, labels = [values[shown] for values in view.coordinates], labels[shown]
    inside = rows_inside(coordinates, labels)
    shares = [_shares(values, values[inside]) for values in coordinates]
    colors = in_the_plane(shares[0], shares[-1], labels, k)[labels]
    if len(coordinates) == 1:
        _draw_histogram(ax, coordinates[0][inside], colors[inside])
    else:
        coordinates = _spread_ties(coordinates, labels, inside)
        _draw_points(ax, coordinates[0], coordinates[1], colors, inside)
        _draw_model(ax, state, view)
    if n_outside := np.count_nonzero(~inside):
        _draw_edge(ax, coordinates, colors, inside)
        title += f"\n{n_outside:,} far outside, marked at the edge"
    for axis, name, ticks in zip((ax.xaxis, ax.yaxis), view.titles, view.ticks, strict=False):
        axis.set_label_text(name, parse_math=False)
        if 0 < len(ticks) <= _MOST_TICKS:
            axis.set_ticks(range(len(ticks)), [str(tick) for tick in ticks], parse_math=False)
    ax.set_title(title)
    add_legend(ax, k, bool(noise))
    return ax


def _shares(values: Floats, window: Floats) -> Floats:
    """Places from 0 to 1 across the range of ``window``."""
    if len(window) == 0:
        return values
    shares: Floats = (values - window.min()) / (np.ptp(window) or 1)
    return shares.clip(0, 1)


def _cells(x: Floats, y: Floats, side: int) -> Labels:
    across, up = ((_shares(values, values) * (side - 1)).astype(np.int32) for values in (x, y))
    return across * side + up


def _draw_histogram(ax: Axes, values: Floats, colors: Labels) -> None:
    edges = np.histogram_bin_edges(values, int(np.clip(2 * len(values) ** 0.5, 10, _BINS)))
    below = np.zeros(len(edges) - 1)
    for color in np.unique(colors).tolist():
        top = below + np.histogram(values[colors == color], edges)[0]
        ax.stairs(top, edges, baseline=below, fill=True, color=color_of(color))
        below = top
    ax.set_ylabel("rows")


def _spread_ties(coordinates: list[Floats], labels: Labels, inside: Flags) -> list[Floats]:
    """Jitters rows on a coarse grid, such as ratings, where one dot would stand for many."""
    rng = np.random.default_rng(0)
    rows = np.flatnonzero(inside)
    rows = rows if len(rows) <= _MOST_ROWS_DRAWN else rng.choice(rows, _MOST_ROWS_DRAWN, False)
    (xs, across), (ys, up) = (np.unique(each[rows], return_inverse=True) for each in coordinates)
    places, owners = np.unique(across * len(ys) + up, return_inverse=True)
    is_coarse = max(len(xs), len(ys)) <= _MOST_STEPS and 2 * len(places) <= len(rows)
    if len(rows) == 0 or not (is_coarse or _share_covered(owners, labels[rows]) > _MOST_COVERED):
        return coordinates
    spread = []
    for values, steps in zip(coordinates, (xs, ys), strict=True):
        step = max(np.diff(steps).min(), np.ptp(steps) / _MOST_STEPS) if len(steps) > 1 else 1
        spread.append(values + step * rng.uniform(-_JITTER, _JITTER, len(values)))
    return spread


def _share_covered(places: NDArray[Any], labels: Labels) -> float:
    """The share of the rows that lie under a row with a higher label."""
    highest = np.full(places.max() + 1, -1, labels.dtype)
    np.maximum.at(highest, places, labels)
    return float(np.mean((labels >= 0) & (labels < highest[places])))


def _draw_points(ax: Axes, x: Floats, y: Floats, colors: Labels, inside: Flags) -> None:
    area = float(np.clip(12_000 / max(len(x), 1) ** 0.9, 0.8, 36))
    is_large = len(x) > _MOST_ROWS_DRAWN
    style: dict[str, Any] = {"linewidths": 0, "rasterized": is_large}
    # Above the noise a random row is on top, so that clusters that overlap show by their shares.
    order = np.random.default_rng(0).permutation(len(x))
    order = order[np.argsort(colors[order] >= 0, kind="stable")]
    if is_large:
        is_kept = np.zeros(len(x), bool)
        for rows in order[inside[order]], order[~inside[order]]:
            owners = np.full(_GRID * _GRID, -1)
            owners[_cells(x[rows], y[rows], _GRID)] = rows
            is_kept[owners[owners >= 0]] = True
        order = order[is_kept[order]]
    rows = order[inside[order]]
    dots_across = int(300 / area**0.5)
    if (
        len(rows) > _FEWEST_CROWDED
        and _share_covered(_cells(x[rows], y[rows], dots_across), colors[rows]) > _MOST_COVERED
    ):
        palette = to_rgba_array([*COLORS, NOISE_COLOR])
        ax.scatter(x[order], y[order], area, palette[colors[order]], **style)
        return
    order.sort()
    for color in np.unique(colors[order]).tolist():
        rows = order[colors[order] == color]
        ax.scatter(x[rows], y[rows], area, color=color_of(color), **style)


def _draw_edge(ax: Axes, coordinates: list[Floats], colors: Labels, inside: Flags) -> None:
    """Closes in on the rows inside, and points to the others."""
    offsets = np.full((2, np.count_nonzero(~inside)), -0.45)
    for at, values in enumerate(coordinates):
        margin = 0.07 * np.ptp(values[inside]) or 0.5
        low, high = values[inside].min() - margin, values[inside].max() + margin
        (ax.set_xlim, ax.set_ylim)[at](low, high)
        offsets[at] = (values[~inside] - low) / (high - low) - 0.5
    # Each mark lies where the line from the middle to its row leaves the axes.
    offsets[: len(coordinates)] /= 2 * np.abs(offsets[: len(coordinates)]).max(axis=0)
    marks = np.unique(np.c_[np.round(offsets + 0.5, 2).T, colors[~inside]], axis=0)
    x, y = marks[:, :2].T
    markers = np.select([x == 0, x == 1, y == 0], ["<", ">", "v"], "^")
    for marker, color in sorted({*zip(markers, marks[:, 2].astype(int).tolist(), strict=True)}):
        rows = (markers == marker) & (marks[:, 2] == color)
        style: dict[str, Any] = {"transform": ax.transAxes, "clip_on": False, "zorder": 3}
        ax.plot(
            x[rows],
            y[rows],
            marker,
            color=color_of(color),
            markeredgecolor=INK,
            markersize=9,
            **style,
        )


def _draw_model(ax: Axes, state: State, view: View) -> None:
    centers = state.get("means", state.get("centers"))
    if view.basis is None or centers is None or len(centers) > _MOST_CENTERS:
        return
    places = (centers[:, view.columns] - view.origin) @ view.basis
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
