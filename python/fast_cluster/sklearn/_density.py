"""Estimators that find dense regions."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import ClusterMixin
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from .. import _arguments
from .._methods.dbscan import dbscan
from .._methods.hdbscan import hdbscan
from .._methods.scores import distances
from .._types import Data, Floats, Labels
from ._base import (
    Estimator,
    Measure,
    WeightedClusterMixin,
    check_choice,
    check_enough_rows,
    count_rows,
    count_threads,
    non_negative,
    refuse,
    spread_weights,
)

_ALGORITHMS = ("auto", "ball_tree", "kd_tree", "brute")
_INFINITE, _MISSING = -2, -3
_CELLS_AT_ONCE = 2**22


class DBSCAN(WeightedClusterMixin, Estimator):
    """scikit-learn's ``DBSCAN`` on :func:`fast_cluster.dbscan`.

    ``algorithm`` and ``leaf_size`` change nothing.
    """

    _keeps_sparse = True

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
        check_choice("algorithm", self.algorithm, _ALGORITHMS)
        measure = Measure.of(self.metric, self.metric_params, self.p).for_columns_of(X)
        rows = self._read_under(measure, X, reset=True)
        fit = dbscan(
            rows,
            _arguments.real("eps", self.eps) * measure.unit,
            _arguments.count("min_samples", self.min_samples, least=1),
            metric=measure.metric,
            sample_weight=spread_weights(sample_weight, count_rows(rows)),
            n_threads=count_threads(self.n_jobs),
        )
        self.labels_ = fit.labels.astype(np.intp)
        self.core_sample_indices_ = cores = np.flatnonzero(fit.is_core)
        if not isinstance(rows, np.ndarray):
            self.components_ = _safe_indexing(rows, cores)
        else:
            self.components_ = (measure.restore(rows) if measure.unit == 1 else np.asarray(X)).take(
                cores, axis=0
            )
        return self


class HDBSCAN(ClusterMixin, Estimator):
    """scikit-learn's ``HDBSCAN`` on :func:`fast_cluster.hdbscan`.

    ``alpha`` and ``max_cluster_size`` are refused where they would change the answer;
    ``algorithm``, ``leaf_size`` and ``copy`` change nothing.
    """

    _keeps_sparse = True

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
        self._check_options()
        measure = Measure.of(self.metric, self.metric_params).for_columns_of(X)
        rows = self._read_under(measure, X, reset=True, least_rows=2)
        self._faults = faults = _label_faults(rows, measure)
        rows = rows[faults == 0] if faults.any() else rows
        epsilon = non_negative("cluster_selection_epsilon", self.cluster_selection_epsilon)
        if self.min_samples is not None:
            check_enough_rows("min_samples", self.min_samples, count_rows(rows))
        fit = hdbscan(
            rows,
            self.min_cluster_size,
            min_pts=self.min_samples,
            metric=measure.metric,
            selection=self.cluster_selection_method,
            selection_eps=epsilon * measure.unit,
            allow_single_cluster=self.allow_single_cluster,
            literal_repeats=True,
            n_threads=count_threads(self.n_jobs),
        )
        self._tree, self._unit = fit.tree, measure.unit
        self.labels_ = self._with_faults(fit.labels)
        self.probabilities_ = np.where(faults == _MISSING, np.nan, 0.0)
        self.probabilities_[faults == 0] = fit.probabilities
        if self.store_centers is not None:
            self._store_centers(
                rows.astype(np.float64, copy=False), fit.labels, fit.probabilities, measure
            )
        return self

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> NDArray[np.intp]:
        """The groups that hold together below ``cut_distance``; smaller ones are noise."""
        check_is_fitted(self)
        cut = self._tree.cut(1 + int(np.sum(self._tree.Z[:, 2] >= cut_distance * self._unit)))
        is_large = cut.sizes >= min_cluster_size
        return self._with_faults(np.where(is_large, np.cumsum(is_large) - 1, -1)[cut.labels])

    def _check_options(self) -> None:
        check_choice("algorithm", self.algorithm, _ALGORITHMS)
        check_choice("cluster_selection_method", self.cluster_selection_method, ("eom", "leaf"))
        check_choice("store_centers", self.store_centers, (None, "centroid", "medoid", "both"))
        if self.alpha != 1:
            refuse("alpha", self.alpha)
        if self.max_cluster_size is not None and self.cluster_selection_method == "eom":
            refuse("max_cluster_size", self.max_cluster_size)
        if (
            self.store_centers is not None
            and not Measure.of(self.metric, self.metric_params).has_coordinates
        ):
            raise ValueError(f"store_centers needs coordinates, but metric is {self.metric!r}")

    def _with_faults(self, labels: NDArray[Any]) -> NDArray[np.intp]:
        merged = self._faults.astype(np.intp)
        merged[self._faults == 0] = labels
        return merged

    def _store_centers(
        self, rows: Data, labels: Labels, firmness: Floats, measure: Measure
    ) -> None:
        centroids, medoids = np.empty((2, labels.max() + 1, rows.shape[1]))
        for label in range(len(centroids)):
            members, weights = rows[labels == label], firmness[labels == label]
            centroids[label] = (weights / weights.sum()) @ members
            if self.store_centers != "centroid":
                step = max(_CELLS_AT_ONCE // len(weights), 1)
                parts = (members[top : top + step] for top in range(0, len(weights), step))
                sums = [distances(part, members, metric=measure.metric) @ weights for part in parts]
                medoid = members[[np.concatenate(sums).argmin()]]
                medoids[label] = medoid.toarray() if issparse(medoid) else medoid
        for name, centers in ("centroid", centroids), ("medoid", medoids):
            if self.store_centers in (name, "both"):
                setattr(self, f"{name}s_", measure.restore(centers))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric != "precomputed"
        return tags


def _label_faults(rows: Data, measure: Measure) -> NDArray[np.int8]:
    """The label of each row that cannot be measured, and 0 for the others."""
    faults = np.zeros(count_rows(rows), np.int8)
    if measure.has_coordinates and issparse(rows):
        for is_faulty, label in (np.isinf, _INFINITE), (np.isnan, _MISSING):
            places = np.flatnonzero(is_faulty(rows.data))
            faults[np.searchsorted(rows.indptr, places, "right") - 1] = label
    elif measure.has_coordinates and not np.isfinite(rows).all():
        faults[np.isinf(rows).any(axis=1)] = _INFINITE
        faults[np.isnan(rows).any(axis=1)] = _MISSING
    return faults
