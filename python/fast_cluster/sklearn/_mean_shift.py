"""The mean shift estimator."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClusterMixin

from .._methods.mean_shift import fit_mean_shift
from .._types import Data
from ._base import CentersMixin, Estimator, is_single, nearest_centers
from ._parameters import ARRAY, FLAG, N_JOBS, NONE, POSITIVE, Rule, count_threads, whole

#: The default of scikit-learn's ``estimate_bandwidth``.
_QUANTILE = 0.3


class MeanShift(CentersMixin, ClusterMixin, Estimator):
    """scikit-learn's ``MeanShift`` on :func:`fast_cluster.mean_shift`."""

    _takes_sparse = False
    _rules: ClassVar[dict[str, Rule]] = {
        "bandwidth": NONE | POSITIVE,
        "seeds": NONE | ARRAY,
        "bin_seeding": FLAG,
        "min_bin_freq": whole(1),
        "cluster_all": FLAG,
        "n_jobs": N_JOBS,
        "max_iter": whole(0),
    }

    def __init__(
        self,
        *,
        bandwidth: float | None = None,
        seeds: Data = None,
        bin_seeding: bool = False,
        min_bin_freq: int = 1,
        cluster_all: bool = True,
        n_jobs: int | None = None,
        max_iter: int = 300,
    ) -> None:
        self.bandwidth = bandwidth
        self.seeds = seeds
        self.bin_seeding = bin_seeding
        self.min_bin_freq = min_bin_freq
        self.cluster_all = cluster_all
        self.n_jobs = n_jobs
        self.max_iter = max_iter

    def fit(self, X: Data, y: None = None) -> Self:
        """Find the modes, and label the rows."""
        rows = self._read(X, reset=True)
        is_binned = self.seeds is None and self.bin_seeding
        fit = fit_mean_shift(
            rows,
            self.bandwidth,
            quantile=_QUANTILE if self.bandwidth is None else None,
            seeds="bins" if is_binned else "rows" if self.seeds is None else self.seeds,
            min_bin_size=self.min_bin_freq if is_binned else 1,
            cluster_all=self.cluster_all,
            max_iter=self.max_iter,
            n_threads=count_threads(self.n_jobs),
        )
        self._show_centers(fit.centers.copy(), as_single=is_single(X))
        self.labels_, self.n_iter_ = fit.labels.astype(np.intp), fit.n_iter
        return self

    def predict(self, X: Data) -> NDArray[np.intp]:
        """The nearest mode to each row, however far."""
        rows = self._read(X, reset=False)
        return nearest_centers(self._centers()).predict(rows).astype(np.intp)
