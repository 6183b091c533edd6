"""k-medoids."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .. import _arguments, _fast_cluster, _input
from .._results.base import Field, Model, warn_if_fewer, warn_if_unconverged
from .._runner import Runner
from .._types import Counts, Data, Floats, Labels


class KMedoidsResult(Model, kind="kmedoids"):
    """The result of :func:`kmedoids`. It keeps the medoids' rows, which ``predict`` needs."""

    __slots__ = ()
    _read_later = staticmethod(_input.read_later)

    medoids = Field[Counts]("The row index of each cluster's medoid.")
    cost = Field[float]("The weighted sum of distances from rows to their medoids.")
    n_iter = Field[int]("The number of passes over all possible swaps.")
    converged = Field[bool]("Whether no single swap lowers the cost.")

    def transform(
        self, X: Data, *, n_threads: int | None = None, progress: bool | None = None
    ) -> Floats:
        """The distance from each row to each medoid, of shape (n, k).

        Examples
        --------
        >>> kmedoids([[0], [1], [2], [10]], 2).transform([[4]])
        array([[3., 6.]])
        """
        with Runner("transform", n_threads, progress) as runner:
            matrix = _input.read_later(self._schema, X)
            return _fast_cluster.kmedoids_transform(self._state, matrix, runner)

    def _predict(self, matrix: _input.AnyMatrix, runner: Runner) -> Labels:
        return _fast_cluster.kmedoids_predict(self._state, matrix, runner)

    def _describe(self) -> dict[str, object]:
        return super()._describe() | {"cost": self.cost}


def kmedoids(
    X: Data,
    k: int,
    *,
    metric: _input.Metric = None,
    init: Literal["auto", "build", "random"] | Sequence[int] | NDArray[np.integer[Any]] = "auto",
    sample: int | None = None,
    n_init: int = 1,
    max_iter: int = 100,
    sample_weight: Data = None,
    standardize: bool = False,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> KMedoidsResult:
    """Pick k rows as centres, so that no single swap lowers the sum of distances to them.

    Any metric works, so this is the method for mixed tables and given distances. Time is up to
    O(n² d), or linear with ``sample``, and memory is O(n d). A few thousand rows get a table of
    their distances, of at most 270 MB; a larger given matrix is read in place.

    Parameters
    ----------
    X : array or table of shape (n, d), or distances (square or condensed).
    k : the number of clusters. With fewer distinct rows there are fewer, and a warning.
    metric : a metric's name, or a ``Gower``. None means Euclidean.
    init : "auto" spends some effort on avoiding poor local optima. "build" (PAM's greedy start),
        "random" or k row indices lead straight to the nearest one.
    sample : search among this many seeded rows, at least k, and then label all. A few thousand
        are usually enough. ``cost`` is that of all rows, and ``converged`` speaks of the sample.
    n_init : the number of searches, each with a sample of its own. The cheapest is kept.
    max_iter : the most passes over all possible swaps. With 0 the start is returned.
    sample_weight : non-negative, of shape (n,). A row of weight 0 is labelled but never a medoid.
    standardize : give each column unit variance first.
    seed : the same seed gives the same result at any thread count.
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Examples
    --------
    >>> fit = kmedoids([[0], [1], [2], [10], [11], [15]], 2)
    >>> fit.medoids, fit.cost
    (array([1, 4]), 7.0)
    >>> fit.predict([[9]])
    array([1], dtype=int32)
    """
    matrix, schema, metric_spec = _input.read_any(X, metric, allow_one_feature=False)
    with Runner("kmedoids", n_threads, progress) as runner:
        state = _fast_cluster.kmedoids(
            matrix,
            _arguments.count("k", k, least=1),
            metric_spec,
            init if isinstance(init, str) else _read_rows(init),
            None if sample is None else _arguments.count("sample", sample, least=1),
            _arguments.count("n_init", n_init, least=1),
            _arguments.count("max_iter", max_iter),
            _input.read_weights(sample_weight),
            _arguments.flag("standardize", standardize),
            _arguments.seed(seed),
            runner,
        )
    warn_if_unconverged("kmedoids", state)
    warn_if_fewer("kmedoids", state, k)
    if schema.callback:
        schema = replace(schema, callback=schema.callback.only(state["medoids"]))
    return KMedoidsResult(state, schema)


def _read_rows(init: Data) -> list[int]:
    rows = np.asarray(init, dtype=object)
    if rows.ndim == 0:
        raise TypeError(f'init must be "auto", "build", "random" or row indices, but is {init!r}')
    if rows.ndim > 1:
        raise ValueError(f"init must be a list of row indices, but has shape {rows.shape}")
    return [_arguments.count("a row index in init", row) for row in rows]
