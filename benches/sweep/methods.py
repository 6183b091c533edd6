"""The lines of the sweep. They reuse the race's contenders, and add the interfaces it lacks."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from race.data import Source
from race.job import Array, Job
from race.row import OURS, Call, Contender
from race.rows import birch, dbscan, fuzzy, gmm, hdbscan, hierarchy, kmeans, kmedoids, scores

SCIPY_NAMES = {"manhattan": "cityblock"}


@dataclass(frozen=True)
class Method:
    """`peers` picks those that can be the fastest on a job; none leaves the cell empty."""

    name: str
    usual_rows: int
    make_job: Callable[[Source, Array, int], Job]
    ours: Contender
    peers: Callable[[Job], Sequence[Contender]]
    takes_k: bool = True


def _start_job(source: Source, X: Array, k: int) -> Job:
    start = source.distinct_rows(X, k)
    return Job(X=X, k=len(start), steps=15, start=start, m=2.0)


def _labels_job(source: Source, X: Array, k: int, **others: Any) -> Job:
    """Slabs of equal size, so that every group can estimate a covariance."""
    ranks = np.argsort(np.argsort(X @ source.rng.normal(size=X.shape[1])))
    return Job(X=X, k=k, steps=10, labels=(ranks * k // len(X)).astype(np.int32), **others)


def _density_job(source: Source, X: Array, metric: str) -> Job:
    from scipy.spatial.distance import cdist

    distances = cdist(source.sample(X, 100), X, SCIPY_NAMES.get(metric, metric))
    reach = np.partition(distances, 10, axis=1)[:, 10]
    eps = 1.001 * np.quantile(reach, 0.7) or 0.3 * np.median(distances)
    return Job(X=X, eps=float(eps), min_pts=10, metric=metric)


def _estimator(name: str, module: str, parameters: Callable[[Job], dict[str, Any]]) -> Contender:
    def prepare(job: Job) -> Call:
        model = getattr(importlib.import_module(module), name)(**parameters(job))
        return Call(lambda: model.fit(job.X))

    return Contender(OURS if module.startswith("fast_cluster") else "scikit-learn", prepare)


def _estimator_method(
    name: str,
    usual_rows: int,
    make_job: Callable[[Source, Array, int], Job],
    parameters: Callable[[Job], dict[str, Any]],
) -> Method:
    ours = _estimator(name, "fast_cluster.sklearn", parameters)
    peer = _estimator(name, "sklearn.cluster", parameters)
    return Method(f"estimator {name}", usual_rows, make_job, ours, lambda _: [peer])


def _dbscan_parameters(job: Job) -> dict[str, Any]:
    return {"eps": job.eps, "min_samples": job.min_pts, "metric": job.metric, "n_jobs": -1}


def _dbscan_peers(job: Job) -> list[Contender]:
    if job.metric not in ("euclidean", "cosine") or job.X.shape[1] == 1:
        return [_estimator("DBSCAN", "sklearn.cluster", _dbscan_parameters)]
    return [dbscan.intelex, *([dbscan.grid_dbscan] if job.X.shape[1] <= 8 else [])]


def _dbscan(metric: str, usual_rows: int) -> Method:
    def peers(job: Job) -> list[Contender]:
        return [] if metric == "cosine" and job.X.shape[1] == 1 else _dbscan_peers(job)

    def make_job(source: Source, X: Array, _: int) -> Job:
        return _density_job(source, X, metric)

    return Method(f"dbscan {metric}", usual_rows, make_job, dbscan.ours, peers, takes_k=False)


def _fastcluster(job: Job) -> Call:
    from fastcluster import linkage

    return Call(lambda: linkage(job.X, job.method, SCIPY_NAMES.get(job.metric, job.metric)))


def _linkage(method: str, usual_rows: int, metric: str = "euclidean") -> Method:
    def peers(job: Job) -> list[Contender]:
        if method == "single" and job.X.shape[1] > 1:
            return [hierarchy.spanning_tree]
        has_vector_form = method in ("single", "ward", "centroid", "median")
        if has_vector_form and job.X.shape[1] <= 8:
            return [hierarchy.fastcluster_vector]
        return [Contender("fastcluster", _fastcluster)]

    def make_job(_: Source, X: Array, __: int) -> Job:
        return hierarchy.linkage_job(X, method, metric)

    return Method(f"{method} {metric}", usual_rows, make_job, hierarchy.ours, peers, takes_k=False)


def _em(covariance: str, usual_rows: int) -> Method:
    def peers(job: Job) -> list[Contender]:
        needed = 2 * job.k * (job.X.shape[1] if covariance == "full" else 1)
        return [gmm.daal_steps] if len(job.X) > needed else []

    def make_job(source: Source, X: Array, k: int) -> Job:
        return _labels_job(source, X, k, covariance=covariance)

    return Method(f"gmm {covariance}", usual_rows, make_job, gmm.our_steps, peers)


def _kmedoids(metric: str) -> Method:
    def make_job(_: Source, X: Array, k: int) -> Job:
        return Job(X=X, k=k, metric=metric)

    peers = [kmedoids.matrix_then_fasterpam]
    return Method(f"kmedoids {metric}", 4000, make_job, kmedoids.ours, lambda _: peers)


def _plain_job(_: Source, X: Array, k: int) -> Job:
    return Job(X=X, k=k, budget=1000, metric="euclidean", min_cluster_size=15, min_pts=10)


METHODS = [
    _dbscan("euclidean", 20_000),
    _dbscan("cosine", 15_000),
    _dbscan("manhattan", 8000),
    Method(
        "lloyd",
        100_000,
        _start_job,
        kmeans.our_lloyd,
        lambda job: [kmeans.sklearn_lloyd, *([kmeans.faiss_lloyd] if job.X.shape[1] > 8 else [])],
    ),
    Method("kmeans", 50_000, _plain_job, kmeans.our_defaults, lambda _: [kmeans.sklearn_defaults]),
    Method("online", 100_000, _start_job, kmeans.our_online, lambda _: [kmeans.sklearn_online]),
    Method("fuzzy", 15_000, _start_job, fuzzy.ours, lambda _: [fuzzy.scikit_fuzzy]),
    _em("full", 30_000),
    _em("diag", 50_000),
    _kmedoids("euclidean"),
    _kmedoids("manhattan"),
    Method(
        "silhouette",
        5000,
        _labels_job,
        scores.our_silhouette,
        lambda _: [scores.sklearn_silhouette],
    ),
    Method(
        "distances",
        4000,
        _plain_job,
        scores.our_distances,
        lambda _: [scores.scipy_distances],
        False,
    ),
    _linkage("single", 15_000),
    _linkage("ward", 5000),
    _linkage("centroid", 5000),
    _linkage("average", 4000),
    _linkage("complete", 4000, "manhattan"),
    Method("hdbscan", 10_000, _plain_job, hdbscan.ours, lambda _: [hdbscan.hdbscan_rs], False),
    Method("birch", 100_000, _plain_job, birch.ours, lambda _: birch.PEERS, takes_k=False),
    _estimator_method(
        "KMeans", 50_000, _plain_job, lambda j: {"n_clusters": j.k, "random_state": 0}
    ),
    _estimator_method(
        "DBSCAN", 8000, lambda s, X, _: _density_job(s, X, "euclidean"), _dbscan_parameters
    ),
]
