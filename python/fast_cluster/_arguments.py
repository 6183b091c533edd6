"""Turning scalar arguments into plain Python values. Rust checks their ranges."""

import numbers

import numpy as np

_LARGEST_COUNT = 2**63 - 1


def _wrong_type(name: str, expected: str, value: object) -> TypeError:
    return TypeError(f"{name} must be {expected}, but is {value!r} ({type(value).__name__})")


def real(name: str, value: object) -> float:
    if type(value) is float:
        return value
    if isinstance(value, bool) or not isinstance(value, (int, numbers.Real)):
        raise _wrong_type(name, "a number", value)
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large for a float") from None


def count(name: str, value: object, *, least: int = 0, most: int = _LARGEST_COUNT) -> int:
    """A whole number that fits Rust's unsigned types."""
    if type(value) is int and least <= value <= most:
        return value
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)):
        raise _wrong_type(name, "an integer", value)
    if value < least:
        raise ValueError(f"{name} must be at least {least}, but is {value}")
    if value > most:
        raise ValueError(f"{name} must be at most {most}, but is {value}")
    return int(value)


def seed(value: object, name: str = "seed") -> int:
    return count(name, value, most=2**64 - 1)


def flag(name: str, value: object) -> bool:
    if type(value) is bool:
        return value
    if not isinstance(value, np.bool_):
        raise _wrong_type(name, "True or False", value)
    return bool(value)


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise _wrong_type(name, "a string", value)
    return value
