"""Softmax regression as textbooks have it, in NumPy, and seeded data to try it on."""

import numpy as np


def log_softmax(scores):
    scores = scores - scores.max(1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(1, keepdims=True))


def loss_and_gradient(X, codes, point, penalty, weights=None):
    """The weighted mean cross-entropy plus ½·Σ penalty·point², with intercepts last in `point`."""
    X = np.column_stack([X, np.ones(len(X))])
    shares = np.ones(len(X)) / len(X) if weights is None else weights / weights.sum()
    logs, wanted = log_softmax(X @ point.T), np.eye(len(point))[codes]
    loss = -shares @ (logs * wanted).sum(1) + (penalty * point**2).sum() / 2
    return loss, ((np.exp(logs) - wanted).T * shares) @ X + penalty * point


def gap_to_minimum(model, X, y, weights=None):
    """How far the model's objective is above the minimum, as a share of it.

    The minimum comes from Newton's method, with conjugate gradients run until they stop helping.
    """
    X = np.asarray(X, float)
    weights = np.ones(len(X)) if weights is None else weights
    classes, codes = np.unique(y, return_inverse=True)
    centred = X - np.average(X - X[0], 0, weights) - X[0]
    deviation = np.sqrt(np.average(centred**2, 0, weights))
    deviation[np.ptp(X, axis=0) == 0] = 1
    mean = X[0] - centred[0] if model.fit_intercept or model.standardize else 0 * X[0]
    point = np.column_stack([model.coef_ * deviation, model.intercept_ + model.coef_ @ mean])
    strength = 1 / (model.C * weights.sum())
    if len(classes) == 2:
        point, strength = np.vstack([-point, point]) / 2, 2 * strength
    penalty = np.append(strength / (deviation**0 if model.standardize else deviation**2), 0)
    Z = (X - mean) / deviation
    free = np.append(np.ones(X.shape[1]), model.fit_intercept)

    found, gradient = best, _ = loss_and_gradient(Z, codes, point, penalty, weights)
    for _ in range(50):
        step = _newton_step(Z, point, penalty, weights, gradient, free)
        for length in 0.5 ** np.arange(30):
            loss, gradient = loss_and_gradient(Z, codes, point + length * step, penalty, weights)
            if loss <= best:
                break
        point, gain, best = point + length * step, best - loss, min(best, loss)
        if gain < 1e-8 * best:
            break
    return found / best - 1


def _newton_step(Z, point, penalty, weights, gradient, free):
    Z = np.column_stack([Z, np.ones(len(Z))])
    p, shares = np.exp(log_softmax(Z @ point.T)), weights[:, None] / weights.sum()
    if Z.shape[1] <= 64:  # Each class's block of the Hessian shortens the way.
        blocks = np.array([(Z.T * c) @ Z + np.diag(penalty) for c in (shares * p * (1 - p)).T])
        ridge = 1e-10 * blocks * np.eye(len(penalty)) + 1e-30 * np.eye(len(penalty))
        inverses = np.linalg.inv((blocks + ridge) * np.outer(free, free) + np.diag(1 - free))

    def precondition(r):
        r = (inverses @ r[..., None])[..., 0] if Z.shape[1] <= 64 else r / (0.1 + penalty)
        return r - r.mean(0)

    step, residual = 0 * point, -gradient * free
    direction = precondition(residual)
    first = size = np.vdot(residual, direction)
    for _ in range(300):
        change = Z @ direction.T
        change = shares * p * (change - (p * change).sum(1, keepdims=True))
        image = (change.T @ Z + penalty * direction) * free
        if size <= 1e-6 * first or (curvature := np.vdot(direction, image)) <= 0:
            break
        step, residual = step + size / curvature * direction, residual - size / curvature * image
        solved = precondition(residual)
        size, previous = np.vdot(residual, solved), size
        direction = solved + size / previous * direction
    return step


def simulated(rows, features, classes, seed=0, signal=2.0):
    """Correlated features in unequal units, and labels drawn from a softmax model of them."""
    random = np.random.default_rng(seed)
    causes = random.normal(size=(rows, min(features, 40)))
    X = causes @ random.normal(size=(causes.shape[1], features))
    X += 0.3 * random.normal(size=X.shape)
    scores = causes @ random.normal(size=(causes.shape[1], classes)) / causes.shape[1] ** 0.5
    y = (signal * scores + random.gumbel(size=scores.shape)).argmax(1)
    y[:classes] = np.arange(classes)
    return X * random.uniform(0.1, 10, features) + random.normal(0, 20, features), y
