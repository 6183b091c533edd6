"""Moving records between tasks, from any source to any target.

Sending from each of n sources to each of n targets would take n² tasks. So records move in stages,
as in a radix sort, each of which settles one digit of their target.
"""

import math
from collections import defaultdict
from operator import getitem
from typing import Any, TypeAlias

import numpy as np
from dask.task_spec import List, TaskRef
from numpy.typing import NDArray

from ._graph import Graph

#: Arrays of equal length by name, of which "targets" says where each record goes.
Records: TypeAlias = dict[str, NDArray[Any]]

#: The most targets of one task. More makes more tasks, and fewer stages that move every record.
FAN_OUT = 32


def take(records: Records, chosen: NDArray[np.intp]) -> Records:
    return {name: values.take(chosen, axis=0) for name, values in records.items()}


def _split(records: Records, unit: int, base: int) -> list[Records]:
    digits = (records["targets"] // unit % base).astype(np.uint8)
    ends = np.bincount(digits, minlength=base).cumsum()
    return [take(records, part) for part in np.split(digits.argsort(kind="stable"), ends[:-1])]


def _join(parts: list[Records]) -> Records:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def exchange(graph: Graph, sources: list[TaskRef], n_targets: int) -> list[TaskRef]:
    """Each target's records, in no particular order."""
    width = max(len(sources), n_targets)
    n_stages = math.ceil(math.log(width, FAN_OUT))
    base = next(base for base in range(1, FAN_OUT + 2) if base**n_stages >= width)
    holders = dict(enumerate(sources))
    for unit in (base**stage for stage in range(n_stages)):
        arrivals = defaultdict(list)
        for holder, records in holders.items():
            parts = graph.add(_split, records, unit, base)
            for digit in range(base):
                receiver = holder + (digit - holder // unit % base) * unit
                # The digits that are settled so far must be those of some target.
                if receiver % (unit * base) < n_targets:
                    arrivals[receiver].append(graph.add(getitem, parts, digit))
        holders = {receiver: graph.add(_join, List(*parts)) for receiver, parts in arrivals.items()}
    return [holders[target] for target in range(n_targets)]
