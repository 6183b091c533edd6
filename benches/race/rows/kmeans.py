"""k-means: Lloyd's steps from a given start, the default call, prediction and streams."""

from collections.abc import Callable
from typing import Any

import numpy as np

from race.data import Source
from race.job import Array, Job
from race.machine import allowed_threads, has_avx512
from race.quality import cost, equal_values, mean_squared_error, same, total
from race.row import OURS, Call, Contender, Row, contender

CHUNK_ROWS = 1024
INERTIA = cost("inertia a row", lambda job, centers: mean_squared_error(job.X, centers))
NO_HIGHER = cost(INERTIA.name, INERTIA.score, slack=0)
# The OpenBLAS inside faiss is too old to recognise recent processors.
FAISS_BLAS = {"OPENBLAS_CORETYPE": "SkylakeX"} if has_avx512() else {}


@contender(OURS)
def our_lloyd(job: Job) -> Call:
    import fast_cluster as fc

    return Call(
        lambda: fc.kmeans(
            job.X, job.k, init=job.start, max_iter=job.steps, tol=0, sample_weight=job.weights
        ),
        lambda fit: fit.centers,
    )


@contender("scikit-learn")
def sklearn_lloyd(job: Job) -> Call:
    from sklearn.cluster import KMeans

    model = KMeans(job.k, init=job.start, n_init=1, max_iter=job.steps, tol=0)
    return Call(lambda: model.fit(job.X, sample_weight=job.weights).cluster_centers_)


@contender("mlpack")
def mlpack_lloyd(job: Job) -> Call:
    import mlpack

    def run() -> Any:
        return mlpack.kmeans(
            job.k,
            job.X,
            algorithm="pelleg-moore",
            initial_centroids=job.start.copy(),
            max_iterations=job.steps,
            labels_only=True,
            allow_empty_clusters=True,
        )

    return Call(run, lambda result: result["centroid"])


@contender("faiss", **FAISS_BLAS)
def faiss_lloyd(job: Job) -> Call:
    import faiss

    def run() -> Any:
        n, d = job.X.shape
        model = faiss.Kmeans(d, job.k, niter=job.steps, max_points_per_centroid=n)
        model.train(job.X, init_centroids=job.start.astype(np.float32))
        return model.centroids

    return Call(run)


@contender("superkmeans")
def superkmeans_lloyd(job: Job) -> Call:
    """It accepts no start, and draws random rows as the given start was drawn."""
    from superkmeans import SuperKMeans

    def run() -> Any:
        model = SuperKMeans(
            job.k,
            job.X.shape[1],
            hierarchical=False,
            iters=job.steps,
            sampling_fraction=1.0,
            max_points_per_cluster=len(job.X),
            early_termination=False,
            n_threads=allowed_threads(),
        )
        return model.train(job.X)

    return Call(run)


@contender(OURS)
def our_defaults(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.kmeans(job.X, job.k, sample_weight=job.weights), lambda fit: fit.centers)


@contender("scikit-learn")
def sklearn_defaults(job: Job) -> Call:
    from sklearn.cluster import KMeans

    model = KMeans(job.k, random_state=0)
    return Call(lambda: model.fit(job.X, sample_weight=job.weights).cluster_centers_)


@contender("e-means", **FAISS_BLAS)
def e_means(job: Job) -> Call:
    from faiss.contrib.e_means import NumpyEmeans

    return Call(lambda: NumpyEmeans(job.X.shape[1], job.k, nepochs=5).train(job.X)[0])


@contender("faiss", **FAISS_BLAS)
def faiss_defaults(job: Job) -> Call:
    import faiss

    def run() -> Any:
        model = faiss.Kmeans(job.X.shape[1], job.k, min_points_per_centroid=1)
        model.train(job.X)
        return model.centroids

    return Call(run)


@contender("superkmeans")
def superkmeans_flat(job: Job) -> Call:
    from superkmeans import SuperKMeans

    def run() -> Any:
        model = SuperKMeans(
            job.k,
            job.X.shape[1],
            hierarchical=False,
            sampling_fraction=1.0,
            max_points_per_cluster=len(job.X),
            n_threads=allowed_threads(),
        )
        return model.train(job.X)

    return Call(run)


@contender(OURS)
def our_predict(job: Job) -> Call:
    fit = our_lloyd.prepare(job).run()
    return Call(lambda: fit.predict(job.new))


@contender("scikit-learn")
def sklearn_predict(job: Job) -> Call:
    from sklearn.cluster import KMeans

    model = KMeans(job.k, init=job.start, n_init=1, max_iter=job.steps, tol=0).fit(job.X)
    return Call(lambda: model.predict(job.new))


def chunks_of(X: Array) -> list[Array]:
    return [X[first : first + CHUNK_ROWS] for first in range(0, len(X), CHUNK_ROWS)]


@contender(OURS)
def our_online(job: Job) -> Call:
    import fast_cluster as fc

    chunks = chunks_of(job.X)

    def run() -> Any:
        stream = fc.OnlineKMeans(job.k, init=job.start)
        for chunk in chunks:
            stream.update(chunk)
        return stream.centers

    return Call(run)


