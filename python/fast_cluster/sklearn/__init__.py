"""Estimators under scikit-learn's names, parameters and attributes.

>>> from fast_cluster.sklearn import DBSCAN
>>> DBSCAN(eps=1.5, min_samples=2).fit_predict([[0], [1], [9]])
array([ 0,  0, -1])
"""

from .._extras import needs_extra

with needs_extra("sklearn", "fast_cluster.sklearn"):
    from ._centers import FuzzyCMeans, KMeans, KMedoids
    from ._density import DBSCAN, HDBSCAN
    from ._mixture import GaussianMixture
    from ._trees import AgglomerativeClustering, Birch

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "AgglomerativeClustering",
    "Birch",
    "FuzzyCMeans",
    "GaussianMixture",
    "KMeans",
    "KMedoids",
]
