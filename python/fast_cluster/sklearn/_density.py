"""Estimators that find dense regions."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from .._methods.dbscan import dbscan
from .._methods.hdbscan import HdbscanResult, hdbscan
from .._methods.scores import distances
from .._types import Data, Floats
from ._base import Estimator, WeightedClusterMixin, count_rows, spread_weights, take_rows
from ._metrics import METRIC, Measure, check_algorithm, has_coordinates
from ._parameters import (
    DICT,
    FLAG,
    N_JOBS,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    Rule,
    check_enough_rows,
    count_threads,
    number,
    one_of,
    refuse,
    whole,
)

#: The parameters of a search for neighbours.
SEARCH_RULES = {
    "metric": METRIC,
    "metric_params": NONE | DICT,
    "algorithm": one_of("auto", "ball_tree", "kd_tree", "brute"),
    "leaf_size": whole(1),
    "n_jobs": N_JOBS,
}
_INFINITE, _MISSING = -2, -3
_CELLS_AT_ONCE = 2**22


class DBSCAN(WeightedClusterMixin, Estimator):
    """scikit-learn's ``DBSCAN`` on :func:`fast_cluster.dbscan`.

    ``algorithm`` and ``leaf_size`` do not change the answer.
    """

    _rules: ClassVar[dict[str, Rule]] = SEARCH_RULES | {
        "eps": POSITIVE,
        "min_samples": whole(1),
        "p": NONE | number("a non-negative number", lambda p: p >= 0),
    }

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: None = None, sample_weight: Data = None) -> Self:
        """Label the rows."""
        rows = self._read_for_metric(X, reset=True)
        check_algorithm(self.algorithm, self.metric)
        measure = self._measure_of(X, rows)
        # scikit-learn's search would ignore the weights of some metrics.
        if callable(measure.metric) or (measure.foreign and not self.metric_params):
            matrix, metric = self._close_pairs(measure, rows, X), "precomputed"
        else:
            matrix, metric = measure.convert(rows, X), measure.metric
        fit = dbscan(
            matrix,
            self.eps * measure.unit,
            self.min_samples,
            metric=metric,
            sample_weight=spread_weights(sample_weight, count_rows(rows)),
            n_threads=count_threads(self.n_jobs),
        )
        self.labels_ = fit.labels.astype(np.intp)
        self.core_sample_indices_ = cores = fit.is_core.nonzero()[0]
        is_empty = not len(cores) and issparse(rows)
        self.components_ = np.empty((0, rows.shape[1])) if is_empty else take_rows(rows, cores)
        return self

    def _close_pairs(self, measure: Measure, rows: Data, X: Data) -> Data:
        """For a metric that Rust lacks, scikit-learn's search spares a whole matrix."""
        from sklearn.neighbors import NearestNeighbors

        metric = measure.foreign[0] if measure.foreign else measure.metric
        options = {name: getattr(self, name) for name in ("algorithm", "leaf_size", "n_jobs")}
        search = NearestNeighbors(radius=self.eps, metric=metric, **options)
        rows = measure.for_scipy(rows, X) if measure.foreign else rows
        return search.fit(rows).radius_neighbors_graph(mode="distance")


