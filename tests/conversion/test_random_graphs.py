"""Whatever a random graph does, its import is either refused or equal to ONNX Runtime's run."""

from contextlib import suppress

import numpy as np
import pytest

import tinyml

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
make = onnx.helper


class RandomGraph:
    """Small fixed sizes, often equal or 1, are where one axis is easily taken for another."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.input_shape = self.shape = self.rng.integers(1, 5, 3).tolist()
        self.name, self.nodes, self.tensors = "x", [], []
        moves = [self.transpose, self.reshape, self.gather, self.slice, self.unsqueeze, self.concat]
        steps = [*moves, self.recurrent, self.recurrent, self.matmul, self.scale, self.softmax]
        steps += [self.window, self.reduce, self.tile, self.pad, self.join, self.normalise]
        self.earlier = []
        for _ in range(self.rng.integers(2, 8)):
            self.earlier.append((self.name, self.shape))
            self.rng.choice(steps)()

    def add(self, kind, shape, *inputs, output=0, **attributes):
        names = [self.name]
        for value in inputs:
            if not isinstance(value, str):
                self.tensors.append(onnx.numpy_helper.from_array(value, f"t{len(self.tensors)}"))
            names.append(value if isinstance(value, str) else self.tensors[-1].name)
        self.name, self.shape = f"n{len(self.nodes)}", [int(size) for size in shape]
        self.nodes.append(make.make_node(kind, names, [""] * output + [self.name], **attributes))

    def weights(self, *shape):
        return self.rng.uniform(-1, 1, shape).astype(np.float32)

    def axis(self):
        return int(self.rng.integers(len(self.shape)))

    def resized(self, axis, *sizes):
        return [*self.shape[:axis], *sizes, *self.shape[axis + 1 :]]

    def transpose(self):
        order = self.rng.permutation(len(self.shape)).tolist()
        self.add("Transpose", np.take(self.shape, order), perm=order)

    def reshape(self):
        shape = np.ones(self.rng.integers(1, 5), np.int64)
        np.multiply.at(shape, self.rng.integers(len(shape), size=len(self.shape)), self.shape)
        self.add("Reshape", shape, shape)

    def gather(self):
        if len(self.shape) > 1:
            axis, index = self.axis(), self.rng.integers(-9, 9)
            index = np.array(np.clip(index, -self.shape[axis], self.shape[axis] - 1))
            self.add("Gather", self.resized(axis), index, axis=axis)

    def slice(self):
        axis = self.axis()
        start, end = (
            self.rng.choice([0, 0, 1, 2, -1, -2]),
            self.rng.choice([1, 2, -1, 99, 2**62, -99]),
        )
        step = self.rng.choice([1, 1, 1, 2, -1])
        if size := len(range(self.shape[axis])[start:end:step]):
            self.add("Slice", self.resized(axis, size), *np.array([[start], [end], [axis], [step]]))

    def unsqueeze(self):
        axis = self.axis()
        self.add("Unsqueeze", self.resized(axis, 1, self.shape[axis]), np.array([axis]))

    def concat(self):
        axis = self.axis()
        self.add("Concat", self.resized(axis, 2 * self.shape[axis]), self.name, axis=axis)

    def recurrent(self):
        if len(self.shape) == 3:
            (steps, rows, width), (count, hidden) = self.shape, self.rng.integers(1, 3, 2).tolist()
            direction = "bidirectional" if count == 2 else self.rng.choice(["forward", "reverse"])
            weights = [self.weights(count, 4 * hidden, size) for size in (width, hidden)]
            output = int(self.rng.choice([0, 0, 0, 1, 2]))
            shape = [steps, count, rows, hidden][output > 0 :]
            self.add(
                "LSTM", shape, *weights, output=output, hidden_size=hidden, direction=direction
            )

    def matmul(self):
        self.add("MatMul", [*self.shape[:-1], 2], self.weights(self.shape[-1], 2))

    def scale(self):
        axis = self.axis()
        values = self.weights(self.shape[axis], *[1] * (len(self.shape) - axis - 1)) + 2
        self.add(self.rng.choice(["Add", "Sub", "Mul", "Div"]), self.shape, values)

    def softmax(self):
        self.add("Softmax", self.shape, axis=self.axis())

    def window(self):
        size, stride = self.rng.integers(1, 4, 2).tolist()
        pads = self.rng.integers(size, size=2).tolist()
        if len(self.shape) == 3 and (spare := self.shape[2] + sum(pads) - size) >= 0:
            shape, options = (
                self.resized(2, spare // stride + 1),
                {"strides": [stride], "pads": pads},
            )
            match self.rng.integers(3):
                case 0:
                    weights = self.weights(2, shape[1], size), self.weights(2)
                    self.add("Conv", [shape[0], 2, shape[2]], *weights, **options)
                case 1:
                    self.add("MaxPool", shape, kernel_shape=[size], **options)
                case 2:
                    options["count_include_pad"] = int(self.rng.integers(2))
                    self.add("AveragePool", shape, kernel_shape=[size], **options)

    def reduce(self):
        axis, keep = self.axis(), int(len(self.shape) == 1 or self.rng.integers(2))
        kind = self.rng.choice(["ReduceMean", "ReduceMax"])
        self.add(kind, self.resized(axis, *[1] * keep), axes=[axis], keepdims=keep)

    def tile(self):
        counts = np.ones(len(self.shape), np.int64)
        counts[self.axis()] = self.rng.integers(2, 7)
        self.add("Tile", counts * self.shape, counts)

    def pad(self):
        pads = np.zeros((2, len(self.shape)), np.int64)
        pads[:, self.axis()] = self.rng.integers(2, size=2)
        self.add("Pad", pads.sum(0) + self.shape, pads.ravel())

    def join(self):
        name, shape = self.earlier[self.rng.integers(len(self.earlier))]
        if shape == self.shape and self.rng.integers(2):
            axis = self.axis()
            self.add("Concat", self.resized(axis, 2 * shape[axis]), name, axis=axis)
        with suppress(ValueError):
            self.add(self.rng.choice(["Add", "Sub"]), np.broadcast_shapes(shape, self.shape), name)

    def normalise(self):
        axis = self.axis()
        weights = (self.weights(*self.shape[axis:]) for _ in range(2))
        self.add("LayerNormalization", self.shape, *weights, axis=axis, epsilon=0.1)

    def content(self, open_axes=()):
        shape = [f"n{axis}" if axis in open_axes else n for axis, n in enumerate(self.input_shape)]
        x = make.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
        y = make.make_tensor_value_info(self.name, onnx.TensorProto.FLOAT, None)
        graph = make.make_graph(self.nodes, "random", [x], [y], self.tensors)
        opsets = [make.make_opsetid("", 17)]
        return make.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def is_imported(seed, path):
    graph = RandomGraph(seed)
    path.write_bytes(graph.content())
    try:
        network = tinyml.from_onnx(path)
    except ValueError as error:
        assert "malformed" not in str(error), seed
        return False
    tinyml.to_onnx(network, exported := path.with_name("exported.onnx"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    x = graph.weights(*graph.input_shape)
    (expected,) = onnxruntime.InferenceSession(path, options).run(None, {"x": x})
    np.testing.assert_allclose(network.predict(x), expected, 1e-5, 1e-5, err_msg=seed, strict=True)
    (again,) = onnxruntime.InferenceSession(exported, options).run(None, {"x": x})
    np.testing.assert_allclose(again.ravel(), expected.ravel(), 1e-5, 1e-5, err_msg=seed)
    return True


def runs_at_other_sizes(seed, path):
    """With open axes, wherever both run they agree."""
    graph = RandomGraph(seed)
    open_axes = [(0,), (1,), (0, 1), (0, 2)][seed % 4]
    path.write_bytes(graph.content(open_axes))
    try:
        network = tinyml.from_onnx(path)
    except ValueError as error:
        assert "malformed" not in str(error), seed
        return False
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session, compared = onnxruntime.InferenceSession(path, options), False
    for sizes in graph.rng.integers(1, 8, (4, 3)):
        x = graph.weights(*np.where(np.isin(range(3), open_axes), sizes, graph.input_shape))
        try:
            found, (expected,) = network.predict(x), session.run(None, {"x": x})
        except Exception as error:
            assert isinstance(error, ValueError) or "onnxruntime" in type(error).__module__, seed
            continue
        if expected.size:
            np.testing.assert_allclose(found, expected, 1e-5, 1e-5, err_msg=seed, strict=True)
            compared = True
    return compared


def test_random_graphs_of_open_sizes(tmp_path):
    assert sum(runs_at_other_sizes(seed, tmp_path / "model.onnx") for seed in range(300)) > 40


def test_random_graphs(tmp_path):
    assert sum(is_imported(seed, tmp_path / "model.onnx") for seed in range(400)) > 150
