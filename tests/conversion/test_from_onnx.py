import gc
import tracemalloc

import numpy as np
import pytest

import tinyml

onnx = pytest.importorskip("onnx")
make = onnx.helper

RNG = np.random.default_rng(0)
X = RNG.normal(size=(6, 2, 3)).astype(np.float32)


def test_the_onnx_packages_own_cases(tmp_path):
    from onnx.backend.test.case import node
    from onnx.backend.test.case.node import gru, lstm  # noqa: F401 (importing makes the cases)

    cases = [it for it in node._NodeTestCases if it.name.startswith(("test_lstm", "test_gru"))]
    assert len(cases) >= 8
    for case in cases:
        (x, *others), expected = case.data_sets[0]
        names = [it.name for it in case.model.graph.input]
        onnx.save(case.model, path := tmp_path / "case.onnx")
        fixed = dict(zip(names[1:], others, strict=True))
        if "P" in fixed:
            with pytest.raises(ValueError, match=r"peepholes \(the input P\)"):
                tinyml.from_onnx(path, fixed=fixed)
            continue
        found = tinyml.from_onnx(path, fixed=fixed).predict(x)
        for one, other in zip(found if len(expected) > 1 else [found], expected, strict=True):
            np.testing.assert_allclose(one, other, atol=1e-6, strict=True, err_msg=case.name)


@pytest.mark.parametrize("name", ["bi-dyn", "seq-dyn", "seq-one", "lstm-one", "blocks", "norms"])
def test_files_from_tf2onnx(name, cases_dir):
    case = np.load(cases_dir / "tensorflow" / f"{name.split('-')[0]}.npz")
    network = tinyml.from_onnx(cases_dir / "tensorflow" / f"{name}.onnx")
    np.testing.assert_allclose(network.predict(case["x"]), case["y"], atol=2e-6, strict=True)


def test_an_old_opset_is_named(cases_dir):
    with pytest.raises(ValueError, match="opset 6 is not supported: 7 to"):
        tinyml.from_onnx(cases_dir / "models" / "opset-6.onnx")


def write(path, nodes, tensors, opset=14, **options):
    graph = make.make_graph(
        nodes,
        "case",
        [make.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["T", "B", 3])],
        [make.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(np.asarray(it), name) for name, it in tensors.items()],
    )
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", opset)], ir_version=8)
    onnx.save(model, path, **options)
    return path


def one_node(path, kind="LSTM", lengths=None, options=None, **attributes):
    rows, count = 4 * (3 + (kind == "LSTM")), 1 + (attributes.get("direction") == "bidirectional")
    shapes = {"W": (count, rows, 3), "R": (count, rows, 4), "B": (count, 2 * rows)}
    tensors = {name: RNG.uniform(-0.5, 0.5, shape).astype("f4") for name, shape in shapes.items()}
    tensors |= {} if lengths is None else {"lengths": np.int32(lengths)}
    node = make.make_node(kind, ["x", *tensors], ["y"], hidden_size=4, **attributes)
    return write(path, [node], tensors, **options or {})


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("GRU", {}),
        ("GRU", {"linear_before_reset": 1, "direction": "reverse"}),
        ("GRU", {"activations": ["HardSigmoid", "Tanh"], "activation_alpha": [0.3]}),
        ("LSTM", {"direction": "bidirectional", "activations": ["Sigmoid", "Relu", "Relu"] * 2}),
    ],
)
def test_attributes_mean_what_they_do_to_onnx_runtime(kind, attributes, tmp_path):
    if "activation_alpha" in attributes:
        attributes = attributes | {"activation_beta": [0.5]}
    path = one_node(tmp_path / "model.onnx", kind, **attributes)
    (expected,) = pytest.importorskip("onnxruntime").InferenceSession(path).run(None, {"x": X})
    np.testing.assert_allclose(tinyml.from_onnx(path).predict(X), expected, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"clip": 3.0}, "clip"),
        ({"input_forget": 1}, "input_forget"),
        ({"activations": ["Sigmoid", "Tanh", "Relu"]}, "activations"),
        ({"activations": ["HardSigmoid", "Tanh", "Tanh"], "activation_beta": [0.4]}, "activations"),
        ({"lengths": [6, 3]}, "sequence_lens"),
        ({"domain": "com.example"}, r"com\.example\.LSTM"),
        ({"options": {"opset": 999}}, "opset 999"),
    ],
)
def test_refusals_name_the_attribute(attributes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        tinyml.from_onnx(one_node(tmp_path / "model.onnx", **attributes))


def test_external_data_is_read_only_from_the_models_folder(tmp_path):
    (folder := tmp_path / "models").mkdir()
    options = {"save_as_external_data": True, "size_threshold": 0, "location": "weights"}
    path = one_node(folder / "model.onnx", options=options)
    onnx.save(onnx.load(path), tmp_path / "whole.onnx")
    expected = tinyml.from_onnx(tmp_path / "whole.onnx").predict(X)
    np.testing.assert_array_equal(tinyml.from_onnx(path).predict(X), expected)

    (folder / "weights").rename(tmp_path / "weights")
    with pytest.raises(ValueError, match="need 'weights' beside it"):
        tinyml.from_onnx(path)
    path.write_bytes(path.read_bytes().replace(b"weights", b"../good"))
    (tmp_path / "weights").rename(tmp_path / "good")
    with pytest.raises(ValueError, match=r"need '\.\./good' beside it"):
        tinyml.from_onnx(path)


def test_a_small_file_cannot_ask_for_huge_tensors(tmp_path):
    nodes = [
        make.make_node("ConstantOfShape", ["shape"], ["weights"]),
        make.make_node("MatMul", ["x", "weights"], ["y"]),
    ]
    with pytest.raises(ValueError, match="the limit is"):
        tinyml.from_onnx(write(tmp_path / "model.onnx", nodes, {"shape": [3, 10**12]}))


def test_a_refusal_frees_its_tensors_without_the_collector(tmp_path):
    nodes = [
        make.make_node("ConstantOfShape", ["shape"], ["rows"]),
        make.make_node("Concat", ["x", "rows"], ["y"], axis=0),
    ]
    path = write(tmp_path / "model.onnx", nodes, {"shape": [3, 10**6]})
    gc.disable()
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="joining constants"):
            tinyml.from_onnx(path)
        assert tracemalloc.get_traced_memory()[0] < 4e6  # The tensor takes 12 MB.
    finally:
        tracemalloc.stop()
        gc.enable()


def test_a_file_cut_anywhere_is_refused(tmp_path):
    content = one_node(path := tmp_path / "model.onnx").read_bytes()
    for size in range(0, len(content), 7):
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match=r"model\.onnx"):
            tinyml.from_onnx(path)
