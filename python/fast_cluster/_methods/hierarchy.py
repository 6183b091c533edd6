"""Agglomerative clustering."""

from typing import Literal, TypeAlias

from .. import _arguments, _fast_cluster, _input
from .._input.connectivity import read_connectivity
from .._results.dendrogram import Dendrogram
from .._runner import Runner
from .._types import Data

Method: TypeAlias = Literal[
    "single", "complete", "average", "weighted", "centroid", "median", "ward"
]


def linkage(
    X: Data,
    method: Method = "ward",
    *,
    metric: _input.Metric = None,
    standardize: bool = False,
    connectivity: Data = None,
    sample_weight: Data = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Dendrogram:
    """Build a hierarchy by merging the two closest clusters until one is left.

    The tree is exact, with SciPy's heights. Where several pairs are equally close, any of them may
    merge first. Time is about O(n log n) for single, Ward, centroid and median linkage in few
    dimensions, and O(n² d) otherwise. Those four need O(n d) memory when given features; the others
    need at most half a distance matrix, and usually far less. Only few rows are merged on their
    whole matrix, of at most 134 MB.

    Parameters
    ----------
    X : array or table of shape (n, d); or with ``metric="precomputed"``, square or condensed
        distances.
    method : ``"single"``, ``"complete"``, ``"average"``, ``"weighted"``, ``"centroid"``,
        ``"median"`` or ``"ward"``. The last three need Euclidean distances, which a precomputed
        matrix is taken to hold.
    metric : a metric's name, or a ``Gower``. None means Euclidean.
    standardize : give each column unit variance first. Heights are then in the scaled units.
    connectivity : a ``Graph``, or a matrix of shape (n, n) whose entries that are not zero are
        edges. Only clusters that an edge joins may merge, and parts that none joins merge last, at
        infinity. Single, complete, average and weighted linkage then see only the distances along
        the edges, as in scikit-learn. The other methods need features, and their heights may fall.
    sample_weight : non-negative, of shape (n,). A row counts as if it were repeated so often. One
        of weight 0 joins its nearest row at height 0, and changes nothing else.
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Examples
    --------
    >>> tree = linkage([[0], [1], [5], [7]], "average")
    >>> tree.Z
    array([[0. , 1. , 1. , 2. ],
           [2. , 3. , 2. , 2. ],
           [4. , 5. , 5.5, 4. ]])
    >>> tree.cut(k=2).labels
    array([0, 0, 1, 1], dtype=int32)

    In a series, where each value is next to the one before, the clusters are stretches:

    >>> import numpy as np
    >>> linkage([[0], [1], [9], [0]], connectivity=np.eye(4, k=1)).cut(k=3).labels
    array([0, 0, 1, 2], dtype=int32)
    """
    matrix, schema, metric_spec = _input.read_any(
        X, metric, standardize=standardize, allow_one_feature=False
    )
    with Runner("linkage", n_threads, progress) as runner:
        state = _fast_cluster.linkage(
            matrix,
            _arguments.text("method", method),
            metric_spec,
            _arguments.flag("standardize", standardize),
            None if connectivity is None else read_connectivity(connectivity),
            _input.read_weights(sample_weight),
            runner,
        )
    return Dendrogram(state, schema)
