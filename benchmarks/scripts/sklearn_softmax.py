"""The softmax format with `np.loadtxt` and scikit-learn: the peer of `tinyml softmax`."""

import sys

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

path = sys.argv[1]
with open(path) as file:
    _, classes, *counts, _ = map(int, file.readline().split())
rows = np.loadtxt(path, skiprows=1)
labels = np.repeat(np.arange(classes), counts)
scaler = StandardScaler()
# Its fastest solver on these rows: lbfgs and newton-cg take over twice as long to come within 1e-6.
model = LogisticRegression(C=1 / (labels.size * 1e-4), solver="newton-cholesky")
model.fit(scaler.fit_transform(rows[: labels.size]), labels)
print("\n".join(map(str, model.predict(scaler.transform(rows[labels.size :])).tolist())))
