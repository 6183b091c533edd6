"""Estimators that represent each cluster by a centre."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from .. import _fast_cluster, _input
from .._methods.fuzzy import fuzzy_cmeans
from .._methods.kmeans import fit_kmeans
from .._methods.kmedoids import kmedoids
from .._runner import Runner
from .._types import Data, Floats, Labels, Matrix
from ._base import (
    CentersMixin,
    Estimator,
    Transformer,
    WeightedClusterMixin,
    count_rows,
    in_dtype_of,
    is_single,
    nearest_centers,
    spread_weights,
    take_rows,
    warn,
)
from ._metrics import METRIC
from ._parameters import (
    ARRAY,
    CALLABLE,
    FLAG,
    NON_NEGATIVE,
    VERBOSE,
    Rule,
    check_enough_rows,
    draw_seed,
    one_of,
    whole,
)

#: Any positive tolerance selects scikit-learn's way of counting iterations.
_LEAST_TOL = float(np.finfo(float).smallest_subnormal)


class BaseKMeans(CentersMixin, Transformer, WeightedClusterMixin, Estimator):
    """What the three kinds of k-means share."""

    _rules: ClassVar[dict[str, Rule]] = {
        "n_clusters": whole(1),
        "init": one_of("k-means++", "random") | CALLABLE | ARRAY,
        "n_init": one_of("auto") | whole(1),
        "max_iter": whole(1),
        "tol": NON_NEGATIVE,
        "verbose": VERBOSE,
    }

    def predict(self, X: Data) -> Labels:
        """The nearest centre to each row."""
        rows = self._read(X, reset=False)
        return nearest_centers(self._centers()).predict(rows)

    def fit_transform(self, X: Data, y: None = None, sample_weight: Data = None) -> Matrix:
        """Fit, and give the distance from each row to each centre."""
        self.fit(X, sample_weight=sample_weight)
        return self.transform(X)

    def transform(self, X: Data) -> Matrix:
        """The distance from each row to each centre."""
        rows = self._read(X, reset=False)
        return in_dtype_of(X, nearest_centers(self._centers()).transform(rows))

    def score(self, X: Data, y: None = None, sample_weight: Data = None) -> float:
        """Minus the inertia of the rows, each at its nearest centre."""
        rows = self._read(X, reset=False)
        weights = _input.read_weights(spread_weights(sample_weight, count_rows(rows)))
        return -self._label_and_score(_input.read_any(rows).matrix, weights)[1]

    def _label_and_score(
        self, matrix: _input.AnyMatrix, weights: Floats | None
    ) -> tuple[Labels, float]:
        with Runner("score", None, None) as runner:
            return _fast_cluster.kmeans_score(matrix, self._centers(), weights, runner)

    def _starts(self, rows: Data, k: int, random_starts: int) -> tuple[list[Any], int]:
        """Each ``init`` to fit from, and how many starts to run for each."""
        is_named, is_auto = isinstance(self.init, str), self.n_init == "auto"
        if not is_named and not callable(self.init):
            if not is_auto and self.n_init != 1:
                warn(f"init gives the centres, so n_init={self.n_init} acts as 1", RuntimeWarning)
            self._n_init = 1
        elif is_auto:
            self._n_init = 1 if is_named and self.init == "k-means++" else random_starts
        else:
            self._n_init = self.n_init
        if not callable(self.init):
            return [self.init], self._n_init
        rng = check_random_state(self.random_state)
        return [self.init(rows, k, random_state=rng) for _ in range(self._n_init)], 1

    def _show_k_centers(self, centers: Floats, k: int, X: Data) -> None:
        if len(centers) < k:
            warn(f"X has only {len(centers)} distinct rows with weight, but n_clusters is {k}")
        self._show_centers(repeat_to(k, centers), as_single=is_single(X))


def repeat_to(k: int, centers: Floats) -> Floats:
    """Copies of a centre win no row, since ties go to the lowest."""
    return centers.copy() if len(centers) == k else centers[np.arange(k) % len(centers)]


class KMeans(BaseKMeans):
    """scikit-learn's ``KMeans`` on :func:`fast_cluster.kmeans`.

    ``refine``, ``min_size`` and ``max_size`` are that function's; the limits bind ``labels_``, not
    ``predict``. ``verbose`` shows a progress bar; ``copy_x`` and ``algorithm`` change nothing.
    """

    _rules = BaseKMeans._rules | {"copy_x": FLAG, "algorithm": one_of("lloyd", "elkan")}
    #: The defaults serve pickles from 0.1.0, which lack these parameters.
    min_size: int | None = None
    max_size: int | None = None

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
        rows = self._read(X, reset=True)
        k = check_enough_rows("n_clusters", self.n_clusters, count_rows(rows))
        starts, n_init = self._starts(rows, k, random_starts=10)
        options: dict[str, Any] = {
            "n_init": n_init,
            "refine": self.refine,
            "min_size": self.min_size,
            "max_size": self.max_size,
            "max_iter": self.max_iter,
            "shift_tol": self.tol or _LEAST_TOL,
            "sample_weight": spread_weights(sample_weight, count_rows(rows)),
            "seed": draw_seed(self.random_state),
            "progress": bool(self.verbose),
        }
        fits = (fit_kmeans(rows, k, init=start, **options) for start in starts)
        fit = min(fits, key=lambda fit: fit.inertia)
        self._show_k_centers(fit.centers, k, X)
        self.labels_, self.inertia_ = fit.labels.copy(), fit.inertia
        self.n_iter_ = max(fit.n_iter, 1)
        return self


class FuzzyCMeans(WeightedClusterMixin, Estimator):
    """:func:`fast_cluster.fuzzy_cmeans` as an estimator.

    A fit has ``cluster_centers_``, ``labels_``, ``memberships_``, ``objective_`` and ``n_iter_``.
    """

    _takes_sparse = False
    _rules: ClassVar[dict[str, Rule]] = {"n_clusters": whole(1)}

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


class KMedoids(Transformer, WeightedClusterMixin, Estimator):
    """:func:`fast_cluster.kmedoids` as an estimator.

    A fit has ``medoid_indices_``, ``cluster_centers_`` (None with a precomputed metric),
    ``labels_``, ``inertia_`` (the summed distances) and ``n_iter_``.
    """

    _rules: ClassVar[dict[str, Rule]] = {"n_clusters": whole(1), "metric": METRIC}
    #: The defaults serve pickles from 0.1.0, which lack these parameters.
    sample: int | None = None
    n_init: int = 1

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: Any = "euclidean",
        init: Any = "auto",
        sample: int | None = None,
        n_init: int = 1,
        max_iter: int = 100,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.init = init
        self.sample = sample
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Data, y: None = None, sample_weight: Data = None) -> Self:
        """Find the medoids, and label the rows."""
        rows = self._read_for_metric(X, reset=True)
        self._measure = measure = self._measure_of(X, rows).pair_by_pair()
        self._fit = fit = kmedoids(
            measure.convert(rows, X),
            check_enough_rows("n_clusters", self.n_clusters, count_rows(rows)),
            metric=measure.metric,
            init=self.init,
            sample=self.sample,
            n_init=self.n_init,
            max_iter=self.max_iter,
            sample_weight=spread_weights(sample_weight, count_rows(rows)),
            seed=draw_seed(self.random_state),
        )
        self.medoid_indices_, self.labels_ = fit.medoids.copy(), fit.labels.copy()
        self.inertia_, self.n_iter_ = fit.cost / measure.unit, fit.n_iter
        self.cluster_centers_ = None
        if measure.metric != "precomputed":
            self.cluster_centers_ = take_rows(rows, self.medoid_indices_)
        self._n_features_out = fit.n_clusters
        return self

    def predict(self, X: Data) -> Labels:
        """The nearest medoid to each row."""
        rows = self._read_for_metric(X, reset=False)
        return self._fit.predict(self._measure.convert(rows, X))

    def fit_transform(self, X: Data, y: None = None, sample_weight: Data = None) -> Matrix:
        """Fit, and give the distance from each row to each medoid."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def transform(self, X: Data) -> Matrix:
        """The distance from each row to each medoid."""
        rows, measure = self._read_for_metric(X, reset=False), self._measure
        return in_dtype_of(X, self._fit.transform(measure.convert(rows, X)) / measure.unit)

    def score(self, X: Data, y: None = None) -> float:
        """Minus the summed distances from the rows to their medoids."""
        return -float(np.asarray(self.transform(X)).min(axis=1).sum(dtype=np.float64))
