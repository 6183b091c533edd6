"""Whether rows have clusters at all.

As in the gap statistic (Tibshirani, Walther and Hastie, 2001), a sample is held against reference
data without clusters: numbers are spread evenly along their principal axes, and categories are
shuffled. The rows have structure if k-means separates them clearly better than the references, or
if their clusters lie apart by density, as rings do.
"""

import numpy as np

from .. import _fast_cluster
from .._input.metrics import OF_DIFFERENCES
from .._input.sparse import Sparse
from .._input.subset import submatrix
from .._results.base import Clustering
from .._results.statistics import usual_range
from .._runner import Runner
from .._types import Floats, Matrix
from .filling import with_mean_gaps
from .kmeans import fit_kmeans
from .sampled_scores import SampledScores
from .scores import Scored, silhouette

_SAMPLE_ROWS = 1000
#: Fewer rows can show neither structure nor its absence.
_LEAST_ROWS = 30
#: The most rows that are placed from their distances, which takes cubic time.
_MOST_PLACED = 400
_MOST_AXES = 64
_MOST_CATEGORIES = 16
#: Evenly spread numbers stay below this silhouette, even in one column.
_STRONG = 0.7
_REFERENCES = 6
#: By how many of the references' standard deviations, and what share, the rows must beat them.
_MARGIN, _LEAST_GAIN = 3.0, 0.04


def seems_unstructured(scores: SampledScores, fit: Clustering) -> bool:
    sample, k = scores.sample(fit, _SAMPLE_ROWS), fit.n_clusters
    if min(len(sample.labels), len(fit)) < max(_LEAST_ROWS, 2 * k):
        return False
    rng = np.random.default_rng(0)
    numbers, categories = _coordinates(sample, rng)
    numbers = numbers - numbers.mean(axis=0)
    directions, spreads, _ = np.linalg.svd(numbers, full_matrices=False)
    numbers = directions[:, :_MOST_AXES] * spreads[:_MOST_AXES]
    found = _separation(np.hstack([numbers, *categories]), k)
    if found > _STRONG and not categories:
        return False

    def reference() -> Floats:
        even = rng.uniform(-1, 1, numbers.shape) * np.sqrt(3) * numbers.std(axis=0)
        return np.hstack([even, *map(rng.permutation, categories)])

    by_chance = np.array([_separation(reference(), k) for _ in range(_REFERENCES)])
    bar = by_chance.mean() + max(_MARGIN * by_chance.std(ddof=1), _LEAST_GAIN * by_chance.mean())
    if found > bar:
        return False
    if categories:
        return True
    with scores.runner("dbcv") as runner:
        return _fast_cluster.evaluate(*sample, numbers.shape[1], "dbcv", runner) <= 0


def _separation(rows: Floats, k: int) -> float:
    fit = fit_kmeans(rows, k, init="k-means++", refine=None, max_iter=50, seed=0, n_threads=1)
    is_split = fit.n_clusters > 1
    return silhouette(rows, fit.labels, metric="euclidean", n_threads=1) if is_split else 0.0


def _coordinates(sample: Scored, rng: "np.random.Generator") -> tuple[Floats, list[Floats]]:
    """The numbers, and for each categorical column its indicators."""
    matrix, _, metric, standardize = sample
    if isinstance(metric, tuple) and not isinstance(matrix, Sparse):
        return _of_mixed(matrix, *metric)
    if isinstance(matrix, Sparse) or not str(metric or "euclidean").startswith(OF_DIFFERENCES):
        return _from_distances(sample, rng), []
    numbers = matrix.astype(np.float64)
    return (_scaled(numbers) if standardize else numbers).astype(np.float64), []


def _scaled(numbers: Matrix) -> Matrix:
    deviations = numbers.std(axis=0)
    return numbers / np.where(deviations > 0, deviations, 1)


def _of_mixed(
    matrix: Matrix, types: list[str], weights: list[float]
) -> tuple[Floats, list[Floats]]:
    numbers, categories = [np.zeros(len(matrix))], []
    for column, kind, weight in zip(matrix.T.astype(np.float64), types, weights, strict=True):
        if kind in ("numeric", "ordered"):
            filled = with_mean_gaps(column.clip(*usual_range(column))[:, None])
            numbers.append(np.sqrt(weight) * _scaled(filled)[:, 0].astype(np.float64))
        elif weight > 0:
            values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
            commonest = values[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]]
            flags = np.where(np.isnan(column)[:, None], np.nan, column[:, None] == commonest)
            categories.append(np.sqrt(weight) * with_mean_gaps(flags))
    return np.column_stack(numbers), categories


def _from_distances(sample: Scored, rng: "np.random.Generator") -> Floats:
    """Classical multidimensional scaling."""
    matrix, labels, metric, standardize = sample
    if metric != "precomputed":
        with Runner("distances", None, False) as runner:
            matrix = _fast_cluster.distances(matrix, None, metric, False, standardize, runner)
    assert isinstance(matrix, np.ndarray)
    squares = submatrix(matrix, rng.permutation(len(labels))[:_MOST_PLACED]).astype(np.float64)
    # These are squared Euclidean distances already.
    squares = squares if metric in ("cosine", "correlation", "sqeuclidean") else squares**2
    squares -= squares.mean(axis=0)
    values, vectors = np.linalg.eigh(squares.mean(axis=1, keepdims=True) - squares)
    is_real = values > 1e-9 * values[-1]
    placed: Floats = vectors[:, is_real] * np.sqrt(values[is_real])
    return placed
