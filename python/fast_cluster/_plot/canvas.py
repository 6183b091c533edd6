"""What all pictures share: axes, the colour of each cluster and the legend."""

from typing import BinaryIO

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

#: Tableau's ten hues but for its grey, which is for noise, and then their tints.
COLORS = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b"),
    *("#e377c2", "#bcbd22", "#17becf", "#aec7e8", "#ffbb78", "#98df8a"),
    *("#ff9896", "#c5b0d5", "#c49c94", "#f7b6d2", "#dbdb8d", "#9edae5"),
)
NOISE_COLOR = "#bbbbbb"
INK = "#333333"
_INCHES = (7.2, 4.8)
_DOTS_PER_INCH = 130


def color_of(cluster: int) -> str:
    return NOISE_COLOR if cluster < 0 else COLORS[cluster % len(COLORS)]


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is None:
        # Importing pyplot picks a backend, which callers with their own axes may not want.
        from matplotlib import pyplot

        return _axes_on(pyplot.figure(figsize=_INCHES, layout="constrained"))
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be Matplotlib axes, but is {type(ax).__name__}")
    return ax


def detached_axes() -> Axes:
    """Axes that need no display."""
    return _axes_on(Figure(figsize=_INCHES, layout="constrained"))


def _axes_on(figure: Figure) -> Axes:
    ax = figure.add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def write(ax: Axes, file: BinaryIO, image_format: str) -> None:
    assert isinstance(ax.figure, Figure)
    ax.figure.savefig(file, format=image_format, dpi=_DOTS_PER_INCH)


def add_legend(ax: Axes, n_clusters: int, has_noise: bool) -> None:
    """Beside the axes, where it hides no row, and only while colours do not repeat."""
    clusters = [*range(n_clusters), *[-1] * has_noise] if n_clusters <= len(COLORS) else []
    if clusters:
        ax.legend(
            [Line2D([], [], color=color_of(c), marker="o", linestyle="") for c in clusters],
            ["noise" if cluster < 0 else str(cluster) for cluster in clusters],
            title="cluster",
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            fontsize="small",
            handletextpad=0.2,
        )
