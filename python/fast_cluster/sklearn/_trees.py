"""Estimators that build a tree."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClusterMixin, clone
from sklearn.utils.validation import check_is_fitted

from .. import _arguments
from .._methods.birch import BirchTree
from .._methods.hierarchy import linkage
from .._types import Data, Matrix
from ._base import (
    DistanceTransformer,
    Estimator,
    Measure,
    check_choice,
    check_enough_rows,
    count_rows,
    refuse,
    warn,
)
from ._centers import nearest_centers


class AgglomerativeClustering(ClusterMixin, Estimator):
    """scikit-learn's ``AgglomerativeClustering`` on :func:`fast_cluster.linkage`.

    The whole tree and its ``distances_`` are always computed, so ``memory``,
    ``compute_full_tree`` and ``compute_distances`` change nothing. ``connectivity`` is refused.
    """

    _keeps_sparse = True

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
        check_choice("linkage", self.linkage, ("ward", "complete", "average", "single"))
        if self.connectivity is not None:
            refuse("connectivity", type(self.connectivity).__name__)
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError("exactly one of n_clusters and distance_threshold must be None")
        measure = Measure.of(self.metric).for_columns_of(X)
        rows = self._read_under(measure, X, reset=True, least_rows=2)
        tree = linkage(rows, self.linkage, metric=measure.metric)
        heights = tree.Z[:, 2] / measure.unit
        if self.distance_threshold is None:
            k = check_enough_rows("n_clusters", self.n_clusters, count_rows(rows))
        else:
            threshold = _arguments.real("distance_threshold", self.distance_threshold)
            if not threshold >= 0:
                raise ValueError(f"distance_threshold must not be negative, but is {threshold}")
            k = 1 + int(np.count_nonzero(heights >= threshold))
        self.children_, self.distances_ = tree.Z[:, :2].astype(np.intp), heights
        self.n_clusters_, self.n_leaves_ = k, count_rows(rows)
        self.n_connected_components_ = 1 + int(np.count_nonzero(np.isinf(heights)))
        self.labels_ = tree.cut(k).labels.astype(np.intp)
        return self


class Birch(DistanceTransformer, ClusterMixin, Estimator):
    """scikit-learn's ``Birch`` on :class:`fast_cluster.BirchTree`, which a fit has as ``tree_``.

    ``threshold`` is a radius and stays fixed, and an integer ``n_clusters`` means Ward linkage on
    the subclusters.
    """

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
        return self._grow(self._new_tree(), self._read(X, reset=True))

    def partial_fit(self, X: Data = None, y: None = None) -> Self:
        """Add rows to the tree, if any are given, and group its subclusters again."""
        if X is None:
            check_is_fitted(self)
            return self._grow(self.tree_, None)
        if not hasattr(self, "tree_"):
            return self.fit(X)
        if self.threshold != self.tree_.threshold:
            refuse("after the first partial_fit, threshold", self.threshold)
        return self._grow(self.tree_, self._read(X, reset=False))

    def predict(self, X: Data) -> NDArray[np.intp]:
        """The label of the subcluster nearest to each row."""
        rows = self._read(X, reset=False)
        return self._label(rows)

    def transform(self, X: Data) -> Matrix:
        """The distance from each row to each subcluster."""
        rows = self._read(X, reset=False)
        return self._in_dtype_of(X, nearest_centers(self.subcluster_centers_).transform(rows))

    def _new_tree(self) -> BirchTree:
        return BirchTree(
            threshold=self.threshold,
            max_subclusters=None,
            criterion="radius",
            branching=_arguments.count("branching_factor", self.branching_factor, least=2),
        )

    def _grow(self, tree: BirchTree, rows: Matrix | None) -> Self:
        self.tree_: BirchTree = tree if rows is None else tree.update(rows)
        self.subcluster_centers_ = centers = tree.centers
        self.subcluster_labels_ = np.asarray(self._group(centers), np.intp)
        self._n_features_out = len(centers)
        if rows is not None and self.compute_labels:
            self.labels_ = self._label(rows)
        return self

    def _group(self, centers: Matrix) -> Data:
        if hasattr(self.n_clusters, "fit_predict"):
            return clone(self.n_clusters).fit_predict(centers)
        if self.n_clusters is not None:
            k = _arguments.count("n_clusters", self.n_clusters, least=1)
            if len(centers) > k:
                return linkage(centers, "ward", metric="euclidean").cut(k)
            if len(centers) < k:
                warn(f"Birch found {len(centers)} subclusters for n_clusters={k}: lower threshold")
        return np.arange(len(centers))

    def _label(self, rows: Matrix) -> NDArray[np.intp]:
        return self.subcluster_labels_[nearest_centers(self.subcluster_centers_).predict(rows)]
