"""Pairing a fit's labels with the rows that are handed to ``summary``, ``plot`` or a score."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from .._input import Schema, read_columns
from .._input.frames import Frame
from .._input.sparse import as_sparse, is_sparse
from .._input.sparse_columns import row_keys
from .._types import Data, Labels


def labels_for(
    X: Data, labels: Labels, schema: Schema, predict: Callable[[Data], Labels] | None
) -> Labels:
    """The labels in the order of ``X``, which holds any columns of the fitted rows.

    Rows that have moved are labelled again by ``predict``, or else refused.
    """
    order = schema.row_order
    is_kept = _is_kept(X, len(labels), schema)
    if is_kept:
        return labels
    if predict and (order is None or is_kept is False):
        with suppress(ValueError, TypeError):
            found = predict(X)
            # The fitted rows get their own labels. Other values would hardly give the same sizes.
            if np.array_equal(np.bincount(found + 1), np.bincount(labels + 1)):
                return found
    if is_kept is False:
        raise ValueError(
            "X has the fitted rows in another order: pass them in the order of the fit"
        )
    if isinstance(X, Frame) and X.n_rows == len(labels):
        check_index("X", X.index, schema)
    return labels


def check_index(name: str, index: Data, schema: Schema) -> None:
    if schema.row_order and schema.row_order.is_broken_by(index):
        raise ValueError(
            f"the index of {name} has the fitted rows in another order: pass them in the order of "
            f"the fit, or if they already are, pass {name}.reset_index(drop=True)"
        )


def _is_kept(X: Data, n_rows: int, schema: Schema) -> bool | None:
    if schema.row_order is None or not schema.row_order.marks.totals:
        return None
    names = None
    try:
        if is_sparse(X):
            columns = read_columns(row_keys(as_sparse("X", X)))[0]
        elif isinstance(X, Frame) and X.names and schema.columns:
            names, fitted = schema.features, set(map(str, schema.columns))
            shared = [at for at, name in enumerate(X.plain_names or ()) if str(name) in fitted]
            columns = X.features(shared, schema.widths is not None)[0]
        else:
            columns = read_columns(X, with_tuples=schema.widths is not None)[0]
    except (ValueError, TypeError):
        # The caller reads X again, and reports what concerns it.
        return None
    if not columns or len(columns[0]) != n_rows or n_rows == 0:
        return None
    return schema.row_order.is_kept_by(columns, names)
