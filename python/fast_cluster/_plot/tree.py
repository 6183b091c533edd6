"""Dendrograms of any size.

Subtrees too narrow to see are drawn as wedges, and lines that would fall on the same pixels are
drawn once. Time is O(n log n) at most, without recursion.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.transforms import Transform
from numpy.typing import NDArray

from .._types import Counts, Floats, Labels
from .canvas import INK, add_legend, axes_or_new, color_of
from .colors import in_a_row

#: A subtree of at most one in this many rows becomes a wedge. More shows detail, fewer is calmer.
_WEDGES_ACROSS = 120
#: The names that fit side by side.
MOST_NAMES = 60
_PIXELS = 2000
_INFINITY = 1.2
#: Stands for the cluster of a node whose rows have several.
_MIXED = -2

#: Gives a name for each row.
Names: TypeAlias = Callable[[], Sequence[Any]]
#: The labels that set the colours, and their number of clusters.
Colors: TypeAlias = tuple[Labels, int] | None


def dendrogram(Z: Floats, order: Counts, names: Names, cut: Colors, ax: Axes | None) -> Axes:
    n, ax = len(order), axes_or_new(ax)
    nodes = Nodes(Z, order, cut)
    draw_tree(ax, nodes, ax.transData)
    ax.set(xlim=(-0.5 - n / 100, n - 0.5 + n / 100), ylabel="height")
    ax.set_ylim(0, 1.04 * nodes.heights.max() or 1)
    if nodes.heights.max() > nodes.highest:
        ticks = [tick for tick in ax.get_yticks() if 0 <= tick <= nodes.highest]
        ax.set_yticks([*ticks, nodes.heights.max()], [*(f"{tick:g}" for tick in ticks), "∞"])
    if n <= MOST_NAMES:
        name_ticks(ax.xaxis, names(), order)
    else:
        ax.set(xticks=[], xlabel=f"{n:,} rows")
    if cut is not None:
        add_legend(ax, cut[1], bool((cut[0] < 0).any()))
    return ax


def name_ticks(axis: Axis, names: Sequence[Any], order: Iterable[int]) -> None:
    """Writes some names at 0, 1 and so on, as plain text."""
    texts = [str(names[at]) for at in order]
    is_crowded = axis is axis.axes.xaxis and len(texts) * max(map(len, texts)) > MOST_NAMES
    axis.set_ticks(
        range(len(texts)),
        texts,
        rotation=90 * is_crowded,
        fontsize="small" if 2 * len(texts) <= MOST_NAMES else "x-small",
        parse_math=False,
        usetex=False,
    )
    axis.set_tick_params(length=0)


def draw_tree(ax: Axes, nodes: "Nodes", transform: Transform) -> None:
    """``transform`` takes a place among the leaves and a height."""
    for collection in _branches(nodes), _wedges(nodes):
        collection.set_transform(transform)
        ax.add_collection(collection, autolim=False)


class Nodes:
    """Where the visible nodes are. Arrays are indexed by node: the rows, then the merges."""

    def __init__(self, Z: Floats, order: Counts, cut: Colors) -> None:
        n, leaf_clusters = len(order), np.full(len(order), _MIXED, np.int32)
        if cut is not None:
            leaf_clusters = in_a_row(cut[0][order], cut[1])[cut[0][order]]
        self.sizes = np.r_[np.ones(n, np.int64), Z[:, 3].astype(np.int64)]
        heights = np.r_[np.zeros(n), Z[:, 2]]
        #: Parts that nothing joins merge at infinity, which is drawn a step above the rest.
        self.highest = heights[np.isfinite(heights)].max()
        self.heights = np.minimum(heights, _INFINITY * self.highest or 1)
        self.starts = np.zeros(2 * n - 1, np.int64)
        self._leaf_clusters = leaf_clusters
        self._changes = np.r_[0, np.cumsum(leaf_clusters[1:] != leaf_clusters[:-1])]

        children = Z[:, :2].astype(np.int64)
        forks, ends, pending = [], [], [2 * n - 2]
        while pending:
            node = pending.pop()
            start, size = self.starts[node], self.sizes[node]
            is_narrow = size == 1 or size * _WEDGES_ACROSS <= n
            if is_narrow and self._changes[start] == self._changes[start + size - 1]:
                ends.append(node)
                continue
            forks.append(node)
            left, right = children[node - n].tolist()
            self.starts[left], self.starts[right] = start, start + self.sizes[left]
            pending += left, right

        #: Merges drawn as such, their children, and the subtrees drawn as one.
        self.forks, self.ends = np.array(forks, np.int64), np.array(ends, np.int64)
        self.children = children[self.forks - n]
        self.x = self.starts + (self.sizes - 1) / 2
        for node, (left, right) in zip(forks[::-1], self.children[::-1].tolist(), strict=True):
            self.x[node] = (self.x[left] + self.x[right]) / 2

    def clusters(self, nodes: Counts) -> NDArray[Any]:
        first = self.starts[nodes]
        is_pure = self._changes[first] == self._changes[first + self.sizes[nodes] - 1]
        return np.where(is_pure, self._leaf_clusters[first], _MIXED)


def _branches(nodes: Nodes) -> LineCollection:
    x, y, n = nodes.x, nodes.heights, nodes.sizes[-1]
    parents, children = np.repeat(nodes.forks, 2), nodes.children.ravel()
    left, right = nodes.children.T
    stems = np.c_[x[children], y[children], x[children], y[parents]]
    bars = np.c_[x[left], y[nodes.forks], x[right], y[nodes.forks]]
    lines, clusters = np.r_[stems, bars], nodes.clusters(np.r_[children, nodes.forks])
    if len(lines) > _PIXELS:
        pixels = np.round(lines / np.tile([n, y.max() or 1], 2) * _PIXELS).astype(np.int16)
        _, distinct = np.unique(pixels.view(np.int64), return_index=True)
        lines, clusters = lines[distinct], clusters[distinct]
    width = 1.3 if n <= MOST_NAMES else 0.8
    segments = list(lines.reshape(-1, 2, 2))
    return LineCollection(
        segments, colors=_colors(clusters), linewidths=width, capstyle="projecting"
    )


def _wedges(nodes: Nodes) -> PolyCollection:
    ends = nodes.ends[nodes.sizes[nodes.ends] > 1]
    if len(ends) > _PIXELS:
        ends = np.sort(ends[np.argsort(-nodes.sizes[ends], kind="stable")[:_PIXELS]])
    first, floor = nodes.starts[ends], np.zeros(len(ends))
    last = first + nodes.sizes[ends] - 1
    corners = np.c_[first, floor, nodes.x[ends], nodes.heights[ends], last, floor]
    colors = _colors(nodes.clusters(ends))
    return PolyCollection(list(corners.reshape(-1, 3, 2)), color=colors, linewidths=0.5)


def _colors(clusters: NDArray[Any]) -> list[str]:
    return [INK if cluster == _MIXED else color_of(cluster) for cluster in clusters.tolist()]
