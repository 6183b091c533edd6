"""Gaussian mixtures."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from .. import _arguments, _fast_cluster, _input
from .._errors import row_error
from .._results.base import ConvergenceWarning, Field, Model, warn_if_fewer, warn_if_unconverged
from .._runner import Runner
from .._types import Data, Floats, Labels, Matrix, State
from .kmeans import MAX_ITER, read_init

GMM_REG = 1e-6
GMM_TOL = 1e-4


class GmmResult(Model, kind="gmm"):
    """The result of :func:`gmm`. It keeps no rows."""

    __slots__ = ("_factorised",)
    _factorised: _fast_cluster.Mixture

    weights = Field[Floats]("Each component's share of the weight.")
    means = Field[Floats]("One mean a row, in the units of ``X``.")
    covariances = Field[Floats](
        "Of shape (k, d, d) if full, (d, d) if tied, (k, d) if diag and (k,) if spherical."
    )
    covariance = Field[str]("The form of ``covariances``.")
    log_likelihood = Field[float]("The weighted sum of the rows' log densities.")
    n_parameters = Field[int]("The number of free parameters, p.")
    bic = Field[float](
        "p ln n - 2 ``log_likelihood``, with n the summed weight, once weights with a mean below 1 "
        "are scaled up to that. Lower is better; it is infinite if a component is collapsed."
    )
    aic = Field[float]("2 p - 2 ``log_likelihood``; infinite if a component is collapsed.")
    collapsed = Field[Labels]("The components that rest on too few rows to estimate them.")
    n_iter = Field[int]("The number of EM steps.")
    converged = Field[bool]("False if the fit stopped at ``max_iter``.")
    history = Field[Floats](
        "The mean log-likelihood at the start of each step, or with a prior the mean lower bound."
    )

    @property
    def lower_bound(self) -> float | None:
        """With a prior, the last step's lower bound on the log evidence. Higher is better."""
        bound: float | None = self._state.get("lower_bound")
        return bound

    @property
    def steps(self) -> Floats:
        """What each column was found to be rounded to, or 0."""
        return as_parameter("steps", self._state.get("steps", np.zeros(self._schema.n_columns)))

    def predict_proba(
        self, X: Data, *, n_threads: int | None = None, progress: bool | None = None
    ) -> Floats:
        """The probability of each component for each row, of shape (n, k).

        Examples
        --------
        >>> fit = gmm([0, 1, 2, 10, 11, 12], 2, init=[0, 0, 0, 1, 1, 1])
        >>> fit.predict_proba([1, 6]).round(3)
        array([[1. , 0. ],
               [0.5, 0.5]])
        """
        with Runner("predict_proba", n_threads, progress) as runner:
            return self._mixture(runner).predict_proba(self._schema.read(X), runner)

    def score_samples(
        self, X: Data, *, n_threads: int | None = None, progress: bool | None = None
    ) -> Floats:
        """The natural logarithm of the density at each row. The lowest are the most anomalous.

        Examples
        --------
        >>> gmm([-1, 1, -1, 1], 1).score_samples([0, 3]).round(2)
        array([-0.92, -5.42])
        """
        with Runner("score_samples", n_threads, progress) as runner:
            return self._mixture(runner).score_samples(self._schema.read(X), runner)

    def impute(
        self, X: Data, *, n_threads: int | None = None, progress: bool | None = None
    ) -> Floats:
        """The rows with each gap replaced by its expected value, given the rest of its row.

        The result has shape (n, d), with the columns in the order of the fit.

        Examples
        --------
        >>> fit = gmm([[0, 1], [1, 3], [2, 5], [3, 7], [4, None]], 1, allow_missing=True, tol=1e-9)
        >>> fit.impute([[10, None], [None, 2]]).round(2)
        array([[10. , 21. ],
               [ 0.5,  2. ]])
        """
        with Runner("impute", n_threads, progress) as runner:
            return self._mixture(runner).impute(self._schema.with_gaps().read(X), runner)

    def sample(
        self, n: int, seed: int = 0, *, n_threads: int | None = None, progress: bool | None = None
    ) -> Floats:
        """``n`` independent draws from the mixture, of shape (n, d).

        Examples
        --------
        >>> gmm([0, 1, 2, 10, 11, 12], 2).sample(5, seed=1).shape
        (5, 1)
        """
        with Runner("sample", n_threads, progress) as runner:
            mixture = self._mixture(runner)
            return mixture.sample(_arguments.count("n", n), _arguments.seed(seed), runner)

    def _predict(self, matrix: Matrix, runner: Runner) -> Labels:
        return self._mixture(runner).predict(matrix, runner)

    def _mixture(self, runner: Runner) -> _fast_cluster.Mixture:
        """Factorising takes far longer than scoring a row, so it is done once."""
        if not hasattr(self, "_factorised"):
            mixture = _fast_cluster.Mixture(self._state, self.steps, runner)
            object.__setattr__(self, "_factorised", mixture)
        return self._factorised

    def _describe(self) -> dict[str, object]:
        shown = ("covariance", "log_likelihood", "bic", "n_iter")
        collapsed = {"collapsed": self.collapsed.tolist()} if self.collapsed.size else {}
        return super()._describe() | {name: self._state[name] for name in shown} | collapsed


