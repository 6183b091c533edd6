"""HDBSCAN straight from its definition, on a full matrix, and inputs that stress each strategy."""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from support import blobs

EARTH_RADIUS_KM = 6371.0088


def distance_matrix(X, Y, metric="euclidean"):
    X, Y = np.asarray(X, float), np.asarray(Y, float)
    if metric != "haversine_km":
        return cdist(X, Y, "cityblock" if metric == "manhattan" else metric)
    (lat, lon), (other_lat, other_lon) = np.radians(X).T[:, :, None], np.radians(Y).T
    across = np.cos(lat) * np.cos(other_lat) * np.sin((lon - other_lon) / 2) ** 2
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(np.sin((lat - other_lat) / 2) ** 2 + across))


def core_distances(D, min_pts):
    return np.partition(D, min_pts - 1, axis=1)[:, min_pts - 1]


def reachability(D, min_pts):
    cores = core_distances(D, min_pts)
    return np.maximum(D, np.maximum(cores, cores[:, None]))


def tree_lengths(M):
    """The sorted edges of a minimum spanning tree, by Prim's algorithm."""
    best, outside, lengths, newest = np.full(len(M), np.inf), np.ones(len(M), bool), [], 0
    for _ in range(len(M) - 1):
        outside[newest] = False
        best = np.where(outside, np.minimum(best, M[newest]), np.inf)
        newest = best.argmin()
        lengths.append(best[newest])
    return np.sort(lengths)


@dataclass
class Cluster:
    rows: np.ndarray
    birth: float
    stability: float = 0.0
    children: list = field(default_factory=list)


def density(level):
    return 1 / level if level > 0 else np.inf


def condense(M, rows, birth, min_size):
    """Follows a cluster down, removing all edges of one length at a time."""
    cluster = Cluster(rows, birth)
    for level in np.unique(tree_lengths(M[np.ix_(rows, rows)]))[::-1]:
        count, pieces = connected_components(M[np.ix_(rows, rows)] < level)
        parts = [rows[pieces == piece] for piece in range(count)]
        parts = [part for part in parts if len(part) >= min_size]
        n_lost = len(rows) - (len(parts[0]) if len(parts) == 1 else 0)
        if n_lost:
            cluster.stability += n_lost * (density(level) - density(birth))
        if len(parts) != 1:
            cluster.children = [condense(M, part, level, min_size) for part in parts]
            break
        rows = parts[0]
    return cluster


def choose(cluster, selection, eps):
    """The best total stability in a cluster's subtree, and the clusters that give it."""
    options = [choose(child, selection, eps) for child in cluster.children]
    below = sum(sorted(total for total, _ in options))
    if not options or (selection == "eom" and cluster.stability >= below):
        return cluster.stability, [cluster]
    if cluster.children[0].birth < eps:
        return below, [cluster]
    return below, [chosen for _, clusters in options for chosen in clusters]


def naive_labels(D, min_size, min_pts, selection="eom", eps=0.0):
    root = condense(reachability(D, min_pts), np.arange(len(D)), np.inf, min_size)
    chosen = [cluster for child in root.children for cluster in choose(child, selection, eps)[1]]
    labels = np.full(len(D), -1)
    for number, cluster in enumerate(sorted(chosen, key=lambda cluster: cluster.rows[0])):
        labels[cluster.rows] = number
    return labels


def by_first_row(labels):
    numbers = {-1: -1}
    return np.array([numbers.setdefault(label, len(numbers) - 1) for label in labels.tolist()])


def awkward(kind, n, d, seed=0):
    rng = np.random.default_rng(seed)
    match kind:
        case "blobs":
            return blobs(n, d, 7, seed)
        case "grid":
            return rng.integers(max(2, round(n ** (1 / d))), size=(n, d)).astype(float)
        case "piles":
            return rng.normal(size=(9, d))[rng.integers(9, size=n)]
        case "chain":
            return np.cumsum(rng.normal(size=(n, d)), axis=0)
        case "remote":
            return 1e9 + blobs(n, d, 4, seed, spread=1e5)
        case "scales":
            return rng.normal(size=(n, d)) * 10.0 ** rng.integers(-12, 25, size=(n, 1))
    raise ValueError(kind)


KINDS = ["blobs", "grid", "piles", "chain", "remote", "scales"]
