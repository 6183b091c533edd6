"""k-prototypes: k-means for tables of numbers and categories, with gaps."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _arguments, _fast_cluster, _input
from .._input.gower import Encoding, Gower
from .._results.base import Field, Model, warn_if_fewer, warn_if_unconverged
from .._results.table import Table
from .._runner import Runner
from .._types import Data, Floats, Labels, Matrix, State
from .kmeans import MAX_ITER

_TIME_TYPES = {"dates": "M8[us]", "durations": "m8[us]"}


class KPrototypesResult(Model, kind="kprototypes"):
    """The result of :func:`kprototypes`. It keeps no rows."""

    __slots__ = ()

    cost = Field[float]("The weighted sum of the rows' distances to their prototypes.")
    balance = Field[float](
        "The squared difference, in variances of a number, that costs as much as another category."
    )
    n_iter = Field[int]("The updates of the prototypes in the final run.")
    converged = Field[bool]("False if that run stopped at ``max_iter``.")

    @property
    def prototypes(self) -> Table:
        """One row for each cluster: its means and commonest categories, in the units of ``X``.

        An ordered column shows the level nearest to the mean. A cell is missing if no row of the
        cluster has a value there.
        """
        schema, table = self._schema, dict[str, NDArray[Any]]()
        if self._state["prototypes"].shape != (self.n_clusters, schema.n_columns):
            raise ValueError("the model must have a prototype for each cluster and column")
        for at, values in enumerate(self._state["prototypes"].T):
            name = stem = str(schema.features[at]) if schema.features else f"x{at}"
            copy = 1
            while name in table:
                copy += 1
                name = f"{stem}_{copy}"
            # A model that was fitted in Rust has only numbers.
            if schema.encodings is not None:
                values = _decoded(values, schema.encodings[at], (schema.origins or {at: 0})[at])
            table[name] = values
        return Table(table)

    def _predict(self, matrix: Matrix, runner: Runner) -> Labels:
        return _fast_cluster.kprototypes_predict(self._state, matrix, runner)

    def _describe(self) -> dict[str, object]:
        return super()._describe() | {"cost": self.cost, "n_iter": self.n_iter}


def _decoded(values: Floats, encoding: Encoding, origin: int) -> NDArray[Any]:
    """What the numbers of one column stand for."""
    if encoding.unit in _TIME_TYPES:
        with np.errstate(all="ignore"):
            times = np.round(values * 1e6).astype("m8[us]") + np.timedelta64(origin, "s")
        return np.asarray(times).view(_TIME_TYPES[encoding.unit])
    if encoding.unit is not None:
        return values + float(origin)
    cells = np.full(len(values), None, object)
    for at in np.flatnonzero(~np.isnan(values)):
        if not -0.5 < values[at] < len(encoding.categories) - 0.5:
            raise ValueError(f"the model's prototypes have the unknown category {values[at]}")
        cells[at] = encoding.categories[round(values[at])]
    return cells


def _without_unused_categories(state: State, schema: _input.Schema) -> _input.Schema:
    """A column that counts for nothing, such as an id, need not keep a category for every row."""
    encodings, weights = list(schema.encodings or ()), list(schema.gower_weights or ())
    for at in np.flatnonzero(state["column_weights"] == 0):
        if encodings[at].type != "nominal" or encodings[at].unit is not None:
            continue
        codes = state["prototypes"][:, at]
        is_shown = ~np.isnan(codes)
        kept, codes[is_shown] = np.unique(codes[is_shown], return_inverse=True)
        categories = tuple(encodings[at].categories[int(code)] for code in kept)
        encodings[at], weights[at] = encodings[at]._replace(categories=categories), 0.0
        state["prototype_centers"][:, at] = np.nan_to_num(codes)
    return replace(schema, encodings=tuple(encodings), gower_weights=tuple(weights))


def kprototypes(
    X: Data,
    k: int,
    *,
    types: Sequence[str] | Mapping[Any, str] | None = None,
    weights: Sequence[float] | Mapping[Any, float] | None = None,
    n_init: int = 1,
    max_iter: int = MAX_ITER,
    sample_weight: Data = None,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> KPrototypesResult:
    """Split a table of numbers and categories into ``k`` clusters, in time linear in its rows.

    A row's distance to a prototype adds 1 for each category that differs, and for each number its
    squared difference over ``balance`` times the column's variance, where the fit chooses
    ``balance`` to suit the table. Missing cells add nothing. On categories alone this is k-modes.
    A few numbers far beyond all others in their column are capped first, and a column with another
    category in every row is left out.

    Parameters
    ----------
    X : table, array or nested lists of shape (n, d), with any gaps.
    k : the number of clusters. With fewer distinct rows, there are fewer, and a warning.
    types : as in :class:`Gower`. Ordered levels count as numbers, and asymmetric binary values as
        categories.
    weights : what each column's part of the distance is multiplied by, as in :class:`Gower`.
    n_init : how many searches to run; the best is kept. One is usually enough.
    max_iter : the most updates of the prototypes in the final run.
    sample_weight : non-negative, of shape (n,). A row of weight 0 is labelled but shapes nothing.
    seed : fixes every random choice, at any thread count.
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Examples
    --------
    >>> X = {"age": [20, 22, None, 60, 64], "plan": ["free", "free", "free", "paid", None]}
    >>> fit = kprototypes(X, 2)
    >>> fit.prototypes
    age  plan
     21  free
     62  paid
    >>> fit.predict({"age": 55, "plan": "trial"})
    array([1], dtype=int32)
    """
    fit = fit_kprototypes(
        X,
        k,
        types=types,
        weights=weights,
        n_init=n_init,
        max_iter=max_iter,
        sample_weight=sample_weight,
        seed=seed,
        n_threads=n_threads,
        progress=progress,
    )
    warn_if_unconverged("kprototypes", fit._state)
    warn_if_fewer("kprototypes", fit._state, k)
    return fit


def fit_kprototypes(
    X: Data,
    k: int,
    *,
    types: Sequence[str] | Mapping[Any, str] | None = None,
    weights: Sequence[float] | Mapping[Any, float] | None = None,
    n_init: int = 1,
    max_iter: int = MAX_ITER,
    sample_weight: Data = None,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> KPrototypesResult:
    """The fit behind :func:`kprototypes`. It never warns."""
    options = {
        "k": _arguments.count("k", k, least=1),
        "n_init": _arguments.count("n_init", n_init, least=1),
        "max_iter": _arguments.count("max_iter", max_iter),
        "seed": _arguments.seed(seed),
    }
    matrix, schema, _ = _input.read(X, Gower(types, weights))
    with Runner("kprototypes", n_threads, progress) as runner:
        state = _fast_cluster.kprototypes(
            matrix,
            types=[encoding.type for encoding in schema.encodings or ()],
            weights=schema.gower_weights,
            sample_weight=_input.read_weights(sample_weight),
            runner=runner,
            **options,
        )
    return KPrototypesResult(state, _without_unused_categories(state, schema))
