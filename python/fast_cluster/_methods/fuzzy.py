"""Fuzzy c-means."""

import warnings

from .. import _arguments, _fast_cluster, _input
from .._results.base import ConvergenceWarning, Field, Model, warn_if_fewer, warn_if_unconverged
from .._runner import Runner
from .._types import Data, Floats, Labels, Matrix, State
from .kmeans import MAX_ITER, read_init

FUZZINESS = 2.0
FUZZY_TOL = 1e-4


class FuzzyResult(Model, kind="fuzzy_cmeans"):
    """The result of :func:`fuzzy_cmeans`. It keeps no rows."""

    __slots__ = ()

    centers = Field[Floats]("One centre a row, in the units of ``X``.")
    memberships = Field[Floats]("Each row's membership of each cluster, of shape (n, k).")
    objective = Field[float](
        "The weighted sum of memberships to the power ``m`` times squared distances."
    )
    partition_coefficient = Field[float](
        "The mean of each row's summed squared memberships: from 1/k, all shared, to 1."
    )
    m = Field[float]("The fuzziness of the fit.")
    n_distinct = Field[int]("How many centres lie apart from each other.")
    n_iter = Field[int]("The number of centre updates.")
    converged = Field[bool]("False if the fit stopped at ``max_iter``.")

    def predict_proba(
        self, X: Data, *, n_threads: int | None = None, progress: bool | None = None
    ) -> Floats:
        """Each new row's membership of each cluster, of shape (n, k).

        Examples
        --------
        >>> fuzzy_cmeans([0, 0, 3, 3], 2, init=[0, 3]).predict_proba([1])
        array([[0.8, 0.2]])
        """
        with Runner("predict_proba", n_threads, progress) as runner:
            return _fast_cluster.fuzzy_predict_proba(self._state, self._schema.read(X), runner)

    def _predict(self, matrix: Matrix, runner: Runner) -> Labels:
        return _fast_cluster.fuzzy_predict(self._state, matrix, runner)

    def _describe(self) -> dict[str, object]:
        shown = ("m", "objective", "partition_coefficient", "n_iter")
        return super()._describe() | {name: self._state[name] for name in shown}


def warn_if_merged(state: State) -> None:
    """Call this directly from the public function, so that the warning points at its caller."""
    if state["n_distinct"] < state["n_clusters"]:
        message = (
            f"fuzzy_cmeans merged its {state['n_clusters']} centres into {state['n_distinct']}: "
            f"m={state['m']:g} is too fuzzy for this data, or centres started together. "
            f"Try a smaller m, such as {1 + (state['m'] - 1) / 4:g}"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


def fuzzy_options(
    schema: _input.Schema,
    k: int,
    m: float | None,
    init: str | Data,
    max_iter: int,
    tol: float,
    standardize: bool,
    seed: int,
) -> State:
    """The checked keywords of the native fit, in memory or on Dask."""
    return {
        "k": _arguments.count("k", k, least=1),
        "m": FUZZINESS if m is None else _arguments.real("m", m),
        "lower_m": m is None,
        "init": read_init(init, schema),
        "max_iter": _arguments.count("max_iter", max_iter),
        "tol": _arguments.real("tol", tol),
        "standardize": _arguments.flag("standardize", standardize),
        "seed": _arguments.seed(seed),
    }


def fuzzy_cmeans(
    X: Data,
    k: int,
    *,
    m: float | None = None,
    init: str | Data = "k-means++",
    max_iter: int = MAX_ITER,
    tol: float = FUZZY_TOL,
    sample_weight: Data = None,
    standardize: bool = False,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> FuzzyResult:
    """Give each row a degree of membership in each of ``k`` clusters.

    A row's memberships sum to 1 and are proportional to its squared distances to the power
    ``-1 / (m - 1)``. A step takes O(n k d) time, and ``memberships`` is the only n-by-k array.

    Parameters
    ----------
    X : array or table of shape (n, d)
    k : the number of clusters. With fewer distinct rows, there are fewer, and a warning.
    m : the fuzziness, above 1. Near 1 the fit is k-means. None is 2, or less if that would
        merge centres, as it does in many columns. The result has the ``m`` that was used.
    init : centres of shape (k, d), whose order clusters follow; or ``"k-means++"`` or ``"random"``,
        to start from a k-means fit seeded that way.
    max_iter : the most centre updates.
    tol : stop once no centre moves by more than this fraction of its cluster's radius; 0 runs all
        ``max_iter`` steps.
    sample_weight : non-negative, of shape (n,).
    standardize : give each column unit variance first.
    seed : fixes every random choice, at any thread count.
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Examples
    --------
    >>> fit = fuzzy_cmeans([0, 1, 5, 9, 10], 2, init=[0, 10])
    >>> fit.memberships[:, 0].round(2)
    array([0.99, 1.  , 0.5 , 0.  , 0.01])
    """
    matrix, schema, _ = _input.read(X)
    options = fuzzy_options(schema, k, m, init, max_iter, tol, standardize, seed)
    weights = _input.read_weights(sample_weight)
    with Runner("fuzzy_cmeans", n_threads, progress) as runner:
        state = _fast_cluster.fuzzy_cmeans(matrix, **options, sample_weight=weights, runner=runner)
    warn_if_unconverged("fuzzy_cmeans", state)
    warn_if_fewer("fuzzy_cmeans", state, k)
    warn_if_merged(state)
    return FuzzyResult(state, schema)
