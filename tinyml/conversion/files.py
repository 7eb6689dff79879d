"""Any model file, known by its first bytes and not by its name."""

import os
import zipfile
from collections.abc import Sequence
from typing import Any

import tinyml
from tinyml.conversion.refusals import ConversionError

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


def write_model(model: Any, path: str, dtype: str | None = None) -> None:
    """As ONNX if the name ends in .onnx, and otherwise as a tinyml model file."""
    ending = os.path.splitext(path)[1].lower()
    if ending == ".onnx":
        tinyml.to_onnx(model, path, dtype=dtype or "float32")
    elif ending in (".keras", ".h5", ".hdf5", ".pt", ".pth", ".pb", ".tflite"):
        raise ValueError(f"tinyml cannot write {ending} files: end the name with .tinyml or .onnx")
    elif dtype:
        raise ValueError("--dtype applies only to an ONNX destination")
    else:
        model.save(path)
