"""The variational Bayesian mixture estimator."""

from typing import Any

import numpy as np

from .._methods.gmm import GmmResult, Prior, Settings, as_parameter
from .._types import Data, Floats
from ._mixture import BaseMixture
from ._parameters import ARRAY, NONE, POSITIVE, one_of

#: The entries of a fit's state that are attributes under other names.
_ENTRIES = {
    "weights_": "expected_weights",
    "weight_concentration_": "weight_concentration",
    "mean_precision_": "mean_precision",
    "degrees_of_freedom_": "degrees_of_freedom",
    "weight_concentration_prior_": "prior_concentration",
    "mean_precision_prior_": "prior_mean_precision",
    "mean_prior_": "prior_mean",
    "degrees_of_freedom_prior_": "prior_degrees_of_freedom",
    "covariance_prior_": "prior_covariance",
}


def _fitted(name: str) -> property:
    def read(mixture: BaseMixture) -> Any:
        values = mixture._attribute(name)
        values.setflags(write=False)
        if name == "weight_concentration_" and values.ndim == 2:
            return tuple(values)
        return values if values.ndim else values.item()

    return property(read)


class BayesianGaussianMixture(BaseMixture):
    """scikit-learn's ``BayesianGaussianMixture`` on the loop of :func:`fast_cluster.gmm`.

    All ``n_components`` are kept, however light. The fitted parameters are read-only, since they
    hold only together. ``verbose`` shows a progress bar.
    """

    _rules = BaseMixture._rules | {
        "weight_concentration_prior_type": one_of("dirichlet_process", "dirichlet_distribution"),
        "weight_concentration_prior": NONE | POSITIVE,
        "mean_precision_prior": NONE | POSITIVE,
        "mean_prior": NONE | ARRAY,
        "degrees_of_freedom_prior": NONE | POSITIVE,
        "covariance_prior": NONE | ARRAY | POSITIVE,
    }

    weights_ = _fitted("weights_")
    means_ = _fitted("means_")
    covariances_ = _fitted("covariances_")
    precisions_ = _fitted("precisions_")
    precisions_cholesky_ = _fitted("precisions_cholesky_")
    weight_concentration_ = _fitted("weight_concentration_")
    mean_precision_ = _fitted("mean_precision_")
    degrees_of_freedom_ = _fitted("degrees_of_freedom_")
    weight_concentration_prior_ = _fitted("weight_concentration_prior_")
    mean_precision_prior_ = _fitted("mean_precision_prior_")
    mean_prior_ = _fitted("mean_prior_")
    degrees_of_freedom_prior_ = _fitted("degrees_of_freedom_prior_")
    covariance_prior_ = _fitted("covariance_prior_")

    def __init__(
        self,
        *,
        n_components: int = 1,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: Data = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: Data = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior = mean_precision_prior
        self.mean_prior = mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def _settings(self, n_rows: int, is_resumed: bool) -> Settings:
        mean, spread = self.mean_prior, self.covariance_prior
        prior = Prior(
            self.weight_concentration_prior_type,
            self.weight_concentration_prior,
            self.mean_precision_prior,
            None if mean is None else as_parameter("mean_prior", mean),
            self.degrees_of_freedom_prior,
            None if spread is None else as_parameter("covariance_prior", spread),
            like_sklearn=True,
        )
        self._prior_type = prior.weights
        # The loop's bound and tolerance are for one row, and scikit-learn's for all.
        settings = (
            super()._settings(n_rows, is_resumed)._replace(prior=prior, tol=self.tol / n_rows)
        )
        if not is_resumed:
            return settings
        fit, counts = self._fit, self._fit._state["counts"]
        return settings._replace(
            weights=counts / counts.sum(), means=fit.means, covariances=fit.covariances
        )

    def _bounds(self, fit: GmmResult) -> Floats:
        return np.asarray(len(fit) * fit.history + fit._state["bound_offset"])

    def _parameters(self) -> tuple[Floats, Floats, Floats]:
        return self._exact_attribute("weights_"), self._fit.means, self._fit.covariances

    def _log_densities(self, X: Data) -> Floats:
        return np.asarray(super()._log_densities(X) + self._fit._state["score_offset"])

    def _exact_attribute(self, name: str) -> Floats:
        if name not in _ENTRIES:
            return super()._exact_attribute(name)
        values = np.asarray(self._fit._state[_ENTRIES[name]])
        is_shared = name == "degrees_of_freedom_" and self._fit.covariance == "tied"
        is_one_row = name == "weight_concentration_" and self._prior_type != "dirichlet_process"
        return np.asarray(values[0]) if is_shared or is_one_row else values
