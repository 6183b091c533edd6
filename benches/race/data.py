"""Seeded inputs of the kinds that people cluster."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from race import corpora
from race.cache import cached
from race.job import Array

TRACE_LENGTH = 1000


class Source:
    """Draws the inputs of one row. Row counts are multiplied by `scale`."""

    def __init__(self, seed: int, scale: float) -> None:
        self.seed = seed
        self.scale = scale
        self.rng = np.random.default_rng(seed)

    def scaled(self, n: int) -> int:
        return max(1, round(n * self.scale))

    def blobs(self, n: int, d: int, k: int = 20, dtype: DTypeLike = np.float64) -> Array:
        """Overlapping Gaussians of unequal size and shape, in random order."""
        rng = self.rng
        sizes = rng.multinomial(self.scaled(n), rng.dirichlet(np.full(k, 3.0)))
        # The root keeps neighbouring blobs a few deviations apart in few dimensions.
        centers = rng.normal(scale=1.5 * k ** (1 / d), size=(k, d))
        parts = []
        for size, center in zip(sizes, centers, strict=True):
            axes = rng.uniform(0.7, 1.3) * rng.uniform(0.4, 1.6, (d, 1)) * self._rotation(d)
            parts.append((center + rng.standard_normal((size, d)) @ axes).astype(dtype))
        return self._shuffled(np.concatenate(parts))

    def traces(self, n: int, d: int) -> Array:
        """Random walks, each with its own step, in walking order. Density is the same at any n."""
        rng = self.rng
        n = self.scaled(n)
        walks = -(-n // TRACE_LENGTH)
        steps = rng.standard_normal((walks, TRACE_LENGTH, d))
        steps *= rng.lognormal(sigma=0.6, size=(walks, 1, 1))
        steps[:, 0] = rng.uniform(0, 100 * walks ** (1 / d), (walks, d))
        return np.cumsum(steps, axis=1).reshape(-1, d)[:n]

    def embeddings(self, n: int, d: int = 384, dtype: DTypeLike = np.float32) -> Array:
        """Unit vectors around topics of unequal popularity, with a decaying spectrum."""
        rng = self.rng
        n, topics = self.scaled(n), 200
        popularity = 1 / np.arange(5, topics + 5)
        topic = rng.choice(topics, n, p=popularity / popularity.sum())
        looseness = rng.uniform(0.7, 1.1, topics)[topic] * rng.lognormal(sigma=0.15, size=n)
        X = rng.standard_normal((n, d)) * looseness[:, None]
        X += rng.standard_normal((topics, d))[topic] + 0.4 * rng.standard_normal(d)
        X = X @ (np.arange(4, d + 4)[:, None] ** -0.5 * self._rotation(d))
        return np.asarray(X / np.linalg.norm(X, axis=1, keepdims=True), dtype)

    def uniform(self, n: int, d: int) -> Array:
        return self.rng.random((self.scaled(n), d))

    def towns(self) -> Array:
        """Latitude and longitude of the GeoNames places with 500 people or more."""
        return self._thinned(cached("towns", _read_towns))

    def pixels(self, dtype: DTypeLike = np.float64) -> Array:
        """The colours of one of scikit-learn's two photos, chosen by the seed."""
        photo = _photos()[self.seed % 2]
        return np.asarray(self._thinned(photo.reshape(-1, 3)) / 255, dtype)

    def photo(self) -> Array:
        """The top of the same photo, of shape (height, width, 3): all of it at full scale."""
        photo = _photos()[self.seed % 2]
        return np.asarray(photo[: self.scaled(len(photo))] / 255)

    def patches(self, n: int, side: int, dtype: DTypeLike = np.float64) -> Array:
        """Square colour patches of scikit-learn's photos: 3 * side * side columns."""
        windows = np.lib.stride_tricks.sliding_window_view(_photos(), (side, side), axis=(1, 2))
        places = windows.shape[:3]
        n, total = self.scaled(n), int(np.prod(places))
        chosen = np.unravel_index(self.rng.choice(total, n, replace=n > total), places)
        return np.asarray(windows[chosen].reshape(n, -1) / 255, dtype)

    def glosses(self, n: int = 117_659) -> Array:
        """Sentence embeddings of WordNet's definitions: 384 float32 columns."""
        return self.sample(
            cached("glosses", lambda: corpora.embed(corpora.glosses())), self.scaled(n)
        )

    def questions(self, name: str) -> tuple[Array, Array]:
        """Sentence embeddings of the "clinc" or "banking" questions, and their intents."""
        texts, intents = corpora.questions(name)
        X = cached(name, lambda: corpora.embed(texts))
        rows = self.sample(np.arange(len(X)), self.scaled(len(X)))
        return X[rows], intents[rows]

    def clinc(self) -> Array:
        return self.questions("clinc")[0]

    def banking(self) -> Array:
        return self.questions("banking")[0]

    def labelled_fashion(self, n: int = 70_000) -> tuple[Array, Array]:
        """Images of clothes as 784 float32 columns from 0 to 1, and their classes."""
        images, classes = corpora.fashion()
        rows = self.sample(np.arange(len(images)), self.scaled(n))
        return images[rows] / np.float32(255), classes[rows]

    def fashion(self, n: int = 70_000) -> Array:
        return self.labelled_fashion(n)[0]

    def gloss_words(self, n: int = 117_659) -> Any:
        """WordNet's definitions as a sparse TF-IDF matrix of their words."""
        return self._tfidf(corpora.glosses(), n, stop_words="english")

    def town_names(self, n: int) -> Any:
        """The towns' names as a sparse TF-IDF matrix of their character trigrams."""
        names = [town["name"] for town in corpora.towns()]
        return self._tfidf(names, n, analyzer="char_wb", ngram_range=(3, 3))

    def iris(self) -> Array:
        from sklearn.datasets import load_iris

        return np.asarray(load_iris().data)

    def sample(self, X: Array, n: int) -> Array:
        """Up to n rows, without replacement."""
        return X[self.rng.choice(len(X), min(n, len(X)), replace=False)]

    def distinct_rows(self, X: Array, k: int) -> Array:
        """A random start in which no two centres coincide."""
        return self.sample(np.unique(self.sample(X, 4 * k), axis=0), k)

    def _tfidf(self, texts: list[str], n: int, **options: Any) -> Any:
        from sklearn.feature_extraction.text import TfidfVectorizer

        rows = self.sample(np.arange(len(texts)), self.scaled(n))
        X = TfidfVectorizer(**options).fit_transform([texts[row] for row in rows])
        X.sort_indices()
        return X

    def _rotation(self, d: int) -> Array:
        return np.linalg.qr(self.rng.standard_normal((d, d)))[0]

    def _shuffled(self, X: Array) -> Array:
        return X[self.rng.permutation(len(X))]

    def _thinned(self, X: Array) -> Array:
        """Real data can shrink with the scale, but not grow."""
        return X if self.scale >= 1 else X[self.rng.random(len(X)) < self.scale]


def _read_towns() -> Array:
    return np.array([(town["latitude"], town["longitude"]) for town in corpora.towns()])


def _photos() -> Array:
    from sklearn.datasets import load_sample_images

    return np.stack(load_sample_images().images)
