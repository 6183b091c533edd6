"""Column names and categories as plain values: equal across table libraries, and fit for JSON."""

import datetime as dt
import math
from collections.abc import Callable, Hashable
from decimal import Decimal
from typing import Any

import numpy as np


def plain(value: object) -> Hashable:
    """The built-in value that stands for a name or a category. An unusual type becomes its text."""
    if value is None or type(value) in (str, int, bool, float, bytes, Decimal):
        return value
    if isinstance(value, (np.datetime64, np.timedelta64)):
        return plain(value.astype(f"{value.dtype.kind}8[us]").item())
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, dt.datetime):
        moment = dt.datetime.combine(value.date(), value.time())
        return moment - (value.utcoffset() or dt.timedelta())
    if isinstance(value, dt.date):
        return dt.datetime.combine(value, dt.time())
    if isinstance(value, dt.timedelta):
        return dt.timedelta(value.days, value.seconds, value.microseconds)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, (int, np.integer)):
        return int(value)
    return float(value) if isinstance(value, (float, np.floating)) else str(value)


def to_json(value: Hashable) -> Any:
    """A plain value as strict JSON. Types that JSON lacks become ``{tag: text}``."""
    if isinstance(value, tuple):
        return [to_json(part) for part in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, Decimal):
        return {"decimal": str(value)}
    if isinstance(value, dt.datetime):
        return {"datetime": value.isoformat()}
    if isinstance(value, dt.timedelta):
        return {"microseconds": str(value // dt.timedelta(microseconds=1))}
    return value


_PARSERS: dict[str, Callable[[str], Hashable]] = {
    "float": float,
    "bytes": bytes.fromhex,
    "decimal": Decimal,
    "datetime": dt.datetime.fromisoformat,
    "microseconds": lambda text: dt.timedelta(microseconds=int(text)),
}


def from_json(stored: object) -> Hashable:
    """The inverse of :func:`to_json`, for input that may be damaged."""
    if stored is None or isinstance(stored, (str, int, float)):
        return stored
    try:
        if isinstance(stored, list):
            return tuple(map(from_json, stored))
        if isinstance(stored, dict) and all(isinstance(text, str) for text in stored.values()):
            ((tag, text),) = stored.items()
            value = _PARSERS[tag](text)
            hash(value)  # A signalling NaN parses, but cannot be looked up.
            return value
    except (KeyError, ValueError, TypeError, ArithmeticError, RecursionError):
        pass
    raise ValueError("the model's schema holds a name or a category that cannot be read")
