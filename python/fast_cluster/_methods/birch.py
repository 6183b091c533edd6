"""BIRCH: a summary of any number of rows in bounded memory, and clusters from it."""

import warnings
from typing import TYPE_CHECKING, Generic, Self, TypeVar, cast, overload

from .. import _arguments, _fast_cluster, _input
from .._input.frames import rereadable
from .._results.base import Clustering, ConvergenceWarning, Field, Model
from .._results.stream import Stream
from .._runner import Runner
from .._types import Data, Floats, Labels, Matrix, State
from .kmeans import KMeansResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .._results.explanation import Explanation
    from .._results.summary import Summary

T = TypeVar("T")
MAX_SUBCLUSTERS = 5000
BRANCHING = 32


def tree_options(
    threshold: float, max_subclusters: int | None, criterion: str, branching: int
) -> State:
    if max_subclusters is not None:
        max_subclusters = _arguments.count("max_subclusters", max_subclusters, least=1)
    return {
        "threshold": _arguments.real("threshold", threshold),
        "max_subclusters": max_subclusters,
        "criterion": _arguments.text("criterion", criterion),
        "branching": _arguments.count("branching", branching, least=2),
    }


def warn_if_few_subclusters(state: State, k: int | None) -> None:
    """Call this directly from the public function, so that the warning points at its caller."""
    if k is not None and (found := state["n_clusters"]) < k:
        message = (
            f"birch found {found} clusters for k={k}: the tree has no more distinct subclusters, "
            "because of its threshold, its budget or repeated rows"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


class _Reading(Generic[T]):
    """A read-only attribute that the native tree's method of the same name computes."""

    def __init__(self, doc: str) -> None:
        self.__doc__ = doc

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, tree: None, owner: type) -> Self: ...
    @overload
    def __get__(self, tree: "BirchTree", owner: type) -> T: ...
    def __get__(self, tree: "BirchTree | None", owner: type) -> Self | T:
        if tree is None:
            return self
        with tree._lock:
            return cast(T, getattr(tree._native, self._name)())


class SubclusterResult(KMeansResult, kind="birch_subclusters"):
    """The result of :meth:`BirchTree.cluster`, whose ``labels`` are the subclusters'."""

    __slots__ = ()

    def _for_rows(self, X: Data) -> Clustering:
        return Clustering(self._state | {"labels": self.predict(X)}, self._schema)

    def summary(self, X: Data, *, sample_weight: Data = None) -> "Summary":
        """Each cluster's size and typical values among any rows, as ``predict`` labels them."""
        X = rereadable("X", X)
        return self._for_rows(X).summary(X, sample_weight=sample_weight)

    def explain(
        self, X: Data, top: int = 3, *, sample_weight: Data = None, names: Data = None
    ) -> "Explanation":
        """What sets each cluster apart among any rows, as ``predict`` labels them."""
        X = rereadable("X", X)
        return self._for_rows(X).explain(X, top, sample_weight=sample_weight, names=names)

    def plot(self, X: Data, *, ax: "Axes | None" = None) -> "Axes":
        """Draw any rows, as ``predict`` labels them, and return the axes."""
        X = rereadable("X", X)
        return self._for_rows(X).plot(X, ax=ax)


