"""Both formats written out and solved in plain NumPy, straight from their definitions."""

import numpy as np


def lstm_text(x, weights):
    """`weights` is (4, D + H + 1, H): the rows of Wx, Wh and b for each gate."""
    numbers = [*x.shape, weights.shape[2], *x.ravel().tolist(), *weights.ravel().tolist()]
    return " ".join(map(str, numbers))


def lstm_answer(x, weights):
    batch, hidden = x.shape[1], weights.shape[2]
    h = c = np.zeros((batch, hidden))
    states = []
    for step in x:
        z = np.hstack([step, h, np.ones((batch, 1))]) @ weights
        i, f, o = 1 / (1 + np.exp(-z[:3]))
        c = f * c + i * np.tanh(z[3])
        h = o * np.tanh(c)
        states.append(h)
    return "".join(" ".join(f"{v:.4f}" for v in np.ravel(a)) + "\n" for a in (states, c))


def softmax_text(training, counts, queries):
    header = [training.shape[1], len(counts), *counts, len(queries)]
    return "\n".join(" ".join(map(str, row)) for row in [header, *training, *queries])


def softmax_scores(training, counts, queries, l2=1e-4, scale="zscore", steps=None, rate=5.0):
    """The scores at the minimum, by Newton's method, or after `steps` of gradient descent."""
    if scale == "zscore":
        centre, spread = training.mean(axis=0), training.std(axis=0)
    else:
        centre, spread = training.min(axis=0), np.ptp(training, axis=0)
    x, q = (np.c_[(rows - centre) / spread, np.ones(len(rows))] for rows in (training, queries))
    k = len(counts)
    y = np.repeat(np.eye(k), counts, axis=0)
    penalty = np.r_[np.full(training.shape[1], l2), 0][:, None]

    def evaluate(w):
        z = x @ w
        log_p = z - np.logaddexp.reduce(z, axis=1, keepdims=True)
        loss = -(y * log_p).sum() / len(x) + (penalty * w * w).sum() / 2
        return loss, np.exp(log_p)

    w = np.zeros((x.shape[1], k))
    for _ in range(steps or 40):
        loss, p = evaluate(w)
        direction = x.T @ (p - y) / len(x) + penalty * w
        if steps is None:
            curvature = p[:, :, None] * (np.eye(k) - p[:, None, :])
            hessian = np.einsum("ni,nj,nab->iajb", x, x, curvature).reshape(w.size, -1) / len(x)
            hessian += np.diag(np.repeat(penalty, k))
            direction = np.linalg.lstsq(hessian, direction.ravel(), 1e-12)[0].reshape(w.shape)
            rate = 1.0
        while evaluate(w - rate * direction)[0] > loss + 1e-15:
            rate /= 2
        w = w - rate * direction
    return q @ w
