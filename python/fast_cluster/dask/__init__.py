"""Clustering Dask arrays and frames, on one machine or on a cluster.

The functions take the arguments of their namesakes in :mod:`fast_cluster`. They run on Dask's
current scheduler: local threads, or the cluster of the last ``Client`` that was made.

>>> import dask.array as da
>>> from fast_cluster.dask import dbscan
>>> dbscan(da.from_array([0.0, 0.1, 5.0, 5.1, 9.0], chunks=3), 0.5, 2).labels.compute()
array([ 0,  0,  1,  1, -1], dtype=int32)
"""

from .._extras import needs_extra

with needs_extra("dask", "fast_cluster.dask"):
    from ._birch import birch
    from ._dbscan import dbscan
    from ._iterative import fuzzy_cmeans, gmm, kmeans
    from ._result import DaskResult

__all__ = ["DaskResult", "birch", "dbscan", "fuzzy_cmeans", "gmm", "kmeans"]
