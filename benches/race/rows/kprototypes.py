"""Segments of a table with numbers and text categories."""

from functools import partial
from typing import Any

import numpy as np

from race.data import Source
from race.job import Array, Job
from race.quality import Quality
from race.row import OURS, Call, Contender, Row, contender

K = 8
LEVELS = (2, 3, 4, 5, 8, 12)


def segments(source: Source, n: int, **others: Any) -> Job:
    """Six numbers in units of their own, and six categories that a row keeps to two times in
    three. ``X`` holds the numbers, and ``codes`` the categories."""
    rng, n = source.rng, source.scaled(n)
    truth = rng.choice(K, n, p=rng.dirichlet(np.full(K, 6.0)))
    numbers = rng.normal(scale=1.6, size=(K, 6))[truth] + rng.normal(size=(n, 6))
    usual = rng.integers(LEVELS, size=(K, 6))[truth]
    codes = np.where(rng.random((n, 6)) < 2 / 3, usual, rng.integers(LEVELS, size=(n, 6)))
    X = numbers * 10 ** rng.uniform(0, 4, 6)
    return Job(X=X, codes=codes.astype(np.int8), truth=truth.astype(np.int8), k=K, **others)


def table_of(job: Job, share: float = 1.0) -> Any:
    import pandas as pd

    rows = slice(round(share * len(job.X)))
    names = pd.array([f"category {code}" for code in range(job.codes.max() + 1)], "str")
    return pd.DataFrame(
        {f"number {at}": column for at, column in enumerate(job.X[rows].T)}
        | {f"text {at}": names.take(column) for at, column in enumerate(job.codes[rows].T)}
    )


def our_fit(job: Job, share: float = 1.0) -> Call:
    import fast_cluster as fc

    table = table_of(job, share)
    return Call(lambda: fc.kprototypes(table, job.k), lambda fit: fit.labels)


ours = Contender(OURS, our_fit)


@contender("kmodes")
def kmodes(job: Job) -> Call:
    """It gets standardised numbers and ready codes, which costs it no time."""
    from kmodes.kprototypes import KPrototypes

    spread = job.X.std(axis=0, dtype=float)
    X = np.c_[(job.X - job.X.mean(axis=0)) / np.where(spread > 0, spread, 1), job.codes]
    categorical = list(range(job.X.shape[1], X.shape[1]))
    model = KPrototypes(job.k, n_init=1, random_state=0)
    return Call(lambda: model.fit(X, categorical=categorical).labels_)


def _agreement(job: Job, labels: Array) -> float:
    from sklearn.metrics import adjusted_rand_score

    return float(adjusted_rand_score(job.truth[: len(labels)], labels))


SEGMENTS = Quality(
    "ARI against the true segments", _agreement, lambda own, peers: own >= max([0, *peers]) - 0.01
)

ROWS = [
    Row(
        "kprototypes/segments-20kx12", lambda s: segments(s, 20_000), ours, [kmodes], 100, SEGMENTS
    ),
    Row(
        "kprototypes/check-growth-5Mx12",
        lambda s: segments(s, 5_000_000),
        ours,
        baseline=Contender("ours, 500k rows", partial(our_fit, share=0.1)),
        target=1 / 12,
        quality=SEGMENTS,
    ),
]
