"""The lines of the sweep that call the Python functions. They reuse the race's contenders."""

from collections.abc import Sequence

import numpy as np

from race.data import Source
from race.job import Array, Job
from race.machine import allowed_threads
from race.row import OURS, Call, Contender, contender
from race.rows import (
    birch,
    dbscan,
    divisive,
    dtw,
    evaluation,
    fuzzy,
    gmm,
    hdbscan,
    hierarchy,
    kmeans,
    kmedoids,
    kprototypes,
    mean_shift,
    optics,
    scores,
)
from sweep.jobs import FEW, Method, density_job, labels_job, plain_job, start_job

#: Below this many columns, direct differences beat a matrix product.
BLAS_FROM = 20


@contender("scikit-learn")
def sklearn_dbscan(job: Job) -> Call:
    from sklearn.cluster import DBSCAN

    model = DBSCAN(job.eps, min_samples=job.min_pts, metric=job.metric, n_jobs=allowed_threads())
    return Call(lambda: model.fit(job.X, sample_weight=job.weights))


def dbscan_peers(job: Job) -> list[Contender]:
    n, d = job.X.shape
    if job.metric == "cosine" and d == 1:
        return []
    if job.metric not in ("euclidean", "cosine", "haversine_km") or d == 1:
        return [sklearn_dbscan]
    return [dbscan.intelex] * (n < 10**6) + [dbscan.grid_dbscan] * (d <= 8)


def _dbscan(metric: str, usual_rows: int, traits: str = "", only: Sequence[str] = ()) -> Method:
    job = density_job(metric)
    return Method(f"dbscan {metric}", usual_rows, job, dbscan.ours, dbscan_peers, traits, only)


def linkage_peers(job: Job) -> list[Contender]:
    d = job.X.shape[1]
    peers = [hierarchy.fastcluster_blas] * (
        d >= BLAS_FROM and job.metric in ("euclidean", "cosine")
    )
    if job.method == "single" and job.metric == "euclidean" and d > 1:
        peers.append(hierarchy.spanning_tree)
    if len(job.X) > 20_000 or (peers and len(job.X) > 1000):
        return peers
    if job.method in ("single", "ward", "centroid", "median") and job.metric == "euclidean":
        peers.append(hierarchy.fastcluster_vector)
    return [*peers, hierarchy.fastcluster_matrix]


def _linkage(
    method: str, usual_rows: int, metric: str = "euclidean", only: Sequence[str] = ()
) -> Method:
    name, job = f"{method} {metric}", plain_job(metric, method=method)
    return Method(name, usual_rows, job, hierarchy.ours, linkage_peers, "frames scales", only)


def _neighbors_and_path(job: Job) -> object:
    """The path through all rows spares scikit-learn bridging the parts of the graph."""
    from scipy.sparse import eye
    from sklearn.neighbors import kneighbors_graph

    return kneighbors_graph(job.X, 10) + eye(len(job.X), k=1)


@contender(OURS)
def _our_connected_linkage(job: Job) -> Call:
    import fast_cluster as fc

    graph = _neighbors_and_path(job)
    return Call(lambda: fc.linkage(job.X, job.method, connectivity=graph))


@contender("scikit-learn")
def _sklearn_connected_linkage(job: Job) -> Call:
    from sklearn.cluster import AgglomerativeClustering

    model = AgglomerativeClustering(1, linkage=job.method, connectivity=_neighbors_and_path(job))
    return Call(lambda: model.fit(job.X))


def _connected(method: str) -> Method:
    job, peers = plain_job(method=method), [_sklearn_connected_linkage]
    return Method(
        f"{method} connected", 5000, job, _our_connected_linkage, lambda _: peers, only=FEW
    )


def _em(covariance: str, usual_rows: int, only: Sequence[str] = ()) -> Method:
    def peers(job: Job) -> list[Contender]:
        needed = 2 * job.k * (job.X.shape[1] if covariance in ("full", "tied") else 1)
        peer = gmm.daal_steps if covariance in ("full", "diag") else gmm.sklearn_steps
        return [peer] * (len(job.X) > needed)

    job, traits = labels_job(covariance=covariance), "k frames weights huge"
    return Method(f"gmm {covariance}", usual_rows, job, gmm.our_steps, peers, traits, only)


