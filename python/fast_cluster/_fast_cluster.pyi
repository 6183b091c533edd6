from collections.abc import Callable, Sequence
from typing import Any, BinaryIO, Protocol, Self, final

import numpy as np
from numpy.typing import NDArray

from ._input import AnyMatrix, MetricSpec
from ._methods.gmm import Settings
from ._runner import Runner
from ._types import Counts, Floats, Labels, Matrix, State

__version__: str

def available_memory() -> int | None: ...
def instruction_set() -> str: ...
def checksums(x: NDArray[Any]) -> tuple[list[int], list[int]]: ...
def default_threads() -> int: ...
def set_thread_limit(limit: int) -> None: ...
def dbscan(
    x: AnyMatrix,
    eps: float,
    min_pts: float,
    metric: MetricSpec,
    sample_weight: Floats | None,
    standardize: bool,
    runner: Runner,
) -> State: ...
def leiden(
    x: AnyMatrix,
    k: int | None,
    resolution: float | None,
    graph: tuple[int, MetricSpec, bool, bool],
    seed: int,
    runner: Runner,
) -> State: ...
def spectral(
    x: AnyMatrix, k: int, graph: tuple[int, MetricSpec, bool, bool], seed: int, runner: Runner
) -> State: ...
def graph_predict(state: State, x: AnyMatrix, runner: Runner, cache: PredictCache) -> Labels: ...
def dbscan_predict(
    state: State, x: AnyMatrix, runner: Runner, cache: PredictCache | None = None
) -> Labels: ...

@final
class PredictCache:
    def __new__(cls) -> PredictCache: ...

@final
class CfTree:
    def __new__(cls, options: State) -> CfTree: ...
    @staticmethod
    def from_state(state: State) -> CfTree: ...
    def to_state(self) -> State: ...
    def copy(self) -> CfTree: ...
    def updated(self, x: Matrix, sample_weight: Floats | None, runner: Runner) -> CfTree: ...
    def merge(self, other: CfTree, runner: Runner) -> None: ...
    def predict(self, x: Matrix, runner: Runner) -> Labels: ...
    def check_k(self, k: int, n_rows: int) -> None: ...
    def cluster(self, k: int, seed: int, runner: Runner) -> State: ...
    def finish(self, k: int | None, seed: int, runner: Runner) -> State: ...
    def threshold(self) -> float: ...
    def n_seen(self) -> int: ...
    def n_subclusters(self) -> int: ...
    def counts(self) -> Floats: ...
    def radii(self) -> Floats: ...
    def diameters(self) -> Floats: ...
    def square_sums(self) -> Floats: ...
    def centers(self) -> Floats: ...
    def linear_sums(self) -> Floats: ...

def birch(
    x: Matrix,
    k: int | None,
    tree_options: State,
    sample_weight: Floats | None,
    standardize: bool,
    seed: int,
    runner: Runner,
) -> State: ...

class _Source(Protocol):
    @property
    def summary(self) -> bytes: ...
    @property
    def ask(self) -> Callable[[bytes], bytes]: ...

def summarize_block(
    x: Matrix, sample_weight: Floats | None, standardize: bool, runner: Runner
) -> tuple[bytes, int]: ...
def merge_summaries(
    first: bytes, others: Sequence[bytes], runner: Runner
) -> tuple[bytes, Floats | None]: ...
def merge_replies(replies: Sequence[bytes]) -> bytes: ...

@final
class BlockResponder:
    def __new__(
        cls,
        arrays: tuple[Matrix, Floats | None, Labels | None],
        scales: Floats | None,
        before: tuple[int, int],
        runner: Runner,
    ) -> BlockResponder: ...
    def answer(self, request: bytes, runner: Runner) -> tuple[bytes, bool]: ...

