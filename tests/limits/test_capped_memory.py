"""Under a cap on memory and CPU time, huge requests are refused, or end in a MemoryError."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or bool({"ASAN_OPTIONS", "QEMU_CPU"} & set(os.environ)),
    reason="needs Linux's limit on memory, which sanitizers and emulators defeat",
)

HEADER = """
import os, resource, numpy as np, tinyml
def same(*shape):
    return np.broadcast_to(np.ones(shape[-1]), shape)
def sparse_file(name, size, start=b""):
    with open(name, "wb") as file:
        file.write(start)
        file.truncate(size)
    return name
def cap(more):
    used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
    resource.setrlimit(resource.RLIMIT_AS, (used + more, resource.RLIM_INFINITY))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
"""


def outcomes(calls, folder, set_up=""):
    """How each call ends, with 200 MB to spare, in one process that must survive them all."""
    program = f"""{HEADER}{set_up}
cap(200_000_000)
for call in {calls!r}:
    try:
        eval(call)
        print("no error")
    except Exception as error:
        kind = "MemoryError" if isinstance(error, MemoryError) else type(error).__name__
        print(kind, repr(str(error)))
assert tinyml.LSTM(2, 3)(np.ones((4, 2)))[0].shape == (4, 3)
"""
    lines = subprocess.check_output([sys.executable, "-c", program], cwd=folder, text=True)
    return dict(zip(calls, lines.splitlines(), strict=True))


def assert_refused_for_size(found):
    for call, outcome in found.items():
        assert "MemoryError" not in outcome, call
        assert any(word in outcome for word in ("limit", "at most", "expected")), (call, outcome)


def test_models_past_their_limits(tmp_path):
    calls = [
        "tinyml.LSTM(5, 10**6)",
        "tinyml.GRU(5, 8, 10**12)",
        "tinyml.Dense(10**6, 10**6)",
        "tinyml.Rescale(10**10)",
        "tinyml.SequenceRegressor(hidden_size=10**6).fit(same(9, 2, 2), range(9))",
        "tinyml.solve_lstm('1000000000 1000000 5 5 1 2 3')",
        "tinyml.solve_lstm('0 1000000000 1 1' + ' 0' * 12)",
        "tinyml.solve_softmax('1000000000 2 1000000000 1000000000 1 0 0')",
        r"tinyml.load(sparse_file('model', 2**31, b'PK\3\4'))",
    ]
    assert_refused_for_size(outcomes(calls, tmp_path))


def test_files_past_their_limits(tmp_path):
    for package in ("pandas", "onnx", "h5py"):
        pytest.importorskip(package)
    set_up = """
import gzip, onnx, h5py, pandas as pd
tinyml.read_log, tinyml.from_onnx, tinyml.from_keras
with gzip.open("bomb.csv.gz", "wb") as file:
    for _ in range(300):
        file.write(b"1,2\\n" * 250_000)
log = pd.DataFrame({"a": np.arange(9000.0) % 7}, pd.date_range("2020", periods=9000, freq="2h"))
"""
    calls = [
        "tinyml.read_table(sparse_file('huge.csv', 2**32))",
        "tinyml.read_log('bomb.csv.gz')",
        "tinyml.from_onnx(sparse_file('huge.onnx', 2**31))",
        "tinyml.from_keras(sparse_file('huge.keras', 2**31))",
        "tinyml.Forecaster('a', '500w', step='2h').fit(log)",
        "tinyml.Forecaster('a', '1s', step='10ms').fit(log)",
    ]
    assert_refused_for_size(outcomes(calls, tmp_path, set_up))


def test_a_file_with_no_size_takes_no_more_memory_than_it_holds(tmp_path):
    pytest.importorskip("pandas")
    set_up = """
tinyml.read_table, tinyml.LSTM(1, 1).save("model")
def piped(content):
    out, into = os.pipe()
    os.write(into, content), os.close(into)
    return f"/dev/fd/{out}"
"""
    calls = [
        r"tinyml.read_table(piped(b'a,b\n1,2\n'))",
        "tinyml.load(piped(open('model', 'rb').read()))",
        "tinyml.read_table(sparse_file('empty.csv', 0))",
    ]
    *read, empty = outcomes(calls, tmp_path, set_up).values()
    assert read == ["no error", "no error"]
    assert "is empty" in empty


def test_running_out_of_memory(tmp_path):
    calls = [
        "tinyml.LSTM(5, 3000)",
        "tinyml.LSTM(5, 64)(same(10**6, 100, 5))",
        "tinyml.LSTM(5, 64).stream(10**8)",
        "tinyml.LSTM(5, 64).gradients(same(10**6, 1, 5), same(10**6, 1, 64))",
        "tinyml.Dense(5, 64)(same(10**4, 10**4, 5))",
        "tinyml.SoftmaxRegression().fit(same(10**6, 1000), np.arange(10**6) % 3)",
        "tinyml.SoftmaxRegression().fit(np.eye(3), range(3)).predict_proba(same(10**9, 3))",
        "tinyml.SequenceRegressor(standardize=False).fit(same(4, 10**6, 1), range(4))",
    ]
    for call, outcome in outcomes(calls, tmp_path).items():
        assert outcome.startswith("MemoryError"), (call, outcome)


def test_with_no_room_for_a_thread_the_caller_does_the_work(tmp_path):
    program = f"""{HEADER}
import threading
layer, x = tinyml.LSTM(5, 32), np.ones((96, 64, 5))
tinyml.set_num_threads(1)
expected = layer(x)[0]
threading.stack_size(2**30)
tinyml.set_num_threads(4)
cap(200_000_000)
assert np.array_equal(layer(x)[0], expected)
assert threading.active_count() == 1
"""
    subprocess.run([sys.executable, "-c", program], check=True)
