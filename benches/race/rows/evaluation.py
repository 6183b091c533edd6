"""The scores that compare and judge clusterings."""

import numpy as np

from race.data import Source
from race.job import Array, Job
from race.quality import Quality, equal_values, same, total
from race.row import OURS, Call, Contender, Row, contender
from race.rows.scores import silhouette_job


def two_labellings(source: Source, k: int, score: str) -> Job:
    a = source.rng.integers(k, size=1_000_000)
    others = source.rng.integers(k, size=len(a))
    return Job(a=a, b=np.where(source.rng.random(len(a)) < 0.7, a, others), score=score)


@contender(OURS)
def our_compare(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.compare(job.a, job.b), lambda found: getattr(found, job.score))


@contender("scikit-learn")
def sklearn_compare(job: Job) -> Call:
    """One score, where ours gives all three and the matching."""
    from sklearn import metrics

    names = {"ari": "adjusted_rand", "nmi": "normalized_mutual_info", "ami": "adjusted_mutual_info"}
    score = getattr(metrics, f"{names[job.score]}_score")
    return Call(lambda: score(job.a, job.b))


@contender(OURS)
def our_score(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: getattr(fc.evaluate(job.X, job.labels), job.score))


@contender("scikit-learn")
def sklearn_score(job: Job) -> Call:
    from sklearn import metrics

    score = getattr(metrics, f"{job.score}_score")
    return Call(lambda: score(job.X, job.labels))


@contender("hdbscan")
def hdbscan_dbcv(job: Job) -> Call:
    from hdbscan import validity_index

    return Call(lambda: validity_index(job.X, job.labels))


def naive_dbcv(job: Job) -> Array:
    """The definition, with Prim's tree from each cluster's first row."""
    from scipy.spatial.distance import cdist

    interiors, d = [], job.X.shape[1]
    for label in np.unique(job.labels):
        rows = job.X[job.labels == label]
        reach, n = cdist(rows, rows), len(rows)
        cores = ((np.where(reach > 0, reach, np.inf) ** -d).sum(axis=1) / (n - 1)) ** (-1 / d)
        reach = np.maximum(reach, np.maximum.outer(cores, cores))
        outside, lengths, sources = np.arange(n) > 0, reach[0].copy(), np.zeros(n, int)
        while outside.any():
            row = np.where(outside, lengths, np.inf).argmin()
            outside[row] = False
            is_nearer = outside & (reach[row] < lengths)
            sources[is_nearer], lengths[is_nearer] = row, reach[row, is_nearer]
        inner = np.bincount(np.r_[1:n, sources[1:]]) > 1
        sparseness = lengths[1:][(inner & inner[sources])[1:]].max()
        interiors.append((rows[inner], cores[inner], sparseness, n))
    score = 0.0
    for rows, cores, sparseness, n in interiors:
        separation = min(
            np.maximum(cdist(rows, others), np.maximum.outer(cores, theirs)).min()
            for others, theirs, *_ in interiors
            if others is not rows
        )
        score += n * (separation - sparseness) / max(separation, sparseness)
    return np.array(score / len(job.X))


def _compare(score: str, k: int) -> Row:
    def make_job(source: Source) -> Job:
        return two_labellings(source, k, score)

    name, quality = f"compare/{score}-1M-k{k}", same(score, total, 1e-8)
    return Row(name, make_job, our_compare, [sklearn_compare], 3, quality)


def _evaluate(
    score: str, n: int, size: str, peer: Contender, quality: Quality | None = None
) -> Row:
    def make_job(source: Source) -> Job:
        job = silhouette_job(source, n)
        return Job(X=job.X, labels=job.labels, score=score)

    name = f"evaluate/{score.replace('_', '-')}-{size}x16"
    return Row(name, make_job, our_score, [peer], 3, quality or same(score, total, 1e-6))


ROWS = [
    *(_compare(score, 20) for score in ("ari", "nmi", "ami")),
    _compare("ari", 1000),
    _evaluate("davies_bouldin", 1_000_000, "1M", sklearn_score),
    _evaluate("calinski_harabasz", 1_000_000, "1M", sklearn_score),
    # Spanning trees tie under mutual reachability, and the peer breaks the ties another way.
    _evaluate("dbcv", 50_000, "50k", hdbscan_dbcv, equal_values("the definition", naive_dbcv)),
]
