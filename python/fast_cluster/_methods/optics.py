"""OPTICS."""

import math
from typing import TYPE_CHECKING

import numpy as np

from .. import _arguments, _fast_cluster, _input
from .._results.base import Field
from .._results.dendrogram import Cut
from .._results.indexed import IndexedModel
from .._runner import Runner
from .._types import Counts, Data, Floats, Labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class OpticsResult(IndexedModel, kind="optics"):
    """The result of :func:`optics`. It keeps all training rows, which ``predict`` needs.

    A new row joins the cluster of its nearest training row if that row is within the cluster's
    reach, and is noise otherwise.
    """

    __slots__ = ()
    _read_later = staticmethod(_input.read_later)

    order = Field[Counts]("The rows in the order in which they were visited.")
    reachability = Field[Floats](
        "For each row, its least reachability from the rows before it, or infinity."
    )
    core_distances = Field[Floats](
        "For each row, the smallest radius that holds ``min_pts`` rows, or infinity."
    )
    predecessors = Field[Labels]("For each row, the row that it was reached from, or -1.")
    hierarchy = Field[Counts](
        "The first and last place in ``order`` of every cluster, the inner before the outer."
    )
    reaches = Field[Floats]("For each cluster, the largest reachability inside it.")
    max_eps = Field[float]("The largest radius of the fit.")

    def cut(self, eps: float) -> Cut:
        """The clusters at one radius, at most ``max_eps``, numbered along ``order``. Time is O(n).

        Core rows are grouped as by ``dbscan``, but a border row that was visited before its core
        rows is noise.

        Examples
        --------
        >>> optics([0, 10, 1, 11, 2, 12, 30], min_pts=2).cut(1.5).labels
        array([ 0,  1,  0,  1,  0,  1, -1], dtype=int32)
        """
        return Cut(_fast_cluster.optics_cut(self._state, _arguments.real("eps", eps)), self._schema)

    def plot(self, X: Data = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the reachability plot, or with ``X`` the fitted rows, and return the axes.

        Clusters have the same colours in both, and noise is grey. Needs the ``plot`` extra.

        Examples
        --------
        >>> optics([0, 10, 1, 11, 2, 12], min_pts=2).plot().get_ylabel()
        'reachability'
        """
        if X is not None:
            return super().plot(X, ax=ax)
        from .. import _plot

        order = self.order
        return _plot.reachability(self.reachability[order], self.labels[order], self.n_clusters, ax)

    def _predict(self, matrix: _input.AnyMatrix, runner: Runner) -> Labels:
        return _fast_cluster.hdbscan_predict(self._state, matrix, runner, self._cache)

    def _describe(self) -> dict[str, object]:
        return super()._describe() | {"n_noise": int(np.count_nonzero(self.labels < 0))}


def optics(
    X: Data,
    min_pts: float,
    *,
    max_eps: float = math.inf,
    xi: float = 0.05,
    min_cluster_size: int | None = None,
    metric: _input.Metric = None,
    predecessor_correction: bool = True,
    literal_repeats: bool = False,
    sample_weight: Data = None,
    standardize: bool = False,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> OpticsResult:
    """Order the rows so that dense clusters show as valleys, at all radii at once.

    ``labels`` are the innermost valleys, ``plot()`` draws them all, and ``cut(eps)`` gives the
    clusters at one radius. The result is exact, with ties to the lower row. Time is about
    O(n log n) in few dimensions and O(n² d) in many; memory is at most O(n (d + min_pts)).

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n, d), distances (dense or sparse), or a ``Graph``.
    min_pts : how many rows, its own included, a row's neighbourhood must hold, as in ``dbscan``.
        More gives a smoother plot and fewer clusters.
    max_eps : core distances and reachabilities above this count as infinite.
    xi : the least share by which reachability falls into a cluster and rises out of it.
    min_cluster_size : the fewest rows that a cluster may have. None means ``min_pts``.
    metric : a metric's name, or a ``Gower``. None means Euclidean.
    predecessor_correction : leave out a cluster's last rows if they were reached from outside it.
    literal_repeats : let equal rows have different labels where a cluster ends among them, as
        scikit-learn does.
    sample_weight : non-negative, of shape (n,). Rows of weight 0 come last in ``order``, and are
        labelled as ``predict`` would label them.
    standardize : give each column unit variance first.
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Examples
    --------
    >>> fit = optics([0, 10, 1, 11, 2, 12], min_pts=2)
    >>> fit.reachability[fit.order]
    array([inf,  1.,  1.,  8.,  1.,  1.])
    >>> fit.labels
    array([0, 1, 0, 1, 0, 1], dtype=int32)
    """
    matrix, schema, metric_spec = _input.read_any(X, metric, standardize=standardize)
    if min_cluster_size is not None:
        min_cluster_size = _arguments.count("min_cluster_size", min_cluster_size, least=2)
    with Runner("optics", n_threads, progress) as runner:
        state = _fast_cluster.optics(
            matrix,
            _arguments.real("min_pts", min_pts),
            _arguments.real("max_eps", max_eps),
            _arguments.real("xi", xi),
            min_cluster_size,
            metric_spec,
            _arguments.flag("predecessor_correction", predecessor_correction),
            _arguments.flag("literal_repeats", literal_repeats),
            _input.read_weights(sample_weight),
            _arguments.flag("standardize", standardize),
            runner,
        )
    return OpticsResult(state, schema)
