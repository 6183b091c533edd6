"""Choosing the number of clusters."""

import inspect
import math
import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .. import _arguments, _input
from .._input.frames import rereadable
from .._results.base import Field, Model, Result
from .._results.table import Table
from .._types import Data
from .fuzzy import fuzzy_cmeans
from .gmm import gmm
from .kmeans import kmeans
from .kmedoids import kmedoids
from .sampled_silhouette import SampledSilhouette

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Each method's function, and the field of its result that the table shows beside the score.
_METHODS: dict[str, tuple[Callable[..., Model], str]] = {
    "kmeans": (kmeans, "inertia"),
    "kmedoids": (kmedoids, "cost"),
    "fuzzy_cmeans": (fuzzy_cmeans, "objective"),
    "gmm": (gmm, "log_likelihood"),
}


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
        from .. import _plot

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
    if foreign := options.keys() - inspect.signature(function).parameters.keys():
        raise TypeError(f"the method {method} has no option {min(foreign)!r}")
    candidates, X = _read_ks(ks), rereadable("X", X)
    if "sample_weight" in options:
        options["sample_weight"] = _input.read_weights(options["sample_weight"])
    scores, objectives, winner, silhouette = [], [], None, None
    for k in candidates:
        with warnings.catch_warnings(record=True, action="always") as raised:
            fit = function(X, k, **options)
        if method == "gmm":
            scores.append(fit._state["bic"])
        else:
            silhouette = silhouette or SampledSilhouette(X, options)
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
    columns = {"ks": candidates, "scores": scores, "objectives": objectives}
    state = {name: np.array(values) for name, values in columns.items()}
    return Choice({"k": k, "best": best, "method": method, **state}, best._schema)


def _read_ks(ks: Iterable[int]) -> list[int]:
    if not isinstance(ks, Iterable):
        raise TypeError(f"ks must be several numbers, such as range(2, 10), but is {ks!r}")
    candidates = sorted({_arguments.count("each of ks", k, least=1) for k in ks})
    if not candidates:
        raise ValueError("ks must hold at least one number of clusters, but is empty")
    return candidates