def _kmedoids(metric: str, only: Sequence[str] = ()) -> Method:
    peers, traits = [kmedoids.matrix_then_fasterpam], "k frames weights scales"
    return Method(
        f"kmedoids {metric}", 4000, plain_job(metric), kmedoids.ours, lambda _: peers, traits, only
    )


def _score(name: str, usual_rows: int, peer: Contender, only: Sequence[str] = ()) -> Method:
    job = labels_job(score=name)
    return Method(name, usual_rows, job, evaluation.our_score, lambda _: [peer], "k frames", only)


def _silhouette(metric: str, only: Sequence[str] = ()) -> Method:
    job, peers = labels_job(metric=metric), [scores.sklearn_silhouette]
    return Method(
        f"silhouette {metric}", 5000, job, scores.our_silhouette, lambda _: peers, "k frames", only
    )


def _distances(metric: str, only: Sequence[str] = ()) -> Method:
    job, peers = plain_job(metric), [scores.scipy_distances]
    return Method(
        f"distances {metric}", 4000, job, scores.our_distances, lambda _: peers, only=only
    )


@contender(OURS)
def _our_minkowski(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.distances(job.X, metric=fc.Minkowski(3), condensed=True))


@contender("scipy pdist")
def _scipy_minkowski(job: Job) -> Call:
    from scipy.spatial.distance import pdist

    return Call(lambda: pdist(job.X, "minkowski", p=3))


@contender("scipy pdist")
def _scipy_spearman(job: Job) -> Call:
    from scipy.spatial.distance import pdist
    from scipy.stats import rankdata

    return Call(lambda: pdist(rankdata(job.X, axis=1), "correlation"))


def lloyd_peers(job: Job) -> list[Contender]:
    return [kmeans.sklearn_lloyd] + [kmeans.faiss_lloyd] * (job.X.shape[1] > 8 or job.k > 1000)


def _hdbscan_peers(job: Job) -> list[Contender]:
    if job.metric == "cosine":
        return [hdbscan.sklearn_matrix]
    return [hdbscan.hdbscan_rs]


@contender(OURS)
def _our_k_distances(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.k_distances(job.X, job.min_pts))


@contender("scikit-learn")
def _sklearn_neighbors(job: Job) -> Call:
    from sklearn.neighbors import NearestNeighbors

    model = NearestNeighbors(n_neighbors=job.min_pts, n_jobs=allowed_threads())
    return Call(lambda: model.fit(job.X).kneighbors(job.X))


@contender("scipy KDTree")
def _scipy_neighbors(job: Job) -> Call:
    from scipy.spatial import KDTree

    return Call(lambda: KDTree(job.X).query(job.X, [job.min_pts], workers=allowed_threads()))


@contender(OURS)
def _our_monothetic(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.monothetic(job.X, criterion="mona"))


def _monothetic_peers(job: Job) -> list[Contender]:
    return [divisive.r_mona] * bool(np.ptp(job.X.astype(int), axis=0).all())


def _bandwidth_job(source: Source, X: Array, _: int) -> Job:
    from sklearn.cluster import estimate_bandwidth

    return Job(X=X, bandwidth=float(estimate_bandwidth(source.sample(X, 500), quantile=0.1)))


def _mixed_job(_: Source, X: Array, k: int) -> Job:
    """Every other column becomes categories: its quintiles."""
    fifths = np.argsort(np.argsort(X[:, 1::2], axis=0), axis=0) * 5 // len(X)
    return Job(X=X[:, ::2], codes=fifths, k=k)


EVERY = "k frames weights huge many scales"

