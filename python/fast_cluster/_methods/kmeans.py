"""k-means, in one batch or on a stream."""

from functools import partial
from typing import cast

import numpy as np

from .. import _arguments, _fast_cluster, _input
from .._input.gower import Gower
from .._input.sparse import is_sparse
from .._results.base import Field, Model, warn_if_fewer, warn_if_unconverged
from .._results.stream import Stream
from .._runner import Runner
from .._types import Data, Floats, Labels, State

#: Fuzzy c-means and mixtures share this limit.
MAX_ITER = 300
KMEANS_TOL = 1e-5


class KMeansResult(Model, kind="kmeans"):
    """The result of :func:`kmeans`. It keeps no rows."""

    __slots__ = ()
    _read_later = staticmethod(partial(_input.read_later, narrow=True))

    centers = Field[Floats]("One centre a row, in the units of ``X``.")
    inertia = Field[float](
        "The weighted sum of squared distances to the centres, or of cosine distances."
    )
    n_iter = Field[int]("The centre updates in the final run of Lloyd's algorithm.")
    converged = Field[bool]("False if that run stopped at ``max_iter``.")

    @property
    def breaks(self) -> Floats | None:
        """For a fit of one column, the midpoints between neighbouring centres, ascending.

        Examples
        --------
        >>> kmeans([12, 0, 2, 10, 31], 3).breaks
        array([ 6., 21.])
        """
        if self.centers.shape[1:] != (1,):
            return None
        centers = np.sort(self.centers[:, 0])
        return (centers[:-1] + centers[1:]) / 2

    def transform(
        self, X: Data, *, n_threads: int | None = None, progress: bool | None = None
    ) -> Floats:
        """The distance from each row to each centre, of shape (n, k).

        Examples
        --------
        >>> kmeans([0, 2, 10, 12], 2, init=[0, 10]).transform([4])
        array([[3., 7.]])
        """
        with Runner("transform", n_threads, progress) as runner:
            return _fast_cluster.kmeans_transform(
                self._state, self._read_later(self._schema, X), runner
            )

    def impute(
        self, X: Data, *, n_threads: int | None = None, progress: bool | None = None
    ) -> Floats:
        """The rows as an array with the fit's columns, each gap filled from the row's centre.

        Examples
        --------
        >>> X = [[0, 0], [1, None], [9, 7], [None, 8]]
        >>> kmeans(X, 2, allow_missing=True).impute(X).tolist()
        [[0.0, 0.0], [1.0, 0.0], [9.0, 7.0], [9.0, 8.0]]
        """
        with Runner("impute", n_threads, progress) as runner:
            matrix = self._read_later(self._schema.with_gaps(), X)
            return _fast_cluster.kmeans_impute(self._state, matrix, runner)

    def _predict(self, matrix: _input.AnyMatrix, runner: Runner) -> Labels:
        return _fast_cluster.kmeans_predict(self._state, matrix, runner)

    def _describe(self) -> dict[str, object]:
        return super()._describe() | {"inertia": self.inertia, "n_iter": self.n_iter}


def read_init(
    init: str | Data, schema: _input.Schema | None = None, name: str = "init"
) -> str | Floats:
    """A name as it is, or centres as a float64 matrix. A table's columns are matched by name."""
    if isinstance(init, str):
        return init
    if is_sparse(init):
        init = init.toarray()
    if (
        schema is not None
        and schema.columns
        and (hasattr(init, "columns") or isinstance(init, dict))
    ):
        init = schema.read(init, name)
    centers = _input.as_floats(name, init)
    if centers.ndim not in (1, 2):
        raise ValueError(f"{name} must be centres by columns, but has shape {centers.shape}")
    return np.require(centers[:, None] if centers.ndim == 1 else centers, np.float64, ["C", "A"])


def refuse_gower(metric: object) -> None:
    if isinstance(metric, Gower) or (isinstance(metric, str) and metric == "gower"):
        raise ValueError(
            "kmeans averages rows, which has no meaning under Gower's distance: for k clusters of "
            'a mixed table, use kprototypes(X, k) or kmedoids(X, k, metric="gower")'
        )


