import pickle
import subprocess
import sys

import numpy as np
import pytest

import tinyml

pytest.importorskip("onnx"), pytest.importorskip("h5py")


def test_keras_to_onnx_to_a_file_that_needs_only_numpy(cli, cases_dir, tmp_path):
    case, onnx, own = cases_dir / "tensorflow" / "hard.npz", tmp_path / "m.ONNX", tmp_path / "m"
    assert cli("convert", case.with_suffix(".h5"), onnx)[:2] == (0, "")
    assert cli("convert", onnx, own)[:2] == (0, "")
    program = f"""
import sys
import numpy as np
before = set(sys.modules)
import tinyml
case = np.load({str(case)!r})
assert abs(tinyml.load({str(own)!r}).predict(case["x"]) - case["y"]).max() < 2e-6
added = {{name.partition(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names
print(*sorted(name for name in added if "cython" not in name and name != "numpy"))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "tinyml\n"


def test_a_command_on_a_keras_file_exits_cleanly(cases_dir):
    command = [sys.executable, "-m", "tinyml", "info", cases_dir / "tensorflow" / "nested.h5"]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_a_quantised_conversion_says_what_stayed_in_float(cli, cases_dir, tmp_path):
    source = cases_dir / "tensorflow" / "masked.h5"
    stderr = cli("convert", source, tmp_path / "m", "--quantize", "int8").stderr
    assert "layer 2 weights: weight_ih_l0, weight_hh_l0 kept in float32: too small" in stderr
    assert (
        "quantised layer has no form in ONNX"
        in cli("convert", tmp_path / "m", tmp_path / "m.onnx").stderr
    )


def test_choosing_among_a_graphs_outputs(cli, tmp_path):
    layer, x = tinyml.LSTM(3, 4), np.ones((5, 2, 3))
    tinyml.to_onnx(layer, source := tmp_path / "lstm.onnx")
    assert cli("convert", source, tmp_path / "c.tinyml", "--outputs", "c").status == 0
    found = tinyml.load(tmp_path / "c.tinyml").predict(x)
    np.testing.assert_allclose(found, layer(x)[1][1], atol=1e-6)
    assert "it has y, h, c" in cli("convert", source, tmp_path / "z", "--outputs", "z").stderr


def test_info_describes_any_model(cli, cases_dir, tmp_path):
    lines = cli("info", cases_dir / "tensorflow" / "seq-dyn.onnx").stdout.splitlines()
    assert lines[1:3] == ["takes: (batch, steps, 3)", "gives: (batch, steps, 2)"]
    assert lines[5].startswith("layer 2: LSTM(4, 5")
    tinyml.SoftmaxRegression().fit([[0], [1]], ["a\x1b[2J", "开"]).save(tmp_path / "m")
    assert "classes: a\\x1b[2J, 开\n" in cli("info", tmp_path / "m").stdout


@pytest.mark.parametrize(
    ("content", "destination", "message"),
    [
        (None, "source", "is the source"),
        (None, "model.keras", "cannot write .keras"),
        (None, "no/such/folder", "no/such/folder: No such file"),
        (pickle.dumps({}), "model", "torch.onnx.export"),
        (b"a,b\n1,2\n", "model", "not a tinyml, Keras or ONNX model"),
        (b"PK\3\4", "model", "truncated"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(cli, content, destination, message, tmp_path):
    source = tmp_path / "source"
    tinyml.GRU(1, 1).save(source) if content is None else source.write_bytes(content)
    status, stdout, stderr = cli("convert", source, tmp_path / destination)
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert message in stderr.replace("\\", "/")
    assert list(tmp_path.iterdir()) == [source]
