"""Agglomerative clustering."""

from typing import Literal, TypeAlias

from .. import _arguments, _fast_cluster, _input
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
            runner,
        )
    return Dendrogram(state, schema)
