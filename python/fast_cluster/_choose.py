"""Choosing the number of clusters."""

import math
import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from . import _arguments, _fast_cluster, _input
from ._fuzzy import fuzzy_cmeans
from ._gmm import gmm
from ._kmeans import kmeans
from ._kmedoids import kmedoids
from ._result import Field, Model, Result
from ._runner import Runner
from ._table import Table
from ._types import Counts, Data, Floats, Labels, Matrix

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Each method's function, and the field of its result that the table shows beside the score.
_METHODS: dict[str, tuple[Callable[..., Model], str]] = {
    "kmeans": (kmeans, "inertia"),
    "kmedoids": (kmedoids, "cost"),
    "fuzzy_cmeans": (fuzzy_cmeans, "objective"),
    "gmm": (gmm, "log_likelihood"),
}
#: The silhouette of this many rows has a standard error near 0.002 and takes a moment.
_SAMPLE_ROWS = 10_000
_LEAST_PER_CLUSTER = 50


class Choice(Result, kind="choice"):
    """The result of :func:`choose_k`. It keeps what ``best`` keeps."""

    __slots__ = ()

    k = Field[int]("The winning number of clusters.")
    best = Field[Any]("The fit with that ``k``.")
    method = Field[str]("The name of the function that made the fits.")

    @property
    def table(self) -> Table:
        """A row for each ``k``: its ``silhouette`` or ``bic``, and the method's own objective."""
        state = self._state
        score, objective = _score_name(self.method), _METHODS[self.method][1]
        return Table({"k": state["ks"], score: state["scores"], objective: state["objectives"]})

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the score against ``k`` with the winner marked, and return the axes."""
        from . import _plot

        name = _score_name(self.method)
        return _plot.choice(self.table["k"], self.table[name], self.k, name, ax)

    def __repr__(self) -> str:
        return f"Choice(k={self.k}, method={self.method!r})\n{self.table!r}"


def _score_name(method: str) -> str:
    return "bic" if method == "gmm" else "silhouette"


def choose_k(
    X: Data,
    ks: Iterable[int],
    *,
    method: Literal["kmeans", "kmedoids", "fuzzy_cmeans", "gmm"] = "kmeans",
    **options: Any,
) -> Choice:
    """Fit each number of clusters, and keep the best: by BIC for ``gmm``, else by silhouette.

    Above 10,000 rows the silhouette is estimated from a sample that holds every cluster. One
    cluster has no silhouette, so ``k=1`` can win only with ``gmm``. Ties go to the smallest ``k``.
    A winner at the edge of ``ks`` gives a warning, as do the warnings of the winning fit.

    Parameters
    ----------
    X : array or table of shape (n, d)
    ks : the numbers of clusters to try.
    method : the function to fit with.
    **options : its keywords. The silhouette follows ``metric``, ``standardize`` and
        ``sample_weight``.

    Examples
    --------
    >>> choice = choose_k([[0], [1], [10], [11], [20], [21]], range(2, 5))
    >>> choice.k, choice.best.sizes.tolist()
    (3, [2, 2, 2])
    """
    if _arguments.text("method", method) not in _METHODS:
        raise ValueError(f"method must be one of {', '.join(_METHODS)}, but is {method!r}")
    function, objective = _METHODS[method]
    candidates = _read_ks(ks)
    scores, objectives, winner, silhouette = [], [], None, None
    for k in candidates:
        with warnings.catch_warnings(record=True, action="always") as raised:
            fit = function(X, k, **options)
        if method == "gmm":
            scores.append(fit._state["bic"])
        else:
            silhouette = silhouette or _Silhouette(X, options)
            scores.append(silhouette.of(fit))
        objectives.append(fit._state[objective])
        merit = -scores[-1] if method == "gmm" else scores[-1]
        if math.isfinite(merit) and (winner is None or merit > winner[0]):
            winner = merit, fit.n_clusters, fit, raised
    if winner is None:
        reason = "has a collapsed component" if method == "gmm" else "has only one cluster"
        raise ValueError(f"no k can be chosen from ks={candidates}: every fit {reason}")
    _, k, best, raised = winner
    for warning in raised:
        warnings.warn(warning.message, stacklevel=2)
    if k > 1 and k in (candidates[0], candidates[-1]):
        beyond = "the data may have no clusters" if k == 2 < candidates[-1] else "try a wider one"
        message = f"the best k, {k}, is at the edge of the range {candidates[0]} to "
        warnings.warn(f"{message}{candidates[-1]}: {beyond}", stacklevel=2)
    if method == "gmm":
        _warn_if_bic_misleads(best, X, options.get("sample_weight"))
    columns = {"ks": candidates, "scores": scores, "objectives": objectives}
    state = {name: np.array(values) for name, values in columns.items()}
    return Choice({"k": k, "best": best, "method": method, **state}, best._schema)


def _warn_if_bic_misleads(best: Model, X: Data, sample_weight: Data) -> None:
    weights = _input.read_weights(sample_weight)
    if weights is not None and weights[weights > 0].mean() < 0.5:
        message = "BIC counts weights as rows, so weights this small favour a large k"
        warnings.warn(f"{message}: rescale them to a mean of 1", stacklevel=3)
    matrix = best._schema.read(X)[:_SAMPLE_ROWS]
    labels = best.labels[:_SAMPLE_ROWS]
    groups = [matrix[labels == label] for label in np.flatnonzero(np.bincount(labels) > 1)]
    is_flat = np.any([np.ptp(group, axis=0) == 0 for group in groups], axis=0)
    if best._state["covariance"] in ("full", "diag") and np.any(
        is_flat & (np.ptp(matrix, axis=0) > 0)
    ):
        message = "a component of the best mixture holds a single value of a column that varies"
        advice = "on rounded data BIC then favours a large k, so add noise as wide as the rounding"
        warnings.warn(f"{message}: {advice}", stacklevel=3)


def _read_ks(ks: Iterable[int]) -> list[int]:
    if not isinstance(ks, Iterable):
        raise TypeError(f"ks must be several numbers, such as range(2, 10), but is {ks!r}")
    candidates = sorted({_arguments.count("each of ks", k, least=1) for k in ks})
    if not candidates:
        raise ValueError("ks must hold at least one number of clusters, but is empty")
    return candidates


class _Silhouette:
    """Scores several fits of the same rows, on samples that overlap as far as they can."""

    def __init__(self, X: Data, options: dict[str, Any]) -> None:
        self._options = options
        self._matrix, _, self._metric = _input.read(X, options.get("metric") or "euclidean")
        self._weights = _input.read_weights(options.get("sample_weight"))
        self._is_given = self._metric in ("precomputed", "<condensed>")

    def of(self, fit: Model) -> float:
        if np.count_nonzero(totals := np.bincount(fit.labels, self._weights)) < 2:
            return math.nan
        rows = None
        if self._weights is not None or (len(fit) > _SAMPLE_ROWS and not self._is_given):
            rows = _stratified_rows(fit.labels, self._weights, self._options.get("seed", 0))
        labels = fit.labels if rows is None else fit.labels[rows]
        scores = self._scores(rows, labels, fit._state.get("scales"))
        # Small clusters are sampled more densely, so each mean counts by its cluster's weight.
        means = np.bincount(labels, scores) / np.maximum(np.bincount(labels), 1)
        return float(means @ totals[: len(means)] / totals.sum())

    def _scores(self, rows: Counts | None, labels: Labels, scales: Floats | None) -> Floats:
        matrix, metric, n_scored = self._matrix, self._metric, len(labels)
        if rows is not None and self._is_given:
            matrix, metric = _submatrix(matrix, rows), "precomputed"
        elif rows is not None:
            # Two rows of noise carry the whole table's ranges, which Gower needs.
            ranges = [] if isinstance(metric, str) else [np.fmin.reduce, np.fmax.reduce]
            matrix = np.vstack([matrix[rows], *(end(matrix) for end in ranges)])
            labels = np.append(labels, np.full(len(ranges), -1, np.int32))
        if scales is not None:
            matrix = matrix / scales
        n_threads, progress = self._options.get("n_threads"), self._options.get("progress")
        with Runner("silhouette", n_threads, progress) as runner:
            scores = _fast_cluster.silhouette_samples(matrix, labels, metric, False, runner)
        return scores[:n_scored]


def _stratified_rows(labels: Labels, weights: Floats | None, seed: int) -> Counts:
    """Rows drawn by weight from each cluster. Few rows of whole weights are all taken, repeated."""
    weights = np.ones(len(labels)) if weights is None else weights
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(weights))
    rows = rows[np.argsort(labels[rows], kind="stable")]
    is_whole = bool((weights == np.round(weights)).all())
    rate = min(_SAMPLE_ROWS, 20 * len(rows)) / weights.sum()
    drawn = []
    for members in np.split(rows, np.flatnonzero(np.diff(labels[rows])) + 1):
        ends = np.cumsum(weights[members])
        quota = max(rate * ends[-1], _LEAST_PER_CLUSTER)
        # More draws would give rows twins at distance 0, which favours small clusters.
        quota = round(min(quota, ends[-1] if is_whole else len(members)))
        drawn.append(members[np.searchsorted(ends, (np.arange(quota) + 0.5) / quota * ends[-1])])
    return np.concatenate(drawn)


def _submatrix(distances: Matrix, rows: Counts) -> Matrix:
    if distances.shape[1] > 1:
        return distances[np.ix_(rows, rows)]
    n = math.isqrt(2 * len(distances)) + 1
    square = np.empty((len(rows), len(rows)), distances.dtype)
    for out, row in zip(square, rows, strict=True):
        low, high = np.minimum(row, rows), np.maximum(row, rows)
        out[:] = distances[low * (2 * n - low - 1) // 2 + high - low - 1, 0] * (low != high)
    return square
