"""Pictures of results, drawn with Matplotlib."""

from .._extras import needs_extra

with needs_extra("plot", "plotting"):
    import matplotlib  # noqa: F401

from .canvas import detached_axes, write
from .curve import choice
from .graph import graph
from .heatmap import cells_of, heatmap
from .points import clusters
from .profile import fit_to_bars, profile
from .tree import dendrogram
from .valleys import reachability

__all__ = [
    "cells_of",
    "choice",
    "clusters",
    "dendrogram",
    "detached_axes",
    "fit_to_bars",
    "graph",
    "heatmap",
    "profile",
    "reachability",
    "write",
]
