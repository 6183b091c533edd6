"""Choosing the number of clusters."""

import inspect
import math
import warnings
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from .. import _arguments, _input
from .._input.frames import rereadable
from .._input.sparse import is_sparse
from .._results import html
from .._results.base import Clustering, Field, Result
from .._results.dendrogram import Dendrogram
from .._results.table import Table
from .._types import Data
from .evaluate import SCORES
from .fuzzy import fuzzy_cmeans
from .gmm import gmm
from .graph import spectral
from .hierarchy import linkage
from .kmeans import kmeans
from .kmedoids import kmedoids
from .kprototypes import kprototypes
from .sampled_scores import SampledScores
from .stability import Refits
from .structure import seems_unstructured

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Method = Literal["kmeans", "kprototypes", "kmedoids", "fuzzy_cmeans", "gmm", "spectral", "linkage"]
Criterion = Literal["silhouette", "davies_bouldin", "calinski_harabasz", "dbcv", "bic", "stability"]

#: Each method's function, and the measure of its own that the table shows beside the score.
METHODS: dict[str, tuple[Callable[..., Any], str]] = {
    "kmeans": (kmeans, "inertia"),
    "kprototypes": (kprototypes, "cost"),
    "kmedoids": (kmedoids, "cost"),
    "fuzzy_cmeans": (fuzzy_cmeans, "objective"),
    "gmm": (gmm, "log_likelihood"),
    "spectral": (spectral, "eigenvalue"),
    "linkage": (linkage, "height"),
}
_CRITERIA = (*SCORES, "bic", "stability")
_LOWER_IS_BETTER = ("bic", "davies_bouldin")
_LARGEST_DEFAULT = 10
#: The refits behind each stability, and the most rows in one.
_RESAMPLES, _MOST_RESAMPLED = 10, 10_000
#: Stabilities this close are equal, within the noise of so few refits.
_EQUALLY_STABLE = 0.03


