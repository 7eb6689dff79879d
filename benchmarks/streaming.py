"""One streaming step, with the state carried from the last. Shapes are (B, D, H)."""

import itertools

import jax
import numpy as np
import torch

from benchmarks import recurrent_peers as peers
from benchmarks.forward import problem
from benchmarks.harness import Table, median_times

STEPS = 200


def _peer_steps(layer: peers.Layer, x: np.ndarray) -> dict[str, peers.Call]:
    """Each peer's loop over the readings in `x`, which gives the last h."""
    name, zero = type(layer).__name__, np.zeros((1, x.shape[1], layer.hidden_size), layer.dtype)
    cell = getattr(torch.nn, f"{name}Cell")(layer.input_size, layer.hidden_size)
    weights = {key[:-3]: torch.tensor(value) for key, value in layer.state_dict().items()}
    cell.load_state_dict(weights, assign=True)
    readings, tensors, rows = list(x[:, None]), list(torch.tensor(x)), list(x)

    @torch.inference_mode()
    def pytorch() -> object:
        state = None
        for reading in tensors:
            state = cell(reading, state)
        return state[0] if name == "LSTM" else state

    wx, wh, bx, bh = peers.jax_tensors(layer)
    jax_step = jax.jit(lambda state, reading: peers.jax_cell(wh, bh, state, reading @ wx + bx))

    def with_jax() -> object:
        state = zero[0], zero[0]
        for reading in rows:
            state = jax_step(state, reading)
        return state[0].block_until_ready()

    if layer.dtype != np.float32:
        return {"PyTorch": pytorch, "JAX": with_jax}
    model = peers.onnx_model(layer, readings[0].shape, stateful=True)
    session, request = peers.onnx_session(model), peers.openvino_request(model)

    def onnx_runtime() -> object:
        h = c = zero
        if name == "LSTM":
            for reading in readings:
                h, c = session.run(["new_h", "new_c"], {"x": reading, "h": h, "c": c})
        else:
            for reading in readings:
                (h,) = session.run(["new_h"], {"x": reading, "h": h})
        return h[0]

    def openvino() -> object:
        state = (zero, zero)[: 1 + (name == "LSTM")]
        for reading in readings:
            state = request.infer([reading, *state], share_inputs=True).to_tuple()
        return state[0][0]

    return {"PyTorch": pytorch, "JAX": with_jax, "ONNX Runtime": onnx_runtime, "OpenVINO": openvino}


def _times(cell: str, dtype: str, shape: tuple[int, int, int]) -> dict[str, float]:
    layer, x = problem(cell, dtype, (STEPS, *shape))
    stream, readings = layer.stream(shape[0]), list(x)

    def ours() -> object:
        stream.reset()
        for reading in readings:
            y = stream.step(reading)
        return y

    calls = {"tinyml": ours, **_peer_steps(layer, x)}
    for name, call in calls.items():
        np.testing.assert_allclose(call(), ours(), rtol=0, atol=1e-5, err_msg=name)
    return {name: seconds / STEPS for name, seconds in median_times(calls).items()}


def run() -> None:
    with Table("One streaming step", "10×") as table:
        for cell, dtype, hidden in itertools.product(
            ("LSTM", "GRU"), ("float32", "float64"), (8, 32)
        ):
            table.add(f"{cell}, {dtype}, (1, 5, {hidden})", _times(cell, dtype, (1, 5, hidden)))
