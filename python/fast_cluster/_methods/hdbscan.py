"""Density clustering without guessing eps: HDBSCAN, and two aids for choosing DBSCAN's radius."""

from typing import Literal

import numpy as np

from .. import _arguments, _fast_cluster, _input
from .._results.base import Field
from .._results.dendrogram import Dendrogram
from .._results.indexed import IndexedModel
from .._results.table import Table
from .._runner import Runner
from .._types import Data, Floats, Labels


class HdbscanResult(IndexedModel, kind="hdbscan"):
    """The result of :func:`hdbscan`. It keeps all training rows, which ``predict`` needs.

    A new row joins the cluster of its nearest training row if that row is within the cluster's
    reach, and is noise otherwise.
    """

    __slots__ = ()
    _read_later = staticmethod(_input.read_later)

    probabilities = Field[Floats](
        "How firmly each row belongs to its cluster, up to 1; noise is 0."
    )
    outlier_scores = Field[Floats]("GLOSH: from 0 at a peak of density to 1 for an outlier.")
    reaches = Field[Floats](
        "For each cluster, how near to one of its rows a new row must be to join it."
    )
    min_cluster_size = Field[int]("The fewest rows that a cluster may have.")

    @property
    def tree(self) -> Dendrogram:
        """Single linkage on mutual reachability."""
        return Dendrogram({"Z": self._state["Z"]}, self._schema)

    def _predict(self, matrix: _input.AnyMatrix, runner: Runner) -> Labels:
        return _fast_cluster.hdbscan_predict(self._state, matrix, runner, self._cache)

    def _describe(self) -> dict[str, object]:
        n_noise = int(np.count_nonzero(self.labels < 0))
        return super()._describe() | {"n_noise": n_noise, "min_cluster_size": self.min_cluster_size}


def hdbscan(
    X: Data,
    min_cluster_size: int = 5,
    *,
    min_pts: float | None = None,
    metric: _input.Metric = None,
    selection: Literal["eom", "leaf"] = "eom",
    selection_eps: float = 0.0,
    allow_single_cluster: bool = False,
    max_cluster_size: int | None = None,
    literal_repeats: bool = False,
    sample_weight: Data = None,
    standardize: bool = False,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> HdbscanResult:
    """Find dense clusters of any shape and of differing densities, with no radius to choose.

    The result is exact, and its partition does not depend on the order of the rows. Clusters are
    numbered by their first row. Time is about O(n log n) in few dimensions and O(n² d) in many;
    memory is O(n d).

    Parameters
    ----------
    X : array or table of shape (n, d), distances (dense or sparse), or a ``Graph``.
    min_cluster_size : the fewest rows that a cluster may have, at least 2.
    min_pts : how many rows, its own included, a row's neighbourhood must hold, as in ``dbscan``.
        More makes more noise. None means ``min_cluster_size``, or n if that is less.
    metric : a metric's name, or a ``Gower``. None means Euclidean.
    selection : ``"eom"`` takes the most stable clusters, and ``"leaf"`` the smallest.
    selection_eps : clusters that split at a distance below this stay whole.
    allow_single_cluster : whether the answer may be one cluster.
    max_cluster_size : under ``"eom"``, a cluster with more rows gives way to its parts.
    literal_repeats : take equal rows as infinitely dense and rounded values as exact, as
        scikit-learn does. Each set of ``min_pts`` equal rows then tends to become a cluster.
    sample_weight : non-negative, of shape (n,). Whole weights give the answer of repeated rows. A
        row of weight 0 is labelled as ``predict`` would label it.
    standardize : give each column unit variance first.
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Examples
    --------
    >>> fit = hdbscan([0.0, 0.1, 0.2, 10.0, 11.0, 12.0, 50.0], min_cluster_size=3)
    >>> fit.labels
    array([ 0,  0,  0,  1,  1,  1, -1], dtype=int32)
    >>> fit.predict([13.0, 1.0])
    array([ 1, -1], dtype=int32)
    """
    matrix, schema, metric_spec = _input.read_any(X, metric, standardize=standardize)
    if max_cluster_size is not None:
        max_cluster_size = _arguments.count("max_cluster_size", max_cluster_size, least=1)
    with Runner("hdbscan", n_threads, progress) as runner:
        state = _fast_cluster.hdbscan(
            matrix,
            _arguments.count("min_cluster_size", min_cluster_size, least=2),
            None if min_pts is None else _arguments.real("min_pts", min_pts),
            metric_spec,
            _arguments.text("selection", selection),
            _arguments.real("selection_eps", selection_eps),
            _arguments.flag("allow_single_cluster", allow_single_cluster),
            max_cluster_size,
            _input.read_weights(sample_weight),
            _arguments.flag("standardize", standardize),
            _arguments.flag("literal_repeats", literal_repeats),
            runner,
        )
    return HdbscanResult(state, schema)


def k_distances(
    X: Data,
    min_pts: float,
    *,
    metric: _input.Metric = None,
    standardize: bool = False,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Floats:
    """For each row, the smallest ``eps`` that makes it core in :func:`dbscan`, or infinity.

    Plotted in sorted order, these bend sharply near a good ``eps``.

    Parameters
    ----------
    X : array or table of shape (n, d)
    min_pts : counted as in ``dbscan``, the row itself included. At most n.
    metric, standardize, n_threads, progress : as in ``dbscan``.

    Examples
    --------
    >>> k_distances([0, 1, 3, 9], min_pts=2)
    array([1., 1., 2., 6.])
    """
    matrix, _, metric_spec = _input.read_any(X, metric)
    with Runner("k_distances", n_threads, progress) as runner:
        return _fast_cluster.k_distances(
            matrix,
            _arguments.real("min_pts", min_pts),
            metric_spec,
            _arguments.flag("standardize", standardize),
            runner,
        )


def scan_eps(
    X: Data,
    eps_values: Data,
    min_pts: float,
    *,
    metric: _input.Metric = None,
    standardize: bool = False,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Table:
    """Exactly what :func:`dbscan` would find at each radius, for about the cost of one ``hdbscan``.

    The table has a row for each radius, in the order given: ``eps``, ``n_clusters``, ``n_noise``
    and ``largest``, the number of rows in the largest cluster. Memory is O(n (d + min_pts)).

    Parameters
    ----------
    X : array or table of shape (n, d)
    eps_values : positive radii, in the metric's units.
    min_pts, metric, standardize, n_threads, progress : as in ``dbscan``.

    Examples
    --------
    >>> scan_eps([0, 1, 3, 4, 9], [0.5, 1, 2], min_pts=2)
    eps  n_clusters  n_noise  largest
    0.5           0        5        0
      1           2        1        2
      2           1        1        4
    """
    matrix, _, metric_spec = _input.read_any(X, metric)
    radii = _input.as_floats("eps_values", eps_values)
    if radii.ndim > 1:
        raise ValueError(f"eps_values must be one-dimensional, but has shape {radii.shape}")
    with Runner("scan_eps", n_threads, progress) as runner:
        columns = _fast_cluster.scan_eps(
            matrix,
            np.array(radii, np.float64, ndmin=1),
            _arguments.real("min_pts", min_pts),
            metric_spec,
            _arguments.flag("standardize", standardize),
            runner,
        )
    return Table(columns)
