"""The OPTICS estimator."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin

from .._methods.optics import optics
from .._types import Data
from ._base import Estimator, count_rows, warn
from ._density import SEARCH_RULES
from ._metrics import check_algorithm
from ._parameters import (
    FLAG,
    MEMORY,
    NONE,
    Rule,
    check_enough_rows,
    count_threads,
    number,
    one_of,
    whole,
)

_RADIUS = number("a non-negative number", lambda x: x >= 0)
_SIZE = whole(2) | number("a share from 0.0 to 1.0", lambda x: 0 <= x <= 1 and _is_share(x))


def _is_share(size: object) -> bool:
    return not isinstance(size, (int, np.integer))


class OPTICS(ClusterMixin, Estimator):
    """scikit-learn's ``OPTICS`` on :func:`fast_cluster.optics`.

    ``algorithm``, ``leaf_size`` and ``memory`` change nothing.
    """

    _rules: ClassVar[dict[str, Rule]] = SEARCH_RULES | {
        "min_samples": _SIZE,
        "max_eps": _RADIUS,
        "p": number("a finite number of at least 1", lambda p: 1 <= p < math.inf),
        "cluster_method": one_of("xi", "dbscan"),
        "eps": NONE | _RADIUS,
        "xi": number("from 0 to 1", lambda xi: 0 <= xi <= 1),
        "predecessor_correction": FLAG,
        "min_cluster_size": NONE | _SIZE,
        "memory": MEMORY,
    }

    def __init__(
        self,
        *,
        min_samples: float = 5,
        max_eps: float = np.inf,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        cluster_method: str = "xi",
        eps: float | None = None,
        xi: float = 0.05,
        predecessor_correction: bool = True,
        min_cluster_size: float | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        memory: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.min_samples = min_samples
        self.max_eps = max_eps
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.cluster_method = cluster_method
        self.eps = eps
        self.xi = xi
        self.predecessor_correction = predecessor_correction
        self.min_cluster_size = min_cluster_size
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.memory = memory
        self.n_jobs = n_jobs

    def fit(self, X: Data, y: None = None) -> Self:
        """Order the rows, and label them."""
        rows = self._read_for_metric(X, reset=True)
        check_algorithm(self.algorithm, self.metric)
        is_cut, eps = (
            self.cluster_method == "dbscan",
            self.max_eps if self.eps is None else self.eps,
        )
        if is_cut and eps > self.max_eps:
            raise ValueError(f"eps must be at most max_eps={self.max_eps}, but is {eps}")
        measure = self._measure_of(X, rows)
        fit = optics(
            measure.convert(rows, X),
            self._size("min_samples", rows),
            # The least positive radius reaches what a radius of 0 does.
            max_eps=self.max_eps * measure.unit or math.ulp(0),
            xi=min(self.xi, math.nextafter(1, 0)),
            min_cluster_size=(
                None
                if is_cut or self.min_cluster_size is None
                else self._size("min_cluster_size", rows)
            ),
            metric=measure.metric,
            predecessor_correction=self.predecessor_correction,
            literal_repeats=True,
            n_threads=count_threads(self.n_jobs),
        )
        if np.isinf(fit.reachability).all():
            warn(f"no row has min_samples rows within max_eps={self.max_eps}", UserWarning)
        self.ordering_, self.predecessor_ = (
            fit.order.astype(np.intp),
            fit.predecessors.astype(np.intp),
        )
        self.reachability_ = fit.reachability / measure.unit
        self.core_distances_ = fit.core_distances / measure.unit
        self._forget("cluster_hierarchy_")
        if not is_cut:
            self.cluster_hierarchy_ = fit.hierarchy.astype(np.intp)
        self.labels_ = (
            fit.cut(eps * measure.unit or math.ulp(0)) if is_cut else fit
        ).labels.astype(np.intp)
        return self

    def _size(self, name: str, rows: Data) -> int:
        size, n_rows = getattr(self, name), count_rows(rows)
        return check_enough_rows(
            name, max(2, int(size * n_rows)) if _is_share(size) else size, n_rows
        )
