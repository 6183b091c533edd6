"""Fast, exact clustering behind one small typed API.

>>> import fast_cluster as fc
>>> fc.dbscan([0.0, 0.1, 5.0, 5.1, 9.0], eps=0.5, min_pts=2).labels
array([ 0,  0,  1,  1, -1], dtype=int32)
"""

from ._birch import BirchResult, BirchTree, birch
from ._choose import Choice, choose_k
from ._dbscan import DbscanResult, dbscan
from ._dendrogram import Cut, Dendrogram
from ._divisive import DianaResult, MonotheticResult, diana, monothetic
from ._fast_cluster import __version__, instruction_set
from ._fuzzy import FuzzyResult, fuzzy_cmeans
from ._gmm import GmmResult, gmm
from ._gower import Gower
from ._hdbscan import HdbscanResult, hdbscan, k_distances, scan_eps
from ._hierarchy import linkage
from ._kmeans import KMeansResult, OnlineKMeans, kmeans
from ._kmedoids import KMedoidsResult, kmedoids
from ._load import load
from ._result import Clustering, ConvergenceWarning, Model, Result
from ._scores import distances, silhouette, silhouette_samples
from ._table import Table

__all__ = [
    "BirchResult",
    "BirchTree",
    "Choice",
    "Clustering",
    "ConvergenceWarning",
    "Cut",
    "DbscanResult",
    "Dendrogram",
    "DianaResult",
    "FuzzyResult",
    "GmmResult",
    "Gower",
    "HdbscanResult",
    "KMeansResult",
    "KMedoidsResult",
    "Model",
    "MonotheticResult",
    "OnlineKMeans",
    "Result",
    "Table",
    "__version__",
    "birch",
    "choose_k",
    "dbscan",
    "diana",
    "distances",
    "fuzzy_cmeans",
    "gmm",
    "hdbscan",
    "instruction_set",
    "k_distances",
    "kmeans",
    "kmedoids",
    "linkage",
    "load",
    "monothetic",
    "scan_eps",
    "silhouette",
    "silhouette_samples",
]
