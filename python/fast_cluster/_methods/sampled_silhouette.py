"""Estimating the silhouette of large or weighted input from a sample."""

import math
from typing import Any

import numpy as np

from .. import _fast_cluster, _input
from .._input.sparse import Sparse, as_sparse
from .._input.sparse_columns import divided
from .._results.base import Model
from .._runner import Runner
from .._types import Counts, Data, Floats, Labels, Matrix

#: The silhouette of this many rows has a standard error near 0.002 and takes a moment.
_SAMPLE_ROWS = 10_000
_LEAST_PER_CLUSTER = 50


class SampledSilhouette:
    """Scores several fits of the same rows, on samples that overlap as far as they can."""

    def __init__(self, X: Data, options: dict[str, Any]) -> None:
        self._X, self._options = X, options
        self._matrix, _, self._metric = _input.read_any(X, options.get("metric") or "euclidean")
        self._weights = _input.read_weights(options.get("sample_weight"))
        self._is_given = self._metric == "precomputed"

    def of(self, fit: Model) -> float:
        if np.count_nonzero(totals := np.bincount(fit.labels, self._weights)) < 2:
            return math.nan
        rows = None
        if self._weights is not None or (len(fit) > _SAMPLE_ROWS and not self._is_given):
            rows = _stratified_rows(fit.labels, self._weights, self._options.get("seed", 0))
        labels = fit.labels if rows is None else fit.labels[rows]
        scores = self._scores(rows, labels, fit._state.get("scales"))
        # Small clusters are sampled more densely, so each mean counts by its cluster's weight.
        means = np.bincount(labels, scores) / np.maximum(np.bincount(labels), 1)
        return float(means @ totals[: len(means)] / totals.sum())

    def _scores(self, rows: Counts | None, labels: Labels, scales: Floats | None) -> Floats:
        matrix, metric, n_scored = self._matrix, self._metric, len(labels)
        if isinstance(matrix, Sparse):
            matrix = matrix if rows is None else as_sparse("X", self._X.tocsr()[rows])
        elif rows is not None and self._is_given:
            matrix = _submatrix(matrix, rows)
        elif rows is not None:
            # Two rows of noise carry the whole table's ranges, which Gower needs.
            ranges = [] if isinstance(metric, str) else [np.fmin.reduce, np.fmax.reduce]
            matrix = np.vstack([matrix[rows], *(end(matrix) for end in ranges)])
            labels = np.append(labels, np.full(len(ranges), -1, np.int32))
        if scales is not None:
            matrix = divided(matrix, scales)
        n_threads, progress = self._options.get("n_threads"), self._options.get("progress")
        with Runner("silhouette", n_threads, progress) as runner:
            scores = _fast_cluster.silhouette_samples(matrix, labels, metric, False, runner)
        return scores[:n_scored]


def _stratified_rows(labels: Labels, weights: Floats | None, seed: int) -> Counts:
    """Rows drawn by weight from each cluster. Few rows of whole weights are all taken, repeated."""
    weights = np.ones(len(labels)) if weights is None else weights
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(weights))
    rows = rows[np.argsort(labels[rows], kind="stable")]
    is_whole = bool((weights == np.round(weights)).all())
    rate = min(_SAMPLE_ROWS, 20 * len(rows)) / weights.sum()
    drawn = []
    for members in np.split(rows, np.flatnonzero(np.diff(labels[rows])) + 1):
        ends = np.cumsum(weights[members])
        quota = max(rate * ends[-1], _LEAST_PER_CLUSTER)
        # More draws would give rows twins at distance 0, which favours small clusters.
        quota = round(min(quota, ends[-1] if is_whole else len(members)))
        drawn.append(members[np.searchsorted(ends, (np.arange(quota) + 0.5) / quota * ends[-1])])
    return np.concatenate(drawn)


def _submatrix(distances: Matrix, rows: Counts) -> Matrix:
    if distances.ndim == 2:
        return distances[np.ix_(rows, rows)]
    n = math.isqrt(2 * len(distances)) + 1
    square = np.empty((len(rows), len(rows)), distances.dtype)
    for out, row in zip(square, rows, strict=True):
        low, high = np.minimum(row, rows), np.maximum(row, rows)
        out[:] = distances[low * (2 * n - low - 1) // 2 + high - low - 1] * (low != high)
    return square
