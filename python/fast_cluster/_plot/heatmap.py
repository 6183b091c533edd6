"""The rows as coloured cells, beside their tree."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.transforms import Affine2D

from .. import _input
from .._input.columns import Column, check_rows, titles_of
from .._input.large_integers import choose_origin, shifted
from .._input.sparse import is_sparse
from .._input.sparse_columns import stored_columns
from .._types import Counts, Data, Floats
from .canvas import NOISE_COLOR, axes_or_new
from .tree import MOST_NAMES, Colors, Names, Nodes, draw_tree, name_ticks

#: Beyond this many rows or columns, adjacent ones are averaged.
_MOST_CELLS = 1000
#: The tree's width, as a share of that of the cells.
_TREE_WIDTH = 0.3
#: More extreme z-scores get the last colour, so that an outlier does not wash out the rest.
_LARGEST_Z = 3.0


class Cells(NamedTuple):
    #: In the order of the leaves, with NaN where nothing is known.
    values: Floats
    #: A title for each column of the input. None if those are the rows again.
    titles: Sequence[str] | None
    are_z_scores: bool


def cells_of(X: Data, order: Counts, schema: _input.Schema, standardize: bool | None) -> Cells:
    n = len(order)
    if is_sparse(X):
        return _of_sparse(X, order, schema.standardize if standardize is None else standardize)
    is_fitted = schema.metric != "precomputed" and schema.is_found_in(X)
    columns = schema.read_columns(X) if is_fitted else _input.read_columns(X)[0]
    check_rows(n, columns)
    if not columns:
        raise ValueError("X has no columns to plot")
    titles: Sequence[str] | None = titles_of(columns)
    if schema.metric in ("precomputed", None) and _are_distances(columns):
        columns, titles = [columns[at] for at in order], None
    if standardize is None:
        is_mixed = any(column.kind not in ("number", "boolean") for column in columns)
        standardize = schema.standardize or schema.metric == "gower" or is_mixed
    rows, parts = _starts(n), _starts(len(columns))
    sums, counts = np.zeros((2, len(parts), len(rows)))
    for at, column in enumerate(columns):
        values = (_z_scores(column) if standardize else column.floats())[order]
        is_known, part = np.isfinite(values), np.searchsorted(parts, at, "right") - 1
        sums[part] += np.add.reduceat(np.where(is_known, values, 0), rows)
        counts[part] += np.add.reduceat(is_known, rows, dtype=np.int64)
    return Cells((sums / np.where(counts > 0, counts, np.nan)).T, titles, standardize)


def _starts(n: int) -> Counts:
    """Where each cell starts among ``n`` rows or columns."""
    n_cells = min(n, _MOST_CELLS)
    return np.arange(n_cells, dtype=np.int64) * n // n_cells


def _are_distances(columns: Sequence[Column]) -> bool:
    is_square = len(columns) == len(columns[0]) and all(c.kind == "number" for c in columns)
    return is_square and np.allclose(columns[0].data, [c.data[0] for c in columns], atol=1e-6)


def _z_scores(column: Column) -> Floats:
    values = shifted(column, choose_origin(column)).floats()
    known = values[np.isfinite(values)]
    if known.size == 0 or known.min() == known.max():
        return np.where(np.isfinite(values), 0.0, np.nan)
    return (values - float(known.mean())) / float(known.std())


def _of_sparse(X: Data, order: Counts, standardize: bool) -> Cells:
    """Only the columns that store a value are shown."""
    matrix, stored = stored_columns(X, len(order))
    n, width = matrix.shape
    if width == 0:
        raise ValueError("X stores no values to plot")
    entries = matrix[order].tocoo()
    rows, parts = _starts(n), _starts(width)
    values, offsets = entries.data, np.zeros(width)
    if standardize:
        means = np.bincount(entries.col, values, width) / n
        squares = np.bincount(entries.col, (values - means[entries.col]) ** 2, width)
        squares += (n - np.bincount(entries.col, minlength=width)) * means**2
        scales = np.where(squares > 0, np.sqrt(squares / n), np.inf)
        values, offsets = values / scales[entries.col], means / scales
    sums = np.zeros((len(rows), len(parts)))
    at = np.searchsorted(rows, entries.row, "right"), np.searchsorted(parts, entries.col, "right")
    np.add.at(sums, (at[0] - 1, at[1] - 1), values)
    sums = sums / np.diff(rows, append=n)[:, None] - np.add.reduceat(offsets, parts)
    return Cells(sums / np.diff(parts, append=width), [f"x{at}" for at in stored], standardize)


def heatmap(
    Z: Floats, order: Counts, names: Names, cut: Colors, cells: Cells, ax: Axes | None
) -> Axes:
    """Row ``order[i]`` is at y = i and column j at x = j, with the tree to the left of 0."""
    n, ax = len(order), axes_or_new(ax)
    width = n if cells.titles is None else len(cells.titles)
    image = ax.imshow(
        cells.values,
        aspect="auto",
        origin="upper",
        interpolation="nearest" if max(n, width) <= 200 else "antialiased",
        extent=(-0.5, width - 0.5, n - 0.5, -0.5),
        **_palette(cells),
    )
    nodes, reach, edge = Nodes(Z, order, cut), _TREE_WIDTH * width, -0.5 - 0.01 * width
    sideways = Affine2D.from_values(0, 1, -reach / (nodes.heights.max() or 1), 0, edge, 0)
    draw_tree(ax, nodes, sideways + ax.transData)
    ax.set(xlim=(edge - 1.02 * reach, width - 0.5), ylim=(n - 0.5, -0.5), xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    ax.yaxis.tick_right()
    ax.yaxis.set_label_position("right")
    if n <= MOST_NAMES:
        name_ticks(ax.yaxis, names(), order)
    else:
        ax.set_ylabel(f"{n:,} rows")
    if width > MOST_NAMES:
        ax.set_xlabel(f"{width:,} {'rows' if cells.titles is None else 'columns'}")
    elif cells.titles is None:
        name_ticks(ax.xaxis, names(), order)
    else:
        name_ticks(ax.xaxis, cells.titles, range(width))
    label = "z-score" if cells.are_z_scores else "distance" if cells.titles is None else ""
    ax.figure.colorbar(image, ax=ax, label=label, shrink=0.5, aspect=15, pad=0.03)
    return ax


def _palette(cells: Cells) -> dict[str, Any]:
    colors = colormaps["RdBu_r" if cells.are_z_scores else "viridis"].with_extremes(bad=NOISE_COLOR)
    if not cells.are_z_scores:
        return {"cmap": colors}
    largest = min(np.abs(np.nan_to_num(cells.values)).max(), _LARGEST_Z) or 1
    return {"cmap": colors, "vmin": -largest, "vmax": largest}
