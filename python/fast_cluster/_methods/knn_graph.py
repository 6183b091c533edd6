"""The neighbour graph."""

from .. import _arguments, _fast_cluster, _input
from .._results.graph import Graph
from .._runner import Runner
from .._types import Data


def knn_graph(
    X: Data,
    k: int,
    *,
    metric: _input.Metric = None,
    recall: float = 1.0,
    standardize: bool = False,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Graph:
    """Find each row's ``k`` nearest other rows.

    Neighbours come nearest first, and equal distances go to the lower row. Time is about
    O(n log n) in few dimensions and O(n² d) in many; memory is O(n (d + k)).

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n, d)
    k : from 1 to n - 1. A row is never its own neighbour.
    metric : a metric's name, or a ``Gower``. None means Euclidean.
    recall : the least share of the true neighbours to find, above 0. 1 is exact.
    standardize : give each column unit variance first.
    seed : seeds a search whose ``recall`` is below 1.
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Examples
    --------
    >>> graph = knn_graph([0, 1, 2, 6], 2)
    >>> graph.indices.tolist()
    [[1, 2], [0, 2], [1, 0], [2, 1]]
    >>> graph.distances[3]
    array([4., 5.])
    """
    matrix, schema, metric_spec = _input.read_any(X, metric, standardize=standardize, narrow=True)
    with Runner("knn_graph", n_threads, progress) as runner:
        state = _fast_cluster.knn_graph(
            matrix,
            _arguments.count("k", k, least=1),
            metric_spec,
            _arguments.real("recall", recall),
            _arguments.flag("standardize", standardize),
            _arguments.seed(seed),
            runner,
        )
    return Graph(state, schema)
