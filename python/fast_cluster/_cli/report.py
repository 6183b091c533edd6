"""What the command says about the clusters that it found."""

from typing import Any

import numpy as np
import polars as pl

from .._results.base import Clustering
from .._results.layout import MOST_ROWS
from .._results.table import Table
from .._types import Floats
from .messages import counted, say

#: The rules of more clusters are no longer a short report.
_MOST_RULES = 12


def report(result: Any, clustering: Clustering, X: Any, weights: Floats | None) -> None:
    if hasattr(result, "best"):
        say(f"{result.table}\nChose k = {result.k}.")
    noise = int(np.count_nonzero(clustering.labels < 0))
    found = f"{counted(len(clustering), 'row')} in {counted(clustering.n_clusters, 'cluster')}"
    say(found + (f", with {noise:,} as noise (-1)." if noise else "."))
    if not len(clustering):
        return
    # The elements of vectors and of sparse rows mean little one by one.
    plain = [c for c in X if not c.dtype.is_nested()] if isinstance(X, pl.DataFrame) else []
    shown = pl.DataFrame(plain) if plain else np.empty((len(clustering), 0))
    say(repr(clustering.summary(shown, sample_weight=weights)))
    rules = getattr(result, "rules", [])
    largest = np.sort(np.argsort(-clustering.sizes, kind="stable")[:_MOST_RULES])
    for cluster in largest if rules else ():
        tests = " and ".join(_test(*test) for test in rules[cluster])
        say(f"Cluster {cluster}: {tests or 'every row'}")


def report_all(table: Table) -> None:
    """A screen at a time, since a repr leaves out the middle of a long table."""
    for first in range(0, max(table.n_rows, 1), MOST_ROWS):
        say(repr(type(table)({name: cells[first:][:MOST_ROWS] for name, cells in table.items()})))


def _test(column: object, value: object) -> str:
    return f"{column} = {value:.15g}" if isinstance(value, float) else f"{column} = {value}"
