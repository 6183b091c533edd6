"""Hierarchies built from the top: DIANA and monothetic splitting."""

import warnings
from collections.abc import Hashable
from typing import Any, Literal

import numpy as np

from .. import _arguments, _fast_cluster, _input
from .._input import two_valued
from .._input.values import from_json, to_json
from .._results.base import ConvergenceWarning, Field, Model
from .._results.dendrogram import Dendrogram
from .._runner import Runner
from .._types import Data, Labels


class DianaResult(Dendrogram, kind="diana"):
    """The result of :func:`diana`: a dendrogram whose heights are diameters."""

    __slots__ = ()

    coefficient = Field[float](
        "The mean over rows of 1 - (diameter of the row's last cluster) / (diameter of all rows). "
        "Near 1 means clear structure."
    )

    def _describe(self) -> dict[str, object]:
        return super()._describe() | {"coefficient": self.coefficient}


def diana(
    X: Data,
    *,
    metric: _input.Metric = None,
    standardize: bool = False,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> DianaResult:
    """Split the rows from the top down, until each is alone.

    The row farthest on average from the others starts a splinter group, and rows move over one at
    a time while they are nearer to it than to the rest. A split's height is the diameter of the
    cluster that it divides. Time is about O(n² d) and memory O(n d).

    Parameters
    ----------
    X : array or table of shape (n, d), or distances (square or condensed).
    metric : a metric's name, or a ``Gower``. None means Euclidean.
    standardize : give each column unit variance first.
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Examples
    --------
    >>> tree = diana([[0], [1], [8], [10]])
    >>> tree.cut(k=2).labels
    array([0, 0, 1, 1], dtype=int32)
    >>> tree.Z[:, 2], tree.coefficient
    (array([ 1.,  2., 10.]), 0.85)
    """
    matrix, schema, metric_spec = _input.read_any(
        X, metric, standardize=standardize, allow_one_feature=False
    )
    with Runner("diana", n_threads, progress) as runner:
        state = _fast_cluster.diana(
            matrix, metric_spec, _arguments.flag("standardize", standardize), runner
        )
    return DianaResult(state, schema)


class MonotheticResult(Model, kind="monothetic"):
    """The result of :func:`monothetic`. It keeps the questions and each column's two values."""

    __slots__ = ()

    @property
    def rules(self) -> list[list[tuple[Hashable, Any]]]:
        """For each cluster, its ``(column, value)`` tests from the root.

        A column is its name, or its index for an array.
        """
        values = self._values()
        names = self._schema.features or range(len(values))
        tests = [
            [(name, value) for value in pair] for name, pair in zip(names, values, strict=True)
        ]
        paths = _fast_cluster.monothetic_rules(self._state, len(values))
        return [[tests[column][answer] for column, answer in path] for path in paths]

    def predict(
        self, X: Data, *, n_threads: int | None = None, progress: bool | None = None
    ) -> Labels:
        """The cluster that the rules give each new row. A table's columns are matched by name.

        Columns that the rules ask about must hold the values of the fit.
        """
        asked = set(np.unique(np.ravel(self._state.get("questions", ()))[::3]).tolist())
        answers = two_valued.read_answers(X, self._schema, self._values(), asked)
        with Runner("predict", n_threads, progress) as runner:
            return _fast_cluster.monothetic_predict(self._state, answers, runner)

    def _values(self) -> list[two_valued.Pair]:
        stored = self._state.get("values")
        pairs = from_json(stored) if isinstance(stored, list) else ()
        if (
            not isinstance(pairs, tuple)
            or len(pairs) != self._schema.n_columns
            or not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs)
        ):
            raise ValueError("the model must list two values for each column")
        return list(pairs)


def monothetic(
    X: Data,
    k: int | None = None,
    *,
    max_depth: int | None = None,
    criterion: Literal["chi2", "mona"] = "chi2",
    n_threads: int | None = None,
    progress: bool | None = None,
) -> MonotheticResult:
    """Split rows of two-valued columns by one column at a time, so that each cluster has a rule.

    A cluster is split on the column with the largest summed association with the others, ties to
    the first. With neither limit, it goes on until each cluster's rows are identical. Clusters are
    numbered by their first row. A level of the tree takes O(n d² / 64) time.

    Parameters
    ----------
    X : array or table of shape (n, d). Columns may have any dtype, but at most two values each.
    k : the most clusters. The one with the strongest split is split next.
    max_depth : the most tests in a rule.
    criterion : "chi2" (uncorrected chi-square) or "mona" (``|ad - bc|``).
    n_threads : the most threads to use. None means all usable cores.
    progress : show a bar always (True), never (False), or once an interactive call is slow.

    Examples
    --------
    >>> animals = [["fur", True], ["fur", True], ["scales", False], ["scales", True]]
    >>> fit = monothetic(animals)
    >>> fit.labels
    array([0, 0, 1, 2], dtype=int32)
    >>> fit.rules
    [[(0, 'fur')], [(0, 'scales'), (1, False)], [(0, 'scales'), (1, True)]]
    """
    k = None if k is None else _arguments.count("k", k, least=1)
    max_depth = None if max_depth is None else _arguments.count("max_depth", max_depth)
    criterion_name = _arguments.text("criterion", criterion)
    cells, schema, values = two_valued.read(X)
    with Runner("monothetic", n_threads, progress) as runner:
        state = _fast_cluster.monothetic(cells, k, max_depth, criterion_name, runner)
    state["values"] = to_json(tuple(values(state["values"])))
    if k is not None and state["n_clusters"] < k and max_depth is None:
        message = f"monothetic found only {state['n_clusters']} distinct rows, but k is {k}"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return MonotheticResult(state, schema)
