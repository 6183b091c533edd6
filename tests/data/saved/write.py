"""Writes a file of every kind in the current format, which all later versions must open.

Run it once for each new format version: `python tests/data/saved/write.py`. Files of a released
version are never written again.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import fast_cluster as fc
from fast_cluster._fast_cluster import FORMAT_VERSION

FOLDER = Path(__file__).parent
_AT = np.arange(24)
NUMBERS = pd.DataFrame(
    {"width": _AT % 3 * 10 + _AT % 5 / 4, "height": _AT % 3 % 2 * 300 + _AT % 7 * 4.0}
)
MIXED = NUMBERS.assign(
    width=NUMBERS["width"].where(_AT != 4),
    shape=np.array(["round", "flat", "tall"])[_AT % 3],
    grade=pd.Categorical.from_codes(_AT % 3, ["low", "mid", "high"], ordered=True),
    seen=pd.Timestamp("2024-01-01") + pd.to_timedelta(_AT, "D"),
)
FLAGS = pd.DataFrame({"wings": _AT % 2 == 0, "diet": np.where(_AT % 4 < 3, "seeds", "fish")})
DISTANCES = np.abs(NUMBERS[["width"]].to_numpy() - NUMBERS["width"].to_numpy())
WORDS = sparse.csr_array(
    (1 + np.arange(48) % 5 / 4, np.c_[_AT % 3, 10 + _AT % 6 * 900].ravel(), np.arange(0, 49, 2))
)
VECTORS = pd.DataFrame({"embedding": list(NUMBERS.to_numpy())})

#: Each file's rows, and how it is made from them.
CASES = {
    "dbscan": (NUMBERS, lambda X: fc.dbscan(X, 0.3, 3, standardize=True)),
    "dbscan-float32": (NUMBERS.to_numpy("f4"), lambda X: fc.dbscan(X, 9, 3, metric="manhattan")),
    "dbscan-precomputed": (DISTANCES, lambda X: fc.dbscan(X, 0.3, 4, metric="precomputed")),
    "dbscan-gower": (MIXED, lambda X: fc.dbscan(X, 0.15, 3, metric="gower")),
    "hdbscan": (NUMBERS, lambda X: fc.hdbscan(X, 4, standardize=True)),
    "kmeans": (NUMBERS, lambda X: fc.kmeans(X, 3, standardize=True)),
    "kmeans-cosine": (NUMBERS + 1, lambda X: fc.kmeans(X, 2, metric="cosine")),
    "fuzzy_cmeans": (NUMBERS, lambda X: fc.fuzzy_cmeans(X, 3, standardize=True)),
    "gmm": (NUMBERS, lambda X: fc.gmm(X, 3, standardize=True)),
    "gmm-diag": (NUMBERS, lambda X: fc.gmm(X, 2, covariance="diag")),
    "kmedoids-gower": (MIXED, lambda X: fc.kmedoids(X, 3, metric="gower")),
    "linkage": (NUMBERS, lambda X: fc.linkage(X)),
    "linkage-names": (NUMBERS.rename(index="row {}".format), lambda X: fc.linkage(X).reordered(X)),
    "cut": (NUMBERS, lambda X: fc.linkage(X).cut(k=3)),
    "diana": (NUMBERS, lambda X: fc.diana(X)),
    "monothetic": (FLAGS, lambda X: fc.monothetic(X)),
    "birch": (NUMBERS, lambda X: fc.birch(X, 3, threshold=0.2, standardize=True)),
    "birch_subclusters": (NUMBERS, lambda X: fc.BirchTree().update(X).cluster(3)),
    "choose_k": (NUMBERS, lambda X: fc.choose_k(X, [2, 3, 4], standardize=True)),
    "online_kmeans": (NUMBERS, lambda X: fc.OnlineKMeans(3, init=X[:3], forget=0.1).update(X)),
    "online_kmeans-seeding": (NUMBERS, lambda X: fc.OnlineKMeans(3).update(X)),
    "birch_tree": (NUMBERS, lambda X: fc.BirchTree(max_subclusters=12, branching=3).update(X)),
    "dbscan-sparse": (WORDS, lambda X: fc.dbscan(X, 0.1, 2, metric="cosine")),
    "kmeans-vectors": (VECTORS, lambda X: fc.kmeans(X, 3)),
    "gmm-rounded": (NUMBERS.round(-1), lambda X: fc.gmm(X, 1)),
    "gmm-gaps": (MIXED[["width", "height"]], lambda X: fc.gmm(X, 2, allow_missing=True)),
    "gmm-bayesian": (NUMBERS, lambda X: fc.gmm(X, 4, prior="dirichlet_process")),
    "knn_graph": (NUMBERS, lambda X: fc.knn_graph(X, 3)),
    "leaders": (NUMBERS, lambda X: fc.leaders(X, 0.5, standardize=True)),
    "optics": (NUMBERS, lambda X: fc.optics(X, 4, standardize=True)),
    "mean_shift": (NUMBERS, lambda X: fc.mean_shift(X, 0.8, standardize=True)),
    "kprototypes": (MIXED, lambda X: fc.kprototypes(X, 3)),
    "kmeans-gaps": (
        np.where(np.arange(NUMBERS.size).reshape(NUMBERS.shape) % 7, NUMBERS, np.nan),
        lambda X: fc.kmeans(X, 3, standardize=True, allow_missing=True),
    ),
    "leiden": (NUMBERS, lambda X: fc.leiden(X, n_neighbors=5, standardize=True)),
    "spectral": (NUMBERS, lambda X: fc.spectral(X, 3, n_neighbors=5, standardize=True)),
}


def answers(item, X):
    """What using a result or a stream gives. A stream is updated."""
    item = getattr(item, "best", item)
    if hasattr(item, "indices"):
        return item.indices.tolist()
    if isinstance(item, fc.Dendrogram):
        return item.cut(k=3).labels.tolist()
    if hasattr(item, "update"):
        item.update(X[::2])
    return (item.predict(X) if hasattr(item, "predict") else item.labels).tolist()


if __name__ == "__main__":
    folder = FOLDER / f"v{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    lines = []
    for name, (X, make) in CASES.items():
        item = make(X)
        item.save(folder / f"{name}.fc")
        lines.append(f'  "{name}": {json.dumps(answers(item, X))}')
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
