"""Scoring many fits of the same rows, from a sample if the rows are many or weighted."""

import math
from typing import Any

import numpy as np

from .. import _arguments, _fast_cluster, _input
from .._input.sparse import Sparse, as_sparse
from .._input.sparse_columns import as_csr
from .._input.subset import submatrix
from .._results.base import Clustering
from .._runner import Runner
from .._types import Counts, Data, Floats, Labels
from .scores import Scored, read_scored

#: The silhouette of this many rows has a standard error near 0.002 and takes a moment.
_SAMPLE_ROWS = 10_000
_LEAST_PER_CLUSTER = 50
#: The scores and the metrics under which all rows take only linear time.
_BY_CENTROIDS = ("davies_bouldin", "calinski_harabasz")
_WITH_CENTROIDS = (None, "euclidean", "sqeuclidean", "cosine", "haversine_km")


class SampledScores:
    """Scores in the space of one of the fits, on samples that overlap as far as they can."""

    def __init__(
        self, X: Data, fit: Clustering, options: dict[str, Any], *, by_means: bool = False
    ) -> None:
        self._whole, self._options = read_scored(X, fit, None, None, by_means=by_means), options
        self._weights = _input.read_weights(options.get("sample_weight"))
        self._n_features = options.get("n_features")
        if self._n_features is not None:
            self._n_features = _arguments.count("n_features", self._n_features, least=1, most=2**31)
        seed = _arguments.seed(options.get("seed", 0))
        self._order = np.random.default_rng(seed).permutation(len(fit))
        matrix, metric = self._whole.matrix, self._whole.metric
        self._rows = as_csr(matrix) if isinstance(matrix, Sparse) else matrix
        self._ends = None
        if isinstance(metric, tuple) and not isinstance(matrix, Sparse):
            counted = matrix if self._weights is None else matrix[self._weights > 0]
            self._ends = np.array([np.fmin.reduce(counted), np.fmax.reduce(counted)])

    def of(self, fit: Clustering, name: str) -> float:
        """NaN if the fit has no such score."""
        totals, metric = np.bincount(fit.labels, self._weights), self._whole.metric
        is_cheap = len(fit) <= _SAMPLE_ROWS or metric == "precomputed"
        is_cheap |= name in _BY_CENTROIDS and metric in _WITH_CENTROIDS
        if is_cheap and self._weights is None:
            scored = self._whole._replace(labels=fit.labels)
        else:
            scored = self.sample(fit, _SAMPLE_ROWS, with_ends=True)
        is_scored = scored.labels >= 0
        labels, n_clusters = scored.labels[is_scored], np.count_nonzero(totals)
        if n_clusters < 2 or (n_clusters == len(labels) and name in _BY_CENTROIDS):
            return math.nan
        with self.runner(name) as runner:
            if name != "silhouette":
                return _fast_cluster.evaluate(*scored, self._n_features, name, runner)
            scores = _fast_cluster.silhouette_samples(*scored, runner)[is_scored]
        # Small clusters are sampled more densely, so each mean counts by its cluster's weight.
        means = np.bincount(labels, scores) / np.maximum(np.bincount(labels), 1)
        return float(means @ totals[: len(means)] / totals.sum())

    def runner(self, name: str) -> Runner:
        return Runner(name, self._options.get("n_threads"), self._options.get("progress"))

    def sample(self, fit: Clustering, n_rows: int, *, with_ends: bool = False) -> Scored:
        """``with_ends``, two rows of noise carry the whole table's ranges, which Gower needs."""
        rows = _stratified_rows(fit.labels, self._weights, self._order, n_rows)
        labels, is_given = fit.labels[rows], self._whole.metric == "precomputed"
        matrix: _input.AnyMatrix
        if isinstance(self._whole.matrix, Sparse):
            matrix = as_sparse("X", self._rows[rows][:, rows] if is_given else self._rows[rows])
        elif is_given:
            matrix = submatrix(self._rows, rows)
        elif with_ends and self._ends is not None:
            matrix = np.vstack([self._rows[rows], self._ends])
            labels = np.append(labels, np.full(2, -1, np.int32))
        else:
            matrix = self._rows[rows]
        return self._whole._replace(matrix=matrix, labels=labels)


def _stratified_rows(labels: Labels, weights: Floats | None, order: Counts, n_rows: int) -> Counts:
    """Rows drawn by weight from each cluster. Few rows of whole weights are all taken, repeated."""
    weights = np.ones(len(labels)) if weights is None else weights
    rows = order[weights[order] > 0]
    # NumPy sorts the narrowest integers by counting.
    keys = labels.astype(np.min_scalar_type(labels.max()))[rows]
    rows = rows[np.argsort(keys, kind="stable")]
    is_whole = bool((weights == np.round(weights)).all())
    rate = min(n_rows, 20 * len(rows)) / weights.sum()
    drawn = []
    for members in np.split(rows, np.flatnonzero(np.diff(labels[rows])) + 1):
        ends = np.cumsum(weights[members])
        quota = max(rate * ends[-1], _LEAST_PER_CLUSTER)
        # More draws would give rows twins at distance 0, which favours small clusters.
        quota = round(min(quota, ends[-1] if is_whole else len(members)))
        drawn.append(members[np.searchsorted(ends, (np.arange(quota) + 0.5) / quota * ends[-1])])
    return np.concatenate(drawn)
