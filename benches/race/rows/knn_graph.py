"""Exact and approximate neighbour graphs, and `predict` on a kept index."""

from collections.abc import Callable

import numpy as np

from race.data import Source
from race.job import Array, Job
from race.machine import has_avx512
from race.quality import Quality
from race.row import OURS, Call, Contender, Row, contender

K = 15


@contender(OURS)
def ours(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.knn_graph(job.X, job.k, recall=job.recall), lambda graph: graph.indices)


# The OpenBLAS inside faiss is too old to recognise recent processors.
@contender("faiss", OPENBLAS_CORETYPE="SkylakeX" if has_avx512() else "Haswell")
def faiss_knn(job: Job) -> Call:
    import faiss

    return Call(lambda: faiss.knn(job.X, job.X, job.k + 1), lambda found: found[1][:, 1:])


@contender("quitefastmst")
def quitefastmst_knn(job: Job) -> Call:
    from quitefastmst import knn_euclid

    return Call(lambda: knn_euclid(job.X, job.k), lambda found: found[1])


@contender("rinnd")
def rinnd_graph(job: Job) -> Call:
    """It takes no recall. With lists of just this length it is at its fastest."""
    from rinnd import RINND

    options: dict[str, object] = {"n_neighbors": job.k + 1, "graph_only": True}
    if np.allclose(np.linalg.norm(job.X[:100], axis=1), 1, atol=1e-4):
        options |= {"metric": "cosine", "normalize": True, "input_normalized": True}
    return Call(lambda: RINND(job.X, **options).neighbor_graph[0], lambda found: found[:, 1:])


def excess_distance(job: Job, indices: Array) -> float:
    """How far the distances to the listed rows are from the true ones, on a sample of rows."""
    from scipy.spatial.distance import cdist

    X, worst = job.X.astype(float), 0.0
    for row in np.linspace(0, len(X) - 1, 100, dtype=int):
        distances = cdist(X[row : row + 1], X)[0]
        true = np.sort(np.partition(distances, job.k)[: job.k + 1])[1:]
        worst = max(worst, np.abs(distances[indices[row]] - true).max() / distances.mean())
    return worst


EXACT = Quality("error in distance", excess_distance, lambda ours, _: ours < 1e-12)


def graph_row(name: str, rows: Callable[[Source], Array], peer: Contender, target: float) -> Row:
    return Row(
        f"knn_graph/{name}", lambda s: Job(X=rows(s), k=K, recall=1.0), ours, [peer], target, EXACT
    )


def true_recall(job: Job, indices: Array) -> float:
    """The share of the true neighbours that are listed, on a sample of rows."""
    rows = np.linspace(0, len(job.X) - 1, 400, dtype=int)
    squares, shares = np.einsum("ij,ij->i", job.X, job.X), []
    for part in np.array_split(rows, 8):
        for row, keys in zip(part, squares - 2 * job.X[part] @ job.X.T, strict=True):
            shares.append(np.mean(keys[indices[row]] <= np.partition(keys, job.k)[job.k]))
    return float(np.mean(shares))


def approximate_row(name: str, rows: Callable[[Source], Array], recall: float) -> Row:
    return Row(
        f"knn_graph/approximate-{name}",
        lambda s: Job(X=rows(s), k=K, recall=recall),
        ours,
        [rinnd_graph],
        3,
        Quality("recall", true_recall, lambda ours, _: ours >= recall - 0.01),
    )


def far_apart(source: Source) -> Job:
    """Embeddings in three groups a million deviations apart, and the same ones together."""
    together = source.embeddings(20_000, dtype=np.float64)
    groups = source.rng.integers(3, size=len(together))
    offsets = 1e6 * together.std() * source.rng.standard_normal((3, together.shape[1]))
    return Job(X=together + offsets[groups], together=together, k=K, recall=1.0)


def together(job: Job) -> Call:
    return ours.prepare(Job(X=job.together, k=job.k, recall=1.0))


def predict_calls(job: Job, rows: Array) -> Call:
    import fast_cluster as fc

    fit = fc.hdbscan(rows, 50, min_pts=10)
    new = rows[:: len(rows) // 1000, None] + 0.1
    fit.predict(new[0])
    return Call(lambda: [fit.predict(row) for row in new])


ROWS = [
    graph_row("glosses-50kx384", lambda s: s.glosses(50_000), faiss_knn, 8),
    graph_row("traces-1Mx3", lambda s: s.traces(1_000_000, 3), quitefastmst_knn, 2),
    approximate_row("glosses", Source.glosses, 0.95),
    approximate_row("fashion", Source.fashion, 0.98),
    approximate_row("embeddings-500kx384", lambda s: s.embeddings(500_000), 0.93),
    Row(
        "knn_graph/check-tight-groups",
        far_apart,
        ours,
        baseline=Contender("ours, one group", together),
        target=1 / 3,
    ),
    Row(
        "hdbscan/check-predict-one-row",
        lambda s: Job(X=s.traces(1_000_000, 2)),
        Contender(OURS, lambda job: predict_calls(job, job.X)),
        baseline=Contender("ours, 10k rows", lambda job: predict_calls(job, job.X[:10_000])),
        target=1 / 3,
    ),
]
