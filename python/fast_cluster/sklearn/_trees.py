"""Estimators that build a tree."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import ClusterMixin, clone
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_is_fitted

from .._methods.birch import BirchTree
from .._methods.hierarchy import linkage
from .._types import Data, Matrix
from ._base import (
    CentersMixin,
    Estimator,
    Transformer,
    count_rows,
    in_dtype_of,
    is_single,
    nearest_centers,
    warn,
)
from ._connectivity import connect
from ._metrics import METRIC, Measure
from ._parameters import (
    ARRAY,
    CALLABLE,
    FLAG,
    MEMORY,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    Rule,
    check_enough_rows,
    one_of,
    refuse,
    whole,
)

#: Sparse rows reach a BIRCH tree as dense chunks of this size.
_CELLS_AT_ONCE = 2**22


class BaseAgglomeration(Estimator):
    """What merging rows and merging columns share."""

    _rules: ClassVar[dict[str, Rule]] = {
        "n_clusters": NONE | whole(1),
        "metric": METRIC,
        "memory": MEMORY,
        "connectivity": NONE | ARRAY | CALLABLE,
        "compute_full_tree": one_of("auto") | FLAG,
        "linkage": one_of("ward", "complete", "average", "single"),
        "distance_threshold": NONE | NON_NEGATIVE,
        "compute_distances": FLAG,
    }

    def _merge(self, X: Data, rows: Data) -> None:
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError("exactly one of n_clusters and distance_threshold must be None")
        if self.distance_threshold is not None and not self.compute_full_tree:
            raise ValueError(
                "distance_threshold needs the whole tree, but compute_full_tree is False"
            )
        if self.linkage == "ward" and self.metric not in ("euclidean", "l2"):
            raise ValueError(f"Ward linkage needs the Euclidean metric, but it is {self.metric!r}")
        n_rows = count_rows(rows)
        k = check_enough_rows("n_clusters", self.n_clusters or 1, n_rows)
        if callable(self.metric) and self.connectivity is None:
            measure, matrix = Measure("precomputed"), _upper_triangle(self.metric(rows), n_rows)
        else:
            measure = self._measure_of(X, rows)
            matrix = measure.convert(rows, X)
        links, n_pieces = None, 1
        if self.connectivity is not None:
            given = self.connectivity(rows) if callable(self.connectivity) else self.connectivity
            links, n_pieces = connect(given, matrix, measure.metric)
        if n_pieces > 1:
            warn(
                f"connectivity has {n_pieces} pieces, so their closest rows are joined", UserWarning
            )
        tree = linkage(matrix, self.linkage, metric=measure.metric, connectivity=links)
        heights = tree.Z[:, 2] / measure.unit
        if self.distance_threshold is not None:
            k += int(np.count_nonzero(heights >= self.distance_threshold))
        self.children_, self.distances_ = tree.Z[:, :2].astype(np.intp), heights
        self.n_clusters_, self.n_leaves_ = k, n_rows
        self.n_connected_components_ = n_pieces + int(np.count_nonzero(np.isinf(heights)))
        self.labels_ = tree.cut(k).labels.astype(np.intp)


def _upper_triangle(matrix: Data, n_rows: int) -> Data:
    from scipy.spatial.distance import squareform

    if np.shape(matrix) != (n_rows, n_rows):
        raise ValueError(
            f"without connectivity, metric(X) must give the {n_rows} by {n_rows} distances among "
            f"the rows, but gave shape {np.shape(matrix)}"
        )
    return squareform(matrix, checks=False)


class AgglomerativeClustering(ClusterMixin, BaseAgglomeration):
    """scikit-learn's ``AgglomerativeClustering`` on :func:`fast_cluster.linkage`.

    The whole tree and its ``distances_`` are always computed, so ``memory``,
    ``compute_full_tree`` and ``compute_distances`` change nothing.
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: Any = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: bool | str = "auto",
        linkage: Any = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances

    def fit(self, X: Data, y: None = None) -> Self:
        """Build the tree, and label the rows."""
        self._merge(X, self._read_for_metric(X, reset=True, least_rows=2))
        return self