FUNCTIONS = [
    _dbscan("euclidean", 20_000, "frames weights huge"),
    _dbscan("cosine", 15_000),
    _dbscan("manhattan", 8000),
    *(_dbscan(metric, 5000, only=FEW) for metric in ("chebyshev", "correlation")),
    _dbscan("hamming", 5000, only=["d=20", "d=80", "d=384"]),
    _dbscan("haversine_km", 20_000, only=["d=2"]),
    Method(
        "k_distances",
        10_000,
        plain_job(),
        _our_k_distances,
        lambda job: [_sklearn_neighbors] + [_scipy_neighbors] * (job.X.shape[1] <= 8),
    ),
    Method("hdbscan euclidean", 10_000, plain_job(), hdbscan.ours, _hdbscan_peers),
    Method("hdbscan cosine", 5000, plain_job("cosine"), hdbscan.ours, _hdbscan_peers, only=FEW),
    Method("optics", 1500, plain_job(), optics.ours, lambda _: [optics.sklearn_optics], only=FEW),
    Method(
        "mean_shift",
        10_000,
        _bandwidth_job,
        mean_shift.ours,
        lambda _: [mean_shift.sklearn_binned],
        only=["usual", "n=100", "n=1000", "d=2"],
    ),
    Method("lloyd", 100_000, start_job, kmeans.our_lloyd, lloyd_peers, EVERY),
    Method(
        "kmeans",
        50_000,
        plain_job(),
        kmeans.our_defaults,
        lambda job: [kmeans.sklearn_defaults] + [kmeans.e_means] * (job.X.shape[1] > 100),
        EVERY,
    ),
    Method(
        "predict", 100_000, start_job, kmeans.our_predict, lambda _: [kmeans.sklearn_predict], "k"
    ),
    Method(
        "online",
        100_000,
        start_job,
        kmeans.our_online,
        lambda _: [kmeans.sklearn_online],
        "k huge many",
    ),
    Method(
        "fuzzy", 15_000, start_job, fuzzy.ours, lambda _: [fuzzy.scikit_fuzzy], "k frames weights"
    ),
    Method(
        "kprototypes",
        3000,
        _mixed_job,
        kprototypes.ours,
        lambda _: [kprototypes.kmodes],
        only=[*FEW, "d=2", "k=2", "repeats", "outliers", "noise"],
    ),
    _em("full", 30_000),
    _em("diag", 50_000),
    Method(
        "gmm bayesian",
        10_000,
        labels_job(),
        gmm.our_bayesian_steps,
        lambda _: [gmm.sklearn_bayesian_steps],
        only=FEW,
    ),
    *(_em(covariance, 20_000, FEW) for covariance in ("tied", "spherical")),
    _kmedoids("euclidean"),
    _kmedoids("manhattan"),
    _kmedoids("cosine", FEW),
    _kmedoids("jaccard", ["d=80", "d=384"]),
    _silhouette("euclidean"),
    *(_silhouette(metric, FEW) for metric in ("manhattan", "cosine")),
    _score("davies_bouldin", 100_000, evaluation.sklearn_score),
    _score("calinski_harabasz", 100_000, evaluation.sklearn_score, FEW),
    _score("dbcv", 3000, evaluation.hdbscan_dbcv, FEW),
    _distances("euclidean"),
    *(
        _distances(metric, FEW)
        for metric in ("manhattan", "chebyshev", "cosine", "correlation", "hamming", "jaccard")
    ),
    *(_distances(metric, FEW[::3]) for metric in ("sqeuclidean", "canberra", "braycurtis", "dice")),
    Method(
        "distances minkowski",
        2000,
        plain_job(),
        _our_minkowski,
        lambda _: [_scipy_minkowski],
        only=FEW[::3],
    ),
    Method(
        "distances spearman",
        4000,
        plain_job("spearman"),
        scores.our_distances,
        lambda _: [_scipy_spearman],
        only=FEW[::3],
    ),
    Method("distances dtw", 600, plain_job(), dtw.ours, lambda _: [dtw.dtaidistance], only=FEW),
    _linkage("single", 15_000),
    _linkage("ward", 5000),
    _linkage("centroid", 5000),
    _linkage("average", 4000),
    _linkage("complete", 4000, "manhattan"),
    _linkage("median", 5000, only=FEW),
    _linkage("weighted", 4000, only=FEW),
    _linkage("average", 4000, "cosine", FEW),
    _linkage("single", 4000, "jaccard", ["d=80", "d=384"]),
    _connected("ward"),
    _connected("average"),
    Method(
        "leaf order",
        800,
        plain_job(),
        hierarchy.our_leaf_order,
        lambda _: [hierarchy.scipy_leaf_order],
        only=FEW,
    ),
    Method("diana", 600, plain_job(), divisive.our_diana, lambda _: [divisive.r_diana], only=FEW),
    Method(
        "monothetic",
        5000,
        plain_job("hamming"),
        _our_monothetic,
        _monothetic_peers,
        only=["usual", "d=20", "d=80"],
    ),
    Method("birch", 100_000, plain_job(), birch.ours, lambda _: birch.PEERS, "frames weights huge"),
]
