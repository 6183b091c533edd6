"""Anomaly scores two ways: a mixture's density, and HDBSCAN's outlier scores."""

import numpy as np

import fast_cluster as fc

rng = np.random.default_rng(0)
usual = np.r_[rng.normal([20, 50], [1, 4], (500, 2)), rng.normal([35, 80], [2, 3], (500, 2))]
readings = np.r_[usual, [[28, 65], [20, 85], [42, 50]]]  # rows 1000 to 1002 are faults

# A mixture learns what is usual, and then scores any new row.
surprise = -fc.gmm(usual, 2).score_samples(readings)
print("Least likely rows:", np.sort(np.argsort(surprise)[-3:]))

# HDBSCAN needs no clean rows to learn from.
scores = fc.hdbscan(readings, 25, standardize=True).outlier_scores
print("Most isolated rows:", np.sort(np.argsort(scores)[-3:]))
