"""Working on sparse rows in Python, in memory that does not grow with the columns."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._types import Counts, Data, Floats
from .sparse import Sparse, as_sparse


class StoredColumns(NamedTuple):
    """The columns that store any value, as a canonical float64 CSR array, and their indices."""

    rows: Any
    columns: Counts


def as_csr(X: Sparse) -> Any:
    """A canonical float64 copy. Through coordinates, because SciPy checks only those."""
    from scipy.sparse import coo_array

    rows = np.repeat(np.arange(len(X)), np.diff(X.rows)) if X.is_compressed else X.rows
    try:
        return coo_array((X.values.astype(np.float64), (rows, X.columns)), X.shape).tocsr()
    except ValueError as error:
        raise ValueError(f"the sparse matrix X is malformed: {error}") from None


def stored_columns(X: Data, n_fitted: int) -> StoredColumns:
    rows = as_csr(as_sparse("X", X))
    if X.shape[0] != n_fitted:
        raise ValueError(
            f"X must hold the {n_fitted} rows that were clustered, but has {X.shape[0]}"
        )
    columns, places = np.unique(rows.indices, return_inverse=True)
    rows = type(rows)((rows.data, places, rows.indptr), shape=(n_fitted, len(columns)))
    return StoredColumns(rows, columns.astype(np.int64))


def divided(matrix: NDArray[Any] | Sparse, scales: Floats) -> NDArray[Any] | Sparse:
    """Each column over its scale. Rust reports an index outside the shape."""
    if isinstance(matrix, Sparse):
        return replace(matrix, values=matrix.values / scales.take(matrix.columns, mode="clip"))
    quotient: Floats = matrix / scales
    return quotient


def row_keys(X: Sparse) -> Floats:
    """A column that tells most rows apart, whatever the format and the order within rows."""
    with np.errstate(over="ignore"):
        keys = (X.values.astype(np.float32).view(np.uint32) >> 8) + X.columns
    if X.is_compressed:
        sums = np.diff(np.r_[0, np.cumsum(keys)][X.rows])
    else:
        sums = np.bincount(X.rows.clip(0, len(X)), keys, len(X))[: len(X)]
    return np.asarray(sums[:, None], np.float64)
