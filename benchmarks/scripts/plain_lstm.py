"""The LSTM format in plain Python: the peer of `tinyml lstm`."""

import sys
from math import exp, tanh
from operator import mul


def sigmoid(z):
    return 1 / (1 + exp(-z))


def main(path):
    with open(path) as file:
        numbers = map(float, file.read().split())

    def matrix(rows, columns):
        return [[next(numbers) for _ in range(columns)] for _ in range(rows)]

    steps, batch, features, hidden = (int(next(numbers)) for _ in range(4))
    x = [matrix(batch, features) for _ in range(steps)]
    # Each unit's weights as one column, over the inputs, the hidden state and a 1 for the bias.
    gates = [list(zip(*matrix(features + hidden + 1, hidden), strict=True)) for _ in range(4)]
    h = [[0.0] * hidden for _ in range(batch)]
    c = [[0.0] * hidden for _ in range(batch)]
    states = []
    for step in x:
        for row, inputs in enumerate(step):
            both = [*inputs, *h[row], 1.0]
            i, f, o, g = ([sum(map(mul, both, unit)) for unit in gate] for gate in gates)
            for j in range(hidden):
                c[row][j] = sigmoid(f[j]) * c[row][j] + sigmoid(i[j]) * tanh(g[j])
                h[row][j] = sigmoid(o[j]) * tanh(c[row][j])
            states += h[row]
    print(" ".join([f"{v:.4f}" for v in states]))
    print(" ".join([f"{v:.4f}" for row in c for v in row]))


main(sys.argv[1])
