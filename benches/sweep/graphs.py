"""The lines of the sweep for neighbour graphs and the methods on them."""

from race.data import Source
from race.job import Array, Job
from race.machine import allowed_threads
from race.matrices import unit_rows
from race.row import Call, Contender, contender
from race.rows import graph, knn_graph, leaders
from sweep.jobs import FEW, REAL, Method, density_job, plain_job


def neighbors_job(_: Source, X: Array, __: int) -> Job:
    return Job(X=X, k=knn_graph.K, recall=1.0)


@contender("scipy KDTree")
def scipy_graph(job: Job) -> Call:
    from scipy.spatial import KDTree

    return Call(lambda: KDTree(job.X).query(job.X, job.k + 1, workers=allowed_threads()))


def graph_peers(job: Job) -> list[Contender]:
    d = job.X.shape[1]
    trees = [scipy_graph, knn_graph.quitefastmst_knn] if d > 1 else [scipy_graph]
    return trees * (d <= 20) + [knn_graph.faiss_knn] * (d >= 8)


@contender("faiss + libreville", **knn_graph.faiss_knn.environment)
def faiss_libreville(job: Job) -> Call:
    import faiss
    from cluster_libreville import leiden

    def run() -> Array:
        unit = unit_floats(job.X)
        neighbors = faiss.knn(unit, unit, graph.N_NEIGHBORS + 1)[1][:, 1:]
        return leiden(graph.connectivity(neighbors), **graph.LIBREVILLE)

    return Call(run)


def leaders_job(source: Source, X: Array, k: int) -> Job:
    """The peer compares inner products, so rows have unit length."""
    return Job(X=unit_floats(X), radius=density_job("cosine")(source, X, k).eps / 2)


def unit_floats(X: Array) -> Array:
    return unit_rows(X).astype("float32", order="C")


_ON_GRAPHS = (*FEW, *REAL[:2])

GRAPHS = [
    Method("knn_graph", 10_000, neighbors_job, knn_graph.ours, graph_peers),
    Method(
        "leiden",
        10_000,
        plain_job(),
        graph.ours_leiden,
        lambda _: [faiss_libreville],
        only=_ON_GRAPHS,
    ),
    Method(
        "spectral",
        4000,
        plain_job(),
        graph.ours_spectral,
        lambda _: [graph.scikit_learn],
        only=(*FEW, *REAL),
    ),
    Method(
        "leaders",
        15_000,
        leaders_job,
        leaders.ours,
        lambda _: [leaders.range_search],
        only=_ON_GRAPHS,
    ),
]
