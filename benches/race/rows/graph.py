"""Leiden and spectral clustering. Answers are scored on exact graphs that no contender builds."""

from functools import partial
from typing import Any

import numpy as np

from race.cache import cached
from race.data import Source
from race.job import Array, Job
from race.quality import Quality, cost
from race.row import OURS, Call, Row, contender

N_NEIGHBORS = 15
#: By default it iterates until nothing changes, which takes ten times as long for 0.004 more.
LIBREVILLE = {"resolution": 1.0, "seed": 0, "n_iterations": 2}


def connectivity(indices: Array) -> Any:
    """Weight 1 for mutual neighbours, and a half for the others."""
    from scipy.sparse import csr_matrix

    n, k = indices.shape
    arcs = csr_matrix((np.full(n * k, 0.5), indices.flatten(), np.arange(n + 1) * k), (n, n))
    return (arcs + arcs.T).sorted_indices()


def exact_neighbors(X: Array) -> Array:
    import fast_cluster as fc

    name = f"neighbors-{Job(X=X).fingerprint()}"
    return cached(name, lambda: fc.knn_graph(X, N_NEIGHBORS).indices)


def given_graph(source: Source) -> Job:
    return Job(neighbors=exact_neighbors(source.glosses()))


def from_rows(X: Array, **parameters: int) -> Job:
    return Job(X=X, neighbors=exact_neighbors(X), **parameters)


def volumes_and_cuts(job: Job, labels: Array) -> tuple[Array, Array]:
    edges = connectivity(job.neighbors).tocoo()
    own, is_cut = labels[edges.row], labels[edges.row] != labels[edges.col]
    return np.bincount(own, edges.data), np.bincount(own, edges.data * is_cut)


def modularity(job: Job, labels: Array) -> float:
    volumes, cuts = volumes_and_cuts(job, labels)
    return float(1 - cuts.sum() / volumes.sum() - ((volumes / volumes.sum()) ** 2).sum())


def normalized_cut(job: Job, labels: Array) -> float:
    volumes, cuts = volumes_and_cuts(job, labels)
    return float((cuts / volumes).sum()) if np.count_nonzero(volumes) == job.k else np.inf


def modularity_within(slack: float) -> Quality:
    return Quality(
        "modularity", modularity, lambda ours, peers: all(ours >= p - slack for p in peers)
    )


@contender(OURS)
def ours_given(job: Job) -> Call:
    import fast_cluster as fc

    return Call(partial(fc.leiden, connectivity(job.neighbors), resolution=1, metric="affinity"))


@contender("libreville")
def libreville(job: Job) -> Call:
    from cluster_libreville import leiden

    return Call(partial(leiden, connectivity(job.neighbors), **LIBREVILLE))


@contender(OURS)
def ours_leiden(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.leiden(job.X, resolution=1, metric="cosine"))


@contender("rinnd + libreville")
def rinnd_libreville(job: Job) -> Call:
    from cluster_libreville import leiden
    from rinnd import RINND

    def run() -> Any:
        unit = {"normalize": True, "input_normalized": True, "graph_only": True}
        index = RINND(job.X, metric="cosine", n_neighbors=N_NEIGHBORS + 1, **unit)
        return leiden(connectivity(index.neighbor_graph[0][:, 1:]), **LIBREVILLE)

    return Call(run)


@contender(OURS)
def ours_spectral(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.spectral(job.X, job.k))


@contender("scikit-learn")
def scikit_learn(job: Job) -> Call:
    """It counts a row as its own neighbour."""
    from sklearn.cluster import SpectralClustering

    graph = {"affinity": "nearest_neighbors", "n_neighbors": N_NEIGHBORS + 1}
    model = SpectralClustering(job.k, eigen_solver="lobpcg", random_state=0, n_jobs=-1, **graph)
    return Call(lambda: model.fit_predict(job.X))


ROWS = [
    Row("leiden/given-graph", given_graph, ours_given, [libreville], 2, modularity_within(0.002)),
    Row(
        "leiden/glosses",
        lambda s: from_rows(s.glosses()),
        ours_leiden,
        [rinnd_libreville],
        3,
        modularity_within(0.01),
    ),
    Row(
        "spectral/clinc-20k",
        lambda s: from_rows(s.sample(s.clinc(), s.scaled(20_000)), k=20),
        ours_spectral,
        [scikit_learn],
        8,
        cost("normalised cut", normalized_cut, slack=0.05),
    ),
]
