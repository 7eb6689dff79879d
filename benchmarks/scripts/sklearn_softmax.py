"""The softmax format with `np.loadtxt` and scikit-learn: the peer of `tinyml softmax`."""

import sys

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

path, solver, tolerance = sys.argv[1:]
with open(path) as file:
    _, classes, *counts, _ = map(int, file.readline().split())
rows = np.loadtxt(path, skiprows=1)
labels = np.repeat(np.arange(classes), counts)
scaler = StandardScaler()
model = LogisticRegression(
    C=1 / (labels.size * 1e-4), solver=solver, tol=float(tolerance), max_iter=10_000
).fit(scaler.fit_transform(rows[: labels.size]), labels)
print("\n".join(map(str, model.predict(scaler.transform(rows[labels.size :])).tolist())))
