"""The lines of the sweep that judge clusterings. Their peers are loops over scikit-learn."""

import numpy as np

from race.data import Source
from race.job import Array, Job
from race.row import OURS, Call, contender
from race.rows import evaluation
from sweep.jobs import FEW, Method, plain_job

KS = range(2, 11)
N_RESAMPLES = 20


def labellings_job(source: Source, X: Array, k: int) -> Job:
    a, others = source.rng.integers(k, size=(2, len(X)))
    return Job(a=a, b=np.where(source.rng.random(len(X)) < 0.7, a, others), score="ari")


@contender(OURS)
def our_choice(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.choose_k(job.X, KS))


@contender("scikit-learn")
def sklearn_choice(job: Job) -> Call:
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score

    def score(k: int) -> float:
        return float(silhouette_score(job.X, KMeans(k, random_state=0).fit_predict(job.X)))

    return Call(lambda: max(KS, key=score))


@contender(OURS)
def our_stability(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.stability(job.X, fc.kmeans, job.k, n_resamples=N_RESAMPLES))


@contender("scikit-learn")
def sklearn_stability(job: Job) -> Call:
    from sklearn.cluster import KMeans
    from sklearn.metrics.cluster import contingency_matrix

    def best_jaccard(labels: Array, seed: int) -> Array:
        rows = np.random.default_rng(seed).permutation(len(labels))[: len(labels) // 2]
        refit = KMeans(job.k, random_state=seed).fit_predict(job.X[rows])
        shared = contingency_matrix(labels[rows], refit)
        return np.asarray((shared / (shared.sum(0) + shared.sum(1)[:, None] - shared)).max(1))

    def run() -> list[Array]:
        labels = KMeans(job.k, random_state=0).fit_predict(job.X)
        return [best_jaccard(labels, seed) for seed in range(N_RESAMPLES)]

    return Call(run)


JUDGING = [
    Method(
        "compare",
        100_000,
        labellings_job,
        evaluation.our_compare,
        lambda _: [evaluation.sklearn_compare],
        only=[*FEW[:3], "k=300"],
    ),
    Method("choose_k", 4000, plain_job(), our_choice, lambda _: [sklearn_choice], only=FEW),
    Method(
        "stability", 10_000, plain_job(), our_stability, lambda _: [sklearn_stability], only=FEW
    ),
]
