"""Eight methods on the usual shapes, side by side. Writes methods.png, or the path given."""

import sys

import matplotlib.pyplot as plt
import numpy as np

import fast_cluster as fc

rng = np.random.default_rng(0)
N = 500
turn = rng.uniform(0, np.pi, (N, 1))
arc, circle = (np.c_[np.cos(angle), np.sin(angle)] for angle in (turn, 2 * turn))


def blurred(parts: list[np.ndarray], spread: float | np.ndarray) -> np.ndarray:
    return rng.normal(np.concatenate(parts), spread)


def blobs(spreads: list[float]) -> np.ndarray:
    centers = np.repeat([(0, 0), (9, 1), (4, 8)], N, axis=0)
    return blurred([centers], np.repeat(spreads, N)[:, None])


#: Each shape, with the number of clusters that a person would see.
shapes = {
    "round": (blobs([1, 1, 1]), 3),
    "uneven": (blobs([0.4, 2.2, 0.9]), 3),
    "long": (blobs([1, 1, 1]) @ [[1, 0.9], [0, 0.25]], 3),
    "moons": (blurred([arc, (1, 0.5) - arc], 0.06), 2),
    "rings": (blurred([circle, 0.45 * circle], 0.05), 2),
    "no clusters": (rng.random((3 * N, 2)), 3),
}
methods = {
    "kmeans(X, k)": lambda X, k: fc.kmeans(X, k),
    "gmm(X, k)": lambda X, k: fc.gmm(X, k),
    "linkage(X).cut(k)": lambda X, k: fc.linkage(X).cut(k=k),
    "spectral(X, k)": lambda X, k: fc.spectral(X, k),
    "leiden(X, k)": lambda X, k: fc.leiden(X, k),
    "mean_shift(X)": lambda X, _: fc.mean_shift(X),
    "dbscan(X, 0.2, 10)": lambda X, _: fc.dbscan(X, 0.2, 10),
    "hdbscan(X, 25)": lambda X, _: fc.hdbscan(X, 25),
}

_, grid = plt.subplots(len(shapes), len(methods), figsize=(12, 8.6), layout="constrained")
for (shape, (X, k)), row in zip(shapes.items(), grid, strict=True):
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    for (call, method), ax in zip(methods.items(), row, strict=True):
        labels = method(X, k).labels
        colors = plt.get_cmap("tab10")(labels % 7)
        colors[labels < 0] = 0.75, 0.75, 0.75, 1
        ax.scatter(*X.T, s=3, c=colors, linewidths=0)
        ax.set(xticks=[], yticks=[])
        ax.set_title(call if shape == "round" else "", fontsize=10)
    row[0].set_ylabel(shape)
plt.savefig(sys.argv[1] if len(sys.argv) > 1 else "methods.png", dpi=90)
