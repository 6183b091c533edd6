"""The curve of a score against the number of clusters."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from .canvas import COLORS, axes_or_new


def choice(
    ks: ArrayLike, scores: ArrayLike, best_k: int, score_name: str, ax: Axes | None = None
) -> Axes:
    """A k whose score is not finite leaves a gap in the curve."""
    ax = axes_or_new(ax)
    order = np.argsort(ks)
    ks, scores = np.asarray(ks)[order], np.asarray(scores, dtype=float)[order]
    ax.plot(ks, np.where(np.isfinite(scores), scores, np.nan), "o-", color=COLORS[0])
    is_best = ks == best_k
    ax.plot(ks[is_best], scores[is_best], "o", color=COLORS[3], markersize=13, fillstyle="none")
    ax.axvline(best_k, color=COLORS[3], linewidth=0.8, linestyle=":", zorder=1)
    ax.xaxis.set_major_locator(MaxNLocator(15, integer=True, min_n_ticks=1))
    ax.set_xlim(ks[0] - 0.5, ks[-1] + 0.5)
    ax.set(xlabel="number of clusters, k", ylabel=score_name, title=f"k = {best_k} is best")
    return ax
