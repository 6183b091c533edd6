"""What a row of the race is made of."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike

from race.data import Source
from race.job import Job
from race.quality import Quality

OURS = "fast_cluster"


@dataclass(frozen=True)
class Call:
    """`run` is timed. `answer` then turns its result into the array that is scored."""

    run: Callable[[], Any]
    answer: Callable[[Any], ArrayLike] = lambda result: result


@dataclass(frozen=True)
class SelfTimed:
    """The result of a `run` in another program, whose start-up must not count against it."""

    result: Any
    seconds: float
    peak_mb: float


@dataclass(frozen=True)
class Contender:
    """`prepare` imports and sets up, untimed, in a process of the contender's own."""

    name: str
    prepare: Callable[[Job], Call]
    environment: Mapping[str, str] = field(default_factory=dict)


def contender(name: str, **environment: str) -> Callable[[Callable[[Job], Call]], Contender]:
    """Decorate a `prepare` function."""
    return lambda prepare: Contender(name, prepare, environment)


@dataclass(frozen=True)
class Row:
    """One job, and what our side must achieve on it.

    `target` is the least ratio of the fastest rival's time to ours. The rivals are `peers`, or
    for a scaling check `baseline`, which is our own code on a smaller input or fewer threads.
    """

    name: str
    make_job: Callable[[Source], Job]
    ours: Contender
    peers: Sequence[Contender] = ()
    target: float | None = None
    quality: Quality | None = None
    baseline: Contender | None = None
    memory_limit_mb: float | None = None

    def contenders(self) -> list[Contender]:
        return [self.ours, *self.peers, *([self.baseline] if self.baseline else [])]
