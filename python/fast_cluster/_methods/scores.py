"""Distance matrices and the silhouette."""

from typing import NamedTuple

import numpy as np

from .. import _arguments, _fast_cluster, _input
from .._input.as_fitted import read_as_fitted
from .._input.callback import Callback, Function, is_function
from .._input.frames import rereadable
from .._results.base import Clustering
from .._runner import Runner
from .._types import Data, Floats, Labels
from .filling import with_gaps_filled, with_mean_gaps
from .labels import read_labels


def distances(
    X: Data,
    Y: Data = None,
    *,
    metric: _input.Metric = "euclidean",
    condensed: bool = False,
    standardize: bool = False,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Floats:
    """Compute the distances among the rows of ``X``, or from them to the rows of ``Y``.

    Entries come from direct differences. A result too large for memory is a ``MemoryError`` that
    states its size.

    Parameters
    ----------
    X : array or table of shape (n, d)
    Y : array or table of shape (m, d). Two tables' columns are matched by name. Gower's ranges
        and the scales of ``standardize`` come from ``X`` and ``Y`` together.
    metric : any metric but ``"precomputed"``: a name, a ``Gower``, ``Minkowski`` or ``Dtw``, or a
        function of two rows.
    condensed : return only the upper triangle, as SciPy's ``pdist`` does. Not with ``Y``.
    standardize : give each column unit variance first.
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Returns
    -------
    float64 of shape (n, m), (n, n) without ``Y``, or (n (n - 1) / 2,) if condensed.

    Examples
    --------
    >>> distances([[0, 0], [3, 4], [6, 8]], condensed=True)
    array([ 5., 10.,  5.])
    >>> distances([[0, 0], [3, 4]], [[3, 0]], metric="manhattan")
    array([[3.],
           [4.]])
    """
    if _arguments.flag("condensed", condensed) and Y is not None:
        raise ValueError("condensed=True is for the distances among the rows of X: leave out Y")
    if is_function(metric):
        return _by_function(X, Y, metric, condensed, standardize)
    matrix, schema, metric_spec = _input.read_any(X, metric)
    others = None if Y is None else _input.read_later(schema, Y, "Y")
    standardize = _arguments.flag("standardize", standardize)
    with Runner("distances", n_threads, progress) as runner:
        return _fast_cluster.distances(
            matrix, others, metric_spec, bool(condensed), standardize, runner
        )


def _by_function(
    X: Data, Y: Data, function: Function, condensed: bool, standardize: bool
) -> Floats:
    if standardize:
        raise ValueError("standardize cannot be used with a callable metric: scale X first")
    rows, schema, _ = _input.read(X)
    if Y is not None:
        return Callback.of(function, schema.read(Y, "Y")).from_rows(rows)
    upper = Callback.of(function, rows).among_rows()
    if condensed:
        return upper
    square = np.zeros((len(rows), len(rows)))
    is_upper = ~np.tri(len(rows), dtype=bool)
    square[is_upper] = square.T[is_upper] = upper
    return square


def silhouette(
    X: Data,
    labels: Data,
    *,
    metric: _input.Metric = None,
    standardize: bool | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> float:
    """Score a clustering from -1 to 1: the mean of :func:`silhouette_samples`, noise left out.

    Examples
    --------
    >>> round(silhouette([0, 1, 10, 11, 50], ["a", "a", "b", "b", None]), 3)
    0.9
    """
    scores = silhouette_samples(
        X, labels, metric=metric, standardize=standardize, n_threads=n_threads, progress=progress
    )
    return float(scores[~np.isnan(scores)].mean())


def silhouette_samples(
    X: Data,
    labels: Data,
    *,
    metric: _input.Metric = None,
    standardize: bool | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> Floats:
    """Score how much nearer each row is to its own cluster than to the next, from -1 to 1.

    With ``a`` the mean distance to the rest of its cluster and ``b`` the least mean distance to
    another cluster, a row scores ``(b - a) / max(a, b)``. A row alone in its cluster scores 0.
    The answer is exact, in at most O(n² d) time and O(n d) memory.

    Parameters
    ----------
    X : array or table of shape (n, d), or distances if ``metric="precomputed"``.
    labels : a clustering, or n integers, strings or categories that name at least two clusters.
        A row labelled -1 or missing is noise: it is left out, and scores NaN.
    metric : a metric's name, or a ``Gower``. None means that of the fit, if ``labels`` is one, and
        otherwise Euclidean.
    standardize : give each column unit variance first. None does if the fit did.
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Examples
    --------
    >>> silhouette_samples([0, 1, 5, 99], [0, 0, 1, -1])
    array([0.8 , 0.75, 0.  ,  nan])
    """
    scored = read_scored(X, labels, metric, standardize)
    with Runner("silhouette", n_threads, progress) as runner:
        return _fast_cluster.silhouette_samples(*scored, runner)


class Scored(NamedTuple):
    """The first arguments of a native score."""

    matrix: _input.AnyMatrix
    labels: Labels
    metric: _input.MetricSpec
    standardize: bool


def read_scored(
    X: Data,
    labels: Data,
    metric: _input.Metric,
    standardize: bool | None,
    *,
    by_means: bool = False,
) -> Scored:
    """``by_means`` fills gaps with their columns' means, which adds no structure."""
    if standardize is not None:
        standardize = _arguments.flag("standardize", standardize)
    if not isinstance(labels, Clustering):
        matrix, _, spec = _input.read_any(X, metric)
        return Scored(matrix, read_labels(labels).codes, spec, bool(standardize))
    fit = labels.compute() if hasattr(labels, "compute") else labels
    X = rereadable("X", X)
    matrix, spec, standardize = read_as_fitted(
        X, fit._state, fit._schema, len(fit), metric, standardize
    )
    state, schema = fit._state, fit._schema
    is_plain = not isinstance(spec, tuple) and spec != "precomputed"
    if schema.allow_missing and is_plain and isinstance(matrix, np.ndarray):
        matrix = with_mean_gaps(matrix) if by_means else with_gaps_filled(matrix, standardize)
    has_limits = metric is None and isinstance(spec, tuple) and "limits" in state
    if has_limits and isinstance(matrix, np.ndarray) and schema.is_found_in(X):
        # k-prototypes caps typos, which would stretch Gower's ranges, and ignores identifiers.
        matrix = matrix.clip(*state["limits"].T)
        spec = list(state["types"]), state["column_weights"].tolist()
    return Scored(matrix, fit._labels_for(X), spec, standardize)
