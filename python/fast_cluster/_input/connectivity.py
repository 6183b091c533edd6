"""Which rows may merge in a linkage: reading the edges, and carrying them over to some rows."""

from dataclasses import replace

import numpy as np

from .._types import Counts, Data
from .arrays import as_floats
from .sparse import Sparse, as_sparse, is_sparse


def read_connectivity(connectivity: Data) -> Sparse:
    """The edges, as the entries that are not zero."""
    if isinstance(connectivity, Sparse):
        return connectivity
    if hasattr(connectivity, "_as_sparse"):
        known: Sparse = connectivity._as_sparse()
        return replace(known, values=np.isfinite(known.values).astype(float))
    if is_sparse(connectivity):
        return as_sparse("connectivity", connectivity)
    matrix = as_floats("connectivity", connectivity)
    if matrix.ndim != 2:
        raise ValueError(
            f"connectivity must be a Graph or a square matrix, but has shape {matrix.shape}"
        )
    rows, columns = (np.ascontiguousarray(each, np.int64) for each in np.nonzero(matrix))
    return Sparse((matrix.shape[0], matrix.shape[1]), False, rows, columns, matrix[rows, columns])


def contracted(edges: Sparse, rows: Counts) -> Sparse:
    """Checked edges among some rows. Each other row hands its own to the nearest of those.

    Merely dropping rows would break a chain or a grid into pieces.
    """
    n_rows, is_edge = len(edges), edges.values != 0
    tails = np.arange(n_rows).repeat(np.diff(edges.rows)) if edges.is_compressed else edges.rows
    ends = np.array([tails[is_edge], edges.columns[is_edge]])
    heirs = np.full(n_rows, -1, np.int64)
    heirs[rows] = np.arange(len(rows))
    open_ends = np.hstack([ends, ends[::-1]])
    while True:
        open_ends = open_ends[:, heirs[open_ends[1]] < 0]
        reached, unreached = open_ends[:, heirs[open_ends[0]] >= 0]
        if not len(reached):
            break
        heirs[unreached] = heirs[reached]
    tails, heads = heirs[ends]
    is_kept = tails != heads
    shape = len(rows), len(rows)
    return Sparse(shape, False, tails[is_kept], heads[is_kept], np.ones(is_kept.sum()))
