"""The base classes of results. A result is a schema and a state of named arrays and scalars."""

import os
import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NoReturn, Self, TypeVar, cast, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _arguments
from .._input import Schema
from .._input.frames import rereadable
from .._runner import Runner
from .._types import Counts, Data, Flags, Labels, State
from . import html, layout
from .alignment import labels_for
from .explanation import Explanation, explain
from .statistics import Groups
from .summary import Summary, summarize

if TYPE_CHECKING:
    from matplotlib.axes import Axes

T = TypeVar("T")

#: How many sizes or names of columns a repr lists.
_MOST_LISTED = 12


class ConvergenceWarning(UserWarning):
    """A fit stopped before it converged, or found fewer clusters than were asked for."""


def warn_if_unconverged(name: str, state: State) -> None:
    """Call this directly from the public function, so that the warning points at its caller."""
    if not state["converged"]:
        message = f"{name} stopped at max_iter={state['n_iter']} before it converged"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


class Field(Generic[T]):
    """A read-only attribute that is the state's entry of the same name."""

    def __init__(self, doc: str) -> None:
        self.__doc__ = doc

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, result: None, owner: type) -> Self: ...
    @overload
    def __get__(self, result: "Result", owner: type) -> T: ...
    def __get__(self, result: "Result | None", owner: type) -> Self | T:
        return self if result is None else cast(T, result._state[self._name])


