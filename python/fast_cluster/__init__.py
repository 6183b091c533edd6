"""Fast, exact clustering behind one small typed API.

>>> import fast_cluster as fc
>>> fc.dbscan([0.0, 0.1, 5.0, 5.1, 9.0], eps=0.5, min_pts=2).labels
array([ 0,  0,  1,  1, -1], dtype=int32)
"""

from ._fast_cluster import __version__, instruction_set
from ._input.gower import Gower
from ._input.metrics import Dtw, Minkowski
from ._load import load
from ._methods.birch import BirchResult, BirchTree, birch
from ._methods.choose import Choice, choose_k
from ._methods.compare import Comparison, compare
from ._methods.dbscan import DbscanResult, dbscan
from ._methods.divisive import DianaResult, MonotheticResult, diana, monothetic
from ._methods.evaluate import Evaluation, evaluate
from ._methods.fuzzy import FuzzyResult, fuzzy_cmeans
from ._methods.gmm import GmmResult, gmm
from ._methods.graph import LeidenResult, SpectralResult, leiden, spectral
from ._methods.hdbscan import HdbscanResult, hdbscan, k_distances, scan_eps
from ._methods.hierarchy import linkage
from ._methods.kmeans import KMeansResult, OnlineKMeans, kmeans
from ._methods.kmedoids import KMedoidsResult, kmedoids
from ._methods.knn_graph import knn_graph
from ._methods.kprototypes import KPrototypesResult, kprototypes
from ._methods.leaders import LeadersResult, leaders
from ._methods.mean_shift import MeanShiftResult, mean_shift
from ._methods.optics import OpticsResult, optics
from ._methods.scores import distances, silhouette, silhouette_samples
from ._methods.stability import stability
from ._pickles import register_old_modules
from ._results.base import Clustering, ConvergenceWarning, Model, Result
from ._results.dendrogram import Cut, Dendrogram
from ._results.explanation import Explanation
from ._results.graph import Graph
from ._results.summary import Summary
from ._results.table import Table

register_old_modules()
del register_old_modules

__all__ = [
    "BirchResult",
    "BirchTree",
    "Choice",
    "Clustering",
    "Comparison",
    "ConvergenceWarning",
    "Cut",
    "DbscanResult",
    "Dendrogram",
    "DianaResult",
    "Dtw",
    "Evaluation",
    "Explanation",
    "FuzzyResult",
    "GmmResult",
    "Gower",
    "Graph",
    "HdbscanResult",
    "KMeansResult",
    "KMedoidsResult",
    "KPrototypesResult",
    "LeadersResult",
    "LeidenResult",
    "MeanShiftResult",
    "Minkowski",
    "Model",
    "MonotheticResult",
    "OnlineKMeans",
    "OpticsResult",
    "Result",
    "SpectralResult",
    "Summary",
    "Table",
    "__version__",
    "birch",
    "choose_k",
    "compare",
    "dbscan",
    "diana",
    "distances",
    "evaluate",
    "fuzzy_cmeans",
    "gmm",
    "hdbscan",
    "instruction_set",
    "k_distances",
    "kmeans",
    "kmedoids",
    "knn_graph",
    "kprototypes",
    "leaders",
    "leiden",
    "linkage",
    "load",
    "mean_shift",
    "monothetic",
    "optics",
    "scan_eps",
    "silhouette",
    "silhouette_samples",
    "spectral",
    "stability",
]
