"""Opening pickles from version 0.1.0, which name classes by the modules that they were in."""

import importlib
import sys

_METHODS = (
    "birch",
    "choose",
    "dbscan",
    "divisive",
    "fuzzy",
    "gmm",
    "hdbscan",
    "kmeans",
    "kmedoids",
)
_MOVED = {f"_{name}": f"_methods.{name}" for name in _METHODS} | {
    "_dendrogram": "_results.dendrogram",
    "_gower": "_input.gower",
    "_result": "_results.base",
    "_table": "_results.table",
}


def register_old_modules() -> None:
    for old, new in _MOVED.items():
        sys.modules[f"{__package__}.{old}"] = importlib.import_module(f".{new}", __package__)
