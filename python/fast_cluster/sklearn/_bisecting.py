"""k-means by splitting one cluster in two at a time."""

from typing import Any, Self

from sklearn.utils import check_random_state

from .. import _fast_cluster, _input
from .._methods.kmeans import read_init
from .._runner import Runner
from .._types import Data, Labels
from ._base import count_rows, spread_weights
from ._centers import BaseKMeans, KMeans
from ._parameters import CALLABLE, check_enough_rows, draw_seed, one_of, whole


class BisectingKMeans(BaseKMeans):
    """scikit-learn's ``BisectingKMeans``. ``tol`` is relative to the cluster that is being split.

    ``verbose`` shows a progress bar; ``copy_x`` and ``algorithm`` change nothing.
    """

    _rules = KMeans._rules | {
        "init": one_of("k-means++", "random") | CALLABLE,
        "n_init": whole(1),
        "bisecting_strategy": one_of("biggest_inertia", "largest_cluster"),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "random",
        n_init: int = 1,
        random_state: Any = None,
        max_iter: int = 300,
        verbose: int = 0,
        tol: float = 1e-4,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        bisecting_strategy: str = "biggest_inertia",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.random_state = random_state
        self.max_iter = max_iter
        self.verbose = verbose
        self.tol = tol
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.bisecting_strategy = bisecting_strategy

    def fit(self, X: Data, y: None = None, sample_weight: Data = None) -> Self:
        """Split clusters until there are ``n_clusters``."""
        rows = self._read(X, reset=True)
        k = check_enough_rows("n_clusters", self.n_clusters, count_rows(rows))
        rng = check_random_state(self.random_state) if callable(self.init) else None

        def start(members: Data) -> Any:
            return read_init(self.init(rows[members], 2, random_state=rng))

        with Runner("BisectingKMeans", None, bool(self.verbose)) as runner:
            state = _fast_cluster.bisecting_kmeans(
                _input.read_any(rows).matrix,
                k,
                start if callable(self.init) else self.init,
                self.n_init,
                self.max_iter,
                self.tol,
                self.bisecting_strategy == "largest_cluster",
                _input.read_weights(spread_weights(sample_weight, count_rows(rows))),
                draw_seed(self.random_state),
                runner,
            )
        self._show_k_centers(state["centers"], k, X)
        self._splits = state["parents"], state["pairs"]
        self.labels_, self.inertia_ = state["labels"], state["inertia"]
        return self

    def predict(self, X: Data) -> Labels:
        """The cluster that each row reaches by taking the nearer side of every split."""
        matrix = _input.read_any(self._read(X, reset=False)).matrix
        with Runner("predict", None, None) as runner:
            return _fast_cluster.bisecting_predict(*self._splits, matrix, runner)
