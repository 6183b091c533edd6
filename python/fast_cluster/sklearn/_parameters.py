"""What each parameter may be. An estimator lists its rules, and checks them when it fits."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .. import _arguments


class ParameterError(ValueError, TypeError):
    """Both kinds of error, as scikit-learn's is."""


@dataclass(frozen=True, slots=True)
class Rule:
    wording: str
    allows: Callable[[Any], object]

    def __or__(self, other: "Rule") -> "Rule":
        first, second = self.allows, other.allows
        return Rule(f"{self.wording} or {other.wording}", lambda x: first(x) or second(x))


def _is_whole(value: object) -> bool:
    return isinstance(value, (int, np.integer)) and not isinstance(value, bool)


def whole(least: int) -> Rule:
    return Rule(f"an integer of at least {least}", lambda x: _is_whole(x) and x >= least)


def number(wording: str, allows: Callable[[Any], object]) -> Rule:
    return Rule(wording, lambda x: isinstance(x, (float, int, numbers.Real)) and allows(x))


def one_of(*names: str) -> Rule:
    return Rule(" or ".join(map(repr, names)), lambda x: isinstance(x, str) and x in names)


NONE = Rule("None", lambda x: x is None)
FLAG = Rule("True or False", lambda x: isinstance(x, (bool, np.bool_)))
CALLABLE = Rule("a callable", callable)
DICT = Rule("a dict", lambda x: isinstance(x, dict))
ARRAY = Rule(
    "an array",
    lambda x: not np.isscalar(x) and any(hasattr(x, name) for name in ("__len__", "__array__")),
)
POSITIVE = number("a positive finite number", lambda x: 0 < x < math.inf)
NON_NEGATIVE = number("a non-negative finite number", lambda x: 0 <= x < math.inf)
VERBOSE = whole(0) | FLAG
N_JOBS = NONE | Rule("an integer other than 0", lambda x: _is_whole(x) and x != 0)
MEMORY = NONE | Rule(
    "a folder or a joblib.Memory", lambda x: isinstance(x, str) or hasattr(x, "cache")
)


def check_enough_rows(name: str, k: Any, n_rows: int) -> int:
    if n_rows < k:
        raise ValueError(f"{name}={k} needs at least as many rows, but n_samples={n_rows}")
    return int(k)


def refuse(name: str, value: object) -> None:
    raise ValueError(f"{name}={value!r} would change the answer, and is not supported")


def draw_seed(random_state: Any) -> int:
    """An integer is the seed itself: making a ``RandomState`` takes longer than a small fit."""
    if isinstance(random_state, (int, numbers.Integral)):
        return _arguments.seed(random_state, "random_state")
    return int(check_random_state(random_state).randint(2**31 - 1))


def count_threads(n_jobs: int | None) -> int | None:
    """Only a positive ``n_jobs`` is a limit."""
    return None if n_jobs is None or n_jobs < 0 else n_jobs