def remote_kmeans(
    source: _Source,
    k: int,
    init: str | Floats,
    n_init: int,
    refine: bool | None,
    max_iter: int,
    tol: float,
    metric: str,
    standardize: bool,
    seed: int,
    runner: Runner,
) -> State: ...
def remote_fuzzy_cmeans(
    source: _Source,
    k: int,
    m: float,
    lower_m: bool,
    init: str | Floats,
    max_iter: int,
    tol: float,
    standardize: bool,
    seed: int,
    runner: Runner,
) -> State: ...
def remote_gmm(source: _Source, k: int, settings: Settings, runner: Runner) -> State: ...
def metric_name(name: str) -> str: ...
def single_cell(metric: str, eps: float, min_pts: float, standardize: bool) -> State: ...
def plan_cells(
    cells: State, sample: Matrix, multiplicities: Floats, most_rows: float, runner: Runner
) -> State: ...
def cell_copies(cells: State, x: Matrix, with_halo: bool, runner: Runner) -> State: ...
def label_cell(
    cells: State, cell: State, min_pts: float, runner: Runner
) -> tuple[State, bytes]: ...
def join_cells(reports: Sequence[bytes], runner: Runner) -> tuple[list[Labels], int]: ...
def settle_cell(
    cells: State, cell: State, numbers: Labels, runner: Runner
) -> tuple[Labels, State]: ...
def diana(x: AnyMatrix, metric: MetricSpec, standardize: bool, runner: Runner) -> State: ...
def monothetic(
    x: NDArray[Any], k: int | None, max_depth: int | None, criterion: str, runner: Runner
) -> State: ...
def monothetic_rules(state: State, n_columns: int) -> list[list[tuple[int, int]]]: ...
def monothetic_predict(state: State, x: NDArray[np.uint8], runner: Runner) -> Labels: ...
def fuzzy_cmeans(
    x: Matrix,
    k: int,
    m: float,
    lower_m: bool,
    init: str | Floats,
    max_iter: int,
    tol: float,
    sample_weight: Floats | None,
    standardize: bool,
    seed: int,
    runner: Runner,
) -> State: ...
def fuzzy_predict(state: State, x: Matrix, runner: Runner) -> Labels: ...
def fuzzy_predict_proba(state: State, x: Matrix, runner: Runner) -> Floats: ...
def gmm(x: Matrix, k: int, settings: Settings, runner: Runner) -> State: ...

@final
class Mixture:
    def __new__(cls, state: State, steps: Floats, runner: Runner) -> Self: ...
    def predict(self, x: Matrix, runner: Runner) -> Labels: ...
    def predict_proba(self, x: Matrix, runner: Runner) -> Floats: ...
    def score_samples(self, x: Matrix, runner: Runner) -> Floats: ...
    def impute(self, x: Matrix, runner: Runner) -> Floats: ...
    def sample(self, n: int, seed: int, runner: Runner) -> Floats: ...

def hdbscan(
    x: AnyMatrix,
    min_cluster_size: int,
    min_pts: float | None,
    metric: MetricSpec,
    selection: str,
    selection_eps: float,
    allow_single_cluster: bool,
    max_cluster_size: int | None,
    sample_weight: Floats | None,
    standardize: bool,
    literal_repeats: bool,
    runner: Runner,
) -> State: ...
def hdbscan_predict(
    state: State, x: AnyMatrix, runner: Runner, cache: PredictCache | None = None
) -> Labels: ...
def knn_graph(
    x: AnyMatrix,
    k: int,
    metric: MetricSpec,
    recall: float,
    standardize: bool,
    seed: int,
    runner: Runner,
) -> State: ...
def optics(
    x: AnyMatrix,
    min_pts: float,
    max_eps: float,
    xi: float,
    min_cluster_size: int | None,
    metric: MetricSpec,
    predecessor_correction: bool,
    literal_repeats: bool,
    sample_weight: Floats | None,
    standardize: bool,
    runner: Runner,
) -> State: ...
def optics_cut(state: State, eps: float) -> State: ...
def mean_shift(
    x: Matrix,
    bandwidth: float | None,
    quantile: float | None,
    seeds: str | Floats,
    min_bin_size: int,
    cluster_all: bool,
    max_iter: int,
    sample_weight: Floats | None,
    standardize: bool,
    runner: Runner,
) -> State: ...
def mean_shift_predict(state: State, x: Matrix, runner: Runner) -> Labels: ...
def k_distances(
    x: AnyMatrix, min_pts: float, metric: MetricSpec, standardize: bool, runner: Runner
) -> Floats: ...
def scan_eps(
    x: AnyMatrix,
    eps_values: Floats,
    min_pts: float,
    metric: MetricSpec,
    standardize: bool,
    runner: Runner,
) -> State: ...
def linkage(
    x: AnyMatrix,
    method: str,
    metric: MetricSpec,
    standardize: bool,
    connectivity: AnyMatrix | None,
    sample_weight: Floats | None,
    runner: Runner,
) -> State: ...
def dendrogram_reordered(
    tree: State, x: AnyMatrix, metric: MetricSpec, standardize: bool, runner: Runner
) -> State: ...
def dendrogram_order(tree: State) -> Counts: ...
def dendrogram_cut(tree: State, k: int) -> State: ...
def dendrogram_cut_at_height(tree: State, height: float) -> State: ...
def kmeans(
    x: AnyMatrix,
    k: int,
    init: str | Floats,
    n_init: int,
    refine: bool | None,
    max_iter: int,
    tol: float,
    shift_tol: float,
    metric: str,
    sample_weight: Floats | None,
    standardize: bool,
    allow_missing: bool,
    min_size: int | None,
    max_size: int | None,
    seed: int,
    runner: Runner,
) -> State: ...
def kmeans_score(
    x: AnyMatrix, centers: Floats, sample_weight: Floats | None, runner: Runner
) -> tuple[Labels, float]: ...
def minibatch_kmeans(
    state: State,
    x: AnyMatrix,
    schedule: tuple[int, int, float, int | None] | None,
    starved_share: float,
    sample_weight: Floats | None,
    seed: int,
    runner: Runner,
) -> State: ...
def bisecting_kmeans(
    x: AnyMatrix,
    k: int,
    init: str | Callable[[NDArray[np.uint32]], str | Floats],
    n_init: int,
    max_iter: int,
    shift_tol: float,
    is_by_size: bool,
    sample_weight: Floats | None,
    seed: int,
    runner: Runner,
) -> State: ...
def bisecting_predict(
    parents: NDArray[np.uint32], pairs: Floats, x: AnyMatrix, runner: Runner
) -> Labels: ...
def exponential_kernel(
    x: AnyMatrix, gamma: float, is_laplacian: bool, runner: Runner
) -> Floats: ...
def spectral_partition(
    x: AnyMatrix, n_vectors: int, rounding: str, k: int, n_init: int, seed: int, runner: Runner
) -> State: ...
def kmeans_predict(state: State, x: AnyMatrix, runner: Runner) -> Labels: ...
def kmeans_transform(state: State, x: AnyMatrix, runner: Runner) -> Floats: ...
def kmeans_impute(state: State, x: AnyMatrix, runner: Runner) -> Floats: ...
def kprototypes(
    x: Matrix,
    k: int,
    types: list[str] | None,
    weights: tuple[float, ...] | None,
    n_init: int,
    max_iter: int,
    sample_weight: Floats | None,
    seed: int,
    runner: Runner,
) -> State: ...
def kprototypes_predict(state: State, x: Matrix, runner: Runner) -> Labels: ...

