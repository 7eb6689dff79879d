"""Throw wrong arguments and attributes at every public name: `python -m tools.wrong_arguments`.

Each call starts from arguments that work and spoils one. No call may end the interpreter. The
script lists those that raise anything but ValueError, TypeError or MemoryError.
"""

import contextlib
import copy
import inspect
import io
import sys
import warnings

import numpy as np

import tinyml


class FalseShape(np.ndarray):
    """Claims the shape of a right argument, and holds one number."""

    shape = property(lambda self: self.claimed)
    ndim = property(lambda self: len(self.claimed))
    claimed = (1,)


class FalseClass:
    __class__ = np.ndarray


class Growing:
    """A whole number that is larger each time that it is read."""

    size = 1

    def __index__(self):
        self.size = min(self.size + 1, 40)
        return self.size


def lies(value):
    """Such an object must not crash a kernel, but may get any error."""
    return isinstance(value, FalseShape | FalseClass) or (
        type(value) in (tuple, list) and any(map(lies, value))
    )


def wrong_values(right):
    """Values of the wrong type, and arrays that are nearly `right`."""
    yield from (None, "", "x", b"x", True, -1, 0, 1.5, np.nan, 2**31, 2**63, 10**30, 1j, object())
    yield from ([], [[]], [None], [[1], [1, 2]], {}, {"a": 1}, (1, 2), FalseClass(), Growing())
    if type(right) in (tuple, list) and right:
        yield from (type(right)([wrong, *right[1:]]) for wrong in wrong_values(right[0]))
    elif isinstance(right, dict):
        for key in list(right)[:2]:
            yield from ({**right, key: wrong} for wrong in wrong_values(right[key]))
    elif isinstance(right, np.ndarray) and right.ndim and right.dtype.kind in "fi":
        yield from (right[:0], right[..., :0], right[1:], right[..., 1:], right[None], right[0])
        yield from (right[::-1], right[..., ::-1], right.T, right.repeat(2, -1)[..., ::2], -right)
        yield from (right.astype(kind) for kind in (">f8", "f2", "g", "c16", "O", "U3", "m8[s]"))
        yield from (right * np.nan, right * 1e307, right.astype("i8") + 2**40, right > 0)
        yield np.frombuffer(b"\0" + right.tobytes(), right.dtype, offset=1).reshape(right.shape)
        yield np.broadcast_to(right.flat[0], right.shape)
        yield np.ma.masked_all(right.shape)
        liar = np.ones(1, right.dtype).view(FalseShape)
        liar.claimed = right.shape
        yield liar


