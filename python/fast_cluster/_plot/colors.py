"""Sharing a few colours among many clusters, so that those that touch differ.

This is greedy graph colouring, largest cluster first. Nearness is found on grids of doubling
fineness, and a cluster takes the colour whose nearest earlier use is farthest away.
"""

import numpy as np

from .._types import Floats, Labels
from .canvas import COLORS

#: The finest grid has 2**8 cells a side, each about as large as a few dots.
_LEVELS = range(1, 9)
#: Smaller clusters than this many largest are specks, and take colours in turn.
_MOST_COLORED = 2000


def in_the_plane(x: Floats, y: Floats, labels: Labels, k: int) -> Labels:
    """Each cluster's index into ``COLORS``, and last that of noise. Coordinates are from 0 to 1."""
    colors: Labels = np.r_[np.arange(k) % len(COLORS), -1].astype(np.int32)
    if k <= len(COLORS):
        return colors
    side, is_clustered = 2 ** _LEVELS[-1], labels >= 0
    across, up = ((values[is_clustered] * (side - 1)).astype(np.int64) for values in (x, y))
    keys = np.unique((labels[is_clustered].astype(np.int64) * side + across) * side + up)
    starts = np.searchsorted(keys, np.arange(k + 1) * side**2)
    levels = np.array(_LEVELS)[:, None]
    # One array holds all the grids, each with a margin for its cells' neighbours.
    stride = side + 2
    around = (np.arange(-1, 2)[:, None] * stride + np.arange(-1, 2)).ravel()
    is_near = np.zeros(((_LEVELS[-1] + 1) * stride**2, len(COLORS)), bool)
    uses = np.zeros(len(COLORS), np.int64)
    sizes = np.bincount(labels[is_clustered], minlength=k)
    for cluster in np.argsort(-sizes, kind="stable")[:_MOST_COLORED]:
        own, coarsening = keys[starts[cluster] : starts[cluster + 1]], _LEVELS[-1] - levels
        across, up = ((values % side >> coarsening) + 1 for values in (own // side, own))
        cells = np.unique((levels * stride + across) * stride + up)
        nearness = (is_near[cells] * (cells // stride**2)[:, None]).max(axis=0, initial=0)
        colors[cluster] = color = np.lexsort((uses, nearness))[0]
        uses[color] += 1
        is_near[cells[:, None] + around, color] = True
    return colors


def in_a_row(labels: Labels, k: int) -> Labels:
    """The same for labels that lie side by side, as the leaves of a dendrogram do."""
    colors: Labels = np.r_[np.arange(k), -1].astype(np.int32)
    if k > len(COLORS):
        clusters, firsts = np.unique(labels[labels >= 0], return_index=True)
        colors[clusters[np.argsort(firsts)]] = np.arange(len(clusters)) % len(COLORS)
    return colors