def kmeans_options(
    schema: _input.Schema,
    k: int,
    init: str | Data,
    n_init: int,
    refine: bool | None,
    max_iter: int,
    tol: float,
    metric: str | None,
    standardize: bool,
    seed: int,
) -> State:
    """The checked keywords of the native fit, in memory or on Dask."""
    refuse_gower(metric)
    return {
        "k": _arguments.count("k", k, least=1),
        "init": read_init(init, schema),
        "n_init": _arguments.count("n_init", n_init, least=1),
        "refine": None if refine is None else _arguments.flag("refine", refine),
        "max_iter": _arguments.count("max_iter", max_iter),
        "tol": _arguments.real("tol", tol),
        "metric": _arguments.text("metric", "euclidean" if metric is None else metric),
        "standardize": _arguments.flag("standardize", standardize),
        "seed": _arguments.seed(seed),
    }


def kmeans(
    X: Data,
    k: int,
    *,
    init: str | Data = "k-means++",
    n_init: int = 1,
    refine: bool | None = None,
    max_iter: int = MAX_ITER,
    tol: float = KMEANS_TOL,
    metric: str | None = "euclidean",
    sample_weight: Data = None,
    standardize: bool = False,
    allow_missing: bool = False,
    min_size: int | None = None,
    max_size: int | None = None,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> KMeansResult:
    """Split the rows into ``k`` compact clusters.

    Every row gets its nearest centre exactly, with ties to the lowest. A step takes at most
    O(n k d) time, and far less once the centres settle. Beyond the input, a fit needs at most the
    input's size plus 64 bytes a row, and ``standardize`` a float64 copy.

    On one column the default search gives the global optimum, with ascending centres.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n, d). 8- and 16-bit arrays are read in place.
    k : the number of clusters. With fewer distinct rows, there are fewer, and a warning.
    init : ``"k-means++"``, ``"random"``, or centres of shape (k, d), whose order clusters follow.
    n_init : how many starts to run; the best is kept. Given centres are run once.
    refine : escape local optima by moving centres. None does unless centres are given.
    max_iter : the most centre updates in the final run of Lloyd's algorithm.
    tol : stop once an update saves less than this share of the inertia; 0 waits until no label
        changes. After the default search with n k d above 1e9, it is max(100, k / 10) times this.
    metric : ``"euclidean"``, or ``"cosine"`` for spherical k-means.
    sample_weight : non-negative, of shape (n,). A row of weight 0 is labelled but never a seed.
    standardize : give each column unit variance first.
    allow_missing : take NaN and null as missing values. Distances and means then use the cells that
        are there, in the fit and in ``predict``.
    min_size, max_size : limits on each cluster's number of rows, whatever their weights. The labels
        are then the cheapest assignment within the limits; ``predict`` knows no limits.
    seed : fixes every random choice, at any thread count.
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Examples
    --------
    >>> fit = kmeans([[0, 0], [0, 1], [9, 9], [9, 8]], 2)
    >>> sorted(fit.centers.tolist()), fit.inertia
    ([[0.0, 0.5], [9.0, 8.5]], 1.0)
    >>> bool(fit.predict([[8, 8]])[0] == fit.labels[2])
    True
    """
    fit = fit_kmeans(
        X,
        k,
        init=init,
        n_init=n_init,
        refine=refine,
        max_iter=max_iter,
        tol=tol,
        metric=metric,
        sample_weight=sample_weight,
        standardize=standardize,
        allow_missing=allow_missing,
        min_size=min_size,
        max_size=max_size,
        seed=seed,
        n_threads=n_threads,
        progress=progress,
    )
    warn_if_unconverged("kmeans", fit._state)
    warn_if_fewer("kmeans", fit._state, k)
    return fit


def fit_kmeans(
    X: Data,
    k: int,
    *,
    init: str | Data,
    refine: bool | None,
    max_iter: int,
    seed: int,
    n_init: int = 1,
    tol: float = 0.0,
    shift_tol: float = 0.0,
    metric: str | None = "euclidean",
    sample_weight: Data = None,
    standardize: bool = False,
    allow_missing: bool = False,
    min_size: int | None = None,
    max_size: int | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> KMeansResult:
    """The fit behind :func:`kmeans`. It never warns. ``shift_tol`` is scikit-learn's ``tol``."""
    refuse_gower(metric)
    allow_missing = _arguments.flag("allow_missing", allow_missing)
    matrix, schema, _ = _input.read_any(X, narrow=True, allow_missing=allow_missing)
    options = kmeans_options(
        schema, k, init, n_init, refine, max_iter, tol, metric, standardize, seed
    )
    for name, size in {"min_size": min_size, "max_size": max_size}.items():
        options[name] = None if size is None else _arguments.count(name, size)
    shift_tol, weights = _arguments.real("tol", shift_tol), _input.read_weights(sample_weight)
    with Runner("kmeans", n_threads, progress) as runner:
        state = _fast_cluster.kmeans(
            matrix,
            **options,
            allow_missing=allow_missing,
            shift_tol=shift_tol,
            sample_weight=weights,
            runner=runner,
        )
    return KMeansResult(state, schema)


class OnlineKMeans(Stream, kind="online_kmeans"):
    """k-means that takes each row once, in O(k d) time and constant memory.

    Each row ``x`` moves its nearest centre ``c``: ``count += 1; c += (x - c) / count``, or with
    ``forget``, ``c += forget * (x - c)``. A row of weight ``w`` moves it at the rate ``w / count``,
    or ``1 - (1 - forget) ** w``.

    Parameters
    ----------
    k : the number of centres.
    forget : above 0 and at most 1, to follow clusters that drift. None weighs all rows alike.
    init : centres of shape (k, d), or how :func:`kmeans` starts on the first ``max(1024, 24 * k)``
        rows with weight. Until all of those have come, the centres are a fit of the rows so far,
        of which there must be ``k``.
    seed : fixes that fit's random choices.

    Examples
    --------
    >>> stream = OnlineKMeans(2, init=[0, 10]).update([1, 9]).update([3])
    >>> stream.centers.tolist(), stream.counts.tolist()
    ([[2.0], [9.0]], [2.0, 1.0])
    >>> stream.predict([8])
    array([1], dtype=int32)
    """

    __slots__ = ("_model", "_native")
    _takes_sparse = True

    def __init__(
        self, k: int, *, forget: float | None = None, init: str | Data = "k-means++", seed: int = 0
    ) -> None:
        start = read_init(init)
        # A table of centres fixes the columns' names, so that no chunk is matched by position.
        super().__init__(_input.read_columns(init)[1] if hasattr(init, "columns") else None)
        self._native = _fast_cluster.KMeansStream.start(
            _arguments.count("k", k, least=1),
            None if forget is None else _arguments.real("forget", forget),
            start,
            _arguments.seed(seed),
            Runner("start", None, False),
        )
        self._model: State | None = None

    @property
    def centers(self) -> Floats:
        """A copy of the centres, one a row."""
        return cast(Floats, self._current()["centers"].copy())

    @property
    def counts(self) -> Floats:
        """A copy of the weight that each centre has taken."""
        return cast(Floats, self._current()["counts"].copy())

    @property
    def n_seen(self) -> int:
        """The number of rows taken in, whatever their weights."""
        return self._native.n_seen

    def _current(self) -> State:
        with self._lock:
            if self._model is None:
                self._model = self._native.model(Runner("centers", None, False))
            return self._model

    def _update(self, matrix: _input.AnyMatrix, weights: Floats | None, runner: Runner) -> None:
        self._model, self._native = None, self._native.updated(matrix, weights, runner)

    def _predict(self, matrix: _input.AnyMatrix, runner: Runner) -> Labels:
        return _fast_cluster.kmeans_predict(self._current(), matrix, runner)

    def _get_state(self) -> State:
        return self._native.state()

    def _set_state(self, state: State) -> None:
        self._model, self._native = None, _fast_cluster.KMeansStream.from_state(state)

    def _describe(self) -> dict[str, object]:
        state = self._native.state()
        return {name: state[name] for name in ("k", "forget", "n_seen")}
