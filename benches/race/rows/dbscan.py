"""DBSCAN: speed, scaling and memory."""

from functools import partial

import numpy as np

from race.data import Source
from race.job import Array, Job
from race.machine import allowed_threads
from race.matrices import unit_rows
from race.quality import equal_labels, similar_labels
from race.row import OURS, Call, Contender, Row, contender

EARTH_RADIUS_KM = 6371.0088
MIN_PTS = 10


def eps_for_core_share(source: Source, X: Array, share: float, min_pts: int = MIN_PTS) -> float:
    """The Euclidean eps at which about this share of the rows is core."""
    from sklearn.neighbors import NearestNeighbors

    index = NearestNeighbors(n_neighbors=min_pts, algorithm="brute").fit(X)
    reach = index.kneighbors(source.sample(X, 500))[0][:, -1]
    # Rounding keeps eps off the distance of any actual pair.
    return float(f"{np.quantile(reach, share):.3g}")


def noisy_job(source: Source, X: Array, core_share: float = 0.72) -> Job:
    eps = eps_for_core_share(source, X, core_share)
    return Job(X=X, eps=eps, min_pts=MIN_PTS, metric="euclidean")


def dense_job(source: Source) -> Job:
    """The median row has 3000 neighbours."""
    X = source.blobs(2_000_000, 2)
    eps = eps_for_core_share(source, X[::30], 0.5, min_pts=3000 // 30)
    return Job(X=X, eps=eps, min_pts=MIN_PTS, metric="euclidean")


def embeddings_job(source: Source) -> Job:
    X = source.embeddings(50_000)
    chord = eps_for_core_share(source, X, 0.7)
    return Job(X=X, eps=chord**2 / 2, min_pts=MIN_PTS, metric="cosine")


def growth_job(source: Source) -> Job:
    job = noisy_job(source, source.traces(1_000_000, 2))
    job.smaller, job.X = job.X, source.traces(10_000_000, 2)
    return job


def huge_eps_job(source: Source) -> Job:
    X = source.blobs(10_000_000, 2)
    return Job(X=X, eps=float(X.std()), min_pts=MIN_PTS, metric="euclidean")


def as_euclidean(job: Job) -> tuple[Array, float]:
    """Rows and eps with the same neighbourhoods under the only metric that the peers know."""
    if job.metric == "cosine":
        return unit_rows(job.X), float(np.sqrt(2 * job.eps))
    if job.metric == "haversine_km":
        lat, lon = np.radians(job.X).T
        sphere = np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
        return sphere, float(2 * np.sin(job.eps / EARTH_RADIUS_KM / 2))
    return job.X, job.eps


def our_call(job: Job, rows: str = "X", n_threads: int | None = None) -> Call:
    import fast_cluster as fc

    X = getattr(job, rows)
    options = {"metric": job.metric, "sample_weight": job.weights, "n_threads": n_threads}
    return Call(lambda: fc.dbscan(X, job.eps, job.min_pts, **options), lambda fit: fit.labels)


ours = Contender(OURS, our_call)


@contender("dbscan")
def grid_dbscan(job: Job) -> Call:
    from dbscan import DBSCAN

    X, eps = as_euclidean(job)
    return Call(lambda: DBSCAN(X, eps, job.min_pts), lambda result: result[0])


@contender("intelex")
def intelex(job: Job) -> Call:
    from sklearnex.cluster import DBSCAN

    X, eps = as_euclidean(job)
    model = DBSCAN(eps=eps, min_samples=job.min_pts, n_jobs=allowed_threads())
    return Call(lambda: model.fit(X, sample_weight=job.weights).labels_)


def scikit_learn_labels(job: Job) -> Array:
    from sklearn.cluster import DBSCAN

    X, eps = as_euclidean(Job(**{**vars(job), "X": job.X.astype(float)}))
    # Beyond a few columns its tree takes minutes; the scan differs only within rounding of eps.
    algorithm = "kd_tree" if X.shape[1] <= 4 else "brute"
    model = DBSCAN(eps=eps, min_samples=job.min_pts, algorithm=algorithm, n_jobs=-1)
    return np.asarray(model.fit(X).labels_)


EXACT = equal_labels("scikit-learn", scikit_learn_labels)
# scikit-learn keeps every neighbour list, which on the dense row would take tens of gigabytes.
LIKE_PEER = similar_labels("dbscan", lambda job: grid_dbscan.prepare(job).run()[0], 0.999)

ROWS = [
    Row(
        "dbscan/traces-1Mx2",
        lambda s: noisy_job(s, s.traces(1_000_000, 2)),
        ours,
        [grid_dbscan],
        3,
        EXACT,
    ),
    Row(
        "dbscan/traces-1Mx3",
        lambda s: noisy_job(s, s.traces(1_000_000, 3)),
        ours,
        [grid_dbscan],
        3,
        EXACT,
    ),
    Row("dbscan/dense-2Mx2", dense_job, ours, [grid_dbscan], 3, LIKE_PEER),
    Row(
        "dbscan/towns",
        lambda s: Job(X=s.towns(), eps=15.0, min_pts=MIN_PTS, metric="haversine_km"),
        ours,
        [grid_dbscan],
        3,
        EXACT,
    ),
    Row(
        "dbscan/blobs-200kx8",
        lambda s: noisy_job(s, s.blobs(200_000, 8), core_share=0.6),
        ours,
        [grid_dbscan],
        10,
        EXACT,
    ),
    Row(
        "dbscan/blobs-100kx16",
        lambda s: noisy_job(s, s.blobs(100_000, 16), core_share=0.6),
        ours,
        [intelex],
        10,
        EXACT,
    ),
    Row("dbscan/embeddings-50kx384", embeddings_job, ours, [intelex], 5, EXACT),
    Row(
        "dbscan/iris",
        lambda s: Job(X=s.iris(), eps=0.45, min_pts=5, metric="euclidean"),
        ours,
        [grid_dbscan],
        2,
        EXACT,
    ),
    Row(
        "dbscan/check-growth-10Mx2",
        growth_job,
        ours,
        baseline=Contender("ours, 1M rows", partial(our_call, rows="smaller")),
        target=1 / 15,
        memory_limit_mb=1000,
    ),
    Row("dbscan/check-huge-eps-10Mx2", huge_eps_job, ours, memory_limit_mb=1000),
    Row(
        "dbscan/check-two-threads",
        lambda s: noisy_job(s, s.traces(1_000_000, 3)),
        Contender(OURS, partial(our_call, n_threads=2)),
        baseline=Contender("ours, one thread", partial(our_call, n_threads=1)),
        target=1.7,
    ),
]