class HDBSCAN(ClusterMixin, Estimator):
    """scikit-learn's ``HDBSCAN`` on :func:`fast_cluster.hdbscan`.

    An ``alpha`` other than 1 is refused; ``algorithm``, ``leaf_size`` and ``copy`` change nothing.
    """

    _rules: ClassVar[dict[str, Rule]] = SEARCH_RULES | {
        "min_cluster_size": whole(2),
        "min_samples": NONE | whole(1),
        "cluster_selection_epsilon": NON_NEGATIVE,
        "max_cluster_size": NONE | whole(1),
        "alpha": POSITIVE,
        "cluster_selection_method": one_of("eom", "leaf"),
        "allow_single_cluster": FLAG,
        "store_centers": NONE | one_of("centroid", "medoid", "both"),
        "copy": FLAG | one_of("warn"),
    }

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: Any = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = True,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy

    def fit(self, X: Data, y: None = None) -> Self:
        """Label the rows. One that holds NaN gets -3, and one that holds infinity -2."""
        rows = self._read_for_metric(X, reset=True, least_rows=2)
        self._check_options(rows)
        faults = _label_faults(rows, self.metric)
        rows = rows[faults == 0] if faults.any() else rows
        name = "min_cluster_size" if self.min_samples is None else "min_samples"
        check_enough_rows(name, getattr(self, name), count_rows(rows))
        measure = self._measure_of(X, rows)
        matrix = measure.convert(rows, X)
        fit = hdbscan(
            matrix,
            self.min_cluster_size,
            min_pts=self.min_samples,
            metric=measure.metric,
            selection=self.cluster_selection_method,
            max_cluster_size=self.max_cluster_size,
            selection_eps=self.cluster_selection_epsilon * measure.unit,
            allow_single_cluster=self.allow_single_cluster,
            literal_repeats=True,
            n_threads=count_threads(self.n_jobs),
        )
        self._tree, self._unit, self._faults = fit.tree, measure.unit, faults
        self.labels_ = self._with_faults(fit.labels)
        self.probabilities_ = np.where(faults == _MISSING, np.nan, 0.0)
        self.probabilities_[faults == 0] = fit.probabilities
        self._forget("centroids_", "medoids_")
        if self.store_centers is not None:
            self._store_centers(rows.astype(np.float64, copy=False), matrix, fit, measure)
        return self

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> NDArray[np.intp]:
        """The groups that hold together below ``cut_distance``; smaller ones are noise."""
        check_is_fitted(self)
        cut = self._tree.cut(1 + int(np.sum(self._tree.Z[:, 2] >= cut_distance * self._unit)))
        is_large = cut.sizes >= min_cluster_size
        return self._with_faults(np.where(is_large, np.cumsum(is_large) - 1, -1)[cut.labels])

    def _check_options(self, rows: Data) -> None:
        check_algorithm(self.algorithm, self.metric, balls_take_callables=False)
        if issparse(rows) and self.algorithm.endswith("tree"):
            raise ValueError(f'algorithm={self.algorithm!r} does not suit sparse X: use "auto"')
        if self.alpha != 1:
            refuse("alpha", self.alpha)
        if self.store_centers is not None and not has_coordinates(self.metric):
            raise ValueError(f"store_centers needs coordinates, but metric is {self.metric!r}")

    def _with_faults(self, labels: NDArray[Any]) -> NDArray[np.intp]:
        merged = self._faults.astype(np.intp)
        merged[self._faults == 0] = labels
        return merged

    def _store_centers(
        self, rows: Data, matrix: Data, fit: HdbscanResult, measure: Measure
    ) -> None:
        centroids, medoids = np.empty((2, fit.n_clusters, rows.shape[1]))
        for label in range(fit.n_clusters):
            members = np.flatnonzero(fit.labels == label)
            weights = fit.probabilities[members]
            centroids[label] = (weights / weights.sum()) @ rows[members]
            if self.store_centers != "centroid":
                medoid = rows[
                    [members[_summed_distances(matrix, members, weights, measure).argmin()]]
                ]
                medoids[label] = medoid.toarray() if issparse(medoid) else medoid
        for name, centers in ("centroid", centroids), ("medoid", medoids):
            if self.store_centers in (name, "both"):
                setattr(self, f"{name}s_", centers)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric != "precomputed"
        return tags


def _label_faults(rows: Data, metric: object) -> NDArray[np.int8]:
    """The label of each row that cannot be measured, and 0 for the others."""
    faults = np.zeros(count_rows(rows), np.int8)
    if has_coordinates(metric) and issparse(rows):
        for is_faulty, label in (np.isinf, _INFINITE), (np.isnan, _MISSING):
            places = np.flatnonzero(is_faulty(rows.data))
            faults[np.searchsorted(rows.indptr, places, "right") - 1] = label
    elif has_coordinates(metric) and not np.isfinite(rows).all():
        faults[np.isinf(rows).any(axis=1)] = _INFINITE
        faults[np.isnan(rows).any(axis=1)] = _MISSING
    return faults


def _summed_distances(matrix: Data, members: Data, weights: Floats, measure: Measure) -> Floats:
    if measure.foreign:
        return np.asarray(matrix[np.ix_(members, members)] @ weights)
    rows, step = matrix[members], max(_CELLS_AT_ONCE // len(members), 1)
    parts = (rows[first : first + step] for first in range(0, len(members), step))
    return np.concatenate(
        [distances(part, rows, metric=measure.metric) @ weights for part in parts]
    )
