"""A connectivity matrix as scikit-learn reads it: checked, and with its pieces joined."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array, issparse

from .._methods.scores import distances
from .._results.graph import Graph
from .._types import Data
from ._base import count_rows

_CELLS_AT_ONCE = 2**22


def connect(connectivity: Data, rows: Data, metric: Any) -> tuple[Data, int]:
    """The matrix with an edge between the closest rows of every two pieces, and how many it had."""
    from scipy.sparse.csgraph import connected_components

    n_rows = count_rows(rows)
    if isinstance(connectivity, Graph):
        connectivity = connectivity.to_scipy()
        connectivity.data = np.ones(connectivity.nnz)
    if np.shape(connectivity) != (n_rows, n_rows):
        raise ValueError(
            f"connectivity must have shape {(n_rows, n_rows)}, but has {np.shape(connectivity)}"
        )
    links = csr_array(connectivity if issparse(connectivity) else np.asarray(connectivity))
    if not np.isfinite(links.data).all():
        raise ValueError("connectivity must be finite, but holds NaN or infinity")
    links = links if links.data.all() else links != 0
    n_pieces, pieces = connected_components(links, directed=False)
    if n_pieces == 1:
        return links, 1
    order = np.argsort(pieces, kind="stable")
    starts = pieces[order].searchsorted(np.arange(n_pieces + 1))
    bridges = [
        _bridges(rows, metric, order[first:end], order[:first], pieces)
        for first, end in pairwise(starts[1:])
    ]
    ends = np.concatenate(bridges, axis=1)
    return links.astype(bool) + coo_array(
        (np.ones(ends.shape[1], bool), ends), links.shape
    ), n_pieces


def _bridges(rows: Data, metric: Any, members: Data, others: Data, pieces: Data) -> Data:
    """The closest pair of one of ``members`` and each piece among ``others``, as two rows."""
    least, nearest = np.full(len(others), np.inf), np.full(len(others), members[0])
    step = max(_CELLS_AT_ONCE // len(others), 1)
    for part in np.split(members, range(step, len(members), step)):
        gaps = _between(rows, metric, part, others)
        is_nearer = gaps.min(axis=0) < least
        least = np.where(is_nearer, gaps.min(axis=0), least)
        nearest = np.where(is_nearer, part[gaps.argmin(axis=0)], nearest)
    ranks = np.lexsort((least, pieces[others]))
    best = ranks[np.unique(pieces[others], return_index=True)[1]]
    return np.stack([nearest[best], others[best]])


def _between(rows: Data, metric: Any, some: Data, others: Data) -> Data:
    if metric == "precomputed" and not issparse(rows):
        return rows[np.ix_(some, others)]
    if metric == "precomputed" or not (issparse(rows) or isinstance(rows, np.ndarray)):
        raise ValueError("connectivity must be one piece if X is a table or sparse distances")
    return distances(rows[some], rows[others], metric=metric)
