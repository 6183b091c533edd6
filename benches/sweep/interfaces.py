"""The lines of the sweep that go through the estimators and Dask."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from race.job import Job
from race.machine import allowed_threads
from race.row import OURS, Call, Contender, contender
from race.rows import dask, kprototypes
from sweep.graphs import GRAPHS
from sweep.jobs import FEW, MakeJob, Method, density_job, plain_job, start_job
from sweep.methods import FUNCTIONS

Parameters = Callable[[Job], dict[str, Any]]


def _estimator(
    name: str, usual_rows: int, make_job: MakeJob, parameters: Parameters, only: Sequence[str] = FEW
) -> Method:
    def side(label: str, module: str) -> Contender:
        def prepare(job: Job) -> Call:
            model = getattr(importlib.import_module(module), name)(**parameters(job))
            return Call(lambda: model.fit(job.X))

        return Contender(label, prepare)

    ours = side(OURS, "fast_cluster.sklearn")
    peer = side("scikit-learn", "sklearn.mixture" if "Mixture" in name else "sklearn.cluster")
    return Method(f"estimator {name}", usual_rows, make_job, ours, lambda _: [peer], only=only)


def _like_function(name: str, line: str, parameters: Parameters) -> Method:
    """An estimator that scikit-learn lacks, against the peers of a function's line."""

    def prepare(job: Job) -> Call:
        model = getattr(importlib.import_module("fast_cluster.sklearn"), name)(**parameters(job))
        X = kprototypes.table_of(job) if name == "KPrototypes" else job.X
        return Call(lambda: model.fit(X))

    method = next(method for method in FUNCTIONS + GRAPHS if method.name == line)
    return replace(method, name=f"estimator {name}", ours=Contender(OURS, prepare), only=FEW[::3])


def _seeded_k(job: Job) -> dict[str, Any]:
    return {"n_clusters": job.k, "random_state": 0}


def _seeded_components(job: Job) -> dict[str, Any]:
    return {"n_components": job.k, "random_state": 0}


def _dask_job(on_cluster: bool) -> MakeJob:
    return lambda *given: Job(**vars(start_job(*given)), on_cluster=on_cluster)


@contender(OURS)
def _our_dask_gmm(job: Job) -> Call:
    from fast_cluster.dask import gmm

    X = dask.in_blocks(job)
    return Call(lambda: gmm(X, job.k))


@contender("scikit-learn")
def _sklearn_gmm(job: Job) -> Call:
    """No library fits mixtures on Dask, so its users collect the rows."""
    from sklearn.mixture import GaussianMixture

    X = dask.in_blocks(job)
    return Call(lambda: GaussianMixture(job.k, random_state=0).fit(X.compute()))


INTERFACES = [
    _estimator("KMeans", 50_000, plain_job(), _seeded_k, (*FEW, "frame")),
    _estimator("GaussianMixture", 20_000, plain_job(), _seeded_components, FEW[:-1]),
    _estimator("BayesianGaussianMixture", 10_000, plain_job(), _seeded_components, FEW[:-1]),
    _estimator(
        "DBSCAN",
        8000,
        density_job("euclidean"),
        lambda j: {"eps": j.eps, "min_samples": j.min_pts, "n_jobs": allowed_threads()},
    ),
    _estimator("HDBSCAN", 5000, plain_job(), lambda _: {"copy": False}),
    _estimator("AgglomerativeClustering", 4000, plain_job(), lambda j: {"n_clusters": j.k}),
    _estimator(
        "Birch",
        5000,
        plain_job(),
        lambda j: {"n_clusters": j.k, "threshold": 0.3 * float(np.sqrt(j.X.var(axis=0).sum()))},
    ),
    _estimator("MiniBatchKMeans", 200_000, plain_job(), _seeded_k),
    _estimator("BisectingKMeans", 50_000, plain_job(), _seeded_k),
    _estimator(
        "SpectralClustering",
        2000,
        plain_job(),
        lambda j: _seeded_k(j) | {"gamma": 10 / float(j.X.var(axis=0).sum())},
    ),
    _estimator("OPTICS", 2000, plain_job(), lambda j: {"min_samples": j.min_pts}),
    _estimator("MeanShift", 2000, plain_job(), lambda _: {"bin_seeding": True}, FEW[:3]),
    _estimator(
        "FeatureAgglomeration", 5000, plain_job(), lambda j: {"n_clusters": j.k}, ["d=80", "d=384"]
    ),
    _like_function("KMedoids", "kmedoids euclidean", _seeded_k),
    _like_function("KPrototypes", "kprototypes", _seeded_k),
    _like_function("Leiden", "leiden", lambda _: {"resolution": 1, "metric": "cosine"}),
    Method(
        "dask kmeans",
        500_000,
        _dask_job(False),
        dask.our_kmeans,
        lambda _: [dask.dask_ml_kmeans],
        only=["usual", "n=1000", "d=2", "d=80"],
    ),
    Method(
        "dask gmm",
        200_000,
        _dask_job(False),
        _our_dask_gmm,
        lambda _: [_sklearn_gmm],
        only=["usual", "n=1000", "d=2"],
    ),
]