@final
class KMeansStream:
    @staticmethod
    def start(
        k: int, forget: float | None, init: str | Floats, seed: int, runner: Runner
    ) -> KMeansStream: ...
    @staticmethod
    def from_state(state: State) -> KMeansStream: ...
    def state(self) -> State: ...
    @property
    def n_seen(self) -> int: ...
    def updated(
        self, x: AnyMatrix, sample_weight: Floats | None, runner: Runner
    ) -> KMeansStream: ...
    def model(self, runner: Runner) -> State: ...

def kmedoids(
    x: AnyMatrix,
    k: int,
    metric: MetricSpec,
    init: str | list[int],
    sample: int | None,
    n_init: int,
    max_iter: int,
    sample_weight: Floats | None,
    standardize: bool,
    seed: int,
    runner: Runner,
) -> State: ...
def kmedoids_predict(state: State, x: AnyMatrix, runner: Runner) -> Labels: ...
def kmedoids_transform(state: State, x: AnyMatrix, runner: Runner) -> Floats: ...
def leaders(
    x: AnyMatrix, radius: float, order: str, metric: MetricSpec, standardize: bool, runner: Runner
) -> State: ...
def distances(
    x: AnyMatrix,
    y: AnyMatrix | None,
    metric: MetricSpec,
    condensed: bool,
    standardize: bool,
    runner: Runner,
) -> Floats: ...
def compare(a: Labels, b: Labels, runner: Runner) -> State: ...
def evaluate(
    x: AnyMatrix,
    labels: Labels,
    metric: MetricSpec,
    standardize: bool,
    n_features: int | None,
    name: str,
    runner: Runner,
) -> float: ...
def stability(
    labels: Labels, refit: Callable[[Counts], Labels], n_resamples: int, fraction: float, seed: int
) -> State: ...
def silhouette_samples(
    x: AnyMatrix, labels: Labels, metric: MetricSpec, standardize: bool, runner: Runner
) -> Floats: ...

FORMAT_VERSION: int

@final
class Draft:
    def __new__(cls, target: str) -> Self: ...
    @property
    def path(self) -> str: ...
    def commit(self) -> None: ...
    def discard(self) -> None: ...

def load(path: str, runner: Runner) -> tuple[bool, str, State | None, State]: ...
def write_saved(item: tuple[bool, str, State | None, State], file: BinaryIO) -> None: ...
