"""A neighbour graph laid on the plane, with neighbours pulling and all other rows pushing.

The forces are those of LargeVis and UMAP, on a sample of the pairs at each step. The clusters are
laid out first, and their rows start where they are.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from .._types import Labels
from .points import draw
from .view import View

#: For each row and step, the neighbours that pull and the random rows that push.
_PULLS, _PUSHES = 2, 6
#: Steps times rows, within the least and the most steps.
_WORK, _STEPS = 6_000_000, (60, 400)
_LINKS_PER_CLUSTER = 16

Places = NDArray[np.complex64]


def graph(labels: Labels, k: int, neighbors: NDArray[Any], ax: Axes | None) -> Axes:
    """``neighbors`` lists each row's, nearest first. A row that lacks some lists itself."""
    rng = np.random.default_rng(0)
    centers = _relax(_scatter(k, rng), _cluster_links(labels, k, neighbors, rng), rng)
    # Clusters without edges drift far out, so the distances from the middle are evened.
    centers -= centers.mean()
    radii = 3 * np.sqrt(np.abs(centers).argsort().argsort() + 0.5)
    centers = (radii * np.exp(1j * np.angle(centers))).astype(np.complex64)
    places = _relax(centers[labels] + _scatter(len(labels), rng) / 2, neighbors, rng)
    coordinates = [places.real.astype(float), places.imag.astype(float)]
    ax = draw(labels, k, {}, View(coordinates, ["graph layout 1", "graph layout 2"], [(), ()]), ax)
    # Only nearness has a meaning.
    ax.set(xticks=[], yticks=[])
    return ax


def _scatter(n: int, rng: np.random.Generator) -> Places:
    return rng.standard_normal(2 * n, np.float32).view(np.complex64)


def _cluster_links(
    labels: Labels, k: int, neighbors: NDArray[Any], rng: np.random.Generator
) -> NDArray[Any]:
    """For each cluster, where some random edges that leave it end."""
    rows, ranks = np.nonzero(labels[neighbors] != labels[:, None])
    order = np.argsort(labels[rows], kind="stable")
    targets = np.r_[labels[neighbors[rows, ranks]][order], 0]
    counts = np.bincount(labels[rows], minlength=k)[:, None]
    picks = (rng.random((k, _LINKS_PER_CLUSTER)) * counts).astype(int)
    firsts = np.cumsum(counts, axis=0) - counts
    return np.where(counts > 0, targets[firsts + picks], np.arange(k)[:, None])


def _relax(places: Places, neighbors: NDArray[Any], rng: np.random.Generator) -> Places:
    n, ranked = len(places), np.ascontiguousarray(neighbors.T)
    others = rng.permutation(n)
    for rate in np.linspace(1, 0.02, np.clip(_WORK // n, *_STEPS), dtype=np.float32):
        forces, shuffled = np.zeros_like(places), places[others]
        for rank in (len(ranked) * rng.random(_PULLS) ** 2).astype(int):
            gaps = places[ranked[rank]] - places
            forces += gaps * (0.5 / (1 + gaps.real**2 + gaps.imag**2))
        for shift in rng.integers(n, size=_PUSHES):
            gaps = places - np.roll(shuffled, shift)
            squares = gaps.real**2 + gaps.imag**2
            forces += gaps * (0.5 / ((0.05 + squares) * (1 + squares)))
        places = places + rate * forces
    return places
