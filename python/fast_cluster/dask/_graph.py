"""Building task graphs, and running them on whichever scheduler is current."""

# Dask leaves most of its functions unannotated.
# mypy: allow-untyped-calls

import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import dask
import dask.array as da
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.local import get_sync
from dask.task_spec import DataNode, List, Task, TaskRef
from numpy.typing import DTypeLike

from .. import _fast_cluster

#: The results that one task merges. More makes fewer tasks, each of which holds more at once.
FAN_IN = 8


def aligned(value: Any) -> Any:
    """A value with its arrays as Rust needs them. One that has travelled can start at any byte."""
    if type(value) is np.ndarray:
        return value if value.flags.aligned else value.copy()
    if type(value) is dict:
        return {name: aligned(each) for name, each in value.items()}
    if type(value) is list:
        return [aligned(each) for each in value]
    return value


def _call_aligned(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*map(aligned, arguments))


class Graph:
    """Dask's tasks by key. Arguments that are not tasks or references stay as they are."""

    def __init__(self, tasks: Mapping[Any, Any] | None = None) -> None:
        self.tasks = dict(tasks or {})
        self._token = uuid.uuid4().hex

    def _new_key(self, name: str) -> tuple[str, int]:
        return f"{name.strip('_')}-{self._token}", len(self.tasks)

    def add(self, function: Callable[..., Any], *arguments: Any, name: str = "") -> TaskRef:
        key = self._new_key(name or function.__name__)
        self.tasks[key] = Task(key, _call_aligned, function, *arguments)
        return TaskRef(key)

    def share(self, value: Any) -> TaskRef:
        """A value that travels to each worker once, however many tasks use it."""
        key = self._new_key("shared")
        self.tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def include(self, collection: Any) -> list[TaskRef]:
        """Adds the tasks of an array, frame or series, and returns its blocks of whole rows."""
        if isinstance(collection, da.Array) and collection.numblocks[1:] not in ((), (1,)):
            collection = collection.rechunk({1: -1})
        parts = collection.to_delayed()
        parts = parts if isinstance(parts, list) else parts.ravel().tolist()
        for tasks in {id(part.dask): part.dask for part in parts}.values():
            self.tasks.update(tasks)
        return [TaskRef(part.key) for part in parts]

    def fold(
        self, merge: Callable[..., Any], parts: list[TaskRef], *arguments: Any
    ) -> list[TaskRef]:
        """Merges neighbours in a fixed tree, until few enough are left for one last merge."""
        while len(parts) > FAN_IN:
            groups = (parts[first : first + FAN_IN] for first in range(0, len(parts), FAN_IN))
            parts = [self.add(merge, List(*group), *arguments) for group in groups]
        return parts

    def to_array(
        self,
        blocks: Sequence[Task],
        sizes: Sequence[float],
        tail: tuple[int, ...],
        dtype: DTypeLike,
    ) -> da.Array:
        """The lazy array whose blocks of rows these tasks compute. A size may be NaN."""
        name, tasks = f"fast-cluster-{uuid.uuid4().hex}", dict(self.tasks)
        for at, block in enumerate(blocks):
            key = (name, at, *(0 for _ in tail))
            tasks[key] = Task(key, _call_aligned, block.func, *block.args)
        chunks = (tuple(sizes), *((length,) for length in tail))
        return da.Array(tasks, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def _off_the_worker_pool() -> AbstractContextManager[object]:
    """A fit that is itself a task must free its thread, or its own tasks may never find one."""
    from distributed import get_worker, worker_client

    try:
        get_worker()
    except ValueError:
        return nullcontext()
    return worker_client()


class Scheduler:
    """The current scheduler, with what it has to offer."""

    def __init__(self, n_threads: int | None) -> None:
        self._get = get_scheduler() or dask.threaded.get
        owner = getattr(self._get, "__self__", None)
        self._client: Any = owner if hasattr(owner, "scheduler_info") else None
        self._options: dict[str, int] = {}
        #: The bytes that results may take, and whether they stay in the process that made them.
        self.memory = float(_fast_cluster.available_memory() or 0)
        self.keeps_objects = self._client is not None or self._get in (dask.threaded.get, get_sync)
        self._most_threads = self._n_slots = 1
        if self._client is not None:
            workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
            self.memory = sum(
                each["memory_limit"] or self.memory / len(workers) for each in workers
            )
            threads = [each["nthreads"] for each in workers] or [1]
            self._n_slots, self._most_threads = sum(threads), min(*threads, n_threads or threads[0])
        elif self._get is dask.threaded.get:
            self._most_threads = self._n_slots = self._options["num_workers"] = (
                n_threads or dask.config.get("num_workers", None) or _fast_cluster.default_threads()
            )

    def threads_per_task(self, n_tasks: int) -> int:
        """Dask runs a task on each core, so a task takes more only if there are too few tasks."""
        return max(1, min(self._most_threads, self._n_slots // n_tasks))

    def run(
        self, graph: Graph, fetch: Sequence[TaskRef] = (), hold: Sequence[TaskRef] = ()
    ) -> tuple[list[Any], dict[Any, Any]]:
        """The values of ``fetch``, and tasks that stand for the results of ``hold``.

        On a cluster the held results stay on the workers for as long as those tasks exist, and are
        computed again if a worker is lost.
        """
        keys = [each.key for each in (*hold, *fetch)]
        if self._client is None:
            values = list(self._get(graph.tasks, keys, **self._options))
            pairs = zip(keys[: len(hold)], values, strict=False)
            return values[len(hold) :], {key: DataNode(key, value) for key, value in pairs}
        futures = self._client.get(graph.tasks, keys, sync=False)
        held = {future.key: future for future in futures[: len(hold)]}
        try:
            with _off_the_worker_pool():
                return aligned(self._client.gather(futures[len(hold) :])), held
        except BaseException:
            self.release(held)
            raise
        finally:
            self.release(dict(enumerate(futures[len(hold) :])))

    def release(self, held: Mapping[Any, Any]) -> None:
        """Frees held results now, and not when the garbage collector next runs."""
        for future in held.values() if self._client is not None else ():
            future.release()