def describe_collapse(name: str, state: State) -> str:
    return (
        f"{name} has too few rows in the components {state['collapsed'].tolist()} to estimate "
        "their covariances: try fewer components, or a simpler form of covariance"
    )


def warn_if_collapsed(state: State) -> None:
    """Call this directly from the public function, so that the warning points at its caller."""
    if state["collapsed"].size:
        warnings.warn(describe_collapse("gmm", state), ConvergenceWarning, stacklevel=3)


class Prior(NamedTuple):
    """The prior of a Bayesian mixture, as Rust's ``GmmPrior`` describes it. None is the default.

    With ``like_sklearn``, the result's state also holds the fields of Rust's ``GmmPosterior``.
    """

    weights: str
    concentration: float | None = None
    mean_precision: float | None = None
    mean: Floats | None = None
    degrees_of_freedom: float | None = None
    covariance: Floats | None = None
    like_sklearn: bool = False


def read_prior(prior: str | None) -> Prior | None:
    if prior is not None and _arguments.text("prior", prior) != "dirichlet_process":
        raise ValueError(f'prior must be "dirichlet_process" or None, but is {prior!r}')
    return None if prior is None else Prior(prior)


class Settings(NamedTuple):
    """What :func:`fit_mixture` takes: the arguments of :func:`gmm`, and some that it lacks.

    Arrays must be C-ordered and of exactly the annotated dtype; :func:`as_parameter` converts.

    The first M-step is made on ``init_labels``, or else on the rows nearest to ``init_means``, or
    else on a k-means fit. Whichever of ``weights``, ``means`` and ``covariances`` are given then
    replace its results; if all three are, it is skipped.

    With ``reg_is_absolute``, ``reg`` is scikit-learn's ``reg_covar``: it is added as it is to every
    variance, and no component is repaired. The stopping rule is always scikit-learn's: an E-step
    and an M-step are repeated until the E-step's mean log-likelihood changes by less than ``tol``.
    So ``n_iter`` is its ``n_iter_``, and ``history`` its ``lower_bounds_``.

    With a ``prior``, ``history`` and ``tol`` concern the lower bound for each row, and given
    ``weights`` are the components' shares of the rows.
    """

    covariance: str
    n_init: int
    reg: float
    max_iter: int
    tol: float
    seed: int
    reg_is_absolute: bool = False
    init_labels: Labels | None = None
    init_means: Floats | None = None
    weights: Floats | None = None
    means: Floats | None = None
    covariances: Floats | None = None
    sample_weight: Floats | None = None
    standardize: bool = False
    allow_missing: bool = False
    prior: Prior | None = None


def as_parameter(name: str, values: Data) -> Floats:
    """Any real array as :class:`Settings` takes it."""
    return np.require(_input.as_floats(name, values), np.float64, ["C", "A"])


def fit_mixture(
    matrix: Matrix, schema: _input.Schema, k: int, settings: Settings, runner: Runner
) -> GmmResult:
    """The fit behind :func:`gmm`, for layers that need all of :class:`Settings`. It never warns."""
    state = _fast_cluster.gmm(matrix, _arguments.count("k", k, least=1), settings, runner)
    return GmmResult(state, schema)


def read_start(init: str | Data, schema: _input.Schema) -> dict[str, Any]:
    """The fields of :class:`Settings` that an ``init`` argument sets."""
    if isinstance(init, GmmResult):
        return _parameters_for(schema, init)
    if isinstance(init, str):
        if init != "kmeans":
            raise ValueError(
                f'init must be "kmeans", labels, means or an earlier fit, but is {init!r}'
            )
        return {}
    if (
        isinstance(init, np.ndarray)
        and init.dtype == np.int32
        and init.ndim == 1
        and not np.ma.is_masked(init)
    ):
        return {"init_labels": np.require(init, np.int32, ["C", "A", "E"])}
    values = _input.as_floats("init", init)
    if values.ndim != 1:
        return {"init_means": read_init(init, schema)}
    with np.errstate(invalid="ignore"):
        labels = values.astype(np.int32, order="C")
    if (wrong := np.flatnonzero(labels != values)).size:
        raise row_error(
            "init's labels must be whole numbers below k, but row {row} has "
            f"{values[wrong[0]]}: means need shape (k, d)",
            wrong[0],
        )
    return {"init_labels": labels}


