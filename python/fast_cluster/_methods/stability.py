"""How well each cluster comes back in refits on subsamples."""

import inspect
import math
import warnings
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

import numpy as np

from .. import _arguments, _fast_cluster, _input
from .._input.connectivity import contracted, read_connectivity
from .._input.frames import rereadable
from .._input.sparse import is_sparse
from .._input.subset import row_taker
from .._results.base import Result
from .._results.dendrogram import Dendrogram
from .._results.graph import Graph
from .._results.table import Table
from .._runner import Runner
from .._types import Counts, Data, Labels
from .hdbscan import hdbscan
from .hierarchy import linkage
from .kmedoids import kmedoids
from .labels import read_labels

#: A method with one of these asks for a density, which a subsample lowers.
_OF_DENSITY = {"eps", "min_pts", "min_cluster_size", "radius"}
_USUAL_FRACTION, _FRACTION_FOR_DENSITY = 0.5, 0.8


def stability(
    X: Data,
    method: Callable[..., Any],
    *args: Any,
    n_resamples: int = 20,
    fraction: float | None = None,
    **options: Any,
) -> Table:
    """Score each cluster of ``method(X, *args, **options)`` by how well it comes back in refits.

    Each refit takes a random subsample. In it, a cluster scores the largest Jaccard similarity of
    its drawn rows to any new cluster (Hennig, 2007). A mean of 0.75 or more marks a stable cluster,
    and one of 0.5 or less a cluster that dissolves.

    Parameters
    ----------
    X : whatever ``method`` takes.
    method : a function of this package, such as ``kmeans``. For ``linkage`` and ``diana``, give
        ``k`` or ``height`` to cut the tree.
    n_resamples : the number of refits.
    fraction : the share of the rows in each. None means a half, or 0.8 for a method that looks for
        a density, such as ``dbscan``.
    *args, **options : the method's arguments. ``seed`` also decides the subsamples.

    Returns
    -------
    A table of ``cluster``, ``size`` and ``jaccard``.

    Examples
    --------
    >>> import fast_cluster as fc
    >>> stability([*range(20), *range(1000, 1030)], fc.kmeans, 2)
    cluster  size  jaccard
          0    20        1
          1    30        1
    """
    refits = Refits(X, method, args, options)
    return refits.stability(refits.fit_all(), n_resamples, fraction)


class Refits:
    """One call of a method, to be repeated on some of its rows."""

    def __init__(
        self, X: Data, method: Callable[..., Any], args: tuple[Any, ...], options: dict[str, Any]
    ) -> None:
        if not callable(method) or isinstance(method, type):
            raise TypeError(f"method must be a function, such as fc.kmeans, but is {method!r}")
        self._X, self._method = rereadable("X", X), method
        self._parameters = inspect.signature(method).parameters
        self._args, options = _by_name(self._parameters, args, options)
        self._seed = _arguments.seed(options.get("seed", 0))
        self._progress = options.get("progress")
        others = {"k", "height", "seed", "progress"} - self._parameters.keys()
        if any(each.kind is each.VAR_KEYWORD for each in self._parameters.values()):
            others = set()
        self._cut = {name: options[name] for name in {"k", "height"} & others & options.keys()}
        self._options = {name: value for name, value in options.items() if name not in others}
        if "sample_weight" in options:
            self._options["sample_weight"] = _input.read_weights(options["sample_weight"])

    def fit_all(self) -> Labels:
        return self._labels(self._X, self._options, 1.0)

    def _argument(self, name: str) -> Any:
        """The value that the method gets, or None if it has no such parameter."""
        return self._options.get(name, getattr(self._parameters.get(name), "default", None))

    def _labels(self, X: Data, options: dict[str, Any], share: float) -> Labels:
        """``X`` holds that share of the rows."""
        fit = self._method(X, *self._args, **options)
        if isinstance(fit, Dendrogram):
            if not self._cut:
                raise TypeError("method gives a tree: pass k or height to say where it is cut")
            cut = self._cut
            if self._method is linkage and self._argument("method") == "ward" and cut.get("height"):
                # Ward's heights grow with the root of the clusters' sizes.
                cut = cut | {"height": _arguments.real("height", cut["height"]) * math.sqrt(share)}
            fit = fit.cut(**cut)
        elif self._cut:
            raise TypeError(f"method has no option {min(self._cut)!r}")
        return read_labels(getattr(fit, "best", fit), "the result of method").codes

    def stability(self, labels: Labels, n_resamples: int, fraction: float | None) -> Table:
        """``labels`` are those of the call on all rows."""
        n_resamples = _arguments.count("n_resamples", n_resamples, least=1)
        if fraction is None:
            is_dense = _OF_DENSITY & self._parameters.keys()
            fraction = _FRACTION_FOR_DENSITY if is_dense else _USUAL_FRACTION
        fraction, options = _arguments.real("fraction", fraction), dict(self._options)
        if self._method is kmedoids and np.ndim(options.get("init", "")) == 1:
            raise ValueError("init refers to rows that a subsample may lack: leave it out")
        if self._method is hdbscan:
            options["min_cluster_size"] = self._argument("min_cluster_size")
        if isinstance(self._X, Graph):
            options["metric"] = "precomputed"
        if options.get("metric") == "precomputed" and "min_pts" in self._parameters:
            min_pts = self._argument("min_pts") or self._argument("min_cluster_size")
            _check_neighbors_left(_neighbors_per_row(self._X), min_pts, fraction)
        if options.get("connectivity") is not None:
            options["connectivity"] = read_connectivity(options["connectivity"])
        if "progress" in self._parameters:
            options["progress"] = False
        take = row_taker(self._X, is_pairwise=options.get("metric") in ("precomputed", "affinity"))
        done = count(1)

        def refit(rows: Counts) -> Labels:
            try:
                theirs = _for_rows(options, rows, len(labels))
                found = self._labels(take(rows), theirs, len(rows) / len(labels))
            except ValueError as error:
                raise ValueError(f"in a subsample of {len(rows)} rows, {error}") from error
            runner.report("refitting", next(done), n_resamples)
            return found

        with Runner("stability", None, self._progress) as runner, warnings.catch_warnings():
            # What a subsample's fit warns of is not about the user's clusters.
            warnings.simplefilter("ignore", UserWarning)
            return Table(_fast_cluster.stability(labels, refit, n_resamples, fraction, self._seed))


