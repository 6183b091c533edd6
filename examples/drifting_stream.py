"""Centres that follow a drifting stream, and survive a restart through a checkpoint."""

import numpy as np

import fast_cluster as fc

rng = np.random.default_rng(0)
sources = np.array([[0.0, 0.0], [20.0, 0.0], [10.0, 20.0]])
stream = fc.OnlineKMeans(3, forget=0.01)

for hour in range(1, 25):
    sources += [0.5, 0.25]
    stream.update(sources[rng.integers(3, size=1000)] + rng.normal(size=(1000, 2)))
    stream.save("checkpoint.fc")
    if hour == 12:
        stream = fc.load("checkpoint.fc")  # as after a restart

lag = np.linalg.norm(stream.centers[stream.predict(sources)] - sources, axis=1).max()
print(f"After {stream.n_seen:,} rows, every centre is within {lag:.1f} of its moving source")
