"""How well clusters of embeddings and images match known classes, by the adjusted Rand index.

    python benches/topics.py [--ours-only]

The peers' noise goes to the nearest cluster. Their times include compiling on the first set.
"""

import argparse
from collections.abc import Callable, Iterator
from time import perf_counter

import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin

import fast_cluster as fc
from race.data import Source
from race.job import Array

#: Takes the rows, their metric and the true number of classes.
Method = Callable[[Array, str, int], Array]


def labelled_sets() -> Iterator[tuple[str, Array, Array, str]]:
    source = Source(seed=0, scale=1)
    yield "clinc", *source.questions("clinc"), "cosine"
    yield "banking", *source.questions("banking"), "cosine"
    yield "fashion", *source.labelled_fashion(20_000), "euclidean"
    images, digits = load_digits(return_X_y=True)
    yield "digits", images.astype(np.float32), digits, "euclidean"


def without_noise(X: Array, labels: Array) -> Array:
    is_noise = labels < 0
    if is_noise.any() and not is_noise.all():
        nearest = pairwise_distances_argmin(X[is_noise], X[~is_noise])
        labels[is_noise] = labels[~is_noise][nearest]
    return labels


def evoc(X: Array, metric: str, k: int) -> Array:
    from evoc import EVoC

    return without_noise(X, EVoC(random_state=0).fit_predict(X))


def umap_hdbscan(X: Array, metric: str, k: int) -> Array:
    from hdbscan import HDBSCAN
    from umap import UMAP

    places = UMAP(n_components=5, min_dist=0, metric=metric).fit_transform(X)
    return without_noise(places, HDBSCAN(min_cluster_size=15).fit_predict(places))


OURS: dict[str, Method] = {
    "leiden": lambda X, metric, k: fc.leiden(X, metric=metric).labels,
    "leiden, resolution 1": lambda X, metric, k: fc.leiden(X, resolution=1, metric=metric).labels,
    "leiden, true k": lambda X, metric, k: fc.leiden(X, k, metric=metric).labels,
    "spectral, true k": lambda X, metric, k: fc.spectral(X, k, metric=metric).labels,
}
PEERS: dict[str, Method] = {"EVoC": evoc, "UMAP, then HDBSCAN": umap_hdbscan}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ours-only", action="store_true", help="run no peer")
    methods = OURS if parser.parse_args().ours_only else OURS | PEERS
    sets = list(labelled_sets())
    print(f"{'':22}", *(f"{name:>8}" for name in [*(each[0] for each in sets), "mean", "seconds"]))
    for name, method in methods.items():
        start = perf_counter()
        scores = [
            adjusted_rand_score(y, method(X, metric, len(set(y)))) for _, X, y, metric in sets
        ]
        cells = (f"{score:8.3f}" for score in [*scores, np.mean(scores)])
        print(f"{name:22}", *cells, f"{perf_counter() - start:8.1f}", flush=True)


if __name__ == "__main__":
    main()
