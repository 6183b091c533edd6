"""How rows of any columns are laid on a plane."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _input
from .._input.columns import Column, check_rows, titles_of
from .._input.frames import Frame
from .._input.large_integers import choose_origin, shifted
from .._input.layout import side_by_side
from .._input.sparse import is_sparse
from .._input.sparse_columns import stored_columns
from .._types import Counts, Data, Floats, State

#: Principal axes come from a sample of at most so many cells, which bounds their time.
_SAMPLED_CELLS = 1_000_000
#: Or of so many stored values, each of which may bring a column of its own.
_SAMPLED_VALUES = 100_000
_FEWEST_SAMPLED_ROWS = 1000
_BLOCK_CELLS = 2**20
#: Power iteration on this many vectors is exact for as many columns, and close beyond.
_VECTORS, _ITERATIONS = 20, 4
#: Rows this many times as far out as nine in ten play no part in the axes.
_FARTHEST = 30
#: Rarer categories of a column hardly move the axes, and would each cost a column.
_MOST_CATEGORIES = 12
#: How far rows are spread around a category's tick, so that they do not hide each other.
_JITTER = 0.3

Rows = Callable[[Any], NDArray[Any]]


class View(NamedTuple):
    #: Each row's place along one or two axes.
    coordinates: list[Floats]
    titles: list[str]
    #: For each axis, the categories at 0, 1 and so on, if it has any.
    ticks: list[tuple[Any, ...]]
    #: A point of the fitted space lies at ``(point - origin) @ basis``. None if there is no map.
    basis: Floats | None = None
    origin: Floats | float = 0.0
    #: The features that the map reads.
    columns: Counts | slice = slice(None)


def view_of(n_rows: int, state: State, schema: _input.Schema, X: Data) -> View:
    if is_sparse(X):
        values, stored = stored_columns(X, n_rows)
        if X.ndim == 2 and X.shape[1] > 2:
            is_fitted = X.shape[1] == schema.n_columns
            return _of_sparse(
                values, stored, {"metric": schema.metric} | state if is_fitted else {}
            )
        X = X.toarray()
    try:
        columns, state = schema.read_columns(X), {"metric": schema.metric} | state
    except ValueError:
        # Other columns of the same rows, such as an embedding or the places behind distances.
        columns, state = _input.read_columns(X)[0], {}
    check_rows(n_rows, columns)
    if not columns:
        raise ValueError("X has no columns to plot")
    metric = state.get("metric")
    if len(columns) <= 2:
        order = slice(
            None, None, -1 if metric == "haversine_km" and schema.longitude_in(X) != 0 else 1
        )
        view = _as_they_are(columns[order], titles_of(columns)[order])
        if metric == "haversine_km" and not (isinstance(X, Frame) and X.names):
            view = view._replace(titles=["longitude", "latitude"])
        is_mapped = bool(state) and metric != "cosine"
        return view._replace(basis=np.eye(len(columns))[:, order] if is_mapped else None)

    is_plain = metric != "gower" and all(map(_is_complete_numbers, columns))
    arrays = [c.data for c in columns] if is_plain else [a for c in columns for a in _spread(c)]
    scales = _scales(state) if is_plain else 1.0

    def rows(index: Any) -> NDArray[Any]:
        block: NDArray[Any]
        if is_plain and type(X) is np.ndarray and X.ndim == 2:
            block = X[index].astype(np.float64)
        else:
            parts = [array[index] for array in arrays]
            block = side_by_side(parts, len(parts[0]), np.float64)
        block /= scales
        if metric == "correlation":
            block -= block.mean(axis=1, keepdims=True)
        if metric in ("cosine", "correlation"):
            block /= np.linalg.norm(block, axis=1, keepdims=True).clip(min=1e-300)
        return block

    view = _on_principal_axes(rows, n_rows, len(arrays))
    if not (state and is_plain) or view.basis is None:
        return view._replace(basis=None)
    return view._replace(basis=(view.basis.T / scales).T, origin=view.origin * scales)


def _scales(state: State) -> Any:
    """The fit's standardisation, or for a mixture, whose shapes absorb units, its own spread."""
    form = state.get("covariance")
    if form not in ("full", "tied", "diag"):
        return state.get("scales", 1.0)
    means, covariances = state["means"], state["covariances"]
    within = covariances if form == "diag" else np.diagonal(covariances, axis1=-2, axis2=-1)
    between = np.square(means - state["weights"] @ means)
    return np.sqrt(state["weights"] @ (within + between))


def _is_complete_numbers(column: Column) -> bool:
    is_numeric = column.kind in ("number", "boolean") and column.mask is None
    return is_numeric and bool(np.isfinite(column.data).all())


