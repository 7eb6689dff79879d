"""One layer's weights in PyTorch, ONNX Runtime, OpenVINO and JAX, each set up at its best."""

import os
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["PJRT_NPROC"] = "1"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import openvino
import torch
from onnxruntime.quantization import quantize_dynamic

import tinyml

torch.set_num_threads(1)
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)

Layer = tinyml.LSTM | tinyml.GRU
Call = Callable[[], Any]


def torch_module(layer: Layer) -> torch.nn.Module:
    module = getattr(torch.nn, type(layer).__name__)(
        layer.input_size,
        layer.hidden_size,
        layer.num_layers,
        bidirectional=layer.bidirectional,
        dtype=getattr(torch, layer.dtype.name),
    )
    module.load_state_dict({name: torch.tensor(w) for name, w in layer.state_dict().items()})
    return module.eval()


def onnx_model(layer: Layer, shape: tuple[int, ...], stateful: bool = False) -> bytes:
    """Bare recurrent nodes with fixed shapes. With `stateful`, a state goes in and out."""
    lstm, weights, make = isinstance(layer, tinyml.LSTM), layer.state_dict(), onnx.helper
    order, suffixes = (
        [0, 3, 1, 2] if lstm else [1, 0, 2],
        ["", "_reverse"][: 1 + layer.bidirectional],
    )
    states = ["h", "c"][: stateful * (1 + lstm)]
    nodes, tensors, x = [], {"shape": np.array([*shape[:2], -1])}, "x"

    def stacked(name: str) -> np.ndarray:
        gates = [np.split(weights[name + suffix], len(order)) for suffix in suffixes]
        return np.array([np.concatenate([one[gate] for gate in order]) for one in gates])

    for n in range(layer.num_layers):
        if n:
            nodes.append(make.make_node("Transpose", [x], [f"t{n}"], perm=[0, 2, 1, 3]))
            nodes.append(make.make_node("Reshape", [f"t{n}", "shape"], [x := f"x{n}"]))
        tensors[f"W{n}"], tensors[f"R{n}"] = stacked(f"weight_ih_l{n}"), stacked(f"weight_hh_l{n}")
        tensors[f"B{n}"] = np.hstack([stacked(f"bias_ih_l{n}"), stacked(f"bias_hh_l{n}")])
        nodes.append(
            make.make_node(
                type(layer).__name__,
                [x, f"W{n}", f"R{n}", f"B{n}", "", *states],
                [x := f"y{n}", *(f"new_{name}" for name in states)],
                hidden_size=layer.hidden_size,
                direction="bidirectional" if layer.bidirectional else "forward",
                **({} if lstm else {"linear_before_reset": 1}),
            )
        )
    inputs = {"x": shape} | dict.fromkeys(states, (1, shape[1], layer.hidden_size))
    outputs = [f"new_{name}" for name in states] or [x]
    graph = make.make_graph(
        nodes,
        "layer",
        [
            make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, s)
            for name, s in inputs.items()
        ],
        [make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
        [onnx.numpy_helper.from_array(value, name) for name, value in tensors.items()],
    )
    model = make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString()


def onnx_session(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options)


def openvino_request(model: bytes, float32: bool = True) -> openvino.InferRequest:
    core = openvino.Core()
    settings = {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1}
    if float32:  # Its default is bfloat16 where the CPU has that.
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    return core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()


