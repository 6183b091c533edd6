"""The clusters' means of sparse rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._input.sparse_columns import stored_columns
from .._types import Data, Floats

#: A summary lists every column up to these sizes, and otherwise each cluster's strongest.
_MOST_COLUMNS, _MOST_CELLS = 2**16, 2**24
_STRONGEST = 10


def sparse_means(
    X: Data, groups: NDArray[np.intp], weights: Floats | None, n_groups: int
) -> dict[str, Floats]:
    """NaN is missing and left out, as in dense rows."""
    from scipy.sparse import csr_array

    rows, columns = stored_columns(X, len(groups))
    weights = np.ones(len(groups)) if weights is None else weights
    members = csr_array((weights, (groups, np.arange(len(groups)))), (n_groups, len(groups)))
    gaps = rows.copy()
    gaps.data = np.isnan(rows.data).astype(np.float64)
    rows.data = np.where(gaps.data, 0, rows.data)
    sums, totals = members @ rows, np.bincount(groups, weights, n_groups)

    n_columns = X.shape[1] if X.ndim == 2 else 1
    most = max(min(_MOST_COLUMNS, _MOST_CELLS // max(n_groups, 1)), 1)
    kept = np.arange(len(columns)) if n_columns <= most else _strongest(sums, totals, most)
    listed = np.arange(n_columns) if n_columns <= most else columns[kept]
    means = np.repeat(np.where(totals > 0, 0.0, np.nan)[None], len(listed), axis=0)
    with np.errstate(all="ignore"):
        present = totals - (members @ gaps[:, kept]).toarray().T
        means[np.searchsorted(listed, columns[kept])] = sums[:, kept].toarray().T / present
    return {f"x{column}": values for column, values in zip(listed.tolist(), means, strict=True)}


def _strongest(sums: Any, totals: NDArray[Any], most: int) -> NDArray[np.intp]:
    """The columns of each group's largest means in magnitude. Heavier groups choose first."""
    cells = sums.tocoo()
    order = np.lexsort((cells.col, -np.abs(cells.data), cells.row))
    groups, columns = cells.row[order], cells.col[order]
    ranks = np.arange(len(order)) - np.searchsorted(groups, groups)
    is_strong = ranks < _STRONGEST
    chosen = columns[is_strong][np.lexsort((-totals[groups[is_strong]], ranks[is_strong]))]
    return np.sort(chosen[np.sort(np.unique(chosen, return_index=True)[1])[:most]])
