"""Small changes to JSON trees and arrays, for the targets whose files have a structure."""

import copy

import numpy as np

NUMBERS = [0, 1, 2, 3, -1, -2, 7, 1000, 10**6, 2**31, 2**40, 2**63 - 1, -(2**63)]
VALUES = [*NUMBERS, 10**30, 0.5, -1e300, 1e300, True, False, None, "", "x", [], {}, [[]], [None]]


def places(tree):
    """Each container in a tree, with each of its keys."""
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from places(tree[key])


def change_tree(tree, rng):
    found = list(places(tree))
    parent, key = rng.choice(found)
    alike = [p[k] for p, k in found if type(p[k]) is type(parent[key])]
    match rng.randrange(8):
        case 0:
            del parent[key]
        case 1 if isinstance(parent, list):
            parent.insert(key, copy.deepcopy(parent[key]))
        case 2 | 3:
            parent[key] = copy.deepcopy(rng.choice(alike))
        case 4 | 5 if type(parent[key]) in (int, float):
            parent[key] = rng.choice([*NUMBERS, parent[key] + 1, parent[key] - 1])
        case _:
            parent[key] = rng.choice(VALUES)


def changed_array(array, rng):
    array = np.array(array, ndmin=1)
    match rng.randrange(8):
        case 0:
            return array.take(range(rng.randrange(array.shape[-1] + 1)), -1)
        case 1:
            return np.concatenate([array, array])
        case 2:
            return rng.choice([array.T, array[None], array.ravel(), array[:0], array[::-1]])
        case 3:
            return np.ones(array.shape, rng.choice(["f2", "f4", "f8", "i8", "u1", "?", "S2"]))
    if array.size and array.dtype.kind in "fi":
        floats = [np.nan, np.inf, 3e38, -3e38, 1e-40, 0] * (array.dtype.kind == "f")
        where = rng.choice([slice(None), rng.randrange(array.size)])
        array.flat[where] = np.array(rng.choice([*NUMBERS, *floats])).astype(array.dtype)
    return array
