"""Estimators that cut a graph."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix, issparse
from sklearn.base import ClusterMixin

from .. import _fast_cluster, _input
from .._methods.graph import leiden
from .._methods.knn_graph import knn_graph
from .._runner import Runner
from .._types import Data, Labels
from ._base import Estimator, count_rows, warn
from ._metrics import METRIC
from ._parameters import (
    CALLABLE,
    DICT,
    N_JOBS,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    VERBOSE,
    Rule,
    check_enough_rows,
    count_threads,
    draw_seed,
    number,
    one_of,
    whole,
)

_GIVEN = ("precomputed", "precomputed_nearest_neighbors")
_EXPONENTIAL = ("rbf", "laplacian")
_OTHER_KERNELS = ("additive_chi2", "chi2", "cosine", "linear", "poly", "polynomial", "sigmoid")


class SpectralClustering(ClusterMixin, Estimator):
    """scikit-learn's ``SpectralClustering`` on the eigensolver of :func:`fast_cluster.spectral`.

    The default kernel takes O(n²) memory, and ``affinity="nearest_neighbors"`` O(n). ``verbose``
    shows a progress bar; ``eigen_solver`` and ``eigen_tol`` change nothing.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_clusters": whole(1),
        "eigen_solver": NONE | one_of("arpack", "lobpcg", "amg"),
        "n_components": NONE | whole(1),
        "n_init": whole(1),
        "gamma": NON_NEGATIVE,
        "affinity": one_of(*_EXPONENTIAL, "nearest_neighbors", *_GIVEN, *_OTHER_KERNELS) | CALLABLE,
        "n_neighbors": whole(1),
        "eigen_tol": one_of("auto") | NON_NEGATIVE,
        "assign_labels": one_of("kmeans", "discretize", "cluster_qr"),
        "degree": NON_NEGATIVE,
        "coef0": number("a finite number", math.isfinite),
        "kernel_params": NONE | DICT,
        "n_jobs": N_JOBS,
        "verbose": VERBOSE,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        eigen_solver: str | None = None,
        n_components: int | None = None,
        random_state: Any = None,
        n_init: int = 10,
        gamma: float = 1.0,
        affinity: Any = "rbf",
        n_neighbors: int = 10,
        eigen_tol: float | str = "auto",
        assign_labels: str = "kmeans",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.eigen_solver = eigen_solver
        self.n_components = n_components
        self.random_state = random_state
        self.n_init = n_init
        self.gamma = gamma
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.eigen_tol = eigen_tol
        self.assign_labels = assign_labels
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Data, y: None = None) -> Self:
        """Label the rows."""
        rows = self._read(X, reset=True, least_rows=2)
        k = check_enough_rows("n_clusters", self.n_clusters, count_rows(rows))
        n_vectors = check_enough_rows("n_components", self.n_components or k, count_rows(rows))
        with Runner("SpectralClustering", count_threads(self.n_jobs), bool(self.verbose)) as runner:
            affinities = self._affinities(rows, runner)
            matrix, seed = _input.read_any(affinities).matrix, draw_seed(self.random_state)
            state = _fast_cluster.spectral_partition(
                matrix, n_vectors, self.assign_labels, k, self.n_init, seed, runner
            )
        # A kernel that fades to nothing between the clusters has done its job.
        if state["n_pieces"] > (1 if issparse(affinities) else k):
            message = f"the graph falls into {state['n_pieces']} pieces that no edge joins"
            warn(f"{message}: a higher n_neighbors or a lower gamma joins them", UserWarning)
        if not state["converged"]:
            warn("SpectralClustering stopped before its eigenvectors converged")
        self.affinity_matrix_, self.labels_ = affinities, state["labels"]
        return self

    def _affinities(self, rows: Data, runner: Runner) -> Data:
        if self.affinity == "precomputed":
            return rows
        if self.affinity in ("nearest_neighbors", "precomputed_nearest_neighbors"):
            links = self._nearest_neighbors(rows, runner)
            return 0.5 * (links + links.T)
        params = dict(self.kernel_params or {})
        if self.affinity in _EXPONENTIAL:
            matrix, is_laplacian = _input.read_any(rows).matrix, self.affinity == "laplacian"
            return _fast_cluster.exponential_kernel(matrix, self.gamma, is_laplacian, runner)
        from sklearn.metrics import pairwise_kernels

        if not callable(self.affinity):
            params |= {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        return pairwise_kernels(rows, metric=self.affinity, filter_params=True, **params)

    def _nearest_neighbors(self, rows: Data, runner: Runner) -> Data:
        """A row counts as one of its own neighbours."""
        n_rows = count_rows(rows)
        k = check_enough_rows("n_neighbors", self.n_neighbors, n_rows)
        if self.affinity in _GIVEN:
            from sklearn.neighbors import NearestNeighbors

            search = NearestNeighbors(n_neighbors=k, metric="precomputed", n_jobs=self.n_jobs)
            return search.fit(rows).kneighbors_graph(rows)
        if k == 1:
            raise ValueError("n_neighbors=1 joins each row only to itself: it must be at least 2")
        others = knn_graph(rows, k - 1, metric="euclidean", n_threads=runner.n_threads).indices
        columns = np.column_stack([np.arange(n_rows, dtype=others.dtype), others])
        columns.sort(axis=1)
        starts = np.arange(0, columns.size + 1, k)
        return csr_matrix((np.ones(columns.size), columns.ravel(), starts), (n_rows, n_rows))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.affinity in _GIVEN
        return tags


class Leiden(ClusterMixin, Estimator):
    """:func:`fast_cluster.leiden` as an estimator, with ``n_clusters`` as its ``k``.

    A fit has ``labels_``, ``n_clusters_``, ``modularity_`` and ``resolution_``.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_clusters": NONE | whole(1),
        "resolution": NONE | POSITIVE,
        "n_neighbors": whole(1),
        "metric": one_of("affinity") | METRIC,
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        resolution: float | None = None,
        n_neighbors: int = 15,
        metric: Any = "euclidean",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.resolution = resolution
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: None = None) -> Self:
        """Label the rows."""
        rows = self._read_for_metric(X, reset=True)
        check_enough_rows("n_clusters", self.n_clusters or 1, count_rows(rows))
        self._measure = measure = self._measure_of(X, rows).pair_by_pair()
        self._fit = fit = leiden(
            measure.convert(rows, X),
            self.n_clusters,
            resolution=self.resolution,
            n_neighbors=self.n_neighbors,
            metric=measure.metric,
            seed=draw_seed(self.random_state),
            n_threads=count_threads(self.n_jobs),
        )
        self.labels_, self.n_clusters_ = fit.labels.copy(), fit.n_clusters
        self.modularity_, self.resolution_ = fit.modularity, fit.resolution
        return self

    def predict(self, X: Data) -> Labels:
        """The weighted vote of each row's nearest training rows."""
        rows = self._read_for_metric(X, reset=False)
        converted = self._measure.convert(rows, X)
        return self._fit.predict(converted, n_threads=count_threads(self.n_jobs))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric in ("precomputed", "affinity")
        return tags
