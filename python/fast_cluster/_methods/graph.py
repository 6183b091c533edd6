"""Leiden and spectral clustering, which work on the graph of nearest neighbours."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .. import _arguments, _fast_cluster, _input
from .._input import AnyMatrix, MetricSpec
from .._input.sparse import is_sparse
from .._results.base import ConvergenceWarning, Field
from .._results.graph import Graph
from .._results.indexed import IndexedModel
from .._runner import Runner
from .._types import Data, Floats, Labels, State
from .knn_graph import knn_graph

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GRAPH_FIELDS = ("indices", "distances", "recall")


class GraphResult(IndexedModel):
    """Clusters of a graph, numbered by falling size. It keeps the rows, for ``predict``.

    A new row takes the weighted vote of its nearest training rows. Given as known distances or
    affinities to the training rows, one that has none is noise.
    """

    __slots__ = ()
    _read_later = staticmethod(_input.read_later)

    @property
    def graph(self) -> Graph | None:
        """Each row's nearest rows. None if ``X`` was affinities or sparse distances."""
        if "graph_indices" not in self._state:
            return None
        return Graph({name: self._state[f"graph_{name}"] for name in _GRAPH_FIELDS}, self._schema)

    def plot(self, X: Data, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the fitted rows in their clusters' colours, and return the axes.

        The input of the fit is drawn as a layout of its graph, with neighbours near each other. One
        or two columns, and other columns of the same rows, are drawn as for any result.
        """
        from .. import _plot

        if not self._is_input(X) or len(self) == 1:
            return super().plot(X, ax=ax)
        graph = self.graph
        if graph is None:
            distances = _as_distances(X) if self._schema.metric == "affinity" else X
            k = min(self._state["n_neighbors"], len(self) - 1)
            graph = knn_graph(distances, k, metric="precomputed")
        is_known = np.isfinite(graph.distances)
        neighbors = np.where(is_known, graph.indices, np.arange(len(self))[:, None])
        return _plot.graph(self.labels, self.n_clusters, neighbors, ax)

    def _is_input(self, X: Data) -> bool:
        """Whether ``X`` has the rows and columns of the fit, and too many to show as they are."""
        if isinstance(X, Graph):
            return len(X) == len(self)
        if is_sparse(X) or type(X) is np.ndarray:
            is_same = X.shape == (len(self), self._schema.n_columns)
        else:
            is_same = self._schema.is_found_in(X) and len(self._schema.read_columns(X)[0]) == len(
                self
            )
        return bool(is_same) and self._schema.n_columns > 2

    def _predict(self, matrix: AnyMatrix, runner: Runner) -> Labels:
        return _fast_cluster.graph_predict(self._state, matrix, runner, self._cache)


class LeidenResult(GraphResult, kind="leiden"):
    """The result of :func:`leiden`. It keeps the rows, which ``predict`` needs."""

    __slots__ = ()

    modularity = Field[float]("The modularity of the weighted graph at ``resolution``.")
    resolution = Field[float]("The resolution that was given, chosen, or found for ``k``.")

    def _describe(self) -> dict[str, object]:
        return super()._describe() | {"modularity": self.modularity, "resolution": self.resolution}


class SpectralResult(GraphResult, kind="spectral"):
    """The result of :func:`spectral`. It keeps the rows, which ``predict`` needs."""

    __slots__ = ()

    embedding = Field[Floats]("The eigenvectors over the roots of the degrees, of shape (n, k).")
    eigenvalues = Field[Floats]("The k lowest eigenvalues of the normalised Laplacian, ascending.")


def _read(
    X: Data, n_neighbors: int, metric: _input.Metric, standardize: bool
) -> tuple[AnyMatrix, _input.Schema, tuple[int, MetricSpec, bool, bool]]:
    """The input, its schema, and the native options that make it a graph."""
    is_affinity = isinstance(metric, str) and metric == "affinity" and not isinstance(X, Graph)
    if is_affinity:
        matrix, schema, _ = _input.read_any(X)
        schema, spec = replace(schema, metric="affinity").without_rows(), None
    else:
        matrix, schema, spec = _input.read_any(X, metric, standardize=standardize, narrow=True)
    n_neighbors = _arguments.count("n_neighbors", n_neighbors, least=1)
    standardize = _arguments.flag("standardize", standardize)
    return matrix, schema, (n_neighbors, spec, is_affinity, standardize)


def _as_distances(affinities: Data) -> Data:
    """Distances that rank each row's neighbours as the affinities do."""
    if is_sparse(affinities):
        distances = affinities.astype(float).tocsr()
        distances.eliminate_zeros()
        distances.data = np.log(distances.data.max()) - np.log(distances.data)
        return distances
    weights = _input.as_floats("X", affinities).astype(float)
    weights = weights + weights.T
    with np.errstate(divide="ignore"):
        distances = np.log(weights.max()) - np.log(weights)
    np.fill_diagonal(distances, 0)
    return distances


def _with_graph(state: State, X: Data) -> State:
    given = _GRAPH_FIELDS if isinstance(X, Graph) else ()
    return state | {f"graph_{name}": getattr(X, name) for name in given}


def leiden(
    X: Data,
    k: int | None = None,
    *,
    resolution: float | None = None,
    n_neighbors: int = 15,
    metric: _input.Metric = None,
    standardize: bool = False,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> LeidenResult:
    """Find communities in the graph of nearest neighbours, such as topics among embeddings.

    Every cluster is connected, and clusters are numbered by falling size. Beyond the search for
    neighbours, which is approximate where that is faster, time and memory are about linear.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n, d), a ``Graph``, or a square matrix.
    k : exactly this many clusters: at least as many as the graph has pieces.
    resolution : higher values give more clusters. With neither it nor ``k``, one from 0.25 to 2 is
        chosen to suit the graph, or 1 for affinities.
    n_neighbors : how many nearest rows each row is joined to, and how many vote on a new row. In a
        ``Graph`` or a sparse matrix of distances, every stored pair is an edge.
    metric : a metric's name, a ``Gower``, ``"precomputed"`` for distances, or ``"affinity"`` for
        non-negative edge weights. None means Euclidean.
    standardize : give each column unit variance first.
    seed : fixes every random choice, at any thread count.
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Examples
    --------
    >>> fit = leiden([0, 1, 2, 20, 21, 22, 23])
    >>> fit.labels
    array([1, 1, 1, 0, 0, 0, 0], dtype=int32)
    >>> fit.predict([3])
    array([1], dtype=int32)
    """
    matrix, schema, graph = _read(X, n_neighbors, metric, standardize)
    with Runner("leiden", n_threads, progress) as runner:
        state = _fast_cluster.leiden(
            matrix,
            None if k is None else _arguments.count("k", k, least=1),
            None if resolution is None else _arguments.real("resolution", resolution),
            graph,
            _arguments.seed(seed),
            runner,
        )
    return LeidenResult(_with_graph(state, X), schema)


def spectral(
    X: Data,
    k: int,
    *,
    n_neighbors: int = 15,
    metric: _input.Metric = None,
    standardize: bool = False,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> SpectralResult:
    """Cut the graph of nearest neighbours into ``k`` weakly joined clusters of any shape.

    Clusters are numbered by falling size. Beyond the search for neighbours, it takes some hundreds
    of products of the graph with about ``k`` vectors, and O(n k) memory.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n, d), a ``Graph``, or a square matrix.
    k : the number of clusters. If the graph has more pieces, whole pieces share clusters.
    n_neighbors : how many nearest rows each row is joined to, and how many vote on a new row. In a
        ``Graph`` or a sparse matrix of distances, every stored pair is an edge.
    metric : a metric's name, a ``Gower``, ``"precomputed"`` for distances, or ``"affinity"`` for
        non-negative edge weights. None means Euclidean.
    standardize : give each column unit variance first.
    seed : fixes every random choice, at any thread count.
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Examples
    --------
    >>> fit = spectral([0, 1, 2, 20, 21, 22, 23], 2, n_neighbors=2)
    >>> fit.labels, fit.eigenvalues
    (array([1, 1, 1, 0, 0, 0, 0], dtype=int32), array([0., 0.]))
    """
    matrix, schema, graph = _read(X, n_neighbors, metric, standardize)
    k, seed = _arguments.count("k", k, least=1), _arguments.seed(seed)
    with Runner("spectral", n_threads, progress) as runner:
        state = _fast_cluster.spectral(matrix, k, graph, seed, runner)
    if not state["converged"]:
        message = "spectral stopped before its eigenvectors converged: a higher n_neighbors helps"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return SpectralResult(_with_graph(state, X), schema)
