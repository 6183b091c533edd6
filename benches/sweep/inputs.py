"""The columns of the sweep: an ordinary input, and departures from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from race.data import Source
from race.job import Array


def _with_outliers(source: Source, X: Array) -> Array:
    X[source.rng.choice(len(X), len(X) // 200, replace=False)] *= 1e4
    return X


def _with_duplicates(source: Source, X: Array) -> Array:
    return X[source.rng.integers(len(X) // 20, size=len(X))]


def _tight_groups(source: Source, X: Array) -> Array:
    centers = 1e6 * source.rng.normal(size=(10, X.shape[1]))
    return source.rng.normal(centers[source.rng.integers(10, size=len(X))])


def _with_sentinels(source: Source, X: Array) -> Array:
    X[source.rng.random(len(X)) < 0.4, 0] = -9999
    return X


def _jittered_points(source: Source, X: Array) -> Array:
    return source.rng.normal(X[source.rng.integers(50, size=len(X))], 1e-9)


def _with_days(n_days: int) -> Callable[[Source, Array], Array]:
    """Noise beside a column of nanoseconds since 1970."""

    def alter(source: Source, X: Array) -> Array:
        X = source.rng.normal(size=X.shape)
        X[:, 0] = 1.7e18 + 86_400e9 * source.rng.integers(n_days, size=len(X))
        return X

    return alter


@dataclass(frozen=True)
class Shape:
    """`size` multiplies a method's usual row count, unless `n_rows` replaces it.

    A method runs on a shape only if it has the trait that the shape `needs`.
    """

    name: str
    n_columns: int = 8
    k: int = 10
    size: float = 1.0
    n_rows: int | None = None
    alter: Callable[[Source, Array], Array] = lambda _, X: X
    needs: str | None = None
    #: Draws so many rows of real data, in place of blobs.
    real: Callable[[Source, int], Any] | None = None

    @classmethod
    def named(cls, name: str) -> "Shape":
        """One of `SHAPES`, or rows by columns and perhaps by k, as in `5000x24x30`."""
        if known := [shape for shape in SHAPES if shape.name == name]:
            return known[0]
        n_rows, n_columns, *k = map(int, name.split("x"))
        return cls(name, n_columns, k[0] if k else 10, n_rows=n_rows)

    def draw(self, source: Source, usual_rows: int) -> Array:
        n_rows = self.n_rows or max(round(usual_rows * self.size), 3 * self.k)
        if self.n_rows and self.n_rows <= 1000:
            # These show the fixed cost of a call, whatever the scale of the others.
            source = Source(source.seed, 1.0)
        if self.real:
            return self.real(source, n_rows)
        if self.n_columns > 100:
            return source.embeddings(n_rows, self.n_columns, np.float64)
        return self.alter(source, source.blobs(n_rows, self.n_columns, min(self.k, 50)))


SHAPES = [
    Shape("usual"),
    Shape("n=100", n_rows=100, k=3),
    Shape("n=1000", n_rows=1000),
    Shape("n=10M", 2, n_rows=10_000_000, needs="huge"),
    *(Shape(f"d={d}", d) for d in (1, 2, 4)),
    Shape("d=20", 20, size=0.6),
    Shape("d=80", 80, size=0.4),
    Shape("d=384", 384, size=0.3),
    Shape("d=1536", 1536, k=4, size=0.1),
    Shape("glosses", size=0.3, real=Source.glosses),
    Shape("images", size=0.15, real=Source.fashion),
    Shape("towns", real=lambda source, n: source.sample(Source(0, 1).towns(), source.scaled(n))),
    Shape("text", needs="text", real=Source.gloss_words),
    Shape("mixed", 10, needs="mixed"),
    Shape("k=2", k=2, needs="k"),
    Shape("k=300", k=300, size=0.4, needs="k"),
    Shape("k=10000", k=10_000, needs="many"),
    Shape("float32", alter=lambda _, X: X.astype(np.float32)),
    Shape("fortran", alter=lambda _, X: np.asfortranarray(X)),
    Shape("frame", needs="frames"),
    Shape("weights", needs="weights"),
    Shape("sorted", alter=lambda _, X: X[np.argsort(X[:, 0])]),
    Shape("repeats", alter=_with_duplicates),
    Shape("outliers", alter=_with_outliers),
    Shape("noise", alter=lambda source, X: source.rng.random(X.shape)),
    Shape("tight", alter=_tight_groups, needs="scales"),
    Shape("-9999", alter=_with_sentinels, needs="scales"),
    Shape("jitter", alter=_jittered_points, needs="scales"),
    *(Shape(f"days={n}", 3, alter=_with_days(n), needs="scales") for n in (1, 5)),
]
