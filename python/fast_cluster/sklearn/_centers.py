"""Estimators that represent each cluster by a centre."""

from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import _safe_indexing, check_random_state
from sklearn.utils.validation import check_is_fitted

from .. import _arguments, _input
from .._methods.fuzzy import fuzzy_cmeans
from .._methods.kmeans import KMeansResult, fit_kmeans
from .._methods.kmedoids import kmedoids
from .._types import Data, Floats, Labels, Matrix
from ._base import (
    DistanceTransformer,
    Estimator,
    Measure,
    WeightedClusterMixin,
    check_choice,
    check_enough_rows,
    count_rows,
    draw_seed,
    spread_weights,
    warn,
)


def nearest_centers(centers: Data) -> KMeansResult:
    """A model for ``predict`` and ``transform``, made from an attribute that users may change."""
    centers = np.ascontiguousarray(centers, np.float64).view()
    return KMeansResult(
        {"centers": centers, "metric": "euclidean"}, _input.Schema(centers.shape[1])
    )


def _squared_errors(rows: Data, centers: Data) -> Floats:
    """The squared distance from each row to its nearest centre."""
    model = nearest_centers(centers)
    if issparse(rows):
        # Parts keep the distances to about the size of the centres.
        step = max(rows.shape[1], 2**16)
        parts = (rows[first : first + step] for first in range(0, rows.shape[0], step))
        return np.concatenate([model.transform(part).min(axis=1) ** 2 for part in parts])
    offsets = rows - centers[model.predict(rows)]
    return np.asarray(np.einsum("ij,ij->i", offsets, offsets))


class KMeans(DistanceTransformer, WeightedClusterMixin, Estimator):
    """scikit-learn's ``KMeans`` on :func:`fast_cluster.kmeans`.

    ``refine``, ``min_size`` and ``max_size`` are that function's; the limits bind ``labels_``, not
    ``predict``. ``verbose`` shows a progress bar; ``copy_x`` and ``algorithm`` change nothing.
    """

    _keeps_sparse = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        refine: bool | None = None,
        min_size: int | None = None,
        max_size: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.refine = refine
        self.min_size = min_size
        self.max_size = max_size

    def fit(self, X: Data, y: None = None, sample_weight: Data = None) -> Self:
        """Find the centres, and label the rows."""
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        rows = self._read(X, reset=True)
        k = check_enough_rows("n_clusters", self.n_clusters, count_rows(rows))
        is_random = callable(self.init) or (isinstance(self.init, str) and self.init == "random")
        n_init = (10 if is_random else 1) if self.n_init == "auto" else self.n_init
        starts = [self.init]
        if callable(self.init):
            rng = check_random_state(self.random_state)
            n_starts, n_init = _arguments.count("n_init", n_init, least=1), 1
            starts = [self.init(rows, k, random_state=rng) for _ in range(n_starts)]
        options: dict[str, Any] = {
            "n_init": n_init,
            "refine": self.refine,
            "min_size": self.min_size,
            "max_size": self.max_size,
            "max_iter": self.max_iter,
            # Any positive value selects scikit-learn's way of counting iterations.
            "shift_tol": self.tol or np.finfo(float).smallest_subnormal,
            "sample_weight": spread_weights(sample_weight, count_rows(rows)),
            "seed": draw_seed(self.random_state),
            "progress": bool(self.verbose),
        }
        fits = (fit_kmeans(rows, k, init=start, **options) for start in starts)
        fit = min(fits, key=lambda fit: fit.inertia)
        if fit.n_clusters < k:
            warn(f"X has only {fit.n_clusters} distinct rows with weight, but n_clusters is {k}")
        # Copies of a centre win no row, since ties go to the lowest.
        self.cluster_centers_ = fit.centers[np.arange(k) % len(fit.centers)]
        self.labels_, self.inertia_, self.n_iter_ = fit.labels.copy(), fit.inertia, fit.n_iter
        self._n_features_out = k
        return self

    def predict(self, X: Data) -> Labels:
        """The nearest centre to each row."""
        rows = self._read(X, reset=False)
        return nearest_centers(self.cluster_centers_).predict(rows)

    def fit_transform(self, X: Data, y: None = None, sample_weight: Data = None) -> Matrix:
        """Fit, and give the distance from each row to each centre."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def transform(self, X: Data) -> Matrix:
        """The distance from each row to each centre."""
        rows = self._read(X, reset=False)
        return self._in_dtype_of(X, nearest_centers(self.cluster_centers_).transform(rows))

    def score(self, X: Data, y: None = None, sample_weight: Data = None) -> float:
        """Minus the inertia of the rows."""
        rows = self._read(X, reset=False)
        squares = _squared_errors(rows, self.cluster_centers_)
        weights = _input.read_weights(spread_weights(sample_weight, count_rows(rows)))
        if weights is not None and (weights.shape != squares.shape or not (weights >= 0).all()):
            raise ValueError(f"sample_weight must be {count_rows(rows)} non-negative numbers")
        return -float(squares.sum() if weights is None else squares @ weights)


class FuzzyCMeans(WeightedClusterMixin, Estimator):
    """:func:`fast_cluster.fuzzy_cmeans` as an estimator.

    A fit has ``cluster_centers_``, ``labels_``, ``memberships_``, ``objective_`` and ``n_iter_``.
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        m: float | None = None,
        init: Any = "k-means++",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _takes_sparse(self) -> bool:
        return False

    def fit(self, X: Data, y: None = None, sample_weight: Data = None) -> Self:
        """Find the centres and the rows' memberships."""
        rows = self._read(X, reset=True)
        self._fit = fit = fuzzy_cmeans(
            rows,
            check_enough_rows("n_clusters", self.n_clusters, count_rows(rows)),
            m=self.m,
            init=self.init,
            max_iter=self.max_iter,
            tol=self.tol,
            sample_weight=spread_weights(sample_weight, count_rows(rows)),
            seed=draw_seed(self.random_state),
        )
        self.cluster_centers_, self.memberships_ = fit.centers, fit.memberships
        self.labels_, self.objective_, self.n_iter_ = fit.labels.copy(), fit.objective, fit.n_iter
        return self

    def predict(self, X: Data) -> Labels:
        """The cluster in which each row has most membership."""
        rows = self._read(X, reset=False)
        return self._fit.predict(rows)

    def predict_proba(self, X: Data) -> Floats:
        """Each row's membership of each cluster."""
        rows = self._read(X, reset=False)
        return self._fit.predict_proba(rows)

    def score(self, X: Data, y: None = None) -> float:
        """Minus the objective of the rows."""
        rows = self._read(X, reset=False)
        squares = nearest_centers(self._fit.centers).transform(rows) ** 2
        return -float((self._fit.predict_proba(rows) ** self._fit.m * squares).sum())


