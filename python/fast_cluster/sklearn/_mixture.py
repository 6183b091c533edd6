"""The Gaussian mixture estimator, and what the Bayesian one shares with it."""

import math
from typing import Any, ClassVar, Self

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
from ._base import Estimator, is_single, warn
from ._parameters import (
    ARRAY,
    FLAG,
    NON_NEGATIVE,
    NONE,
    VERBOSE,
    Rule,
    check_enough_rows,
    draw_seed,
    one_of,
    whole,
)

_SEEDINGS = {"k-means++": "k-means++", "random_from_data": "random"}
_ATTRIBUTES = ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_")


class BaseMixture(DensityMixin, Estimator):
    """Starts, restarts and scores. The fitted parameters are computed from the fit when read."""

    _takes_sparse = False
    _is_single = False
    _fit: GmmResult
    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": whole(1),
        "covariance_type": one_of("full", "tied", "diag", "spherical"),
        "tol": NON_NEGATIVE,
        "reg_covar": NON_NEGATIVE,
        "max_iter": whole(0),
        "n_init": whole(1),
        "init_params": one_of("kmeans", "random", *_SEEDINGS),
        "warm_start": FLAG,
        "verbose": VERBOSE,
        "verbose_interval": whole(1),
    }

    def fit(self, X: Data, y: None = None) -> Self:
        """Estimate the parameters."""
        self._estimate(X)
        return self

    def fit_predict(self, X: Data, y: None = None) -> NDArray[np.intp]:
        """Estimate the parameters, and give each row's likeliest component."""
        return self._estimate(X).astype(np.intp)

    def predict(self, X: Data) -> NDArray[np.intp]:
        """Each row's likeliest component."""
        rows = self._read(X, reset=False)
        return self._model().predict(rows).astype(np.intp)

    def predict_proba(self, X: Data) -> Matrix:
        """The probability of each component for each row."""
        rows = self._read(X, reset=False)
        return self._in_precision(self._model().predict_proba(rows), X)

    def score_samples(self, X: Data) -> Matrix:
        """The log density at each row."""
        return self._in_precision(self._log_densities(X), X)

    def score(self, X: Data, y: None = None) -> float:
        """The mean log density of the rows."""
        return float(self.score_samples(X).mean(dtype=np.float64))

    def sample(self, n_samples: int = 1) -> tuple[Floats, NDArray[np.intp]]:
        """Random rows, grouped by component, and their components."""
        check_is_fitted(self)
        weights, means, covariances = self._parameters()
        rng = check_random_state(self.random_state)
        counts = rng.multinomial(
            _arguments.count("n_samples", n_samples, least=1), weights / weights.sum()
        )
        parts = []
        for component, count in enumerate(counts):
            spread = covariances[... if self.covariance_type == "tied" else component]
            noise = rng.standard_normal((count, means.shape[1]))
            is_matrix = spread.ndim == 2
            offsets = noise @ np.linalg.cholesky(spread).T if is_matrix else noise * np.sqrt(spread)
            parts.append(means[component] + offsets)
        return np.vstack(parts), np.repeat(np.arange(len(counts)), counts)

    def _estimate(self, X: Data) -> Labels:
        matrix, schema, _ = _input.read(self._read(X, reset=True, least_rows=2))
        k = check_enough_rows("n_components", self.n_components, len(matrix))
        is_resumed = self.warm_start and hasattr(self, "converged_")
        settings = self._settings(len(matrix), is_resumed)
        seeds = [draw_seed(self.random_state)]
        if self.n_init > 1 and not is_resumed:
            seeds += np.random.SeedSequence(seeds[0]).generate_state(self.n_init - 1).tolist()
        fits: list[GmmResult] = []
        for seed in seeds:
            fits.append(self._fit_once(matrix, schema, k, settings._replace(seed=seed)))
            fits = [max(fits, key=self._last_bound)]
        fit, name = fits[0], type(self).__name__
        is_unmoved = is_resumed and abs(self._last_bound(fit) - self.lower_bound_) < self.tol
        self._forget(*_ATTRIBUTES, "_shown")
        self._fit, self._is_single = fit, is_single(X)
        self.converged_, self.n_iter_ = fit.converged or is_unmoved, fit.n_iter
        self.lower_bound_: float = self._last_bound(fit)
        self.lower_bounds_ = self._bounds(fit).tolist()
        if not self.converged_ and self.max_iter > 0:
            warn(f"{name} stopped at max_iter={self.max_iter} before it converged")
        if fit.collapsed.size:
            warn(describe_collapse(name, fit._state))
        return fit.labels

    def _fit_once(
        self, matrix: Matrix, schema: _input.Schema, k: int, settings: Settings
    ) -> GmmResult:
        given = settings.weights, settings.means, settings.covariances
        if any(each is None for each in given):
            settings = settings._replace(init_labels=self._first_labels(matrix, k, settings.seed))
        with Runner(type(self).__name__, None, bool(self.verbose)) as runner:
            fit = fit_mixture(matrix, schema, k, settings, runner)
        if fit.n_clusters < k:
            raise ValueError(f"X has only {fit.n_clusters} distinct rows: raise reg_covar above 0")
        return fit

    def _first_labels(self, matrix: Matrix, k: int, seed: int) -> Labels | None:
        if self.init_params == "random":
            return np.random.default_rng(seed).permutation(
                np.arange(len(matrix), dtype=np.int32) % k
            )
        if seeding := _SEEDINGS.get(self.init_params):
            seeds = fit_kmeans(matrix, k, init=seeding, refine=False, max_iter=0, seed=seed)
            return _with_all_labels(seeds.labels, k)
        return None

    def _settings(self, n_rows: int, is_resumed: bool) -> Settings:
        return Settings(
            covariance=self.covariance_type,
            n_init=1,
            reg=float(self.reg_covar),
            reg_is_absolute=True,
            max_iter=_arguments.count("max_iter", self.max_iter),
            tol=float(self.tol),
            seed=0,
        )

    def _bounds(self, fit: GmmResult) -> Floats:
        return fit.history

    def _last_bound(self, fit: GmmResult) -> float:
        return float(self._bounds(fit)[-1]) if len(fit.history) else -math.inf

    def _model(self) -> GmmResult:
        return self._fit

    def _parameters(self) -> tuple[Floats, Floats, Floats]:
        """The weights, means and covariances in float64."""
        model = self._model()
        return model.weights, model.means, model.covariances

    def _log_densities(self, X: Data) -> Floats:
        rows = self._read(X, reset=False)
        return self._model().score_samples(rows)

    def _in_precision(self, values: Floats, X: Data) -> Matrix:
        return values.astype(np.float32) if self._is_single and is_single(X) else values

    def _attribute(self, name: str) -> Matrix:
        """A new copy of one of the fitted parameters."""
        if "_fit" not in vars(self):
            raise AttributeError(f"{type(self).__name__} has no {name} before it is fitted")
        values = self._exact_attribute(name)
        return values.astype(np.float32 if self._is_single else np.float64)

    def _exact_attribute(self, name: str) -> Floats:
        covariances, is_matrix = self._fit.covariances, self._fit.covariance in ("full", "tied")
        if name == "precisions_":
            return _invert(covariances, is_matrix)
        if name == "precisions_cholesky_" and is_matrix:
            return np.triu(np.linalg.inv(np.linalg.cholesky(covariances)).swapaxes(-1, -2))
        if name == "precisions_cholesky_":
            return covariances**-0.5
        return np.asarray(getattr(self._fit, name.removesuffix("_")))


