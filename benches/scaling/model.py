"""Replays the measuring mode's log on any number of threads.

Tasks go in order to the first thread that is free, as `Run` hands them out. A task that forks again
gets threads in proportion to its work. The model knows nothing of memory bandwidth, caches or
locks inside tasks.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

#: Waking threads and waiting for them, for each doubling of their number.
FORK_SECONDS = 4e-6
#: Taking a task from the queue under its lock, which threads cannot do side by side.
HANDOUT_SECONDS = 1.5e-7

#: Seconds by the place that spends them.
Blame = Counter[str]


@dataclass(slots=True)
class Task:
    """Serial work, and the forks within it."""

    serial: float = 0.0
    forks: list["Fork"] = field(default_factory=list)

    def work(self) -> float:
        return self.serial + sum(fork.work for fork in self.forks)

    def replay(self, n_threads: int, place: str) -> Blame:
        blame = Blame({place: self.serial})
        for fork in self.forks:
            blame.update(fork.replay(n_threads))
        return blame


@dataclass(slots=True)
class Fork:
    """`ordered` is the part of the tasks' work that only one of them can do at a time."""

    place: str
    tasks: list[Task] = field(default_factory=list)
    setup: float = 0.0
    ordered: float = 0.0
    work: float = 0.0

    def replay(self, n_threads: int) -> Blame:
        n_workers = min(n_threads, len(self.tasks))
        if n_threads == 1 or not self.work or not self.tasks:
            return Blame({self.place: self.work})
        blame, finishes = Blame(), [0.0] * n_workers
        for task in self.tasks:
            if task.forks:
                share = max(1, round(n_threads * task.work() / self.work))
                inner = task.replay(share, self.place)
                blame.update(inner)
                seconds = inner.total()
            else:
                blame[self.place] += (seconds := task.serial)
            heapq.heapreplace(finishes, finishes[0] + seconds)
        one_at_a_time = self.ordered + HANDOUT_SECONDS * len(self.tasks)
        elapsed = max(*finishes, one_at_a_time, (self.work - self.setup) / n_threads)
        scale = elapsed / (blame.total() or 1)
        blame = Blame({place: scale * seconds for place, seconds in blame.items()})
        blame[self.place] += self.setup + FORK_SECONDS * math.log2(n_workers)
        return blame


class Recording:
    """One call: the serial stretches of its own thread, and the forks between them."""

    def __init__(self, log: Iterable[tuple[str, str, float]]) -> None:
        self.serial, self.forks = Blame(), list[Fork]()
        #: For each place, how often it forked, and into how many tasks in all.
        self.n_forks, self.n_tasks = Counter[str](), Counter[str]()
        open_forks: list[Fork] = []
        phase, last_place, doing, before = "", "the start", "", None
        for kind, name, time in log:
            seconds, before = time - (before or time), time
            if not open_forks:
                until = name if kind == "fork" else f"phase {name}" if name else "the end"
                self.serial[f"serial from {last_place} to {until}"] += seconds
            elif doing == "setup" or not open_forks[-1].tasks:
                open_forks[-1].setup += seconds
            else:
                open_forks[-1].tasks[-1].serial += seconds
                open_forks[-1].ordered += seconds * (doing == "ordered")
            doing = kind
            if kind == "phase":
                phase = name
                last_place = last_place if open_forks else f"phase {name}" if name else last_place
            elif kind == "fork":
                fork = Fork(f"{name} ({phase})" if phase else name)
                (open_forks[-1].tasks[-1].forks if open_forks else self.forks).append(fork)
                open_forks.append(fork)
            elif kind == "task":
                open_forks[-1].tasks.append(Task())
            elif kind == "join":
                fork = open_forks.pop()
                fork.work = fork.setup + sum(task.work() for task in fork.tasks)
                self.n_forks[fork.place] += 1
                self.n_tasks[fork.place] += len(fork.tasks)
                last_place = fork.place.partition(" ")[0]

    def replay(self, n_threads: int) -> Blame:
        blame = self.serial.copy()
        for fork in self.forks:
            blame.update(fork.replay(n_threads))
        return blame
