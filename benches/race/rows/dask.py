"""Dask: beyond the workers' memory, against dask-ml, and against our own fits in memory."""

import atexit
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from race import machine
from race.data import Source
from race.job import Array, Job
from race.quality import cost, mean_squared_error, same
from race.row import OURS, Call, Contender, Row, SelfTimed, contender
from race.rows.dbscan import eps_for_core_share

SCORED_ROWS = 100_000
WORKER_LIMIT_MB = 500
#: How many times the memory limit of all workers together the stored data set takes.
OVERSIZE = 4


def error(job: Job, centers: Array) -> float:
    return mean_squared_error(job.X[:: max(1, len(job.X) // SCORED_ROWS)], centers)


def start_cluster(**options: Any) -> Any:
    """A worker process for each thread of the race, on loopback."""
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=machine.allowed_threads(),
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        **options,
    )
    client = Client(cluster)
    atexit.register(cluster.close)
    atexit.register(client.close)
    return client


def in_blocks(job: Job) -> Any:
    """The job's rows as a Dask array that is already in the workers' memory."""
    import dask.array as da
    from dask.base import wait

    rows = -(-len(job.X) // (2 * machine.allowed_threads()))
    if not job.on_cluster:
        return da.from_array(job.X, chunks=(rows, -1), name=False).persist()
    client = start_cluster()
    parts = [job.X[first : first + rows] for first in range(0, len(job.X), rows)]
    pairs = zip(client.scatter(parts, hash=False), parts, strict=True)
    X = da.concatenate([da.from_delayed(held, part.shape, part.dtype) for held, part in pairs])
    wait(X := X.persist())
    return X


def lloyd_options(job: Job) -> dict[str, Any]:
    return {"init": job.start, "max_iter": job.steps, "tol": 0} if job.steps else {}


def with_labels(fit: Any) -> Any:
    """Computes the lazy labels, since the fit in memory returns them too."""
    fit.labels.max().compute()
    return fit


@contender(OURS)
def our_kmeans(job: Job) -> Call:
    from fast_cluster.dask import kmeans

    X = in_blocks(job)
    return Call(lambda: with_labels(kmeans(X, job.k, **lloyd_options(job))), lambda f: f.centers)


@contender("in memory")
def kmeans_in_memory(job: Job) -> Call:
    from fast_cluster import kmeans

    return Call(lambda: kmeans(job.X, job.k, **lloyd_options(job)), lambda fit: fit.centers)


@contender("dask-ml")
def dask_ml_kmeans(job: Job) -> Call:
    from dask_ml.cluster import KMeans

    X, model = in_blocks(job), KMeans(job.k, random_state=0, **lloyd_options(job))
    return Call(lambda: model.fit(X).cluster_centers_)


@contender(OURS)
def our_dbscan(job: Job) -> Call:
    from fast_cluster.dask import dbscan

    X = in_blocks(job)
    return Call(lambda: dbscan(X, job.eps, 10), lambda fit: fit.labels.compute())


@contender("in memory")
def dbscan_in_memory(job: Job) -> Call:
    from fast_cluster import dbscan

    return Call(lambda: dbscan(job.X, job.eps, 10))


def write_parquet(job: Job, folder: Path) -> None:
    """Slightly shifted copies of the job's rows, one a file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)
    total = OVERSIZE * WORKER_LIMIT_MB * 1e6 * machine.allowed_threads() * job.scale
    for file in range(int(np.ceil(total / job.X.nbytes))):
        shifts = rng.normal(scale=0.01, size=job.X.shape[1])
        table = pa.table({f"x{at}": job.X[:, at] + shift for at, shift in enumerate(shifts)})
        options = {"compression": None, "use_dictionary": False, "write_statistics": False}
        pq.write_table(table, folder / f"{file:05}.parquet", **options)


def beyond_memory(fit: Callable[[Any, Job], Array]) -> Contender:
    """Reports the highest peak of any worker's whole process, interpreter included."""

    def prepare(job: Job) -> Call:
        import dask.dataframe as dd

        folder = tempfile.TemporaryDirectory(prefix="race-parquet-")
        atexit.register(folder.cleanup)
        write_parquet(job, Path(folder.name))
        client = start_cluster(memory_limit=WORKER_LIMIT_MB * 10**6)
        workers = set(client.nthreads())

        def run() -> SelfTimed:
            start = perf_counter()
            centers = fit(dd.read_parquet(folder.name), job)
            seconds, peaks = perf_counter() - start, client.run(machine.peak_memory_mb)
            if set(peaks) != workers:
                raise MemoryError("a worker was restarted")
            return SelfTimed(centers, seconds, max(peaks.values()))

        return Call(run)

    return Contender(OURS, prepare)


def stored_kmeans(X: Any, job: Job) -> Array:
    from fast_cluster.dask import kmeans

    return np.asarray(kmeans(X, job.k, tol=1e-3).centers)


def stored_birch(X: Any, job: Job) -> Array:
    from fast_cluster.dask import birch

    return np.asarray(birch(X, job.k).centers)


def kmeans_job(n: int, d: int, k: int, steps: int, on_cluster: bool) -> Callable[[Source], Job]:
    """With no steps, each side runs with its defaults."""

    def make(source: Source) -> Job:
        X = source.blobs(n, d)
        return Job(X=X, k=k, start=source.distinct_rows(X, k), steps=steps, on_cluster=on_cluster)

    return make


def dbscan_job(source: Source) -> Job:
    X = source.traces(4_000_000, 2)
    return Job(X=X, eps=eps_for_core_share(source, X, 0.7), on_cluster=True)


INERTIA = cost("inertia a row", error)
LABELS = same("sum of labels", lambda _, labels: float(labels.sum(dtype=np.int64)), tolerance=0)
PLACES = {"threads": False, "cluster": True}

ROWS = [
    *(
        Row(
            f"dask/kmeans-1Mx16-{place}",
            kmeans_job(1_000_000, 16, 50, 20, on_cluster),
            our_kmeans,
            [dask_ml_kmeans],
            3,
            INERTIA,
        )
        for place, on_cluster in PLACES.items()
    ),
    *(
        Row(
            f"dask/check-overhead-8Mx16-{place}",
            kmeans_job(8_000_000, 16, 50, 20, on_cluster),
            our_kmeans,
            target=0.5,
            quality=INERTIA,
            baseline=kmeans_in_memory,
        )
        for place, on_cluster in PLACES.items()
    ),
    Row(
        "dask/check-dbscan-4Mx2-cluster",
        dbscan_job,
        our_dbscan,
        quality=LABELS,
        baseline=dbscan_in_memory,
    ),
    *(
        Row(
            f"dask/check-parquet-{name}",
            lambda s: Job(X=s.blobs(150_000, 16), k=20, scale=s.scale),
            beyond_memory(fit),
            quality=INERTIA,
            memory_limit_mb=WORKER_LIMIT_MB,
        )
        for name, fit in {"kmeans": stored_kmeans, "birch": stored_birch}.items()
    ),
]
