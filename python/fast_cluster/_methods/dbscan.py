"""DBSCAN."""

import numpy as np

from .. import _arguments, _fast_cluster, _input
from .._results.base import Field
from .._results.indexed import IndexedModel
from .._runner import Runner
from .._types import Data, Flags, Labels


class DbscanResult(IndexedModel, kind="dbscan"):
    """The result of :func:`dbscan`. It keeps the core rows, which ``predict`` needs."""

    __slots__ = ()
    _read_later = staticmethod(_input.read_later)

    is_core = Field[Flags]("Which rows have at least ``min_pts`` weight within ``eps``.")
    eps = Field[float]("The radius of the fit.")
    min_pts = Field[float]("The weight that makes a row core.")

    @property
    def is_border(self) -> Flags:
        """Which rows belong to a cluster without being core."""
        return (self.labels >= 0) & ~self.is_core

    @property
    def is_noise(self) -> Flags:
        """Which rows belong to no cluster."""
        return self.labels < 0

    def _predict(self, matrix: _input.AnyMatrix, runner: Runner) -> Labels:
        return _fast_cluster.dbscan_predict(self._state, matrix, runner, self._cache)

    def _describe(self) -> dict[str, object]:
        n_noise = int(np.count_nonzero(self.is_noise))
        return super()._describe() | {"n_noise": n_noise, "eps": self.eps, "min_pts": self.min_pts}


def dbscan(
    X: Data,
    eps: float,
    min_pts: float,
    *,
    metric: _input.Metric = None,
    sample_weight: Data = None,
    standardize: bool = False,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> DbscanResult:
    """Find dense clusters of any shape, and leave the other rows as noise.

    A row is core when the weight within ``distance <= eps``, its own included, reaches
    ``min_pts``. Clusters are numbered by their first core row, and a border row joins its
    lowest-numbered neighbouring cluster. Time is about O(n log n) in few dimensions and up to
    O(n² d) in many; memory is O(n d) whatever ``eps`` is.

    Parameters
    ----------
    X : array or table of shape (n, d)
    eps : the radius of a neighbourhood, in the metric's units.
    min_pts : any positive number.
    metric : a metric's name, or a ``Gower``. None means Euclidean.
    sample_weight : non-negative, of shape (n,). A row of weight 0 is labelled but never core.
    standardize : give each column unit variance first.
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Examples
    --------
    >>> fit = dbscan([[0, 0], [0, 1], [9, 9], [9, 8], [4, 4]], eps=1.5, min_pts=2)
    >>> fit.labels
    array([ 0,  0,  1,  1, -1], dtype=int32)
    >>> fit.predict([[8, 8]])
    array([1], dtype=int32)
    """
    matrix, schema, metric_spec = _input.read_any(X, metric)
    with Runner("dbscan", n_threads, progress) as runner:
        state = _fast_cluster.dbscan(
            matrix,
            _arguments.real("eps", eps),
            _arguments.real("min_pts", min_pts),
            metric_spec,
            _input.read_weights(sample_weight),
            _arguments.flag("standardize", standardize),
            runner,
        )
    return DbscanResult(state, schema)
