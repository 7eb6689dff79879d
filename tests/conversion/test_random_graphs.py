"""Whatever a random graph does, its import is either refused or equal to ONNX Runtime's run."""

import numpy as np
import pytest

import tinyml

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
make = onnx.helper


class RandomGraph:
    """Small fixed sizes, often equal or 1, are where one axis is easily taken for another."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.input_shape = self.shape = self.rng.integers(1, 4, 3).tolist()
        self.name, self.nodes, self.tensors = "x", [], []
        moves = [self.transpose, self.reshape, self.gather, self.slice, self.unsqueeze, self.concat]
        steps = [*moves, self.recurrent, self.recurrent, self.matmul, self.scale, self.softmax]
        for _ in range(self.rng.integers(2, 7)):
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
            axis, index = self.axis(), np.array(self.rng.integers(-1, 1))
            self.add("Gather", self.resized(axis), index, axis=axis)

    def slice(self):
        axis = self.axis()
        start, end, step = self.rng.choice([(0, 1, 1), (-1, 99, 1), (0, 99, 1), (-1, -99, -1)])
        size = len(range(self.shape[axis])[start:end:step])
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

    def content(self):
        x = make.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.input_shape)
        y = make.make_tensor_value_info(self.name, onnx.TensorProto.FLOAT, self.shape)
        graph = make.make_graph(self.nodes, "random", [x], [y], self.tensors)
        opsets = [make.make_opsetid("", 14)]
        return make.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def is_imported(seed, path):
    graph = RandomGraph(seed)
    path.write_bytes(graph.content())
    try:
        network = tinyml.from_onnx(path)
    except ValueError as error:
        assert "malformed" not in str(error), seed
        return False
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    x = graph.weights(*graph.input_shape)
    (expected,) = onnxruntime.InferenceSession(path, options).run(None, {"x": x})
    np.testing.assert_allclose(network.predict(x), expected, 1e-5, 1e-5, err_msg=seed, strict=True)
    return True


def test_random_graphs(tmp_path):
    assert sum(is_imported(seed, tmp_path / "model.onnx") for seed in range(600)) > 150
