"""One module for each family, found automatically through its list `ROWS`.

Every worker imports them all, so a library is imported inside the contender that uses it.
"""

import importlib
import pkgutil

from race.row import Row


def all_rows() -> list[Row]:
    names = sorted(module.name for module in pkgutil.iter_modules(__path__))
    return [row for name in names for row in importlib.import_module(f"{__name__}.{name}").ROWS]
