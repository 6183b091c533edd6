"""How answers are scored: by one function for all contenders, outside their processes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from race.cache import cached
from race.job import Array, Job

Score = Callable[[Job, Array], float]


@dataclass(frozen=True)
class Quality:
    """`accepts` takes our score and the peers' scores, of which there may be none."""

    name: str
    score: Score
    accepts: Callable[[float, Sequence[float]], bool]


def cost(name: str, score: Score, slack: float = 0.01) -> Quality:
    """A positive objective, which may exceed the best peer's by the fraction `slack`."""
    return Quality(name, score, lambda ours, peers: all(ours <= p * (1 + slack) for p in peers))


def same(name: str, score: Score, tolerance: float = 1e-9) -> Quality:
    """A figure with one right value, which must match the peers' to a relative tolerance."""
    return Quality(
        name,
        score,
        lambda ours, peers: all(math.isclose(ours, p, rel_tol=tolerance) for p in peers),
    )


def equal_labels(oracle_name: str, oracle: Callable[[Job], Array]) -> Quality:
    """Labels that must equal the oracle's, number for number."""

    def score(job: Job, labels: Array) -> float:
        return float(np.count_nonzero(labels != _oracle_labels(oracle_name, oracle, job)))

    name = f"rows not numbered as by {oracle_name}"
    return Quality(name, score, lambda ours, _: ours == 0)


def equal_values(oracle_name: str, oracle: Callable[[Job], Array]) -> Quality:
    """Values that must equal the oracle's up to rounding."""

    def score(job: Job, values: Array) -> float:
        expected = cached(f"{oracle_name}-{job.fingerprint()}", lambda: oracle(job))
        return float(np.abs(values - expected).max() / np.abs(expected).max())

    return Quality(f"distance from {oracle_name}", score, lambda ours, _: ours < 1e-12)


def similar_labels(oracle_name: str, oracle: Callable[[Job], Array], floor: float) -> Quality:
    """Labels whose adjusted Rand index (ARI) against the oracle's must reach `floor`."""

    def score(job: Job, labels: Array) -> float:
        from sklearn.metrics import adjusted_rand_score

        return float(adjusted_rand_score(_oracle_labels(oracle_name, oracle, job), labels))

    return Quality(f"ARI against {oracle_name}", score, lambda ours, _: ours >= floor)


def total(_: Job, answer: Array) -> float:
    return float(answer.sum(dtype=np.float64))


def nearest_center(X: Array, centers: Array) -> Array:
    from sklearn.metrics import pairwise_distances_argmin

    return np.asarray(pairwise_distances_argmin(X.astype(float), centers.astype(float)))


def mean_squared_error(X: Array, centers: Array) -> float:
    """The mean squared distance from a row to its nearest centre, in float64."""
    residuals = X - centers.astype(float)[nearest_center(X, centers)]
    return float(np.einsum("ij,ij->", residuals, residuals)) / len(X)


def _oracle_labels(name: str, oracle: Callable[[Job], Array], job: Job) -> Array:
    return cached(f"{name}-{job.fingerprint()}", lambda: oracle(job).astype(np.int32))
