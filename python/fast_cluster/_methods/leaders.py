"""The leader algorithm."""

from .. import _arguments, _fast_cluster, _input
from .._results.base import Field
from .._results.indexed import IndexedModel
from .._runner import Runner
from .._types import Counts, Data, Labels


class LeadersResult(IndexedModel, kind="leaders"):
    """The result of :func:`leaders`. It keeps the leading rows, which ``predict`` needs."""

    __slots__ = ()
    _read_later = staticmethod(_input.read_later)

    leaders = Field[Counts]("Each cluster's leading row.")
    radius = Field[float]("The radius of the fit.")

    def _predict(self, matrix: _input.AnyMatrix, runner: Runner) -> Labels:
        return _fast_cluster.dbscan_predict(self._state, matrix, runner, self._cache)

    def _describe(self) -> dict[str, object]:
        return super()._describe() | {"radius": self.radius}


def leaders(
    X: Data,
    radius: float,
    *,
    order: str = "rows",
    metric: _input.Metric = None,
    standardize: bool = False,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> LeadersResult:
    """Group rows around leaders, to remove near-duplicates or to cluster fingerprints.

    Rows are taken in turn, and one that is still free leads a new cluster of all free rows within
    ``distance <= radius``. So every row is near its leader, and no two leaders are near each other.
    A new row joins the first leader within the radius, or is noise. The answer is exact, in at most
    O(n² d) time, and in O(n d) memory whatever the radius.

    Parameters
    ----------
    X : array, table or sparse matrix of shape (n, d), or distances.
    radius : in the metric's units. 0 groups equal rows.
    order : ``"rows"`` takes them as given (Hartigan). ``"density"`` takes those with most
        neighbours first, and ties to the lower row (Taylor and Butina).
    metric : a metric's name, or a ``Gower``. None means Euclidean.
    standardize : give each column unit variance first.
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Examples
    --------
    >>> leaders([0, 1, 2, 9], radius=1).leaders
    array([0, 2, 3])
    >>> leaders([0, 1, 2, 9], radius=1, order="density").labels
    array([0, 0, 0, 1], dtype=int32)
    """
    matrix, schema, metric_spec = _input.read_any(X, metric, standardize=standardize)
    with Runner("leaders", n_threads, progress) as runner:
        state = _fast_cluster.leaders(
            matrix,
            _arguments.real("radius", radius),
            _arguments.text("order", order),
            metric_spec,
            _arguments.flag("standardize", standardize),
            runner,
        )
    return LeadersResult(state, schema)
