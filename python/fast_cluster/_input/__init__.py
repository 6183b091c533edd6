"""The one input layer: from what users pass to the matrices that Rust reads."""

from .any_kind import AnyMatrix, read_any, read_later
from .arrays import as_floats, read_weights
from .schema import Schema, read_columns
from .training import Input, Metric, MetricSpec, read

__all__ = [
    "AnyMatrix",
    "Input",
    "Metric",
    "MetricSpec",
    "Schema",
    "as_floats",
    "read",
    "read_any",
    "read_columns",
    "read_later",
    "read_weights",
]