def _parameters_for(schema: _input.Schema, fit: GmmResult) -> dict[str, Any]:
    """An earlier fit's parameters, with its columns in the order of the new input."""
    order = schema.locate_in("init", fit._schema)
    covariances = fit.covariances
    for axis in {"full": (1, 2), "tied": (0, 1), "diag": (1,), "spherical": ()}[fit.covariance]:
        covariances = covariances.take(order, axis)
    return {"weights": fit.weights, "means": fit.means.take(order, 1), "covariances": covariances}


def gmm_settings(
    covariance: str,
    n_init: int,
    reg: float,
    max_iter: int,
    tol: float,
    standardize: bool,
    seed: int,
    others: dict[str, Any],
) -> Settings:
    """The checked settings of a fit, in memory or on Dask. ``others`` are fields already read."""
    return Settings(
        covariance=_arguments.text("covariance", covariance),
        n_init=_arguments.count("n_init", n_init, least=1),
        reg=_arguments.real("reg", reg),
        max_iter=_arguments.count("max_iter", max_iter),
        tol=_arguments.real("tol", tol),
        seed=_arguments.seed(seed),
        standardize=_arguments.flag("standardize", standardize),
        **others,
    )


def gmm(
    X: Data,
    k: int,
    *,
    covariance: str = "full",
    prior: str | None = None,
    allow_missing: bool = False,
    init: str | Data = "kmeans",
    n_init: int = 1,
    reg: float = GMM_REG,
    max_iter: int = MAX_ITER,
    tol: float = GMM_TOL,
    sample_weight: Data = None,
    standardize: bool = False,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> GmmResult:
    """Fit a mixture of ``k`` Gaussians by expectation-maximisation.

    A component that collapses onto too few rows is moved elsewhere. If that fails, there is a
    warning, it is listed in ``collapsed``, and ``bic`` and ``aic`` are infinite. Rounded columns
    are recognised, so that no component gains by sitting on one of their values. A step takes
    O(n k d²) time with full covariances and O(n k d) with the others; there is no n-by-k array.

    Parameters
    ----------
    X : array or table of shape (n, d)
    k : the number of components. With fewer distinct rows, there are fewer, and a warning.
    covariance : ``"full"``, ``"tied"``, ``"diag"`` or ``"spherical"``.
    prior : ``"dirichlet_process"`` fits a variational Bayesian mixture. Then ``k`` is an upper
        bound: the components that the rows do not call for are dropped.
    allow_missing : fit and predict on the cells that are there, by their exact likelihood.
    init : ``"kmeans"``; labels of shape (n,), or means of shape (k, d) that label their nearest
        rows, for a first M-step; or an earlier result, to go on from its parameters.
    n_init : how many k-means starts to run; the likeliest fit is kept.
    reg : the fraction of each column's variance within groups that is added to its variances.
        0 is plain maximum likelihood: nothing is repaired, no column counts as rounded, and a
        singular covariance is an error.
    max_iter : the most EM steps after the first M-step.
    tol : stop once a step changes the mean log-likelihood by less than this; 0 runs all
        ``max_iter`` steps.
    sample_weight : non-negative, of shape (n,).
    standardize : give each column unit variance first. Results are in the original units, where
        spherical covariances become diagonal ones.
    seed : fixes every random choice, at any thread count.
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Examples
    --------
    >>> x = [0, 1, 2, 10, 11, 12]
    >>> fit = gmm(x, 2)
    >>> sorted(fit.means.ravel().round(3).tolist()), fit.weights.tolist()
    ([1.0, 11.0], [0.5, 0.5])
    >>> fit.bic < gmm(x, 1).bic
    True
    """
    allow_missing = _arguments.flag("allow_missing", allow_missing)
    matrix, schema, _ = _input.read(X, standardize=standardize, allow_missing=allow_missing)
    others = read_start(init, schema) | {
        "sample_weight": _input.read_weights(sample_weight),
        "allow_missing": allow_missing,
        "prior": read_prior(prior),
    }
    settings = gmm_settings(covariance, n_init, reg, max_iter, tol, standardize, seed, others)
    with Runner("gmm", n_threads, progress) as runner:
        fit = fit_mixture(matrix, schema, k, settings, runner)
    warn_if_unconverged("gmm", fit._state)
    if prior is None:
        warn_if_fewer("gmm", fit._state, k)
    warn_if_collapsed(fit._state)
    return fit