def examples():
    """Each object that users hold, with right arguments for each of its methods."""
    x, lengths = np.linspace(-1, 1, 48).reshape(4, 4, 3), np.array([4, 2, 0, 1])
    rows, labels = x[0], np.array([0, 1, 2, 1])
    for layer in tinyml.LSTM(3, 2, 2), tinyml.GRU(3, 2, dtype="float32"):
        y, state = layer(x)
        yield layer, {
            "__call__": [x, state, lengths],
            "gradients": [x, y, state],
            "from_state_dict": [layer.state_dict()],
            "stream": [4],
        }  # fmt: skip
        yield layer.stream(4), {"step": [rows], "reset": []}
    gate = np.ones((3, 2)), np.ones((2, 2)), np.ones(2)
    gates = dict.fromkeys(["input", "forget", "output", "candidate"], gate)
    yield tinyml.LSTM(3, 2), {"from_gates": gates}
    dense, rescale = tinyml.Dense(2, 2, "softmax"), tinyml.Rescale(3, mean=1)
    weights = dense.state_dict()
    yield dense, {"__call__": [x[..., :2]], "from_weights": weights, "from_state_dict": [weights]}
    yield rescale, {"__call__": [x]}
    network = tinyml.Network([rescale, tinyml.LSTM(3, 2, dtype="float32"), dense])
    yield network, {"predict": [x, lengths], "stream": [4]}
    for window in None, 3:
        yield network.stream(window=window), {"step": [rows[0]], "reset": []}
    convolution, pool = tinyml.Conv1D(3, 2, 2, padding="causal"), tinyml.Pool1D("max", 2)
    yield convolution, {"__call__": [x], "from_weights": [convolution.weight]}
    yield pool, {"__call__": [x]}
    yield tinyml.LayerNorm(3), {"__call__": [x]}
    pooling = tinyml.Network([tinyml.Masking(), convolution, pool], window=4)
    yield pooling, {"predict": [x, 2 * (lengths // 2)]}
    yield pooling.stream(), {"step": [rows[0]]}
    softmax = tinyml.SoftmaxRegression().fit(rows, labels)
    yield softmax, {
        "predict": [rows],
        "predict_proba": [rows],
        "score": [rows, labels],
        "fit": [rows, labels, np.ones(4)],
    }  # fmt: skip
    for kind in tinyml.SequenceRegressor, tinyml.SequenceClassifier:
        yield kind(hidden_size=2, max_epochs=1).fit(x, labels), {
            "predict": [x, lengths + (lengths == 0)],
            "score": [x, labels],
            "partial_fit": [x, labels],
            "fit": [x, labels, lengths + (lengths == 0), (x, labels), np.ones(4)],
            "from_network": [tinyml.Network([tinyml.GRU(3, 2)])],
        }  # fmt: skip
    yield tinyml, {
        "LSTM": [3, 2], "GRU": [3, 2], "Dense": [3, 2], "Rescale": [3], "Network": [[dense]],
        "Conv1D": [3, 2, 2], "Pool1D": ["max", 2], "LayerNorm": [3], "Repeat": [2], "Masking": [],
        "Residual": [[dense]], "Slice1D": [-2], "Flatten": [2], "Reshape": [2], "Select": [3, [0]],
        "Sort": [4, 2],
        "solve_lstm": ["0 1 1 1" + " 0" * 12], "solve_softmax": ["1 2 1 1 1 0 1 1"],
        "set_num_threads": [tinyml.get_num_threads()],
    }  # fmt: skip


def bound(function, arguments):
    """The arguments by name, with the defaults of those that are not given."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        return {"x": arguments[0]}
    given = signature.bind(**arguments) if type(arguments) is dict else signature.bind(*arguments)
    given.apply_defaults()
    return {
        name: value
        for name, value in given.arguments.items()
        if name not in ("options", "settings")
    }


def trials(subject, methods):
    """Each trial's description, its function, and whether the type of its error matters."""
    title = getattr(subject, "__name__", type(subject).__name__)
    for name, arguments in methods.items():
        method = getattr(subject, name)
        right = bound(method, arguments)
        method(**right)
        for key in right:
            for wrong in wrong_values(right[key]):
                yield f"{title}.{name}({key}=", wrong, True, (method, {**right, key: wrong})
    if subject is tinyml:
        return

    def use(target, attribute, value):
        if attribute:
            setattr(target, attribute, value)
        for name, arguments in methods.items():
            with contextlib.suppress(*[Exception] * (attribute not in settings)):
                getattr(target, name)(**bound(getattr(subject, name), arguments))

    settings = list(subject.get_params()) if hasattr(subject, "get_params") else ["state"]
    for name in [*vars(subject), *["state"] * hasattr(subject, "state")]:
        for wrong in wrong_values(getattr(subject, name)):
            # These only ask for a loop that is very long.
            if not (name in ("max_epochs", "num_layers") and type(wrong) is int and wrong > 1):
                arguments = {"target": copy.deepcopy(subject), "attribute": name, "value": wrong}
                yield f"{title}.{name} = (", wrong, name in settings, (use, arguments)
    never_set_up = type(subject).__new__(type(subject))
    yield (
        f"{title}.__new__(",
        None,
        False,
        (use, {"target": never_set_up, "attribute": "", "value": 0}),
    )


def main():
    warnings.simplefilter("ignore")
    calls, unclear = 0, {}
    for subject, methods in examples():
        for description, wrong, matters, (function, arguments) in trials(subject, methods):
            calls += 1
            if "-v" in sys.argv:
                print(description, type(wrong), flush=True)
            try:
                with contextlib.redirect_stderr(
                    io.StringIO()
                ):  # Many values of `verbose` are true.
                    function(**arguments)
            except (ValueError, TypeError, MemoryError):
                pass
            except Exception as error:
                if matters and not lies(wrong):
                    unclear[description, type(error)] = (
                        f"{description}{wrong!r:.50}): {error!r:.150}"
                    )
    print(*unclear.values(), f"{calls:,} calls, {len(unclear)} unclear errors", sep="\n")
    return bool(unclear)


if __name__ == "__main__":
    sys.exit(main())
