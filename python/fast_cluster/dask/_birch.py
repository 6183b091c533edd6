"""BIRCH: a tree for each block, and the trees merged."""

from .. import _arguments, _fast_cluster
from .._methods.birch import (
    BRANCHING,
    MAX_SUBCLUSTERS,
    BirchResult,
    tree_options,
    warn_if_few_subclusters,
)
from .._runner import Runner
from .._types import Data, State
from ._blocks import Block, Blocks
from ._result import DaskResult


def _grow_tree(block: Block, options: State) -> State:
    tree = _fast_cluster.CfTree(options)
    return tree.updated(block.matrix(), block.weights, block.place.runner()).to_state()


def _merged(states: list[State], runner: Runner) -> _fast_cluster.CfTree:
    tree = _fast_cluster.CfTree.from_state(states[0])
    for state in states[1:]:
        tree.merge(_fast_cluster.CfTree.from_state(state), runner)
    return tree


def _merge_trees(states: list[State]) -> State:
    return _merged(states, Runner("merge", 1, False)).to_state()


def birch(
    X: Data,
    k: int | None = None,
    *,
    threshold: float = 0.0,
    max_subclusters: int | None = MAX_SUBCLUSTERS,
    criterion: str = "diameter",
    branching: int = BRANCHING,
    sample_weight: Data = None,
    standardize: bool = False,
    seed: int = 0,
    n_threads: int | None = None,
    progress: bool | None = None,
) -> DaskResult:
    """:func:`fast_cluster.birch` on a Dask array or frame.

    One pass checks the rows, and a second builds a tree for each block. The merged tree has the
    totals of the one in memory, though not the same subclusters.

    Examples
    --------
    >>> import dask.array as da
    >>> birch(da.from_array([0, 9, 1, 8], chunks=2), threshold=2.0).tree.centers.ravel()
    array([0.5, 8.5])
    """
    options = tree_options(threshold, max_subclusters, criterion, branching)
    empty, seed = _fast_cluster.CfTree(options), _arguments.seed(seed)
    k = None if k is None else _arguments.count("k", k, least=1)
    with Runner("birch", n_threads, progress) as runner, Blocks(X, runner) as blocks:
        blocks.survey(standardize, {"sample_weight": sample_weight})
        if k is not None:
            empty.check_k(k, sum(blocks.sizes))
        if blocks.scales is not None:
            options["scales"] = blocks.scales
        runner.report("building trees", 0, 0)
        graph = blocks.graph()
        trees = graph.fold(_merge_trees, blocks.map(graph, _grow_tree, options))
        state = _merged(blocks.scheduler.run(graph, trees)[0], runner).finish(k, seed, runner)
    warn_if_few_subclusters(state, k)
    model = BirchResult(state, blocks.schema)
    return DaskResult._of(model, blocks)
