"""The k-prototypes estimator."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from .._methods.kprototypes import fit_kprototypes
from .._types import Data, Labels
from ._base import Estimator, WeightedClusterMixin, count_rows, spread_weights, warn
from ._parameters import Rule, check_enough_rows, draw_seed, whole


class KPrototypes(WeightedClusterMixin, Estimator):
    """:func:`fast_cluster.kprototypes` as an estimator, for tables of numbers and categories.

    ``types`` and ``weights`` describe the columns, as in that function. A fit has ``prototypes_``
    (a table), ``labels_``, ``cost_`` and ``n_iter_``.
    """

    _takes_sparse = False
    _rules: ClassVar[dict[str, Rule]] = {
        "n_clusters": whole(1),
        "n_init": whole(1),
        "max_iter": whole(1),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        types: Any = None,
        weights: Any = None,
        n_init: int = 1,
        max_iter: int = 300,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.types = types
        self.weights = weights
        self.n_init = n_init
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Data, y: None = None, sample_weight: Data = None) -> Self:
        """Find the prototypes, and label the rows."""
        table = self._read_table(_checked(X), reset=True)
        n_rows = count_rows(table)
        k = check_enough_rows("n_clusters", self.n_clusters, n_rows)
        self._fit = fit = fit_kprototypes(
            table,
            k,
            types=self.types,
            weights=self.weights,
            n_init=self.n_init,
            max_iter=self.max_iter,
            sample_weight=spread_weights(sample_weight, n_rows),
            seed=draw_seed(self.random_state),
        )
        if fit.n_clusters < k:
            warn(f"X has only {fit.n_clusters} distinct rows with weight, but n_clusters is {k}")
        self.prototypes_, self.labels_ = fit.prototypes, fit.labels.copy()
        self.cost_, self.n_iter_ = fit.cost, max(fit.n_iter, 1)
        return self

    def predict(self, X: Data) -> Labels:
        """The nearest prototype to each row."""
        table = self._read_table(_checked(X), reset=False)
        return self._fit.predict(table)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _checked(X: Data) -> Data:
    """scikit-learn checks an array's shape, but would merge the column types of a table or list."""
    is_array = isinstance(X, np.ndarray) and X.dtype.names is None
    if is_array or issparse(X) or not hasattr(X, "__len__"):
        return check_array(X, dtype=None, ensure_all_finite=False)
    return X
