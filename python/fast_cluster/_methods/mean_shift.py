"""Mean shift."""

from .. import _arguments, _fast_cluster, _input
from .._results.base import Field, Model, warn_if_unconverged
from .._runner import Runner
from .._types import Data, Floats, Labels, Matrix
from .kmeans import MAX_ITER, read_init


class MeanShiftResult(Model, kind="mean_shift"):
    """The result of :func:`mean_shift`. It keeps no rows."""

    __slots__ = ()

    centers = Field[Floats](
        "One mode a row, in the units of ``X``, by falling weight within the bandwidth."
    )
    bandwidth = Field[float]("The radius of the fit; with ``standardize``, in scaled units.")
    cluster_all = Field[bool]("Whether rows beyond the bandwidth also join their nearest mode.")
    n_iter = Field[int]("The most steps that a seed took after its first.")
    converged = Field[bool]("False if a seed stopped at ``max_iter``.")

    def _predict(self, matrix: Matrix, runner: Runner) -> Labels:
        return _fast_cluster.mean_shift_predict(self._state, matrix, runner)

    def _describe(self) -> dict[str, object]:
        return super()._describe() | {"bandwidth": self.bandwidth}


def mean_shift(
    X: Data,
    bandwidth: float | None = None,
    *,
    quantile: float | None = None,
    seeds: str | Data = "auto",
    min_bin_size: int = 1,
    cluster_all: bool = True,
    max_iter: int = MAX_ITER,
    sample_weight: Data = None,
    standardize: bool = False,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> MeanShiftResult:
    """Find the peaks of the rows' density, however many there are, and give each row its nearest.

    Each seed moves to the mean of the rows within ``bandwidth`` until it rests at a mode. Of modes
    within a bandwidth of each other, the one with most rows in reach stays. Time is about
    O(n log n) in few dimensions; memory is O(n d).

    Parameters
    ----------
    X : array or table of shape (n, d)
    bandwidth : the radius of a neighbourhood. None takes the widest that shows all clear modes of
        a sample of the rows.
    quantile : instead of a bandwidth, take the mean radius that holds this share of the rows.
        scikit-learn's default is 0.3.
    seeds : ``"rows"``, ``"bins"`` for the points of a grid one bandwidth apart, or an array of
        shape (m, d). ``"auto"`` takes all of few rows, and otherwise far fewer that cover them.
    min_bin_size : the fewest rows that make a bin a seed.
    cluster_all : if False, rows farther than the bandwidth from every mode are noise.
    max_iter : the most steps of a seed after its first.
    sample_weight : non-negative, of shape (n,).
    standardize : give each column unit variance first.
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Examples
    --------
    >>> fit = mean_shift([0, 1, 2, 10, 11], bandwidth=3)
    >>> fit.centers.ravel()
    array([ 1. , 10.5])
    >>> fit.predict([8])
    array([1], dtype=int32)
    """
    fit = fit_mean_shift(
        X,
        bandwidth,
        quantile=quantile,
        seeds=seeds,
        min_bin_size=min_bin_size,
        cluster_all=cluster_all,
        max_iter=max_iter,
        sample_weight=sample_weight,
        standardize=standardize,
        n_threads=n_threads,
        progress=progress,
    )
    warn_if_unconverged("mean_shift", fit._state)
    return fit


def fit_mean_shift(
    X: Data,
    bandwidth: float | None,
    *,
    quantile: float | None,
    seeds: str | Data,
    min_bin_size: int,
    cluster_all: bool,
    max_iter: int,
    sample_weight: Data = None,
    standardize: bool = False,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> MeanShiftResult:
    """The fit behind :func:`mean_shift`. It never warns."""
    matrix, schema, _ = _input.read(X)
    with Runner("mean_shift", n_threads, progress) as runner:
        state = _fast_cluster.mean_shift(
            matrix,
            None if bandwidth is None else _arguments.real("bandwidth", bandwidth),
            None if quantile is None else _arguments.real("quantile", quantile),
            read_init(seeds, schema, "seeds"),
            _arguments.count("min_bin_size", min_bin_size, least=1),
            _arguments.flag("cluster_all", cluster_all),
            _arguments.count("max_iter", max_iter),
            _input.read_weights(sample_weight),
            _arguments.flag("standardize", standardize),
            runner,
        )
    return MeanShiftResult(state, schema)
