"""Reading labels of any kind as the numbers that Rust takes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._input.arrays import as_cells, split_columns
from .._input.frames import as_frame
from .._results.base import Clustering, Result
from .._types import Data, Labels

_INT32 = np.iinfo(np.int32)


class CodedLabels(NamedTuple):
    #: -1 for noise.
    codes: Labels
    #: The label that each code stands for, in sorted order, or None if the codes are the labels.
    values: Sequence[Any] | None = None


def read_labels(labels: Data, name: str = "labels") -> CodedLabels:
    """A row labelled -1 or missing is noise."""
    if isinstance(labels, Clustering):
        labels = np.asarray(labels)
    elif isinstance(labels, Result):
        advice = ": cut it first, as in tree.cut(k=3)" if hasattr(labels, "cut") else ""
        raise TypeError(f"{name} must label rows, but is a {type(labels).__name__}{advice}")
    if frame := as_frame(name, labels):
        columns = frame.features(range(frame.n_columns))[0]
    else:
        columns = split_columns(name, as_cells(name, labels))
    if len(columns) != 1:
        raise ValueError(f"{name} must be one value a row, but has {len(columns)} columns")
    [column] = columns
    data = column.data
    are_integers = column.kind == "number" and data.dtype.kind in "iu"
    if are_integers and (
        np.can_cast(data.dtype, np.int32)
        or _INT32.min <= int(data.min(initial=0)) <= int(data.max(initial=0)) <= _INT32.max
    ):
        numbers = np.require(data, np.int32, ["C", "A"])
        return CodedLabels(numbers if column.mask is None else np.where(column.mask, -1, numbers))
    codes, values = column.coded()
    clusters = [-1 if value == -1 else code for code, value in enumerate(values)]
    return CodedLabels(np.array([*clusters, -1], np.int32)[codes], values)