class BirchTree(Stream, kind="birch_tree"):
    """A summary of a stream of rows in a bounded number of small subclusters.

    Each row goes down the tree to a nearby subcluster, and joins it unless that would take it past
    the threshold; it then starts a new one. A row takes O(d log m) time for m subclusters, and the
    tree O(m d) memory. ``predict`` gives the nearest of all subclusters. ``save`` keeps no rows,
    though a subcluster of one row has it as its centre.

    Parameters
    ----------
    threshold : the largest size of a subcluster, in the units of the rows.
    max_subclusters : past this many, the threshold rises and the closest subclusters merge, so
        the default threshold suits any units. None keeps the threshold fixed.
    criterion : the size that is bounded: ``"diameter"``, which needs weights that are 0 or at
        least 1, or ``"radius"``.
    branching : the most entries in a node; 2 acts as 3. Multiples of 32 are the fastest.

    Examples
    --------
    >>> tree = BirchTree(threshold=2.0)
    >>> tree.update([0, 1]).update([9])
    BirchTree(n_seen=3, n_subclusters=2, threshold=2.0)
    >>> tree.counts, tree.diameters, tree.centers.ravel()
    (array([2., 1.]), array([1., 0.]), array([0.5, 9. ]))
    """

    __slots__ = ("_native",)

    threshold = _Reading[float]("The size that no subcluster exceeds, as it has risen.")
    n_seen = _Reading[int]("The number of rows given, whatever their weights.")
    n_subclusters = _Reading[int]("The number of subclusters.")
    counts = _Reading[Floats]("Each subcluster's summed weight: BIRCH's n.")
    centers = _Reading[Floats]("Each subcluster's mean, one a row.")
    linear_sums = _Reading[Floats]("Each subcluster's weighted sum of rows: BIRCH's LS.")
    square_sums = _Reading[Floats]("Each subcluster's weighted sum of squared norms: BIRCH's SS.")
    radii = _Reading[Floats]("The root mean square distances from members to their centre.")
    diameters = _Reading[Floats]("The root mean square distances between distinct members.")

    def __init__(
        self,
        *,
        threshold: float = 0.0,
        max_subclusters: int | None = MAX_SUBCLUSTERS,
        criterion: str = "diameter",
        branching: int = BRANCHING,
    ) -> None:
        super().__init__()
        options = tree_options(threshold, max_subclusters, criterion, branching)
        self._native = _fast_cluster.CfTree(options)

    def merge(
        self, other: "BirchTree", *, n_threads: int | None = None, progress: bool | None = None
    ) -> Self:
        """Add another tree's subclusters to this one, and return it.

        The threshold becomes the larger of the two, or more if this tree's budget needs it.

        Examples
        --------
        >>> BirchTree().update([0, 1]).merge(BirchTree().update([1])).counts
        array([1., 2.])
        """
        if not isinstance(other, BirchTree):
            raise TypeError(f"other must be a BirchTree, but is {type(other).__name__}")
        # Holding one lock at a time lets two trees merge each other from two threads.
        with other._lock:
            native, schema = other._native.copy(), other._schema

        def add() -> None:
            own, found = (each and each.columns for each in (self._schema, schema))
            if own and found and own != found:
                raise ValueError(f"other has the columns {found}, but this tree has {own}")
            merged = self._native.copy()
            merged.merge(native, runner)
            self._native, self._schema = merged, self._schema or schema

        with Runner("merge", n_threads, progress) as runner:
            self._change(add)
        return self

    def cluster(
        self, k: int, *, seed: int = 0, n_threads: int | None = None, progress: bool | None = None
    ) -> KMeansResult:
        """k-means on the subclusters, weighted by their counts. Its ``labels`` are theirs.

        Examples
        --------
        >>> BirchTree().update([0, 0, 3]).cluster(1).centers
        array([[1.]])
        """
        k, seed = _arguments.count("k", k, least=1), _arguments.seed(seed)
        with self._lock, Runner("cluster", n_threads, progress) as runner:
            state = self._native.cluster(k, seed, runner)
            schema = self._schema or _input.Schema(state["centers"].shape[1])
        warn_if_few_subclusters(state, k)
        return SubclusterResult(state, schema)

    def _update(self, matrix: Matrix, weights: Floats | None, runner: Runner) -> None:
        self._native = self._native.updated(matrix, weights, runner)

    def _predict(self, matrix: Matrix, runner: Runner) -> Labels:
        return self._native.predict(matrix, runner)

    def _get_state(self) -> State:
        return self._native.to_state()

    def _set_state(self, state: State) -> None:
        self._native = _fast_cluster.CfTree.from_state(state)

    def _describe(self) -> dict[str, object]:
        threshold = float(f"{self.threshold:.6g}")
        return {"n_seen": self.n_seen, "n_subclusters": self.n_subclusters, "threshold": threshold}


class BirchResult(Model, kind="birch"):
    """The result of :func:`birch`. It keeps the tree, and no rows."""

    __slots__ = ()

    centers = Field[Floats]("One centre a row, in the units of ``X``.")

    @property
    def tree(self) -> BirchTree:
        """A new copy of the tree, which can take more rows or be clustered again.

        After ``standardize`` it scales the rows that it is given. Its ``centers`` and
        ``linear_sums`` are then in the units of ``X``, and all else in the scaled ones.
        """
        return BirchTree._from_state(self._state, self._schema)

    def _predict(self, matrix: Matrix, runner: Runner) -> Labels:
        return _fast_cluster.kmeans_predict(self._state, matrix, runner)

    def _describe(self) -> dict[str, object]:
        return super()._describe() | {"threshold": self._state["threshold"]}


def birch(
    X: Data,
    k: int | None = None,
    *,
    threshold: float = 0.0,
    max_subclusters: int | None = MAX_SUBCLUSTERS,
    criterion: str = "diameter",
    branching: int = BRANCHING,
    sample_weight: Data = None,
    standardize: bool = False,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> BirchResult:
    """Summarise the rows in a :class:`BirchTree`, and group its subclusters by weighted k-means.

    One pass builds the tree, and a second gives each row its nearest centre.

    Parameters
    ----------
    X : array or table of shape (n, d)
    k : the number of clusters. None makes each subcluster a cluster. With fewer subclusters than
        ``k``, there are fewer clusters, and a warning.
    threshold, max_subclusters, criterion, branching : as in :class:`BirchTree`.
    sample_weight : non-negative, of shape (n,); 0 or at least 1 with the diameter criterion.
    standardize : give each column unit variance first.
    seed : fixes the random choices of the k-means step.
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Examples
    --------
    >>> fit = birch([[0, 0], [0, 1], [9, 9], [9, 8]], threshold=2.0)
    >>> fit.labels, fit.tree.counts
    (array([0, 0, 1, 1], dtype=int32), array([2., 2.]))
    """
    matrix, schema, _ = _input.read(X)
    with Runner("birch", n_threads, progress) as runner:
        state = _fast_cluster.birch(
            matrix,
            None if k is None else _arguments.count("k", k, least=1),
            tree_options(threshold, max_subclusters, criterion, branching),
            _input.read_weights(sample_weight),
            _arguments.flag("standardize", standardize),
            _arguments.seed(seed),
            runner,
        )
    warn_if_few_subclusters(state, k)
    return BirchResult(state, schema)