def jax_cell(wh: Any, bh: Any, state: tuple[Any, Any], from_input: Any) -> tuple[Any, Any]:
    h, c = state
    if wh.shape[1] == 4 * len(wh):
        i, f, g, o = jnp.split(from_input + h @ wh + bh, 4, axis=-1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        return jax.nn.sigmoid(o) * jnp.tanh(c), c
    (xr, xz, xg), (hr, hz, hg) = (jnp.split(s, 3, axis=-1) for s in (from_input, h @ wh + bh))
    g = jnp.tanh(xg + jax.nn.sigmoid(xr + hr) * hg)
    return g + jax.nn.sigmoid(xz + hz) * (h - g), c


def jax_scan(tensors: list[Any], x: Any, hoisted: bool, reverse: bool = False) -> Any:
    """One direction. `hoisted` takes the input's product out of the loop, which may be faster."""
    wx, wh, bx, bh = tensors

    def step(state: tuple[Any, Any], item: Any) -> tuple[tuple[Any, Any], Any]:
        state = jax_cell(wh, bh, state, item if hoisted else item @ wx + bx)
        return state, state[0]

    zero = jnp.zeros((x.shape[1], len(wh)), x.dtype)
    return jax.lax.scan(step, (zero, zero), x @ wx + bx if hoisted else x, reverse=reverse)[1]


def jax_tensors(layer: Layer) -> list[Any]:
    return [jnp.array(tensor.T) for tensor in layer.state_dict().values()]


def _jax_forward(layer: Layer, x: np.ndarray, hoisted: bool) -> Call:
    directions = 1 + layer.bidirectional

    @jax.jit
    def forward(tensors: list[Any], x: Any) -> Any:
        for first in range(0, len(tensors), 4 * directions):
            halves = [tensors[first + 4 * d :][:4] for d in range(directions)]
            x = jnp.dstack([jax_scan(half, x, hoisted, bool(d)) for d, half in enumerate(halves)])
        return x

    tensors, on_device = jax_tensors(layer), jnp.array(x)
    return lambda: forward(tensors, on_device).block_until_ready()


def as_steps_first(result: Any, shape: tuple[int, ...]) -> np.ndarray:
    """ONNX gives (T, directions, B, H)."""
    y = np.asarray(result)
    return y.swapaxes(1, 2).reshape(shape) if y.ndim == 4 else y


def reduced_precision_calls(layer: Layer, x: np.ndarray) -> dict[str, Call]:
    """Each peer's own ways to trade accuracy for speed that need no calibration data."""
    model = onnx_model(layer, x.shape)
    request, tensor = openvino_request(model, float32=False), torch.tensor(x)
    with warnings.catch_warnings(action="ignore"):
        module = torch.ao.quantization.quantize_dynamic(torch.nn.Sequential(torch_module(layer)))[0]
    calls: dict[str, Call] = {
        "OpenVINO (default)": lambda: request.infer([x], share_inputs=True, share_outputs=True)[0],
        "PyTorch (int8)": torch.inference_mode()(lambda: module(tensor)[0]),
    }
    if isinstance(layer, tinyml.LSTM):  # It has no quantised GRU.
        with tempfile.TemporaryDirectory() as folder:
            quantize_dynamic(onnx.load_from_string(model), path := Path(folder, "int8.onnx"))
            session = onnx_session(path.read_bytes())
        calls["ONNX Runtime (int8)"] = lambda: session.run(None, {"x": x})[0]
    return calls


def forward_calls(layer: Layer, x: np.ndarray) -> dict[str, Call]:
    """A call for each peer that has the layer's precision, checked against the layer's output."""
    module, tensor = torch_module(layer), torch.tensor(x)
    calls: dict[str, Call] = {
        "PyTorch": torch.inference_mode()(lambda: module(tensor)[0]),
        "JAX": _jax_forward(layer, x, hoisted=False),
        "JAX (hoisted)": _jax_forward(layer, x, hoisted=True),
    }
    if layer.dtype == np.float32:
        model = onnx_model(layer, x.shape)
        session, request = onnx_session(model), openvino_request(model)
        calls["ONNX Runtime"] = lambda: session.run(None, {"x": x})[0]
        calls["OpenVINO"] = lambda: request.infer([x], share_inputs=True, share_outputs=True)[0]
    expected = layer(x)[0]
    for name, call in calls.items():
        y = as_steps_first(call(), expected.shape)
        tolerance = 2e-5 if layer.dtype == np.float32 else 1e-12
        np.testing.assert_allclose(y, expected, rtol=0, atol=tolerance, err_msg=name)
    return calls
