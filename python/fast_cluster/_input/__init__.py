"""The one input layer: from what users pass to the matrices that Rust reads."""

from .arrays import as_floats, read_weights
from .schema import Schema, read_columns
from .training import Input, Metric, MetricSpec, read

__all__ = [
    "Input",
    "Metric",
    "MetricSpec",
    "Schema",
    "as_floats",
    "read",
    "read_columns",
    "read_weights",
]
