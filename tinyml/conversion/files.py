"""Any model file, known by its first bytes and not by its name."""

import os
import zipfile
from collections.abc import Sequence
from typing import Any

import tinyml
from tinyml.conversion.refusals import ConversionError
from tinyml.runtime.warning import warn

_OTHERS_FILES = ".keras", ".h5", ".hdf5", ".pt", ".pth", ".pb", ".tflite"
_SOURCE_FILES = ".c", ".cc", ".cpp", ".cxx", ".ino"
_PYTORCH = (
    "is a PyTorch or pickle file, which can run code, so tinyml does not open it: export the model "
    "with torch.onnx.export, or pass its state_dict to from_state_dict"
)


def _format_of(path: str) -> str:
    with open(path, "rb") as file:
        start = file.read(64)
    if start.startswith(b"\x89HDF"):
        return "keras"
    if start.startswith(b"\x80"):
        raise ConversionError(f"{path} {_PYTORCH}")
    if start.startswith(b"PK"):
        if b"header.json" in start or not zipfile.is_zipfile(path):
            return "keras" if path.lower().endswith(".keras") else "tinyml"
        if b".pkl" in start or path.lower().endswith((".pt", ".pth", ".pt2", ".ckpt")):
            raise ConversionError(f"{path} {_PYTORCH}")
        return "keras"
    if start.startswith(b"\x08") or path.lower().endswith(".onnx"):  # The tag of its ir_version.
        return "onnx"
    raise ConversionError(f"{path} is not a tinyml, Keras or ONNX model")


def open_model(path: str, outputs: Sequence[str] = (), zero: Sequence[str] = ()) -> Any:
    """`outputs` and `zero` name an ONNX graph's outputs to keep and inputs to fix at zero."""
    kind = _format_of(path)
    if kind == "onnx":
        return tinyml.from_onnx(path, outputs=outputs, fixed=dict.fromkeys(zero, 0))
    if outputs or zero:
        raise ValueError("--outputs and --zero apply only to an ONNX source")
    return tinyml.from_keras(path) if kind == "keras" else tinyml.load(path)


def quantized(model: Any, precision: str) -> Any:
    if hasattr(model, "quantize"):
        return model.quantize(precision)
    if not hasattr(model, "to_network"):
        raise ValueError(
            f"--quantize applies to layers and networks, not to a {type(model).__name__}"
        )
    warn(
        f"a {type(model).__name__} is quantised as its network, which has no labels: its outputs "
        f"are the probabilities of {model.classes_.tolist()}"
    )
    return model.to_network().quantize(precision)


def format_to_write(path: str) -> str:
    """By the name's ending: "onnx", "c" or "tinyml"."""
    ending = os.path.splitext(path)[1].lower()
    if ending in _OTHERS_FILES + _SOURCE_FILES:
        raise ValueError(
            f"tinyml cannot write {ending} files: end the name with .tinyml, .onnx, or .h for C"
        )
    return {".onnx": "onnx", ".h": "c", ".hpp": "c"}.get(ending, "tinyml")


def write_model(
    model: Any,
    path: str,
    dtype: str | None = None,
    window: int | str | None = "auto",
    state: bool = False,
) -> None:
    """In the format that the name says. A `window` takes the place of the network's own."""
    kind = format_to_write(path)
    if (dtype or state) and kind != "onnx":
        raise ValueError(f"--{'dtype' if dtype else 'state'} applies only to an ONNX destination")
    if kind == "c":
        tinyml.to_c(model, path, window=window)
        return
    if window != "auto":
        if not hasattr(model, "_with_window"):
            raise ValueError(
                f"--window applies to a network or a sequence estimator, not to a "
                f"{type(model).__name__}"
            )
        model = model._with_window(window)
    if kind == "onnx":
        tinyml.to_onnx(model, path, state=state, dtype=dtype or "float32")
    else:
        model.save(path)