def _with_all_labels(labels: Labels, k: int) -> Labels:
    """Gives each label that is unused, for want of distinct rows, one row of a larger cluster."""
    if not (unused := np.flatnonzero(np.bincount(labels, minlength=k) == 0)).size:
        return labels
    spare = np.delete(np.arange(len(labels)), np.unique(labels, return_index=True)[1])
    labels = labels.copy()
    labels[spare[: len(unused)]] = unused
    return labels


def _invert(spread: Floats, is_matrix: bool) -> Floats:
    return np.asarray(np.linalg.inv(spread) if is_matrix else 1 / spread, np.float64)


class _Editable:
    """A fitted parameter, which becomes a plain attribute when it is first read or set."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, mixture: BaseMixture | None, owner: type) -> Any:
        if mixture is None:
            return self
        values = mixture.__dict__[self._name] = mixture._attribute(self._name)
        # A new dict, since shallow copies of the estimator share the old one.
        mixture._shown = vars(mixture).get("_shown", {}) | {self._name: values.copy()}
        return values


class GaussianMixture(BaseMixture):
    """scikit-learn's ``GaussianMixture`` on the EM loop of :func:`fast_cluster.gmm`.

    ``reg_covar`` is an absolute ridge, and collapsed components give a warning but are not
    repaired: for safe anomaly scores use the function. ``verbose`` shows a progress bar.
    """

    _rules = BaseMixture._rules | {
        "weights_init": NONE | ARRAY,
        "means_init": NONE | ARRAY,
        "precisions_init": NONE | ARRAY,
    }

    weights_ = _Editable()
    means_ = _Editable()
    covariances_ = _Editable()
    precisions_ = _Editable()
    precisions_cholesky_ = _Editable()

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

    def bic(self, X: Data) -> float:
        """The Bayesian information criterion on these rows; lower is better."""
        scores = self._log_densities(X)
        return self._n_parameters() * math.log(len(scores)) - 2 * float(scores.sum())

    def aic(self, X: Data) -> float:
        """Akaike's information criterion on these rows; lower is better."""
        scores = self._log_densities(X)
        return 2 * self._n_parameters() - 2 * float(scores.sum())

    def _n_parameters(self) -> int:
        weights, means, covariances = self._parameters()
        n_spreads = covariances.size
        if self._is_matrix():
            n_spreads = n_spreads // means.shape[1] * (means.shape[1] + 1) // 2
        return weights.size - 1 + means.size + n_spreads

    def _is_matrix(self) -> bool:
        return self.covariance_type in ("full", "tied")

    def _settings(self, n_rows: int, is_resumed: bool) -> Settings:
        settings = super()._settings(n_rows, is_resumed)
        if is_resumed:
            weights, means, covariances = self._parameters()
            return settings._replace(weights=weights, means=means, covariances=covariances)
        given = {
            "weights": self.weights_init,
            "means": self.means_init,
            "precisions": self.precisions_init,
        }
        start: dict[str, Any] = {
            name: as_parameter(f"{name}_init", values)
            for name, values in given.items()
            if values is not None
        }
        if "weights" in start and not abs(start["weights"].sum() - 1) <= 1e-6:
            raise ValueError(f"weights_init must sum to 1, but sums to {start['weights'].sum()}")
        if "precisions" in start:
            start["covariances"] = self._covariances_from(
                "precisions_init", start.pop("precisions")
            )
        return settings._replace(**start)

    def _covariances_from(self, name: str, precisions: Floats) -> Floats:
        if not self._is_matrix():
            is_valid = bool((precisions > 0).all())
        elif precisions.ndim < 2 or precisions.shape[-1] != precisions.shape[-2]:
            is_valid = False
        else:
            is_symmetric = np.allclose(precisions, precisions.swapaxes(-1, -2), rtol=1e-4)
            is_valid = is_symmetric and bool((np.linalg.eigvalsh(precisions) > 0).all())
        if not is_valid:
            wanted = "symmetric and positive definite" if self._is_matrix() else "positive"
            raise ValueError(
                f"{name} must be {wanted} for covariance_type={self.covariance_type!r}"
            )
        covariances = _invert(precisions, self._is_matrix())
        if self._is_matrix():
            covariances = (covariances + covariances.swapaxes(-1, -2)) / 2
        return np.ascontiguousarray(covariances)

    def _model(self) -> GmmResult:
        """The fit, or the mixture that a user has made by setting or changing its parameters."""
        own = vars(self)
        edits = {
            name: as_parameter(name, own[name])
            for name in _ATTRIBUTES
            if name in own and not np.array_equal(own[name], own.get("_shown", {}).get(name))
        }
        if not edits:
            return self._fit
        # Of several spreads, the one that scikit-learn scores by counts.
        if (factors := edits.get("precisions_cholesky_")) is not None:
            precisions = factors @ factors.swapaxes(-1, -2) if self._is_matrix() else factors**2
            edits["covariances_"] = self._covariances_from("precisions_cholesky_", precisions)
        elif "precisions_" in edits and "covariances_" not in edits:
            edits["covariances_"] = self._covariances_from("precisions_", edits["precisions_"])
        state: dict[str, Any] = {"covariance": self.covariance_type}
        for name in _ATTRIBUTES[:3]:
            if name not in edits and "_fit" not in own:
                raise ValueError(f"a mixture that is built by hand needs {name}")
            state[name[:-1]] = edits[name].copy() if name in edits else self._exact_attribute(name)
        return GmmResult(state, _input.Schema(state["means"].shape[-1]))