class KMedoids(DistanceTransformer, WeightedClusterMixin, Estimator):
    """:func:`fast_cluster.kmedoids` as an estimator.

    A fit has ``medoid_indices_``, ``cluster_centers_`` (None with a precomputed metric),
    ``labels_``, ``inertia_`` (the summed distances) and ``n_iter_``.
    """

    _keeps_sparse = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: Any = "euclidean",
        init: Any = "auto",
        max_iter: int = 100,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.init = init
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Data, y: None = None, sample_weight: Data = None) -> Self:
        """Find the medoids, and label the rows."""
        self._measure = measure = Measure.of(self.metric).for_columns_of(X)
        rows = self._read_under(measure, X, reset=True)
        self._fit = fit = kmedoids(
            rows,
            check_enough_rows("n_clusters", self.n_clusters, count_rows(rows)),
            metric=measure.metric,
            init=self.init,
            max_iter=self.max_iter,
            sample_weight=spread_weights(sample_weight, count_rows(rows)),
            seed=draw_seed(self.random_state),
        )
        self.medoid_indices_, self.labels_ = fit.medoids.copy(), fit.labels.copy()
        self.inertia_, self.n_iter_ = fit.cost / measure.unit, fit.n_iter
        self.cluster_centers_ = None
        if measure.metric != "precomputed":
            centers = _safe_indexing(rows, self.medoid_indices_)
            self.cluster_centers_ = measure.restore(centers)
        self._n_features_out = fit.n_clusters
        return self

    def predict(self, X: Data) -> Labels:
        """The nearest medoid to each row."""
        check_is_fitted(self)
        return self._fit.predict(self._read_under(self._measure, X, reset=False))

    def fit_transform(self, X: Data, y: None = None, sample_weight: Data = None) -> Matrix:
        """Fit, and give the distance from each row to each medoid."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def transform(self, X: Data) -> Matrix:
        """The distance from each row to each medoid."""
        check_is_fitted(self)
        rows = self._read_under(self._measure, X, reset=False)
        return self._in_dtype_of(X, self._fit.transform(rows) / self._measure.unit)

    def score(self, X: Data, y: None = None) -> float:
        """Minus the summed distances from the rows to their medoids."""
        return -float(np.asarray(self.transform(X)).min(axis=1).sum(dtype=np.float64))
