"""Imports go one way, including those inside functions."""

import ast
import graphlib
from pathlib import Path

import fast_cluster as fc

PACKAGE = Path(fc.__file__).parent
MODULES = {path.relative_to(PACKAGE).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")}


def imports_of(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            source = (*module[: -node.level], *(node.module.split(".") if node.module else ()))
            for name in node.names:
                inner = (*source, name.name)
                options = inner, (*inner, "__init__"), source, (*source, "__init__")
                if name.name != "_fast_cluster":
                    yield from [option for option in options if option in MODULES][:1]


def test_no_modules_and_no_folders_import_each_other():
    modules = {module: set(imports_of(module)) for module in MODULES}
    folders = {}
    for module, imported in modules.items():
        folders.setdefault(module[0], set()).update(
            other[0] for other in imported if other[0] != module[0]
        )
    assert {"_input", "_plot", "_storage"} <= folders["_results"]
    for graph in modules, folders:
        graphlib.TopologicalSorter(graph).prepare()