def _by_name(
    parameters: Mapping[str, inspect.Parameter], args: tuple[Any, ...], options: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The same call with keywords for its positional arguments, if it can be made so."""
    filled = list(parameters.values())[1 : len(args) + 1]
    names = [each.name for each in filled if each.kind is each.POSITIONAL_OR_KEYWORD]
    if len(names) < len(args) or options.keys() & names:
        return args, options
    return (), dict(zip(names, args, strict=True)) | options


def _neighbors_per_row(distances: Data) -> int | None:
    """The k of a graph of nearest neighbours. Other distances have none."""
    if isinstance(distances, Graph):
        return int(distances.indices.shape[1])
    if not is_sparse(distances):
        return None
    counts = np.unique(np.diff(distances.tocsr().indptr))
    return int(counts[0]) if len(counts) == 1 and counts[0] < distances.shape[0] - 1 else None


def _check_neighbors_left(k: int | None, min_pts: float | None, fraction: float) -> None:
    """Rows that a subsample leaves too few known neighbours would be noise for that alone."""
    if k is None or min_pts is None or not 0 < fraction < 1:
        return
    usually_left = k * fraction - 2 * math.sqrt(k * fraction * (1 - fraction))
    if usually_left < min_pts - 1:
        raise ValueError(
            f"a subsample of a graph with k={k} leaves rows too few neighbours for "
            f"min_pts={min_pts}: pass the rows themselves, or a graph with a larger k"
        )


def _for_rows(options: dict[str, Any], rows: Counts, n_rows: int) -> dict[str, Any]:
    """The options that count or list rows, for some of the rows."""

    def at_least(least: int) -> Callable[[int], int]:
        return lambda size: max(size * len(rows) // n_rows, least)

    def at_most(size: int) -> int:
        return math.ceil(size * len(rows) / n_rows)

    def start(init: Any) -> Any:
        are_labels = not isinstance(init, Result) and np.shape(init) == (n_rows,)
        return np.asarray(init)[rows] if are_labels else init

    changes: dict[str, Callable[[Any], Any]] = {
        "init": start,
        "sample_weight": lambda weights: weights[rows],
        "connectivity": lambda edges: contracted(edges, rows),
        "min_size": at_least(1),
        "min_bin_size": at_least(1),
        "min_cluster_size": at_least(2),
        "max_size": at_most,
        "max_cluster_size": at_most,
    }
    given = (name for name in changes if options.get(name) is not None)
    return options | {name: changes[name](options[name]) for name in given}
