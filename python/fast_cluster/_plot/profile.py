"""Each cluster's profile: a bar for each trait that sets it apart."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from .._types import Floats
from .canvas import INK, axes_or_new, color_of

_INCHES_PER_BAR, _MARGIN_INCHES, _WIDTH_INCHES = 0.22, 1.0, 8.0
#: The room above a cluster's bars for its heading, in bars.
_HEADING = 1.3


def profile(
    clusters: NDArray[np.intp],
    effects: Floats,
    names: Sequence[str],
    amounts: Sequence[str],
    n_left_out: int,
    ax: Axes | None,
) -> Axes:
    """``names`` stand to the left of the bars and ``amounts`` to the right, both as plain text."""
    is_first = np.diff(clusters, prepend=-1) != 0
    places = np.arange(len(clusters)) + _HEADING * np.cumsum(is_first)
    height = places.max(initial=1) + 1
    is_new, ax = ax is None, axes_or_new(ax)
    ax.barh(places, effects, color=[color_of(int(cluster)) for cluster in clusters])
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.set_yticks(places, names, parse_math=False, fontsize="small")
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    beside = ax.get_yaxis_transform()
    for place, text in zip(places, amounts, strict=True):
        ax.text(1.01, place, text, transform=beside, va="center", size="small", parse_math=False)
    for place, cluster in zip(places[is_first], clusters[is_first], strict=True):
        heading = f"cluster {cluster}"
        ax.text(-0.01, place - 1, heading, transform=beside, ha="right", va="center", weight="bold")
    reach = 1.05 * np.abs(effects).max(initial=0.5)
    ax.set(xlim=(-reach, reach), ylim=(height, -0.3), xlabel="effect (0.2 is small, 0.8 large)")
    rest = f" ({n_left_out:,} more clusters not shown)" if n_left_out else ""
    ax.set_title(f"Each cluster against all rows{rest}" if len(clusters) else "No column differs")
    return fit_to_bars(ax) if is_new else ax


def fit_to_bars(ax: Axes) -> Axes:
    """Gives the figure of a profile the height that its bars need."""
    assert isinstance(ax.figure, Figure)
    height = _MARGIN_INCHES + _INCHES_PER_BAR * max(ax.get_ylim()[0], 5)
    ax.figure.set_size_inches(_WIDTH_INCHES, height)
    return ax