class FeatureAgglomeration(Transformer, BaseAgglomeration):
    """scikit-learn's ``FeatureAgglomeration``: :class:`AgglomerativeClustering` of the columns."""

    _takes_sparse = False
    _rules = BaseAgglomeration._rules | {"pooling_func": CALLABLE}

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: Any = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: bool | str = "auto",
        linkage: Any = "ward",
        pooling_func: Any = np.mean,
        distance_threshold: float | None = None,
        compute_distances: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.pooling_func = pooling_func
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances

    def fit(self, X: Data, y: None = None) -> Self:
        """Build the tree, and label the columns."""
        rows = self._read(X, reset=True)
        if rows.shape[1] < 2:
            raise ValueError(f"merging needs at least 2 columns, but n_features={rows.shape[1]}")
        try:
            self._merge(rows.T, rows.T)
        except ValueError:
            # The function would name the place of a bad value in the transposed matrix.
            assert_all_finite(rows, input_name="X")
            raise
        self._n_features_out = self.n_clusters_
        return self

    def transform(self, X: Data) -> Matrix:
        """Each cluster of columns, pooled into one by ``pooling_func``."""
        rows = self._read(X, reset=False)
        assert_all_finite(rows, input_name="X")
        rows = rows if is_single(X) else rows.astype(np.float64, copy=False)
        order = np.argsort(self.labels_, kind="stable")
        ends = np.bincount(self.labels_).cumsum()
        groups = (rows.take(columns, axis=1) for columns in np.split(order, ends[:-1]))
        return np.column_stack([self.pooling_func(group, axis=1) for group in groups])

    def inverse_transform(self, X: Data) -> Data:
        """Each cluster's value, repeated in all of its columns."""
        check_is_fitted(self)
        return np.asarray(X)[..., self.labels_]


class Birch(CentersMixin, Transformer, ClusterMixin, Estimator):
    """scikit-learn's ``Birch`` on :class:`fast_cluster.BirchTree`, which a fit has as ``tree_``.

    ``threshold`` is a radius and stays fixed, and an integer ``n_clusters`` means Ward linkage on
    the subclusters.
    """

    _centers_name = "subcluster_centers_"
    _rules: ClassVar[dict[str, Rule]] = {
        "threshold": POSITIVE,
        "branching_factor": whole(2),
        "n_clusters": NONE | whole(1) | Rule("a clusterer", lambda x: hasattr(x, "fit_predict")),
        "compute_labels": FLAG,
    }

    def __init__(
        self,
        *,
        threshold: float = 0.5,
        branching_factor: int = 50,
        n_clusters: Any = 3,
        compute_labels: bool = True,
    ) -> None:
        self.threshold = threshold
        self.branching_factor = branching_factor
        self.n_clusters = n_clusters
        self.compute_labels = compute_labels

    def fit(self, X: Data, y: None = None) -> Self:
        """Build a new tree, and group its subclusters."""
        rows = self._read(X, reset=True)
        tree = BirchTree(
            threshold=self.threshold,
            max_subclusters=None,
            criterion="radius",
            branching=self.branching_factor,
        )
        return self._grow(tree, rows, is_single(X))

    def partial_fit(self, X: Data = None, y: None = None) -> Self:
        """Add rows to the tree, if any are given, and group its subclusters again."""
        if X is not None and not hasattr(self, "tree_"):
            return self.fit(X)
        check_is_fitted(self)
        self._check_rules()
        if X is not None and self.threshold != self.tree_.threshold:
            refuse("after the first partial_fit, threshold", self.threshold)
        rows = None if X is None else self._read(X, reset=False)
        return self._grow(self.tree_, rows, is_single(self.subcluster_centers_))

    def predict(self, X: Data) -> NDArray[np.intp]:
        """The label of the subcluster nearest to each row."""
        return self._label(self._read(X, reset=False))

    def transform(self, X: Data) -> Matrix:
        """The distance from each row to each subcluster."""
        rows = self._read(X, reset=False)
        return in_dtype_of(X, nearest_centers(self._centers()).transform(rows))

    def _grow(self, tree: BirchTree, rows: Data, as_single: bool) -> Self:
        if issparse(rows):
            assert_all_finite(rows, input_name="X")
            step = max(_CELLS_AT_ONCE // rows.shape[1], 1)
            for first in range(0, rows.shape[0], step):
                tree.update(rows[first : first + step].toarray())
        elif rows is not None:
            tree.update(rows)
        self.tree_: BirchTree = tree
        self._show_centers(centers := tree.centers, as_single=as_single)
        self.subcluster_labels_ = np.asarray(self._group(centers), np.intp)
        if rows is not None and self.compute_labels:
            self.labels_ = self._label(rows)
        return self

    def _group(self, centers: Matrix) -> Data:
        k = self.n_clusters
        if hasattr(k, "fit_predict"):
            return clone(k).fit_predict(centers)
        if k is not None and len(centers) > k:
            return linkage(centers, "ward", metric="euclidean").cut(k)
        if k is not None and len(centers) < k:
            warn(f"Birch found {len(centers)} subclusters for n_clusters={k}: lower threshold")
        return np.arange(len(centers))

    def _label(self, rows: Data) -> NDArray[np.intp]:
        return self.subcluster_labels_[nearest_centers(self._centers()).predict(rows)]