class Result:
    """A frozen outcome of a fit. A subclass names its kind: ``class A(Result, kind="a")``."""

    __slots__ = ("_schema", "_state")
    _schema: Schema
    _state: State
    _role: ClassVar[str] = "result"
    _kind: ClassVar[str]
    _classes: ClassVar[dict[str, type["Result"]]] = {}

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls._kind = kind
            Result._classes[kind] = cls

    def __init__(self, state: State, schema: Schema) -> None:
        for name, value in state.items():
            if isinstance(value, np.ndarray):
                # An array that was unpickled from a shared buffer can start at any byte.
                state[name] = value = value if value.flags.aligned else value.copy()
                value.setflags(write=False)
        object.__setattr__(self, "_state", state)
        allows_gaps = state.get("allow_missing") is True
        object.__setattr__(self, "_schema", schema.with_gaps() if allows_gaps else schema)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is frozen: cannot set {name}")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is frozen: cannot delete {name}")

    def __reduce__(self) -> tuple[type[Self], tuple[State, Schema]]:
        return type(self), self._snapshot()

    def _snapshot(self) -> tuple[State, Schema]:
        return self._state, self._schema

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file for :func:`load`. An existing file is replaced whole or not at all.

        The file holds every field, the column names and the training rows that ``predict`` needs:
        all rows for ``hdbscan``, ``optics``, ``leiden`` and ``spectral``, the core rows for
        ``dbscan``, the medoids or leaders, and otherwise none. docs/saving.md has the details.
        """
        from .. import _storage

        if self._schema.callback and isinstance(self._state.get("best", self), Model):
            raise TypeError(
                "this model needs its callable metric to predict, and a saved file holds no code: "
                'pickle the model, or fit on fc.distances(X, metric=f) with metric="precomputed"'
            )
        _storage.save(self, path)

    def _describe(self) -> dict[str, object]:
        """What the repr shows."""
        return {}

    def _context(self) -> dict[str, str]:
        """What follows that, on lines of its own."""
        return {}

    def _shown(self) -> dict[str, str]:
        return {
            name: f"{value:.6g}" if isinstance(value, float) else repr(value)
            for name, value in self._describe().items()
        }

    def __repr__(self) -> str:
        lines = [", ".join(map("=".join, self._shown().items()))]
        context = ", ".join(map("=".join, self._context().items()))
        for part in context.split(", ") if context else ():
            if len(lines) > 1 and len(lines[-1]) + len(part) < layout.WIDTH - 6:
                lines[-1] += f", {part}"
            else:
                lines.append(part)
        return f"{type(self).__name__}(" + ",\n    ".join(lines) + ")"

    def _repr_html_(self) -> str:
        return html.fields(type(self).__name__, self._shown() | self._context())


def _listed(values: Sequence[object]) -> str:
    parts = [layout.shown(repr(value), 2 * layout.LONGEST_TEXT) for value in values[:_MOST_LISTED]]
    rest = [f"... {len(values) - len(parts):,} more"] * (len(parts) < len(values))
    return f"[{', '.join(parts + rest)}]"


class Clustering(Result):
    """A cluster for each row. Where an array is expected, it acts as its labels."""

    __slots__ = ()

    labels = Field[Labels]("Each row's cluster, from 0; noise is -1.")
    n_clusters = Field[int]("The number of clusters.")

    @property
    def sizes(self) -> Counts:
        """The number of rows in each cluster, whatever their weights."""
        return np.bincount(self.labels + 1, minlength=self.n_clusters + 1)[1:].astype(np.int64)

    def summary(self, X: Data, *, sample_weight: Data = None) -> Summary:
        """Each cluster's size and typical values: the mean of numbers, or the commonest category.

        ``X`` holds the fitted rows in their original units, with any columns, fitted or not.
        Missing cells are left out. Noise, if there is any, is the last row. The same values for
        all the data are in ``overall``, and are shown as ``all``.

        Examples
        --------
        >>> import fast_cluster as fc
        >>> X = [[0, 10], [1, 10], [8, 20], [9, 21], [50, 0]]
        >>> fc.dbscan(X, eps=2, min_pts=2).summary(X)
        cluster  size    x0    x1
              0     2   0.5  10.0
              1     2   8.5  20.5
             -1     1  50.0   0.0
            all     5  13.6  12.2
        """
        X = rereadable("X", X)
        groups = Groups.of(self._labels_for(X), self.n_clusters, sample_weight)
        return summarize(groups, self._state, self._schema, X)

    def explain(
        self, X: Data, top: int = 3, *, sample_weight: Data = None, names: Data = None
    ) -> Explanation:
        """For each cluster, the ``top`` columns or categories that set it apart, strongest first.

        Parameters
        ----------
        X : the fitted rows in their original units, with any columns, fitted or not.
        top : the most rows for each cluster. Columns that do not differ at all are left out.
        sample_weight : a weight for each row.
        names : a name for each column of ``X``, such as the words of a sparse matrix.

        Returns
        -------
        A table of ``cluster``, ``column``, ``value``, ``inside``, ``overall`` and ``effect``, whose
        ``plot`` draws it. For numbers, ``value`` is None, ``inside`` and ``overall`` are the means
        of the cluster and of all rows, and ``effect`` is their difference in standard deviations.
        For the category in ``value`` they are its shares, and ``effect`` is Cohen's h.

        Examples
        --------
        >>> import fast_cluster as fc
        >>> X = {"age": [20, 22, 60, 62], "plan": ["free", "free", "paid", "paid"]}
        >>> fc.kmeans(X["age"], 2).explain(X)
        cluster  column  value  inside  overall  effect
              0  plan    free     100%      50%   +1.57
              0  age                21       41   -1.00
              1  plan    paid     100%      50%   +1.57
              1  age                61       41   +1.00
        """
        X, top = rereadable("X", X), _arguments.count("top", top, least=1)
        groups = Groups.of(self._labels_for(X), self.n_clusters, sample_weight)
        return explain(groups, self._state, self._schema, X, top, names)

    def plot(self, X: Data, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the fitted rows in their clusters' colours, with noise in grey, and return the axes.

        One column gives a histogram, and more than two their first two principal axes. Needs the
        ``plot`` extra.

        Examples
        --------
        >>> import fast_cluster as fc
        >>> X = [[0, 10], [1, 10], [8, 20], [9, 21], [50, 0]]
        >>> fc.dbscan(X, eps=2, min_pts=2).plot(X).get_xlabel()
        'x0'
        """
        from .. import _plot

        X = rereadable("X", X)
        labels = self._labels_for(X)
        return _plot.clusters(labels, self.n_clusters, self._state, self._schema, X, ax)

    def _labels_for(self, X: Data) -> Labels:
        """A clustering without a kind is the outcome of ``predict``, so its rows are its own."""
        if not hasattr(self, "_kind"):
            return self.labels
        return labels_for(X, self.labels, self._schema, getattr(self, "predict", None))

    def _describe(self) -> dict[str, object]:
        return {"n_rows": len(self), "n_clusters": self.n_clusters}

    def _context(self) -> dict[str, str]:
        schema, context = self._schema, {"sizes": _listed(self.sizes.tolist())}
        metric = self._state.get("metric", schema.metric)
        if metric := metric or ("euclidean" if "centers" in self._state else None):
            context["metric"] = repr(metric)
        if schema.standardize or "scales" in self._state:
            context["standardize"] = "True"
        if metric in ("precomputed", "affinity") or not schema.n_columns:
            return context
        if schema.columns is None:
            return context | {"n_columns": str(schema.n_columns)}
        return context | {"columns": _listed(schema.columns)}

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.labels, dtype) if copy else np.asarray(self.labels, dtype)

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[np.int32]:
        return iter(self.labels)

    def __getitem__(self, index: Any) -> Any:
        return self.labels[index]

    def __eq__(self, other: Any) -> Flags:  # type: ignore[override]
        return cast(Flags, self.labels == other)

    def __ne__(self, other: Any) -> Flags:  # type: ignore[override]
        return cast(Flags, self.labels != other)

    def __lt__(self, other: Any) -> Flags:
        return cast(Flags, self.labels < other)

    def __le__(self, other: Any) -> Flags:
        return cast(Flags, self.labels <= other)

    def __gt__(self, other: Any) -> Flags:
        return cast(Flags, self.labels > other)

    def __ge__(self, other: Any) -> Flags:
        return cast(Flags, self.labels >= other)


class Model(Clustering):
    """A clustering that can also label new rows."""

    __slots__ = ()
    #: Gives new rows as ``_predict`` takes them.
    _read_later: ClassVar[Any] = staticmethod(Schema.read)

    def predict(
        self, X: Data, *, n_threads: int | None = None, progress: bool | None = None
    ) -> Labels:
        """The cluster of each new row. A table's columns are matched by name.

        With a precomputed metric, ``X`` holds the distances from new rows to all training rows.
        """
        with Runner("predict", n_threads, progress) as runner:
            return self._predict(self._read_later(self._schema, X), runner)

    def _predict(self, matrix: Any, runner: Runner) -> Labels:
        raise NotImplementedError


def warn_if_fewer(name: str, state: State, k: int) -> None:
    """Call this directly from the public function, so that the warning points at its caller."""
    if (found := state["n_clusters"]) < k:
        message = (
            f"{name} found {found} clusters for k={k}: X has no more distinct rows with weight"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