def _as_they_are(columns: list[Column], names: list[str]) -> View:
    rng = np.random.default_rng(0)
    coordinates, titles, ticks = [], [], []
    for column, title in zip(columns, names, strict=True):
        values, categories = column.floats(), column.categories
        if column.kind == "number" and (origin := choose_origin(column)):
            values, title = shifted(column, origin).floats(), f"{title} - {origin}"
        if column.kind == "boolean":
            categories = (False, True)
        if column.kind == "datetime":
            values, title = 1970 + values / (365.2425 * 86400), f"{title} (year)"
        elif column.kind == "duration":
            title += " (seconds)"
        elif categories:
            values = values + rng.uniform(-_JITTER, _JITTER, len(values))
        coordinates.append(values)
        titles.append(title)
        ticks.append(categories)
    return View(coordinates, titles, ticks)


def _spread(column: Column) -> list[NDArray[Any]]:
    """A column as numbers that differ by about Gower's distance. A missing cell gets the mean."""
    if column.kind == "nominal":
        counts = np.bincount(column.data + 1, minlength=2)[1:]
        commonest = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
        return [(column.data == code) * np.float32(0.5**0.5) for code in commonest]
    values = column.floats()
    is_present = np.isfinite(values)
    present = values[is_present] if is_present.any() else np.zeros(1)
    return [np.where(is_present, values - present.mean(), 0) / (np.ptp(present) or 1)]


def _on_principal_axes(rows: Rows, n: int, d: int) -> View:
    if n == 0:
        return View([np.empty(0)] * 2, ["", ""], [(), ()])
    rng = np.random.default_rng(0)
    count = max(_SAMPLED_CELLS // d, _FEWEST_SAMPLED_ROWS)
    sample = rows(slice(None) if n <= count else np.sort(rng.integers(n, size=count)))
    # A few far rows would claim the axes.
    radii = np.abs(sample - np.median(sample, axis=0)).max(axis=1)
    sample = sample[radii <= (_FARTHEST * np.quantile(radii, 0.9, method="higher") or np.inf)]
    origin = sample.mean(axis=0)
    sample -= origin
    sample /= np.abs(sample).max() or 1

    basis, titles = _principal_axes(
        sample.__matmul__, sample.T.__matmul__, d, np.square(sample).sum()
    )
    step = max(_BLOCK_CELLS // d, 1)
    blocks = [(rows(slice(top, top + step)) - origin) @ basis for top in range(0, n, step)]
    return View(list(np.concatenate(blocks).T), titles, [(), ()], basis, origin)


def _of_sparse(rows: Any, columns: Counts, state: State) -> View:
    """Centring would fill the rows, so the mean is taken off their products instead."""
    n = rows.shape[0]
    scales = state["scales"][columns] if "scales" in state else np.ones(len(columns))
    rows.data = np.where(np.isfinite(rows.data), rows.data, 0) / scales[rows.indices]
    if state.get("metric") in ("cosine", "correlation"):
        norms = np.sqrt(rows.power(2).sum(axis=1)).clip(min=1e-300)
        rows.data /= np.repeat(norms, np.diff(rows.indptr))
    count = max(_SAMPLED_VALUES * n // max(rows.nnz, 1), _FEWEST_SAMPLED_ROWS)
    sample = rows if n <= count else rows[np.sort(np.random.default_rng(0).integers(n, size=count))]
    used = np.unique(sample.indices)
    if len(used) < 2:
        return View([np.asarray(rows.sum(axis=1)), np.zeros(n)], ["", ""], [(), ()])
    sample = sample[:, used]
    origin = sample.mean(axis=0)
    basis, titles = _principal_axes(
        lambda vectors: sample @ vectors - origin @ vectors,
        lambda scores: sample.T @ scores - np.outer(origin, scores.sum(axis=0)),
        len(used),
        np.square(sample.data).sum() - sample.shape[0] * origin @ origin,
    )
    places = rows[:, used] @ basis - origin @ basis
    view, scales = View(list(places.T), titles, [(), ()]), scales[used]
    if not state:
        return view
    return view._replace(basis=(basis.T / scales).T, origin=origin * scales, columns=columns[used])


def _principal_axes(
    times: Rows, transposed_times: Rows, d: int, total_square: float
) -> tuple[Floats, list[str]]:
    """Two axes and their titles, by power iteration on the products of some centred rows."""
    vectors = np.eye(d) if d <= _VECTORS else np.random.default_rng(0).normal(size=(d, _VECTORS))
    for _ in range(0 if d <= _VECTORS else _ITERATIONS):
        vectors = np.linalg.qr(transposed_times(times(vectors)))[0]
    reduced = times(vectors)
    variances, rotation = np.linalg.eigh(reduced.T @ reduced)
    basis = vectors @ rotation[:, [-1, -2]]
    basis *= np.sign(basis[np.abs(basis).argmax(axis=0), [0, 1]])
    shares = variances[[-1, -2]].clip(min=0) / (total_square or 1)
    titles = [
        f"principal axis {at} ({share:.0%} of variance)" for at, share in enumerate(shares, 1)
    ]
    return basis, titles