class Choice(Result, kind="choice"):
    """The result of :func:`choose_k`. It keeps what ``best`` keeps."""

    __slots__ = ()

    k = Field[int]("The winning number of clusters.")
    best = Field[Any]("The fit with that ``k``.")
    method = Field[str]("The name of the function that made the fits.")

    @property
    def criterion(self) -> str:
        """The name of the score that chose."""
        return str(self._state.get("criterion", _default_criterion(self.method)))

    @property
    def table(self) -> Table:
        """A row for each ``k``: its score, and the method's own objective."""
        state, objective = self._state, METHODS[self.method][1]
        return Table(
            {"k": state["ks"], self.criterion: state["scores"], objective: state["objectives"]}
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the score against ``k`` with the winner marked, and return the axes."""
        from .. import _plot

        return _plot.choice(self.table["k"], self._state["scores"], self.k, self.criterion, ax)

    def _describe(self) -> dict[str, object]:
        return {"k": self.k, "method": self.method}

    def __repr__(self) -> str:
        return f"Choice(k={self.k}, method={self.method!r})\n{self.table!r}"

    def _repr_html_(self) -> str:
        return html.fields("Choice", self._shown()) + self.table._repr_html_()


def _default_criterion(method: str) -> str:
    return "bic" if method == "gmm" else "silhouette"


def choose_k(
    X: Data,
    ks: Iterable[int] | None = None,
    *,
    method: Method | None = None,
    criterion: Criterion | None = None,
    **options: Any,
) -> Choice:
    """Fit each number of clusters, and keep the fit that scores best.

    Ties go to the smallest ``k``. There is a warning if the rows seem to have no clusters, or if a
    better ``k`` may lie beyond ``ks``. Above 10,000 rows, a score that takes quadratic time is
    estimated from a sample that holds every cluster.

    Parameters
    ----------
    X : array or table of shape (n, d)
    ks : the numbers of clusters to try. None means 2 to 10, or 1 to 10 for ``"bic"``. If
        ``max_size`` needs more than 2, it means the nine smallest that hold all rows.
    method : the name of the function to fit with. None means ``"kmeans"``, but ``"gmm"`` for
        ``"bic"`` and ``"spectral"`` for a graph. ``"linkage"`` builds one tree, by the rule in
        ``linkage=``, and cuts it.
    criterion : a score of :func:`evaluate`; ``"bic"``, for ``gmm``; or ``"stability"``, which takes
        the largest ``k`` whose weakest cluster is about as stable as that of any other ``k``. None
        means ``"bic"`` for ``gmm``, ``"stability"`` for a graph, and otherwise ``"silhouette"``.
    **options : the method's keywords. The scores follow ``metric``, ``standardize`` and
        ``sample_weight``. For ``"dbcv"`` on distances, also give ``n_features``.

    Examples
    --------
    >>> choice = choose_k([[0], [1], [10], [11], [20], [21]])
    >>> choice.k, choice.best.sizes.tolist()
    (3, [2, 2, 2])
    """
    if method is None:
        method = "gmm" if criterion == "bic" else "spectral" if _is_graph(X, options) else "kmeans"
    search = _Search(X, method, criterion, options)
    given = None if ks is None else _read_ks(ks)
    trials, winner = [], None
    for k in given or range(search.least, max(search.least + 8, _LARGEST_DEFAULT) + 1):
        with warnings.catch_warnings(record=True, action="always") as raised:
            fit = search.fit(k)
        trials.append(_Trial(k, search.score(fit, k), search.objective(fit, k)))
        if _is_new_best(trials, search.criterion):
            winner = fit, raised
        is_exhausted = fit.n_clusters < k or k >= len(fit) - 1
        if given is None and is_exhausted and search.criterion != "bic":
            break
        if given is None and (k + 1) * (options.get("min_size") or 1) > len(fit):
            break
    tried = [trial.k for trial in trials]
    if winner is None:
        reason = (
            "has a collapsed component" if search.criterion == "bic" else "has only one cluster"
        )
        raise ValueError(f"no k can be chosen from ks={tried}: every fit {reason}")
    best, raised = winner
    for warning in raised:
        warnings.warn(warning.message, stacklevel=2)
    if doubt := search.doubt(best, tried):
        warnings.warn(doubt, stacklevel=2)
    columns = zip(("ks", "scores", "objectives"), zip(*trials, strict=True), strict=True)
    state: dict[str, Any] = {name: np.array(values) for name, values in columns}
    if search.criterion != _default_criterion(search.method):
        state["criterion"] = search.criterion
    return Choice(
        {"k": best.n_clusters, "best": best, "method": search.method, **state}, best._schema
    )


def _is_graph(X: Data, options: dict[str, Any]) -> bool:
    metric = options.get("metric")
    is_sparse_distances = is_sparse(X) and metric == "precomputed"
    return hasattr(X, "to_scipy") or metric == "affinity" or is_sparse_distances


class _Trial(NamedTuple):
    k: int
    score: float
    objective: float


def _is_new_best(trials: list[_Trial], criterion: str) -> bool:
    sign = -1 if criterion in _LOWER_IS_BETTER else 1
    *earlier, last = (sign * trial.score for trial in trials)
    best = max(filter(math.isfinite, earlier), default=-math.inf)
    # Merging true clusters is stable too, so the finest of the stable clusterings wins.
    slack = _EQUALLY_STABLE if criterion == "stability" else 0
    return math.isfinite(last) and last > best - slack


def _read_ks(ks: Iterable[int]) -> list[int]:
    if not isinstance(ks, Iterable):
        raise TypeError(f"ks must be several numbers, such as range(2, 10), but is {ks!r}")
    candidates = sorted({_arguments.count("each of ks", k, least=1) for k in ks})
    if not candidates:
        raise ValueError("ks must hold at least one number of clusters, but is empty")
    return candidates


class _Search:
    """One method on one set of rows, with what its fits share."""

    def __init__(
        self, X: Data, method: str, criterion: str | None, options: dict[str, Any]
    ) -> None:
        if _arguments.text("method", method) not in METHODS:
            raise ValueError(f"method must be one of {', '.join(METHODS)}, but is {method!r}")
        self._function, self._objective = METHODS[method]
        if method == "linkage" and "linkage" in options:
            options["method"] = options.pop("linkage")
        known = inspect.signature(self._function).parameters.keys() - {"k"}
        # The seed also decides the samples that are scored.
        of_scores = {"seed", "n_features"} if criterion == "dbcv" else {"seed"}
        if foreign := options.keys() - known - of_scores:
            raise TypeError(f"the method {method} has no option {min(foreign)!r}")
        if options.get("prior") is not None:
            raise ValueError("a prior chooses the number itself: call gmm with a generous k")
        self._is_graph = _is_graph(X, options)
        if criterion is None:
            criterion = "stability" if self._is_graph else _default_criterion(method)
        if _arguments.text("criterion", criterion) not in _CRITERIA:
            raise ValueError(
                f"criterion must be one of {', '.join(_CRITERIA)}, but is {criterion!r}"
            )
        if criterion == "bic" and method != "gmm":
            raise ValueError(f"criterion 'bic' needs a likelihood, which gmm has but not {method}")
        if self._is_graph and criterion != "stability":
            raise ValueError(f"{criterion} needs all distances, but X is a graph: use 'stability'")
        if "sample_weight" in options:
            options["sample_weight"] = _input.read_weights(options["sample_weight"])
        self.method, self.criterion = method, criterion
        self._X, self._options = rereadable("X", X), options
        self._keywords = {name: value for name, value in options.items() if name in known}
        self._scores: SampledScores | None = None

    @cached_property
    def least(self) -> int:
        """The smallest k that can be fitted and scored."""
        least = 1 if self.criterion == "bic" else 2
        if (max_size := self._options.get("max_size")) is None:
            return least
        n_rows = _input.read_any(self._X, None, allow_missing=True)[0].shape[0]
        return max(least, math.ceil(n_rows / _arguments.count("max_size", max_size, least=1)))

    @cached_property
    def _tree(self) -> Dendrogram:
        return linkage(self._X, **self._keywords)

    def fit(self, k: int) -> Any:
        if self.method == "linkage":
            return self._tree.cut(k)
        return self._function(self._X, k, **self._keywords)

    def objective(self, fit: Any, k: int) -> float:
        if self.method == "linkage":
            # That of the merge which would join two of these clusters.
            return float(self._tree.Z[1 - k, 2]) if k > 1 else math.nan
        return float(
            fit.eigenvalues[-1] if self.method == "spectral" else fit._state[self._objective]
        )

    def score(self, fit: Any, k: int) -> float:
        if self.criterion == "bic":
            return float(fit.bic)
        if self.criterion != "stability":
            return self._scores_like(fit).of(fit, self.criterion)
        if fit.n_clusters < max(k, 2):
            return math.nan
        if k > len(fit) // 2:
            return 0.0
        refits = Refits(self._X, self._function, (), self._options | {"k": k})
        table = refits.stability(fit.labels, _RESAMPLES, min(0.5, _MOST_RESAMPLED / len(fit)))
        return float(np.nan_to_num(table["jaccard"]).min())

    def _scores_like(self, fit: Clustering) -> SampledScores:
        self._scores = self._scores or SampledScores(self._X, fit, self._options)
        return self._scores

    def _scores_to_test(self, fit: Clustering) -> SampledScores:
        """Gaps that are filled from centres would make noise look clustered."""
        if self._options.get("allow_missing"):
            return SampledScores(self._X, fit, self._options, by_means=True)
        return self._scores_like(fit)

    def doubt(self, best: Clustering, ks: list[int]) -> str | None:
        """Why the winner may be wrong."""
        k, can_test = best.n_clusters, self.criterion != "bic" and not self._is_graph
        if can_test and seems_unstructured(self._scores_to_test(best), best):
            return (
                f"the data may have no clusters: the best k, {k}, separates it no better than it "
                "would evenly spread data"
            )
        if k > 1 and len(ks) > 1 and (k == ks[0] > self.least or k == ks[-1] < len(best) - 1):
            return (
                f"the best k, {k}, is at the edge of the range {ks[0]} to {ks[-1]}: try a wider one"
            )
        return None
