"""k-means on small random batches."""

import math
from typing import Any, Self

import numpy as np

from .. import _fast_cluster, _input
from .._methods.kmeans import fit_kmeans, read_init
from .._runner import Runner
from .._types import Data, Floats, State
from ._base import count_rows, is_single, spread_weights, warn
from ._centers import BaseKMeans, repeat_to
from ._parameters import FLAG, NON_NEGATIVE, NONE, check_enough_rows, draw_seed, whole


class MiniBatchKMeans(BaseKMeans):
    """scikit-learn's ``MiniBatchKMeans``. ``verbose`` shows a progress bar.

    For rows that fit in memory, :class:`KMeans` finds better clusters and is often as fast.
    """

    _rules = BaseKMeans._rules | {
        "batch_size": whole(1),
        "compute_labels": FLAG,
        "max_no_improvement": NONE | whole(0),
        "init_size": NONE | whole(1),
        "reassignment_ratio": NON_NEGATIVE,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio

    def fit(self, X: Data, y: None = None, sample_weight: Data = None) -> Self:
        """Find the centres from batches of rows, which are drawn by weight."""
        rows = self._read(X, reset=True)
        n_rows = count_rows(rows)
        weights = _input.read_weights(spread_weights(sample_weight, n_rows))
        size = min(int(self.batch_size), n_rows)
        most_steps = min(int(self.max_iter) * n_rows // size, 2**62)
        schedule = size, most_steps, self.tol, self.max_no_improvement
        self._learn(self._seeded(rows, weights), rows, weights, schedule, is_single(X))
        self.n_iter_ = math.ceil(self.n_steps_ * size / n_rows)
        return self

    def partial_fit(self, X: Data, y: None = None, sample_weight: Data = None) -> Self:
        """Move the centres by one batch. The first must have at least ``n_clusters`` rows."""
        is_first = "_counts" not in vars(self)
        if not is_first:
            self._check_rules()
        rows = self._read(X, reset=is_first)
        weights = _input.read_weights(spread_weights(sample_weight, count_rows(rows)))
        if is_first:
            state, as_single = self._seeded(rows, weights), is_single(X)
        else:
            state = {"centers": self._centers(), "counts": self._counts, "n_recent": self._n_recent}
            state["n_steps"], as_single = self.n_steps_, self._unrounded is not None
        self._learn(state, rows, weights, None, as_single)
        return self

    def _learn(
        self,
        state: State,
        rows: Data,
        weights: Floats | None,
        schedule: tuple[int, int, float, int | None] | None,
        as_single: bool,
    ) -> None:
        matrix, seed = _input.read_any(rows).matrix, (self._seed + state["n_steps"]) % 2**64
        with Runner("MiniBatchKMeans", None, bool(self.verbose and schedule)) as runner:
            learnt = _fast_cluster.minibatch_kmeans(
                state, matrix, schedule, self.reassignment_ratio, weights, seed, runner
            )
        self._show_centers(learnt["centers"], as_single=as_single)
        self._counts: Floats = learnt["counts"]
        self._n_recent: int = learnt["n_recent"]
        self.n_steps_: int = state["n_steps"] + learnt["n_steps"]
        self._forget("labels_", "inertia_")
        if self.compute_labels:
            self.labels_, self.inertia_ = self._label_and_score(matrix, weights)
        elif schedule is not None:
            self.inertia_ = learnt["inertia"]

    def _seeded(self, rows: Data, weights: Floats | None) -> State:
        """The best of ``n_init`` seedings of a sample, before any step."""
        n_rows, self._seed = count_rows(rows), draw_seed(self.random_state)
        k = check_enough_rows("n_clusters", self.n_clusters, n_rows)
        if self.init_size is not None and self.init_size < k:
            warn(
                f"init_size={self.init_size} is below n_clusters, so it acts as {3 * k}",
                RuntimeWarning,
            )
        size = self.init_size or 3 * min(self.batch_size, n_rows)
        self._init_size = size = min(size if size >= k else 3 * k, n_rows)
        if size < n_rows:
            chosen, weights = _draw(n_rows, size, weights, self._seed), None
            rows = rows[chosen]
        starts, n_init = self._starts(rows, k, random_starts=3)
        options: dict[str, Any] = {"n_init": n_init, "sample_weight": weights, "seed": self._seed}
        fits = [fit_kmeans(rows, k, init=x, refine=False, max_iter=0, **options) for x in starts]
        fit, start = min(zip(fits, starts, strict=True), key=lambda pair: pair[0].inertia)
        centers = repeat_to(k, fit.centers) if isinstance(start, str) else read_init(start)
        return {"centers": centers, "counts": np.zeros(k), "n_recent": 0, "n_steps": 0}


def _draw(n_rows: int, size: int, weights: Floats | None, seed: int) -> Data:
    """Rows in proportion to their weights: one from each of ``size`` equal shares of the total."""
    shares = (np.arange(size) + np.random.default_rng(seed).random(size)) / size
    if weights is None:
        return (shares * n_rows).astype(np.intp).clip(max=n_rows - 1)
    if len(weights) != n_rows or not (weights >= 0).all() or not 0 < weights.sum() < np.inf:
        raise ValueError(f"sample_weight must be {n_rows} non-negative numbers, and not all zero")
    ends = weights.cumsum()
    return ends.searchsorted(shares * ends[-1], "right").clip(max=n_rows - 1)
