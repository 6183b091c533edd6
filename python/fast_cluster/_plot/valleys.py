"""The reachability plot of OPTICS."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from .._types import Floats, Labels
from .canvas import add_legend, axes_or_new, color_of
from .colors import in_a_row

#: More bars than this would be narrower than a dot.
_MOST_BARS = 2000


def reachability(heights: Floats, labels: Labels, k: int, ax: Axes | None = None) -> Axes:
    """Rows come in their order. Infinite bars reach the top, and a bar of many rows is as high as
    the highest, so that no wall between two valleys is lost."""
    ax = axes_or_new(ax)
    top = 1.05 * (heights[np.isfinite(heights)].max(initial=0) or 1.0)
    edges = np.unique(np.linspace(0, len(heights), _MOST_BARS + 1).round().astype(np.int64))
    left, right = edges[:-1], edges[1:]
    highest = np.minimum(np.maximum.reduceat(heights, left), top)
    x = np.c_[left, left, right, right] - 0.5
    y = highest[:, None] * [0, 1, 1, 0]
    shown = labels[(left + right) // 2]
    colors = [color_of(color) for color in in_a_row(shown, k)[shown]]
    bars = list(np.stack([x, y], axis=2))
    ax.add_collection(PolyCollection(bars, facecolors=colors, linewidths=0, antialiaseds=False))
    ax.set(xlim=(-0.5, len(heights) - 0.5), ylim=(0, top))
    ax.set(xlabel="place in the order", ylabel="reachability")
    add_legend(ax, k, bool((labels < 0).any()))
    return ax
