"""What a loaded result must satisfy for Python's side of it to be safe.

The crate has checked the entries that it knows, which leaves those that only Python uses.
"""

import inspect
from typing import Any, get_args, get_origin

import numpy as np

from .base import Field, Result


def check_result(result: Result) -> None:
    for name, member in inspect.getmembers_static(type(result)):
        if isinstance(member, Field):
            [declared] = get_args(vars(member)["__orig_class__"])
            if not _is_a(result._state[name], declared):
                raise ValueError(f"its {name} has the wrong type")
    repr(result)


def _is_a(value: object, declared: Any) -> bool:
    """Whether a value has a field's declared type, as far as that is a class or a dtype."""
    origin = get_origin(declared) or declared
    if origin is np.ndarray:
        [scalar] = get_args(get_args(declared)[1])
        scalar = get_origin(scalar) or scalar
        return isinstance(value, np.ndarray) and np.issubdtype(value.dtype, scalar)
    if origin in (int, float, bool):
        return type(value) is origin or (origin is float and type(value) is int)
    is_class = origin in (str, list) or (isinstance(origin, type) and issubclass(origin, Result))
    return not is_class or isinstance(value, origin)
