"""`from_onnx`, on graphs with changed nodes, wiring, attributes and tensors."""

import onnx
from onnx import numpy_helper

import tinyml
from tools.fuzz.trees import NUMBERS, changed_array
from tools.fuzz.use import use
from tools.fuzz.verdict import ROOT, as_file

RAW_SHARE, MOST_BYTES = 0.15, 1 << 16
OPERATORS = """Add Cast Concat ConstantOfShape Div Expand Flatten Gather Gemm GRU Identity LSTM
    MatMul Mul Pow Range Relu Reshape Shape Slice Softmax Split Squeeze Sub Tile Transpose
    Unsqueeze Where Abs AveragePool Conv GlobalMaxPool LayerNormalization MaxPool Pad PRelu
    ReduceMean ReduceSum RNN Sqrt"""


def seeds():
    for path in sorted(ROOT.glob("tests/cases/*/*.onnx")):
        yield path.read_bytes()
    for output in "final", "last", "sequence":
        layers = [
            tinyml.Rescale(2, mean=1, factor=2),
            tinyml.LSTM(2, 2, bidirectional=output == "last", random_state=0),
            tinyml.GRU(4 if output == "last" else 2, 3, random_state=0),
            tinyml.Dense(3, 2, "softmax", random_state=0),
        ]
        with as_file(b"", "seed.onnx") as path:
            tinyml.to_onnx(tinyml.Network(layers, output), path)
            yield path.read_bytes()
    block = tinyml.Residual([tinyml.Conv1D(2, 2, 2, padding="causal", random_state=0)])
    moves = tinyml.Pool1D("max", 2), tinyml.Slice1D(-2), tinyml.Flatten(2), tinyml.Repeat(3)
    cell = tinyml.GRU(2, 2, random_state=0)
    for layers, state in ([block, cell, tinyml.LayerNorm(2), *moves], False), ([cell], True):
        with as_file(b"", "seed.onnx") as path:
            tinyml.to_onnx(tinyml.Network(layers, "sequence", window=6), path, state=state)
            yield path.read_bytes()


def mutate(data, rng):
    try:
        model = onnx.load_from_string(data)
        change(model.graph, rng)
    except Exception:  # It is broken already, or has no part of the chosen kind.
        return None
    return model.SerializeToString()


def change(graph, rng):
    node = rng.choice(graph.node)
    match rng.randrange(9):
        case 0:
            node.op_type = rng.choice(OPERATORS.split())
        case 1:
            names = ["", *(name for other in graph.node for name in (*other.input, *other.output))]
            node.input[rng.randrange(len(node.input))] = rng.choice(names)
        case 2:
            parts = rng.choice([graph.node, node.input, node.output, node.attribute, graph.output])
            del parts[rng.randrange(len(parts))]
        case 3:
            node.attribute.append(rng.choice([a for other in graph.node for a in other.attribute]))
        case 4:
            attribute = rng.choice(node.attribute)
            attribute.i = attribute.f = rng.choice(NUMBERS)
            if attribute.ints:
                attribute.ints[rng.randrange(len(attribute.ints))] = attribute.i
        case 5:
            rng.choice(graph.input[0].type.tensor_type.shape.dim).dim_value = rng.choice(NUMBERS)
        case 6:
            graph.output.add().name = rng.choice(node.output)
        case _:
            constants = [a.t for other in graph.node for a in other.attribute if a.HasField("t")]
            tensor = rng.choice([*graph.initializer, *constants])
            array = changed_array(numpy_helper.to_array(tensor), rng)
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def check(data):
    with as_file(data, "model.onnx") as path:
        use(tinyml.from_onnx(path))