@contender("MiniBatchKMeans")
def sklearn_online(job: Job) -> Call:
    from sklearn.cluster import MiniBatchKMeans

    chunks = chunks_of(job.X)

    def run() -> Any:
        model = MiniBatchKMeans(
            job.k, init=job.start, n_init=1, compute_labels=False, reassignment_ratio=0
        )
        for chunk in chunks:
            model.partial_fit(chunk)
        return model.cluster_centers_

    return Call(run)


def online_job(source: Source) -> Job:
    from sklearn.cluster import kmeans_plusplus

    X = source.blobs(2_000_000, 16, 32)
    start = kmeans_plusplus(X[: 4 * CHUNK_ROWS], 32, random_state=source.seed)[0]
    return Job(X=X, k=32, start=start)


def sequential_rule(job: Job) -> Array:
    centers, counts = job.start.copy(), np.zeros(job.k)
    for row in job.X:
        nearest = np.square(centers - row).sum(axis=1).argmin()
        counts[nearest] += 1
        centers[nearest] += (row - centers[nearest]) / counts[nearest]
    return centers


def predict_job(source: Source, n: int) -> Job:
    X = source.blobs(1_000_000, 16, 50)
    training = source.sample(X, 20_000)
    start = source.distinct_rows(training, 50)
    return Job(X=training, k=50, start=start, steps=5, new=X[: source.scaled(n)])


def lloyd(
    name: str,
    draw: Callable[[Source], Array],
    k: int,
    steps: int,
    peers: list[Contender],
    target: float,
) -> Row:
    def make_job(source: Source) -> Job:
        X = draw(source)
        return Job(X=X, k=k, steps=steps, start=source.distinct_rows(X, k))

    return Row(f"kmeans/lloyd-{name}", make_job, our_lloyd, peers, target, INERTIA)


def defaults(name: str, draw: Callable[[Source], Array], k: int, target: float) -> Row:
    return Row(
        f"kmeans/defaults-{name}",
        lambda s: Job(X=draw(s), k=k),
        our_defaults,
        [sklearn_defaults],
        target,
        INERTIA,
    )


def as_good(
    name: str, draw: Callable[[Source], Array], k: int, peer: Contender, target: float
) -> Row:
    """The time to an inertia no higher than the peer's."""
    return Row(
        f"kmeans/defaults-{name}-k{k}",
        lambda s: Job(X=draw(s), k=k),
        our_defaults,
        [peer],
        target,
        NO_HIGHER,
    )


def float16_job(source: Source) -> Job:
    """Drawn in parts, since a million rows in float64 take 3 GB several times over."""
    parts = [source.embeddings(100_000, 384, np.float16) for _ in range(10)]
    return Job(X=np.concatenate(parts), k=4096)


def predict(name: str, n: int) -> Row:
    return Row(
        f"kmeans/predict-{name}",
        lambda s: predict_job(s, n),
        our_predict,
        [sklearn_predict],
        2,
        same("sum of labels", total),
    )


def memory(name: str, n: int, d: int, k: int) -> Row:
    """A default fit on float32 may take the input's size plus 64 bytes a row."""
    return Row(
        f"kmeans/check-memory-{name}",
        lambda s: Job(X=s.blobs(n, d, 100, np.float32), k=k),
        our_defaults,
        memory_limit_mb=n * (4 * d + 64) / 1e6,
    )


# The peer follows another rule, to another optimum.
AS_WRITTEN = equal_values("a plain loop", sequential_rule)
SKLEARN = [sklearn_lloyd]
WIDE = [faiss_lloyd, superkmeans_lloyd]

ROWS = [
    lloyd("pixels", lambda s: s.pixels(np.float32), 64, 50, SKLEARN, 5),
    lloyd("towns", Source.towns, 1000, 30, [mlpack_lloyd], 20),
    lloyd("blobs-2Mx8", lambda s: s.blobs(2_000_000, 8, 8), 8, 20, SKLEARN, 3),
    lloyd("blobs-500kx32", lambda s: s.blobs(500_000, 32, 100, np.float32), 100, 30, SKLEARN, 3),
    lloyd("uniform-200kx64", lambda s: s.uniform(200_000, 64), 100, 20, SKLEARN, 3),
    lloyd("patches-200kx192", lambda s: s.patches(200_000, 8, np.float32), 256, 20, WIDE, 3),
    lloyd("embeddings-100kx384", lambda s: s.embeddings(100_000), 1000, 10, WIDE, 3),
    defaults("blobs-300kx16", lambda s: s.blobs(300_000, 16, 50), 50, 2),
    defaults("iris", Source.iris, 3, 5),
    as_good("glosses", Source.glosses, 2048, e_means, 3),
    as_good("glosses", Source.glosses, 512, e_means, 2),
    as_good("clinc", Source.clinc, 150, e_means, 2),
    as_good("fashion", Source.fashion, 1000, e_means, 2),
    as_good(
        "embeddings-500kx128", lambda s: s.embeddings(500_000, 128), 16384, superkmeans_flat, 8
    ),
    predict("one-row", 1),
    predict("1Mx16", 1_000_000),
    Row("kmeans/online-blobs-2Mx16", online_job, our_online, [sklearn_online], 3, AS_WRITTEN),
    memory("2Mx2", 2_000_000, 2, 300),
    memory("200kx128", 200_000, 128, 100),
    # Half the size of the input.
    Row("kmeans/check-memory-float16-1Mx384", float16_job, our_defaults, memory_limit_mb=384),
]
