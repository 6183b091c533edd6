"""k-means, fuzzy c-means and mixtures: Rust's loops, with a round of Dask tasks for each pass."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from .. import _arguments, _fast_cluster
from .._methods.fuzzy import FUZZY_TOL, FuzzyResult, fuzzy_options, warn_if_merged
from .._methods.gmm import (
    GMM_REG,
    GMM_TOL,
    GmmResult,
    gmm_settings,
    read_prior,
    read_start,
    warn_if_collapsed,
)
from .._methods.kmeans import KMEANS_TOL, MAX_ITER, KMeansResult, kmeans_options
from .._results.base import Clustering, warn_if_fewer, warn_if_unconverged
from .._runner import Runner
from .._types import Data
from ._blocks import Block, Blocks, is_dask, on_block
from ._result import DaskResult

#: The most passes that build on each other, which bounds the work to replace a lost worker.
#: Starting afresh costs about as much as ten late steps of k-means.
MOST_REMEMBERED = 64


class Progress:
    """A block's reply, with the native state that makes the next one cheap.

    To Dask this is an ordinary value. The state cannot be copied, so the next step takes it over,
    and a step that finds it gone replays the requests. Either way the bits are the same.
    """

    def __init__(self, reply: bytes, requests: tuple[bytes, ...], n_bytes: int) -> None:
        self.reply, self.requests, self.n_bytes = reply, requests, n_bytes
        self.states: list[_fast_cluster.BlockResponder] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Progress, (self.reply, self.requests, self.n_bytes)

    def __sizeof__(self) -> int:
        return self.n_bytes


def _step(block: Block, request: bytes, last: Progress | None) -> Progress:
    place, runner = block.place, block.place.runner()
    last = last or Progress(b"", (), 0)
    try:
        responder = last.states.pop()
    except IndexError:
        start = {} if block.labels is None else read_start(block.labels, place.schema)
        responder = _fast_cluster.BlockResponder(
            (block.matrix(), block.weights, start.get("init_labels")),
            place.scales,
            (place.n_rows_before or 0, place.n_present_before),
            runner,
        )
        for earlier in last.requests:
            responder.answer(earlier, runner)
    reply, remembers = responder.answer(request, runner)
    n_bytes = len(block.rows) * (4 * place.schema.n_columns + 44)
    progress = Progress(reply, (*last.requests, request) if remembers else (), n_bytes)
    progress.states.append(responder)
    return progress


def _answer(block: Block, request: bytes) -> bytes:
    return _step(block, request, None).reply


class Source:
    """Surveyed blocks as the native loops see them."""

    def __init__(self, blocks: Blocks) -> None:
        self.summary, self._blocks = blocks.summary, blocks
        self._request_sizes: list[int] = []
        # Each block keeps its requests, which must stay small beside its rows.
        self._room = max(1 << 20, 2 * max(blocks.sizes) * blocks.schema.n_columns)

    def ask(self, request: bytes) -> bytes:
        """One pass."""
        blocks, graph = self._blocks, self._blocks.graph()
        steps: list[TaskRef] = []
        if blocks.is_resident:
            held, sizes = blocks.interim, self._request_sizes
            if len(sizes) >= MOST_REMEMBERED or sum(sizes) > self._room:
                held, sizes = {}, []
            self._request_sizes = [*sizes, len(request)]
            graph.tasks.update(held)
            earlier: Sequence[TaskRef | None] = [*map(TaskRef, held)] or [None] * len(blocks)
            for block, last in zip(blocks.tasks(), earlier, strict=True):
                steps.append(graph.add(on_block, _step, block, request, last, name="step"))
            replies = [graph.add(attrgetter("reply"), step, name="reply") for step in steps]
        else:
            replies = blocks.map(graph, _answer, request)
        replies = graph.fold(_fast_cluster.merge_replies, replies)
        return _fast_cluster.merge_replies(blocks.advance(graph, replies, hold=steps))


def _refuse_in_memory_options(method: str, allow_missing: bool, **limits: int | None) -> None:
    given = ["allow_missing"] if _arguments.flag("allow_missing", allow_missing) else []
    given += [name for name, size in limits.items() if size is not None]
    if given:
        raise ValueError(
            f"{given[0]} is not available under Dask: call fast_cluster.{method} on rows in "
            "memory, such as a sample"
        )


def kmeans(
    X: Data,
    k: int,
    *,
    init: str | Data = "k-means++",
    n_init: int = 1,
    refine: bool | None = None,
    max_iter: int = MAX_ITER,
    tol: float = KMEANS_TOL,
    metric: str | None = "euclidean",
    sample_weight: Data = None,
    standardize: bool = False,
    allow_missing: bool = False,
    min_size: int | None = None,
    max_size: int | None = None,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> DaskResult:
    """:func:`fast_cluster.kmeans` on a Dask array or frame.

    Seeding and refinement run on a weighted sample, which takes two passes to draw. Each of Lloyd's
    steps is then one pass, in which a block returns O(k d) numbers. ``allow_missing``,
    ``min_size`` and ``max_size`` are refused.

    Examples
    --------
    >>> import dask.array as da
    >>> fit = kmeans(da.from_array([0, 2, 10, 12], chunks=3), 2, init=[0, 10])
    >>> fit.centers.ravel(), fit.labels.compute()
    (array([ 1., 11.]), array([0, 0, 1, 1], dtype=int32))
    """
    _refuse_in_memory_options("kmeans", allow_missing, min_size=min_size, max_size=max_size)
    with Runner("kmeans", n_threads, progress) as runner, Blocks(X, runner) as blocks:
        options = kmeans_options(
            blocks.schema, k, init, n_init, refine, max_iter, tol, metric, standardize, seed
        )
        blocks.survey(standardize, {"sample_weight": sample_weight})
        state = _fast_cluster.remote_kmeans(Source(blocks), **options, runner=runner)
    warn_if_unconverged("kmeans", state)
    warn_if_fewer("kmeans", state, k)
    return DaskResult._of(KMeansResult(state, blocks.schema), blocks)


def fuzzy_cmeans(
    X: Data,
    k: int,
    *,
    m: float | None = None,
    init: str | Data = "k-means++",
    max_iter: int = MAX_ITER,
    tol: float = FUZZY_TOL,
    sample_weight: Data = None,
    standardize: bool = False,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> DaskResult:
    """:func:`fast_cluster.fuzzy_cmeans` on a Dask array or frame. ``memberships`` is lazy.

    Each step is one pass, in which a block returns O(k d) numbers.

    Examples
    --------
    >>> import dask.array as da
    >>> fit = fuzzy_cmeans(da.from_array([0, 1, 5, 9, 10], chunks=3), 2, init=[0, 10])
    >>> fit.memberships[:, 0].compute().round(2)
    array([0.99, 1.  , 0.5 , 0.  , 0.01])
    """
    with Runner("fuzzy_cmeans", n_threads, progress) as runner, Blocks(X, runner) as blocks:
        options = fuzzy_options(blocks.schema, k, m, init, max_iter, tol, standardize, seed)
        blocks.survey(standardize, {"sample_weight": sample_weight})
        state = _fast_cluster.remote_fuzzy_cmeans(Source(blocks), **options, runner=runner)
    warn_if_unconverged("fuzzy_cmeans", state)
    warn_if_fewer("fuzzy_cmeans", state, k)
    warn_if_merged(state)
    return DaskResult._of(FuzzyResult(state, blocks.schema), blocks, memberships="predict_proba")


def gmm(
    X: Data,
    k: int,
    *,
    covariance: str = "full",
    prior: str | None = None,
    allow_missing: bool = False,
    init: str | Data = "kmeans",
    n_init: int = 1,
    reg: float = GMM_REG,
    max_iter: int = MAX_ITER,
    tol: float = GMM_TOL,
    sample_weight: Data = None,
    standardize: bool = False,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> DaskResult:
    """:func:`fast_cluster.gmm` on a Dask array or frame. Labels in ``init`` may be a Dask array.

    Each step is one pass, in which a block returns O(k d²) numbers, or O(k d) for diagonal and
    spherical covariances. ``allow_missing`` is refused.

    Examples
    --------
    >>> import dask.array as da
    >>> gmm(da.from_array([0, 1, 2, 10, 11, 12], chunks=4), 2).weights
    array([0.5, 0.5])
    """
    _refuse_in_memory_options("gmm", allow_missing)
    if isinstance(init, DaskResult) and isinstance(init._state.get("model"), GmmResult):
        init = init.model
    elif isinstance(init, Clustering) and not isinstance(init, GmmResult):
        init = init.labels
    with Runner("gmm", n_threads, progress) as runner, Blocks(X, runner) as blocks:
        start = {"init_labels": init} if is_dask(init) else read_start(init, blocks.schema)
        # The labels go to the blocks, and an empty array tells the loop that they have them.
        if (labels := start.get("init_labels")) is not None:
            start["init_labels"] = np.empty(0, np.int32)
        k = _arguments.count("k", k, least=1)
        others = start | {"prior": read_prior(prior)}
        settings = gmm_settings(covariance, n_init, reg, max_iter, tol, standardize, seed, others)
        blocks.survey(standardize, {"sample_weight": sample_weight, "init": labels})
        state = _fast_cluster.remote_gmm(Source(blocks), k, settings, runner)
    warn_if_unconverged("gmm", state)
    if prior is None:
        warn_if_fewer("gmm", state, k)
    warn_if_collapsed(state)
    return DaskResult._of(GmmResult(state, blocks.schema), blocks)
