"""The scores that judge a clustering by its rows alone."""

from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _arguments, _fast_cluster, _input
from .._input.sparse import Sparse
from .._results import html
from .._runner import Runner
from .._types import Data
from .scores import Scored, read_scored

SCORES = ("silhouette", "davies_bouldin", "calinski_harabasz", "dbcv")
#: Copying more than this would take as long as a score, so larger input is watched instead.
_MOST_COPIED_BYTES = 2**24
_WATCHED_CELLS = 4099


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The result of :func:`evaluate`. Each score is computed when it is first read."""

    _input: Scored
    _n_features: int | None
    _n_threads: int | None
    _progress: bool | None
    _watched: bytes = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_watched", _some_cells(self._input.matrix))

    @cached_property
    def silhouette(self) -> float:
        """The mean :func:`silhouette`, from -1 to 1. Higher is better."""
        return self._compute("silhouette")

    @cached_property
    def davies_bouldin(self) -> float:
        """The clusters' radii over their distances, from 0. Lower is better."""
        return self._compute("davies_bouldin")

    @cached_property
    def calinski_harabasz(self) -> float:
        """The variance between clusters over the variance within them. Higher is better."""
        return self._compute("calinski_harabasz")

    @cached_property
    def dbcv(self) -> float:
        """Density-based validation, for clusters of any shape, from -1 to 1. Higher is better."""
        return self._compute("dbcv")

    def _compute(self, name: str) -> float:
        if _some_cells(self._input.matrix) != self._watched:
            raise ValueError(f"X has changed since evaluate was called: read {name} before that")
        with Runner(name, self._n_threads, self._progress) as runner:
            return _fast_cluster.evaluate(*self._input, self._n_features, name, runner)

    def _shown(self) -> dict[str, str]:
        known = vars(self)
        return {name: f"{known[name]:.4g}" if name in known else "<not read>" for name in SCORES}

    def __repr__(self) -> str:
        return f"Evaluation({', '.join(map('='.join, self._shown().items()))})"

    def _repr_html_(self) -> str:
        return html.fields("Evaluation", self._shown())


def evaluate(
    X: Data,
    labels: Data,
    *,
    metric: _input.Metric = None,
    standardize: bool | None = None,
    n_features: int | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Evaluation:
    """Score a clustering by its silhouette, Davies-Bouldin, Calinski-Harabasz and DBCV indices.

    Each is exact, and is computed when it is first read. Noise is left out, except that DBCV counts
    it against the clustering. Input of over 16 MB is not copied, so leave it as it is until then.

    Parameters
    ----------
    X : array or table of shape (n, d), or distances if ``metric="precomputed"``.
    labels : a clustering, or n integers, strings or categories that name at least two clusters.
        A row labelled -1 or missing is noise.
    metric : a metric's name, or a ``Gower``. None means that of the fit, if ``labels`` is one, and
        otherwise Euclidean.
    standardize : give each column unit variance first. None does if the fit did.
    n_features : the dimension in DBCV's densities. None means d; distances need it given.
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Examples
    --------
    >>> scores = evaluate([0, 2, 10, 12, 99], [0, 0, 1, 1, -1])
    >>> scores.davies_bouldin, scores.calinski_harabasz, round(scores.dbcv, 3)
    (0.2, 50.0, 0.6)
    """
    # Refuses a wrong n_threads or progress now, and not when a score is read.
    Runner("evaluate", n_threads, progress)
    if n_features is not None:
        n_features = _arguments.count("n_features", n_features, least=1, most=2**31)
    matrix, codes, spec, standardize = read_scored(X, labels, metric, standardize)
    if len(matrix.shape) == 2 and len(codes) != len(matrix):
        raise ValueError(f"labels has {len(codes)} values, but X has {len(matrix)} rows")
    if _cells(matrix).nbytes <= _MOST_COPIED_BYTES:
        matrix = deepcopy(matrix)
    scored = Scored(matrix, codes.copy(), spec, standardize)
    return Evaluation(scored, n_features, n_threads, progress)


def _cells(matrix: _input.AnyMatrix) -> NDArray[Any]:
    return matrix.values if isinstance(matrix, Sparse) else matrix.reshape(-1)


def _some_cells(matrix: _input.AnyMatrix) -> bytes:
    cells = _cells(matrix)
    return cells[
        np.linspace(0, len(cells) - 1, min(len(cells), _WATCHED_CELLS), dtype=int)
    ].tobytes()
