"""The Gaussian mixture estimator."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .. import _arguments, _input
from .._methods.gmm import GmmResult, Settings, as_parameter, describe_collapse, fit_mixture
from .._methods.kmeans import fit_kmeans
from .._runner import Runner
from .._types import Data, Floats, Labels, Matrix
from ._base import Estimator, check_choice, check_enough_rows, draw_seed, non_negative, warn

_SEEDINGS = {"k-means++": "k-means++", "random_from_data": "random"}


class GaussianMixture(DensityMixin, Estimator):
    """scikit-learn's ``GaussianMixture`` on the EM loop of :func:`fast_cluster.gmm`.

    ``reg_covar`` is an absolute ridge, and collapsed components give a warning but are not
    repaired: for safe anomaly scores use the function. ``verbose`` shows a progress bar.
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Data = None,
        means_init: Data = None,
        precisions_init: Data = None,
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
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def fit(self, X: Data, y: None = None) -> Self:
        """Estimate the parameters."""
        self._estimate(X)
        return self

    def fit_predict(self, X: Data, y: None = None) -> NDArray[np.intp]:
        """Estimate the parameters, and give each row's likeliest component."""
        return self._estimate(X).astype(np.intp)

    def _takes_sparse(self) -> bool:
        return False

    def _estimate(self, X: Data) -> Labels:
        check_choice("init_params", self.init_params, ("kmeans", "random", *_SEEDINGS))
        check_choice("covariance_type", self.covariance_type, ("full", "tied", "diag", "spherical"))
        matrix, schema, _ = _input.read(self._read(X, reset=True, least_rows=2))
        k = check_enough_rows("n_components", self.n_components, len(matrix))
        is_resumed = self.warm_start and hasattr(self, "converged_")
        n_starts = 1 if is_resumed else _arguments.count("n_init", self.n_init, least=1)
        given = self._fitted_parameters() if is_resumed else self._given_parameters()
        seeds, fits = np.random.SeedSequence(draw_seed(self.random_state)), []
        for seed in seeds.generate_state(n_starts).tolist():
            settings = Settings(
                covariance=self.covariance_type,
                n_init=1,
                reg=non_negative("reg_covar", self.reg_covar),
                reg_is_absolute=True,
                max_iter=_arguments.count("max_iter", self.max_iter),
                tol=_arguments.real("tol", self.tol),
                seed=seed,
                **given,
                **(self._start(matrix, k, seed) if len(given) < 3 else {}),
            )
            with Runner("GaussianMixture", None, bool(self.verbose)) as runner:
                fits.append(fit_mixture(matrix, schema, k, settings, runner))
            fits = [max(fits, key=_lower_bound)]
        fit = fits[0]
        if fit.n_clusters < k:
            raise ValueError(
                f"n_components={k} needs as many distinct rows, but X has {fit.n_clusters}"
            )
        is_unmoved = is_resumed and abs(_lower_bound(fit) - _lower_bound(self._fit)) < self.tol
        self._fit: GmmResult = fit
        self.converged_, self.n_iter_ = fit.converged or is_unmoved, fit.n_iter
        if not self.converged_ and self.max_iter > 0:
            warn(f"GaussianMixture stopped at max_iter={self.max_iter} before it converged")
        if fit.collapsed.size:
            warn(describe_collapse("GaussianMixture", fit._state))
        self.lower_bound_, self.lower_bounds_ = _lower_bound(fit), fit.history.tolist()
        return fit.labels

    def _start(self, matrix: Matrix, k: int, seed: int) -> dict[str, Any]:
        if self.init_params == "random":
            labels = np.arange(len(matrix), dtype=np.int32) % k
            return {"init_labels": np.random.default_rng(seed).permutation(labels)}
        if seeding := _SEEDINGS.get(self.init_params):
            seeds = fit_kmeans(matrix, k, init=seeding, refine=False, max_iter=0, seed=seed)
            return {"init_labels": seeds.labels}
        return {}

    def _fitted_parameters(self) -> dict[str, Any]:
        return {name: getattr(self._fit, name) for name in ("weights", "means", "covariances")}

    def _given_parameters(self) -> dict[str, Any]:
        given = {"weights": self.weights_init, "means": self.means_init}
        if self.precisions_init is not None:
            given["covariances"] = self._invert(
                as_parameter("precisions_init", self.precisions_init)
            )
        return {
            name: as_parameter(f"{name}_init", value)
            for name, value in given.items()
            if value is not None
        }

    def _invert(self, spread: Matrix) -> Floats:
        is_matrix = self.covariance_type in ("full", "tied")
        return np.asarray(np.linalg.inv(spread) if is_matrix else 1 / spread, np.float64)

    @property
    def weights_(self) -> Floats:
        """Each component's share of the rows."""
        return self._fit.weights

    @property
    def means_(self) -> Floats:
        """One mean a row."""
        return self._fit.means

    @property
    def covariances_(self) -> Floats:
        """In the shape that ``covariance_type`` gives."""
        return self._fit.covariances

    @property
    def precisions_(self) -> Floats:
        """The inverses of ``covariances_``."""
        return self._invert(self.covariances_)

    @property
    def precisions_cholesky_(self) -> Floats:
        """Upper triangular factors ``U`` of the precisions, which are ``U @ U.T``."""
        if self.covariance_type in ("full", "tied"):
            return np.triu(self._invert(np.linalg.cholesky(self.covariances_)).swapaxes(-1, -2))
        return self._invert(np.sqrt(self.covariances_))

    def predict(self, X: Data) -> NDArray[np.intp]:
        """Each row's likeliest component."""
        rows = self._read(X, reset=False)
        return self._fit.predict(rows).astype(np.intp)

    def predict_proba(self, X: Data) -> Floats:
        """The probability of each component for each row."""
        rows = self._read(X, reset=False)
        return self._fit.predict_proba(rows)

    def score_samples(self, X: Data) -> Floats:
        """The log density at each row."""
        rows = self._read(X, reset=False)
        return self._fit.score_samples(rows)

    def score(self, X: Data, y: None = None) -> float:
        """The mean log density of the rows."""
        return float(self.score_samples(X).mean())

    def bic(self, X: Data) -> float:
        """The Bayesian information criterion on these rows; lower is better."""
        scores = self.score_samples(X)
        return self._fit.n_parameters * math.log(len(scores)) - 2 * float(scores.sum())

    def aic(self, X: Data) -> float:
        """Akaike's information criterion on these rows; lower is better."""
        scores = self.score_samples(X)
        return 2 * self._fit.n_parameters - 2 * float(scores.sum())

    def sample(self, n_samples: int = 1) -> tuple[Floats, NDArray[np.intp]]:
        """Random rows, grouped by component, and their components."""
        check_is_fitted(self)
        rng = check_random_state(self.random_state)
        counts = rng.multinomial(_arguments.count("n_samples", n_samples, least=1), self.weights_)
        parts = []
        for component, count in enumerate(counts):
            spread = self.covariances_[... if self.covariance_type == "tied" else component]
            noise = rng.standard_normal((count, self.n_features_in_))
            is_matrix = spread.ndim == 2
            offsets = noise @ np.linalg.cholesky(spread).T if is_matrix else noise * np.sqrt(spread)
            parts.append(self.means_[component] + offsets)
        return np.vstack(parts), np.repeat(np.arange(len(counts)), counts)


def _lower_bound(fit: GmmResult) -> float:
    return float(fit.history[-1]) if len(fit.history) else -math.inf
