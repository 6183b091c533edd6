"""Estimators under scikit-learn's names, parameters and attributes.

>>> from fast_cluster.sklearn import DBSCAN
>>> DBSCAN(eps=1.5, min_samples=2).fit_predict([[0], [1], [9]])
array([ 0,  0, -1])
"""

from .._extras import needs_extra

with needs_extra("sklearn", "fast_cluster.sklearn"):
    from ._bayesian import BayesianGaussianMixture
    from ._bisecting import BisectingKMeans
    from ._centers import FuzzyCMeans, KMeans, KMedoids
    from ._density import DBSCAN, HDBSCAN
    from ._graphs import Leiden, SpectralClustering
    from ._mean_shift import MeanShift
    from ._minibatch import MiniBatchKMeans
    from ._mixture import GaussianMixture
    from ._optics import OPTICS
    from ._prototypes import KPrototypes
    from ._trees import AgglomerativeClustering, Birch, FeatureAgglomeration

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "OPTICS",
    "AgglomerativeClustering",
    "BayesianGaussianMixture",
    "Birch",
    "BisectingKMeans",
    "FeatureAgglomeration",
    "FuzzyCMeans",
    "GaussianMixture",
    "KMeans",
    "KMedoids",
    "KPrototypes",
    "Leiden",
    "MeanShift",
    "MiniBatchKMeans",
    "SpectralClustering",
]
