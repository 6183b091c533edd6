"""What a line of the sweep is made of, and the jobs that lines share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from race.data import Source
from race.job import Array, Job
from race.matrices import scipy_name
from race.row import Contender
from sweep.inputs import SHAPES, Shape

MakeJob = Callable[[Source, Array, int], Job]

#: For a line whose code another line already takes through every shape.
FEW = ("usual", "n=100", "n=1000", "d=80", "d=384")
#: Real dense rows: sentence embeddings, images of clothes, and places.
REAL = ("glosses", "images", "towns")


@dataclass(frozen=True)
class Method:
    """`peers` picks those that can be the fastest on a job; none leaves the cell empty.

    `traits` names what shapes may need. `only`, if given, names all the shapes to run.
    """

    name: str
    usual_rows: int
    make_job: MakeJob
    ours: Contender
    peers: Callable[[Job], Sequence[Contender]]
    traits: str = "frames"
    only: Sequence[str] = ()

    def suits(self, shape: Shape) -> bool:
        if shape not in SHAPES:
            # A shape from the command line is plain dense rows.
            return any(self.suits(known) for known in SHAPES if known.needs is None)
        return shape.name in self.only if self.only else shape.needs in (None, *self.traits.split())

    def job(self, shape: Shape, source: Source) -> Job:
        job = self.make_job(source, shape.draw(source, self.usual_rows), shape.k)
        if shape.needs == "weights":
            job.weights = source.rng.integers(1, 4, len(job.X)).astype(float)
        job.is_frame = shape.needs == "frames"
        return job


def for_metric(X: Array, metric: str) -> Array:
    """The rows as a metric's users would have them."""
    if metric in ("hamming", "jaccard", "dice"):
        return np.greater(X, np.median(X, axis=0))
    return np.tanh(X / X.std()) * 80 if metric == "haversine_km" else X


def plain_job(metric: str = "euclidean", **others: Any) -> MakeJob:
    settings = {"metric": metric, "budget": 1000, "min_cluster_size": 15, "min_pts": 10, **others}
    return lambda _, X, k: Job(X=for_metric(X, metric), k=k, **settings)


def start_job(source: Source, X: Array, k: int) -> Job:
    start = source.distinct_rows(X, k)
    return Job(X=X, new=X, k=len(start), steps=15, start=start, m=2.0)


def labels_job(**others: Any) -> MakeJob:
    """Slabs of equal size, so that every group can estimate a covariance."""

    def make(source: Source, X: Array, k: int) -> Job:
        ranks = np.argsort(np.argsort(X @ source.rng.normal(size=X.shape[1])))
        return Job(X=X, k=k, steps=10, labels=(ranks * k // len(X)).astype(np.int32), **others)

    return make


def density_job(metric: str) -> MakeJob:
    def make(source: Source, X: Array, _: int) -> Job:
        from scipy.spatial.distance import cdist

        X = for_metric(X, metric)
        name, unit = ("euclidean", 111) if metric == "haversine_km" else (scipy_name(metric), 1)
        distances = unit * cdist(source.sample(X, min(100, 10**8 // len(X))), X, name)
        reach = np.partition(distances, 10, axis=1)[:, 10]
        eps = 1.001 * np.quantile(reach, 0.7) or 0.3 * np.median(distances)
        return Job(X=X, eps=float(eps), min_pts=10, metric=metric)

    return make
