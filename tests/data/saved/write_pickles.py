"""Wrote `0.1.0.pickle` and `0.1.0.joblib` under version 0.1.0, whose modules had other names."""

import pickle

import joblib
from write import CASES, FOLDER, NUMBERS, answers

import fast_cluster as fc
from fast_cluster import sklearn

items = {name: make(X) for name, (X, make) in CASES.items()}
items["answers"] = {name: answers(make(X), X) for name, (X, make) in CASES.items()}
items |= {"table": items["kmeans"].summary(NUMBERS), "gower": fc.Gower(weights={"width": 2})}
(FOLDER / "0.1.0.pickle").write_bytes(pickle.dumps(items, protocol=4))

estimators = [getattr(sklearn, name)() for name in sklearn.__all__]
pairs = [(model, model.fit_predict(NUMBERS.to_numpy()).tolist()) for model in estimators]
joblib.dump(pairs, FOLDER / "0.1.0.joblib")
